"""Runs a command as a user does, and measures it."""

import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil


class Cost(NamedTuple):
    seconds: float
    megabytes: float  # the peak of resident memory, children included


def python(*arguments: object) -> list[str]:
    return [sys.executable, *map(str, arguments)]


def ea(*arguments: object) -> list[str]:
    return python("-m", "ea", *arguments)


def quickest(command: list[str], folder: Path, times: int = 3, exits: int = 0, **environment: str) -> float:
    best = float("inf")
    for _ in range(times):
        began = time.perf_counter()
        done = subprocess.run(command, cwd=folder, env=os.environ | environment, capture_output=True, check=False)
        best = min(best, time.perf_counter() - began)
        if done.returncode != exits:
            raise RuntimeError(f"{command} failed: {done.stderr.decode(errors='replace')}")
    return best


def cost(command: list[str], folder: Path, **environment: str) -> Cost:
    """Memory is sampled every 10 ms."""
    began, peak = time.perf_counter(), 0
    quiet = subprocess.DEVNULL
    process = psutil.Popen(command, cwd=folder, env=os.environ | environment, stdout=quiet, stderr=quiet)
    family, looked = [process], began
    while process.poll() is None:
        with suppress(psutil.Error):
            if time.perf_counter() > looked + 0.5:
                family, looked = [process, *process.children(recursive=True)], time.perf_counter()
            peak = max(peak, sum(each.memory_info().rss for each in family))
        time.sleep(0.01)
    if process.returncode:
        raise RuntimeError(f"{command} failed with exit code {process.returncode}")
    return Cost(time.perf_counter() - began, peak / 1e6)
