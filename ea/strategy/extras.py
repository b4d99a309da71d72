"""pandas-ta indicators by name. Each is tried on made-up bars, and refused if live trading could not repeat it."""

import difflib
import inspect
import warnings
from functools import cache

import numpy as np
import pandas as pd
import pandas_ta_classic as ta

from ea.settings.schema import Indicator
from mt5bridge.bars import Bars
from mt5bridge.errors import UserError
from mt5bridge.timeframes import HOUR

MAX_WARM_UP = 5000  # bars
_COLUMNS = {"open_": "open", "open": "open", "high": "high", "low": "low", "close": "close", "volume": "volume"}


def compute(indicator: Indicator, bars: Bars) -> pd.DataFrame:
    function = getattr(ta, indicator.name)
    index = pd.DatetimeIndex(bars.time.astype("datetime64[s]"))
    wanted = inspect.signature(function).parameters
    prices = {name: pd.Series(getattr(bars, _COLUMNS[name]), index) for name in wanted if name in _COLUMNS}
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        result = function(**prices, **dict(indicator.parameters))
    frame = pd.DataFrame(result[0] if isinstance(result, tuple) else result)
    return frame.reindex(index).astype(float).replace([np.inf, -np.inf], np.nan)


@cache
def vet(indicator: Indicator) -> tuple[tuple[str, ...], int]:
    """The indicator's column names, and the bars that it needs to warm up."""
    _check_names(indicator)
    longest = max((value for _, value in indicator.parameters if isinstance(value, int)), default=0)
    for reach in (400 + 10 * min(longest, 400), MAX_WARM_UP):  # most settle early, and the short trial is quicker
        bars = _trial_bars(2 * reach + 200)
        whole = _try(indicator, bars)
        values = whole.to_numpy()
        for end in (len(bars) - 1, len(bars) - 38, len(bars) - 111, len(bars) // 2):
            if _differing_rows(values[:end], _try(indicator, bars[:end]).to_numpy(), values).size:
                raise _refusal(indicator, "looks ahead: its past values change when later bars arrive")
        late = [_differing_rows(values[n:], _try(indicator, bars[n:]).to_numpy(), values) for n in (1, 29, 94, 187)]
        settled = max(int(rows.max(initial=-1)) + 1 for rows in late)
        if settled <= reach:
            return tuple(str(column).lower() for column in whole.columns), settled
    raise _refusal(indicator, f"depends on where the bars begin, even after {MAX_WARM_UP:,} of them")


def _check_names(indicator: Indicator) -> None:
    known = [name for names in ta.Category.values() for name in names]
    if indicator.name not in known:
        nearest = difflib.get_close_matches(indicator.name, known, 3)
        raise _refusal(indicator, "is not in pandas-ta" + (f" (the nearest are {', '.join(nearest)})" * bool(nearest)))
    taken = [p for p in inspect.signature(getattr(ta, indicator.name)).parameters if p not in (*_COLUMNS, "kwargs")]
    for name, _ in indicator.parameters:
        if name not in taken and name != "lookahead":  # pandas-ta would drop it silently
            raise _refusal(indicator, f"has no parameter {name} (it has {', '.join(taken)})")


def _try(indicator: Indicator, bars: Bars) -> pd.DataFrame:
    try:
        frame = compute(indicator, bars)
    except Exception as error:
        raise _refusal(indicator, f"cannot be computed from bars ({error})") from None
    if not frame.notna().any(axis=None):
        raise _refusal(indicator, "gives no value for each bar")
    return frame


def _differing_rows(a: np.ndarray, b: np.ndarray, whole: np.ndarray) -> np.ndarray:
    if a.shape != b.shape:
        return np.arange(len(a))
    scale = np.nan_to_num(np.abs(whole)).mean(axis=0)
    return np.flatnonzero(~np.isclose(a, b, rtol=0, atol=1e-7 * scale, equal_nan=True).all(axis=1))


def _trial_bars(count: int) -> Bars:
    random = np.random.default_rng(0)
    close = 100 * np.exp(np.cumsum(random.normal(0, 0.004, count)))
    opened = np.append(100.0, close[:-1]) + random.normal(0, 0.02, count)
    high = np.maximum(opened, close) + random.exponential(0.2, count)
    low = np.minimum(opened, close) - random.exponential(0.2, count)
    time = 1_600_000_000 // HOUR * HOUR + HOUR * np.arange(count)
    return Bars(time, opened, high, low, close, random.integers(100, 5000, count) * 1.0, np.zeros(count), HOUR)


def _refusal(indicator: Indicator, why: str) -> UserError:
    return UserError(f"features.indicators: {indicator.name} {why}. Change it or remove it.")
