"""One live decision, from its inputs to its deals. It reads the journal alone, and loads neither pandas nor numba."""

from pathlib import Path
from typing import NamedTuple

from ea.audit.journals import named, no_decision
from ea.journal import JournalReader
from ea.journal.records import Decision, Intent, ModelRecord, Start, exit_of
from ea.reasons import INTENT_STATES, SIDE_NAMES, check_words, outcome_words
from ea.settings.strategy_file import StrategyFile
from ea.wording import amount
from model.paths import TreePath
from mt5bridge.errors import UserError
from mt5bridge.records import Deal
from mt5bridge.timeframes import PERIODS, stamp


class Explanation(NamedTuple):
    """A decision, with what led to it and what followed."""

    decision: Decision
    model: ModelRecord
    start: Start
    requests: list[Intent]
    deals: list[tuple[Deal, str]]  # each with why it closed its position, if it did
    also: list[str]  # the other symbols that have a decision for this time

    @property
    def title(self) -> str:
        d = self.decision
        return f"{d.symbol} {self.start.settings['timeframe']}, the bar of {stamp(d.time)[:16]}"

    @property
    def kind(self) -> str:
        own = "model" in StrategyFile(Path(), self.start.strategy or "").lines
        return "own model" if own else self.start.settings["model"]["kind"]

    @property
    def spread(self) -> float:
        return round((self.decision.ask - self.decision.bid) / self.start.symbol.point, 1)

    def facts(self) -> dict[str, object]:
        """Returns everything as plain values, for `--json`."""
        d, model, settings = self.decision, self.model, self.start.settings
        figures = "bid", "ask", "balance", "equity", "p_up", "raw_p_up", "gain", "cost", "signal", "inputs", "state"
        trained = {"rows": model.rows, "from": stamp(model.first_bar), "to": stamp(model.last_bar)}
        return {
            "symbol": d.symbol,
            "timeframe": settings["timeframe"],
            "time": stamp(d.time),
            "seen": stamp(d.seen),
            **{name: getattr(d, name) for name in figures},
            "spread": self.spread,
            "path": str(d.path or ""),
            "leaf": d.path.leaf if isinstance(d.path, TreePath) else None,
            "model": {"kind": self.kind, **trained},
            "checks": [{"code": code, "check": check_words(code), "passed": passed} for code, passed in d.checks],
            "reason": outcome_words(d.state, d.reason) if d.reason else "",
            "reason_code": d.reason and d.reason.code,
            "requests": [request._asdict() | {"time": stamp(request.time)} for request in self.requests],
            "deals": [
                deal._asdict() | {"time": stamp(deal.time), "net": round(deal.net, 8), "exit": why}
                for deal, why in self.deals
            ],
            "also": self.also,
        }

    def sections(self) -> list[tuple[str, str]]:
        """Words everything as pairs of a heading, which is empty after its first line, and a line."""
        d, model, width = self.decision, self.model, max(map(len, self.decision.inputs), default=0)
        quote = f"bid {d.bid}, ask {d.ask} (spread {self.spread:g} points) at {stamp(d.seen)}"
        trained = f"trained on {model.rows:,} bars, {stamp(model.first_bar)[:16]} to {stamp(model.last_bar)[:16]}"
        parts = {
            "Market": [f"{quote}; equity {amount(d.equity)}"],
            "Inputs": [f"{name:<{width}}  {'missing' if x is None else f'{x:.9g}'}" for name, x in d.inputs.items()],
            "Model": [f"{self.kind}, {trained}"],
            "Path": d.path.lines() if isinstance(d.path, TreePath) else [d.path] if d.path else [],
            "Leaf": [d.path.ending()] if isinstance(d.path, TreePath) else [],
            "Signal": self._signal_lines(),
            "Checks": [f"{'passed ' if passed else 'BLOCKED'}  {check_words(code)}" for code, passed in d.checks],
            "Requests": [line for request in self.requests for line in _request_lines(request)] or ["none"],
            "Deals": [_deal_line(deal, why) for deal, why in self.deals],
            "Outcome": [outcome_words(d.state, d.reason)],
        }
        return [("" if row else name, line) for name, lines in parts.items() for row, line in enumerate(lines)]

    def _signal_lines(self) -> list[str]:
        d, point = self.decision, self.start.symbol.point
        lines = [f"{SIDE_NAMES.get(d.signal, 'none')}: the chance of a rise is {d.p_up:.1%}"]
        if d.raw_p_up not in (None, d.p_up):
            lines.append(f"before calibration it was {d.raw_p_up:.1%}")
        if d.gain is not None and d.signal:
            cost = "" if d.cost is None else f", and the round trip costs {d.cost / point:.1f}"
            lines.append(f"the expected gain is {d.signal * d.gain / point:z.1f} points{cost}")
        return lines


def explain(journal: JournalReader, time: int | None, symbol: str | None) -> Explanation:
    """Explains the decision for the bar that holds `time`, or the latest."""
    decision, *others = _decisions_at(journal, time, _symbols(journal, symbol))
    model, requests = journal.model(decision.model), journal.intents_of(decision)
    opened = {request.position for request in requests if request.kind == "open"}
    closes = {request.ticket for request in requests if request.kind == "close"}
    deals = [
        (deal, "" if deal.kind == "in" else exit_of(deal, journal.why_closing(position)))
        for position in {request.position for request in requests if request.position}
        for deal in journal.deals_of(position)
        if position in opened or deal.order in closes
    ]
    start = journal.start(model.start)
    return Explanation(decision, model, start, requests, sorted(deals), [other.symbol for other in others])


def _symbols(journal: JournalReader, wanted: str | None) -> list[str]:
    if not (names := journal.symbols()):
        raise no_decision(journal.path)
    if not wanted:
        return names
    if not (name := named(wanted, names)):
        raise UserError(f"There is no decision on {wanted}. Give --symbol one of: {', '.join(names)}.")
    return [name]


def _decisions_at(journal: JournalReader, time: int | None, symbols: list[str]) -> list[Decision]:
    """Finds each symbol's decision for the bar that holds `time`, or its last one. The latest comes first."""
    before = [each for name in symbols if (each := journal.last_decision(name, time))]
    before.sort(key=lambda each: (-each.time, each.id))
    if time is None:
        return before
    if found := [each for each in before if time < each.time + _period(journal, each)]:
        return found
    later = [each.time for name in symbols if (each := journal.next_decision(name, time))]
    near = [f"'{stamp(t)[:16]}'" for t in [each.time for each in before[:1]] + sorted(later)[:1]]
    raise UserError(
        f"There is no decision for the bar at {stamp(time)[:16]} on the server's clock: the market was closed, "
        f"or the advisor was off. Try {' or '.join(near)}."
    )


def _period(journal: JournalReader, decision: Decision) -> int:
    return PERIODS[journal.start(journal.model(decision.model).start).settings["timeframe"]]


def _request_lines(r: Intent) -> list[str]:
    levels = f"stop {r.sl}, target {r.tp}" if r.tp else f"stop {r.sl}"
    if r.kind == "open":
        asked = f"{SIDE_NAMES[r.side]} {r.volume:g} at {r.ask if r.side > 0 else r.bid}, {levels}"
    elif r.kind == "close":
        asked = f"close position {r.position} ({r.why})"
    else:
        asked = f"give position {r.position} {levels} ({r.why})"
    answer = " ".join(str(part) for part in (r.code, r.comment) if part)
    outcome = f"{INTENT_STATES[r.state]} ({answer})" if answer else INTENT_STATES[r.state]
    return [f"{stamp(r.time)}  {asked}", f"{'':19}  -> {outcome}"]


def _deal_line(d: Deal, why: str) -> str:
    what = f"closed ({why})" if why else "opened"
    traded = f"{SIDE_NAMES[d.side]} {d.volume:g} at {d.price}" if d.side else "a charge"
    line = f"{stamp(d.time)}  {what if d.side else 'on'} position {d.position}: {traded}"
    if round(d.net, 8) or why:
        line += f", {amount(d.net, signed=True)}"
    return f'{line} "{d.comment}"' if d.comment else line
