"""Short ways to build simulated terminals and trade on them."""

import numpy as np

from mt5bridge import constants as c
from mt5bridge.bars import Bars
from mt5bridge.simulator import Costs, Market, SimulatedTerminal
from mt5bridge.symbol import Symbol
from mt5bridge.timeframes import HOUR

MONDAY = 1672617600  # 2023-01-02
END = 2**31 - 1
NAME = "EURUSD"
BUY, SELL = c.ORDER_TYPE_BUY, c.ORDER_TYPE_SELL
FLAT = (1.1, 1.1, 1.1, 1.1)
FREE = Costs()


def table(rows, hours=None):
    """Hourly bars from rows of open, high, low and close, with a spread of 10 points."""
    times = MONDAY + HOUR * np.array(hours or range(len(rows)), dtype=np.int64)
    return Bars(times, *np.array(rows).T.copy(), np.full(len(rows), 9.0), np.full(len(rows), 10.0), HOUR)


def walk(count, seed=0, period=HOUR):
    """A random walk with price gaps, missing bars and a changing spread."""
    random = np.random.default_rng(seed)
    path = np.round(1.1 + np.cumsum(random.normal(0, 0.0006, (count, 4))).reshape(count, 4), 5)
    times = MONDAY + period * np.cumsum(random.choice([1, 2, 30], count, p=[0.94, 0.05, 0.01]))
    prices = path[:, 0].copy(), path.max(1), path.min(1), path[:, 3].copy()
    return Bars(times, *prices, np.full(count, 9.0), random.integers(0, 20, count).astype(float), period)


def connected(bars=None, start=None, costs=FREE, symbol=None, **options):
    market = Market(Symbol(NAME, **(symbol or {})), bars or table([FLAT] * 5), costs)
    terminal = SimulatedTerminal([market], start, **options)
    assert terminal.initialize()
    return terminal


def order(type=BUY, **fields):
    return {"action": c.TRADE_ACTION_DEAL, "symbol": NAME, "volume": 1.0, "type": type, "magic": 7} | fields


def send(terminal, type=BUY, **fields):
    return terminal.order_send(order(type, **fields))


def set_stops(terminal, ticket, **levels):
    return terminal.order_send({"action": c.TRADE_ACTION_SLTP, "position": ticket, "symbol": NAME} | levels)


def deals(terminal):
    """Without deposits."""
    return [deal for deal in terminal.history_deals_get(1, END) if deal.symbol]
