"""What we ask of the broker, and what we do when it says no."""

import json
import math
from decimal import Decimal

import numpy as np
import pytest

from mt5bridge import constants as c
from mt5bridge import orders
from mt5bridge.records import Quote
from mt5bridge.simulator import Fault, Quirks
from mt5bridge.symbol import Symbol
from tests.live.rig import EURUSD, MAGIC, NAME, REVERSE
from tests.markets import USDJPY

GOLD = Symbol("XAUUSD", 2, 0.01, 0.01, 100.0, trade_calc_mode=2)
INDEX = Symbol("US500", 2, 0.01, 0.25, 10.0, 0.1, 0.1, trade_stops_level=500, trade_calc_mode=2)
FOK, IOC, RETURN = c.ORDER_FILLING_FOK, c.ORDER_FILLING_IOC, c.ORDER_FILLING_RETURN


@pytest.mark.parametrize("number", [Decimal(1), np.float32(1), np.int64(1), 1])
def test_numbers_reach_the_terminal_as_native_ones(rig, number):
    r = rig()
    request = orders.open_request(EURUSD, 1, number, Quote(0, 1.1, 1.1), number, 0, np.int64(MAGIC), np.int32(5))
    assert {type(value) for value in request.values()} == {int, float, str}
    assert r.mt5.order_send(request).retcode == c.TRADE_RETCODE_DONE


@pytest.mark.parametrize("bad", [math.nan, math.inf, -1])
def test_what_is_no_amount_is_refused(bad):
    with pytest.raises(ValueError, match="cannot have sl"):
        orders.open_request(EURUSD, 1, 0.1, Quote(0, 1.1, 1.1), bad, 0, MAGIC, 5)


def test_comments_are_short_and_ascii(rig):
    r = rig("BS", trade=REVERSE)
    r.bar(2)
    assert [request.comment.isascii() and len(request.comment) <= 16 for request in r.sent] == [True] * 3


def test_a_rejection_is_recorded_and_never_announced_as_a_trade(rig):
    r = rig()
    r.script("order_send", Fault(retcode=10006), times=5)
    r.bar()
    r.wait(10)
    assert r.sql("SELECT state, code FROM intents") == [("refused", 10006)]
    assert r.reason.startswith("no trade: the broker rejected it: 10006")
    assert (r.alerts(), r.told("| buy")) == ([], [])
    r.bar(4)
    assert len(r.alerts("rejects our entries")) == 1


@pytest.mark.parametrize(("mask", "execution", "mode"), [(1, 2, FOK), (2, 2, IOC), (0, 3, RETURN), (0, 1, RETURN)])
def test_opens_and_closes_use_a_mode_that_the_symbol_allows(rig, mask, execution, mode):
    r = rig("BS", trade=REVERSE, symbols=[Symbol(NAME, filling_mode=mask, trade_exemode=execution)])
    r.bar(2)
    assert [(sent.request.type_filling, sent.retcode) for sent in r.mt5.requests] == [(mode, 10009)] * 3


def test_each_other_mode_is_tried_once_and_the_good_one_is_remembered(rig):
    r = rig("BBS", trade=REVERSE, symbols=[Symbol(NAME, trade_exemode=3)])
    r.script("order_send", Fault(retcode=10030), times=4)
    r.bar()
    r.wait(5)
    assert [request.type_filling for request in r.sent] == [FOK, IOC, RETURN]
    r.bar(2)
    assert [request.type_filling for request in r.sent[3:]] == [FOK, IOC, IOC, IOC]


@pytest.mark.parametrize("signal", "BS")
def test_a_near_stop_is_moved_out_onto_the_grid_and_the_size_follows(rig, signal):
    r = rig(signal, symbols=[INDEX], bars={"price": 5000}, trade={"stop_loss_points": 33, "lots": "1%"})
    r.bar()
    (position,) = r.held
    distance = position.side * (position.price_open - position.sl)
    assert distance > 5 and position.sl % 0.25 == position.tp % 0.25 == 0
    assert 90 < distance * 10 * position.volume <= 100


def test_the_stop_is_never_dropped_after_10016(rig):
    r = rig(quirks=Quirks(no_stops_on_open=True))
    r.bar()
    r.wait(10)
    assert ([bool(request.sl) for request in r.sent], r.held) == ([True], [])
    assert "trade.stops_after_fill" in r.reason


def test_stops_after_fill_follow_in_the_same_poll(rig):
    r = rig(quirks=Quirks(no_stops_on_open=True), trade={"stops_after_fill": True})
    r.bar()
    assert (r.kinds, r.held[0].sl, r.held[0].tp) == ("buy stops", 1.097, 1.103)


@pytest.mark.parametrize(("lots", "volumes"), [(0.29, [0.29]), (0.04, []), (3, [2.0])])
def test_sizes_fit_the_brokers_steps_and_limits(rig, lots, volumes):
    symbol = Symbol(NAME, volume_min=0.05, volume_max=2.0)
    r = rig(symbols=[symbol], trade={"lots": lots}, quirks=Quirks(exact_volume=True))
    r.bar()
    assert [request.volume for request in r.sent] == [position.volume for position in r.held] == volumes
    assert volumes or "under the broker's minimum of 0.05" in r.reason


@pytest.mark.parametrize("factor", [0.0, 10.0])
@pytest.mark.parametrize(("symbol", "price"), [(GOLD, 2000), (USDJPY, 150), (INDEX, 5000)])
def test_the_loss_at_the_stop_fits_the_budget(rig, symbol, price, factor):
    r = rig(symbols=[symbol], bars={"price": price}, trade={"lots": "1%"}, quirks=Quirks(tick_value_factor=factor))
    r.bar()
    r.tick(r.held[0].sl, symbol=symbol.name)
    assert not r.held and 90 < 10_000 - r.home.balance <= 100


@pytest.mark.parametrize(("cap", "words"), [(10, "over risk.max_lots (10)"), (100, "exceed the 10,000.00 free")])
def test_a_size_that_is_a_hundred_times_too_big_is_refused(rig, monkeypatch, cap, words):
    r = rig(trade={"lots": "1%"}, risk={"max_lots": cap})
    profit = r.mt5.order_calc_profit
    monkeypatch.setattr(r.mt5, "order_calc_profit", lambda *args: profit(*args) / 100)
    r.bar()
    assert not r.sent and words in r.reason


@pytest.mark.parametrize("code", [10004, 10020, 10021])
def test_a_requote_is_tried_again_at_a_fresh_price_a_few_times(rig, code):
    r = rig("BS")
    r.script("order_send", Fault(retcode=code, after=lambda: r.mt5.tick(NAME, 1.1002)))
    r.bar()
    assert [(request.price, request.sl) for request in r.sent] == [(1.1, 1.097), (1.1003, 1.0973)]
    r.script("order_send", Fault(retcode=code), times=99)
    r.bar()
    r.wait(30)
    assert r.kinds == "buy buy" + " sell" * 4


def test_no_retry_once_the_signal_is_old(rig):
    r = rig()
    r.script("order_send", Fault(retcode=10004, after=lambda: r.mt5.advance(1900)))
    r.bar()
    r.wait(3)
    assert (r.kinds, r.held) == ("buy", []) and "too old" in r.reason


@pytest.mark.parametrize("code", [10014, 10019, 10099])
def test_other_refusals_and_unlisted_codes_are_not_tried_again(rig, code):
    r = rig()
    r.script("order_send", Fault(retcode=code))
    r.bar()
    r.wait(600, every=30)
    assert r.kinds == "buy" and str(code) in r.reason


@pytest.mark.parametrize(
    ("switch", "words"),
    [
        ("algo_trading", "Algo Trading button"),
        ("python_trading", "external Python API"),
        ("trade_allowed", "trading password"),
        ("trade_expert", "Expert Advisors on this account"),
    ],
)
def test_the_switch_is_named_once_and_polling_goes_on(rig, switch, words):
    r = rig()
    owner = r.mt5 if hasattr(r.mt5, switch) else r.home
    setattr(owner, switch, False)
    r.bar(2)
    r.wait(100)
    assert (r.sent, len(r.alerts()), len(r.alerts(words))) == ([], 1, 1)
    assert words in r.problems and len(r.told("| waiting: ")) == 1
    setattr(owner, switch, True)
    r.wait(1)
    assert (r.kinds, r.problems) == ("buy", "")


@pytest.mark.parametrize("fault", [Fault(retcode=10027), Fault(error=-8)])
def test_a_switch_that_only_the_reply_shows_is_named_once(rig, fault):
    r = rig()
    r.script("order_send", fault, times=3)
    r.bar(3)
    assert len(r.alerts()) == len(r.alerts("Trading is switched off")) == 1
    r.bar()
    assert (len(r.held), r.problems) == (1, "")


def faults_in(request, spec, bid, ask):
    """The contract's rules for a market order, in decimals."""
    tick, point, step = (Decimal(str(spec[key])) for key in ("trade_tick_size", "point", "volume_step"))
    volume, sl, tp, bid, ask = (Decimal(str(x)) for x in (request.volume, request.sl, request.tp, bid, ask))
    room, mask, execution = (spec["trade_stops_level"] or 0) * point, spec["filling_mode"], spec["trade_exemode"]
    modes = {FOK: mask is None or mask & 1, IOC: mask is None or mask & 2, RETURN: execution == 3}
    rules = {
        "volume": spec["volume_min"] <= request.volume <= (spec["volume_limit"] or spec["volume_max"]),
        "step": volume % step == 0,
        "filling": execution in (0, 1) or modes[request.type_filling],
        "price": Decimal(str(request.price)) == (bid if request.type else ask),
        "grid": sl % tick == tp % tick == 0,
        "levels": request.position
        or (0 < tp <= ask - room <= ask + room <= sl if request.type else 0 < sl <= bid - room <= bid + room <= tp),
    }
    return [name for name, kept in rules.items() if not kept]


@pytest.mark.parametrize("trade", [{"stop_loss_points": 1, "take_profit_points": 70}, {"lots": "0.003%"}])
def test_the_requests_for_every_real_symbol_are_valid(rig, shared, trade):
    specs = json.loads((shared / "data/broker/symbol_specs.json").read_text(encoding="utf-8"))
    specs = {f"S{number:02}": spec for number, spec in enumerate(specs)}
    symbols = [
        Symbol(name, **{key: spec[key] for key in Symbol._fields[1:] if spec.get(key) is not None})
        for name, spec in specs.items()
    ]
    options = {"trade": REVERSE | trade, "risk": {"max_lots": 1e6}, "deposit": 1e9, "mode": "demo"}
    r = rig("BS", symbols=symbols, bars={"price": 1500}, **options)
    for _ in "BS":
        before = len(r.sent)
        r.bar()
        for request in r.sent[before:]:
            tick = r.mt5.symbol_info_tick(request.symbol)
            assert faults_in(request, specs[request.symbol], tick.bid, tick.ask) == [], request
    assert {sent.retcode for sent in r.mt5.requests} == {10009}
    tradable = {name for name, spec in specs.items() if spec["trade_mode"] == 4}
    assert {request.symbol for request in r.sent if request.type and request.sl} == tradable
