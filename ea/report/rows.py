"""The rows of a page's data frames, as typed records."""

from typing import NamedTuple, TypeVar

import pandas as pd


class TradeRow(NamedTuple):
    number: int  # from 1
    market: int  # its place in the page's markets, or -1
    symbol: str
    side: int
    volume: float
    open_time: int
    open_price: float
    close_time: int
    close_price: float
    exit: str
    sl: float
    tp: float
    swap: float
    open_commission: float
    close_commission: float
    net: float
    p_up: float  # NaN where no decision is known
    gain: float
    comment: str
    first: int  # the market's bars in which it opened and closed
    last: int


class DecisionRow(NamedTuple):
    time: int
    symbol: str
    signal: int
    p_up: float
    gain: float | None
    state: str
    outcome: str
    inputs: str  # JSON
    path: str
    model: int


class OpeningDeal(NamedTuple):
    time: int
    symbol: str
    side: int
    volume: float
    price: float


Row = TypeVar("Row", TradeRow, DecisionRow, OpeningDeal)


def rows_of(table: pd.DataFrame, kind: type[Row]) -> list[Row]:
    """Takes the columns that `kind` names. An empty table needs none."""
    return [kind._make(row) for row in table[list(kind._fields)].itertuples(index=False)] if len(table) else []
