"""Null runs: the same trades and costs, with a coin toss for whether the market went their way.

What timing earned is each bar's position times its move, both less what is usual, so that neither a long bias nor a
rising market counts. A null run turns that part of the result over in stretches of time chosen by coin, and leaves the
rest alone. No trade moves, so every run pays what the real one paid, at the same hours. Yet a drift by time of day is
lost, which it would not be if signals were moved by whole days. Statisticians call this a wild bootstrap.
"""

from typing import NamedTuple

import numpy as np

from ea.data.dataset import Instrument
from ea.research.replay import Replay
from ea.settings import Settings
from mt5bridge import fills

NULL_RUNS = 1000
_MOST_STRETCHES = 200
LEAST_BARS = 5  # in a stretch, which is also at least as long as a label


class Null(NamedTuple):
    times: np.ndarray  # when each stretch begins
    equity: np.ndarray  # a row for each run: its equity at `times`, then its final balance
    actual: np.ndarray  # the same for the run that is tested, in which money never runs out
    trades: int  # that this run opened on unseen bars
    profit: float  # that it made on them

    @property
    def p_value(self) -> float:
        return share_as_good(self.equity[:, -1], self.actual[-1])


def share_as_good(lucky: np.ndarray, actual: float) -> float:
    """A p-value. The actual result counts as one of the runs, and a tie counts against it."""
    return (1 + int(np.sum(lucky >= actual))) / (1 + len(lucky))


def unseen(settings: Settings, times: np.ndarray) -> np.ndarray:
    """Whether each bar lies outside the period that chose the settings."""
    since, until = settings.tuned.period
    return (times < since) | (times >= until)


def null_runs(replay: Replay, runs: int = NULL_RUNS, stretches: int | None = None) -> Null:
    """Seeded, so the same bars get the same verdict. All symbols share each toss, since they may move together."""
    dataset, steps = replay.dataset, replay.steps
    trades, equity = replay.unlimited().trade()
    judged = unseen(dataset.settings, steps)
    if stretches is None:
        longest = max(LEAST_BARS, *(dataset.settings_of(each).label.bars for each in dataset.instruments))
        stretches = min(_MOST_STRETCHES, int(max(map(len, replay.sides)) * judged.mean()) // longest)
    rows = np.union1d(_spaced(np.flatnonzero(judged), stretches), _spaced(np.flatnonzero(~judged), _MOST_STRETCHES))
    gains = np.zeros(len(rows))
    for market, instrument in enumerate(dataset.instruments):
        times, earned = timing_gains(dataset.settings, instrument, int(steps[0]), trades[trades["market"] == market])
        gains += np.bincount(np.searchsorted(steps[rows], times, side="right") - 1, earned, len(rows))
    turned = np.random.default_rng(0).integers(0, 2, (runs, len(rows)), dtype=bool)
    actual = equity[np.append(rows, -1)]
    curves = np.tile(actual, (runs, 1))
    curves[:, 1:] -= np.cumsum(turned * (2 * gains.round(dataset.digits)), axis=1)
    profit = np.diff(equity[1:], prepend=dataset.settings.account.deposit)[judged].sum()
    opened = int(unseen(dataset.settings, trades["open_time"]).sum())
    return Null(steps[rows], curves, actual, opened, round(float(profit), dataset.digits))


def _spaced(rows: np.ndarray, count: int) -> np.ndarray:
    """The first row of each of `count` equal parts."""
    parts = min(max(count, 1), len(rows))
    return rows[np.arange(parts) * len(rows) // max(parts, 1)]


def timing_gains(
    settings: Settings, instrument: Instrument, start: int, trades: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """When each unseen bar opens, and what the timing of the position earned from then to the next opening.

    A position counts for the whole of the bar in which it is stopped. What happens inside a bar is only assumed, and a
    stop or target that gains from the assumption is no skill.
    """
    symbol, bars = instrument.symbol, instrument.bars[instrument.bars.index(start) :]
    lots, ends = trades["side"] * trades["volume"], bars.time + bars.period
    opened, closed = (
        np.bincount(np.searchsorted(ends, trades[name] + 1, side="right"), lots, len(bars) + 1)
        for name in ("open_time", "close_time")
    )
    # Bids dip while the spread is wide at the rollover, and to foresee that is no skill. Daily bars all share the dip.
    dipped = instrument.clock.near_rollover(bars.time, bars.period)
    rows = np.flatnonzero(unseen(settings, bars.time) & ~(dipped & (dipped.mean() < 0.6)))
    if not len(rows):
        return rows, np.zeros(0)
    after = np.append(bars.open[1:], bars.close[-1])[rows]
    moves = (after - bars.open[rows]) * fills.in_account_currency(symbol, symbol.trade_contract_size, after)  # type: ignore[arg-type]
    held = np.cumsum(opened - closed)[rows]
    return bars.time[rows], _timing(held) * (moves - moves.mean())


def _timing(held: np.ndarray) -> np.ndarray:
    """Each position less what is usual, so that they add up to 0, and none depends on a later one.

    The plain mean would not do. Later positions follow from this bar's move, so a rule that fades long trends would
    seem skilled on a random walk, and one that follows them unskilled. Instead each position is set against the mean
    so far, and what it exceeds that by is taken back evenly from itself and the rest: recursive demeaning.
    """
    count = np.arange(1, len(held) + 1)
    excess = held - np.cumsum(held) / count
    return excess - np.cumsum(excess / count[::-1])
