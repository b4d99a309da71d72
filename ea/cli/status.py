"""`ea status`, from the advisors' own word: it needs no terminal."""

from typing import TYPE_CHECKING

import typer

from ea.cli.common import Config, Json, Preset, print_json, print_pairs
from ea.cli.steering import Every
from ea.wording import amount
from mt5bridge.timeframes import stamp

if TYPE_CHECKING:
    from ea.runtime.control import AdvisorStatus


def status(config: Config = None, preset: Preset = None, every: Every = False, as_json: Json = False) -> None:
    """Show health, positions and the last decisions; exit 1 if unhealthy."""
    from ea.runtime.control import advisors
    from ea.runtime.selection import select

    chosen = select(config, preset, every)
    shown = _worth_showing(chosen.meant if chosen.by_settings else advisors())
    healthy = bool(shown) and not any(each.problems for each in shown)
    if as_json:
        paused = all(each.paused for each in shown or chosen.meant) and bool(shown or chosen.meant)
        print_json({"healthy": healthy, "paused": paused, "runs": [_facts(each) for each in shown]})
    else:
        for each in shown:
            _print(each)
        if not shown:
            place = f"from {chosen.meant[0].advisor.config}" if chosen.meant else "on this computer"
            print(f"No advisor has run {place}. Start one with `ea run`.")
        for each in chosen.others:
            print(f"Also running: the {each.advisor}. `ea status --all` shows it.")
    raise typer.Exit(0 if healthy else 1)


def _worth_showing(found: list["AdvisorStatus"]) -> list["AdvisorStatus"]:
    """Those that are running, or else the last. A live one that died is never hidden behind another."""
    found = sorted((each for each in found if each.has_run), key=lambda each: each.age)
    return [each for each in found if each.running or (each.died and each.advisor.mode == "live")] or found[:1]


def _facts(status: "AdvisorStatus") -> dict[str, object]:
    advisor = status.advisor
    return {
        **status.heartbeat,
        "mode": advisor.mode,
        "magic": advisor.magic,
        "symbols": advisor.symbols,
        "config": str(advisor.config),
        "running": status.running,
        "paused": status.paused,
        "heartbeat_age": round(status.age, 1),
        "problems": status.problems,
    }


def _print(status: "AdvisorStatus") -> None:
    beat, health = status.heartbeat, "NOT HEALTHY" if status.problems else "Healthy"
    print(f"{health}: {status.advisor}" + (f", last heartbeat {status.age:,.0f} s ago." if beat else "."))
    pairs = [("Problem", text) for text in status.problems]
    if status.running and beat.get("restart_needed"):
        pairs.append(("Restart needed", beat["restart_needed"]))
    if status.paused:
        pairs.append(("Paused", "no entries until `ea resume`"))
    if "account" in beat:
        closed = "unknown" if beat["closed_today"] is None else f"{amount(beat['closed_today'], signed=True)}"
        money = f"balance {amount(beat['balance'])}, equity {amount(beat['equity'])} {beat['currency']}"
        pairs += [
            ("Account", f"{beat['account']}, {money}"),
            ("Market time", stamp(beat["market_time"])),
            ("Today", f"closed {closed}, floating {amount(beat['floating'], signed=True)}"),
            *(("Position" if status.running else "Position then", text) for text in beat["positions"] or ["none"]),
            *(("Prices", f"{symbol}: {text}") for symbol, text in beat["stale"].items()),
            *(("Last decision", text) for text in beat["decisions"].values()),
        ]
        for symbol, market in beat.get("markets", {}).items():
            if market["barred"]:
                pairs.append(("No entries", f"{symbol}: {market['barred']}"))
            for label, monitor in (("Decay", market.get("decay")), ("Inputs", market.get("drift"))):
                if monitor:
                    pairs.append((f"{label} ALARM" if monitor["alarm"] else label, f"{symbol}: {monitor['text']}"))
    print_pairs(pairs)
