"""`intone stream`."""

import json
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

from typer import Option

import intone
from intone.cli import options

if TYPE_CHECKING:
    from intone.streaming.events import StreamEvent
    from intone.streaming.stream import Stream


class AudioSource(StrEnum):
    """The values of `--source`."""

    MICROPHONE = "microphone"
    STDIN = "stdin"


class StreamFormat(StrEnum):
    """The values of `--format`."""

    LIVE = "live"
    JSONL = "jsonl"


def stream(
    model: options.Model = "default",
    source: Annotated[
        AudioSource | None,
        Option(
            metavar="microphone|stdin",
            description="Audio source. [default: stdin if it is redirected, else microphone]",
        ),
    ] = None,
    sample_rate: Annotated[
        int | None,
        Option(
            "--sample-rate",
            "--rate",
            metavar="HZ",
            description="Input sample rate. "
            "[default: the microphone's; for stdin, 8000 with mulaw and alaw, else 16000]",
        ),
    ] = None,
    channels: Annotated[
        int, Option(ge=1, metavar="N", description="Number of interleaved input channels.")
    ] = 1,
    encoding: options.Encoding = "s16le",
    channel: options.Channel = "mix",
    microphone: Annotated[
        str | None,
        Option(metavar="NAME|N", description="Input device, by index or by part of its name."),
    ] = None,
    output_format: Annotated[
        StreamFormat | None,
        Option(
            "--format",
            "-f",
            metavar="live|jsonl",
            description="Output format. [default: live in a terminal, else jsonl]",
        ),
    ] = None,
    detect_speech: Annotated[
        bool,
        Option(
            description="Run voice activity detection, or treat all audio as speech. "
            "[default: detect]"
        ),
    ] = True,
    alert: Annotated[
        str | None,
        Option(
            metavar="EMOTION",
            description="Also report the start and end of each episode of this class.",
        ),
    ] = None,
    rescore_seconds: Annotated[
        float | None,
        Option(
            metavar="SECONDS",
            description="Interval between updates of provisional scores. "
            "[default: 1 with --format live, else 3]",
        ),
    ] = None,
    min_confidence: options.MinConfidence = 0.0,
    threshold: options.Threshold = None,
    speaker: options.Speaker = None,
    priors: options.Priors = None,
    no_speaker_baseline: options.NoSpeakerBaseline = False,
    device: options.Device = "cpu",
) -> None:
    """Predict emotion live from a microphone or raw PCM.

    Runs until the end of the input or Ctrl-C.

    Examples:
        intone stream
        intone stream --alert anger
        ffmpeg -i call.m4a -f s16le -ar 16000 -ac 1 - | intone stream -f jsonl
    """
    from intone.audio import PcmFormat
    from intone.cli import capture, stream_view

    recognizer = intone.load(model, device=device)
    recognizer = recognizer.adapted(
        speaker,
        options.join_comma_separated(priors),
        speaker_baseline=not no_speaker_baseline,
        threshold=options.join_comma_separated(threshold),
    )
    if source is None and not microphone and capture.is_stdin_redirected():
        source = AudioSource.STDIN
    if source is AudioSource.STDIN:
        sample_rate = PcmFormat.from_encoding(encoding, sample_rate).sample_rate
        chunks = capture.iter_stdin_chunks()
    else:
        encoding = capture.MICROPHONE_ENCODING
        sample_rate, chunks = capture.open_microphone(microphone, sample_rate, channels)
    if output_format is None:
        output_format = StreamFormat.LIVE if sys.stdout.isatty() else StreamFormat.JSONL
    if rescore_seconds is None:
        rescore_seconds = 1.0 if output_format is StreamFormat.LIVE else 3.0
    audio_stream = recognizer.stream(
        sample_rate,
        channels=channels,
        encoding=str(encoding),
        channel=channel,
        detect_speech=detect_speech,
        alert=alert,
        rescore_seconds=rescore_seconds,
        min_confidence=min_confidence,
    )

    events = _iter_events(audio_stream, chunks)
    if output_format is StreamFormat.LIVE:
        stream_view.display_events(events, recognizer.labels)
    else:
        for event in events:
            print(json.dumps(event.to_dict()), flush=True)


def _iter_events(audio_stream: Stream, chunks: Iterable[bytes]) -> Iterator[StreamEvent]:
    """Yield the events for `chunks`. Ctrl-C ends the input and finalizes the open segment."""
    with suppress(KeyboardInterrupt):
        for chunk in chunks:
            yield from audio_stream.push(chunk)
    yield from audio_stream.close()
