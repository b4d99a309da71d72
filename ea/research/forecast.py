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

WITHHELD = ("confidence", "input_lacking", "no_signal", "declined")  # the first is for a bar that has a prediction


class Forecast(NamedTuple):
    bars: Bars  # in the timeframe that is traded, history included
    first: int  # the first bar that is predicted
    p_up: np.ndarray  # for the bars from `first` on; NaN while there is no model
    gain: np.ndarray | None = None  # likewise: a buy's expected gain, in price
    horizon: int = 1  # how many bars each prediction is about
    clock: Clock = Clock()
    withheld: np.ndarray | None = None  # likewise: why a bar has no prediction, as a place in WITHHELD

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
        gain, withheld = (None if each is None else each[kept] for each in (self.gain, self.withheld))
        return self._replace(first=first, p_up=self.p_up[kept], gain=gain, withheld=withheld)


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
    first, pipeline = data.bars.index(start), Pipeline(settings, data)
    p_up, gain = pipeline.walk(data, first, jobs)
    withheld = _withheld(pipeline, data, first, p_up)
    return Forecast(data.bars, first, p_up, gain, settings.label.bars, data.clock, withheld)


def _withheld(pipeline: Pipeline, data: MarketData, first: int, p_up: np.ndarray) -> np.ndarray | None:
    signal, rows = pipeline.features.own.signal, slice(first - 1, -1)
    if not (signal or data.others):
        return None
    causes = [data.late()[rows], *([signal.values(data)[0][rows] == 0, np.isnan(p_up)] if signal else [])]
    return np.select(causes, range(1, len(causes) + 1), 0)
