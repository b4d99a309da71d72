"""Looks after one symbol's open positions: closes them, gives each a stop, and trails it."""

from contextlib import suppress
from dataclasses import dataclass

from ea.journal import JournalError
from ea.journal.records import Intent
from ea.live.feed import Feed
from ea.live.health import PATIENCE, Backoff, alerts, log
from ea.live.session import Session
from ea.settings import Settings
from ea.strategy import rules
from ea.strategy.indicators import atr
from mt5bridge import orders
from mt5bridge.records import Position
from mt5bridge.replies import Outcome, Reply

_TRIES_TO_RESTORE = 3


@dataclass
class _Rescue:
    """Our attempts to give a position its stop."""

    sl: float
    tp: float
    retry: Backoff
    deadline: float
    refusals: int = 0


class PositionManager:
    def __init__(self, session: Session, settings: Settings, feed: Feed) -> None:
        self._session, self._trade, self._feed, self._plan = session, settings.trade, feed, rules.Plan.of(settings)
        self._settle = settings.terminal.settle_seconds
        wanted = session.journal.open_positions(feed.name)
        self._closing = {id: (why, Backoff(session.clock)) for id, why in wanted.items() if why}
        self._rescues: dict[int, _Rescue] = {}

    def poll(self, close_all: str) -> None:
        """`close_all` is a reason to close everything, if there is one."""
        reconciler, name = self._session.reconciler, self._feed.name
        self._take_stock()
        closed = False
        for position in reconciler.ours(name):
            if close_all or position.id in self._closing:
                closed |= self.close(position, close_all)
            elif not position.sl and self._beyond_rescue(position):
                alerts.warning(f"{name}: position {position.id} cannot be given its stop, so it is being closed.")
                closed |= self.close(position, "no stop")
        if closed:
            reconciler.read_positions()
        for position in reconciler.ours(name):
            if not position.sl:  # even if it is being closed, which can take long
                self._restore(position)

    def close(self, position: Position, why: str) -> bool:
        """Asks for it to be closed, now and again until it is, even after a restart. Returns whether it sent."""
        session, symbol = self._session, self._feed.symbol
        why, retry = self._closing.setdefault(position.id, (why, Backoff(session.clock)))
        if not retry.due():
            return False
        with suppress(JournalError):
            session.journal.want_closed(position, why)
        if session.connection.trading_disabled or self._on_its_way(position):
            return False
        quote, left = self._feed.read_quote(), position._replace(volume=session.reconciler.volume_left(position))
        request = orders.close_request(symbol, left, quote, self._trade.deviation_points)
        retry.tried()
        intent = Intent("close", why, -position.side, request["volume"], position=position.id)
        reply = session.sender.send(symbol, request, quote, intent)
        if reply.outcome not in (Outcome.ACCEPTED, Outcome.NO_CHANGE):
            text = f"{symbol.name}: position {position.id} is still open. Closing it got {reply}; trying again."
            patience = PATIENCE if reply.outcome == Outcome.REQUOTED else 1
            session.health.note(f"{symbol.name} close", text, patience, cause=(symbol.name, "close", reply.code))
        return True

    def trail(self) -> None:
        """Once a bar, as in the backtest. A move that fails leaves the old stop until the next bar."""
        if (
            not (self._plan.trailing_points or self._plan.break_even_points)
            or self._session.connection.trading_disabled
        ):
            return
        for p in self._session.reconciler.ours(self._feed.name):
            # An earlier move that is still on its way could land after this one, and undo it.
            if p.sl and p.id not in self._closing and not self._session.sender.in_doubt("stops", p.id):
                _, bid, ask = self._feed.read_quote()
                sl = rules.moved_stop(self._plan, self._feed.symbol, p.side, p.price, p.sl, p.tp, bid, ask)
                if sl != p.sl:
                    reply = self._set(p, sl, p.tp, "trail")
                    log.info(f"{p.symbol}: moving the stop of position {p.id} to {sl}: {reply}")

    def _take_stock(self) -> None:
        """Forgets what is done, and says what can no longer be done."""
        reconciler, health, name = self._session.reconciler, self._session.health, self._feed.name
        held = {position.id: position for position in reconciler.ours(name)}
        self._rescues = {id: rescue for id, rescue in self._rescues.items() if id in held and not held[id].sl}
        if reconciler.current and not reconciler.doubt(name):
            self._closing = {id: wish for id, wish in self._closing.items() if id in held}
        if not self._closing:
            health.clear(f"{name} close")
        if shared := reconciler.shared(name):
            stop = f"Its stop is at {shared.sl}" if shared.sl else "It has no stop"
            text = f"{name}: position {shared.id} mixes our trade with someone else's, so it is left to you. {stop}."
            health.note(f"{name} shared", text, cause=(name, "shared", bool(shared.sl)))
        else:
            health.clear(f"{name} shared")

    def _on_its_way(self, position: Position) -> bool:
        """A close that names its ticket can do no harm twice on a hedging account, so there a lost one is repeated."""
        states = self._session.sender.in_doubt("close", position.id)
        return "accepted" in states if self._session.reconciler.account.hedging else bool(states)

    def _rescue(self, position: Position) -> _Rescue:
        if position.id not in self._rescues:
            clock, (sl, tp) = self._session.clock, self._levels_for(position)
            self._rescues[position.id] = _Rescue(sl, tp, Backoff(clock), clock() + self._settle)
            if not self._trade.stops_after_fill:
                alerts.warning(f"{position.symbol}: position {position.id} has no stop. Restoring it at {sl}.")
        return self._rescues[position.id]

    def _beyond_rescue(self, position: Position) -> bool:
        """A stop that the broker has taken may show late, so only refusals and the deadline count against it."""
        rescue, closing = self._rescue(position), self._feed.read_quote().price(-position.side)
        overdue = rescue.retry.tries >= _TRIES_TO_RESTORE and self._session.clock() >= rescue.deadline
        passed = not (rescue.sl > 0 and position.side * (closing - rescue.sl) > 0)
        return passed or overdue or rescue.refusals >= _TRIES_TO_RESTORE

    def _restore(self, position: Position) -> None:
        rescue, side, feed = self._rescue(position), position.side, self._feed
        if not rescue.retry.due() or self._session.connection.trading_disabled:
            return
        feed.read_symbol()
        quote = feed.read_quote()
        # The broker may want more room than it says, so each refusal doubles the least distance.
        room = max(1.0, (quote.ask - quote.bid) / feed.symbol.point) * 2 ** min(rescue.refusals, _TRIES_TO_RESTORE)
        tightest = self._plan._replace(sl_points=room, tp_points=room, sl_atr=0.0, tp_atr=0.0)
        near_sl, near_tp = rules.levels(tightest, feed.symbol, side, quote.price(-side), quote.bid, quote.ask, 0.0)
        sl = rescue.sl if rescue.sl > 0 and side * (near_sl - rescue.sl) > 0 else near_sl
        tp = near_tp if rescue.tp and side * (near_tp - rescue.tp) > 0 else rescue.tp
        rescue.retry.tried()
        reply = self._set(position, sl, position.tp or tp, "restore")
        rescue.refusals += reply.outcome in (Outcome.BAD_STOPS, Outcome.REFUSED)

    def _levels_for(self, position: Position) -> tuple[float, float]:
        """Those that we last asked for, or else those that the settings give at its entry price."""
        with suppress(JournalError):
            if asked := self._session.journal.last_levels(position.id):
                return asked
        feed, period, usual_range = self._feed, self._trade.atr_period, 0.0
        if self._plan.sl_atr or self._plan.tp_atr:
            usual_range = float(atr(self._session.terminal.bars(feed.name, feed.period, period + 2)[:-1], period)[-1])
        price = position.price
        return rules.levels(self._plan, feed.symbol, position.side, price, price, price, usual_range)

    def _set(self, position: Position, sl: float, tp: float, why: str) -> Reply:
        intent = Intent("stops", why, position.side, position.volume, position=position.id, sl=sl, tp=tp)
        request = orders.stops_request(position, sl, tp)
        return self._session.sender.send(self._feed.symbol, request, self._feed.quote, intent)
