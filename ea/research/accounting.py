"""The backtest's records, and the bookkeeping on them."""

from typing import Any

import numpy as np

from ea.strategy import rules
from ea.strategy.rules import Check
from mt5bridge import fills
from mt5bridge.fills import rule

EXITS = ("", "stop", "target", "reverse", "halt", "end")
REVERSE, HALT, END = 3, 4, 5


def _layout(integers: str, floats: str) -> np.dtype:
    return np.dtype([(name, "i8") for name in integers.split()] + [(name, "f8") for name in floats.split()])


# A trade's row is its position while it is open. `exit` is then why it is to be closed, or 0.
TRADE = _layout(
    "market side open_time close_time exit bar",
    "volume open_price close_price sl tp open_commission close_commission swap profit margin",
)
# `row` to `end` are the bars still to open, and the signals are `count` rows from `first`, rotated by `shift`.
# `long` and `short` are rows of the trades, or -1. `bar` is the signal's row: `fresh` in its first step,
# and `waiting` until it is decided. `live` is whether the bar that opened at `seen` is still going.
MARKET = _layout(
    "row end period first count shift seen live bar fresh waiting long short", "bid ask commission slippage"
)
ACCOUNT = _layout("hedging day_began trades halted_for_day halted", "balance today anchor peak")


@rule
def _book(account: Any, amount: float, time: int) -> None:
    account.balance = fills.money(account.balance + amount)
    account.today += amount * (time >= account.day_began)


@rule
def close(account: Any, market: Any, symbol: Any, trade: Any, time: int, price: float, why: int) -> None:
    trade.close_time, trade.close_price, trade.exit = time, price, why
    trade.profit = fills.profit(symbol, trade.side, trade.volume, trade.open_price, price)
    trade.close_commission = trade.open_commission
    _book(account, trade.profit + trade.swap + trade.close_commission, time)
    market.long, market.short = (-1, market.short) if trade.side > 0 else (market.long, -1)


@rule
def close_at_market(account: Any, market: Any, symbol: Any, trade: Any, time: int) -> None:
    """A close that the broker would refuse is tried again at the next step."""
    if market.live and not fills.frozen(symbol, trade.sl, trade.tp, market.bid if trade.side > 0 else market.ask):
        price = fills.market_fill(symbol, -trade.side, market.bid, market.ask, market.slippage)
        close(account, market, symbol, trade, time, price, trade.exit)


@rule
def check_stops(
    account: Any, market: Any, symbol: Any, trade: Any, time: int, first: float, high: float, low: float
) -> None:
    why, price = fills.exit_fill(symbol, trade.side, trade.sl, trade.tp, first, high, low, market.slippage)
    if why != fills.OPEN:
        close(account, market, symbol, trade, time, price, why)


@rule
def floating(symbol: Any, trade: Any, side: int, price: float) -> float:
    return fills.profit(symbol, side, trade.volume, trade.open_price, price) + trade.swap


@rule
def standing(account: Any, markets: Any, symbols: Any, trades: Any) -> tuple[float, float]:
    """Equity, and the margin in use."""
    equity, margin = account.balance, 0.0
    for m in range(len(markets)):
        market = markets[m]
        if market.long >= 0:
            equity += floating(symbols[m], trades[market.long], 1, market.bid)
            margin += trades[market.long].margin
        if market.short >= 0:
            equity += floating(symbols[m], trades[market.short], -1, market.ask)
            margin += trades[market.short].margin
    return fills.money(equity), margin


@rule
def enter(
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
