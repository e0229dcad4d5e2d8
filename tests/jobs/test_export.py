import json
import os
import shutil
import subprocess
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

import intone
from helpers.audio import RATE, REPOSITORY_ROOT, SPEEDS, load_sentence, make_toy_clip, write_audio
from helpers.stored import STORED_DIRECTORY
from intone.models.onnx_runtime import open_session

pytestmark = pytest.mark.slow

MODEL_NAMES = ["fast", "default", "adapted", "aromi"]
SCORE_TOLERANCE = 0.05


@pytest.fixture(scope="module")
def exports(tmp_path_factory, recognizer):
    """The recognizer and the exported file of each of MODEL_NAMES."""
    directory = tmp_path_factory.mktemp("exports")
    for label in SPEEDS:
        for speaker in range(2):
            write_audio(
                directory / f"clips/{label}/{speaker}.wav", make_toy_clip(label, speaker, 0)
            )
    intone.adapt(directory / "clips", directory / "adapted", model=recognizer)
    recognizers = {
        "fast": intone.load("fast"),
        "default": recognizer,
        "adapted": intone.load(directory / "adapted"),
        "aromi": intone.load(STORED_DIRECTORY / "v1/aromi"),
    }
    for name, loaded in recognizers.items():
        intone.export(loaded, directory / f"{name}.onnx")
    return {name: (loaded, directory / f"{name}.onnx") for name, loaded in recognizers.items()}


@pytest.fixture(scope="module")
def example_directory(tmp_path_factory):
    """A copy of the browser example, with ONNX Runtime Web installed."""
    npm_path = shutil.which("npm")
    if not npm_path and not os.environ.get("CI"):
        pytest.skip("requires Node.js and npm")
    directory = tmp_path_factory.mktemp("browser")
    for name in ("index.html", "package.json"):
        shutil.copy(REPOSITORY_ROOT / "examples/browser" / name, directory)
    flags = ["--ignore-scripts", "--no-audit", "--no-fund", "--prefer-offline"]
    subprocess.run([npm_path, "install", *flags], cwd=directory, check=True)
    return directory


def make_noisy_clip():
    """Return a sentence with a second of low noise on each side, which `predict` does not score."""
    samples = np.pad(load_sentence(), RATE)
    return samples + np.random.default_rng(0).normal(0, 2e-3, len(samples)).astype(np.float32)


def run_exported_model(path, samples):
    session = open_session(path)
    arrays = session.run(None, {"waveform": samples[None]})
    names = [output.name for output in session.get_outputs()]
    return {name: array[0] for name, array in zip(names, arrays, strict=True)}


def assert_outputs_match(outputs, result):
    assert outputs["scores"] == pytest.approx([*result.scores.values()], abs=SCORE_TOLERANCE)
    ratings = outputs.get("ratings", [])
    assert ratings == pytest.approx([*result.ratings.values()], abs=SCORE_TOLERANCE)


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_export_gives_the_scores_of_predict(name, exports):
    recognizer, path = exports[name]
    outputs = run_exported_model(path, make_noisy_clip())
    assert_outputs_match(outputs, recognizer.predict(make_noisy_clip(), RATE))
    expected_embedding = recognizer.embed(make_noisy_clip(), RATE)
    error = np.linalg.norm(outputs["embedding"] - expected_embedding)
    assert error < 0.1 * np.linalg.norm(expected_embedding)


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_export_writes_a_valid_file_of_standard_operators(name, exports):
    import onnx

    recognizer, path = exports[name]
    model = onnx.load(path)
    onnx.checker.check_model(model)  # rejects an operator outside the imported opsets
    assert [opset.domain for opset in model.opset_import] == [""]
    assert [value.name for value in model.graph.input] == ["waveform"]
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    assert json.loads(metadata["labels"]) == recognizer.labels
    assert metadata["terms"] == recognizer.config.terms


@pytest.mark.network
def test_export_gives_the_scores_of_predict_in_onnxruntime_web(exports, example_directory):
    shutil.copy(REPOSITORY_ROOT / "tests/helpers/run_onnx.mjs", example_directory)
    make_noisy_clip().astype("<f4").tofile(example_directory / "waveform.f32")
    command = ["node", "run_onnx.mjs", "waveform.f32", *(path for _, path in exports.values())]
    all_outputs = json.loads(subprocess.check_output(command, cwd=example_directory))
    for outputs, (recognizer, _) in zip(all_outputs, exports.values(), strict=True):
        assert_outputs_match(outputs, recognizer.predict(make_noisy_clip(), RATE))


@pytest.mark.network
def test_browser_example_shows_the_scores(exports, example_directory, speech_file, phone_page):
    recognizer, path = exports["fast"]
    shutil.copy(path, example_directory / "model.onnx")
    handler = partial(SimpleHTTPRequestHandler, directory=example_directory)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        phone_page.goto(f"http://127.0.0.1:{server.server_port}/")
        phone_page.get_by_text("Ready").wait_for()
        server.shutdown()
    phone_page.locator("input").set_input_files(speech_file)
    lines = phone_page.get_by_text("neutral").inner_text().splitlines()
    scores = {label: float(score) for label, score in map(str.split, lines)}
    assert scores == pytest.approx(recognizer.predict(speech_file).scores, abs=SCORE_TOLERANCE)


@pytest.mark.parametrize("name", ["v1/nediyanchath", "v3/adapted", "v4/default"])
@pytest.mark.parametrize("sample_count", [100, 16_000, 400_001])
def test_export_without_vad_scores_any_length_as_one_segment(name, sample_count, tmp_path):
    from intone.inference.postprocessing import compute_probabilities
    from intone.inference.scoring import SegmentScorer
    from intone.models.scorers import open_scorer
    from intone.vad.utterance import Utterance

    recognizer = intone.load(STORED_DIRECTORY / name)
    intone.export(recognizer, tmp_path / "model.onnx", detect_speech=False)
    samples = np.resize(load_sentence()[4000:], sample_count)
    scorer = SegmentScorer(open_scorer(recognizer.directory, recognizer.config), recognizer.config)
    segment = scorer.score_unsplit(Utterance.from_samples(0, samples))
    expected = compute_probabilities(segment.outputs["logits"], segment.duration, recognizer.config)
    outputs = run_exported_model(tmp_path / "model.onnx", samples)
    assert outputs["scores"] == pytest.approx(expected, abs=1e-3)
    assert outputs["embedding"] == pytest.approx(segment.outputs["embedding"], abs=1e-2)


def test_export_detects_the_utterances_that_predict_does(tmp_path):
    recognizer = intone.load(STORED_DIRECTORY / "v4/default")
    assert recognizer.config.margin_seconds
    intone.export(recognizer, tmp_path / "model.onnx")
    rng = np.random.default_rng(0)
    for _ in range(12):
        parts = []
        for _ in range(rng.integers(1, 3)):
            words = load_sentence(rng.integers(2))[: rng.integers(RATE // 3, 3 * RATE // 2)]
            burst = rng.normal(0, 0.2, 2000)
            parts += [
                np.zeros(rng.integers(RATE // 2)),
                words,
                np.zeros(RATE),
                burst,
                np.zeros(RATE // 2),
            ]
        samples = np.concatenate(parts[: rng.integers(2, len(parts) + 1)], dtype=np.float32)
        samples += rng.normal(0, rng.choice([0, 3e-3]), len(samples))
        outputs = run_exported_model(tmp_path / "model.onnx", samples)
        expected_scores = recognizer.predict(samples, RATE).scores
        assert outputs["scores"] == pytest.approx([*expected_scores.values()], abs=1e-3)
        assert outputs["embedding"] == pytest.approx(recognizer.embed(samples, RATE), abs=1e-3)
    for samples in (np.zeros(1), np.zeros(RATE), rng.normal(0, 0.1, RATE)):
        scores = run_exported_model(tmp_path / "model.onnx", samples.astype(np.float32))["scores"]
        assert scores.sum() == pytest.approx(1, abs=1e-5)


def test_export_includes_priors_and_a_profile(tmp_path, run_cli):
    model_directory = STORED_DIRECTORY / "v2/default"
    profile_path = STORED_DIRECTORY / "v1/synthetic.profile"
    path = tmp_path / "model.onnx"
    options = ["--priors=neutral=0.1", "--speaker", profile_path, "--no-detect-speech"]
    assert run_cli("export", model_directory, "-o", path, *options).status == 0
    recognizer = intone.load(model_directory).adapted(profile_path, {"neutral": 0.1})
    samples = load_sentence()[:RATE]  # too short to be split at a change point
    event = list(recognizer.stream(RATE, detect_speech=False).run([samples]))[-1]
    scores = run_exported_model(path, samples)["scores"]
    assert scores == pytest.approx([*event.scores.values()], abs=1e-3)


@pytest.mark.parametrize(
    ("model", "output", "message"),
    [
        ("model", "mine.onnx", "not an unmodified Intone output"),
        ("model", "model/network.onnx --overwrite", "one of the inputs"),
        ("model", "model/model.json --overwrite", "ends in .onnx"),
        (STORED_DIRECTORY / "v1/gmm", "new.onnx", "not a gmm baseline"),
    ],
)
def test_export_rejects_an_invalid_call(model, output, message, tmp_path, monkeypatch, run_cli):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(STORED_DIRECTORY / "v4/default", "model")
    (tmp_path / "mine.onnx").write_text("mine")
    run = run_cli("export", model, "-o", *output.split())
    assert run.status == 2
    assert message in run.err
    assert (tmp_path / "mine.onnx").read_text() == "mine"
    intone.load("model")
