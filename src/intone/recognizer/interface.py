"""`Recognizer`: the public prediction methods of a loaded model."""

import os
from collections.abc import Iterable, Iterator
from copy import copy
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Literal, Self, Unpack, cast, overload

import numpy as np

from intone.audio import SAMPLE_RATE, PcmFormat
from intone.audio.input_forms import AudioLike, open_audio
from intone.batch import BatchOptions, BatchPredictor, score_locally, to_source_iterable
from intone.batch.reuse import predict_incrementally
from intone.errors import AudioError, UsageError
from intone.inference.enrollment import (
    apply_profile,
    condition_scorer,
    enroll_speaker,
)
from intone.inference.frames import FrameEmbeddings
from intone.inference.pipeline import ScoredRecording, build_result
from intone.inference.priors import (
    Priors,
    Thresholds,
    compute_log_priors,
    resolve_label,
    resolve_thresholds,
)
from intone.models.profile import Profile
from intone.options import (
    AnnotationArguments,
    AnnotationOptions,
    DataFrameLike,
    DatasetLike,
    PathLike,
    PredictArguments,
    SegmentsInput,
    SpeakerInput,
    TranscriptInput,
    check_min_confidence,
    check_threads,
    to_segment_source,
    to_spans,
)
from intone.recognizer.loaded_model import LoadedModel
from intone.recognizer.stacked_arrays import check_not_stacked_batch
from intone.results import Failure, Result
from intone.streaming.events import EventBuilder
from intone.streaming.stream import Stream, check_rescore_seconds
from intone.utils.arrays import Matrix
from intone.utils.validation import (
    check_integer,
    check_keywords,
    check_mapping,
    check_number,
    check_string,
)
from intone.vad.multichannel import ChannelSegmenter, parse_channel_mode
from intone.vad.user_segments import check_span_times, resolve_channel_mode

BatchInput = AudioLike | DataFrameLike | DatasetLike


class Recognizer(LoadedModel):
    """A loaded model, as returned by `intone.load`.

    It is stateless, so threads can share it. It can be pickled, for example for a process pool:
    the pickle holds the model's name or absolute path and any profile, priors and thresholds, and
    each process loads the weights once.
    """

    @property
    def labels(self) -> list[str]:
        """The model's classes, in the order of its scores."""
        return list(self.config.labels)

    @property
    def embedding_size(self) -> int:
        """Length of the vector that `embed` returns."""
        return self._scorer.scorer(np.zeros(SAMPLE_RATE // 10, np.float32))["embedding"].size

    def predict(
        self,
        audio: AudioLike,
        sample_rate: int | None = None,
        *,
        channel: str | int = "auto",
        track: int | None = None,
        encoding: str | PcmFormat | None = None,
        segments: SegmentsInput | None = None,
        min_confidence: float = 0.0,
        threshold: Thresholds | None = None,
        speaker: SpeakerInput | None = None,
        priors: Priors | None = None,
        speaker_baseline: bool = True,
        diarize: bool = False,
        num_speakers: int | None = None,
        transcript: TranscriptInput | None = None,
        transcribe: bool = False,
        asr_model: PathLike | None = None,
        language: str | None = None,
        threads: int | None = None,
    ) -> Result:
        """Predict the emotion in one recording.

        Args:
            audio: A path, a binary file object, a file's bytes, an array or 16-bit mono PCM bytes,
                an (array, sample rate) pair, or a Hugging Face dataset's audio dictionary. An
                array has shape (samples,), (samples, channels) or (channels, samples).
            sample_rate: Sample rate in Hz of an array or of raw PCM.
            channel: "mix" to downmix, "each" to score the channels separately, or a zero-based
                index. "auto" scores them separately where they contain different speech.
            track: Zero-based index of a file's audio track; by default the file's default track.
            encoding: Sample encoding of a headerless mono file or bytes: "s16le" or "f32le", by
                default at 16 kHz, or "mulaw" or "alaw", by default at 8 kHz.
            segments: (start, end) pairs in seconds, a data frame of them, or a file such as an
                RTTM or a TextGrid. Each gets one prediction, instead of the detected segments.
            min_confidence: Below this score, `emotion` is None.
            threshold: Per-class decision thresholds, such as {"anger": 0.3}. Such a class is
                reported if and only if it reaches its threshold; the higher score wins a conflict.
            speaker: A profile from `enroll`, or its path, to correct for the speaker's voice.
            priors: Prior class probabilities, such as {"neutral": 0.8}.
            speaker_baseline: Whether to correct for each speaker's style in a long recording,
                from their earlier speech. A `speaker` profile takes precedence.
            diarize: Whether to run speaker diarization, which sets each segment's `speaker`.
            num_speakers: Number of speakers, if known. Implies `diarize`.
            transcript: A file, directory or data frame of timestamped words, which sets each
                segment's `text`.
            transcribe: Whether to set `text` by transcribing with faster-whisper.
            asr_model: The Whisper model: a size, a Hugging Face hub name or a directory.
            language: Language code for transcription, such as "de"; auto-detected by default.
            threads: Maximum CPU threads for this call. Pass 1 from your own worker pool.

        Returns:
            The prediction for the recording and for each segment.

        Raises:
            AudioError: If `audio` cannot be read, or is a batch of recordings.
            UsageError: If an argument is invalid.
        """
        recognizer = self.adapted(
            speaker, priors, speaker_baseline=speaker_baseline, threshold=threshold
        )
        check_min_confidence(min_confidence)
        spans = None if segments is None else to_spans(segments, audio, channel)
        scored = recognizer.score(
            audio,
            sample_rate,
            channel=resolve_channel_mode(channel, spans),
            track=track,
            encoding=encoding,
            segments=spans,
            threads=threads,
            diarize=diarize,
            num_speakers=num_speakers,
            transcript=transcript,
            transcribe=transcribe,
            asr_model=asr_model,
            language=language,
        )
        check_span_times(spans, scored.duration, "segment", scored.name)
        return recognizer.summarise(scored, min_confidence)

    def predict_all(
        self,
        paths: BatchInput | Iterable[BatchInput],
        *,
        incremental: PathLike | None = None,
        **options: Unpack[PredictArguments],
    ) -> Iterator[Result | Failure]:
        """Predict the emotion in many recordings, in parallel.

        Args:
            paths: Recordings in any form that `predict` accepts, directories to search, and
                tables or data frames of recordings. Each row of a 2-D array is one recording.
            incremental: A journal file to create or update. Files that are unchanged since an
                earlier call with this journal, model and options are not scored again.
            **options: The keyword arguments of `predict`. `sample_rate` applies only to the
                inputs that do not have their own.

        Returns:
            An iterator with one element per recording or table row, in input order: a `Result`,
            or a `Failure` if it cannot be read. A row's other columns are in its `columns`.

        Raises:
            UsageError: If an argument is invalid.
        """
        if incremental is not None and not isinstance(incremental, str | os.PathLike):
            raise UsageError(
                f'incremental must be a journal\'s path, such as "x.journal", not {incremental!r}'
            )
        check_keywords(options, sorted(PredictArguments.__optional_keys__))
        recognizer = self.adapted(
            options.pop("speaker", None),
            options.pop("priors", None),
            speaker_baseline=options.pop("speaker_baseline", True),
            threshold=options.pop("threshold", None),
        )
        threads = options.pop("threads", None)
        check_threads(threads)
        segments = options.pop("segments", None)
        channel = options.pop("channel", "auto")
        batch_options = BatchOptions(
            channel=channel,
            track=options.pop("track", None),
            encoding=options.pop("encoding", None),
            sample_rate=options.pop("sample_rate", None),
            segments=None if segments is None else to_segment_source(segments, channel),
            min_confidence=options.pop("min_confidence", 0.0),
            annotation=AnnotationOptions.from_arguments(**cast("AnnotationArguments", options)),
        )
        predictor = recognizer.create_batch_predictor(batch_options, threads)
        sources = to_source_iterable(paths)
        if incremental is None:
            outcomes = predictor.predict_sources(sources)
        else:
            outcomes = predict_incrementally(predictor, sources, Path(incremental))
        return (outcome.result for outcome in outcomes)

    def score(
        self,
        audio: AudioLike,
        sample_rate: int | None = None,
        *,
        channel: str | int = "auto",
        track: int | None = None,
        encoding: str | PcmFormat | None = None,
        segments: SegmentsInput | None = None,
        threads: int | None = None,
        **annotation: Unpack[AnnotationArguments],
    ) -> ScoredRecording:
        """Run the expensive stage of `predict`, whose arguments and exceptions it shares.

        Returns:
            Each segment's raw model outputs, for `summarise`.
        """
        channel_mode = self.resolve_channel(channel)
        check_threads(threads)
        check_keywords(annotation, sorted(AnnotationArguments.__optional_keys__))
        options = AnnotationOptions.from_arguments(**annotation)
        spans = None if segments is None else to_spans(segments, audio, channel)
        recording = open_audio(audio, sample_rate, track, encoding)
        return self._run_stages(recording, channel_mode, spans, options, threads or self.threads)

    def summarise(self, scored: ScoredRecording, min_confidence: float = 0.0) -> Result:
        """Run the cheap stage of `predict`: apply this recognizer's profile, priors and thresholds.

        Args:
            scored: The return value of `score`.
            min_confidence: Below this score, `emotion` is None.

        Returns:
            The prediction for the recording and for each segment.
        """
        decision_rule = self.create_decision_rule(min_confidence)
        result = build_result(scored, self.config, self.logit_adjustment, decision_rule)
        return replace(result, model=self.model_info)

    @overload
    def embed(
        self,
        audio: AudioLike,
        sample_rate: int | None = ...,
        *,
        channel: str | int = ...,
        track: int | None = ...,
        encoding: str | PcmFormat | None = ...,
        frames: Literal[False] = ...,
    ) -> Matrix: ...

    @overload
    def embed(
        self,
        audio: AudioLike,
        sample_rate: int | None = ...,
        *,
        channel: str | int = ...,
        track: int | None = ...,
        encoding: str | PcmFormat | None = ...,
        frames: Literal[True],
    ) -> FrameEmbeddings: ...

    def embed(
        self,
        audio: AudioLike,
        sample_rate: int | None = None,
        *,
        channel: str | int = "auto",
        track: int | None = None,
        encoding: str | PcmFormat | None = None,
        frames: bool = False,
    ) -> Matrix | FrameEmbeddings:
        """Extract the embedding of one recording. The arguments are those of `predict`.

        An array of shape (channels, samples) requires `channel` if it has more than two rows, or
        two rows with different speech, because it cannot be distinguished from a batch of clips.

        Returns:
            The classifier's input vector, averaged over the speech; shape (embedding_size,).
            With `frames`, that vector for each encoder step of the speech, with its time.

        Raises:
            AudioError: If `audio` cannot be read, has no speech, or is a batch of recordings.
            UsageError: If an argument is invalid.
        """
        score = self.with_frames().score if frames else self.score
        scored = score(audio, sample_rate, channel=channel, track=track, encoding=encoding)
        if not scored.segments:
            raise AudioError("no speech detected; cannot compute an embedding", scored.name)
        if parse_channel_mode(channel) == "auto":
            check_not_stacked_batch(audio, sample_rate)
        if frames:
            return FrameEmbeddings.from_segments(scored.segments)
        return scored.compute_mean_output("embedding").astype(np.float32)

    def enroll(
        self,
        *neutral: AudioLike,
        sample_rate: int | None = None,
        channel: str | int = "mix",
        track: int | None = None,
        encoding: str | PcmFormat | None = None,
    ) -> Profile:
        """Create a speaker profile.

        Args:
            *neutral: A few seconds of one speaker's neutral speech: one argument per recording,
                in any form that `predict` accepts.
            sample_rate: Sample rate in Hz of the recordings that do not have their own.
            channel: "mix", or the zero-based index of the speaker's channel.
            track: As for `predict`.
            encoding: As for `predict`.

        Returns:
            The profile, for the `speaker` argument. It is personal data.

        Raises:
            AudioError: If a recording is unreadable or has no speech, or the total is under 1 s.
            UsageError: If an argument is invalid.
        """
        recordings = (
            open_audio(audio, sample_rate, track, encoding, is_fallback_rate=True)
            for audio in neutral
        )
        return enroll_speaker(recordings, parse_channel_mode(channel), self.config.features)

    def adapted(
        self,
        speaker: SpeakerInput | None = None,
        priors: Priors | None = None,
        *,
        speaker_baseline: bool = True,
        threshold: Thresholds | None = None,
    ) -> Self:
        """Bind a speaker profile, priors, the baseline setting and thresholds, as for `predict`.

        Returns:
            A copy that shares this recognizer's weights, and applies them in every call.

        Raises:
            UsageError: If an argument is invalid, or the model does not support the profile.
        """
        adjustment = self.logit_adjustment
        if speaker is not None:
            profile = speaker if isinstance(speaker, Profile) else Profile.load(speaker)
            adjustment = apply_profile(profile, self._scorer, adjustment)
        if not isinstance(priors, str):
            check_mapping(optional=True, priors=priors)
        if priors:
            log_priors = compute_log_priors(priors, self.labels)
            adjustment = replace(adjustment, log_priors=tuple(log_priors.tolist()))
        if not speaker_baseline:
            adjustment = replace(adjustment, use_speaker_baseline=False)
        recognizer = copy(self)
        recognizer.logit_adjustment = adjustment
        if threshold is not None:
            recognizer.thresholds = self.thresholds | resolve_thresholds(threshold, self.labels)
        return recognizer

    def stream(
        self,
        sample_rate: int,
        *,
        channels: int = 1,
        encoding: str = "s16le",
        channel: str | int = "mix",
        detect_speech: bool = True,
        turns: bool = False,
        alert: str | None = None,
        rescore_seconds: float = 3.0,
        min_confidence: float = 0.0,
        threshold: Thresholds | None = None,
        speaker: SpeakerInput | None = None,
        priors: Priors | None = None,
        speaker_baseline: bool = True,
    ) -> Stream:
        """Open a stream for live audio.

        Args:
            sample_rate: Sample rate of the chunks in Hz.
            channels: Number of channels in the chunks.
            encoding: Sample encoding of byte chunks: "s16le", "f32le", "mulaw" or "alaw".
            channel: As for `predict`.
            detect_speech: If false, VAD is disabled and all audio is treated as speech.
            turns: If true, all speech until `end_turn` has one id and one final event.
            alert: A class, such as "anger". The stream then also returns an `EpisodeEvent` at the
                start and at the end of each episode, as `intone.review` defines them.
            rescore_seconds: Interval between updates of the provisional scores within a segment;
                at least 0.5. Shorter ones cost more CPU time. Final events do not depend on it.
            min_confidence: As for `predict`.
            threshold: As for `predict`.
            speaker: As for `predict`.
            priors: As for `predict`.
            speaker_baseline: As for `predict`.

        Returns:
            A new stream, which holds its own state.

        Raises:
            UsageError: If an argument is invalid.
        """
        check_number(sample_rate=sample_rate)
        check_integer(channels=channels)
        check_string(optional=True, alert=alert)
        check_rescore_seconds(rescore_seconds)
        check_min_confidence(min_confidence)
        recognizer = self.adapted(
            speaker, priors, speaker_baseline=speaker_baseline, threshold=threshold
        )
        channel_mode = recognizer.resolve_channel(channel)
        if isinstance(channel_mode, int) and channel_mode >= channels:
            raise UsageError(
                f"there is no channel {channel_mode} with channels={channels}; indices start at 0"
            )
        scorer = condition_scorer(self._scorer, recognizer.logit_adjustment)
        return Stream(
            PcmFormat.from_encoding(encoding, sample_rate, channels),
            partial(ChannelSegmenter, channel_mode, detect_speech=detect_speech, live=True),
            partial(
                EventBuilder,
                scorer,
                recognizer.logit_adjustment,
                recognizer.create_decision_rule(min_confidence),
                self.model_info,
                turns=turns,
                rescore_seconds=rescore_seconds,
                alert=None if alert is None else resolve_label("alert", alert, self.labels),
            ),
        )

    def create_batch_predictor(
        self, options: BatchOptions, threads: int | None = None
    ) -> BatchPredictor:
        """Return a predictor that scores in this process, by default with `self.threads`."""
        check_min_confidence(options.min_confidence)
        backend = partial(score_locally, self.score, threads or self.threads)
        return BatchPredictor(backend, self.summarise, self._compute_cache_key, options)
