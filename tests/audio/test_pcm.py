"""Headerless PCM and G.711 input, through every interface."""

import json
import subprocess
import sys

import numpy as np
import pytest

from helpers.audio import (
    EXAMPLE_PATH,
    RATE,
    iter_chunks,
    load_sentence,
    make_silence,
    write_audio,
    write_sphere,
)
from helpers.server import open_stream, run_test_server, send_command
from intone import UsageError
from intone.audio import AudioFile, PcmFormat, read_audio

DEFAULT_RATE_BY_ENCODING = {"s16le": 16_000, "f32le": 16_000, "mulaw": 8000, "alaw": 8000}


def fetch_final_websocket_event(recognizer, content, encoding):
    with (
        run_test_server(recognizer) as address,
        open_stream(address, f"?encoding={encoding}") as websocket,
    ):
        websocket.send(content)
        send_command(websocket, "close")
        return json.loads(list(websocket)[-1])


@pytest.mark.parametrize("encoding", ["mulaw", "alaw"])
def test_pcm_format_decodes_all_g711_codes_like_ffmpeg(encoding, tmp_path):
    all_codes = bytes(range(256))
    path = tmp_path / "codes"
    path.write_bytes(all_codes)
    pcm = PcmFormat.from_encoding(encoding, RATE, 2)
    samples, _ = pcm.decode(all_codes)
    (expected,) = AudioFile(path, pcm=pcm).iter_blocks()
    np.testing.assert_array_equal(samples, expected)


@pytest.mark.slow
@pytest.mark.parametrize(("encoding", "sample_rate"), DEFAULT_RATE_BY_ENCODING.items())
def test_headerless_audio_scores_match_wav_in_every_interface(
    encoding, sample_rate, tmp_path, recognizer, run_cli
):
    codec = f"pcm_{encoding}"
    raw_path = write_audio(tmp_path / "a.raw", load_sentence(), codec, sample_rate, encoding)
    wav_path = write_audio(tmp_path / "a.wav", load_sentence(), codec, sample_rate)
    content = raw_path.read_bytes()
    expected_scores = recognizer.predict(wav_path).to_dict()["scores"]

    # An odd chunk size splits multi-byte samples across chunks.
    chunks = (chunk.tobytes() for chunk in iter_chunks(np.frombuffer(content, np.uint8), [161]))
    events = list(recognizer.stream(sample_rate, encoding=encoding).run(chunks))
    cli_run = run_cli("predict", raw_path, wav_path, "--encoding", encoding.upper(), "-f", "jsonl")
    assert len(cli_run.records) == 2
    records = [
        events[-1].to_dict(),
        recognizer.predict(content, encoding=encoding).to_dict(),
        *cli_run.records,
        fetch_final_websocket_event(recognizer, content, encoding),
    ]
    for record in records:
        assert record["scores"] == pytest.approx(expected_scores, abs=0.01)


@pytest.mark.slow
def test_stream_command_reads_mulaw_from_pipe(tmp_path, recognizer):
    path = write_audio(tmp_path / "a.raw", load_sentence(), "pcm_mulaw", 8000, "mulaw")
    content = path.read_bytes()
    command = [sys.executable, "-m", "intone", "stream", "-mfast", "--encoding=mu-law"]
    last_event = json.loads(subprocess.check_output(command, input=content).splitlines()[-1])
    expected_end = recognizer.predict(content, encoding="mulaw").segments[0].end
    assert last_event["end"] == round(expected_end, 3)


@pytest.mark.parametrize(
    ("file_name", "codec", "container", "options"),
    [
        ("rf64", "pcm_s16le", "wav", {"rf64": "always"}),
        ("w64", "pcm_s16le", "w64", {}),
        ("caf", "pcm_s16le", "caf", {}),
        ("au", "pcm_s16be", "au", {}),
        ("voc", "pcm_s16le", "voc", {}),
        ("asf", "pcm_s16le", "asf", {}),
        ("wv", "wavpack", "wv", {}),
        ("tta", "tta", "tta", {}),
        ("flv", "aac", "flv", {}),
        ("ts", "mp2", "mpegts", {}),
        ("m2ts", "aac", "mpegts", {"mpegts_m2ts_mode": "1"}),
        ("untagged.mp3", "mp3", "mp3", {"id3v2_version": "0"}),
        ("adts.aac", "aac", "adts", {}),
        ("sphere", None, None, {}),
        ("amr", None, None, {}),
    ],
)
def test_encoding_does_not_override_file_format(file_name, codec, container, options, tmp_path):
    path = tmp_path / file_name
    samples = load_sentence()[:RATE]
    if codec:
        write_audio(path, samples, codec, RATE, container, **options)
    elif file_name == "sphere":
        write_sphere(path, samples)
    else:
        path.write_bytes(b"#!AMR\n" + 50 * (b"\x3c" + bytes(31)))
    (actual,) = AudioFile(path, pcm=PcmFormat.from_encoding("mulaw")).iter_blocks()
    np.testing.assert_array_equal(actual[0], read_audio(path))


@pytest.mark.parametrize("code", [b"\xff", b"\x7f", b"\xd5", b"G", b"\0"])
def test_encoding_applies_to_constant_samples_named_wav(code, tmp_path):
    path = tmp_path / "a.wav"
    path.write_bytes(8000 * code)
    (samples,) = AudioFile(path, pcm=PcmFormat.from_encoding("mulaw")).iter_blocks()
    assert samples.shape == (1, RATE)


def test_encoding_includes_the_raw_files_of_a_directory(tmp_path, recognizer, run_cli):
    for name in ("a.ulaw", "b.raw", "c.pcm"):
        write_audio(tmp_path / name, make_silence(0.5), "pcm_mulaw", 8000, "mulaw")
    write_audio(tmp_path / "d.wav", make_silence(0.5))
    records = run_cli("predict", tmp_path, "--encoding=mulaw", "-fjsonl").records
    assert [record["duration"] for record in records] == 4 * [0.5]
    assert len(list(recognizer.predict_all(tmp_path, encoding="mulaw"))) == 4
    assert len(list(recognizer.predict_all(tmp_path))) == 1


def test_stream_rejects_unknown_encoding(recognizer):
    with pytest.raises(UsageError, match=r"encoding must be one of .*mulaw.*'opus'"):
        recognizer.stream(RATE, encoding="opus")


def test_predict_command_rejects_sample_rate_without_encoding(run_cli):
    cli_run = run_cli("predict", EXAMPLE_PATH, "--sample-rate=8000")
    assert cli_run.status == 2
    assert "add --encoding" in cli_run.err
