"""A moving-average rule: buy a dip in a rising market, and sell a rally in a falling one. A forest filters it."""

import numpy as np
import pandas as pd

from model import RandomForestClassifier


def signal(bars, market):
    fast, slow = bars.close.rolling(10).mean(), bars.close.rolling(50).mean()
    trend = np.sign(fast - slow)
    return trend.where(np.sign(fast - bars.close) == trend, 0)


def features(bars, market):
    usual = (bars.high - bars.low).rolling(24).mean()
    return pd.DataFrame({"trend_strength": bars.close.diff(50).abs() / usual, "hour": bars.index.hour})


def model():
    return RandomForestClassifier(n_estimators=30, max_depth=3, min_samples_leaf=20)
