"""The daily-loss and drawdown halts. They watch the whole account, and survive a restart."""

from dataclasses import asdict, dataclass, replace

from ea.journal import Journal
from ea.live.connection import Connection
from ea.live.controls import Controls
from ea.live.health import Clock
from ea.live.reconciler import Reconciler
from ea.reasons import Reason
from ea.settings import Settings
from ea.strategy.days import day_of
from ea.strategy.rules import Limits, day_anchor, loss_floor
from mt5bridge.errors import TerminalError
from mt5bridge.fills import money

_GRACE = 300  # seconds within which the account counts as it was at the reset


@dataclass(frozen=True)
class _State:
    """Amounts leave out deposits and withdrawals, which are neither profit nor loss."""

    day_began: int = 0
    day_ends: int = 0
    anchor: float | None = None  # None if it could not be rebuilt
    halted_for_day: bool = False
    peak: float | None = None
    peak_from: int = 0  # when the watch for it began
    halted_at_resume: str | None = None  # set by a drawdown halt, which lasts until the next `ea resume`


class LossLimits:
    def __init__(
        self,
        settings: Settings,
        connection: Connection,
        journal: Journal,
        reconciler: Reconciler,
        folder: Controls,
        clock: Clock,
    ) -> None:
        self.limits = Limits.of(settings)
        self.floor = loss_floor(0.0, 0.0)  # the equity at which the nearer limit is reached
        self.current = False  # whether this poll's equity has been held against the limits
        self._settings, self._connection, self._journal, self._reconciler = settings, connection, journal, reconciler
        self._folder, self._clock = folder, clock
        self._state = self._saved = _State(**journal.recall("guard", {}))
        self._updated = float("-inf")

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

    def update(self, now: int) -> None:
        account, funds = self._reconciler.account, self._reconciler.funds
        self.current = not (self.limits.daily or self.limits.drawdown)
        if self.current or not funds.explains(account.balance):
            return
        state, equity = self._state, account.equity
        if self.limits.daily and now >= state.day_ends:
            began, ends = day_of(self._settings, now)
            state = replace(
                state, day_began=began, day_ends=ends, anchor=self._anchor(began, now), halted_for_day=False
            )
        if state.halted_at_resume is not None and state.halted_at_resume != self._folder.last_resume():
            state = replace(state, halted_at_resume=None, peak=None)

        daily = drawdown = loss_floor(0.0, 0.0)
        if state.anchor is not None:
            daily = loss_floor(state.anchor + funds.added_since(state.day_began), self.limits.daily)
        if self.limits.drawdown:
            if state.peak is None:
                state = replace(state, peak_from=now)
            funding = funds.added_since(state.peak_from)
            peak = money(equity - funding) if state.peak is None else max(state.peak, money(equity - funding))
            state, drawdown = replace(state, peak=peak), loss_floor(money(peak + funding), self.limits.drawdown)
        if equity <= daily:
            state = replace(state, halted_for_day=True)
        if equity <= drawdown and state.halted_at_resume is None:
            state = replace(state, halted_at_resume=self._folder.last_resume())

        self._state, self.floor, self._updated = state, max(daily, drawdown), self._clock()
        if state != self._saved:
            self._journal.remember("guard", asdict(state))
            self._saved = state
        self.current = True

    def _anchor(self, began: int, now: int) -> float | None:
        account, deals = self._reconciler.account, self._connection.terminal.deals_since(began)
        if self._connection.account().balance != account.balance:
            raise TerminalError("the account changed while the day's anchor was being read")
        balance = money(account.balance - sum(deal.net for deal in deals))
        if now - began <= _GRACE or self._clock() - self._updated <= _GRACE:
            return day_anchor(self.limits, balance, account.equity - account.balance)
        # Deals give the balance at the reset, but not the equity if a position was open then.
        opened = {deal.position for deal in deals if deal.kind == "in"}
        held = {deal.position for deal in deals if deal.side} | {position.id for position in self._reconciler.everyone}
        return None if self.limits.from_higher and held - opened else balance
