"""The only way by which a request reaches the terminal: saved first, on the right account, and its answer saved."""

import sqlite3
from collections.abc import Callable
from typing import Any

from ea.live.books import Books
from ea.live.journal import Journal
from ea.live.link import Link
from ea.live.troubles import Troubles, alerts, log
from mt5bridge.errors import TerminalError
from mt5bridge.orders import Request, filling_modes
from mt5bridge.records import Quote
from mt5bridge.replies import Outcome, Reply
from mt5bridge.symbol import Symbol

_STATES = {Outcome.ACCEPTED: "accepted", Outcome.UNKNOWN: "unknown"}


class Desk:
    def __init__(
        self, link: Link, journal: Journal, books: Books, troubles: Troubles, may_send: Callable[[], bool]
    ) -> None:
        self._link, self._journal, self._books, self._troubles = link, journal, books, troubles
        self._may_send = may_send
        self._filling: dict[str, int] = {}  # for each symbol, the mode that worked when the usual one did not

    def send(self, symbol: Symbol, request: Request, quote: Quote, **intent: Any) -> Reply:
        """`intent` is the row for the journal. If the filling mode is refused, each other one is tried once."""
        intent |= {"symbol": symbol.name, "time": quote.time, "bid": quote.bid, "ask": quote.ask}
        if "type_filling" not in request:
            return self._send_once(request, intent)
        for mode in sorted(filling_modes(symbol), key=lambda mode: mode != self._filling.get(symbol.name)):
            reply = self._send_once(request | {"type_filling": mode}, intent)
            if reply.outcome != Outcome.BAD_FILLING:
                self._filling[symbol.name] = mode
                break
        return reply

    def _send_once(self, request: Request, intent: dict[str, Any]) -> Reply:
        saved = None
        try:
            saved = self._journal.add_intent(**intent)
        except sqlite3.Error:
            if intent["kind"] == "open":  # an exit names its position, so it is safe to send unrecorded
                raise
        self._books.expect_change()
        try:
            self._link.account()
            if not self._may_send():
                raise TerminalError("nothing is sent, because the advisor is stopping")
        except Exception as error:
            self._record(saved, state="denied", comment=str(error))
            raise
        reply = self._link.terminal.send(request)
        state = _STATES.get(reply.outcome, "refused")
        self._record(
            saved, state=state, code=reply.code, comment=reply.comment, ticket=reply.order * (state != "refused")
        )
        log.debug("Sent %s and got %s", request, reply)
        if reply.outcome == Outcome.UNKNOWN:
            alerts.warning(f"{intent['symbol']}: the outcome of a request to {intent['kind']} is unknown ({reply}).")
        if reply.outcome == Outcome.SWITCHED_OFF:
            self._troubles.note("refusal", f"Trading is switched off: {reply}.")
        elif reply.outcome == Outcome.ACCEPTED:
            self._troubles.clear("refusal")
        return reply

    def _record(self, intent: int | None, **outcome: Any) -> None:
        if intent is not None:
            self._journal.update("intents", intent, **outcome)
