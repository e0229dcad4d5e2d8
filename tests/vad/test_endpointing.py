"""The streaming VAD, the mono segmenter and Utterance."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

from helpers.audio import RATE, iter_chunks, load_sentence, make_silence
from intone.features.vad import VAD_HOP_SAMPLES
from intone.vad.model import StreamingVad, load_bundled_vad
from intone.vad.segmenter import (
    MAX_MARGIN_SECONDS,
    MAX_SPEECH_FRAMES,
    SpeechSegmenter,
    find_speech_spans,
    find_utterances,
)
from intone.vad.utterance import Utterance


def make_two_sentences():
    """Return two sentences and two 1 s pauses, over a low noise floor."""
    samples = np.concatenate([load_sentence(0), make_silence(1), load_sentence(1), make_silence(1)])
    return samples + 1e-4 * np.random.default_rng(0).standard_normal(len(samples), np.float32)


def compute_probabilities(chunks, live):
    vad = StreamingVad(load_bundled_vad(), live=live)
    outputs = [vad.push(chunk) for chunk in chunks]
    return np.concatenate([*outputs, vad.flush(silent_frame_count=0)])


def test_streaming_vad_returns_one_row_per_frame_for_any_chunking():
    samples = load_sentence()[: 100 * VAD_HOP_SAMPLES + 1]
    expected = compute_probabilities([samples], live=False)
    assert expected.shape == (101, 2)
    actual = compute_probabilities(iter_chunks(samples, [100, 3001]), live=True)
    np.testing.assert_allclose(actual, expected, atol=1e-4)


def test_find_utterances_splits_at_pause_and_returns_input_slices():
    samples = make_two_sentences()
    utterances = find_utterances(samples)
    expected_starts = [0, len(load_sentence(0)) / RATE + 1]
    assert [utterance.start for utterance in utterances] == pytest.approx(expected_starts, abs=0.2)
    for utterance in utterances:
        end = utterance.first_sample + len(utterance.samples)
        np.testing.assert_array_equal(utterance.samples, samples[utterance.first_sample : end])


@pytest.mark.parametrize("amplitude", [0, 0.1])
def test_find_utterances_rejects_silence_and_white_noise(amplitude):
    noise = amplitude * np.random.default_rng(0).standard_normal(2 * RATE, np.float32)
    assert find_utterances(noise) == []


def test_segmenter_splits_long_audio_at_energy_minimum_without_loss():
    samples = np.random.default_rng(0).uniform(0.1, 1, 20 * RATE).astype(np.float32)
    samples[round(5.94 * RATE) : round(6.06 * RATE)] *= 0.01
    segmenter = SpeechSegmenter(detect_speech=False)
    utterances = segmenter.push(samples) + segmenter.flush()
    assert utterances[0].end == pytest.approx(6)
    lengths = [len(utterance.samples) for utterance in utterances]
    assert max(lengths) <= MAX_SPEECH_FRAMES * VAD_HOP_SAMPLES
    joined = np.concatenate([utterance.samples for utterance in utterances])
    np.testing.assert_array_equal(joined, samples)


def test_count_samples_until_endpoint_is_lower_bound():
    samples = make_two_sentences()
    segmenter = SpeechSegmenter(live=True)
    position = 0
    utterances = []
    while position < len(samples):
        end = position + segmenter.count_samples_until_endpoint()
        assert segmenter.push(samples[position : end - 1]) == []
        utterances += segmenter.push(samples[end - 1 : end])
        position = end
    assert len(utterances) == 2


def test_find_speech_spans_margins_extend_spans_without_overlap():
    samples = make_two_sentences()
    spans = find_speech_spans(samples)
    extended_spans = find_speech_spans(samples, MAX_MARGIN_SECONDS)
    assert extended_spans[0][1] - spans[0][1] == round(MAX_MARGIN_SECONDS * RATE)
    assert spans[1][0] - extended_spans[1][0] == round(MAX_MARGIN_SECONDS * RATE)
    for (_, previous_end), (next_start, _) in pairwise(extended_spans):
        assert previous_end <= next_start


@pytest.fixture
def utterance():
    """Samples 103 to 106 of a ramp that starts at sample 100, with the rest as context."""
    ramp = np.arange(100, 110, dtype=np.float32)
    return replace(
        Utterance.from_samples(103, ramp[3:7]), leading_context=ramp[:3], trailing_context=ramp[7:]
    )


@pytest.mark.parametrize(
    ("margin_length", "expected"),
    [(0, range(103, 107)), (2, range(101, 109)), (50, range(100, 110))],
)
def test_add_margins_is_limited_to_available_context(margin_length, expected, utterance):
    extended = utterance.add_margins(margin_length / RATE)
    assert extended.samples.tolist() == list(expected)
    assert extended.first_sample == expected.start


def test_slice_samples_keeps_only_adjacent_context(utterance):
    head = utterance.slice_samples(0, 2)
    assert head.leading_context.tolist() == [100, 101, 102]
    assert head.trailing_context.size == 0
    tail = utterance.slice_samples(2, 4)
    assert tail.first_sample == 105
    assert tail.leading_context.size == 0
    assert tail.trailing_context.tolist() == [107, 108, 109]
