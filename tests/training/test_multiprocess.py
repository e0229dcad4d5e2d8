"""Data-parallel training in two CPU processes, over loopback."""

import os
import socket
import subprocess
import sys

import pytest

import intone

# Runs `intone`, then reports how many Gloo threads remain; any of them can abort the exit.
THREAD_COUNTING_SCRIPT = """
import atexit, pathlib, sys
from intone.cli.main import main

@atexit.register
def report_thread_count():
    names = [path.read_text() for path in pathlib.Path("/proc/self/task").glob("*/comm")]
    sys.stderr.write(f"[{sum('gloo' in name for name in names)} threads left]")

main()
"""


@pytest.mark.slow
def test_two_processes_stay_synchronized_and_save_one_model(toy_table, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        free_port = listener.getsockname()[1]
    script_path = tmp_path / "count_threads.py"
    script_path.write_text(THREAD_COUNTING_SCRIPT)
    model_directory = tmp_path / "model"
    settings = {
        "encoder.layers": 1,
        "training.warmup_steps": 0,
        "training.max_steps": 30,
        "training.min_epoch_steps": 10,
        "training.keep": "ua",
        "training.schedule": "plateau",
    }
    command = [sys.executable, "-m", "accelerate.commands.launch", "--multi_gpu"]
    command += ["--num_processes=2", "--main_process_ip=127.0.0.1"]
    command += [f"--main_process_port={free_port}", script_path]
    command += ["train", toy_table, "--recipe=nediyanchath", "--folds=2", "--format=json"]
    command += [f"--out={model_directory}"]
    command += [f"--set={key}={value}" for key, value in settings.items()]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "CUDA_VISIBLE_DEVICES": ""}

    # After each epoch the processes compare their weights, and fail if they differ.
    process = subprocess.run(command, capture_output=True, text=True, env=environment)
    assert process.returncode == 0, process.stderr
    assert process.stderr.count("2 processes") == 1
    assert process.stderr.count("Saved the model") == 1
    assert process.stderr.count("[0 threads left]") == 2
    assert process.stdout.count('"macro_f1": [') == 1
    assert intone.evaluate(toy_table, model_directory).ua > 0.8
    assert not (model_directory / ".training").exists()
