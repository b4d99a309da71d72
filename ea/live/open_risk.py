"""What the account would still lose if every open position met its stop."""

from collections.abc import Iterable

from ea.journal.records import Intent
from ea.strategy import rules
from mt5bridge.terminal import Terminal


def open_risk(terminal: Terminal, in_doubt: Iterable[Intent]) -> float:
    """Counts everyone's positions that have a stop, and our entries `in_doubt` that are not listed with one."""
    total, stopped = 0.0, [position for position in terminal.positions() if position.sl]
    for p in stopped:
        symbol, closing = terminal.symbol(p.symbol), terminal.quote(p.symbol).price(-p.side)
        now, at_stop = (terminal.profit_per_lot(symbol, p.side, p.price, price) for price in (closing, p.sl))
        total += p.volume * rules.still_at_risk(now, at_stop)
    listed = {(p.symbol, p.side, p.sl) for p in stopped}
    for entry in in_doubt:
        if entry.kind == "open" and entry.sl and (entry.symbol, entry.side, entry.sl) not in listed:
            price = entry.ask if entry.side > 0 else entry.bid
            total -= entry.volume * terminal.profit_per_lot(terminal.symbol(entry.symbol), entry.side, price, entry.sl)
    return total
