"""`intone evaluate`: score saved models on labeled clips, through the prediction pipeline."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from intone.audio import Samples
from intone.corpora import Clip, Corpus, CorpusInput, ReadOptions, load_corpus
from intone.corpora.audio_stats import compute_digest64
from intone.corpora.decoding import read_clips
from intone.corpora.speaker_overlap import (
    EvaluationProtocol,
)
from intone.errors import AudioError, CorpusError, UsageError
from intone.evaluation.bootstrap import compute_paired_differences
from intone.evaluation.clip_selection import (
    match_model_labels,
    select_common_classes,
    select_held_out_clips,
)
from intone.evaluation.overlap import assess_training_overlap
from intone.evaluation.precision_recall import compute_threshold_tables
from intone.evaluation.predictions import Predictions
from intone.evaluation.reference_profiles import needs_references
from intone.evaluation.references import describe_conditioning
from intone.evaluation.results import Comparison, Evaluation
from intone.evaluation.scoring import check_columns, evaluate_predictions
from intone.evaluation.verdicts import find_verdict_caveat, withhold_verdicts
from intone.inference.priors import Priors, Thresholds
from intone.jobs.clip_scoring import assign_model_names, predict_decoded_clips
from intone.jobs.evaluate_reports import ReportWriter
from intone.recognizer import Recognizer
from intone.utils.overwrite import OutputGuard
from intone.utils.progress import show_progress
from intone.utils.validation import require_extra

if TYPE_CHECKING:
    from intone.augmentation.conditions import Conditions


def evaluate_models(
    data: CorpusInput,
    recognizers: Recognizer | Sequence[Recognizer],
    read_options: ReadOptions,
    *,
    shared_labels: bool = False,
    group_by: Sequence[str] = (),
    condition_names: Sequence[str] = (),
    noise_path: Path | None = None,
    priors: Priors | None = None,
    threshold: Thresholds | None = None,
    report_directory: Path | None = None,
    overwrite: bool = False,
    embed_audio: bool = False,
) -> Evaluation | Comparison:
    """Evaluate one model or compare several, and optionally write the reports.

    See `intone.evaluate` for the options and the exceptions.

    Returns:
        An `Evaluation` if `recognizers` is one recognizer, or a `Comparison` if it is a sequence.
    """
    conditions = _create_conditions(condition_names, noise_path)
    is_comparison = not isinstance(recognizers, Recognizer)
    if isinstance(recognizers, Recognizer):
        recognizers = [recognizers]
    models = assign_model_names(
        [recognizer.adapted(priors=priors, threshold=threshold) for recognizer in recognizers]
    )
    if shared_labels and any(recognizer.thresholds for recognizer in models.values()):
        raise UsageError(
            "threshold cannot be combined with shared_labels, which rescales the scores"
        )
    corpus = load_corpus(data, read_options)

    report_writer = None
    if report_directory is not None:
        guard = OutputGuard(corpus.input_paths, overwrite=overwrite)
        report_writer = ReportWriter(report_directory, guard, models, is_comparison, embed_audio)
    if is_comparison:
        corpus = select_common_classes(corpus, list(models.values()))

    evaluations = {}
    predictions = {}
    for name, recognizer in models.items():
        evaluations[name], predictions[name] = evaluate_model(
            recognizer, corpus, shared_labels=shared_labels, by=group_by, conditions=conditions
        )
    baseline, *other_names = models
    differences = {}
    for name in other_names:
        overlapping_names = [key for key in (baseline, name) if evaluations[key].training_overlap]
        differences[name] = withhold_verdicts(
            compute_paired_differences(predictions[name], predictions[baseline]),
            find_verdict_caveat(predictions[name].clips, overlapping_names),
        )
    comparison = Comparison(evaluations, differences)
    if report_writer is not None:
        report_writer.write_reports(comparison, predictions)
    return comparison if is_comparison else evaluations[baseline]


def _create_conditions(names: Sequence[str], noise_path: Path | None) -> Conditions | None:
    if not names and noise_path is None:
        return None
    with require_extra("train"):
        from intone.augmentation.conditions import Conditions
    return Conditions(names, noise_path)


def evaluate_model(
    recognizer: Recognizer,
    corpus: Corpus,
    *,
    shared_labels: bool = False,
    by: Sequence[str] = (),
    conditions: Conditions | None = None,
) -> tuple[Evaluation, Predictions]:
    """Score one model on the held-out clips of `corpus`. Unreadable clips are skipped.

    Args:
        recognizer: The model.
        corpus: The labeled clips.
        shared_labels: Whether to restrict predictions to the classes that occur in `corpus`.
        by: Additional columns to group scores by.
        conditions: Transforms to apply to each clip before it is scored.

    Raises:
        CorpusError: If a column of `by` is empty, or no clip is both readable and of a class or
            rating that the model has.
    """
    check_columns(corpus.clips, by)
    test_clips = select_held_out_clips(corpus.clips)
    clips, label_notes = match_model_labels(test_clips, recognizer)
    digests: dict[Clip, int] = {}
    decode_errors: dict[Clip, str] = {}

    def decode_readable_clips() -> Iterator[tuple[Clip, Samples]]:
        for clip, audio, _ in show_progress(read_clips(clips), "Scoring", len(clips)):
            if isinstance(audio, AudioError):
                decode_errors[clip] = audio.cause
            else:
                digests[clip] = compute_digest64(audio.tobytes())
                yield clip, audio

    predictions = predict_decoded_clips(recognizer, clips, decode_readable_clips(), conditions)
    if not digests:
        clip, cause = next(iter(decode_errors.items()))
        raise CorpusError(f"no clip could be read; {clip.path}: {cause}")
    if shared_labels:
        predictions = predictions.restrict_to_shared_labels()

    method = [" + ".join(dict.fromkeys(clip.corpus for clip in predictions.clips))]
    if len(test_clips) < len(corpus.clips):
        method.append("held-out rows of the split column")
    if conditions:
        method.append(conditions.description)
    if recognizer.logit_adjustment.log_priors:
        method.append("with user-supplied priors")
    if recognizer.thresholds:
        assignments = (f"{label}={value:g}" for label, value in recognizer.thresholds.items())
        method.append(f"with thresholds {', '.join(assignments)}")
    if predictions.labels and shared_labels:
        method.append(f"predictions restricted to the {len(predictions.labels)} shared classes")
    elif predictions.labels:
        method.append("predictions over all model classes")

    notes = [*corpus.notes, *label_notes]
    if needs_references(recognizer):
        clause, reference_notes = describe_conditioning([clips])
        method.append(clause)
        notes += reference_notes
    notes += _check_rating_ranges(predictions, recognizer.config.rating_range)
    overlap = assess_training_overlap(digests, recognizer.directory, recognizer.config)
    protocol = EvaluationProtocol(tuple(method), overlap.speaker_overlap, overlap.detail)
    evaluation = replace(
        evaluate_predictions(predictions, protocol.to_text(), [*notes, *overlap.notes], by),
        unreadable={str(clip.path): cause for clip, cause in decode_errors.items()},
        training_overlap=overlap.is_detected,
        # Rescaled scores are not those to which `predict` applies a threshold.
        precision_recall={} if shared_labels else compute_threshold_tables(predictions),
        **recognizer.model_info.to_json_fields(),
    )
    return evaluation, predictions


def _check_rating_ranges(predictions: Predictions, rating_range: Sequence[float]) -> list[str]:
    """Return a note for each rating that has true values outside the model's `rating_range`."""
    if not rating_range:
        return []
    minimum, maximum = rating_range
    notes = []
    for name in predictions.ratings:
        values = [clip.get_number(name) for clip in predictions.clips]
        if any(value < minimum or value > maximum for value in values):
            notes.append(
                f"The model predicts {name} from {minimum:g} to {maximum:g}, but the corpus uses "
                "another scale, so use the correlation instead of the CCC"
            )
    return notes
