import numpy as np

from helpers.stored import STORED_DIRECTORY
from intone.models.profile import Profile


def test_save_uses_the_released_keys(tmp_path):
    windows = [np.zeros((3, 2), np.float32)] * 2
    profile = Profile(1.5, {("mfcc", False): windows, ("whisper", True): windows[:1]})
    profile.save(tmp_path / "ann.profile")
    with np.load(tmp_path / "ann.profile") as written:
        assert list(written) == ["format_version", "seconds", "mfcc 0 0", "mfcc 0 1", "whisper 1 0"]


def test_save_reproduces_a_released_profile(tmp_path):
    released_path = STORED_DIRECTORY / "v1/synthetic.profile"
    Profile.load(released_path).save(tmp_path / "copy.profile")
    with np.load(tmp_path / "copy.profile") as written, np.load(released_path) as released:
        assert list(written) == list(released)
        for key, expected in released.items():
            np.testing.assert_array_equal(written[key], expected, strict=True)
