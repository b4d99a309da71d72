"""What a live run really paid, beside what its backtest assumes."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from ea.audit.run_history import RunHistory, Segment
from ea.data.spreads import charged_on_server
from ea.wording import rounded, short_amount
from mt5bridge.timeframes import MINUTE


class RealCosts(NamedTuple):
    """One cost on one symbol. `real` and `assumed` are means, and above 0 is against us."""

    symbol: str
    cost: str
    unit: str
    samples: int
    real: float
    worst: float
    assumed: float

    def __str__(self) -> str:
        real, worst, assumed = map(short_amount, (self.real, self.worst, self.assumed))
        return f"{real} {self.unit} (worst {worst} of {self.samples:,}), assumed {assumed}"


_UNITS = {"spread": "points", "entry slippage": "points", "stop slippage": "points", "commission": "per lot and deal"}


def real_costs(history: RunHistory) -> list[RealCosts]:
    """Measures each cost on each symbol. One that has not been met yet is left out."""
    measured = [(segment.symbol.name, _samples(history, segment)) for segment in history.segments]
    found = []
    for name in dict(measured):
        for cost, unit in _UNITS.items():
            real, assumed = np.hstack([samples[cost] for symbol, samples in measured if symbol == name])
            if len(real):
                figures = (rounded(float(figure)) for figure in (real.mean(), real.max(), assumed.mean()))
                found.append(RealCosts(name, cost, unit, len(real), *figures))
    return found


def _samples(history: RunHistory, segment: Segment) -> dict[str, np.ndarray]:
    """Returns, for each cost, a row of real values and a row of assumed ones."""
    bars, decisions, point = segment.bars, segment.decisions, segment.symbol.point
    costs, charged = segment.settings.costs, charged_on_server(segment.settings, segment.symbol, bars).spread
    rows = segment.rows_in(segment.closed.time)  # what a backtest charges on a bar is known once it has closed
    spread = ((decisions.ask - decisions.bid) / point)[rows >= 0]

    deals = history.deals[history.deals.position.isin(decisions.position) & (history.deals.side != 0)]
    deals = deals[deals.reason != "reopening"]
    # From the price of the first request, so that what a requote costs is counted.
    first = history.intents[history.intents.decision.isin(decisions.id)].drop_duplicates("decision")
    asked = pd.Series(np.where(first.side > 0, first.ask, first.bid), first.decision)
    opened = deals[deals.kind == "in"]
    quoted = opened.position.map(history.entries().id).map(asked)

    levels = history.intents[(history.intents.kind != "close") & (history.intents.state == "filled")]
    stopped = deals[deals.reason == "stop"]
    level = stopped.position.map(levels.drop_duplicates("position", keep="last").set_index("position").sl)
    # A backtest, too, fills at the opening price of a bar that gaps past the stop, so that much is no slippage.
    within = np.searchsorted(bars.time, stopped.time, side="right") - 1
    opening = bars.open[within] + np.where(stopped.side > 0, charged[within] * point, 0.0)
    level = level.mask((stopped.side * (opening - level) > 0) & (stopped.time < bars.time[within] + MINUTE), opening)
    pairs = {
        "spread": (spread, charged[rows[rows >= 0]]),
        "entry slippage": (opened.side * (opened.price - quoted) / point, costs.slippage_points),
        "stop slippage": (stopped.side * (stopped.price - level) / point, costs.slippage_points),
        "commission": (-deals.commission / deals.volume, costs.commission_per_lot),
    }
    return {
        cost: np.array(np.broadcast_arrays(real.to_numpy(float), assumed)) for cost, (real, assumed) in pairs.items()
    }
