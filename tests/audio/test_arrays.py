"""Audio supplied as arrays and byte buffers."""

from types import SimpleNamespace

import numpy as np
import pytest

from helpers.audio import RATE, load_sentence
from intone import AudioError, UsageError

ARRAY_CONVERTERS = {
    "float64": lambda x: x.astype(np.float64),
    "list": lambda x: x.tolist(),
    "int16": lambda x: (x * 32767).astype(np.int16),
    "int32": lambda x: (x * 2**30).astype(np.int32),
    "float_at_int16_scale": lambda x: x * 32768,
    "channels_first": lambda x: np.stack([x, x]),
    "channels_last_antiphase": lambda x: np.stack([x, -x], axis=1),
    "single_column": lambda x: x[:, None],
}
BUFFER_CONVERTERS = {
    "bytes": bytes,
    "bytearray": bytearray,
    "memoryview": memoryview,
    "int16_memoryview": lambda content: memoryview(content).cast("h"),
}


@pytest.fixture(scope="module")
def expected_result(recognizer):
    return recognizer.predict(load_sentence(), RATE)


@pytest.mark.parametrize("array_type", ARRAY_CONVERTERS)
def test_predict_is_invariant_to_array_dtype_and_shape(array_type, recognizer, expected_result):
    samples = ARRAY_CONVERTERS[array_type](load_sentence())
    result = recognizer.predict(samples, sample_rate=RATE)
    assert result.emotion == expected_result.emotion
    assert result.scores == pytest.approx(expected_result.scores, abs=0.02)
    assert result.warnings == []


def test_predict_accepts_audio_decoder(recognizer, expected_result):
    decoded = SimpleNamespace(data=np.stack([load_sentence()] * 3), sample_rate=RATE)
    decoder = SimpleNamespace(get_all_samples=lambda: decoded)
    expected_scores = pytest.approx(expected_result.scores, abs=0.02)
    assert recognizer.predict(decoder).scores == expected_scores
    assert [result.scores for result in recognizer.predict_all(decoder)] == [expected_scores]
    assert recognizer.embed(decoder).shape == (recognizer.embedding_size,)


def test_predict_all_reports_audio_decoder_error_as_failure(recognizer):
    def raise_decoding_error():
        raise RuntimeError("Invalid data")

    (failure,) = recognizer.predict_all([SimpleNamespace(get_all_samples=raise_decoding_error)])
    assert "Invalid data" in failure.error


def test_predict_requires_sample_rate_for_array(recognizer):
    with pytest.raises(UsageError, match="sample_rate is required"):
        recognizer.predict(load_sentence())


def test_predict_rejects_sample_rate_for_file(recognizer, speech_file):
    with pytest.raises(UsageError, match="sample_rate=16000 applies only to arrays"):
        recognizer.predict(speech_file, RATE)


@pytest.mark.parametrize(
    ("samples", "sample_rate", "expected_message"),
    [
        (np.full(RATE, np.nan), RATE, "NaN"),
        (np.full(RATE, np.inf), RATE, "infinite"),
        (np.ones(RATE), 16, "sample rate of 16 Hz"),
        (np.zeros((2, 2, 2)), RATE, "shape"),
    ],
)
def test_predict_rejects_invalid_array(samples, sample_rate, expected_message, recognizer):
    with pytest.raises(AudioError, match=expected_message):
        recognizer.predict(samples, sample_rate)


def test_predict_returns_no_emotion_for_empty_array(recognizer):
    assert recognizer.predict([], RATE).emotion is None


@pytest.mark.slow
@pytest.mark.parametrize("buffer_type", BUFFER_CONVERTERS)
def test_predict_and_stream_read_buffers_as_16_bit_pcm(buffer_type, recognizer):
    pcm = (load_sentence() * 32767).astype("<i2")
    buffer = BUFFER_CONVERTERS[buffer_type](pcm.tobytes())
    expected = recognizer.predict(pcm, RATE)
    assert recognizer.predict(buffer, RATE) == expected
    events = list(recognizer.stream(RATE).run([buffer]))
    assert events[-1].scores == expected.segments[-1].scores
