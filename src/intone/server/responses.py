"""JSON error responses."""

from collections.abc import Mapping

from starlette.responses import JSONResponse


def create_error_response(
    status_code: int, message: str, headers: Mapping[str, str] | None = None
) -> JSONResponse:
    """Create a response with the body `{"error": message}`."""
    return JSONResponse({"error": message}, status_code, headers)


def create_overload_response(message: str) -> JSONResponse:
    """Create a 503 response that asks the client to retry in one second."""
    return create_error_response(503, f"{message}; retry shortly", {"Retry-After": "1"})
