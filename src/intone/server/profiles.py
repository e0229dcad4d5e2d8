"""Looks up the speaker profile that a request names."""

from contextlib import suppress
from pathlib import Path

from intone.errors import IntoneError, UsageError
from intone.models.profile import Profile


def load_named_profile(profile_directory: Path | None, name: str | None) -> Profile | None:
    """Load the profile that a request's `speaker` parameter names.

    `name` is only compared with the directory's entries and never joined to a path, which
    prevents path traversal.

    Args:
        profile_directory: The value of `--speakers`.
        name: A file name, with or without its suffix.

    Returns:
        The profile, or None if `name` is None.

    Raises:
        UsageError: If `profile_directory` is None or has no valid profile of that name.
    """
    if name is None:
        return None
    if not profile_directory:
        raise UsageError("speaker: the service was started without --speakers")
    candidates = (path for path in profile_directory.iterdir() if name in (path.stem, path.name))
    for path in sorted(candidates):
        with suppress(IntoneError):
            return Profile.load(path)
    raise UsageError(f"speaker: no profile is named {name!r}")
