"""The service's address, access rules and limits, with their defaults.

The CLI reads the defaults at startup, so this module imports no third-party package.
"""

import ipaddress
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from intone.errors import UsageError

DEFAULT_HOST = "127.0.0.1"
DEFAULT_PORT = 8000
MIN_TOKEN_LENGTH = 8


@dataclass(frozen=True)
class ServerSettings:
    """Settings of `intone serve` and `intone label`.

    Attributes:
        host: The address that the server binds.
        token: The bearer token that clients must send. Required unless `host` is loopback.
        allowed_hosts: Additional names to accept in the Host header.
        allowed_origins: Lowercase origins that may send cross-origin requests.
        max_upload_mb: The maximum size of an upload, in megabytes.
        max_seconds: The maximum duration of decoded audio in an upload.
        max_queue: The maximum number of uploads waiting for a worker.
        max_streams: The maximum number of open WebSocket streams.
        idle_seconds: The timeout for an idle connection, upload or stream.
        profile_directory: The speaker profiles that requests may select by name.
        asr_model: The transcription model. If None, requests cannot ask for transcription.

    Raises:
        UsageError: If a required token is missing or too short, or `profile_directory` is not
            a directory.
    """

    host: str = DEFAULT_HOST
    token: str | None = field(default=None, repr=False)
    allowed_hosts: Sequence[str] = ()
    allowed_origins: Sequence[str] = ()
    max_upload_mb: float = 500
    max_seconds: float = 4 * 3600
    max_queue: int = 16
    max_streams: int = 256
    idle_seconds: float = 30
    profile_directory: Path | None = None
    asr_model: str | None = None

    def __post_init__(self) -> None:
        # HTTP strips whitespace around header values, so a padded token could never match.
        object.__setattr__(self, "token", (self.token or "").strip() or None)
        if not self.token and not is_loopback(self.host):
            raise UsageError(
                f"--host {self.host} is reachable from other machines, so it requires a token: "
                "set INTONE_TOKEN or pass --token"
            )
        if self.token and len(self.token) < MIN_TOKEN_LENGTH:
            raise UsageError(
                f"the token must have at least {MIN_TOKEN_LENGTH} characters, not {len(self.token)}"
            )
        if self.profile_directory and not self.profile_directory.is_dir():
            raise UsageError(f"--speakers {self.profile_directory} is not a directory")


def is_loopback(host: str) -> bool:
    """Return whether `host` is "localhost" or a loopback IP address."""
    address = parse_ip_address(host)
    return address.is_loopback if address else host.lower() == "localhost"


def parse_ip_address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    """Parse `host` as an IP address, or return None if it is not one."""
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None
