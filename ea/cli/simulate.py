"""`ea simulate`: a user's own script on the simulated terminal."""

from pathlib import Path
from typing import Annotated

import typer

from ea.cli.common import BarFiles, Config, From, Preset, To, dataset_for, settings_for
from ea.data import DEMO_BARS
from ea.wording import amount
from mt5bridge.errors import UserError


def simulate(
    script: Annotated[Path, typer.Argument(help="A Python script that imports MetaTrader5.")],
    arguments: Annotated[list[str] | None, typer.Argument(help="Its arguments, after --.")] = None,
    config: Config = None,
    preset: Preset = None,
    bars: BarFiles = None,
    start: From = None,
    end: To = None,
) -> None:
    """Run your own MetaTrader script on the simulated terminal."""
    from ea.runtime.demo import simulated_terminal
    from mt5bridge.simulator import run_script

    if not script.is_file():
        raise UserError(f"There is no script {script}.")
    dataset = dataset_for(settings_for(config, preset), bars or [DEMO_BARS], start, end)
    times = dataset.instruments[0].bars.time
    if start is not None and start > times[-1]:
        raise UserError("There are no bars from --from on. Choose an earlier date.")
    terminal = simulated_terminal(dataset, int(times[len(times) // 2]) if start is None else start)
    run_script(script, terminal, arguments or [])
    terminal.finish()
    terminal.initialize()
    account = terminal.account_info()
    print(f"The script ended with a balance of {amount(account.balance)} {account.currency}.")
