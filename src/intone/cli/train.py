"""The commands inspect, train and recipes."""

import logging
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from intone.cli import options
from intone.cli.printing import exit_unless_main_process, parse_group_columns, print_json
from intone.reports.text import format_evaluation, format_inspection
from intone.utils.validation import require_extra

logger = logging.getLogger(__name__)


def inspect(
    data: options.CorpusPaths,
    output_format: options.Format = options.TableOrJson.table,
    report_directory: options.ReportDirectory = None,
    overwrite: options.Overwrite = False,
    *,
    read_options: options.RatedCorpusReading,
) -> None:
    """Show corpus statistics and check for problems.

    Checks for unreadable, silent and duplicate clips, rare classes and label leakage.

    Examples:
        intone inspect labels.csv
        intone inspect recordings/ -o checks
    """
    from intone.jobs.inspect import inspect_corpus

    inspection = inspect_corpus(
        data, read_options, report_directory=report_directory, overwrite=overwrite
    )
    if output_format == "json":
        print_json(inspection.to_dict())
    else:
        print(format_inspection(inspection))
    raise Exit(1 if inspection.has_unreadable_clips else 0)


def train(
    data: options.CorpusPaths,
    output_directory: Annotated[
        Path, Option("--out", "-o", metavar="DIR", description="Output directory for the model.")
    ],
    recipe: Annotated[
        str,
        Option(
            metavar="NAME|FILE", description="Built-in recipe (see `intone recipes`) or TOML file."
        ),
    ] = "default",
    settings: options.RecipeOverrides = None,
    protocol: options.Protocol = None,
    folds: options.Folds = None,
    keep_apart: options.FoldGroupColumn = None,
    seed: Annotated[int, Option(ge=0, le=2**32, metavar="N", description="Random seed.")] = 0,
    by: options.GroupBy = None,
    overwrite: Annotated[
        bool, Option("--overwrite", description="Replace a model in the output directory.")
    ] = False,
    embed_audio: options.EmbedAudio = False,
    output_format: options.Format = options.TableOrJson.table,
    *,
    read_options: options.RatedCorpusReading,
) -> None:
    """Train a model and evaluate it on held-out speakers.

    Repeat an interrupted command to resume it.

    Examples:
        intone train labels.csv -o my-model
        intone train labels.csv -o tuned --recipe fine-tune --set training.max_epochs=10
    """
    from intone.corpora.protocols import SplitStrategy

    overrides = options.parse_key_value_pairs(settings, "--set")
    split_strategy = SplitStrategy(protocol, folds, keep_apart, seed)
    try:
        with require_extra("train"):
            from intone.jobs.train import train_model

        evaluation = train_model(
            data,
            output_directory,
            recipe=recipe,
            settings=overrides,
            read_options=read_options,
            split_strategy=split_strategy,
            group_by=options.split_comma_separated(by),
            overwrite=overwrite,
            embed_audio=embed_audio,
        )
    except KeyboardInterrupt:
        logger.info("Interrupted. Run the same command to resume.")
        raise
    exit_unless_main_process()
    logger.info("Saved the model in %s", output_directory)
    if (report_path := output_directory / "report.html").exists():  # distillation writes none
        logger.info("Its report is %s", report_path)
    if output_format == "json":
        print_json(evaluation.to_dict())
    else:
        # Training has already logged the notes.
        print(format_evaluation(evaluation, parse_group_columns(by), include_notes=False))
    raise Exit(1 if evaluation.unreadable else 0)


def recipes(output_format: options.Format = options.TableOrJson.table) -> None:
    """List the built-in training recipes.

    Examples:
        intone recipes
    """
    from intone.training.recipe_loading import list_recipes

    summaries = list_recipes()
    if output_format == "json":
        print_json([asdict(summary) for summary in summaries])
        return
    name_width = max(len(summary.name) for summary in summaries)
    for summary in summaries:
        print(f"{summary.name:{name_width}}  {summary.description}")
