"""Speaker profiles. They store features of neutral speech, so they are independent of weights."""

import os
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from intone.errors import ModelError, UsageError
from intone.features import FEATURE_SETS
from intone.utils.arrays import Matrix
from intone.utils.filesystem import write_atomically
from intone.utils.overwrite import is_nonempty_file
from intone.utils.validation import check_path

FORMAT_VERSION = 1
PROFILE_WINDOW_SECONDS = 6  # the smallest window_seconds of any network

# A key of FEATURE_SETS, and whether the features include the non-speech margins.
FeatureKey = tuple[str, bool]

# Keys of the .npz file. Every other key names one window; see _format_window_key.
_VERSION_KEY = "format_version"
_DURATION_KEY = "seconds"
_OWNER_ONLY_MODE = 0o600


@dataclass(frozen=True, eq=False)
class Profile:
    """A speaker's neutral speech, as returned by `Recognizer.enroll`.

    It can identify the speaker, so treat it as personal data.

    Attributes:
        seconds: Duration of the enrolled speech.
        feature_windows: For each feature set, arrays of shape (frame_count, band_count).
    """

    seconds: float
    feature_windows: dict[FeatureKey, list[Matrix]]

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write the profile atomically, readable only by the file's owner.

        Args:
            path: The output file.
            overwrite: Whether to replace an existing file.

        Raises:
            UsageError: If `path` exists and `overwrite` is false.
        """
        check_path(path=path)
        output_path = Path(path)
        if is_nonempty_file(output_path) and not overwrite:
            raise UsageError(f"{os.fspath(path)} exists; choose another path or use --overwrite")
        arrays = {_VERSION_KEY: np.array(FORMAT_VERSION), _DURATION_KEY: np.array(self.seconds)}
        for feature_key, windows in self.feature_windows.items():
            for index, window in enumerate(windows):
                arrays[_format_window_key(feature_key, index)] = window.astype(np.float16)
        with write_atomically(output_path) as temporary_path:
            temporary_path.touch(_OWNER_ONLY_MODE)
            with temporary_path.open("wb") as file:
                np.savez(file, allow_pickle=False, **arrays)
        if output_path.is_file():
            output_path.chmod(_OWNER_ONLY_MODE)  # an atomic write keeps the replaced file's mode

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Profile:
        """Read a profile that `save` wrote.

        Args:
            path: The profile file.

        Raises:
            UsageError: If `path` is not a file.
            ModelError: If the file is not a profile, or has an unsupported format version.
        """
        check_path(speaker=path)
        name = os.fspath(path)
        if not Path(path).is_file():
            raise UsageError(f"no profile {name!r}; create one with `intone enroll`")
        try:
            with Path(path).open("rb") as file, np.load(file) as archive:
                arrays = dict(archive)
            version = int(arrays.pop(_VERSION_KEY))
            if version != FORMAT_VERSION:
                raise ModelError(
                    f"{name} has format version {version}, but this release supports version "
                    f"{FORMAT_VERSION}; upgrade Intone"
                )
            seconds = float(arrays.pop(_DURATION_KEY))
            return cls(seconds, _parse_windows(arrays))
        except (ValueError, TypeError, KeyError, EOFError, zipfile.BadZipFile, zlib.error) as error:
            raise ModelError(f"{name} is not a speaker profile from `intone enroll`") from error


def _format_window_key(feature_key: FeatureKey, index: int) -> str:
    feature_set, has_margins = feature_key
    return f"{feature_set} {int(has_margins)} {index}"


def _parse_windows(arrays: dict[str, np.ndarray]) -> dict[FeatureKey, list[Matrix]]:
    feature_windows: dict[FeatureKey, list[Matrix]] = {}
    for key, window in arrays.items():
        feature_set, margin_flag, _ = key.split()
        band_count = FEATURE_SETS[feature_set].band_count
        if window.shape[1:] != (band_count,) or not np.isfinite(window).all():
            raise ValueError(f"array {key!r} must be finite and have {band_count} columns")
        feature_key = (feature_set, margin_flag == "1")
        feature_windows.setdefault(feature_key, []).append(window.astype(np.float32))
    return feature_windows
