"""Frame-level embeddings: one for each encoder step of the detected speech."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from intone.audio import SAMPLE_RATE
from intone.inference.postprocessing import ScoredSegment
from intone.inference.scoring import SegmentScorer
from intone.models.scorers import FULL_SPAN, split_into_windows
from intone.utils.arrays import Array, Matrix
from intone.vad.utterance import Utterance

_GRID_SAMPLES = 160  # at most half of any encoder's step
_PROBE_HALF_WIDTH = 0.1  # in grid cells


@dataclass(frozen=True, eq=False)
class FrameEmbeddings:
    """An embedding for each encoder step of a recording's speech. `np.asarray` gives `embeddings`.

    Attributes:
        embeddings: Shape (frame_count, embedding_size).
        starts: Each frame's start, in seconds from the start of the recording.
        ends: Each frame's end.
        channels: Each frame's zero-based channel index, or None if the channels were downmixed.
    """

    embeddings: Matrix
    starts: Array
    ends: Array
    channels: list[int | None]

    @classmethod
    def from_segments(cls, segments: Sequence[ScoredSegment]) -> FrameEmbeddings:
        """Concatenate the frames of one or more segments from a `FrameScorer`, in time order."""
        segments = sorted(segments, key=lambda segment: (segment.start, segment.channel or 0))
        starts, ends = np.concatenate([segment.outputs["frame_times"] for segment in segments]).T
        embeddings = np.concatenate([segment.outputs["frames"] for segment in segments])
        channels = [segment.channel for segment in segments for _ in segment.outputs["frames"]]
        return cls(embeddings, starts, ends, channels)

    def __len__(self) -> int:
        return len(self.embeddings)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self.embeddings, dtype, copy=copy)


class FrameScorer(SegmentScorer):
    """Adds the outputs "frames", (steps, embedding_size), and "frame_times", (steps, 2).

    A frame's embedding is that of a span within one step, so any network can compute it.
    """

    def __call__(self, utterance: Utterance) -> list[ScoredSegment]:
        """Return a single segment for `utterance`."""
        padded = utterance.add_margins(self.config.margin_seconds)
        window_start = padded.start
        rows, frames, frame_times = [], [], []
        for window in split_into_windows(padded.samples, self.config.window_seconds):
            # The step count is unknown until the network has run, so it scores a finer grid.
            cell_count = math.ceil(len(window) / _GRID_SAMPLES)
            probes = np.arange(cell_count)[:, None] + 0.5 + [-_PROBE_HALF_WIDTH, _PROBE_HALF_WIDTH]
            spans = np.vstack([FULL_SPAN, probes / cell_count], dtype=np.float32)
            outputs = self.scorer(window, spans)
            step_count = outputs.pop("attention").shape[-1]
            cell_indices = ((np.arange(step_count) + 0.5) * cell_count / step_count).astype(int)
            rows.append({name: values[0] for name, values in outputs.items()})
            frames.append(outputs["embedding"][1 + cell_indices])
            window_end = window_start + len(window) / SAMPLE_RATE
            boundaries = np.linspace(window_start, window_end, step_count + 1)
            frame_times.append(np.column_stack([boundaries[:-1], boundaries[1:]]))
            window_start = window_end

        times = np.concatenate(frame_times)
        is_speech = (times[:, 1] > utterance.start) & (times[:, 0] < utterance.end)
        outputs = {name: np.mean([row[name] for row in rows], axis=0) for name in rows[0]}
        outputs |= {"frames": np.concatenate(frames)[is_speech], "frame_times": times[is_speech]}
        return [ScoredSegment(**utterance.get_span_fields(), outputs=outputs)]
