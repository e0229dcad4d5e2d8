"""The parent model's outputs for labeled clips, which are the inputs of an adapter."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from intone.audio import SAMPLE_RATE, Samples
from intone.corpora import Clip
from intone.corpora.decoding import read_clips
from intone.errors import AudioError, CorpusError
from intone.inference.pipeline import ScoredRecording
from intone.recognizer import Recognizer
from intone.utils.arrays import Matrix
from intone.utils.parallel import map_in_order
from intone.utils.progress import show_progress


@dataclass(frozen=True, eq=False)
class Examples:
    """The parent model's outputs, with one row per clip. Indexing selects rows."""

    logits: Matrix  # (clip_count, parent_class_count); no columns for a ratings-only parent
    features: Matrix  # (clip_count, feature_count)
    speech_seconds: Matrix  # (clip_count,)

    @classmethod
    def from_recordings(cls, recordings: Sequence[ScoredRecording]) -> Examples:
        """Average the outputs of `Recognizer.with_features` over each recording's segments.

        Every recording must have at least one segment.
        """
        if "logits" in recordings[0].segments[0].outputs:
            logits = [recording.compute_mean_output("logits") for recording in recordings]
        else:
            logits = [np.zeros(0, np.float32) for _ in recordings]
        features = [recording.compute_mean_output("features") for recording in recordings]
        speech_seconds = [
            sum(segment.duration for segment in recording.segments) for recording in recordings
        ]
        return cls(
            np.array(logits, np.float32),
            np.array(features, np.float32),
            np.array(speech_seconds, np.float32),
        )

    def __getitem__(self, rows: Sequence[int] | np.ndarray) -> Examples:
        return Examples(self.logits[rows], self.features[rows], self.speech_seconds[rows])


def extract_examples(recognizer: Recognizer, clips: Sequence[Clip]) -> tuple[list[Clip], Examples]:
    """Score `clips` with the parent model.

    Returns:
        The clips that contain speech, and their examples in the same order.

    Raises:
        AudioError: If a clip cannot be decoded.
        CorpusError: If no clip contains speech.
    """
    feature_recognizer = recognizer.with_features()

    def score_clip(
        decoded: tuple[Clip, Samples | AudioError, list[str]],
    ) -> tuple[Clip, ScoredRecording]:
        clip, samples, _ = decoded
        if isinstance(samples, AudioError):
            raise samples
        return clip, feature_recognizer.score(samples, SAMPLE_RATE, threads=1)

    scored_clips = map_in_order(score_clip, read_clips(clips), recognizer.threads)
    recordings = {
        clip: recording
        for clip, recording in show_progress(scored_clips, "Scoring", len(clips))
        if recording.segments
    }
    if not recordings:
        raise CorpusError("no clip is readable and contains speech; run `intone inspect`")
    return list(recordings), Examples.from_recordings(list(recordings.values()))
