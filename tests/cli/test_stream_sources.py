"""The audio sources of `intone stream`: standard input and the microphone."""

import json
import subprocess
import sys
import types

import pytest

from helpers.audio import EXAMPLE_PATH, RATE, iter_chunks, load_sentence
from intone import AudioError
from intone.cli import capture


@pytest.fixture
def pcm():
    return (load_sentence() * 32767).astype("<i2")


def run_stream_command(stdin_bytes):
    command = [sys.executable, "-m", "intone", "stream"]
    return subprocess.run(command, input=stdin_bytes, capture_output=True, timeout=120)


@pytest.mark.slow
def test_stream_reads_raw_pcm_from_stdin(pcm, recognizer):
    last_event = json.loads(run_stream_command(pcm.tobytes()).stdout.splitlines()[-1])
    expected = recognizer.predict(pcm, RATE).segments[0].to_dict()
    model_fields = recognizer.model_info.to_json_fields()
    assert last_event == {"id": 0, "final": True, **expected, **model_fields}


@pytest.mark.slow
def test_stream_rejects_a_container_on_stdin():
    completed = run_stream_command(EXAMPLE_PATH.read_bytes())
    assert completed.returncode == 1
    assert b"not raw PCM" in completed.stderr


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("usb", 0),
        ("Headset", 1),
        ("high definition audio", 5),
        ("usb wasapi", 4),
        ("5", 5),
        ("microphone", "several inputs: 0: .*; 2: "),
        ("speakers", "none of the inputs: 0: "),
    ],
)
def test_open_microphone_resolves_a_name_that_several_host_apis_list(query, expected, monkeypatch):
    rows = [
        ("Microphone (USB Headset)", 0, 1),
        ("Headset", 0, 1),
        ("Microphone (Realtek High Defini", 0, 2),  # MME truncates names
        ("Speakers (USB Headset)", 0, 0),
        ("Microphone (USB Headset)", 1, 1),
        ("Microphone (Realtek High Definition Audio)", 1, 2),
    ]
    devices = [
        {"index": index, "name": name, "hostapi": host_api, "max_input_channels": channel_count}
        for index, (name, host_api, channel_count) in enumerate(rows)
    ]
    opened_devices = []
    sounddevice = types.SimpleNamespace(
        query_devices=lambda: devices,
        query_hostapis=lambda: [{"name": "MME"}, {"name": "Windows WASAPI"}],
        default=types.SimpleNamespace(hostapi=0),
        RawInputStream=lambda *_, device, **__: opened_devices.append(device),
        PortAudioError=OSError,
    )
    monkeypatch.setitem(sys.modules, "sounddevice", sounddevice)
    if isinstance(expected, str):
        with pytest.raises(AudioError, match=expected):
            capture.open_microphone(query, RATE, 1)
    else:
        capture.open_microphone(query, RATE, 1)
        assert opened_devices == [expected]


@pytest.mark.slow
def test_stream_finalizes_microphone_speech_on_ctrl_c(pcm, run_cli, monkeypatch, recognizer):
    chunks = iter_chunks(pcm, [800])

    class FakeInputStream:
        def __init__(self, *_, **__): ...
        def __enter__(self): ...
        def __exit__(self, *_): ...

        def read(self, _):
            chunk = next(chunks, None)
            if chunk is None:
                raise KeyboardInterrupt
            return chunk.tobytes(), False

    sounddevice = types.SimpleNamespace(RawInputStream=FakeInputStream, PortAudioError=OSError)
    monkeypatch.setitem(sys.modules, "sounddevice", sounddevice)
    completed = run_cli("stream", "--source=microphone", "--rate=16000", "--format=live")
    assert completed.status == 0
    assert recognizer.predict(pcm, RATE).segments[0].emotion in completed.out
