"""Runs an application on uvicorn, with a header timeout and a graceful shutdown."""

import asyncio
import socket
from contextlib import suppress
from typing import Any

import uvicorn
from fastapi import FastAPI
from uvicorn.protocols.http.h11_impl import H11Protocol

from intone.errors import UsageError
from intone.server.metrics import UNKNOWN_ROUTE
from intone.server.settings import ServerSettings
from intone.server.websocket import MAX_MESSAGE_BYTES


def create_listener(host: str, port: int) -> socket.socket:
    """Create a listening TCP socket.

    Args:
        host: An IPv4 address, an IPv6 address or a host name.
        port: The port, or 0 for any free port.

    Raises:
        UsageError: If the address cannot be bound.
    """
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise UsageError(f"cannot listen on {host} port {port}: {error.strerror}") from error
    # Accepted sockets inherit TCP_NODELAY. Without it, small responses wait 40 ms for an ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def format_server_url(host: str, listener: socket.socket) -> str:
    """Return the base URL for `host` and the port that `listener` is bound to."""
    url_host = f"[{host}]" if ":" in host else host
    port = listener.getsockname()[1]
    return f"http://{url_host}:{port}"


def run_server(app: FastAPI, settings: ServerSettings, listener: socket.socket) -> None:
    """Serve `app` on `listener` until SIGINT or SIGTERM, then shut down gracefully."""
    with suppress(KeyboardInterrupt):
        Server(app, settings.idle_seconds).run([listener])


class Server(uvicorn.Server):
    """A uvicorn server that times out incomplete headers and drains WebSockets at shutdown.

    Args:
        app: The application. If it has `state.stream_handler`, its streams are drained.
        idle_seconds: The timeout for receiving a request's headers.
    """

    def __init__(self, app: FastAPI, idle_seconds: float) -> None:
        class ConfiguredProtocol(_HeaderTimeoutProtocol):
            timeout_seconds = idle_seconds

            def send_400_response(self, msg: str) -> None:
                # Invalid HTTP never reaches the application. uvicorn logs it.
                if metrics := getattr(app.state, "metrics", None):
                    metrics.responses.labels(UNKNOWN_ROUTE, 400).inc()
                super().send_400_response(msg)

        config = uvicorn.Config(
            app,
            http=ConfiguredProtocol,
            log_config=None,  # only the CLI adds log handlers
            log_level="warning",
            server_header=False,
            ws_max_size=MAX_MESSAGE_BYTES,
            ws_per_message_deflate=False,  # PCM barely compresses
            ws_ping_timeout=None,  # a pong can wait behind queued audio; idle_seconds applies
        )
        super().__init__(config)
        self._stream_handler = getattr(app.state, "stream_handler", None)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """Drain the WebSockets first; uvicorn waits only for in-flight HTTP requests."""
        for server in self.servers:
            server.close()
        if self._stream_handler:
            await self._stream_handler.drain_streams()
        await super().shutdown(sockets)


class _HeaderTimeoutProtocol(H11Protocol):
    """Closes a connection whose request headers are late. uvicorn has no such timeout."""

    timeout_seconds: float
    _header_timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._restart_header_timer()

    def on_response_complete(self) -> None:
        self._restart_header_timer()
        super().on_response_complete()

    def _restart_header_timer(self) -> None:
        previous_cycle = self.cycle

        def close_if_idle() -> None:
            has_new_request = self.cycle is not previous_cycle
            is_upgraded = self.transport.get_protocol() is not self  # to a WebSocket
            if not has_new_request and not is_upgraded:
                self.transport.close()

        if self._header_timer:
            self._header_timer.cancel()
        self._header_timer = self.loop.call_later(self.timeout_seconds, close_if_idle)
