"""Prometheus metrics. None of them depends on the content of the audio."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, Info, ProcessCollector

from intone.results import ModelInfo

UNKNOWN_ROUTE = "other"
_UPLOAD_ROUTES = ("/v1/predict", "/v1/playback")


class Metrics:
    """The metrics of one application, in a registry of their own."""

    def __init__(self, model_info: ModelInfo) -> None:
        registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.registry = registry
        Info("intone_build", "The model and Intone's version", registry=registry).info(
            model_info.to_cells()
        )
        self.responses = Counter(
            "intone_responses",
            "HTTP responses, by route and status",
            ["route", "status"],
            registry=registry,
        )
        self.closed_streams = Counter(
            "intone_streams_closed", "Closed streams, by close code", ["code"], registry=registry
        )
        self.uploads = Counter(
            "intone_uploads", "Completed uploads, by HTTP status", ["status"], registry=registry
        )
        self.upload_seconds = Histogram(
            "intone_upload_seconds", "Upload latency in seconds", registry=registry
        )
        self.queued_uploads = Gauge(
            "intone_uploads_queued", "Uploads waiting or running", registry=registry
        )
        self.open_streams = Gauge("intone_streams_open", "Open streams", registry=registry)
        self.rejected_streams = Counter(
            "intone_streams_refused", "Streams rejected by --max-streams", registry=registry
        )
        self.audio_seconds = Counter(
            "intone_audio_seconds", "Seconds of audio processed", ["route"], registry=registry
        )

    def count_response(self, method: str, route: str, status_code: int, seconds: float) -> None:
        """Count one response. `route` must be one of a fixed set of names."""
        self.responses.labels(route, status_code).inc()
        if method == "POST" and route in _UPLOAD_ROUTES:
            self.uploads.labels(status_code).inc()
            self.upload_seconds.observe(seconds)
