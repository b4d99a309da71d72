"""What we hold and what is still in doubt, reconciled with the broker on every poll. Start-up takes the same path."""

import sqlite3
from typing import NamedTuple

from ea.live.journal import IN_DOUBT, Journal
from ea.live.ledger import DUST, Holding, Ledger
from ea.live.link import Link
from ea.live.troubles import Clock, alerts
from ea.settings import Settings
from mt5bridge.records import Order, Position
from mt5bridge.timeframes import DAY, HOUR, WEEK

_OVERLAP = 6 * HOUR  # history is read again from this far back, for deals that show late and clocks that change
_ROUTINE = 30.0  # seconds between reads of history when nothing seems to have changed
_LONGEST_POLL = 60.0  # a longer gap between reads was sleep or a hang, and counts for no more than this

_DOUBTS = {
    "open": "an entry's outcome is not known yet",
    "close": "a close is not confirmed yet",
    "stops": "",  # holds nothing up
    "missing": "a position is neither listed nor closed in history yet",
    "lingering": "a closed position is still listed",
}


class Doubt(NamedTuple):
    kind: str  # a key of _DOUBTS
    id: int  # of the intent or the position
    symbol: str


class Books:
    def __init__(self, link: Link, journal: Journal, settings: Settings, clock: Clock) -> None:
        self.account = link.account()
        self.everyone: list[Position] = []  # on every symbol
        self.current = False  # whether history has been read since the account last changed
        self._link, self._journal, self._clock = link, journal, clock
        self._magic, self._settle = settings.magic, settings.terminal.settle_seconds
        self._ledger = Ledger(journal, settings.magic)
        self._read_to: dict[str, int] = {}  # for each of our symbols, the time up to which its deals are booked
        self._holdings: dict[int, Holding] = {}
        self._orders: list[Order] = []
        self._doubts: dict[Doubt, float] = {}  # with the seconds of healthy reads that each has lasted
        self._booked: set[int] = set()  # tickets that the last read of history held
        self._synced: object = None
        self._synced_at = 0.0
        self._healthy_at: float | None = None  # when history was last read, unless a read has failed since

    def follow(self, symbol: str, now: int, period: int) -> None:
        """A new journal looks back over the day and the bar, to find what an earlier run did in them."""
        self._read_to[symbol] = self._journal.recall(f"deals read to:{symbol}", now - min(2 * DAY + period, WEEK))
        self._booked.clear()
        self.expect_change()

    def expect_change(self) -> None:
        self._synced = None

    def distrust(self) -> None:
        """An order may sit in the terminal while it is cut off from the broker, so settling begins again."""
        self.current, self._synced, self._healthy_at = False, None, None
        self._doubts = dict.fromkeys(self._doubts, 0.0)

    def read_positions(self) -> None:
        self.current = False
        account, everyone = self._link.account(), self._link.terminal.positions()
        self.account, self.everyone = account, everyone

    def reconcile(self, now: int) -> None:
        """Follows `read_positions`. Exits need only that; entries need this too."""
        seen = self.account.balance, [(position.id, position.volume) for position in self.everyone]
        if seen == self._synced and not (self._doubts or self._orders) and self._clock() < self._synced_at + _ROUTINE:
            self.current = True
            return
        before, self._synced, self._healthy_at = self._healthy_at, None, None
        steady = self._read_history()
        self._synced_at = self._healthy_at = self._clock()
        self._weigh_doubts(0.0 if before is None else min(self._healthy_at - before, _LONGEST_POLL))
        for symbol, time in self._read_to.items():
            if now > time + HOUR and not self.doubt(symbol):
                self._journal.remember(f"deals read to:{symbol}", now)
                self._read_to[symbol] = now
        self.current, self._synced = steady, seen if steady else None

    def missed_read(self) -> None:
        self._healthy_at = None

    def ours(self, symbol: str) -> list[Position]:
        return [p for p in self.everyone if p.symbol == symbol and self._is_ours(p)]

    def foreign(self, symbol: str) -> bool:
        return any(p.symbol == symbol and not self._is_ours(p) for p in self.everyone)

    def doubt(self, symbol: str) -> str:
        """Why our exposure on the symbol is not known, or nothing if it is."""
        if any(order.symbol == symbol for order in self._orders):
            return "the broker is still working on an order of ours"
        return next((_DOUBTS[d.kind] for d in self._doubts if d.symbol == symbol and _DOUBTS[d.kind]), "")

    def _is_ours(self, position: Position) -> bool:
        if position.magic != self._magic or Doubt("lingering", position.id, position.symbol) in self._doubts:
            return False
        holding = self._holdings.get(position.id)
        if self.account.hedging or not holding:
            return True
        # On a netting account the magic number is that of one deal, and others may have added theirs.
        return not holding.shared and not 0 < holding.ours < position.volume - DUST

    def _listed(self) -> dict[int, Position]:
        return {p.id: p for p in self.everyone if p.symbol in self._read_to}

    def _read_history(self) -> bool:
        """Whether the account stood still meanwhile."""
        terminal, listed = self._link.terminal, self._listed()
        orders = [o for o in terminal.orders() if o.magic == self._magic and o.symbol in self._read_to]
        recent = terminal.deals_since(min(self._read_to.values()) - _OVERLAP)
        deals = [d for d in recent if d.ticket not in self._booked and (d.symbol in self._read_to or not d.side)]
        unknown = [p for p in listed.values() if p.magic == self._magic and p.id not in self._holdings]
        in_view = {deal.position for deal in deals}
        for position in {*(p.id for p in unknown), *(self._holdings.keys() - listed.keys())} - in_view:
            deals += terminal.deals_of(position)
        # What was read from another account must never be booked as ours.
        steady = self._link.account().balance == self.account.balance
        if deals or unknown or not self._booked:
            self._ledger.book(deals, unknown)
            self._holdings = self._ledger.holdings(self._read_to)
        self._orders, self._booked = orders, {deal.ticket for deal in recent}
        return steady

    def _weigh_doubts(self, elapsed: float) -> None:
        listed, working = self._listed(), {order.symbol for order in self._orders}
        found = [Doubt("missing", id, held.symbol) for id, held in self._holdings.items() if id not in listed]
        found += [
            Doubt("lingering", p.id, p.symbol)
            for p in listed.values()
            if p.magic == self._magic and p.id not in self._holdings
        ]
        for intent in self._journal.rows(f"SELECT * FROM intents INDEXED BY intents_in_doubt WHERE {IN_DOUBT}"):
            if intent["symbol"] in self._read_to and not self._moot(intent, listed.get(intent["position"])):
                found.append(Doubt(intent["kind"], intent["id"], intent["symbol"]))
        waited = {d: 0.0 if d not in self._doubts or d.symbol in working else self._doubts[d] + elapsed for d in found}
        for doubt in [doubt for doubt, seconds in waited.items() if seconds >= self._settle]:
            self._give_up(doubt)
            del waited[doubt]
        self._doubts = waited

    def _moot(self, intent: sqlite3.Row, position: Position | None) -> bool:
        """Settles a request on a position, where that position shows that there is nothing left to wait for."""
        if intent["kind"] == "stops" and position and abs(position.sl - intent["sl"]) <= 1e-9 * position.sl:
            self._journal.update("intents", intent["id"], state="filled")
            return True
        # On a netting account a close that is still on its way could open the other side, so it is waited out.
        harmless = intent["kind"] == "stops" or (intent["kind"] == "close" and self.account.hedging)
        if harmless and intent["position"] not in self._holdings:
            self._journal.update("intents", intent["id"], state="expired")
            return True
        return False

    def _give_up(self, doubt: Doubt) -> None:
        after = f"after {self._settle:g} s of healthy reads"
        if doubt.kind in ("missing", "lingering"):
            self._journal.update("positions", doubt.id, state="lost" if doubt.kind == "missing" else "open")
            self._holdings = self._ledger.holdings(self._read_to)
            alerts.warning(
                f"{doubt.symbol}: history does not account for position {doubt.id} {after}. Going by the list."
            )
        else:
            self._journal.update("intents", doubt.id, state="expired")
            if doubt.kind == "open":
                alerts.warning(f"{doubt.symbol}: no sign of the order {after}. It counts as not filled.")
