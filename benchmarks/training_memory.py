"""Measure `intone train`'s peak memory on synthetic corpora of 1 and 10 times CREMA-D's size."""

import tempfile
from pathlib import Path

import numpy as np

from benchmarks.common.results import save_results
from benchmarks.common.timing import INTONE_COMMAND, measure_process
from benchmarks.common.workloads import to_pcm, write_wav
from intone.audio import SAMPLE_RATE

CLIP_SECONDS = 0.2
CLIPS_PER_FILE = 3721  # half of CREMA-D
FILE_COUNTS = (2, 20)
CLASS_COUNT = 6
SPEAKER_COUNT = 91
ENVELOPE_STEPS_PER_CLIP = 20
# A smaller encoder and fewer steps shorten the run, and make any growth in memory more visible.
RECIPE_OVERRIDES = (
    "encoder.name=openai/whisper-tiny",
    "encoder.blocks=1,2",
    "training.max_steps=200",
)


def write_synthetic_corpus(directory: Path, file_count: int) -> Path:
    """Write WAV files of tones whose frequency depends on the class, and return their table."""
    rng = np.random.default_rng(0)
    clip_samples = round(CLIP_SECONDS * SAMPLE_RATE)
    rows = ["path,start,end,label,speaker"]
    for file_index in range(file_count):
        class_indices = rng.integers(CLASS_COUNT, size=CLIPS_PER_FILE)
        jitter = rng.uniform(0.9, 1.1, (CLIPS_PER_FILE, 1))
        frequencies_hz = 150 * 1.3 ** class_indices[:, None] * jitter
        tones = np.sin(2 * np.pi * frequencies_hz * np.arange(clip_samples) / SAMPLE_RATE)
        gains = rng.random((CLIPS_PER_FILE, ENVELOPE_STEPS_PER_CLIP))
        envelopes = np.repeat(gains, clip_samples // ENVELOPE_STEPS_PER_CLIP, axis=1)
        file_name = f"{file_index}.wav"
        write_wav(directory / file_name, [to_pcm(tones * envelopes)])
        for clip_index, class_index in enumerate(class_indices):
            start = clip_index * CLIP_SECONDS
            end = start + CLIP_SECONDS
            speaker = clip_index % SPEAKER_COUNT
            rows.append(f"{file_name},{start:.1f},{end:.1f},c{class_index},{speaker}")
    table_path = directory / "clips.csv"
    table_path.write_text("\n".join(rows))
    return table_path


def main() -> None:
    overrides = [f"--set={override}" for override in RECIPE_OVERRIDES]
    peak_mb_by_clip_count = {}
    for file_count in FILE_COUNTS:
        with tempfile.TemporaryDirectory() as directory:
            table_path = write_synthetic_corpus(Path(directory), file_count)
            arguments = ("train", table_path, "--out", Path(directory, "model"), "--folds=2")
            usage = measure_process(*INTONE_COMMAND, *arguments, *overrides, INTONE_CACHE=directory)
        peak_mb_by_clip_count[str(file_count * CLIPS_PER_FILE)] = usage["peak_mb"]
    save_results("training-memory", peak_mb_by_clip_count)


if __name__ == "__main__":
    main()
