"""Score an utterance, and split it into segments where the emotion changes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from typing import cast

import numpy as np

from intone.inference import change_points
from intone.inference.postprocessing import ScoredSegment, compute_probabilities
from intone.models import ModelConfig
from intone.models.scorers import FULL_SPAN, NetworkScorer, Outputs, Scorer, split_into_windows
from intone.utils.arrays import Matrix
from intone.vad.utterance import Utterance

NO_SPANS = FULL_SPAN[:0]


@dataclass(frozen=True, eq=False)
class SegmentScorer:
    """Computes segments' raw model outputs. It is stateless, so streams and threads can share it.

    A span, in this module, is a (start, end) pair of fractions of the utterance's length.
    """

    scorer: Scorer
    config: ModelConfig

    def __call__(self, utterance: Utterance) -> list[ScoredSegment]:
        """Return one segment, or several if the emotion changes within `utterance`."""
        segment, window_outputs = self._score_spans(utterance, self._get_window_spans(utterance))

        def score_slice(start: int, end: int) -> ScoredSegment:
            return self.score_unsplit(utterance.slice_samples(start, end))

        return self._split_at_change_points(utterance, segment, window_outputs, score_slice)

    def score_unsplit(self, utterance: Utterance) -> ScoredSegment:
        """Return a single segment for `utterance`, without change-point detection."""
        segment, _ = self._score_spans(utterance, NO_SPANS)
        return segment

    def _get_window_spans(self, utterance: Utterance) -> Matrix:
        if not self.config.labels:
            return NO_SPANS
        return change_points.compute_sliding_windows(utterance.samples)

    def _split_at_change_points(
        self,
        utterance: Utterance,
        full_segment: ScoredSegment,
        window_outputs: Outputs,
        score_slice: Callable[[int, int], ScoredSegment],
    ) -> list[ScoredSegment]:
        """Detect change points, and return the segments between them.

        Args:
            utterance: The audio.
            full_segment: The segment that covers all of `utterance`.
            window_outputs: Outputs for the spans from `_get_window_spans`.
            score_slice: Scores the samples from a start index to an end index in isolation.
        """
        window_logits = window_outputs.get("logits")
        if window_logits is None or not len(window_logits):
            return [full_segment]
        sample_count = len(utterance.samples)

        @cache
        def get_segment(start: int, end: int) -> ScoredSegment:
            return full_segment if end - start == sample_count else score_slice(start, end)

        def score_in_context(start: int, end: int) -> Matrix:
            start_index = round(start * len(window_logits) / sample_count)
            end_index = round(end * len(window_logits) / sample_count)
            return self._compute_unadjusted_scores(
                window_logits[start_index:end_index].mean(axis=0)
            )

        def score_in_isolation(start: int, end: int) -> Matrix:
            return self._compute_unadjusted_scores(get_segment(start, end).outputs["logits"])

        # A candidate is accepted only if its two sides still differ when scored in isolation.
        # That costs another encoder pass, so the window outputs prune weak candidates first.
        window_scores = self._compute_unadjusted_scores(window_logits)
        candidates = change_points.propose_change_points(utterance.samples, window_scores)
        boundaries = change_points.prune_change_points(
            [0, *candidates, sample_count], score_in_context, change_points.MIN_CONTEXT_CONTRAST
        )
        boundaries = change_points.prune_change_points(
            boundaries, score_in_isolation, change_points.MIN_ISOLATED_CONTRAST
        )
        return [get_segment(start, end) for start, end in pairwise(boundaries)]

    def _score_spans(
        self, utterance: Utterance, spans: Matrix, stem_outputs: Outputs | None = None
    ) -> tuple[ScoredSegment, Outputs]:
        """Score the utterance and its `spans` in one forward pass per model window.

        Args:
            utterance: The audio.
            spans: Shape (span_count, 2).
            stem_outputs: The encoder stem's outputs for `utterance.samples`, if already computed.

        Returns:
            The segment for the whole utterance, and "logits" and "ratings" with one row per span.
        """
        padded = utterance.add_margins(self.config.margin_seconds)
        sample_count = len(utterance.samples)
        padded_count = len(padded.samples)
        leading_count = utterance.first_sample - padded.first_sample
        padded_spans = (leading_count + spans * sample_count) / np.float32(padded_count)

        windows = split_into_windows(padded.samples, self.config.window_seconds)
        # Each span is scored in the window that contains its center.
        window_indices = (padded_spans.mean(axis=1) * len(windows)).astype(int)
        outputs_by_window = []
        for index, window in enumerate(windows):
            local_spans = (padded_spans[window_indices == index] * len(windows) - index).clip(0, 1)
            local_spans = np.concatenate([FULL_SPAN, local_spans])
            if stem_outputs and len(window) == sample_count == padded_count:
                network = cast("NetworkScorer", self.scorer)
                outputs_by_window.append(network.score_stem_outputs(stem_outputs, local_spans))
            else:
                outputs_by_window.append(self.scorer(window, local_spans))

        outputs = _merge_window_outputs(outputs_by_window)
        if "attention" in outputs:  # remove the steps that belong to the margins
            steps_per_sample = len(outputs["attention"]) / padded_count
            first_step = int(leading_count * steps_per_sample)
            step_count = 1 + int(sample_count * steps_per_sample)
            outputs["attention"] = outputs["attention"][first_step : first_step + step_count]

        # The rows are grouped by window; the inverse permutation restores the order of `spans`.
        row_order = window_indices.argsort(kind="stable").argsort()
        span_outputs = {}
        for name in outputs.keys() & {"logits", "ratings"}:
            rows = [window_outputs[name][1:] for window_outputs in outputs_by_window]
            span_outputs[name] = np.concatenate(rows)[row_order]
        return ScoredSegment(**utterance.get_span_fields(), outputs=outputs), span_outputs

    def _compute_unadjusted_scores(self, logits: Matrix) -> Matrix:
        """Ignore any profile and priors, so that change points depend only on the audio."""
        return compute_probabilities(logits, change_points.REFERENCE_DURATION_SECONDS, self.config)


def _merge_window_outputs(outputs_by_window: Sequence[Outputs]) -> Outputs:
    """Average the windows' full-span outputs; average attention over heads and concatenate it."""
    merged = {}
    for name in outputs_by_window[0]:
        values = [outputs[name][0] for outputs in outputs_by_window]
        if name == "attention":
            merged[name] = np.concatenate([weights.mean(axis=0) for weights in values])
        else:
            merged[name] = np.add.reduce(values) / len(values)
    return merged
