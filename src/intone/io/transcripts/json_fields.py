"""Accessors for the fields of parsed JSON, shared by the recognizers' readers."""

from typing import Any


def has_key(value: Any, *keys: str) -> bool:
    """Return whether `value` is a JSON object with any of `keys`."""
    return isinstance(value, dict) and any(key in value for key in keys)


def normalize_keys(record: dict[str, Any]) -> dict[str, Any]:
    """Return `record` with keys that are equal for `startTime`, `StartTime` and `start_time`."""
    return {key.replace("_", "").lower(): value for key, value in record.items()}


def parse_speaker(value: Any) -> str | None:
    """Convert a speaker's name or number to a string. Null stays None."""
    if not isinstance(value, str | int | float | None):
        raise TypeError(f"a speaker must be a string or a number, not {type(value).__name__}")
    return None if value is None else str(value)
