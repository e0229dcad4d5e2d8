"""Detect emotion change points within continuous speech."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np

from intone.audio import SAMPLE_RATE, Samples
from intone.features.vad import VAD_HOP_SAMPLES
from intone.utils.arrays import Matrix, softmax
from intone.vad.segmenter import compute_log_energy

# The thresholds below assume scores with the temperature of a segment of this duration.
REFERENCE_DURATION_SECONDS = 2.0
# Minimum `_compute_contrast` of a change point. The first applies to the sliding windows of one
# forward pass. It keeps 96% of the true changes that the second accepts, which applies to the
# two sides scored in isolation.
MIN_CONTEXT_CONTRAST = 0.7
MIN_ISOLATED_CONTRAST = 1.1

_HOP_SECONDS = 0.25
_WINDOW_SECONDS = 1.0
_MIN_RUN_SECONDS = 1.0  # on each side of a change point, before snapping to an energy minimum
_MIN_SEGMENT_SECONDS = 0.7  # the same, after snapping
_MAX_SNAP_SECONDS = 0.5
_SWITCH_PENALTY_SECONDS = 0.22  # a change point must gain this many seconds at probability 1
# Self-attention leaks the whole utterance into every window. This fraction of the utterance's
# mean log score is subtracted to compensate.
_CONTEXT_WEIGHT = 0.7


def compute_sliding_windows(samples: Samples) -> Matrix:
    """Return overlapping spans that cover `samples`, as fractions of its length.

    Returns:
        Shape (window_count, 2). It is empty if `samples` is too short to contain a change point.
    """
    duration = len(samples) / SAMPLE_RATE
    if duration < 2 * _MIN_RUN_SECONDS + _HOP_SECONDS:
        return np.zeros((0, 2), np.float32)
    window_count = round(duration / _HOP_SECONDS)
    centers = (np.arange(window_count, dtype=np.float32) + 0.5) / window_count
    half_width = _WINDOW_SECONDS / 2 / duration
    return np.stack([centers - half_width, centers + half_width], axis=1).clip(0, 1)


def propose_change_points(samples: Samples, window_scores: Matrix) -> list[int]:
    """Return candidate change points, as increasing sample indices.

    Args:
        samples: The utterance.
        window_scores: Shape (window_count, class_count), for `compute_sliding_windows(samples)`.
    """
    hop_samples = len(samples) / len(window_scores)
    min_run_windows = round(_MIN_RUN_SECONDS * SAMPLE_RATE / hop_samples)
    log_scores = np.log(np.maximum(window_scores, 1e-20))
    log_scores -= _CONTEXT_WEIGHT * log_scores.mean(axis=0)
    gains = softmax(log_scores) * (hop_samples / SAMPLE_RATE)
    window_indices = _find_run_boundaries(gains, min_run_windows)
    if not window_indices:
        return []

    # Emotion changes between words, so each boundary moves to the nearby energy minimum.
    log_energy = compute_log_energy(samples)
    snap_frames = round(_MAX_SNAP_SECONDS * SAMPLE_RATE / VAD_HOP_SAMPLES)
    min_segment_frames = round(_MIN_SEGMENT_SECONDS * SAMPLE_RATE / VAD_HOP_SAMPLES)
    change_points = []
    previous_frame = 0
    for window_index in window_indices:
        frame = round(window_index * hop_samples / VAD_HOP_SAMPLES)
        search_start = max(frame - snap_frames, previous_frame + min_segment_frames)
        search_end = min(frame + snap_frames, len(log_energy) - min_segment_frames)
        if search_start < search_end:
            previous_frame = search_start + int(log_energy[search_start:search_end].argmin())
            change_points.append(previous_frame * VAD_HOP_SAMPLES)
    return change_points


def prune_change_points(
    boundaries: Sequence[int], score_range: Callable[[int, int], Matrix], min_contrast: float
) -> list[int]:
    """Remove the weakest change point until all the remaining ones reach `min_contrast`.

    Args:
        boundaries: Sample indices: 0, the change points, and the utterance's length.
        score_range: Returns the class scores between two sample indices.
        min_contrast: Threshold for `_compute_contrast` of the two adjacent segments.

    Returns:
        The remaining boundaries, including the first and the last.
    """
    boundaries = list(boundaries)
    while len(boundaries) > 2:
        scores = [score_range(start, end) for start, end in pairwise(boundaries)]
        contrasts = [_compute_contrast(left, right) for left, right in pairwise(scores)]
        if min(contrasts) >= min_contrast:
            break
        del boundaries[int(np.argmin(contrasts)) + 1]
    return boundaries


def _compute_contrast(left: Matrix, right: Matrix) -> float:
    """Sum each side's margin of its top class over the other side's top class; from 0 to 2."""
    return left.max() - left[right.argmax()] + right.max() - right[left.argmax()]


def _find_run_boundaries(gains: Matrix, min_run_windows: int) -> list[int]:
    """Partition the windows into single-class runs, by dynamic programming.

    It maximizes the sum of `gains`, shape (window_count, class_count), minus a penalty per run.

    Returns:
        The first window index of every run except the first.
    """
    cumulative_gains = np.concatenate([np.zeros((1, gains.shape[1])), gains.cumsum(axis=0)])
    class_gains = cumulative_gains[None] - cumulative_gains[:, None]  # [start, end, class]
    run_gains = class_gains.max(axis=2) - _SWITCH_PENALTY_SECONDS
    best_totals = np.full(len(cumulative_gains), -np.inf)
    best_totals[0] = 0
    backpointers = np.zeros(len(cumulative_gains), int)
    for end in range(min_run_windows, len(cumulative_gains)):
        start_count = end - min_run_windows + 1
        totals = best_totals[:start_count] + run_gains[:start_count, end]
        backpointers[end] = totals.argmax()
        best_totals[end] = totals.max()

    run_starts = []
    start = int(backpointers[-1])
    while start > 0:
        run_starts.append(start)
        start = int(backpointers[start])
    return run_starts[::-1]
