"""The routes of `intone serve`."""

from typing import Annotated, Any

from fastapi import Depends, FastAPI, Query, Request, Response, WebSocket
from fastapi.middleware.cors import CORSMiddleware
from fastapi.responses import JSONResponse, PlainTextResponse
from fastapi.security import HTTPBearer
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

import intone
from intone.errors import UsageError
from intone.inference.episodes import MIN_EPISODE_SCORE, find_episodes
from intone.inference.priors import resolve_label
from intone.io.triage import build_triage_rows
from intone.options import AnnotationOptions
from intone.recognizer import Recognizer
from intone.reports.palette import get_label_colors
from intone.results import SCORE_DIGITS, TIME_DIGITS, Result
from intone.server import schemas
from intone.server.assets import mount_page
from intone.server.error_handlers import add_error_handlers
from intone.server.metrics import Metrics
from intone.server.playback import add_playback_route
from intone.server.request_log import REQUEST_ID_HEADER, RequestLogMiddleware
from intone.server.security import SecurityMiddleware
from intone.server.settings import ServerSettings
from intone.server.uploads import UploadHandler
from intone.server.websocket import StreamHandler


def create_app(recognizer: Recognizer, settings: ServerSettings) -> FastAPI:
    """Create the service's ASGI application.

    Args:
        recognizer: The model that scores uploads and streams.
        settings: The access rules and limits.

    Raises:
        IntoneError: If `settings.asr_model` cannot be loaded.
    """
    # The transcription model is loaded at startup, so that no request triggers a download.
    recognizer.load_transcriber(AnnotationOptions.from_arguments(asr_model=settings.asr_model))
    metrics = Metrics(recognizer.model_info)
    upload_handler = UploadHandler(recognizer, settings, metrics)
    stream_handler = StreamHandler(recognizer, settings, metrics)
    # FastAPI's documentation pages are disabled, because they load scripts from a CDN.
    app = FastAPI(
        title="Intone",
        version=intone.__version__,
        docs_url=None,
        redoc_url=None,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.stream_handler = stream_handler
    app.state.metrics = metrics
    # SecurityMiddleware checks the token. This dependency only declares it for OpenAPI.
    bearer_auth = [Depends(HTTPBearer(auto_error=False))] if settings.token else []

    # A route's `name` is its operation ID, from which generated clients take their method names.
    @app.get("/health", name="health", responses=schemas.describe_responses())
    async def get_health() -> schemas.Health:
        """Report that the service is running."""
        return schemas.Health(status="ok")

    @app.get(
        "/v1/model",
        name="model",
        dependencies=bearer_auth,
        responses=schemas.describe_responses(401),
    )
    async def get_model() -> schemas.ModelDescription:
        """Get the model's labels, terms, training data and scores, and the service's limits."""
        return _describe_service(recognizer, settings)

    @app.post(
        "/v1/predict",
        name="predict",
        dependencies=bearer_auth,
        response_model=schemas.Result,
        responses=schemas.describe_responses(400, 401, 408, 413, 422, 503),
        openapi_extra={"requestBody": schemas.UPLOAD_BODY},
    )
    async def predict_upload(
        request: Request, options: Annotated[schemas.PredictOptions, Query()]
    ) -> Response:
        """Predict the emotion in one recording. For live audio, open a WebSocket at /v1/stream."""
        for name in request.query_params:
            if len(request.query_params.getlist(name)) > 1:
                raise UsageError(f"{name}: the parameter must not be repeated")
        episode_label = None
        if options.episodes is not None:
            episode_label = resolve_label("episodes", options.episodes, recognizer.labels)
        async with upload_handler.receive_upload(request, options) as upload:
            result = await upload_handler.predict_upload(request, upload, options)
        record = result.to_dict()
        if options.triage:
            record["triage"] = build_triage_rows(result)
        if episode_label:
            record["episodes"] = _serialize_episodes(result, episode_label)
        return JSONResponse(record)

    @app.websocket("/v1/stream")
    async def open_stream(websocket: WebSocket) -> None:
        await stream_handler.handle_connection(websocket)

    @app.get(
        "/metrics",
        name="metrics",
        dependencies=bearer_auth,
        response_class=PlainTextResponse,
        responses=schemas.describe_responses(401),
    )
    async def get_metrics() -> Response:
        """Get the metrics in Prometheus's text format."""
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)

    add_error_handlers(app)
    add_playback_route(app, upload_handler, settings)
    mount_page(app, "predict")
    app.add_middleware(
        CORSMiddleware,
        allow_origins=settings.allowed_origins,
        allow_methods=["GET", "POST"],
        allow_headers=["Authorization", REQUEST_ID_HEADER],
        expose_headers=[REQUEST_ID_HEADER],
    )
    app.add_middleware(SecurityMiddleware, settings=settings)
    route_paths = {getattr(route, "path", "") for route in app.routes}
    app.add_middleware(
        RequestLogMiddleware, metrics=metrics, route_paths=route_paths, token=settings.token
    )
    return app


def _serialize_episodes(result: Result, label: str) -> list[dict[str, Any]]:
    return [
        {
            "emotion": label,
            "start": round(episode.start, TIME_DIGITS),
            "end": round(episode.end, TIME_DIGITS),
            "score": round(episode.score, SCORE_DIGITS),
            "channel": episode.channel,
            "speaker": episode.speaker,
            "text": episode.join_texts(result.segments),
        }
        for episode in find_episodes(result, label)
        if episode.score >= MIN_EPISODE_SCORE
    ]


def _describe_service(recognizer: Recognizer, settings: ServerSettings) -> schemas.ModelDescription:
    config = recognizer.config
    return schemas.ModelDescription(
        name=recognizer.model_info.name,
        digest=recognizer.model_info.digest,
        intone_version=intone.__version__,
        description=config.description,
        labels=config.labels,
        ratings=config.ratings,
        terms=config.terms,
        training_data=config.training_data,
        scores=config.scores,
        colours=get_label_colors(recognizer.labels),
        limits=schemas.Limits.model_validate(settings, from_attributes=True),
        # A speaker profile describes one speaker, so it excludes diarization.
        diarize=not recognizer.logit_adjustment.has_profile,
        transcribe=bool(settings.asr_model),
    )
