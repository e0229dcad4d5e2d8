"""`intone adapt`: fits a linear adapter, evaluates it on held-out clips, and saves the model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from intone.adaptation.active_learning import is_random_sample
from intone.adaptation.calibration import calibrate_adapted_model
from intone.adaptation.cross_validation import (
    TRAIN_ONLY_FOLD,
    assign_folds,
    compute_held_out_logits,
)
from intone.adaptation.examples import extract_examples
from intone.adaptation.ridge import (
    build_identity_adapter,
    compute_parent_scores,
    fit_adapter,
    match_parent_labels,
)
from intone.corpora import Clip, Corpus, CorpusInput, ReadOptions, load_corpus
from intone.corpora.audio_stats import AudioStats, read_audio_stats
from intone.corpora.speaker_overlap import EvaluationProtocol
from intone.errors import CorpusError
from intone.evaluation import Evaluation, Predictions, evaluate_predictions
from intone.evaluation.bootstrap import (
    MIN_RELIABLE_SPEAKERS,
    PairedDifference,
    compute_paired_differences,
)
from intone.evaluation.overlap import (
    describe_training_data,
    find_training_overlap,
    format_license_terms,
    record_training_hashes,
)
from intone.inference.postprocessing import compute_probabilities
from intone.models import ModelConfig, StagedModel
from intone.models.adapter import LinearAdapter, read_adapters, write_adapters
from intone.models.provenance import inherit_provenance
from intone.models.store import copy_weight_files, get_model_name, list_model_files
from intone.recognizer import Recognizer
from intone.utils.overwrite import OutputGuard

MAX_CLIPS = 10_000  # the kernel matrix grows quadratically
_MIN_RELIABLE_CLIPS = 20


@dataclass(frozen=True)
class AdaptationResult:
    """The scores of the parent and of the adapted model, on the same held-out clips.

    If those clips have only one class, there are no overall scores: "ua", "wa" and "macro_f1" are
    None, and `gain` is empty.

    Attributes:
        classes: Each class of the adapted model, with the parent's name for it or None if new.
        dropped: The parent's classes that the adapted model lacks.
        before: The parent's evaluation.
        after: The adapted model's evaluation.
        gain: Paired differences in "ua", "wa" and "macro_f1", with 95% confidence intervals.
        verdict: Says in words whether the difference in UA is significant.
    """

    classes: dict[str, str | None]
    dropped: list[str]
    before: Evaluation
    after: Evaluation
    gain: dict[str, PairedDifference]
    verdict: str

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON form that `intone adapt --format json` prints."""
        return {
            "classes": self.classes,
            "dropped": self.dropped,
            "before": self.before.to_dict(),
            "after": self.after.to_dict(),
            "gain": self.gain,
            "verdict": self.verdict,
        }


@dataclass(frozen=True)
class _FittedAdapter:
    """An adapter, with the held-out predictions that evaluate it."""

    adapter: LinearAdapter
    config: ModelConfig  # the parent's, with the adapter's labels and calibration
    training_clips: list[Clip]
    speech_clip_count: int
    protocol: EvaluationProtocol
    parent_predictions: Predictions
    adapted_predictions: Predictions


def adapt_model(
    data: CorpusInput,
    output_directory: Path,
    recognizer: Recognizer,
    read_options: ReadOptions,
    *,
    overwrite: bool = False,
) -> AdaptationResult:
    """Adapt a model to labeled clips, and save it as a self-contained model directory.

    Args:
        data: The labeled clips. The new model has exactly their classes.
        output_directory: The directory of the new model.
        recognizer: The parent model.
        read_options: How to read `data`.
        overwrite: Whether to replace a model in `output_directory`.

    Returns:
        The held-out scores before and after adaptation.

    Raises:
        UsageError: If the output would replace an input, or a model without `overwrite`.
        CorpusError: If `data` is unreadable, has more than MAX_CLIPS labeled clips, or has
            speech of fewer than two classes.
    """
    staged_model = StagedModel(output_directory, overwrite=overwrite)
    corpus = load_corpus(data, read_options)
    input_paths = [*corpus.input_paths, *list_model_files(recognizer.directory)]
    guard = OutputGuard(input_paths, overwrite=overwrite)
    for path in list_model_files(output_directory):
        guard.check_not_input(path)

    stats = read_audio_stats(_select_labeled_clips(corpus))
    fitted = _fit_and_cross_validate(recognizer, stats)
    notes = _collect_notes(corpus, stats, fitted.speech_clip_count, recognizer.directory)
    before, after, gain = _evaluate_adapter(fitted, notes)

    parent_name = get_model_name(recognizer.directory)
    config = replace(
        fitted.config,
        description=f"Adapted from {parent_name} with {len(fitted.training_clips)} clips.",
        terms=format_license_terms(corpus.sources),
        training_data=describe_training_data(corpus.sources, fitted.training_clips, stats),
        scores=[after.to_summary_dict()] if gain else [],
    )
    with staged_model.stage_files():
        _write_model(config, fitted.adapter, recognizer, staged_model.staging_directory)
        record_training_hashes(fitted.training_clips, stats, staged_model.staging_directory)
        inherit_provenance(staged_model.staging_directory, recognizer.directory)

    parent_labels = match_parent_labels(recognizer.config, config.labels)
    unreadable = {str(clip.path): cause for clip, cause in stats.unreadable.items()}
    return AdaptationResult(
        classes=dict(zip(config.labels, parent_labels, strict=True)),
        dropped=[label for label in recognizer.config.labels if label not in parent_labels],
        before=before,
        after=replace(after, unreadable=unreadable),
        gain=gain,
        verdict=_format_verdict(gain, after),
    )


def _select_labeled_clips(corpus: Corpus) -> list[Clip]:
    clips = [clip for clip in corpus.clips if clip.label]
    if len(clips) > MAX_CLIPS:
        raise CorpusError(
            f"adaptation supports up to {MAX_CLIPS} labeled clips, got {len(clips)}; "
            "use `intone train`"
        )
    _require_multiple_labels(clips)  # fail before any audio is decoded
    return clips


def _require_multiple_labels(clips: Sequence[Clip]) -> list[str]:
    """Return the sorted labels of `clips`; raise CorpusError if there are fewer than two."""
    labels = sorted({str(clip.label) for clip in clips})
    if len(labels) < 2:
        raise CorpusError(
            "adaptation requires speech clips of at least two classes, got "
            + (f"only {labels[0]!r}" if labels else "none")
        )
    return labels


def _fit_and_cross_validate(recognizer: Recognizer, stats: AudioStats) -> _FittedAdapter:
    parent = recognizer.config
    clips, examples = extract_examples(recognizer, stats.usable)
    labels = _require_multiple_labels(clips)
    targets = np.array([labels.index(str(clip.label)) for clip in clips])
    identity_adapter = build_identity_adapter(parent, labels, examples.features.shape[1])
    folds, protocol = assign_folds(clips, stats.duplicate_ids)
    held_out_logits = compute_held_out_logits(identity_adapter, examples, targets, folds)

    # The saved adapter never trains on a split column's test rows. After cross-validation, it
    # trains on all rows.
    is_train_only = folds == TRAIN_ONLY_FOLD
    train_indices = np.flatnonzero(is_train_only) if is_train_only.any() else np.arange(len(clips))
    adapter = fit_adapter(identity_adapter, examples[train_indices], targets[train_indices])
    config = calibrate_adapted_model(
        replace(parent, labels=labels), held_out_logits, clips, examples.speech_seconds
    )
    prior_logits = np.array(config.prior_logits or 0, np.float32)

    test_indices, protocol = _select_scored_rows(clips, folds, protocol)
    test_clips = [clips[index] for index in test_indices]
    corpus_names = " + ".join(dict.fromkeys(clip.corpus for clip in test_clips))
    parent_scores = compute_parent_scores(parent, labels, examples)
    adapted_scores = compute_probabilities(
        held_out_logits + prior_logits, examples.speech_seconds, config
    )
    return _FittedAdapter(
        adapter=replace(adapter, bias=adapter.bias + prior_logits),
        config=config,
        training_clips=[clips[index] for index in train_indices],
        speech_clip_count=len(clips),
        protocol=replace(protocol, method=(corpus_names, *protocol.method)),
        parent_predictions=Predictions(test_clips, labels, parent_scores[test_indices]),
        adapted_predictions=Predictions(test_clips, labels, adapted_scores[test_indices]),
    )


def _select_scored_rows(
    clips: Sequence[Clip], folds: np.ndarray, protocol: EvaluationProtocol
) -> tuple[list[int], EvaluationProtocol]:
    """Return the indices of the rows to score, and `protocol` with a qualifier that names them.

    They are the held-out random samples or, unless those have two classes, all held-out rows.
    """
    held_out_indices = np.flatnonzero(folds != TRAIN_ONLY_FOLD).tolist()
    random_indices = [index for index in held_out_indices if is_random_sample(clips[index].columns)]
    has_margin_samples = len(random_indices) < len(held_out_indices)
    if not random_indices:
        return held_out_indices, protocol.with_qualifiers("no randomly sampled rows")
    if len({clips[index].label for index in random_indices}) < 2 and has_margin_samples:
        qualifier = "all rows are scored, because the randomly sampled ones have one class"
        return held_out_indices, protocol.with_qualifiers(qualifier)
    if has_margin_samples:
        return random_indices, protocol.with_qualifiers("only randomly sampled rows are scored")
    return random_indices, protocol


def _evaluate_adapter(
    fitted: _FittedAdapter, notes: list[str]
) -> tuple[Evaluation, Evaluation, dict[str, PairedDifference]]:
    """Return the parent's evaluation, the adapted model's, and their paired differences."""
    tested_labels = {clip.label for clip in fitted.adapted_predictions.clips}
    if untested_labels := [label for label in fitted.config.labels if label not in tested_labels]:
        notes = [*notes, f"These classes have no scored clip: {', '.join(untested_labels)}"]
    before = evaluate_predictions(fitted.parent_predictions, fitted.protocol.to_text(), notes)
    after = evaluate_predictions(fitted.adapted_predictions, fitted.protocol.to_text(), notes)
    if len(tested_labels) < 2:  # a constant prediction would score 100%
        return _remove_overall_scores(before), _remove_overall_scores(after), {}
    gain = compute_paired_differences(fitted.adapted_predictions, fitted.parent_predictions)
    return before, after, gain


def _remove_overall_scores(evaluation: Evaluation) -> Evaluation:
    return replace(evaluation, ua=None, wa=None, macro_f1=None, intervals={}, interval_caveat=None)


def _write_model(
    config: ModelConfig, adapter: LinearAdapter, parent: Recognizer, directory: Path
) -> None:
    """Write the model with copies of the parent's weights, so it does not depend on the parent."""
    config = copy_weight_files(config, parent.directory, directory)
    adapters = [*read_adapters(parent.directory, parent.config), adapter]
    write_adapters(adapters, directory)
    replace(config, adapter_count=len(adapters)).write(directory)


def _collect_notes(
    corpus: Corpus, stats: AudioStats, speech_clip_count: int, parent_directory: Path
) -> list[str]:
    notes = list(corpus.notes)
    notes += [f"{clip.id} was excluded: {cause}" for clip, cause in stats.unreadable.items()]
    no_speech_count = len(stats.usable) + len(stats.silent) - speech_clip_count
    if no_speech_count:
        notes.append(f"{no_speech_count} clips with no speech were excluded from both scores")
    overlapping_clips = find_training_overlap(stats.usable_digests, parent_directory)[0]
    if overlapping_clips:
        notes.append(
            f"The parent model was trained on {len(overlapping_clips)} of these clips, so both "
            "scores are optimistic"
        )
    return notes


def _format_verdict(gain: dict[str, PairedDifference], after: Evaluation) -> str:
    if not gain:
        reason = f"all scored clips have one class, {next(iter(after.per_class))!r}"
    elif after.clips < _MIN_RELIABLE_CLIPS:
        reason = f"{after.clips} clips were scored, and the minimum is {_MIN_RELIABLE_CLIPS}"
    elif after.speakers and after.speakers < MIN_RELIABLE_SPEAKERS:
        reason = f"there are {after.speakers} speakers, and the minimum is {MIN_RELIABLE_SPEAKERS}"
    elif (paired_verdict := gain["ua"]["verdict"]) in ("better", "worse"):
        return f"The adapted model is {paired_verdict} than its parent on the held-out clips."
    else:
        reason = "the 95% confidence interval of the gain includes zero"
    return f"There is too little data to know whether adaptation helps: {reason}. Label more clips."
