"""Readers and writers of user file formats: tables, data frames, segments and transcripts."""
