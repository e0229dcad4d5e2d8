"""Every interface takes the same path from audio to scores."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import intone
from helpers.audio import RATE, REPOSITORY_ROOT, load_sentence, make_silence, write_audio
from intone.audio import AudioArray, read_audio
from intone.cli.main import main
from intone.corpora import load_corpus
from intone.inference.pipeline import build_result, score_recording
from intone.inference.postprocessing import DecisionRule, LogitAdjustment
from intone.inference.scoring import SegmentScorer
from intone.jobs.evaluate import evaluate_model
from intone.models import ModelConfig
from intone.models.scorers import NetworkScorer
from intone.vad.utterance import Utterance


@pytest.fixture(scope="module")
def recording_path(tmp_path_factory):
    """2 s of dial tone, 2 s of noise, then speech, all over a low noise floor."""
    rng = np.random.default_rng(0)
    times = np.arange(2 * RATE) / RATE
    dial_tone = (np.sin(2 * np.pi * 350 * times) + np.sin(2 * np.pi * 440 * times)) / 5
    samples = np.concatenate(
        [
            dial_tone,
            rng.normal(0, 0.1, 2 * RATE),
            make_silence(0.5),
            load_sentence(0),
            make_silence(0.6),
            load_sentence(1),
            load_sentence(0)[3000:],
            make_silence(0.5),
        ]
    )
    samples += rng.normal(0, 3e-4, len(samples))
    return write_audio(tmp_path_factory.mktemp("pipeline") / "long.wav", samples)


@pytest.mark.slow
@settings(max_examples=6)
@given(
    start_tenths=st.integers(0, 100),
    duration_tenths=st.integers(3, 90),
    chunk_size=st.integers(160, 20_000),
)
@pytest.mark.parametrize("model", ["default", REPOSITORY_ROOT / "tests/stored/v2/default"])
def test_interfaces_give_same_scores_for_a_span(
    model, recording_path, start_tenths, duration_tenths, chunk_size
):
    recognizer = intone.load(model)
    directory = recording_path.parent
    start = start_tenths / 10
    end = (start_tenths + duration_tenths) / 10
    samples = read_audio(recording_path)[round(start * RATE) : round(end * RATE)]
    file_result = recognizer.predict(write_audio(directory / "part.wav", samples, "pcm_f32le"))
    expected = pytest.approx(file_result.scores, abs=1e-4)

    assert recognizer.predict(recording_path, segments=[(start, end)]).scores == expected

    table_path = directory / "rows.csv"
    table_path.write_text(f"path,start,end,label\nlong.wav,{start},{end},{recognizer.labels[0]}\n")
    with pytest.raises(SystemExit):
        main(["predict", str(table_path), "-m", str(model), "-o", str(directory / "rows.jsonl")])
    assert json.loads((directory / "rows.jsonl").read_text())["scores"] == expected

    chunks = np.array_split(samples, range(chunk_size, len(samples), chunk_size))
    stream_scores = [event.scores for event in recognizer.stream(RATE).run(chunks) if event.final]
    assert stream_scores == [segment.scores for segment in file_result.segments]

    _, predictions = evaluate_model(recognizer, load_corpus(table_path))
    label_scores = zip(recognizer.labels, predictions.scores[0].tolist(), strict=True)
    assert {label: score for label, score in label_scores if not np.isnan(score)} == expected


@pytest.mark.slow
def test_user_segments_without_speech_get_no_emotion(recording_path, recognizer, run_cli):
    result = recognizer.predict(recording_path, segments=[(0, 2), (2, 4), (4, 8)])
    assert [segment.start for segment in result.segments] == [4]
    assert "2 user-supplied segments contain no speech" in result.warnings[0]

    table_path = recording_path.with_name("noise.csv")
    table_path.write_text("path,start,end\nlong.wav,2,4\nlong.wav,4,8\nlong.wav,99,100\n")
    noise, speech, past_end = run_cli("predict", table_path, "-f", "jsonl").records
    assert noise["emotion"] is None
    assert noise["warnings"] == []
    assert speech["warnings"] == []
    assert speech["speech_seconds"] == pytest.approx(result.speech_seconds, abs=1e-3)
    assert "after the recording's end" in past_end["error"]


def test_user_segment_past_end_adds_warning(speech_file, recognizer):
    result = recognizer.predict(speech_file, segments=[(0, 2), (50, 60)])
    assert len(result.segments) == 1
    assert "starts at 50 s" in result.warnings[0]


@pytest.mark.slow
def test_summarise_applies_profile_and_priors_without_network(
    recording_path, recognizer, monkeypatch
):
    options = {"speaker": recognizer.enroll(recording_path), "priors": "neutral=0.3,anger=0.3"}
    expected = recognizer.predict(recording_path, **options)
    adapted_recognizer = recognizer.adapted(**options)
    scored = recognizer.score(recording_path)
    monkeypatch.delattr(NetworkScorer, "from_features")
    assert adapted_recognizer.summarise(scored) == expected
    assert recognizer.summarise(scored) != expected


@pytest.mark.slow
def test_plot_reuses_attention_of_scored_segments(recording_path, tmp_path, run_cli, monkeypatch):
    plotted_attention = []
    forward_calls = []
    original_forward = NetworkScorer.from_features

    def record_plot(_result, _recording, attention, *_):
        plotted_attention.extend(attention)

    def record_forward(*arguments):
        forward_calls.append(arguments)
        return original_forward(*arguments)

    monkeypatch.setattr("intone.reports.recording_plot.plot_recording", record_plot)
    monkeypatch.setattr(NetworkScorer, "from_features", record_forward)
    segments_path = tmp_path / "s.csv"
    segments_path.write_text("start,end\n5,6.5\n")
    run_cli("predict", recording_path, "--segments", segments_path, "--plot", tmp_path / "p.png")

    ((start, end, weights),) = plotted_attention
    assert 5 <= start < end <= 6.5
    assert len(weights) == pytest.approx(50 * (end - start), abs=2)
    assert len(forward_calls) == 2  # validation at load time, and the segment


def test_score_recording_accepts_custom_segmenter():
    class OneSecondSegmenter:
        def run(self, blocks):
            seconds = np.concatenate(list(blocks), axis=1).reshape(-1, RATE)
            for index, samples in enumerate(seconds):
                yield Utterance.from_samples(index * RATE, samples)

    def score_by_sign(samples, _spans):
        return {"logits": np.array([[samples.mean(), -samples.mean()]])}

    config = ModelConfig("", "", ["up", "down"], 10)
    recording = AudioArray(np.repeat([1.0, -1, 1], RATE))
    scorer = SegmentScorer(score_by_sign, config)
    scored = score_recording(recording, OneSecondSegmenter(), scorer, threads=1)
    result = build_result(scored, config, LogitAdjustment(), DecisionRule())
    assert [segment.start for segment in result.segments] == [0, 1, 2]
    assert [segment.emotion for segment in result.segments] == ["up", "down", "up"]
