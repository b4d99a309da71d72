"""Random walks with the flaws of real bars. None of them has an edge."""

from dataclasses import replace

import numpy as np
import pandas as pd

from mt5bridge.bars import Bars
from mt5bridge.timeframes import DAY, HOUR

SERVER = "America/New_York+7"
CLOCKS = (SERVER, "UTC", "Europe/Athens")


def first_bar_spans(bars, period=DAY, columns=("high", "low", "volume"), rows=slice(None)):
    """Within `rows`, the first bar of each `period` has the whole period's `columns`."""
    whole, first = bars.resample(period), bars.first_rows(period)
    chosen = np.isin(first, np.arange(len(bars))[rows])
    changed = {name: getattr(bars, name).copy() for name in columns}
    for name, column in changed.items():
        column[first[chosen]] = getattr(whole, name)[chosen]
    return replace(bars, **changed)


def on_clock(bars, zone):
    """Bars on the usual server's clock, stamped on that of `zone` instead."""
    if zone == SERVER:
        return bars
    there = pd.to_datetime(bars.time - 7 * HOUR, unit="s").tz_localize("America/New_York").tz_convert(zone)
    return replace(bars, time=there.tz_localize(None).to_numpy("datetime64[s]").astype(np.int64))


def widening(bars, dip=50, zone=SERVER, point=1e-5, varies=0.0):
    """Bids fall `dip` points in the hour before each rollover, and recover over the next two. No spread is recorded.

    `varies` is the standard deviation of the logarithm of each night's dip.
    """
    night = (bars.time + 12 * HOUR) // DAY
    sizes = np.random.default_rng(0).lognormal(-(varies**2) / 2, varies, night[-1] - night[0] + 1)[night - night[0]]

    def depth(time):
        return np.round(dip * sizes * np.interp(time % DAY / HOUR, [0, 2, 23, 24], [1, 0, 0, 1])) * point

    early, late = depth(bars.time), depth(bars.time + bars.period)
    opened, close = bars.open - early, bars.close - late
    high = np.maximum(bars.high - (early + late) / 2, np.maximum(opened, close))
    low = np.minimum(bars.low - (early + late) / 2, np.minimum(opened, close))
    prices = (np.round(column, round(-np.log10(point))) for column in (opened, high, low, close))
    return on_clock(Bars(bars.time, *prices, bars.volume, np.zeros(len(bars)), bars.period), zone)


def fine_walk(days, seed=0, period=HOUR, flaw=lambda bars: bars):
    """A walk whose highs and lows are those of a real path, so that no stop or target profits on it."""
    step, random = 60, np.random.default_rng(seed)
    time = 1_704_067_200 + step * np.arange(days * DAY // step)
    time = time[(time - time[0]) // DAY % 7 < 5]
    path = np.round(1.1 + np.cumsum(random.normal(0, 0.001 * (step / HOUR) ** 0.5, len(time) + 1)), 5)
    opened, close, ones = path[:-1], path[1:], np.ones(len(time))
    minutes = Bars(time, opened, np.maximum(opened, close), np.minimum(opened, close), close, ones, 0 * ones, step)
    return flaw(minutes).resample(period)


def heikin_ashi(bars):
    close = (bars.open + bars.high + bars.low + bars.close) / 4
    opened = pd.Series(np.append(bars.open[0], close[:-1])).ewm(alpha=0.5, adjust=False).mean().to_numpy()
    return replace(bars, open=opened, high=np.maximum(bars.high, opened), low=np.minimum(bars.low, opened), close=close)


def smoothed(bars, count=3):
    columns = {name: pd.Series(getattr(bars, name)) for name in ("open", "high", "low", "close")}
    return replace(bars, **{name: c.rolling(count, 1).mean().to_numpy(copy=True) for name, c in columns.items()})


def overlapping(bars, with_close=False):
    """Each bar's range, and perhaps its close, takes in the next bar."""
    own, later = bars[:-1], bars[1:]
    high, low = np.maximum(own.high, later.high), np.minimum(own.low, later.low)
    return replace(own, high=high, low=low, close=later.close if with_close else own.close)


def interpolated(bars, *gaps):
    """The bars in each slice of `gaps` were missing, and have been filled with straight lines."""
    table = pd.DataFrame({name: getattr(bars, name) for name in ("open", "high", "low", "close")})
    for gap in gaps:
        table.iloc[gap] = np.nan
    return replace(bars, **{name: column.to_numpy(copy=True) for name, column in table.interpolate().round(5).items()})


def joined(*parts):
    """The bars end to end, passing for the shortest timeframe among them."""
    names = "time", "open", "high", "low", "close", "volume", "spread"
    return Bars(*(np.concatenate([getattr(p, name) for p in parts]) for name in names), min(p.period for p in parts))
