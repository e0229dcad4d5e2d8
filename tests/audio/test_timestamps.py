"""Container timestamps, gaps and track selection."""

import tracemalloc
from importlib import import_module

import numpy as np
import pytest

from helpers.audio import RATE, load_sentence, make_silence, write_tracks
from intone.audio import AudioFile, Gap, count_samples, read_audio


def make_sentence_with_pause(index=0):
    return np.concatenate([load_sentence(index), make_silence(0.6)])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file_name", "timestamps", "options", "expected_starts"),
    [
        ("late.mp4", [4], {"codec": "aac", "with_video": True}, [4]),
        ("gap.mkv", [0, 8], {}, [0, 8]),
        ("gap.webm", [0, 40], {"codec": "libopus", "sample_rate": 48_000}, [0, 40]),
        ("offset.opus", [100], {"codec": "libopus", "sample_rate": 48_000}, [0]),
        ("call.ts", [2, 9], {"codec": "aac"}, [0, 7]),
    ],
)
def test_segment_times_follow_container_timestamps(
    file_name, timestamps, options, expected_starts, tmp_path, recognizer
):
    track = dict.fromkeys(timestamps, make_sentence_with_pause())
    write_tracks(tmp_path / file_name, track, **options)
    (tmp_path / "script.ts").write_text("Go\n" * 200)  # TypeScript, which must be skipped
    (result,) = recognizer.predict_all(tmp_path)
    starts = [segment.start for segment in result.segments]
    assert starts == pytest.approx(expected_starts, abs=0.2)
    assert result.warnings == []


@pytest.mark.parametrize(("second_start", "expected_gap_count"), [(8, 0), (40, 1)])
def test_iter_blocks_yields_gap_only_for_long_jumps(second_start, expected_gap_count, tmp_path):
    clip = make_sentence_with_pause()
    path = write_tracks(tmp_path / "a.mkv", {0: clip, second_start: clip})
    blocks = list(AudioFile(path).iter_blocks())
    assert sum(isinstance(block, Gap) for block in blocks) == expected_gap_count
    total_length = sum(map(count_samples, blocks))
    assert total_length == pytest.approx(second_start * RATE + len(clip), abs=RATE / 100)


@pytest.mark.parametrize("file_name", ["a.ts", "a.m2ts", "a.mpg"])
def test_read_audio_ignores_clock_discontinuity_in_mpeg_streams(file_name, tmp_path):
    clip = make_sentence_with_pause()
    codec = "ac3" if file_name == "a.m2ts" else "mp2"
    track = {0: clip, 5000: clip}
    audio_file = AudioFile(
        write_tracks(tmp_path / file_name, track, codec=codec, sample_rate=48_000)
    )
    total_length = sum(map(count_samples, audio_file.iter_blocks()))
    assert total_length == pytest.approx(2 * len(clip), abs=RATE / 10)
    assert audio_file.warnings == []


def test_read_audio_fills_gap_with_zeros(tmp_path):
    clip = make_sentence_with_pause()
    samples = read_audio(write_tracks(tmp_path / "a.mkv", {0: clip, 40: clip}))
    assert len(samples) == pytest.approx(40 * RATE + len(clip), abs=RATE / 100)
    assert not samples[5 * RATE : 39 * RATE].any()
    assert samples[40 * RATE :].any()


def test_read_channel_count_handles_leading_gap(tmp_path):
    track = {30: make_sentence_with_pause()}
    audio_file = AudioFile(write_tracks(tmp_path / "a.mp4", track, codec="aac", with_video=True))
    assert isinstance(next(audio_file.iter_blocks()), Gap)
    assert audio_file.read_channel_count() == 1


@pytest.mark.slow
def test_commands_use_bounded_memory_for_100_hour_gap(tmp_path, recognizer, run_cli):
    track = {0: make_sentence_with_pause(0), 360_000: make_sentence_with_pause(1)}
    path = write_tracks(tmp_path / "a.mkv", track)
    import_module("intone.reports.recording_plot")  # tracing makes this import very slow
    tracemalloc.start()
    try:
        result = recognizer.predict(path)
        span_result = recognizer.predict(path, segments=[(359_990, 360_010)])
        features_run = run_cli("features", path)
        plot_run = run_cli("predict", path, "--plot", tmp_path / "a.png")
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert [segment.start for segment in result.segments] == pytest.approx([0, 360_000], abs=0.2)
    assert span_result.scores == pytest.approx(result.segments[1].scores, abs=0.1)
    assert features_run.status == 0
    assert plot_run.status == 0
    assert peak_bytes < 200e6


@pytest.mark.slow
def test_predict_uses_default_track_unless_track_is_set(tmp_path, run_cli):
    path = write_tracks(tmp_path / "a.mkv", {0: make_silence(2)}, {0: make_sentence_with_pause()})
    default_run = run_cli("predict", path, "-f", "jsonl")
    assert default_run.records[0]["emotion"]
    assert default_run.records[0]["warnings"] == []
    assert "using track 1 of 2 audio tracks" in default_run.err
    assert run_cli("predict", path, "-f", "jsonl", "--track=0").records[0]["emotion"] is None
    assert "no audio track 2" in run_cli("predict", path, "--track=2").err
