"""A segment scorer that also computes what diarization needs."""

from dataclasses import dataclass

import numpy as np

from intone.diarization.embeddings import SegmentWithEmbeddings, SpeakerEncoder, find_subsegments
from intone.features.vad import VAD_HOP_SAMPLES
from intone.inference.postprocessing import ScoredSegment
from intone.inference.scoring import NO_SPANS, SegmentScorer
from intone.models.scorers import Outputs
from intone.utils.arrays import Matrix
from intone.vad.utterance import Utterance


@dataclass(frozen=True, eq=False)
class DiarizingScorer(SegmentScorer):
    """A `SegmentScorer` whose call returns `SegmentWithEmbeddings` instances.

    It scores every candidate speaker turn, so no audio is needed after clustering.
    """

    speaker_encoder: SpeakerEncoder

    @classmethod
    def from_scorer(cls, base: SegmentScorer, device: str) -> DiarizingScorer:
        """Load the speaker encoder on `device`, and add it to `base`."""
        speaker_encoder = SpeakerEncoder(device, getattr(base.scorer, "stem", None))
        return cls(base.scorer, base.config, speaker_encoder)

    def __call__(self, utterance: Utterance) -> list[ScoredSegment]:
        """Return one segment, or several if the emotion changes within `utterance`."""
        frame_embeddings, stem_outputs = self.speaker_encoder(utterance.samples)
        segment, window_outputs = self._score_with_embeddings(
            utterance, frame_embeddings, self._get_window_spans(utterance), stem_outputs
        )

        def score_slice(start: int, end: int) -> ScoredSegment:
            frames = slice(start // VAD_HOP_SAMPLES, end // VAD_HOP_SAMPLES)
            sliced_segment, _ = self._score_with_embeddings(
                utterance.slice_samples(start, end), frame_embeddings[frames], NO_SPANS
            )
            return sliced_segment

        return self._split_at_change_points(utterance, segment, window_outputs, score_slice)

    def _score_with_embeddings(
        self,
        utterance: Utterance,
        frame_embeddings: Matrix,
        spans: Matrix,
        stem_outputs: Outputs | None = None,
    ) -> tuple[SegmentWithEmbeddings, Outputs]:
        """Like `_score_spans`, but also score the candidate turns in the same forward pass."""
        subsegments = find_subsegments(utterance.samples, frame_embeddings)
        all_spans = np.concatenate([spans, subsegments.compute_turn_spans()])
        scored, outputs = self._score_spans(utterance, all_spans, stem_outputs)
        span_outputs = {name: rows[: len(spans)] for name, rows in outputs.items()}
        turn_outputs = {name: rows[len(spans) :].copy() for name, rows in outputs.items()}
        segment = SegmentWithEmbeddings(
            **scored.get_span_fields(),
            outputs=scored.outputs,
            subsegments=subsegments,
            candidate_outputs=turn_outputs,
        )
        return segment, span_outputs
