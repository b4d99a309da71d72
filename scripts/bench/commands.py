"""Every command, as a whole process: the first run after installing, and warm, on small and large inputs."""

import shutil
import time
from collections.abc import Iterator
from pathlib import Path

from mt5bridge.barfile import write_bars
from scripts.bench.inputs import random_bars
from scripts.bench.live import running, served
from scripts.bench.processes import Cost, cost, ea

USUAL, LARGE = 30_000, 300_000  # bars
_ON_FILES = (
    "features",
    "train --plot tree.svg",
    "backtest",
    "backtest --preset robust",
    "backtest --report report.html",
    "tune --trials 20 --out tuned.yaml",
    "export --mql5 tree.mq5",
    "export --onnx tree.onnx",
)
_SCRIPT = "import time, MetaTrader5 as m\nm.initialize()\nwhile m.symbol_info_tick('EURUSD'):\n    time.sleep(3600)\n"

Line = tuple[str, Cost, Cost, Cost | None]  # the command; its first run and a warm one; ten times the input


def lines(folder: Path, quick: bool) -> Iterator[Line]:
    def measure(usual: str, large: str | None = None, **environment: str) -> tuple[Cost, Cost, Cost | None]:
        def run(command: str, **more: str) -> Cost:
            for made in ("tuned.yaml", "new.yaml"):
                (folder / made).unlink(missing_ok=True)
            return cost(ea(*command.split()), folder, **environment, **more)

        cache = folder / "numba"
        shutil.rmtree(cache, ignore_errors=True)
        first, warm = run(usual, NUMBA_CACHE_DIR=str(cache)), run(usual, NUMBA_CACHE_DIR=str(cache))
        return first, warm, run(large, NUMBA_CACHE_DIR=str(cache)) if large and not quick else None

    for name, count in (("usual", USUAL), ("large", LARGE)):
        write_bars(folder / f"EURUSD_{name}.csv", random_bars(count))
    (folder / "mine.py").write_text(_SCRIPT, encoding="utf-8")
    yield "demo", *measure("demo", "demo --from 2024-03-01")
    for command in (*_ON_FILES, "simulate mine.py"):
        yield command, *measure(f"{command} --bars EURUSD_usual.csv", f"{command} --bars EURUSD_large.csv")
    yield "init", *measure("init --config new.yaml")

    with served(history=LARGE) as server:
        server.terminal.maxbars = 2 * LARGE
        yield "fetch", *measure(f"fetch --count {USUAL}", f"fetch --count {LARGE}", **server.environment())
    with served() as server, running(server, folder, {"poll_seconds": 0.01}):
        for _ in range(100):
            server.step()
            time.sleep(0.03)
        for command in ("doctor", "status", "explain", "report", "pause", "resume", "close-all"):
            yield command, *measure(command, **server.environment())


def print_table(measured: Iterator[Line]) -> None:
    print("| Command | First run | Warm | Memory | Ten times the input | Memory |\n|---|--:|--:|--:|--:|--:|")
    for command, first, warm, large in measured:
        larger = f"{large.seconds:.2f} s | {large.megabytes:,.0f} MB" if large else "| "
        usual = f"{first.seconds:.2f} s | {warm.seconds:.2f} s | {warm.megabytes:,.0f} MB"
        print(f"| `ea {command}` | {usual} | {larger} |", flush=True)
