"""Gives each request an ID, and logs and counts its response.

A log entry has no body, query string, header or file name, which may hold private data.
"""

import json
import logging
import re
import time
import uuid
from collections.abc import Container
from contextlib import suppress
from dataclasses import dataclass

from starlette import status
from starlette.datastructures import Headers
from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from intone.server.metrics import UNKNOWN_ROUTE, Metrics
from intone.server.responses import create_error_response

logger = logging.getLogger(__name__)

REQUEST_ID_HEADER = "X-Request-ID"
_REQUEST_ID_PATTERN = re.compile(r"[A-Za-z0-9._:=-]{1,128}")
_RESPONSE_START_TYPES = ("http.response.start", "websocket.http.response.start", "websocket.accept")
_MAX_ERROR_LENGTH = 300
_RECORD_KEY = "intone.request_record"


@dataclass
class RequestRecord:
    """What is logged about one request or stream.

    Attributes:
        request_id: The client's X-Request-ID if it is valid, and otherwise a random ID.
        status: The HTTP status; 101 for an accepted stream.
        audio_seconds: Duration of the audio that was processed. The route's handler adds to it.
        close_code: The WebSocket close code of an accepted stream.
        error: The error message that the client received.
    """

    request_id: str
    status: int | None = None
    audio_seconds: float = 0.0
    close_code: int | None = None
    error: str | None = None

    def update_from_message(self, message: Message) -> None:
        """Record the status, close code or error in an ASGI message of either direction."""
        match message["type"]:
            case "websocket.accept":
                self.status = status.HTTP_101_SWITCHING_PROTOCOLS
            case "http.response.start" | "websocket.http.response.start":
                self.status = message["status"]
            case "websocket.close" if self.status is None:
                self.status = status.HTTP_403_FORBIDDEN  # ASGI's response to a rejected handshake
            case "websocket.close" | "websocket.disconnect":
                self.close_code = self.close_code or int(message["code"])
            case "websocket.send" if (message.get("text") or "").startswith('{"error"'):
                self._read_error(message["text"])
            case "http.response.body" | "websocket.http.response.body":
                if (self.status or 0) >= status.HTTP_400_BAD_REQUEST:
                    self._read_error(message.get("body", b""))

    def _read_error(self, body: str | bytes) -> None:
        with suppress(ValueError, KeyError):
            self.error = json.loads(body)["error"]


def get_request_record(connection: HTTPConnection) -> RequestRecord:
    """Return the record of a request or WebSocket that is being handled."""
    return connection.scope[_RECORD_KEY]


class RequestLogMiddleware:
    """ASGI middleware. It must be the outermost, so that it sees every response.

    Args:
        app: The inner application.
        metrics: Counts the responses.
        route_paths: The application's paths. Any other is logged and counted as "other".
        token: The bearer token, which is removed from anything that a client can have logged.
    """

    def __init__(
        self,
        app: ASGIApp,
        metrics: Metrics,
        route_paths: Container[str],
        token: str | None,
    ) -> None:
        self._app = app
        self._metrics = metrics
        self._route_paths = route_paths
        self._token = token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
            return
        request_id = Headers(scope=scope).get(REQUEST_ID_HEADER, "")
        if not _REQUEST_ID_PATTERN.fullmatch(request_id):
            request_id = uuid.uuid4().hex
        record = scope[_RECORD_KEY] = RequestRecord(request_id)

        async def receive_message() -> Message:
            message = await receive()
            record.update_from_message(message)
            return message

        async def send_message(message: Message) -> None:
            record.update_from_message(message)
            if message["type"] in _RESPONSE_START_TYPES:
                header = (REQUEST_ID_HEADER.lower().encode(), request_id.encode())
                message = {**message, "headers": [*message.get("headers", ()), header]}
            await send(message)

        start_time = time.monotonic()
        exception = None
        try:
            await self._app(scope, receive_message, send_message)
        except Exception as error:
            exception = error
            if record.status is None:
                response = create_error_response(500, "internal error; see the service's log")
                await response(scope, receive, send_message)
        finally:
            self._report_request(scope, record, time.monotonic() - start_time, exception)

    def _report_request(
        self, scope: Scope, record: RequestRecord, seconds: float, exception: Exception | None
    ) -> None:
        method = scope.get("method", "WS")
        route = "/page" if scope["path"].startswith("/page/") else scope["path"]
        if route not in self._route_paths:
            route = UNKNOWN_ROUTE
        if record.status == status.HTTP_101_SWITCHING_PROTOCOLS:
            record.close_code = record.close_code or status.WS_1006_ABNORMAL_CLOSURE
            self._metrics.closed_streams.labels(record.close_code).inc()
        if record.status:
            self._metrics.count_response(method, route, record.status, seconds)

        details = {
            "request_id": self._redact_token(record.request_id),
            "client": scope["client"][0] if scope.get("client") else None,
            "seconds": round(seconds, 3),
            "audio_seconds": round(record.audio_seconds, 3) or None,
            "close_code": record.close_code,
            "error": record.error and self._redact_token(record.error)[:_MAX_ERROR_LENGTH],
        }
        details = {name: value for name, value in details.items() if value is not None}
        if exception:
            level = logging.ERROR
        else:
            level = logging.WARNING if (record.status or 0) >= 500 else logging.INFO
        logger.log(
            level,
            "%s %s %s",
            *(method, route, record.status),
            exc_info=exception,
            extra={
                "fields": {"method": method, "route": route, "status": record.status, **details},
                "details": details,
            },
        )

    def _redact_token(self, text: str) -> str:
        return text.replace(self._token, "[token]") if self._token else text
