"""One bar's decision, from its signal to one order or to a recorded reason for none."""

import json

from ea.live.feed import Feed
from ea.live.health import Backoff, gist, log
from ea.live.ledger import SIDE_NAMES
from ea.live.order_plan import OrderPlan
from ea.live.positions import PositionManager
from ea.live.predictor import Prediction
from ea.live.session import Session
from ea.settings import Settings
from ea.strategy import rules
from ea.strategy.rules import Check
from mt5bridge.replies import Outcome, Reply
from mt5bridge.timeframes import span, stamp

_REQUOTES = 3
_NOTICEABLE = 2.0  # seconds after which a wait is shown
_INTERRUPTED = "order sent before an interruption"
CHECK_NAMES = {
    Check.CONFIDENCE: "the model is confident enough",
    Check.AGE: "the signal is fresh",
    Check.CLOSE_FIRST: "our exposure is known, and no close is outstanding",
    Check.SAME_SIDE: "no position of ours is open on this side",
    Check.OTHER_SIDE: "the account can hold this position beside those that are open",
    Check.HALT: "entries are not halted or paused",
    Check.SYMBOL: "the broker allows this side",
    Check.HOURS: "within trading hours",
    Check.SPREAD: "the spread is narrow enough",
    Check.STOP: "a stop can be placed",
    Check.VOLUME: "the size reaches the broker's minimum",
    Check.LOT_CAP: "the size is under the lot cap",
    Check.MARGIN: "free margin covers the trade and its loss",
    Check.LOSS_LIMIT: "the loss at the stop stays within the limits",
}


class Entry:
    """`advance` is called on each poll until the decision is `done`. Only trouble with the terminal makes it wait."""

    def __init__(
        self, session: Session, settings: Settings, feed: Feed, manager: PositionManager, prediction: Prediction
    ) -> None:
        self._session, self._settings, self._feed, self._manager = session, settings, feed, manager
        self._prediction, self._plan = prediction, rules.Plan.of(settings)
        self._began, self._requotes, self._retry = session.clock(), 0, Backoff(session.clock, 2, 120)
        self._shown: set[str] = set()
        journal, account, p = session.journal, session.reconciler.account, prediction
        saved = journal.row("SELECT * FROM decisions WHERE symbol = ? AND time = ?", feed.name, p.time)
        if saved:  # by the run before this one
            self._id, self._side, self.reason = saved["id"], saved["signal"], saved["reason"]
        else:
            self._side, self.reason = int(rules.signal(p.p_up, settings.trade.min_confidence)), ""
            model = {"model": p.model, "inputs": json.dumps(p.inputs), "p_up": p.p_up, "path": p.path}
            market = {"seen": feed.quote.time, "bid": feed.quote.bid, "ask": feed.quote.ask}
            funds = {"balance": account.balance, "equity": account.equity}
            self._id = journal.add(
                "decisions", symbol=feed.name, time=p.time, signal=self._side, **model, **market, **funds
            )
        self.done = bool(saved and saved["state"] != "pending")

    def advance(self, barred: str) -> None:
        """`barred` is a standing reason for no entries, if there is one."""
        session, feed, side = self._session, self._feed, self._side
        if _has_order(session, self._id):
            return self._finish(Check.PASSED, f"{SIDE_NAMES[side]} {_INTERRUPTED}")
        check = self._judge_signal()
        if check > Check.AGE and feed.quote.time < self._prediction.time:
            return self._wait("the tick is older than the bar")
        if check == Check.CLOSE_FIRST:
            opposite = [position for position in session.reconciler.ours(feed.name) if position.side != side]
            if sum(self._manager.close(position, "reverse") for position in opposite):
                session.refresh()
                check = self._judge_signal()
        if check == Check.CONFIDENCE:
            return self._finish(check, f"below trade.min_confidence ({self._settings.trade.min_confidence:.0%})")
        if check == Check.AGE:
            return self.expire()
        if holdup := self._holdup(check):
            return self._wait(holdup)
        if check == Check.SAME_SIDE:
            return self._finish(check, f"a {SIDE_NAMES[side]} is already open")
        if check == Check.OTHER_SIDE:
            return self._finish(check, f"a {SIDE_NAMES[-side]} is already open on this netting account")
        if not session.reconciler.account.hedging and session.reconciler.foreign(feed.name):
            return self._finish(Check.OTHER_SIDE, "a manual or foreign position is open on this netting account")
        if self._entered_unrecorded():
            return self._finish(Check.SAME_SIDE, "history shows that an earlier run has already entered on this bar")
        while not self.done and self._retry.due() and self._order(barred or session.loss_limits.halt):
            pass
        return None

    def expire(self) -> None:
        if _has_order(self._session, self._id):
            return self._finish(Check.PASSED, _INTERRUPTED)
        old = f"the signal is too old: its bar closed {span(self._age())} ago"
        return self._finish(
            Check.AGE, f"the signal expired while {self.reason.removeprefix('waiting: ')}" if self.reason else old
        )

    def _age(self) -> float:
        """By the market's clock or, where the market stands still, by ours."""
        return max(self._feed.quote.time - self._prediction.closed_at, self._session.clock() - self._began)

    def _judge_signal(self) -> Check:
        reconciler, side = self._session.reconciler, self._side
        held = {position.side for position in reconciler.ours(self._feed.name)}
        return rules.judge_signal(
            self._plan, side, self._age(), side in held, -side in held, reconciler.account.hedging
        )

    def _holdup(self, check: Check) -> str:
        session, feed = self._session, self._feed
        if check == Check.CLOSE_FIRST:
            return session.connection.trading_disabled or "the opposite position is not closed yet"
        if not session.reconciler.current:
            return "the account's history could not be read"
        if not session.loss_limits.current:
            return "the loss limits could not be checked"
        return session.reconciler.doubt(feed.name) or (
            (feed.stale or session.connection.trading_disabled) if check == Check.PASSED else ""
        )

    def _entered_unrecorded(self) -> bool:
        """With a new journal, only the broker's history knows what this bar has had."""
        query = (
            "SELECT 1 FROM deals WHERE time >= ? AND symbol = ? AND magic = ? AND kind = 'in' "
            "AND reason != 'broker' "
            'AND NOT EXISTS (SELECT 1 FROM intents WHERE intents.ticket = deals."order")'
        )
        return bool(self._session.journal.value(query, self._prediction.time, self._feed.name, self._settings.magic))

    def _order(self, halt: str) -> bool:
        """Sizes, checks and sends the order at a fresh price. Returns whether to do so again at once."""
        session, feed, side, plan, trade = self._session, self._feed, self._side, self._plan, self._settings.trade
        terminal, symbol, quote = session.terminal, feed.symbol, feed.read_quote()
        seen = {position.id for position in session.reconciler.everyone if position.symbol == feed.name}
        if seen != {position.id for position in terminal.positions(feed.name)} or self._age() >= plan.life:
            return False  # the next poll judges the signal again

        check = rules.judge_market(plan, symbol, side, bool(halt), *quote)
        if check != Check.PASSED:
            spread = round((quote.ask - quote.bid) / symbol.point)
            reasons = {
                Check.HALT: halt,
                Check.SYMBOL: f"the broker does not allow a {SIDE_NAMES[side]} with a stop on this symbol now",
                Check.HOURS: f"outside trade.hours ({trade.hours})",
                Check.SPREAD: f"the spread is {spread} points, over trade.max_spread_points ({plan.max_spread:g})",
            }
            self._finish(check, reasons[check])
            return False

        account = session.connection.account()
        draft = OrderPlan.of(terminal, plan, symbol, side, quote, self._prediction.atr, account.equity)
        check, reason = draft.judge(terminal, plan, account, session.loss_limits.floor)
        if check != Check.PASSED:
            self._finish(check, reason)
            return False

        what = {"decision": self._id, "side": side, "volume": draft.volume, "sl": draft.sl, "tp": draft.tp}
        reply = session.sender.send(symbol, draft.request(self._settings), quote, kind="open", why="signal", **what)
        return self._answered(reply, str(draft))

    def _answered(self, reply: Reply, order: str) -> bool:
        self._requotes += reply.outcome == Outcome.REQUOTED
        if reply.outcome == Outcome.REQUOTED and self._requotes <= _REQUOTES:
            return True
        if reply.outcome == Outcome.LATER:
            self._retry.tried()
            self._wait(f"the broker answers {reply}")
        elif reply.outcome == Outcome.ACCEPTED:
            self._finish(Check.PASSED, order)
        elif reply.outcome == Outcome.UNKNOWN:
            self._finish(Check.PASSED, f"{order}: the outcome is unknown ({reply}), and it will not be sent again")
        elif reply.outcome == Outcome.BAD_STOPS:
            cure = "Widen the stops or, if this server takes none on entry, set trade.stops_after_fill"
            self._finish(Check.PASSED, f"the broker rejected it: {reply}. {cure}")
        else:
            self._finish(Check.PASSED, f"the broker rejected it: {reply}")
        return False

    def _wait(self, why: str) -> None:
        if gist(self.reason) != gist(reason := f"waiting: {why}"):
            self._session.journal.update("decisions", self._id, reason=reason)
        self.reason = reason
        if self._session.clock() - self._began >= _NOTICEABLE and gist(why) not in self._shown:
            self._shown.add(gist(why))
            log.info(self.line())

    def _finish(self, check: Check, reason: str) -> None:
        sent = _has_order(self._session, self._id)
        reason = reason if sent else f"no trade: {reason}"
        checks = json.dumps([[name, each < check] for each, name in CHECK_NAMES.items() if each <= check])
        self._session.journal.update(
            "decisions", self._id, state="sent" if sent else "skipped", reason=reason, checks=checks
        )
        self.done, self.reason = True, reason
        log.info(self.line())

    def line(self) -> str:
        p = self._prediction
        shown = [f"{name} {'?' if x is None else format(x, '.1f')}" for name, x in list(p.inputs.items())[:3]]
        call = f"up {p.p_up:4.0%}" if p.p_up > 0.5 else f"down {1 - p.p_up:4.0%}"
        return f"{stamp(p.time)[:16]} {self._feed.name} {' '.join(shown)} | {call:>9} | {self.reason}"


def abandon(session: Session, decision: int) -> None:
    """Ends a decision that an earlier run left pending, and whose bar is over."""
    sent = _has_order(session, decision)
    reason = _INTERRUPTED if sent else "no trade: the advisor was stopped before it acted"
    session.journal.update("decisions", decision, state="sent" if sent else "skipped", reason=reason)


def _has_order(session: Session, decision: int) -> bool:
    """Whether an entry for the decision was, or may have been, taken by the broker."""
    query = "SELECT 1 FROM intents WHERE decision = ? AND kind = 'open' AND state NOT IN ('refused', 'denied')"
    return bool(session.journal.value(query, decision))
