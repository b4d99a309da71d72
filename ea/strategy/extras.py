"""pandas-ta indicators by name. Each is tried on made-up bars, and refused if live trading could not repeat it."""

import difflib
import inspect
import warnings
from contextlib import suppress
from functools import cache, partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import pandas_ta_classic as ta

from ea.data.market_data import MarketData, Table
from ea.settings.learning import Indicator
from ea.strategy import vetting
from ea.strategy.vetting import Blocks, LooksAhead, Unsound, WarmUpTest
from mt5bridge.bars import Bars
from mt5bridge.errors import UserError
from mt5bridge.symbol import Symbol

MAX_WARM_UP = 5000  # bars
DECIMALS = 9  # more than our own inputs keep, because some of these are in the units of the price
_COLUMNS = {"open_": "open", "open": "open", "high": "high", "low": "low", "close": "close", "volume": "volume"}
_PERIODS = ("length", "fast", "slow", "signal", "k", "d")
_OTHER_SERIES = ("benchmark", "source")  # optional in a signature, though there is no result without them
_LOOKS_AHEAD = "looks ahead: its past values change when later bars arrive"


class Extra(NamedTuple):
    """An indicator that has been vetted."""

    names: tuple[str, ...]
    warm_up: int
    lead: int
    blocks: Blocks

    def values(self, data: MarketData) -> list[np.ndarray]:
        return list(np.round(self.blocks.table(data), DECIMALS).T)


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
    trial = WarmUpTest((400 + 10 * min(max(longest, 0), 400), MAX_WARM_UP), 1e-7)
    bars = partial(vetting.made_up, MarketData(Symbol(""), Bars(*np.empty((7, 0)), period)))  # type: ignore[call-arg]
    data = bars(2 * trial.reaches[0] + 200)
    try:
        _check_calls(indicator, data)
        blocks = Blocks(partial(_table, indicator), *vetting.warm_up(partial(_table, indicator), bars, trial))
    except LooksAhead:
        raise _refusal(indicator, _LOOKS_AHEAD, _causal_form(indicator, data)) from None
    except Unsound as flaw:  # the bar that it names is a made-up one
        raise _refusal(indicator, str(flaw).partition(": ")[0]) from None
    return Extra(blocks.names, blocks.warm_up, blocks.lead, blocks)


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


def _check_calls(indicator: Indicator, data: MarketData) -> Table:
    ends = len(data) - 1, len(data) - 38, len(data) - 111, len(data) // 2
    return vetting.check_calls(partial(_table, indicator), data, ends)


def _causal_form(indicator: Indicator, data: MarketData) -> str | None:
    """The cure, for those that pandas-ta can compute without later bars."""
    causal = indicator.model_copy(update={"parameters": (*indicator.parameters, ("lookahead", False))})
    with suppress(UserError, Unsound):
        if _check_calls(causal, data).names:
            return f"Write {{name: {indicator.name}, lookahead: false}}, or remove it."
    return None


def _table(indicator: Indicator, data: MarketData) -> Table:
    try:
        frame = compute(indicator, data.bars)
    except Exception as error:
        raise _refusal(indicator, f"cannot be computed from these bars and parameters ({error})") from None
    return Table(tuple(str(column).lower() for column in frame.columns), frame.to_numpy())


def _refusal(indicator: Indicator, why: str, cure: str | None = None) -> UserError:
    return UserError(f"features.indicators: {indicator.name} {why}. {cure or 'Change it or remove it.'}")
