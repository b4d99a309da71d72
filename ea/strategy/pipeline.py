"""From bars to the model in force: the one path that live trading, the backtest, the audit and export all take."""

from typing import NamedTuple

import numpy as np

from ea.data.market_data import MarketData
from ea.settings import Settings
from ea.strategy import models, schedule
from ea.strategy.features import Features
from ea.strategy.labels import label_of
from ea.strategy.models import Holdout, Model
from model import walk_forward
from mt5bridge.errors import UserError


class Rows(NamedTuple):
    """A row for each bar: what was known at its close, and its label."""

    times: np.ndarray
    inputs: np.ndarray
    labels: np.ndarray


class Pipeline:
    """One symbol's inputs, label and model. What it gives depends on the settings and the bars alone."""

    def __init__(self, settings: Settings) -> None:
        self.features, self.label = Features(settings), label_of(settings)
        self._settings = settings.model

    @property
    def history_bars(self) -> int:
        """How many bars before it is due a model can depend on."""
        return self.features.lead + self._settings.train_bars + self.label.bars

    def rows(self, data: MarketData) -> Rows:
        return Rows(data.bars.time, self.features.inputs(self.features.table(data)), self.label.values(data))

    def due(self, time: int, anchor: int) -> int:
        """When the model for the bar that opens at `time` was due. One that is never retrained was due at `anchor`."""
        return int(schedule.boundaries(self._settings, np.array([time]), anchor)[0])

    def training_rows(self, times: np.ndarray, due: int) -> slice:
        starts, stops = self._training_rows(times, np.array([due]))
        return slice(int(starts[0]), int(max(starts[0], stops[0])))

    def first_tradable(self, times: np.ndarray) -> int:
        """The first bar whose model has enough rows, or len(times)."""
        return schedule.first_tradable(self._settings, times, self.features.warm_up, self.label.bars)

    def fit(self, rows: Rows, due: int) -> Model:
        """The model that comes into force at `due`."""
        training = self.training_rows(rows.times, due)
        return models.fit(self._settings, rows.inputs[training], rows.labels[training])

    def holdout(self, rows: Rows, due: int) -> Holdout:
        """How that model's recipe scores on the newer of its rows."""
        training = self.training_rows(rows.times, due)
        return models.holdout(self._settings, rows.inputs[training], rows.labels[training], self.label.bars)

    def walk(self, data: MarketData, first: int, anchor: int, jobs: int = -1) -> np.ndarray:
        """For each bar from `first` on, the chance of a rise that the model in force gave; NaN while there is none."""
        rows = self.rows(data)
        due = schedule.boundaries(self._settings, rows.times[first:], anchor)
        begins = np.flatnonzero(np.diff(due, prepend=due[0] - 1))
        starts, stops = self._training_rows(rows.times, due[begins])

        # As in live trading, a window of one class is refused and the model before it stays in force.
        ups = np.append(0, np.cumsum(rows.labels > 0))
        count = ups[stops] - ups[starts]
        usable = (count > 0) & (count < stops - starts)
        if not usable.any():
            raise UserError("Every training window holds bars of one direction only, and a model needs both.")
        predicted = first - 1 + begins[usable]  # the row before a bar predicts it
        windows = np.column_stack([starts[usable], stops[usable], predicted, np.append(predicted[1:], len(data) - 1)])
        shares = walk_forward(models.estimator(self._settings), rows.inputs, rows.labels, windows, n_jobs=jobs)
        return shares[first - 1 : -1, -1].copy()

    def _training_rows(self, times: np.ndarray, due: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The starts and stops of the rows to train on: the newest whose label was known when the model was due."""
        stops = np.searchsorted(times, due) - self.label.bars
        return np.maximum(self.features.warm_up, stops - self._settings.train_bars), stops
