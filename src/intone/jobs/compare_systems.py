"""Expand the recipes, settings and sweeps of `intone compare` into named systems."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

from intone.errors import UsageError
from intone.training.recipe import Recipe
from intone.training.recipe_loading import load_recipe

_NETWORK_SECTIONS = ("encoder", "pooling", "classifier", "tasks", "training", "ordinary")
_OVERRIDE_SEPARATOR = re.compile(r":(?=[\w.]+=)")  # other colons, as in C:\, are part of a path


@dataclass(frozen=True)
class System:
    """A recipe with its overrides applied, and its name in the report."""

    name: str
    recipe: Recipe


def list_systems(
    recipes: Sequence[str],
    settings: Mapping[str, Any],
    sweeps: Mapping[str, Sequence[Any]] | None = None,
) -> list[System]:
    """Create one system for each recipe and each combination of swept values.

    Args:
        recipes: Each is `NAME` or `NAME:KEY=VALUE:...`. Its overrides take precedence over
            `sweeps`, which take precedence over `settings`.
        settings: Overrides for every recipe that they apply to.
        sweeps: The values to try for each setting.

    Raises:
        RecipeError: If a recipe or a setting is invalid.
        UsageError: If two systems have the same name.
    """
    systems: dict[str, System] = {}
    for specification in recipes:
        for system in _expand_recipe(specification, settings, sweeps or {}):
            if system.name in systems:
                raise UsageError(
                    f"two systems are named {system.name!r}; rename one with :name=OTHER"
                )
            systems[system.name] = system
    return list(systems.values())


def order_names(names: Sequence[str], baseline: str | None) -> list[str]:
    """Return `names` with `baseline` first. Raise UsageError if it is not one of them."""
    if baseline is not None and baseline not in names:
        raise UsageError(f"baseline must be one of {', '.join(names)}, not {baseline!r}")
    return sorted(names, key=lambda name: name != baseline)


def _expand_recipe(
    specification: str, settings: Mapping[str, Any], sweeps: Mapping[str, Sequence[Any]]
) -> list[System]:
    source, *assignments = _OVERRIDE_SEPARATOR.split(specification)
    overrides = dict(assignment.split("=", 1) for assignment in assignments)
    is_network = load_recipe(source, overrides).system == "network"
    shared_settings = {
        key: value for key, value in settings.items() if _is_applicable(key, is_network)
    }
    swept_keys = [key for key in sweeps if key not in overrides and _is_applicable(key, is_network)]
    systems = []
    for swept_values in product(*(sweeps[key] for key in swept_keys)):
        system_settings = overrides | dict(zip(swept_keys, swept_values, strict=True))
        recipe = load_recipe(source, shared_settings | system_settings)
        suffix = "".join(f":{key}={value}" for key, value in system_settings.items())
        systems.append(System(system_settings.get("name", recipe.name + suffix), recipe))
    return systems


def _is_applicable(key: str, is_network: bool) -> bool:
    """Return False for a network setting on a GMM or i-vector system, and the reverse."""
    section, separator, _ = str(key).partition(".")
    if separator and section in _NETWORK_SECTIONS:
        return is_network
    return not (is_network and section == "baseline")
