"""Synthetic audio for tests."""

from fractions import Fraction
from functools import cache
from itertools import cycle
from pathlib import Path

import av
import numpy as np

from intone.audio import normalize_level, read_audio
from intone.augmentation import effects
from intone.augmentation.voice import change_speed
from intone.features import prosody
from intone.vad.segmenter import find_utterances

REPOSITORY_ROOT = Path(__file__).parents[2]
EXAMPLE_PATH = REPOSITORY_ROOT / "examples" / "synthetic.flac"
RATE = 16_000
SPEEDS = {"slow": 0.8, "plain": 1.0, "fast": 1.3}  # the toy corpus's labels and speed factors

_LAYOUT_BY_CHANNEL_COUNT = {1: "mono", 2: "stereo", 6: "5.1", 8: "7.1"}


@cache
def load_sentence(index=0):
    """Return synthetic sentence 0 or 1 of the example file, with no surrounding silence."""
    utterance = find_utterances(read_audio(EXAMPLE_PATH))[index]
    return 0.5 * normalize_level(utterance.samples)


def make_silence(seconds):
    return np.zeros(round(seconds * RATE), np.float32)


def write_audio(path, samples, codec="pcm_s16le", rate=RATE, container=None, **container_options):
    """Resample 16 kHz `samples`, (samples,) or (channels, samples), to `rate` and encode them.

    The container format defaults to the suffix of `path`. Returns `path`.
    """
    samples = np.atleast_2d(samples).astype(np.float32)
    layout = _LAYOUT_BY_CHANNEL_COUNT[len(samples)]
    frame = av.AudioFrame.from_ndarray(samples.T.reshape(1, -1).copy(), "flt", layout)
    frame.sample_rate = RATE
    frame.pts = 0
    if container is None:
        extension = path.suffix[1:].lower()
        container = "mp4" if extension == "m4a" else extension
    path.parent.mkdir(parents=True, exist_ok=True)
    with (
        path.open("w+b") as file,
        av.open(file, "w", container, options=container_options) as output,
    ):
        stream = output.add_stream(codec, rate, layout=layout)
        output.mux(stream.encode(frame) + stream.encode(None))
    return path


def write_tracks(path, *tracks, codec="flac", sample_rate=RATE, with_video=False):
    """Write one audio stream per {start in seconds: samples} mapping. The last is the default."""
    with av.open(path, "w") as output:
        video = output.add_stream("mpeg4", 1, width=16, height=16) if with_video else None
        streams = [output.add_stream(codec, sample_rate, layout="mono") for _ in tracks]
        streams[-1].disposition = av.stream.Disposition.default.value
        if video:
            output.mux(video.encode(av.VideoFrame(16, 16)) + video.encode(None))
        for stream, track in zip(streams, tracks, strict=True):
            output.mux(encode_track(stream, track, sample_rate))
    return path


def encode_track(stream, samples_by_start, sample_rate):
    """Encode the clips contiguously, then shift each packet to its clip's start time."""
    clips = list(samples_by_start.values())
    frame = av.AudioFrame.from_ndarray(np.concatenate(clips)[None], "flt", "mono")
    frame.sample_rate = RATE
    frame.pts = 0
    frame.time_base = Fraction(1, RATE)
    contiguous_starts = np.cumsum([0, *map(len, clips[:-1])]) / RATE
    shifts_seconds = np.array(list(samples_by_start)) - contiguous_starts
    packets = stream.encode(frame) + stream.encode(None)
    for packet in packets:
        # An encoder's priming packets have negative timestamps, and belong to the first clip.
        seconds = max(packet.pts / sample_rate, 0)
        clip_index = np.searchsorted(contiguous_starts, seconds, "right") - 1
        packet.pts += round(shifts_seconds[clip_index] * sample_rate)
        packet.dts = packet.pts
    return packets


def write_sphere(path, samples):
    """Write 16 kHz mono `samples` as NIST SPHERE, for which FFmpeg has no muxer. Returns `path`."""
    header = (
        f"NIST_1A\n   1024\nsample_count -i {len(samples)}\nsample_n_bytes -i 2\n"
        f"channel_count -i 1\nsample_byte_format -s2 01\nsample_rate -i {RATE}\nend_head\n"
    )
    path.write_bytes(header.encode().ljust(1024) + (samples * 32767).astype("<i2").tobytes())
    return path


def make_toy_clip(label, speaker, take):
    """Return an excerpt whose speed depends on `label` and frequency response on `speaker`."""
    start = 2500 * take + 211 * speaker
    excerpt = change_speed(load_sentence()[start : start + 20_000], SPEEDS[label])[:15_000]
    equalized = effects.apply_random_equalizer(excerpt, np.random.default_rng(speaker), 2)
    return 0.5 * normalize_level(equalized)


def iter_chunks(samples, chunk_sizes):
    """Split `samples` along the last axis, cycling through `chunk_sizes`."""
    position = 0
    for chunk_size in cycle(chunk_sizes):
        if position >= samples.shape[-1]:
            return
        yield samples[..., position : position + chunk_size]
        position += chunk_size


def synthesize_vowel(pitch_hz):
    """Return 1 s of harmonics with one formant. `pitch_hz` is a scalar or one value per sample."""
    pitch_contour = np.broadcast_to(pitch_hz, RATE)
    phase = 2 * np.pi * np.cumsum(pitch_contour) / RATE
    waveform = np.zeros(RATE)
    for harmonic in range(1, int(7000 / pitch_contour.max())):
        attenuation = 1 + ((harmonic * pitch_contour.mean() - 900) / 400) ** 2
        waveform += np.sin(harmonic * phase) / attenuation
    return 0.5 * normalize_level(waveform.astype(np.float32))


def estimate_pitch(samples):
    """Return the median fundamental frequency in Hz."""
    return prosody.compute_measures([prosody.compute_contours(samples)])["pitch_hz"]


def make_dialogue(gap=0.6, rounds=3):
    """Alternate the example's voice and a lower-pitched one, `gap` seconds apart.

    Returns the samples, and (start, end, speaker index) for each of the 2 * `rounds` turns.
    """
    chunks = [make_silence(0.3)]
    turns = []
    for round_index in range(rounds):
        sentence = load_sentence(round_index % 2)
        for speaker_index, speech in enumerate([sentence, change_speed(sentence, 0.7)]):
            start = sum(map(len, chunks)) / RATE
            turns.append((start, start + len(speech) / RATE, speaker_index))
            chunks += [speech, make_silence(gap)]
    return np.concatenate(chunks), turns
