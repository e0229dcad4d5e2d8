"""A real server on a free loopback port, and clients for it."""

import json
import socket
import threading
import time
from contextlib import contextmanager

import httpx
import pytest
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from helpers.audio import EXAMPLE_PATH
from intone.server.app import create_app
from intone.server.runner import Server, create_listener
from intone.server.settings import ServerSettings

TIMEOUT_SECONDS = 30
MULTIPART_HEADERS = {"content-type": "multipart/form-data; boundary=b"}
FILE_PART_HEADER = b'--b\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\n'


@contextmanager
def run_test_server(recognizer, **setting_values):
    """Run the service in a thread, and yield its address as HOST:PORT."""
    settings = ServerSettings(**setting_values)
    server = Server(create_app(recognizer, settings), settings.idle_seconds)
    with create_listener("127.0.0.1", 0) as listener:
        port = listener.getsockname()[1]
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield f"127.0.0.1:{port}"
        finally:
            server.should_exit = True
            thread.join()


def send_request(address, method, path, **options):
    # The requests are plain HTTP, so verify=False only skips loading the CA bundle each time.
    url = f"http://{address}{path}"
    return httpx.request(method, url, trust_env=False, verify=False, timeout=60, **options)


def upload_audio(address, content=None, **options):
    """POST `content`, by default the example recording, under the name a.flac."""
    if content is None:
        content = EXAMPLE_PATH.read_bytes()
    files = {"file": ("a.flac", content)}
    return send_request(address, "POST", "/v1/predict", files=files, **options)


def open_stream(address, query="", **options):
    return connect(f"ws://{address}/v1/stream{query}", proxy=None, **options)


def open_raw_connection(address, request_text):
    """Connect a TCP socket and send `request_text`, which may be an incomplete request."""
    host, port = address.split(":")
    connection = socket.create_connection((host, int(port)), timeout=TIMEOUT_SECONDS)
    connection.sendall(request_text.encode())
    return connection


def format_upload_headers(content_length):
    return (
        f"POST /v1/predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: {content_length}\r\n"
        "Content-Type: multipart/form-data; boundary=b\r\n\r\n"
    )


def encode_pcm(samples):
    """Convert float samples to a 16-bit little-endian array."""
    return (samples * 32767).astype("<i2")


def send_command(websocket, command):
    websocket.send(json.dumps({"type": command}))


def receive_json(websocket):
    return json.loads(websocket.recv(TIMEOUT_SECONDS))


def receive_until_closed(websocket):
    messages = []
    with pytest.raises(ConnectionClosed):
        while True:
            messages.append(receive_json(websocket))
    return messages


def wait_for_metric(address, expected_line):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while expected_line not in send_request(address, "GET", "/metrics").text.splitlines():
        if time.monotonic() > deadline:
            pytest.fail(f"timed out waiting for the metric {expected_line}")
        time.sleep(0.05)
