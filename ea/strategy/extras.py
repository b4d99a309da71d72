"""pandas-ta indicators by name. Each is tried on made-up bars, and refused if live trading could not repeat it."""

import difflib
import inspect
import warnings
from contextlib import suppress
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd
import pandas_ta_classic as ta

from ea.data.market_data import MarketData
from ea.settings.learning import Indicator
from mt5bridge.bars import Bars
from mt5bridge.errors import UserError

MAX_WARM_UP = 5000  # bars
DECIMALS = 9  # more than our own inputs keep, because some of these are in the units of the price
_COLUMNS = {"open_": "open", "open": "open", "high": "high", "low": "low", "close": "close", "volume": "volume"}
_PERIODS = ("length", "fast", "slow", "signal", "k", "d")
_OTHER_SERIES = ("benchmark", "source")  # optional in a signature, though there is no result without them
_NEW_YEAR = 1_704_067_200  # 2024-01-01 begins a day, a week, a month and a year, so anchored sums run their longest
_LOOKS_AHEAD = "looks ahead: its past values change when later bars arrive"


class Extra(NamedTuple):
    """An indicator that has been vetted.

    It is computed in blocks of the calendar, each after the same run-up, so any stretch of `lead` bars ends on the
    same value as the whole history. A warm-up alone would not do: rolling sums drift, and indicators that hold a
    state, such as psar, forget their start only by chance.
    """

    indicator: Indicator
    names: tuple[str, ...]
    warm_up: int

    @property
    def run_up(self) -> int:
        return 2 * self.warm_up + 100

    @property
    def block(self) -> int:
        return max(self.run_up, 400)

    @property
    def lead(self) -> int:
        return self.run_up + self.block

    def values(self, data: MarketData) -> list[np.ndarray]:
        bars = data.bars
        values = np.full((len(bars), len(self.names)), np.nan)
        begins = np.flatnonzero(np.diff(bars.time // (self.block * bars.period))) + 1
        for begin, end in pairwise([0, *begins, len(bars)]):
            if (first := max(begin, self.warm_up)) < end:
                frame = _try(self.indicator, bars[max(0, begin - self.run_up) : end])
                if frame.shape[1] == len(self.names):  # with too few bars, pandas-ta gives nothing
                    values[first:end] = frame.to_numpy()[first - end :]
        return list(np.round(values, DECIMALS).T)


def compute(indicator: Indicator, bars: Bars) -> pd.DataFrame:
    function = getattr(ta, indicator.name)
    index = pd.DatetimeIndex(bars.time.astype("datetime64[s]"))
    wanted = inspect.signature(function).parameters
    prices = {name: pd.Series(getattr(bars, _COLUMNS[name]), index) for name in wanted if name in _COLUMNS}
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        result = function(**prices, **dict(indicator.parameters))
    frame = pd.DataFrame(result[0] if isinstance(result, tuple) else result).reindex(index)
    values = frame.to_numpy(float)
    return pd.DataFrame(np.where(np.isfinite(values), values, np.nan), index, frame.columns)


@cache
def vet(indicator: Indicator, period: int) -> Extra:
    """`period` matters to those that start afresh with the calendar, such as vwap."""
    _check_names(indicator)
    longest = max((value for _, value in indicator.parameters if isinstance(value, int)), default=0)
    for reach in (400 + 10 * min(max(longest, 0), 400), MAX_WARM_UP):  # most settle early, and a short trial is quick
        bars = _trial_bars(2 * reach + 200, period)
        whole = _try(indicator, bars)
        values = whole.to_numpy()
        if np.isnan(values).all():
            continue
        if _looks_ahead(indicator, bars, values):
            raise _refusal(indicator, _LOOKS_AHEAD, _causal_form(indicator, bars))
        late = [_differing_rows(values[n:], _try(indicator, bars[n:]).to_numpy(), values) for n in (1, 29, 94, 187)]
        settled = max(int(rows.max(initial=-1)) + 1 for rows in late)
        if settled <= reach:
            return Extra(indicator, tuple(str(column).lower() for column in whole.columns), settled)
    if np.isnan(values).all():
        raise _refusal(indicator, f"gives no value for each bar, even from {len(bars):,} of them")
    raise _refusal(indicator, f"depends on where the bars begin, even after {MAX_WARM_UP:,} of them")


def _check_names(indicator: Indicator) -> None:
    known = [name for names in ta.Category.values() for name in names]
    if indicator.name not in known:
        nearest = difflib.get_close_matches(indicator.name, known, 3)
        hint = f" (the nearest are {', '.join(nearest)})" if nearest else ""
        raise _refusal(indicator, f"is not in pandas-ta's list of indicators{hint}")
    signature = inspect.signature(getattr(ta, indicator.name)).parameters
    taken = {name: each for name, each in signature.items() if name not in (*_COLUMNS, "kwargs")}
    if needed := [name for name, each in taken.items() if each.default is each.empty or name in _OTHER_SERIES]:
        raise _refusal(indicator, f"is not an indicator of bars: it needs other series ({', '.join(needed)})")
    for name, value in indicator.parameters:
        # pandas-ta would drop an unknown parameter, or replace a wrong one, in silence.
        if name not in taken and name != "lookahead":
            raise _refusal(indicator, f"has no parameter {name} (it has {', '.join(taken)})")
        if name in _PERIODS and isinstance(value, int | float) and not value > 0:
            raise _refusal(indicator, f"needs {name} to be above 0")
        if name == "offset" and isinstance(value, int | float) and value < 0:
            raise _refusal(indicator, "looks ahead: a negative offset moves later values onto earlier bars")


def _looks_ahead(indicator: Indicator, bars: Bars, values: np.ndarray) -> bool:
    ends = len(bars) - 1, len(bars) - 38, len(bars) - 111, len(bars) // 2
    return any(_differing_rows(values[:end], _try(indicator, bars[:end]).to_numpy(), values).size for end in ends)


def _causal_form(indicator: Indicator, bars: Bars) -> str | None:
    """The cure, for those that pandas-ta can compute without later bars."""
    causal = indicator.model_copy(update={"parameters": (*indicator.parameters, ("lookahead", False))})
    with suppress(UserError):
        values = _try(causal, bars).to_numpy()
        if values.size and not _looks_ahead(causal, bars, values):
            return f"Write {{name: {indicator.name}, lookahead: false}}, or remove it."
    return None


def _try(indicator: Indicator, bars: Bars) -> pd.DataFrame:
    try:
        return compute(indicator, bars)
    except Exception as error:
        raise _refusal(indicator, f"cannot be computed from these bars and parameters ({error})") from None


def _differing_rows(a: np.ndarray, b: np.ndarray, whole: np.ndarray) -> np.ndarray:
    if a.shape != b.shape:
        return np.arange(len(a))
    scale = np.nan_to_num(np.abs(whole)).mean(axis=0)
    return np.flatnonzero(~np.isclose(a, b, rtol=0, atol=1e-7 * scale, equal_nan=True).all(axis=1))


def _trial_bars(count: int, period: int) -> Bars:
    random = np.random.default_rng(0)
    close = 100 * np.exp(np.cumsum(random.normal(0, 0.004, count)))
    opened = np.append(100.0, close[:-1]) + random.normal(0, 0.02, count)
    high = np.maximum(opened, close) + random.exponential(0.2, count)
    low = np.minimum(opened, close) - random.exponential(0.2, count)
    time = _NEW_YEAR + period * np.arange(count)
    return Bars(time, opened, high, low, close, random.integers(100, 5000, count) * 1.0, np.zeros(count), period)


def _refusal(indicator: Indicator, why: str, cure: str | None = None) -> UserError:
    return UserError(f"features.indicators: {indicator.name} {why}. {cure or 'Change it or remove it.'}")
