"""Compare the end-to-end speed of the bundled models and their peers, on the same clips and cores.

Requires: pip install opensmile
"""

import json
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from importlib import metadata
from pathlib import Path
from statistics import median
from unittest.mock import patch

from packaging.requirements import Requirement

import intone
from benchmarks.common.data import DataDirectory, create_argument_parser
from benchmarks.common.timing import INTONE_COMMAND, measure_process, save_timing_results, time_call
from benchmarks.peers import build_peer_models
from intone.audio import SAMPLE_RATE, read_audio
from intone.corpora import Clip
from intone.models import BUNDLED_DIRECTORY
from intone.models.scorers import NetworkScorer, Outputs

CORPORA = ("emodb", "crema-d", "ravdess")
CLIPS_PER_CORPUS = 60
LATENCY_CLIP_SECONDS = 3
ROUND_COUNT = 3
INTONE_MODELS = ("default", "fast")  # `commercial` has the same architecture as `default`
PACKAGES_BY_SYSTEM = {
    **{name: ["intone"] for name in INTONE_MODELS},
    "transformers": ["transformers", "torch", "av"],
    "onnx-int8": ["onnxruntime", "av"],
    "opensmile": ["opensmile", "scikit-learn", "av"],
}


def select_clips(data: DataDirectory) -> list[Clip]:
    """Return CLIPS_PER_CORPUS evenly spaced clips of each of CORPORA."""
    clips = []
    for name in CORPORA:
        corpus_clips = data.load_corpora(name).clips
        stride = len(corpus_clips) // CLIPS_PER_CORPUS
        clips += corpus_clips[::stride][:CLIPS_PER_CORPUS]
    return clips


def list_installed_files(package_names: Iterable[str]) -> set[Path]:
    """Return the files of the packages and of their transitive dependencies, without extras."""
    paths = set()
    pending_names = list(package_names)
    visited_names = set()
    while pending_names:
        distribution = metadata.distribution(pending_names.pop())
        if distribution.name in visited_names:
            continue
        visited_names.add(distribution.name)
        paths.update(Path(file.locate()) for file in distribution.files or ())
        for requirement in map(Requirement, distribution.requires or ()):
            if requirement.marker is None or requirement.marker.evaluate({"extra": ""}):
                pending_names.append(requirement.name)
    return paths


def measure_install_size_mb(system_name: str, models_directory: Path) -> float:
    """Return the total size of a system's packages and model files."""
    if system_name in INTONE_MODELS:
        directory = BUNDLED_DIRECTORY.parent  # an editable install does not list these files
    else:
        directory = models_directory / system_name
    paths = list_installed_files(PACKAGES_BY_SYSTEM[system_name]) | set(directory.rglob("*"))
    return sum(path.stat().st_size for path in paths if path.is_file()) / 1e6


def measure_overhead_fraction(model_name: str, paths: Sequence[str]) -> float:
    """Return the fraction of single-threaded prediction time that is spent outside the network."""
    recognizer = intone.load(model_name, threads=1)
    run_network = NetworkScorer.from_features
    network_durations = []

    def run_network_timed(*arguments, **keywords) -> Outputs:
        start_time = time.perf_counter()
        outputs = run_network(*arguments, **keywords)
        network_durations.append(time.perf_counter() - start_time)
        return outputs

    with patch.object(NetworkScorer, "from_features", run_network_timed):
        total_seconds = time_call(lambda: list(recognizer.predict_all(paths)))
    return 1 - sum(network_durations) / total_seconds


def compute_medians(measurements: Sequence[dict[str, float]]) -> dict[str, float]:
    """Return the median of each key over `measurements`."""
    return {key: median(values[key] for values in measurements) for key in measurements[0]}


def measure_systems(models_directory: Path, seconds_by_path: dict[str, float]) -> dict[str, dict]:
    """Return each system's throughput, warm latency, cold start and install size."""
    paths = list(seconds_by_path)
    latency_path = min(paths, key=lambda path: abs(seconds_by_path[path] - LATENCY_CLIP_SECONDS))
    warm_runs = defaultdict(list)
    cold_runs = defaultdict(list)
    # Systems are interleaved, so that drift in the machine's speed affects all of them equally.
    for _ in range(ROUND_COUNT):
        for name in PACKAGES_BY_SYSTEM:
            command = [sys.executable, "-m", "benchmarks.peers", name, str(models_directory)]
            output = subprocess.check_output([*command, latency_path, *paths])
            warm_runs[name].append(json.loads(output))
            if name in INTONE_MODELS:
                command = [*INTONE_COMMAND, "predict", "-m", name]
            cold_runs[name].append(measure_process(*command, latency_path))

    results = {}
    for name in PACKAGES_BY_SYSTEM:
        warm = compute_medians(warm_runs[name])
        results[name] = {
            "times_real_time": sum(seconds_by_path.values()) / warm["batch_seconds"],
            "latency_ms": 1000 * warm["latency_seconds"],
            "cold": compute_medians(cold_runs[name]),
            "install_mb": measure_install_size_mb(name, models_directory),
        }
    return results


def main() -> None:
    parser = create_argument_parser(__doc__)
    parser.add_argument("--name", default="speed", help="Stem of the output file in results/.")
    arguments = parser.parse_args()
    clips = select_clips(arguments.data)
    paths = [str(clip.path) for clip in clips]
    seconds_by_path = {path: len(read_audio(path)) / SAMPLE_RATE for path in paths}
    with tempfile.TemporaryDirectory() as models_directory:
        build_peer_models(Path(models_directory), clips)
        results_by_system = measure_systems(Path(models_directory), seconds_by_path)
    results = {
        "clips": len(paths),
        "seconds": sum(seconds_by_path.values()),
        "systems": results_by_system,
        "outside_network": {name: measure_overhead_fraction(name, paths) for name in INTONE_MODELS},
    }
    save_timing_results(arguments.name, results)


if __name__ == "__main__":
    main()
