"""The labeling page in a browser, at a phone's width."""

import csv
import shutil
import threading
from contextlib import contextmanager

import pytest

import intone
from intone.jobs.label import format_adapt_command, open_labeling_session
from intone.server.labeling import create_label_app
from intone.server.runner import Server, create_listener
from intone.server.settings import ServerSettings

expect = pytest.importorskip("playwright.sync_api").expect


@pytest.fixture(scope="module")
def fast_recognizer():
    return intone.load("fast")


@pytest.fixture
def table_path(tmp_path):
    return tmp_path / "Ann's labels.csv"


@pytest.fixture
def audio_directory(toy_table, tmp_path):
    """Three recordings, of one segment each."""
    (tmp_path / "calls").mkdir()
    for path in toy_table.parent.glob("audio/plain/s00_*"):
        shutil.copy(path, tmp_path / "calls")
    return tmp_path / "calls"


@pytest.fixture
def serve_page(audio_directory, table_path, fast_recognizer):
    """A context manager that serves a new session, always on the same port, and yields its URL."""
    port = 0

    @contextmanager
    def serve_session(labels=("anger", "neutral"), **setting_values):
        nonlocal port
        settings = ServerSettings(**setting_values)
        paths = [str(audio_directory)]
        with (
            create_listener("127.0.0.1", port) as listener,
            open_labeling_session(paths, table_path, fast_recognizer, labels=labels) as session,
        ):
            port = listener.getsockname()[1]
            app = create_label_app(session, settings, format_adapt_command(table_path, "fast"))
            server = Server(app, settings.idle_seconds)
            thread = threading.Thread(target=server.run, args=([listener],))
            thread.start()
            try:
                yield f"http://127.0.0.1:{port}"
            finally:
                server.should_exit = True
                thread.join()

    return serve_session


def read_labels(table_path):
    with table_path.open() as file:
        return [row["label"] for row in csv.DictReader(file)]


def wait_for_segment(page, number):
    expect(page.locator("#segment")).to_contain_text(f"Segment {number}:")


def press_key(page, key, expected_number):
    page.keyboard.press(key)
    wait_for_segment(page, expected_number)


def check_replay_key(page):
    """Press P, and check that the indicator appears until playback ends."""
    indicator = page.locator("#playback")
    expect(indicator).to_be_empty()
    # Polling could miss the indicator, which is visible for only a second.
    indicator.evaluate("""(element) => new MutationObserver(() => {
        if (element.textContent === "Playing") element.dataset.played = "true";
    }).observe(element, { childList: true })""")
    page.keyboard.press("p")
    expect(indicator).to_have_attribute("data-played", "true")
    expect(indicator).to_be_empty()


def test_label_page_completes_a_session_by_keyboard(serve_page, table_path, phone_page):
    page = phone_page
    with serve_page(labels=["anger", "<b>calm</b>"], token="test token") as url:
        page.goto(url)
        expect(page.locator("#token")).to_be_visible()
        page.keyboard.press("Tab")
        page.keyboard.type("test token")
        press_key(page, "Enter", 1)
        expect(page.locator("#undo")).to_be_disabled()
        expect(page.locator("#no-score")).to_be_visible()
        check_replay_key(page)

        press_key(page, "2", 2)
        expect(page.locator("#confirmation")).to_have_text("Saved segment 1 as <b>calm</b>.")
        page.get_by_role("button", name="anger").focus()
        page.keyboard.down("Enter")
        wait_for_segment(page, 3)
        page.keyboard.down("Enter")  # auto-repeat
        page.keyboard.up("Enter")
        page.keyboard.press("s")

        expect(page.locator("#segment")).to_have_text("All segments are done")
        enabled_buttons = page.get_by_role("button", disabled=False)
        expect(enabled_buttons).to_have_text(["U Undo", "Copy command"])
        expect(page.locator("#table")).to_have_text(str(table_path))
        expect(page.locator("#command")).to_have_text(format_adapt_command(table_path, "fast"))
        expect(page.locator("#command")).to_be_in_viewport()
        assert read_labels(table_path) == ["<b>calm</b>", "anger", ""]
        press_key(page, "u", 3)
        expect(page.locator("#confirmation")).to_have_text("Undid segment 3 as skipped.")
    assert read_labels(table_path) == ["<b>calm</b>", "anger"]


def test_label_page_does_not_repeat_a_pointer_click(serve_page, table_path, phone_page):
    page = phone_page
    with serve_page() as url:
        page.goto(url)
        page.get_by_role("button", name="anger").click()
        wait_for_segment(page, 2)
        page.keyboard.press("Space")
        page.keyboard.press("Enter")
        page.mouse.down(click_count=2)  # the second half of a double click
        page.mouse.up(click_count=2)
        press_key(page, "2", 3)
    assert read_labels(table_path) == ["anger", "neutral"]


def test_label_page_undoes_only_the_answers_of_its_tab(serve_page, table_path, browser, phone_page):
    with serve_page() as url, browser.new_page() as other_page:
        for page in (phone_page, other_page):
            page.goto(url)
            wait_for_segment(page, 1)
        press_key(phone_page, "1", 2)
        press_key(other_page, "2", 2)
        expect(other_page.locator("#status")).to_contain_text("Not saved: that segment is already")
        expect(other_page.locator("#undo")).to_be_disabled()
        press_key(other_page, "2", 3)
        phone_page.reload()
        wait_for_segment(phone_page, 3)
        press_key(phone_page, "u", 2)
        assert read_labels(table_path) == ["neutral"]

        table_path.write_text(table_path.read_text().replace("neutral", "anger"))
        other_page.keyboard.press("u")
        expect(other_page.locator("#status")).to_contain_text("Cannot undo segment 2 as neutral")
        expect(other_page.locator("#undo")).to_be_disabled()
    assert read_labels(table_path) == ["anger"]


def test_label_page_shows_the_new_classes_after_a_restart(serve_page, table_path, phone_page):
    with serve_page() as url:
        phone_page.goto(url)
        wait_for_segment(phone_page, 1)
    with serve_page(labels=["calm", "annoyed"]):
        phone_page.get_by_role("button", name="anger").click()
        expect(phone_page.locator("#status")).to_contain_text("Not saved: intone label was restart")
        expect(phone_page.locator("#classes button")).to_contain_text(["calm", "annoyed"])
        assert read_labels(table_path) == []
        press_key(phone_page, "1", 2)
    assert read_labels(table_path) == ["calm"]


def test_label_page_recovers_from_missing_audio_and_an_invalid_table(
    serve_page, table_path, audio_directory, phone_page
):
    page = phone_page
    status = page.locator("#status")
    with serve_page() as url:
        page.goto(url)
        wait_for_segment(page, 1)
        moved_directory = audio_directory.rename(audio_directory.with_name("moved"))
        press_key(page, "1", 2)
        expect(status).to_contain_text("Cannot play this segment")
        expect(page.locator("#classes button:enabled")).to_have_count(0)
        with page.expect_response("**/v1/audio*"):
            page.keyboard.press("p")
        expect(status).to_contain_text("Cannot play this segment")
        expect(page.locator("#player .play")).to_be_disabled()
        moved_directory.rename(audio_directory)
        check_replay_key(page)

        valid_content = table_path.read_text()
        table_path.write_text(valid_content + "a.wav,soon\n")
        page.keyboard.press("2")
        expect(status).to_contain_text("line 3: 'soon' is not a time")
        assert table_path.read_text() == valid_content + "a.wav,soon\n"
        table_path.write_text(valid_content)
        press_key(page, "2", 3)
        expect(status).to_be_empty()
    assert read_labels(table_path) == ["anger", "neutral"]
