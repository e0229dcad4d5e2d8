"""End-to-end tests on real recordings. They are skipped without the data directory."""

from collections import Counter

import pytest

import intone
from benchmarks.common.data import CONVERSATIONS, TEST_MUSIC, TEST_NOISE
from benchmarks.common.results import load_results
from helpers.audio import write_audio
from intone.audio import SAMPLE_RATE, read_audio
from intone.augmentation.augmenter import load_noises
from intone.corpora import load_corpus
from intone.corpora.audio_stats import read_audio_stats
from intone.corpora.validation import find_corpus_problems
from intone.models import BUNDLED_MODELS

pytestmark = [pytest.mark.slow, pytest.mark.real_data]

START_TOLERANCE_SECONDS = 0.15
CREMA_D_FOLD_1_SPEAKERS = list(range(1001, 1092, 5))


def predict_matching_files(recognizer, directory, pattern):
    """Return the JSON record of each file that matches `pattern`; at least one must match."""
    paths = sorted(directory.glob(pattern))
    assert paths, f"no file matches {pattern!r} in {directory}"
    return [outcome.to_dict() for outcome in recognizer.predict_all(paths)]


@pytest.fixture(scope="module")
def invalid_input_directory(data_directory):
    return data_directory / "inputs/bad"


@pytest.fixture(scope="module")
def held_out_evaluation(data_directory):
    """The default model's evaluation on the CREMA-D speakers that it was not trained on."""
    corpus_directory = data_directory / "corpora/crema-d"
    return intone.evaluate(corpus_directory, where={"speaker": CREMA_D_FOLD_1_SPEAKERS})


@pytest.mark.parametrize("model", BUNDLED_MODELS)
def test_predict_is_independent_of_file_format(model, data_directory):
    recognizer = intone.load(model)
    expected = recognizer.predict(data_directory / "inputs/same/pcm16.wav")
    results = list(recognizer.predict_all(data_directory / "inputs/same"))
    assert len(results) > 1
    for result in results:
        assert result.emotion == expected.emotion, result.file
        assert result.warnings == [], result.file
        assert result.scores == pytest.approx(expected.scores, abs=0.1), result.file


@pytest.mark.parametrize("model", BUNDLED_MODELS)
def test_predict_scores_narrowband_audio(model, data_directory):
    results = list(intone.load(model).predict_all(data_directory / "inputs/narrow"))
    assert results
    for result in results:
        assert result.emotion, result.file


@pytest.mark.parametrize("pattern", ["silence*", "noise*", "tone*", "10ms*"])
def test_predict_returns_no_emotion_without_speech(pattern, invalid_input_directory, recognizer):
    for record in predict_matching_files(recognizer, invalid_input_directory, pattern):
        assert record["emotion"] is None, record["file"]


@pytest.mark.parametrize(
    "pattern", ["empty*", "text*", "nan*", "video_no*", "playlist*", "ffconcat*", "header_only*"]
)
def test_predict_rejects_invalid_file(pattern, invalid_input_directory, recognizer):
    for record in predict_matching_files(recognizer, invalid_input_directory, pattern):
        assert record.get("error"), record["file"]


@pytest.mark.parametrize("pattern", ["truncated*", "damaged*"])
def test_predict_reports_corrupt_file(pattern, invalid_input_directory, recognizer):
    for record in predict_matching_files(recognizer, invalid_input_directory, pattern):
        assert record.get("error") or record["warnings"], record["file"]


def test_predict_decodes_past_sample_rate_change(invalid_input_directory, recognizer):
    assert recognizer.predict(invalid_input_directory / "rate_change.mp3").duration > 3.7


@pytest.mark.parametrize(
    ("corpus_name", "clip_count", "speaker_count", "class_count"),
    [
        ("emodb", 535, 10, 7),
        ("crema-d", 7442, 91, 6),
        ("mesd", 862, 3, 6),
        ("jl-corpus", 1920, 4, 8),
        ("ravdess", 1440, 24, 8),
        ("nemo", 4481, 9, 6),
    ],
)
def test_load_corpus_reads_all_clips(
    corpus_name, clip_count, speaker_count, class_count, data_directory
):
    clips = load_corpus(data_directory / "corpora" / corpus_name).clips
    assert Counter(clip.corpus for clip in clips) == {corpus_name: clip_count}
    assert len({clip.speaker for clip in clips}) == speaker_count
    assert len({clip.label for clip in clips}) == class_count
    assert all(clip.get_value("gender") for clip in clips)
    has_votes = corpus_name == "crema-d"
    assert all(bool(clip.votes) == has_votes for clip in clips)


def test_find_corpus_problems_detects_known_defects(data_directory):
    corpus_names = ("crema-d", "jl-corpus", "ravdess")
    corpus = load_corpus([data_directory / "corpora" / name for name in corpus_names])
    id_prefixes = ("1006", "1013", "1017", "1076", "female1_excited", "03-01-03")
    stats = read_audio_stats([clip for clip in corpus.clips if clip.id.startswith(id_prefixes)])
    items_by_kind = {
        finding.kind: " ".join(finding.items) for finding in find_corpus_problems(stats)
    }
    assert items_by_kind["silent"] == "1076_MTI_SAD_XX"
    for id_prefix in ("1006_TIE", "1013_WSI", "1017_IWW"):
        assert id_prefix in items_by_kind["conflicting-labels"]
    assert "03-01-03-01-02-01-07 = 03-01-03-01-02-02-07" in items_by_kind["duplicate"]
    for sentence_number in (5, 6, 9):
        assert f"female1_excited_{sentence_number}b_" in items_by_kind["duplicate"]


def test_vad_rejects_held_out_noise(data_directory, recognizer):
    noises = load_noises(data_directory / "noise", TEST_NOISE)
    results = [recognizer.predict(samples, SAMPLE_RATE) for samples in noises]
    false_alarm_count = sum(result.emotion is not None for result in results)
    assert false_alarm_count / len(noises) <= 0.05


def test_vad_rejects_held_out_music(data_directory, recognizer):
    result = recognizer.predict(data_directory / "music" / f"{TEST_MUSIC}.opus")
    assert result.speech_seconds <= 0.01 * result.duration


@pytest.mark.parametrize(
    ("model", "min_neutral_fraction"), [("default", 0.8), ("commercial", 0.8), ("fast", 0.75)]
)
def test_bundled_model_predicts_neutral_for_conversation(
    model, min_neutral_fraction, data_directory
):
    recognizer = intone.load(model)
    # Each emotion's fraction of the speech time, averaged over the corpora with equal weights.
    fraction_by_emotion = Counter()
    for corpus_name in CONVERSATIONS:
        results = list(recognizer.predict_all(data_directory / "ordinary" / corpus_name))
        speech_seconds = sum(result.speech_seconds for result in results)
        for result in results:
            for segment in result.segments:
                corpus_fraction = segment.duration / speech_seconds
                fraction_by_emotion[segment.emotion] += corpus_fraction / len(CONVERSATIONS)
        if corpus_name == "spokenwoz":
            assert {result.emotion for result in results} == {"neutral"}
    assert fraction_by_emotion["neutral"] >= min_neutral_fraction
    assert fraction_by_emotion["anger"] <= 0.04


def test_default_model_matches_documented_ua(held_out_evaluation):
    documented_ua = load_results("bundled")["default"]["corpora"]["crema-d"]["ua"]
    assert held_out_evaluation.protocol.endswith("speaker-independent")
    assert held_out_evaluation.ua == pytest.approx(documented_ua, abs=0.01)
    assert sum(held_out_evaluation.no_speech) <= 0.01 * held_out_evaluation.clips


def test_default_model_meets_recall_floors_on_unseen_speakers(held_out_evaluation):
    recalls = {label: scores["recall"] for label, scores in held_out_evaluation.per_class.items()}
    assert held_out_evaluation.ua >= 0.54
    assert min(recalls.values()) >= 0.35
    assert recalls["sadness"] >= 0.55
    assert recalls["anger"] >= 0.5


@pytest.mark.parametrize("model", BUNDLED_MODELS)
def test_bundled_model_rarely_labels_a_lively_agent_as_angry(model, data_directory):
    result = intone.load(model).predict(data_directory / "ordinary/support-call/agent.opus")
    angry_segments = [segment for segment in result.segments if segment.emotion == "anger"]
    assert result.emotion == "neutral"
    assert sum(segment.duration for segment in angry_segments) <= 0.15 * result.speech_seconds


@pytest.mark.parametrize(
    ("file_name", "expected_starts"),
    [
        ("late.mp4", [4.0]),
        ("gap.mkv", [0.1, 8.0]),
        ("gaps.webm", [0.05, 4.9, 9.35]),
        ("offset.opus", [0.05, 4.9, 9.3]),
        ("joined.wav", [0.1, 1.9]),
        ("twotracks.mkv", [0.1]),
        ("adpcm.wav", [0.1]),
        ("gsm.wav", [0.1]),
        ("call.ts", [0.1]),
    ],
)
def test_predict_follows_container_timestamps(
    file_name, expected_starts, data_directory, recognizer
):
    result = recognizer.predict(data_directory / "inputs/timing" / file_name)
    starts = [segment.start for segment in result.segments]
    assert starts == pytest.approx(expected_starts, abs=START_TOLERANCE_SECONDS)
    assert result.segments[0].emotion == "anger"
    assert result.warnings == []


@pytest.mark.parametrize(
    ("arguments", "expected_emotions", "expected_status"),
    [
        ("units.csv", ["anger", "neutral"], 0),
        ("timedelta.csv", ["anger"], 0),
        ("two-sheets.xlsx", [None], 1),
        ("ch.csv", ["anger", "neutral"], 0),
        ("missing.csv", [None, None], 1),
        ("past-end.csv", ["anger", None], 1),
        ("call.wav --segments unnamed.rttm", ["anger", "neutral"], 0),
        ("st.wav --segments st0.rttm --channel each", ["anger", "neutral"], 0),
        ("st.wav", ["anger", "neutral"], 0),
    ],
)
def test_predict_command_reads_tables_and_segment_files(
    arguments, expected_emotions, expected_status, data_directory, run_cli, monkeypatch
):
    monkeypatch.chdir(data_directory / "inputs/tables")
    result = run_cli("predict", *arguments.split(), "--rows=segments", "-f", "jsonl")
    rows = sorted(result.records, key=lambda row: row["channel"] or 0)
    assert [row["emotion"] for row in rows] == expected_emotions
    assert result.status == expected_status
    assert not any(row["warnings"] for row in rows)


@pytest.mark.parametrize(
    ("file_name", "expected_starts", "scores_whole_file"),
    [("begin-time.csv", [0.1, 1.9, 3.5], False), ("log.csv", [0.1, 0.1], True)],
)
def test_predict_command_scores_time_range_of_each_row(
    file_name, expected_starts, scores_whole_file, data_directory, run_cli
):
    table_path = data_directory / "inputs/tables" / file_name
    records = run_cli("predict", table_path, "-f", "jsonl").records
    starts = [record["segments"][0]["start"] for record in records]
    assert starts == pytest.approx(expected_starts, abs=START_TOLERANCE_SECONDS)
    for record in records:
        assert (record["duration"] > 5) == scores_whole_file


def test_evaluate_detects_transcoded_training_clip(data_directory, tmp_path):
    original_path = next((data_directory / "corpora/emodb").rglob("03a01Wa.*"))
    write_audio(tmp_path / "03a01Wa.mp3", read_audio(original_path), "mp3")
    table_path = tmp_path / "labels.csv"
    table_path.write_text("path,label,speaker\n03a01Wa.mp3,anger,new\n")
    assert "trained on 1 of" in intone.evaluate(table_path).protocol


@pytest.mark.parametrize(("name", "turn_count"), [("two-men", 6), ("two-women", 6), ("call", 3)])
def test_diarize_finds_two_alternating_speakers_in_a_short_dialogue(
    name, turn_count, recognizer, data_directory
):
    result = recognizer.predict(data_directory / f"inputs/exports/{name}.opus", diarize=True)
    speakers = [segment.speaker for segment in result.segments]
    assert speakers == [f"speaker_{index % 2 + 1}" for index in range(turn_count)]


def test_diarize_keeps_one_side_of_a_call_as_one_speaker(recognizer, data_directory):
    result = recognizer.predict(data_directory / "ordinary/support-call/agent.opus", diarize=True)
    assert len(result.tracks()) == 1
