import numpy as np
import pytest

import intone
from helpers.stored import STORED_DIRECTORY
from intone.models.baselines import read_baseline, write_baseline

GMM_KEYS = ["weights", "means", "variances"]
IVECTOR_KEYS = [*GMM_KEYS, "subspace", "centre", "whitening", "quadratic", "linear", "constant"]


@pytest.mark.parametrize(("scorer", "keys"), [("gmm", GMM_KEYS), ("ivector-plda", IVECTOR_KEYS)])
def test_write_baseline_uses_the_released_keys(scorer, keys, tmp_path):
    directory = STORED_DIRECTORY / "v1" / scorer
    write_baseline(read_baseline(directory, scorer), tmp_path)
    with (
        np.load(tmp_path / "baseline.npz") as written,
        np.load(directory / "baseline.npz") as released,
    ):
        assert list(written) == keys
        for key in keys:
            np.testing.assert_array_equal(written[key], released[key], strict=True)


@pytest.mark.parametrize(("name", "scorer"), [("gmm", "ivector-plda"), ("ivector-plda", "gmm")])
def test_read_baseline_rejects_the_keys_of_another_scorer(name, scorer):
    with pytest.raises(intone.ModelError, match=f"not a valid {scorer} model"):
        read_baseline(STORED_DIRECTORY / "v1" / name, scorer)
