"""File decoding: format invariance, unreadable files and truncation."""

import io
import re
import tempfile
from types import SimpleNamespace

import av
import numpy as np
import pytest

from helpers.audio import RATE, load_sentence, make_silence, write_audio, write_sphere
from intone import AudioError
from intone.audio import AudioFile, decode, read_audio


def place_on_channel(samples, channel, channel_count):
    channels = np.zeros((channel_count, len(samples)), np.float32)
    channels[channel] = samples
    return channels


def pad_with_silence(samples):
    return np.concatenate([make_silence(3.0123), samples, make_silence(3)])


WRITERS_BY_FILE_NAME = {
    "pcm8.wav": lambda path, x: write_audio(path, 1.9 * x, "pcm_u8"),
    "pcm24.wav": lambda path, x: write_audio(path, x, "pcm_s24le"),
    "float.wav": lambda path, x: write_audio(path, 1e-4 * x, "pcm_f32le"),
    "quiet.wav": lambda path, x: write_audio(path, x / 16),
    "offset.wav": lambda path, x: write_audio(path, x + 0.3),
    "44100.WAV": lambda path, x: write_audio(path, x, rate=44_100),
    "96000.flac": lambda path, x: write_audio(path, x, "flac", 96_000),
    "lossy.mp3": lambda path, x: write_audio(path, x, "mp3", 44_100),
    "lossy.m4a": lambda path, x: write_audio(path, x, "aac", 44_100),
    "lossy.opus": lambda path, x: write_audio(path, x, "libopus", 48_000),
    "browser.webm": lambda path, x: write_audio(path, x, "libopus", 48_000, live="1"),
    "aiff_named.wav": lambda path, x: write_audio(path, x, "pcm_s16be", container="aiff"),
    "padded.wav": lambda path, x: write_audio(path, pad_with_silence(x)),
    "inverted.wav": lambda path, x: write_audio(path, [x, -x]),
    "right_only.wav": lambda path, x: write_audio(path, place_on_channel(x, 1, 2)),
    "lfe_only.flac": lambda path, x: write_audio(path, place_on_channel(x, 3, 6), "flac"),
    "eight.wav": lambda path, x: write_audio(path, place_on_channel(x, 7, 8)),
    "take:1.flac": lambda path, x: write_audio(path, x, "flac"),
    "-my café ñ.flac": lambda path, x: write_audio(path, x, "flac"),
}
CONCAT_PLAYLIST = "ffconcat version 1.0\nfile speech.wav\n"
HLS_PLAYLIST = "#EXTM3U\n#EXT-X-TARGETDURATION:9\n#EXTINF:3,\nspeech.wav\n"


@pytest.fixture(scope="module")
def expected_result(recognizer):
    return recognizer.predict(load_sentence(), RATE)


def write_video_without_audio(path):
    with av.open(path, "w") as output:
        stream = output.add_stream("mpeg4", 1, width=16, height=16)
        output.mux(stream.encode(av.VideoFrame(16, 16)) + stream.encode(None))


def write_nan_samples(path):
    write_audio(path, np.full(RATE, np.nan), "pcm_f32le")


def count_decoded_samples(audio_file):
    return sum(len(block) for block in audio_file.iter_mono_blocks())


@pytest.mark.parametrize("file_name", WRITERS_BY_FILE_NAME)
def test_predict_is_invariant_to_file_format(
    file_name, tmp_path, recognizer, expected_result, monkeypatch
):
    WRITERS_BY_FILE_NAME[file_name](tmp_path / file_name, load_sentence())
    monkeypatch.chdir(tmp_path)
    result = recognizer.predict(file_name)
    assert result.emotion == expected_result.emotion
    assert result.scores == pytest.approx(expected_result.scores, abs=0.1)
    assert result.warnings == []


@pytest.mark.slow
def test_predict_gives_equal_scores_for_path_bytes_and_open_file(recognizer, speech_file):
    expected_scores = recognizer.predict(speech_file).scores
    content = speech_file.read_bytes()
    with speech_file.open("rb") as file:
        assert recognizer.predict(file).scores == expected_scores
    assert recognizer.predict(content).scores == expected_scores
    assert recognizer.predict(bytearray(content)).scores == expected_scores
    with tempfile.NamedTemporaryFile() as file:
        file.write(content)
        assert recognizer.predict(file).scores == expected_scores


@pytest.mark.parametrize(
    ("file_name", "create_file", "expected_cause"),
    [
        ("missing.wav", lambda path: None, "no such file"),
        ("empty.wav", lambda path: path.touch(), "the file is empty"),
        ("directory.wav", lambda path: path.mkdir(), "is a directory"),
        ("text.wav", lambda path: path.write_text("meeting notes\n" * 99), "not an audio file"),
        ("nan.wav", write_nan_samples, "NaN"),
        ("video.mp4", write_video_without_audio, "no audio track"),
        ("list.wav", lambda path: path.write_text(CONCAT_PLAYLIST), "not an audio file"),
        ("list.m3u8", lambda path: path.write_text(HLS_PLAYLIST), "not an audio file"),
    ],
)
def test_read_audio_error_names_file_and_cause(file_name, create_file, expected_cause, speech_file):
    path = speech_file.with_name(file_name)
    create_file(path)
    with pytest.raises(AudioError, match=f"{file_name}: .*{expected_cause}"):
        read_audio(path)


@pytest.mark.parametrize(
    ("file_name", "codec", "sample_rate"),
    [
        ("a.wav", "pcm_s16le", RATE),
        ("a.flac", "flac", RATE),
        ("a.mp3", "mp3", RATE),
        ("a.opus", "libopus", 48_000),
    ],
)
def test_audio_file_warns_about_truncation(file_name, codec, sample_rate, tmp_path):
    path = write_audio(tmp_path / file_name, np.tile(load_sentence(), 3), codec, sample_rate)
    content = path.read_bytes()
    path.write_bytes(content[: len(content) // 2])
    audio_file = AudioFile(path)
    assert count_decoded_samples(audio_file) > RATE
    assert "truncated" in " ".join(audio_file.warnings)


@pytest.mark.parametrize(
    ("container", "codec", "options"),
    [
        ("wav", "pcm_s16le", {"rf64": "always"}),
        ("w64", "pcm_s16le", {}),
        ("caf", "pcm_s16le", {}),
        ("au", "pcm_mulaw", {}),
        ("avi", "pcm_s16le", {}),
        ("asf", "pcm_s16le", {}),
        ("nistsphere", None, {}),
    ],
)
def test_audio_file_warns_only_if_declared_bytes_are_missing(container, codec, options, tmp_path):
    path = tmp_path / "a"
    if codec:
        write_audio(path, load_sentence(), codec, RATE, container, **options)
    else:
        write_sphere(path, load_sentence())
    audio_file = AudioFile(path)
    full_length = count_decoded_samples(audio_file)
    assert audio_file.warnings == []
    content = path.read_bytes()
    path.write_bytes(content[: len(content) // 2])
    assert count_decoded_samples(audio_file) > RATE
    expected_seconds = re.search(r"truncated.* of (.+) s", audio_file.warnings[-1])[1]
    assert float(expected_seconds) == pytest.approx(full_length / RATE, abs=0.25)


@pytest.mark.parametrize("container", ["wav", "caf", "au", "avi", "asf"])
def test_audio_file_accepts_placeholder_size_of_piped_file(container):
    content = bytearray()
    with av.open(SimpleNamespace(write=content.extend), "w", container) as output:
        stream = output.add_stream("pcm_mulaw", RATE, layout="mono")
        for start in range(0, len(load_sentence()), 1024):
            frame = av.AudioFrame.from_ndarray(
                load_sentence()[None, start : start + 1024], "flt", "mono"
            )
            frame.sample_rate = RATE
            frame.pts = start
            output.mux(stream.encode(frame))
    audio_file = AudioFile(io.BytesIO(content))
    assert count_decoded_samples(audio_file) == pytest.approx(len(load_sentence()), abs=1024)
    assert audio_file.warnings == []


def test_read_audio_continues_after_rate_and_layout_change(tmp_path):
    sentence = load_sentence()
    no_headers = {"write_xing": "0", "id3v2_version": "0"}
    mono_path = write_audio(tmp_path / "a.mp3", sentence, "mp3", 44_100, **no_headers)
    stereo_path = write_audio(tmp_path / "b.mp3", [sentence] * 2, "mp3", 22_050, **no_headers)
    joined_path = tmp_path / "joined.mp3"
    joined_path.write_bytes(mono_path.read_bytes() + stereo_path.read_bytes())
    assert len(read_audio(joined_path)) == pytest.approx(2 * len(sentence), abs=0.2 * RATE)


@pytest.mark.parametrize("codec", ["adpcm_ms", "adpcm_ima_wav", "pcm_u8"])
def test_audio_file_does_not_warn_about_complete_wav(codec, tmp_path):
    audio_file = AudioFile(write_audio(tmp_path / "a.wav", load_sentence()[1:], codec))
    assert count_decoded_samples(audio_file) > RATE
    assert audio_file.warnings == []


@pytest.mark.parametrize(("file_name", "codec"), [("a.wav", "pcm_s16le"), ("a.mp3", "mp3")])
def test_audio_file_ignores_trailing_id3_tag(file_name, codec, tmp_path):
    path = write_audio(tmp_path / file_name, load_sentence(), codec)
    expected_length = len(read_audio(path))
    path.write_bytes(path.read_bytes() + b"ID3\x03\0\0\0\0\x20\0" + b"x" * 4096)
    audio_file = AudioFile(path)
    assert count_decoded_samples(audio_file) == pytest.approx(expected_length, abs=RATE / 20)
    assert audio_file.warnings == []


def test_read_audio_reads_past_declared_wav_length(tmp_path):
    first_wav = write_audio(tmp_path / "a.wav", load_sentence(0)).read_bytes()
    second_wav = write_audio(tmp_path / "b.wav", load_sentence(1), "pcm_s24le").read_bytes()
    second_pcm = (load_sentence(1) * 32768).astype("<i2").tobytes()
    expected = np.concatenate([load_sentence(0), load_sentence(1)])
    joined_path = tmp_path / "joined.wav"
    for appended_content in (second_wav, second_pcm):
        joined_path.write_bytes(first_wav + appended_content)
        np.testing.assert_allclose(read_audio(joined_path), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("codec", "sample_rate", "channel_count"),
    [
        ("pcm_s16le", RATE, 1),
        ("pcm_s16le", RATE, 2),
        ("pcm_s16le", 44_100, 1),
        ("pcm_mulaw", 8000, 2),
        ("pcm_alaw", 8000, 1),
    ],
)
def test_plain_wav_is_read_without_ffmpeg_and_equals_its_output(
    codec, sample_rate, channel_count, tmp_path, monkeypatch
):
    samples = np.random.default_rng(0).uniform(-0.5, 0.5, (channel_count, 11 * RATE))
    path = write_audio(tmp_path / "a.wav", samples, codec, sample_rate)
    audio_file = AudioFile(path)
    with monkeypatch.context() as context:
        context.setattr(av, "open", None)
        actual = np.hstack(list(audio_file.iter_blocks()))
    assert audio_file.duration == pytest.approx(11)
    monkeypatch.setattr(decode, "find_plain_pcm", lambda _: None)
    np.testing.assert_allclose(actual, np.hstack(list(audio_file.iter_blocks())), atol=1e-6)


def test_read_audio_rejects_big_endian_wav(speech_file):
    speech_file.write_bytes(b"RIFX" + speech_file.read_bytes()[4:])
    with pytest.raises(AudioError, match="big-endian"):
        read_audio(speech_file)


@pytest.mark.parametrize("channel_count", [1, 2, 6])
def test_read_channel_count_matches_file(channel_count, tmp_path):
    path = write_audio(tmp_path / "a.wav", [load_sentence()] * channel_count)
    assert AudioFile(path).read_channel_count() == channel_count
