"""Utterance: the output of a segmenter and the input of a scorer."""

from dataclasses import dataclass, field, replace

import numpy as np

from intone.audio import SAMPLE_RATE, Samples
from intone.results import Span


def _create_empty_samples() -> Samples:
    return np.zeros(0, np.float32)


@dataclass(frozen=True, eq=False)
class Utterance(Span):
    """A span of speech with its 16 kHz mono samples.

    Attributes:
        samples: The audio from `start` to `end`.
        leading_context: Non-speech audio immediately before `start`; may be empty.
        trailing_context: Non-speech audio immediately after `end`; may be empty.
    """

    samples: Samples
    leading_context: Samples = field(default_factory=_create_empty_samples)
    trailing_context: Samples = field(default_factory=_create_empty_samples)

    @classmethod
    def from_samples(cls, first_sample: int, samples: Samples) -> Utterance:
        """Create an utterance with no context that starts at sample index `first_sample`."""
        end_sample = first_sample + len(samples)
        return cls(first_sample / SAMPLE_RATE, end_sample / SAMPLE_RATE, samples)

    @property
    def first_sample(self) -> int:
        """Index of the first sample in the recording."""
        return round(self.start * SAMPLE_RATE)

    def add_margins(self, seconds: float) -> Utterance:
        """Return the samples and times extended by up to `seconds` of context on each side.

        The other fields, such as `channel`, are not copied.
        """
        margin_length = round(seconds * SAMPLE_RATE)
        leading = self.leading_context[max(0, len(self.leading_context) - margin_length) :]
        trailing = self.trailing_context[:margin_length]
        samples = np.concatenate([leading, self.samples, trailing])
        return Utterance.from_samples(self.first_sample - len(leading), samples)

    def slice_samples(self, start: int, end: int) -> Utterance:
        """Return the sub-utterance for `samples[start:end]`.

        The context on a side is kept only if the slice includes that end of the utterance.
        """
        includes_start = start == 0
        includes_end = end == len(self.samples)
        return replace(
            self,
            start=(self.first_sample + start) / SAMPLE_RATE,
            end=(self.first_sample + end) / SAMPLE_RATE,
            samples=self.samples[start:end],
            leading_context=self.leading_context if includes_start else _create_empty_samples(),
            trailing_context=self.trailing_context if includes_end else _create_empty_samples(),
        )
