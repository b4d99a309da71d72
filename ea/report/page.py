"""What a report shows, whether it comes from a backtest or from a journal."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd

from ea.audit.comparison import Audit
from ea.data.market_data import MarketData
from ea.reasons import SIDE_NAMES
from ea.report.rows import OpeningDeal
from ea.research.null import Null
from ea.research.summary import Summary
from ea.research.training import Training
from ea.research.verdict import LEVEL, Verdict
from ea.settings import Settings
from ea.strategy.inputs import Oscillators
from mt5bridge.bars import Bars
from mt5bridge.symbol import Symbol
from mt5bridge.timeframes import stamp

CONTEXT = 40  # bars that are shown before the first decision
BY_LUCK = (
    f"About 1 test in {1 / LEVEL:.0f} passes by luck alone, and more if other settings or dates were tried first. "
    "Confirm it on other bars before trusting it with money."
)


class ChartedMarket(NamedTuple):
    symbol: Symbol
    settings: Settings
    bars: Bars  # those that are shown
    lines: np.ndarray  # bars x (RSI, Stochastic main, Stochastic signal)
    training: Training | None  # the model in force at the end
    model_text: str = ""  # stands in for a model that cannot be fitted again


def oscillators(settings: Settings, data: MarketData) -> np.ndarray:
    """A market's `lines`, which are empty where they are not among the inputs."""
    if not settings.features.oscillators:
        return np.full((len(data), len(Oscillators.names)), np.nan)
    return np.column_stack(Oscillators(settings.features).values(data))


class TradeReasons(NamedTuple):
    inputs: dict[str, float | None]
    path: str
    tree: str  # the text of the one that made the trade


class VerdictSummary(NamedTuple):
    headline: str
    sentence: str
    edge: bool | None  # None if it is not judged
    p_value: float | None = None

    @classmethod
    def of(cls, verdict: Verdict) -> "VerdictSummary":
        headline, _, sentence = str(verdict).partition(": ")
        return cls(headline, sentence, verdict.edge, verdict.p_value)

    def __str__(self) -> str:
        return f"{self.headline}: {self.sentence}"


@dataclass
class Page:
    title: str
    account: str
    currency: str
    deposit: float
    verdict: VerdictSummary
    markets: list[ChartedMarket]
    # As a backtest's, with `p_up` (NaN where no decision is known) and `comment`.
    trades: pd.DataFrame
    explain: Callable[[int], TradeReasons]  # the trade in that row of `trades`
    times: np.ndarray
    equity: np.ndarray
    p_up: np.ndarray  # of the bars whose outcome is known
    outcomes: np.ndarray
    null: Null | None = None
    remarks: list[str] = field(default_factory=list)  # beside the verdict
    notes: list[str] = field(default_factory=list)  # at the foot
    summary: Summary | None = None  # a backtest's
    decisions: pd.DataFrame | None = None  # the journal's
    trees: dict[int, str] = field(default_factory=dict)  # the texts of its models, by their rows
    held: list[OpeningDeal] = field(default_factory=list)  # of the positions that are still open
    audit: Audit | None = None

    @property
    def digits(self) -> int:
        """The decimals of the account's currency."""
        return max((market.symbol.currency_digits for market in self.markets), default=2)

    @property
    def open_positions(self) -> list[str]:
        return [
            f"{d.symbol} {SIDE_NAMES[d.side]} {d.volume:g} at {d.price}, since {stamp(d.time)[:16]}" for d in self.held
        ]

    @property
    def net(self) -> pd.Series:
        t = self.trades
        return (t.profit + t.swap + t.open_commission + t.close_commission).astype(float).round(self.digits)
