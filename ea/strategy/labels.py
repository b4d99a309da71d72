"""What the model learns. The article's label is `Direction` over one bar."""

from typing import NamedTuple, Protocol

import numpy as np

from ea.data.market_data import MarketData
from ea.settings import Settings
from mt5bridge.bars import Bars


class Label(Protocol):
    """A value for each row t, about the bars after it."""

    @property
    def bars(self) -> int:
        """Row t's value is known at the close of bar t + `bars`. Nothing reads it before then."""

    def values(self, data: MarketData) -> np.ndarray:
        """Above 0 where a buy gains. The last `bars` rows hold fillers."""


def label_of(settings: Settings) -> Label:
    return Direction(settings.label.bars)


class Direction(NamedTuple):
    """+1 if the price rises, else -1."""

    bars: int

    def values(self, data: MarketData) -> np.ndarray:
        return np.where(directions(data.bars, self.bars) > 0, 1, -1).astype(np.int8)


def directions(bars: Bars, ahead: int) -> np.ndarray:
    """For row t, +1 if bar t + `ahead` closes above the open of bar t + 1, else -1; 0 while that is not known."""
    result, known = np.zeros(len(bars), np.int8), max(0, len(bars) - ahead)
    result[:known] = np.where(bars.close[ahead:] > bars.open[1 : known + 1], 1, -1)
    return result
