"""Reads the sentences that version 1 of the journal held. The wording here is that version's, and never changes."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from functools import lru_cache

from ea.reasons import Reason, Value
from model.paths import BAND_NAMES, Blend, Condition, TreePath
from mt5bridge.timeframes import HOUR, MINUTE

_CHECKS = {
    "the model is confident enough": "confidence",
    "the signal is fresh": "age",
    "our exposure is known, and no close is outstanding": "close_first",
    "no position of ours is open on this side": "same_side",
    "the account can hold this position beside those that are open": "other_side",
    "entries are not halted or paused": "halt",
    "the broker allows this side": "symbol",
    "within trading hours": "hours",
    "the spread is narrow enough": "spread",
    "a stop can be placed": "stop",
    "the size reaches the broker's minimum": "volume",
    "the size is under the lot cap": "lot_cap",
    "free margin covers the trade and its loss": "margin",
    "the loss at the stop stays within the limits": "loss_limit",
}

# Each code's sentence, in which <name> stands for a value. The first that fits is taken.
_SENTENCES = {
    "expired": "the signal expired while <waiting>",
    "unknown_outcome": "<order>: the outcome is unknown (<reply>), and it will not be sent again",
    "order": "<side> <volume> at <price>, stop <sl>, target <tp>",
    "order_without_target": "<side> <volume> at <price>, stop <sl>",
    "interrupted": "<side> order sent before an interruption",
    "stops_rejected": "the broker rejected it: <reply>. Widen the stops or, if this server takes none on entry, set "
    "trade.stops_after_fill",
    "rejected": "the broker rejected it: <reply>",
    "broker_busy": "the broker answers <reply>",
    "confidence": "below trade.min_confidence (<least>)",
    "age": "the signal is too old: its bar closed <age> ago",
    "stopped": "the advisor was stopped before it acted",
    "same_side": "a <side> is already open",
    "other_side": "a <side> is already open on this netting account",
    "foreign_position": "a manual or foreign position is open on this netting account",
    "already_entered": "history shows that an earlier run has already entered on this bar",
    "paused": "paused; `ea resume` lifts this",
    "no_edge": "model.require_edge is on, and the verdict at start-up was no edge",
    "drawdown": "halted: the drawdown reached <percent>%; `ea resume` lifts this",
    "daily_loss": "halted until <until>: the daily loss reached <percent>%",
    "no_anchor": "halted until <until>: the advisor was off at the reset, so the day's anchor is unknown",
    "symbol": "the broker does not allow a <side> with a stop on this symbol now",
    "hours": "outside trade.hours (<hours>)",
    "spread": "the spread is <spread> points, over trade.max_spread_points (<most>)",
    "stop": "the stop would be at <sl>: its distance is more than the price",
    "volume": "trade.lots gives a size under the broker's minimum of <least>",
    "lot_cap": "<volume> lots is over risk.max_lots (<most>)",
    "margin": "margin <margin> and risk <loss> exceed the <free> free",
    "loss_limit": "a loss of <loss> at the stop would reach a loss limit",
    "close_first": "the opposite position is not closed yet",
    "old_tick": "the tick is older than the bar",
    "stale_price": "the price is stale: no tick for <quiet>, since <since>",
    "python_api_off": "the terminal bars trading from Python: in Tools > Options > Expert Advisors, untick 'Disable "
    "algorithmic trading via external Python API'",
    "algo_off": "Algo Trading is off: press the Algo Trading button in the terminal's toolbar",
    "investor_password": "the account may not trade: log in with the trading password, not the investor password",
    "experts_barred": "the broker does not allow Expert Advisors on this account: ask the broker to enable them",
    "history_unread": "the account's history could not be read",
    "limits_unchecked": "the loss limits could not be checked",
    "request_unconfirmed": "a request is not confirmed yet",
    "order_working": "the broker is still working on an order of ours",
    "entry_unconfirmed": "an entry's outcome is not known yet",
    "close_unconfirmed": "a close is not confirmed yet",
    "position_missing": "a position is neither listed nor closed in history yet",
    "position_lingering": "a closed position is still listed",
}
_PATTERNS = {code: re.compile(re.sub(r"<(\w+)>", r"(?P<\1>.+)", re.escape(text))) for code, text in _SENTENCES.items()}
_CURE = re.compile(r": (press the Algo Trading|ask the broker to|log in with the trading|allow the external) .*")

_NUMBER = r"-?\d[\d.]*(?:e[+-]\d+)?"
_PATH = re.compile(
    r"(?:(?P<number>\d+) (?P<of>trees|paths) (?:average|blend to) (?P<winner>\w+) (?P<share>[\d.]+)%; "
    r"in the (?:first|heaviest \((?P<weight>\d+)%\)), )?"
    rf"(?P<conditions>.*): \w+, \d+% of \S+ \(down (?P<down>{_NUMBER}), up (?P<up>{_NUMBER})\)"
)
_CONDITION = re.compile(
    rf"(?P<input>.+?)(?: (?P<value>{_NUMBER}))? (?:(?P<test><=|>) (?P<threshold>{_NUMBER})"
    r"|is (?P<state>missing|present)|(?P<verb>rises|falls|stays|peaks|dips)|has no branch"
    rf"|is (?P<band>[\w ]+) \((?:over (?P<over>{_NUMBER}))?(?:, )?(?:up to (?P<up_to>{_NUMBER}))?\))"
)


def account_of(text: str) -> dict:
    account = json.loads(text)
    switch = account.pop("switch")
    return account | {"trading_disabled": switch and reason_of(switch, 0).code}


def checks_of(text: str) -> list[tuple[str, bool]]:
    return [(_CHECKS.get(words, words), passed) for words, passed in json.loads(text)]


@lru_cache(1000)
def reason_of(sentence: str, side: int) -> Reason:
    """Parses a decision's reason, or keeps it as text. `side` is the decision's signal."""
    sentence = sentence.removeprefix("no trade: ").removeprefix("waiting: ")
    if sentence == "order sent before an interruption":
        return Reason("interrupted", side=side)
    for code, pattern in _PATTERNS.items():
        if found := pattern.fullmatch(sentence):
            with suppress(KeyError, ValueError):
                values = found.groupdict().items()
                return Reason(code, **{name: _VALUES.get(name, _number)(text) for name, text in values})
    return Reason("text", text=sentence)


def path_of(sentence: str) -> TreePath | str:
    """Parses a path. It stays text unless its values give the same words, which rounded weights may not."""
    if not (found := _PATH.fullmatch(sentence)):
        return sentence
    blend = None
    if found["of"]:
        shares = float(found["share"]) / 100, float(found["weight"] or 0) / 100
        blend = Blend("trees" if found["of"] == "trees" else "paths", int(found["number"]), found["winner"], *shares)
    with suppress(ValueError, ZeroDivisionError):
        conditions = [_condition(each) for each in found["conditions"].split(" and ") if each != "all rows"]
        path = TreePath(conditions, {"down": float(found["down"]), "up": float(found["up"])}, blend=blend)
        if str(path) == sentence:
            return path
    return sentence


def _condition(words: str) -> Condition:
    if not (found := _CONDITION.fullmatch(words)):
        raise ValueError(words)
    name, value = found["input"], float(found["value"]) if found["value"] else None
    if found["test"]:
        return Condition(name, ">" if found["test"] == ">" else "<=", (float(found["threshold"]),), value)
    if found["state"]:
        return Condition(name, "missing" if found["state"] == "missing" else "present", (), value)
    if found["band"]:
        over, up_to = (float(end) if end else None for end in (found["over"], found["up_to"]))
        return Condition(name, "band", (*_band(found["band"], over, up_to), over, up_to), value)
    return Condition(name, "verb", (found["verb"],), value) if found["verb"] else Condition(name, "no_branch")


def _band(name: str, over: float | None, up_to: float | None) -> tuple[int, int]:
    """Returns a band's number and how many there are. A name does not tell that, so it takes the fewest that fit."""
    if found := re.fullmatch(r"in band (\d+) of (\d+)", name):
        return int(found[1]) - 1, int(found[2])
    for count, names in BAND_NAMES.items():
        if name in names and (name == names[0], name == names[-1]) == (over is None, up_to is None):
            return names.index(name), count
    raise ValueError(name)


def _number(text: str) -> float:
    return float(text[:-1]) / 100 if text.endswith("%") else float(text)


def _seconds(text: str) -> float:
    number, unit = text.split()
    return float(number) * {"s": 1, "min": MINUTE, "h": HOUR}[unit]


def _time(text: str) -> int:
    return int(datetime.fromisoformat(f"{text}Z").timestamp())


def _reply(text: str) -> tuple[int, str]:
    code, _, comment = _CURE.sub("", text).partition(" ")
    return int(code), comment


_VALUES: dict[str, Callable[[str], Value]] = {
    "side": {"buy": 1, "sell": -1}.__getitem__,
    "hours": str,
    "reply": _reply,
    **dict.fromkeys(("age", "quiet"), _seconds),
    **dict.fromkeys(("until", "since"), _time),
    **dict.fromkeys(("waiting", "order"), lambda sentence: reason_of(sentence, 0)),
}
