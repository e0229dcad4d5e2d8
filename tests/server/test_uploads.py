import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import intone
from helpers.audio import EXAMPLE_PATH, load_sentence, make_silence, write_audio
from helpers.server import (
    FILE_PART_HEADER,
    MULTIPART_HEADERS,
    format_upload_headers,
    open_raw_connection,
    open_stream,
    receive_json,
    run_test_server,
    send_request,
    upload_audio,
    wait_for_metric,
)


@pytest.mark.slow
def test_upload_matches_library_result_and_is_counted(recognizer):
    expected = recognizer.predict(EXAMPLE_PATH).to_dict() | {"file": "a.flac"}
    with run_test_server(recognizer) as address:
        assert upload_audio(address).json() == expected
        response = upload_audio(address, params={"channel": "each", "min_confidence": 1})
        segment = response.json()["segments"][0]
        assert segment["channel"] == 0
        assert segment["emotion"] is None
        wait_for_metric(address, 'intone_uploads_total{status="200"} 2.0')


@pytest.mark.parametrize(
    ("request_options", "expected_status"),
    [
        ({}, 400),
        ({"json": {"file": "x"}}, 400),
        ({"data": {"file": "text"}}, 400),
        ({"files": {"other": b"x"}}, 400),
        ({"files": [("file", b"x"), ("file", b"y")]}, 400),
        ({"files": {"file": b"x"}, "data": {"channel": "each"}}, 400),
        ({"files": {"file": b"x"}, "params": {"min_confidence": "nan"}}, 400),
        ({"files": {"file": b"x"}, "params": {"channel": "left"}}, 400),
        ({"content": b"junk", "headers": MULTIPART_HEADERS}, 400),
        ({"content": b"junk", "headers": {"content-type": "multipart/form-data"}}, 400),
        ({"files": {"file": b""}}, 422),
        ({"files": {"file": ("<b>\u2028.wav", b"notes")}}, 422),
        ({"files": {"file": EXAMPLE_PATH.read_bytes()}, "params": {"channel": 3}}, 422),
    ],
)
def test_upload_rejects_invalid_request_with_message(request_options, expected_status, address):
    response = send_request(address, "POST", "/v1/predict", **request_options)
    assert response.status_code == expected_status
    assert response.json()["error"]


@pytest.mark.parametrize(
    ("query", "parameter"),
    [("prior=neutral=0.8", "prior"), ("chanel=each", "chanel"), ("channel=0&channel=1", "channel")],
)
def test_upload_rejects_unknown_or_repeated_parameter(query, parameter, address):
    files = {"file": EXAMPLE_PATH.read_bytes()}
    response = send_request(address, "POST", f"/v1/predict?{query}", files=files)
    assert response.status_code == 400
    assert response.json()["error"].startswith(f"{parameter}:")


def test_upload_rejects_oversized_content_length(address):
    with open_raw_connection(address, format_upload_headers(10**10)) as connection:
        assert b" 413 " in connection.recv(1024)


def test_upload_rejects_oversized_chunked_body(address):
    chunks = iter([FILE_PART_HEADER, bytes(10**6)])
    response = send_request(
        address, "POST", "/v1/predict", content=chunks, headers=MULTIPART_HEADERS
    )
    assert response.status_code == 413


@pytest.mark.slow
def test_upload_rejects_audio_over_duration_limit(address, tmp_path):
    with_duration_header = write_audio(tmp_path / "a.flac", make_silence(60), "flac")
    without_duration_header = write_audio(
        tmp_path / "b.webm", make_silence(31), "libopus", 48_000, live="1"
    )
    for path in (with_duration_header, without_duration_header):
        response = upload_audio(address, path.read_bytes())
        assert response.status_code == 413
        assert "limit of 20 s" in response.text


@pytest.mark.slow
def test_full_queue_returns_503_without_blocking_streams(monkeypatch, pcm):
    recognizer = intone.load(threads=1)
    release_event = threading.Event()
    original_predict = recognizer.predict

    def predict_after_release(*args, **kwargs):
        assert release_event.wait(60)
        return original_predict(*args, **kwargs)

    monkeypatch.setattr(recognizer, "predict", predict_after_release)
    with run_test_server(recognizer, max_queue=1) as address, ThreadPoolExecutor() as executor:
        admitted_uploads = [executor.submit(upload_audio, address) for _ in range(2)]
        wait_for_metric(address, "intone_uploads_queued 2.0")
        rejected_response = upload_audio(address)
        with open_stream(address) as websocket:
            websocket.send(pcm.tobytes())
            event = receive_json(websocket)
        release_event.set()
        assert rejected_response.status_code == 503
        assert rejected_response.headers["retry-after"] == "1"
        assert event["emotion"]
        assert [future.result().status_code for future in admitted_uploads] == [200, 200]
        assert upload_audio(address).status_code == 200


@pytest.mark.slow
def test_concurrent_large_uploads_match_library_result(recognizer, tmp_path):
    samples = np.tile(np.concatenate([load_sentence(), make_silence(1)]), 12)
    path = write_audio(tmp_path / "a.wav", samples)
    assert path.stat().st_size > 2**20  # the threshold for scoring on several cores
    files = {"file": ("a.wav", path.read_bytes())}
    with run_test_server(recognizer) as address, ThreadPoolExecutor(3) as executor:
        futures = [
            executor.submit(send_request, address, "POST", "/v1/predict", files=files)
            for _ in range(3)
        ]
        expected = recognizer.predict(path).to_dict() | {"file": "a.wav"}
        for future in futures:
            assert future.result().json() == expected
