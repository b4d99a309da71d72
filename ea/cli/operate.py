"""Commands that set the advisor up, run it and steer it."""

import sys
import time
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

import typer

from ea.cli.common import Config, Json, Paper, Preset, note, print_json, quoted, settings_for
from mt5bridge.atomic import write_file
from mt5bridge.errors import UserError

_CLOSE_ALL_WAIT = 30.0  # seconds


def init(config: Config = None, preset: Preset = None, as_json: Json = False) -> None:
    """Write a commented settings file."""
    from ea.settings.load import DEFAULT_FILE, preset_named
    from ea.settings.template import settings_text

    path, text = config or DEFAULT_FILE, settings_text(preset_named(preset))
    if path.exists():
        raise UserError(f"{path} exists already, and is left as it is. Edit it, or name another file with --config.")
    write_file(path, text)
    command = f"ea doctor --config {quoted(config)}" if config else "ea doctor"
    _say(as_json, f"Wrote {path}. Set your symbols in it, start the terminal, and run `{command}`.", path=str(path))


def doctor(
    config: Config = None,
    preset: Preset = None,
    alert: Annotated[bool, typer.Option("--alert", help="Also send a test alert.")] = False,
    as_json: Json = False,
) -> None:
    """Check the terminal, account, symbols and history."""
    from ea.runtime.doctor import examine

    findings = []
    for finding in examine(settings_for(config, preset), alert):
        findings.append(finding)
        if not as_json:
            print(f"{'ok  ' if finding.ok else 'FAIL'}  {finding.check}: {finding.detail}")
    healthy = all(finding.ok for finding in findings)
    if as_json:
        print_json({"ok": healthy, "checks": [finding._asdict() for finding in findings]})
    elif healthy:
        print("All is ready. Next: `ea fetch` and `ea backtest`, or `ea run --paper`.")
    raise typer.Exit(0 if healthy else 1)


def run(config: Config = None, preset: Preset = None, paper: Paper = False) -> None:
    """Trade on the terminal until Ctrl+C."""
    from ea.runtime.supervisor import Supervisor

    Supervisor(settings_for(config, preset), "paper" if paper else "live").run()


def pause(config: Config = None, preset: Preset = None, as_json: Json = False) -> None:
    """Make no more entries, even after a restart."""
    from ea.runtime.state_dir import StateDir

    StateDir(settings_for(config, preset)).pause()
    _say(as_json, "Paused: no entries until `ea resume`. Open positions are still looked after.", paused=True)


def resume(config: Config = None, preset: Preset = None, as_json: Json = False) -> None:
    """Lift a pause or a drawdown halt."""
    from ea.runtime.state_dir import StateDir

    StateDir(settings_for(config, preset)).resume()
    _say(as_json, "Resumed. A daily-loss halt still lasts until its reset.", paused=False)


def close_all(config: Config = None, preset: Preset = None, paper: Paper = False, as_json: Json = False) -> None:
    """Close our positions, and no others, and pause."""
    from ea.runtime.state_dir import StateDir
    from ea.runtime.supervisor import Supervisor

    settings = settings_for(config, preset)
    folder = StateDir(settings, "paper" if paper else "live")
    if not paper and StateDir(settings, "paper").run.running():
        if folder.run.running() or folder.journals("live"):
            note("Closing the live positions. For the paper run's, add --paper.")
        else:
            note("Only a paper run has been started here, so its positions are the ones to close.")
            folder = StateDir(settings, "paper")
    folder.pause()
    note("Paused, so that the next bar opens nothing. `ea resume` lifts that.")
    if folder.run.running():
        closed = _wait_for(folder.run.close_all)
    else:
        with redirect_stdout(sys.stderr if as_json else sys.stdout):
            closed = Supervisor(settings, folder.mode).close_all(_CLOSE_ALL_WAIT)
    if not closed:
        raise UserError(
            "Not every position is confirmed closed: see the terminal. A running advisor keeps trying, and "
            "`ea status` says what is in the way."
        )
    _say(as_json, "None of our positions is open.", mode=folder.mode, closed=True, paused=True)


def _wait_for(request: Path) -> bool:
    request.touch()
    deadline = time.monotonic() + _CLOSE_ALL_WAIT
    while request.exists() and time.monotonic() < deadline:
        time.sleep(0.05)
    return not request.exists()


def _say(as_json: bool, text: str, **facts: object) -> None:
    if as_json:
        print_json(facts)
    else:
        print(text)
