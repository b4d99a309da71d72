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


def test_the_largest_and_the_latest_trades_are_listed():
    net = np.random.default_rng(0).normal(size=5000)
    rows = thinning.listed(net, 100)
    assert len(rows) == 100 and {*np.argsort(net)[:10], *np.argsort(net)[-10:], *range(4930, 5000)} <= set(rows)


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
