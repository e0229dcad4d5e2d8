"""Prediction over many inputs, with a journal for resumed and incremental runs."""

from intone.batch.predictor import (
    Backend,
    BatchOptions,
    BatchPredictor,
    ScoredOutcome,
    ScoringRequest,
    score_locally,
    to_source_iterable,
)

__all__ = [
    "Backend",
    "BatchOptions",
    "BatchPredictor",
    "ScoredOutcome",
    "ScoringRequest",
    "score_locally",
    "to_source_iterable",
]
