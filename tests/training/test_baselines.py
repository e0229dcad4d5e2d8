import numpy as np
import pytest
from scipy.linalg import subspace_angles
from scipy.stats import multivariate_normal

from intone.models.baselines import (
    ClassMixtures,
    compute_component_products,
    compute_ivector_posteriors,
)
from intone.training.baselines import fit_cosine, fit_plda, fit_subspace


def test_fit_subspace_recovers_the_true_subspace():
    rng = np.random.default_rng(0)
    true_subspace = rng.normal(size=(8, 6, 3))
    true_factors = rng.normal(size=(500, 3))
    counts = rng.uniform(5, 40, (500, 8))
    mean_shifts = np.einsum("cbr,nr->ncb", true_subspace, true_factors)
    noise = np.sqrt(counts)[..., None] * rng.normal(size=mean_shifts.shape)
    offsets = counts[..., None] * mean_shifts + noise

    subspace = fit_subspace(lambda: [(counts, offsets)], true_subspace.shape, range(10), rng)
    angles = subspace_angles(subspace.reshape(-1, 3), true_subspace.reshape(-1, 3))
    assert np.degrees(angles).max() < 2

    products = compute_component_products(subspace)
    ivectors, _ = compute_ivector_posteriors(counts, offsets, subspace, products)
    np.testing.assert_allclose(np.cov(ivectors.T), np.eye(3), atol=0.1)
    squared_residuals = np.linalg.lstsq(ivectors, true_factors)[1]
    assert (squared_residuals / (true_factors**2).sum(axis=0)).max() < 0.01


@pytest.mark.slow
def test_class_mixtures_score_matches_scikit_learn():
    from sklearn.mixture import GaussianMixture

    frames = np.random.default_rng(0).normal(size=(300, 4))
    reference = GaussianMixture(3, covariance_type="diag", random_state=0).fit(frames)
    mixtures = ClassMixtures(
        reference.weights_[None], reference.means_[None], reference.covariances_[None]
    )
    expected = reference.score(frames[:20])
    assert mixtures.score(frames[:20])["logits"][0] == pytest.approx(expected, abs=1e-4)


def test_fit_plda_approaches_the_bayes_classifier_unlike_cosine():
    rng = np.random.default_rng(0)
    class_means = np.array([[1.0, 0, 0], [0, 1, 0], [-1, -1, 0]])
    covariance = np.diag([9.0, 0.1, 1])
    class_indices = np.arange(3000) % 3
    vectors = class_means[class_indices] + rng.multivariate_normal(np.zeros(3), covariance, 3000)
    log_densities = [multivariate_normal(mean, covariance).logpdf(vectors) for mean in class_means]
    bayes_predictions = np.argmax(log_densities, axis=0)

    def measure_agreement(scorer):
        quadratic_terms = np.einsum("ni,kij,nj->nk", vectors, scorer.quadratic, vectors)
        scores = quadratic_terms + vectors @ scorer.linear.T + scorer.constant
        return np.mean(scores.argmax(axis=1) == bayes_predictions)

    assert measure_agreement(fit_plda(vectors, class_indices)) > 0.97
    assert measure_agreement(fit_cosine(vectors, class_indices)) < 0.8
