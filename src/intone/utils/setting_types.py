"""Pydantic field types for recipe settings. Each also accepts a string, as --set supplies."""

import os
from typing import Annotated, Any

from pydantic import BeforeValidator, ConfigDict, Field


def _coerce_to_sequence(value: Any) -> Any:
    """Split a comma-separated string, or wrap a scalar in a list."""
    if isinstance(value, str):
        return [item.strip() for item in value.strip("[] ").split(",") if item.strip()]
    return value if isinstance(value, list | tuple) else [value]


def _coerce_path_to_string(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _parse_none(value: Any) -> Any:
    """Map the string "none" to None, since TOML has no null value."""
    return None if value == "none" else value


UnitFloat = Annotated[float, Field(ge=0, le=1)]
PositiveFloat = Annotated[float, Field(gt=0)]
NonNegativeFloat = Annotated[float, Field(ge=0)]
PositiveInt = Annotated[int, Field(gt=0)]
NonNegativeInt = Annotated[int, Field(ge=0)]
PathString = Annotated[str, BeforeValidator(_coerce_path_to_string)]
type Nullable[T] = Annotated[T | None, BeforeValidator(_parse_none)]
type TupleOf[T] = Annotated[tuple[T, ...], BeforeValidator(_coerce_to_sequence)]


class SettingsSection:
    """Base class of recipe sections. Validation rejects unknown keys, NaN and infinity."""

    __pydantic_config__ = ConfigDict(extra="forbid", allow_inf_nan=False)
