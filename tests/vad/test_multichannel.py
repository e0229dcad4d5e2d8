"""Channel modes and gaps in ChannelSegmenter."""

import numpy as np
import pytest

from helpers.audio import RATE, load_sentence
from intone import UsageError
from intone.audio import Gap
from intone.vad.multichannel import ChannelSegmenter, parse_channel_mode


@pytest.mark.parametrize(
    ("channel", "expected"),
    [(" MIX ", "mix"), ("auto", "auto"), ("each", "each"), ("1", 1), (0, 0)],
)
def test_parse_channel_mode_normalizes_value(channel, expected):
    assert parse_channel_mode(channel) == expected


@pytest.mark.parametrize("channel", ["left", -1, "1.5", ""])
def test_parse_channel_mode_rejects_invalid_value(channel):
    with pytest.raises(UsageError, match=f"channel must be .*, not {channel!r}"):
        parse_channel_mode(channel)


@pytest.mark.parametrize(
    ("channel_mode", "expected_channels"), [("mix", [None]), ("each", [0, 1]), (1, [1])]
)
def test_channel_segmenter_labels_utterances_by_mode(channel_mode, expected_channels):
    block = np.stack([load_sentence(), load_sentence()])
    utterances = ChannelSegmenter(channel_mode).run([block])
    assert [utterance.channel for utterance in utterances] == expected_channels


def test_channel_segmenter_ends_utterance_and_advances_position_at_gap():
    sentence = load_sentence()
    segmenter = ChannelSegmenter("mix")
    assert segmenter.push(sentence) == []
    (first,) = segmenter.push(Gap(1, 3600 * RATE))
    (second,) = segmenter.run([sentence[None]])
    assert second.first_sample - first.first_sample == len(sentence) + 3600 * RATE
    np.testing.assert_array_equal(second.samples, first.samples)
