"""Tables of speed and memory, in docs/benchmarks.md."""

from benchmarks.common.results import load_results
from benchmarks.tables.formatting import Rows
from intone.reports.tables import format_percent

SYSTEM_TITLES = {
    "default": "Intone, default",
    "fast": "Intone, fast",
    "transformers": "wav2vec2-base, transformers",
    "onnx-int8": "wav2vec2-base, ONNX Runtime int8",
    "opensmile": "openSMILE eGeMAPS + SVM",
}
WORKLOAD_TITLES = {
    "stream, default": "stream in 20 ms chunks, default",
    "stream, fast": "stream in 20 ms chunks, fast",
    "mp3": "44.1 kHz stereo MP3 instead of 16 kHz mono WAV, default",
    "evaluate": "evaluate, default",
}
# The remaining columns, cold start and sizes, are shown for one processor only.
AVX2_COLUMN_COUNT = 4


def format_duration(seconds: float | None) -> str:
    """Format `seconds` with a unit, or None as an empty cell."""
    if seconds is None:
        return ""
    return f"{1000 * seconds:.0f} ms" if seconds < 1 else f"{seconds:.1f} s"


def build_throughput_rows(results_name: str = "speed") -> Rows:
    systems = load_results(results_name)["systems"]
    baseline_throughput = systems["transformers"]["times_real_time"]
    yield ["system", "× real time", "speedup", "latency", "cold start", "peak memory", "install"]
    for name, system in systems.items():
        yield [
            SYSTEM_TITLES[name],
            f"{system['times_real_time']:.1f}",
            f"{system['times_real_time'] / baseline_throughput:.1f} ×",
            f"{system['latency_ms']:.0f} ms",
            f"{system['cold']['seconds']:.2f} s",
            f"{system['cold']['peak_mb']:.0f} MB",
            f"{system['install_mb']:.0f} MB",
        ]


def build_avx2_throughput_rows() -> Rows:
    for row in build_throughput_rows("speed-avx2"):
        yield row[:AVX2_COLUMN_COUNT]


def build_interface_rows() -> Rows:
    results = load_results("interfaces")
    yield ["interface", "1 clip", f"{results['clips']} clips", f"{results['minutes'] / 60:g} hours"]
    for key, timings in results["rows"].items():
        title = key.replace("with speakers", "diarize").replace("command", "CLI")
        yield [title, *(format_duration(timings[size]) for size in ("clip", "clips", "hours"))]


def build_overhead_rows() -> Rows:
    yield ["workload", "time relative to predict"]
    for name, ratios in load_results("overheads")["ratios"].items():
        yield [WORKLOAD_TITLES[name], "{median:.2f} ({least:.2f} to {most:.2f})".format(**ratios)]


def build_stream_latency_rows() -> Rows:
    yield ["model", "streams", "median latency", "95th percentile", "maximum"]
    for model, results in load_results("live-load")["models"].items():
        latencies = [f"{results[key]:.0f} ms" for key in ("median_ms", "p95_ms", "worst_ms")]
        yield [model, str(results["streams"]), *latencies]


def build_resource_rows() -> Rows:
    yield ["metric", "value"]
    for model, fraction in load_results("speed")["outside_network"].items():
        yield [f"time outside the network, {model}", f"{100 * fraction:.0f}%"]
    for title, usage in load_results("long-audio")["files"].items():
        yield [f"one file of {title}", "{seconds:.1f} s, peak {peak_mb:.0f} MB".format(**usage)]
    timing = load_results("training-speed")
    step_seconds = timing["step_seconds"]
    fp32_step_seconds = timing["plain_step_seconds"]
    yield [
        "training step, aromi",
        f"{step_seconds:.1f} s, against {fp32_step_seconds:.1f} s for a plain fp32 loop",
    ]
    loading_fraction = timing["loading_seconds"] / step_seconds
    yield ["batch loading, aromi", f"{format_percent(loading_fraction)}% of the step"]


ROW_BUILDERS = {
    "throughput": build_throughput_rows,
    "throughput_avx2": build_avx2_throughput_rows,
    "interfaces": build_interface_rows,
    "overheads": build_overhead_rows,
    "stream_latency": build_stream_latency_rows,
    "resources": build_resource_rows,
}
