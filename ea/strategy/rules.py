"""The trade rule, sizing and halts, as pure functions on numbers.

The live loop runs them as Python and the backtest compiles the same ones. `side` is +1 for a buy and -1 for a sell.
"""

from enum import IntEnum
from typing import Any, NamedTuple

from ea.settings import Settings
from ea.settings.schema import STOP_ATRS
from ea.settings.values import hours, lots_and_percent
from mt5bridge.fills import frozen, rule
from mt5bridge.orders import fit_volume, may_open, snap
from mt5bridge.symbol import Symbol
from mt5bridge.timeframes import DAY


class Plan(NamedTuple):
    """One symbol's trade settings as numbers, with 0 for what is unset."""

    lots: float
    risk_percent: float
    max_lots: float
    sl_points: float
    tp_points: float
    sl_atr: float
    tp_atr: float
    break_even_points: float
    trailing_points: float
    reverse: bool
    max_spread: float
    opens: int  # seconds after the server's midnight
    closes: int
    life: float  # seconds

    @classmethod
    def of(cls, settings: Settings) -> "Plan":
        t = settings.trade
        lots, risk_percent = lots_and_percent(t.lots)
        opens, closes = hours(t.hours) if t.hours else (0, DAY)
        stop = _distance(t.stop_loss_points, t.stop_loss_atr) or (0.0, STOP_ATRS)
        target = _distance(t.take_profit_points, t.take_profit_atr) or stop
        return cls(
            lots=lots,
            risk_percent=risk_percent,
            max_lots=settings.risk.max_lots,
            sl_points=stop[0],
            tp_points=target[0],
            sl_atr=stop[1],
            tp_atr=target[1],
            break_even_points=t.break_even_points or 0.0,
            trailing_points=t.trailing_points or 0.0,
            reverse=t.on_opposite == "reverse",
            max_spread=t.max_spread_points or 0.0,
            opens=opens,
            closes=closes,
            life=t.signal_life * settings.period,
        )


def _distance(points: float | None, atrs: float | None) -> tuple[float, float] | None:
    """A level's distance as points and ATRs, of which one is 0, or None if neither is set. ATRs win."""
    if atrs is not None:
        return 0.0, atrs
    return None if points is None else (points, 0.0)


class Limits(NamedTuple):
    """The account's loss limits as fractions, with 0 for none."""

    daily: float
    drawdown: float
    from_higher: bool
    close_on_halt: bool

    @classmethod
    def of(cls, settings: Settings) -> "Limits":
        r = settings.risk
        daily, drawdown = (r.daily_loss_percent or 0) / 100, (r.max_drawdown_percent or 0) / 100
        return cls(daily, drawdown, r.daily_anchor == "higher", r.close_on_halt)


class Check(IntEnum):
    """What stands between a signal and its order, in the order of checking."""

    CONFIDENCE = 0
    AGE = 1
    CLOSE_FIRST = 2
    SAME_SIDE = 3
    OTHER_SIDE = 4
    HALT = 5
    SYMBOL = 6
    HOURS = 7
    SPREAD = 8
    STOP = 9
    VOLUME = 10
    LOT_CAP = 11
    MARGIN = 12
    LOSS_LIMIT = 13
    PASSED = 14


def signal(p_up: Any, min_confidence: float) -> Any:
    """+1, -1, or 0 below the confidence, for a number or an array. An even chance is -1, as an unchanged bar is."""
    confident = abs(p_up - 0.5) >= min_confidence - 0.5 - 1e-12
    return (2 * (p_up > 0.5) - 1) * confident


@rule
def judge_signal(plan: Plan, side: int, age: float, same: bool, other: bool, hedging: bool) -> Check:
    """What a signal asks for, given our positions. `age` is the seconds since its bar closed."""
    if side == 0:
        return Check.CONFIDENCE
    if age >= plan.life:
        return Check.AGE
    if other and plan.reverse:
        return Check.CLOSE_FIRST
    if same:
        return Check.SAME_SIDE
    if other and not hedging:
        return Check.OTHER_SIDE
    return Check.PASSED


@rule
def judge_market(plan: Plan, symbol: Symbol, side: int, halted: bool, time: int, bid: float, ask: float) -> Check:
    """Whether an entry may be made now. None of these holds up an exit."""
    if halted:
        return Check.HALT
    if not may_open(symbol, side):
        return Check.SYMBOL
    after_open, before_close = time % DAY >= plan.opens, time % DAY < plan.closes
    if not ((after_open and before_close) if plan.opens < plan.closes else (after_open or before_close)):
        return Check.HOURS
    if plan.max_spread > 0.0 and ask - bid > (plan.max_spread + 0.01) * symbol.point:
        return Check.SPREAD
    return Check.PASSED


@rule
def _least_gap(symbol: Symbol, bid: float, ask: float) -> float:
    """How far a level must be from the closing price. A stops level of 0 often hides one that follows the spread."""
    return max(symbol.trade_stops_level * symbol.point, ask - bid, symbol.trade_tick_size)


@rule
def levels(
    plan: Plan, symbol: Symbol, side: int, price: float, bid: float, ask: float, atr: float
) -> tuple[float, float]:
    """The stop and the target (0 for none) of an entry at `price`, moved outwards where the broker needs more room."""
    closing, gap = (bid if side > 0 else ask), _least_gap(symbol, bid, ask)
    to_stop = plan.sl_atr * atr if plan.sl_atr > 0.0 else plan.sl_points * symbol.point
    to_target = plan.tp_atr * atr if plan.tp_atr > 0.0 else plan.tp_points * symbol.point
    sl = snap(symbol, price - side * max(to_stop, side * (price - closing) + gap), -side)
    tp = snap(symbol, price + side * max(to_target, side * (closing - price) + gap), side)
    return sl, (tp if to_target > 0.0 and tp > 0.0 else 0.0)


@rule
def size(plan: Plan, symbol: Symbol, equity: float, loss_per_lot: float) -> float:
    """The volume to trade, or 0 if even the smallest is too much."""
    if plan.risk_percent > 0.0:
        return fit_volume(symbol, equity * plan.risk_percent / 100.0 / loss_per_lot) if loss_per_lot > 0.0 else 0.0
    return fit_volume(symbol, plan.lots) if plan.lots > 0.0 else symbol.volume_min


@rule
def judge_size(plan: Plan, symbol: Symbol, sl: float, volume: float) -> Check:
    if not sl > 0.0:
        return Check.STOP
    if not volume > 0.0:
        return Check.VOLUME
    if volume > max(plan.max_lots, symbol.volume_min):
        return Check.LOT_CAP
    return Check.PASSED


@rule
def judge_funds(loss: float, margin: float, free_margin: float, equity: float, floor: float) -> Check:
    """Whether the account can bear a trade that loses `loss` at its stop."""
    if not margin + loss <= free_margin:
        return Check.MARGIN
    if equity - loss <= floor:
        return Check.LOSS_LIMIT
    return Check.PASSED


@rule
def moved_stop(
    plan: Plan, symbol: Symbol, side: int, opened: float, sl: float, tp: float, bid: float, ask: float
) -> float:
    """The stop after the break-even and trailing rules. It only tightens, and only where the broker would let it."""
    closing, gap, half = (bid if side > 0 else ask), _least_gap(symbol, bid, ask), 0.5 * symbol.point
    if frozen(symbol, sl, tp, closing) or (tp > 0.0 and side * (tp - closing) < gap - half):
        return sl
    gain = side * (closing - opened) / symbol.point + 0.01
    wanted = sl
    if 0.0 < plan.trailing_points <= gain:
        wanted = closing - side * max(plan.trailing_points * symbol.point, gap)
    elif 0.0 < plan.break_even_points <= gain:
        wanted = opened
    wanted = snap(symbol, wanted, -side)
    return wanted if side * (closing - wanted) > gap - half and side * (wanted - sl) > half else sl


@rule
def day_anchor(limits: Limits, balance: float, floating: float) -> float:
    """What the day's loss is measured from, given the account at the reset."""
    return balance + max(floating, 0.0) if limits.from_higher else balance


@rule
def loss_floor(reference: float, limit: float) -> float:
    """The equity at or below which a limit halts trading."""
    return reference * (1.0 - limit) + 1e-6 if limit > 0.0 else -1e300
