"""Where trials run: on this computer's cores, or on a Dask cluster."""

from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import AbstractContextManager, contextmanager
from importlib import import_module

from joblib import parallel_config

from mt5bridge.errors import UserError

_CONNECT_SECONDS = 5


def workers(scheduler: str | None) -> AbstractContextManager[object]:
    """Inside it, joblib runs on all cores, or on the workers of the scheduler at that address."""
    # Bars are copied, not mapped: the compiled code takes writable arrays.
    return parallel_config("loky", n_jobs=-1, max_nbytes=None) if scheduler is None else _cluster(scheduler)


@contextmanager
def _cluster(address: str) -> Iterator[None]:
    try:
        from distributed import Client, KilledWorker
        from distributed.comm import CommClosedError
    except ImportError:
        raise UserError(
            '--scheduler needs Dask. In the project\'s folder, run: pip install ".[dask]". Or leave the option out.'
        ) from None
    try:
        client = Client(address, timeout=_CONNECT_SECONDS)
    except (OSError, ValueError):
        raise UserError(
            f"No Dask scheduler answers at {address}. Give the address that `dask scheduler` prints, such as "
            "tcp://127.0.0.1:8786, or leave --scheduler out to use this computer."
        ) from None
    with client:
        try:
            client.wait_for_workers(1, _CONNECT_SECONDS)
        except TimeoutError:
            raise UserError(f"The scheduler has no workers. Start some with: dask worker {address}") from None
        try:
            client.run(_load)
            client.run_on_scheduler(_load)
        except ImportError as error:
            raise UserError(
                f"The cluster cannot run trials ({error}). Install this version of the project for the scheduler "
                "and every worker."
            ) from None
        try:
            with parallel_config("dask", n_jobs=-1):
                yield
        except (CancelledError, CommClosedError, KilledWorker):
            raise UserError("The cluster was lost during the search. Start it again, and search again.") from None


def _load() -> None:
    import_module("ea.research.tuning.trials")
