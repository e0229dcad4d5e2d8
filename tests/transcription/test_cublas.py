from types import SimpleNamespace

import pytest

from intone.errors import UsageError
from intone.transcription import cublas
from intone.transcription.asr import Transcriber


def test_load_cublas_loads_the_pip_package_in_link_order(monkeypatch):
    package_files = [
        SimpleNamespace(name=name, locate=lambda name=name: f"site/{name}")
        for name in sorted(cublas._LIBRARY_NAMES)
    ]
    loaded_paths = []
    monkeypatch.setattr(cublas, "files", lambda _: package_files)
    monkeypatch.setattr(cublas.ctypes, "CDLL", lambda path, *_, **__: loaded_paths.append(path))
    cublas.load_cublas()
    assert ["Lt" in path for path in loaded_paths] == [True, False]
    assert all(path.startswith("site/") for path in loaded_paths)


def test_cuda_transcriber_names_the_missing_package(monkeypatch):
    monkeypatch.setattr(cublas, "_LIBRARY_NAMES", ["libmissing-cublas.so"])
    with pytest.raises(UsageError, match="pip install nvidia-cublas-cu12"):
        Transcriber("base", "cuda:0", 1)
