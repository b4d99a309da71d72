"""What a user's strategy file costs beyond its own code: examples/own_inputs.py, ten pandas columns and LightGBM."""

import runpy
import statistics
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

import ea
from ea.data.market_data import MarketData, frame_of
from ea.settings import load_settings
from ea.strategy import schedule
from ea.strategy.pipeline import Pipeline
from mt5bridge.symbol import Symbol
from mt5bridge.timeframes import DAY
from scripts.bench.inputs import random_bars
from scripts.bench.live import NAN, bar_to_order, running, served
from scripts.bench.measure import Row

EXAMPLE = Path(__file__).parents[2] / "examples" / "own_inputs.yaml"
BARS = 57_600


def rows(folder: Path, quick: bool) -> Iterator[Row]:
    yield from research_rows(time.perf_counter)
    # The stops are so near that every bar ends flat, so each new bar brings an order.
    brisk = {"stop_loss_points": 1, "take_profit_points": 1, "min_gain": 0}
    settings = load_settings(EXAMPLE).model_dump(mode="json", exclude_unset=True, exclude={"state_dir"})
    settings |= {"strategy": str(EXAMPLE.with_suffix(".py")), "poll_seconds": 0.01, "trade": brisk}
    with served(history=20_010) as server, running(server, folder, settings):
        delays = [delay for _ in range(20 if quick else 60) if (delay := bar_to_order(server))]
    yield Row("New bar to `order_send`, ten columns of pandas, median", statistics.median(delays), "", NAN, "s")


def research_rows(clock: Callable[[], float]) -> Iterator[Row]:
    """Each run has other bars, since a vetting is remembered."""
    settings, theirs = load_settings(EXAMPLE), runpy.run_path(str(EXAMPLE.with_suffix(".py")))

    def timed(job: Callable[[MarketData], object], seed: int) -> float:
        data = MarketData(Symbol("EURUSD"), random_bars(BARS, seed=seed))
        began = clock()
        job(data)
        return clock() - began

    def alone(data: MarketData) -> None:
        days = frame_of(data.known(period=DAY), data.bars.time)
        X = theirs["features"](frame_of(data.bars), lambda timeframe: days).to_numpy()
        y, count = np.roll(data.bars.close, -4) - data.bars.close, settings.model.train_bars
        begins = [row for row in schedule.begins(settings.model, data.bars.time, 0) if row > count]
        for begin, end in zip(begins, [*begins[1:], BARS], strict=True):
            theirs["model"]().fit(X[begin - count : begin], y[begin - count : begin]).predict(X[begin:end])

    jobs = alone, lambda data: ea.backtest(frame_of(data.bars), settings).summary, lambda data: Pipeline(settings, data)
    own, whole, vetting = (min(timed(job, 3 * n + seed) for seed in range(3)) for n, job in enumerate(jobs))
    job = f"Backtest of {BARS:,} bars, vetting included"
    yield Row(job, whole, "its functions and fits alone", own, "s")
    yield Row("Vetting alone", vetting, "", NAN, "s")
