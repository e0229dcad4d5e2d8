"""Language detection for each channel, with a stub in place of Whisper."""

from types import SimpleNamespace

import numpy as np
import pytest

from intone.audio import SAMPLE_RATE, AudioArray
from intone.results import Span
from intone.transcription.asr import Transcriber

# Each channel has three windows of speech.
SEGMENTS = [Span(start, start + 20, channel=channel) for start in (0, 20, 40) for channel in (0, 1)]


class StubWhisper:
    """Detects German in positive pulses, and transcribes any audio as its language's code."""

    supported_languages = ("de", "en")

    def detect_language(self, samples):
        return ["de" if samples.max() > -samples.min() else "en"]

    def transcribe(self, samples, language, **_):
        language = language or self.detect_language(samples)[0]
        word = SimpleNamespace(start=0.1, end=0.2, word=language)
        info = SimpleNamespace(language=language, language_probability=1)
        return [SimpleNamespace(compression_ratio=1, words=[word])], info


@pytest.mark.parametrize(
    ("segments", "language", "context_segments", "expected_texts"),
    [
        (SEGMENTS, None, [], ["en", "de"] * 3),
        (SEGMENTS, "de", [], ["de"] * 6),
        (SEGMENTS[-2:], None, SEGMENTS, ["en", "de"]),
        (SEGMENTS[-1:], None, SEGMENTS, ["de"]),
    ],
)
def test_transcribe_keeps_one_language_for_each_channel(
    segments, language, context_segments, expected_texts
):
    samples = np.zeros((2, 60 * SAMPLE_RATE), np.float32)
    samples[:, ::100] = 0.5
    samples[0] *= -1
    samples[:, 40 * SAMPLE_RATE :] *= -1  # On its own, the last window would be misidentified.
    transcriber = object.__new__(Transcriber)
    transcriber._model = StubWhisper()
    transcribed_segments = transcriber.transcribe(
        AudioArray(samples, channel_count=2), segments, language, context_segments=context_segments
    )
    assert [segment.text for segment in transcribed_segments] == expected_texts
