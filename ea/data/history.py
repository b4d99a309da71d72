"""Research on the terminal's own history."""

import re
import time
from pathlib import Path

from ea.data.dataset import Dataset, Instrument
from ea.settings import Settings
from mt5bridge.barfile import write_bars
from mt5bridge.errors import LinkLost, TerminalError, UserError
from mt5bridge.records import Account
from mt5bridge.symbolfile import Terms, save_symbol
from mt5bridge.terminal import Terminal, real_module
from mt5bridge.timeframes import NAMES, stamp

DEFAULT_BARS = 50_000
_PATIENCE, _PAUSE = 30.0, 0.3  # seconds


def dataset_of_terminal(settings: Settings, end: int | None = None) -> Dataset:
    """The terminal's history, without the bars from `end` on."""
    account, instruments = read_terminal(settings, DEFAULT_BARS)
    given, notes = (each.until(end) for each in instruments), [f"History and properties from {account.server}."]
    return Dataset.of(settings, given, account.currency, account.hedging, notes)


def read_terminal(settings: Settings, count: int) -> tuple[Account, list[Instrument]]:
    """The account, and each symbol's bars as the terminal gives them."""
    terminal = Terminal(real_module())
    try:
        terminal.connect(**settings.terminal.connection())
        account = terminal.account()
        instruments = [instrument(terminal, settings, wanted, count) for wanted in settings.symbols]
    except TerminalError as error:
        raise UserError(str(error)) from None
    finally:
        terminal.disconnect()
    hedging = account.hedging if settings.account.hedging is None else settings.account.hedging
    return account._replace(hedging=hedging), instruments


def instrument(terminal: Terminal, settings: Settings, wanted: str, count: int) -> Instrument:
    """History loads on demand, so it is read until it has stopped growing and has caught up with the last tick."""
    name, period = terminal.find(wanted), settings.for_symbol(wanted).period
    deadline, oldest = time.monotonic() + _PATIENCE, None
    while True:
        try:
            quote, bars = terminal.quote(name), terminal.bars(name, period, count + 1)
            whole, oldest = len(bars) > count or (oldest is not None and bars.time[0] >= oldest), bars.time[0]
            if whole and len(bars) > 1 and bars.time[-1] + period > quote.time:
                return Instrument(terminal.priced_symbol(name), bars[:-1], period)
            raise TerminalError(f"The history of {name} is still loading ({len(bars):,} bars so far). Try again.")
        except TerminalError as error:
            if isinstance(error, LinkLost) or time.monotonic() > deadline:
                raise
        time.sleep(_PAUSE)


def save(account: Account, instrument: Instrument, folder: Path) -> Path:
    """The name holds the dates, as the terminal's own exports do, so a later fetch never replaces older history."""
    bars, name = instrument.bars, re.sub(r"[^\w.#+-]", "_", instrument.symbol.name).lstrip(".")
    first, last = (re.sub(r"\D", "", stamp(time))[:12] for time in (bars.time[0], bars.time[-1]))
    path = folder / f"{name}_{NAMES[bars.period]}_{first}_{last}.csv"
    folder.mkdir(parents=True, exist_ok=True)
    save_symbol(path, Terms(instrument.symbol, account.currency, account.hedging))
    write_bars(path, bars)
    return path
