"""Per-clip audio statistics from one decoding pass: readability, duration and duplicates."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from intone.audio import SAMPLE_RATE, Samples, normalize_level
from intone.corpora.cache import ClipCache
from intone.corpora.corpus import Clip
from intone.corpora.decoding import read_clip, read_clips
from intone.errors import AudioError
from intone.utils.progress import show_progress

_SILENCE_PEAK_THRESHOLD = 1e-4  # -80 dBFS, or three quantization steps of 16-bit audio
_ENVELOPE_POINT_COUNT = 48
_MIN_ENVELOPE_HOP_LOG2 = 6
# Clips with a similar length and amplitude envelope are duplicate candidates, which waveform
# correlation then confirms. The length tolerance covers the padding that lossy codecs add.
_LENGTH_TOLERANCE_SAMPLES = SAMPLE_RATE // 10
_MIN_ENVELOPE_SIMILARITY = 0.995
_MIN_WAVEFORM_CORRELATION = 0.97
_MAX_COMPARED_SAMPLES = 10 * SAMPLE_RATE
_MAX_CANDIDATE_COUNT = 3
_MAX_NEIGHBOR_COUNT = 20_000

# The cache kinds and the dtype's layout are stored in users' caches.
_AUDIO_CACHE_KIND = "audio"
_SUMMARY_CACHE_KIND = "facts"
_SUMMARY_DTYPE = np.dtype(
    [
        ("samples", "i8"),
        ("peak", "f4"),
        ("digest", "u8"),
        ("damaged", "?"),
        ("contour", "f4", _ENVELOPE_POINT_COUNT),
    ]
)


@dataclass(frozen=True)
class AudioStats:
    """The result of decoding a corpus.

    Attributes:
        usable: The clips that are readable and not silent.
        unreadable: The error message of each clip that could not be decoded.
        silent: The clips whose peak is below -80 dBFS.
        damaged: The usable clips whose file was only partly decodable.
        durations: The duration of each readable clip, in seconds.
        digests: The 64-bit hash of each readable clip's samples.
        duplicates: Groups of usable clips that have the same audio.
    """

    usable: list[Clip]
    unreadable: dict[Clip, str]
    silent: list[Clip]
    damaged: list[Clip]
    durations: dict[Clip, float]
    digests: dict[Clip, int]
    duplicates: list[list[Clip]]

    @property
    def usable_digests(self) -> dict[Clip, int]:
        """`digests` for the usable clips only."""
        return {clip: self.digests[clip] for clip in self.usable}

    @property
    def duplicate_ids(self) -> dict[Clip, int]:
        """The index in `duplicates` of each clip that has a duplicate."""
        return {clip: index for index, group in enumerate(self.duplicates) for clip in group}


def read_audio_stats(clips: Sequence[Clip], *, keep_audio: bool = False) -> AudioStats:
    """Compute the audio statistics of a corpus, decoding only the clips that are not cached.

    Args:
        clips: The clips to analyze.
        keep_audio: Whether to also cache the decoded samples, for subsequent training.
    """
    cache = ClipCache()
    row_by_clip = {clip: row for row, clip in enumerate(clips)}
    summaries = np.zeros(len(clips), _SUMMARY_DTYPE)
    uncached_clips = []
    for clip in clips:
        cached_summary = cache.get(_SUMMARY_CACHE_KIND, clip)
        if cached_summary is None or (keep_audio and not cache.has(_AUDIO_CACHE_KIND, clip)):
            uncached_clips.append(clip)
        else:
            summaries[row_by_clip[clip]] = cached_summary

    unreadable = {}
    decoded_clips = show_progress(read_clips(uncached_clips), "Reading audio", len(uncached_clips))
    for clip, samples, warnings in decoded_clips:
        if isinstance(samples, AudioError):
            unreadable[clip] = samples.cause
            continue
        summary = _summarize_audio(samples, is_damaged=bool(warnings))
        summaries[row_by_clip[clip]] = summary
        cache.put(_SUMMARY_CACHE_KIND, clip, summary)
        if keep_audio:
            cache.put(_AUDIO_CACHE_KIND, clip, samples)

    summary_by_clip = {
        clip: summaries[row_by_clip[clip]] for clip in clips if clip not in unreadable
    }
    readable = [clip for clip in clips if clip not in unreadable]
    usable = [clip for clip in readable if summary_by_clip[clip]["peak"] >= _SILENCE_PEAK_THRESHOLD]
    silent = [clip for clip in readable if summary_by_clip[clip]["peak"] < _SILENCE_PEAK_THRESHOLD]
    usable_summaries = summaries[[row_by_clip[clip] for clip in usable]]
    return AudioStats(
        usable=usable,
        unreadable=unreadable,
        silent=silent,
        damaged=[clip for clip in usable if summary_by_clip[clip]["damaged"]],
        durations={clip: int(summary_by_clip[clip]["samples"]) / SAMPLE_RATE for clip in readable},
        digests={clip: int(summary_by_clip[clip]["digest"]) for clip in readable},
        duplicates=_find_duplicate_groups(usable, usable_summaries, cache),
    )


def load_cached_audio(clip: Clip, cache: ClipCache) -> Samples:
    """Return the samples of `clip` from `cache`, decoding and storing them on a miss.

    Raises:
        AudioError: If the clip cannot be decoded.
    """
    samples = cache.get(_AUDIO_CACHE_KIND, clip)
    if samples is None:
        samples = read_clip(clip)
        cache.put(_AUDIO_CACHE_KIND, clip, samples)
    return samples


def compute_digest64(content: bytes) -> int:
    """Return the 64-bit BLAKE2b hash of `content`. Saved models store these values."""
    return int.from_bytes(hashlib.blake2b(content, digest_size=8).digest())


def _summarize_audio(samples: Samples, *, is_damaged: bool) -> NDArray[np.void]:
    summary = np.zeros((), _SUMMARY_DTYPE)
    summary["samples"] = len(samples)
    summary["peak"] = np.abs(samples - samples.mean()).max()
    summary["digest"] = compute_digest64(samples.tobytes())
    summary["damaged"] = is_damaged
    summary["contour"] = _compute_envelope(samples)
    return summary


def _compute_envelope(samples: Samples) -> Samples:
    """Return the amplitude envelope with zero mean and unit norm, padded with zeros."""
    samples = normalize_level(samples)
    # A power-of-two hop keeps the frame boundaries fixed when a codec pads the clip.
    hop_log2 = int(np.ceil(np.log2(len(samples) / _ENVELOPE_POINT_COUNT)))
    hop_samples = 2 ** max(_MIN_ENVELOPE_HOP_LOG2, hop_log2)
    padded = np.pad(samples, (0, hop_samples * _ENVELOPE_POINT_COUNT - len(samples)))
    envelope = padded.reshape(-1, hop_samples).std(axis=1)
    full_frame_count = len(samples) // hop_samples
    envelope[full_frame_count:] = 0
    envelope[:full_frame_count] -= envelope[:full_frame_count].sum() / max(full_frame_count, 1)
    return envelope / max(float(np.linalg.norm(envelope)), 1e-9)


def _find_duplicate_groups(
    clips: Sequence[Clip], summaries: NDArray[np.void], cache: ClipCache
) -> list[list[Clip]]:
    """Group the clips that have the same audio, including after a gain change or transcoding."""
    length_order: list[int] = np.argsort(summaries["samples"], kind="stable").tolist()
    first_index_by_digest: dict[int, int] = {}
    for index in length_order:
        first_index_by_digest.setdefault(int(summaries["digest"][index]), index)
    candidates = _find_candidates(summaries, length_order, set(first_index_by_digest.values()))

    compared_clips: set[Clip] = set()
    for index, candidate_indices in candidates.items():
        if candidate_indices:
            compared_clips.add(clips[index])
            compared_clips.update(clips[candidate] for candidate in candidate_indices)
    # Prefetch in one call, so that a file with many clips is decoded once.
    uncached_clips = [clip for clip in compared_clips if not cache.has(_AUDIO_CACHE_KIND, clip)]
    for clip, samples, _ in read_clips(uncached_clips):
        if not isinstance(samples, AudioError):
            cache.put(_AUDIO_CACHE_KIND, clip, samples)

    group_id_by_index: dict[int, int] = {}
    for index in length_order:
        original_index = first_index_by_digest[int(summaries["digest"][index])]
        for candidate in candidates.get(index, ()):
            if _is_same_waveform(clips[index], clips[candidate], cache):
                original_index = candidate
                break
        group_id_by_index[index] = group_id_by_index.get(original_index, index)
    groups = defaultdict(list)
    for index, clip in enumerate(clips):
        groups[group_id_by_index[index]].append(clip)
    return [group for group in groups.values() if len(group) > 1]


def _find_candidates(
    summaries: NDArray[np.void], length_order: list[int], query_indices: set[int]
) -> dict[int, list[int]]:
    """For each query, return the preceding clips in `length_order` with the closest envelopes."""
    lengths = summaries["samples"][length_order]
    envelopes = summaries["contour"][length_order]
    candidates = {}
    for rank, index in enumerate(length_order):
        if index not in query_indices:
            continue
        first_rank = int(np.searchsorted(lengths, lengths[rank] - _LENGTH_TOLERANCE_SAMPLES))
        first_rank = max(first_rank, rank - _MAX_NEIGHBOR_COUNT)
        similarities = np.einsum("ij,j->i", envelopes[first_rank:rank], envelopes[rank])
        offsets = np.flatnonzero(similarities > _MIN_ENVELOPE_SIMILARITY)
        best_offsets = offsets[np.argsort(-similarities[offsets])[:_MAX_CANDIDATE_COUNT]]
        candidates[index] = [length_order[first_rank + offset] for offset in best_offsets]
    return candidates


def _is_same_waveform(first_clip: Clip, second_clip: Clip, cache: ClipCache) -> bool:
    first = normalize_level(load_cached_audio(first_clip, cache)[:_MAX_COMPARED_SAMPLES])
    second = normalize_level(load_cached_audio(second_clip, cache)[:_MAX_COMPARED_SAMPLES])
    length = min(len(first), len(second))
    threshold = _MIN_WAVEFORM_CORRELATION * np.linalg.norm(first) * np.linalg.norm(second)
    return bool(abs(first[:length] @ second[:length]) > threshold)
