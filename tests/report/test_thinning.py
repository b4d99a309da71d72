"""Long histories are thinned, and their extremes survive."""

import numpy as np
import pytest

from ea.report import thinning
from tests.markets import walk


@pytest.mark.parametrize("count", [1, 4000, 4001, 123_457])
def test_a_curve_keeps_its_ends_and_extremes(count):
    values = np.random.default_rng(count).standard_cauchy(count)
    rows = thinning.extremes(values)
    assert len(rows) <= thinning.CURVE_POINTS + 2 and (np.diff(rows) > 0).all()
    assert {0, count - 1, values.argmin(), values.argmax()} <= set(rows)


def test_the_latest_trades_are_listed_with_a_fair_sample_of_the_rest():
    net = np.random.default_rng(0).normal(size=5000)
    net[:1000] = np.where(net[:1000] > 0, 1, -9)
    rows = thinning.listed(net, 400)
    assert len(rows) <= 400 and {net.argmin(), net.argmax(), *range(4800, 5000)} <= set(rows)
    assert 0.3 < np.mean(net[rows[rows < 1000]] > 0) < 0.7


@pytest.mark.parametrize("trades", [0, 10, 300])
def test_candles_keep_highs_and_lows_and_are_whole_at_trades(trades):
    bars, wanted = walk(50_000), np.random.default_rng(0).integers(0, 50_000, trades)
    rows = thinning.candle_rows(len(bars), wanted, 3000)
    assert len(rows) <= 3000 and rows[0] == 0 and {*wanted, *(wanted + 1), 49_998, 49_999} <= set(rows)
    c = {name: np.array(column) for name, column in thinning.candles(bars, np.zeros((50_000, 3)), rows, 5).items()}
    close = np.cumsum(c["open"] + c["close"])
    opened = close - c["close"]
    assert (np.maximum(opened, close) + c["high"]).max() / 1e5 == bars.high.max()
    assert (np.minimum(opened, close) - c["low"]).min() / 1e5 == bars.low.min()
    assert (opened / 1e5 == bars.open[rows]).all() and close[-1] / 1e5 == bars.close[-1]
