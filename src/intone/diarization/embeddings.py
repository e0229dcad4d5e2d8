"""Speaker embeddings, and the subsegments at whose boundaries the speaker may change."""

from bisect import insort
from dataclasses import dataclass
from itertools import combinations, pairwise

import numpy as np

from intone.audio import SAMPLE_RATE, Samples
from intone.features import FEATURE_SETS
from intone.features.vad import VAD_HOP_SAMPLES
from intone.inference.postprocessing import ScoredSegment
from intone.models import BUNDLED_DIRECTORY, ModelConfig
from intone.models.onnx_runtime import open_session
from intone.models.scorers import EncoderStem, Outputs
from intone.utils.arrays import Matrix
from intone.vad.segmenter import compute_log_energy

SPEAKER_HEAD_PATH = BUNDLED_DIRECTORY / "voices.onnx"
STEM_FEATURES = FEATURE_SETS["whisper-80"]
_FRAMES_PER_SECOND = SAMPLE_RATE // VAD_HOP_SAMPLES  # the stem and the VAD have the same hop
_MIN_SUBSEGMENT_FRAMES = 20
_TARGET_SUBSEGMENT_FRAMES = 40
_MAX_SUBSEGMENTS = 7
_ENERGY_WEIGHT = 0.3  # 10 dB less energy multiplies a boundary's gain by exp(0.3)


def load_bundled_stem(device: str = "cpu", loaded_stem: EncoderStem | None = None) -> EncoderStem:
    """Return the encoder stem that the speaker head reads; `loaded_stem` if it is identical."""
    directory = BUNDLED_DIRECTORY / "commercial"
    config = ModelConfig.read(directory)
    if loaded_stem and loaded_stem.digest == config.digests[config.stem_file]:
        return loaded_stem
    return EncoderStem(directory, config, device)


class SpeakerEncoder:
    """Computes frame-level speaker embeddings."""

    def __init__(self, device: str = "cpu", emotion_stem: EncoderStem | None = None) -> None:
        """Load the speaker head.

        Args:
            device: "cpu", "cuda" or "cuda:N".
            emotion_stem: The emotion model's stem. If it is the bundled one, both models share
                one forward pass through it.
        """
        self._stem = load_bundled_stem(device, emotion_stem)
        self._is_stem_shared = self._stem is emotion_stem
        self._head = open_session(SPEAKER_HEAD_PATH, device)

    def __call__(self, samples: Samples) -> tuple[Matrix, Outputs | None]:
        """Return embeddings of shape (frames, size), and the stem's outputs if it is shared."""
        stem_outputs = self._stem(STEM_FEATURES(samples))
        frame_embeddings = self._head.run(None, stem_outputs)[0][0]
        return frame_embeddings, stem_outputs if self._is_stem_shared else None


@dataclass(frozen=True, eq=False)
class Subsegments:
    """A segment, split at every candidate speaker change. Clustering selects the actual changes.

    Attributes:
        boundaries: Seconds from the segment's start, including 0 and its duration.
        embeddings: Mean speaker embeddings, shape (subsegment_count, size).
    """

    boundaries: list[float]
    embeddings: Matrix

    @property
    def candidate_turns(self) -> list[tuple[int, int]]:
        """The (start, end) boundary indices of every run of consecutive subsegments."""
        return list(combinations(range(len(self.boundaries)), 2))

    def compute_turn_spans(self) -> Matrix:
        """Return `candidate_turns` as fractions of the segment's duration, shape (turns, 2)."""
        turn_times = np.array(self.boundaries)[np.array(self.candidate_turns)]
        return (turn_times / self.boundaries[-1]).astype(np.float32)


@dataclass(frozen=True, eq=False)
class SegmentWithEmbeddings(ScoredSegment):
    """A segment awaiting diarization, which discards it: speaker embeddings are personal data.

    Attributes:
        subsegments: Candidate speaker changes and speaker embeddings.
        candidate_outputs: "logits" and "ratings", one row per `subsegments.candidate_turns`.
    """

    subsegments: Subsegments
    candidate_outputs: Outputs

    def extract_turn(self, start_index: int, end_index: int, speaker: str) -> ScoredSegment:
        """Return the part between two boundary indices as `speaker`'s, without embeddings."""
        span_fields = self.get_span_fields()
        span_fields["speaker"] = speaker
        boundaries = self.subsegments.boundaries
        if end_index - start_index == len(boundaries) - 1:
            return ScoredSegment(**span_fields, outputs=self.outputs)

        start_offset = boundaries[start_index]
        end_offset = boundaries[end_index]
        span_fields["start"] = self.start + start_offset
        span_fields["end"] = self.start + end_offset
        turn_index = self.subsegments.candidate_turns.index((start_index, end_index))
        turn_outputs = {name: rows[turn_index] for name, rows in self.candidate_outputs.items()}
        outputs = self.outputs | turn_outputs
        if "attention" in outputs:
            steps_per_second = len(outputs["attention"]) / self.duration
            first_step = int(start_offset * steps_per_second)
            last_step = int(end_offset * steps_per_second)
            outputs["attention"] = outputs["attention"][first_step : last_step + 1]
        return ScoredSegment(**span_fields, outputs=outputs)


def find_subsegments(samples: Samples, frame_embeddings: Matrix) -> Subsegments:
    """Split a segment by binary segmentation of its speaker embeddings.

    Each iteration adds the boundary that most reduces the within-subsegment sum of squares,
    weighted toward low-energy frames.

    Args:
        samples: The segment's audio.
        frame_embeddings: Shape (frames, size), from `SpeakerEncoder`.
    """
    frame_count = len(frame_embeddings)
    prefix_sums = np.concatenate(
        [np.zeros_like(frame_embeddings[:1]), frame_embeddings.cumsum(axis=0)]
    )
    boundaries = [0, frame_count]
    subsegment_count = min(_MAX_SUBSEGMENTS, round(frame_count / _TARGET_SUBSEGMENT_FRAMES))
    if subsegment_count > 1:
        energy_weights = np.exp(-_ENERGY_WEIGHT * compute_log_energy(samples))
        for _ in range(subsegment_count - 1):
            gains = _compute_split_gains(prefix_sums, boundaries, energy_weights)
            if not gains.any():
                break
            insort(boundaries, int(gains.argmax()))

    embeddings = np.diff(prefix_sums[boundaries], axis=0) / np.diff(boundaries)[:, None]
    start_times = [frame / _FRAMES_PER_SECOND for frame in boundaries[:-1]]
    return Subsegments([*start_times, len(samples) / SAMPLE_RATE], embeddings.astype(np.float16))


def _compute_split_gains(
    prefix_sums: Matrix, boundaries: list[int], energy_weights: Matrix
) -> np.ndarray:
    """Return the gain of a new boundary at each frame; 0 too close to an existing boundary."""
    gains = np.zeros(boundaries[-1])
    for start, end in pairwise(boundaries):
        frames = np.arange(start + _MIN_SUBSEGMENT_FRAMES, end - _MIN_SUBSEGMENT_FRAMES + 1)
        left_counts = frames - start
        right_counts = end - frames
        mean = (prefix_sums[end] - prefix_sums[start]) / (end - start)
        deviations = prefix_sums[frames] - prefix_sums[start] - np.outer(left_counts, mean)
        reductions = np.square(deviations).sum(axis=1) * (1 / left_counts + 1 / right_counts)
        gains[frames] = reductions * energy_weights[frames]
    return gains
