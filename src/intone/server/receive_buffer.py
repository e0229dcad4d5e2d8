"""Buffers the messages that a WebSocket client has sent until they are scored."""

import asyncio
import os
import time
from collections import deque
from contextlib import suppress
from enum import Enum, auto
from tempfile import SpooledTemporaryFile

from starlette.websockets import WebSocket, WebSocketDisconnect

from intone.errors import IntoneError

_MAX_MEMORY_BYTES = 2**22  # a larger audio backlog is spooled to an unnamed temporary file
_MAX_QUEUED_TEXT_LENGTH = 2**18  # the total, in characters; about 10,000 commands


class ServerSignal(Enum):
    """A reason to end a stream that originates in the server."""

    SHUTDOWN = auto()
    IDLE_TIMEOUT = auto()


class ReceiveBuffer:
    """An ordered queue of audio and text messages, for one producer and one consumer.

    It reads ahead of the consumer, because keepalive pings share the connection with the audio: a
    client that sends faster than it is scored would otherwise time out waiting for its pong. The
    consumer is woken only when it has enough audio to produce an event.

    Args:
        idle_seconds: The timeout between messages.
        max_bytes: With more audio than this, reading pauses until the buffer is empty.
    """

    def __init__(self, idle_seconds: float, max_bytes: float) -> None:
        self._idle_seconds = idle_seconds
        self._max_bytes = max_bytes
        self._reset_audio()
        # Each is preceded by the audio up to its offset.
        self._controls: deque[tuple[int, str | ServerSignal]] = deque()
        self._queued_text_length = 0
        self._error: Exception | None = None
        self._min_bytes = 1
        self._last_activity_time = 0.0
        self._readable_event = asyncio.Event()
        self._drained_event = asyncio.Event()

    def close(self) -> None:
        """Discard the buffered audio."""
        self._audio.close()

    def request_shutdown(self) -> None:
        """Queue ServerSignal.SHUTDOWN after the messages that have been received."""
        self._controls.append((self._write_offset, ServerSignal.SHUTDOWN))
        self._readable_event.set()

    async def receive_messages(self, websocket: WebSocket) -> None:
        """Fill the buffer from `websocket` until the client disconnects."""
        try:
            while (message := await websocket.receive())["type"] == "websocket.receive":
                self._add_message(message.get("bytes"), message.get("text"))
                if (
                    self._write_offset > self._max_bytes
                    or self._queued_text_length > _MAX_QUEUED_TEXT_LENGTH
                ):
                    self._drained_event.clear()
                    await self._drained_event.wait()
            self._error = WebSocketDisconnect()
        except OSError as error:
            self._error = IntoneError(f"the server cannot buffer the audio ({error.strerror})")
        self._readable_event.set()

    async def read_buffered(
        self, min_bytes: int, max_bytes: int
    ) -> tuple[bytes, str | ServerSignal | None]:
        """Wait for `min_bytes` of audio, a text message, a shutdown or the idle timeout.

        Returns:
            Up to `max_bytes` of audio, and the text message or signal that directly follows it.

        Raises:
            WebSocketDisconnect: If the client has disconnected.
            IntoneError: If the temporary file cannot be written.
        """
        self._min_bytes = min(min_bytes, max_bytes)
        await self._wait_until_readable()
        if self._error:
            raise self._error
        end_offset = self._controls[0][0] if self._controls else self._write_offset
        self._audio.seek(self._read_offset)
        audio = self._audio.read(min(end_offset - self._read_offset, max_bytes))
        self._audio.seek(0, os.SEEK_END)
        self._read_offset += len(audio)
        control = None
        if self._controls and self._read_offset == end_offset:
            _, control = self._controls.popleft()
        if self._read_offset == self._write_offset and not self._controls:
            self._audio.close()
            self._reset_audio()
            self._queued_text_length = 0
            self._drained_event.set()
        return audio, control

    def _reset_audio(self) -> None:
        self._audio = SpooledTemporaryFile(_MAX_MEMORY_BYTES)  # noqa: SIM115 (see `close`)
        self._read_offset = 0
        self._write_offset = 0

    def _add_message(self, audio: bytes | None, text: str | None) -> None:
        if audio:
            self._write_offset += self._audio.write(audio)
        elif text is not None:
            self._controls.append((self._write_offset, text))
            self._queued_text_length += len(text) + 1
        self._last_activity_time = time.monotonic()
        if self._is_readable():
            self._readable_event.set()

    async def _wait_until_readable(self) -> None:
        self._last_activity_time = time.monotonic()
        while not self._is_readable():
            remaining_seconds = self._last_activity_time + self._idle_seconds - time.monotonic()
            if remaining_seconds <= 0:
                self._controls.append((self._write_offset, ServerSignal.IDLE_TIMEOUT))
                return
            self._readable_event.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(remaining_seconds):
                    await self._readable_event.wait()

    def _is_readable(self) -> bool:
        return (
            self._write_offset - self._read_offset >= self._min_bytes
            or bool(self._controls)
            or self._error is not None
            or self._write_offset > self._max_bytes  # reading has paused
        )
