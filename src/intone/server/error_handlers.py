"""Converts the exceptions that routes raise to JSON error responses."""

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from intone.errors import AudioError, TooLongError, UsageError
from intone.results import Failure
from intone.server.responses import create_error_response
from intone.server.schemas import PredictOptions

_HTTP_CLIENT_CLOSED_REQUEST = 499  # nginx's convention; it appears only in the log and the metrics


def add_error_handlers(app: FastAPI) -> None:
    """Register a handler for each expected exception."""

    @app.exception_handler(RequestValidationError)
    async def handle_validation_error(_: Request, error: RequestValidationError) -> Response:
        first_error = error.errors()[0]
        message = first_error["msg"]
        if first_error["type"] == "extra_forbidden":
            valid_names = ", ".join(PredictOptions.model_fields)
            message = f"unknown parameter; valid parameters are {valid_names}"
        return create_error_response(400, f"{first_error['loc'][-1]}: {message}")

    @app.exception_handler(HTTPException)
    async def handle_http_error(_: Request, error: HTTPException) -> Response:
        return create_error_response(error.status_code, error.detail, error.headers)

    @app.exception_handler(UsageError)
    async def handle_usage_error(_: Request, error: UsageError) -> Response:
        return create_error_response(400, str(error))

    @app.exception_handler(AudioError)
    async def handle_audio_error(_: Request, error: AudioError) -> Response:
        status_code = 413 if isinstance(error, TooLongError) else 422
        return JSONResponse(Failure(error.source or "upload", error.cause).to_dict(), status_code)

    @app.exception_handler(ClientDisconnect)
    async def handle_disconnect(_: Request, __: ClientDisconnect) -> Response:
        return create_error_response(_HTTP_CLIENT_CLOSED_REQUEST, "the client disconnected")
