"""Searches the real bars for a leak that shows on few of them.

Only one test proves a leak: end the bars at a row, and see its value change. That takes a call for each row, so the
rows most likely to show one are tried first.
"""

import time
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice, zip_longest

import numpy as np
import pandas as pd

from ea.data.market_data import MarketData, Table
from ea.strategy.own.errors import StrategyError
from ea.strategy.vetting import NOISE, Blocks, LooksAhead, Unsound, check_cut, differing, sizes_of, when
from mt5bridge.bars import Bars
from mt5bridge.timeframes import DAY, HOUR

_LEAST_CUTS, _MOST_CUTS, _CUTTING_SECONDS = 8, 160, 0.3
_COMPARED = 24  # rows before each cut
_TEETH, _NUDGING_SECONDS, _MOST_NUDGED = 12, 0.2, 400_000  # every twelfth bar is moved; values
_SAME_CALENDAR = (28 * 365 + 7) * DAY  # dates and weekdays repeat after this


def search(blocks: Blocks, data: MarketData, values: np.ndarray, seconds_a_row: float) -> tuple[str, int] | None:
    """Refuses a column that looks ahead. Gives the name of one whose run-up proved too short, and a row that shows it.

    `values` are those of `blocks` on `data`. Slow code gets fewer tries.
    """
    first, last, ahead = blocks.warm_up, len(data) - 1 - blocks.ahead, blocks.ahead
    if last - first < 8:
        return None
    suspects = [*_nudged(blocks, data, seconds_a_row), *_odd_values(values), *_odd_bars(data.bars)]
    ranked = (int(row) for row in chain.from_iterable(zip_longest(*suspects, fillvalue=-1)) if first <= row < last)
    sizes, began = sizes_of(values), time.process_time()
    unsettled: list[tuple[str, int]] = []
    for tried, row in enumerate(islice(dict.fromkeys(ranked), _MOST_CUTS)):
        if tried >= _LEAST_CUTS and time.process_time() - began > _CUTTING_SECONDS:
            break
        since, end = max(first, row - _COMPARED), row + 1 + ahead
        start = max(0, since - blocks.run_up)
        cut, whole = blocks.on(data[start:end])[since - start : row + 1 - start], values[since : row + 1]
        if differing(cut, whole, 1e3 * NOISE * sizes).any():
            _prove(blocks, data, row)
            # Rounding can break a tie either way, but seldom in two rows.
            moved = differing(cut, whole, 1e-4 * sizes).sum(axis=0) > 1
            unsettled += [(blocks.names[column], row) for column in np.flatnonzero(moved)]
    return unsettled[0] if len({row for _, row in unsettled}) > 1 else None


def _prove(blocks: Blocks, data: MarketData, row: int) -> None:
    """Cuts again, from the very bar that the row's block was computed from, so that only later bars differ."""
    start, end = blocks.start_for(data.bars, row), next(end for _, end in blocks.spans(data.bars) if end > row)
    part = data[start : max(end, row + 1 + _COMPARED) + blocks.ahead]
    cut = blocks.on(part[: row + 1 + blocks.ahead - start])
    check_cut(part, Table(blocks.names, blocks.on(part)), cut, blocks.ahead)


def _nudged(blocks: Blocks, data: MarketData, seconds_a_row: float) -> list[np.ndarray]:
    """For each column, the rows that answer to a later bar as its other rows do not.

    Every twelfth bar is moved at once, and so each bar in twelve calls. A row also answers to the bars that were moved
    before it, so this only ranks the rows.
    """
    affordable = int(_NUDGING_SECONDS / (_TEETH + 1) / max(seconds_a_row, 1e-9))
    count = min(len(data), affordable, _MOST_NUDGED // len(blocks.names))
    if count < min(len(data), blocks.run_up + 200):
        return []
    part = data[-count:]
    try:
        plain = blocks.on(part)
        sizes = sizes_of(plain) + 1e-300
        answers = np.zeros((_TEETH, *plain.shape), np.float32)  # to the next bar, to the one after it, and so on
        for phase in range(_TEETH):
            moved = blocks.on(_moved(part, part.bars.time[phase::_TEETH]))
            answer = np.fmin(np.abs(moved - plain) / sizes, 1e6)
            answer[np.isnan(moved) & np.isnan(plain)] = 0
            for later in range(_TEETH):
                before = slice((phase - blocks.ahead - later - 1) % _TEETH, None, _TEETH)
                answers[later, before] = answer[before]
    except (StrategyError, Unsound):  # bars that no market made may fail sound code
        return []
    usual = np.quantile(answers[:, :: 1 + count // 1000], 0.9, axis=1, keepdims=True)
    answers /= usual + (answers.sum(axis=0) - answers) / _TEETH + np.float32(1e-7)
    answers[:, : blocks.warm_up] = 0
    ranks = []
    for scores in (np.maximum(answers[0], answers[1] / 2), answers[2:].max(axis=0) / 4):
        for column in scores.T:
            top = _largest(column.astype(float), _MOST_CUTS // 2)
            ranks.append((column[top[0]], top[column[top] > 2] + len(data) - count))
    ranks.sort(key=lambda rank: -rank[0])
    return [half for _, top in ranks for half in (top[::2], top[1::2])]


def _moved(data: MarketData, times: np.ndarray) -> MarketData:
    random = np.random.default_rng(0)

    def moved(given: Bars) -> Bars:
        given = given[given.index(data.bars.time[0]) :]
        bars, rows = given[np.arange(len(given))], np.flatnonzero(np.isin(given.time, times, assume_unique=True))
        usual = np.mean((given.high - given.low) / given.close) if len(given) else 0.0
        against = np.where(bars.close[rows] > bars.open[rows], -1, 1)  # so that the bar's direction changes
        bars.close[rows] = bars.open[rows] * (1 + usual * against * random.uniform(0.5, 1.5, len(rows)))
        bars.open[rows] *= 1 - usual * against / 4
        bars.high[rows] = np.maximum(bars.open[rows], bars.close[rows]) * (1 + usual / 4)
        bars.low[rows] = np.minimum(bars.open[rows], bars.close[rows]) * (1 - usual / 4)
        bars.volume[rows], bars.spread[rows] = 2 * bars.volume[rows] + 1, bars.spread[rows] + 5
        return bars

    return replace(data, bars=moved(data.bars), others={name: moved(bars) for name, bars in data.others.items()})


def _odd_values(values: np.ndarray) -> Iterator[np.ndarray]:
    """For each column, the rows of its largest, smallest and most abrupt values, and those beside a missing one."""
    for column in values.T:
        missing = np.isnan(column)
        if missing.all():
            continue
        filled = np.where(missing, np.nanmean(column), column)
        blips = np.abs(np.diff(filled, 2, prepend=filled[0], append=filled[-1]))
        edges = np.flatnonzero(np.diff(missing))[-10:]
        ranks = _largest(filled, 10), _largest(-filled, 10), _largest(blips, 10), edges + 1, edges
        yield np.array([row for rows in zip_longest(*ranks) for row in rows if row is not None])


def _odd_bars(bars: Bars) -> Iterator[np.ndarray]:
    """Rows at and before the largest moves, beside breaks and new months, at each hour of the day, and at random."""
    random = np.random.default_rng(0)
    large = _largest(np.abs(np.diff(bars.close)), 20)
    yield np.column_stack([large, large + 1]).ravel()
    for edges in (np.diff(bars.time) > bars.period, np.diff(bars.time.astype("M8[s]").astype("M8[M]").view(np.int64))):
        rows = random.permutation(np.flatnonzero(edges))[:3]
        yield np.column_stack([rows, rows + 1]).ravel()
    shuffled = random.integers(len(bars), size=2000)
    hours = shuffled[np.unique(bars.time[shuffled] % DAY // HOUR, return_index=True)[1]]
    yield from (hours[::2], hours[1::2], shuffled[:_MOST_CUTS])


def _largest(scores: np.ndarray, count: int) -> np.ndarray:
    """The rows of the largest scores, in order. Ties are broken at random."""
    scores = scores + np.random.default_rng(0).random(len(scores)) * 1e-9 * np.abs(scores).max()
    rows = np.argpartition(-scores, min(count, len(scores) - 1))[:count]
    return rows[np.argsort(-scores[rows])]


def check_outside_data(blocks: Blocks, data: MarketData, values: np.ndarray) -> None:
    """Refuses a column that looks its values up by date, in a file or a global, and that foretells the next bars.

    Cutting the bars off cannot show such a leak, since the column does not read them.
    """

    def later(bars: Bars) -> Bars:
        return replace(bars, time=bars.time + _SAME_CALENDAR)

    part = data[-blocks.run_up - 500 :]
    plain = blocks.on(part)
    try:
        moved = blocks.on(replace(part, bars=later(part.bars), others={k: later(v) for k, v in part.others.items()}))
        outside = differing(plain, moved, NOISE * sizes_of(plain)).any(axis=0)
    except (StrategyError, Unsound):
        outside = np.ones(len(blocks.names), bool)
    close = pd.Series(data.bars.close)
    for column in np.flatnonzero(outside):
        own = pd.Series(values[:, column])
        for ahead in (1, 4, 24):
            move = close.shift(-ahead) - close
            for form in (own, own.where(own != 0), own.diff(), own - close):
                pairs = pd.concat([form, move], axis=1).dropna()
                if len(pairs) < 20 or pairs.nunique().min() < 2:
                    continue
                likeness = abs(pairs.rank().corr().iloc[0, 1])
                apart = max(len(pairs) / ahead, min(len(pairs), len(data) / ahead / 2))
                if likeness > 0.2 and likeness * apart**0.5 > 5:
                    row = int(pairs[1].abs().idxmax())
                    raise LooksAhead(
                        blocks.names[column],
                        "looks ahead: it reads dated values from outside `bars` and `market`, and they foretell the "
                        f"next bars with a correlation of {likeness:.2f}. See the bar of {when(data, row)}",
                    )
