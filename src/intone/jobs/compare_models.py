"""Score a saved model on the test sets of `intone compare`, reusing its stored scores."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

import intone
from intone.corpora import Clip
from intone.corpora.speaker_overlap import EvaluationProtocol
from intone.errors import CorpusError
from intone.evaluation import Predictions
from intone.evaluation.bootstrap import compute_point_scores
from intone.evaluation.overlap import assess_training_overlap
from intone.evaluation.reference_profiles import needs_references
from intone.evaluation.references import describe_conditioning
from intone.evaluation.results import RunSummary
from intone.jobs.clip_scoring import predict_clips
from intone.jobs.compare_runs import Experiment, SystemResult, slugify_name
from intone.labels import find_label
from intone.models.store import PREDICTIONS_FILE
from intone.recognizer import Recognizer
from intone.utils.arrays import Matrix
from intone.utils.filesystem import write_atomically, write_text

_SCORES_FILE = "scores.npy"
_DIGEST_LENGTH = 12
_MIN_PROBABILITY = 1e-30  # keeps the model's classes above those that it lacks


def check_model_classes(name: str, recognizer: Recognizer, clips: Sequence[Clip]) -> None:
    """Raise CorpusError unless the model has at least two of the classes of `clips`."""
    labels = _list_labels(clips)
    if sum(find_label(label, recognizer.labels) is not None for label in labels) < 2:
        raise CorpusError(
            f"model {name!r} predicts {', '.join(recognizer.labels) or 'no class'}, but the corpus "
            f"has {', '.join(labels)}; map at least two of its labels with --label-map OLD=NEW"
        )


def score_saved_model(name: str, recognizer: Recognizer, experiment: Experiment) -> SystemResult:
    """Score each test clip once, and arrange the scores by split and seed as a recipe's are."""
    test_sets = [split.test for plan in experiment.split_plans for split in plan.splits]
    tested_clips = {clip for clips in test_sets for clip in clips}
    clips = [clip for clip in experiment.audio_stats.usable if clip in tested_clips]
    labels = _list_labels(experiment.audio_stats.usable)
    directory = _get_scores_directory(name, recognizer, clips, experiment)
    model_scores = _load_or_compute_scores(recognizer, clips, directory)
    scores = _map_to_corpus_labels(model_scores, recognizer.labels, labels)
    write_text(directory / PREDICTIONS_FILE, Predictions(clips, labels, scores).to_csv())

    row_by_clip = {clip: row for row, clip in enumerate(clips)}
    seed_predictions = []
    run_summaries = []
    for seed, plan in enumerate(experiment.split_plans):
        split_predictions = []
        for split in plan.splits:
            split_scores = scores[[row_by_clip[clip] for clip in split.test]]
            if experiment.shared_labels:
                split_scores = _mask_scores(split_scores, np.isin(labels, _list_labels(split.test)))
            predictions = Predictions(split.test, labels, split_scores)
            split_predictions.append(predictions)
            point_scores = compute_point_scores(predictions)
            run_summaries.append(
                RunSummary(split.name, seed, len(split.test), history=[], **point_scores)
            )
        seed_predictions.append(_concatenate_predictions(split_predictions))

    result = SystemResult(
        _concatenate_predictions(seed_predictions),
        [compute_point_scores(predictions) for predictions in seed_predictions],
        run_summaries,
    )
    return _add_protocol(result, recognizer, clips, experiment)


def _add_protocol(
    result: SystemResult, recognizer: Recognizer, clips: Sequence[Clip], experiment: Experiment
) -> SystemResult:
    digests = {clip: experiment.audio_stats.digests[clip] for clip in clips}
    overlap = assess_training_overlap(digests, recognizer.directory, recognizer.config)
    notes = list(overlap.notes)
    model_digest = recognizer.model_info.digest[:_DIGEST_LENGTH]
    method = [
        f"saved model (digest {model_digest}) on the same test clips",
        "prediction pipeline, with no speech as an error",
        "predictions restricted to the classes of the corpus",
    ]
    if recognizer.logit_adjustment.log_priors:
        method.append("with user-supplied priors")
    if needs_references(recognizer):
        clause, reference_notes = describe_conditioning([clips])
        method.append(clause)
        notes += reference_notes
    missing_labels = [
        label for label in _list_labels(clips) if not find_label(label, recognizer.labels)
    ]
    if missing_labels:
        method.append(f"clips of {', '.join(missing_labels)}, which the model lacks, are errors")
    protocol = EvaluationProtocol(tuple(method), overlap.speaker_overlap, overlap.detail)
    return replace(result, protocol=protocol, training_overlap=overlap.is_detected, notes=notes)


def _list_labels(clips: Sequence[Clip]) -> list[str]:
    return sorted({clip.label for clip in clips if clip.label})


def _get_scores_directory(
    name: str, recognizer: Recognizer, clips: Sequence[Clip], experiment: Experiment
) -> Path:
    """Return a directory named by a hash of everything that the scores depend on."""
    # A speaker-conditioned model selects its references by speaker and label.
    clip_keys = [(experiment.audio_stats.digests[clip], clip.speaker, clip.label) for clip in clips]
    key = intone.__version__, recognizer.model_info.digest, recognizer.logit_adjustment, clip_keys
    digest = hashlib.sha256(repr(key).encode()).hexdigest()[:_DIGEST_LENGTH]
    return experiment.runs_directory / slugify_name(name) / f"saved-{digest}"


def _load_or_compute_scores(
    recognizer: Recognizer, clips: Sequence[Clip], directory: Path
) -> Matrix:
    path = directory / _SCORES_FILE
    try:
        return np.load(path)
    except OSError, ValueError, EOFError:
        scores = predict_clips(recognizer, clips).scores
    with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        np.save(file, scores)
    return scores


def _map_to_corpus_labels(
    scores: Matrix, model_labels: Sequence[str], labels: Sequence[str]
) -> Matrix:
    """Return one column for each of `labels`, which is zero if the model lacks that class."""
    matches = [find_label(label, model_labels) for label in labels]
    columns = [model_labels.index(match) if match else 0 for match in matches]
    positive_scores = np.maximum(scores[:, columns], _MIN_PROBABILITY)
    return _mask_scores(positive_scores, np.array([match is not None for match in matches]))


def _mask_scores(scores: Matrix, is_allowed: np.ndarray) -> Matrix:
    """Renormalize over the allowed classes. A row with none becomes NaN, which is an error."""
    masked_scores = scores * is_allowed
    with np.errstate(invalid="ignore"):
        return masked_scores / masked_scores.sum(axis=1, keepdims=True)


def _concatenate_predictions(parts: Sequence[Predictions]) -> Predictions:
    clips = [clip for part in parts for clip in part.clips]
    return Predictions(clips, parts[0].labels, np.concatenate([part.scores for part in parts]))
