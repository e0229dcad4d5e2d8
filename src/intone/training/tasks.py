"""The prediction targets of a model: classes, ratings and auxiliary tasks."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from intone.corpora import Clip
from intone.errors import CorpusError, RecipeError
from intone.evaluation.references import ReferencePool
from intone.io.tables import normalize_column_name
from intone.training.recipe import Recipe, TaskSettings
from intone.utils.arrays import Matrix

_MAX_CLASS_COUNT = 500


@dataclass(frozen=True)
class AuxiliaryTask:
    """A classification task that is trained together with the main one.

    Attributes:
        column: The normalized name of the column to predict.
        classes: Sorted values of `column`.
        weight: The task's coefficient in the auxiliary loss.
    """

    column: str
    classes: list[str]
    weight: float = 1.0


@dataclass(frozen=True)
class Tasks:
    """The outputs that a model is trained to predict.

    Attributes:
        labels: Sorted class labels; empty for a model that predicts only ratings.
        ratings: Names of the numeric columns to regress.
        auxiliary_tasks: The tasks whose logits are concatenated in the output "second_logits".
        soft_labels: Whether class targets come from rater votes, where a clip has them.
    """

    labels: list[str]
    ratings: list[str]
    auxiliary_tasks: list[AuxiliaryTask]
    soft_labels: bool

    @classmethod
    def from_clips(cls, clips: Sequence[Clip], ratings: Sequence[str], recipe: Recipe) -> Tasks:
        """Derive the tasks from a corpus.

        Args:
            clips: The labeled clips.
            ratings: Rating columns of the corpus; used only if `recipe` learns ratings.
            recipe: Selects the tasks.

        Raises:
            CorpusError: If there are too many classes, or fewer than two and no ratings.
            RecipeError: If `recipe` needs votes, an auxiliary column or neutral references that
                `clips` lack.
        """
        labels = sorted({clip.label for clip in clips if clip.label})
        ratings = list(ratings) if recipe.tasks.ratings and recipe.system == "network" else []
        if len(labels) == 1 and ratings:
            labels = []
        if len(labels) < 2 and not ratings:
            reason = f"every clip has the label {labels[0]!r}" if labels else "no clip has a label"
            raise CorpusError(f"recipe {recipe.name!r} needs at least two classes, but {reason}")
        if len(labels) > _MAX_CLASS_COUNT:
            raise CorpusError(
                f"the label column has {len(labels)} classes, but the limit is "
                f"{_MAX_CLASS_COUNT}; if the column is numeric, pass it with --rating"
            )
        if recipe.tasks.soft_labels and not any(clip.votes for clip in clips):
            raise RecipeError("tasks.soft_labels is true, but the corpus has no rater votes")
        if recipe.encoder.speaker_conditioning and not ReferencePool(clips).speakers:
            raise RecipeError(
                "encoder.speaker_conditioning needs speaker IDs and a speaker with at least two "
                "neutral clips; add a speaker column, or rename the neutral class with "
                "--label-map OLD=neutral"
            )
        auxiliary_tasks = _list_auxiliary_tasks(clips, recipe.tasks)
        return cls(labels, ratings, auxiliary_tasks, recipe.tasks.soft_labels)

    @property
    def output_sizes(self) -> dict[str, int]:
        """The output count of each head, by output name."""
        # Run fingerprints hash the targets in this order.
        sizes = {
            "logits": len(self.labels),
            "second_logits": sum(len(task.classes) for task in self.auxiliary_tasks),
            "ratings": len(self.ratings),
        }
        return {output_name: size for output_name, size in sizes.items() if size}

    def has_target(self, clip: Clip) -> bool:
        """Return whether `clip` has a class label, votes or a rating to train on."""
        has_class = clip.label in self.labels or (self.soft_labels and bool(clip.votes))
        return has_class or any(name in clip.columns for name in self.ratings)

    def build_targets(self, clips: Sequence[Clip]) -> dict[str, Matrix]:
        """Return a (clip_count, output_size) target matrix for each head.

        Class targets are probabilities, all zero for an unlabeled clip. A missing rating is NaN.
        """
        rows = {
            "logits": [
                [self._get_class_probability(clip, label) for label in self.labels]
                for clip in clips
            ],
            "second_logits": [
                [
                    float(clip.get_value(task.column) == name)
                    for task in self.auxiliary_tasks
                    for name in task.classes
                ]
                for clip in clips
            ],
            "ratings": [[clip.get_number(name) for name in self.ratings] for clip in clips],
        }
        return {name: np.array(rows[name], np.float32) for name in self.output_sizes}

    def _get_class_probability(self, clip: Clip, label: str) -> float:
        if self.soft_labels and clip.votes:
            return clip.votes.get(label, 0.0)
        return float(clip.label == label)


def _list_auxiliary_tasks(clips: Sequence[Clip], settings: TaskSettings) -> list[AuxiliaryTask]:
    columns = [normalize_column_name(name) for name in settings.auxiliary_columns]
    weights = settings.second_weights or [1.0] * len(columns)
    tasks = []
    for column, weight in zip(columns, weights, strict=True):
        if columns.count(column) > 1:
            raise RecipeError(f"tasks.second lists the column {column!r} more than once")
        classes = sorted({value for clip in clips if (value := clip.get_value(column))})
        if len(classes) < 2:
            raise RecipeError(
                f"tasks.second needs a column {column!r} with at least two distinct values; "
                "add the column, or disable the task with --set tasks.second="
            )
        tasks.append(AuxiliaryTask(column, classes, weight))
    return tasks
