"""Measure event latency under concurrent real-time streams to `intone serve` on loopback."""

import asyncio
import json
import time
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from websockets.asyncio.client import ClientConnection, connect

import intone
from benchmarks.common.data import DataDirectory, create_argument_parser
from benchmarks.common.timing import run_server, save_timing_results
from benchmarks.common.workloads import CHUNK_SECONDS, concatenate_with_pauses, split_into_chunks
from intone.audio import SAMPLE_RATE
from intone.corpora import Clip
from intone.recognizer import Recognizer

STREAM_COUNTS = {"fast": 200, "default": 25}
STREAM_SECONDS = 40
CLIPS_PER_STREAM = 20
MAX_START_OFFSET_CHUNKS = round(2 / CHUNK_SECONDS)
TIMEOUT_SECONDS = 3 * STREAM_SECONDS


@dataclass(frozen=True)
class StreamInput:
    """The audio of one stream.

    Attributes:
        chunks: 16-bit PCM, in chunks of CHUNK_SECONDS.
        event_chunk_indices: For each expected event, the index of the chunk that triggers it.
    """

    chunks: list[bytes]
    event_chunk_indices: list[int]


def create_stream_input(
    clips: Sequence[Clip], recognizer: Recognizer, rng: Generator
) -> StreamInput:
    """Concatenate random `clips`, and run them through a local stream to locate the events."""
    clip_indices = rng.integers(len(clips), size=CLIPS_PER_STREAM)
    speech = concatenate_with_pauses(clips[index] for index in clip_indices)
    chunks = split_into_chunks(np.resize(speech, STREAM_SECONDS * SAMPLE_RATE))
    stream = recognizer.stream(SAMPLE_RATE)
    event_chunk_indices = [index for index, chunk in enumerate(chunks) for _ in stream.push(chunk)]
    return StreamInput(chunks, event_chunk_indices)


async def measure_latencies(
    address: str, streams: Sequence[StreamInput], rng: Generator
) -> np.ndarray:
    """Return the seconds from the scheduled send time of each event's last chunk to its arrival.

    Raises:
        RuntimeError: If the server sends an error message.
    """
    connections = [await connect(f"ws://{address}/v1/stream", proxy=None) for _ in streams]
    start_offsets = rng.integers(MAX_START_OFFSET_CHUNKS, size=len(streams)).tolist()
    clients = list(zip(connections, streams, start_offsets, strict=True))
    start_time = time.monotonic() + 1
    latencies = []

    async def send_chunks() -> None:
        for tick in range(max(start_offsets) + round(STREAM_SECONDS / CHUNK_SECONDS)):
            await asyncio.sleep(start_time + tick * CHUNK_SECONDS - time.monotonic())
            for connection, stream, offset in clients:
                chunk_index = tick - offset
                if 0 <= chunk_index < len(stream.chunks):
                    await connection.send(stream.chunks[chunk_index])

    async def receive_events(
        connection: ClientConnection, stream: StreamInput, offset: int
    ) -> None:
        for chunk_index in stream.event_chunk_indices:
            event = json.loads(await connection.recv())
            if "error" in event:
                raise RuntimeError(event["error"])
            scheduled_time = start_time + (offset + chunk_index) * CHUNK_SECONDS
            latencies.append(time.monotonic() - scheduled_time)

    async with asyncio.timeout(TIMEOUT_SECONDS):
        await asyncio.gather(send_chunks(), *(receive_events(*client) for client in clients))
        await asyncio.gather(*(connection.close() for connection in connections))
    return np.array(latencies)


def main() -> None:
    data: DataDirectory = create_argument_parser(__doc__).parse_args().data
    clips = data.load_corpora("emodb").clips
    results = {}
    for model_name, stream_count in STREAM_COUNTS.items():
        rng = np.random.default_rng(0)
        recognizer = intone.load(model_name)
        streams = [create_stream_input(clips, recognizer, rng) for _ in range(stream_count)]
        with run_server(model_name) as address:
            latencies_ms = 1000 * asyncio.run(measure_latencies(address, streams, rng))
        results[model_name] = {
            "streams": stream_count,
            "seconds": STREAM_SECONDS,
            "results": len(latencies_ms),
            "median_ms": np.median(latencies_ms),
            "p95_ms": np.percentile(latencies_ms, 95),
            "worst_ms": latencies_ms.max(),
        }
    save_timing_results("live-load", {"models": results})


if __name__ == "__main__":
    main()
