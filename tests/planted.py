"""Made-up markets with an edge that is known."""

from dataclasses import replace

import numpy as np

from ea.data.dataset import Dataset, Instrument
from mt5bridge.symbol import Symbol
from mt5bridge.timeframes import HOUR
from tests.markets import EURUSD, walk

GBPUSD = Symbol("GBPUSD", currency_base="GBP", currency_margin="GBP")


def drifting(bars, points):
    """`bars`, with each bar's move larger by its entry in `points`."""
    after = np.cumsum(points) * 1e-5
    opened, close = (bars.open + after - points * 1e-5).round(5), (bars.close + after).round(5)
    high = np.maximum(opened, close) + bars.high - np.maximum(bars.open, bars.close)
    low = np.minimum(opened, close) + bars.low - np.minimum(bars.open, bars.close)
    return replace(bars, open=opened, high=high.round(5), low=low.round(5), close=close)


def led(count, share, seed=0):
    """A follower and its leader: each of the follower's bars repeats `share` of the leader's bar before."""
    leader = walk(count, seed + 1000, price=1.3)
    return drifting(walk(count, seed), share * np.append(0, (leader.close - leader.open)[:-1]) * 1e5), leader


def with_input(settings, traded, leader):
    inputs = [Instrument(GBPUSD, leader, HOUR)]
    return Dataset.of(settings, [Instrument(EURUSD, traded, HOUR)], "USD", True, inputs=inputs)


def blended(shared, own, correlation):
    """A walk whose moves have this correlation with those of any other blend of `shared`."""
    weights = correlation**0.5, (1 - correlation) ** 0.5
    opened, close = (
        (1.1 * (getattr(shared, name) / 1.1) ** weights[0] * (getattr(own, name) / 1.1) ** weights[1]).round(5)
        for name in ("open", "close")
    )
    wicks = shared if correlation > 0.5 else own
    high = np.maximum(opened, close) + wicks.high - np.maximum(wicks.open, wicks.close)
    low = np.minimum(opened, close) + wicks.low - np.minimum(wicks.open, wicks.close)
    return replace(own, open=opened, high=high.round(5), low=low.round(5), close=close)
