"""A model's predictions for labeled clips: the input of every evaluation."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from intone.corpora import Clip
from intone.inference.postprocessing import DecisionRule, compute_probabilities
from intone.io.csv_output import format_csv
from intone.models import ModelConfig
from intone.models.scorers import Outputs
from intone.utils.arrays import Matrix

_MIN_PROBABILITY = 1e-30  # prevents division by zero in renormalization


@dataclass(frozen=True)
class Predictions:
    """Predictions with one row per clip. A row of NaN means that no speech was detected.

    Attributes:
        clips: The clips, with their true labels.
        labels: The model's classes.
        scores: Class probabilities, of shape (clip_count, class_count).
        ratings: The predicted values of each rating.
        second_task: The predicted classes of each auxiliary task, by column name.
        folds: The name of the fold in which each clip was tested; empty if there are no folds.
        thresholds: Per-class decision thresholds, as for `DecisionRule`.
    """

    clips: Sequence[Clip]
    labels: Sequence[str]
    scores: Matrix
    ratings: Mapping[str, Matrix] = field(default_factory=dict)
    second_task: Mapping[str, Sequence[str | None]] = field(default_factory=dict)
    folds: Sequence[str] = ()
    thresholds: Mapping[str, float] = field(default_factory=dict)

    @classmethod
    def from_outputs(
        cls, clips: Sequence[Clip], outputs: Outputs, config: ModelConfig, folds: Sequence[str] = ()
    ) -> Predictions:
        """Convert model outputs to predictions.

        Args:
            clips: The scored clips.
            outputs: Calibrated "scores", or "logits" with optional speech durations in "seconds";
                also "ratings" and "second_logits" if the model has those heads.
            config: The model's configuration, with its labels and calibration.
            folds: The name of each clip's fold.
        """
        if "logits" in outputs:
            speech_seconds = outputs.get("seconds", np.inf)
            scores = compute_probabilities(outputs["logits"], speech_seconds, config)
        else:
            scores = outputs.get("scores", np.zeros((len(clips), 0), np.float32))
        ratings = {name: outputs["ratings"][:, index] for index, name in enumerate(config.ratings)}
        second_logits = outputs.get("second_logits", scores)
        second_task = {}
        start = 0  # the tasks' logits are concatenated
        for column, labels in config.second_task.items():
            task_logits = second_logits[:, start : start + len(labels)]
            second_task[column] = _select_top_labels(task_logits, labels)
            start += len(labels)
        return cls(clips, config.labels, scores, ratings, second_task, folds)

    @property
    def predicted(self) -> list[str | None]:
        """The class of each clip, or None if it has no speech or misses its threshold."""
        if not self.thresholds:
            return self.top_labels
        rule = DecisionRule(thresholds=self.thresholds)
        return [
            top_label and rule.select_emotion(dict(zip(self.labels, row, strict=True)))
            for top_label, row in zip(self.top_labels, self.scores.tolist(), strict=True)
        ]

    @property
    def top_labels(self) -> list[str | None]:
        """The most probable class of each clip, or None where no speech was detected."""
        return _select_top_labels(self.scores, self.labels)

    @property
    def confidence(self) -> NDArray[np.float32]:
        """The highest class probability of each clip."""
        return self.scores.max(axis=1, initial=0)

    def restrict_to_shared_labels(self) -> Predictions:
        """Return predictions renormalized over the classes that occur as true labels."""
        true_labels = {clip.label for clip in self.clips}
        indices = [index for index, label in enumerate(self.labels) if label in true_labels]
        scores = np.maximum(self.scores[:, indices], _MIN_PROBABILITY)
        scores /= scores.sum(axis=1, keepdims=True)
        return replace(self, labels=[self.labels[index] for index in indices], scores=scores)

    def to_csv(self) -> str:
        """Return the content of predictions.csv."""
        columns: dict[str, Sequence[object]] = {
            "utterance": [clip.id for clip in self.clips],
            "corpus": [clip.corpus for clip in self.clips],
            "speaker": [clip.speaker for clip in self.clips],
        }
        if self.folds:
            columns["fold"] = self.folds
        columns["label"] = [clip.label for clip in self.clips]
        columns["predicted"] = self.predicted
        for index, label in enumerate(self.labels):
            columns[f"score_{label}"] = self.scores[:, index].tolist()
        for name, values in self.ratings.items():
            columns[f"true_{name}"] = [clip.get_number(name) for clip in self.clips]
            columns[f"predicted_{name}"] = values.tolist()
        return format_csv(list(columns), zip(*columns.values(), strict=True))


def _select_top_labels(scores: Matrix, labels: Sequence[str]) -> list[str | None]:
    return [None if row.size == 0 or np.isnan(row[0]) else labels[row.argmax()] for row in scores]
