import tracemalloc
from functools import cache
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import intone
from helpers.audio import RATE, iter_chunks, load_sentence, make_silence
from helpers.speech import make_monologue
from intone.vad.model import VadModel
from intone.vad.segmenter import SpeechSegmenter


def resample_monologue(sample_rate):
    from scipy.signal import resample_poly

    return resample_poly(make_monologue(), sample_rate // 100, RATE // 100).astype(np.float32)


@cache
def predict_monologue(recognizer, sample_rate, channel_count, channel_mode):
    """Return the monologue's samples and their whole-file segments."""
    samples = resample_monologue(sample_rate)
    if channel_count == 2:
        samples = np.stack([samples, -np.roll(samples, sample_rate)])
    return samples, recognizer.predict(samples, sample_rate, channel=channel_mode).segments


def assert_final_events_equal(events, segments):
    final_events = [event for event in events if event.final]
    final_events.sort(key=lambda event: (event.start, event.channel or 0))
    for event, segment in zip(final_events, segments, strict=True):
        assert event.start == segment.start
        assert event.end == segment.end
        assert event.channel == segment.channel
        assert event.scores == segment.scores


@pytest.mark.slow
@given(
    st.lists(st.integers(150, 60_000), min_size=1, max_size=6),
    st.sampled_from([8_000, 16_000, 44_100]),
    st.sampled_from([(1, "mix"), (2, "mix"), (2, "each")]),
)
def test_final_events_equal_file_segments_for_any_chunking(
    recognizer, chunk_sizes, sample_rate, channel_setup
):
    channel_count, channel_mode = channel_setup
    samples, expected = predict_monologue(recognizer, sample_rate, channel_count, channel_mode)
    stream = recognizer.stream(sample_rate, channels=channel_count, channel=channel_mode)
    chunks = (chunk.T for chunk in iter_chunks(samples, [1, 2, *chunk_sizes]))
    assert_final_events_equal(stream.run(chunks), expected)


@pytest.mark.slow
def test_push_accepts_bytes_that_split_a_sample(recognizer):
    pcm = (make_monologue() * 32767).astype("<i2")
    chunks = (chunk.tobytes() for chunk in iter_chunks(pcm.view(np.uint8), [3001]))
    expected = recognizer.predict(pcm, RATE).segments
    assert_final_events_equal(recognizer.stream(RATE).run(chunks), expected)


@pytest.mark.slow
@pytest.mark.parametrize("onset_seconds", [1.0, 1.17, 1.33])
def test_event_latency_is_bounded_in_audio_time(onset_seconds, recognizer):
    speech = load_sentence()[1200:-1200]
    samples = np.concatenate([make_silence(onset_seconds), speech, make_silence(2)])
    samples += np.random.default_rng(0).normal(0, 3e-4, len(samples))
    stream = recognizer.stream(RATE)
    times = []
    events = []
    for chunk_count, chunk in enumerate(iter_chunks(samples, [RATE // 100]), 1):
        for event in stream.push(chunk):
            times.append(chunk_count / 100)
            events.append(event)
    assert times[0] - onset_seconds <= 1.5
    assert {round(later - earlier, 2) for earlier, later in pairwise(times[:-1])} == {0.5}
    assert {event.id for event in events} == {0}
    assert not any(event.final for event in events[:-1])
    assert events[-1].final
    assert times[-1] - onset_seconds - len(speech) / RATE <= 0.6


@pytest.mark.slow
def test_end_turn_finalizes_speech_and_reset_discards_it(recognizer):
    stream = recognizer.stream(RATE)
    stream.push(load_sentence())
    (first,) = stream.end_turn()
    assert stream.end_turn() == []
    stream.push(load_sentence())
    (second,) = stream.end_turn()
    assert second.id == 1
    assert second.scores == first.scores
    assert second.start == pytest.approx(first.start + len(load_sentence()) / RATE)
    stream.push(load_sentence(1))
    stream.reset()
    assert list(stream.run([load_sentence()]))[-1] == first


@pytest.mark.slow
def test_turn_has_one_final_event_equal_to_the_file_result(recognizer):
    expected = recognizer.predict(make_monologue(), RATE)
    stream = recognizer.stream(RATE, turns=True)
    *provisional_events, final_event = stream.run(iter_chunks(make_monologue(), [320]))
    assert {event.id for event in provisional_events} == {0}
    assert {event.start for event in provisional_events} == {final_event.start}
    assert not any(event.final for event in provisional_events)
    assert final_event.id == 0
    assert final_event.final
    assert final_event.emotion == expected.emotion
    assert final_event.start == expected.segments[0].start
    assert final_event.end == expected.segments[-1].end
    assert final_event.scores == pytest.approx(expected.scores)
    assert final_event.ratings == pytest.approx(expected.ratings)
    assert list(stream.run([make_silence(1)])) == []
    assert list(stream.run([load_sentence()]))[-1].id == 1


@pytest.mark.slow
def test_turns_are_separate_for_each_channel(recognizer):
    left = make_monologue()
    right = np.pad(load_sentence(1), (0, len(left) - len(load_sentence(1))))
    samples = np.stack([left, right], axis=1)
    events = recognizer.stream(RATE, channels=2, channel="each", turns=True).run([samples])
    assert {event.channel: event.scores for event in events if event.final} == {
        channel: pytest.approx(recognizer.predict(samples, RATE, channel=channel).scores)
        for channel in (0, 1)
    }


@pytest.mark.slow
@pytest.mark.parametrize(("sample_rate", "channel_count"), [(16_000, 1), (8_000, 1), (48_000, 2)])
def test_buffering_delays_no_event_and_avoids_most_vad_calls(
    sample_rate, channel_count, monkeypatch
):
    recognizer = intone.load("fast")
    samples = np.tile(resample_monologue(sample_rate), (channel_count, 1))
    compute_probabilities = VadModel.compute_probabilities
    vad_call_count = 0

    def count_and_compute(*arguments):
        nonlocal vad_call_count
        vad_call_count += 1
        return compute_probabilities(*arguments)

    def collect_events():
        """Return each event with the index of the 20 ms chunk that produced it."""
        stream = recognizer.stream(sample_rate, channels=channel_count)
        chunks = enumerate(iter_chunks(samples, [sample_rate // 50]))
        return [(index, event) for index, chunk in chunks for event in stream.push(chunk.T)]

    monkeypatch.setattr(VadModel, "compute_probabilities", count_and_compute)
    buffered_events = collect_events()
    buffered_call_count = vad_call_count
    vad_call_count = 0
    monkeypatch.setattr(SpeechSegmenter, "count_samples_until_endpoint", lambda _: 1)
    assert collect_events() == buffered_events
    assert buffered_call_count < vad_call_count / 5


def test_rescore_seconds_changes_only_provisional_scores(recognizer):
    events_by_interval = {
        seconds: list(recognizer.stream(RATE, rescore_seconds=seconds).run([load_sentence()]))
        for seconds in (1, 3)
    }
    *frequent_events, final_event = events_by_interval[1]
    assert events_by_interval[3][-1] == final_event
    assert len({event.confidence for event in frequent_events}) > 1
    assert len({event.confidence for event in events_by_interval[3][:-1]}) == 1


def test_detect_speech_false_scores_all_audio(recognizer):
    noise = np.random.default_rng(0).normal(size=RATE + 7)
    assert list(recognizer.stream(RATE).run([noise])) == []
    last_event = list(recognizer.stream(RATE, detect_speech=False).run([noise]))[-1]
    assert last_event.final
    assert last_event.start == 0
    assert last_event.end == len(noise) / RATE


@pytest.mark.slow
def test_invalid_chunk_leaves_the_stream_usable(recognizer):
    stream = recognizer.stream(RATE)
    for chunk in (np.full(9, np.nan), np.zeros((2, 99))):
        with pytest.raises(intone.AudioError):
            stream.push(chunk)
    assert stream.push(np.zeros(0)) == []
    expected = recognizer.predict(load_sentence(), RATE).segments
    assert_final_events_equal(stream.run([load_sentence()]), expected)


@pytest.mark.slow
@pytest.mark.parametrize("signal", ["speech", "noise"])
def test_stream_memory_is_bounded(signal, recognizer):
    if signal == "speech":
        chunk = load_sentence()[1500:-2500]
    else:
        chunk = np.random.default_rng(0).normal(size=40_000)
    stream = recognizer.stream(RATE)
    peak_bytes = []
    tracemalloc.start()
    try:
        for _ in range(2):
            tracemalloc.reset_peak()
            for _ in range(12):
                stream.push(chunk)
            peak_bytes.append(tracemalloc.get_traced_memory()[1])
    finally:
        tracemalloc.stop()
    assert peak_bytes[1] < 1.15 * peak_bytes[0]
