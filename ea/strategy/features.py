"""The model's inputs. Row t holds only what was known when bar t closed."""

import numpy as np

from ea.settings import Settings
from ea.strategy import extras
from ea.strategy.indicators import rsi, rsi_warm_up, shifted, stochastic
from mt5bridge.bars import Bars
from mt5bridge.errors import UserError

MAX_VALUES = 500_000_000  # rows times inputs: 4 GB
_OWN = ("rsi", "stoch_main", "stoch_signal")
# Rounding removes float noise, which would otherwise break ties differently in live trading and in the backtest.
# The extras keep more decimals because some are in the units of the price.
_OWN_DECIMALS, _EXTRA_DECIMALS = 6, 9


class Features:
    def __init__(self, settings: Settings) -> None:
        self._settings = f = settings.features
        self._lags, self._changes = sorted(set(f.lags)), sorted(set(f.changes))
        self._extras = {indicator: extras.vet(indicator) for indicator in f.indicators}
        self._window = settings.model.verb_bars if settings.model.kind == "verb" else 1
        base = [*_OWN, *(name for names, _ in self._extras.values() for name in names)]
        base = [f"{name}_{base[:i].count(name) + 1}" if name in base[:i] else name for i, name in enumerate(base)]
        self.names = [
            *base,
            *(f"{name}_lag{n}" for n in self._lags for name in base),
            *(f"{name}_change{n}" for n in self._changes for name in base),
        ]
        self._base = len(base)
        own = rsi_warm_up(f.rsi_period), f.stochastic.k + f.stochastic.slowing + f.stochastic.d
        slowest = max(*own, *(warm_up for _, warm_up in self._extras.values()))
        self.warm_up = slowest + max(0, 0, *self._lags, *self._changes) + self._window - 1
        # What is left of the first bar after the warm-up is gone, to the last bit, after as many bars again.
        self.lead = max(2 * self.warm_up, settings.trade.atr_period) + 2

    def table(self, bars: Bars) -> np.ndarray:
        """A column for each of `names`, NaN while it warms up."""
        if len(bars) * len(self.names) * self._window > MAX_VALUES:
            raise UserError(
                f"{len(bars):,} bars of {len(self.names) * self._window} inputs are over the limit of "
                f"{MAX_VALUES:,} values. Use fewer bars, indicators, lags or changes."
            )
        f, width = self._settings, self._base
        table = np.empty((len(bars), len(self.names)))
        table[:, 0] = rsi(bars.close, f.rsi_period)
        table[:, 1], table[:, 2] = stochastic(bars, f.stochastic.k, f.stochastic.d, f.stochastic.slowing)
        column = len(_OWN)
        np.round(table[:, :column], _OWN_DECIMALS, out=table[:, :column])
        for indicator, (names, warm_up) in self._extras.items():
            block = table[:, column : column + len(names)]
            block[:warm_up] = np.nan
            if len(bars) > warm_up:
                values = extras.compute(indicator, bars).to_numpy()
                block[warm_up:] = np.round(values[warm_up:], _EXTRA_DECIMALS) if values.size else np.nan
            column += len(names)
        base = table[:, :width]
        for n in self._lags:
            table[:, column : column + width] = shifted(base, n)
            column += width
        for n in self._changes:
            table[:, column : column + width] = np.round(base - shifted(base, n), _EXTRA_DECIMALS)
            column += width
        return table

    def inputs(self, table: np.ndarray) -> np.ndarray:
        """What the model is given: the table itself or, for a verb tree, each column's last few values."""
        if self._window == 1:
            return table
        windows = np.stack([shifted(table, back) for back in reversed(range(self._window))], axis=2)
        return windows.reshape(len(table), -1)


def labels(bars: Bars) -> np.ndarray:
    """For row t, +1 if bar t + 1 closes above its open, else -1. The last row's is a filler that nothing trains on."""
    return np.append(np.where(bars.close[1:] > bars.open[1:], 1, -1), -1).astype(np.int8)
