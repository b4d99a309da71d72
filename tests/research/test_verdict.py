"""The verdict is fooled by luck no more often than it says, and finds a real edge. scripts/calibrate.py does more."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import kstest

from ea.research.backtest import backtest
from ea.research.forecast import Forecast
from ea.research.replay import Replay
from ea.research.verdict import LEVEL, judge, null_runs, rotations
from ea.settings import settings_from
from scripts.calibrate import DRIFT, EDGES, FREE, REVERSE, Case, drifting
from tests.markets import EURUSD, QUICK, dataset_of, quick, walk

FIRST = 20


def replay_of(bars, p_up, **changes):
    predicted = [Forecast(bars, FIRST, np.broadcast_to(p_up, len(bars) - FIRST).astype(float))]
    return Replay(dataset_of(quick(**changes), (EURUSD, bars)), predicted), predicted


def verdict_on(bars, p_up, **changes):
    replay, predicted = replay_of(bars, p_up, **changes)
    trades, equity = replay.run()
    return judge(replay, predicted, len(trades), float(equity[-1]), null_runs(replay))


def foresight(bars):
    return np.where(bars.close > bars.open, 0.9, 0.1)[FIRST:]


@pytest.mark.parametrize(("settings", "drift"), [({}, 0), (REVERSE | FREE, 4 * DRIFT)])
def test_f4_random_walks_give_uniform_p_values_and_few_edges(settings, drift):
    verdicts = [Case("", 500, QUICK | settings, drift).verdict(seed) for seed in range(200)]
    assert kstest([v.p_value for v in verdicts], "uniform").pvalue > 0.01
    assert sum(v.edge for v in verdicts) <= 10


@pytest.mark.parametrize("case", EDGES[:2], ids=lambda case: case.name)
def test_the_default_model_finds_a_planted_edge(case):
    verdicts = [case.verdict(seed) for seed in range(3)]
    assert all(0.52 < v.accuracy < 0.57 and v.p_value <= LEVEL and v.edge == (v.net_profit > 0) for v in verdicts)
    assert sum(v.edge for v in verdicts) >= 2


def test_always_buying_a_rising_market_is_profitable_and_no_edge():
    verdict = verdict_on(drifting(walk(1000), 4e-4), 0.9, trade={"take_profit_points": 0, "stop_loss_points": 5000})
    assert verdict.net_profit > 100 and verdict.p_value == 1 and str(verdict).startswith("No edge")


def test_no_trades_are_no_edge():
    verdict = verdict_on(walk(300), 0.51, trade={"min_confidence": 0.9})
    assert (verdict.trades, verdict.p_value, verdict.edge) == (0, 1, False)
    assert str(verdict).endswith("no trade was made.")


@pytest.mark.parametrize("count", [1, 2, 5, 19, 30])
def test_a_few_bars_prove_nothing_even_if_all_are_called_right(count):
    bars = walk(FIRST + count, volatility=0.0008)
    verdict = verdict_on(bars, foresight(bars), **REVERSE, **FREE)
    assert verdict.accuracy == 1 and verdict.null_runs == 1000
    assert verdict.p_value >= 0.95 / count and not verdict.edge


def test_skill_that_does_not_pay_its_costs_is_no_edge():
    bars = walk(600)
    paid, eaten = (verdict_on(bars, foresight(bars), **REVERSE, costs={"commission_per_lot": c}) for c in (0, 150))
    assert paid.edge and str(paid).startswith("Edge: 100.0% of 580 unseen bars")
    assert eaten.p_value <= LEVEL and not eaten.edge and "not enough to pay the costs" in str(eaten)


def test_the_null_keeps_the_frequency_the_bias_and_the_costs():
    price = np.linspace(1.1, 1.1999, 1000).round(5)  # 10 points a bar, so only the bias and the costs matter
    bars = replace(walk(1000), open=price, high=price, low=price, close=price, spread=np.full(1000, 40.0))
    p_up = np.where(np.random.default_rng(0).random(980) < 0.8, 0.9, 0.1)
    trade = {"on_opposite": "reverse", "stop_loss_points": 5000, "take_profit_points": 0}
    free, charged = (verdict_on(bars, p_up, trade=trade, costs={"commission_per_lot": c}) for c in (0, 50))
    assert free.null_median == pytest.approx(free.net_profit, abs=2)
    assert free.null_median - charged.null_median == pytest.approx(charged.trades, abs=2)


def test_no_run_trades_a_signal_whose_model_has_learned_the_bar():
    shifts = rotations(replay_of(walk(3020), 0.9)[0], 1000, train_bars=1000)
    assert len(set(shifts)) == 1000 and shifts.min() >= 1000 and shifts.max() < 3000


def test_the_same_bars_get_the_same_verdict_on_any_number_of_cores():
    dataset = dataset_of(settings_from(QUICK), (EURUSD, walk(500)))
    assert backtest(dataset, jobs=1).verdict == backtest(dataset, jobs=3).verdict
