"""Extraction of spans from a stream of blocks."""

import math

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from helpers.audio import RATE, iter_chunks, load_sentence
from intone import AudioError
from intone.audio import Gap, extract_spans
from intone.results import Span


@given(
    intervals_deciseconds=st.lists(st.tuples(st.integers(0, 40), st.integers(1, 20)), max_size=6),
    block_size=st.integers(999, 9999),
)
def test_extract_spans_equals_array_slicing(intervals_deciseconds, block_size):
    sentence = load_sentence()
    spans = [Span(start / 10, (start + length) / 10) for start, length in intervals_deciseconds]
    samples_by_index = dict(extract_spans(iter_chunks(sentence[None], [block_size]), spans))
    assert len(samples_by_index) == len(spans)
    for index, span in enumerate(spans):
        expected = sentence[round(span.start * RATE) : round(span.end * RATE)]
        np.testing.assert_array_equal(samples_by_index[index].ravel(), expected)


def test_extract_spans_treats_gap_as_zeros():
    ones = np.ones((2, RATE), np.float32)
    zeros = np.zeros((2, 20 * RATE), np.float32)
    spans = [Span(0.5, 3), Span(5, 6), Span(20, 21.5), Span(0, math.inf)]
    actual = dict(extract_spans([ones, Gap(2, 20 * RATE), ones], spans))
    expected = dict(extract_spans([ones, zeros, ones], spans))
    for index in range(len(spans)):
        np.testing.assert_array_equal(actual[index], expected[index], strict=True)


def test_extract_spans_rejects_long_span_without_allocating_gap():
    samples_by_index = dict(extract_spans([Gap(1, 10**15)], [Span(0, math.inf), Span(7, 8)]))
    assert isinstance(samples_by_index[0], AudioError)
    assert "1800 s limit" in samples_by_index[0].cause
    assert samples_by_index[1].shape == (1, RATE)
