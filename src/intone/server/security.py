"""Host, origin and token checks. They run before any request body is read."""

import hmac
import socket
from collections.abc import Iterator

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from intone.server.responses import create_error_response
from intone.server.settings import ServerSettings, is_loopback, parse_ip_address

# Browsers cannot set WebSocket headers, and a token in the URL would be written to access logs.
_TOKEN_SUBPROTOCOL_PREFIX = "token."
_PUBLIC_PATHS = ("/", "/health", "/openapi.json")


class SecurityMiddleware:
    """ASGI middleware that rejects unknown hosts and origins (403) and invalid tokens (401)."""

    def __init__(self, app: ASGIApp, settings: ServerSettings) -> None:
        self._app = app
        self._settings = settings
        self._allowed_hosts = {name.lower() for name in (settings.host, *settings.allowed_hosts)}
        if not is_loopback(settings.host):
            self._allowed_hosts.add(socket.gethostname().lower())

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        error_response = None if scope["type"] == "lifespan" else self._check_request(scope)
        if error_response is None:
            await self._app(scope, receive, send)
        else:
            await error_response(scope, receive, send)

    def _check_request(self, scope: Scope) -> JSONResponse | None:
        """Return the response that rejects the request, or None if it is allowed."""
        headers = Headers(scope=scope)
        authority = headers.get("host", "").lower()
        # This prevents DNS rebinding, where another site resolves its own name to this machine.
        if not self._is_allowed_host(authority):
            return create_error_response(
                403, f"host {authority!r} is not allowed; start the server with --allow-host NAME"
            )
        origin = headers.get("origin")
        if origin is not None and not self._is_allowed_origin(origin, authority):
            return create_error_response(
                403, f"origin {origin!r} is not allowed; start the server with --allow-origin URL"
            )
        if not _is_public_request(scope) and not self._is_authenticated(headers, scope):
            return create_error_response(
                401, "the bearer token is missing or invalid", {"WWW-Authenticate": "Bearer"}
            )
        return None

    def _is_allowed_host(self, authority: str) -> bool:
        host, separator, port = authority.rpartition(":")
        if not (separator and port.isdecimal()):
            host = authority
        host = host.strip("[]")  # around an IPv6 address
        if host in self._allowed_hosts or is_loopback(host):
            return True
        return parse_ip_address(host) is not None and not is_loopback(self._settings.host)

    def _is_allowed_origin(self, origin: str, authority: str) -> bool:
        same_origins = (f"http://{authority}", f"https://{authority}")
        return origin.lower() in (*same_origins, *self._settings.allowed_origins)

    def _is_authenticated(self, headers: Headers, scope: Scope) -> bool:
        if not self._settings.token:
            return True
        expected_token = self._settings.token.encode()
        tokens = _iter_request_tokens(headers, scope)
        return any(hmac.compare_digest(token, expected_token) for token in tokens)


def _is_public_request(scope: Scope) -> bool:
    """Return whether the request is exempt from the token check. CORS preflights are."""
    path = scope["path"]
    return path in _PUBLIC_PATHS or path.startswith("/page/") or scope.get("method") == "OPTIONS"


def _iter_request_tokens(headers: Headers, scope: Scope) -> Iterator[bytes]:
    """Yield the tokens in the Authorization header and in the WebSocket subprotocols."""
    scheme, _, credentials = headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        yield credentials.encode("latin-1").strip()
    for subprotocol in scope.get("subprotocols", ()):
        if subprotocol.startswith(_TOKEN_SUBPROTOCOL_PREFIX):
            try:
                yield bytes.fromhex(subprotocol.removeprefix(_TOKEN_SUBPROTOCOL_PREFIX))
            except ValueError:
                continue
