"""Order-preserving thread maps with a CPU budget and explicit cancellation."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from itertools import chain, islice

_MAX_DEFAULT_THREADS = 8  # beyond this, the code that holds the GIL limits throughput
_SUBMITTED_PER_THREAD = 2  # items read from the input per iteration
_MAX_PENDING_PER_THREAD = 4


class CancellationToken:
    """A thread-safe flag that tells workers that their results are no longer needed."""

    def __init__(self) -> None:
        self._cancelled = threading.Event()

    def cancel(self) -> None:
        """Set the flag. Each worker stops at its next `raise_if_cancelled` call."""
        self._cancelled.set()

    def raise_if_cancelled(self) -> None:
        """Raise `concurrent.futures.CancelledError` if `cancel` has been called."""
        if self._cancelled.is_set():
            raise CancelledError


def get_cpu_count() -> int:
    """Return the number of CPUs that this process may use."""
    return os.process_cpu_count() or 1


def get_default_thread_count() -> int:
    """Return the CPU count, capped at 8."""
    return min(get_cpu_count(), _MAX_DEFAULT_THREADS)


def map_in_order[T, U](
    function: Callable[[T], U],
    items: Iterable[T],
    threads: int,
    *,
    core_semaphore: threading.Semaphore | None = None,
    cancellation: CancellationToken | None = None,
) -> Iterator[U]:
    """Apply `function` to `items` in a thread pool, in bounded memory.

    Advancing `items` also counts against the budget, so at most `threads` cores are busy.

    Args:
        function: Called once per item, in a worker thread.
        items: Consumed lazily, in the calling thread.
        threads: Number of worker threads.
        core_semaphore: A CPU budget shared with other maps; by default `threads` permits.
        cancellation: Cancelled when the iterator finishes, raises or is closed. A long-running
            `function` should check it, because the pool's shutdown waits for running calls.

    Yields:
        The results, in the order of `items`.
    """
    semaphore = core_semaphore or threading.Semaphore(threads)
    pool = ThreadPoolExecutor(threads)
    pending: deque[Future[U]] = deque()
    remaining_items = iter(items)

    def run_with_permit(item: T) -> U:
        with semaphore:
            return function(item)

    try:
        while True:
            with semaphore:
                next_items = islice(remaining_items, _SUBMITTED_PER_THREAD * threads)
                submitted = [pool.submit(run_with_permit, item) for item in next_items]
            if not submitted:
                break
            pending.extend(submitted)
            while len(pending) > _MAX_PENDING_PER_THREAD * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        if cancellation:
            cancellation.cancel()
        pool.shutdown(cancel_futures=True)


def map_with_thread_budget[T, U](
    function: Callable[[T, int], U],
    items: Iterable[T],
    threads: int,
    *,
    cancellation: CancellationToken | None = None,
) -> Iterator[U]:
    """Parallelize across items or, if there are fewer items than `threads`, within each item.

    Args:
        function: Called with an item and the number of threads that it may use.
        items: Consumed lazily.
        threads: Total number of threads.
        cancellation: As for `map_in_order`.

    Yields:
        The results, in the order of `items`.
    """
    remaining_items = iter(items)
    first_items = list(islice(remaining_items, threads))
    if len(first_items) < threads:
        for item in first_items:
            yield function(item, threads)
    else:
        all_items = chain(first_items, remaining_items)
        yield from map_in_order(
            lambda item: function(item, 1), all_items, threads, cancellation=cancellation
        )
