"""Unlabeled speech (the [ordinary] recipe section), segmented and pseudo-labeled as neutral."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
from numpy.random import Generator

from intone.audio import SAMPLE_RATE, AudioFile, find_audio_files
from intone.audio.embedded import compute_audio_digest
from intone.corpora import Clip, Corpus, Source, Split, SplitPlan
from intone.corpora.readers.tables import read_corpus_table
from intone.errors import AudioError, RecipeError
from intone.features.vad import VAD_HOP_SAMPLES
from intone.io.inputs import is_table_input
from intone.labels import find_label
from intone.training.recipe import Recipe
from intone.utils.progress import show_progress
from intone.vad.multichannel import ChannelSegmenter
from intone.vad.segmenter import compute_log_energy
from intone.vad.utterance import Utterance

# Segment durations match those of typical labeled clips; otherwise duration would leak the label.
_SEGMENT_SECONDS_RANGE = (0.8, 6.0)
_MIN_SEGMENT_SECONDS = _SEGMENT_SECONDS_RANGE[0] / 2
# A boundary moves by up to this many VAD frames to an energy minimum, to fall between words.
_BOUNDARY_SEARCH_FRAMES = 10


def read_unlabeled_recordings(paths: Sequence[str]) -> Corpus:
    """List the unsegmented recordings in directories and tables, with one source for each path.

    Raises:
        RecipeError: If a path is neither a directory nor a table, or has no recordings.
    """
    clips: list[Clip] = []
    for path in map(Path, paths):
        recordings = _list_recordings(path)
        if not recordings:
            raise RecipeError(
                f"the unlabeled speech {path} is not a directory or table of recordings"
            )
        source_name = f"{path.resolve().name} (ordinary speech)"
        clips += [replace(clip, corpus=source_name, columns={}, votes={}) for clip in recordings]
    source_names = dict.fromkeys(clip.corpus for clip in clips)
    return Corpus(clips, [Source(name) for name in source_names])


def segment_unlabeled_speech(recordings: Corpus, recipe: Recipe, labels: Sequence[str]) -> Corpus:
    """Split unlabeled recordings into short clips, pseudo-labeled as `ordinary.label`.

    Args:
        recordings: The result of `read_unlabeled_recordings`.
        recipe: Provides the [ordinary] settings and `margin_seconds`.
        labels: The classes of the model.

    Returns:
        At most `ordinary.max_clips` clips for each source, distributed over its recordings, and a
        note for each unreadable recording.

    Raises:
        RecipeError: If `ordinary.label` is not in `labels`, or a source has no speech.
    """
    label = find_label(recipe.ordinary.label, labels)
    if label is None:
        raise RecipeError(
            f"ordinary.label is {recipe.ordinary.label!r}, but the classes are "
            f"{', '.join(labels)}; choose one with --set ordinary.label=CLASS"
        )
    clips = []
    notes = []
    for source in recordings.sources:
        source_recordings = [clip for clip in recordings.clips if clip.corpus == source.name]
        segments, source_notes = _segment_source(source.name, source_recordings, recipe)
        if not segments:
            raise RecipeError(f"no speech was detected in {source.name}")
        clips += [replace(segment, label=label, is_pseudo_labeled=True) for segment in segments]
        notes += source_notes
    return replace(recordings, clips=clips, notes=notes)


def add_unlabeled_clips(plan: SplitPlan, unlabeled_clips: Sequence[Clip]) -> SplitPlan:
    """Return `plan` with `unlabeled_clips` added to the training set of each split.

    A clip is omitted from a split if it shares a speaker or file content with that split's
    validation or test set.
    """
    paths = {clip.path for clip in (*unlabeled_clips, *plan.clips)}
    file_digests = {path: compute_audio_digest(path) for path in paths}

    def extend_training_set(split: Split) -> Split:
        held_out_clips = [*split.validation, *split.test]
        held_out_speakers = {clip.speaker for clip in held_out_clips} - {None}
        held_out_digests = {file_digests[clip.path] for clip in held_out_clips}
        disjoint_clips = [
            clip
            for clip in unlabeled_clips
            if clip.speaker not in held_out_speakers
            and file_digests[clip.path] not in held_out_digests
        ]
        return replace(split, train=[*split.train, *disjoint_clips])

    protocol = plan.protocol
    if any(clip.speaker is None for clip in unlabeled_clips):
        protocol = protocol.with_qualifiers(
            "the unlabeled speech has unknown speakers, who may be test speakers"
        )
    splits = [extend_training_set(split) for split in plan.splits]
    return replace(plan, protocol=protocol, splits=splits)


def _list_recordings(path: Path) -> Sequence[Clip]:
    if path.exists() and is_table_input(path):
        return read_corpus_table(path, {}, require_labels=False).clips
    if path.is_dir():
        return [Clip(audio_path.name, audio_path, "") for audio_path in find_audio_files(path)]
    return []


def _segment_source(
    source_name: str, recordings: Sequence[Clip], recipe: Recipe
) -> tuple[list[Clip], list[str]]:
    """Return the segments of one source, and a note for each unreadable recording."""
    rng = np.random.default_rng(0)
    segments: list[Clip] = []
    notes = []
    shuffled_recordings = [recordings[index] for index in rng.permutation(len(recordings)).tolist()]
    progress = show_progress(shuffled_recordings, f"Segmenting {source_name}")
    for processed_count, recording in enumerate(progress):
        remaining_segments = recipe.ordinary.max_clips - len(segments)
        quota = math.ceil(remaining_segments / (len(recordings) - processed_count))
        candidates = _segment_recording(recording, recipe.margin_seconds, rng)
        try:
            segments += islice(candidates, quota)
        except AudioError as error:
            notes.append(f"skipped an unlabeled recording: {error}")
    return segments, notes


def _segment_recording(recording: Clip, margin_seconds: float, rng: Generator) -> Iterator[Clip]:
    recording_start = recording.start or 0
    recording_end = recording.end or math.inf
    segmenter = ChannelSegmenter("mix" if recording.channel is None else recording.channel)
    for utterance in segmenter.run(AudioFile(recording.path).iter_blocks()):
        if utterance.start >= recording_end:
            return
        for segment in _split_utterance(utterance.add_margins(margin_seconds), rng):
            start = max(segment.start, recording_start)
            end = min(segment.end, recording_end)
            if end - start >= _MIN_SEGMENT_SECONDS:
                yield replace(recording, id=f"{recording.id}@{start:g}", start=start, end=end)


def _split_utterance(utterance: Utterance, rng: Generator) -> Iterator[Utterance]:
    """Split `utterance` at energy minima into segments of log-uniform duration."""
    log_energy = compute_log_energy(np.pad(utterance.samples, (0, VAD_HOP_SAMPLES)))
    min_log_frames, max_log_frames = np.log(
        np.array(_SEGMENT_SECONDS_RANGE) * SAMPLE_RATE / VAD_HOP_SAMPLES
    )
    start_frame = 0
    while True:
        target_frame = start_frame + round(np.exp(rng.uniform(min_log_frames, max_log_frames)))
        if target_frame >= len(log_energy) - 2 * _BOUNDARY_SEARCH_FRAMES:
            break
        search_start = target_frame - _BOUNDARY_SEARCH_FRAMES
        search_end = target_frame + _BOUNDARY_SEARCH_FRAMES
        end_frame = search_start + int(log_energy[search_start:search_end].argmin())
        yield utterance.slice_samples(start_frame * VAD_HOP_SAMPLES, end_frame * VAD_HOP_SAMPLES)
        start_frame = end_frame
    yield utterance.slice_samples(start_frame * VAD_HOP_SAMPLES, len(utterance.samples))
