"""Runs the Dockerfile's commands without Docker."""

import json
import os
import re
import subprocess
import sys

import pytest

from helpers.audio import REPOSITORY_ROOT


def read_dockerfile_command(instruction):
    """Return the exec-form argument list of a Dockerfile instruction."""
    dockerfile = (REPOSITORY_ROOT / "Dockerfile").read_text()
    match = re.search(rf"^{instruction} [^[]*(\[.*\])$", dockerfile, re.MULTILINE)
    return json.loads(match[1])


def run_health_check(port):
    _, *arguments = read_dockerfile_command("HEALTHCHECK")
    environment = os.environ | {"INTONE_PORT": port}
    return subprocess.run(
        [sys.executable, *arguments], env=environment, capture_output=True
    ).returncode


@pytest.mark.slow
def test_health_check_passes_only_while_service_runs():
    entrypoint = read_dockerfile_command("ENTRYPOINT")
    command = [sys.executable, "-m", *entrypoint, "--host=127.0.0.1", "--port=0"]
    environment = os.environ | {"INTONE_TOKEN": "a long secret"}
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as process:
        try:
            port = re.search(r"127\.0\.0\.1:(\d+)", process.stderr.readline())[1]
            assert run_health_check(port) == 0
        finally:
            process.terminate()
    assert run_health_check(port) == 1


def test_entrypoint_requires_token(run_cli, monkeypatch):
    monkeypatch.delenv("INTONE_TOKEN", raising=False)
    dockerfile = (REPOSITORY_ROOT / "Dockerfile").read_text()
    for name, value in re.findall(r"(INTONE_\w+)=(\S+)", dockerfile):
        monkeypatch.setenv(name, value)
    _, *arguments = read_dockerfile_command("ENTRYPOINT")
    assert "requires a token" in run_cli(*arguments).err
