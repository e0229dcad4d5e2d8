"""Synthetic dialogues spliced from single-speaker clips, with reference speaker turns."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import cycle

import numpy as np
from numpy.random import Generator

from benchmarks.common.clips import group_by_speaker
from benchmarks.common.sampling import choose_item, sample_items, shuffle_items
from intone.audio import SAMPLE_RATE, Samples
from intone.augmentation import effects
from intone.corpora import Clip
from intone.results import Span

SPEECH_RMS = 0.05
MAX_GAP_SECONDS = 1.0
MAX_CLIPS_PER_EMOTION = 6
SNR_DB = 30
_NOISE_SAMPLE_COUNT = 2**17


@dataclass(frozen=True)
class Dialogue:
    """A recording and its reference speaker turns."""

    samples: Samples
    turns: list[Span]


def splice_turns(
    turns: Sequence[tuple[str, Samples]], rng: Generator, *, telephone: bool
) -> Dialogue:
    """Concatenate (speaker, speech) `turns` with random gaps, and add noise.

    All turns share one level and one channel, so that neither identifies a speaker.
    """
    waveforms = []
    spans = []
    end = 0
    for speaker, speech in turns:
        gap_samples = round(rng.uniform(0, MAX_GAP_SECONDS) * SAMPLE_RATE)
        waveforms.append(np.pad(SPEECH_RMS * speech / speech.std(), (gap_samples, 0)))
        start = end + gap_samples
        end = start + len(speech)
        spans.append(Span(start / SAMPLE_RATE, end / SAMPLE_RATE, speaker=speaker))
    noise = effects.generate_colored_noise(_NOISE_SAMPLE_COUNT, rng)
    samples = effects.add_noise(np.concatenate(waveforms), noise, SNR_DB, rng)
    if telephone:
        samples = effects.simulate_telephone(samples)
    return Dialogue(samples, spans)


def generate_dialogues(
    speech: dict[Clip, Samples], speaker_count: int, dialogue_count: int, turn_count: int
) -> Iterator[Dialogue]:
    """Yield dialogues of random speakers and emotions. Every second one is telephone audio."""
    clips_by_speaker = group_by_speaker(speech)
    rng = np.random.default_rng(speaker_count)
    for index in range(dialogue_count):
        speakers = sample_items(list(clips_by_speaker), speaker_count, rng)
        clip_iterators = {
            speaker: cycle(shuffle_items(clips_by_speaker[speaker], rng)) for speaker in speakers
        }
        turn_order = [speakers[0]]
        while len(turn_order) < turn_count:
            other_speakers = [speaker for speaker in speakers if speaker != turn_order[-1]]
            turn_order.append(choose_item(other_speakers or speakers, rng))
        turns = [(speaker, speech[next(clip_iterators[speaker])]) for speaker in turn_order]
        yield splice_turns(turns, rng, telephone=index % 2 == 1)


def generate_neutral_to_anger_monologues(
    speech: dict[Clip, Samples], count: int
) -> Iterator[Dialogue]:
    """Yield single-speaker recordings of up to six neutral clips, then up to six angry ones."""
    clips_by_speaker = group_by_speaker(speech)
    rng = np.random.default_rng(0)
    for index, speaker in zip(range(count), cycle(clips_by_speaker)):
        clips = []
        for label in ("neutral", "anger"):
            label_clips = [clip for clip in clips_by_speaker[speaker] if clip.label == label]
            clips += shuffle_items(label_clips, rng)[:MAX_CLIPS_PER_EMOTION]
        turns = [(speaker, speech[clip]) for clip in clips]
        yield splice_turns(turns, rng, telephone=index % 2 == 1)
