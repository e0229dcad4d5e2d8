"""The systems that `benchmarks.speed` compares, each run in a separate process.

Usage: python -m benchmarks.peers SYSTEM MODELS_DIRECTORY LATENCY_CLIP [THROUGHPUT_CLIP...]

Every system decodes with Intone's audio reader and uses all cores. Imports are local, so that a
system's cold start includes only its own libraries.
"""

import json
import os
import pickle
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from intone.audio import SAMPLE_RATE, read_audio

if TYPE_CHECKING:
    from intone.corpora import Clip

WAV2VEC2_CHECKPOINT = "facebook/wav2vec2-base-960h"
# Each measurement is repeated until its total time reaches this minimum.
MIN_LATENCY_SECONDS = 1
MIN_THROUGHPUT_SECONDS = 5


class System(NamedTuple):
    """A loaded system's functions from audio paths to predictions."""

    predict_file: Callable[[str], object]
    predict_files: Callable[[Sequence[str]], object]


def build_peer_models(models_directory: Path, clips: Sequence[Clip]) -> None:
    """Write each peer's model to `models_directory`/SYSTEM. Only their speed is meaningful."""
    import torch
    from onnxruntime.quantization import quantize_dynamic
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler
    from sklearn.svm import SVC
    from transformers import AutoFeatureExtractor, AutoModelForAudioClassification

    for name in ("transformers", "onnx-int8", "opensmile"):
        (models_directory / name).mkdir()
    network = AutoModelForAudioClassification.from_pretrained(WAV2VEC2_CHECKPOINT, num_labels=7)
    network.eval()
    network.save_pretrained(models_directory / "transformers")
    feature_extractor = AutoFeatureExtractor.from_pretrained(WAV2VEC2_CHECKPOINT)
    feature_extractor.save_pretrained(models_directory / "transformers")

    float_path = models_directory / "float.onnx"
    torch.onnx.export(
        network,
        (torch.zeros(1, SAMPLE_RATE),),
        float_path,
        input_names=["samples"],
        dynamic_shapes=({1: torch.export.Dim.DYNAMIC},),
        opset_version=20,
        external_data=False,
    )
    # Convolutions stay in float32, because ONNX Runtime's int8 kernels for them are slower.
    int8_path = models_directory / "onnx-int8/network.onnx"
    quantize_dynamic(float_path, int8_path, op_types_to_quantize=["MatMul"])

    extract_egemaps = _create_egemaps_extractor()
    svm = make_pipeline(StandardScaler(), SVC())
    svm.fit([extract_egemaps(clip.path) for clip in clips], [clip.label for clip in clips])
    (models_directory / "opensmile/svm.pickle").write_bytes(pickle.dumps(svm))


def load_intone(model_directory: Path) -> System:
    """Load the bundled model that has the name of `model_directory`, which need not exist."""
    import intone

    recognizer = intone.load(model_directory.name)
    return System(recognizer.predict, lambda paths: list(recognizer.predict_all(paths)))


def load_transformers(model_directory: Path) -> System:
    from transformers import pipeline

    classifier = pipeline("audio-classification", str(model_directory), device="cpu")

    def predict_file(path: str) -> object:
        return classifier(read_audio(path))

    # torch already runs each clip on all cores.
    return System(predict_file, lambda paths: [predict_file(path) for path in paths])


def load_onnx_int8(model_directory: Path) -> System:
    from intone.features import FEATURE_SETS
    from intone.models.onnx_runtime import open_session

    session = open_session(model_directory / "network.onnx")

    def predict_file(path: str) -> object:
        return session.run(None, {"samples": FEATURE_SETS["waveform"](read_audio(path)).T})

    return _create_threaded_system(predict_file)


def load_opensmile(model_directory: Path) -> System:
    extract_egemaps = _create_egemaps_extractor()
    svm = pickle.loads((model_directory / "svm.pickle").read_bytes())
    return _create_threaded_system(lambda path: svm.predict([extract_egemaps(path)]))


SYSTEM_LOADERS = {
    "default": load_intone,
    "fast": load_intone,
    "transformers": load_transformers,
    "onnx-int8": load_onnx_int8,
    "opensmile": load_opensmile,
}


def _create_egemaps_extractor() -> Callable[[str | Path], np.ndarray]:
    import opensmile

    smile = opensmile.Smile(opensmile.FeatureSet.eGeMAPSv02)

    def extract_egemaps(path: str | Path) -> np.ndarray:
        samples = read_audio(path).clip(-0.99, 0.99)
        return np.nan_to_num(smile(samples, SAMPLE_RATE).ravel())

    return extract_egemaps


def _create_threaded_system(predict_file: Callable[[str], object]) -> System:
    def predict_files(paths: Sequence[str]) -> object:
        with ThreadPoolExecutor(os.cpu_count()) as executor:
            return list(executor.map(predict_file, paths))

    return System(predict_file, predict_files)


def _measure_median_seconds(function: Callable[[], object], min_total_seconds: float) -> float:
    durations = []
    while sum(durations) < min_total_seconds:
        start_time = time.perf_counter()
        function()
        durations.append(time.perf_counter() - start_time)
    return median(durations)


def main(system_name: str, models_directory: str, latency_clip: str, *clips: str) -> None:
    """Predict `latency_clip` once, and if `clips` are given, print the warm timings as JSON."""
    system = SYSTEM_LOADERS[system_name](Path(models_directory, system_name))
    system.predict_file(latency_clip)
    if not clips:
        return
    latency_seconds = _measure_median_seconds(
        lambda: system.predict_file(latency_clip), MIN_LATENCY_SECONDS
    )
    batch_seconds = _measure_median_seconds(
        lambda: system.predict_files(clips), MIN_THROUGHPUT_SECONDS
    )
    print(json.dumps({"latency_seconds": latency_seconds, "batch_seconds": batch_seconds}))


if __name__ == "__main__":
    main(*sys.argv[1:])
