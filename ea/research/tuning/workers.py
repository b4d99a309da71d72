"""Where a search's trials and a scan's backtests run: on this computer's cores, or on a Dask cluster."""

import ctypes
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import partial
from importlib import import_module
from itertools import islice
from typing import Any

from joblib import Parallel, delayed

from mt5bridge.errors import UserError

# As `map`: the results come in order, and jobs are taken only shortly before they are needed.
Mapper = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]

_PATIENCE = 5  # seconds
_AHEAD = 4  # jobs on a cluster at once, for each of its threads


def workers(scheduler: str | None) -> AbstractContextManager[Mapper]:
    if scheduler is not None:
        return _cluster(scheduler)
    # joblib wakes its own thread with empty messages, and Wine's pipes can make the read of one wait for ever.
    under_wine = sys.platform == "win32" and hasattr(ctypes.WinDLL("ntdll"), "wine_get_version")
    return nullcontext(map if under_wine else _on_cores)


def _on_cores(work: Callable[[Any], Any], jobs: Iterable[Any]) -> Iterable[Any]:
    # Bars are copied, not mapped: the compiled code takes writable arrays.
    return Parallel(-1, return_as="generator", batch_size=1, max_nbytes=None)(delayed(work)(job) for job in jobs)


@contextmanager
def _cluster(address: str) -> Iterator[Mapper]:
    """Through Dask's own client, because joblib's backend for it waits for ever on a scheduler that has gone."""
    try:
        from distributed import Client, KilledWorker
        from distributed.comm import CommClosedError
    except ImportError:
        raise UserError(
            '--scheduler needs Dask. In the project\'s folder, run: pip install ".[dask]". Or leave the option out.'
        ) from None
    try:
        client = Client(address, timeout=_PATIENCE)
    except (OSError, ValueError):
        raise UserError(
            f"No Dask scheduler answers at {address}. Give the address that `dask scheduler` prints, such as "
            "tcp://127.0.0.1:8786, or leave --scheduler out to use this computer."
        ) from None
    with client:
        try:
            _need_workers(client)
            client.run(_load)
            client.run_on_scheduler(_load)
        except ImportError as error:
            raise UserError(
                f"The cluster cannot run trials ({error}). Install this version of the project for the scheduler "
                "and every worker."
            ) from None
        try:
            yield partial(_on_cluster, client)
        except (CancelledError, CommClosedError, KilledWorker):
            raise UserError("The cluster was lost during the search. Start it again, and search again.") from None


def _on_cluster(client: Any, work: Callable[[Any], Any], jobs: Iterable[Any]) -> Iterator[Any]:
    sent = client.scatter([work], hash=False, broadcast=True)[0]  # it holds the bars, so it travels once
    futures = (client.submit(_call, sent, job, pure=False) for job in jobs)
    waiting = deque(islice(futures, _AHEAD * max(1, sum(client.nthreads().values()))))
    while waiting:
        future = waiting.popleft()
        while not future.done():
            with suppress(TimeoutError):
                future.exception(_PATIENCE)
            if not future.done() and client.status == "running":
                _need_workers(client)
        waiting.extend(islice(futures, 1))
        yield future.result()


def _need_workers(client: Any) -> None:
    try:
        client.wait_for_workers(1, _PATIENCE)
    except TimeoutError:
        address = client.scheduler.address
        raise UserError(f"The scheduler has no workers. Start some with: dask worker {address}") from None


def _call(work: Callable[[Any], Any], job: Any) -> Any:
    return work(job)


def _load() -> None:
    import_module("ea.research.tuning.trials")
