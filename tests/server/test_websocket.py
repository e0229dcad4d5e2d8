import errno
import socket
import threading
from tempfile import SpooledTemporaryFile

import numpy as np
import pytest
from websockets.exceptions import InvalidStatus

from helpers.audio import EXAMPLE_PATH, RATE, iter_chunks, load_sentence, make_silence
from helpers.server import (
    TIMEOUT_SECONDS,
    encode_pcm,
    format_upload_headers,
    open_raw_connection,
    open_stream,
    receive_json,
    receive_until_closed,
    run_test_server,
    send_command,
    wait_for_metric,
)
from intone.streaming.stream import Stream


@pytest.mark.slow
def test_stream_matches_library_events(address, recognizer, pcm):
    with open_stream(address, f"?sample_rate={RATE}") as websocket:
        websocket.send(pcm[:9000].tobytes())
        send_command(websocket, "reset")
        while receive_json(websocket) != {"done": "reset"}:
            pass
        for command in ("end_turn", "close"):
            for chunk in iter_chunks(pcm, [333]):
                websocket.send(chunk.tobytes())
            send_command(websocket, command)
        messages = receive_until_closed(websocket)
    local_stream = recognizer.stream(RATE)
    first_turn = [event.to_dict() for event in local_stream.run([pcm])]
    second_turn = [event.to_dict() for event in local_stream.run([pcm])]
    assert messages == [*first_turn, {"done": "end_turn"}, *second_turn]


@pytest.mark.slow
def test_stream_with_turns_has_one_final_event_per_turn(address):
    samples = np.concatenate([load_sentence(0), make_silence(1), load_sentence(1)])
    with open_stream(address, "?turns=true") as websocket:
        websocket.send(encode_pcm(samples).tobytes())
        send_command(websocket, "close")
        events = receive_until_closed(websocket)
    assert [event["id"] for event in events[-2:]] == [0, 0]
    assert [event["final"] for event in events[-2:]] == [False, True]


@pytest.mark.parametrize(
    "query",
    [
        "?sample_rate=1",
        "?rate=8000",
        "?channels=0",
        "?channel=5",
        "?min_confidence=nan",
        "?alert=x",
        "?rescore_seconds=0",
    ],
)
def test_stream_rejects_invalid_parameter(query, address):
    with open_stream(address, query) as websocket:
        assert receive_until_closed(websocket)[0]["error"]


@pytest.mark.parametrize("text", ["hello", "[1]", '{"type": []}', '{"type": "shutdown"}'])
def test_stream_rejects_invalid_text_message(text, address):
    with open_stream(address) as websocket:
        websocket.send(text)
        assert "end_turn, reset, close" in receive_until_closed(websocket)[0]["error"]
        assert websocket.close_code == 1008


def test_stream_rejects_audio_file(address):
    with open_stream(address) as websocket:
        websocket.send(EXAMPLE_PATH.read_bytes())
        assert "not raw PCM" in receive_until_closed(websocket)[0]["error"]


@pytest.mark.slow
def test_ping_is_answered_behind_a_backlog_of_audio(recognizer, pcm, monkeypatch):
    push = Stream.push
    scoring_allowed = threading.Event()
    monkeypatch.setattr(Stream, "push", lambda *args: scoring_allowed.wait(60) and push(*args))
    with run_test_server(recognizer) as address, open_stream(address) as websocket:
        try:
            for _ in range(6):  # more than the server holds in memory
                websocket.send(bytes(10**6))
            send_command(websocket, "end_turn")
            websocket.send(pcm.tobytes())
            send_command(websocket, "close")
            assert websocket.ping().wait(TIMEOUT_SECONDS)
        finally:
            scoring_allowed.set()
        messages = receive_until_closed(websocket)
    assert messages[0] == {"done": "end_turn"}
    assert messages[-1]["final"]
    assert messages[-1]["start"] == pytest.approx(3e6 / RATE, abs=0.2)


def test_backlog_above_the_limit_loses_no_audio(address, pcm):
    with open_stream(address) as websocket:
        for _ in range(5):
            websocket.send(bytes(600_002))  # the limit is 1 MB
        websocket.send(pcm.tobytes())
        send_command(websocket, "close")
        last_event = receive_until_closed(websocket)[-1]
    assert last_event["start"] == pytest.approx(1.5e6 / RATE, abs=0.2)


def test_stream_reports_a_full_disk(address, monkeypatch):
    def raise_disk_full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(SpooledTemporaryFile, "write", raise_disk_full)
    with open_stream(address) as websocket:
        websocket.send(bytes(640))
        assert "No space left" in receive_until_closed(websocket)[0]["error"]


@pytest.mark.slow
def test_disconnected_clients_are_released_without_affecting_other_streams(address, pcm):
    with open_stream(address) as open_websocket:
        for _ in range(5):
            open_raw_connection(address, format_upload_headers(999) + "--b\r\n").close()
            with open_stream(address) as dropped_websocket:
                dropped_websocket.send(pcm.tobytes())
                dropped_websocket.socket.shutdown(socket.SHUT_RDWR)
        wait_for_metric(address, "intone_streams_open 1.0")
        open_websocket.send(pcm.tobytes())
        send_command(open_websocket, "close")
        assert receive_until_closed(open_websocket)[-1]["final"]


@pytest.mark.slow
def test_stream_limit_and_idle_timeout_are_enforced(recognizer, pcm):
    with (
        run_test_server(recognizer, max_streams=1, idle_seconds=1) as address,
        open_stream(address) as idle_websocket,
        open_raw_connection(address, format_upload_headers(999)) as stalled_upload,
    ):
        with pytest.raises(InvalidStatus) as rejection, open_stream(address):
            pass
        idle_websocket.send(pcm.tobytes())
        messages = receive_until_closed(idle_websocket)
        assert b" 408 " in stalled_upload.recv(1024)
    assert rejection.value.response.status_code == 503
    assert messages[-2]["final"]
    assert "no message was received for 1 s" in messages[-1]["error"]
