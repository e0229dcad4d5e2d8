"""Episode events, in every interface."""

import json
import math
from collections import defaultdict

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import intone
from helpers.audio import RATE, iter_chunks, load_sentence, make_silence
from helpers.server import (
    encode_pcm,
    open_stream,
    receive_until_closed,
    run_test_server,
    send_command,
)
from intone import EpisodeEvent, Result, Segment
from intone.cli import capture
from intone.inference import episodes
from intone.inference.episodes import MIN_EPISODE_SCORE, find_episodes
from intone.results import ModelInfo
from intone.streaming.alerts import EpisodeAlerts

TURNS = st.tuples(
    st.sampled_from([0, 1]),  # channel
    st.sampled_from([0, 0.4, 3, 14, 29, 31]),  # preceding pause in seconds
    st.floats(0.3, 8),  # duration
    st.floats(0, 1),  # anger score
    st.floats(0, 1),  # the fraction of the pause after which the clock is advanced
)


@pytest.fixture(scope="module")
def fast_recognizer():
    return intone.load("fast")


@pytest.fixture(scope="module")
def speech():
    return np.concatenate([load_sentence(0), make_silence(0.6)] * 3)


@pytest.fixture(scope="module")
def emotion(fast_recognizer, speech):
    return fast_recognizer.predict(speech, RATE).emotion


def select_episode_events(events):
    return [event for event in events if isinstance(event, EpisodeEvent)]


def assert_events_match_episodes(events, result, emotion):
    def summarize(episodes):
        return sorted((item.channel, item.start, item.end, item.score) for item in episodes)

    expected = [item for item in find_episodes(result, emotion) if item.score >= MIN_EPISODE_SCORE]
    assert summarize(event for event in events if event.state == "end") == summarize(expected)
    events_by_channel = defaultdict(list)
    for event in events:
        events_by_channel[event.channel].append(event)
    for channel_events in events_by_channel.values():
        for start, end in zip(channel_events[::2], channel_events[1::2], strict=True):
            assert (start.state, end.state, start.id) == ("start", "end", end.id)
    assert {event.id for event in events} == set(range(len(expected)))


@settings(max_examples=150)
@given(st.lists(TURNS, min_size=5, max_size=20), st.sampled_from([3, 1024]))
def test_alerts_equal_the_episodes_of_the_file(turns, max_pending_segments):
    alerts = EpisodeAlerts("anger", ModelInfo("model", "digest"))
    segments = []
    events = []
    time = 0
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(episodes, "_MAX_PENDING_SEGMENTS", max_pending_segments)
        for channel, pause, duration, score, clock_fraction in turns:
            events += alerts.advance_time(lambda _, now=time + clock_fraction * pause: now)
            start = time + pause
            time = start + duration
            segments.append(Segment(start, time, None, None, {"anger": score}, channel=channel))
            events += alerts.add_segment(segments[-1])
        events += alerts.advance_time(lambda _: math.inf)
        if events or max_pending_segments > len(turns):
            assert_events_match_episodes(
                events, Result("", time, None, None, {}, segments), "anger"
            )


@pytest.mark.slow
@pytest.mark.parametrize(("turns", "chunk_size"), [(False, 320), (True, 70_001)])
def test_stream_episodes_equal_those_of_its_file(
    turns, chunk_size, fast_recognizer, speech, emotion
):
    mono = np.concatenate([speech, make_silence(31), speech])
    samples = np.stack([mono, np.roll(mono, 5 * RATE)])
    stream = fast_recognizer.stream(RATE, channels=2, channel="each", turns=turns, alert=emotion)
    events = select_episode_events(stream.run(iter_chunks(samples, [chunk_size])))
    assert len(events) == 8
    result = fast_recognizer.predict(samples, RATE, channel="each")
    assert_events_match_episodes(events, result, emotion)


def test_episode_survives_end_turn_and_times_out_in_silence(fast_recognizer, speech, emotion):
    stream = fast_recognizer.stream(RATE, alert=emotion.upper())
    (start,) = select_episode_events(stream.push(speech) + stream.end_turn())
    assert (start.state, start.emotion) == ("start", emotion)
    assert stream.push(make_silence(29)) == []
    (end,) = stream.push(make_silence(1.5))
    assert end.state == "end"
    assert stream.close() == []


@pytest.mark.slow
def test_command_and_websocket_emit_the_library_events(
    fast_recognizer, speech, emotion, run_cli, monkeypatch
):
    pcm = encode_pcm(speech).tobytes()
    threshold = f"{emotion}=0.999"
    stream = fast_recognizer.stream(RATE, alert=emotion, threshold=threshold)
    expected = [event.to_dict() for event in stream.run([pcm])]
    assert [record["state"] for record in expected if "type" in record] == ["start", "end"]
    assert emotion not in {record["emotion"] for record in expected if "final" in record}
    assert {record["model"]["name"] for record in expected} == {"fast"}

    monkeypatch.setattr(capture, "iter_stdin_chunks", lambda: [pcm])
    command = ("stream", "-mfast", "--source=stdin", "--alert", emotion, "--threshold", threshold)
    assert list(map(json.loads, run_cli(*command, "-fjsonl").out.splitlines())) == expected
    assert f"{emotion} episode ended" in run_cli(*command, "-flive").out
    with (
        run_test_server(fast_recognizer) as address,
        open_stream(address, f"?alert={emotion}&threshold={threshold}") as websocket,
    ):
        websocket.send(pcm)
        send_command(websocket, "close")
        assert receive_until_closed(websocket) == expected


def test_stream_rejects_unknown_alert_class(fast_recognizer):
    with pytest.raises(intone.UsageError, match=r"alert.*'rage'.*anger"):
        fast_recognizer.stream(RATE, alert="rage")
