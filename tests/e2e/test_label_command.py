import csv
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager

import httpx
import pytest

import intone
from helpers.audio import SPEEDS
from intone.jobs.label import open_labeling_session

pytestmark = pytest.mark.slow

LABELS_OPTION = f"--labels={','.join(SPEEDS)}"


@contextmanager
def start_label_server(*arguments, stop_signal=signal.SIGKILL, **environment):
    """Run `intone label` in a subprocess and yield its URL. By default, it ends as in a crash."""
    command = [sys.executable, "-m", "intone", "label", *map(str, arguments), "--port=0", "-mfast"]
    environment = os.environ | environment
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment) as process:
        try:
            matches = (re.search(r"http://[\d.:]+", line) for line in process.stderr)
            yield next(match[0] for match in matches if match)
        finally:
            process.send_signal(stop_signal)


def read_rows(table_path, delimiter=","):
    with table_path.open() as file:
        return list(csv.DictReader(file, delimiter=delimiter))


def submit_answer(client, label):
    """Fetch the current segment's audio, and label it."""
    query_id = client.get("/v1/state").json()["question"]["id"]
    assert client.get("/v1/audio", params={"id": query_id}).content.startswith(b"RIFF")
    client.post("/v1/answer", params={"id": query_id, "label": label}).raise_for_status()


@pytest.mark.browser
def test_label_page_resumes_after_a_kill_and_its_table_trains_adapt(
    toy_table, tmp_path, phone_page
):
    from playwright.sync_api import expect

    table_path = tmp_path / "labels.csv"
    segment = phone_page.locator("#segment")

    def press_key(key, expected_number):
        phone_page.keyboard.press(key)
        expect(segment).to_contain_text(f"Segment {expected_number}:")

    def label_segments(first_number, last_number):
        for number in range(first_number, last_number + 1):
            true_label = segment.get_attribute("title").split("/")[-2]
            press_key(str(list(SPEEDS).index(true_label) + 1), number + 1)

    with start_label_server(toy_table, "-o", table_path, LABELS_OPTION) as url:
        phone_page.goto(url)
        expect(segment).to_contain_text("Segment 1:")
        label_segments(1, 5)
        sixth_title = segment.get_attribute("title")
        press_key("s", 7)
        press_key("u", 6)
        assert segment.get_attribute("title") == sixth_title
        press_key("s", 7)
        expect(phone_page.locator("#guessed")).to_be_empty()
        phone_page.keyboard.press("g")
        expect(phone_page.locator("#guessed")).to_contain_text("guess is")
    phone_page.keyboard.press("1")
    expect(phone_page.get_by_role("status")).to_contain_text("Not saved")
    assert [bool(row["label"]) for row in read_rows(table_path)] == [True] * 5 + [False]

    with start_label_server(toy_table, "-o", table_path, LABELS_OPTION) as url:
        phone_page.goto(url)
        expect(segment).to_contain_text("Segment 7:")
        label_segments(7, 24)
        expect(phone_page.locator("#score")).to_contain_text("With your labels")
        expect(phone_page.locator("body")).to_contain_text("speaker-independent")
    rows = read_rows(table_path)
    assert len({row["path"] for row in rows}) == 24
    assert [row["drawn"] for row in rows] == ["random", "chosen", "chosen"] * 8
    assert all(f"/{row['label']}" in row["path"] for row in rows)
    result = intone.adapt(table_path, tmp_path / "model", model="fast")
    assert result.after.clips == 8
    assert "speaker-independent" in result.after.protocol
    assert intone.evaluate(toy_table, tmp_path / "model").ua > 0.8


def test_label_server_enforces_access_rules_and_keeps_user_edits(toy_table, tmp_path, run_cli):
    table_path = tmp_path / "labels.csv"
    authorization = {"Authorization": "Bearer test token"}
    for index, path in enumerate(sorted(toy_table.parent.glob("audio/plain/*"))[:3]):
        shutil.copy(path, tmp_path / f"={index}.wav")
    with (
        start_label_server(tmp_path, "-o", table_path, "--token=test token") as url,
        httpx.Client(base_url=url, trust_env=False) as client,
    ):
        assert client.get("/v1/state").status_code == 401
        assert client.get("/v1/audio?id=0").status_code == 401
        for header in ({"Origin": "http://other.example"}, {"Host": "other.example"}):
            assert client.post("/v1/undo", headers=authorization | header).status_code == 403
        client.headers.update(authorization)
        state = client.get("/v1/state").json()
        assert "guess" not in str(state)
        answer = {"id": state["question"]["id"], "label": "joy"}
        assert client.post("/v1/answer", params=answer | {"label": "=1"}).status_code == 409
        assert client.post("/v1/answer", params=answer).status_code == 200
        assert client.post("/v1/answer", params=answer).status_code == 409  # a duplicate request

        # A spreadsheet program changes the delimiter, and the user adds a column.
        header, row = table_path.read_text().replace(",", ";").splitlines()
        table_path.write_text(f"{header};Note\n{row};mine\n")
        submit_answer(client, "anger")
        assert "another run" in run_cli("label", tmp_path, "-o", table_path, "--port=0").err
    rows = read_rows(table_path, delimiter=";")
    assert all(row["path"].startswith("./=") for row in rows)
    assert [row["Note"] for row in rows] == ["mine", ""]


def test_labels_of_embedded_audio_outlive_the_process(toy_table, tmp_path, run_cli):
    import pyarrow as pa
    import pyarrow.parquet as pq

    def write_parquet(audio_paths):
        cells = [{"bytes": path.read_bytes(), "path": "take.wav"} for path in audio_paths]
        pq.write_table(pa.table({"audio": cells}), parquet_path)

    parquet_path = tmp_path / "clips.parquet"
    table_path = tmp_path / "my labels.csv"
    temporary_directory = tmp_path / "temporary"
    temporary_directory.mkdir()
    audio_paths = sorted(toy_table.parent.glob("audio/*/s00_0.wav"))
    write_parquet(audio_paths)
    with (
        start_label_server(
            parquet_path,
            "-o",
            table_path,
            stop_signal=signal.SIGTERM,
            TMPDIR=str(temporary_directory),
        ) as url,
        httpx.Client(base_url=url, trust_env=False) as client,
    ):
        submit_answer(client, "anger")
        submit_answer(client, "neutral")
        adapt_command = client.get("/v1/state").json()["command"]
    assert not list(temporary_directory.rglob("*.wav"))

    write_parquet(reversed(audio_paths))
    with open_labeling_session([str(parquet_path)], table_path, intone.load("fast")) as session:
        assert session.get_state()["left"] == 1
    completed = run_cli(*shlex.split(adapt_command)[1:-1], tmp_path / "model")
    assert completed.status == 0
    assert "Classes: anger, neutral" in completed.out


@pytest.mark.parametrize("content", ["path,label\na.wav,joy\n", "my notes"])
def test_label_never_overwrites_another_table(content, toy_table, tmp_path, run_cli):
    table_path = tmp_path / "labels.csv"
    table_path.write_text(content)
    completed = run_cli("label", toy_table, "-o", table_path, "--port=0", "-mfast")
    assert completed.status == 2
    assert "choose another --output" in completed.err
    assert table_path.read_text() == content
