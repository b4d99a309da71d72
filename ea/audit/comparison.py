"""A live run against a backtest of the same bars, decision by decision."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ea.audit.causes import Comparison, Difference, backtest_decisions
from ea.audit.costs import RealCosts, real_costs
from ea.audit.journals import named
from ea.audit.run_history import RunHistory, Segment, replay_of
from ea.research.forecast import Forecast, forecast
from ea.strategy.features import Features
from ea.strategy.pipeline import Pipeline
from ea.wording import amount, counted
from mt5bridge.barfile import read_bars
from mt5bridge.bars import Bars
from mt5bridge.catalog import name_in
from mt5bridge.errors import UserError
from mt5bridge.fills import money
from mt5bridge.symbolfile import load_symbol
from mt5bridge.timeframes import NAMES, stamp

_NOISE = 2e-6  # inputs are rounded to 6 decimals, so the same value can land on either neighbour


@dataclass
class Audit:
    """How a live run compares with a backtest of the same bars."""

    compared: int = 0  # bars on which the run or the backtest made a decision
    differences: list[Difference] = field(default_factory=list)
    other_inputs: int = 0  # decisions whose inputs differ, whether or not that changed them
    backtest_trades: int = 0
    backtest_profit: float = 0.0
    costs: list[RealCosts] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def matched(self) -> int:
        return self.compared - len(self.differences)

    @property
    def share(self) -> float | None:
        return self.matched / self.compared if self.compared else None

    @property
    def percent(self) -> str:
        """Words the share that matched. It is rounded down, so that 100% means every one."""
        return f"{self.matched * 1000 // self.compared / 10:g}%" if self.compared else "n/a"

    def causes(self) -> dict[str, int]:
        return dict(Counter(difference.cause for difference in self.differences).most_common())

    def facts(self) -> dict[str, object]:
        return {
            "compared": self.compared,
            "matched": self.matched,
            "share": self.share,
            "causes": self.causes(),
            "differences": [each._asdict() | {"time": stamp(each.time)} for each in self.differences],
            "other_inputs": self.other_inputs,
            "backtest": {"trades": self.backtest_trades, "net_profit": money(self.backtest_profit)},
            "costs": [each._asdict() for each in self.costs],
            "notes": self.notes,
        }

    def __str__(self) -> str:
        if not self.compared:
            return "No decision can be compared with a backtest yet."
        return (
            f"{self.matched:,} of {counted(self.compared, 'decision')} ({self.percent}) matched a backtest of the same "
            f"bars, in which {counted(self.backtest_trades, 'trade')} netted {amount(self.backtest_profit, True)}."
        )


def audit(history: RunHistory, files: Sequence[Path] = (), day_first: bool | None = None) -> Audit:
    """Compares a run with a backtest on the journal's own bars or, for the symbols that `files` hold, on those."""
    result, others = Audit(costs=real_costs(history)), _other_bars(history, files, day_first)
    result.notes += [f"{name} is audited against {path.name}." for name, (path, _) in others.items()]
    for era in history.eras():
        segments, bars, forecasts = [], [], []
        for segment in era:
            name, (path, given) = segment.symbol.name, others.get(segment.symbol.name, (None, segment.closed))
            try:
                fitted = _fitted(segment, given)
                forecasts.append(_forecast(segment, fitted.resample(segment.settings.period)))
            except UserError as error:
                if path and not any(s.symbol.name == name and s is not segment for s in history.segments):
                    raise UserError(f"{path} cannot audit {name}. {error} `ea fetch` saves what is needed.") from None
                result.notes.append(f"{name} is not audited from {stamp(segment.began)[:16]} on. {error}")
                continue
            segments.append(segment)
            bars.append(fitted)
        if segments:
            _replay(result, history, segments, bars, forecasts)
    result.differences.sort()
    return result


def _replay(
    result: Audit, history: RunHistory, segments: list[Segment], bars: list[Bars], forecasts: list[Forecast]
) -> None:
    replay = replay_of(segments, bars, forecasts)
    outcome = replay.run()
    trades, equity = outcome.trades, outcome.equity
    result.backtest_trades += len(trades)
    result.backtest_profit += float(equity[-1]) - replay.dataset.settings.account.deposit
    for market, (segment, predicted) in enumerate(zip(segments, forecasts, strict=True)):
        name, decisions = segment.symbol.name, segment.decisions
        revised = _revised(segment, predicted)
        own, checks = trades[trades.market == market], outcome.fates[name].checks
        tested = backtest_decisions(predicted, replay.sides[market], own, checks)
        comparison = Comparison(history, segment, tested, own, revised)
        compared, differences = comparison.run()
        result.compared += compared
        result.differences += differences
        result.other_inputs += int(revised.sum())
        if segment.changed:
            result.notes.append(
                f"{name}'s {segment.changed} changed at {stamp(segment.began)[:16]}. The backtest changes with "
                "them, and starts again with no position."
            )
        if not segment.runnable:
            result.notes.append(
                f"{name}'s strategy file has changed since {stamp(segment.began)[:16]}, so the backtest trades the "
                "predictions that were saved. --run-saved-code makes them again, by running the journal's copy."
            )
        if revised.any():
            result.notes.append(
                f"{name}: {counted(revised.sum(), 'decision')} saw other inputs than these bars give, the first at "
                f"{stamp(decisions.time[revised].iloc[0])[:16]}. The history was revised, or is another feed's."
            )
        if beyond := int((decisions.time > predicted.times[-1]).sum()):
            result.notes.append(f"{name}: the audit leaves out {counted(beyond, 'decision')} after the last bar given.")


def _other_bars(history: RunHistory, files: Sequence[Path], day_first: bool | None) -> dict[str, tuple[Path, Bars]]:
    names, found = [segment.symbol.name for segment in history.latest()], {}
    for path in files:
        bars, saved = read_bars(path, day_first).bars, load_symbol(path)
        held = saved.symbol.name if saved else name_in(path)
        name = named(held, names) if held else names[0] if len(names) == 1 else None
        if name is None or name in found:
            raise UserError(
                f"{path} holds {held or 'no symbol that its name tells'}, and the run traded {', '.join(names)}. "
                "Give at most one file for each, named after its symbol."
            )
        found[name] = path, bars
    return found


def _fitted(segment: Segment, bars: Bars) -> Bars:
    """Cuts the bars off at the end of the segment, and refuses those that cannot stand for it."""
    if segment.settings.period % bars.period:
        raise UserError(f"{NAMES[bars.period]} bars cannot make the {segment.settings.timeframe} bars that it traded.")
    end = max(int(segment.closed.time[-1]), int(segment.decisions.time.iloc[-1])) + segment.settings.period
    bars = bars[: bars.index(min(end, segment.until))]
    bars = segment.with_forming(bars) if len(bars) else bars
    if not len(bars) or bars.time[-1] < segment.began:
        raise UserError(f"The bars do not cover its decisions, which begin at {stamp(segment.began)[:16]}.")
    return bars


def _forecast(segment: Segment, bars: Bars) -> Forecast:
    """Predicts from the segment's first decision on. A model that is never retrained may date from an earlier one."""
    settings, first = segment.settings, bars.index(segment.began)
    start = int(segment.decisions.due.iloc[0]) if settings.model.retrain_every == "never" else segment.began
    if not segment.runnable:
        return segment.calls(bars)
    if Pipeline(settings, segment.market_data(bars)).first_tradable(bars.time) > bars.index(start):
        raise UserError(f"There are too few bars before {stamp(start)[:16]} to train its model.")
    whole = forecast(settings, segment.market_data(bars), start)
    return whole.since(first)


def _revised(segment: Segment, predicted: Forecast) -> np.ndarray:
    """Tells for each decision whether it saw other inputs than the backtest's."""
    rows = segment.rows_in(predicted.bars.time)
    if not segment.runnable:
        return np.zeros(len(rows), bool)
    seen, data = (
        np.array([list(json.loads(text).values()) for text in segment.decisions.inputs], float),
        segment.market_data(predicted.bars),
    )
    computed = Features(segment.settings, data).table(data)[rows - 1]
    return (rows > 0) & ~np.isclose(seen, computed, rtol=0, atol=_NOISE, equal_nan=True).all(axis=1)
