"""Waveforms, playback copies, and the files that a browser may play directly."""

import base64
import io

import av
import numpy as np
import pytest

from helpers.audio import RATE, iter_chunks, load_sentence, make_silence, write_audio, write_tracks
from helpers.pages import TIMING_FILE_NAMES, write_timing_file
from intone.audio import AudioFile, Gap, read_audio
from intone.reports.playback import is_browser_playable, render_playback

HEADERLESS_MP3 = {"write_xing": "0", "id3v2_version": "0"}


def check_playable(path):
    return is_browser_playable(path, len(read_audio(path)) / RATE)


@pytest.mark.parametrize(
    ("file_name", "codec", "expected"),
    [
        ("call.wav", "pcm_s16le", True),
        ("call.wav", "pcm_mulaw", True),
        ("call.flac", "flac", True),
        ("call.mp3", "libmp3lame", True),
        ("call.opus", "libopus", True),
        ("call.m4a", "aac", True),
        ("call.wav", "adpcm_ima_wav", False),
        ("call.au", "pcm_s16be", False),
    ],
)
def test_is_browser_playable_depends_on_codec(file_name, codec, expected, tmp_path):
    path = write_audio(tmp_path / file_name, load_sentence(), codec, rate=48_000)
    assert check_playable(path) == expected


@pytest.mark.parametrize("file_name", TIMING_FILE_NAMES)
def test_is_browser_playable_rejects_timing_files(file_name, tmp_path):
    path, _ = write_timing_file(tmp_path, file_name)
    assert not check_playable(path)


@pytest.mark.parametrize(
    ("file_name", "codec", "starts_by_track"),
    [
        ("gap.m4a", "aac", [[0, 8]]),
        ("tracks.m4a", "aac", [[0], [0]]),
        ("offset.opus", "libopus", [[100]]),
    ],
)
def test_is_browser_playable_rejects_gaps_and_tracks_in_supported_format(
    file_name, codec, starts_by_track, tmp_path
):
    tracks = [dict.fromkeys(starts, load_sentence()) for starts in starts_by_track]
    path = write_tracks(tmp_path / file_name, *tracks, codec=codec, sample_rate=48_000)
    assert not check_playable(path)


def test_is_browser_playable_rejects_variable_bit_rate_mp3(tmp_path):
    frame = av.AudioFrame.from_ndarray(load_sentence()[None], "flt", "mono")
    frame.sample_rate = RATE
    with av.open(tmp_path / "call.mp3", "w") as container:
        stream = container.add_stream("libmp3lame", RATE, {"abr": "1", "b": "32000"}, layout="mono")
        container.mux(stream.encode(frame) + stream.encode(None))
    assert not check_playable(tmp_path / "call.mp3")


def test_is_browser_playable_rejects_mp3_whose_sample_rate_changes(tmp_path):
    parts = [
        write_audio(
            tmp_path / "call.mp3", load_sentence(), "libmp3lame", rate, **HEADERLESS_MP3
        ).read_bytes()
        for rate in (44_100, 22_050)
    ]
    (tmp_path / "call.mp3").write_bytes(b"".join(parts))
    assert not check_playable(tmp_path / "call.mp3")


def test_render_playback_waveform_is_independent_of_chunk_sizes():
    samples = np.stack([load_sentence(index)[:20_001] for index in range(2)])
    whole = render_playback([samples], [None, 1], {})
    chunked = render_playback(iter_chunks(samples, [1, 159, 4001]), [None, 1], {})
    assert chunked.serialize(0, 1.3, 1000) == whole.serialize(0, 1.3, 1000)


def test_waveform_serializes_range_with_merged_peaks():
    samples = make_silence(4)
    samples[round(2.55 * RATE)] = -0.5
    serialized = render_playback([samples[None]], [None], {}).serialize(2, 3, max_peak_count=10)
    ((channel, levels),) = serialized.pop("channels")
    assert channel is None
    assert serialized == {"start": 2, "peaks_per_second": 10}
    assert list(base64.b64decode(levels)) == [0, 0, 0, 0, 0, 255, 0, 0, 0, 0]


@pytest.mark.parametrize("scale", [1, 2**15])
def test_render_playback_keeps_gap_and_inverted_stereo_without_clipping(scale):
    speech = load_sentence()[:16_000]
    file = io.BytesIO()
    render_playback([Gap(2, 11 * RATE), scale * np.stack([speech, -speech])], [], {None: file})
    decoded = np.concatenate(list(AudioFile(file).iter_mono_blocks()))
    assert np.abs(decoded[: 10 * RATE]).max() < 1e-3
    assert np.abs(decoded).max() < 1.2
    assert abs(np.corrcoef(decoded[11 * RATE : 12 * RATE], speech)[0, 1]) > 0.9
