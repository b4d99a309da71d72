"""The model's inputs. Row t holds only what was known when bar t closed."""

import numpy as np

from ea.settings import Settings
from ea.strategy import extras
from ea.strategy.indicators import candles, rsi, rsi_warm_up, shifted, stochastic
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
        self._spans = sorted(set(f.candles))
        self._extras = [extras.vet(indicator, settings.period) for indicator in dict.fromkeys(f.indicators)]
        self._window = settings.model.verb_bars if settings.model.kind == "verb" else 1
        shapes = ["body", *(f"place{span}" for span in self._spans), "stretch"] if self._spans else []
        base = [*_OWN, *shapes, *(name for extra in self._extras for name in extra.names)]
        base = [f"{name}_{base[:i].count(name) + 1}" if name in base[:i] else name for i, name in enumerate(base)]
        self.names = [
            *base,
            *(f"{name}_lag{n}" for n in self._lags for name in base),
            *(f"{name}_change{n}" for n in self._changes for name in base),
        ]
        self._base = len(base)
        own = max(rsi_warm_up(f.rsi_period), f.stochastic.k + f.stochastic.slowing + f.stochastic.d, *self._spans)
        back = max(0, 0, *self._lags, *self._changes) + self._window - 1
        self.warm_up = max([own, *(extra.warm_up for extra in self._extras)]) + back
        # What is left of the first bar after the warm-up is gone, to the last bit, after as many bars again.
        self.lead = max(2 * self.warm_up, settings.trade.atr_period, *(each.lead + back for each in self._extras)) + 2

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
        for values in candles(bars, self._spans) if self._spans else ():
            table[:, column] = values
            column += 1
        np.round(table[:, :column], _OWN_DECIMALS, out=table[:, :column])
        for extra in self._extras:
            table[:, column : column + len(extra.names)] = np.round(extra.values(bars), _EXTRA_DECIMALS)
            column += len(extra.names)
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
        return windows.reshape(len(table), table.shape[1] * self._window)


def labels(bars: Bars) -> np.ndarray:
    """For row t, +1 if bar t + 1 closes above its open, else -1. The last row's is a filler that nothing trains on."""
    return np.append(np.where(bars.close[1:] > bars.open[1:], 1, -1), -1).astype(np.int8)
