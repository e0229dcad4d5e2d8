from dataclasses import fields

import numpy as np
import pytest

import intone
from helpers.audio import (
    EXAMPLE_PATH,
    RATE,
    load_sentence,
    make_dialogue,
    make_silence,
    write_audio,
)
from helpers.stored import STORED_DIRECTORY
from intone.diarization.embeddings import SegmentWithEmbeddings, Subsegments
from intone.diarization.pipeline import diarize_segments
from intone.inference.postprocessing import ScoredSegment
from intone.results import Span


def compute_speaker_accuracy(segments, turns):
    """Return the fraction of the reference turns' duration that has the correct speaker."""
    correct_seconds = sum(
        max(0, min(segment.end, end) - max(segment.start, start))
        for segment in segments
        for start, end, speaker_index in turns
        if segment.speaker == f"speaker_{speaker_index + 1}"
    )
    return correct_seconds / sum(end - start for start, end, _ in turns)


@pytest.mark.slow
@pytest.mark.parametrize("num_speakers", [None, 2])
@pytest.mark.parametrize("gap_seconds", [0, 0.6])
def test_diarize_separates_two_speakers(gap_seconds, num_speakers, recognizer):
    samples, turns = make_dialogue(gap_seconds)
    result = recognizer.predict(samples, RATE, diarize=True, num_speakers=num_speakers)
    assert len(result.tracks()) == 2
    assert compute_speaker_accuracy(result.segments, turns) > 0.9


@pytest.mark.slow
@pytest.mark.parametrize("model", ["fast", "v1/nediyanchath", "v1/gmm", "v2/default"])
def test_diarize_works_with_any_emotion_model(model):
    samples, turns = make_dialogue(0, 2)
    recognizer = intone.load(STORED_DIRECTORY / model if "/" in model else model)
    result = recognizer.predict(samples, RATE, num_speakers=2)
    assert compute_speaker_accuracy(result.segments, turns) > 0.9


@pytest.mark.slow
def test_diarize_keeps_the_segments_and_scores_of_one_speaker(recognizer):
    expected_segments = recognizer.predict(EXAMPLE_PATH).segments
    segments = recognizer.predict(EXAMPLE_PATH, diarize=True).segments
    for segment, expected in zip(segments, expected_segments, strict=True):
        assert segment.speaker == "speaker_1"
        assert segment.start == expected.start
        assert segment.end == expected.end
        assert segment.scores == pytest.approx(expected.scores, abs=0.01)


@pytest.mark.slow
def test_diarize_gives_each_channel_a_speaker_even_for_one_voice(recognizer):
    first = load_sentence(0)
    second = load_sentence(1)
    left = np.r_[np.zeros_like(second), make_silence(1), first]
    right = np.r_[second, make_silence(1), np.zeros_like(first)]
    result = recognizer.predict(np.stack([left, right]), RATE, diarize=True)
    assert list(result.tracks()) == [(0, "speaker_1"), (1, "speaker_2")]


@pytest.mark.slow
def test_diarize_finds_a_third_speaker_on_the_channel_with_two(recognizer):
    dialogue, _ = make_dialogue(0.6, 2)
    monologue = np.r_[load_sentence(1), make_silence(1), load_sentence(0), make_silence(1)]
    left = np.r_[monologue, np.zeros_like(dialogue)]
    right = np.r_[np.zeros_like(monologue), dialogue]
    tracks = recognizer.predict(np.stack([left, right]), RATE, num_speakers=3).tracks()
    assert [channel for channel, _ in tracks] == [0, 1, 1]


@pytest.mark.slow
def test_diarize_fills_only_the_missing_speakers_of_user_segments(recognizer):
    samples, turns = make_dialogue(0.6, 2)
    spans = [Span(start, end) for start, end, _ in turns]
    spans[0] = Span(spans[0].start, spans[0].end, speaker="Ann")
    result = recognizer.predict(samples, RATE, segments=spans, num_speakers=2)
    speakers = [segment.speaker for segment in result.segments]
    assert speakers == ["Ann", "speaker_2", "speaker_1", "speaker_2"]


@pytest.mark.slow
def test_diarize_returns_no_speaker_embeddings(recognizer):
    """Speaker embeddings are personal data, and must not reach a cache or another process."""
    expected_outputs = recognizer.score(EXAMPLE_PATH).segments[0].outputs
    segments = recognizer.score(make_dialogue(0.6, 1)[0], RATE, diarize=True).segments
    assert {segment.speaker for segment in segments} == {"speaker_1", "speaker_2"}
    for segment in segments:
        assert type(segment) is ScoredSegment
        assert vars(segment).keys() == {field.name for field in fields(ScoredSegment)}
        assert segment.outputs.keys() == expected_outputs.keys()


@pytest.mark.slow
def test_diarize_segments_finds_six_speakers_in_hours_of_audio(recognizer):
    rng = np.random.default_rng(0)
    speaker_embeddings = rng.normal(size=(6, 96))
    true_speakers = rng.integers(6, size=4000)
    outputs = {"logits": np.zeros(7, np.float32)}
    turn_outputs = {"logits": np.zeros((3, 7))}
    segments = []
    for index, speaker in enumerate(true_speakers):
        embeddings = speaker_embeddings[speaker] + rng.normal(size=(2, 96))
        subsegments = Subsegments([0, 1, 2], embeddings)
        segments.append(
            SegmentWithEmbeddings(3 * index, 3 * index + 2, outputs, subsegments, turn_outputs)
        )
    speakers = [turn.speaker for turn in diarize_segments(segments, recognizer.config, None)]
    assert len(set(speakers)) == 6
    assert len(set(zip(speakers, true_speakers, strict=True))) == 6


def test_diarize_segments_follows_the_expected_count_only_on_weak_evidence(recognizer):
    def count_speakers(cosine, expected_count):
        embeddings = np.array([[1, 0], [cosine, np.sqrt(1 - cosine**2)]])
        outputs = {"logits": np.zeros(7, np.float32)}
        segments = [
            SegmentWithEmbeddings(
                3 * index, 3 * index + 2, outputs, Subsegments([0, 2], embeddings[[index % 2]]), {}
            )
            for index in range(6)
        ]
        turns = diarize_segments(segments, recognizer.config, None, expected_count)
        return len({turn.speaker for turn in turns})

    cosines = np.linspace(0.2, 0.99, 40)
    estimated = [count_speakers(cosine, None) for cosine in cosines]
    with_prior = [count_speakers(cosine, 2) for cosine in cosines]
    assert estimated == sorted(estimated, reverse=True)
    assert with_prior.count(2) > estimated.count(2) > 0
    assert with_prior[-1] == 1


@pytest.mark.slow
def test_rttm_output_names_every_recording_and_round_trips(tmp_path, run_cli):
    samples, _ = make_dialogue(0.6, 1)
    paths = [write_audio(tmp_path / directory / "my call.wav", samples) for directory in "ab"]
    rttm_path = tmp_path / "speakers.rttm"
    assert run_cli("predict", *paths, "--num-speakers=2", "-o", rttm_path).status == 0
    rows = [line.split() for line in rttm_path.read_text().splitlines()]
    assert {len(row) for row in rows} == {10}
    assert {(row[1], row[7]) for row in rows} == {
        (f"{directory}/my_call", f"speaker_{number}") for directory in "ab" for number in (1, 2)
    }
    records = run_cli("predict", *paths, "--segments", rttm_path, "-f", "jsonl").records
    speakers = [segment["speaker"] for record in records for segment in record["segments"]]
    assert speakers == [row[7] for row in rows]


@pytest.mark.parametrize(("speech_seconds", "track_count"), [(0, 0), (0.5, 1)])
def test_diarize_accepts_too_little_speech_for_num_speakers(
    speech_seconds, track_count, recognizer
):
    speech = load_sentence()[: int(speech_seconds * RATE)]
    samples = np.r_[make_silence(1), speech, make_silence(1)]
    assert len(recognizer.predict(samples, RATE, num_speakers=4).tracks()) == track_count


@pytest.mark.parametrize("num_speakers", [0, "two", 1000])
def test_diarize_rejects_an_invalid_num_speakers(num_speakers, recognizer):
    with pytest.raises(intone.UsageError, match="speakers"):
        recognizer.predict(EXAMPLE_PATH, num_speakers=num_speakers)


@pytest.mark.slow
def test_diarize_rejects_a_speaker_profile(recognizer):
    profile = recognizer.enroll(EXAMPLE_PATH)
    with pytest.raises(intone.UsageError, match="one speaker"):
        recognizer.predict(EXAMPLE_PATH, diarize=True, speaker=profile)
