"""The docs' examples run, their links resolve, and their generated parts are current."""

import inspect
import re
import shlex
import shutil
import tomllib
from functools import partial
from itertools import product

import numpy as np
import pytest
import typer

import intone
from benchmarks.tables import PAGE_PATHS, regenerate_tables, research
from helpers.audio import REPOSITORY_ROOT, SPEEDS, make_toy_clip, write_audio
from intone.cli.main import app
from tools import generate_api_reference

MARKDOWN_PATHS = [
    *PAGE_PATHS,
    REPOSITORY_ROOT / "CONTRIBUTING.md",
    REPOSITORY_ROOT / "CHANGELOG.md",
]
EXAMPLE_PATH = "examples/synthetic.flac"


def read_page(name):
    return (REPOSITORY_ROOT / name).read_text("utf-8")


def find_code_blocks(page_name, language):
    return re.findall(rf"^```{language}\n(.*?)^```", read_page(page_name), re.DOTALL | re.MULTILINE)


def read_architecture_section(title):
    _, _, text = read_page("docs/architecture.md").partition(f"\n## {title}\n")
    return text.partition("\n## ")[0]


def list_heading_anchors(path):
    """Return the anchors that GitHub generates for the headings in `path`."""
    headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.fixture
def run_python_example(monkeypatch):
    """A function that runs a page's Python block and returns the arguments of each `print`."""
    monkeypatch.chdir(REPOSITORY_ROOT)

    def run_example(page_name):
        [code] = find_code_blocks(page_name, "python")
        print_calls = []
        exec(code, {"print": lambda *values: print_calls.append(values)})
        return print_calls

    return run_example


@pytest.fixture(scope="module")
def example_result(recognizer):
    result = recognizer.predict(REPOSITORY_ROOT / EXAMPLE_PATH)
    assert result.emotion == "neutral"
    assert result.segments
    return result


def test_readme_command_output_is_current(run_cli, monkeypatch):
    monkeypatch.chdir(REPOSITORY_ROOT)
    [block] = find_code_blocks("README.md", "console")
    command, _, documented_output = block.partition("\n")
    result = run_cli(*shlex.split(command.removeprefix("$ tools/intone ")))
    assert result.status == 0

    # Int8 kernels differ between processors, which can change a score's last digit.
    score_pattern = re.compile(r" +(-?\d\.\d\d)\b")
    documented_scores = [float(score) for score in score_pattern.findall(documented_output)]
    actual_scores = [float(score) for score in score_pattern.findall(result.out)]
    assert actual_scores == pytest.approx(documented_scores, abs=0.025)
    assert score_pattern.sub("", result.out) == score_pattern.sub("", documented_output)


def test_readme_example_prints_the_prediction(run_python_example, example_result):
    [(emotion, scores, segments)] = run_python_example("README.md")
    assert emotion == example_result.emotion
    assert scores == example_result.scores
    assert segments == example_result.segments


def test_predicting_example_prints_results_and_a_failure(run_python_example, example_result):
    summary, *segments, success, failure = run_python_example("docs/predicting.md")
    assert summary[0] == example_result.emotion
    assert segments == [(s.start, s.end, s.emotion) for s in example_result.segments]
    assert success == (EXAMPLE_PATH, example_result.emotion)
    assert failure[0] == "missing.wav"
    assert "no such file" in failure[1].lower()


@pytest.mark.slow
def test_conversations_example_prints_speakers_and_a_ranking(run_python_example, example_result):
    *segments, (file, score, _) = run_python_example("docs/conversations.md")
    assert segments == [("speaker_1", s.start, s.emotion, None) for s in example_result.segments]
    assert file == EXAMPLE_PATH
    assert score < 0.25


@pytest.mark.slow
def test_streaming_example_prints_the_file_segments(run_python_example, example_result):
    *events, (last_events,) = run_python_example("docs/streaming.md")
    final_segments = [(start, end, emotion) for _, final, start, end, emotion in events if final]
    final_segments += [(event.start, event.end, event.emotion) for event in last_events]
    assert final_segments == [(s.start, s.end, s.emotion) for s in example_result.segments]


def test_adapting_example_prints_adjusted_scores(run_python_example, example_result):
    [(emotion, scores)] = run_python_example("docs/adapting.md")
    assert emotion == "neutral"
    assert scores != example_result.scores


def test_tutorial_commands_and_example_run(
    toy_table, encoder_directory, tmp_path, monkeypatch, run_cli
):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(toy_table.parent, "recordings")
    # A local directory with the checkpoint's name prevents the download.
    shutil.copytree(encoder_directory / "whisper", "openai/whisper-small")
    rows = ["path,label,speaker,gender"]
    for label in SPEEDS:
        write_audio(tmp_path / f"later/{label}.wav", make_toy_clip(label, 8, 1))
        rows.append(f"{label}.wav,{label},new,f")
    (tmp_path / "later/labels.csv").write_text("\n".join(rows))
    # The toy corpus needs far fewer steps than the default recipe runs.
    settings = {"training.max_epochs": 2, "training.min_epoch_steps": 20}

    outputs = {}
    for line in "".join(find_code_blocks("docs/tutorial.md", "sh")).splitlines():
        _, command, *arguments = shlex.split(line)
        if command == "label":  # interactive; toy_table replaces its output
            continue
        if command in ("train", "compare"):
            arguments += [f"--set={key}={value}" for key, value in settings.items()]
        result = run_cli(command, *arguments)
        assert result.status == 0, result.err
        outputs[command] = result.out
    assert "The adapted model is better" in outputs["adapt"]
    assert "5-fold cross-validation; speaker-independent" in outputs["train"]
    assert re.search(r"speaker overlap not verified.*\nUA +100", outputs["evaluate"])
    report_paths = re.findall(r"`([\w-]+/\w+\.html)`", read_page("docs/tutorial.md"))
    assert len(report_paths) == 3
    for path in report_paths:
        assert (tmp_path / path).is_file()

    monkeypatch.setattr("intone.api.train", partial(intone.train, settings=settings))
    [code] = find_code_blocks("docs/tutorial.md", "python")
    namespace = {}
    exec(code, namespace)
    assert namespace["scores"].ua > 0.9


def write_licensed_corpora(directory):
    """Write noise clips in the layouts of IEMOCAP and INTERFACE."""
    rng = np.random.default_rng(0)
    iemocap_labels = ("neu", "hap", "sad", "ang")
    interface_codes = "anst"
    for session, sex, take in product(range(1, 6), "FM", range(4)):
        samples = rng.normal(0, 0.1, 4000)
        dialog = f"Ses0{session}F_impro01"
        clip_id = f"{dialog}_{sex}00{take}"
        session_directory = directory / f"IEMOCAP_full_release/Session{session}"
        write_audio(session_directory / f"sentences/wav/{dialog}/{clip_id}.wav", samples)
        label_path = session_directory / f"dialog/EmoEvaluation/{dialog}.txt"
        label_path.parent.mkdir(parents=True, exist_ok=True)
        with label_path.open("a") as file:
            file.write(f"[0.1 - 2.0]\t{clip_id}\t{iemocap_labels[take]}\t[2.5, 2.5, 2.5]\n")

        speaker_directory = directory / "INTER1SP_01" / sex.lower()
        pcm_path = speaker_directory / f"sess{interface_codes[take]}001/{session}.l16"
        pcm_path.parent.mkdir(parents=True, exist_ok=True)
        pcm_path.write_bytes((samples * 32767).astype("<i2").tobytes())


@pytest.mark.slow
def test_research_commands_run_on_licensed_corpus_layouts(tmp_path, monkeypatch, run_cli):
    monkeypatch.chdir(tmp_path)
    write_licensed_corpora(tmp_path)
    small_options = [
        "--set=training.max_steps=1",
        "--set=encoder.channels=4",
        "--set=encoder.layers=1",
        "--set=baseline.components=2",
    ]
    commands = find_code_blocks("docs/research.md", "sh")
    assert len(commands) == 2
    for command in commands:
        _, *arguments = shlex.split(command.replace("\\\n", ""))
        result = run_cli(*arguments, *small_options)
        assert result.status == 0, result.err
        assert "relative error improvement" in result.out


def test_documented_commands_use_existing_options():
    commands = typer.main.get_command(app).commands
    pattern = re.compile(r"\bintone ([a-z]+) ([^`#|\n]*)")
    usages = [usage for path in PAGE_PATHS for usage in pattern.findall(read_page(path))]
    assert usages
    for name, arguments in usages:
        known_options = {option for parameter in commands[name].params for option in parameter.opts}
        assert set(re.findall(r"(?<![\w-])--?[a-z][\w-]*", arguments)) <= known_options, arguments


@pytest.mark.parametrize("path", PAGE_PATHS, ids=lambda path: path.name)
def test_generated_tables_are_current(path):
    text = path.read_text("utf-8")
    assert regenerate_tables(text) == text, "run python -m benchmarks.tables"


def test_api_reference_is_current():
    expected = generate_api_reference.render_reference()
    assert read_page("docs/api.md") == expected, "run python -m tools.generate_api_reference"


@pytest.mark.parametrize("path", MARKDOWN_PATHS, ids=lambda path: path.name)
def test_relative_links_resolve(path):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", read_page(path)):
        target_path = path.parent / target if target else path
        assert target_path.exists(), target
        if anchor:
            assert anchor in list_heading_anchors(target_path)


def test_architecture_modules_exist():
    section = read_architecture_section("Modules by feature")
    module_paths = re.findall(r"`([\w/]+(?:\.py|/))`", section)
    assert module_paths
    package_directory = REPOSITORY_ROOT / "src/intone"
    assert [path for path in module_paths if not (package_directory / path).exists()] == []


def test_architecture_layers_match_import_linter():
    contracts = tomllib.loads(read_page("pyproject.toml"))["tool"]["importlinter"]["contracts"]
    [layers] = [contract["layers"] for contract in contracts if contract["type"] == "layers"]
    cells = re.findall(r"^\| (`.*?`) \|", read_architecture_section("Layers"), re.MULTILINE)
    assert [cell.replace("`", "").replace(", ", " | ") for cell in cells] == layers


@pytest.mark.parametrize(
    ("systems", "seed_count", "interval", "expected_difference", "expected_verdict"),
    [
        (("new", "base"), 3, (0.01, 0.03), "+2.0 WA (+1.0 to +3.0)", "confirmed"),
        (("base", "new"), 3, (0.01, 0.03), "-2.0 WA (-3.0 to -1.0)", "refuted"),
        (("new", "base"), 3, (-0.01, 0.05), "+2.0 WA (-1.0 to +5.0)", "inconclusive"),
        (("new", "base"), 1, (0.01, 0.03), "+2.0 WA (+1.0 to +3.0)", "inconclusive"),
    ],
)
def test_verdict_depends_on_interval_and_seed_count(
    systems, seed_count, interval, expected_difference, expected_verdict, monkeypatch
):
    low, high = interval
    new_row = {"system": "new", "wa_gain": 0.02, "wa_gain_low": low, "wa_gain_high": high}
    tables = {
        "results": [{"system": "base"}, new_row],
        "runs": [{"seed": seed} for seed in range(seed_count)],
    }
    monkeypatch.setattr(research, "read_study_rows", lambda _, name="results": tables[name])
    monkeypatch.setattr(research, "CLAIMS", [research.Claim("claim", "nediyanchath", *systems)])
    _, (*_, difference, verdict) = research.build_verdict_rows()
    assert difference == expected_difference
    assert verdict == expected_verdict


@pytest.mark.parametrize("name", [name for name in intone.__all__ if not name.endswith("Error")])
def test_public_signature_is_inspectable(name):
    """Notebooks call inspect.signature, which evaluates every annotation."""
    value = getattr(intone, name)
    methods = [method for _, method in inspect.getmembers(value, inspect.isfunction)]
    for function in (value, *methods):
        assert inspect.signature(function).parameters
