"""The result types of `train`, `evaluate` and `compare`. Attribute names are the JSON keys."""

from dataclasses import asdict, dataclass, field
from typing import Any

from intone.evaluation.bootstrap import PairedDifference
from intone.utils.notebook import render_html_table

METRIC_NAMES = {"ua": "UA", "wa": "WA", "macro_f1": "Macro-F1"}

# The keys of an entry of "scores" in model.json.
_SUMMARY_KEYS = (
    "protocol",
    "clips",
    "speakers",
    "ua",
    "wa",
    "macro_f1",
    "intervals",
    "interval_caveat",
    "ratings",
    "second_task",
)


@dataclass(frozen=True, repr=False)
class Evaluation:
    """The scores of one model on labeled clips.

    Classification scores are from 0 to 1. They are None or empty for a model that predicts only
    ratings. A clip in which no speech is detected counts as an error.

    Attributes:
        protocol: How the scores were measured, including any speaker overlap with the training
            data.
        clips: Number of scored clips.
        speakers: Number of speakers, or None if any clip's speaker is unknown.
        ua: Unweighted accuracy: the mean recall of the classes that have clips.
        wa: Weighted accuracy: the fraction of clips that are classified correctly.
        macro_f1: The mean F1 score of the classes that have clips.
        intervals: The 95% confidence interval of "ua", "wa" and "macro_f1", from a bootstrap
            over speakers.
        interval_caveat: Why the intervals are unreliable, or None.
        labels: The classes, in the order of `confusion` and `no_speech`.
        confusion: Clip counts, indexed by true class and then by predicted class.
        no_speech: For each true class, the number of clips with no detected speech.
        per_class: The "recall", "precision", "f1" and number of "clips" of each class.
        calibration_error: Expected calibration error, over ten confidence bins.
        reliability: The mean "confidence", "accuracy" and number of "clips" of each bin.
        ratings: The "ccc", its "interval", Pearson's "correlation" and the number of "clips" of
            each rating.
        second_task: The "ua", "wa" and "macro_f1" of each auxiliary task, by column name.
        groups: The "ua", "wa", "macro_f1" and number of "clips", by column name and then by value.
        notes: Messages about the data, such as which clips were skipped.
        unreadable: The error message for each file that was skipped because it cannot be decoded.
        unsure: For each true class, the number of clips whose top class missed its threshold.
            They count as errors.
        precision_recall: For each class, its "average_precision" and a list of "thresholds" from
            0.05 to 0.95, each with its "threshold", "precision" (None if nothing is detected),
            "recall", "f1" and number of "detections". Only `evaluate` fills it, and not with
            `shared_labels`.
        training_overlap: Whether a saved model was trained on any of these clips or speaker
            names. None if its training data is unknown, or it was trained for this evaluation.
        model: The "name" and "digest" of a saved model.
        intone_version: The version of Intone that scored a saved model.
    """

    protocol: str
    clips: int
    speakers: int | None
    ua: float | None = None
    wa: float | None = None
    macro_f1: float | None = None
    intervals: dict[str, list[float]] = field(default_factory=dict)
    interval_caveat: str | None = None
    labels: list[str] = field(default_factory=list)
    confusion: list[list[int]] = field(default_factory=list)
    no_speech: list[int] = field(default_factory=list)
    per_class: dict[str, dict[str, float]] = field(default_factory=dict)
    calibration_error: float | None = None
    reliability: list[dict[str, float]] = field(default_factory=list)
    ratings: dict[str, dict[str, Any]] = field(default_factory=dict)
    second_task: dict[str, dict[str, float]] = field(default_factory=dict)
    groups: dict[str, dict[str, dict[str, float]]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    unreadable: dict[str, str] = field(default_factory=dict)
    unsure: list[int] = field(default_factory=list)
    precision_recall: dict[str, dict[str, Any]] = field(default_factory=dict)
    training_overlap: bool | None = None
    model: dict[str, str] | None = None
    intone_version: str | None = None

    def to_dict(self) -> dict[str, Any]:
        """Return every attribute, as `--format json` prints them."""
        return asdict(self)

    def to_summary_dict(self) -> dict[str, Any]:
        """Return the protocol and the overall scores, as model.json stores them."""
        summary = {key: getattr(self, key) for key in _SUMMARY_KEYS}
        return {key: value for key, value in summary.items() if value not in (None, {})}

    def __repr__(self) -> str:
        parts = [f"{metric}={getattr(self, metric):.3f}" for metric in self.intervals]
        parts += [f"{name} ccc={rating['ccc']:.3f}" for name, rating in self.ratings.items()]
        parts += [f"clips={self.clips}", f"protocol={self.protocol!r}"]
        return f"Evaluation({', '.join(parts)})"

    def _repr_html_(self) -> str:
        rows = [["metric", "score (95% CI)"]]
        for metric, interval in self.intervals.items():
            rows.append([METRIC_NAMES[metric], _format_estimate(getattr(self, metric), interval)])
        for name, rating in self.ratings.items():
            rows.append([f"{name} CCC", _format_estimate(rating["ccc"], rating["interval"])])
        for label, scores in self.per_class.items():
            rows.append([f"{label} recall", f"{scores['recall']:.3f}"])
        return render_html_table(rows, _format_protocol(self))


@dataclass(frozen=True, repr=False)
class Comparison:
    """The scores of several models on the same clips. The first model is the baseline.

    Attributes:
        models: The evaluation of each model, by name.
        differences: For each model but the baseline, its paired difference from the baseline in
            "ua", "wa" and "macro_f1".
    """

    models: dict[str, Evaluation]
    differences: dict[str, dict[str, PairedDifference]]

    @property
    def baseline(self) -> str:
        """The name of the model that `differences` are relative to."""
        return next(iter(self.models))

    def to_dict(self) -> dict[str, Any]:
        """Return every attribute, as `--format json` prints them."""
        return asdict(self)

    def __repr__(self) -> str:
        scores = [f"{name!r}: {evaluation.ua:.3f}" for name, evaluation in self.models.items()]
        return f"{type(self).__name__}(ua={{{', '.join(scores)}}})"

    def _repr_html_(self) -> str:
        rows = [["model", *METRIC_NAMES.values(), "UA difference", "protocol"]]
        for name, evaluation in self.models.items():
            scores = [
                _format_estimate(getattr(evaluation, metric), evaluation.intervals[metric])
                for metric in METRIC_NAMES
            ]
            difference = "baseline"
            if name in self.differences:
                paired = self.differences[name]["ua"]
                difference = _format_estimate(paired["difference"], paired["interval"], "+.3f")
                if paired["caveat"]:
                    difference += f" (no verdict: {paired['caveat']})"
            rows.append([name, *scores, difference, _format_protocol(evaluation)])
        return render_html_table(rows, "Scores with 95% confidence intervals")


@dataclass(frozen=True)
class RunSummary:
    """The scores of one system on one split with one seed.

    Attributes:
        split: Name of the split.
        seed: The random seed.
        clips: Number of test clips.
        ua: Unweighted accuracy.
        wa: Weighted accuracy.
        macro_f1: Macro-averaged F1 score.
        history: The "step" and the training and validation losses after each epoch. Empty for a
            system that is not trained by gradient descent.
    """

    split: str
    seed: int
    clips: int
    ua: float
    wa: float
    macro_f1: float
    history: list[dict[str, float]] = field(repr=False)


@dataclass(frozen=True, repr=False)
class RecipeComparison(Comparison):
    """A `Comparison` of recipes and saved models on identical splits.

    `models` holds each system's scores, pooled over splits and seeds. With several seeds, all
    confidence intervals include the variance between seeds.

    Attributes:
        protocol: How the recipes were scored. A system's own `protocol` states any difference.
        seeds: Number of seeds.
        runs: The runs of each system, ordered by seed and then by split.
        notes: Messages about the data, such as which clips were skipped.
        unreadable: The error message for each file that was skipped because it cannot be decoded.
    """

    protocol: str
    seeds: int
    runs: dict[str, list[RunSummary]]
    notes: list[str]
    unreadable: dict[str, str]


def _format_estimate(value: float, interval: list[float] | None, format_spec: str = ".3f") -> str:
    if interval is None:
        return f"{value:{format_spec}}"
    lower, upper = interval
    return f"{value:{format_spec}} ({lower:{format_spec}} to {upper:{format_spec}})"


def _format_protocol(evaluation: Evaluation) -> str:
    text = f"{evaluation.protocol} ({evaluation.clips} clips)"
    if evaluation.interval_caveat:
        text += f". Confidence intervals are {evaluation.interval_caveat}"
    return text
