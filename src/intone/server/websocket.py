"""WS /v1/stream: receives raw PCM and sends events."""

import asyncio
import json
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from enum import Enum, auto
from typing import Any

from pydantic import ValidationError
from starlette import status
from starlette.websockets import WebSocket, WebSocketDisconnect

from intone.audio import PcmFormat
from intone.audio.signatures import has_container_signature
from intone.errors import IntoneError, UsageError
from intone.recognizer import Recognizer
from intone.server.metrics import Metrics
from intone.server.profiles import load_named_profile
from intone.server.receive_buffer import ReceiveBuffer, ServerSignal
from intone.server.request_log import get_request_record
from intone.server.responses import create_overload_response
from intone.server.schemas import StreamOptions
from intone.server.settings import ServerSettings
from intone.streaming.events import StreamEvent
from intone.streaming.stream import Stream

MAX_MESSAGE_BYTES = 2**20

_SUBPROTOCOL = "intone"
_TIME_SLICE_SECONDS = 1.0  # audio scored per executor task, so that streams are scheduled fairly
_DRAIN_POLL_INTERVAL_SECONDS = 0.02


class _Command(Enum):
    END_TURN = auto()
    RESET = auto()
    CLOSE = auto()


_CLIENT_COMMANDS = {"end_turn": _Command.END_TURN, "reset": _Command.RESET, "close": _Command.CLOSE}


class StreamHandler:
    """Runs the WebSocket sessions of one application, up to `settings.max_streams` at a time."""

    def __init__(self, recognizer: Recognizer, settings: ServerSettings, metrics: Metrics) -> None:
        self._recognizer = recognizer
        self._settings = settings
        self._metrics = metrics
        # Uploads use a different executor, so that a long file cannot delay live audio.
        self._executor = ThreadPoolExecutor(recognizer.threads, "stream")
        self._open_buffers: list[ReceiveBuffer] = []
        metrics.open_streams.set_function(lambda: len(self._open_buffers))

    async def handle_connection(self, websocket: WebSocket) -> None:
        """Serve one connection until it closes, or reject it with 503 if the limit is reached."""
        max_streams = self._settings.max_streams
        if len(self._open_buffers) >= max_streams:
            self._metrics.rejected_streams.inc()
            response = create_overload_response(f"the limit of {max_streams} streams is reached")
            await websocket.send_denial_response(response)
            return
        buffer = ReceiveBuffer(self._settings.idle_seconds, self._settings.max_upload_mb * 1e6)
        self._open_buffers.append(buffer)
        try:
            # Starlette raises RuntimeError for a send on a closed connection.
            with suppress(WebSocketDisconnect, OSError, RuntimeError):
                has_subprotocol = _SUBPROTOCOL in websocket.scope["subprotocols"]
                await websocket.accept(_SUBPROTOCOL if has_subprotocol else None)
                try:
                    await self._run_session(websocket, buffer)
                except IntoneError as error:
                    await self._send_json(websocket, {"error": str(error)})
                    await websocket.close(status.WS_1008_POLICY_VIOLATION)
        finally:
            self._open_buffers.remove(buffer)
            buffer.close()

    async def drain_streams(self) -> None:
        """Make every stream score its buffered audio, send its final events and close.

        Waits for at most `settings.idle_seconds`.
        """
        for buffer in self._open_buffers:
            buffer.request_shutdown()
        with suppress(TimeoutError):
            async with asyncio.timeout(self._settings.idle_seconds):
                while self._open_buffers:
                    await asyncio.sleep(_DRAIN_POLL_INTERVAL_SECONDS)

    async def _run_session(self, websocket: WebSocket, buffer: ReceiveBuffer) -> None:
        options = _parse_options(websocket.query_params)
        pcm = PcmFormat.from_encoding(options.encoding, options.sample_rate, options.channels)
        options.sample_rate = pcm.sample_rate
        stream = await self._run_in_executor(self._create_stream, options)
        bytes_per_second = pcm.frame_bytes * pcm.sample_rate
        slice_bytes = round(_TIME_SLICE_SECONDS * bytes_per_second)
        has_received_audio = False
        audio_seconds_counter = self._metrics.audio_seconds.labels("stream")
        request_record = get_request_record(websocket)
        receive_task = asyncio.create_task(buffer.receive_messages(websocket))
        try:
            while True:
                audio, control = await buffer.read_buffered(stream.bytes_to_wait, slice_bytes)
                command = _parse_command(control) if isinstance(control, str) else control
                if audio and not has_received_audio:
                    _check_raw_pcm(audio)
                    has_received_audio = True
                if audio:
                    audio_seconds_counter.inc(len(audio) / bytes_per_second)
                    request_record.audio_seconds += len(audio) / bytes_per_second
                    events = await self._run_in_executor(stream.push, audio)
                    await self._send_events(websocket, events)
                if command is not None:
                    await self._handle_command(websocket, stream, command)
                if command in (_Command.CLOSE, ServerSignal.SHUTDOWN):
                    return
        finally:
            receive_task.cancel()

    def _create_stream(self, options: StreamOptions) -> Stream:
        profile = load_named_profile(self._settings.profile_directory, options.speaker)
        return self._recognizer.stream(**options.model_dump(exclude={"speaker"}), speaker=profile)

    async def _handle_command(
        self, websocket: WebSocket, stream: Stream, command: _Command | ServerSignal
    ) -> None:
        if command is _Command.RESET:
            stream.reset()
            await self._send_json(websocket, {"done": "reset"})
            return
        # Every other command finalizes the open segment first.
        finalize = stream.end_turn if command is _Command.END_TURN else stream.close
        events = await self._run_in_executor(finalize)
        await self._send_events(websocket, events)
        match command:
            case _Command.END_TURN:
                await self._send_json(websocket, {"done": "end_turn"})
            case _Command.CLOSE:
                await websocket.close(status.WS_1000_NORMAL_CLOSURE)
            case ServerSignal.SHUTDOWN:
                await websocket.close(status.WS_1001_GOING_AWAY)
            case ServerSignal.IDLE_TIMEOUT:
                raise UsageError(
                    f"idle timeout: no message was received for {self._settings.idle_seconds:g} s"
                )

    async def _run_in_executor[T](self, function: Callable[..., T], *arguments: object) -> T:
        loop = asyncio.get_running_loop()
        return await loop.run_in_executor(self._executor, function, *arguments)

    async def _send_events(self, websocket: WebSocket, events: Iterable[StreamEvent]) -> None:
        for event in events:
            await self._send_json(websocket, event.to_dict())

    async def _send_json(self, websocket: WebSocket, message: dict[str, Any]) -> None:
        # Without the timeout, a client that never reads would block the session forever.
        async with asyncio.timeout(self._settings.idle_seconds):
            await websocket.send_json(message)


def _parse_options(query: Mapping[str, str]) -> StreamOptions:
    try:
        return StreamOptions.model_validate(dict(query))
    except ValidationError as error:
        first_error = error.errors()[0]
        raise UsageError(f"{first_error['loc'][0]}: {first_error['msg']}") from error


def _parse_command(text: str) -> _Command:
    try:
        return _CLIENT_COMMANDS[json.loads(text)["type"]]
    except ValueError, TypeError, KeyError, RecursionError:
        raise UsageError(
            f'a text message must be {{"type": T}}, with T one of {", ".join(_CLIENT_COMMANDS)}; '
            "send audio as binary messages"
        ) from None


def _check_raw_pcm(first_chunk: bytes) -> None:
    if has_container_signature(first_chunk):
        raise UsageError("the stream contains an audio file, not raw PCM; POST it to /v1/predict")
