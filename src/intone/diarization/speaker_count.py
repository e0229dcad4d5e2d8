"""A logistic regression that decides whether two clusters are different speakers.

Similarity alone cannot decide it. Short clusters have noisy centroids, and a change of emotion
shifts an embedding as far as a change of speaker can. However, the speakers of a dialogue
alternate, mostly at pauses, and one speaker's emotions do not.
"""

import json
from dataclasses import dataclass
from functools import cache

import numpy as np

from intone.diarization.clustering import Labels, compute_cluster_sums
from intone.models import BUNDLED_DIRECTORY
from intone.utils.arrays import Matrix

WEIGHTS_PATH = BUNDLED_DIRECTORY / "speaker-count.json"


@dataclass(frozen=True)
class SubsegmentTable:
    """The subsegments of a recording, one per row, in time order.

    Attributes:
        embeddings: L2-normalized speaker embeddings.
        durations: In seconds.
        segment_indices: The segment that contains each subsegment.
        emotion_probabilities: The class probabilities of that segment.
    """

    embeddings: Matrix
    durations: Matrix
    segment_indices: Labels
    emotion_probabilities: Matrix


def compute_pair_features(
    table: SubsegmentTable, labels: Labels, first: int, second: int
) -> dict[str, float]:
    """Describe the clusters `first` and `second` of `labels`.

    Every feature is bounded as the recording grows, so long recordings need no extrapolation.
    """
    rows = np.flatnonzero((labels == first) | (labels == second))
    sides = (labels[rows] == second).astype(np.intp)
    durations = table.durations[rows]
    seconds = np.bincount(sides, durations)

    def compute_means(values: Matrix) -> np.ndarray:
        return compute_cluster_sums(values[rows], durations, sides, 2) / seconds[:, None]

    centroids = compute_means(table.embeddings)
    mean_similarity = centroids[0] @ centroids[1]
    cosine = mean_similarity / max(np.linalg.norm(centroids, axis=1).prod(), 1e-9)
    uncertainty = np.sqrt((1 / seconds).sum())
    emotion_distance = np.abs(np.diff(compute_means(table.emotion_probabilities), axis=0)).sum() / 2
    is_transition = np.diff(sides) != 0
    is_pause = np.diff(table.segment_indices[rows]) != 0
    transition_rate = (is_transition & is_pause).sum() / (is_pause.sum() + 1)
    return {
        "bias": 1.0,
        "cosine": cosine,
        "mean_similarity": mean_similarity,
        "uncertainty": uncertainty,
        "cosine_by_uncertainty": cosine * uncertainty,
        "imbalance": abs(seconds[0] - seconds[1]) / seconds.sum(),
        "emotion_distance": emotion_distance,
        "inverse_transition_count": 1 / is_transition.sum(),
        "transition_rate": transition_rate,
        "transition_rate_squared": transition_rate**2,
    }


def compute_log_odds(features: dict[str, float]) -> float:
    """Return the log odds that the clusters with these `features` are different speakers."""
    return float(sum(weight * features[name] for name, weight in _load_weights().items()))


@cache
def _load_weights() -> dict[str, float]:
    return json.loads(WEIGHTS_PATH.read_bytes())
