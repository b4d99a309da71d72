"""Timing and memory helpers, and the row of a benchmark table."""

import time
import tracemalloc
from collections.abc import Callable, Iterable
from typing import NamedTuple


class Row(NamedTuple):
    job: str
    ours: float
    peer: str  # "" where there is none, and `theirs` is then NaN
    theirs: float
    unit: str  # of both figures: "s" or "MB"


def seconds(job: Callable[[], object], budget: float = 0.15) -> float:
    """The quickest of as many calls as fit in `budget` seconds, and at least one. Warm the job up first."""
    best, spent, calls = float("inf"), 0.0, 1
    while spent < budget:
        start = time.perf_counter()
        for _ in range(calls):
            job()
        elapsed = time.perf_counter() - start
        best, spent = min(best, elapsed / calls), spent + elapsed
        if elapsed < 0.001:  # too short for the clock to time well
            calls *= 2
    return best


def peak_megabytes(job: Callable[[], object]) -> float:
    """The most memory that Python and numpy hold at once for the job, touched or not."""
    tracemalloc.start()
    try:
        job()
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


def figure(value: float, unit: str) -> str:
    if unit == "s" and value < 1:
        value, unit = (value * 1e3, "ms") if value >= 1e-3 else (value * 1e6, "us")
    return f"{value:,.0f} {unit}" if value >= 100 else f"{value:.3g} {unit}"


def print_table(rows: Iterable[Row]) -> None:
    """Print Markdown, each row as soon as it is measured."""
    print("| Job | Ours | Peer | Theirs | Ratio |\n|---|--:|---|--:|--:|")
    for job, ours, peer, theirs, unit in rows:
        other = ratio = ""
        if peer:
            other = figure(theirs, unit)
            ratio = f"{theirs / ours:.1f}x faster" if theirs >= ours else f"{ours / theirs:.1f}x slower"
            ratio = ratio if unit == "s" else f"{ours / theirs:.1f}x its size"
        print(f"| {job} | {figure(ours, unit)} | {peer} | {other} | {ratio} |", flush=True)
