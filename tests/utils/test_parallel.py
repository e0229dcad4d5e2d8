"""Ordered thread maps: order, CPU budget and cancellation."""

import threading
import time
from concurrent.futures import CancelledError, ThreadPoolExecutor

import pytest

from intone.utils.parallel import CancellationToken, map_in_order, map_with_thread_budget


@pytest.mark.parametrize("threads", [1, 3])
def test_map_in_order_counts_producer_against_thread_limit(threads):
    busy_threads = set()
    busy_counts = []

    def process_item(item):
        busy_threads.add(threading.get_ident())
        time.sleep(0.005)
        busy_counts.append(len(busy_threads))
        busy_threads.remove(threading.get_ident())
        return item

    items = map(process_item, range(24))
    assert list(map_in_order(process_item, items, threads)) == list(range(24))
    assert max(busy_counts) <= threads


def test_map_in_order_uses_every_thread():
    barrier = threading.Barrier(3, timeout=60)
    arrival_indices = map_in_order(lambda _: barrier.wait(), range(6), threads=3)
    assert sorted(arrival_indices) == [0, 0, 1, 1, 2, 2]


def test_map_in_order_respects_shared_core_semaphore():
    core_semaphore = threading.Semaphore(2)
    concurrency_check = threading.Semaphore(2)

    def process_item(_):
        assert concurrency_check.acquire(blocking=False)
        time.sleep(0.005)
        concurrency_check.release()

    def count_results(_):
        return len(list(map_in_order(process_item, range(12), 2, core_semaphore=core_semaphore)))

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(count_results, range(3))) == [12, 12, 12]


def test_map_in_order_cancels_token_when_closed():
    cancellation = CancellationToken()
    results = map_in_order(str, range(100), 2, cancellation=cancellation)
    assert next(results) == "0"
    cancellation.raise_if_cancelled()
    results.close()
    with pytest.raises(CancelledError):
        cancellation.raise_if_cancelled()


@pytest.mark.parametrize(("item_count", "threads_per_item"), [(1, 3), (2, 3), (3, 1), (9, 1)])
def test_map_with_thread_budget_divides_threads(item_count, threads_per_item):
    calls = map_with_thread_budget(lambda *arguments: arguments, iter(range(item_count)), 3)
    assert list(calls) == [(item, threads_per_item) for item in range(item_count)]
