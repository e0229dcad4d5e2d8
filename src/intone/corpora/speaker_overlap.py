"""Speaker overlap between training and test data, and the protocol record that reports it."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import Enum
from typing import Self

type SpeakerIds = Iterable[str | None]


class SpeakerOverlap(Enum):
    """Whether any test speaker is in the training data. The value is the text in reports."""

    INDEPENDENT = "speaker-independent"
    SHARED = "speakers shared between training and test"
    UNKNOWN = "speakers unknown, so they may be shared"
    UNVERIFIED = "speaker overlap not verified"


def compute_speaker_overlap(
    train_test_pairs: Iterable[tuple[SpeakerIds, SpeakerIds]], *, reliable_ids: bool = True
) -> SpeakerOverlap:
    """Compute the speaker overlap of an evaluation from the speakers in its splits.

    Args:
        train_test_pairs: For each split or fold, the speaker IDs of its training data (including
            validation data) and of its test data. None is an unknown speaker.
        reliable_ids: Whether one person always has the same ID in training and test data.

    Returns:
        SHARED if any pair has an ID on both sides; otherwise UNKNOWN if any speaker is None;
        otherwise INDEPENDENT if `reliable_ids`, and UNVERIFIED if not.
    """
    has_unknown_speaker = False
    for train_ids, test_ids in train_test_pairs:
        train_speakers = set(train_ids)
        test_speakers = set(test_ids)
        if (train_speakers & test_speakers) - {None}:
            return SpeakerOverlap.SHARED
        if None in train_speakers or None in test_speakers:
            has_unknown_speaker = True
    if has_unknown_speaker:
        return SpeakerOverlap.UNKNOWN
    return SpeakerOverlap.INDEPENDENT if reliable_ids else SpeakerOverlap.UNVERIFIED


@dataclass(frozen=True)
class EvaluationProtocol:
    """The conditions under which a score was measured, which are reported with the score.

    Attributes:
        method: Clauses that name the data and the split, such as "5-fold cross-validation".
        speaker_overlap: The result of `compute_speaker_overlap`.
        overlap_detail: An explanation of `speaker_overlap`, if one is needed.
        qualifiers: Further clauses, such as "whole clips".
    """

    method: tuple[str, ...]
    speaker_overlap: SpeakerOverlap
    overlap_detail: str = ""
    qualifiers: tuple[str, ...] = ()

    def with_qualifiers(self, *qualifiers: str) -> Self:
        """Return a copy with `qualifiers` appended."""
        return replace(self, qualifiers=(*self.qualifiers, *qualifiers))

    def to_text(self) -> str:
        """Format the protocol as "method; speaker overlap (detail); qualifiers"."""
        overlap = self.speaker_overlap.value
        if self.overlap_detail:
            overlap += f" ({self.overlap_detail})"
        return "; ".join([*self.method, overlap, *self.qualifiers])
