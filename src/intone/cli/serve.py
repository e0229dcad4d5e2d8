"""`intone serve`."""

import logging
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Option

import intone
from intone.cli import options
from intone.cli.logs import configure_service_logging
from intone.server.settings import DEFAULT_HOST, DEFAULT_PORT, ServerSettings
from intone.utils.validation import require_extra

logger = logging.getLogger(__name__)

LogFormat = StrEnum("LogFormat", "text json")


def serve(
    model: options.Model = "default",
    host: options.Host = DEFAULT_HOST,
    port: options.Port = DEFAULT_PORT,
    token: options.Token = None,
    allow_host: options.AllowHost = None,
    allow_origin: Annotated[
        list[str] | None,
        Option(
            metavar="URL", description="Origin that may send cross-origin requests; repeatable."
        ),
    ] = None,
    max_upload_mb: Annotated[
        float, Option(ge=0, metavar="MB", description="Maximum size of an upload.")
    ] = ServerSettings.max_upload_mb,
    max_seconds: Annotated[
        float, Option(ge=0, metavar="SECONDS", description="Maximum audio duration of an upload.")
    ] = ServerSettings.max_seconds,
    max_queue: Annotated[
        int, Option(ge=0, metavar="N", description="Maximum number of waiting uploads.")
    ] = ServerSettings.max_queue,
    max_streams: Annotated[
        int, Option(ge=0, metavar="N", description="Maximum number of open WebSocket streams.")
    ] = ServerSettings.max_streams,
    idle_seconds: Annotated[
        float,
        Option(ge=0.1, metavar="SECONDS", description="Timeout for idle connections and streams."),
    ] = ServerSettings.idle_seconds,
    speaker: options.Speaker = None,
    profile_directory: Annotated[
        Path | None,
        Option(
            "--speakers",
            metavar="DIR",
            description="Directory of speaker profiles that requests select with ?speaker=NAME.",
        ),
    ] = None,
    transcribe: Annotated[
        bool, Option("--transcribe", description="Allow requests to ask for transcription.")
    ] = False,
    asr_model: options.AsrModel = None,
    priors: options.Priors = None,
    threshold: options.Threshold = None,
    no_speaker_baseline: options.NoSpeakerBaseline = False,
    threads: options.Threads = None,
    device: options.Device = "cpu",
    log_format: Annotated[
        LogFormat,
        Option(metavar="text|json", case_sensitive=False, description="Format of the log."),
    ] = LogFormat.text,
) -> None:
    """Serve the HTTP and WebSocket API and a web page.

    Examples:
        intone serve
        intone serve --model commercial --port 9000 --max-upload-mb 50
    """
    configure_service_logging(as_json=log_format == "json")
    with require_extra("serve"):
        # Starlette and uvicorn import these two lazily, which would fail at the first request.
        import python_multipart  # noqa: F401
        import websockets  # noqa: F401

        from intone.server.app import create_app
        from intone.server.runner import create_listener, format_server_url, run_server
    from intone.transcription.asr import DEFAULT_ASR_MODEL

    if transcribe and not asr_model:
        asr_model = DEFAULT_ASR_MODEL
    origins = options.split_comma_separated(allow_origin)
    settings = ServerSettings(
        host=host,
        token=token,
        allowed_hosts=options.split_comma_separated(allow_host),
        allowed_origins=[origin.lower().rstrip("/") for origin in origins],
        max_upload_mb=max_upload_mb,
        max_seconds=max_seconds,
        max_queue=max_queue,
        max_streams=max_streams,
        idle_seconds=idle_seconds,
        profile_directory=profile_directory,
        asr_model=asr_model or None,
    )
    recognizer = intone.load(model, threads=threads, device=device)
    recognizer = recognizer.adapted(
        speaker,
        options.join_comma_separated(priors),
        speaker_baseline=not no_speaker_baseline,
        threshold=options.join_comma_separated(threshold),
    )
    app = create_app(recognizer, settings)
    with create_listener(host, port) as listener:
        model_info = recognizer.model_info
        logger.info(
            "Serving %s (digest %s) with Intone %s at %s",
            *(model_info.name, model_info.digest, intone.__version__),
            format_server_url(host, listener),
            extra={"fields": model_info.to_cells()},
        )
        if recognizer.config.non_commercial:
            logger.info("This model is for non-commercial use only; see `intone models`.")
        run_server(app, settings, listener)
