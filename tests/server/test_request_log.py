import logging
import time

import pytest
from prometheus_client.parser import text_string_to_metric_families

import intone
from helpers.server import (
    TIMEOUT_SECONDS,
    open_raw_connection,
    open_stream,
    receive_until_closed,
    run_test_server,
    send_command,
    send_request,
    upload_audio,
)

TOKEN = "a-long-secret"
AUTHORIZATION = {"Authorization": f"Bearer {TOKEN}"}


@pytest.fixture(scope="module")
def fast_recognizer():
    return intone.load("fast")


@pytest.fixture
def token_address(fast_recognizer, caplog):
    caplog.set_level(logging.INFO, "intone")
    with run_test_server(fast_recognizer, token=TOKEN) as address:
        yield address


def wait_for_entry(caplog, request_id):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while time.monotonic() < deadline:
        for record in caplog.records:
            if getattr(record, "fields", {}).get("request_id") == request_id:
                return record.fields
        time.sleep(0.01)
    pytest.fail(f"no log entry has the request ID {request_id}")


def read_counter(address, name):
    text = send_request(address, "GET", "/metrics", headers=AUTHORIZATION).text
    return {
        tuple(sample.labels.values()): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
        if sample.name == name
    }


def test_every_response_is_identified_logged_and_counted(token_address, caplog):
    responses = [
        upload_audio(token_address, headers=AUTHORIZATION),
        upload_audio(token_address, headers=AUTHORIZATION, params={"min_confidence": 2}),
        upload_audio(token_address, b"not audio", headers=AUTHORIZATION),
        upload_audio(token_address, b""),
        send_request(token_address, "GET", "/health", headers={"Origin": "http://localhost:1"}),
        send_request(token_address, "GET", "/missing", headers=AUTHORIZATION),
    ]
    entries = [wait_for_entry(caplog, response.headers["x-request-id"]) for response in responses]
    expected = [("/v1/predict", status) for status in (200, 400, 422, 401)]
    expected += [("/health", 403), ("other", 404)]
    assert [(entry["route"], entry["status"]) for entry in entries] == expected
    assert entries[0]["audio_seconds"] == responses[0].json()["duration"]
    assert entries[2]["error"] == responses[2].json()["error"]

    with open_raw_connection(token_address, "not HTTP\r\n\r\n") as connection:
        assert b"400" in connection.recv(1024)
    expected_counts = {(route, str(status)): 1 for route, status in [*expected, ("other", 400)]}
    assert read_counter(token_address, "intone_responses_total") == expected_counts
    assert sum(read_counter(token_address, "intone_uploads_total").values()) == 4


def test_log_has_no_token_or_file_name(token_address, caplog):
    upload_audio(token_address, b"not audio", headers=AUTHORIZATION)
    upload_audio(token_address, headers=AUTHORIZATION, params={"priors": TOKEN})
    send_request(token_address, "GET", f"/{TOKEN}?token={TOKEN}", headers={"X-Request-ID": TOKEN})
    wait_for_entry(caplog, "[token]")
    logged = str([vars(record) for record in caplog.records if record.name.startswith("intone")])
    assert TOKEN not in logged
    assert "a.flac" not in logged


@pytest.mark.parametrize(("request_id", "is_kept"), [("call-42", True), ('a "b"', False)])
def test_client_request_id_is_kept_if_valid(request_id, is_kept, address):
    response = send_request(address, "GET", "/health", headers={"X-Request-ID": request_id})
    assert (response.headers["x-request-id"] == request_id) == is_kept


@pytest.mark.parametrize(("command", "close_code"), [("close", 1000), ("unknown", 1008)])
def test_stream_is_logged_with_close_code(command, close_code, token_address, pcm, caplog):
    with open_stream(token_address, additional_headers=AUTHORIZATION) as websocket:
        websocket.send(pcm[:8000].tobytes())
        send_command(websocket, command)
        receive_until_closed(websocket)
    entry = wait_for_entry(caplog, websocket.response.headers["x-request-id"])
    assert (entry["method"], entry["status"], entry["close_code"]) == ("WS", 101, close_code)
    assert ("error" in entry) == (close_code == 1008)
    assert read_counter(token_address, "intone_streams_closed_total") == {(str(close_code),): 1}


def test_internal_error_is_json_with_request_id(token_address, caplog, capfd, monkeypatch):
    monkeypatch.setattr(intone.Recognizer, "predict", lambda *_, **__: 1 / 0)
    response = upload_audio(token_address, headers=AUTHORIZATION)
    assert response.status_code == 500
    assert "internal error" in response.json()["error"]
    assert wait_for_entry(caplog, response.headers["x-request-id"])["status"] == 500
    assert [record.exc_info[0] for record in caplog.records if record.exc_info] == [
        ZeroDivisionError
    ]
    # This traceback is expected, so assert_no_server_traceback must not see it.
    caplog.clear()
    capfd.readouterr()
