"""Tests of the installed package: outside the checkout, and without the test dependencies."""

import json
import os
import shutil
import socket
import subprocess
import sys
import tomllib
import zipfile

import openpyxl
import pytest

import intone
from helpers.audio import EXAMPLE_PATH, REPOSITORY_ROOT, load_sentence, write_audio

pytestmark = [pytest.mark.slow, pytest.mark.network]

PROJECT = tomllib.loads((REPOSITORY_ROOT / "pyproject.toml").read_text())["project"]
PACKAGE_DIRECTORY = REPOSITORY_ROOT / "src/intone"
# Test-suite settings that a user's shell does not have.
EXCLUDED_VARIABLES = ("PYTHONPATH", "PYTHONDONTWRITEBYTECODE", "ORT_DISABLE_TELEMETRY")

# Prints the HTTP status of one request with a valid option and one with a misspelled option.
SERVER_SCRIPT = """
import sys
import threading
from pathlib import Path

import httpx

import intone
from intone.server.app import create_app
from intone.server.runner import Server, create_listener
from intone.server.settings import ServerSettings

settings = ServerSettings()
server = Server(create_app(intone.load("fast"), settings), settings.idle_seconds)
listener = create_listener("127.0.0.1", 0)
port = listener.getsockname()[1]
threading.Thread(target=server.run, args=([listener],)).start()
try:
    for option in ("channel", "chanel"):
        url = f"http://127.0.0.1:{port}/v1/predict?{option}=0"
        files = {"file": Path(sys.argv[1]).read_bytes()}
        print(httpx.post(url, files=files, trust_env=False, timeout=60).status_code)
finally:
    server.should_exit = True
"""

# Runs the CLI, and exits at the first socket operation in Python code.
SOCKET_AUDIT_SCRIPT = """
import sys

def reject_socket_event(event, arguments):
    if event.startswith("socket."):
        raise SystemExit(event)

sys.addaudithook(reject_socket_event)
from intone.cli.main import main
main()
"""


def run_process(*command, expected_status=0):
    """Run `command`, assert its exit status, and return the CompletedProcess."""
    variables = {
        name: value for name, value in os.environ.items() if name not in EXCLUDED_VARIABLES
    }
    process = subprocess.run(command, env=variables, capture_output=True, text=True)
    assert process.returncode == expected_status, process.stderr
    return process


def run_uv(*arguments):
    return run_process(sys.executable, "-m", "uv", *arguments)


class VirtualEnvironment:
    """A new virtual environment in `directory`, with `install_arguments` passed to uv."""

    def __init__(self, directory, *install_arguments):
        self.python = directory / "bin/python"
        run_uv("venv", "--python", sys.executable, directory)
        run_uv("pip", "install", "--python", self.python, *install_arguments)

    def run_intone(self, *arguments, **options):
        return run_process(self.python.with_name("intone"), *arguments, **options)


def write_latin1_tagged_wav(path):
    """Write a WAV file whose metadata is not valid UTF-8."""
    content = write_audio(path, load_sentence()).read_bytes()
    assert b"Lavf" in content
    path.write_bytes(content.replace(b"Lavf", b"caf\xe9", 1))
    return path


def write_path_workbook(workbook_path, audio_path):
    """Write an Excel table whose only row refers to `audio_path`, in the same directory."""
    workbook = openpyxl.Workbook()
    workbook.active.append(["path"])
    workbook.active.append([audio_path.name])
    workbook.save(workbook_path)
    return workbook_path


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    """Runs every command outside the checkout."""
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def wheel_path(tmp_path_factory):
    output_directory = tmp_path_factory.mktemp("wheel")
    options = ["--wheel", "--python", sys.executable, "--out-dir", output_directory]
    run_uv("build", *options, REPOSITORY_ROOT)
    return next(output_directory.glob("intone-*.whl"))


@pytest.fixture(scope="module")
def base_install(wheel_path, tmp_path_factory):
    """The wheel with no extras. The tests share it, so none may install anything into it."""
    return VirtualEnvironment(tmp_path_factory.mktemp("base"), wheel_path)


@pytest.fixture(scope="module", params=["highest", "lowest-direct"])
def bounds_install(request, wheel_path, tmp_path_factory):
    """The wheel and three extras, at the latest or at the minimum declared versions."""
    # uv selects the lower bounds of direct requirements only, so each one is passed explicitly.
    requirements = [*PROJECT["dependencies"], "httpx>=0.29"]
    for extra in ("annotate", "plot", "serve"):
        requirements += PROJECT["optional-dependencies"][extra]
    return VirtualEnvironment(
        tmp_path_factory.mktemp(request.param),
        wheel_path,
        *requirements,
        f"--resolution={request.param}",
        "--only-binary=av,numpy,onnxruntime",
    )


@pytest.mark.parametrize("directory", ["static", "recipes", "reports/templates", "bundled"])
def test_wheel_contains_data_files(directory, wheel_path):
    expected_names = {
        path.relative_to(PACKAGE_DIRECTORY.parent).as_posix()
        for path in (PACKAGE_DIRECTORY / directory).rglob("[!.]*")
        if path.is_file()
    }
    assert expected_names
    with zipfile.ZipFile(wheel_path) as wheel:
        assert expected_names <= set(wheel.namelist())


def test_wheel_version_matches_package_version(wheel_path):
    assert wheel_path.name.startswith(f"intone-{intone.__version__}-")


def test_predict_reads_inputs_at_dependency_bounds(bounds_install, tmp_path, recognizer):
    mp3_path = write_audio(tmp_path / "speech.mp3", load_sentence(), "mp3", 44_100)
    workbook_path = write_path_workbook(tmp_path / "inputs.xlsx", mp3_path)
    tagged_path = write_latin1_tagged_wav(tmp_path / "latin1.wav")
    process = bounds_install.run_intone(
        "predict", EXAMPLE_PATH, workbook_path, tagged_path, "--format=json"
    )
    example_record, workbook_record, tagged_record = json.loads(process.stdout)
    expected_scores = recognizer.predict(EXAMPLE_PATH).scores
    assert example_record["scores"] == pytest.approx(expected_scores, abs=0.02)
    assert workbook_record["emotion"]
    assert tagged_record["emotion"]


def test_predict_writes_outputs_at_dependency_bounds(bounds_install, tmp_path):
    bounds_install.run_intone("enroll", EXAMPLE_PATH, "-o", "profile")
    options = ["--speaker=profile", "--model=fast", "--output=a.TextGrid", "--plot=a.png"]
    bounds_install.run_intone("predict", EXAMPLE_PATH, *options)
    assert "IntervalTier" in (tmp_path / "a.TextGrid").read_text()
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")
    process = bounds_install.run_intone("predict", EXAMPLE_PATH, "-f", "elan", "-m", "commercial")
    assert "ANNOTATION_VALUE" in process.stdout


def test_help_renders_at_dependency_bounds(bounds_install):
    assert "--priors" in bounds_install.run_intone("predict", "--help").stdout


def test_server_responds_at_dependency_bounds(bounds_install):
    process = run_process(bounds_install.python, "-c", SERVER_SCRIPT, EXAMPLE_PATH)
    assert process.stdout.split() == ["200", "400"], process.stderr


def test_base_install_excludes_torch(base_install):
    process = run_process(base_install.python, "-c", "import torch", expected_status=1)
    assert "No module named 'torch'" in process.stderr


def test_predict_opens_no_socket(base_install, tmp_path, recognizer):
    command = [base_install.python, "-c", SOCKET_AUDIT_SCRIPT, "predict", EXAMPLE_PATH, "-fjsonl"]
    # The audit hook cannot detect the sockets of native libraries; strace can.
    strace_path = shutil.which("strace")
    trace_path = tmp_path / "strace.log"
    if strace_path:
        command = [strace_path, "-f", "-e", "trace=%network", "-o", trace_path, *command]
    process = run_process(*command)
    assert json.loads(process.stdout) == recognizer.predict(EXAMPLE_PATH).to_dict()
    if strace_path:
        assert "socket(" not in trace_path.read_text()


@pytest.mark.parametrize(
    ("command", "extra"),
    [
        ("serve --port=0", "serve"),
        ("predict AUDIO --transcribe", "words"),
        ("predict AUDIO -o a.parquet", "parquet"),
        ("label AUDIO -o a.csv --port=0", "serve"),
        ("stream --source=microphone", "mic"),
        ("predict AUDIO --plot=a.png", "plot"),
        ("predict AUDIO -f elan", "annotate"),
        ("train TABLE --out=model", "train"),
        ("compare TABLE --out=runs --recipe=gmm", "train"),
    ],
)
def test_command_names_missing_extra(command, extra, base_install, toy_table):
    paths_by_placeholder = {"AUDIO": EXAMPLE_PATH, "TABLE": toy_table}
    arguments = [paths_by_placeholder.get(argument, argument) for argument in command.split()]
    process = base_install.run_intone(*arguments, expected_status=2)
    assert f'".[{extra}]"' in process.stderr


def test_scheduler_option_names_missing_extra(base_install):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        option = f"--scheduler=tcp://127.0.0.1:{listener.getsockname()[1]}"
        process = base_install.run_intone("predict", EXAMPLE_PATH, option, expected_status=2)
    assert '".[cluster]"' in process.stderr


def test_adapt_requires_no_extra(base_install, toy_table, tmp_path):
    base_install.run_intone("adapt", toy_table, "-m", "fast", "-o", "model")
    assert (tmp_path / "model/model.json").is_file()


def test_inspect_requires_no_extra(base_install, toy_table):
    assert "No problems found" in base_install.run_intone("inspect", toy_table).stdout


def test_recipes_requires_no_extra(base_install):
    records = json.loads(base_install.run_intone("recipes", "-f", "json").stdout)
    expected_names = sorted(path.stem for path in PACKAGE_DIRECTORY.glob("recipes/*.toml"))
    assert "default" in expected_names
    assert [record["name"] for record in records] == expected_names


def test_enroll_requires_no_extra(base_install):
    base_install.run_intone("enroll", EXAMPLE_PATH, "-o", "profile")
    assert "neutral" in base_install.run_intone("predict", EXAMPLE_PATH, "--speaker=profile").stdout


def test_review_requires_no_extra(base_install):
    assert "speaker_1" in base_install.run_intone("review", EXAMPLE_PATH, "--out=review").stdout


def test_features_requires_no_extra(base_install):
    assert "pitch_hz" in base_install.run_intone("features", EXAMPLE_PATH).stdout


@pytest.mark.skipif(not (REPOSITORY_ROOT / ".git").exists(), reason="requires a git checkout")
def test_git_install_predicts(tmp_path):
    """Installs the last commit, and so detects a data file that is not committed."""
    environment = VirtualEnvironment(tmp_path / "venv", f"git+{REPOSITORY_ROOT.as_uri()}")
    process = environment.run_intone("predict", EXAMPLE_PATH, "-m", "commercial", "-f", "jsonl")
    assert json.loads(process.stdout)["emotion"]
