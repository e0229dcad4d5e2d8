"""Argument checks for the Python API, and errors for missing optional dependencies.

The type checks take the arguments as keywords, so that the error can name them:
`check_path(out=out)` raises `UsageError("out must be a path, not 5")`. With `optional=True`
they also accept None.
"""

import os
from collections.abc import Generator, Iterable, Mapping
from contextlib import contextmanager
from numbers import Integral, Real
from pathlib import Path
from types import UnionType
from typing import Any

from intone.errors import UsageError


def check_path(*, optional: bool = False, **arguments: object) -> None:
    """Raise UsageError unless every argument is a `str` or an `os.PathLike`."""
    _check_types(arguments, str | os.PathLike, "a path", optional)


def check_string(*, optional: bool = False, **arguments: object) -> None:
    """Raise UsageError unless every argument is a `str`."""
    _check_types(arguments, str, "a string", optional)


def check_number(*, optional: bool = False, **arguments: object) -> None:
    """Raise UsageError unless every argument is a real number, NumPy scalars included."""
    _check_types(arguments, Real, "a number", optional)


def check_integer(*, optional: bool = False, **arguments: object) -> None:
    """Raise UsageError unless every argument is an integer, NumPy scalars included."""
    _check_types(arguments, Integral, "an integer", optional)


def check_iterable(*, optional: bool = False, **arguments: object) -> None:
    """Raise UsageError unless every argument is iterable."""
    _check_types(arguments, Iterable, "a list or other iterable", optional)


def check_mapping(*, optional: bool = False, **arguments: object) -> None:
    """Raise UsageError unless every argument is a mapping."""
    _check_types(arguments, Mapping, "a dictionary", optional)


def _check_types(
    arguments: Mapping[str, object],
    expected_type: type | UnionType,
    type_description: str,
    optional: bool,
) -> None:
    for name, value in arguments.items():
        if optional and value is None:
            continue
        if not isinstance(value, expected_type):
            raise UsageError(f"{name} must be {type_description}, not {value!r:.80}")


def check_keywords(keywords: Iterable[str], valid_keywords: Iterable[str]) -> None:
    """Raise UsageError if any of `keywords` is not in `valid_keywords`."""
    valid_keywords = list(valid_keywords)
    unknown_keywords = set(keywords) - set(valid_keywords)
    if unknown_keywords:
        raise UsageError(
            f"unknown option {min(unknown_keywords)!r}; "
            f"valid options are {', '.join(valid_keywords)}"
        )


def to_name_list(argument_name: str, values: Iterable[object] | None) -> list[str]:
    """Convert an argument that lists names to a list of stripped, non-empty strings.

    Args:
        argument_name: Name of the argument, for the error message.
        values: An iterable, a comma-separated string as on the command line, or None.

    Raises:
        UsageError: If `values` is not iterable.
    """
    if values is None:
        return []
    _check_types({argument_name: values}, Iterable, "a list or a string", optional=False)
    if isinstance(values, str):
        values = values.split(",")
    names = [str(value).strip() for value in values]
    return [name for name in names if name]


def to_optional_path(path: str | os.PathLike[str] | None) -> Path | None:
    """Convert an optional path argument to a `Path` or None."""
    return None if path is None else Path(path)


def to_path_list(paths: Any) -> list[str]:
    """Convert one path, or an iterable of paths, to a list of strings.

    Raises:
        UsageError: If any element is not a path.
    """
    is_collection = isinstance(paths, Iterable) and not isinstance(paths, str)
    path_list = list(paths) if is_collection else [paths]
    for path in path_list:
        check_path(path=path)
    return [os.fspath(path) for path in path_list]


@contextmanager
def require_extra(extra: str) -> Generator[None]:
    """Wrap lazy imports of optional dependencies.

    Args:
        extra: Name of the package extra that installs the dependencies.

    Raises:
        UsageError: If the block raises ModuleNotFoundError. The message names `extra`.
    """
    try:
        yield
    except ModuleNotFoundError as error:
        raise UsageError(
            f"this feature requires the [{extra}] extra ({error.name} is not installed). "
            f'In a checkout of Intone, run: pip install ".[{extra}]"'
        ) from error
