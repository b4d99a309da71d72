"""The calendar, returns, ranges, higher timeframes and other symbols, as they were known at each close."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from ea.data.dataset import dataset_of_files
from ea.data.market_data import MarketData
from ea.strategy.features import Features
from ea.strategy.indicators import unit
from mt5bridge.barfile import write_bars
from mt5bridge.errors import UserError
from mt5bridge.timeframes import DAY, HOUR
from tests.markets import EURUSD, quick, walk

ALL = {
    "oscillators": False, "calendar": ["hour", "weekday", "day", "month"], "returns": [4], "ranges": [9],
    "timeframes": ["H4", "D1", "W1"], "symbols": ["GBPUSD"],
}  # fmt: skip


def test_the_values_of_one_bar():
    bars, other, features = walk(900), walk(900, 1), Features(quick(features=ALL))
    table = pd.DataFrame(features.table(MarketData(EURUSD, bars, others={"GBPUSD": other})), columns=features.names)
    at = 6 * 120 + 24 + 13  # Tuesday 13 February 2024, from 13:00 to 14:00
    row, size, close = table.loc[at], unit(bars)[at], bars.close
    assert row[["hour", "weekday", "day", "month"]].tolist() == [14, 2, 13, 2]
    expected = {
        "return4": (close[at] - close[at - 4]) / size / 2,
        "range9": (bars.high[at - 8 : at + 1].max() - bars.low[at - 8 : at + 1].min()) / size / 3,
        "h4_return1": (close[at - 2] - close[at - 6]) / size / 2,
        "d1_since": (close[at] - close[at - 14]) / size / 24**0.5,
        "gbpusd_return1": (other.close[at] - other.close[at - 1]) / unit(other)[at],
    }
    assert row[list(expected)].to_dict() == pytest.approx(expected, abs=1e-6)
    assert "rsi" not in table


@pytest.mark.parametrize("seed", range(3))
def test_a_row_depends_neither_on_later_bars_nor_on_where_they_begin(seed):
    random, features = np.random.default_rng(seed), Features(quick(features=ALL | {"lags": [2]}))
    bars, other = walk(1600, seed), walk(2300, seed + 9, weekends=True)
    bars, other = bars[random.random(len(bars)) > 0.05], other[random.random(len(other)) > 0.2]
    whole = features.table(MarketData(EURUSD, bars, others={"GBPUSD": other}))
    assert np.isfinite(whole[features.warm_up :]).all()
    for end in random.integers(features.lead, len(bars), 15):
        own = bars[end - features.lead : end]
        known = other[max(0, other.index(own.time[0] + 1) - 1) : other.index(own.time[-1] + 1)]
        np.testing.assert_array_equal(
            features.table(MarketData(EURUSD, own, others={"GBPUSD": known}))[-1], whole[end - 1]
        )


@pytest.mark.parametrize(
    ("features", "message"), [({"timeframes": ["M15"]}, "longer timeframe"), ({"oscillators": False}, "no input")]
)
def test_inputs_that_cannot_be_are_refused(features, message):
    with pytest.raises(UserError, match=message):
        Features(quick(features=features))


@pytest.fixture
def files(tmp_path):
    def write(**markets):
        for name, bars in markets.items():
            write_bars(tmp_path / f"{name}_H1.csv", bars)
        return [tmp_path / f"{name}_H1.csv" for name in markets]

    return write


@pytest.mark.parametrize(
    ("settings", "traded"),
    [
        ({"features": {"symbols": ["gbpusd"]}}, ["EURUSD"]),
        ({"features": {"symbols": ["EURUSD"]}}, ["GBPUSD"]),
        ({"features": {"symbols": ["GBPUSD"]}, "symbols": ["EURUSD", "GBPUSD"]}, ["GBPUSD", "EURUSD"]),
    ],
)
def test_a_file_that_is_only_an_input_is_not_traded(files, settings, traded):
    dataset = dataset_of_files(quick(**settings), files(GBPUSD=walk(200, 1), EURUSD=walk(200)))
    assert [each.symbol.name for each in dataset.instruments] == traded


def test_an_input_is_named_if_missing_or_short_and_moved_if_on_another_clock(files):
    settings, bars = quick(features={"symbols": ["GBPUSD"]}), walk(700, 1)
    with pytest.raises(UserError, match=r"reads GBPUSD.*--bars"):
        dataset_of_files(settings, files(EURUSD=walk(700)))
    notes = dataset_of_files(settings, files(EURUSD=walk(700), GBPUSD=bars[:650])).notes
    assert any("GBPUSD lacks 50 of its 700 bars" in note for note in notes)
    with pytest.raises(UserError, match="same dates"):
        dataset_of_files(settings, files(EURUSD=walk(700), GBPUSD=replace(bars, time=bars.time + 700 * DAY)))
    in_utc = dataset_of_files(settings, files(EURUSD=walk(700), GBPUSD=replace(bars, time=bars.time - 2 * HOUR)))
    assert np.array_equal(in_utc.market_data(in_utc.instruments[0]).known("GBPUSD").close, bars.close)
