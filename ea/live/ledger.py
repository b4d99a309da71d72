"""Books the broker's deals in the journal, and matches each to the request that caused it."""

from collections.abc import Iterable
from typing import NamedTuple

from ea.journal import Journal
from ea.journal.records import exit_of
from ea.live.health import alerts
from ea.reasons import SIDE_NAMES
from mt5bridge.records import Deal, Position

_BY_THE_BROKER = ("stop", "target", "stop out", "broker")
DUST = 1e-9  # lots


class Holding(NamedTuple):
    """What the deals say of a position that is open in the journal."""

    symbol: str
    net: float  # the volume held, negative for a sell
    ours: float  # the volume that our own deals opened
    shared: bool  # someone else's deal added to it, which only a netting account allows


class Ledger:
    def __init__(self, journal: Journal, magic: int) -> None:
        self._journal, self._magic = journal, magic

    def holdings(self, symbols: Iterable[str]) -> dict[int, Holding]:
        return {id: self._holding(id, symbol) for symbol in symbols for id in self._journal.open_positions(symbol)}

    def book(self, deals: list[Deal], listed: list[Position]) -> None:
        """Takes in the new deals that concern us, and `listed` positions of ours that are not open in the journal."""
        with self._journal.transaction():
            news = [self._adopt(position) for position in listed]
            for deal in deals:
                if deal.side and deal.magic == self._magic and not self._journal.position_state(deal.position):
                    self._journal.add_position(deal.position, deal.symbol)
            wanted = [
                deal for deal in sorted(deals) if deal.kind == "funding" or self._journal.position_state(deal.position)
            ]
            trades = [deal for deal in wanted if self._journal.add_deal(deal) and deal.side]
            for deal in trades:
                if deal.magic == self._magic and deal.reason not in _BY_THE_BROKER:
                    news += self._claim(deal)
            news += [self._review(position) for position in sorted({deal.position for deal in trades})]
        for text in filter(None, news):
            alerts.info(text)

    def write_off(self, position: int) -> None:
        """For one that is no longer listed, whatever its deals say."""
        deals = self._journal.deals_of(position)
        self._journal.set_position_state(position, "closed" if deals and not _net(deals) else "lost")

    def _holding(self, position: int, symbol: str) -> Holding:
        deals = self._journal.deals_of(position)
        opening = [deal for deal in deals if deal.kind in ("in", "turn")]
        ours = sum(deal.volume for deal in opening if deal.magic == self._magic)
        return Holding(symbol, _net(deals), ours, any(deal.magic != self._magic for deal in opening))

    def _adopt(self, position: Position) -> str:
        """A position may be listed before its deal is in history."""
        state = self._journal.position_state(position.id)
        if state == "lost":
            self._journal.set_position_state(position.id, "open")
        if state:
            return ""
        self._journal.add_position(position.id, position.symbol)
        return self._claim_entry(position.symbol, position.side, position.id, position.id, position.time)

    def _claim(self, deal: Deal) -> list[str]:
        """Comments may be wiped, so this goes by order ticket, then by what is in doubt."""
        if deal.kind != "in":
            if close := self._journal.close_behind(deal):
                self._journal.set_filled(close.id, deal.order, deal.position)
            # Otherwise it is an entry, which on a netting account met someone else's position.
            if close or self._holding(deal.position, deal.symbol).ours > (deal.volume if deal.kind == "turn" else 0):
                return []
        return [
            self._claim_entry(deal.symbol, deal.side, deal.order, deal.position, deal.time),
            f"{deal.symbol} filled: {SIDE_NAMES[deal.side]} {deal.volume:g} at {deal.price}, position {deal.position}",
        ]

    def _claim_entry(self, symbol: str, side: int, order: int, position: int, time: int) -> str:
        """A symbol has at most one entry in doubt. A fill of ours on or after its bar that nothing claims is that."""
        intent = self._journal.entry_behind(symbol, side, order, position, time)
        if not intent:
            return ""
        self._journal.set_filled(intent.id, order, position)
        if intent.state != "expired":
            return ""
        return f"{symbol}: an order that we had given up on was filled after all. Raise terminal.settle_seconds."

    def _review(self, position: int) -> str:
        deals = self._journal.deals_of(position)
        if _net(deals):
            self._journal.set_position_state(position, "open")
            return ""
        self._journal.set_position_state(position, "closed")
        last, net = [deal for deal in deals if deal.side][-1], sum(deal.net for deal in deals)
        why = exit_of(last, self._journal.why_closing(position))
        return f"{last.symbol} closed ({why}) at {last.price}: {net:+.2f}, position {position}"


def _net(deals: list[Deal]) -> float:
    return round(sum(deal.side * deal.volume for deal in deals), 8)
