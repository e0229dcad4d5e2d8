"""Fixtures and markers shared by the whole test suite."""

import gc
import json
import os
import re
import shutil
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import pytest
from hypothesis import Phase, settings

import intone
from helpers.audio import (
    REPOSITORY_ROOT,
    SPEEDS,
    load_sentence,
    make_silence,
    make_toy_clip,
    write_audio,
)
from intone.cli.main import main

PHONE_WIDTH_PIXELS = 360
LOCAL_URL_PATTERN = re.compile(r"(file|data|blob):|http://127\.0\.0\.1:")
# A test gets these markers if it uses the fixture, directly or through another fixture.
MARKERS_BY_FIXTURE = {
    "asr_model": ("slow", "network"),
    "browser": ("slow", "browser"),
    "data_directory": ("slow", "real_data"),
    "encoder_directory": ("slow",),
}

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=15,
    database=None,
    phases=[Phase.generate],
)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)  # before -m deselects tests
def pytest_collection_modifyitems(items):
    for item in items:
        for fixture_name in getattr(item, "fixturenames", ()):
            for marker in MARKERS_BY_FIXTURE.get(fixture_name, ()):
                item.add_marker(marker)


def pytest_collection_finish():
    # Every training run calls gc.collect(), which would traverse all imported libraries' objects.
    gc.freeze()


@pytest.fixture(scope="session")
def data_directory():
    """The directory of real corpora and noise, which is outside the repository."""
    directory = REPOSITORY_ROOT.parent / "shared"
    if not (directory / "corpora").is_dir():
        pytest.skip("requires the corpora in ../shared")
    return directory


@pytest.fixture(scope="session", autouse=True)
def isolated_cache(tmp_path_factory):
    """Points INTONE_CACHE at a temporary directory, and unsets Intone's other variables."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("INTONE_")]:
            patch.delenv(name)
        patch.setenv("INTONE_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def recognizer():
    """The default bundled model."""
    return intone.load()


@pytest.fixture
def speech_file(tmp_path):
    """A WAV file with one sentence."""
    return write_audio(tmp_path / "speech.wav", load_sentence())


@pytest.fixture(scope="session")
def toy_table(tmp_path_factory):
    """A label table of 6 speakers × 3 classes × 3 takes; the clips are in audio/<label>/."""
    directory = tmp_path_factory.mktemp("toy")
    lines = ["path,label,speaker,gender,session,tempo"]
    for speaker in range(6):
        gender = "m" if speaker % 2 else "f"
        for label, speed in SPEEDS.items():
            for take in range(3):
                relative_path = f"audio/{label}/s{speaker:02}_{take}.wav"
                write_audio(directory / relative_path, make_toy_clip(label, speaker, take))
                lines.append(f"{relative_path},{label},{speaker:02},{gender},{take},{speed}")
    table_path = directory / "labels.csv"
    table_path.write_text("\n".join(lines) + "\n")
    return table_path


@pytest.fixture(scope="session")
def encoder_directory(tmp_path_factory):
    """A directory with a tiny, randomly initialized checkpoint of each encoder family."""
    import torch
    import transformers as hf

    directory = tmp_path_factory.mktemp("encoders")
    torch.manual_seed(0)
    whisper_config = hf.WhisperConfig(
        d_model=32,
        init_std=0.1,
        encoder_layers=8,
        encoder_attention_heads=2,
        encoder_ffn_dim=64,
        decoder_layers=8,
        decoder_attention_heads=2,
        decoder_ffn_dim=64,
    )
    hf.WhisperModel(whisper_config).save_pretrained(directory / "whisper")
    dimensions = {
        "hidden_size": 32,
        "num_hidden_layers": 3,
        "num_attention_heads": 2,
        "intermediate_size": 64,
        "conv_dim": [16] * 7,
        "num_conv_pos_embedding_groups": 2,
    }
    hf.Wav2Vec2Model(hf.Wav2Vec2Config(**dimensions)).save_pretrained(directory / "wav2vec2")
    hf.HubertModel(hf.HubertConfig(**dimensions)).save_pretrained(directory / "hubert")
    hf.WavLMModel(hf.WavLMConfig(**dimensions)).save_pretrained(directory / "wavlm")
    return directory


@pytest.fixture(scope="session")
def small_settings(encoder_directory):
    """Overrides that make the default recipe train in seconds."""
    return {
        "encoder.name": str(encoder_directory / "whisper"),
        "encoder.blocks": "1,2",
        "encoder.projection": 16,
        "training.max_epochs": 2,
        "training.min_epoch_steps": 10,
    }


@pytest.fixture
def score_spy(monkeypatch):
    """Records the scored file names, and raises KeyboardInterrupt once at `interrupt_at`."""
    spy = SimpleNamespace(file_names=set(), interrupt_at=None)
    original_score = intone.Recognizer.score

    def score(recognizer, recording, **options):
        file_name = Path(recording.name or "").name
        if file_name == spy.interrupt_at:
            spy.interrupt_at = None
            raise KeyboardInterrupt
        spy.file_names.add(file_name)
        return original_score(recognizer, recording, **options)

    monkeypatch.setattr(intone.Recognizer, "score", score)
    return spy


@dataclass
class CliResult:
    """The exit status, standard output and standard error of one command."""

    status: int
    out: str
    err: str

    @property
    def records(self):
        """Standard output parsed as JSON Lines."""
        return [json.loads(line) for line in self.out.splitlines()]


@pytest.fixture
def run_cli(capfd):
    """A function that runs the `intone` command in this process and returns a CliResult."""

    def run_command(*arguments):
        capfd.readouterr()
        with pytest.raises(SystemExit) as exit_info:
            main([str(argument) for argument in arguments])
        captured = capfd.readouterr()
        return CliResult(exit_info.value.code, captured.out, captured.err)

    return run_command


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    """Headless Chromium, with a fake microphone that loops one sentence."""
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=60_000)
    executable_path = (
        shutil.which("chromium")
        or shutil.which("chromium-browser")
        or shutil.which("google-chrome")
    )
    if not executable_path and not os.environ.get("CI"):
        pytest.skip("requires Chromium on the PATH")
    samples = np.concatenate([make_silence(0.5), load_sentence(), make_silence(1.5)])
    microphone_path = tmp_path_factory.mktemp("microphone") / "speech.wav"
    write_audio(microphone_path, samples, rate=48_000)
    flags = [
        "--use-fake-ui-for-media-stream",
        "--use-fake-device-for-media-stream",
        f"--use-file-for-fake-audio-capture={microphone_path}",
    ]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable_path, args=flags)


@pytest.fixture
def phone_page(browser):
    """A page with a phone's viewport.

    The teardown fails on horizontal overflow, a script error, a Content Security Policy violation
    or a request to another host.
    """
    page = browser.new_page(viewport={"width": PHONE_WIDTH_PIXELS, "height": 700})
    violations = []

    def record_script_error(error):
        violations.append(error)

    def record_external_request(request):
        if not LOCAL_URL_PATTERN.match(request.url):
            violations.append(request.url)

    def record_policy_violation(message):
        if "Security Policy" in message.text:
            violations.append(message.text)

    page.on("pageerror", record_script_error)
    page.on("request", record_external_request)
    page.on("console", record_policy_violation)
    yield page
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE_WIDTH_PIXELS
    page.close()
    assert violations == []


@pytest.fixture(scope="session")
def asr_model(tmp_path_factory):
    """A directory with Whisper tiny, converted to faster-whisper's format."""
    from ctranslate2.converters import TransformersConverter
    from huggingface_hub import hf_hub_download

    try:
        hf_hub_download("openai/whisper-tiny", "config.json")
    except Exception:
        pytest.skip("requires openai/whisper-tiny from the Hugging Face hub")
    directory = tmp_path_factory.mktemp("asr") / "tiny"
    converter = TransformersConverter("openai/whisper-tiny", copy_files=["tokenizer.json"])
    converter.convert(str(directory), quantization="int8")
    return directory
