"""Request and response models. The OpenAPI document is generated from those of the HTTP routes."""

from typing import Any, Literal

from pydantic import BaseModel, Field

from intone.diarization.pipeline import MAX_SPEAKERS
from intone.server.request_log import REQUEST_ID_HEADER


class ScoringOptions(BaseModel, extra="forbid"):
    """The query parameters that are arguments of `Recognizer.predict`."""

    channel: str = Field("auto", pattern=r"^(auto|mix|each|[0-9]{1,2})$")
    min_confidence: float = Field(0.0, ge=0, le=1)
    threshold: str | None = Field(
        None, description="Per-class decision thresholds", examples=["anger=0.3"]
    )
    speaker: str | None = Field(None, description="Name of a profile in --speakers")
    priors: str | None = Field(None, examples=["neutral=0.8"])
    speaker_baseline: bool = Field(
        True, description="Correct for each speaker's style in a long recording"
    )
    diarize: bool = Field(False, description="Run speaker diarization")
    num_speakers: int | None = Field(
        None, ge=1, le=MAX_SPEAKERS, description="Number of speakers; implies diarize"
    )
    transcribe: bool = Field(
        False, description="Transcribe; requires a service started with --transcribe"
    )
    language: str | None = Field(
        None, description="Transcription language, such as de; auto-detected by default"
    )


class PredictOptions(ScoringOptions):
    """The query parameters of POST /v1/predict."""

    track: int | None = Field(None, ge=0, description="0-based index of the audio track")
    encoding: Literal["s16le", "f32le", "mulaw", "alaw"] | None = Field(
        None, description="Sample encoding of a file that has no header"
    )
    sample_rate: int | None = Field(
        None, description="With encoding; by default 8000 for mulaw and alaw, else 16000"
    )
    channels: int = Field(1, ge=1, description="With encoding: number of interleaved channels")
    triage: bool = Field(False, description="Add a summary of each channel and speaker")
    episodes: str | None = Field(
        None, description="Add the episodes of this class", examples=["anger"]
    )


class StreamOptions(BaseModel, extra="forbid"):
    """The query parameters of WS /v1/stream, which are the arguments of `Recognizer.stream`."""

    encoding: str = "s16le"
    sample_rate: int | None = None
    channels: int = Field(1, le=8)
    channel: str = "mix"
    detect_speech: bool = True
    turns: bool = False
    alert: str | None = None
    rescore_seconds: float = 3.0
    min_confidence: float = 0.0
    threshold: str | None = None
    speaker: str | None = None
    priors: str | None = None
    speaker_baseline: bool = True


class Prediction(BaseModel):
    """The fields that a segment and a result have in common."""

    emotion: str | None = Field(
        description="Null if there is no speech or the top score is below min_confidence"
    )
    confidence: float | None
    scores: dict[str, float]
    ratings: dict[str, float] = Field(
        {}, description="Regression outputs such as arousal, if the model has any"
    )


class Segment(Prediction):
    """The prediction for one speech segment."""

    start: float = Field(description="Start time in seconds")
    end: float = Field(description="End time in seconds")
    channel: int | None = Field(
        None, description="0-based index; present if channels are scored separately"
    )
    speaker: str | None = Field(None, description="Present if diarize is set")
    text: str | None = Field(None, description="Present if transcribe is set")


class ModelIdentity(BaseModel):
    """The model that produced a result."""

    name: str
    digest: str


class TriageRow(BaseModel, extra="allow"):
    """One channel and speaker.

    It also has share_, peak_, peak_time_ and peak_text_ keys for each class, and first_third_
    and last_third_ keys for each rating.
    """

    __pydantic_extra__: dict[str, float | str | None]

    channel: int | None
    speaker: str | None
    duration: float
    speech_seconds: float
    talk_seconds: float
    talk_share: float = Field(description="Fraction of all speakers' talk time")
    overlap_seconds: float = Field(description="Talk time during which another speaker also talks")
    silence_seconds: float = Field(description="Time in which nobody talks")


class Episode(BaseModel):
    """An interval in which one speaker sustains an emotion."""

    emotion: str
    start: float
    end: float
    score: float = Field(description="From 0 to 1; increases with the class's score and duration")
    channel: int | None
    speaker: str | None
    text: str | None


class Result(Prediction):
    """The prediction for a whole recording, and its segments."""

    file: str
    duration: float = Field(description="Duration in seconds")
    speech_seconds: float = Field(description="Total duration of the segments")
    segments: list[Segment]
    warnings: list[str]
    notes: list[str] = Field([], description="Automatic choices, such as the audio track")
    model: ModelIdentity
    intone_version: str
    triage: list[TriageRow] = Field([], description="Present if triage is set")
    episodes: list[Episode] = Field([], description="Present if episodes is set; strongest first")


class Health(BaseModel):
    """The body of GET /health."""

    status: Literal["ok"]


class Limits(BaseModel):
    """The service's limits, named as the options of `intone serve`."""

    max_upload_mb: float
    max_seconds: float
    max_queue: int
    max_streams: int
    idle_seconds: float


class ModelDescription(ModelIdentity):
    """The body of GET /v1/model."""

    intone_version: str
    description: str
    labels: list[str]
    ratings: list[str]
    terms: str = Field(description="License terms")
    training_data: list[dict[str, Any]] = Field(description="One record per training corpus")
    scores: list[dict[str, Any]] = Field(description="Evaluation summaries, with their protocols")
    colours: dict[str, str] = Field(description="The CSS color of each class")
    limits: Limits
    diarize: bool = Field(description="Whether requests can set diarize")
    transcribe: bool = Field(description="Whether requests can set transcribe")


class Error(BaseModel):
    """The body of an error response."""

    error: str
    file: str | None = None


UPLOAD_BODY = {
    "required": True,
    "content": {
        "multipart/form-data": {
            "schema": {
                "type": "object",
                "required": ["file"],
                "properties": {"file": {"type": "string", "format": "binary"}},
            }
        }
    },
}
_ERROR_DESCRIPTIONS = {
    400: "The request is malformed",
    401: "The token is missing or invalid",
    403: "The host or origin is not allowed",
    408: "The upload timed out",
    413: "The upload is too large, or its audio too long",
    422: "The file cannot be decoded as audio",
    500: "An internal error, which is logged with the request ID",
    503: "The queue is full; see Retry-After",
}
_RESPONSE_HEADERS = {
    REQUEST_ID_HEADER: {
        "description": "The request's ID in the log: the one that the client sent, or a new one",
        "required": True,
        "schema": {"type": "string"},
    }
}


def describe_responses(*error_codes: int) -> dict[int | str, dict[str, Any]]:
    """Return a route's `responses`: 200, the errors that any route has, and `error_codes`."""
    responses: dict[int | str, dict[str, Any]] = {200: {"headers": _RESPONSE_HEADERS}}
    for code in sorted({403, 500, *error_codes}):
        description = _ERROR_DESCRIPTIONS[code]
        responses[code] = {"model": Error, "description": description, "headers": _RESPONSE_HEADERS}
    return responses
