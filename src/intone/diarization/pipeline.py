"""Speaker diarization: clusters subsegment embeddings, and splits segments into speaker turns."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import combinations, groupby, islice

import numpy as np
from numpy.typing import NDArray

from intone.diarization.clustering import (
    Labels,
    cluster_kmeans,
    compute_cluster_sums,
    compute_spectral_embedding,
    l2_normalize,
)
from intone.diarization.embeddings import SegmentWithEmbeddings
from intone.diarization.speaker_count import (
    SubsegmentTable,
    compute_log_odds,
    compute_pair_features,
)
from intone.inference.change_points import REFERENCE_DURATION_SECONDS
from intone.inference.postprocessing import ScoredSegment, compute_probabilities
from intone.models import ModelConfig
from intone.utils.arrays import Matrix

MAX_SPEAKERS = 20  # upper bound of num_speakers
_MAX_ESTIMATED_SPEAKERS = 8
# The speaker count search ends after this many consecutive counts are rejected.
_MAX_REJECTED_COUNTS = 2
# Subsegments beyond this count are not clustered, only assigned to the nearest centroid.
_MAX_CLUSTERED_SUBSEGMENTS = 1000
# One subsegment's embedding mostly reflects phonetic content, so it is smoothed with its neighbors.
_NEIGHBOR_WEIGHT = 0.5
# Subsegments of one segment are similar for reasons other than the speaker.
_SAME_SEGMENT_AFFINITY_SCALE = 0.3
# Viterbi penalty for a speaker change inside a segment, in cosine similarity times seconds.
_SPEAKER_CHANGE_PENALTY = 0.08
_EXCLUDED_SPEAKER_PENALTY = 1e3
_MAX_RESEGMENTATION_ITERATIONS = 3
# Log odds that every pair of clusters must exceed. A second speaker is likelier than a third.
_SECOND_SPEAKER_THRESHOLD = -0.7
_FURTHER_SPEAKER_THRESHOLD = 0.5
# An expected speaker count lowers the thresholds up to that count by this much, and raises others.
_EXPECTED_COUNT_LOG_ODDS = 1.0


def diarize_segments(
    segments: Sequence[SegmentWithEmbeddings],
    config: ModelConfig,
    speaker_count: int | None,
    expected_count: int | None = None,
) -> list[ScoredSegment]:
    """Split a recording's segments into speaker turns.

    Args:
        segments: All segments of one recording.
        config: Configuration of the emotion model that scored them.
        speaker_count: The number of speakers, or None to estimate it. Separately scored channels
            have at least one speaker each, and exactly one if this is None.
        expected_count: The likely number of speakers in a single channel. The estimate differs
            from it only on strong evidence.

    Returns:
        The turns, without speaker embeddings. Speakers are named speaker_1, speaker_2 and so on,
        ordered by channel and then by first turn.
    """
    if not segments:
        return []
    segments = sorted(segments, key=lambda segment: segment.start)
    channels = sorted({segment.channel for segment in segments if segment.channel is not None})
    if len(channels) > 1:
        labels, speaker_order = _label_multichannel(segments, channels, config, speaker_count)
    else:
        labels, speaker_order = _label_single_channel(
            segments, config, speaker_count, expected_count
        )
    names = {label: f"speaker_{number}" for number, label in enumerate(speaker_order, 1)}
    speakers = (names[label] for label in labels)
    turns: list[ScoredSegment] = []
    for segment in segments:
        subsegment_count = len(segment.subsegments.embeddings)
        turns += _split_into_turns(segment, list(islice(speakers, subsegment_count)))
    return turns


def _label_single_channel(
    segments: Sequence[SegmentWithEmbeddings],
    config: ModelConfig,
    speaker_count: int | None,
    expected_count: int | None,
) -> tuple[list[int], list[int]]:
    """Return each subsegment's label, and the distinct labels in order of first occurrence."""
    clusterer = SpeakerClusterer(_sample_segments(segments), config)
    if speaker_count:
        sample_labels = clusterer.cluster_subsegments(speaker_count)
    else:
        sample_labels = clusterer.cluster_with_estimated_count(expected_count)
    centroids = clusterer.compute_centroids(sample_labels)
    labels = SpeakerClusterer(segments, config).assign_speakers(centroids).tolist()
    return labels, list(dict.fromkeys(labels))


def _label_multichannel(
    segments: Sequence[SegmentWithEmbeddings],
    channels: list[int],
    config: ModelConfig,
    speaker_count: int | None,
) -> tuple[list[int], list[int]]:
    """Return each subsegment's label, and the distinct labels by channel and first occurrence."""
    clusterers = []
    for channel in channels:
        channel_segments = [segment for segment in segments if segment.channel == channel]
        clusterers.append(SpeakerClusterer(_sample_segments(channel_segments), config))
    channel_centroids = _compute_channel_centroids(clusterers, speaker_count or 0)
    speaker_channels = np.repeat(channels, [len(centroids) for centroids in channel_centroids])
    is_excluded = np.array(
        [
            [segment.channel not in (None, channel) for channel in speaker_channels]
            for segment in segments
        ]
    )
    centroids = np.concatenate(channel_centroids)
    labels = SpeakerClusterer(segments, config).assign_speakers(centroids, is_excluded).tolist()
    return labels, sorted(dict.fromkeys(labels), key=lambda label: speaker_channels[label])


def _compute_channel_centroids(
    clusterers: list[SpeakerClusterer], speaker_count: int
) -> list[Matrix]:
    """Start with one speaker per channel, and greedily add the best-separated further speaker."""
    counts = [1] * len(clusterers)
    while sum(counts) < speaker_count:
        log_odds = [
            clusterer.compute_separation_log_odds(clusterer.cluster_subsegments(count + 1))
            for clusterer, count in zip(clusterers, counts, strict=True)
        ]
        counts[int(np.argmax(log_odds))] += 1
    return [
        clusterer.compute_centroids(clusterer.cluster_subsegments(count))
        for clusterer, count in zip(clusterers, counts, strict=True)
    ]


def _get_threshold(speaker_count: int, expected_count: int | None) -> float:
    threshold = _SECOND_SPEAKER_THRESHOLD if speaker_count == 2 else _FURTHER_SPEAKER_THRESHOLD
    if expected_count is None:
        return threshold
    return threshold + _EXPECTED_COUNT_LOG_ODDS * (1 if speaker_count > expected_count else -1)


def _sample_segments(segments: Sequence[SegmentWithEmbeddings]) -> list[SegmentWithEmbeddings]:
    """Return a seeded random subset of `segments`, in order, to bound the cost of clustering."""
    shuffled_indices = np.random.default_rng(0).permutation(len(segments))
    cumulative_counts = np.cumsum(
        [len(segments[index].subsegments.embeddings) for index in shuffled_indices]
    )
    sampled_indices = shuffled_indices[cumulative_counts <= _MAX_CLUSTERED_SUBSEGMENTS]
    return [segments[index] for index in np.sort(sampled_indices)]


def _split_into_turns(
    segment: SegmentWithEmbeddings, subsegment_speakers: list[str]
) -> Iterator[ScoredSegment]:
    start_index = 0
    for speaker, run in groupby(subsegment_speakers):
        end_index = start_index + len(list(run))
        yield segment.extract_turn(start_index, end_index, speaker)
        start_index = end_index


class SpeakerClusterer:
    """Clusters the subsegments of `segments`. A Labels array has one entry per subsegment."""

    def __init__(self, segments: Sequence[SegmentWithEmbeddings], config: ModelConfig) -> None:
        self._segments = segments
        self._config = config
        embeddings = [segment.subsegments.embeddings for segment in segments]
        durations = [np.diff(segment.subsegments.boundaries) for segment in segments]
        self._embeddings = l2_normalize(np.concatenate(embeddings, dtype=np.float32))
        self._durations = np.concatenate(durations, dtype=np.float32)
        self._subsegment_counts = np.array([len(rows) for rows in embeddings])
        self._segment_indices = np.repeat(np.arange(len(segments)), self._subsegment_counts)

    def cluster_with_estimated_count(self, expected_count: int | None) -> Labels:
        """Return the clustering with the most speakers in which every pair is separable."""
        best_labels = self.cluster_subsegments(1)
        for speaker_count in range(2, min(_MAX_ESTIMATED_SPEAKERS, len(self._embeddings)) + 1):
            best_count = best_labels.max() + 1
            if speaker_count > best_count + _MAX_REJECTED_COUNTS:
                break
            labels = self.cluster_subsegments(speaker_count)
            threshold = _get_threshold(speaker_count, expected_count)
            if self.compute_separation_log_odds(labels) > threshold:
                best_labels = labels
        return best_labels

    def cluster_subsegments(self, speaker_count: int) -> Labels:
        """Run spectral clustering into at most `speaker_count` clusters, then resegment."""
        speaker_count = min(speaker_count, len(self._embeddings))
        if speaker_count == 1:
            return np.zeros(len(self._embeddings), np.intp)
        points = l2_normalize(self._spectral_embedding[:, :speaker_count])
        labels = cluster_kmeans(points, self._durations, speaker_count)
        for _ in range(_MAX_RESEGMENTATION_ITERATIONS):
            new_labels = self.assign_speakers(self.compute_centroids(labels))
            if set(new_labels) != set(labels):  # a cluster became empty
                break
            labels = new_labels
        return labels

    def compute_centroids(self, labels: Labels) -> Matrix:
        """Return each cluster's duration-weighted mean embedding, L2-normalized."""
        cluster_count = int(labels.max()) + 1
        sums = compute_cluster_sums(self._embeddings, self._durations, labels, cluster_count)
        return l2_normalize(sums)

    def assign_speakers(
        self, centroids: Matrix, is_excluded: NDArray[np.bool_] | None = None
    ) -> Labels:
        """Label the subsegments by Viterbi decoding of each segment.

        Args:
            centroids: Shape (speaker_count, dimension).
            is_excluded: Shape (segment_count, speaker_count); true where a speaker cannot occur.
        """
        step_count = self._subsegment_counts.max()
        is_valid = np.arange(step_count) < self._subsegment_counts[:, None]
        # Shape (segment_count, step_count, speaker_count), zero-padded.
        scores = np.zeros((*is_valid.shape, len(centroids)), np.float32)
        scores[is_valid] = self._embeddings @ centroids.T * self._durations[:, None]
        if is_excluded is not None:
            scores -= _EXCLUDED_SPEAKER_PENALTY * is_excluded[:, None]
        for step in range(1, step_count):
            stay_scores = scores[:, step - 1]
            change_scores = stay_scores.max(axis=1, keepdims=True) - _SPEAKER_CHANGE_PENALTY
            scores[:, step] += np.maximum(stay_scores, change_scores)
        path = scores.argmax(axis=2)
        for step in reversed(range(step_count - 1)):
            stay_bonus = _SPEAKER_CHANGE_PENALTY * np.eye(len(centroids))[path[:, step + 1]]
            path[:, step] = (scores[:, step] + stay_bonus).argmax(axis=1)
        return path[is_valid]

    def compute_separation_log_odds(self, labels: Labels) -> float:
        """Return the lowest log odds that a pair of clusters is two speakers; -inf for no pair."""
        pairs = combinations(range(labels.max() + 1), 2)
        log_odds = (
            compute_log_odds(compute_pair_features(self.table, labels, *pair)) for pair in pairs
        )
        return min(log_odds, default=-np.inf)

    @cached_property
    def _spectral_embedding(self) -> Matrix:
        indices = np.arange(len(self._embeddings))
        is_same_segment = self._segment_indices[:, None] == self._segment_indices
        is_neighbor = is_same_segment & (abs(indices[:, None] - indices) == 1)
        smoothing = (np.eye(len(indices)) + _NEIGHBOR_WEIGHT * is_neighbor) * self._durations
        smoothed = l2_normalize(smoothing.astype(np.float32) @ self._embeddings)
        similarity = (smoothed @ smoothed.T).clip(0)
        affinity = np.square(similarity) * np.outer(self._durations, self._durations)
        affinity[is_same_segment] *= _SAME_SEGMENT_AFFINITY_SCALE
        np.fill_diagonal(affinity, 0)
        return compute_spectral_embedding(affinity + 1e-6)

    @cached_property
    def table(self) -> SubsegmentTable:
        """Its probabilities exclude user priors, so that those cannot change the diarization."""
        default_logits = np.zeros(1, np.float32)  # for a model that predicts only ratings
        logits = np.stack(
            [segment.outputs.get("logits", default_logits) for segment in self._segments]
        )
        probabilities = compute_probabilities(logits, REFERENCE_DURATION_SECONDS, self._config)
        indices = self._segment_indices
        return SubsegmentTable(self._embeddings, self._durations, indices, probabilities[indices])
