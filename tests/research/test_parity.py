"""The backtest makes the trades that the live advisor makes, to the cent."""

import numpy as np
import pytest

from ea.research.backtest import backtest
from ea.research.files import trades_text
from ea.runtime.demo import Demo
from mt5bridge.symbol import Symbol
from mt5bridge.timeframes import DAY, HOUR
from tests.markets import EURUSD, USDJPY, dataset_of, quick, walk

GOLD = Symbol(
    "XAUUSD", 2, 0.01, 0.05, 100.0, trade_stops_level=60, trade_freeze_level=150, trade_calc_mode=2, swap_mode=5,
    swap_long=-4.0, swap_short=1.0, swap_rollover3days=5, currency_base="XAU",
)  # fmt: skip
TIGHT = {"stop_loss_points": 150, "take_profit_points": 200}


def compare(dataset, folder, restarts=()):
    demo, step = Demo(dataset, None, folder), 0
    while demo.step():
        if (step := step + 1) in restarts:
            demo.advisor.on_deinit()
            demo.start_advisor()
    live, tested = demo.finish(), backtest(dataset, runs=2).trades
    assert trades_text(live).splitlines() == trades_text(tested).splitlines()
    return live


def gold(count, seed, period=HOUR):
    bars = walk(count, seed, period, price=2000, digits=2)
    return GOLD, bars[bars.time % DAY >= HOUR]  # with the daily break


@pytest.mark.parametrize("kind", ["tree", "forest", "id3", "c45", "verb"])
@pytest.mark.parametrize("retrain", ["1d", "never"])
def test_every_kind_across_a_restart(kind, retrain, tmp_path):
    settings = quick(model={"kind": kind, "trees": 5, "max_depth": 3, "retrain_every": retrain}, trade=TIGHT)
    assert len(compare(dataset_of(settings, (EURUSD, walk(260))), tmp_path, restarts={41})) > 10


@pytest.mark.parametrize("seed", range(12))
def test_random_settings_on_three_symbols(seed, tmp_path):
    random = np.random.default_rng(seed)

    def pick(*options):
        return options[random.integers(len(options))]

    settings = quick(
        account={"hedging": pick(True, False), "deposit": pick(5000, 10_000)},
        features=pick({}, {"lags": [2], "changes": [1]}, {"indicators": ["willr"]}),
        model=pick({}, {"retrain_every": "4h"}, {"train_bars": 200, "min_train_bars": 100}),
        costs={"commission_per_lot": pick(0, 3.5), "slippage_points": pick(0, 1, 2.5)},
        trade={
            "lots": pick("min", "0.29", "1%"),
            "on_opposite": pick("hold", "reverse"),
            **pick(TIGHT, {"stop_loss_atr": 1.5, "take_profit_atr": 2}, {"take_profit_points": 0}),
            **pick({}, {"trailing_points": 90}, {"break_even_points": 40}),
            **pick({}, {"min_confidence": 0.6}, {"max_spread_points": 21}, {"hours": "20:00-09:30"}),
        },
        risk={
            "daily_loss_percent": pick(None, 2, 3),
            "daily_anchor": pick("balance", "higher"),
            "reset_time": pick("00:00", "17:30"),
            "max_drawdown_percent": pick(None, 6),
            "close_on_halt": pick(True, False),
        },
    )
    markets = (EURUSD, walk(260, seed)), (USDJPY, walk(250, seed + 50, price=150, digits=3)), gold(270, seed + 99)
    assert len(compare(dataset_of(settings, *markets), tmp_path, restarts={30})) > 0


def test_finer_bars_settle_the_fills(tmp_path):
    trade = {"on_opposite": "reverse", "trailing_points": 80, "lots": "1%", **TIGHT}
    fine = walk(2700, 3, period=300)
    fine = fine[np.random.default_rng(0).random(len(fine)) > 0.1]  # quiet minutes have no bar
    dataset = dataset_of(quick(trade=trade, risk={"daily_loss_percent": 4}), (EURUSD, fine), gold(2700, 4, period=300))
    trades = compare(dataset, tmp_path, restarts={205})
    assert (trades.close_time % HOUR < HOUR - 1).any()
