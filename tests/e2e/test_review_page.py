"""The page that `intone review` writes, opened from file:// in Chromium."""

import json
import shutil
import unicodedata

import numpy as np
import pytest
from playwright.sync_api import expect

import intone
from helpers.audio import load_sentence, make_dialogue, make_silence, write_audio
from helpers.pages import (
    RECORDER_SCRIPT,
    TIMING_FILE_NAMES,
    assert_plays_span,
    press_tab_until_focused,
    wait_until,
    write_timing_file,
)
from intone.reports.review import Review
from intone.reports.review_page import PageAudio, PageEntry, PageModel, render_review_page
from intone.results import Episode

pytestmark = [pytest.mark.slow, pytest.mark.browser]

MARKUP_FILE_NAME = "<img src=x> #1 100%.wav"
MARKUP_TRANSCRIPT = "</script><img src=x onerror=alert(1)>"
CALL_BUTTONS = "#calls tbody button"
EPISODE_BUTTONS = "#episodes tbody button"


@pytest.fixture
def page(phone_page):
    phone_page.add_init_script(RECORDER_SCRIPT)
    return phone_page


@pytest.fixture
def open_review(tmp_path, recognizer, page):
    """A function that reviews two calls, opens the page and returns the ranking."""

    def review_and_open(embed_audio=False):
        calls_directory = tmp_path / "calls"
        samples, turns = make_dialogue(rounds=2)
        dialogue_path = write_audio(calls_directory / MARKUP_FILE_NAME, samples)
        write_audio(calls_directory / "short.wav", load_sentence()[:24_000])
        cues = [{"start": start, "end": end, "text": MARKUP_TRANSCRIPT} for start, end, _ in turns]
        dialogue_path.with_suffix(".json").write_text(json.dumps(cues))
        ranking = intone.review(
            calls_directory,
            tmp_path / "out",
            emotion="neutral",
            model=recognizer,
            transcript=calls_directory,
            embed_audio=embed_audio,
        )
        page.goto((tmp_path / "out/index.html").as_uri())
        return ranking

    return review_and_open


def create_entry(file, score=0.5, text="", **columns):
    """Return the entry of a call whose second segment has `text`, and is outside its episode."""
    episode = Episode(1, 2, score, speaker="speaker_1")
    segments = [
        [1, 2, None, "speaker_1", 0, [50], [], ""],
        [3, 4, None, "speaker_2", 0, [9], [], text],
    ]
    details_json = json.dumps({"segments": segments}).replace("<", r"\u003c")
    return PageEntry(Review(file, "", 5, [episode], columns=columns), details_json)


def open_entries(page, directory, entries):
    audio = [PageAudio()] * len(entries)
    model = PageModel("small", "Any use.", ["anger"])
    fragments = render_review_page(entries, audio, emotion="anger", model=model)
    (directory / "index.html").write_text("".join(fragments), "utf-8")
    page.goto((directory / "index.html").as_uri())


def open_over_http(page, directory):
    """Open the report from a mocked origin, where a script may read the samples that it plays."""

    def serve_file(route):
        path = directory / route.request.url.removeprefix("http://127.0.0.1:1/")
        if path.suffix == ".html":
            route.fulfill(path=path)
            return
        content = path.read_bytes()
        offset = int(route.request.headers["range"].removeprefix("bytes=").partition("-")[0])
        headers = {"Content-Range": f"bytes {offset}-{len(content) - 1}/{len(content)}"}
        route.fulfill(status=206, headers=headers, body=content[offset:])

    page.route("**/*", serve_file)
    page.goto("http://127.0.0.1:1/index.html")


def test_review_page_escapes_markup_and_plays_episode_by_keyboard(open_review, page):
    episode = open_review()[0].episodes[0]
    expect(page.locator("#name")).to_contain_text(MARKUP_FILE_NAME)
    expect(page.locator(".lane .name")).to_have_text(["speaker_1", "speaker_2"])
    expect(page.locator(".lane canvas").first).to_be_visible()
    expect(page.locator("#episodes q").first).to_contain_text(MARKUP_TRANSCRIPT)
    expect(page.locator("#triage tbody tr")).to_have_count(2)
    expect(page.locator("#model-name")).to_have_text("Model: default")
    assert page.locator("img").count() == 0

    press_tab_until_focused(page, EPISODE_BUTTONS)
    page.keyboard.press("Enter")
    wait_until(page, f"audio.currentTime > {episode.start + 0.1}")
    assert episode.start + 0.1 < page.evaluate("audio.currentTime") < episode.end

    page.locator("#back").press("Enter")
    for key in ("ArrowDown", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#name")).to_contain_text("short.wav")
    expect(page.locator("#name")).to_be_in_viewport()
    assert page.evaluate("audio.paused")


@pytest.mark.parametrize("file_name", TIMING_FILE_NAMES)
def test_review_page_plays_analyzed_track_at_its_timestamps(file_name, page, tmp_path, recognizer):
    path, timeline = write_timing_file(tmp_path, file_name)
    intone.review(path, tmp_path / "out", model=recognizer)
    open_over_http(page, tmp_path / "out")
    start, end = page.evaluate(
        "loadDetails(allCalls[0]).segments.map(s => [s.start, s.end]).at(-1)"
    )
    assert_plays_span(page, page.locator("#segments tbody button").last.click, timeline, start, end)


def test_review_page_plays_audio_of_deleted_parquet_file(page, tmp_path, recognizer):
    import pyarrow.parquet

    content = write_audio(tmp_path / "c1.wav", load_sentence()).read_bytes()
    table = pyarrow.table({"audio": [{"bytes": content, "path": "c1.wav"}]})
    pyarrow.parquet.write_table(table, tmp_path / "calls.parquet")
    intone.review(tmp_path / "calls.parquet", tmp_path / "out", model=recognizer)
    for name in ("c1.wav", "calls.parquet"):
        (tmp_path / name).unlink()
    page.goto((tmp_path / "out/index.html").as_uri())
    expect(page.locator("#name")).to_have_text("c1.wav")
    expect(page.locator("#contents")).to_contain_text("whole audio of 1 recording")
    page.click(".play")
    wait_until(page, "audio.currentTime > 0.3")

    shutil.rmtree(tmp_path / "out/playback")
    page.reload()
    expect(page.locator(".player .message")).to_contain_text("playback directory is not next to")


@pytest.mark.parametrize("embed_audio", [False, True])
def test_review_page_plays_moved_recording_only_if_embedded(
    embed_audio, open_review, page, tmp_path
):
    (episode,) = open_review(embed_audio)[1].episodes
    has_data_url = "data:audio" in (tmp_path / "out/index.html").read_text()
    assert has_data_url == embed_audio
    assert (
        "contains audio: 3 excerpts of the top 2 calls" in page.inner_text("main")
    ) == embed_audio

    (tmp_path / "calls").rename(tmp_path / "moved")
    page.locator(CALL_BUTTONS).nth(1).click()
    expect(page.locator(".player .message")).to_contain_text("has moved")
    episode_button = page.locator(EPISODE_BUTTONS)
    for button in (episode_button, page.locator(".play")):
        expect(button).to_be_enabled(enabled=embed_audio)
    if embed_audio:
        assert_plays_span(page, episode_button.click, load_sentence(), episode.start, episode.end)


def test_review_page_counts_episodes_and_draws_no_weak_candidate(page, tmp_path):
    entries = [
        create_entry("angry.wav", 0.72),
        create_entry("calm.wav", 0.04),
        PageEntry(Review("silent.wav", "", 3)),
        PageEntry(Review("notes.wav", "", error="not an audio file")),
    ]
    open_entries(page, tmp_path, entries)
    expect(page.locator("#summary")).to_contain_text("1 of 3 calls has an episode")
    expect(page.locator("#calls td.score")).to_have_text(
        ["0.72", "no episode", "no speech", "failed"]
    )
    expect(page.locator(".episode")).to_have_count(1)

    page.locator(CALL_BUTTONS).nth(1).click()
    expect(page.locator("#episodes h3")).to_have_text("No episode of anger")
    expect(page.locator(".episode, #episodes .bar")).to_have_count(0)
    page.locator(CALL_BUTTONS).nth(2).click()
    expect(page.locator("#episodes")).to_contain_text("No speech was detected")
    page.locator(CALL_BUTTONS).nth(3).click()
    expect(page.get_by_role("status")).to_have_text("Not scored: not an audio file")

    page.check("#episodes-only")
    expect(page.locator(CALL_BUTTONS)).to_have_text(["angry.wav"])


def test_review_page_filters_by_column_and_restores_call_after_reload(page, tmp_path):
    column = "<i>agent</i>"
    entries = [
        create_entry("calls/monday/call.wav", **{column: "<b>Ann</b>"}),
        create_entry("calls/tuesday/call.wav", **{column: "Bob"}),
        create_entry("calls/friday/call.wav", **{column: "Bob"}),
        create_entry("calls/other.wav", **{column: ""}),
    ]
    open_entries(page, tmp_path, entries)
    rows = page.locator("#calls tbody tr")
    expect(rows).to_contain_text(["monday", "tuesday", "friday", "other.wav"])
    expect(page.locator("#facts")).to_contain_text(f"{column}<b>Ann</b>")
    column_filter = page.get_by_label(f"Filter by {column}")
    column_filter.select_option(label="empty (1)")
    expect(rows).to_contain_text(["other.wav"])
    column_filter.select_option(label="Bob (2)")
    page.locator(CALL_BUTTONS).nth(1).click()

    page.reload()
    expect(page.locator("#directory")).to_have_text("calls/friday/")
    expect(rows).to_have_count(2)
    expect(rows.last).to_have_attribute("aria-current", "true")
    page.click("#clear-filters")
    expect(rows).to_have_count(4)
    expect(page.locator("#clear-filters")).to_be_disabled()


def test_review_page_searches_all_words_in_either_unicode_form(page, tmp_path):
    entries = [
        create_entry(f"{form}.wav", text=unicodedata.normalize(form, "a refund for the café"))
        for form in ("NFC", "NFD")
    ]
    open_entries(page, tmp_path, [*entries, create_entry("other.wav", text="a refund")])
    for form in ("NFC", "NFD"):
        page.fill("#search", unicodedata.normalize(form, "CAFÉ refund"))
        expect(page.locator(CALL_BUTTONS)).to_have_text(["NFC.wav", "NFD.wav"])
        expect(page.locator("#calls q")).to_contain_text(["a refund for the"] * 2)
    page.fill("#search", "parcel")
    expect(page.locator("#no-calls")).to_contain_text("No call matches")


def test_review_page_paginates_and_searches_ten_thousand_calls(page, tmp_path):
    open_entries(page, tmp_path, [create_entry(f"call-{index}.wav") for index in range(10_000)])
    page.click("#next")
    expect(page.locator("#count")).to_have_text("51–100 of 10,000")
    page.fill("#search", "CALL-9999")
    page.locator(CALL_BUTTONS).click()
    expect(page.locator("#name")).to_contain_text("call-9999.wav")


def test_review_page_shows_span_from_late_in_recording(phone_page, tmp_path, recognizer):
    write_audio(tmp_path / "call.wav", np.concatenate([make_silence(30), load_sentence()]))
    (tmp_path / "calls.csv").write_text("path,start\ncall.wav,29\n")
    intone.review(tmp_path / "calls.csv", tmp_path, model=recognizer)
    phone_page.goto((tmp_path / "index.html").as_uri())
    phone_page.locator(".lanes").scroll_into_view_if_needed()
    expect(phone_page.locator(".blocks button")).to_be_in_viewport()
    expect(phone_page.locator(".elapsed")).to_have_text("0:29.0")
