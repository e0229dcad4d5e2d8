"""Speech emotion recognition: prediction, few-shot adaptation, training and evaluation.

Examples:
    ```python
    import intone

    result = intone.load().predict("call.m4a")
    print(result.emotion, result.scores)
    ```
"""

from importlib import import_module
from typing import TYPE_CHECKING

from intone.errors import AudioError, CorpusError, IntoneError, ModelError, RecipeError, UsageError
from intone.results import Episode, EpisodeEvent, Event, Failure, ModelInfo, Result, Segment, Span

__version__ = "0.6.0"
__all__ = [
    "AdaptationResult",
    "AudioError",
    "Comparison",
    "Conversion",
    "CorpusError",
    "Episode",
    "EpisodeEvent",
    "Evaluation",
    "Event",
    "Failure",
    "FrameEmbeddings",
    "Inspection",
    "IntoneError",
    "ModelError",
    "ModelInfo",
    "Profile",
    "RecipeComparison",
    "RecipeError",
    "Recognizer",
    "Result",
    "Review",
    "RunSummary",
    "Segment",
    "Span",
    "Stream",
    "UsageError",
    "adapt",
    "compare",
    "convert",
    "evaluate",
    "export",
    "inspect",
    "load",
    "review",
    "to_frame",
    "train",
]

# These names are imported on first use, so that `import intone` and `intone --help` do not load
# NumPy, PyAV or ONNX Runtime.
_LAZY_EXPORT_MODULES = {
    "AdaptationResult": "intone.jobs.adapt",
    "Comparison": "intone.evaluation.results",
    "Conversion": "intone.jobs.convert",
    "Evaluation": "intone.evaluation.results",
    "FrameEmbeddings": "intone.inference.frames",
    "Inspection": "intone.evaluation.inspection",
    "Profile": "intone.models.profile",
    "RecipeComparison": "intone.evaluation.results",
    "Recognizer": "intone.recognizer",
    "Review": "intone.reports.review",
    "RunSummary": "intone.evaluation.results",
    "Stream": "intone.streaming.stream",
    "adapt": "intone.api",
    "compare": "intone.api",
    "convert": "intone.api",
    "evaluate": "intone.api",
    "export": "intone.api",
    "inspect": "intone.api",
    "load": "intone.api",
    "review": "intone.api",
    "to_frame": "intone.io.rows",
    "train": "intone.api",
}

if TYPE_CHECKING:
    from intone.api import adapt, compare, convert, evaluate, export, inspect, load, review, train
    from intone.evaluation.inspection import Inspection
    from intone.evaluation.results import Comparison, Evaluation, RecipeComparison, RunSummary
    from intone.inference.frames import FrameEmbeddings
    from intone.io.rows import to_frame
    from intone.jobs.adapt import AdaptationResult
    from intone.jobs.convert import Conversion
    from intone.models.profile import Profile
    from intone.recognizer import Recognizer
    from intone.reports.review import Review
    from intone.streaming.stream import Stream
else:
    # A type checker that saw this function would accept any misspelled attribute.
    def __getattr__(name: str) -> object:
        if name not in _LAZY_EXPORT_MODULES:
            raise AttributeError(f"module 'intone' has no attribute {name!r}")
        return getattr(import_module(_LAZY_EXPORT_MODULES[name]), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
