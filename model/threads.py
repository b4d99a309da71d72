"""Sharing work among threads. The kernels release the GIL."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from numbers import Integral
from typing import TypeVar

Result = TypeVar("Result")


def in_parts(work: Callable[[slice], Result], items: int, n_jobs: int | None, least: int = 1) -> list[Result]:
    """Give each thread one stretch of at least `least` items. `n_jobs` -1 means every core, -2 all but one."""
    if n_jobs is None:
        n_jobs = 1
    if not isinstance(n_jobs, int | Integral) or n_jobs == 0:
        raise ValueError(f"n_jobs must be a number of threads, or -1 for every core, not {n_jobs!r}.")
    threads = min(n_jobs if n_jobs > 0 else (os.cpu_count() or 1) + 1 + n_jobs, items // least)
    if threads <= 1:
        return [work(slice(0, items))]
    parts = [slice(items * part // threads, items * (part + 1) // threads) for part in range(threads)]
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(work, parts))
