"""The whole exported advisor, compiled as C++ against terminal.h, sends the orders that Python would."""

import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

from ea.research.backtest import backtest
from ea.strategy.indicators import atr, rsi, stochastic
from mt5bridge import fills, orders
from mt5bridge.symbol import Symbol
from mt5bridge.timeframes import DAY, HOUR
from tests.export.compiled import compiled, exported
from tests.markets import EURUSD, MONDAY, dataset_of, quick, walk

BARS, START, MAGIC, DONE = walk(900), 200, 77, 10009
SETTINGS = {
    "magic": MAGIC,
    "features": {"rsi_period": 4, "stochastic": {"k": 6, "d": 2, "slowing": 4}},
    "model": {"kind": "forest", "trees": 5, "retrain_every": "never", "calibration_bars": 0},
    "costs": {"slippage_points": 0},
    "trade": {
        "lots": 0.29,
        "atr_period": 9,
        "take_profit_points": 201,
        "min_confidence": 0.55,
        "max_spread_points": 22,
    },
}
AWKWARD = Symbol(
    "EURUSD.x", trade_tick_size=0.00005, trade_stops_level=170, volume_step=0.1, volume_min=0.1, filling_mode=2
)
LINES = np.column_stack([rsi(BARS.close, 4), *stochastic(BARS, 6, 2, 4), atr(BARS, 9)])  # unrounded


@pytest.fixture(scope="module")
def advisor(tmp_path_factory):
    return built(tmp_path_factory, exported(BARS[: START + 1], **SETTINGS))


def built(tmp_path_factory, export):
    source = re.sub(r"^#property.*", "", export.mql5(), flags=re.M)
    terminal = Path(__file__).with_name("terminal.h").read_text(encoding="utf-8")
    program = compiled(tmp_path_factory.mktemp("advisor"), terminal + source)

    def run(ticks, s=EURUSD, hedging=True, tester=True, period=HOUR, now=BARS.time[START]):
        header = s.name, period, s.digits, s.point, int(tester), 2 * hedging, now
        volumes = s.trade_tick_size, s.volume_min, s.volume_step, s.volume_max, s.volume_limit
        words = [
            *header,
            *volumes,
            s.trade_stops_level,
            s.filling_mode,
            s.trade_exemode,
            *(x for t in ticks for x in t),
        ]
        done = subprocess.run([program], input=" ".join(map(str, words)), capture_output=True, text=True)
        return [tuple(map(float, line.split())) for line in done.stdout.splitlines()], done.stderr, done.returncode

    return run


def tick(row, held=(), after=0, spread=10, retcode=DONE):
    times = BARS.time[row] + after, BARS.time[row], BARS.time[row - 1]
    quote = BARS.open[row], fills.ask_price(EURUSD, BARS.open[row], spread)
    return *times, row + 1, *quote, *LINES[row - 1], retcode, len(held), *(x for position in held for x in position)


@pytest.mark.parametrize(("symbol", "hedging"), [(EURUSD, True), (EURUSD, False), (AWKWARD, True)])
def test_it_sends_the_backtests_orders(advisor, symbol, hedging):
    dataset = dataset_of(quick(**SETTINGS, account={"hedging": hedging}), (symbol, BARS))
    trades = backtest(dataset, int(BARS.time[START]), runs=2).trades
    spreads, ticks = fills.spreads(dataset.instruments[0].bars, dataset.costs_of(dataset.instruments[0])), []
    for row in range(START, len(BARS)):
        sides = trades.side[(trades.open_time < BARS.time[row]) & (trades.close_time > BARS.time[row])]
        held = [(symbol.name, int(side < 0), MAGIC) for side in sides]
        ticks += [tick(row, held, spread=spreads[row]), tick(row, after=60)]  # a second tick must change nothing
    sent, log, _ = advisor(ticks, symbol, hedging)
    filling = orders.filling_modes(symbol)[0]
    assert len(sent) > 50
    assert sent == [
        (t.open_time, t.side, t.volume, t.open_price, t.sl, t.tp, filling, MAGIC) for t in trades.itertuples()
    ]
    assert log.splitlines() == ["RSI 4", "Stochastic K 6 D 2 slowing 4", "ATR 9"]


@pytest.fixture(scope="module")
def entry(advisor):
    """A bar on which the advisor enters, and the type of its position."""
    time, side, *_ = advisor([tick(row) for row in range(START, START + 20)])[0][0]
    return BARS.index(time), int(side < 0)


def test_whose_positions_block_an_entry(advisor, entry):
    row, kind = entry

    def enters(position, hedging):
        return bool(advisor([tick(row, [position])], hedging=hedging)[0])

    assert not enters(("EURUSD", kind, MAGIC), True)
    assert enters(("EURUSD", 1 - kind, MAGIC), True) and enters(("EURUSD", kind, 5), True)
    assert not enters(("EURUSD", 1 - kind, 5), False)
    assert enters(("GBPUSD", kind, MAGIC), False)


@pytest.mark.parametrize(("retcode", "requests"), [(10004, 2), (10018, 2), (10012, 1), (10008, 1), (10006, 1)])
def test_only_an_order_that_certainly_failed_is_sent_again(advisor, entry, retcode, requests):
    row = entry[0]
    assert len(advisor([tick(row, retcode=retcode), tick(row, after=5), tick(row, after=9)])[0]) == requests


@pytest.mark.parametrize(("flags", "execution"), [(1, 2), (2, 2), (0, 2), (0, 1), (0, 3)])
def test_the_filling_mode_is_the_bridges(advisor, entry, flags, execution):
    symbol = EURUSD._replace(filling_mode=flags, trade_exemode=execution)
    assert advisor([tick(entry[0])], symbol)[0][0][6] == orders.filling_modes(symbol)[0]


def test_a_long_bar_waits_for_the_rollover_even_on_a_monday(tmp_path_factory):
    advisor, monday = built(tmp_path_factory, exported(walk(200, period=4 * HOUR), timeframe="H4")), MONDAY + 70 * DAY
    ticks = [(monday + after, monday, monday - 52 * HOUR, *tick(START)[3:]) for after in (0, HOUR - 1, HOUR)]
    assert [order[0] for order in advisor(ticks, period=4 * HOUR)[0]] == [monday + HOUR]


def test_it_guards_against_misuse(advisor, entry):
    ticks = [tick(entry[0])]
    for wrong, cure in (({"tester": False}, "Strategy Tester"), ({"period": 4 * HOUR}, "trained on H1")):
        sent, log, failed = advisor(ticks, **wrong)
        assert failed and not sent and cure in log
    assert "in-sample" in advisor(ticks, now=BARS.time[START] - 1)[1]
    assert "not on GBPUSD" in advisor(ticks, EURUSD._replace(name="GBPUSD"))[1]
