"""Loading of cuBLAS 12, which CTranslate2 needs on a GPU, beside ONNX Runtime's cuBLAS 13."""

import ctypes
import sys
from importlib.metadata import PackageNotFoundError, files

from intone.errors import UsageError

_PACKAGE_NAME = "nvidia-cublas-cu12"
# cuBLAS links to cuBLASLt, so that is loaded first.
_LIBRARY_NAMES = (
    ("cublasLt64_12.dll", "cublas64_12.dll")
    if sys.platform == "win32"
    else ("libcublasLt.so.12", "libcublas.so.12")
)


def load_cublas() -> None:
    """Load cuBLAS 12 from its pip package or, without that, from the system.

    CTranslate2 opens the library by name at its first matrix product. pip's directory is not on
    the library search path, but a library that is already loaded is found by name. Its symbols
    stay local, so they cannot replace those of cuBLAS 13.

    Raises:
        UsageError: If the library cannot be loaded.
    """
    try:
        package_files = files(_PACKAGE_NAME) or []
    except PackageNotFoundError:
        package_files = []
    paths_by_name = {file.name: str(file.locate()) for file in package_files}
    for name in _LIBRARY_NAMES:
        try:
            # On Windows, winmode=0 also searches PATH, which has the CUDA Toolkit's directory.
            ctypes.CDLL(paths_by_name.get(name, name), ctypes.RTLD_LOCAL, winmode=0)
        except OSError as error:
            raise UsageError(
                f"transcription on a CUDA device requires cuBLAS 12 ({error}); "
                f"run: pip install {_PACKAGE_NAME}"
            ) from error
