"""Faults, the link and the pipe."""

import threading
import time
from itertools import pairwise

import pytest

from mt5bridge import constants as c
from mt5bridge.simulator import Fault, Faults, Quirks
from mt5bridge.timeframes import HOUR
from tests.bridge.simulated import END, FLAT, MONDAY, NAME, SELL, connected, deals, send, set_stops, table

H1 = c.TIMEFRAME_H1


def faulty(**fault):
    terminal = connected()
    terminal.faults.script("order_send", Fault(**fault))
    return terminal


def lists(terminal):
    return terminal.orders_total(), terminal.positions_total(), len(deals(terminal))


@pytest.mark.parametrize("fill", [False, True])
@pytest.mark.parametrize("error", [-1, -10000, -10001, -10002, -10005])
def test_a_lost_reply(error, fill):
    terminal = faulty(error=error, fill=fill)
    assert (send(terminal), terminal.last_error()[0]) == (None, error)
    assert (terminal.account_info() is None) == (error in (-10001, -10002))
    assert terminal.initialize()
    assert lists(terminal) == (0, fill, fill)
    assert len(terminal.requests) == 1


@pytest.mark.parametrize("listed", [False, True])
def test_a_late_fill_comes_at_the_later_price(listed):
    terminal = faulty(retcode=10012, fill=True, delay=30, listed=listed)
    assert send(terminal)[:5] == (10012, 0, 0, 0.0, 0.0)
    terminal.advance(29)
    terminal.tick(NAME, 1.101)
    assert lists(terminal) == (listed, 0, 0)
    terminal.step()
    assert [(deal.time, deal.price) for deal in deals(terminal)] == [(MONDAY + 30, 1.1011)]
    assert lists(terminal) == (0, 1, 1)


def test_a_late_close_blocks_a_second_and_lapses_if_the_stop_comes_first():
    terminal = connected()
    ticket = send(terminal, sl=1.099).order
    terminal.faults.script("order_send", Fault(delay=30))
    placed, again = (send(terminal, SELL, position=ticket) for _ in range(2))
    assert (placed.retcode, again.retcode) == (10008, 10039)
    terminal.tick(NAME, 1.09)
    terminal.advance(30)
    assert lists(terminal) == (0, 0, 2)
    assert terminal.history_orders_get(ticket=placed.order)[0].state == c.ORDER_STATE_REJECTED


def test_a_fault_does_not_make_a_bad_request_good():
    assert send(faulty(retcode=10008, fill=True), volume=0.0).retcode == 10014


@pytest.mark.parametrize(("volume", "retcode", "filled"), [(0.58, 10010, 0.29), (0.01, 10009, 0.01)])
def test_a_partial_fill(volume, retcode, filled):
    terminal = faulty(share=0.5)
    reply = send(terminal, volume=volume)
    assert (reply.retcode, reply.volume, terminal.positions_get()[0].volume) == (retcode, filled, filled)


def test_positions_and_deals_show_late_and_closed_positions_linger():
    terminal = faulty(positions_lag=5, history_lag=10)
    ticket, shown = send(terminal).order, []
    for _ in range(3):
        shown.append((*lists(terminal), terminal.history_orders_total(1, END)))
        terminal.advance(5)
    assert shown == [(0, 0, 0, 0), (0, 1, 0, 0), (0, 1, 1, 1)]
    terminal.faults.script("order_send", Fault(positions_lag=5))
    send(terminal, SELL, position=ticket)
    assert lists(terminal) == (0, 1, 2)
    assert set_stops(terminal, ticket, sl=1.0).retcode == 10036
    terminal.advance(5)
    assert lists(terminal) == (0, 0, 2)


def test_a_broker_that_always_lists_late():
    terminal = connected(quirks=Quirks(list_delay=2))
    send(terminal)
    assert lists(terminal) == (0, 0, 0)
    terminal.advance(2)
    assert lists(terminal) == (0, 1, 1)


def test_scripts_run_in_order_and_then_stop():
    terminal = connected(start=MONDAY + 4 * HOUR)
    for fault, times in ((Fault(), 1), (Fault(error=-1), 2), (Fault(short=2), 1), (Fault(stale=1), 1)):
        terminal.faults.script("copy_rates_from_pos", fault, times)
    answers = [terminal.copy_rates_from_pos(NAME, H1, 0, 9) for _ in range(6)]
    assert [None if rates is None else len(rates) for rates in answers] == [5, None, None, 2, 4, 5]
    terminal.faults.script("symbol_info_tick", Fault(zero=True))
    assert terminal.symbol_info_tick(NAME).ask == 0.0
    with pytest.raises(ValueError, match="order_send"):
        terminal.faults.script("send_order", Fault())


def test_hooks_run_around_the_effect():
    counts = []
    terminal = faulty(**dict.fromkeys(("before", "after"), lambda: counts.append(len(terminal.account.positions))))
    send(terminal)
    assert counts == [0, 1]


def test_a_lost_link_shows_the_past_while_the_market_goes_on():
    terminal = connected(table([(1.1, 1.1, 1.09, 1.09), FLAT, FLAT]))
    send(terminal, sl=1.095)

    def reads():
        rates = terminal.copy_rates_from_pos(NAME, H1, 0, 9).tolist()
        history = deals(terminal), terminal.history_orders_get(1, END)
        return terminal.account_info(), terminal.positions_get(), terminal.symbol_info_tick(NAME), rates, history

    before = reads()
    terminal.lose_link()
    terminal.advance(2 * HOUR)
    assert reads() == before
    assert (terminal.terminal_info().connected, send(terminal).retcode) == (False, 10031)
    terminal.restore_link()
    assert lists(terminal) == (0, 0, 2)


def test_an_outage_ends_by_itself():
    terminal = connected(quirks=Quirks(offline_reads_fail=True))
    terminal.faults.script("order_send", Fault(retcode=10031, fill=True, outage=9))
    send(terminal)
    assert terminal.positions_get() is None
    terminal.advance(9)
    assert terminal.positions_total() == 1


def test_a_killed_terminal():
    terminal = connected(quirks=Quirks(algo_trading_resets=True))
    send(terminal)
    terminal.kill()
    assert [(terminal.account_info(), terminal.last_error()[0]) for _ in range(2)] == [(None, -10001), (None, -10004)]
    assert (terminal.initialize(), terminal.last_error()[0]) == (False, -10003)
    terminal.restart()
    assert terminal.positions_get() is None
    assert terminal.initialize()
    assert (terminal.positions_total(), terminal.terminal_info().trade_allowed) == (1, False)


def test_an_account_switch_and_back():
    terminal = faulty(switch=60)
    home = terminal.account_info().login
    send(terminal, sl=1.099)
    assert terminal.account_info().login != home
    assert [(position.volume, position.magic) for position in terminal.positions_get()] == [(0.01, 7)]
    terminal.tick(NAME, 1.09)
    terminal.advance(60)
    assert (terminal.account_info().login, lists(terminal)) == (home, (0, 0, 2))
    assert terminal.login(55, "secret", "Other")
    assert (terminal.account_info().server, lists(terminal)) == ("Other", (0, 0, 0))


def test_the_end_of_the_test_ends_faults_and_drops_the_testers_own_events():
    terminal, called = faulty(delay=99, listed=True, outage=99), []
    send(terminal)
    for seconds in (5, 50):
        terminal.later(seconds, lambda: called.append(terminal.now - MONDAY))
    terminal.advance(10)
    terminal.finish()
    assert (called, terminal.terminal_info().connected, lists(terminal)) == ([5], True, (0, 0, 0))


def test_a_hang_stops_other_threads():
    terminal, beats, done = connected(), [], threading.Event()

    def beat():
        while not done.wait(0.001):
            beats.append(time.perf_counter())

    terminal.faults.script("account_info", Fault(hang=0.15, after=lambda: beats.append(time.perf_counter())))
    thread = threading.Thread(target=beat)
    thread.start()
    terminal.account_info()
    beats.append(time.perf_counter())
    done.set()
    thread.join()
    assert max(later - earlier for earlier, later in pairwise(sorted(beats))) > 0.1


def test_seeded_faults_repeat_keep_their_rate_and_end_within_the_longest_delay():
    def run(seed):
        terminal = connected(table([FLAT] * 9), deposit=1e6, faults=Faults(seed, 0.2, read_rate=0, max_delay=30))
        home = terminal.account
        for _ in range(300):
            send(terminal, volume=0.04)
            terminal.advance(30)
            terminal.initialize()
            assert (terminal.account, terminal.terminal_info().connected, home.orders) == (home, True, {})
            assert terminal.positions_total() == len(terminal.history_deals_get(terminal.now - 30, END, group="E*"))
            for ticket in list(home.positions):
                terminal.close_position(ticket)
            terminal.advance(1)
        return terminal.requests

    requests = run(1)
    assert requests == run(1) != run(2)
    assert 40 < sum(request.fault is not None for request in requests) < 80


def test_reads_fail_at_a_lower_rate():
    terminal = connected(faults=Faults(3, 0.4))
    failed = sum(not terminal.initialize() or terminal.positions_get() is None for _ in range(1000))
    assert 10 < failed < 80


def test_random_quirks_repeat_and_vary():
    assert Quirks.random(1) == Quirks.random(1)
    assert len({Quirks.random(seed) for seed in range(20)}) == 20
