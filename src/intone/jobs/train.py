"""`intone train`: evaluate a recipe on held-out data, then fit and save the model."""

import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass, replace
from functools import partial
from pathlib import Path
from statistics import median_low
from typing import Any

import numpy as np

from intone.corpora import Clip, Corpus, ReadOptions, Split, SplitPlan, load_corpus
from intone.corpora.audio_stats import AudioStats
from intone.corpora.loading import CorpusInput
from intone.corpora.protocols import SplitStrategy
from intone.errors import UsageError
from intone.evaluation import Evaluation, Predictions, evaluate_predictions
from intone.evaluation.calibration import fit_calibration
from intone.evaluation.overlap import (
    describe_training_data,
    format_license_terms,
    record_training_hashes,
)
from intone.evaluation.scoring import check_columns
from intone.jobs.clip_scoring import predict_clips
from intone.models import ModelConfig, StagedModel
from intone.models.provenance import inherit_provenance
from intone.models.store import list_model_files
from intone.recognizer import Recognizer
from intone.reports.evaluation import embed_clip_audio, render_evaluation_report
from intone.reports.redaction import link_nearby_audio, redact_clip_paths
from intone.training import runs
from intone.training.fingerprint import RunFingerprint
from intone.training.learner import FitJob
from intone.training.recipe import Recipe
from intone.training.recipe_loading import load_recipe
from intone.training.tasks import Tasks
from intone.utils.arrays import Matrix
from intone.utils.filesystem import to_bytes
from intone.utils.overwrite import OutputGuard
from intone.utils.validation import require_extra

logger = logging.getLogger(__name__)

_MIN_PROBABILITY = 1e-30  # keeps log probabilities finite


def train_model(
    data: CorpusInput,
    output_directory: Path,
    *,
    recipe: str | os.PathLike[str] = "default",
    settings: Mapping[str, Any] | None = None,
    read_options: ReadOptions,
    split_strategy: SplitStrategy,
    group_by: Sequence[str] = (),
    overwrite: bool = False,
    embed_audio: bool = False,
) -> Evaluation:
    """Train and evaluate a model, and save it with its report. An interrupted call resumes.

    Args:
        data: The labeled corpora, or unlabeled recordings if the recipe has a `teacher`.
        output_directory: The directory of the new model.
        recipe: The name of a built-in recipe, or the path of a TOML file.
        settings: Recipe overrides by dotted key.
        read_options: How to read `data`.
        split_strategy: The evaluation protocol. Its seed is also the training seed.
        group_by: Columns for which to report per-value scores.
        overwrite: Whether to replace an existing model in `output_directory`.
        embed_audio: Whether the report embeds the audio of its worst errors.

    Returns:
        The scores on held-out clips.

    Raises:
        UsageError: If the output would overwrite a model or an input, or [train] is missing.
        RecipeError: If the recipe is invalid, or training diverges.
        CorpusError: If `data` cannot be read, or cannot be split or trained on.
    """
    staged_model = StagedModel(output_directory, overwrite=overwrite)
    loaded_recipe = load_recipe(recipe, settings)
    if loaded_recipe.teacher:
        is_default_split = split_strategy == SplitStrategy(seed=split_strategy.seed)
        if not is_default_split or any(astuple(read_options)) or group_by or embed_audio:
            raise UsageError(
                "with teacher, train takes no options for labels, columns, splits or reports"
            )
        with require_extra("train"):
            from intone.jobs.distill import distill_model
            from intone.training.launch import run_distributed

        return run_distributed(
            lambda: distill_model(data, staged_model, loaded_recipe, split_strategy.seed)
        )
    corpus = load_corpus(data, read_options)

    input_paths = [*corpus.input_paths, Path(recipe)]
    if loaded_recipe.encoder.tuned_in:
        input_paths += list_model_files(Path(loaded_recipe.encoder.tuned_in))
    if split_strategy.folds_file:
        input_paths.append(split_strategy.folds_file)
    guard = OutputGuard(input_paths, overwrite=overwrite)
    for path in list_model_files(staged_model.directory):
        guard.check_not_input(path)

    # Importing torch takes seconds, so invalid arguments are reported first.
    with require_extra("train"):
        from intone.training.launch import run_distributed

    return run_distributed(
        lambda: _train_and_save(
            corpus, loaded_recipe, staged_model, split_strategy, group_by, embed_audio=embed_audio
        )
    )


def _train_and_save(
    corpus: Corpus,
    recipe: Recipe,
    staged_model: StagedModel,
    split_strategy: SplitStrategy,
    group_by: Sequence[str],
    *,
    embed_audio: bool,
) -> Evaluation:
    """Run the command in the main training process."""
    from intone.training.device import describe_device

    check_columns(corpus.clips, group_by)
    Tasks.from_clips(corpus.clips, corpus.ratings, recipe)  # fail before any audio is decoded
    audio_stats, corpus_notes = runs.validate_corpus(corpus)
    tasks = Tasks.from_clips(audio_stats.usable, corpus.ratings, recipe)
    clips = [clip for clip in audio_stats.usable if tasks.has_target(clip)]
    recipe = replace(recipe, augmentation=recipe.augmentation.resolve_for_corpus(len(clips)))
    unlabeled_corpus, audio_stats = runs.load_unlabeled_speech(recipe, tasks, audio_stats)
    plan = split_strategy(clips, audio_stats.duplicate_ids)
    plan = runs.extend_split_plan(plan, recipe, unlabeled_corpus.clips, audio_stats)
    for note in plan.notes:
        logger.warning("%s", note)
    logger.info("Training %r on %d clips (%s)", recipe.name, len(clips), describe_device())
    logger.info("Protocol: %s", plan.protocol.to_text())

    fitter = _ModelFitter(recipe, tasks, audio_stats, plan, staged_model, split_strategy.seed)
    with staged_model.stage_files():
        if len(plan.splits) == 1:
            result = fitter.run_holdout()
        else:
            result = fitter.run_cross_validation([*clips, *unlabeled_corpus.clips])
        evaluation = evaluate_predictions(
            result.predictions, plan.format_protocol(), [*corpus_notes, *plan.notes], group_by
        )
        sources = [*corpus.sources, *unlabeled_corpus.sources]
        config = replace(
            result.config,
            terms=format_license_terms(sources),
            training_data=describe_training_data(sources, result.training_clips, audio_stats),
            scores=[evaluation.to_summary_dict()],
        )
        config.write(staged_model.staging_directory)
        record_training_hashes(result.training_clips, audio_stats, staged_model.staging_directory)
        if recipe.encoder.tuned_in:
            inherit_provenance(staged_model.staging_directory, Path(recipe.encoder.tuned_in))
        _write_report(staged_model, corpus, evaluation, result, embed_audio=embed_audio)

    unreadable = {str(clip.path): reason for clip, reason in audio_stats.unreadable.items()}
    return replace(evaluation, unreadable=unreadable)


@dataclass(frozen=True)
class _FitResult:
    config: ModelConfig  # calibrated
    predictions: Predictions  # on the test clips
    training_clips: Sequence[Clip]  # every clip that influenced the saved model


class _ModelFitter:
    """Fits and scores the splits of `plan`, and saves the final model in the staging directory."""

    def __init__(
        self,
        recipe: Recipe,
        tasks: Tasks,
        audio_stats: AudioStats,
        plan: SplitPlan,
        staged_model: StagedModel,
        seed: int,
    ) -> None:
        self._recipe = recipe
        self._plan = plan
        self._seed = seed
        self._staging_directory = staged_model.staging_directory
        self._learner = runs.create_learner(recipe, tasks, trim=True)
        self._uncalibrated_config = runs.build_model_config(
            recipe, tasks, self._learner.scorer, self._learner.features, seed
        )
        clip_groups = [
            clips for split in plan.splits for clips in (split.train, split.validation, split.test)
        ]
        fingerprint = RunFingerprint(recipe, (seed,), clip_groups, audio_stats, tasks)
        digest = fingerprint.compute_digest(self._learner.content_digest)
        self._work_directory = staged_model.work_directory / digest
        if self._work_directory.exists():
            logger.info("Resuming the unfinished run")

    def run_holdout(self) -> _FitResult:
        """Fit on the only split; calibrate and score the saved model through the predict path."""
        (split,) = self._plan.splits
        training_clips = [*split.train, *split.validation]
        self._learner.prepare_clips(training_clips)
        job = FitJob(
            "Training",
            split.train,
            split.validation,
            self._seed,
            self._work_directory,
            hold_out_validation=True,
        )
        model = self._learner.fit(job)
        model.save(self._staging_directory)
        self._uncalibrated_config.write(self._staging_directory)

        scores = predict_clips(Recognizer(self._staging_directory), split.validation).scores
        log_probabilities = np.log(np.maximum(scores, _MIN_PROBABILITY))
        config = self._calibrate_config(log_probabilities, split.validation)
        # With a frozen encoder, refitting to include the validation clips is cheap.
        if split.is_validation_from_train and self._recipe.encoder.frozen:
            self._fit_final_model(training_clips, model.hyperparameters)
        config.write(self._staging_directory)
        predictions = predict_clips(Recognizer(self._staging_directory), split.test)
        return _FitResult(config, predictions, training_clips)

    def run_cross_validation(self, clips: Sequence[Clip]) -> _FitResult:
        """Score each fold, then fit on `clips` with the folds' median hyperparameters."""
        splits = self._plan.splits
        fold_runs = [self._run_fold(split, number) for number, split in enumerate(splits, 1)]
        hyperparameters = {
            name: median_low(run.hyperparameters[name] for run in fold_runs)
            for name in fold_runs[0].hyperparameters
        }
        # Clips outside the plan are excluded, because the user may be reserving them for a test.
        planned_clips = set(self._plan.clips)
        training_clips = [clip for clip in clips if clip in planned_clips]
        self._fit_final_model(training_clips, hyperparameters)

        test_clips = [clip for split in splits for clip in split.test]
        outputs = runs.concatenate_outputs(fold_runs)
        speech_seconds = self._learner.inputs.measure_speech_seconds(test_clips)
        for values in outputs.values():
            values[speech_seconds == 0] = np.nan  # as in `predict`, no speech gives no prediction
        outputs["seconds"] = speech_seconds

        config = self._uncalibrated_config
        if "logits" in outputs:
            cross_corpus = all(_is_cross_corpus(split) for split in splits)
            config = self._calibrate_config(
                outputs["logits"], test_clips, cross_corpus=cross_corpus
            )
        fold_names = [split.name for split in splits for _ in split.test]
        predictions = Predictions.from_outputs(test_clips, outputs, config, fold_names)
        return _FitResult(config, predictions, training_clips)

    def _run_fold(self, split: Split, fold_number: int) -> runs.Run:
        title = f"Fold {fold_number} of {len(self._plan.splits)}"
        directory = self._work_directory / str(fold_number)
        run = runs.load_finished_run(directory)
        if run is None:
            job = FitJob(title, split.train, split.validation, self._seed, directory)
            run = runs.run_split(self._learner, job, split.test)
        logger.info("%s done", title)
        return run

    def _fit_final_model(self, clips: Sequence[Clip], hyperparameters: Mapping[str, float]) -> None:
        self._learner.prepare_clips(clips)
        directory = self._work_directory / "final"
        job = FitJob(
            "Final model", clips, [], self._seed, directory, hyperparameters=hyperparameters
        )
        self._learner.fit(job).save(self._staging_directory)

    def _calibrate_config(
        self, logits: Matrix, clips: Sequence[Clip], *, cross_corpus: bool = False
    ) -> ModelConfig:
        return fit_calibration(
            self._uncalibrated_config,
            logits,
            clips,
            self._learner.inputs.measure_speech_seconds(clips),
            reweighted_labels=self._list_reweighted_labels(),
            cross_corpus=cross_corpus,
        )

    def _list_reweighted_labels(self) -> list[str]:
        """Return the classes whose training prior differs from uniform."""
        if self._recipe.system == "network" and self._recipe.training.balance == "none":
            return self._uncalibrated_config.labels
        training_clips = (clip for split in self._plan.splits for clip in split.train)
        return sorted({str(clip.label) for clip in training_clips if clip.is_pseudo_labeled})


def _is_cross_corpus(split: Split) -> bool:
    training_corpora = {clip.corpus for clip in split.train}
    return training_corpora.isdisjoint(clip.corpus for clip in split.test)


def _write_report(
    staged_model: StagedModel,
    corpus: Corpus,
    evaluation: Evaluation,
    result: _FitResult,
    *,
    embed_audio: bool,
) -> None:
    """Write the report files to the staging directory, without the user's directory names."""
    evaluation, predictions = redact_clip_paths(corpus.clips, evaluation, result.predictions)
    link_audio = partial(link_nearby_audio, staged_model.directory, corpus.paths)
    report_files = render_evaluation_report(
        evaluation,
        predictions,
        staged_model.directory.resolve().name,
        result.config.description,
        embed_clip_audio if embed_audio else link_audio,
    )
    for relative_path, content in report_files.items():
        path = staged_model.staging_directory / relative_path
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(to_bytes(content))
