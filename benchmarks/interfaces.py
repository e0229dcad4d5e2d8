"""Time each feature through each interface, on one clip, thousands of clips and hours of audio.

It uses the fastest model, so that the overhead of an interface is most visible.
"""

import asyncio
import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median
from unittest.mock import patch

import httpx
from websockets.asyncio.client import ClientConnection, connect

import intone
from benchmarks.common.data import DataDirectory, create_argument_parser
from benchmarks.common.timing import (
    INTONE_COMMAND,
    measure_process,
    run_server,
    save_timing_results,
    time_call,
    time_intone_command,
)
from benchmarks.common.workloads import (
    Workload,
    create_clip_workload,
    create_long_workload,
    read_chunks,
)
from intone.audio import SAMPLE_RATE
from intone.utils.parallel import get_default_thread_count

MODEL_NAME = "fast"
BATCH_CLIP_COUNT = 2000
LONG_RECORDING_MINUTES = 120
SINGLE_CLIP_RUN_COUNT = 5

# Returns the seconds that a workload takes with a cold cache, or None if it is not supported.
type Timer = Callable[[Workload], float | None]


def time_command(template: str, workload: Workload) -> float:
    """Time `intone` with `template`'s {audio}, {table}, {out} and {model} filled in."""
    with tempfile.TemporaryDirectory() as output_directory:
        values = {
            "audio": workload.input_path,
            "table": workload.table_path,
            "out": output_directory,
            "model": MODEL_NAME,
        }
        return time_intone_command(*(argument.format(**values) for argument in template.split()))


def time_stream_command(workload: Workload) -> float | None:
    if len(workload.audio_paths) > 1:
        return None
    with tempfile.TemporaryFile() as pcm_file:
        pcm_file.writelines(read_chunks(workload.audio_paths[0]))
        pcm_file.seek(0)
        arguments = ("stream", "--source=stdin", "-m", MODEL_NAME)
        return measure_process(*INTONE_COMMAND, *arguments, stdin=pcm_file)["seconds"]


def time_concurrent_calls[T](function: Callable[[T], object], items: Sequence[T]) -> float:
    """Time `function` on all `items`, with one calling thread per core."""
    with ThreadPoolExecutor(get_default_thread_count()) as executor:
        return time_call(lambda: list(executor.map(function, items)))


class PythonTimers:
    """Timers for the Python API, with the model already loaded."""

    def __init__(self) -> None:
        self._recognizer = intone.load(MODEL_NAME)

    def time_predict(self, workload: Workload, *, diarize: bool = False) -> float:
        paths = workload.audio_paths
        return time_call(lambda: list(self._recognizer.predict_all(paths, diarize=diarize)))

    def time_evaluate(self, workload: Workload) -> float:
        with (
            tempfile.TemporaryDirectory() as cache_directory,
            patch.dict("os.environ", INTONE_CACHE=cache_directory),
        ):
            return time_call(lambda: intone.evaluate(workload.table_path, self._recognizer))

    def time_stream(self, workload: Workload) -> float:
        def run_stream(chunks: list[bytes]) -> None:
            list(self._recognizer.stream(SAMPLE_RATE).run(chunks))

        streams = [read_chunks(path) for path in workload.audio_paths]
        return time_concurrent_calls(run_stream, streams)


class ServerTimers:
    """Timers for the server that listens at `address`, a "host:port" string."""

    def __init__(self, address: str) -> None:
        self._stream_url = f"ws://{address}/v1/stream"
        self._client = httpx.Client(base_url=f"http://{address}", trust_env=False, timeout=None)

    def time_predict(self, workload: Workload, *, diarize: bool = False) -> float:
        def upload_file(path: Path) -> None:
            with path.open("rb") as file:
                response = self._client.post(
                    "/v1/predict", params={"diarize": diarize}, files={"file": file}
                )
            response.raise_for_status()

        return time_concurrent_calls(upload_file, workload.audio_paths)

    def time_stream(self, workload: Workload) -> float:
        streams = [read_chunks(path) for path in workload.audio_paths]
        return time_concurrent_calls(lambda chunks: asyncio.run(self._run_stream(chunks)), streams)

    async def _run_stream(self, chunks: list[bytes]) -> None:
        async def send_chunks(connection: ClientConnection) -> None:
            for chunk in chunks:
                await connection.send(chunk)
            await connection.send('{"type": "close"}')

        async def drain_events(connection: ClientConnection) -> None:
            async for _ in connection:
                pass

        async with connect(self._stream_url, proxy=None) as connection:
            await asyncio.gather(send_chunks(connection), drain_events(connection))


def create_timers(server_address: str) -> dict[str, Timer]:
    """Return the timer of each row of results/interfaces.json."""
    python = PythonTimers()
    server = ServerTimers(server_address)
    predict_template = "predict {audio} -m {model} -o {out}/results.csv"
    return {
        "predict, command": partial(time_command, predict_template),
        "predict, Python": python.time_predict,
        "predict, HTTP": server.time_predict,
        "with speakers, command": partial(time_command, f"{predict_template} --diarize"),
        "with speakers, Python": partial(python.time_predict, diarize=True),
        "with speakers, HTTP": partial(server.time_predict, diarize=True),
        "stream, command": time_stream_command,
        "stream, Python": python.time_stream,
        "stream, WebSocket": server.time_stream,
        "evaluate, command": partial(time_command, "evaluate {table} -m {model}"),
        "evaluate, Python": python.time_evaluate,
        "review, command": partial(time_command, "review {audio} -m {model} -o {out}/review"),
        "embed, command": partial(time_command, "embed {audio} -m {model} -o {out}/vectors.csv"),
        "features, command": partial(time_command, "features {audio} -o {out}/features.csv"),
        "inspect, command": partial(time_command, "inspect {table}"),
        "adapt, command": partial(time_command, "adapt {table} -m {model} -o {out}/model"),
    }


def main() -> None:
    data: DataDirectory = create_argument_parser(__doc__).parse_args().data
    rows = {}
    with tempfile.TemporaryDirectory() as directory, run_server(MODEL_NAME) as server_address:
        single_clip = create_clip_workload(data, Path(directory), 1)
        clip_batch = create_clip_workload(data, Path(directory), BATCH_CLIP_COUNT)
        long_recording = create_long_workload(data, Path(directory), LONG_RECORDING_MINUTES)
        for name, timer in create_timers(server_address).items():
            single_clip_seconds = None
            if not name.startswith("adapt"):  # adaptation needs more than one clip
                durations = [timer(single_clip) for _ in range(SINGLE_CLIP_RUN_COUNT)]
                single_clip_seconds = median(filter(None, durations))
            rows[name] = {
                "clip": single_clip_seconds,
                "clips": timer(clip_batch),
                "hours": timer(long_recording),
            }
            print(f"{name}: {rows[name]}")
    results = {"clips": BATCH_CLIP_COUNT, "minutes": LONG_RECORDING_MINUTES, "rows": rows}
    save_timing_results("interfaces", results)


if __name__ == "__main__":
    main()
