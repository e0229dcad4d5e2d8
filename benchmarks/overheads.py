"""Time streaming, MP3 decoding and `evaluate`, relative to `predict` on the same audio."""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

import intone
from benchmarks.common.data import DataDirectory, create_argument_parser
from benchmarks.common.timing import save_timing_results, time_intone_command
from benchmarks.common.workloads import (
    convert_to_mp3,
    create_clip_workload,
    create_long_workload,
    read_chunks,
)
from intone.audio import SAMPLE_RATE

ROUND_COUNT = 3
MP3_MINUTES = 45
STREAM_MINUTES = 5
EVALUATION_CLIP_COUNT = 1000


def measure_time_ratio(
    time_variant: Callable[[], float], time_baseline: Callable[[], float]
) -> dict[str, float]:
    """Return the median and range of the ratio. Runs alternate, so drift affects both equally."""
    ratios = [time_variant() / time_baseline() for _ in range(ROUND_COUNT)]
    return {"median": median(ratios), "least": min(ratios), "most": max(ratios)}


def measure_cpu_seconds(function: Callable[[], object]) -> float:
    start_time = time.process_time()
    function()
    return time.process_time() - start_time


def measure_streaming_overhead(model_name: str, path: Path) -> dict[str, float]:
    recognizer = intone.load(model_name, threads=1)
    chunks = read_chunks(path)

    def time_stream() -> float:
        return measure_cpu_seconds(lambda: list(recognizer.stream(SAMPLE_RATE).run(chunks)))

    def time_predict() -> float:
        return measure_cpu_seconds(lambda: recognizer.predict(path))

    return measure_time_ratio(time_stream, time_predict)


def main() -> None:
    data: DataDirectory = create_argument_parser(__doc__).parse_args().data
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        stream_path = create_long_workload(data, directory, STREAM_MINUTES).input_path
        wav_path = create_long_workload(data, directory, MP3_MINUTES).input_path
        mp3_path = convert_to_mp3(wav_path)
        table_path = create_clip_workload(data, directory, EVALUATION_CLIP_COUNT).table_path
        ratios = {
            "stream, default": measure_streaming_overhead("default", stream_path),
            "stream, fast": measure_streaming_overhead("fast", stream_path),
            "mp3": measure_time_ratio(
                lambda: time_intone_command("predict", mp3_path),
                lambda: time_intone_command("predict", wav_path),
            ),
            "evaluate": measure_time_ratio(
                lambda: time_intone_command("evaluate", table_path),
                lambda: time_intone_command("predict", table_path),
            ),
        }
    save_timing_results("overheads", {"ratios": ratios})


if __name__ == "__main__":
    main()
