"""ONNX Runtime sessions. Only this module imports the library, so telemetry is always off."""

import os
import re
import sys
from contextlib import redirect_stdout
from pathlib import Path

from intone.errors import ModelError, UsageError

# ONNX Runtime reads this variable at import time, and sends telemetry if it is unset.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime

# The host program may have imported ONNX Runtime before the variable was set.
onnxruntime.disable_telemetry_events()

_CPU_PROVIDER = "CPUExecutionProvider"
_CUDA_PROVIDER = "CUDAExecutionProvider"
_LOG_SEVERITY_ERROR = 3


def open_session(path: Path, device: str = "cpu") -> onnxruntime.InferenceSession:
    """Create a single-threaded inference session.

    Args:
        path: The ONNX file.
        device: "cpu", "cuda" or "cuda:N".

    Raises:
        ModelError: If the file is missing or invalid.
        UsageError: If `device` is invalid or unavailable, or the file fails to load on it.
    """
    options = onnxruntime.SessionOptions()
    # Parallelism across segments scales better than intra-op parallelism.
    options.intra_op_num_threads = 1
    options.log_severity_level = _LOG_SEVERITY_ERROR
    providers = _select_providers(device)
    try:
        session = onnxruntime.InferenceSession(path, options, providers, enable_fallback=False)
    except Exception as error:  # ONNX Runtime's exceptions have no narrower common base class
        if device != "cpu":
            raise UsageError(f"cannot load {path} on device {device}: {error}") from error
        raise ModelError(f"{path} is missing or is not a valid ONNX network") from error
    if device != "cpu" and _CUDA_PROVIDER not in session.get_providers():
        raise UsageError(
            f"ONNX Runtime could not initialize CUDA for device {device}; check the driver, "
            "CUDA and cuDNN"
        )
    return session


def _select_providers(device: str) -> list[str | tuple[str, dict[str, object]]]:
    if device == "cpu":
        return [_CPU_PROVIDER]
    match = re.fullmatch(r"cuda(?::([0-9]+))?", device)
    if not match:
        raise UsageError(f"device must be cpu, cuda or cuda:N, got {device!r}")
    if _CUDA_PROVIDER not in onnxruntime.get_available_providers():
        raise UsageError(
            f"device {device} requires a CUDA build of ONNX Runtime; "
            "run: pip uninstall onnxruntime && pip install 'onnxruntime-gpu[cuda,cudnn]'"
        )
    # preload_dlls loads pip-installed CUDA libraries. It reports missing ones on stdout, which
    # is reserved for results.
    with redirect_stdout(sys.stderr):
        onnxruntime.preload_dlls()
    # By default cuDNN benchmarks every algorithm for each new shape, and clip lengths all differ.
    cuda_options = {"device_id": int(match[1] or 0), "cudnn_conv_algo_search": "HEURISTIC"}
    return [(_CUDA_PROVIDER, cuda_options), _CPU_PROVIDER]
