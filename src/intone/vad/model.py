"""The voice activity detection (VAD) network and its streaming state."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from intone.audio import Samples
from intone.features.vad import (
    VAD_BAND_COUNT,
    VAD_HOP_SAMPLES,
    VAD_OVERLAP_SAMPLES,
    compute_vad_features,
)
from intone.models import BUNDLED_DIRECTORY
from intone.models.onnx_runtime import open_session
from intone.utils.arrays import Matrix

BUNDLED_VAD_PATH = BUNDLED_DIRECTORY / "detector.onnx"
_MIN_OFFLINE_BATCH_FRAMES = 400
_OUTPUT_NAMES = ["logits", "next_state"]


class VadState(NamedTuple):
    """What the network needs from the preceding frames.

    Attributes:
        mel_power: The last frames' features, as (context_frames, VAD_BAND_COUNT).
        hidden: The past inputs of the network's dilated convolutions.
    """

    mel_power: Matrix
    hidden: Matrix


class VadModel:
    """The VAD network. Callers hold its state, so any number of streams can share one instance.

    Attributes:
        delay_frames: Lookahead of the low-latency output.
        initial_state: The state after digital silence.
    """

    def __init__(self, path: Path) -> None:
        self._session = open_session(path)
        metadata = self._session.get_modelmeta().custom_metadata_map
        self.delay_frames = int(metadata["delay_frames"])
        zero_state = VadState(
            np.zeros((int(metadata["context_frames"]), VAD_BAND_COUNT), np.float32),
            np.zeros(self._session.get_inputs()[1].shape, np.float32),
        )
        # The hidden state has one row for each frame that it depends on.
        silence = np.zeros((len(zero_state.hidden), VAD_BAND_COUNT), np.float32)
        _, self.initial_state = self.compute_probabilities(silence, zero_state)

    def compute_probabilities(self, mel_power: Matrix, state: VadState) -> tuple[Matrix, VadState]:
        """Compute speech probabilities.

        Args:
            mel_power: The new frames, as (frames, VAD_BAND_COUNT).
            state: `initial_state`, or the state that the previous call returned.

        Returns:
            The probabilities, as (frames, 2), and the next state. Column 0 is the low-latency
            output, and column 1 the delayed output, which has more lookahead.
        """
        features = np.concatenate([state.mel_power, mel_power])
        inputs = {"features": features[None], "state": state.hidden}
        logits, hidden = self._session.run(_OUTPUT_NAMES, inputs)
        probabilities = 0.5 + 0.5 * np.tanh(logits / 2)  # a sigmoid that cannot overflow
        return probabilities, VadState(features[len(mel_power) :], hidden)


@cache
def load_bundled_vad() -> VadModel:
    """Return the process-wide instance of the bundled VAD network."""
    return VadModel(BUNDLED_VAD_PATH)


class StreamingVad:
    """The VAD state of one stream. Output row n has the low-latency probability of frame n.

    Args:
        model: The shared network.
        live: Run the network on every new frame. Each run has a fixed cost, so offline use is
            faster with False, which buffers 8 s between runs.
    """

    def __init__(self, model: VadModel, *, live: bool = True) -> None:
        self.delay_frames = model.delay_frames
        self._model = model
        self._min_batch_frames = 1 if live else _MIN_OFFLINE_BATCH_FRAMES
        self._buffer = np.zeros(VAD_OVERLAP_SAMPLES, np.float32)
        self._state = model.initial_state
        self._frames_to_skip = model.delay_frames

    def buffer_samples(self, samples: Samples) -> None:
        """Add mono samples, and leave their probabilities to the next `push` or `flush`."""
        self._buffer = np.concatenate([self._buffer, samples])

    def push(self, samples: Samples) -> Matrix:
        """Add mono samples and return the probabilities that became available, as (frames, 2)."""
        self.buffer_samples(samples)
        frame_count = (len(self._buffer) - VAD_OVERLAP_SAMPLES) // VAD_HOP_SAMPLES
        if frame_count < self._min_batch_frames:
            return np.zeros((0, 2), np.float32)
        mel_power = compute_vad_features(self._buffer)
        self._buffer = self._buffer[frame_count * VAD_HOP_SAMPLES :]
        probabilities, self._state = self._model.compute_probabilities(mel_power, self._state)
        skipped_count = min(self._frames_to_skip, frame_count)
        self._frames_to_skip -= skipped_count
        return probabilities[skipped_count:]

    def flush(self, silent_frame_count: int) -> Matrix:
        """Return the probabilities of the remaining frames and of `silent_frame_count` more."""
        last_frame_padding = (VAD_OVERLAP_SAMPLES - len(self._buffer)) % VAD_HOP_SAMPLES
        silence_length = (self.delay_frames + silent_frame_count) * VAD_HOP_SAMPLES
        self._min_batch_frames = 1
        return self.push(np.zeros(last_frame_padding + silence_length, np.float32))
