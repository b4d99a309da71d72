"""A user's `features`, `signal` and `label`, vetted, as an input and a label like ours."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial

import numpy as np

from ea.data.market_data import MarketData, Table
from ea.strategy import vetting
from ea.strategy.own.code import Code
from ea.strategy.own.errors import StrategyError, fault
from ea.strategy.own.search import check_outside_data, search
from ea.strategy.vetting import Blocks, Compute, LooksAhead, NoValues, Unsound, WarmUpTest, when

MAX_WARM_UP = 20_000  # bars
_TRIAL = WarmUpTest((400, 1600, 6400, MAX_WARM_UP), 1e-5, wild=True)
_FIRST_BARS, _LEAST_BARS = 1000, 60
_LEAST_BLOCK = 4000


class OwnColumns:
    """What one function gives. Making it vets the function on `data`."""

    def __init__(self, code: Code, function: str, data: MarketData, ahead: int = 0) -> None:
        self._file, self._function = code.file, function
        self._newest: tuple[int, np.ndarray] | None = None  # the bar that live trading last asked for, and its row
        self._refusal: StrategyError | None = None
        with self._refusing():
            self._blocks, values = _vetted(partial(code.table, function), data, ahead)
        self._known = data.fingerprint(), values
        self.names, self.warm_up, self.lead = self._blocks.names, self._blocks.warm_up, self._blocks.lead
        settled = values[self.warm_up :]
        self._ever_empty = bool(np.isnan(settled).all(axis=1).any())
        if function == "label" and len(settled) > 200 and not ((settled > 0).any() and (settled < 0).any()):
            text = "label() must give a buy's gain in price, above 0 for some rows and below 0 for others."
            raise fault(self._file, function, text)
        if function == "label" and len(settled) > 200 and not self._reads_later_bars(data, values[:, 0]):
            text = "label() reads no later bar, so it is no gain that a trade could make. Use shift(-n) to look ahead."
            raise fault(self._file, function, text)

    def _reads_later_bars(self, data: MarketData, gains: np.ndarray) -> bool:
        """Whether one of the largest gains is not yet known at its own bar."""
        with self._refusing():
            for row in np.argsort(-np.abs(np.nan_to_num(gains)))[:5]:
                known = self._blocks.on(data[self._blocks.start_for(data.bars, row) : row + 1])[-1, 0]
                if not np.isclose(known, gains[row], rtol=1e-9, atol=0):
                    return True
        return False

    def values(self, data: MarketData, since: int = 0) -> list[np.ndarray]:
        """With `since`, as in live trading, only the rows from there on are sure to be filled."""
        if self._refusal:
            raise self._refusal
        if not since and data.fingerprint() == self._known[0]:
            return list(self._known[1].T)
        with self._refusing():
            values = self._blocks.table(data, since)
            if since:
                self._check_newest(data, values)
        return list(values.T)

    def _check_newest(self, data: MarketData, values: np.ndarray) -> None:
        """Live, every bar is a cut: the row that was the newest last time must not have changed."""
        blocks, row = self._blocks, len(data) - 2
        before, self._newest = self._newest, (int(data.bars.time[-1]), values[-1])
        if np.isnan(values[-1]).all() and not self._ever_empty:
            raise Unsound("", f"gives no value for the bar of {when(data, -1)}, as it always did before")
        if before and before[0] == data.bars.time[row] and not np.array_equal(before[1], values[row], equal_nan=True):
            part = data[blocks.start_for(data.bars, row) :]  # unless the history was revised
            vetting.check_cut(part, Table(self.names, blocks.on(part)), blocks.on(part[:-1]))

    @contextmanager
    def _refusing(self) -> Iterator[None]:
        try:
            yield
        except Unsound as flaw:
            named = flaw.column and self._function == "features"
            what = f"the column `{flaw.column}` of features()" if named else f"{self._function}()"
            error = fault(self._file, self._function, f"{what} {flaw}. Change it or remove it.")
            self._refusal = error if isinstance(flaw, LooksAhead) else None
            raise error from None


@dataclass(frozen=True)
class OwnLabel:
    bars: int
    columns: OwnColumns
    sized = True

    def gains(self, data: MarketData) -> np.ndarray:
        gains = np.nan_to_num(self.columns.values(data)[0])
        gains[-self.bars :] = 0.0  # not known yet
        return gains


def _vetted(compute: Compute, data: MarketData, ahead: int) -> tuple[Blocks, np.ndarray]:
    """The function in blocks, and its values on `data`."""
    first = data[:_FIRST_BARS]
    ends = (len(first) * 3 // 4 + 7, len(first) - 1) if len(first) >= _LEAST_BARS else ()
    names = vetting.check_calls(compute, first, ends, ahead).names
    warm_up = _warm_up(compute, data)
    while True:
        blocks, began = Blocks(compute, names, warm_up, max(_LEAST_BLOCK, 5 * warm_up), ahead), time.process_time()
        values = blocks.table(data)
        if not (unsettled := search(blocks, data, values, (time.process_time() - began) / len(data))):
            break
        warm_up = 2 ** (max(warm_up, 32).bit_length() + 1)  # in steps, so that other bars mostly give the same
        if warm_up > min(MAX_WARM_UP, len(data) // 3):
            raise vetting.start_dependence(unsettled[0], data, unsettled[1], blocks.run_up)
    if len(data) > warm_up + _LEAST_BARS:
        if (empty := np.isnan(values).all(axis=0)).any():
            raise Unsound(names[empty.argmax()], f"gives no value for any of the {len(data):,} bars")
        if not ahead:
            check_outside_data(blocks, data, values)
    return blocks, values


def _warm_up(compute: Compute, data: MarketData) -> int:
    """Measured on made-up bars where that works, so that a backtest and a live run, whose bars differ, agree on it."""
    with suppress(StrategyError, Unsound):
        return vetting.warm_up(compute, partial(vetting.made_up, data), _TRIAL)[1]
    reaches = tuple(reach for reach in _TRIAL.reaches if reach < len(data) * 2) or _TRIAL.reaches[:1]
    with suppress(NoValues):
        return vetting.warm_up(compute, lambda count: data[:count], _TRIAL._replace(reaches=reaches))[1]
    return 0
