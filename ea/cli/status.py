"""`ea status`, from the heartbeat alone: it needs no terminal."""

import time
from typing import TYPE_CHECKING, Any

import typer

from ea.cli.common import Config, Json, Preset, print_json, print_pairs, settings_for
from mt5bridge.timeframes import stamp

if TYPE_CHECKING:
    from ea.runtime.state_dir import Run

_LATE = 10.0  # seconds after which a heartbeat is overdue


def status(config: Config = None, preset: Preset = None, as_json: Json = False) -> None:
    """Show health, positions and the last decisions; exit 1 if unhealthy."""
    from ea.runtime.state_dir import StateDir

    settings = settings_for(config, preset)
    folder = StateDir(settings)
    runs = _worth_showing([folder.run, StateDir(settings, "paper").run])
    healthy = bool(runs) and not any(run["problems"] for run in runs)
    if as_json:
        print_json({"healthy": healthy, "paused": folder.paused, "runs": runs})
    elif runs:
        for run in runs:
            _print(run, folder.paused)
    else:
        ours = f"{', '.join(settings.symbols)} with magic number {settings.magic}"
        print(f"No advisor on {ours} has run from {folder.root}. Start one with `ea run`.")
    if not (healthy or as_json) and sum(run.running() for run in folder.runs()) > sum(run["running"] for run in runs):
        print(
            "An advisor with this magic number is running on other symbols. Ask with the settings that it began with."
        )
    raise typer.Exit(0 if healthy else 1)


def _worth_showing(runs: list["Run"]) -> list[dict[str, Any]]:
    """Those that are running, or else the last. A live one that died is never hidden behind a paper one."""
    found = sorted((_examine(run) for run in runs if run.path.is_dir()), key=lambda run: run["heartbeat_age"])
    died = [run for run in found if run["mode"] == "live" and run.get("state") != "stopped"]
    return [run for run in found if run["running"] or run in died] or found[:1]


def _examine(run: "Run") -> dict[str, Any]:
    beat, running = run.heartbeat(), run.running()
    age, problems = time.time() - beat.get("time", run.path.stat().st_mtime), beat.get("problems", [])
    if not running:
        problems = ["The advisor is not running. Start it with `ea run`.", *problems]
    elif beat.get("state") == "starting":
        problems = ["The advisor is still starting."]
    elif age > _LATE:
        problems = [f"No poll has finished for {age:.0f} s: the terminal may be hanging.", *problems]
    mode = run.path.name.partition("-")[0]
    return beat | {"mode": mode, "running": running, "heartbeat_age": round(age, 1), "problems": problems}


def _print(run: dict[str, Any], paused: bool) -> None:
    health = "NOT HEALTHY" if run["problems"] else "Healthy"
    print(f"{health}: {run['mode']} advisor, last heartbeat {run['heartbeat_age']:,.0f} s ago.")
    pairs = [("Problem", text) for text in run["problems"]]
    if paused:
        pairs.append(("Paused", "no entries until `ea resume`"))
    if "account" in run:
        closed = "unknown" if run["closed_today"] is None else f"{run['closed_today']:+,.2f}"
        pairs += [
            (
                "Account",
                f"{run['account']}, balance {run['balance']:,.2f}, equity {run['equity']:,.2f} {run['currency']}",
            ),
            ("Market time", stamp(run["market_time"])),
            ("Today", f"closed {closed}, floating {run['floating']:+,.2f}"),
            *(("Position", text) for text in run["positions"] or ["none"]),
            *(("Prices", f"{symbol}: {text}") for symbol, text in run["stale"].items()),
            *(("Last decision", text) for text in run["decisions"].values()),
        ]
    print_pairs(pairs)
