"""Inputs beyond the article's three: pandas-ta indicators, and candles."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pandas_ta_classic as ta
import pytest

from ea.data.market_data import MarketData
from ea.research.backtest import backtest
from ea.research.files import trades_text
from ea.runtime.demo import Demo
from ea.settings import settings_from
from ea.settings.presets import PRESETS
from ea.strategy.features import Features
from mt5bridge.barfile import read_bars
from mt5bridge.errors import UserError
from tests.markets import EURUSD, dataset_of, quick, walk

# Those that hold a state, drift, have gaps, or start afresh each day.
AWKWARD = ["psar", "supertrend", "kama", "hilo", "kurtosis", "vwap", "pvol", {"name": "dpo", "lookahead": False}]


def features_of(*indicators, **changes):
    return Features(quick(features={"indicators": list(indicators)}, **changes))


def assert_live_equals_history(features, bars, windows):
    whole = features.table(MarketData(EURUSD, bars))
    assert not np.isnan(whole[features.warm_up :]).all(axis=0).any()
    for end in np.random.default_rng(0).integers(features.lead, len(bars), windows):
        np.testing.assert_array_equal(
            features.table(MarketData(EURUSD, bars[end - features.lead : end]))[-1], whole[end - 1]
        )


@pytest.mark.parametrize(
    ("indicator", "why"),
    [
        ("dpo", "dpo looks ahead.*lookahead: false"),
        ("ichimoku", "ichimoku looks ahead.*lookahead: false"),
        ("tos_stdevall", "tos_stdevall looks ahead.*Change it"),
        ({"name": "sma", "offset": -1}, "sma looks ahead"),
        ("obv", "obv depends on where the bars begin"),
        ("ad", "ad depends on where the bars begin"),
        ({"name": "log_return", "cumulative": True}, "log_return depends on where the bars begin"),
        ({"name": "vwap", "anchor": "Y"}, "vwap depends on where the bars begin"),
        ("long_run", "long_run is not an indicator of bars"),
        ("correl", "correl is not an indicator of bars"),
        ("ccii", "ccii is not in pandas-ta.*cci"),
        ("utils", "utils is not in pandas-ta"),
        ({"name": "cci", "lenght": 9}, "cci has no parameter lenght.*length"),
        ({"name": "cci", "length": 0}, "cci needs length to be above 0"),
        ({"name": "cci", "length": "long"}, "cci cannot be computed"),
        ({"name": "sma", "length": 10**9}, "sma gives no value"),
    ],
)
def test_what_live_trading_could_not_repeat_is_refused_by_name(indicator, why):
    with pytest.raises(UserError, match=why):
        features_of(indicator)


def test_the_values_are_pandas_tas():
    bars, features = walk(2000), features_of({"name": "ema", "length": 30}, "willr")
    table = pd.DataFrame(features.table(MarketData(EURUSD, bars)), columns=features.names)[features.warm_up :]
    high, low, close = map(pd.Series, (bars.high, bars.low, bars.close))
    np.testing.assert_allclose(table.ema_30, ta.ema(close, 30)[features.warm_up :], atol=1e-9)
    np.testing.assert_allclose(table.willr_14, ta.willr(high, low, close)[features.warm_up :], atol=1e-9)


@pytest.mark.filterwarnings("error")
def test_the_live_window_gives_the_bits_that_all_history_gives():
    features = Features(quick(features={"indicators": AWKWARD, "candles": [1, 80], "changes": [3]}))
    assert_live_equals_history(features, walk(2500, digits=4), 8)


def test_the_same_on_real_bars(shared):
    bars = read_bars(shared / "data" / "bars" / "XAUUSD_H1.csv").bars[-3000:]
    assert_live_equals_history(features_of(*AWKWARD), bars, 8)


def test_a_daily_indicator_warms_up_for_a_day_on_any_timeframe():
    assert features_of("vwap", timeframe="M1").warm_up >= 1439
    assert features_of("vwap", timeframe="H1").warm_up < 100


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", ["tree", "forest", "id3", "c45", "verb"])
def test_every_kind_takes_inputs_with_gaps_or_with_no_values(kind):
    settings = quick(features={"indicators": ["psar", "vwap"]}, model={"kind": kind, "trees": 3, "max_depth": 2})
    bars = replace(walk(300), volume=np.zeros(300))
    p_up = backtest(dataset_of(settings, (EURUSD, bars)), runs=2).forecasts[0].p_up
    assert ((p_up >= 0) & (p_up <= 1)).all() and np.ptp(p_up) > 0


def test_candles_are_shares_of_ranges():
    bars, features = walk(100), Features(quick(features={"candles": [2, 1]}))
    for row, prices in ((89, (5, 11, 4, 6)), (90, (6, 9, 1, 3)), (95, (2, 2, 2, 2))):
        bars.open[row], bars.high[row], bars.low[row], bars.close[row] = prices
    table = pd.DataFrame(features.table(MarketData(EURUSD, bars)), columns=features.names)[
        ["body", "place1", "place2", "stretch"]
    ]
    assert table.loc[90].tolist() == pytest.approx([-0.375, -0.5, -0.6, -1.475 / 3], abs=1e-6)
    assert table.body[95] == table.place1[95] == 0


def test_the_presets_inputs_know_neither_the_price_level_nor_the_time_of_day():
    bars, features = walk(600), Features(settings_from(PRESETS["robust"]))
    prices = {name: getattr(bars, name) * 2048 for name in ("open", "high", "low", "close")}
    other = replace(bars, time=bars.time + 7 * 3600, volume=bars.volume * 0, spread=bars.spread * 0, **prices)
    np.testing.assert_allclose(
        features.table(MarketData(EURUSD, other)), features.table(MarketData(EURUSD, bars)), atol=1e-6
    )


def test_the_preset_trades_alike_live_and_in_the_backtest(tmp_path):
    settings = settings_from(PRESETS["robust"] | {"trade": {"on_opposite": "reverse"}})
    dataset = dataset_of(settings, (EURUSD, walk(3760)))
    start = int(dataset.instruments[0].bars.time[3620])  # the model is retrained on the way
    demo = Demo(dataset, start, tmp_path)
    while demo.step():
        pass
    live = demo.finish()
    assert len(live) > 10 and trades_text(live) == trades_text(backtest(dataset, start, runs=2).trades)
