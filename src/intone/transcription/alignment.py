"""Alignment of timed words and subtitle cues to speech segments."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from statistics import multimode
from typing import NamedTuple

import numpy as np

from intone.results import Span, Track

ALIGNMENT_TOLERANCE_SECONDS = 1.0  # typical error of ASR timestamps
# A track is a (channel, speaker) pair. A word goes to the track that its speaker overlaps most,
# unless another track is nearer by more than this.
_SPEAKER_TRACK_BONUS_SECONDS = 1.0
# Added to the overlap, a fraction of the speaker's words, if the transcript names that channel.
_SAME_CHANNEL_BONUS = 0.5
# Weight of non-speech time when a cue's duration is divided among its words. It is nonzero so
# that cumulative speech time stays invertible.
_NON_SPEECH_WEIGHT = 1e-4
# Bounds of the interpolation grid, beyond any timestamp.
_MIN_TIME_SECONDS = -1e6
_MAX_TIME_SECONDS = 1e9
_UNALIGNED = -1
_WORD_PATTERN = re.compile(r"\s*\S+")


class _Words(NamedTuple):
    texts: list[str]  # with any leading whitespace
    times: np.ndarray  # the midpoints, in seconds
    tracks: list[Track]  # the channels and speakers that the transcript states


def align_words[S: Span](
    segments: Sequence[S],
    cues: Sequence[Span],
    tolerance_seconds: float = ALIGNMENT_TOLERANCE_SECONDS,
) -> tuple[list[S], int]:
    """Assign each word of a transcript to the segment in which it was spoken.

    Args:
        segments: The speech segments.
        cues: Timed single words or multi-word cues. A cue's words are distributed over the speech
            inside it, in proportion to their character counts.
        tolerance_seconds: Maximum distance between a word and its segment.

    Returns:
        Copies of `segments` with `text` set, and the number of words that were not assigned. A
        segment with no speaker gets that of most of its words.
    """
    words = _split_cues(cues, segments)
    word_indices_by_segment = defaultdict(list)
    if segments and words.texts:
        segment_indices = _assign_segments(words, segments, tolerance_seconds)
        for word_index, segment_index in enumerate(segment_indices):
            if segment_index != _UNALIGNED:
                word_indices_by_segment[segment_index].append(word_index)

    aligned_segments = []
    for segment_index, segment in enumerate(segments):
        word_indices = word_indices_by_segment[segment_index]
        # Words keep their leading whitespace, so languages without spaces are joined correctly.
        text = " ".join("".join(words.texts[index] for index in word_indices).split())
        speakers = filter(None, (words.tracks[index][1] for index in word_indices))
        speaker = segment.speaker or next(iter(multimode(speakers)), None)
        aligned_segments.append(replace(segment, text=text, speaker=speaker))
    return aligned_segments, len(words.texts) - sum(map(len, word_indices_by_segment.values()))


def _split_cues(cues: Sequence[Span], segments: Sequence[Span]) -> _Words:
    """Split `cues` into words, and estimate the midpoint of each."""
    cues = sorted(cues, key=lambda cue: cue.start)
    texts_by_cue = [_WORD_PATTERN.findall((cue.text or "").rstrip()) for cue in cues]
    texts = list(chain.from_iterable(texts_by_cue))
    cue_indices = np.repeat(np.arange(len(cues)), [len(texts) for texts in texts_by_cue] or 0)
    lengths = np.array([len(text) for text in texts], int)
    cue_lengths = np.bincount(cue_indices, lengths, minlength=len(cues))
    cue_offsets = cue_lengths.cumsum() - cue_lengths
    fractions = (lengths.cumsum() - lengths / 2 - cue_offsets[cue_indices]) / cue_lengths[
        cue_indices
    ]

    times, speech_times = _compute_cumulative_speech_time(segments)
    starts = np.interp([cue.start for cue in cues], times, speech_times)[cue_indices]
    ends = np.interp([cue.end for cue in cues], times, speech_times)[cue_indices]
    midpoints = np.interp(starts + fractions * (ends - starts), speech_times, times)
    cue_tracks = [(cue.channel, cue.speaker) for cue in cues]
    return _Words(texts, midpoints, [cue_tracks[index] for index in cue_indices.tolist()])


def _compute_cumulative_speech_time(segments: Sequence[Span]) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted segment boundaries, and the seconds of speech before each."""
    starts = [(segment.start, 1) for segment in segments]
    ends = [(segment.end, -1) for segment in segments]
    boundaries = [(_MIN_TIME_SECONDS, 0), *sorted(starts + ends), (_MAX_TIME_SECONDS, 0)]
    times, count_changes = np.array(boundaries).T
    is_speech = count_changes.cumsum()[:-1] > 0
    weighted_durations = np.where(is_speech, 1, _NON_SPEECH_WEIGHT) * np.diff(times)
    return times, np.concatenate([[0], weighted_durations.cumsum()])


def _assign_segments(
    words: _Words, segments: Sequence[Span], tolerance_seconds: float
) -> list[int]:
    """Return the index of each word's segment, or _UNALIGNED."""
    # A source is a (channel, speaker) pair of the transcript, and a track is one of `segments`.
    source_indices_by_key: dict[Track, int] = {}
    source_indices = np.array(
        [source_indices_by_key.setdefault(key, len(source_indices_by_key)) for key in words.tracks]
    )
    sources = list(source_indices_by_key)
    source_channels = np.array(
        [-1 if channel is None else channel for channel, _ in sources], float
    )
    is_named = np.array([source != (None, None) for source in sources])

    def compute_source_means(is_inside: np.ndarray) -> np.ndarray:
        return np.bincount(source_indices, is_inside) / np.bincount(source_indices)

    best_scores = np.full(len(sources), -1.0)
    best_tracks = np.zeros(len(sources), int)
    is_inside_any = np.zeros(len(words.texts), bool)
    for track_index, (channel, _, distances) in enumerate(_iter_track_distances(words, segments)):
        is_inside_any |= distances == 0
        scores = compute_source_means(distances == 0)
        if channel is not None:
            scores += _SAME_CHANNEL_BONUS * (source_channels == channel)
        best_tracks[scores > best_scores] = track_index
        best_scores = np.maximum(scores, best_scores)

    costs = np.full(len(words.texts), np.inf)
    segment_indices = np.full(len(words.texts), _UNALIGNED)
    for track_index, (_, indices, distances) in enumerate(_iter_track_distances(words, segments)):
        has_bonus = (is_named & (best_tracks == track_index))[source_indices]
        track_costs = distances - _SPEAKER_TRACK_BONUS_SECONDS * has_bonus
        is_better = (distances <= tolerance_seconds) & (track_costs < costs)
        costs[is_better] = track_costs[is_better]
        segment_indices[is_better] = indices[is_better]

    if len({segment.channel for segment in segments} - {None}) == 1:
        # These sources are on a channel that was not scored.
        is_unscored = is_named & (compute_source_means(is_inside_any) < 0.5)
        segment_indices[is_unscored[source_indices]] = _UNALIGNED
    return segment_indices.tolist()


def _iter_track_distances(
    words: _Words, segments: Sequence[Span]
) -> Iterator[tuple[int | None, np.ndarray, np.ndarray]]:
    """Yield each track's channel and, for each word, its nearest segment's index and distance.

    Only one track's arrays exist at a time, so memory is independent of the number of tracks.
    """
    indices_by_track = defaultdict(list)
    for index, segment in sorted(enumerate(segments), key=lambda pair: pair[1].start):
        indices_by_track[segment.channel, segment.speaker].append(index)
    for (channel, _), indices in indices_by_track.items():
        track_segments = [segments[index] for index in indices]
        positions, distances = _find_nearest_segments(track_segments, words.times)
        yield channel, np.array(indices)[positions], distances


def _find_nearest_segments(
    segments: Sequence[Span], times: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return, for each time, the index of the nearest segment and the distance in seconds.

    `segments` must be sorted by start.
    """
    starts = np.array([segment.start for segment in segments])
    ends = np.array([segment.end for segment in segments])
    # User-supplied segments may overlap, so among those that have started, the candidate is the
    # one that ends last.
    is_running_max = ends == np.maximum.accumulate(ends)
    running_argmax = np.maximum.accumulate(np.where(is_running_max, np.arange(len(ends)), 0))
    started_counts = np.searchsorted(starts, times, "right")
    previous_indices = running_argmax[np.maximum(started_counts - 1, 0)]
    next_indices = np.minimum(started_counts, len(starts) - 1)
    candidates = np.stack([previous_indices, next_indices])
    distances = np.maximum(starts[candidates] - times, times - ends[candidates]).clip(0)
    return np.choose(distances.argmin(axis=0), candidates), distances.min(axis=0)
