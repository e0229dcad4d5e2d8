"""Downloads from the Hugging Face hub, and the hf://OWNER/NAME[@REVISION] syntax."""

import logging
import os
import re
import sys
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

from intone.errors import ModelError
from intone.utils.validation import require_extra

logger = logging.getLogger(__name__)

# The hub client reads this variable at import time.
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")

HUB_SCHEME = "hf://"
# pathlib collapses the scheme's two slashes, and on Windows reverses them.
_SCHEME_PATTERN = re.compile(r"hf:[/\\]+", re.IGNORECASE)
_REFERENCE_PATTERN = re.compile(r"((?:\w[\w.-]*/)?\w[\w.-]*)/?(?:@(\S+))?", re.ASCII)
_CACHED_REPOSITORY_PREFIX = "models--"


@dataclass(frozen=True)
class HubReference:
    """A model repository on the hub.

    Attributes:
        repository: The repository ID, OWNER/NAME.
        revision: A branch, tag or commit hash; None for the default branch.
    """

    repository: str
    revision: str | None = None

    @classmethod
    def parse(cls, text: str) -> HubReference:
        """Parse OWNER/NAME[@REVISION], with or without the hf:// scheme.

        Raises:
            ModelError: If `text` has another form.
        """
        reference = _SCHEME_PATTERN.sub("", text.strip(), count=1).replace("\\", "/")
        match = _REFERENCE_PATTERN.fullmatch(reference)
        if not match:
            raise ModelError(f"{text!r} is not of the form {HUB_SCHEME}OWNER/NAME[@REVISION]")
        return cls(*match.groups())

    @classmethod
    def from_snapshot_directory(cls, directory: Path) -> HubReference | None:
        """Return the repository and commit of a directory in the hub's cache, or else None."""
        cache_name = directory.parent.parent.name
        is_snapshot = directory.parent.name == "snapshots"
        if not is_snapshot or not cache_name.startswith(_CACHED_REPOSITORY_PREFIX):
            return None
        repository = cache_name.removeprefix(_CACHED_REPOSITORY_PREFIX).replace("--", "/")
        return cls(repository, directory.name)

    def __str__(self) -> str:
        revision_suffix = f"@{self.revision}" if self.revision else ""
        return f"{HUB_SCHEME}{self.repository}{revision_suffix}"


def has_hub_scheme(location: str | os.PathLike[str]) -> bool:
    """Return whether `location` starts with hf://."""
    return bool(_SCHEME_PATTERN.match(os.fspath(location).strip()))


def find_cached_snapshot(reference: HubReference, file_name: str) -> Path | None:
    """Return the cached directory of `reference` if it has `file_name`. It sends no request."""
    with require_extra("hub"):
        from huggingface_hub import try_to_load_from_cache
        from huggingface_hub.errors import HFValidationError

    try:
        path = try_to_load_from_cache(reference.repository, file_name, revision=reference.revision)
    except HFValidationError:
        return None
    return Path(path).parent if isinstance(path, str) else None


def download_snapshot(reference: HubReference, file_patterns: Sequence[str]) -> Path:
    """Update the hub's cache with the matching files of a repository, and return their directory.

    If the hub is unreachable, the cached revision is returned.

    Args:
        reference: The repository and revision.
        file_patterns: Glob patterns of the files to download. A pattern need not match any.

    Raises:
        ModelError: If the download fails. The message names the cause.
        UsageError: If the [hub] extra is not installed.
    """
    with require_extra("hub"):
        from huggingface_hub import snapshot_download
        from huggingface_hub.utils import disable_progress_bars

    # The client draws a bar even for a cached snapshot, which would corrupt a log file.
    shows_progress = sys.stderr.isatty() and logger.isEnabledFor(logging.INFO)
    try:
        with nullcontext() if shows_progress else disable_progress_bars():
            directory = snapshot_download(
                reference.repository, revision=reference.revision, allow_patterns=[*file_patterns]
            )
    except Exception as error:  # The hub client's errors share no narrower base class.
        reason = describe_download_failure(error)
        raise ModelError(f"cannot download {reference}: {reason}") from error
    return Path(directory)


def describe_download_failure(error: Exception) -> str:
    """Return the cause of an exception from the hub client, and its remedy."""
    from huggingface_hub import errors

    # The client reports every failed request as a cache miss, with the real error as its cause.
    is_cache_miss = isinstance(error, errors.LocalEntryNotFoundError)
    cause = error.__cause__ if is_cache_miss and error.__cause__ else error
    match cause:
        case errors.GatedRepoError():
            return (
                "the repository is gated; accept its conditions on its hub page, then run "
                "`hf auth login` or set HF_TOKEN"
            )
        case errors.RepositoryNotFoundError():
            return (
                "there is no such repository; check the spelling or, if it is private, run "
                "`hf auth login` or set HF_TOKEN"
            )
        case errors.RevisionNotFoundError():
            return "the repository has no such branch, tag or commit"
        case errors.HfHubHTTPError() if cause.response.status_code == 401:
            return "the hub rejected the access token; run `hf auth login` or update HF_TOKEN"
        case errors.HfHubHTTPError():
            response = cause.response
            return f"the hub responded with HTTP {response.status_code} {response.reason_phrase}"
        case errors.OfflineModeIsEnabled():
            return "it is not in the cache, and HF_HUB_OFFLINE is set"
    first_line = str(cause).strip().partition("\n")[0]
    if is_cache_miss:
        return f"it is not in the cache, and the hub is unreachable ({first_line})"
    return first_line
