"""A batch backend for Dask. Workers must see the recordings and the model at the same paths."""

import logging
import time
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import cast

from distributed import Client, Future, KilledWorker

from intone.batch import ScoringRequest, score_locally
from intone.errors import IntoneError, ModelError, UsageError
from intone.inference.pipeline import ScoredRecording
from intone.recognizer import Recognizer
from intone.results import Failure

logger = logging.getLogger(__name__)

_CONNECT_TIMEOUT_SECONDS = 10
_POLL_INTERVAL_SECONDS = 2
_WARNING_INTERVAL_SECONDS = 60
_MAX_REQUESTS_PER_TASK = 16  # scheduling a task costs about as much as scoring a short clip
_TASKS_PER_THREAD = 4  # submitted ahead, so that one long recording does not idle other workers


def score_on_cluster(
    address: str, device: str, recognizer: Recognizer, requests: Iterable[ScoringRequest | Failure]
) -> Iterator[ScoredRecording | Failure]:
    """Score `requests` on a cluster. With the other arguments bound, this is a `Backend`.

    Args:
        address: The Dask scheduler's address.
        device: The workers' inference device.
        recognizer: Identifies the model that the workers load.
        requests: Their audio must be paths.

    Yields:
        One value per request, in order.

    Raises:
        UsageError: If the scheduler cannot be reached.
        IntoneError: If the cluster fails during the job.
    """
    model_digest = recognizer.model_info.digest
    run_task = partial(_score_on_worker, recognizer.model_location, model_digest, device)
    queued = deque(map(_make_path_absolute, requests))
    futures: deque[Future] = deque()
    with _connect_client(address) as client:
        try:
            while queued or futures:
                max_task_count = _TASKS_PER_THREAD * max(1, sum(client.nthreads().values()))
                while queued and len(futures) < max_task_count:
                    task_size = max(1, min(_MAX_REQUESTS_PER_TASK, len(queued) // max_task_count))
                    task_requests = [queued.popleft() for _ in range(task_size)]
                    futures.append(client.submit(run_task, task_requests, pure=False))
                yield from _wait_for_result(futures.popleft(), client)
        except (KilledWorker, CancelledError, OSError, ImportError) as error:
            raise IntoneError(
                f"the cluster failed ({type(error).__name__}: {error}); "
                "with -o FILE, rerun the command to resume"
            ) from error


def _make_path_absolute(request: ScoringRequest | Failure) -> ScoringRequest | Failure:
    if isinstance(request, Failure):
        return request
    return replace(request, audio=str(Path(cast("str", request.audio)).absolute()))


def _wait_for_result(future: Future, client: Client) -> list[ScoredRecording | Failure]:
    """Wait without a timeout, because a batch scheduler may start the workers late."""
    next_warning_time = 0.0
    while True:
        with suppress(TimeoutError):
            return future.result(_POLL_INTERVAL_SECONDS)
        if not client.nthreads() and time.monotonic() >= next_warning_time:
            next_warning_time = time.monotonic() + _WARNING_INTERVAL_SECONDS
            logger.warning(
                "the cluster has no workers; waiting. With -o FILE, you can interrupt and resume"
            )


def _connect_client(address: str) -> Client:
    try:
        return Client(address, timeout=_CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise UsageError(f"--scheduler: cannot connect to a Dask scheduler at {address}") from error


def _score_on_worker(
    model: str, model_digest: str, device: str, requests: list[ScoringRequest | Failure]
) -> list[ScoredRecording | Failure]:
    recognizer = _load_worker_recognizer(model, model_digest, device)
    return list(score_locally(recognizer.score, recognizer.threads, requests))


@lru_cache(maxsize=2)
def _load_worker_recognizer(model: str, model_digest: str, device: str) -> Recognizer:
    recognizer = Recognizer(model, threads=1, device=device)
    if recognizer.model_info.digest != model_digest:
        raise ModelError(
            f"model {model!r} differs on a worker; check its files and its version of Intone"
        )
    return recognizer
