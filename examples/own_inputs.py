"""Ten inputs of our own, and LightGBM to learn the next four bars' move from them."""

import pandas as pd
from lightgbm import LGBMRegressor


def features(bars, market):
    close, day = bars.close, bars.index.normalize()
    usual = (bars.high - bars.low).rolling(24).mean()
    yesterday = market(timeframe="D1")
    distances = {
        "move_1": close.diff(),
        "move_4": close.diff(4),
        "move_24": close.diff(24),
        "from_average": close - close.ewm(span=20).mean(),
        "from_yesterday": close - yesterday.close,
        "below_days_high": bars.high.groupby(day).cummax() - close,
    }
    return pd.DataFrame(
        {name: distance / usual for name, distance in distances.items()}
        | {
            "rank": close.rolling(48).rank(pct=True),
            "volatility": close.diff().rolling(12).std() / usual,
            "volume": bars.tick_volume / bars.tick_volume.rolling(24).mean(),
            "hour": bars.index.hour,
        }
    )


def model():
    return LGBMRegressor(n_estimators=40, learning_rate=0.05, num_leaves=8, min_child_samples=40, n_jobs=1, verbose=-1)
