"""`intone compare`: score recipes and saved models on identical splits, and report differences."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from intone.corpora import Corpus, CorpusInput, ReadOptions, load_corpus
from intone.corpora.protocols import SplitStrategy
from intone.corpora.speaker_overlap import SpeakerOverlap
from intone.errors import UsageError
from intone.evaluation import evaluate_predictions
from intone.evaluation.bootstrap import compute_paired_differences
from intone.evaluation.results import RecipeComparison
from intone.evaluation.verdicts import find_verdict_caveat, withhold_verdicts
from intone.jobs.clip_scoring import assign_model_names
from intone.jobs.evaluate_reports import check_not_model_directory
from intone.models.store import REPORT_FILE
from intone.recognizer import Recognizer
from intone.utils.overwrite import OutputGuard, lock_directory
from intone.utils.validation import require_extra

if TYPE_CHECKING:
    from intone.jobs.compare_runs import Experiment, SystemResult
    from intone.jobs.compare_systems import System

logger = logging.getLogger(__name__)


def compare_recipes(
    data: CorpusInput,
    output_directory: Path,
    recipes: Sequence[str],
    read_options: ReadOptions,
    split_strategy: SplitStrategy,
    *,
    recognizers: Sequence[Recognizer] = (),
    settings: Mapping[str, Any],
    sweeps: Mapping[str, Sequence[Any]],
    baseline: str | None = None,
    seed_count: int = 1,
    trim: bool = False,
    overwrite: bool = False,
) -> RecipeComparison:
    """Run every system on every split and seed, and write the report to `output_directory`.

    Finished runs in `output_directory` are reused. Under `accelerate launch`, only the main process
    writes files, and every process returns the result. See `intone.compare` for the options and
    the exceptions.
    """
    if not recipes and not recognizers:
        raise UsageError("recipes must contain at least one recipe, or models at least one model")
    if not recipes and (settings or sweeps):
        raise UsageError("settings and sweeps apply only to recipes, but there is none")
    with require_extra("train"):
        from intone.jobs.compare_systems import list_systems, order_names

        systems = list_systems(recipes, settings, sweeps)
        models = _name_saved_models(recognizers, [system.name for system in systems])
        names = order_names([*(system.name for system in systems), *models], baseline)
        corpus = load_corpus(data, read_options)
        # torch takes seconds to import, so invalid recipes and data are reported first.
        from intone.jobs.compare_models import check_model_classes
        from intone.reports.comparison import REPORT_FILES, render_comparison_report
        from intone.training.launch import run_distributed

    for name, recognizer in models.items():
        check_model_classes(name, recognizer, corpus.clips)
    input_paths = list(corpus.input_paths)
    if split_strategy.folds_file:
        input_paths.append(split_strategy.folds_file)
    guard = OutputGuard(input_paths, overwrite=overwrite)
    check_not_model_directory(output_directory)
    guard.reserve_paths(*(output_directory / file_name for file_name in REPORT_FILES))

    def run_main_process() -> RecipeComparison:
        experiment, notes = _prepare_experiment(
            corpus, systems, split_strategy, output_directory, seed_count, trim
        )
        results = _run_systems(experiment, systems, models)
        comparison = _build_comparison(
            experiment, {name: results[name] for name in names}, models, notes
        )
        guard.write_files(output_directory, render_comparison_report(comparison))
        logger.info("Wrote %s", output_directory / REPORT_FILE)
        return comparison

    return run_distributed(run_main_process)


def _name_saved_models(
    recognizers: Sequence[Recognizer], recipe_names: Sequence[str]
) -> dict[str, Recognizer]:
    """Name the models. "default", for example, is both a recipe and a model."""
    models = assign_model_names(recognizers) if recognizers else {}
    named_models = {}
    for name, recognizer in models.items():
        while name in recipe_names or name in named_models:
            name += " (saved)"
        named_models[name] = recognizer
    return named_models


def _prepare_experiment(
    corpus: Corpus,
    systems: Sequence[System],
    split_strategy: SplitStrategy,
    output_directory: Path,
    seed_count: int,
    trim: bool,
) -> tuple[Experiment, list[str]]:
    """Validate and split the corpus. Return the experiment and the notes about the corpus."""
    from intone.jobs.compare_runs import Experiment
    from intone.training.runs import validate_corpus
    from intone.training.tasks import Tasks

    corpus = replace(corpus, clips=[clip for clip in corpus.clips if clip.label])
    for system in systems:
        Tasks.from_clips(corpus.clips, [], system.recipe)  # fail before any audio is decoded
    output_directory.mkdir(parents=True, exist_ok=True)
    audio_stats, notes = validate_corpus(corpus)
    split_plans = [
        replace(split_strategy, seed=seed)(audio_stats.usable, audio_stats.duplicate_ids)
        for seed in range(seed_count)
    ]
    experiment = Experiment(
        audio_stats,
        split_plans,
        runs_directory=output_directory / "runs",
        trim=trim,
        shared_labels=split_strategy.kind == "corpora",
    )
    return experiment, notes


def _run_systems(
    experiment: Experiment, systems: Sequence[System], models: Mapping[str, Recognizer]
) -> dict[str, SystemResult]:
    from intone.jobs.compare_models import score_saved_model
    from intone.jobs.compare_runs import SystemRunner

    logger.info("Protocol: %s", _format_protocol(experiment))
    results = {}
    with lock_directory(experiment.runs_directory):
        # Saved models go first, so that their failures come before any training.
        for name, recognizer in models.items():
            results[name] = score_saved_model(name, recognizer, experiment)
        for system in systems:
            results[system.name] = SystemRunner(system, experiment).run_all_splits()
    return results


def _build_comparison(
    experiment: Experiment,
    results: Mapping[str, SystemResult],
    models: Mapping[str, Recognizer],
    corpus_notes: Sequence[str],
) -> RecipeComparison:
    """Compute the statistics of `results`, of which the first is the baseline."""
    from intone.evaluation.seed_variance import widen_difference_intervals, widen_score_intervals

    protocol = _format_protocol(experiment)
    notes = list(corpus_notes)
    evaluations = {}
    for name, result in results.items():
        system_protocol = result.protocol.to_text() if result.protocol else protocol
        evaluation = replace(
            evaluate_predictions(result.predictions, system_protocol, result.notes),
            training_overlap=result.training_overlap,
            **(models[name].model_info.to_json_fields() if name in models else {}),
        )
        evaluations[name] = widen_score_intervals(evaluation, result.seed_scores)
        notes += [f"{name}: {note}" for note in result.notes]
    for plan in experiment.split_plans:
        notes += plan.notes

    (baseline_name, baseline), *other_results = results.items()
    shares_speakers = any(
        plan.protocol.speaker_overlap == SpeakerOverlap.SHARED for plan in experiment.split_plans
    )
    differences = {}
    for name, result in other_results:
        pair = (baseline_name, name)
        # A speaker-dependent split is fair between two recipes, but not to a saved model.
        favors_recipe = shares_speakers and any(key in models for key in pair)
        overlapping_names = [
            key
            for key in pair
            if results[key].training_overlap or (favors_recipe and key not in models)
        ]
        paired_differences = widen_difference_intervals(
            compute_paired_differences(result.predictions, baseline.predictions),
            result.seed_scores,
            baseline.seed_scores,
        )
        caveat = find_verdict_caveat(result.predictions.clips, overlapping_names)
        differences[name] = withhold_verdicts(paired_differences, caveat)
    decode_errors = experiment.audio_stats.unreadable
    return RecipeComparison(
        models=evaluations,
        differences=differences,
        protocol=protocol,
        seeds=len(experiment.split_plans),
        runs={name: result.run_summaries for name, result in results.items()},
        notes=list(dict.fromkeys(notes)),
        unreadable={str(clip.path): cause for clip, cause in decode_errors.items()},
    )


def _format_protocol(experiment: Experiment) -> str:
    qualifiers = ["clips trimmed to speech" if experiment.trim else "whole clips"]
    if experiment.shared_labels:
        qualifiers.append("predictions restricted to the classes shared by training and test")
    last_seed = len(experiment.split_plans) - 1
    qualifiers.append(f"seeds 0 to {last_seed} pooled" if last_seed else "seed 0")
    return experiment.split_plans[0].titled_protocol.with_qualifiers(*qualifiers).to_text()
