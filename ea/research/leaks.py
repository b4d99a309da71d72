"""The last guard: a result that is too good for a liquid market is examined for its cause.

The bars were examined when the dataset was built, by tests that must not fault a sound file. These look only behind
an accuracy that needs explaining, so they can be less forgiving.
"""

from statistics import NormalDist

import numpy as np
import pandas as pd

from ea.data.dataset import Instrument
from ea.research.cautions import Cause, Caution
from mt5bridge.bars import Bars

# Shares of single bars called right, which the accuracy's whole interval must exceed. Real pairs allow about 52%.
SUSPECT, BEYOND_BELIEF = 0.55, 0.70
_LATER_BARS = 24
_EXCESS_RECURRENCE = 0.03  # of the bars
_COPIED = 0.1


def too_good(accuracy_low: float, majority: float, horizon: int, limit: float) -> bool:
    """A drift shows more plainly over more bars, so the limit rises with the label's `horizon`."""
    normal = NormalDist()
    return accuracy_low - (majority - 0.5) > normal.cdf(normal.inv_cdf(limit) * horizon**0.5)


def leak_in(instrument: Instrument, bars: Bars, calls: np.ndarray) -> Caution | None:
    """How `bars` give their future away, if they do. `calls` are the directions called for the last of them."""
    tick = instrument.symbol.trade_tick_size or instrument.symbol.point
    for code, share, limit in (
        (Cause.STALE_OPENS, _from_gaps(bars, calls), 0.5),
        (Cause.EXTREMES_RECUR, _recurring_extremes(bars, tick), _EXCESS_RECURRENCE),
        (Cause.BARS_REPEAT, _copied(bars, tick), _COPIED),
    ):
        if share > limit:
            return Caution(code, {"symbol": instrument.symbol.name, "share": round(share, 4)})
    return None


def _from_gaps(bars: Bars, calls: np.ndarray) -> float:
    """The share of what the calls earned from the open that was only the way back to the close before."""
    count = len(calls)
    opened = bars.open[-count:]
    earned = float(calls @ (bars.close[-count:] - opened))
    return min(1.0, float(calls @ (bars.close[-count - 1 : -1] - opened)) / earned) if earned > 0 else 0.0


def _recurring_extremes(bars: Bars, tick: float) -> float:
    """The share of wicks whose tip is just where later bars turn or close, beyond those that miss by a tick."""
    excess = []
    for side, extreme in ((1, bars.high), (-1, bars.low)):
        tips, opens, closes = (np.rint(side * prices / tick) for prices in (extreme, bars.open, bars.close))
        wick, furthest = tips > np.maximum(opens, closes) + 1, np.full(len(tips), -np.inf)
        met = np.zeros((3, len(tips)), bool)
        for later in range(1, min(_LATER_BARS, len(tips) - 1) + 1):
            levels = tips[:-later] + np.array([[0], [-1], [1]])
            fresh = levels > furthest[:-later]
            met[:, :-later] |= fresh & ((tips[later:] == levels) | (closes[later:] == levels))
            furthest[:-later] = np.maximum(furthest[:-later], tips[later:])
        exact, *missed = (met & wick).mean(axis=1)
        excess.append(exact - max(missed))
    return float(max(excess))


def _copied(bars: Bars, tick: float) -> float:
    """The share of bars that, with the two before them, have the very shapes of an earlier three."""
    shapes = np.rint((np.column_stack([bars.high, bars.low, bars.close]) - bars.open[:, None]) / tick)
    threes = np.hstack([shapes[2:], shapes[1:-1], shapes[:-2]])
    return float(np.mean(pd.DataFrame(threes).duplicated().to_numpy() & (shapes[2:, 2] != 0)))
