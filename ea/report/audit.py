"""A live run against a backtest of the same bars, decision by decision."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ea.report.causes import Comparison, Difference
from ea.report.costs import RealCosts, real_costs
from ea.report.journals import named
from ea.report.record import Record, Spell, study_of
from ea.research.forecast import Forecast, forecast
from ea.research.replay import Replay
from ea.strategy import schedule
from ea.strategy.features import Features
from ea.wording import counted
from mt5bridge.barfile import read_bars
from mt5bridge.bars import Bars
from mt5bridge.catalog import name_in
from mt5bridge.errors import UserError
from mt5bridge.symbolfile import load_symbol
from mt5bridge.timeframes import NAMES, stamp

_NOISE = 2e-6  # inputs are rounded to 6 decimals, so the same value can land on either neighbour


@dataclass
class Audit:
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
        """Rounded down, so that 100% means every one."""
        return f"{self.matched * 1000 // self.compared / 10:g}%" if self.compared else "n/a"

    def causes(self) -> dict[str, int]:
        return dict(Counter(difference.cause for difference in self.differences).most_common())

    def facts(self) -> dict[str, Any]:
        return {
            "compared": self.compared,
            "matched": self.matched,
            "share": self.share,
            "causes": self.causes(),
            "differences": [each._asdict() | {"time": stamp(each.time)} for each in self.differences],
            "other_inputs": self.other_inputs,
            "backtest": {"trades": self.backtest_trades, "net_profit": round(self.backtest_profit, 2)},
            "costs": [each._asdict() for each in self.costs],
            "notes": self.notes,
        }

    def __str__(self) -> str:
        if not self.compared:
            return "No decision can be compared with a backtest yet."
        return (
            f"{self.matched:,} of {counted(self.compared, 'decision')} ({self.percent}) matched a backtest of "
            f"the same bars, in which {counted(self.backtest_trades, 'trade')} netted {self.backtest_profit:+z,.2f}."
        )


def audit(record: Record, files: Sequence[Path] = (), day_first: bool | None = None) -> Audit:
    """Against the journal's own bars or, for the symbols that `files` hold, against those."""
    result, others = Audit(costs=real_costs(record)), _other_bars(record, files, day_first)
    result.notes += [f"{name} is audited against {path.name}." for name, (path, _) in others.items()]
    for era in record.eras():
        spells, bars, forecasts = [], [], []
        for spell in era:
            name, (path, given) = spell.symbol.name, others.get(spell.symbol.name, (None, spell.closed))
            try:
                fitted = _fitted(spell, given)
                forecasts.append(_forecast(spell, fitted.resample(spell.settings.period)))
            except UserError as error:
                if path and not any(s.symbol.name == name and s is not spell for s in record.spells):
                    raise UserError(f"{path} cannot audit {name}. {error} `ea fetch` saves what is needed.") from None
                result.notes.append(f"{name} is not audited from {stamp(spell.began)[:16]} on. {error}")
                continue
            spells.append(spell)
            bars.append(fitted)
        if spells:
            _replay(result, record, spells, bars, forecasts)
    result.differences.sort()
    return result


def _replay(result: Audit, record: Record, spells: list[Spell], bars: list[Bars], forecasts: list[Forecast]) -> None:
    study = study_of(spells, bars)
    replay = Replay(study, forecasts)
    trades, equity = replay.run()
    result.backtest_trades += len(trades)
    result.backtest_profit += float(equity[-1]) - study.settings.account.deposit
    for market, (spell, predicted) in enumerate(zip(spells, forecasts, strict=True)):
        name, decisions = spell.symbol.name, spell.decisions
        revised = _revised(spell, predicted)
        comparison = Comparison(
            record, spell, predicted, replay.sides[market], trades[trades.market == market], revised
        )
        compared, differences = comparison.run()
        result.compared += compared
        result.differences += differences
        result.other_inputs += int(revised.sum())
        if spell.changed:
            result.notes.append(
                f"{name}'s settings changed at {stamp(spell.began)[:16]}. The backtest changes with them, and starts "
                "again with no position."
            )
        if revised.any():
            result.notes.append(
                f"{name}: {counted(revised.sum(), 'decision')} saw other inputs than these bars give, the first at "
                f"{stamp(decisions.time[revised].iloc[0])[:16]}. The history was revised, or is another feed's."
            )
        if beyond := int((decisions.time > predicted.times[-1]).sum()):
            result.notes.append(f"{name}: the audit leaves out {counted(beyond, 'decision')} after the last bar given.")


def _other_bars(record: Record, files: Sequence[Path], day_first: bool | None) -> dict[str, tuple[Path, Bars]]:
    names, found = [spell.symbol.name for spell in record.latest()], {}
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


def _fitted(spell: Spell, bars: Bars) -> Bars:
    """The bars up to the end of the spell."""
    if spell.settings.period % bars.period:
        raise UserError(f"{NAMES[bars.period]} bars cannot make the {spell.settings.timeframe} bars that it traded.")
    end = max(int(spell.closed.time[-1]), int(spell.decisions.time.iloc[-1])) + spell.settings.period
    bars = bars[: bars.index(min(end, spell.until))]
    bars = spell.with_forming(bars) if len(bars) else bars
    if not len(bars) or bars.time[-1] < spell.began:
        raise UserError(f"The bars do not cover its decisions, which begin at {stamp(spell.began)[:16]}.")
    return bars


def _forecast(spell: Spell, bars: Bars) -> Forecast:
    """From the spell's first decision on. A model that is never retrained may date from an earlier spell."""
    settings, first = spell.settings, bars.index(spell.began)
    start = int(spell.decisions.due.iloc[0]) if settings.model.retrain_every == "never" else spell.began
    if schedule.first_tradable(settings.model, bars.time, Features(settings).warm_up) > bars.index(start):
        raise UserError(f"There are too few bars before {stamp(start)[:16]} to train its model.")
    whole = forecast(settings, bars, start)
    return Forecast(bars, first, whole.p_up[first - whole.first :])


def _revised(spell: Spell, predicted: Forecast) -> np.ndarray:
    """For each decision, whether it saw other inputs than the backtest's."""
    rows = spell.rows_in(predicted.bars.time)
    seen = np.array([list(json.loads(text).values()) for text in spell.decisions.inputs], float)
    computed = Features(spell.settings).table(predicted.bars)[rows - 1]
    return (rows > 0) & ~np.isclose(seen, computed, rtol=0, atol=_NOISE, equal_nan=True).all(axis=1)
