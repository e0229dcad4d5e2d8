"""The "auto" channel mode."""

import numpy as np
import pytest

from helpers.audio import RATE, load_sentence, make_silence
from intone.augmentation.effects import add_reverb
from intone.results import Span
from intone.vad.crosstalk import resolve_channel_assignment


def make_two_party_call(overlap):
    """Return the left and right channels, each with its own sentence."""
    left = np.concatenate([load_sentence(0), make_silence(4)])
    right = np.zeros_like(left)
    start = 0 if overlap else len(load_sentence(0)) + RATE // 2
    right[start : start + len(load_sentence(1))] = load_sentence(1)
    return left, right


def resolve_channels(segments, user_spans=None):
    return [segment.channel for segment in resolve_channel_assignment(segments, user_spans)]


@pytest.mark.slow
@pytest.mark.parametrize("overlap", [False, True])
def test_auto_mode_scores_each_channel_like_mono(overlap, recognizer):
    channels = list(make_two_party_call(overlap))
    result = recognizer.predict(channels, RATE)
    assert sorted(segment.channel for segment in result.segments) == [0, 1]
    for segment in result.segments:
        (mono_segment,) = recognizer.predict(channels[segment.channel], RATE).segments
        assert segment.scores == mono_segment.scores


@pytest.mark.parametrize("overlap", [False, True])
def test_auto_mode_drops_crosstalk(overlap, recognizer):
    left, right = make_two_party_call(overlap)
    result = recognizer.predict([left + 0.08 * right, right + 0.08 * left], RATE)
    assert sorted(segment.channel for segment in result.segments) == [0, 1]


def test_auto_mode_separates_back_to_back_turns_with_crosstalk(recognizer):
    first = load_sentence(0)[1500:-2000]
    second = load_sentence(1)[1500:-2000]
    left = np.concatenate([first, 0.08 * second])
    right = np.concatenate([0.08 * first, second])
    result = recognizer.predict([left, right], RATE)
    assert {segment.channel for segment in result.segments} == {0, 1}


@pytest.mark.slow
@pytest.mark.parametrize("layout", ["duplicated", "panned", "spaced_microphones", "one_silent"])
def test_auto_mode_mixes_channels_with_same_speech(layout, recognizer):
    left, right = make_two_party_call(overlap=False)
    mono = left + right
    rng = np.random.default_rng(0)
    channels = {
        "duplicated": [mono, mono],
        "panned": [left + right / 2, right + left / 2],
        "spaced_microphones": [add_reverb(np.roll(mono, delay), rng) for delay in (0, 40)],
        "one_silent": [np.zeros_like(mono), mono],
    }[layout]
    result = recognizer.predict(channels, RATE, channel="auto")
    expected = recognizer.predict(channels, RATE, channel="mix")
    assert [segment.channel for segment in result.segments] == [None, None]
    assert result.scores == pytest.approx(expected.scores, abs=0.05)


def test_resolve_channel_assignment_requires_two_active_channels():
    assert resolve_channels([Span(0, 1, channel=1), Span(2, 3, channel=1)]) == [None, None]
    assert resolve_channels([Span(0, 1, channel=0), Span(2, 3, channel=1)]) == [0, 1]


def test_resolve_channel_assignment_clears_channels_if_most_speech_is_mixed():
    segments = [Span(0, 1, channel=0), Span(2, 3, channel=1), Span(4, 30)]
    assert resolve_channels(segments) == [None, None, None]


def test_resolve_channel_assignment_keeps_channel_of_user_span():
    user_spans = [Span(0, 2, channel=1), Span(2, 4)]
    segments = [Span(0, 1, channel=1, id=0), Span(2, 3, channel=1, id=1)]
    assert resolve_channels(segments, user_spans) == [1, None]
