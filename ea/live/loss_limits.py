"""The daily-loss and drawdown halts. They watch the whole account, and survive a restart."""

from dataclasses import asdict, dataclass, replace
from typing import TypedDict

from ea.journal import Journal
from ea.live.account_history import AccountHistory
from ea.live.connection import Connection
from ea.live.controls import Controls
from ea.live.equity import EquityCheck, plausible
from ea.live.health import Clock
from ea.live.reconciler import Reconciler
from ea.live.snapshot import LimitState
from ea.reasons import Reason
from ea.settings import Settings
from ea.strategy.days import day_of
from ea.strategy.rules import Limits, day_anchor, loss_floor
from mt5bridge.fills import money
from mt5bridge.timeframes import HOUR

_GRACE = 300  # seconds within which the account counts as it was at the reset
_SET_BACK = 2 * HOUR  # a server's clock that goes back over the reset by less than this lifts no halt


class _Day(TypedDict):
    day_began: int
    day_ends: int
    anchor: float | None
    halted_for_day: bool


@dataclass(frozen=True)
class _State:
    """What the limits remember. Amounts leave out deposits and withdrawals, which are neither profit nor loss."""

    day_began: int = 0
    day_ends: int = 0
    anchor: float | None = None  # None if it could not be rebuilt
    halted_for_day: bool = False
    peak: float | None = None
    peak_from: int = 0  # when the watch for it began
    halted_at_resume: str | None = None  # set by a drawdown halt, which lasts until the next `ea resume`
    day_before: _Day | None = None  # in case the leap from it proves false
    lacking: float = 0.0  # see `AccountHistory`


class LossLimits:
    def __init__(
        self,
        settings: Settings,
        connection: Connection,
        journal: Journal,
        reconciler: Reconciler,
        controls: Controls,
        clock: Clock,
    ) -> None:
        self.limits = Limits.of(settings)
        self.floor = loss_floor(0.0, 0.0)  # the equity at which the nearer limit is reached
        self.current = False  # whether this poll's equity has been held against the limits
        self._settings, self._connection, self._journal, self._reconciler = settings, connection, journal, reconciler
        self._controls, self._clock = controls, clock
        self._state = self._saved = _State(**journal.recall("guard", {}))
        self._history = AccountHistory(connection, clock, journal.deals_of(0), self._state.lacking)
        self.equity = EquityCheck(connection, clock)
        self._updated = float("-inf")
        self._floors = self.floor, self.floor  # of the day and of the drawdown
        self._now, self._running = 0, False  # market time as last given, and whether it came to that by moving on

    @property
    def breached(self) -> bool:
        s, limits = self._state, self.limits
        return bool((limits.daily and s.halted_for_day) or (limits.drawdown and s.halted_at_resume is not None))

    @property
    def halt(self) -> Reason | None:
        """Why entries are halted, or nothing."""
        s, limits = self._state, self.limits
        if limits.drawdown and s.halted_at_resume is not None:
            return Reason("drawdown", percent=100 * limits.drawdown)
        if limits.daily and s.halted_for_day:
            return Reason("daily_loss", until=s.day_ends, percent=100 * limits.daily)
        if limits.daily and s.anchor is None and s.day_ends:
            return Reason("no_anchor", until=s.day_ends)
        return None

    def states(self) -> list[LimitState]:
        """Says how much room is left to each limit whose level is known."""
        s, (daily, drawdown), states = self._state, self._floors, []
        if daily > 0:
            states.append(self._state_of("daily_loss", "Daily loss", daily, self.limits.daily, s.halted_for_day))
            states[-1]["until"] = s.day_ends
        if drawdown > 0:
            reached = s.halted_at_resume is not None
            states.append(self._state_of("drawdown", "Drawdown", drawdown, self.limits.drawdown, reached))
        return states

    def _state_of(self, code: str, name: str, floor: float, limit: float, reached: bool) -> LimitState:
        room = 0.0 if reached else max(0.0, round(self._reconciler.account.equity - floor, 2))
        whole, level = round(floor * limit / (1 - limit), 2), round(floor, 2)
        return LimitState(code=code, name=name, unit="money", room=room, whole=whole, reached=reached, level=level)

    def update(self, now: int) -> None:
        """Holds this poll's equity against the limits. `now` is 0 while market time is not known."""
        account, self.current = self._reconciler.account, False
        if now != self._now:
            self._now, self._running = now, 0 < self._now < now
        if not (now and self.equity.believes(account, now)):
            return
        if not (self.limits.daily or self.limits.drawdown):
            self.current = True
            return
        state = self._for_the_day(self._state, now)
        if state is None:
            return
        if state.halted_at_resume is not None and state.halted_at_resume != self._controls.last_resume():
            state = replace(state, halted_at_resume=None, peak=None)

        daily = drawdown = loss_floor(0.0, 0.0)
        if state.anchor is not None:
            daily = loss_floor(state.anchor + self._history.added_since(state.day_began), self.limits.daily)
        if self.limits.drawdown:
            if state.peak is None or (self._running and now < state.peak_from - _SET_BACK):
                state = replace(state, peak_from=now)
            funding = self._history.added_since(state.peak_from)
            level = money(account.equity - funding)
            peak = level if state.peak is None else max(state.peak, level)
            state, drawdown = replace(state, peak=peak), loss_floor(money(peak + funding), self.limits.drawdown)
        if not state.halted_for_day and self._reaches(daily):
            state = replace(state, halted_for_day=True)
        if state.halted_at_resume is None and self._reaches(drawdown):
            state = replace(state, halted_at_resume=self._controls.last_resume())

        self._state, self.floor, self._updated = state, max(daily, drawdown), self._clock()
        self._floors = daily, drawdown
        if state != self._saved:
            self._journal.remember("guard", asdict(state))
            self._saved = state
        self.current = True

    def _reaches(self, floor: float) -> bool:
        """Tells whether equity has reached the floor, in two readings."""
        return self._reconciler.account.equity <= floor and plausible(self._connection.account()).equity <= floor

    def _for_the_day(self, state: _State, now: int) -> _State | None:
        """Returns the state with the anchor of the day that holds `now`, or None while that cannot be known."""
        balance, history = self._reconciler.account.balance, self._history
        set_back = now < state.day_began - _SET_BACK * state.halted_for_day
        if not (self.limits.daily and (set_back or now >= state.day_ends)):
            if not history.account_for(balance):
                return None
            if state.anchor is not None and abs(history.lacking) < abs(state.lacking):  # more deals have come
                least = state.anchor if self.limits.from_higher else 0.0
                state = replace(state, anchor=max(least, self._balance_at(state.day_began)))
            return state if state.lacking == history.lacking else replace(state, lacking=history.lacking)
        # A first tick may be left over in the terminal's cache, or misdated.
        if (set_back or state.halted_for_day) and not self._running:
            return None
        began, ends = day_of(self._settings, now)
        if not history.account_for(balance, back_to=began):
            return None
        left = _Day(
            day_began=state.day_began, day_ends=state.day_ends, anchor=state.anchor, halted_for_day=state.halted_for_day
        )
        day = _Day(day_began=began, day_ends=ends, anchor=self._anchor(began, now), halted_for_day=False)
        if set_back and state.day_before and state.day_before["day_began"] == began:
            day = state.day_before
        return replace(state, **day, day_before=None if set_back else left, lacking=history.lacking)

    def _balance_at(self, time: int) -> float:
        return money(self._reconciler.account.balance - sum(deal.net for deal in self._history.deals_since(time)))

    def _anchor(self, began: int, now: int) -> float | None:
        account, deals, balance = self._reconciler.account, self._history.deals_since(began), self._balance_at(began)
        if now - began <= _GRACE or self._clock() - self._updated <= _GRACE:
            return day_anchor(self.limits, balance, account.equity - account.balance)
        # Deals give the balance at the reset, but not the equity if a position was open then.
        opened = {deal.position for deal in deals if deal.kind == "in"}
        held = {deal.position for deal in deals if deal.side} | {position.id for position in self._reconciler.everyone}
        return None if self.limits.from_higher and held - opened else balance
