"""Every label and input gives the live advisor the backtest's numbers, and none of them sees the future."""

from dataclasses import replace

import numpy as np
import pytest

from ea.audit.comparison import audit
from ea.audit.run_history import RunHistory
from ea.research.backtest import backtest
from ea.research.files import trades_text
from ea.research.forecast import forecasts
from ea.runtime.demo import Demo
from ea.strategy.pipeline import Pipeline
from tests.markets import quick, walk
from tests.planted import led, with_input

INPUTS = {
    "oscillators": False, "calendar": ["hour", "weekday"], "returns": [1, 4], "ranges": [3], "timeframes": ["H4"],
    "symbols": ["GBPUSD"],
}  # fmt: skip
CASES = {
    "direction": ({"bars": 2}, {"kind": "tree"}),
    "move": ({"kind": "move", "bars": 2}, {"kind": "forest", "retrain_every": "never"}),
    "barrier": ({"kind": "barrier", "bars": 3}, {"kind": "tree", "retrain_every": "4h"}),
    "lightgbm": ({"kind": "move"}, {"kind": "lightgbm", "learning_rate": 0.3}),
}
START = 520


def case(name):
    label, model = CASES[name]
    if model["kind"] == "lightgbm":
        pytest.importorskip("lightgbm")
    model = model | {"trees": 4, "max_depth": 2, "min_samples_leaf": 15, "train_bars": 150, "input_share": 1}
    traded, leader = led(START + 50, 2.0)
    leader = leader[~np.isin(np.arange(len(leader)), [300, START + 7, START + 8])]
    return quick(features=INPUTS, label=label, model=model, trade={"min_gain": 1}), traded, leader


@pytest.mark.parametrize("name", CASES)
def test_the_live_advisor_repeats_the_backtest_across_a_restart(name, tmp_path):
    settings, traded, leader = case(name)
    dataset, start = with_input(settings, traded, leader), int(traded.time[START])
    demo, step = Demo(dataset, start, tmp_path), 0
    while demo.step():
        if (step := step + 1) == 27:
            demo.advisor.on_deinit()
            demo.start_advisor()
    journal, live, tested = demo.journal, demo.finish(), backtest(dataset, start, runs=2)
    assert len(live) > 5 and set(live.symbol) == {"EURUSD"}
    assert trades_text(live).splitlines() == trades_text(tested.trades).splitlines()

    history, [predicted] = RunHistory.read(journal), tested.forecasts
    said = ~np.isnan(predicted.p_up)
    assert np.flatnonzero(~said).tolist() == [8, 9]  # after the bars that the leader lacks
    assert history.decisions.p_up.tolist() == predicted.p_up[said].tolist()
    assert history.decisions.gain.fillna(0).tolist() == predicted.gain[said].tolist()
    audited = audit(history)
    assert (audited.matched, audited.compared, audited.other_inputs) == (48, 48, 0)


def test_finer_bars_of_an_input_may_have_quiet_minutes(tmp_path):
    traded, leader = walk(2200, 1, period=300), walk(2200, 2, period=300)
    settings = quick(features={"symbols": ["GBPUSD"]}, trade={"on_opposite": "reverse"})
    dataset = with_input(settings, traded, leader[np.random.default_rng(0).random(len(leader)) > 0.5])
    demo = Demo(dataset, None, tmp_path)
    while demo.step():
        pass
    assert len(live := demo.finish()) > 3 and trades_text(live) == trades_text(backtest(dataset, runs=2).trades)


@pytest.mark.parametrize("name", CASES)
def test_cutting_off_later_bars_of_any_symbol_changes_no_earlier_signal(name):
    settings, traded, leader = case(name)

    def said(traded, leader, count):
        [predicted] = forecasts(with_input(settings, traded, leader), int(traded.time[START]), jobs=1)
        return np.array([predicted.p_up, predicted.gain])[:, :count]

    whole = said(traded, leader, None)
    assert np.nanmax(np.abs(whole[1])) > 0
    for count in (9, 34):  # the last bar compared has only just opened
        end = START + count - 1
        np.testing.assert_array_equal(said(traded, leader[: leader.index(traded.time[end])], count), whole[:, :count])
        np.testing.assert_array_equal(said(traded[: end + 1], leader, count), whole[:, :count])
        other = traded[np.arange(len(traded))]
        other.close[end:], other.high[end:] = other.high[end:] + 1e-3, other.high[end:] + 1e-3
        np.testing.assert_array_equal(said(other, leader, count), whole[:, :count])


@pytest.mark.parametrize("revised", ["traded", "leader"])
def test_after_a_revision_of_history_the_model_is_that_of_a_fresh_start(revised):
    settings, traded, leader = case("direction")
    settings, markets = settings.changed({"model": {"retrain_every": "4h"}}), {"traded": traded, "leader": leader}

    def fitted(pipeline):
        dataset = with_input(settings, **markets)
        rows = pipeline.rows(dataset.market_data(dataset.instruments[0]))
        model = pipeline.fit(rows, int(traded.time[START]))
        return [model.estimate(row, 1.0) for row in rows.inputs[-50:]]

    before = fitted(running := Pipeline(settings))
    bars = markets[revised]  # closes move within their own bar and the next, which leaves every true range as it was
    low, high = np.maximum(bars.low, np.roll(bars.low, -1)), np.minimum(bars.high, np.roll(bars.high, -1))
    free = (low <= bars.close) & (bars.close <= high)
    markets[revised] = replace(bars, close=np.where(free, low, bars.close))
    assert fitted(running) == fitted(Pipeline(settings)) != before
