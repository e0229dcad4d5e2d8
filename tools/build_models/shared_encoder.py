"""Export of the Whisper encoder that `default`, `commercial` and the speaker head share.

The encoder is split into two files. The speaker head reads only the stem (the first blocks), so
diarization with any other model does not have to run the remaining blocks.
"""

import hashlib
import math
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from intone.audio import Samples
from intone.features import FEATURE_SETS
from intone.models import BUNDLED_DIRECTORY
from intone.models.onnx_runtime import open_session
from intone.models.scorers import FULL_SPAN, split_into_windows
from intone.nn.encoders.base import concatenate_layer_outputs
from intone.nn.encoders.whisper import STEPS_PER_SECOND, WhisperEncoder
from intone.nn.export import EXAMPLE_SPANS, SpanClassifier, export_onnx, make_example_features
from intone.nn.network import Network
from intone.nn.quantization import quantize_model
from intone.utils.arrays import Matrix
from intone.utils.parallel import get_default_thread_count, map_in_order

STEM_BLOCK_COUNT = 3
_STEM_OUTPUT_NAMES = [f"block_{number}" for number in range(1, STEM_BLOCK_COUNT + 1)]
# By ModelConfig field. The wildcard is a prefix of the file's SHA-256 digest.
_FILE_PATTERNS = {
    "stem_file": "whisper-small-stem-*.onnx",
    "encoder_file": "whisper-small-rest-*.onnx",
}


class _Stem(nn.Module):
    """Maps features to the output of each of the first STEM_BLOCK_COUNT blocks."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, features: Tensor) -> tuple[Tensor, ...]:
        encoder = self.network.encoder
        hidden = encoder.embed_features(self.network.normalize_features(features), None)
        block_outputs = []
        for index in range(STEM_BLOCK_COUNT):
            hidden = encoder.layers[index](hidden, None)
            block_outputs.append(hidden)
        return tuple(block_outputs)


class _RemainingBlocks(nn.Module):
    """Maps the stem's last output to the encoder output."""

    def __init__(self, encoder: WhisperEncoder) -> None:
        super().__init__()
        self.encoder = encoder

    def forward(self, hidden: Tensor) -> Tensor:
        block_outputs = []
        for index in range(STEM_BLOCK_COUNT, len(self.encoder.layers)):
            hidden = self.encoder.layers[index](hidden, None)
            if index + 1 in self.encoder.blocks:
                block_outputs.append(hidden)
        return concatenate_layer_outputs(block_outputs)


def find_encoder_files(directory: Path = BUNDLED_DIRECTORY) -> dict[str, str]:
    """Return the `stem_file` and `encoder_file` fields for a model in a child of `directory`.

    The result is empty until `export_shared_encoder` has run.
    """
    return {
        field_name: f"../{path.name}"
        for field_name, pattern in _FILE_PATTERNS.items()
        for path in directory.glob(pattern)
    }


class QuantizedEncoder:
    """Runs the bundled int8 encoder, so that a head is trained on the inputs that it will get."""

    def __init__(self, window_seconds: float) -> None:
        file_names = find_encoder_files()
        self.cache_key = f"{file_names} {window_seconds}"
        self._window_seconds = window_seconds
        self._stem = open_session(BUNDLED_DIRECTORY / Path(file_names["stem_file"]).name)
        self._rest = open_session(BUNDLED_DIRECTORY / Path(file_names["encoder_file"]).name)

    def __call__(self, waveforms: Iterable[Samples]) -> Iterator[Matrix]:
        return map_in_order(self._encode_waveform, waveforms, get_default_thread_count())

    def _encode_waveform(self, samples: Samples) -> Matrix:
        stem_output_name = _STEM_OUTPUT_NAMES[-1]
        outputs = []
        for window in split_into_windows(samples, self._window_seconds):
            features = FEATURE_SETS["whisper-80"](window)
            (stem_output,) = self._stem.run([stem_output_name], {"features": features[None]})
            (hidden,) = self._rest.run(None, {stem_output_name: stem_output})
            outputs.append(hidden[0])
        return np.concatenate(outputs).astype(np.float16)


def export_shared_encoder(
    network: Network, calibration_features: Iterable[Matrix], directory: Path = BUNDLED_DIRECTORY
) -> None:
    """Export and quantize the stem and the remaining blocks of `network.encoder`.

    Args:
        network: A network with a Whisper encoder.
        calibration_features: Features of representative clips, each (frames, bands).
        directory: Where to write the two files.

    Raises:
        ValueError: If the encoder's output includes a block of the stem.
    """
    encoder = network.encoder
    if min(encoder.blocks) <= STEM_BLOCK_COUNT:
        raise ValueError(f"encoder.blocks={list(encoder.blocks)} must exceed {STEM_BLOCK_COUNT}")
    stem = _Stem(network).eval()

    @torch.no_grad()
    def run_stem(features: Tensor) -> Tensor:
        return stem(features)[-1]

    example_features = make_example_features(network)
    batches = [features[None] for features in calibration_features]
    stem_output_name = _STEM_OUTPUT_NAMES[-1]
    with tempfile.TemporaryDirectory() as temporary_directory:
        path = Path(temporary_directory, "encoder.onnx")
        export_onnx(stem, {"features": example_features}, _STEM_OUTPUT_NAMES, path)
        quantize_model(path, ({"features": batch} for batch in batches))
        _copy_with_digest(path, directory, _FILE_PATTERNS["stem_file"])

        example_inputs = {stem_output_name: run_stem(example_features)}
        export_onnx(_RemainingBlocks(encoder), example_inputs, ["hidden"], path)
        stem_outputs = (run_stem(torch.from_numpy(batch)).numpy() for batch in batches)
        quantize_model(path, ({stem_output_name: output} for output in stem_outputs))
        _copy_with_digest(path, directory, _FILE_PATTERNS["encoder_file"])


def export_head(network: Network, path: Path, calibration_outputs: Iterable[Matrix]) -> None:
    """Export and quantize the layers of `network` after the encoder.

    Args:
        network: A network whose encoder is the shared one.
        path: The ONNX file to write. Its inputs are "hidden" and "spans".
        calibration_outputs: Encoder outputs of representative clips, each (steps, width).
    """
    example_hidden = torch.zeros(1, STEPS_PER_SECOND, network.encoder.width)
    inputs = {"hidden": example_hidden, "spans": EXAMPLE_SPANS}
    export_onnx(SpanClassifier(network), inputs, network.output_names, path)
    quantize_model(
        path, ({"hidden": hidden[None], "spans": FULL_SPAN} for hidden in calibration_outputs)
    )


def truncate_position_embedding(encoder: WhisperEncoder, max_seconds: float) -> None:
    """Remove the positions beyond `max_seconds` from `encoder`, to reduce the file size."""
    encoder.positions = encoder.positions[: math.ceil(max_seconds * STEPS_PER_SECOND)].clone()


def _copy_with_digest(path: Path, directory: Path, pattern: str) -> None:
    # The digest in the file name prevents a head from running on another release's encoder.
    digest = hashlib.sha256(path.read_bytes()).hexdigest()
    shutil.copyfile(path, directory / pattern.replace("*", digest[:8]))
