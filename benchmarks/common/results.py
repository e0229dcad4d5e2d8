"""The JSON files in results/, from which the tables in the docs are generated."""

import json
from pathlib import Path
from typing import Any

from intone.models import BUNDLED_MODELS
from intone.utils.filesystem import write_text

RESULTS_DIRECTORY = Path(__file__).parents[2] / "results"
_DECIMAL_PLACES = 4


def save_results(name: str, results: dict) -> None:
    """Write `results` to results/`name`.json with rounded floats, and print the JSON."""
    text = json.dumps(_round_floats(results), indent=1)
    write_text(RESULTS_DIRECTORY / f"{name}.json", text + "\n")
    print(text)


def load_results(name: str) -> dict:
    """Return the content of results/`name`.json, or an empty dict if it does not exist."""
    path = RESULTS_DIRECTORY / f"{name}.json"
    return json.loads(path.read_bytes()) if path.exists() else {}


def load_model_results(name: str) -> dict[str, dict]:
    """Return each bundled model's entry in results/`name`.json, in the order of BUNDLED_MODELS."""
    results = load_results(name)
    return {model: results[model] for model in BUNDLED_MODELS}


def update_results(name: str, results: dict) -> None:
    """Replace the top-level keys of `results` in results/`name`.json, and keep the others."""
    save_results(name, load_results(name) | results)


def _round_floats(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _round_floats(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_round_floats(item) for item in value]
    return round(value, _DECIMAL_PLACES) if isinstance(value, float) else value
