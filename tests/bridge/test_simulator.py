"""The simulator as a module: connection, records, symbols and bars."""

import pickle
from dataclasses import replace

import numpy as np
import pytest

from mt5bridge import constants as c
from mt5bridge.bars import Bars
from mt5bridge.errors import UserError
from mt5bridge.simulator import Market, Quirks, SimulatedTerminal
from mt5bridge.symbol import Symbol
from mt5bridge.timeframes import DAY, HOUR, MINUTE, PERIODS, WEEK
from tests.bridge.simulated import END, FLAT, MONDAY, NAME, connected, order, send, table, walk

H1 = c.TIMEFRAME_H1


def test_nothing_works_before_initialize_and_arguments_are_checked_first():
    terminal = SimulatedTerminal([Market(Symbol(NAME), table([FLAT]))])
    assert terminal.last_error() == (0, "")
    assert (terminal.positions_get(), terminal.last_error()) == (None, (-10004, "No IPC connection"))
    assert terminal.version() == (0, 0, "")
    assert (terminal.symbols_get(), terminal.last_error()[0]) == (None, -5)
    assert (send(terminal, volume=1), terminal.last_error()) == (None, (-2, 'Invalid "volume" argument'))
    assert terminal.initialize()
    assert (terminal.positions_get(), terminal.last_error()) == ((), (1, "Success"))
    assert terminal.shutdown()
    assert terminal.account_info() is None
    assert terminal.requests == []


@pytest.mark.parametrize(
    "field", [{"sl": 0}, {"magic": np.int64(1)}, {"price": np.float32(1)}, {"comment": "x" * 30}, {"symbol": None}]
)
def test_a_field_of_the_wrong_type_is_never_sent(field):
    terminal = connected()
    assert send(terminal, **field) is None
    assert terminal.last_error() == (-2, f'Invalid "{next(iter(field))}" argument')
    assert terminal.requests == []


def test_argument_traps():
    terminal = connected()
    ticket = send(terminal, stoploss=1.09).order
    assert terminal.positions_get(magic=5)[0].sl == 0.0
    assert len(terminal.positions_get(ticket=ticket, symbol="GBPUSD")) == 1
    assert terminal.positions_get(NAME) is None
    assert len(terminal.history_deals_get(1, END, position=123)) == 2
    assert terminal.history_deals_get(group="*") is None
    assert terminal.order_send(request=order()).request == (0, 0, 0, "", *[0] * 10, "", 0, 0)
    with pytest.raises(SystemError):
        terminal.copy_rates_from_pos(NAME, H1, 0, 10.0)
    with pytest.raises(TypeError):
        terminal.symbol_info(symbol=NAME)


@pytest.mark.parametrize(
    ("group", "count"), [("*", 1), ("*, !EUR", 1), ("!*EUR*,*", 0), ("", 0), ("!GBP*", 0), ("eur*", 0), ("X,EUR*", 1)]
)
def test_groups(group, count):
    terminal = connected()
    send(terminal)
    assert len(terminal.positions_get(group=group)) == len(terminal.symbols_get(group)) == count


def test_records_are_like_the_packages():
    terminal = connected(symbol={"trade_stops_level": 5}, currency="EUR", login=5, account_mode=2, hedging=False)
    tick, info, account = terminal.symbol_info_tick(NAME), terminal.symbol_info(NAME), terminal.account_info()
    assert tick == (MONDAY, 1.1, 1.1001, 0.0, 0, MONDAY * 1000, 6, 0.0)
    assert list(tick._asdict())[:3] == ["time", "bid", "ask"]
    assert not any(hasattr(tick, name) for name in ("_fields", "_replace", "_make"))
    with pytest.raises(TypeError):
        pickle.dumps(tick)
    assert (len(info), info.name, info.spread, info.trade_stops_level, info.trade_tick_value) == (96, NAME, 10, 5, 1.0)
    assert (account.login, account.trade_mode, account.margin_mode, account.currency) == (5, 2, 0, "EUR")
    assert terminal.TIMEFRAME_H1 == 16385
    assert not hasattr(terminal, "SYMBOL_FILLING_FOK")
    results = send(terminal), terminal.order_check(order()), terminal.terminal_info(), account
    for record in (*results, *terminal.positions_get(), *terminal.history_orders_get(1, END)):
        assert len(record) == len(record.__match_args__)


def test_a_hidden_symbol_has_no_prices_until_selected_and_then_loads_slowly():
    terminal = connected(walk(50), MONDAY + 40 * HOUR, quirks=Quirks(cold_reads=2))
    terminal.hidden.add(NAME)
    assert terminal.symbol_info_tick(NAME) is terminal.copy_rates_from_pos(NAME, H1, 0, 9) is None
    assert not terminal.symbol_info(NAME).visible
    assert send(terminal).retcode == c.TRADE_RETCODE_INVALID
    assert not terminal.symbol_select("eurusd")
    assert terminal.symbol_select(NAME)
    assert terminal.symbol_info_tick(NAME).bid == 0.0
    cold, warm = (terminal.copy_rates_from_pos(NAME, H1, 0, 20) for _ in range(2))
    assert len(cold) < len(warm) == 20
    assert cold["time"][-1] < warm["time"][-1] == terminal.now
    assert terminal.symbol_select(NAME, None)
    assert NAME in terminal.hidden


@pytest.mark.parametrize("timeframe", ["M30", "H1", "H4", "D1", "W1"])
def test_bars_are_the_past_resampled_and_never_the_future(timeframe):
    bars, period = walk(500, period=30 * MINUTE), PERIODS[timeframe]
    terminal = connected(bars, int(bars.time[400]))
    for row in range(400, 500):
        known = bars[np.arange(row + 1)]
        known.high[-1] = known.low[-1] = known.close[-1] = known.open[-1]
        known.volume[-1] = 1
        rates = terminal.copy_rates_from_pos(NAME, getattr(c, f"TIMEFRAME_{timeframe}"), 0, 30)
        served, expected = Bars.from_rates(rates, period), known.resample(period)[-30:]
        for column in ("time", "open", "high", "low", "close", "volume", "spread"):
            assert np.array_equal(getattr(served, column), getattr(expected, column))
        assert terminal.step() == (row < 499)
    assert (rates.itemsize, rates.flags.writeable) == (60, False)


def test_months():
    bars = replace(table([FLAT] * 3), time=MONDAY + np.array([0, 29 * DAY, 30 * DAY]))
    rates = connected(bars, MONDAY + 30 * DAY).copy_rates_from_pos(NAME, c.TIMEFRAME_MN1, 0, 5)
    assert rates[["time", "tick_volume"]].tolist() == [(MONDAY - DAY, 18), (MONDAY + 30 * DAY, 1)]


def test_ways_to_ask_for_bars_and_ticks():
    terminal = connected(table([FLAT] * 9), MONDAY + 5 * HOUR - 1)

    def hours(rates):
        return [(time - MONDAY) // HOUR for time in rates["time"]]

    assert hours(terminal.copy_rates_from_pos(NAME, H1, 1, 2)) == [3, 4]
    assert hours(terminal.copy_rates_from_pos(NAME, H1, 9, 2)) == []
    assert hours(terminal.copy_rates_from(NAME, H1, MONDAY + 2 * HOUR, 2)) == [1, 2]
    assert hours(terminal.copy_rates_from(NAME, H1, END, 2)) == [4, 5]
    assert hours(terminal.copy_rates_range(NAME, H1, MONDAY + 3 * HOUR, MONDAY + WEEK)) == [3, 4, 5]
    assert hours(terminal.copy_ticks_range(NAME, MONDAY + 4 * HOUR, END, c.COPY_TICKS_ALL)) == [4, 4, 5]
    assert hours(terminal.copy_ticks_from(NAME, MONDAY + 1, 2, c.COPY_TICKS_ALL)) == [0, 1]
    assert terminal.copy_rates_from_pos(NAME, c.TIMEFRAME_M1, 0, 2) is None
    terminal.maxbars = 4
    assert hours(terminal.copy_rates_from_pos(NAME, H1, 3, 3)) == [2]
    for timeframe, count in ((H1, 4), (60, 1)):
        assert terminal.copy_rates_from_pos(NAME, timeframe, 0, count) is None
        assert terminal.last_error() == (-2, "Terminal: Invalid params")
    assert terminal.copy_rates_range(NAME, H1, MONDAY, MONDAY + 4 * HOUR) is None


def test_a_scripted_tick_stays_in_its_bar():
    terminal = connected()
    before = terminal.copy_rates_from_pos(NAME, c.TIMEFRAME_H2, 0, 1)
    terminal.tick(NAME, 1.105, spread=30)
    assert terminal.symbol_info_tick(NAME)[1:3] == (1.105, 1.1053)
    assert terminal.copy_rates_from_pos(NAME, H1, 0, 1)[["high", "close"]].tolist() == [(1.105, 1.105)]
    for _ in range(4):
        terminal.step()
    for timeframe in (H1, c.TIMEFRAME_H2, c.TIMEFRAME_H4):
        assert terminal.copy_rates_from_pos(NAME, timeframe, 0, 9)[["high", "close"]][0].tolist() == (1.105, 1.1)
    assert before["high"] == 1.1


@pytest.mark.parametrize("phantom", [False, True])
def test_time_passes_inside_a_bar_and_the_market_closes_after_it(phantom):
    terminal = connected(table([(1.1, 1.2, 1.0, 1.15), FLAT], [0, 50]), quirks=Quirks(bar_while_closed=phantom))
    for _ in range(100):
        terminal.advance(0.1)
    assert terminal.symbol_info_tick(NAME)[:2] == (MONDAY + 10, 1.1)
    assert terminal.advance(2 * HOUR)
    assert terminal.symbol_info_tick(NAME)[:2] == (MONDAY + HOUR - 1, 1.15)
    assert terminal.copy_rates_from_pos(NAME, H1, 0, 5)["high"].tolist() == [1.2, 1.15][: 1 + phantom]
    assert send(terminal).retcode == c.TRADE_RETCODE_MARKET_CLOSED
    assert terminal.step()
    assert send(terminal).retcode == c.TRADE_RETCODE_DONE
    assert not terminal.step()
    assert not terminal.advance(HOUR)


def test_markets_keep_their_own_hours():
    markets = [Market(Symbol("A"), table([FLAT] * 2, [0, 2])), Market(Symbol("B"), table([FLAT] * 2, [1, 2]))]
    terminal = SimulatedTerminal(markets)
    terminal.initialize()
    assert terminal.symbol_info_tick("B").bid == 0.0
    open_markets = []
    for _ in range(3):
        open_markets.append([name for name in "AB" if send(terminal, symbol=name).retcode == c.TRADE_RETCODE_DONE])
        terminal.step()
    assert open_markets == [["A"], ["B"], ["A", "B"]]


def test_unusable_markets_are_refused():
    with pytest.raises(UserError, match="earlier start"):
        connected(start=MONDAY + WEEK)
    with pytest.raises(UserError, match="oldest first"):
        connected(table([FLAT] * 2, [1, 0]))
    with pytest.raises(UserError, match="one market or more"):
        SimulatedTerminal([])
