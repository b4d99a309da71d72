"""Looks after one symbol's open positions: closes them, gives each a stop, and trails it."""

import sqlite3
from contextlib import suppress

from ea.live.feed import Feed
from ea.live.journal import IN_DOUBT
from ea.live.session import Session
from ea.live.troubles import Backoff, alerts, log
from ea.settings import Settings
from ea.strategy import rules
from ea.strategy.indicators import atr
from mt5bridge import orders
from mt5bridge.records import Position
from mt5bridge.replies import Outcome, Reply

_TRIES_TO_RESTORE = 3


class Keeper:
    def __init__(self, session: Session, settings: Settings, feed: Feed) -> None:
        self._session, self._trade, self._feed, self._plan = session, settings.trade, feed, rules.Plan.of(settings)
        wanted = "SELECT id, closing FROM positions WHERE state = 'open' AND symbol = ? AND closing != ''"
        self._closing: dict[int, str] = dict(map(tuple, session.journal.rows(wanted, feed.name)))
        self._retries: dict[tuple[str, int], Backoff] = {}

    def poll(self, close_all: str) -> bool:
        """`close_all` is a reason to close everything, if there is one. Returns whether a request was sent."""
        positions, sent = self._session.books.ours(self._feed.name), False
        for position in positions:
            if close_all or position.id in self._closing:
                sent |= self.close(position, close_all)
            if not position.sl and position.id not in self._closing:
                sent |= self._restore(position)
        if self._session.books.current and not self._session.books.doubt(self._feed.name):
            held, bare = {p.id for p in positions}, {p.id for p in positions if not p.sl}
            self._closing = {id: why for id, why in self._closing.items() if id in held}
            self._retries = {
                (kind, id): retry
                for (kind, id), retry in self._retries.items()
                if id in (held if kind == "close" else bare)
            }
            if not self._closing:
                self._session.troubles.clear(f"{self._feed.name} close")
        return sent

    def close(self, position: Position, why: str) -> bool:
        """Asks for it to be closed, now and then again until it is, even after a restart."""
        session = self._session
        if position.id not in self._closing:
            self._closing[position.id] = why
            with suppress(sqlite3.Error):
                session.journal.update("positions", position.id, closing=why)
        retry = self._retry("close", position)
        if not retry.due() or session.link.switch or self._on_its_way(position):
            return False
        quote, symbol = self._feed.read_quote(), self._feed.symbol
        request = orders.close_request(symbol, position, quote, self._trade.deviation_points)
        retry.tried()
        what = {"position": position.id, "side": -position.side, "volume": request["volume"]}
        reply = session.desk.send(symbol, request, quote, kind="close", why=self._closing[position.id], **what)
        if reply.outcome not in (Outcome.ACCEPTED, Outcome.NO_CHANGE):
            text = f"{symbol.name}: position {position.id} is still open. Closing it got {reply}; trying again."
            session.troubles.note(f"{symbol.name} close", text, 3 if reply.outcome == Outcome.REQUOTED else 1)
        return True

    def trail(self) -> bool:
        """Once a bar, as in the backtest. A move that fails leaves the old stop until the next bar."""
        if not (self._plan.trailing_points or self._plan.break_even_points) or self._session.link.switch:
            return False
        sent = False
        for p in self._session.books.ours(self._feed.name):
            if p.sl and p.id not in self._closing:
                _, bid, ask = self._feed.read_quote()
                sl = rules.moved_stop(self._plan, self._feed.symbol, p.side, p.price, p.sl, p.tp, bid, ask)
                if sl != p.sl:
                    log.info(
                        f"{p.symbol}: moving the stop of position {p.id} to {sl}: {self._set(p, sl, p.tp, 'trail')}"
                    )
                    sent = True
        return sent

    def _on_its_way(self, position: Position) -> bool:
        """A close that names its ticket can do no harm twice on a hedging account, so there a lost one is repeated."""
        query = f"SELECT state FROM intents WHERE position = ? AND kind = 'close' AND {IN_DOUBT}"
        try:
            states = {row["state"] for row in self._session.journal.rows(query, position.id)}
        except sqlite3.Error:
            return False
        return "accepted" in states if self._session.books.account.hedging else bool(states)

    def _restore(self, position: Position) -> bool:
        retry = self._retry("stop", position)
        if not retry.due() or self._session.link.switch:
            return False
        sl, tp = self._levels_for(position)
        closing = self._feed.read_quote().price(-position.side)
        if retry.tries >= _TRIES_TO_RESTORE or not (sl > 0 and position.side * (closing - sl) > 0):
            alerts.warning(
                f"{position.symbol}: position {position.id} cannot be given its stop, so it is being closed."
            )
            return self.close(position, "no stop")
        if retry.tries == 0 and not self._trade.stops_after_fill:
            alerts.warning(f"{position.symbol}: position {position.id} has no stop. Restoring it at {sl}.")
        retry.tried()
        self._set(position, sl, position.tp or (tp if position.side * (tp - closing) > 0 else 0.0), "restore")
        return True

    def _levels_for(self, position: Position) -> tuple[float, float]:
        """Those that we last asked for, or else those that the settings give at its entry price."""
        query = (
            "SELECT sl, tp FROM intents WHERE position = ? AND kind != 'close' AND state = 'filled' ORDER BY id DESC"
        )
        with suppress(sqlite3.Error):
            if asked := self._session.journal.row(query, position.id):
                return asked["sl"], asked["tp"]
        feed, period, usual_range = self._feed, self._trade.atr_period, 0.0
        if self._plan.sl_atr or self._plan.tp_atr:
            usual_range = float(atr(self._session.terminal.bars(feed.name, feed.period, period + 2)[:-1], period)[-1])
        price = position.price
        return rules.levels(self._plan, feed.symbol, position.side, price, price, price, usual_range)

    def _set(self, position: Position, sl: float, tp: float, why: str) -> Reply:
        what = {"position": position.id, "side": position.side, "volume": position.volume, "sl": sl, "tp": tp}
        request = orders.stops_request(position, sl, tp)
        return self._session.desk.send(self._feed.symbol, request, self._feed.quote, kind="stops", why=why, **what)

    def _retry(self, kind: str, position: Position) -> Backoff:
        return self._retries.setdefault((kind, position.id), Backoff(self._session.clock))
