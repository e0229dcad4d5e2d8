"""Input files and audio buffers for the speed and memory benchmarks."""

import wave
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import av
import numpy as np

from benchmarks.common.data import SIX_EMOTIONS, DataDirectory
from intone.audio import SAMPLE_RATE, Samples, normalize_level, read_audio
from intone.corpora import Clip
from intone.io.csv_output import format_csv

CHUNK_SECONDS = 0.02
_SAMPLE_WIDTH_BYTES = 2
_CHUNK_BYTES = round(CHUNK_SECONDS * SAMPLE_RATE) * _SAMPLE_WIDTH_BYTES
_PCM_AMPLITUDE = 16_000  # about -6 dBFS
_PAUSE_SAMPLES = SAMPLE_RATE // 2
_SECONDS_PER_ROW = 5
_SYNTHETIC_SPEAKER_COUNT = 11


@dataclass(frozen=True)
class Workload:
    """The same audio in the form that each interface takes.

    Attributes:
        audio_paths: The audio files.
        input_path: A command's input argument: the only audio file, or else `table_path`.
        table_path: A CSV file with labels and speakers.
    """

    audio_paths: list[Path]
    input_path: Path
    table_path: Path


def create_clip_workload(data: DataDirectory, directory: Path, clip_count: int) -> Workload:
    """Select `clip_count` evenly spaced Opus clips of nEMO, and write a table in `directory`."""
    corpus_clips = data.load_corpora("nemo", labels=SIX_EMOTIONS).clips
    indices = np.linspace(0, len(corpus_clips) - 1, clip_count).astype(int)
    clips = [corpus_clips[index] for index in indices]
    rows = ([clip.path.absolute(), clip.label, clip.speaker] for clip in clips)
    table_path = directory / f"{clip_count} clips.csv"
    table_path.write_text(format_csv(["path", "label", "speaker"], rows))
    input_path = table_path if clip_count > 1 else clips[0].path
    return Workload([clip.path for clip in clips], input_path, table_path)


def create_long_workload(data: DataDirectory, directory: Path, minutes: int) -> Workload:
    """Write FLEURS's read speech, looped, as one WAV file, and a table with synthetic labels."""
    clips = data.load_unlabeled_speech("fleurs").clips
    speech = np.concatenate([normalize_level(read_audio(clip.path)) for clip in clips])
    audio_path = directory / f"{minutes} minutes.wav"
    write_wav(audio_path, [np.resize(to_pcm(speech), minutes * 60 * SAMPLE_RATE)])

    rows = []
    for index, start in enumerate(range(0, 60 * minutes, _SECONDS_PER_ROW)):
        label = SIX_EMOTIONS[index % len(SIX_EMOTIONS)]
        speaker = index % _SYNTHETIC_SPEAKER_COUNT
        rows.append([audio_path, start, start + _SECONDS_PER_ROW, label, speaker])
    table_path = audio_path.with_suffix(".csv")
    table_path.write_text(format_csv(["path", "start", "end", "label", "speaker"], rows))
    return Workload([audio_path], audio_path, table_path)


def concatenate_with_pauses(clips: Iterable[Clip]) -> Samples:
    """Return the level-normalized audio of `clips`, each followed by 0.5 s of silence."""
    waveforms = (normalize_level(read_audio(clip.path)) for clip in clips)
    return np.concatenate([np.pad(samples, (0, _PAUSE_SAMPLES)) for samples in waveforms])


def write_wav(path: Path, pcm_blocks: Iterable[np.ndarray]) -> None:
    """Write consecutive blocks of 16-bit PCM as a 16 kHz mono WAV file."""
    with wave.open(str(path), "wb") as file:
        file.setnchannels(1)
        file.setsampwidth(_SAMPLE_WIDTH_BYTES)
        file.setframerate(SAMPLE_RATE)
        for pcm in pcm_blocks:
            file.writeframes(pcm.tobytes())


def convert_to_mp3(path: Path) -> Path:
    """Write a 44.1 kHz, 128 kbit/s stereo MP3 copy next to `path`, and return its path."""
    mp3_path = path.with_suffix(".mp3")
    with av.open(str(path), "r") as source, av.open(str(mp3_path), "w") as destination:
        stream = destination.add_stream("mp3", 44_100, layout="stereo", bit_rate=128_000)
        assert isinstance(stream, av.AudioStream)
        for frame in source.decode(audio=0):
            assert isinstance(frame, av.AudioFrame)
            destination.mux(stream.encode(frame))
        # The encoder is not flushed: with PyAV 19.2, flushing libmp3lame at these settings fails
        # with ENOMEM. That omits the last 1.4 s, which is negligible in a long recording.
    return mp3_path


def to_pcm(samples: np.ndarray) -> np.ndarray:
    """Convert float samples to 16-bit little-endian PCM, with headroom."""
    return (_PCM_AMPLITUDE * samples).astype("<i2")


def split_into_chunks(samples: Samples) -> list[bytes]:
    """Return `samples` as 16-bit PCM, in chunks of CHUNK_SECONDS."""
    pcm = to_pcm(samples).tobytes()
    return [pcm[offset : offset + _CHUNK_BYTES] for offset in range(0, len(pcm), _CHUNK_BYTES)]


def read_chunks(path: Path) -> list[bytes]:
    """Decode an audio file to 16-bit PCM, in chunks of CHUNK_SECONDS."""
    return split_into_chunks(read_audio(path))
