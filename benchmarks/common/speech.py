"""Clip audio with the non-speech removed, for splicing into synthetic recordings."""

from collections.abc import Iterable

import numpy as np

from intone.audio import SAMPLE_RATE, Samples
from intone.corpora import Clip
from intone.corpora.audio_stats import load_cached_audio, read_audio_stats
from intone.corpora.cache import ClipCache
from intone.utils.parallel import get_default_thread_count, map_in_order
from intone.vad.segmenter import find_speech_spans

_MIN_SPEECH_SAMPLES = 0.75 * SAMPLE_RATE


def extract_speech(samples: Samples) -> Samples:
    """Return the concatenated speech spans of `samples`, which is empty if there are none."""
    spans = [samples[start:end] for start, end in find_speech_spans(samples)]
    return np.concatenate(spans) if spans else samples[:0]


def load_trimmed_speech(clips: Iterable[Clip]) -> dict[Clip, Samples]:
    """Return the concatenated speech spans of each clip that has over 0.75 s of speech."""
    usable_clips = read_audio_stats(list(clips), keep_audio=True).usable
    cache = ClipCache()

    def load_speech(clip: Clip) -> Samples:
        return extract_speech(load_cached_audio(clip, cache))

    waveforms = map_in_order(load_speech, usable_clips, get_default_thread_count())
    return {
        clip: samples
        for clip, samples in zip(usable_clips, waveforms, strict=True)
        if len(samples) > _MIN_SPEECH_SAMPLES
    }
