"""Evaluate saved models, and compare recipes."""

# Unquoted, a name that is imported only for type checkers would break `inspect.signature`.
# ruff: noqa: UP037

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack, overload

from intone.api.models import DEFAULT_MODEL, resolve_recognizer
from intone.errors import UsageError
from intone.inference.priors import Priors, Thresholds
from intone.options import PathLike
from intone.recognizer import Recognizer
from intone.utils.validation import (
    check_integer,
    check_iterable,
    check_mapping,
    check_path,
    check_string,
    to_name_list,
    to_optional_path,
)

if TYPE_CHECKING:
    from intone.corpora import CorpusInput, ReadKeywords
    from intone.evaluation.results import Comparison, Evaluation, RecipeComparison


# A str is also a Sequence[str]; the first overload takes precedence, as it does at run time.
@overload
def evaluate(
    data: "CorpusInput",
    model: PathLike | Recognizer = ...,
    *,
    shared_labels: bool = ...,
    by: Sequence[str] = ...,
    report: PathLike | None = ...,
    overwrite: bool = ...,
    embed_audio: bool = ...,
    conditions: Sequence[str] = ...,
    noise: PathLike | None = ...,
    priors: Priors | None = ...,
    threshold: Thresholds | None = ...,
    **reading: "Unpack[ReadKeywords]",
) -> "Evaluation": ...


@overload
def evaluate(
    data: "CorpusInput",
    model: Sequence[PathLike | Recognizer],
    *,
    shared_labels: bool = ...,
    by: Sequence[str] = ...,
    report: PathLike | None = ...,
    overwrite: bool = ...,
    embed_audio: bool = ...,
    conditions: Sequence[str] = ...,
    noise: PathLike | None = ...,
    priors: Priors | None = ...,
    threshold: Thresholds | None = ...,
    **reading: "Unpack[ReadKeywords]",
) -> "Comparison": ...


def evaluate(
    data: "CorpusInput",
    model: PathLike | Recognizer | Sequence[PathLike | Recognizer] = DEFAULT_MODEL,
    *,
    shared_labels: bool = False,
    by: Sequence[str] = (),
    report: PathLike | None = None,
    overwrite: bool = False,
    embed_audio: bool = False,
    conditions: Sequence[str] = (),
    noise: PathLike | None = None,
    priors: Priors | None = None,
    threshold: Thresholds | None = None,
    **reading: "Unpack[ReadKeywords]",
) -> "Evaluation | Comparison":
    """Evaluate saved models on labeled clips, through the same pipeline as `Recognizer.predict`.

    Args:
        data: The corpus, as in `train`. If it has a split column, only its held-out rows are used.
        model: A bundled model's name, a model directory or a `Recognizer`; or a list of these, to
            compare each with the first on the classes that all of them have.
        shared_labels: Whether to restrict predictions to the classes that occur in `data`.
        by: Columns to group scores by, in addition to corpus, gender and speaker.
        report: Output directory for the HTML report, the predictions, the figures and the LaTeX
            tables. Requires the `train` extra.
        overwrite: Whether to overwrite files in `report` that were edited or not written by Intone.
        embed_audio: Whether the report embeds the worst errors' audio instead of linking to it.
        conditions: Transforms to apply to each clip, in order, such as "telephone" or "noise=10".
            Requires the `train` extra.
        noise: A directory or glob of noise recordings, for the noise condition.
        priors: Prior class probabilities, such as `{"neutral": 0.8}`.
        threshold: Per-class decision thresholds, as in `Recognizer.predict`. The result's
            `precision_recall` helps to choose them.
        **reading: Options for reading `data`, as in `train`.

    Returns:
        An `Evaluation` for one model, or a `Comparison` for a list of models.

    Raises:
        CorpusError: If `data` cannot be read or has no class in common with the models.
        ModelError: If a model cannot be loaded.
        UsageError: If an argument is invalid, a required extra is not installed, or an output file
            cannot be overwritten.
    """
    from intone.corpora import ReadOptions
    from intone.jobs.evaluate import evaluate_models

    check_path(optional=True, report=report, noise=noise)
    recognizers: Recognizer | list[Recognizer]
    if isinstance(model, Sequence) and not isinstance(model, str):
        recognizers = [resolve_recognizer(item) for item in model]
    else:
        recognizers = resolve_recognizer(model)
    return evaluate_models(
        data,
        recognizers,
        ReadOptions.from_keywords(reading),
        shared_labels=shared_labels,
        group_by=to_name_list("by", by),
        condition_names=to_name_list("conditions", conditions),
        noise_path=Path(noise) if noise else None,
        priors=priors,
        threshold=threshold,
        report_directory=to_optional_path(report),
        overwrite=overwrite,
        embed_audio=embed_audio,
    )


def compare(
    data: "CorpusInput",
    out: PathLike,
    *,
    recipes: PathLike | Iterable[PathLike] = (),
    models: PathLike | Recognizer | Iterable[PathLike | Recognizer] = (),
    settings: Mapping[str, Any] | None = None,
    sweeps: Mapping[str, Iterable[Any]] | None = None,
    baseline: str | None = None,
    protocol: str | None = None,
    folds: int | PathLike | None = None,
    keep_apart: str | None = None,
    seeds: int = 1,
    trim: bool = False,
    overwrite: bool = False,
    **reading: "Unpack[ReadKeywords]",
) -> "RecipeComparison":
    """Train several systems on identical splits, and write a report of their differences.

    Requires the `train` extra. Finished runs in `out` are reused. No model is saved.

    Args:
        data: The corpus, as in `train`.
        out: Output directory for the runs and the report.
        recipes: Built-in recipe names or TOML files. `"NAME:KEY=VALUE"` overrides a setting of one
            recipe, and `"NAME:name=TEXT"` names its system.
        models: Saved models, as in `evaluate`, to score on the same test clips after the recipes.
        settings: Overrides of settings in every recipe, such as `{"training.max_steps": 100}`.
        sweeps: The values to try for each setting, such as `{"pooling.heads": [4, 8]}`. Each recipe
            gives one system for each combination.
        baseline: Name of the system that the others are compared with. The default is the first.
        protocol: The split strategy, as in `train`.
        folds: Number of folds, or a file of fold assignments, as in `train`.
        keep_apart: The grouping columns, as in `train`.
        seeds: Number of repetitions, with seeds 0 to `seeds` - 1.
        trim: Whether to trim clips to their speech, as `train` does.
        overwrite: Whether to overwrite files in `out` that were edited or not written by Intone.
        **reading: Options for reading `data`, as in `train`.

    Returns:
        Each system's scores and runs, and its paired difference from the baseline.

    Raises:
        CorpusError: If `data` cannot be read or split.
        RecipeError: If a recipe or a setting is invalid.
        UsageError: If another argument is invalid, the extra is not installed, or an output file
            cannot be overwritten.
    """
    from intone.corpora import ReadOptions
    from intone.corpora.protocols import SplitStrategy
    from intone.jobs.compare import compare_recipes

    check_path(out=out)
    check_mapping(optional=True, settings=settings, sweeps=sweeps)
    check_string(optional=True, baseline=baseline)
    check_integer(seeds=seeds)
    if seeds < 1:
        raise UsageError(f"seeds must be at least 1, not {seeds}")
    return compare_recipes(
        data,
        Path(out),
        _to_recipe_list(recipes),
        ReadOptions.from_keywords(reading),
        SplitStrategy(protocol, folds, keep_apart),
        recognizers=_to_recognizer_list(models),
        settings=settings or {},
        sweeps={key: _to_sweep_values(key, values) for key, values in (sweeps or {}).items()},
        baseline=baseline,
        seed_count=int(seeds),
        trim=trim,
        overwrite=overwrite,
    )


def _to_recognizer_list(
    models: PathLike | Recognizer | Iterable[PathLike | Recognizer],
) -> list[Recognizer]:
    if isinstance(models, str | os.PathLike | Recognizer):
        return [resolve_recognizer(models)]
    check_iterable(models=models)
    return [resolve_recognizer(model) for model in models]


def _to_recipe_list(recipes: PathLike | Iterable[PathLike]) -> list[str]:
    if isinstance(recipes, str | os.PathLike):
        return [os.fspath(recipes)]
    check_iterable(recipes=recipes)
    recipe_list = list(recipes)
    for recipe in recipe_list:
        check_path(recipes=recipe)
    return [os.fspath(recipe) for recipe in recipe_list]


def _to_sweep_values(key: str, values: Iterable[Any]) -> list[Any]:
    is_collection = isinstance(values, Iterable) and not isinstance(values, str)
    value_list = list(values) if is_collection else []
    if not isinstance(key, str) or not value_list:
        raise UsageError(
            f"sweeps must map setting names to non-empty lists, not {key!r} to {values!r}"
        )
    return value_list
