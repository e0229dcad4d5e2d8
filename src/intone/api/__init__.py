"""The public functions. Each validates its arguments and calls its command's module in jobs/."""

from intone.api.calls import review
from intone.api.evaluation import compare, evaluate
from intone.api.models import DEFAULT_MODEL, convert, export, load
from intone.api.training import adapt, inspect, train

__all__ = [
    "DEFAULT_MODEL",
    "adapt",
    "compare",
    "convert",
    "evaluate",
    "export",
    "inspect",
    "load",
    "review",
    "train",
]
