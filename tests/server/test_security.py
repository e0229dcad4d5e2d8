import pytest
from websockets.exceptions import InvalidStatus

from helpers.server import (
    open_stream,
    receive_json,
    run_test_server,
    send_command,
    send_request,
    upload_audio,
)

TOKEN = "correct horse"
AUTHORIZATION_HEADER = {"Authorization": f"Bearer {TOKEN}"}
ALLOWED_ORIGIN = "https://app.example"


@pytest.fixture(scope="module")
def protected_address(recognizer):
    with run_test_server(
        recognizer, token=TOKEN, allowed_origins=[ALLOWED_ORIGIN], allowed_hosts=["api.example"]
    ) as address:
        yield address


@pytest.mark.parametrize(
    ("headers", "expected_status"),
    [
        ({"Host": "other.example"}, 403),
        ({"Host": "localhost.other.example:80"}, 403),
        ({"Origin": "http://other.example"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Host": "localhost:9", "Origin": "http://localhost:9"}, 200),
        ({"Host": "[::1]:9"}, 200),
    ],
)
def test_upload_checks_host_and_origin(headers, expected_status, address):
    assert upload_audio(address, headers=headers).status_code == expected_status


def test_stream_rejects_unknown_origin(address):
    with (
        pytest.raises(InvalidStatus, match="403"),
        open_stream(address, origin="http://other.example"),
    ):
        pass


@pytest.mark.parametrize(
    ("path", "expected_status"),
    [("/", 200), ("/page/main.js", 200), ("/health", 200), ("/v1/model", 401), ("/metrics", 401)],
)
def test_token_is_required_except_for_page_and_health(path, expected_status, protected_address):
    assert send_request(protected_address, "GET", path).status_code == expected_status


def test_upload_rejects_invalid_token(protected_address):
    response = upload_audio(protected_address, headers={"Authorization": "Bearer invalid"})
    assert response.status_code == 401


def test_upload_accepts_token_with_allowed_host_and_origin(protected_address):
    headers = AUTHORIZATION_HEADER | {"Origin": ALLOWED_ORIGIN, "Host": "api.example"}
    response = upload_audio(protected_address, headers=headers)
    assert response.status_code == 200
    assert response.headers["access-control-allow-origin"] == ALLOWED_ORIGIN


def test_stream_requires_token(protected_address):
    with pytest.raises(InvalidStatus, match="401"), open_stream(protected_address):
        pass
    with open_stream(protected_address, additional_headers=AUTHORIZATION_HEADER) as websocket:
        send_command(websocket, "end_turn")
        assert receive_json(websocket) == {"done": "end_turn"}
