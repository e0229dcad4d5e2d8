"""The command's log handler, and the options that configure it."""

import json
import logging
import sys
from datetime import UTC, datetime
from typing import Annotated

from typer import Option

from intone.errors import UsageError
from intone.utils.progress import escape_control_characters


class _TextFormatter(logging.Formatter):
    """One line per record, with any `details` as NAME=VALUE and control characters escaped."""

    def format(self, record: logging.LogRecord) -> str:
        prefix = "" if record.levelno == logging.INFO else f"{record.levelname.lower()}: "
        details = getattr(record, "details", {}).items()
        suffix = "".join(f" {name}={json.dumps(value)}" for name, value in details)
        lines = [prefix + record.getMessage() + suffix]
        if record.exc_info:
            lines += self.formatException(record.exc_info).split("\n")
        return "\n".join(map(escape_control_characters, lines))


class _TimestampedFormatter(_TextFormatter):
    def format(self, record: logging.LogRecord) -> str:
        return f"{_format_time(record)} {super().format(record)}"


class _JsonFormatter(logging.Formatter):
    """One JSON object per record. It includes the record's `fields` attribute, if it has one."""

    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": _format_time(record),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info:
            entry["exception"] = self.formatException(record.exc_info)
        return json.dumps(entry)


class _StderrHandler(logging.Handler):
    """Looks up `sys.stderr` for each record, because a progress bar replaces it while it runs."""

    def emit(self, record: logging.LogRecord) -> None:
        try:
            sys.stderr.write(f"{self.format(record)}\n")
            sys.stderr.flush()
        except OSError:
            self.handleError(record)


_HANDLER = _StderrHandler()
_PACKAGE_LOGGER = logging.getLogger("intone")


def configure_logging() -> None:
    """Install the package's only handler, at the default level and in the default format."""
    _HANDLER.setFormatter(_TextFormatter())
    _PACKAGE_LOGGER.addHandler(_HANDLER)
    _PACKAGE_LOGGER.setLevel(logging.INFO)


def configure_service_logging(*, as_json: bool) -> None:
    """Add the time to each record, and send uvicorn's records to the same handler."""
    _HANDLER.setFormatter(_JsonFormatter() if as_json else _TimestampedFormatter())
    logging.getLogger("uvicorn").addHandler(_HANDLER)


def set_verbosity(
    verbose: Annotated[
        bool, Option("--verbose", "-v", description="Also log details of each step.")
    ] = False,
    quiet: Annotated[
        bool, Option("--quiet", "-q", description="Log only warnings and errors; show no progress.")
    ] = False,
) -> None:
    """Set the log level. Every command has these parameters as options.

    Raises:
        UsageError: If both are true.
    """
    if verbose and quiet:
        raise UsageError("--verbose and --quiet cannot be combined")
    if verbose or quiet:
        _PACKAGE_LOGGER.setLevel(logging.DEBUG if verbose else logging.WARNING)


def _format_time(record: logging.LogRecord) -> str:
    return datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
