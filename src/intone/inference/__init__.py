"""Utterances to emotion scores: scoring, postprocessing and aggregation, without torch."""
