"""Tells deposits and withdrawals from profit and loss."""

from ea.journal import Journal
from ea.live.health import Clock
from mt5bridge.records import Deal

_LAG = 2.0  # seconds for which a change of balance and its deal wait for each other
_HALF_CENT = 0.005


class Transfers:
    """It is kept in memory, so that the loss limits hold while the journal cannot be written."""

    def __init__(self, journal: Journal, clock: Clock) -> None:
        self._clock = clock
        self._transfers = {deal.ticket: deal for deal in journal.deals_of(0) if deal.kind == "funding"}
        self._counted: set[int] = set()
        self._balance: float | None = None  # by the deals that have been counted
        self._apart_since: float | None = None

    def added_since(self, time: int) -> float:
        """Deposits less withdrawals."""
        return sum(deal.profit for deal in self._transfers.values() if deal.time >= time)

    def explains(self, balance: float) -> bool:
        """If not, a withdrawal could pass for a loss, or a deposit for a new peak."""
        return self._balance is not None and abs(balance - self._balance) < _HALF_CENT

    def start_again(self) -> None:
        self._balance = None

    def count(self, recent: list[Deal], balance: float) -> None:
        """`recent` is every deal of the account since a time that, until `start_again`, only moves forward."""
        new = [deal for deal in recent if deal.ticket not in self._counted]
        self._transfers |= {deal.ticket: deal for deal in new if deal.kind == "funding"}
        self._counted = {deal.ticket for deal in recent}
        self._balance = balance if self._balance is None else self._balance + sum(deal.net for deal in new)
        if self._apart_since is None:
            self._apart_since = self._clock()
        if self.explains(balance) or self._clock() - self._apart_since >= _LAG:
            self._balance, self._apart_since = balance, None
