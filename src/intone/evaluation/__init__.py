"""Metrics, confidence intervals and calibration, computed from predictions."""

from intone.evaluation.predictions import Predictions
from intone.evaluation.results import Evaluation
from intone.evaluation.scoring import evaluate_predictions

__all__ = ["Evaluation", "Predictions", "evaluate_predictions"]
