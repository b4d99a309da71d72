"""Every command, as a whole process: the first run after installing, and warm, on small and large inputs."""

import shutil
import time
from collections.abc import Iterator
from pathlib import Path

from mt5bridge.barfile import write_bars
from scripts.bench.inputs import random_bars
from scripts.bench.live import running, served
from scripts.bench.processes import Cost, cost, ea, python

USUAL, LARGE = 30_000, 300_000  # bars
_ON_FILES = (
    "features",
    "train --plot tree.svg",
    "backtest",
    "backtest --preset robust",
    "backtest --preset selective",
    "backtest --config idea.yaml",
    "backtest --report report.html",
    "scan --timeframes H1,H4",
    "tune --trials 20 --out tuned.yaml",
    "challenge --config firm.yaml",
    "export --mql5 tree.mq5",
    "export --preset selective --mql5 forest.mq5",
    "export --replay --mql5 replay.mq5",
    "export --onnx tree.onnx",
)
_CALLS = ("read_bars(bars)", "train(bars)", "backtest(bars)", "tune(bars, trials=20)", "scan(bars)")
_CALLING = "import sys, ea, pandas; bars = pandas.read_csv(sys.argv[1]); print(ea.{})"
_FIRM = "risk: {initial_balance: 10000, daily_loss_percent: 5, max_loss_percent: 10, profit_target_percent: 10}"
_SCRIPT = "import time, MetaTrader5 as m\nm.initialize()\nwhile m.symbol_info_tick('EURUSD'):\n    time.sleep(3600)\n"

Line = tuple[str, Cost, Cost, Cost | None]  # the command; its first run and a warm one; ten times the input


def lines(folder: Path, quick: bool) -> Iterator[Line]:
    def measure(usual: list[str], large: list[str] | None, **environment: str) -> tuple[Cost, Cost, Cost | None]:
        def run(command: list[str], **more: str) -> Cost:
            for made in ("tuned.yaml", "scan.yaml", "new.yaml"):
                (folder / made).unlink(missing_ok=True)
            return cost(command, folder, **environment, **more)

        cache = folder / "numba"
        shutil.rmtree(cache, ignore_errors=True)
        first, warm = run(usual, NUMBA_CACHE_DIR=str(cache)), run(usual, NUMBA_CACHE_DIR=str(cache))
        return first, warm, run(large, NUMBA_CACHE_DIR=str(cache)) if large and not quick else None

    def command(words: str, usual: str = "", large: str = "", **environment: str) -> Line:
        larger = ea(*words.split(), *large.split()) if large else None
        return f"ea {words}", *measure(ea(*words.split(), *usual.split()), larger, **environment)

    for name, count in (("usual", USUAL), ("large", LARGE)):
        write_bars(folder / f"EURUSD_{name}.csv", random_bars(count))
    for name, text in (("mine.py", _SCRIPT), ("firm.yaml", _FIRM), ("idea.yaml", "strategy: strategy.py")):
        (folder / name).write_text(text, encoding="utf-8")
    shutil.copy(Path(__file__).parents[2] / "examples" / "filtered_rule.py", folder / "strategy.py")
    yield command("demo", large="--from 2024-03-01")
    for words in (*_ON_FILES, "simulate mine.py"):
        yield command(words, "--bars EURUSD_usual.csv", "--bars EURUSD_large.csv")
    for call in _CALLS:
        usual, large = (python("-c", _CALLING.format(call), f"EURUSD_{name}.csv") for name in ("usual", "large"))
        yield f"ea.{call}", *measure(usual, large)
    yield command("init --config new.yaml")

    with served(history=LARGE) as server:
        server.terminal.maxbars = 2 * LARGE
        yield command("fetch", f"--count {USUAL}", f"--count {LARGE}", **server.environment())
    with served() as server, running(server, folder, {"poll_seconds": 0.01}):
        for _ in range(100):
            server.step()
            time.sleep(0.03)
        for words in ("doctor", "status", "explain", "report", "pause", "resume", "close-all"):
            yield command(words, **server.environment())


def print_table(measured: Iterator[Line]) -> None:
    print("| Command | First run | Warm | Memory | Ten times the input | Memory |\n|---|--:|--:|--:|--:|--:|")
    for command, first, warm, large in measured:
        larger = f"{large.seconds:.2f} s | {large.megabytes:,.0f} MB" if large else "| "
        usual = f"{first.seconds:.2f} s | {warm.seconds:.2f} s | {warm.megabytes:,.0f} MB"
        print(f"| `{command}` | {usual} | {larger} |", flush=True)
