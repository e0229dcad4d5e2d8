"""Listing the built-in recipes, and loading a recipe from TOML with overrides.

The schema needs the [train] extra, so it is imported lazily: `list_recipes` works without it.
"""

import difflib
import os
import tomllib
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from intone.errors import RecipeError

if TYPE_CHECKING:
    from intone.training.recipe import Recipe

_RECIPE_DIRECTORY = Path(__file__).parents[1] / "recipes"
_MIN_SUGGESTION_SIMILARITY = 0.8


@dataclass(frozen=True)
class RecipeSummary:
    """The name and one-line description of a built-in recipe."""

    name: str
    description: str


def list_recipe_names() -> list[str]:
    """Return the sorted names of the built-in recipes."""
    return sorted(path.stem for path in _RECIPE_DIRECTORY.glob("*.toml"))


def list_recipes() -> list[RecipeSummary]:
    """Return the name and description of each built-in recipe, sorted by name."""
    return [
        RecipeSummary(name, _read_recipe_table(name)["description"]) for name in list_recipe_names()
    ]


def load_recipe(
    recipe: str | os.PathLike[str] = "default", settings: Mapping[str, Any] | None = None
) -> Recipe:
    """Load and validate a recipe.

    Args:
        recipe: The name of a built-in recipe, or the path of a TOML file.
        settings: Overrides by dotted key. A value may be a string, as passed to --set.

    Raises:
        RecipeError: If the recipe cannot be read, or a setting is unknown or invalid.
    """
    from pydantic import ValidationError

    from intone.training.recipe import DEFAULT_SETTINGS, Recipe

    table = _read_recipe_table(os.fspath(recipe))
    for key, value in (settings or {}).items():
        section, _, name = str(key).strip().rpartition(".")
        _merge_tables(table, {section: {name: value}} if section else {name: value})
    try:
        return Recipe.from_dict(table)
    except ValidationError as error:
        raise RecipeError(_format_validation_error(error.errors()[0], DEFAULT_SETTINGS)) from None


def _read_recipe_table(name_or_path: str) -> dict[str, Any]:
    """Parse a recipe file, and merge it into the recipe that it extends."""
    builtin_names = list_recipe_names()
    is_builtin = name_or_path in builtin_names
    path = _RECIPE_DIRECTORY / f"{name_or_path}.toml" if is_builtin else Path(name_or_path)
    if not path.is_file():
        raise RecipeError(
            f"no recipe {name_or_path!r}: expected a TOML file or one of {', '.join(builtin_names)}"
        )
    try:
        table = tomllib.loads(path.read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise RecipeError(f"{path} is not valid TOML: {error}") from error

    base_name = table.pop("extends", None)
    if base_name is not None and base_name not in builtin_names:
        raise RecipeError(
            f"{path}: extends must be one of {', '.join(builtin_names)}, not {base_name!r}"
        )
    merged_table = _read_recipe_table(base_name) if base_name else {}
    _merge_tables(merged_table, {"name": path.stem, **table})
    return merged_table


def _merge_tables(table: dict[str, Any], overrides: Mapping[str, Any]) -> None:
    """Apply `overrides` to `table` in place, merging sections key by key."""
    for key, value in overrides.items():
        is_section = isinstance(value, dict) and isinstance(table.get(key), dict)
        table[key] = table[key] | value if is_section else value


def _format_validation_error(error: Mapping[str, Any], valid_keys: Collection[str]) -> str:
    key = ".".join(part for part in error["loc"] if isinstance(part, str))
    if error["type"] == "dataclass_type":
        return f"{key} is a section; set one of its keys, as {key}.KEY"
    if error["type"] == "unexpected_keyword_argument":
        return f"unknown setting {key}; {_suggest_keys(key, valid_keys)}"
    # pydantic writes "Input should be a valid integer, unable to parse string as an integer".
    requirement = error["msg"].removeprefix("Input ").partition(", unable")[0]
    return f"{key} {requirement}, not {error['input']!r}"


def _suggest_keys(unknown_key: str, valid_keys: Collection[str]) -> str:
    """Name the closest valid key, or else all valid keys at the level of `unknown_key`."""
    section = unknown_key.rpartition(".")[0]
    if section:
        candidates = [key for key in valid_keys if key.startswith(section)]
    else:
        candidates = list(dict.fromkeys(key.partition(".")[0] for key in valid_keys))
    matches = difflib.get_close_matches(
        unknown_key, candidates, n=1, cutoff=_MIN_SUGGESTION_SIMILARITY
    )
    return f"did you mean {matches[0]}?" if matches else f"valid keys: {', '.join(candidates)}"
