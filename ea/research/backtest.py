"""The walk-forward backtest, from a dataset to its verdict."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from ea.data.dataset import Dataset
from ea.research.cautions import concentration
from ea.research.forecast import Forecast, forecasts, start_of
from ea.research.null import NULL_RUNS, Null, null_runs, unseen
from ea.research.outcome import ReplayResult
from ea.research.replay import Replay
from ea.research.summary import Summary, summarise
from ea.research.verdict import Verdict, judge


@dataclass(frozen=True)
class Backtest:
    forecasts: list[Forecast]
    replay: Replay
    outcome: ReplayResult
    times: np.ndarray  # of the equity
    null: Null
    verdict: Verdict

    @property
    def dataset(self) -> Dataset:
        return self.replay.dataset

    @property
    def trades(self) -> pd.DataFrame:
        """`market` numbers the instrument, and `bar` the row of its forecast."""
        return self.outcome.trades

    @property
    def equity(self) -> np.ndarray:
        return self.outcome.equity

    @cached_property
    def summary(self) -> Summary:
        return summarise(self.replay, self.outcome, self.times, self.verdict)

    def signals(self) -> pd.DataFrame:
        parts = [
            pd.DataFrame({"time": f.times, "signal": sides, "p_up": f.p_up, "symbol": each.symbol.name})
            for each, f, sides in zip(self.dataset.instruments, self.forecasts, self.replay.sides, strict=True)
        ]
        return pd.concat(parts).sort_values("time", kind="stable")


def backtest(dataset: Dataset, start: int | None = None, runs: int = NULL_RUNS, jobs: int = -1) -> Backtest:
    """Trades from `start`, or from as soon after it as there is enough history, to the end of the bars."""
    predicted = forecasts(dataset, start_of(dataset, start), jobs)
    replay = Replay(dataset, predicted)
    outcome, null = replay.run(), null_runs(replay, runs)
    trades, steps, settings = outcome.trades, replay.steps, dataset.settings
    verdict = judge(dataset, predicted, len(trades), float(outcome.equity[-1]), null)
    judged = trades[unseen(settings, trades.open_time.to_numpy())]
    rests_on = concentration(judged, steps[unseen(settings, steps)], dataset.digits)
    times = np.append(steps, steps[-1] + dataset.instruments[0].bars.period - 1)
    return Backtest(predicted, replay, outcome, times, null, replace(verdict, cautions=(*verdict.cautions, *rests_on)))
