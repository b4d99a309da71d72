"""Commands that run on the simulated terminal."""

import logging
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from ea.cli.common import (
    DEMO_BARS,
    BarFiles,
    Config,
    From,
    Json,
    Preset,
    Report,
    To,
    Trades,
    dataset_for,
    note,
    print_json,
    settings_for,
)
from mt5bridge.atomic import write_file
from mt5bridge.errors import UserError
from mt5bridge.timeframes import DAY

_MONTH = 31 * DAY


class _Console(logging.StreamHandler):
    def handleError(self, record: logging.LogRecord) -> None:
        """A closed pipe, as in `ea demo | head`, ends the demo. logging would print a traceback for every line."""
        raise


@contextmanager
def _shown_log(as_json: bool) -> Iterator[None]:
    """The advisor's log or, beside JSON, only its warnings."""
    from ea.live.health import log

    console, level = _Console(sys.stderr if as_json else sys.stdout), log.level
    log.addHandler(console)
    log.setLevel(logging.WARNING if as_json else logging.INFO)
    try:
        yield
    finally:
        log.removeHandler(console)
        log.setLevel(level)


def demo(
    config: Config = None,
    preset: Preset = None,
    bars: BarFiles = None,
    start: From = None,
    end: To = None,
    trades: Trades = None,
    report: Report = None,
    as_json: Json = False,
) -> None:
    """Run the live advisor on a simulated terminal. Needs no set-up."""
    from ea.cli.results import print_result
    from ea.research.backtest import backtest
    from ea.research.files import trades_text
    from ea.runtime.demo import Demo

    dataset = dataset_for(settings_for(config, preset), bars or [DEMO_BARS], start, end)
    if not bars and start is None:
        start = int(dataset.instruments[0].bars.time[-1]) - _MONTH
    with _shown_log(as_json), tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        run = Demo(dataset, start, Path(folder))
        while run.step():
            pass
        made = run.finish()
        result = backtest(dataset, start)
        if report:
            from ea.report import write_report

            write_report(report, result, demo_journal=run.journal)
            note(f"Wrote {report}. Open it in a browser.")
    if trades:
        write_file(trades, trades_text(made))
    same = trades_text(made) == trades_text(result.trades)
    net = round(float(made[["profit", "swap", "open_commission", "close_commission"]].to_numpy().sum()), 2)
    if as_json:
        return print_json(result.summary.to_dict() | {"trades": len(made), "net_profit": net, "same_as_backtest": same})
    agreement = "made exactly the same trades" if same else "made other trades"
    if dataset.settings.model.require_edge and not same:
        agreement += " (it leaves model.require_edge out)"
    print(f"\nThe advisor made {len(made):,} trades, net {net:+,.2f} {dataset.currency}. The backtest {agreement}:")
    print_result(result.summary, every_statistic=False)
    return print("Next: add `--report demo.html` to draw this. With a terminal: `ea init`, then `ea doctor`.")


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
    print(f"The script ended with a balance of {account.balance:,.2f} {account.currency}.")
