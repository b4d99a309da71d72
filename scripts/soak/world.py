"""One round's broker, with its faults and its other customers, and the settings that trade against it."""

import random
from pathlib import Path

import numpy as np

from ea.settings import Settings, settings_from
from mt5bridge.bars import Bars
from mt5bridge.constants import DEAL_ENTRY_OUT
from mt5bridge.simulator import Costs, Fault, Faults, Market, Quirks, SimulatedTerminal
from mt5bridge.symbol import Symbol
from mt5bridge.timeframes import MINUTE

MAGIC = 4242
SETTLE = 300  # market seconds
_MAX_DELAY = 120  # two bars, so that a late fill meets the next signal
_HISTORY = 600  # bars
_SYMBOLS = (
    Symbol("EURUSD", swap_mode=1, swap_long=-6.8, swap_short=4.0),
    Symbol("GBPUSD.a", trade_stops_level=30, trade_freeze_level=5, filling_mode=2, currency_base="GBP"),
    Symbol("AUDUSD", trade_tick_size=0.00005, trade_exemode=1, filling_mode=1, currency_base="AUD"),
)


def random_bars(count: int, seed: int, period: int = MINUTE) -> Bars:
    draw = np.random.default_rng(seed)
    path = np.round(1.1 * np.exp(np.cumsum(draw.normal(0, 0.0002, 4 * count))), 5).reshape(count, 4)
    times = 1_704_067_200 + period * np.arange(count)
    prices = path[:, 0].copy(), path.max(1), path.min(1), path[:, 3].copy()
    return Bars(times, *prices, np.full(count, 50.0), draw.integers(4, 16, count) * 1.0, period)


class World:
    def __init__(self, seed: int, orders: int, folder: Path) -> None:
        """Even seeds give a hedging account, and odd ones a netting account."""
        self.random, self.hedging = random.Random(seed), seed % 2 == 0
        pick, quirks = self.random.choice, Quirks.random(seed)
        self.speed = pick((1, 1, 20))  # market seconds to a second of the advisor's clock
        self.calm = False  # no more faults or strangers
        self.standstill = 0.0  # seconds that the advisor's clock has run on since the market stopped
        costs = Costs(commission=pick((0.0, 3.5)))
        count = _HISTORY + 40 * orders + 5000  # a halt idles the rest of its day
        markets = [Market(symbol, random_bars(count, 3 * seed + i), costs) for i, symbol in enumerate(_SYMBOLS)]
        self.terminal = SimulatedTerminal(
            markets,
            int(markets[0].bars.time[_HISTORY]),
            deposit=50_000,
            hedging=self.hedging,
            quirks=quirks,
            faults=Faults(seed, 0.2, max_delay=_MAX_DELAY),
        )
        self.account = self.terminal.account
        self.settings = self._settings(folder, quirks)
        self._in_flight = {symbol.name: 0 for symbol in _SYMBOLS}  # until when our last request may not have shown

    def _settings(self, folder: Path, quirks: Quirks) -> Settings:
        pick = self.random.choice
        return settings_from(
            {
                "symbols": ["EURUSD", "GBPUSD", "AUDUSD"],
                "timeframe": "M1",
                "magic": MAGIC,
                "state_dir": folder,
                "terminal": {"settle_seconds": SETTLE / self.speed},
                "features": {"rsi_period": 3},
                "model": {"train_bars": 100, "verdict_bars": 100, "retrain_every": "4h"},
                "trade": {
                    "lots": pick(("0.08", "0.02%")),
                    "stop_loss_points": 90,
                    "take_profit_points": pick((90, 150)),
                    "on_opposite": pick(("reverse", "reverse", "hold")),
                    "stops_after_fill": quirks.no_stops_on_open,
                    **pick(({}, {"trailing_points": 40}, {"break_even_points": 35})),
                },
                "risk": pick(({}, {"daily_loss_percent": 1, "close_on_halt": True, "max_drawdown_percent": 50})),
            }
        )

    @property
    def clock(self) -> float:
        return self.terminal.now / self.speed + self.standstill

    def is_foreign(self, position: int) -> bool:
        """Whether someone else has put volume into it."""
        return any(d.magic != MAGIC and d.entry != DEAL_ENTRY_OUT for d in self.account.deals.of_position(position))

    def before_call(self, function: str) -> None:
        """The market does not wait for a poll to end."""
        chance = self.random.random()
        if self.calm:
            return
        if chance < 0.02:
            self.terminal.advance(1)
        # Nothing can guard the instant between the last check of the account and the send.
        elif chance < 0.0203 and function != "account_info":
            self.terminal.faults.script(function, Fault(switch=self.random.randint(20, _MAX_DELAY)))

    def after_send(self) -> None:
        sent = self.terminal.requests[-1]
        until = self.terminal.now + (2 * _MAX_DELAY if sent.fault else 0) + 3
        self._in_flight[sent.request.symbol] = max(self._in_flight[sent.request.symbol], until)

    def between_polls(self) -> None:
        terminal = self.terminal
        if not terminal.advance(min(self.random.choice((1, 3, 10, 30, 60)), MINUTE - terminal.now % MINUTE)):
            raise RuntimeError("The advisor has stopped trading: the round's bars ran out before its orders.")
        if not self.calm and terminal.account is self.account and self.random.random() < 0.05:
            self._stranger(self.random.choice(_SYMBOLS).name)

    def _stranger(self, name: str) -> None:
        terminal, pick = self.terminal, self.random.choice
        # On a netting account an order that is already on its way cannot help meeting a stranger's position.
        if not self.hedging and terminal.now < self._in_flight[name]:
            return
        held, deed = self.account.held(name), self.random.random()
        if foreign := [position for position in held if self.is_foreign(position.identifier)]:
            terminal.close_position(foreign[0].ticket)
        elif deed < 0.3:
            terminal.open_position(name, pick((1, -1)), pick((0.03, 0.5)), magic=pick((0, 777)))
        elif deed < 0.35:
            terminal.deposit(pick((500, -500)))
        elif deed < 0.4:
            terminal.restart()
        elif held and deed < 0.8:
            terminal.change_position(pick(held).ticket, sl=0.0, comment="")
        elif held:
            terminal.close_position(pick(held).ticket, pick((0.0, 0.01)))
