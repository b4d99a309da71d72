"""One live decision, from its inputs to its deals. It reads the journal alone, and loads neither pandas nor numba."""

import re
from typing import Any

from ea.audit.journals import named, no_decision
from ea.journal import JournalReader
from ea.journal.records import Decision, exit_of
from ea.reasons import INTENT_STATES, SIDE_NAMES, check_words, outcome_words
from mt5bridge.errors import UserError
from mt5bridge.timeframes import PERIODS, stamp

Facts = dict[str, Any]


def explain(journal: JournalReader, time: int | None, symbol: str | None) -> Facts:
    """The decision for the bar that holds `time`, or the latest. `also` names the other symbols that have one."""
    names = journal.symbols()
    if not names:
        raise no_decision(journal.path)
    if symbol:
        if not (name := named(symbol, names)):
            raise UserError(f"There is no decision on {symbol}. Give --symbol one of: {', '.join(names)}.")
        names = [name]
    moment = 2**62 if time is None else time
    before = [each for name in names if (each := journal.last_decision(name, moment))]
    before.sort(key=lambda each: (-each.time, each.id))
    found = [each for each in before if time is None or time < each.time + _period(journal, each)]
    if not found:
        later = [each.time for name in names if (each := journal.next_decision(name, moment))]
        near = [f"'{stamp(t)[:16]}'" for t in [each.time for each in before[:1]] + sorted(later)[:1]]
        raise UserError(
            f"There is no decision for the bar at {stamp(moment)[:16]} on the server's clock: the market was closed, "
            f"or the advisor was off. Try {' or '.join(near)}."
        )
    return _facts(journal, found[0]) | {"also": [each.symbol for each in found[1:]]}


def _period(journal: JournalReader, decision: Decision) -> int:
    return PERIODS[journal.start(journal.model(decision.model).start).settings["timeframe"]]


def _facts(journal: JournalReader, decision: Decision) -> Facts:
    model = journal.model(decision.model)
    start = journal.start(model.start)
    settings, point = start.settings, start.symbol.point
    requests = [intent._asdict() for intent in journal.intents_of(decision)]
    positions = sorted({request["position"] for request in requests if request["kind"] == "open"} - {None})
    closes = {request["ticket"] for request in requests if request["kind"] == "close"}
    deals = [
        deal
        for position in sorted({request["position"] for request in requests} - {None})
        for deal in journal.deals_of(position)
        if position in positions or deal.order in closes
    ]
    leaf = re.search(r"\(down ([\d.e+-]+), up ([\d.e+-]+)\)$", decision.path)
    return {
        "symbol": decision.symbol,
        "timeframe": settings["timeframe"],
        "time": stamp(decision.time),
        "seen": stamp(decision.seen),
        **{key: getattr(decision, key) for key in ("bid", "ask", "balance", "equity", "p_up", "signal", "path")},
        "spread": round((decision.ask - decision.bid) / point, 1),
        "inputs": decision.inputs,
        "leaf": {"down": float(leaf[1]), "up": float(leaf[2])} if leaf else None,
        "model": {
            "kind": settings["model"]["kind"],
            "rows": model.rows,
            "from": stamp(model.first_bar),
            "to": stamp(model.last_bar),
        },
        "checks": [{"check": check_words(name), "passed": passed} for name, passed in decision.checks],
        "state": decision.state,
        "reason": outcome_words(decision.state, decision.reason),
        "requests": [dict(request) | {"time": stamp(request["time"])} for request in requests],
        "deals": [
            deal._asdict()
            | {"time": stamp(deal.time), "net": round(deal.net, 2)}
            | {"exit": "" if deal.kind == "in" else exit_of(deal, journal.why_closing(deal.position))}
            for deal in sorted(deals)
        ],
    }


def sections(facts: Facts) -> list[tuple[str, str]]:
    """The facts as pairs of a heading, which is empty after its first line, and a line."""
    model, inputs = facts["model"], facts["inputs"]
    width = max(map(len, inputs))
    conditions, _, leaf = facts["path"].rpartition(": ")
    parts = {
        "Market": [
            f"bid {facts['bid']}, ask {facts['ask']} (spread {facts['spread']:g} points) at {facts['seen']}; "
            f"equity {facts['equity']:,.2f}"
        ],
        "Inputs": [f"{name:<{width}}  {'missing' if x is None else format(x, '.9g')}" for name, x in inputs.items()],
        "Model": [f"{model['kind']}, trained on {model['rows']:,} bars, {model['from'][:16]} to {model['to'][:16]}"],
        "Path": re.split(" and |; ", conditions),
        "Leaf": [leaf],
        "Signal": [f"{SIDE_NAMES.get(facts['signal'], 'none')}: the chance of a rise is {facts['p_up']:.1%}"],
        "Checks": [f"{'passed ' if each['passed'] else 'BLOCKED'}  {each['check']}" for each in facts["checks"]],
        "Requests": [line for request in facts["requests"] for line in _request_lines(request)] or ["none"],
        "Deals": [_deal_line(deal) for deal in facts["deals"]],
        "Outcome": [facts["reason"]],
    }
    return [("" if row else name, line) for name, lines in parts.items() for row, line in enumerate(lines)]


def _request_lines(r: Facts) -> list[str]:
    levels = f"stop {r['sl']}, target {r['tp']}" if r["tp"] else f"stop {r['sl']}"
    if r["kind"] == "open":
        asked = f"{SIDE_NAMES[r['side']]} {r['volume']:g} at {r['ask'] if r['side'] > 0 else r['bid']}, {levels}"
    elif r["kind"] == "close":
        asked = f"close position {r['position']} ({r['why']})"
    else:
        asked = f"give position {r['position']} {levels} ({r['why']})"
    answer = " ".join(str(part) for part in (r["code"], r["comment"]) if part)
    outcome = f"{INTENT_STATES[r['state']]} ({answer})" if answer else INTENT_STATES[r["state"]]
    return [f"{r['time']}  {asked}", f"{'':19}  -> {outcome}"]


def _deal_line(d: Facts) -> str:
    what = f"closed ({d['exit']})" if d["exit"] else "opened"
    line = f"{d['time']}  {what} position {d['position']}: {SIDE_NAMES[d['side']]} {d['volume']:g} at {d['price']}"
    if d["net"] or d["exit"]:
        line += f", {d['net']:+,.2f}"
    return f'{line} "{d["comment"]}"' if d["comment"] else line
