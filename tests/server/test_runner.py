import signal
import subprocess
import sys
import time

import pytest

from helpers.audio import EXAMPLE_PATH
from helpers.server import (
    FILE_PART_HEADER,
    format_upload_headers,
    open_raw_connection,
    open_stream,
    receive_json,
    receive_until_closed,
    run_test_server,
)


@pytest.mark.slow
@pytest.mark.parametrize("complete_request_count", [0, 1])
def test_incomplete_headers_time_out(complete_request_count, recognizer):
    complete_requests = "GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n" * complete_request_count
    with (
        run_test_server(recognizer, idle_seconds=2) as address,
        open_raw_connection(address, complete_requests) as connection,
    ):
        time.sleep(0.1)
        connection.sendall(b"GET / HTTP/1.1\r\nHost: loc")
        with connection.makefile("rb") as reader:
            responses = reader.read()  # returns when the server closes the connection
    assert responses.count(b"200 OK") == complete_request_count


@pytest.mark.slow
def test_sigterm_completes_in_flight_uploads_and_streams(pcm):
    command = [sys.executable, "-m", "intone", "serve", "--port=0", "--model=fast"]
    body = FILE_PART_HEADER + EXAMPLE_PATH.read_bytes() + b"\r\n--b--\r\n"
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        address = process.stderr.readline().split("//")[1].strip()
        with (
            open_stream(address) as websocket,
            open_raw_connection(address, format_upload_headers(len(body))) as upload_connection,
        ):
            upload_connection.sendall(body[:1000])
            websocket.send(pcm.tobytes())
            assert not receive_json(websocket)["final"]
            process.send_signal(signal.SIGTERM)
            assert receive_until_closed(websocket)[-1]["final"]
            assert websocket.close_code == 1001
            upload_connection.sendall(body[1000:])
            assert b"200 OK" in upload_connection.recv(1024)
        assert "Traceback" not in process.stderr.read()
