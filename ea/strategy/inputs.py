"""The kinds of input. The article's are `Oscillators`."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from ea.data.market_data import MarketData
from ea.settings.learning import FeatureSettings
from ea.strategy.indicators import candles, rsi, rsi_warm_up, stochastic

# Rounding removes float noise, which would otherwise break ties differently in live trading and in the backtest.
DECIMALS = 6


class Input(Protocol):
    """Some of the model's columns. Row t holds only what was known when bar t closed."""

    @property
    def names(self) -> Sequence[str]: ...

    @property
    def warm_up(self) -> int:
        """How many rows at the start have no sound value."""

    @property
    def lead(self) -> int:
        """Any stretch of this many bars ends on the same value as the whole history, to the last bit."""

    def values(self, data: MarketData) -> Sequence[np.ndarray]:
        """A column for each name."""


class Oscillators:
    """RSI, and the Stochastic main and signal lines."""

    names = ("rsi", "stoch_main", "stoch_signal")

    def __init__(self, settings: FeatureSettings) -> None:
        self._period, self._stochastic = settings.rsi_period, settings.stochastic
        self.warm_up = max(
            rsi_warm_up(self._period), self._stochastic.k + self._stochastic.slowing + self._stochastic.d
        )
        self.lead = 2 * self.warm_up  # what is left of the first bar after the warm-up is gone after as many again

    def values(self, data: MarketData) -> list[np.ndarray]:
        s = self._stochastic
        return _rounded([rsi(data.bars.close, self._period), *stochastic(data.bars, s.k, s.d, s.slowing)])


class Candles:
    """The last bar's body, the close's place in the range of each span of bars, and the mean of them all."""

    def __init__(self, spans: Sequence[int]) -> None:
        self._spans = sorted(set(spans))
        self.names = ("body", *(f"place{span}" for span in self._spans), "stretch")
        self.warm_up = self.lead = max(spans)

    def values(self, data: MarketData) -> list[np.ndarray]:
        return _rounded(candles(data.bars, self._spans))


def _rounded(columns: Sequence[np.ndarray]) -> list[np.ndarray]:
    return [np.round(column, DECIMALS) for column in columns]
