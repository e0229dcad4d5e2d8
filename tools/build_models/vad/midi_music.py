"""Random MIDI tunes on sampled instruments, which add timbres to the two music recordings.

Requires mido (pip install mido), and FluidSynth with a General MIDI SoundFont.
"""

import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import mido
import numpy as np
from numpy.random import Generator

from intone.audio import SAMPLE_RATE, Samples, read_audio

type TimedMessage = tuple[float, mido.Message]  # The time is in seconds.

_TUNE_SECONDS = 6
_TICKS_PER_SECOND = 960  # At MIDI's default tempo and resolution.
_DRUM_CHANNEL = 9
_REVERB_CONTROLLER = 91
# General MIDI's choir and voice programs, which are not valid non-speech examples.
_VOCAL_PROGRAMS = (52, 53, 54, 85, 91)
_INSTRUMENT_PROGRAMS = [program for program in range(120) if program not in _VOCAL_PROGRAMS]
_SCALE_SEMITONES = np.array(
    [12 * octave + semitone for octave in range(-3, 4) for semitone in (0, 2, 4, 5, 7, 9, 11)]
)


def render_random_tunes(sound_font: Path, tune_count: int) -> list[Samples]:
    """Render `tune_count` seeded random tunes with FluidSynth, and return the non-silent ones."""
    rng = np.random.default_rng(0)
    events: list[TimedMessage] = []
    for tune_index in range(tune_count):
        events.extend(_generate_tune(tune_index * _TUNE_SECONDS, rng))
    track = mido.MidiTrack()
    previous_tick = 0
    for seconds, message in sorted(events, key=lambda event: event[0]):
        tick = round(seconds * _TICKS_PER_SECOND)
        track.append(message.copy(time=tick - previous_tick))
        previous_tick = tick
    with tempfile.TemporaryDirectory() as directory:
        midi_path = Path(directory, "tunes.mid")
        audio_path = Path(directory, "tunes.wav")
        mido.MidiFile(tracks=[track]).save(midi_path)
        options = ["-niq", "-r", str(SAMPLE_RATE), "-F", audio_path]
        subprocess.run(["fluidsynth", *options, sound_font, midi_path], check=True)
        samples = read_audio(audio_path)[: tune_count * _TUNE_SECONDS * SAMPLE_RATE]
    return [tune for tune in np.array_split(samples, tune_count) if tune.std() > 1e-4]


def _generate_tune(start_seconds: float, rng: Generator) -> Iterator[TimedMessage]:
    """Yield the messages of one to three melodic parts and an optional drum part."""
    beat_seconds = rng.uniform(0.1, 0.45)
    tonic_note = int(rng.integers(54, 66))
    channels = list(range(rng.choice([1, 1, 2, 3])))
    if rng.random() < 0.3:
        channels.append(_DRUM_CHANNEL)
    for channel in channels:
        yield from _generate_part(channel, start_seconds, beat_seconds, tonic_note, rng)


def _generate_part(
    channel: int, start_seconds: float, beat_seconds: float, tonic_note: int, rng: Generator
) -> Iterator[TimedMessage]:
    """Yield the messages of one instrument: a random walk over the degrees of a major scale."""
    is_drums = channel == _DRUM_CHANNEL
    program = 0 if is_drums else int(rng.choice(_INSTRUMENT_PROGRAMS))
    yield start_seconds, mido.Message("program_change", channel=channel, program=program)
    reverb_message = mido.Message(
        "control_change", channel=channel, control=_REVERB_CONTROLLER, value=int(rng.integers(128))
    )
    yield start_seconds, reverb_message

    degree = rng.integers(10, 34)
    sustain_fraction = rng.uniform(0.3, 1)
    rest_probability = rng.uniform(0, 0.5)
    chord_degrees = [0, 2, 4][: rng.choice([1, 1, 1, 2, 3])]
    onset_seconds = start_seconds
    end_seconds = start_seconds + _TUNE_SECONDS - 0.3
    while onset_seconds < end_seconds:
        note_seconds = beat_seconds * rng.choice([0.5, 1, 1, 2, 4])
        degree = np.clip(degree + rng.choice([-3, -2, -1, -1, 0, 1, 1, 2, 3]), 6, 40)
        release_seconds = min(onset_seconds + sustain_fraction * note_seconds, end_seconds)
        if rng.random() > rest_probability:
            for chord_degree in chord_degrees:
                if is_drums:
                    note = int(rng.integers(35, 70))
                else:
                    note = int(tonic_note + _SCALE_SEMITONES[degree + chord_degree])
                velocity = int(rng.integers(50, 120))
                note_on = mido.Message("note_on", channel=channel, note=note, velocity=velocity)
                yield onset_seconds, note_on
                yield release_seconds, mido.Message("note_off", channel=channel, note=note)
        onset_seconds += note_seconds
