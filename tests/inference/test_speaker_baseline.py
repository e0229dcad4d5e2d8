from dataclasses import replace

import numpy as np
import pytest

import intone
from helpers.audio import RATE, iter_chunks, load_sentence, make_silence, write_audio
from helpers.stored import STORED_DIRECTORY
from intone.audio import read_audio
from intone.inference import speaker_baseline
from intone.inference.pipeline import ScoredRecording, build_result
from intone.inference.postprocessing import DecisionRule, LogitAdjustment, ScoredSegment
from intone.inference.speaker_baseline import FULL_CORRECTION_SECONDS, MIN_SPEECH_SECONDS
from intone.models import ModelConfig

CONFIG = ModelConfig(
    "onnx",
    "whisper-80",
    ["anger", "neutral", "sadness"],
    window_seconds=10,
    neutral_logits=[-1.0, 2.0, -1.0],
    max_baseline_shift=1.0,
)
DEFAULT_ADJUSTMENT = LogitAdjustment()
DISABLED_ADJUSTMENT = LogitAdjustment(use_speaker_baseline=False)
LIVELY_LOGITS = [1.5, 1.0, -2.5]
ANGRY_LOGITS = [4.0, -1.0, -3.0]
SEGMENT_SECONDS = 5
WARM_UP_COUNT = round(FULL_CORRECTION_SECONDS / SEGMENT_SECONDS)


def make_segments(logit_rows, **span_fields):
    return [
        ScoredSegment(
            SEGMENT_SECONDS * index,
            SEGMENT_SECONDS * (index + 1),
            {"logits": np.array(logits, np.float32)},
            **span_fields,
        )
        for index, logits in enumerate(logit_rows)
    ]


def postprocess(segments, config=CONFIG, adjustment=DEFAULT_ADJUSTMENT):
    recording = ScoredRecording(None, segments[-1].end, segments, [], [])
    return build_result(recording, config, adjustment, DecisionRule()).segments


@pytest.fixture
def short_warm_up(monkeypatch):
    monkeypatch.setattr(speaker_baseline, "MIN_SPEECH_SECONDS", 1.0)
    monkeypatch.setattr(speaker_baseline, "FULL_CORRECTION_SECONDS", 4.0)


@pytest.fixture(scope="module")
def monologue():
    return np.concatenate([load_sentence(0), make_silence(1), load_sentence(1), make_silence(1)])


def test_baseline_makes_a_lively_speaker_neutral():
    segments = postprocess(make_segments([LIVELY_LOGITS] * (WARM_UP_COUNT + 1)))
    assert segments[0].emotion == "anger"
    assert segments[-1].emotion == "neutral"


def test_baseline_leaves_a_speaker_at_the_baseline_logits_unchanged():
    segments = make_segments([LIVELY_LOGITS] * (WARM_UP_COUNT + 1))
    config = replace(CONFIG, baseline_logits=LIVELY_LOGITS)
    assert postprocess(segments, config) == postprocess(segments, config, DISABLED_ADJUSTMENT)


def test_baseline_keeps_sustained_strong_anger():
    segments = postprocess(make_segments([ANGRY_LOGITS] * 3 * WARM_UP_COUNT))
    assert {segment.emotion for segment in segments} == {"anger"}


def test_baseline_does_not_change_a_short_recording():
    segments = make_segments([LIVELY_LOGITS] * int(MIN_SPEECH_SECONDS // SEGMENT_SECONDS + 1))
    assert postprocess(segments) == postprocess(segments, adjustment=DISABLED_ADJUSTMENT)


def test_baseline_ignores_later_speech():
    segments = make_segments(np.random.default_rng(0).normal(0, 2, (3 * WARM_UP_COUNT, 3)))
    prefix_length = 2 * WARM_UP_COUNT
    assert postprocess(segments)[:prefix_length] == postprocess(segments[:prefix_length])


@pytest.mark.parametrize("other_track", [{"channel": 1}, {"speaker": "other"}])
def test_baseline_is_separate_for_each_channel_and_speaker(other_track):
    *earlier_segments, last_segment = make_segments([LIVELY_LOGITS] * (WARM_UP_COUNT + 1))
    segments = postprocess([*earlier_segments, replace(last_segment, **other_track)])
    assert segments[-1].emotion == "anger"


@pytest.mark.parametrize(
    ("config", "adjustment"),
    [
        (CONFIG, DISABLED_ADJUSTMENT),
        (CONFIG, LogitAdjustment(speaker_bias=(0.1, 0.0, 0.0))),
        (replace(CONFIG, max_baseline_shift=0), DEFAULT_ADJUSTMENT),
    ],
    ids=["disabled", "profile", "unsupported model"],
)
def test_inactive_baseline_gives_equal_segments_equal_scores(config, adjustment):
    segments = postprocess(make_segments([LIVELY_LOGITS] * 2 * WARM_UP_COUNT), config, adjustment)
    assert segments[-1].scores == segments[0].scores


def test_models_of_earlier_formats_have_no_baseline():
    config_paths = list(STORED_DIRECTORY.glob("v[123]/*/model.json"))
    assert {ModelConfig.read(path.parent).max_baseline_shift for path in config_paths} == {0}


@pytest.mark.usefixtures("short_warm_up")
def test_stream_equals_file_with_a_baseline(recognizer, monologue):
    segments = recognizer.predict(monologue, RATE).segments
    uncorrected_segments = recognizer.predict(monologue, RATE, speaker_baseline=False).segments
    events = recognizer.stream(RATE).run(iter_chunks(monologue, [3000]))
    final_events = [event for event in events if event.final]
    assert segments[-1].scores != uncorrected_segments[-1].scores
    for event, segment in zip(final_events, segments, strict=True):
        assert event.scores == pytest.approx(segment.scores, abs=1e-5)


@pytest.mark.slow
@pytest.mark.usefixtures("short_warm_up")
def test_every_interface_can_disable_the_baseline(recognizer, monologue, run_cli, tmp_path):
    path = write_audio(tmp_path / "monologue.wav", monologue)
    expected = recognizer.predict(path, speaker_baseline=False).to_dict()["segments"]
    assert expected != recognizer.predict(path).to_dict()["segments"]

    (result,) = recognizer.predict_all([path], speaker_baseline=False)
    assert result.to_dict()["segments"] == expected
    (record,) = run_cli("predict", path, "--no-speaker-baseline", "-f", "jsonl").records
    assert record["segments"] == expected
    *_, event = recognizer.stream(RATE, speaker_baseline=False).run([read_audio(path)])
    assert event.to_dict()["scores"] == expected[-1]["scores"]
    review_scores = {
        intone.review(
            path,
            tmp_path / str(enabled),
            model=recognizer,
            speaker_baseline=enabled,
            num_speakers=1,
        )[0].score
        for enabled in (True, False)
    }
    assert len(review_scores) == 2
