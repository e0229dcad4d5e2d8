"""The page of `intone serve`, in Chromium."""

import csv
import json
import re
import threading

import numpy as np
import pytest
from playwright.sync_api import expect

from helpers.audio import EXAMPLE_PATH, load_sentence, make_dialogue, make_silence, write_audio
from helpers.pages import (
    RECORDER_SCRIPT,
    TIMING_FILE_NAMES,
    assert_plays_span,
    locate_windows,
    press_tab_until_focused,
    record_playback,
    wait_until,
    write_timing_file,
)
from helpers.server import run_test_server
from intone.audio import AudioFile, read_audio

pytestmark = [pytest.mark.slow, pytest.mark.browser]

TOKEN = "open sésame Ж à"
DROP_FILES_SCRIPT = """(files) => {
    const dataTransfer = new DataTransfer();
    for (const [name, bytes] of files) {
        dataTransfer.items.add(new File([new Uint8Array(bytes)], name));
    }
    document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
}"""
DENY_MICROPHONE_SCRIPT = """() => {
    navigator.mediaDevices.getUserMedia = () => Promise.reject(new Error("permission denied"));
}"""
# A hung server keeps the connection open, but answers nothing.
DROP_MESSAGES_SCRIPT = "() => { WebSocket.prototype.send = () => {}; }"
SEGMENT_ROWS = "#segments tbody tr"
SEGMENT_BUTTONS = "#segments tbody button"


@pytest.fixture(scope="module")
def address(recognizer):
    with run_test_server(recognizer, token=TOKEN) as address:
        yield address


@pytest.fixture
def page(phone_page, address):
    """The page, authenticated by keyboard with a token that has a trailing space."""
    phone_page.goto(f"http://{address}/")
    phone_page.fill("#token", f"{TOKEN} ")
    phone_page.keyboard.press("Enter")
    expect(phone_page.locator("#model")).to_contain_text("Non-commercial")
    phone_page.evaluate(f"() => {{ {RECORDER_SCRIPT} }}")
    return phone_page


def upload_file(page, path):
    page.set_input_files("#file", path)
    expect(page.locator("#name")).to_have_text(path.name)
    expect(page.locator(".play")).to_be_enabled()


def drop_example_files(page, *file_names):
    content = list(EXAMPLE_PATH.read_bytes())
    page.evaluate(DROP_FILES_SCRIPT, [[file_name, content] for file_name in file_names])


def download_file(page, button_name):
    with page.expect_download() as download:
        page.get_by_role("button", name=button_name).click()
    assert not download.value.suggested_filename.startswith("intone")
    return download.value.path()


def download_text(page, button_name):
    return download_file(page, button_name).read_text()


def is_reload_confirmed_first(page):
    return page.evaluate("!dispatchEvent(new Event('beforeunload', { cancelable: true }))")


def test_page_scores_plays_and_downloads_by_keyboard(page, recognizer):
    expected = recognizer.predict(EXAMPLE_PATH).to_dict() | {"file": EXAMPLE_PATH.name}
    with page.expect_file_chooser() as file_chooser:
        page.locator("#choose").press("Enter")
    file_chooser.value.set_files(EXAMPLE_PATH)
    expect(page.locator("#prediction")).to_contain_text(expected["emotion"])
    expected_emotions = [segment["emotion"] for segment in expected["segments"]]
    expect(page.locator("#segments td.emotion")).to_have_text(expected_emotions)
    expect(page.locator("#segments th")).to_have_text(
        ["Play", "Start", "End", "Emotion", "Score", "Arousal", "Valence"]
    )
    expect(page.locator(".play")).to_be_enabled()

    press_tab_until_focused(page, SEGMENT_BUTTONS)
    page.keyboard.press("ArrowDown")
    segment = expected["segments"][1]
    assert_plays_span(
        page,
        lambda: page.keyboard.press("Enter"),
        read_audio(EXAMPLE_PATH),
        segment["start"],
        segment["end"],
    )
    expect(page.locator("#scores h4")).to_contain_text("Segment")

    # Playback stops at the end of a segment, not of the recording.
    for key in ("ArrowUp", "Enter"):
        page.keyboard.press(key)
    wait_until(page, "audio.paused")
    assert expected["segments"][0]["end"] <= page.evaluate("audio.currentTime") < segment["end"] - 1

    page.keyboard.press("Enter")
    expect(page.locator(f"{SEGMENT_BUTTONS}:focus")).to_have_attribute("aria-pressed", "true")
    page.keyboard.press("Escape")
    assert page.evaluate("audio.paused")
    expect(page.locator("#scores h4")).to_have_text("Overall")
    assert json.loads(download_text(page, "Download JSON")) == expected


@pytest.mark.parametrize("file_name", TIMING_FILE_NAMES)
def test_page_plays_analyzed_track_at_its_timestamps(file_name, page, tmp_path):
    path, timeline = write_timing_file(tmp_path, file_name)
    upload_file(page, path)
    segment = json.loads(download_text(page, "Download JSON"))["segments"][-1]
    play_segment = page.locator(SEGMENT_BUTTONS).last.click
    assert_plays_span(page, play_segment, timeline, segment["start"], segment["end"])


def test_player_seeks_and_plays_across_timestamp_gap_by_keyboard(page, tmp_path):
    path, timeline = write_timing_file(tmp_path, "gap.mkv")
    upload_file(page, path)
    expect(page.locator(".clock")).to_have_text("0:00.0 / 0:06.1")
    expect(page.get_by_role("button", name="Zoom out")).to_be_disabled()
    assert page.evaluate(
        "document.querySelector('.lane canvas').getContext('2d').getImageData(0, 8, 60, 1).data"
        ".some(Boolean)"
    )

    press_tab_until_focused(page, ".seek input")
    for key in ("End", "Home", "ArrowRight"):
        page.keyboard.press(key)
    expect(page.locator(".elapsed")).to_have_text("0:00.6")
    matches = locate_windows(record_playback(page, lambda: page.keyboard.press("Space")), timeline)
    (first_played, first_time), *_, (last_played, last_time) = matches
    assert 0.3 < first_time < 1.2
    assert last_time > 4.5
    assert last_played - first_played > last_time - first_time - 0.2  # the gap was not skipped

    page.locator(".lane canvas").click()
    expect(page.locator(".elapsed")).to_have_text(re.compile(r"0:03\.[01]"))
    lanes = page.locator(".lanes").bounding_box()
    playhead_offset = page.locator(".playhead").bounding_box()["x"] - lanes["x"]
    assert playhead_offset == pytest.approx(lanes["width"] / 2, abs=3)


def test_page_plays_only_channel_of_segment(page, tmp_path):
    left, right = (load_sentence(index)[:24_000] for index in range(2))
    page.check("#channels")
    upload_file(page, write_audio(tmp_path / "stereo.wav", np.stack([left, right])))
    play_segment = page.get_by_role("button", name=re.compile("Play .* channel 1")).click
    assert_plays_span(page, play_segment, np.pad(right, (0, 8000)), 0, 1.5)


def test_page_shows_progress_and_cancels_while_server_hangs(page, tmp_path, monkeypatch):
    resume_event = threading.Event()
    iter_blocks = AudioFile.iter_blocks

    def hang_after_first_block(recording):
        for block in iter_blocks(recording):
            yield block
            resume_event.wait()

    path = write_audio(tmp_path / "silence.wav", make_silence(40))
    monkeypatch.setattr(AudioFile, "iter_blocks", hang_after_first_block)
    try:
        page.set_input_files("#file", path)
        expect(page.locator("#progress")).to_contain_text(re.compile(r"Scoring: [234]\d%, at 0:1"))
        page.locator("#cancel").press("Enter")
        expect(page.locator("#placeholder")).to_contain_text("was canceled")
    finally:
        resume_event.set()

    page.keyboard.press("Enter")
    expect(page.locator("#segments")).to_contain_text("No speech was detected")
    for selector in ("#filter", "#peak", "#download-csv"):
        expect(page.locator(selector)).to_be_disabled()


@pytest.mark.parametrize(
    ("file_name", "expected_cell"),
    [
        ("<img src=x onerror=alert(1)>.flac", "<img src=x onerror=alert(1)>.flac"),
        ("=1+1,-2.flac", "'=1+1,-2.flac"),
    ],
)
def test_page_escapes_file_name_in_html_and_csv(file_name, expected_cell, page):
    drop_example_files(page, file_name)
    expect(page.locator("#name")).to_have_text(file_name)
    assert page.locator("img").count() == 0
    row = next(csv.DictReader(download_text(page, "Download CSV").splitlines()))
    assert row["file"] == expected_cell


def test_page_reports_invalid_audio_file(page):
    invalid_file = {"name": "notes.wav", "mimeType": "audio/wav", "buffer": b"notes"}
    page.set_input_files("#file", invalid_file)
    expect(page.get_by_role("status")).to_contain_text("notes.wav: not an audio file")
    expect(page.locator("#placeholder")).to_contain_text("notes.wav was not scored")


def test_page_streams_microphone_until_stopped_and_saves_it(page, recognizer):
    assert not is_reload_confirmed_first(page)
    page.click("#microphone")
    expect(page.locator("#live-scores")).to_contain_text(re.compile(r"[1-9]\d%"))
    expect(page.locator(SEGMENT_BUTTONS).nth(1)).to_be_disabled()
    page.locator("footer").scroll_into_view_if_needed()
    expect(page.locator("#live-scores")).to_be_in_viewport(ratio=1)
    page.get_by_role("button", name="Stop the microphone").dblclick(delay=150)
    expect(page.get_by_role("status")).to_contain_text("Done")
    result = json.loads(download_text(page, "Download JSON"))
    assert all(segment["final"] for segment in result["segments"])
    assert sum(result["scores"].values()) == pytest.approx(1, abs=0.01)
    assert result["model"]["digest"] == recognizer.model_info.digest
    expect(page.locator("#microphone")).to_have_text("Use the microphone")
    expect(page.locator(SEGMENT_BUTTONS).first).to_be_enabled()

    assert is_reload_confirmed_first(page)
    saved_result = recognizer.predict(download_file(page, "Save audio"))
    assert not is_reload_confirmed_first(page)
    assert saved_result.warnings == []
    assert saved_result.duration == pytest.approx(result["duration"], abs=0.01)
    assert saved_result.segments[0].end == pytest.approx(result["segments"][0]["end"], abs=0.1)


def test_page_stops_microphone_while_server_hangs(page):
    page.evaluate(DROP_MESSAGES_SCRIPT)
    page.locator("#microphone").press("Enter")
    expect(page.locator("#live-clock")).to_have_text(re.compile(r"0:0[1-9]"))
    page.keyboard.press("Enter")
    assert page.inner_text("#microphone") == "Use the microphone"
    expect(page.locator("#notes")).to_contain_text("the server did not respond")
    assert len(read_audio(download_file(page, "Save audio"))) > 8000


def test_page_keeps_result_when_microphone_is_denied(page):
    upload_file(page, EXAMPLE_PATH)
    page.evaluate(DENY_MICROPHONE_SCRIPT)
    page.click("#microphone")
    expect(page.get_by_role("status")).to_contain_text("cannot be used")
    expect(page.locator(SEGMENT_ROWS)).to_have_count(2)
    expect(page.locator("#result")).to_be_visible()


def test_page_switches_between_dropped_files_and_stops_playback(page):
    drop_example_files(page, "a.flac", "b.flac")
    page.locator(SEGMENT_BUTTONS).first.click()
    wait_until(page, "audio.currentTime > 0.3")
    page.select_option("#filter", "anger")
    expect(page.locator("#segments .empty")).to_contain_text("No segment has anger")
    page.select_option("#recordings", "b.flac")
    expect(page.locator("#name")).to_have_text("b.flac")
    assert page.evaluate("audio.paused")
    expect(page.locator(f"{SEGMENT_ROWS}:visible")).to_have_count(2)
    with page.expect_download() as download:
        page.click("#download-csv")
    assert download.value.suggested_filename == "b.csv"


def test_page_shows_lane_and_scores_per_speaker_when_diarize_is_checked(page, tmp_path):
    samples, _ = make_dialogue(rounds=2)
    upload_file(page, write_audio(tmp_path / "call.wav", samples))
    expect(page.locator("#transcribe")).to_be_hidden()
    expect(page.locator("#speakers")).to_be_disabled()
    page.check("#diarize")
    expect(page.locator(".lane .name")).to_have_text(["speaker_1", "speaker_2"])
    expect(page.locator("#scores h4")).to_have_text(["speaker_1", "speaker_2"])
    expect(page.locator("#triage tbody tr")).to_contain_text([re.compile(r"\(\d\d%\).*→")] * 2)

    page.fill("#speakers", "1")
    page.keyboard.press("Enter")
    expect(page.locator(".lane .name")).to_have_text(["speaker_1"])


def test_page_zooms_filters_and_finds_peak_in_long_recording(page, tmp_path):
    parts = []
    for index in range(10):
        parts += [load_sentence(index % 2), make_silence(30)]
    upload_file(page, write_audio(tmp_path / "long.wav", np.concatenate(parts)))
    blocks = page.locator(".blocks button")
    rows = page.locator(SEGMENT_ROWS)
    assert blocks.first.bounding_box()["width"] > 15

    blocks.last.click()
    page.locator("#segments").scroll_into_view_if_needed()
    expect(rows.last).to_have_attribute("aria-current", "true")
    expect(rows.last).to_be_in_viewport()

    page.get_by_role("button", name="Zoom to fit").click()
    assert blocks.first.bounding_box()["width"] < 5

    page.select_option("#filter", "anger")
    expect(page.locator(f"{SEGMENT_BUTTONS}:visible")).to_have_count(0)
    page.get_by_role("button", name="Jump to peak").click()
    expect(page.locator(f"{SEGMENT_BUTTONS}:visible")).to_be_focused()


@pytest.mark.network
def test_page_shows_transcript_then_reports_stopped_server(phone_page, recognizer, asr_model):
    with run_test_server(recognizer, asr_model=str(asr_model)) as address:
        phone_page.goto(f"http://{address}/")
        phone_page.check("#transcribe")
        upload_file(phone_page, EXAMPLE_PATH)
        expected_text = recognizer.predict(EXAMPLE_PATH, asr_model=asr_model).segments[0].text
        expect(phone_page.locator("#segments q").first).to_have_text(expected_text)
    # A connection failure must not be presented as an authentication failure, even on a retry.
    for _ in range(2):
        phone_page.set_input_files("#file", EXAMPLE_PATH)
        expect(phone_page.get_by_role("status")).to_contain_text("cannot be reached")
        expect(phone_page.locator("#unlock")).to_be_hidden()


def test_page_follows_system_dark_theme(page):
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(16, 18, 23)")
