"""The only way by which a request reaches the terminal: saved first, on the right account, and its answer saved."""

import sqlite3
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from ea.journal.database import IN_DOUBT, Journal
from ea.live.connection import Connection
from ea.live.health import PATIENCE, Clock, Health, alerts, log
from ea.live.reconciler import Reconciler
from mt5bridge.errors import TerminalError
from mt5bridge.orders import Request, filling_modes
from mt5bridge.records import Quote
from mt5bridge.replies import Outcome, Reply
from mt5bridge.symbol import Symbol

MaySend = Callable[[str], bool]  # asked before each request, with its kind: open, close or stops

_STATES = {Outcome.ACCEPTED: "accepted", Outcome.UNKNOWN: "unknown"}


class OrderSender:
    def __init__(
        self,
        connection: Connection,
        journal: Journal,
        reconciler: Reconciler,
        health: Health,
        clock: Clock,
        may_send: MaySend,
    ) -> None:
        self._connection, self._journal, self._reconciler, self._health = connection, journal, reconciler, health
        self._clock, self._may_send = clock, may_send
        self.requests = 0  # how many have been sent
        self._filling: dict[str, int] = {}  # for each symbol, the mode that worked when the usual one did not
        self._unsaved: dict[tuple[str, int], tuple[str, float]] = {}  # exits in doubt: their state, and until when

    def send(self, symbol: Symbol, request: Request, quote: Quote, **intent: Any) -> Reply:
        """`intent` is the row for the journal. If the filling mode is refused, each other one is tried once."""
        intent |= {"symbol": symbol.name, "time": quote.time, "bid": quote.bid, "ask": quote.ask}
        if "type_filling" in request:
            for mode in sorted(filling_modes(symbol), key=lambda mode: mode != self._filling.get(symbol.name)):
                reply = self._send_once(request | {"type_filling": mode}, intent)
                if reply.outcome != Outcome.BAD_FILLING:
                    self._filling[symbol.name] = mode
                    break
        else:
            reply = self._send_once(request, intent)
        self._report(symbol.name, intent["kind"], reply)
        return reply

    def in_doubt(self, kind: str, position: int) -> set[str]:
        """The states of our requests on the position that may yet take effect."""
        state, until = self._unsaved.get((kind, position), ("", float("-inf")))
        states = {state} if self._clock() < until else set()
        query = f"SELECT state FROM intents WHERE position = ? AND kind = ? AND {IN_DOUBT}"
        with suppress(sqlite3.Error):
            states |= {row["state"] for row in self._journal.rows(query, position, kind)}
        return states

    def _send_once(self, request: Request, intent: dict[str, Any]) -> Reply:
        saved = None
        try:
            saved = self._journal.add_intent(**intent)
        except sqlite3.Error:
            if intent["kind"] == "open":  # an exit names its position, so it is safe to send unrecorded
                raise
        self._reconciler.expect_change(intent["symbol"])
        try:
            if not self._may_send(intent["kind"]):
                raise TerminalError("nothing is sent, because the advisor is stopping")
            self._connection.account()
        except Exception as error:
            self._record(saved, state="denied", comment=str(error))
            raise
        self.requests += 1
        reply = self._connection.terminal.send(request)
        state = _STATES.get(reply.outcome, "refused")
        ticket = 0 if state == "refused" else reply.order
        self._record(saved, state=state, code=reply.code, comment=reply.comment, ticket=ticket)
        if saved is None and state != "refused":
            self._unsaved[intent["kind"], intent["position"]] = state, self._clock() + self._reconciler.settle
        log.debug("Sent %s and got %s", request, reply)
        return reply

    def _record(self, intent: int | None, **outcome: Any) -> None:
        """If this fails the row stays in doubt, and is settled as after a crash."""
        if intent is not None:
            try:
                self._journal.update("intents", intent, **outcome)
            except sqlite3.Error as error:
                log.warning(f"The answer to request {intent} could not be saved ({error}): {outcome}")

    def _report(self, symbol: str, kind: str, reply: Reply) -> None:
        if reply.outcome == Outcome.ACCEPTED:
            self._health.clear(f"{symbol} refusal")
        elif reply.outcome == Outcome.SWITCHED_OFF:
            self._health.note(f"{symbol} refusal", f"Trading is switched off: {reply}.")
        elif kind == "open" and reply.outcome == Outcome.UNKNOWN:
            alerts.warning(f"{symbol}: the outcome of an entry is unknown ({reply}). It will not be sent again.")
        elif kind == "open" and reply.outcome not in (Outcome.REQUOTED, Outcome.LATER):
            self._health.note(f"{symbol} refusal", f"{symbol}: the broker rejects our entries: {reply}.", PATIENCE)
