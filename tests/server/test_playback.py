"""POST /v1/playback, which the service's page uses."""

import base64
import io
import json

import numpy as np
import pytest

from helpers.audio import EXAMPLE_PATH, load_sentence, write_audio
from helpers.server import run_test_server, send_request, upload_audio
from intone.audio import AudioFile
from intone.errors import AudioError

pytestmark = pytest.mark.slow

TOKEN = "open sesame"
HEADERS = {"Authorization": f"Bearer {TOKEN}"}


@pytest.fixture(scope="module")
def playback_address(recognizer):
    with run_test_server(recognizer, token=TOKEN, max_upload_mb=1) as address:
        yield address


def post_playback(address, content, headers=HEADERS, **query):
    files = {"file": ("a.flac", content)}
    return send_request(address, "POST", "/v1/playback", files=files, headers=headers, params=query)


def read_messages(response):
    messages = map(json.loads, response.text.splitlines())
    return [message for message in messages if message["type"] != "progress"]


def test_playback_sends_result_then_each_scored_channel(playback_address, tmp_path):
    samples = np.stack([load_sentence(index)[:16_000] for index in range(2)])
    content = write_audio(tmp_path / "stereo.wav", samples).read_bytes()
    response = post_playback(playback_address, content, channel="each")
    result, waveform, *audio, end = read_messages(response)
    expected = upload_audio(playback_address, content, headers=HEADERS, params={"channel": "each"})
    assert result["result"] == expected.json()
    assert [row["channel"] for row in result["triage"]] == [0, 1]
    assert {channel for channel, _ in waveform["waveform"]["channels"]} == {0, 1}
    assert [message["channel"] for message in audio] == [None, 0, 1]
    for message, expected_samples in zip(audio, [samples.mean(axis=0), *samples], strict=True):
        (block,) = AudioFile(io.BytesIO(base64.b64decode(message["data"]))).iter_blocks()
        assert np.corrcoef(block[0, :16_000], expected_samples)[0, 1] > 0.9
    assert end == {"type": "end"}


def test_playback_enforces_token_and_upload_limit(playback_address):
    assert post_playback(playback_address, b"audio", headers={}).status_code == 401
    assert post_playback(playback_address, bytes(1_000_001)).status_code == 413


def test_playback_reports_error_after_result_as_message(playback_address, monkeypatch):
    def fail_rendering(*_):
        raise AudioError("cannot be read")

    monkeypatch.setattr("intone.server.playback.render_playback", fail_rendering)
    result, error = read_messages(post_playback(playback_address, EXAMPLE_PATH.read_bytes()))
    assert result["result"]["segments"]
    assert error == {"type": "error", "error": "cannot be read"}
