"""Made-up bars for the benchmark. Nothing was tuned on them."""

import numpy as np

from mt5bridge.bars import Bars
from mt5bridge.timeframes import DAY, HOUR

MONDAY = 1_262_563_200  # 2010-01-04


def random_bars(count: int, period: int = HOUR, seed: int = 2027) -> Bars:
    """A fat-tailed walk with EURUSD's volatility, on weekdays."""
    random = np.random.default_rng(seed)
    week, slot = np.divmod(np.arange(count), 5 * DAY // period)
    step = 0.0008 * (period / HOUR) ** 0.5
    path = np.cumsum(random.standard_t(5, count + 1) * step)
    prices = np.round(1.15 * np.exp(0.25 * np.sin(4 * path)), 5)  # folded, so that long runs stay near 1.15
    opened, close = prices[:-1].copy(), prices[1:].copy()
    high = np.round(np.maximum(opened, close) + random.exponential(step / 2, count), 5)
    low = np.round(np.minimum(opened, close) - random.exponential(step / 2, count), 5)
    volume, spread = random.integers(1, 3000, count) * 1.0, random.integers(0, 20, count) * 1.0
    return Bars(MONDAY + week * 7 * DAY + slot * period, opened, high, low, close, volume, spread, period)
