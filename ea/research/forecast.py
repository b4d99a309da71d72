"""Walk-forward predictions: for each bar, what the model in force said before it opened."""

from typing import NamedTuple

import numpy as np

from ea.data.clock import Clock
from ea.data.dataset import Dataset
from ea.data.market_data import MarketData
from ea.settings import Settings
from ea.strategy.labels import directions
from ea.strategy.pipeline import Pipeline
from mt5bridge.bars import Bars
from mt5bridge.errors import UserError
from mt5bridge.timeframes import stamp


class Forecast(NamedTuple):
    bars: Bars  # in the timeframe that is traded, history included
    first: int  # the first bar that is predicted
    p_up: np.ndarray  # for the bars from `first` on; NaN while there is no model
    gain: np.ndarray | None = None  # likewise: a buy's expected gain, in price
    horizon: int = 1  # how many bars each prediction is about
    clock: Clock = Clock()

    @property
    def times(self) -> np.ndarray:
        return self.bars.time[self.first :]

    @property
    def outcomes(self) -> np.ndarray:
        """The direction that each prediction was about: +1, -1, or 0 where it is not known."""
        return directions(self.bars[self.first - 1 :], self.clock, self.horizon)[:-1]

    def since(self, first: int) -> "Forecast":
        """Without the predictions for the bars before `first`."""
        kept = slice(first - self.first, None)
        return self._replace(first=first, p_up=self.p_up[kept], gain=None if self.gain is None else self.gain[kept])


def start_of(dataset: Dataset, wanted: int | None) -> int:
    """When trading begins: at the first bar from `wanted` on by which every symbol has a model."""
    traded = [each.bars.resample(each.period) for each in dataset.instruments]
    earliest = wanted or 0
    for instrument, bars in zip(dataset.instruments, traded, strict=True):
        settings = dataset.settings_of(instrument)
        pipeline = Pipeline(settings, dataset.market_data(instrument) if settings.strategy else None)
        first, warm_up = pipeline.first_tradable(bars.time), pipeline.features.warm_up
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
    return [forecast(dataset.settings_of(i), dataset.market_data(i), start, jobs) for i in dataset.instruments]


def forecast(settings: Settings, data: MarketData, start: int, jobs: int = -1) -> Forecast:
    first = data.bars.index(start)
    return Forecast(
        data.bars, first, *Pipeline(settings, data).walk(data, first, jobs), settings.label.bars, data.clock
    )
