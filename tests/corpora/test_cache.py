from pathlib import Path

import numpy as np
import pytest

from helpers.audio import make_toy_clip, write_audio
from intone import UsageError
from intone.corpora import Clip
from intone.corpora.audio_stats import load_cached_audio
from intone.corpora.cache import ClipCache
from intone.utils.filesystem import write_atomically

# The cache only calls stat() on a clip's path, so any file will do.
CLIP = Clip("a", Path(__file__), "corpus")


@pytest.fixture
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("INTONE_CACHE", str(tmp_path))
    return tmp_path


def test_cache_misses_after_file_is_modified(tmp_path):
    clip = Clip("a", write_audio(tmp_path / "a.wav", make_toy_clip("slow", 0, 0)), "corpus")
    cache = ClipCache()
    original_samples = load_cached_audio(clip, cache)
    write_audio(clip.path, make_toy_clip("slow", 1, 1))
    assert not np.array_equal(load_cached_audio(clip, cache), original_samples)


def test_cache_evicts_oldest_entries_above_size_limit(cache_directory, monkeypatch):
    monkeypatch.setenv("INTONE_CACHE_GB", "0.001")
    cache = ClipCache()
    for index in range(40):
        cache.put(str(index), CLIP, np.zeros(10_000))
    assert sum(path.stat().st_size for path in cache_directory.rglob("*.npy")) <= 1e6
    assert cache.get("0", CLIP) is None
    assert cache.get("39", CLIP) is not None


def test_cache_eviction_tolerates_concurrent_process(cache_directory, monkeypatch):
    monkeypatch.setenv("INTONE_CACHE_GB", "0.0001")
    cache = ClipCache()
    concurrent_entry = cache_directory / "clips/00/concurrent.npy"
    with write_atomically(concurrent_entry) as temporary_path:
        np.save(temporary_path, np.zeros(10_000))
        # A dangling symlink is listed but fails stat(), like an entry that was just evicted.
        (cache_directory / "clips/00/evicted.npy").symlink_to("missing")
        for index in range(3):
            cache.put(str(index), CLIP, np.zeros(10_000))
    assert concurrent_entry.exists()
    assert cache.get("2", CLIP) is not None


def test_cache_rejects_non_numeric_size_limit(monkeypatch):
    monkeypatch.setenv("INTONE_CACHE_GB", "20GB")
    with pytest.raises(
        UsageError, match="INTONE_CACHE_GB must be a number of gigabytes, not '20GB'"
    ):
        ClipCache()
