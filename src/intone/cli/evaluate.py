"""The commands evaluate and compare."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

from typer import Exit, Option

import intone
from intone.cli import options
from intone.cli.printing import exit_unless_main_process, parse_group_columns, print_json
from intone.errors import UsageError
from intone.reports.text import (
    format_evaluation,
    format_model_comparison,
    format_recipe_comparison,
)

# A comma inside brackets is part of a value, as in encoder.blocks=[2,3],[4,5].
_SWEEP_VALUE_SEPARATOR = re.compile(r",(?![^\[]*\])")


def evaluate(
    data: options.CorpusPaths,
    models: Annotated[
        list[str] | None,
        Option(
            "--model",
            "-m",
            metavar="NAME|DIR|URI",
            description="Bundled model, model directory or hf://OWNER/NAME. Repeat to compare "
            "models with the first. [default: INTONE_MODEL, or default]",
        ),
    ] = None,
    output_format: options.Format = options.TableOrJson.table,
    report_directory: options.ReportDirectory = None,
    overwrite: options.Overwrite = False,
    embed_audio: options.EmbedAudio = False,
    shared_labels: Annotated[
        bool,
        Option("--shared-labels", description="Restrict predictions to the classes in the corpus."),
    ] = False,
    by: options.GroupBy = None,
    conditions: Annotated[
        list[str] | None,
        Option(
            "--condition",
            metavar="NAME[=N]",
            description="Transform to apply to each clip, such as telephone or noise=10; "
            "repeatable.",
        ),
    ] = None,
    noise: Annotated[
        Path | None,
        Option(metavar="DIR|GLOB", description="Noise recordings for the noise condition."),
    ] = None,
    priors: options.Priors = None,
    threshold: options.Threshold = None,
    threads: options.Threads = None,
    device: options.Device = "cpu",
    *,
    read_options: options.CorpusReading,
) -> None:
    """Evaluate saved models on labeled recordings.

    Uses the same pipeline as `intone predict`. A clip with no detected speech counts as an error.
    Prints each class's precision and recall by score, for choosing a --threshold.

    Examples:
        intone evaluate labels.csv --model my-model --by gender -o report
        intone evaluate labels.csv --model default --model my-model -f json
    """
    from intone.api import DEFAULT_MODEL
    from intone.evaluation.results import Comparison
    from intone.jobs.evaluate import evaluate_models

    recognizers = [
        intone.load(model, threads=threads, device=device) for model in models or [DEFAULT_MODEL]
    ]
    result = evaluate_models(
        data,
        recognizers if len(recognizers) > 1 else recognizers[0],
        read_options,
        shared_labels=shared_labels,
        group_by=options.split_comma_separated(by),
        condition_names=options.split_comma_separated(conditions),
        noise_path=noise,
        priors=options.join_comma_separated(priors),
        threshold=options.join_comma_separated(threshold),
        report_directory=report_directory,
        overwrite=overwrite,
        embed_audio=embed_audio,
    )
    if output_format == "json":
        print_json(result.to_dict())
    elif isinstance(result, Comparison):
        print(format_model_comparison(result, parse_group_columns(by)))
    else:
        print(format_evaluation(result, parse_group_columns(by)))
    evaluations = result.models.values() if isinstance(result, Comparison) else [result]
    raise Exit(1 if any(evaluation.unreadable for evaluation in evaluations) else 0)


def compare(
    data: options.CorpusPaths,
    output_directory: Annotated[
        Path,
        Option(
            "--out",
            "-o",
            metavar="DIR",
            description="Output directory for the runs and the report.",
        ),
    ],
    recipe_specifications: Annotated[
        list[str] | None,
        Option(
            "--recipe",
            metavar="NAME|FILE",
            description="Recipe to compare; repeatable. Override settings with NAME:KEY=VALUE.",
        ),
    ] = None,
    models: Annotated[
        list[str] | None,
        Option(
            "--model",
            "-m",
            metavar="NAME|DIR|URI",
            description="Saved model to score on the same test clips; repeatable.",
        ),
    ] = None,
    settings: options.RecipeOverrides = None,
    sweeps: Annotated[
        list[str] | None,
        Option(
            "--sweep",
            metavar="KEY=A,B,...",
            description="Train one system for each value of a setting; repeatable.",
        ),
    ] = None,
    baseline: Annotated[
        str | None,
        Option(
            metavar="SYSTEM", description="System to compare the others with. [default: the first]"
        ),
    ] = None,
    protocol: options.Protocol = None,
    folds: options.Folds = None,
    keep_apart: options.FoldGroupColumn = None,
    seed_count: Annotated[
        int, Option("--seeds", ge=1, metavar="N", description="Repeat with seeds 0 to N-1.")
    ] = 1,
    trim: Annotated[
        bool, Option("--trim", description="Trim clips to their speech, as `intone train` does.")
    ] = False,
    overwrite: options.Overwrite = False,
    output_format: options.Format = options.TableOrJson.table,
    *,
    read_options: options.CorpusReading,
) -> None:
    """Compare recipes and saved models on identical splits.

    Reports paired differences with confidence intervals, and saves no model. Finished runs in the
    output directory are reused.

    Examples:
        intone compare labels.csv --recipe gmm --recipe default --seeds 3 -o study
        intone compare labels.csv --recipe aromi --sweep pooling.heads=4,8,16 -o sweep
        intone compare labels.csv --recipe aromi --model commercial -o table
    """
    from intone.corpora.protocols import SplitStrategy
    from intone.jobs.compare import compare_recipes

    comparison = compare_recipes(
        data,
        output_directory,
        recipe_specifications or [],
        read_options,
        SplitStrategy(protocol, folds, keep_apart),
        recognizers=[intone.load(model) for model in models or []],
        settings=options.parse_key_value_pairs(settings, "--set"),
        sweeps=parse_sweeps(sweeps or []),
        baseline=baseline,
        seed_count=seed_count,
        trim=trim,
        overwrite=overwrite,
    )
    exit_unless_main_process()
    if output_format == "json":
        print_json(comparison.to_dict())
    else:
        print(format_recipe_comparison(comparison))
    raise Exit(1 if comparison.unreadable else 0)


def parse_sweeps(sweeps: Iterable[str]) -> dict[str, list[str]]:
    """Parse the values of `--sweep` into the list of values for each setting.

    Raises:
        UsageError: If a value is not KEY=A,B,...
    """
    values_by_key = {}
    for sweep in sweeps:
        key, separator, values = sweep.partition("=")
        if not separator:
            raise UsageError(f"--sweep takes KEY=A,B,..., not {sweep!r}")
        values_by_key[key.strip()] = [
            value.strip() for value in _SWEEP_VALUE_SEPARATOR.split(values)
        ]
    return values_by_key
