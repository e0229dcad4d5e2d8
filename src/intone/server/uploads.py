"""Uploads: admission control, size and time limits, and the worker queue."""

import asyncio
import threading
import time
from collections.abc import AsyncGenerator, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from functools import partial

from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.types import Message

from intone.audio import AudioFile, Block, PcmFormat
from intone.errors import UsageError
from intone.options import create_pcm_format
from intone.recognizer import Recognizer
from intone.results import Result
from intone.server.metrics import Metrics
from intone.server.profiles import load_named_profile
from intone.server.request_log import get_request_record
from intone.server.schemas import PredictOptions, ScoringOptions
from intone.server.settings import ServerSettings

_MAX_RECEIVING_UPLOADS = 64  # uploads whose bodies are still arriving
_MIN_BYTES_PER_SECOND = 8_000  # a slower upload times out
_PARALLEL_THRESHOLD_BYTES = 2**20  # a larger upload is scored on all idle cores
_CLOSE_HEADERS = {"Connection": "close"}  # so that the rest of a rejected body is not read


class Upload(AudioFile):
    """An uploaded file whose decoding stops once `cancel_event` is set.

    Attributes:
        file: The received bytes.
        size_bytes: Their number.
        pass_count: The number of times that decoding has started.
        position_bytes: The offset in `file` that the current pass has reached.
    """

    def __init__(
        self, upload: UploadFile, max_seconds: float, track: int | None, pcm: PcmFormat | None
    ) -> None:
        super().__init__(upload.file, upload.filename or "upload", max_seconds, track, pcm)
        self.file = upload.file
        self.size_bytes = upload.size or 0
        self.pass_count = 0
        self.position_bytes = 0
        self.cancel_event = threading.Event()

    def iter_blocks(self) -> Iterator[Block]:
        self.pass_count += 1
        self.position_bytes = 0
        for block in super().iter_blocks():
            if self.cancel_event.is_set():
                raise ClientDisconnect
            self.position_bytes = self.file.tell()
            yield block


class UploadHandler:
    """Scores uploads on a bounded queue of worker threads.

    Its methods raise HTTPException, UsageError, AudioError or ClientDisconnect, which the
    application converts to responses. Its counters are accessed only on the event loop,
    so they need no lock.
    """

    def __init__(self, recognizer: Recognizer, settings: ServerSettings, metrics: Metrics) -> None:
        self._recognizer = recognizer
        self._settings = settings
        self._metrics = metrics
        self._executor = ThreadPoolExecutor(recognizer.threads, "upload")
        # Single-threaded and parallel predictions share one budget of cores.
        self._core_semaphore = threading.Semaphore(recognizer.threads)
        self._parallel_recognizer = recognizer.with_core_semaphore(self._core_semaphore)
        self._queue_capacity = recognizer.threads + settings.max_queue
        self._receiving_count = 0
        self._queued_count = 0  # waiting or running
        metrics.queued_uploads.set_function(lambda: self._queued_count)

    @asynccontextmanager
    async def receive_upload(
        self, request: Request, options: PredictOptions
    ) -> AsyncGenerator[Upload]:
        """Admit and receive the recording in the body of `request`, and delete it on exit."""
        pcm = create_pcm_format(options.encoding, options.sample_rate, options.channels)
        self._check_size(int(request.headers.get("content-length", 0)))
        if self._receiving_count >= _MAX_RECEIVING_UPLOADS:
            raise _create_overload_error()
        self._check_queue()
        self._receiving_count += 1
        try:
            form = await self._wrap_with_limits(request).form(max_files=1, max_fields=8)
        except (ValueError, LookupError) as error:
            raise HTTPException(
                400, "the body is not valid multipart form data", _CLOSE_HEADERS
            ) from error
        except HTTPException as error:
            raise HTTPException(error.status_code, error.detail, _CLOSE_HEADERS) from error
        finally:
            self._receiving_count -= 1
        try:
            upload = form.get("file")
            if not isinstance(upload, UploadFile):
                raise UsageError('send the recording as the multipart file field "file"')
            if unexpected_fields := sorted(form.keys() - {"file"}):
                raise UsageError(
                    f"unexpected form field {unexpected_fields[0]!r}; "
                    "pass options in the query string"
                )
            self._check_queue()  # it may have filled while the body was arriving
            yield Upload(upload, self._settings.max_seconds, options.track, pcm)
        finally:
            await form.close()

    async def run_job[T](self, request: Request, upload: Upload, job: Callable[[], T]) -> T:
        """Queue `job` for a worker thread. If the client disconnects, `upload` is cancelled."""

        async def cancel_on_disconnect() -> None:
            await request.receive()  # the body has been read, so this is the disconnect
            upload.cancel_event.set()

        disconnect_task = asyncio.create_task(cancel_on_disconnect())
        self._queued_count += 1
        try:
            return await asyncio.get_running_loop().run_in_executor(self._executor, job)
        finally:
            self._queued_count -= 1
            disconnect_task.cancel()

    async def predict_upload(
        self, request: Request, upload: Upload, options: PredictOptions
    ) -> Result:
        """Score `upload` on a worker thread."""
        job = partial(self._predict_recording, upload, options)
        result = await self.run_job(request, upload, job)
        self._metrics.audio_seconds.labels("predict").inc(result.duration)
        get_request_record(request).audio_seconds += result.duration
        return result

    def _check_queue(self) -> None:
        if self._queued_count >= self._queue_capacity:
            raise _create_overload_error()

    def _check_size(self, size_bytes: int) -> None:
        limit_mb = self._settings.max_upload_mb
        if size_bytes > limit_mb * 1e6:
            raise HTTPException(
                413, f"the upload exceeds the limit of {limit_mb:g} MB", _CLOSE_HEADERS
            )

    def _wrap_with_limits(self, request: Request) -> Request:
        """Return a view of `request` whose body raises as soon as it is too large or too slow."""
        idle_seconds = self._settings.idle_seconds
        start_time = time.monotonic()
        received_bytes = 0

        async def receive_message() -> Message:
            nonlocal received_bytes
            deadline = start_time + idle_seconds + received_bytes / _MIN_BYTES_PER_SECOND
            try:
                async with asyncio.timeout(min(idle_seconds, deadline - time.monotonic())):
                    message = await request.receive()
            except TimeoutError:
                raise HTTPException(
                    408,
                    f"the upload timed out: it was idle for {idle_seconds:g} s, "
                    f"or slower than {_MIN_BYTES_PER_SECOND} bytes per second",
                ) from None
            received_bytes += len(message.get("body", b""))
            self._check_size(received_bytes)
            return message

        return Request(request.scope, receive_message)

    def _predict_recording(self, recording: Upload, options: PredictOptions) -> Result:
        """Score `recording`. This runs on a worker thread."""
        arguments = options.model_dump(include=set(ScoringOptions.model_fields))
        arguments["speaker"] = load_named_profile(self._settings.profile_directory, options.speaker)
        if options.transcribe or options.language:
            if not self._settings.asr_model:
                raise UsageError("transcribe: the service was started without --transcribe")
            arguments["asr_model"] = self._settings.asr_model
        thread_count = self._recognizer.threads
        if thread_count > 1 and recording.size_bytes > _PARALLEL_THRESHOLD_BYTES:
            return self._parallel_recognizer.predict(recording, threads=thread_count, **arguments)
        with self._core_semaphore:
            return self._recognizer.predict(recording, threads=1, **arguments)


def _create_overload_error() -> HTTPException:
    return HTTPException(503, "the upload queue is full; retry shortly", {"Retry-After": "1"})
