"""When the model that is in force at a given bar was due.

It depends on the settings and the calendar alone, so a restart, a backtest and the live run hold the same model.
"""

import numpy as np

from ea.settings.learning import ModelSettings
from ea.settings.values import interval
from mt5bridge.timeframes import DAY, bar_start


def boundaries(model: ModelSettings, times: np.ndarray, anchor: int) -> np.ndarray:
    """For bars that open at `times`, when their model was due. A model that is never retrained was due at `anchor`."""
    seconds, months = interval(model.retrain_every)
    if seconds:
        return bar_start(times, seconds)
    if months:
        month = times.astype("datetime64[s]").astype("datetime64[M]").astype(np.int64)
        return (month - month % months).astype("datetime64[M]").astype("datetime64[s]").astype(np.int64)
    return np.full_like(times, anchor)


def first_tradable(model: ModelSettings, times: np.ndarray, warm_up: int, ahead: int) -> int:
    """The first bar whose model has enough rows, or len(times). A row's label is known `ahead` bars later."""
    earliest = warm_up + model.least_train_bars + ahead
    if earliest >= len(times):
        return len(times)
    due = boundaries(model, times[earliest:], int(times[earliest]))
    return earliest + int(np.searchsorted(due, times[earliest - 1], side="right"))


def begins(model: ModelSettings, times: np.ndarray, anchor: int) -> np.ndarray:
    """The rows at which a new model comes into force.

    One that is never retrained does so at the row `anchor`. A few earlier ones are made up, to calibrate it.
    """
    if model.retrain_every == "never":
        return np.arange(anchor, -1, -_step(model))[::-1]
    due = boundaries(model, times, 0)
    return np.flatnonzero(np.diff(due, prepend=due[0] - 1))


def most_bars(model: ModelSettings, period: int) -> int:
    """The most rows between two of `begins`."""
    seconds, months = interval(model.retrain_every)
    return (seconds + months * 31 * DAY) // period + 1 if seconds or months else _step(model)


def _step(model: ModelSettings) -> int:
    return model.record_bars // 4 + 1
