"""An entry's stops, size and request at one price. `ea run` sends it, and `ea doctor` has the terminal check it."""

from typing import NamedTuple

from ea.live.ledger import SIDE_NAMES
from ea.settings import Settings
from ea.strategy import rules
from ea.strategy.rules import Check, Plan
from mt5bridge import orders
from mt5bridge.records import Account, Quote
from mt5bridge.symbol import Symbol
from mt5bridge.terminal import Terminal


class OrderPlan(NamedTuple):
    symbol: Symbol
    side: int
    quote: Quote
    sl: float
    tp: float
    volume: float
    loss: float  # at the stop, in the account's currency

    @classmethod
    def of(
        cls, terminal: Terminal, plan: Plan, symbol: Symbol, side: int, quote: Quote, atr: float, equity: float
    ) -> "OrderPlan":
        price = quote.price(side)
        sl, tp = rules.levels(plan, symbol, side, price, quote.bid, quote.ask, atr)
        loss_per_lot = -terminal.profit_per_lot(symbol, side, price, sl) if sl > 0 else 0.0
        volume = rules.size(plan, symbol, equity, loss_per_lot)
        return cls(symbol, side, quote, sl, tp, volume, volume * loss_per_lot)

    def judge(self, terminal: Terminal, plan: Plan, account: Account, floor: float) -> tuple[Check, str]:
        """The first check that it fails, and why. `floor` is the equity at which a loss limit is reached."""
        symbol, volume, loss, margin = self.symbol, self.volume, self.loss, 0.0
        check = rules.judge_size(plan, symbol, self.sl, volume)
        if check == Check.PASSED:
            margin = terminal.margin(symbol.name, self.side, volume, self.quote.price(self.side))
            check = rules.judge_funds(loss, margin, account.free_margin, account.equity, floor)
        return check, {
            Check.PASSED: "",
            Check.STOP: f"the stop would be at {self.sl}: its distance is more than the price",
            Check.VOLUME: f"trade.lots gives a size under the broker's minimum of {symbol.volume_min:g}",
            Check.LOT_CAP: f"{volume:g} lots is over risk.max_lots ({plan.max_lots:g})",
            Check.MARGIN: f"margin {margin:.2f} and risk {loss:.2f} exceed the {account.free_margin:.2f} free",
            Check.LOSS_LIMIT: f"a loss of {loss:.2f} at the stop would reach a loss limit",
        }[check]

    def request(self, settings: Settings) -> orders.Request:
        trade = settings.trade
        sl, tp = (0.0, 0.0) if trade.stops_after_fill else (self.sl, self.tp)
        return orders.open_request(
            self.symbol, self.side, self.volume, self.quote, sl, tp, settings.magic, trade.deviation_points
        )

    def __str__(self) -> str:
        text = f"{SIDE_NAMES[self.side]} {self.volume:g} at {self.quote.price(self.side)}, stop {self.sl}"
        return f"{text}, target {self.tp}" if self.tp else text
