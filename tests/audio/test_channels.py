"""Downmixing and channel selection."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers.audio import iter_chunks, load_sentence
from intone import AudioError
from intone.audio import Downmixer, downmix, select_channel


@given(chunk_sizes=st.lists(st.integers(50, 9000), min_size=1, max_size=5))
def test_downmixer_output_is_independent_of_chunk_sizes(chunk_sizes):
    sentence = load_sentence()
    channels = np.stack([sentence, -0.5 * sentence, sentence[::-1]])
    downmixer = Downmixer()
    outputs = [downmixer.push(chunk) for chunk in iter_chunks(channels, chunk_sizes)]
    outputs.append(downmixer.flush())
    np.testing.assert_array_equal(np.concatenate(outputs), downmix(channels))


def test_select_channel_rejects_out_of_range_index():
    with pytest.raises(AudioError, match="no channel 2: the audio has 2 channel"):
        select_channel(np.zeros((2, 10), np.float32), 2)
