"""The routes of `intone label`."""

import threading
from typing import Annotated, Any

from fastapi import FastAPI, Query, Request, Response
from fastapi.exceptions import RequestValidationError

from intone.adaptation.session import LabelingSession
from intone.corpora.decoding import read_clip
from intone.errors import IntoneError
from intone.reports.audio_links import encode_wav
from intone.reports.palette import get_label_colors
from intone.server.assets import mount_page
from intone.server.responses import create_error_response
from intone.server.security import SecurityMiddleware
from intone.server.settings import ServerSettings
from intone.utils.filesystem import to_bytes

# A cross-site <audio> request has no Origin header, so the resource policy must block it.
_AUDIO_HEADERS = {"Cross-Origin-Resource-Policy": "same-origin", "Cache-Control": "no-store"}

_Id = Annotated[str, Query(alias="id")]


def create_label_app(
    session: LabelingSession, settings: ServerSettings, adapt_command: str
) -> FastAPI:
    """Create the ASGI application of the labeling page.

    No route reads a request body or accepts a file path. A route that changes the table does not
    return the new state, so that its status reports only whether the change was made.

    Args:
        session: The labeling session. The routes serialize their access to it.
        settings: The access rules, which are enforced as for `intone serve`.
        adapt_command: The command that the page shows as the next step.
    """
    app = FastAPI(docs_url=None, redoc_url=None, openapi_url=None)
    session_lock = threading.Lock()
    constant_state = {
        "colors": get_label_colors(session.labels),
        # A path can contain surrogates, which a JSON response cannot encode.
        "table": to_bytes(str(session.table.path.absolute())).decode(),
        "command": to_bytes(adapt_command).decode(),
    }

    @app.get("/v1/state")
    def get_state() -> dict[str, Any]:
        with session_lock:
            return session.get_state() | constant_state

    @app.post("/v1/answer")
    def record_answer(query_id: _Id, label: str) -> dict[str, str]:
        with session_lock:
            return {"id": session.record_answer(query_id, label)}

    @app.post("/v1/undo")
    def undo_answer(answer_id: _Id) -> Response:
        with session_lock:
            if session.undo_answer(answer_id):
                return Response(status_code=204)
        return create_error_response(
            410, "its row was changed, or intone label was restarted; edit the table instead"
        )

    @app.get("/v1/guess")
    def get_prediction(query_id: _Id) -> dict[str, str]:
        with session_lock:
            return {"guess": session.get_prediction(query_id)}

    @app.get("/v1/audio")
    def get_audio(query_id: _Id) -> Response:
        with session_lock:
            clip = session.get_clip(query_id)
        return Response(encode_wav(read_clip(clip)), headers=_AUDIO_HEADERS, media_type="audio/wav")

    @app.exception_handler(IntoneError)
    @app.exception_handler(OSError)
    async def handle_session_error(_: Request, error: Exception) -> Response:
        return create_error_response(409, str(error))

    @app.exception_handler(RequestValidationError)
    async def handle_validation_error(_: Request, error: RequestValidationError) -> Response:
        first_error = error.errors()[0]
        return create_error_response(400, f"{first_error['loc'][-1]}: {first_error['msg']}")

    mount_page(app, "label")
    app.add_middleware(SecurityMiddleware, settings=settings)
    return app
