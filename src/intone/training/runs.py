"""The steps that `train` and `compare` share: preparing data, and running and storing a split."""

import json
import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from intone.corpora import Clip, Corpus, SplitPlan
from intone.corpora.audio_stats import AudioStats, read_audio_stats
from intone.corpora.speaker_overlap import SpeakerOverlap
from intone.corpora.validation import find_corpus_problems
from intone.errors import CorpusError, ModelError, RecipeError
from intone.evaluation.overlap import find_training_overlap
from intone.evaluation.references import describe_conditioning
from intone.models import ModelConfig
from intone.models.scorers import Outputs
from intone.training.baselines import BaselineLearner
from intone.training.data.unlabeled import (
    add_unlabeled_clips,
    read_unlabeled_recordings,
    segment_unlabeled_speech,
)
from intone.training.learner import FitJob, History, Learner
from intone.training.recipe import Recipe, redact_recipe_paths
from intone.training.tasks import Tasks
from intone.utils.filesystem import write_atomically, write_text

logger = logging.getLogger(__name__)

RUN_FORMAT_VERSION = 2
RUN_FILE = "run.json"
_OUTPUTS_FILE = "outputs.npz"


@dataclass(frozen=True)
class Run:
    """The result of fitting and scoring one split.

    Attributes:
        outputs: The raw outputs of each head, with one row for each test clip.
        history: The training history.
        hyperparameters: The values selected on the validation clips.
    """

    outputs: Outputs
    history: History
    hyperparameters: dict[str, float]


def validate_corpus(corpus: Corpus) -> tuple[AudioStats, list[str]]:
    """Decode the audio of `corpus`, and log a warning for each problem found.

    Returns:
        The audio statistics, and the notes that were logged.

    Raises:
        CorpusError: If more than half of the clips are unreadable or silent.
    """
    audio_stats = read_audio_stats(corpus.clips, keep_audio=True)
    problems = find_corpus_problems(audio_stats)
    notes = [*corpus.notes, *(problem.format_summary() for problem in problems)]
    unusable_count = len(corpus.clips) - len(audio_stats.usable)
    if unusable_count > len(corpus.clips) / 2:
        raise CorpusError(
            f"most clips are unreadable or silent ({unusable_count} of {len(corpus.clips)}). "
            + ". ".join(notes)
        )
    if unusable_count:
        notes.append(f"{unusable_count} unreadable or silent clips are excluded")
    for note in notes:
        logger.warning("%s", note)
    return audio_stats, notes


def load_unlabeled_speech(
    recipe: Recipe, tasks: Tasks, audio_stats: AudioStats
) -> tuple[Corpus, AudioStats]:
    """Load and segment the recordings of `ordinary.speech`.

    Returns:
        The pseudo-labeled corpus, which is empty if the setting is, and `audio_stats` extended
        with the durations and digests of its clips.

    Raises:
        RecipeError: If a source has no speech, or `ordinary.label` is not a class.
    """
    if not recipe.ordinary.speech:
        return Corpus([], []), audio_stats
    recordings = read_unlabeled_recordings(recipe.ordinary.speech)
    corpus = segment_unlabeled_speech(recordings, recipe, tasks.labels)
    for note in corpus.notes:
        logger.warning("%s", note)
    unlabeled_stats = read_audio_stats(corpus.clips, keep_audio=True)
    combined_stats = replace(
        audio_stats,
        durations=audio_stats.durations | unlabeled_stats.durations,
        digests=audio_stats.digests | unlabeled_stats.digests,
    )
    return replace(corpus, clips=unlabeled_stats.usable), combined_stats


def extend_split_plan(
    plan: SplitPlan, recipe: Recipe, unlabeled_clips: Sequence[Clip], audio_stats: AudioStats
) -> SplitPlan:
    """Return `plan` updated for the training data that `recipe` adds.

    The training sets gain `unlabeled_clips`. If the encoder of `encoder.tuned_in` was fine-tuned
    on test speakers or clips, the protocol reports shared speakers. It also reports speaker
    conditioning, which uses the labels of the test speakers' neutral clips.
    """
    tuned_directory = recipe.encoder.tuned_in
    if tuned_directory and _has_test_overlap(plan, Path(tuned_directory), audio_stats):
        protocol = replace(
            plan.protocol,
            speaker_overlap=SpeakerOverlap.SHARED,
            overlap_detail="the encoder was fine-tuned on test speakers or clips",
        )
        plan = replace(plan, protocol=protocol)
    if recipe.encoder.speaker_conditioning:
        qualifier, notes = describe_conditioning([split.test for split in plan.splits])
        protocol = plan.protocol.with_qualifiers(qualifier)
        plan = replace(plan, protocol=protocol, notes=[*plan.notes, *notes])
    return add_unlabeled_clips(plan, unlabeled_clips) if unlabeled_clips else plan


def create_learner(recipe: Recipe, tasks: Tasks, *, trim: bool) -> Learner:
    """Return the learner for `recipe.system`; `trim` reduces each clip to its speech.

    Raises:
        RecipeError: If `recipe` is a distillation recipe, which needs no learner.
    """
    if recipe.teacher:
        raise RecipeError("a recipe with teacher has no folds; run train, then compare --model")
    if recipe.system != "network":
        return BaselineLearner(recipe, tasks, trim=trim)
    from intone.training.neural import NeuralLearner  # importing torch takes seconds

    return NeuralLearner(recipe, tasks, trim=trim)


def build_model_config(
    recipe: Recipe, tasks: Tasks, scorer: str = "", features: str = "", seed: int = 0
) -> ModelConfig:
    """Return the configuration of a model, without calibration, scores or local paths.

    Args:
        recipe: The recipe that trains the model.
        tasks: The prediction targets.
        scorer: `Learner.scorer`; needed only for a model that is saved.
        features: `Learner.features`; needed only for a model that is saved.
        seed: The training seed.
    """
    recipe = redact_recipe_paths(recipe)
    return ModelConfig(
        scorer=scorer,
        features=features,
        labels=tasks.labels,
        window_seconds=recipe.window_seconds,
        ratings=tasks.ratings,
        second_task={task.column: task.classes for task in tasks.auxiliary_tasks},
        margin_seconds=recipe.margin_seconds,
        description=f"{recipe.description} {_summarize_settings(recipe, seed)}".strip(),
        recipe=recipe.to_dict(),
        seed=seed,
    )


def load_finished_run(directory: Path) -> Run | None:
    """Return the run stored in `directory`, or None if it has not finished.

    Raises:
        ModelError: If the run has a newer format version.
    """
    if not (directory / RUN_FILE).exists():
        return None
    record = json.loads((directory / RUN_FILE).read_bytes())
    if record["format_version"] > RUN_FORMAT_VERSION:
        raise ModelError(
            f"{directory} has run format {record['format_version']}, but this release reads "
            f"formats up to {RUN_FORMAT_VERSION}; upgrade Intone"
        )
    with np.load(directory / _OUTPUTS_FILE) as outputs:
        return Run(dict(outputs), record["history"], record["choices"])


def run_split(
    learner: Learner,
    job: FitJob,
    test_clips: Sequence[Clip],
    *,
    truncate: bool = False,
    **metadata: object,
) -> Run:
    """Fit a model, score `test_clips`, and store the result in `job.work_directory`.

    Args:
        learner: Fits the model.
        job: The training and validation clips.
        test_clips: The clips to score.
        truncate: Passed to `FittedModel.score_clips`.
        **metadata: Additional JSON values for run.json.
    """
    learner.prepare_clips([*job.train, *job.validation, *test_clips])
    model = learner.fit(job)
    outputs = model.score_clips(test_clips, truncate=truncate)
    with write_atomically(job.work_directory / _OUTPUTS_FILE) as temporary_path:
        np.savez(temporary_path, allow_pickle=False, **outputs)
    record = {
        "format_version": RUN_FORMAT_VERSION,
        "seed": job.seed,
        **metadata,
        "choices": model.hyperparameters,
        "history": model.history,
    }
    # run.json marks the run as finished, so it is written last.
    write_text(job.work_directory / RUN_FILE, json.dumps(record, indent=1))
    job.checkpoint_path.unlink(missing_ok=True)
    return Run(outputs, model.history, model.hyperparameters)


def concatenate_outputs(runs: Sequence[Run]) -> Outputs:
    """Return the outputs of `runs`, concatenated along the clip axis."""
    return {name: np.concatenate([run.outputs[name] for run in runs]) for name in runs[0].outputs}


def _has_test_overlap(plan: SplitPlan, model_directory: Path, audio_stats: AudioStats) -> bool:
    """Return whether the saved model was trained on a test clip or test speaker of `plan`."""
    seen_clips, seen_speakers = find_training_overlap(audio_stats.usable_digests, model_directory)
    test_clips = {clip for split in plan.splits for clip in split.test}
    test_speakers = {clip.speaker for clip in test_clips}
    return not (test_clips.isdisjoint(seen_clips) and test_speakers.isdisjoint(seen_speakers))


def _summarize_settings(recipe: Recipe, seed: int) -> str:
    """Describe the effective settings, which --set can make differ from `recipe.description`."""
    encoder = recipe.encoder
    clauses = [f"Recipe {recipe.name!r}", f"seed {seed}"]
    if recipe.system != "network":
        clauses.append(recipe.system)
    else:
        if encoder.kind == "pretrained":
            blocks = ", ".join(str(block) for block in encoder.blocks)
            mode = "frozen" if encoder.frozen else "fine-tuned"
            clauses.append(f"{encoder.name}, blocks {blocks}, {mode}")
        else:
            clauses.append(f"{encoder.kind} encoder")
        clauses.append(f"{recipe.pooling.kind} pooling")
        if encoder.speaker_conditioning:
            clauses.append("speaker conditioning")
    return "; ".join(clauses) + "."
