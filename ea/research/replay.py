"""Lays a dataset out as the arrays that the compiled loop takes, and runs it."""

from collections.abc import Sequence
from typing import Any, NamedTuple, get_type_hints

import numpy as np
import pandas as pd

from ea.data.dataset import Dataset
from ea.research import accounting, loop
from ea.research.forecast import Forecast
from ea.strategy import days
from ea.strategy.indicators import atr
from ea.strategy.rules import Limits, Plan, signal
from mt5bridge.fills import spreads


class Outcome(NamedTuple):
    trades: pd.DataFrame
    equity: np.ndarray  # at each of the replay's steps, and after the last close


class Replay:
    def __init__(self, dataset: Dataset, forecasts: Sequence[Forecast]) -> None:
        self.dataset = dataset
        own = [dataset.settings_of(each) for each in dataset.instruments]
        self.sides = [
            signal(f.p_up, s.trade.min_confidence).astype(np.int8) for f, s in zip(forecasts, own, strict=True)
        ]
        self._markets = np.zeros(len(own), accounting.MARKET)
        bar_columns, signal_columns, row, first = [], [], 0, 0
        for m, (instrument, settings, f) in enumerate(zip(dataset.instruments, own, forecasts, strict=True)):
            bars, costs = instrument.bars[instrument.bars.index(f.times[0]) :], dataset.costs_of(instrument)
            signal_row = np.full(len(bars), -1)
            signal_row[bars.first_rows(instrument.period)] = first + np.arange(len(f.times))
            bar_columns.append(
                (bars.time, bars.open, bars.high, bars.low, bars.close, spreads(bars, costs), signal_row)
            )
            before = slice(f.first - 1, -1)
            closed_at = f.bars.time[before] + instrument.period
            signal_columns.append((self.sides[m], closed_at, atr(f.bars, settings.trade.atr_period)[before]))
            market = self._markets[m]
            market["row"], market["end"], market["period"] = row, row + len(bars), bars.period
            market["first"], market["count"], market["long"], market["short"] = first, len(f.times), -1, -1
            market["commission"], market["slippage"] = costs.commission, costs.slippage
            row, first = row + len(bars), first + len(f.times)
        self._arrays = loop.BarArrays(*_joined(bar_columns), *_joined(signal_columns))
        self.steps = self._arrays.time if len(own) == 1 else np.unique(self._arrays.time)
        self._rules = (
            days.resets(dataset.settings, int(self.steps[0]), int(self.steps[-1])),
            _records([each.symbol for each in dataset.instruments]),
            _records([Plan.of(settings) for settings in own]),
            _records([Limits.of(dataset.settings)])[0],
        )

    def run(self) -> Outcome:
        rows, equity = self.trade()
        trades = pd.DataFrame(rows).drop(columns="margin")
        names = np.array([each.symbol.name for each in self.dataset.instruments], dtype=object)
        return Outcome(
            trades.assign(symbol=names[rows["market"]], exit=np.array(accounting.EXITS)[rows["exit"]]), equity
        )

    def trade(self) -> tuple[np.ndarray, np.ndarray]:
        """The loop alone: the trades as it records them, and the equity."""
        trades, equity = np.empty(len(self._arrays.side) + 1, accounting.TRADE), np.empty(len(self.steps) + 1)
        return trades[: self._loop(trades, True, 0, equity, 1)], equity

    def rotated(self, shifts: np.ndarray, stride: int) -> np.ndarray:
        """For each shift of the signals, the equity at every `stride`-th step and at the end."""
        curves = np.empty((len(shifts), -(-len(self.steps) // stride) + 1))
        positions = np.empty(2 * len(self._markets), accounting.TRADE)
        for shift, curve in zip(shifts, curves, strict=True):
            self._loop(positions, False, int(shift), curve, stride)
        return curves

    def _loop(self, trades: np.ndarray, keep: bool, shift: int, curve: np.ndarray, stride: int) -> int:
        account = np.zeros(1, accounting.ACCOUNT)[0]
        account["balance"], account["hedging"] = self.dataset.settings.account.deposit, self.dataset.hedging
        markets = self._markets.copy()
        markets["shift"] = shift % markets["count"]
        loop.run(self.steps, self._arrays, *self._rules, markets, account, trades, keep, curve, stride)
        return int(account["trades"])


def _joined(rows: Sequence[tuple[np.ndarray, ...]]) -> tuple[np.ndarray, ...]:
    """The symbols' columns, end to end. The loop is compiled for contiguous, writable arrays."""
    columns = rows[0] if len(rows) == 1 else [np.concatenate(parts) for parts in zip(*rows, strict=True)]
    return tuple(np.require(column, requirements=["C", "A", "W"]) for column in columns)


def _records(rows: Sequence[Any]) -> np.ndarray:
    """Named tuples as a record array of their numbers, whose rows compiled code reads by the same names."""
    kinds = {float: "f8", int: "i8", bool: "?"}
    fields = [(name, kinds[kind]) for name, kind in get_type_hints(type(rows[0])).items() if kind in kinds]
    return np.array([tuple(getattr(row, name) for name, _ in fields) for row in rows], np.dtype(fields, align=True))
