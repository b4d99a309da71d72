"""A journal's closed positions, in the form of a backtest's trades."""

from itertools import groupby

import pandas as pd

from ea.journal.reader import JournalReader
from ea.journal.records import exit_of
from mt5bridge.records import Deal

_COLUMNS = {
    "position": int,
    "symbol": object,
    "side": int,
    "volume": float,
    "open_time": int,
    "open_price": float,
    "close_time": int,
    "close_price": float,
    "exit": object,
    "open_commission": float,
    "close_commission": float,
    "swap": float,
    "profit": float,
}


_ALL = "SELECT id FROM positions WHERE state = 'closed'"
_NEWEST = """
    SELECT DISTINCT position FROM deals INDEXED BY deals_by_time CROSS JOIN positions ON positions.id = position
    WHERE state = 'closed' AND side AND kind != 'in' ORDER BY time DESC LIMIT ?
"""


def closed_trades(journal: JournalReader, newest: int | None = None) -> pd.DataFrame:
    """Lists all the closed positions, or the `newest` so many, oldest first. One done in parts shows mean prices."""
    chosen, values = (_ALL, ()) if newest is None else (_NEWEST, (newest,))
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
        trades.append((position, first.symbol, first.side, *entry, *leaving, *commissions, *results))
    table = pd.DataFrame(trades, columns=list(_COLUMNS)).astype(_COLUMNS)
    return table.sort_values(["open_time", "position"], ignore_index=True)


def _mean_price(deals: list[Deal]) -> float:
    return round(sum(deal.price * deal.volume for deal in deals) / sum(deal.volume for deal in deals), 8)
