"""Measurement of wall time and peak memory, and result files that record the hardware."""

import os
import platform
import re
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Generator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from benchmarks.common.results import save_results

INTONE_COMMAND = (sys.executable, "-m", "intone")
# A child's peak RSS starts at its parent's RSS, so commands are run from this small process.
_LAUNCHER_SCRIPT = (
    "import resource, subprocess, sys;"
    "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


def save_timing_results(name: str, results: dict) -> None:
    """Save `results` with a description of the CPU, under the key "machine"."""
    save_results(name, results | {"machine": describe_cpu()})


def describe_cpu() -> str:
    cpuinfo_path = Path("/proc/cpuinfo")
    cpuinfo = cpuinfo_path.read_text() if cpuinfo_path.exists() else ""
    match = re.search(r"model name\s*: (.*)", cpuinfo)
    model_name = match[1] if match else platform.processor()
    return f"{model_name}, {os.cpu_count()} cores"


def measure_process(
    *command: object, stdin: IO[bytes] | None = None, **environment: str
) -> dict[str, float]:
    """Run `command`, and return its wall time as "seconds" and its peak RSS as "peak_mb".

    The memory unit is correct only on Linux. `environment` adds environment variables.
    """
    arguments = [sys.executable, "-c", _LAUNCHER_SCRIPT, *map(str, command)]
    start_time = time.perf_counter()
    peak_kib = int(subprocess.check_output(arguments, stdin=stdin, env=os.environ | environment))
    return {"seconds": time.perf_counter() - start_time, "peak_mb": peak_kib * 1024 / 1e6}


def time_intone_command(*arguments: object) -> float:
    """Return the seconds that `intone` takes with `arguments` and an empty cache."""
    with tempfile.TemporaryDirectory() as cache_directory:
        usage = measure_process(*INTONE_COMMAND, *arguments, INTONE_CACHE=cache_directory)
    return usage["seconds"]


def time_call(function: Callable[[], object]) -> float:
    """Return the seconds that one call of `function` takes."""
    start_time = time.perf_counter()
    function()
    return time.perf_counter() - start_time


@contextmanager
def run_server(model_name: str) -> Generator[str]:
    """Run `intone serve` on a free loopback port, and yield its "host:port".

    Raises:
        RuntimeError: If the server's first message does not contain its address.
    """
    command = [*INTONE_COMMAND, "serve", "--port=0", "--model", model_name]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert process.stderr is not None
            first_line = process.stderr.readline()
            match = re.search(r"127\.0\.0\.1:\d+", first_line)
            if match is None:
                raise RuntimeError(f"expected an address from `intone serve`, got {first_line!r}")
            # The request log would otherwise fill the pipe and block the server.
            threading.Thread(target=process.stderr.read, daemon=True).start()
            yield match[0]
        finally:
            process.terminate()
