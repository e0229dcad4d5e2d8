"""The part of the triage rows that the pages show."""

from typing import Any

from intone.io.triage import build_triage_rows
from intone.results import Result

_SHOWN_COLUMNS = (
    "channel",
    "speaker",
    "talk_seconds",
    "talk_share",
    "overlap_seconds",
    "silence_seconds",
)
_SHOWN_PREFIXES = ("first_third_", "last_third_")


def summarize_tracks(result: Result) -> list[dict[str, Any]]:
    """Return the rows that static/shared/triage.js reads: one for each track that has speech."""
    if not result.segments:
        return []
    return [
        {
            name: value
            for name, value in row.items()
            if name in _SHOWN_COLUMNS or name.startswith(_SHOWN_PREFIXES)
        }
        for row in build_triage_rows(result)
    ]
