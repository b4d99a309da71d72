"""The bridge's reads: names, long history, and failures that must not pass for emptiness."""

import numpy as np
import pytest

from mt5bridge.errors import LinkLost, TerminalError, UserError
from mt5bridge.simulator import Fault, Market, Quirks, SimulatedTerminal
from mt5bridge.symbol import Symbol
from mt5bridge.terminal import Terminal
from mt5bridge.timeframes import MINUTE
from tests.markets import walk

BARS = walk(120_010, period=MINUTE)


def connected(names=("EURUSD",), count=5, **options):
    markets = [Market(Symbol(name), BARS[: count + 5]) for name in names]
    mt5 = SimulatedTerminal(markets, int(BARS.time[count - 1]), **options)
    terminal = Terminal(mt5)
    terminal.connect()
    return mt5, terminal


@pytest.mark.parametrize(
    ("wanted", "names", "found"),
    [
        ("EURUSD", ["EURUSDm", "EURUSD"], "EURUSD"),
        ("EURUSD", ["EURUSDm", "EURGBPm"], "EURUSDm"),
        ("eurusd", ["EURUSD", "EURUSD.a"], "EURUSD"),
        ("GOLD", ["#Gold_SB", "GOLDMAN"], "#Gold_SB"),
        ("US30", ["US30.cash", "US300"], "US30.cash"),
    ],
)
def test_find_gives_the_brokers_name(wanted, names, found):
    mt5, terminal = connected(names)
    mt5.hidden.update(names)
    assert terminal.find(wanted) == found and mt5.hidden == set(names) - {found}


@pytest.mark.parametrize(("wanted", "name"), [("US200", "AUS200"), ("ETHUSD", "ETHUSDT"), ("US50", "US500")])
def test_find_never_takes_another_instrument_for_a_suffix(wanted, name):
    with pytest.raises(UserError, match=name):
        connected([name])[1].find(wanted)


def test_find_is_not_misled_by_a_failed_read():
    mt5, terminal = connected(["EURUSDm", "EURUSD"])
    mt5.faults.script("symbol_info", Fault(error=-1), times=2)
    assert terminal.find("EURUSD") == "EURUSD"
    mt5.faults.script("symbols_get", Fault(error=-1))
    with pytest.raises(TerminalError):
        terminal.find("EURUSD")


@pytest.mark.parametrize(
    ("have", "limit", "asked"),
    [
        (120_000, 10**6, 110_000),
        (120_000, 10**6, 10**6),
        (120_000, 100_000, 10**6),
        (50_000, 100_000, 60_000),
        (9000, 5000, 4999),
        (9000, 5000, 8000),
        (300, 5000, 8000),
        (1, 5000, 10),
    ],
)
def test_history_comes_whole_up_to_what_the_terminal_holds(have, limit, asked):
    mt5, terminal = connected(count=have)
    mt5.maxbars = limit
    bars = terminal.bars("EURUSD", MINUTE, asked)
    assert np.array_equal(bars.time, BARS.time[:have][-min(limit, asked) :])


def test_a_bar_that_opens_between_pages_leaves_no_gap_and_no_repeat():
    mt5, terminal = connected(count=120_000)
    mt5.faults.script("copy_rates_from_pos", Fault(after=mt5.step))
    bars = terminal.bars("EURUSD", MINUTE, 60_000)
    assert np.array_equal(bars.time, BARS.time[:120_001][-60_000:])


def test_a_page_that_fails_fails_the_read():
    mt5, terminal = connected(count=120_000)
    mt5.faults.script("copy_rates_from_pos", Fault())
    mt5.faults.script("copy_rates_from_pos", Fault(error=-1))
    with pytest.raises(TerminalError):
        terminal.bars("EURUSD", MINUTE, 60_000)


@pytest.mark.parametrize(("code", "error"), [(-1, TerminalError), (-10002, LinkLost)])
@pytest.mark.parametrize(
    ("function", "read"),
    [
        ("positions_get", Terminal.positions),
        ("orders_get", Terminal.orders),
        ("history_deals_get", lambda terminal: terminal.deals_since(0)),
        ("history_deals_get", lambda terminal: terminal.deals_of(5)),
    ],
)
def test_a_failed_read_is_never_nothing(function, read, code, error):
    mt5, terminal = connected(quirks=Quirks(unknown_is_none=True))
    assert isinstance(read(terminal), list)
    mt5.faults.script(function, Fault(error=code))
    with pytest.raises(error, match=function):
        read(terminal)
