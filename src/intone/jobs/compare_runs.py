"""Train and test one system of `intone compare` on every split and seed, reusing finished runs."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from intone.corpora import Clip, Split, SplitPlan
from intone.corpora.audio_stats import AudioStats
from intone.corpora.speaker_overlap import EvaluationProtocol, SpeakerOverlap
from intone.evaluation import Predictions
from intone.evaluation.bootstrap import compute_point_scores
from intone.evaluation.results import RunSummary
from intone.io.csv_output import format_csv
from intone.jobs.compare_systems import System
from intone.models.store import PREDICTIONS_FILE
from intone.reports.tables import format_percent
from intone.training import runs
from intone.training.fingerprint import RunFingerprint
from intone.training.learner import FitJob, Learner
from intone.training.tasks import Tasks
from intone.utils.filesystem import write_text

logger = logging.getLogger(__name__)

_SPLIT_FILE = "split.csv"
_MAX_SLUG_LENGTH = 120


@dataclass(frozen=True)
class Experiment:
    """The data and options that all systems of a comparison share.

    Attributes:
        audio_stats: Statistics of the labeled clips.
        split_plans: The splits for each seed.
        runs_directory: The parent of every system's run directories.
        trim: Whether clips are trimmed to their speech.
        shared_labels: Whether predictions are restricted to the classes of each test set.
    """

    audio_stats: AudioStats
    split_plans: Sequence[SplitPlan]
    runs_directory: Path
    trim: bool
    shared_labels: bool


@dataclass(frozen=True)
class SystemResult:
    """A system's results on every split and seed.

    Attributes:
        predictions: The test predictions, pooled over all runs.
        seed_scores: The scores of each seed.
        run_summaries: The scores of each run.
        protocol: The system's own protocol, if it differs from the experiment's.
        training_overlap: Whether saved weights, of a model or a tuned encoder, were trained on
            test clips or speakers. None if that is unknown or there are no such weights.
        notes: Messages about this system.
    """

    predictions: Predictions
    seed_scores: list[dict[str, float]]
    run_summaries: list[RunSummary]
    protocol: EvaluationProtocol | None = None
    training_overlap: bool | None = None
    notes: Sequence[str] = ()


class SystemRunner:
    """Runs one system of an experiment.

    Attributes:
        split_plans: The experiment's plans, extended with the recipe's unlabeled speech and with
            any speaker overlap of its encoder.
    """

    def __init__(self, system: System, experiment: Experiment) -> None:
        clips = experiment.audio_stats.usable
        augmentation = system.recipe.augmentation.resolve_for_corpus(len(clips))
        self._name = system.name
        self._experiment = experiment
        self._recipe = replace(system.recipe, augmentation=augmentation)
        self._tasks = Tasks.from_clips(clips, [], system.recipe)
        self._config = runs.build_model_config(system.recipe, self._tasks)
        unlabeled_corpus, self._audio_stats = runs.load_unlabeled_speech(
            system.recipe, self._tasks, experiment.audio_stats
        )
        self.split_plans = [
            runs.extend_split_plan(plan, system.recipe, unlabeled_corpus.clips, self._audio_stats)
            for plan in experiment.split_plans
        ]

    @cached_property
    def _learner(self) -> Learner:
        return runs.create_learner(self._recipe, self._tasks, trim=self._experiment.trim)

    def run_all_splits(self) -> SystemResult:
        """Run every split of every seed, and pool the test predictions."""
        all_runs = []
        all_clips: list[Clip] = []
        seed_scores = []
        run_summaries = []
        for seed, plan in enumerate(self.split_plans):
            seed_runs = []
            for split in plan.splits:
                run, summary = self._run_split(split, seed, plan)
                seed_runs.append(run)
                run_summaries.append(summary)
            seed_clips = [clip for split in plan.splits for clip in split.test]
            seed_scores.append(compute_point_scores(self._pool_predictions(seed_clips, seed_runs)))
            all_runs += seed_runs
            all_clips += seed_clips
        result = SystemResult(
            self._pool_predictions(all_clips, all_runs), seed_scores, run_summaries
        )
        for plan, common_plan in zip(self.split_plans, self._experiment.split_plans, strict=True):
            if plan.protocol != common_plan.protocol:
                return self._add_protocol(result, plan.protocol, common_plan.protocol)
        return result

    def _add_protocol(
        self,
        result: SystemResult,
        protocol: EvaluationProtocol,
        common_protocol: EvaluationProtocol,
    ) -> SystemResult:
        """Record how the recipe's additional training data changes the protocol."""
        is_shared = protocol.speaker_overlap == SpeakerOverlap.SHARED
        if is_shared and common_protocol.speaker_overlap != SpeakerOverlap.SHARED:
            return replace(result, protocol=protocol, training_overlap=True)
        return replace(result, notes=[protocol.to_text()])

    def _pool_predictions(
        self, clips: Sequence[Clip], finished_runs: Sequence[runs.Run]
    ) -> Predictions:
        outputs = runs.concatenate_outputs(finished_runs)
        return Predictions.from_outputs(clips, outputs, self._config)

    def _run_split(self, split: Split, seed: int, plan: SplitPlan) -> tuple[runs.Run, RunSummary]:
        title = f"{self._name}, {split.name}, seed {seed}"
        directory = self._find_run_directory(split, seed)
        run = runs.load_finished_run(directory)
        if run is None:
            write_text(directory / _SPLIT_FILE, _format_split_csv(split))
            run = runs.run_split(
                self._learner,
                FitJob(title, split.train, split.validation, seed, directory),
                split.test,
                truncate=True,  # as in the published protocols
                recipe=self._recipe.to_dict(),
                protocol=plan.protocol.to_text(),
                trim=self._experiment.trim,
                labels=self._tasks.labels,
            )
        if self._experiment.shared_labels:
            is_test_label = np.isin(self._tasks.labels, [str(clip.label) for clip in split.test])
            logits = np.where(is_test_label, run.outputs["logits"], -np.inf)
            run = replace(run, outputs=run.outputs | {"logits": logits})

        predictions = Predictions.from_outputs(split.test, run.outputs, self._config)
        if not (directory / PREDICTIONS_FILE).exists():
            write_text(directory / PREDICTIONS_FILE, predictions.to_csv())
        scores = compute_point_scores(predictions)
        logger.info(
            "%s: UA %s, WA %s", title, format_percent(scores["ua"]), format_percent(scores["wa"])
        )
        summary = RunSummary(split.name, seed, len(split.test), history=run.history, **scores)
        return run, summary

    def _find_run_directory(self, split: Split, seed: int) -> Path:
        """Return the directory of a matching format-1 run, or the one named by the fingerprint.

        Because the name contains the fingerprint, a run with other settings or data is neither
        reused nor overwritten.
        """
        fingerprint = RunFingerprint(
            self._recipe,
            (seed, self._experiment.trim),
            [split.train, split.validation, split.test],
            self._audio_stats,
            self._tasks,
        )
        system_directory = self._experiment.runs_directory / slugify_name(self._name)
        prefix = f"{slugify_name(split.name)}-seed-{seed}"
        for record_path in system_directory.glob(f"{prefix}-*/{runs.RUN_FILE}"):
            if fingerprint.is_version_1_run(record_path):
                return record_path.parent
        digest = fingerprint.compute_digest(self._learner.content_digest)
        return system_directory / f"{prefix}-{digest}"


def _format_split_csv(split: Split) -> str:
    subsets = {"train": split.train, "validation": split.validation, "test": split.test}
    rows = [
        [clip.id, clip.corpus, clip.speaker, subset]
        for subset, clips in subsets.items()
        for clip in clips
    ]
    return format_csv(["utterance", "corpus", "speaker", "part"], rows)


def slugify_name(name: str) -> str:
    """Convert a system's or split's name to a directory name."""
    return re.sub(r"[^\w=]+", "-", name).strip("-")[:_MAX_SLUG_LENGTH] or "unnamed"
