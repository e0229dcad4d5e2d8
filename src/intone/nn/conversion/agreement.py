"""Measuring how closely a converted network reproduces its checkpoint."""

from dataclasses import dataclass

import numpy as np

from intone.utils.arrays import Matrix, softmax

_MIN_SAME_LABEL_FRACTION = 0.98
_MAX_SCORE_DIFFERENCE = 0.05
_MAX_RELATIVE_ERROR = 0.05


@dataclass(frozen=True)
class Agreement:
    """A comparison of a network's outputs with those of transformers.

    Attributes:
        clips: Number of clips that were compared.
        same_label: Fraction of the clips with the same top class; None for ratings.
        max_difference: Largest absolute difference in a class probability or a rating.
        relative_error: RMS difference of the logits or ratings, divided by their standard
            deviation across the clips.
    """

    clips: int
    same_label: float | None
    max_difference: float
    relative_error: float

    @classmethod
    def measure(cls, outputs: Matrix, expected: Matrix, *, is_regression: bool) -> Agreement:
        """Compare logits or ratings of shape (clip_count, output_count)."""
        same_label = None
        differences = outputs - expected
        if not is_regression:
            same_label = float(np.mean(outputs.argmax(axis=1) == expected.argmax(axis=1)))
            differences = softmax(outputs) - softmax(expected)
            # A softmax ignores an offset that is common to all classes.
            outputs = outputs - outputs.mean(axis=1, keepdims=True)
            expected = expected - expected.mean(axis=1, keepdims=True)
        variance = expected.var(axis=0).mean() + 1e-12
        relative_error = np.sqrt(np.square(outputs - expected).mean() / variance)
        return cls(
            len(expected), same_label, float(np.abs(differences).max()), float(relative_error)
        )

    @property
    def is_sufficient(self) -> bool:
        """Whether the network can replace the checkpoint. NaN outputs are insufficient."""
        return (
            (self.same_label is None or self.same_label >= _MIN_SAME_LABEL_FRACTION)
            and self.max_difference <= _MAX_SCORE_DIFFERENCE
            and self.relative_error <= _MAX_RELATIVE_ERROR
        )

    def to_text(self) -> str:
        """Return a summary in one line."""
        labels = "" if self.same_label is None else f"the same label for {self.same_label:.1%}, "
        return (
            f"on {self.clips} clips, {labels}a largest difference of {self.max_difference:.4f} "
            f"and a relative error of {self.relative_error:.1%}"
        )
