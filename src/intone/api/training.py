"""Inspect a corpus, and adapt or train a model on it."""

# Unquoted, a name that is imported only for type checkers would break `inspect.signature`.
# ruff: noqa: UP037

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from intone.api.models import DEFAULT_MODEL, resolve_recognizer
from intone.options import PathLike
from intone.recognizer import Recognizer
from intone.utils.validation import (
    check_mapping,
    check_path,
    require_extra,
    to_name_list,
    to_optional_path,
)

if TYPE_CHECKING:
    from intone.corpora import CorpusInput, ReadKeywords
    from intone.evaluation.inspection import Inspection
    from intone.evaluation.results import Evaluation
    from intone.jobs.adapt import AdaptationResult


def inspect(
    data: "CorpusInput",
    *,
    report: PathLike | None = None,
    overwrite: bool = False,
    **reading: "Unpack[ReadKeywords]",
) -> "Inspection":
    """Compute a corpus's statistics, and check it for duplicates, label leakage and bad files.

    Args:
        data: The corpus, as in `train`.
        report: Output directory for inspection.html and its figures. Requires the `train` extra.
        overwrite: Whether to overwrite files in `report` that were edited or not written by Intone.
        **reading: Options for reading `data`, as in `train`.

    Returns:
        The statistics and the problems. Unreadable clips are reported as problems.

    Raises:
        CorpusError: If `data` cannot be read or has no labeled clips.
        UsageError: If an argument is invalid, a required extra is not installed, or an output file
            cannot be overwritten.
    """
    from intone.corpora import ReadOptions
    from intone.jobs.inspect import inspect_corpus

    check_path(optional=True, report=report)
    return inspect_corpus(
        data,
        ReadOptions.from_keywords(reading),
        report_directory=to_optional_path(report),
        overwrite=overwrite,
    )


def adapt(
    data: "CorpusInput",
    out: PathLike,
    *,
    model: PathLike | Recognizer = DEFAULT_MODEL,
    overwrite: bool = False,
    **reading: "Unpack[ReadKeywords]",
) -> "AdaptationResult":
    """Adapt a model to a few labeled clips, and save the adapted model.

    Args:
        data: The labeled clips, as in `train`. The adapted model has exactly their classes.
        out: Output directory for the adapted model.
        model: The model to adapt: a bundled model's name, a model directory or a `Recognizer`.
        overwrite: Whether to replace a model in `out`.
        **reading: Options for reading `data`, as in `train`.

    Returns:
        The held-out scores before and after adaptation, and their paired difference.

    Raises:
        CorpusError: If `data` cannot be read, has too few classes, or has too many clips.
        ModelError: If the model cannot be loaded.
        UsageError: If an argument is invalid, or `out` cannot be overwritten.
    """
    from intone.corpora import ReadOptions
    from intone.jobs.adapt import adapt_model

    check_path(out=out)
    read_options = ReadOptions.from_keywords(reading)
    recognizer = resolve_recognizer(model)
    return adapt_model(data, Path(out), recognizer, read_options, overwrite=overwrite)


def train(
    data: "CorpusInput",
    out: PathLike,
    *,
    recipe: PathLike = "default",
    settings: Mapping[str, Any] | None = None,
    protocol: str | None = None,
    folds: int | PathLike | None = None,
    keep_apart: str | None = None,
    seed: int = 0,
    by: Sequence[str] = (),
    overwrite: bool = False,
    embed_audio: bool = False,
    **reading: "Unpack[ReadKeywords]",
) -> "Evaluation":
    """Train a model, evaluate it on held-out clips, and save it with a report.

    Requires the `train` extra. Repeating an interrupted call resumes it.

    Args:
        data: A public corpus, a directory with one subdirectory per class, a table or a data
            frame; or a list of these, which are pooled.
        out: Output directory for the model.
        recipe: A built-in recipe's name or a TOML file.
        settings: Overrides of recipe settings, such as `{"training.max_steps": 100}`.
        protocol: The split strategy: "speakers" (speaker-independent folds), "random" (a
            speaker-dependent 70/10/20 split) or "corpora" (leave-one-corpus-out). The default is
            the corpus's split column if it has one, otherwise "speakers".
        folds: Number of folds (5 by default), or a file of fold assignments.
        keep_apart: Comma-separated grouping columns, whose values never span training and test
            sets. The default is the speaker.
        seed: Random seed. Training is reproducible on the same machine.
        by: Columns to group scores by, in addition to corpus, gender and speaker.
        overwrite: Whether to replace a model in `out`.
        embed_audio: Whether the report embeds the audio of the worst errors.
        **reading: Options for reading `data`: `columns`, `speaker_pattern`, `label_map`, `labels`,
            `where` and `ratings`, the fields of `intone.corpora.ReadOptions`.

    Returns:
        The scores on the held-out clips.

    Raises:
        CorpusError: If `data` cannot be read or split.
        RecipeError: If `recipe` or `settings` is invalid.
        UsageError: If another argument is invalid, the extra is not installed, or `out` cannot be
            overwritten.
    """
    from intone.corpora import ReadOptions
    from intone.corpora.protocols import SplitStrategy

    check_path(out=out, recipe=recipe)
    check_mapping(optional=True, settings=settings)
    group_columns = to_name_list("by", by)
    split_strategy = SplitStrategy(protocol, folds, keep_apart, seed)
    read_options = ReadOptions.from_keywords(reading)
    with require_extra("train"):
        from intone.jobs.train import train_model

    return train_model(
        data,
        Path(out),
        recipe=recipe,
        settings=settings,
        read_options=read_options,
        split_strategy=split_strategy,
        group_by=group_columns,
        overwrite=overwrite,
        embed_audio=embed_audio,
    )
