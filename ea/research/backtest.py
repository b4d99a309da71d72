"""The walk-forward backtest, from a dataset to its verdict."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from ea.data.dataset import Dataset
from ea.research.forecast import Forecast, forecasts, start_of
from ea.research.replay import Replay
from ea.research.verdict import NULL_RUNS, Null, Verdict, judge, null_runs
from mt5bridge import fills


class CostSummary(NamedTuple):
    """What one symbol's trades paid. The last three are points for a round trip, and None with no trades."""

    symbol: str
    min_spread: float
    midnight_spread: float
    slippage: float
    commission: float
    mean_spread: float | None
    paid: float | None  # spread, slippage and commission
    break_even: float | None  # the cost at which the net result would be 0; below 0, it loses even for free

    def __str__(self) -> str:
        rates = (
            f"{self.symbol} costs: each bar's spread but at least {self.min_spread:g} points ({self.midnight_spread:g} "
            f"after midnight), slippage {self.slippage:g}, commission {self.commission:g} a lot and deal, and swap."
        )
        if self.paid is None or self.break_even is None:
            return rates
        even = f"breaks even at {self.break_even:.1f}" if self.break_even > 0 else "loses even at no cost"
        return f"{rates} A round trip paid {self.paid:.1f} points; the result {even}."


@dataclass(frozen=True)
class Backtest:
    dataset: Dataset
    forecasts: list[Forecast]
    sides: list[np.ndarray]  # each forecast's signals
    trades: pd.DataFrame  # `market` numbers the instrument, and `bar` the row of its forecast
    times: np.ndarray
    equity: np.ndarray
    null: Null
    verdict: Verdict

    def signals(self) -> pd.DataFrame:
        parts = [
            pd.DataFrame({"time": f.times, "signal": sides, "p_up": f.p_up, "symbol": each.symbol.name})
            for each, f, sides in zip(self.dataset.instruments, self.forecasts, self.sides, strict=True)
        ]
        return pd.concat(parts).sort_values("time", kind="stable")

    def undecided(self) -> int:
        """How many trades were stopped in a bar that also touched their target, so that the stop is an assumption."""
        count = 0
        for market, instrument in enumerate(self.dataset.instruments):
            t = self.trades[(self.trades.market == market) & (self.trades.exit == "stop") & (self.trades.tp > 0)]
            bars = instrument.bars[np.searchsorted(instrument.bars.time, t.close_time, side="right") - 1]
            lowest_ask = bars.low + fills.spreads(bars, self.dataset.costs_of(instrument)) * instrument.symbol.point
            touched = np.where(t.side > 0, bars.high >= t.tp, lowest_ask <= t.tp)
            count += int(np.sum(touched & (t.close_time > bars.time) & (t.side * (bars.open - t.sl) > 0)))
        return count

    def costs(self) -> list[CostSummary]:
        return [self._costs(market) for market in range(len(self.dataset.instruments))]

    def _costs(self, market: int) -> CostSummary:
        instrument, trades = self.dataset.instruments[market], self.trades[self.trades.market == market]
        symbol, bars, costs = instrument.symbol, instrument.bars, self.dataset.costs_of(instrument)
        rates = symbol.name, costs.min_spread, costs.midnight_spread, costs.slippage, costs.commission
        if trades.empty:
            return CostSummary(*rates, None, None, None)
        bought_at = np.where(trades.side > 0, trades.open_time, trades.close_time)  # the buying deal pays the spread
        spread = fills.spreads(bars[np.searchsorted(bars.time, bought_at, side="right") - 1], costs)
        slipped = costs.slippage * (1 + ~trades.exit.isin(["target", "end"]))
        size = trades.volume * symbol.trade_contract_size * symbol.point
        point_value: pd.Series = fills.in_account_currency(symbol, size, trades.close_price)
        commission = (trades.open_commission + trades.close_commission).sum()
        paid = (((spread + slipped) * point_value).sum() - commission) / point_value.sum()
        net = (trades.profit.sum() + trades.swap.sum() + commission) / point_value.sum()
        return CostSummary(*rates, float(spread.mean()), float(paid), float(paid + net))


def backtest(dataset: Dataset, start: int | None = None, runs: int = NULL_RUNS, jobs: int = -1) -> Backtest:
    """Trades from `start`, or from as soon after it as there is enough history, to the end of the bars."""
    predicted = forecasts(dataset, start_of(dataset, start), jobs)
    replay = Replay(dataset, predicted)
    trades, equity = replay.run()
    null = null_runs(replay, runs, jobs)
    verdict = judge(replay, predicted, len(trades), float(equity[-1]), null)
    times = np.append(replay.steps, replay.steps[-1] + dataset.instruments[0].bars.period - 1)
    return Backtest(dataset, predicted, replay.sides, trades, times, equity, null, verdict)
