"""A model's weights and bound settings, and the stages that it runs on a recording."""

import logging
import threading
from copy import copy
from dataclasses import replace
from functools import cache, lru_cache, partial
from typing import Any, Self, cast

import intone
from intone.audio import Recording
from intone.diarization.embeddings import SegmentWithEmbeddings
from intone.diarization.pipeline import diarize_segments
from intone.diarization.scoring import DiarizingScorer
from intone.errors import ModelError, UsageError
from intone.inference.enrollment import (
    check_single_speaker_channel,
    condition_scorer,
    is_speaker_conditioned,
)
from intone.inference.frames import FrameScorer
from intone.inference.pipeline import ScoredRecording, score_recording
from intone.inference.postprocessing import DecisionRule, LogitAdjustment
from intone.inference.scoring import SegmentScorer
from intone.models import ModelConfig, find_model
from intone.models.scorers import copy_with_feature_output, open_scorer
from intone.models.store import get_model_location, get_model_name
from intone.options import (
    AnnotationOptions,
    PathLike,
    check_threads,
)
from intone.results import ModelInfo, Span
from intone.transcription.asr import Transcriber, open_transcriber
from intone.transcription.user_transcripts import align_transcript
from intone.utils.parallel import get_default_thread_count
from intone.utils.validation import (
    check_path,
    check_string,
)
from intone.vad.crosstalk import create_segmenter, resolve_channel_assignment
from intone.vad.multichannel import ChannelMode, parse_channel_mode
from intone.vad.user_segments import UserSpanSegmenter

logger = logging.getLogger(__name__)


class LoadedModel:
    """The state of a `Recognizer`, and the methods that serve Intone's commands and server."""

    def __init__(
        self, model: PathLike = "default", *, threads: int | None = None, device: str = "cpu"
    ) -> None:
        """Load a model. The arguments and exceptions are those of `intone.load`."""
        check_path(model=model)
        check_string(device=device)
        check_threads(threads)
        self.directory = find_model(model)
        # The `model` argument with which another process loads the same model.
        self.model_location = get_model_location(self.directory)
        self.config = ModelConfig.read(self.directory)
        self.threads = threads or get_default_thread_count()
        self.logit_adjustment = LogitAdjustment()
        self.thresholds: dict[str, float] = {}
        self._device = device.strip().lower()
        self._core_semaphore: threading.Semaphore | None = None
        self._outputs_features = False
        self._expected_speaker_count: int | None = None
        scorer = open_scorer(self.directory, self.config, self._device)
        self.config.verify_digests(self.directory)
        self._set_scorer(SegmentScorer(scorer, self.config))
        name = get_model_name(self.directory)
        self.model_info = ModelInfo(name, self.config.compute_digest(self.directory))
        logger.debug(
            "loaded %s from %s, with digest %s; device %s, %d threads",
            *(name, self.directory, self.model_info.digest, self._device, self.threads),
        )

    @property
    def is_speaker_conditioned(self) -> bool:
        """Whether a speaker profile is an input of the network, rather than a logit bias."""
        return is_speaker_conditioned(self._scorer.scorer)

    def create_decision_rule(self, min_confidence: float) -> DecisionRule:
        """Combine `min_confidence` with this recognizer's thresholds."""
        return DecisionRule(min_confidence, self.thresholds)

    def load_transcriber(self, options: AnnotationOptions) -> Transcriber | None:
        """Validate `options` and load any ASR model, so errors surface before audio is read."""
        if options.diarize and self.logit_adjustment.has_profile:
            raise UsageError(
                "speaker and diarize cannot be combined: a profile describes one speaker"
            )
        if not options.transcribe:
            return None
        transcriber = open_transcriber(options.asr_model, self._device, self.threads)
        transcriber.check_language(options.language)
        return transcriber

    def resolve_channel(self, channel: str | int) -> ChannelMode:
        """Parse `channel`. With a profile, "auto" becomes "mix" and "each" raises UsageError."""
        channel_mode = parse_channel_mode(channel)
        if not self.logit_adjustment.has_profile:
            return channel_mode
        check_single_speaker_channel(channel_mode)
        return "mix" if channel_mode == "auto" else channel_mode

    def with_features(self) -> Self:
        """Return a copy whose raw outputs include "features", the input of a linear adapter."""
        scorer = copy_with_feature_output(self._scorer.scorer)
        recognizer = copy(self)
        recognizer._outputs_features = True
        recognizer._set_scorer(SegmentScorer(scorer, self.config))
        return recognizer

    def with_frames(self) -> Self:
        """Return a copy whose raw outputs include "frames", an embedding per encoder step."""
        if self.config.scorer != "onnx":
            raise UsageError(f"frames requires a network, not a {self.config.scorer} baseline")
        recognizer = copy(self)
        recognizer._scorer = FrameScorer(self._scorer.scorer, self.config)
        return recognizer

    def with_core_semaphore(self, semaphore: threading.Semaphore) -> Self:
        """Return a copy whose multithreaded calls hold one `semaphore` permit per busy core."""
        recognizer = copy(self)
        recognizer._core_semaphore = semaphore
        return recognizer

    def with_expected_speakers(self, speaker_count: int) -> Self:
        """Return a copy whose diarization has `speaker_count` as a prior, not as a fixed count."""
        recognizer = copy(self)
        recognizer._expected_speaker_count = speaker_count
        return recognizer

    def _run_stages(
        self,
        recording: Recording,
        channel_mode: ChannelMode,
        spans: list[Span] | None,
        options: AnnotationOptions,
        threads: int,
    ) -> ScoredRecording:
        """Decode, segment, score, diarize and transcribe `recording`."""
        transcriber = self.load_transcriber(options)
        segmenter = (
            create_segmenter(channel_mode)
            if spans is None
            else UserSpanSegmenter(spans, channel_mode)
        )
        scorer = self._load_diarizing_scorer() if options.diarize else self._scorer
        scorer = condition_scorer(scorer, self.logit_adjustment)
        scored = score_recording(recording, segmenter, scorer, threads, self._core_semaphore)

        scored_segments = scored.segments
        if channel_mode == "auto":
            scored_segments = resolve_channel_assignment(scored_segments, spans)
        if options.diarize:
            embedded_segments = cast("list[SegmentWithEmbeddings]", scored_segments)
            # The expected count is that of a whole recording, not of one of its channels.
            expected_count = None if isinstance(channel_mode, int) else self._expected_speaker_count
            scored_segments = diarize_segments(
                embedded_segments, self.config, options.num_speakers, expected_count
            )
        if transcriber:
            scored_segments = transcriber.transcribe(recording, scored_segments, options.language)
        scored = replace(scored, segments=scored_segments, user_segments=spans)
        return align_transcript(scored, options.transcript) if options.transcript else scored

    def _set_scorer(self, scorer: SegmentScorer) -> None:
        self._scorer = scorer
        # Copies share this cache, so the speaker encoder is loaded once, on first use.
        self._load_diarizing_scorer = cache(
            partial(DiarizingScorer.from_scorer, scorer, self._device)
        )

    def _compute_cache_key(self) -> object:
        settings = self._device, self.logit_adjustment, sorted(self.thresholds.items())
        return intone.__version__, self.model_info, settings, self._expected_speaker_count

    def __repr__(self) -> str:
        return f"<Recognizer model={self.model_location!r} labels={self.config.labels}>"

    def __copy__(self) -> Self:
        """Share the loaded weights; the default would go through `__getstate__`."""
        recognizer = object.__new__(type(self))
        vars(recognizer).update(vars(self))
        return recognizer

    def __getstate__(self) -> dict[str, Any]:
        return {
            "model": self.model_location,
            "digest": self.model_info.digest,
            "device": self._device,
            "threads": self.threads,
            "logit_adjustment": self.logit_adjustment,
            "thresholds": self.thresholds,
            "model_info": self.model_info,
            "outputs_features": self._outputs_features,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        loaded = _load_cached_recognizer(state["model"], state["digest"], state["device"])
        if state["outputs_features"]:
            loaded = loaded.with_features()
        vars(self).update(vars(loaded))
        self.threads = state["threads"]
        self.logit_adjustment = state["logit_adjustment"]
        self.thresholds = state["thresholds"]
        self.model_info = state["model_info"]


@lru_cache(maxsize=4)
def _load_cached_recognizer(model: str, digest: str, device: str) -> LoadedModel:
    """Cached, because a process pool unpickles the recognizer again for every task."""
    recognizer = LoadedModel(model, device=device)
    if recognizer.model_info.digest != digest:
        raise ModelError(f"cannot unpickle the recognizer: model {model!r} has been modified")
    return recognizer
