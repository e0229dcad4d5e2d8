"""POST /v1/playback: one upload's progress, result and decoded audio, for the service's page.

The route is not part of the public API. Its response is JSON Lines, and each message has a `type`:

    progress    `stage`, `fraction` and `seconds`; repeated while a worker has the upload
    result      `result`, as from /v1/predict, and its `triage` rows
    waveform    `waveform`
    audio       `channel`, `media_type`, and as base64 the next `data` of that channel's file
    end, error  the last message

An error that occurs before the first message is an ordinary error response.
"""

import asyncio
import base64
import json
from collections.abc import Awaitable
from contextlib import ExitStack, suppress
from functools import partial
from tempfile import SpooledTemporaryFile
from typing import Annotated, Any

from fastapi import FastAPI, Query, Request, Response
from starlette.requests import ClientDisconnect
from starlette.types import Message, Receive, Scope, Send

from intone.errors import AudioError, UsageError
from intone.reports.playback import PLAYBACK_MEDIA_TYPE, list_result_channels, render_playback
from intone.reports.speakers import summarize_tracks
from intone.results import Result
from intone.server.schemas import PredictOptions
from intone.server.settings import ServerSettings
from intone.server.uploads import Upload, UploadHandler

_PROGRESS_INTERVAL_SECONDS = 0.5
_CHUNK_BYTES = 2**17
_SPOOL_BYTES = 2**20
_MAX_PEAK_COUNT = 200_000  # per channel
# Each separately scored channel is also encoded alone, up to this much audio in total.
_MAX_CHANNEL_SECONDS = 8 * 3600
_RESPONSE_HEADERS = [
    (b"content-type", b"application/x-ndjson; charset=utf-8"),
    (b"cache-control", b"no-store"),
    (b"x-accel-buffering", b"no"),  # nginx would otherwise hold back the progress messages
]


def add_playback_route(app: FastAPI, handler: UploadHandler, settings: ServerSettings) -> None:
    """Add the route, which has the options, the queue and the limits of /v1/predict."""

    @app.post("/v1/playback", name="playback", include_in_schema=False)
    async def stream_playback(
        request: Request, options: Annotated[PredictOptions, Query()]
    ) -> Response:
        return _PlaybackResponse(request, options, handler, settings.idle_seconds)


class _PlaybackResponse(Response):
    """Receives, scores and encodes the upload while it sends the messages."""

    def __init__(
        self, request: Request, options: PredictOptions, handler: UploadHandler, timeout: float
    ) -> None:
        super().__init__()
        self._request = request
        self._options = options
        self._handler = handler
        self._timeout_seconds = timeout
        self._has_started = False

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._send = send
        try:
            await self._process_upload()
            last_message = {"type": "end"}
        except (AudioError, UsageError, ClientDisconnect) as error:
            if not self._has_started:
                raise
            cause = error.cause if isinstance(error, AudioError) else str(error)
            last_message = {"type": "error", "error": cause}
        with suppress(ClientDisconnect):
            await self._send_message(last_message, more_body=False)

    async def _process_upload(self) -> None:
        with ExitStack() as stack:
            async with self._handler.receive_upload(self._request, self._options) as upload:
                prediction = self._handler.predict_upload(self._request, upload, self._options)
                result = await self._await_with_progress(prediction, upload, "scoring")
                triage = summarize_tracks(result)
                await self._send_message(
                    {"type": "result", "result": result.to_dict(), "triage": triage}
                )
                files_by_channel = {
                    channel: stack.enter_context(SpooledTemporaryFile(_SPOOL_BYTES))
                    for channel in _list_encoded_channels(result)
                }
                channels = list_result_channels(result)
                job = partial(render_playback, upload.iter_blocks(), channels, files_by_channel)
                rendering = self._handler.run_job(self._request, upload, job)
                waveform = await self._await_with_progress(rendering, upload, "encoding")

            serialized_waveform = waveform.serialize(0, result.duration, _MAX_PEAK_COUNT)
            await self._send_message({"type": "waveform", "waveform": serialized_waveform})
            for channel, file in files_by_channel.items():
                file.seek(0)
                fields = {"type": "audio", "channel": channel, "media_type": PLAYBACK_MEDIA_TYPE}
                while chunk := file.read(_CHUNK_BYTES):
                    await self._send_message(fields | {"data": base64.b64encode(chunk).decode()})

    async def _await_with_progress[T](self, job: Awaitable[T], upload: Upload, stage: str) -> T:
        initial_pass_count = upload.pass_count
        task = asyncio.ensure_future(job)
        try:
            while not (await asyncio.wait([task], timeout=_PROGRESS_INTERVAL_SECONDS))[0]:
                pass_count = upload.pass_count - initial_pass_count
                await self._send_message(_describe_progress(upload, stage, pass_count))
        finally:
            if not task.done():
                # The worker must stop reading the upload before that is closed.
                upload.cancel_event.set()
                await asyncio.gather(task, return_exceptions=True)
        return task.result()

    async def _send_message(self, message: dict[str, Any], *, more_body: bool = True) -> None:
        if not self._has_started:
            self._has_started = True
            await self._send_with_timeout(
                {"type": "http.response.start", "status": 200, "headers": list(_RESPONSE_HEADERS)}
            )
        body = f"{json.dumps(message, separators=(',', ':'))}\n".encode()
        await self._send_with_timeout(
            {"type": "http.response.body", "body": body, "more_body": more_body}
        )

    async def _send_with_timeout(self, message: Message) -> None:
        """Treat a client that stops reading as disconnected, so that it cannot hold the files."""
        try:
            async with asyncio.timeout(self._timeout_seconds):
                await self._send(message)
        except OSError as error:  # includes TimeoutError
            raise ClientDisconnect from error


def _list_encoded_channels(result: Result) -> list[int | None]:
    channels = [channel for channel in list_result_channels(result) if channel is not None]
    if len(channels) * result.duration > _MAX_CHANNEL_SECONDS:
        return [None]
    return [None, *channels]


def _describe_progress(upload: Upload, stage: str, pass_count: int) -> dict[str, Any]:
    """Return a progress message. `pass_count` is the number of passes that the job has begun."""
    if not pass_count:
        return {"type": "progress", "stage": "queued"}
    return {
        "type": "progress",
        # Only transcription reads a recording again within one job.
        "stage": stage if pass_count == 1 else "transcribing",
        "fraction": round(upload.position_bytes / max(upload.size_bytes, 1), 3),
        "seconds": round(upload.duration),
    }
