"""A journal's closed positions, in the form of a backtest's trades."""

from collections.abc import Sequence
from itertools import groupby
from typing import TYPE_CHECKING, NamedTuple

from ea.journal.reader import JournalReader
from ea.journal.records import exit_of
from mt5bridge.records import Deal

if TYPE_CHECKING:
    import pandas as pd


class ClosedTrade(NamedTuple):
    """A position that was opened or closed in parts shows mean prices."""

    position: int
    symbol: str
    side: int
    volume: float
    open_time: int
    open_price: float
    close_time: int
    close_price: float
    exit: str
    open_commission: float
    close_commission: float
    swap: float
    profit: float

    @property
    def net(self) -> float:
        return round(self.profit + self.swap + self.open_commission + self.close_commission, 8)


_ALL = "SELECT id FROM positions WHERE state = 'closed'"
_NEWEST = """
    SELECT DISTINCT position FROM deals INDEXED BY deals_by_time CROSS JOIN positions ON positions.id = position
    WHERE time >= ? AND deals.symbol IN ({}) AND state = 'closed' AND side AND kind != 'in' ORDER BY time DESC LIMIT ?
"""


def closed_trades(journal: JournalReader) -> "pd.DataFrame":
    """Lists all the closed positions, in the order in which they opened."""
    import pandas as pd

    types = {name: object if kind is str else kind for name, kind in ClosedTrade.__annotations__.items()}
    table = pd.DataFrame(_trades(journal, _ALL), columns=list(types)).astype(types)
    return table.sort_values(["open_time", "position"], ignore_index=True)


def newest_trades(
    journal: JournalReader, symbols: Sequence[str], count: int | None, since: int = 0
) -> list[ClosedTrade]:
    """Lists the last positions to close on these symbols, none of them before `since`, in the order of closing."""
    limit = -1 if count is None else count
    trades = _trades(journal, _NEWEST.format(", ".join("?" * len(symbols))), since, *symbols, limit)
    return sorted(trades, key=lambda trade: (trade.close_time, trade.position))


def _trades(journal: JournalReader, chosen: str, *values: object) -> list[ClosedTrade]:
    query = (
        f"SELECT deals.*, closing FROM positions JOIN deals ON position = positions.id WHERE id IN ({chosen}) "
        "ORDER BY position, ticket"
    )
    trades = []
    for (position, closing), rows in groupby(journal.db.rows(query, *values), lambda row: (row[2], row[-1])):
        deals = [Deal(*row[:-1]) for row in rows]
        traded = [deal for deal in deals if deal.side]  # the rest are charges
        first, last = traded[0], traded[-1]
        # A broker's clearing closes and reopens a position. That counts for its results, but not for size or prices.
        ends = [deal for deal in traded if deal.reason != "reopening" or deal in (first, last)]
        opening, rest = [d for d in ends if d.side == first.side], [d for d in ends if d.side != first.side]
        entry = sum(deal.volume for deal in opening), first.time, _mean_price(opening)
        leaving = last.time, _mean_price(rest), exit_of(last, closing)
        commissions = sum(deal.commission for deal in opening), sum(d.commission for d in deals if d not in opening)
        results = sum(deal.swap for deal in deals), sum(deal.profit for deal in deals)
        trades.append(ClosedTrade(position, first.symbol, first.side, *entry, *leaving, *commissions, *results))
    return trades


def _mean_price(deals: list[Deal]) -> float:
    return round(sum(deal.price * deal.volume for deal in deals) / sum(deal.volume for deal in deals), 8)
