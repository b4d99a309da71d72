"""An advisor's status as the page shows it: a headline, the words under it, and its heartbeat."""

import zlib
from typing import Literal, NamedTuple

from ea.runtime.control import AdvisorStatus
from ea.runtime.heartbeat import Heartbeat
from ea.wording import counted, first_few
from mt5bridge.timeframes import span

_NAMED = 3  # symbols in an advisor's name
_OLD = 10.0  # seconds


class Headline(NamedTuple):
    tone: Literal["good", "idle", "warn", "bad"]
    headline: str
    sentence: str


def overview(status: AdvisorStatus) -> dict[str, object]:
    advisor, beat = status.advisor, status.heartbeat
    warnings = _warnings(status)
    return {
        "id": advisor.id,
        "name": first_few(advisor.symbols, _NAMED),
        "mode": advisor.mode,
        "magic": advisor.magic,
        "config": "" if advisor.mode == "demo" else str(advisor.config),
        "running": status.running,
        "current": status.running and status.age < _OLD,  # whether its figures are those of the present
        "paused": status.paused,
        **_condition(status, warnings)._asdict(),
        "warnings": warnings,
        "revision": revision(beat),
        "beat": beat,
    }


def revision(beat: Heartbeat) -> str:
    """Changes whenever the journal has something new to show."""
    held = [(each["id"], each["volume"]) for each in beat.get("holdings", [])]
    marks = [beat.get(key) for key in ("pid", "account", "decisions", "balance", "closed_today")]
    promises = [market["promise"] for market in beat.get("markets", {}).values()]
    return f"{zlib.crc32(repr([marks, held, promises]).encode()):08x}"


def _warnings(status: AdvisorStatus) -> list[str]:
    beat = status.heartbeat
    if not status.running:
        return [f"Its last word: {text}" for text in beat.get("problems", [])]
    found = list(status.problems)
    for name, market in beat.get("markets", {}).items():
        alarms = [each["text"] for each in (market.get("decay"), market.get("drift")) if each and each["alarm"]]
        said = [*alarms, market["barred"] and f"no entries: {market['barred']}"]
        found += [f"{name}: {text}" for text in said if text and not any(text in each for each in found)]
    if beat.get("restart_needed"):
        found.append(f"Restart needed: {beat['restart_needed']}")
    return found


def _condition(status: AdvisorStatus, warnings: list[str]) -> Headline:
    beat = status.heartbeat
    state, markets = beat.get("state"), beat.get("markets", {})
    paused = "It is paused, and makes no entries until it is resumed." if status.paused else ""
    if not status.running:
        return _not_running(status)
    if state == "stopped":
        if status.advisor.mode == "demo":
            return Headline("idle", "The demo is over", "Its console has the result and the verdict.")
        return Headline("idle", "Stopping", "")
    if state == "starting":
        return Headline("idle", "Starting", f"It is connecting, and training its model. {paused}")
    if state == "restarting":
        return Headline("bad", "Restarting", f"Its trading process is being started again. {paused}")
    if beat.get("closing"):
        return Headline("warn", "Closing positions", "It goes on until the broker shows none of its positions.")
    if beat.get("halt") == "profit_target" and len(status.problems) <= 1:  # that one is the halt's own
        return Headline("good", "Target reached", f"It makes no more entries. {paused}")
    if beat.get("halt"):
        return Headline("bad", "Halted", f"It makes no entries. {paused}")
    if status.problems:
        return Headline("bad", "Needs attention", paused)
    if paused:
        return Headline("warn", "Paused", "No entries until it is resumed. Open positions are still looked after.")
    if markets and all(market["barred"] for market in markets.values()):
        return Headline("warn", "No entries", "It is running, and open positions are still looked after.")
    quiet = markets and len(beat.get("stale", {})) == len(markets)
    doing = (
        "It is connected, but has no fresh prices: the market may be closed." if quiet else "It acts on each new bar."
    )
    return Headline("warn", "Running", doing) if warnings else Headline("good", "Healthy", doing)


def _not_running(status: AdvisorStatus) -> Headline:
    held = len(status.heartbeat.get("positions", []))
    ago = f"{span(status.age)} ago" if status.age >= 60 else "less than a minute ago"
    parts = [
        f"It ended without being asked to, {ago}." if status.died else f"It stopped {ago}.",
        f"It left {counted(held, 'position')} open, in the broker's care." if held else "",
        f"Start it with `ea run{' --paper' * (status.advisor.mode == 'paper')}`.",
        "It will be paused." if status.paused else "",
    ]
    sentence = " ".join(filter(None, parts))
    if status.died or status.heartbeat.get("problems"):
        return Headline("bad", "Not running", sentence)
    return Headline("warn" if held else "idle", "Stopped", sentence)
