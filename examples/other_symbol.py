"""Another symbol as an input: does EURUSD catch up with GBPUSD? The label is our own too."""

import pandas as pd


def features(bars, market):
    own, other = bars.close.pct_change(), market("GBPUSD").close.pct_change()
    usual = own.abs().rolling(48).mean()
    return pd.DataFrame(
        {
            "gap_1": (other - own) / usual,
            "gap_12": (other - own).rolling(12).sum() / usual,
            "correlation": own.rolling(48).corr(other),
        }
    )


def label(bars):
    return bars.close.shift(-2) - bars.open.shift(-1)
