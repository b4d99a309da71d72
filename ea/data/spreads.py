"""What a backtest charges for a symbol: the floor under its spreads, and each bar's spread."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ea.data.clock import Clock
from ea.data.rollover import widened
from ea.data.zones import clock_of
from ea.settings import Settings
from ea.settings.schema import CostSettings
from mt5bridge.bars import Bars
from mt5bridge.catalog import is_known, typical_spread, typical_spreads
from mt5bridge.symbol import Symbol

_SAMPLE = 1000  # bars; later ones never change the floor


class Floors(NamedTuple):
    """The least that a symbol's bars pay, in points."""

    first: float = 0.0  # at the first price
    most: float = 0.0  # at the highest
    rollover: float = 0.0  # at the first price, at the rollover
    dip: float = 0.0  # the usual fall in bids there, if paying for it raised the spreads further


def charged(settings: CostSettings, symbol: Symbol, bars: Bars, clock: Clock) -> tuple[Bars, Floors]:
    """The bars with the spread that each pays. A bar records its least spread, often 0, hence the floors."""
    factor = settings.midnight_spread_factor
    if settings.min_spread_points is not None:
        floor = np.broadcast_to(float(settings.min_spread_points), len(bars))
    else:
        # A floor that suited only the first price would be nearly free after a hundredfold rise.
        floor = np.maximum(typical_spreads(symbol, bars.open), typical_spread(symbol, float(bars.close[0])))
        if steady := _steady_spread(symbol, bars[:_SAMPLE]):
            floor = np.minimum(floor, steady)
            factor = 1 if factor == CostSettings().midnight_spread_factor else factor
    spread, dip = widened(bars, clock, floor, factor, symbol.point)
    return replace(bars, spread=spread), Floors(float(floor[0]), float(floor.max()), float(floor[0] * factor), dip)


def charged_on_server(settings: Settings, symbol: Symbol, bars: Bars) -> Bars:
    """The same for bars that a live run saved, which were mended then."""
    return charged(settings.costs, symbol, bars, clock_of(bars, settings.terminal.server_zone))[0]


def _steady_spread(symbol: Symbol, bars: Bars) -> float:
    """The spread that an unknown symbol's bars record night and day, or 0. It is better than any guess of ours."""
    low, middle, high = np.percentile(bars.spread, [2, 50, 98])
    steady = middle / 2 <= low and high <= 2 * middle
    return float(middle) if steady and not is_known(symbol, float(bars.open[0])) else 0.0
