"""Measure the time and peak memory of `intone predict` on one hour and ten hours of speech."""

import tempfile
from itertools import repeat
from pathlib import Path

import numpy as np

from benchmarks.common.data import DataDirectory, create_argument_parser
from benchmarks.common.timing import INTONE_COMMAND, measure_process, save_timing_results
from benchmarks.common.workloads import concatenate_with_pauses, to_pcm, write_wav
from intone.audio import SAMPLE_RATE

SAMPLES_PER_HOUR = 3600 * SAMPLE_RATE
# The duration in hours, and the arguments that follow --model.
RUNS = ((1, "default"), (1, "default --diarize"), (10, "default --diarize"))


def main() -> None:
    data: DataDirectory = create_argument_parser(__doc__).parse_args().data
    speech = concatenate_with_pauses(data.load_corpora("emodb").clips)
    one_hour_pcm = np.resize(to_pcm(speech), SAMPLES_PER_HOUR)
    results = {}
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "long.wav")
        for hours, model_arguments in RUNS:
            write_wav(path, repeat(one_hour_pcm, hours))
            arguments = ("predict", path, "--format", "jsonl", "--model", *model_arguments.split())
            usage = measure_process(*INTONE_COMMAND, *arguments)
            results[f"{hours} h with {model_arguments}"] = usage
    save_timing_results("long-audio", {"files": results})


if __name__ == "__main__":
    main()
