"""The backtest beside vectorbt, and reading bars beside pandas."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from ea.data.dataset import Dataset, Instrument
from ea.research.forecast import Forecast
from ea.research.replay import Replay
from ea.settings import settings_from
from mt5bridge.barfile import read_bars, write_bars
from mt5bridge.bars import Bars
from mt5bridge.symbol import Symbol
from mt5bridge.timeframes import HOUR, MINUTE
from scripts.bench import peer
from scripts.bench.inputs import random_bars
from scripts.bench.measure import Row, seconds
from scripts.bench.processes import cost, ea, python, quickest

ENGINES = ("numba", "rust")
NAN = float("nan")
_PAIRS = ("EURUSD", "GBPUSD", "AUDUSD", "NZDUSD", "USDCAD", "USDCHF", "EURGBP", "EURCHF", "AUDCAD", "AUDNZD")


def rows(folder: Path, quick: bool) -> Iterator[Row]:
    for count in (3000, 30_000) if quick else (3000, 30_000, 300_000, 3_000_000):
        yield from (_loop(count, on_opposite) for on_opposite in ("hold", "reverse"))

    file = folder / "EURUSD_H1.csv"
    write_bars(file, random_bars(31_000))
    ours, theirs = ea("backtest", "--bars", file), {e: python(peer.__file__, file, e) for e in ENGINES}
    times = {engine: quickest(command, folder) for engine, command in theirs.items()}
    engine = min(times, key=times.__getitem__)
    job = "`ea backtest`: five years of H1, daily retraining, verdict"
    yield Row(job, quickest(ours, folder, 5), f"scikit-learn + vectorbt ({engine})", times[engine], "s")
    yield _reading(file, "31,000 bars")

    if not quick:
        yield from _long_jobs(folder)
    for count in () if quick else (500_000, 5_000_000):
        file = folder / "EURUSD_M1.csv"
        write_bars(file, random_bars(count, MINUTE))
        spent, job = cost(ea("backtest", "--bars", file), folder), f"`ea backtest`: {count:,} M1 bars"
        yield Row(job, spent.seconds, "", NAN, "s")
        yield Row(f"{job}, peak memory", spent.megabytes, "", NAN, "MB")
        yield _reading(file, f"{count:,} bars")


def _long_jobs(folder: Path) -> Iterator[Row]:
    files = [folder / f"{name}_H1.csv" for name in _PAIRS]
    for seed, file in enumerate(files):
        write_bars(file, random_bars(57_600, seed=seed))
    for options in ((), ("--preset", "robust"), ("--preset", "selective")):
        command = ea("backtest", *options, *(word for file in files for word in ("--bars", file)))
        job = f"`{' '.join(('ea backtest', *options))}`: ten symbols of 57,600 H1 bars on one account"
        yield Row(job, quickest(command, folder, 2), "", NAN, "s")
    searches = (ea("tune", "--trials", 200, "--bars", files[0], "--out", f"{turn}.yaml") for turn in range(2))
    yield Row("`ea tune`: 200 trials on one of them", min(quickest(each, folder, 1) for each in searches), "", NAN, "s")


def _loop(count: int, on_opposite: str) -> Row:
    """Both trade the same signals with stops and targets, and give the equity at every bar."""
    bars = random_bars(count + 1, HOUR if count < 10**6 else MINUTE)
    p_up = np.where(np.cumsum(np.random.default_rng(1).random(count) < 0.3) % 2, 0.6, 0.4)
    settings = settings_from({"trade": {"on_opposite": on_opposite}, "account": {"deposit": 10**6}})
    dataset = Dataset.of(settings, [Instrument(Symbol("EURUSD"), bars, bars.period)], "USD", False)
    replay = Replay(dataset, [Forecast(bars, 1, p_up)])
    frame = _frame(bars[1:])

    def theirs(engine: str) -> None:
        peer.portfolio(frame, replay.sides[0], engine, on_opposite).value()

    jobs: dict[str, Callable[[], object]] = {"ours": replay.trade, **{name: partial(theirs, name) for name in ENGINES}}
    times = {}
    for name, job in jobs.items():
        job()
        times[name] = seconds(job, 0.5)
    engine = min(ENGINES, key=times.__getitem__)
    return Row(
        f"Backtest loop: {count:,} bars, {on_opposite}",
        times["ours"],
        f"vectorbt ({engine})",
        times[engine],
        "s",
    )


def _frame(bars: Bars) -> pd.DataFrame:
    prices = {name: getattr(bars, name) for name in ("open", "high", "low", "close")}
    return pd.DataFrame(prices, index=pd.to_datetime(bars.time, unit="s"))


def _reading(file: Path, size: str) -> Row:
    ours, theirs = (seconds(partial(read, file), 1.0) for read in (read_bars, pd.read_csv))
    return Row(f"Read a bar file: {size}", ours, "pandas.read_csv", theirs, "s")
