"""Measure what adding one file to 1,000 scored ones costs with --incremental.

Each figure is the CPU time of a whole process, including its startup.
"""

import os
import resource
import shutil
import subprocess
import tempfile
from pathlib import Path

from benchmarks.common.data import DataDirectory, create_argument_parser
from benchmarks.common.timing import INTONE_COMMAND, save_timing_results
from benchmarks.common.workloads import create_clip_workload

FILE_COUNT = 1000
# The command, the model and the output's name.
JOBS = (
    ("predict", "default", "results.csv"),
    ("predict", "fast", "results.csv"),
    ("review", "default", "review"),
)


def measure_cpu_seconds(directory: Path, *arguments: str) -> float:
    """Run `intone` in `directory`, and return its user and system time."""
    environment = os.environ | {"INTONE_CACHE": str(directory / "cache")}
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(
        [*INTONE_COMMAND, *arguments],
        cwd=directory,
        env=environment,
        stdout=subprocess.DEVNULL,
        check=True,
    )
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def measure_job(data: DataDirectory, command: str, model: str, output: str) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        added_path, *paths = create_clip_workload(data, directory, FILE_COUNT + 1).audio_paths
        archive = directory / "calls"
        archive.mkdir()
        for path in paths:
            shutil.copy(path, archive)
        arguments = [command, "calls", "-m", model, "-o", output, "--incremental", "--threads=1"]
        first_seconds = measure_cpu_seconds(directory, *arguments)
        shutil.copy(added_path, archive)
        added_seconds = measure_cpu_seconds(directory, *arguments)
    return {
        "first_run_cpu_seconds": first_seconds,
        "added_file_cpu_seconds": added_seconds,
        "ratio": added_seconds / first_seconds,
    }


def main() -> None:
    data: DataDirectory = create_argument_parser(__doc__).parse_args().data
    jobs = {f"{job[0]}, {job[1]}": measure_job(data, *job) for job in JOBS}
    save_timing_results("incremental", {"file_count": FILE_COUNT, "jobs": jobs})


if __name__ == "__main__":
    main()
