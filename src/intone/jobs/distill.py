"""`intone train` with `teacher`: train a small model to imitate another, on unlabeled audio."""

import logging
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from intone.corpora import Clip, Corpus
from intone.corpora.audio_stats import read_audio_stats
from intone.corpora.loading import CorpusInput
from intone.errors import CorpusError, RecipeError, UsageError
from intone.evaluation import Evaluation, evaluate_predictions
from intone.evaluation.overlap import (
    describe_training_data,
    format_license_terms,
    record_training_hashes,
)
from intone.jobs.clip_scoring import predict_clips
from intone.models import ModelConfig, StagedModel, find_model
from intone.models.provenance import inherit_provenance
from intone.models.store import WEIGHTS_FILE, compute_model_digest, list_model_files
from intone.recognizer import Recognizer
from intone.training import runs
from intone.training.data.features import sample_clips
from intone.training.data.unlabeled import read_unlabeled_recordings, segment_unlabeled_speech
from intone.training.distillation.student import build_student, train_student
from intone.training.fingerprint import RunFingerprint
from intone.training.network_loading import load_network
from intone.training.recipe import Recipe
from intone.training.tasks import Tasks
from intone.utils.overwrite import OutputGuard

logger = logging.getLogger(__name__)

_HELD_OUT_FRACTION = 0.05
_MAX_HELD_OUT_CLIPS = 1000


def distill_model(
    data: CorpusInput, staged_model: StagedModel, recipe: Recipe, seed: int
) -> Evaluation:
    """Distill `recipe.teacher` on the recordings in `data`, and publish the student.

    The student keeps its teacher's classes, ratings and calibration. An interrupted call resumes.

    Args:
        data: One or more paths, each a directory or table of recordings.
        staged_model: The output.
        recipe: The student's architecture and schedule.
        seed: The training seed.

    Returns:
        The student's scores on held-out recordings, against the teacher's labels.

    Raises:
        UsageError: If `data` is not paths, or the output is the teacher's directory.
        ModelError: If the teacher cannot be loaded in torch.
        RecipeError: If the teacher has no classes, the student does not match it, or training
            diverges.
        CorpusError: If fewer than two recordings have speech.
    """
    paths = data if isinstance(data, list | tuple) else [data]
    if not all(isinstance(path, str | os.PathLike) for path in paths):
        raise UsageError("with teacher, data must be the paths of directories or tables")
    teacher_directory = find_model(recipe.teacher, [WEIGHTS_FILE])
    guard = OutputGuard(list_model_files(teacher_directory), overwrite=True)
    for path in list_model_files(staged_model.directory):
        guard.check_not_input(path)
    teacher_config = ModelConfig.read(teacher_directory)
    if not teacher_config.labels:
        raise RecipeError(f"teacher={recipe.teacher!r} has no classes, only ratings")
    teacher = load_network(recipe.teacher)
    recipe = replace(recipe, margin_seconds=teacher_config.margin_seconds)
    student = build_student(teacher, recipe, seed)

    corpus = _segment_recordings(paths, recipe, teacher_config.labels)
    for note in corpus.notes:
        logger.warning("%s", note)
    audio_stats = read_audio_stats(corpus.clips, keep_audio=True)
    training_clips, held_out_clips, unit = _hold_out_clips(audio_stats.usable)
    tasks = Tasks(teacher_config.labels, teacher_config.ratings, [], soft_labels=False)
    fingerprint = RunFingerprint(recipe, (seed,), [training_clips], audio_stats, tasks)
    digest = fingerprint.compute_digest(
        f"{compute_model_digest(teacher_directory)} {recipe.encoder.name}"
    )
    logger.info("Distilling %s on %d segments", recipe.teacher, len(training_clips))
    directory = staged_model.staging_directory
    with staged_model.stage_files():
        train_student(
            student,
            teacher,
            recipe,
            {clip: audio_stats.durations[clip] for clip in training_clips},
            {clip: audio_stats.durations[clip] for clip in held_out_clips},
            seed,
            staged_model.work_directory / f"{digest}.pt",
            directory,
        )
        config = _copy_calibration(
            runs.build_model_config(recipe, tasks, "onnx", teacher_config.features, seed),
            teacher_config,
        )
        config.write(directory)
        protocol = f"agreement with the teacher's labels, not accuracy; held-out {unit}"
        evaluation = _compare_with_teacher(
            directory, teacher_directory, held_out_clips, protocol, corpus.notes
        )
        replace(
            config,
            terms=format_license_terms(corpus.sources),
            training_data=describe_training_data(corpus.sources, training_clips, audio_stats),
            scores=[evaluation.to_summary_dict()],
        ).write(directory)
        record_training_hashes(training_clips, audio_stats, directory)
        inherit_provenance(directory, teacher_directory)
    return evaluation


def _segment_recordings(
    paths: Sequence[str | os.PathLike[str]], recipe: Recipe, labels: Sequence[str]
) -> Corpus:
    """Return the speech segments. Their label is a placeholder, which training does not read."""
    recordings = read_unlabeled_recordings([os.fspath(path) for path in paths])
    recipe = replace(recipe, ordinary=replace(recipe.ordinary, label=labels[0]))
    return segment_unlabeled_speech(recordings, recipe, labels)


def _hold_out_clips(clips: Sequence[Clip]) -> tuple[list[Clip], Sequence[Clip], str]:
    """Split by speaker if several are known, else by recording; also return that unit's name."""
    speakers = [clip.speaker for clip in clips]
    has_speakers = None not in speakers and len(set(speakers)) > 1
    groups = [str(clip.speaker if has_speakers else clip.path) for clip in clips]
    names = np.random.default_rng(0).permutation(sorted(set(groups))).tolist()
    if len(names) < 2:
        raise CorpusError("distillation needs speech in at least two recordings, to hold one out")
    held_out_names = set(names[: max(1, round(_HELD_OUT_FRACTION * len(names)))])
    pairs = list(zip(clips, groups, strict=True))
    training_clips = [clip for clip, group in pairs if group not in held_out_names]
    held_out_clips = [clip for clip, group in pairs if group in held_out_names]
    unit = "speakers" if has_speakers else "recordings, whose speakers may occur in training"
    return training_clips, sample_clips(held_out_clips, _MAX_HELD_OUT_CLIPS), unit


def _copy_calibration(student: ModelConfig, teacher: ModelConfig) -> ModelConfig:
    return replace(
        student,
        temperature=teacher.temperature,
        half_confidence_seconds=teacher.half_confidence_seconds,
        prior_logits=teacher.prior_logits,
        neutral_logits=teacher.neutral_logits,
        max_baseline_shift=teacher.max_baseline_shift,
        baseline_logits=teacher.baseline_logits,
        rating_range=teacher.rating_range,
    )


def _compare_with_teacher(
    student_directory: Path,
    teacher_directory: Path,
    clips: Sequence[Clip],
    protocol: str,
    notes: Sequence[str],
) -> Evaluation:
    """Score the student through the prediction path, with the teacher's outputs as the truth."""
    teacher = predict_clips(Recognizer(teacher_directory), clips)
    labeled_clips = [
        replace(
            clip,
            label=teacher.labels[int(scores.argmax())],
            columns={name: f"{values[index]}" for name, values in teacher.ratings.items()},
            is_pseudo_labeled=False,
        )
        for index, (clip, scores) in enumerate(zip(clips, teacher.scores, strict=True))
        if not np.isnan(scores).any()
    ]
    predictions = predict_clips(Recognizer(student_directory), labeled_clips)
    return evaluate_predictions(predictions, protocol, notes)
