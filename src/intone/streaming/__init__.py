"""Scoring of live audio."""
