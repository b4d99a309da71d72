"""Books the broker's deals in the journal, and matches each to the request that caused it."""

from collections.abc import Iterable
from typing import NamedTuple

from ea.live.journal import IN_DOUBT, Journal
from ea.live.troubles import alerts
from mt5bridge.records import Deal, Position
from mt5bridge.timeframes import WEEK

SIDE_NAMES = {1: "buy", -1: "sell"}
BY_THE_BROKER = ("stop", "target", "stop out")
DUST = 1e-9  # lots


class Holding(NamedTuple):
    """What the deals say of a position that is open in the journal."""

    symbol: str
    ours: float  # the volume that our own deals opened
    shared: bool  # someone else's deal added to it, which only a netting account allows


class Ledger:
    def __init__(self, journal: Journal, magic: int) -> None:
        self._journal, self._magic = journal, magic

    def holdings(self, symbols: Iterable[str]) -> dict[int, Holding]:
        found = {}
        for symbol in symbols:
            for (position,) in self._journal.rows(
                "SELECT id FROM positions WHERE state = 'open' AND symbol = ?", symbol
            ):
                opening = [deal for deal in self._journal.deals_of(position) if deal.kind in ("in", "turn")]
                ours = sum(deal.volume for deal in opening if deal.magic == self._magic)
                found[position] = Holding(symbol, ours, any(deal.magic != self._magic for deal in opening))
        return found

    def state_of(self, position: int) -> str | None:
        return self._journal.value("SELECT state FROM positions WHERE id = ?", position)

    def book(self, deals: Iterable[Deal], listed: Iterable[Position]) -> None:
        """Takes in the new deals that concern us, and `listed` positions of ours that the journal lacks."""
        journal, news = self._journal, []
        with journal.transaction():
            for position in listed:
                if not self.state_of(position.id):
                    journal.add("positions", id=position.id, symbol=position.symbol)
                    news.append(
                        self._claim_entry(position.symbol, position.side, position.id, position.id, position.time)
                    )
            touched = set()
            for deal in sorted(deals):
                ours = bool(deal.side) and deal.magic == self._magic
                known = deal.position and self.state_of(deal.position)
                if not (ours or known or deal.kind == "funding") or not journal.add_deal(deal) or not deal.side:
                    continue
                if not known:
                    journal.add("positions", id=deal.position, symbol=deal.symbol)
                touched.add(deal.position)
                if ours and deal.reason not in BY_THE_BROKER:
                    news.append(self._claim(deal))
                if ours and deal.kind == "in":
                    what = f"{SIDE_NAMES[deal.side]} {deal.volume:g} at {deal.price}"
                    news.append(f"{deal.symbol} filled: {what}, position {deal.position}")
            news += [self._review(position) for position in sorted(touched)]
        for text in filter(None, news):
            alerts.info(text)

    def _claim(self, deal: Deal) -> str:
        """Comments may be wiped, so this goes by order ticket, then by what is in doubt on the symbol."""
        if deal.kind != "in":
            close = self._journal.value(
                "SELECT id FROM intents WHERE position = ? AND kind = 'close' AND state NOT IN ('refused', 'denied') "
                "ORDER BY ticket = ? DESC, state = 'filled', id DESC",
                deal.position,
                deal.order,
            )
            if close:
                self._journal.update("intents", close, state="filled", ticket=deal.order)
                return ""
            if any(d.kind == "in" and d.magic == self._magic for d in self._journal.deals_of(deal.position)):
                return ""
        return self._claim_entry(deal.symbol, deal.side, deal.order, deal.position, deal.time)

    def _claim_entry(self, symbol: str, side: int, order: int, position: int, time: int) -> str:
        """A symbol has at most one entry in doubt, so a fill with our magic number that nothing claims is that one."""
        row, entries = self._journal.row, "SELECT id, state FROM intents WHERE kind = 'open'"
        alike = f"{entries} AND symbol = ? AND side = ? AND NOT ticket"
        intent = (
            row(f"{entries} AND ticket = ?", order)
            or row(f"{alike} AND {IN_DOUBT}", symbol, side)
            or row(f"{alike} AND state = 'expired' AND time > ? ORDER BY time DESC", symbol, side, time - WEEK)
        )
        if not intent:
            return ""
        self._journal.update("intents", intent["id"], state="filled", ticket=order, position=position)
        if intent["state"] != "expired":
            return ""
        return f"{symbol}: an order that we had given up on was filled after all. Raise terminal.settle_seconds."

    def _review(self, position: int) -> str:
        deals = self._journal.deals_of(position)
        if abs(sum(deal.side * deal.volume for deal in deals)) > DUST:
            self._journal.update("positions", position, state="open")
            return ""
        self._journal.update("positions", position, state="closed")
        last, net = deals[-1], sum(deal.net for deal in deals)
        why = exit_of(last, self._journal.value("SELECT closing FROM positions WHERE id = ?", position))
        return f"{last.symbol} closed ({why}) at {last.price}: {net:+.2f}, position {position}"


def exit_of(deal: Deal, closing: str) -> str:
    """Why a position ended with `deal`. `closing` is our own reason for wanting it closed, if we had one."""
    if deal.comment == "end of test":
        return "end"
    return closing if closing and deal.reason == "expert" else deal.reason
