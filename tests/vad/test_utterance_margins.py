import numpy as np
import pytest

from helpers.audio import RATE, iter_chunks, load_sentence, make_silence
from helpers.speech import make_monologue
from intone.vad.segmenter import MAX_MARGIN_SECONDS, SpeechSegmenter, find_utterances


@pytest.mark.parametrize("chunk_size", [pytest.param(170, marks=pytest.mark.slow), 4001, 10**6])
def test_margins_are_the_adjacent_audio_for_any_chunking(chunk_size):
    samples = make_monologue()
    samples += 1e-4 * np.random.default_rng(0).standard_normal(len(samples), np.float32)
    segmenter = SpeechSegmenter(live=True)
    utterances = []
    for chunk in iter_chunks(samples, [chunk_size]):
        utterances += segmenter.push(chunk)
    utterances += segmenter.flush()
    for utterance, expected in zip(utterances, find_utterances(samples), strict=True):
        padded = utterance.add_margins(MAX_MARGIN_SECONDS)
        source_samples = samples[padded.first_sample :][: len(padded.samples)]
        assert np.array_equal(padded.samples, expected.add_margins(MAX_MARGIN_SECONDS).samples)
        assert np.array_equal(padded.samples, source_samples)
    margin_length = round(MAX_MARGIN_SECONDS * RATE)
    assert len(utterances[0].trailing_context) == margin_length
    assert len(utterances[-1].leading_context) == margin_length


def test_margins_exclude_digital_silence():
    (expected,) = find_utterances(load_sentence())
    samples = np.concatenate([make_silence(1), load_sentence(), make_silence(1)])
    (utterance,) = find_utterances(samples)
    assert np.array_equal(utterance.add_margins(0.2).samples, expected.add_margins(0.2).samples)
