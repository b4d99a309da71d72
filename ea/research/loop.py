"""The compiled backtest: the simulated terminal's step, then the advisor's poll, at each bar's opening.

Only the bookkeeping is here. Every price, size and judgement comes from the functions that those two call.
"""

import zlib
from pathlib import Path
from typing import Any

import numpy as np
from numba import njit
from numba.extending import register_jitable

from ea.strategy import rules
from ea.strategy.rules import Check
from mt5bridge import fills, orders
from mt5bridge.timeframes import DAY

EXITS = ("", "stop", "target", "reverse", "halt", "end")
_REVERSE, _HALT, _END = 3, 4, 5


def layout(integers: str, floats: str) -> np.dtype:
    return np.dtype([(name, "i8") for name in integers.split()] + [(name, "f8") for name in floats.split()])


# A trade's row is its position while it is open. `exit` is then why it is to be closed, or 0.
TRADE = layout(
    "market side open_time close_time exit bar",
    "volume open_price close_price sl tp open_commission close_commission swap profit margin",
)
# `row` to `end` are a symbol's rows in the bars, and `first` and `count` its rows in the signals.
MARKET = layout("row end period first count seen live bar waiting long short", "bid ask commission slippage")
ACCOUNT = layout("hedging day_began trades halted_for_day halted", "balance today anchor peak")


@register_jitable
def _book(account: Any, amount: float, time: int) -> None:
    account.balance = fills.money(account.balance + amount)
    if time >= account.day_began:
        account.today += amount


@register_jitable
def _close(account: Any, market: Any, symbol: Any, trade: Any, time: int, price: float, why: int) -> None:
    trade.close_time, trade.close_price, trade.exit = time, price, why
    trade.profit = fills.profit(symbol, trade.side, trade.volume, trade.open_price, price)
    trade.close_commission = fills.commission(trade.volume, market.commission)
    _book(account, trade.profit + trade.swap + trade.close_commission, time)
    if trade.side > 0:
        market.long = -1
    else:
        market.short = -1


@register_jitable
def _close_at_market(account: Any, market: Any, symbol: Any, trade: Any, time: int) -> None:
    """A close that the broker would refuse is tried again at the next step."""
    if market.live and not fills.frozen(symbol, trade.sl, trade.tp, market.bid if trade.side > 0 else market.ask):
        price = fills.market_fill(symbol, -trade.side, market.bid, market.ask, market.slippage)
        _close(account, market, symbol, trade, time, price, trade.exit)


@register_jitable
def _touch(
    account: Any, market: Any, symbol: Any, trade: Any, time: int, first: float, high: float, low: float
) -> None:
    why, price = fills.exit_fill(symbol, trade.side, trade.sl, trade.tp, first, high, low, market.slippage)
    if why != fills.OPEN:
        _close(account, market, symbol, trade, time, price, why)


@register_jitable
def _standing(account: Any, markets: Any, symbols: Any, trades: Any) -> tuple[float, float]:
    """Equity, and the margin in use."""
    equity, margin = account.balance, 0.0
    for m in range(len(markets)):
        market = markets[m]
        if market.long >= 0:
            trade = trades[market.long]
            equity += fills.profit(symbols[m], 1, trade.volume, trade.open_price, market.bid) + trade.swap
            margin += trade.margin
        if market.short >= 0:
            trade = trades[market.short]
            equity += fills.profit(symbols[m], -1, trade.volume, trade.open_price, market.ask) + trade.swap
            margin += trade.margin
    return fills.money(equity), margin


@register_jitable
def _open(
    account: Any, market: Any, symbol: Any, plan: Any, limits: Any, trade: Any, atr: float, equity: float, used: float
) -> bool:
    """Fills in `trade`, whose side and time are set, if the account can take it."""
    side, bid, ask = trade.side, market.bid, market.ask
    asked = ask if side > 0 else bid
    sl, tp = rules.levels(plan, symbol, side, asked, bid, ask, atr)
    loss_per_lot = -(fills.profit(symbol, side, symbol.volume_max, asked, sl) / symbol.volume_max)
    volume = rules.size(plan, symbol, equity, loss_per_lot)
    if rules.judge_size(plan, symbol, sl, volume) != Check.PASSED:
        return False
    floor = max(rules.loss_floor(account.anchor, limits.daily), rules.loss_floor(account.peak, limits.drawdown))
    needed, free = fills.margin(symbol, volume, asked), fills.money(equity - used)
    if rules.judge_funds(volume * loss_per_lot, needed, free, equity, floor) != Check.PASSED:
        return False
    trade.open_price = fills.market_fill(symbol, side, bid, ask, market.slippage)
    trade.volume, trade.sl, trade.tp, trade.swap, trade.exit = volume, sl, tp, 0.0, 0
    trade.margin = fills.margin(symbol, volume, trade.open_price)
    trade.open_commission = fills.commission(volume, market.commission)
    _book(account, trade.open_commission, trade.open_time)
    return True


def _compiled(rules_version: int) -> Any:
    """numba's disk cache watches one file. It also keys on a closure's values, so edited rules are compiled anew."""

    @njit(cache=True, nogil=True, error_model="numpy", _nrt=False)  # type: ignore[call-overload]
    def run(
        steps: Any, bars: Any, signals: Any, resets: Any, symbols: Any, plans: Any, limits: Any,
        markets: Any, account: Any, trades: Any, keep: bool, shift: int, curve: Any, stride: int,
    ) -> int:  # fmt: skip
        """Trades the signals, rotated by `shift` bars, and writes the equity at every `stride`-th step to `curve`.

        Unless `keep` is set, each position's row in `trades` is used again.
        """
        time, opened, high, low, close, spread, signal_row = bars
        sides, closed_at, atr = signals
        guarded = limits.daily > 0.0 or limits.drawdown > 0.0
        day, written, countdown = 0, 0, 1
        for step in range(len(steps) + 1):
            now = steps[step] if step < len(steps) else 2**62  # a last step ends every bar
            new_day = False
            while guarded and step < len(steps) and resets[day] <= now:
                account.day_began, account.today, account.halted_for_day, new_day = resets[day], 0.0, 0, True
                day += 1

            for m in range(len(markets)):
                market, symbol = markets[m], symbols[m]
                row = market.row - 1
                if market.live and time[row] + market.period <= now:
                    market.live, ended = 0, time[row] + market.period - 1
                    if market.long >= 0:
                        _touch(account, market, symbol, trades[market.long], ended, opened[row], high[row], low[row])
                    if market.short >= 0:
                        first = fills.ask_price(symbol, opened[row], spread[row])
                        top = fills.ask_price(symbol, high[row], spread[row])
                        bottom = fills.ask_price(symbol, low[row], spread[row])
                        _touch(account, market, symbol, trades[market.short], ended, first, top, bottom)
                    market.bid, market.ask = close[row], fills.ask_price(symbol, close[row], spread[row])
                row += 1
                if row < market.end and time[row] == now:
                    market.row, market.live = row + 1, 1
                    market.bid, market.ask = opened[row], fills.ask_price(symbol, opened[row], spread[row])
                    for held in (market.long, market.short):
                        if held >= 0:
                            trade = trades[held]
                            if now // DAY != market.seen // DAY:
                                nights = fills.swap_nights(symbol, market.seen, now)
                                swap = fills.swap(
                                    symbol, trade.side, trade.volume, trade.open_price, market.bid, nights
                                )
                                trade.swap = fills.money(trade.swap + swap)
                            price = market.bid if trade.side > 0 else market.ask
                            _touch(account, market, symbol, trade, now, price, price, price)
                    market.seen = now
                    if signal_row[row] >= 0:
                        market.bar, market.waiting = signal_row[row], 2
            if step == len(steps):
                break

            countdown -= 1
            if guarded or countdown == 0:
                equity = _standing(account, markets, symbols, trades)[0]
                if countdown == 0:
                    curve[written], written, countdown = equity, written + 1, stride
                if new_day:
                    began = fills.money(account.balance - account.today)
                    account.anchor = rules.day_anchor(limits, began, equity - account.balance)
                account.peak = max(account.peak, equity)
                account.halted_for_day |= equity <= rules.loss_floor(account.anchor, limits.daily)
                account.halted |= equity <= rules.loss_floor(account.peak, limits.drawdown)
            halted = account.halted + account.halted_for_day > 0

            for m in range(len(markets)):
                market, symbol, plan = markets[m], symbols[m], plans[m]
                trails = market.waiting == 2 and plan.trailing_points + plan.break_even_points > 0.0
                for held in (market.long, market.short):
                    if held >= 0:
                        trade = trades[held]
                        if halted and limits.close_on_halt and trade.exit == 0:
                            trade.exit = _HALT
                        if trade.exit != 0:
                            _close_at_market(account, market, symbol, trade, now)
                        elif trails:
                            position = trade.side, trade.open_price, trade.sl, trade.tp
                            trade.sl = rules.moved_stop(plan, symbol, *position, market.bid, market.ask)
                if not (market.waiting and market.live):
                    continue

                rotated = market.bar - market.first + shift % market.count
                side = int(sides[market.first + rotated - (market.count if rotated >= market.count else 0)])
                same, other = (market.long, market.short) if side > 0 else (market.short, market.long)
                age = now - closed_at[market.bar]
                check = rules.judge_signal(plan, side, age, same >= 0, other >= 0, account.hedging != 0)
                if check == Check.CLOSE_FIRST:
                    trades[other].exit = trades[other].exit or _REVERSE
                    _close_at_market(account, market, symbol, trades[other], now)
                    if (market.short if side > 0 else market.long) >= 0:
                        market.waiting = 1
                        continue
                    check = rules.judge_signal(plan, side, age, same >= 0, False, account.hedging != 0)
                market.waiting = 0
                if check != Check.PASSED:
                    continue
                if rules.judge_market(plan, symbol, side, halted, now, market.bid, market.ask) != Check.PASSED:
                    continue
                equity, used = _standing(account, markets, symbols, trades)
                held = account.trades if keep else 2 * m + (side > 0)
                trade = trades[held]
                trade.market, trade.side, trade.open_time, trade.bar = m, side, now, market.bar - market.first
                if _open(account, market, symbol, plan, limits, trade, atr[market.bar], equity, used):
                    account.trades += 1
                    market.long, market.short = (held, market.short) if side > 0 else (market.long, held)

        for m in range(len(markets)):
            market = markets[m]
            for held in (market.long, market.short):
                if held >= 0:
                    price = market.bid if trades[held].side > 0 else market.ask
                    _close(account, market, symbols[m], trades[held], market.seen + market.period - 1, price, _END)
        curve[written] = account.balance
        return rules_version

    return run


run = _compiled(zlib.crc32(b"".join(Path(str(module.__file__)).read_bytes() for module in (rules, fills, orders))))
