"""Spectral clustering of weighted vectors, in pure NumPy."""

import numpy as np
from numpy.typing import NDArray

from intone.utils.arrays import Matrix

Labels = NDArray[np.intp]

_KMEANS_RESTART_COUNT = 4
_KMEANS_MAX_ITERATIONS = 12
_MAX_SQUARED_DISTANCE = 4.0  # between unit vectors
_EPSILON = 1e-9


def l2_normalize(vectors: Matrix) -> Matrix:
    """Scale `vectors` to unit length along the last axis."""
    return vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + _EPSILON)


def compute_cluster_sums(
    vectors: Matrix, weights: Matrix, labels: Labels, cluster_count: int
) -> Matrix:
    """Return the weighted sum of each cluster's `vectors`, shape (cluster_count, dimension)."""
    membership = np.eye(cluster_count, dtype=np.float32)[labels]
    return (membership.T * weights) @ vectors


def compute_spectral_embedding(affinity: Matrix) -> Matrix:
    """Return the eigenvectors of the normalized `affinity` matrix, largest eigenvalue first.

    The first k columns separate k clusters (Ng et al. 2002).
    """
    inverse_sqrt_degree = affinity.sum(axis=1) ** -0.5
    normalized = affinity * inverse_sqrt_degree * inverse_sqrt_degree[:, None]
    return np.linalg.eigh(normalized).eigenvectors[:, ::-1]


def cluster_kmeans(points: Matrix, weights: Matrix, cluster_count: int) -> Labels:
    """Run weighted k-means from several seeded k-means++ starts, and keep the lowest inertia.

    Args:
        points: Unit vectors, shape (point_count, dimension).
        weights: Shape (point_count,).
        cluster_count: The maximum number of clusters; empty clusters are dropped.

    Returns:
        One label per point. The labels are consecutive integers from 0.
    """
    rng = np.random.default_rng(0)
    fits = [
        _run_lloyd(points, weights, _sample_initial_centroids(points, weights, cluster_count, rng))
        for _ in range(_KMEANS_RESTART_COUNT)
    ]
    _, best_labels = min(fits, key=lambda fit: fit[0])
    return np.unique_inverse(best_labels).inverse_indices


def _sample_initial_centroids(
    points: Matrix, weights: Matrix, cluster_count: int, rng: np.random.Generator
) -> Matrix:
    centroids = []
    squared_distances = np.full(len(points), _MAX_SQUARED_DISTANCE)
    for _ in range(cluster_count):
        sampling_weights = weights * squared_distances + _EPSILON
        centroid = rng.choice(points, p=sampling_weights / sampling_weights.sum())
        centroids.append(centroid)
        squared_distances = np.minimum(squared_distances, np.square(points - centroid).sum(axis=1))
    return np.stack(centroids)


def _run_lloyd(points: Matrix, weights: Matrix, centroids: Matrix) -> tuple[float, Labels]:
    """Run Lloyd's algorithm from `centroids`, and return the inertia and the labels."""
    cluster_count = len(centroids)
    labels = np.full(len(points), -1)
    for _ in range(_KMEANS_MAX_ITERATIONS):
        squared_distances = np.square(points[:, None] - centroids).sum(axis=2)
        new_labels = squared_distances.argmin(axis=1)
        if np.array_equal(new_labels, labels):
            break
        labels = new_labels
        cluster_sums = compute_cluster_sums(points, weights, labels, cluster_count)
        cluster_weights = np.bincount(labels, weights, cluster_count)[:, None] + _EPSILON
        centroids = np.divide(cluster_sums, cluster_weights)
    return float(weights @ squared_distances.min(axis=1)), labels
