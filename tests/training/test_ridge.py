import numpy as np
import pytest

from intone.training.ridge import fit_ridge


@pytest.mark.slow
@pytest.mark.parametrize(("row_count", "width"), [(40, 90), (1200, 30)], ids=["dual", "primal"])
def test_fit_ridge_matches_scikit_learn(row_count, width):
    from sklearn.linear_model import Ridge
    from sklearn.preprocessing import StandardScaler

    rng = np.random.default_rng(0)
    inputs = rng.normal(3, rng.uniform(0.1, 5, width), (row_count, width))
    targets = rng.normal(size=(row_count, 2))
    weights = rng.uniform(0.5, 2, row_count)
    standardized = StandardScaler().fit_transform(inputs, sample_weight=weights)
    reference = Ridge(0.5 * width).fit(standardized, targets, weights / weights.mean())

    models = fit_ridge(lambda indices: inputs[indices], range(row_count), targets, weights, [0.5])
    ((matrix, bias),) = models
    np.testing.assert_allclose(inputs @ matrix + bias, reference.predict(standardized), atol=1e-3)
