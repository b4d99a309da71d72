"""Walk-forward predictions: for each bar, what the model in force said before it opened."""

from typing import NamedTuple

import numpy as np

from ea.data.dataset import Dataset
from ea.settings import Settings
from ea.strategy import schedule
from ea.strategy.features import Features, labels
from ea.strategy.models import estimator
from model import walk_forward
from mt5bridge.bars import Bars
from mt5bridge.errors import UserError
from mt5bridge.timeframes import stamp


class Forecast(NamedTuple):
    bars: Bars  # in the timeframe that is traded, history included
    first: int  # the first bar that is predicted
    p_up: np.ndarray  # for the bars from `first` on; NaN while there is no model

    @property
    def times(self) -> np.ndarray:
        return self.bars.time[self.first :]

    @property
    def outcomes(self) -> np.ndarray:
        return labels(self.bars[self.first - 1 :])[:-1]


def start_of(dataset: Dataset, wanted: int | None) -> int:
    """When trading begins: at the first bar from `wanted` on by which every symbol has a model."""
    traded = [each.bars.resample(each.period) for each in dataset.instruments]
    earliest = wanted or 0
    for instrument, bars in zip(dataset.instruments, traded, strict=True):
        settings = dataset.settings_of(instrument)
        warm_up = Features(settings).warm_up
        first = schedule.first_tradable(settings.model, bars.time, warm_up)
        if first == len(bars):
            raise UserError(
                f"Too few bars: {instrument.symbol.name} has {len(bars):,} {settings.timeframe} bars. It needs "
                f"{warm_up:,} to warm up and {settings.model.least_train_bars:,} to train on, then a retraining "
                f"boundary ({settings.model.retrain_every}) and some bars to trade. Give more history, or lower "
                "model.train_bars or model.retrain_every."
            )
        earliest = max(earliest, int(bars.time[first]))
    for instrument, bars in zip(dataset.instruments, traded, strict=True):
        if bars.time[-1] < earliest:
            raise UserError(
                f"{instrument.symbol.name} has no bars to trade from {stamp(earliest)} on: its last opens at "
                f"{stamp(bars.time[-1])}. Check --from and --to."
            )
    return min(int(bars.time[bars.index(earliest)]) for bars in traded)


def forecasts(dataset: Dataset, start: int, jobs: int = -1) -> list[Forecast]:
    return [forecast(dataset.settings_of(i), i.bars.resample(i.period), start, jobs) for i in dataset.instruments]


def forecast(settings: Settings, bars: Bars, start: int, jobs: int = -1) -> Forecast:
    features, first = Features(settings), bars.index(start)
    inputs, outcomes = features.inputs(features.table(bars)), labels(bars)
    anchor = int(bars.time[bars.index(start + 1) - 1])  # the bar that is forming when the advisor starts
    due = schedule.boundaries(settings.model, bars.time[first:], anchor)
    begins = np.flatnonzero(np.diff(due, prepend=due[0] - 1))
    starts, stops = schedule.training_rows(settings.model, bars.time, due[begins], features.warm_up)

    # As in live trading, a window of one class is refused and the model before it stays in force.
    ups = np.append(0, np.cumsum(outcomes > 0))
    count = ups[stops] - ups[starts]
    usable = (count > 0) & (count < stops - starts)
    if not usable.any():
        raise UserError("Every training window holds bars of one direction only, and a model needs both.")
    rows = first - 1 + begins[usable]  # the row before a bar predicts it
    windows = np.column_stack([starts[usable], stops[usable], rows, np.append(rows[1:], len(bars) - 1)])
    shares = walk_forward(estimator(settings.model), inputs, outcomes, windows, n_jobs=jobs)
    return Forecast(bars, first, shares[first - 1 : -1, -1].copy())
