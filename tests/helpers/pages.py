"""Drives the pages in a browser, and checks the audio that they really play."""

import time

import numpy as np
import pytest
from scipy.signal import correlate

from helpers.audio import RATE, load_sentence, make_silence, write_tracks

TIMING_FILE_NAMES = ("late.mp4", "gap.mkv", "gaps.webm", "twotracks.mkv")
OPUS_OPTIONS = {"codec": "libopus", "sample_rate": 48_000}
TIMEOUT_SECONDS = 60
WINDOW_SAMPLES = RATE // 8
MIN_CORRELATION = 0.93
MARKER_LEVEL = 0.875
# Exposes the playing element as window.audio, and appends its output to window.playedSamples.
# A page on file:// may not read a linked file's samples, so it records only silence for those.
RECORDER_SCRIPT = """const originalPlay = HTMLMediaElement.prototype.play;
window.playedSamples = [];
HTMLMediaElement.prototype.play = function () {
    if (window.audio !== this) {
        window.audio = this;
        const context = new AudioContext({ sampleRate: 16000 });
        const destination = new MediaStreamAudioDestinationNode(context, { channelCount: 1 });
        context.createMediaElementSource(this).connect(destination);
        window.marker = new ConstantSourceNode(context, { offset: 0 });
        marker.connect(destination);
        marker.start();
        const [track] = destination.stream.getAudioTracks();
        const write = (data) => {
            const samples = new Float32Array(data.numberOfFrames);
            data.copyTo(samples, { planeIndex: 0 });
            data.close();
            playedSamples.push(...samples);
        };
        window.recorder = new MediaStreamTrackProcessor({ track, maxBufferSize: 10000 });
        recorder.readable.pipeTo(new WritableStream({ write }));
    }
    return originalPlay.call(this);
};"""


def write_timing_file(directory, file_name):
    """Write one of TIMING_FILE_NAMES. Returns its path and its samples on the true timeline."""
    first, second, third = (
        np.concatenate([speech[:24_000], make_silence(0.6)])
        for speech in (load_sentence(0), load_sentence(1), load_sentence(1)[12_000:][::-1])
    )
    tracks, options = {
        "late.mp4": ([{4: first}], {"codec": "aac", "with_video": True}),
        "gap.mkv": ([{0: first, 4: second}], {}),
        "gaps.webm": (
            [{0: first, 5: third, 20: second}],
            OPUS_OPTIONS,
        ),
        "twotracks.mkv": ([{0: first}, {0: second}], {}),
    }[file_name]
    timeline = make_silence(max(tracks[-1]) + 3)
    for start, samples in tracks[-1].items():
        timeline[start * RATE : start * RATE + len(samples)] = samples
    return write_tracks(directory / file_name, *tracks, **options), timeline


def wait_until(page, expression):
    """Poll `expression`. Playwright's wait_for_function needs eval, which the pages forbid."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not page.evaluate(expression):
        if time.monotonic() > deadline:
            pytest.fail(f"timed out waiting for {expression}")
        page.wait_for_timeout(100)


def press_tab_until_focused(page, selector):
    for _ in range(20):
        page.keyboard.press("Tab")
        if page.evaluate("(selector) => document.activeElement.matches(selector)", selector):
            return
    pytest.fail(f"{selector} is not in the tab order")


def record_playback(page, start_playback):
    """Call `start_playback`, and return the samples that are played until the player stops."""
    page.evaluate("playedSamples.length = 0")
    start_playback()
    wait_until(page, "window.audio?.paused")
    # On a busy machine the recorder lags by seconds, so a constant level marks the end.
    page.evaluate(f"marker.offset.value = {MARKER_LEVEL}")
    wait_until(page, f"playedSamples.at(-1) === {MARKER_LEVEL}")
    page.evaluate("marker.offset.value = 0")
    wait_until(page, "playedSamples.at(-1) === 0")
    encoded = page.evaluate("new Uint8Array(Float32Array.from(playedSamples).buffer).toHex()")
    samples = np.frombuffer(bytes.fromhex(encoded), np.float32)
    return np.where(samples == MARKER_LEVEL, 0, samples)


def locate_windows(played, timeline):
    """Return (time in `played`, time in `timeline`) for each loud window that `timeline` has.

    Fails unless it has a third of them. Underruns on a busy machine can corrupt the others.
    """
    timeline = timeline.astype(np.float64)
    energies = np.cumsum(np.concatenate([[0], timeline**2]))
    norms = np.sqrt(energies[WINDOW_SAMPLES:] - energies[:-WINDOW_SAMPLES] + 1e-3)
    matches = []
    loud_count = 0
    for offset in range(0, len(played) - WINDOW_SAMPLES, WINDOW_SAMPLES):
        window = played[offset : offset + WINDOW_SAMPLES]
        if window.std() < 0.01:
            continue
        loud_count += 1
        similarities = correlate(timeline, window, "valid") / norms / np.linalg.norm(window)
        if similarities.max() > MIN_CORRELATION:
            matches.append((offset / RATE, similarities.argmax() / RATE))
    assert len(matches) > loud_count / 3, "the page played silence or other audio"
    return matches


def assert_plays_span(page, start_playback, timeline, start, end):
    """Assert that `start_playback` plays `timeline` from `start` to `end` seconds, and stops."""
    times = [time for _, time in locate_windows(record_playback(page, start_playback), timeline)]
    assert start - 0.3 < min(times) < start + 0.6
    assert end - 0.9 < max(times) < end + 0.1
