"""Voice activity detection inside user-supplied spans."""

import math

import numpy as np
import pytest

from helpers.audio import load_sentence, make_silence
from intone import UsageError
from intone.results import Span
from intone.vad.user_segments import UserSpanSegmenter, resolve_channel_mode


def test_user_span_segmenter_copies_span_index_and_speaker():
    block = np.concatenate([make_silence(2), load_sentence()])[None]
    spans = [Span(0, 1, speaker="silent"), Span(1, 9, speaker="agent"), Span(50, 60)]
    (utterance,) = UserSpanSegmenter(spans, "mix").run([block])
    assert utterance.id == 1
    assert utterance.speaker == "agent"
    assert utterance.start == pytest.approx(2, abs=0.2)


def test_user_span_segmenter_skips_spans_on_unselected_channel():
    block = np.stack([load_sentence(), load_sentence()])
    spans = [Span(0, 9, channel=0), Span(0, 9, channel=1)]
    (utterance,) = UserSpanSegmenter(spans, 1).run([block])
    assert utterance.id == 1
    assert utterance.channel == 1


@pytest.mark.parametrize(("start", "end"), [(-1, 1), (2, 2), (3, 1), (math.nan, 1)])
def test_user_span_segmenter_rejects_invalid_interval(start, end):
    with pytest.raises(UsageError, match=f"invalid segment from {start} to {end} s"):
        UserSpanSegmenter([Span(start, end)], "mix")


def test_resolve_channel_mode_replaces_auto_only_with_user_spans():
    assert resolve_channel_mode("auto", [Span(0, 1)]) == "mix"
    assert resolve_channel_mode("auto", None) == "auto"
    assert resolve_channel_mode("each", [Span(0, 1)]) == "each"
