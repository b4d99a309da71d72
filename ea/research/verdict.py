"""Skill or luck: the result against runs of the same signals at the wrong times."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ea.research.forecast import Forecast
from ea.research.replay import Replay
from ea.strategy.rules import signal
from ea.wording import counted
from model import metrics
from mt5bridge.timeframes import DAY, HOUR

NULL_RUNS = 1000
LEVEL = 0.025  # one side of a 95% interval, as for the accuracy
_CURVE_POINTS = 200
_CERTAINTY = 0.01  # for the log loss, a leaf's 0% counts as 1%: otherwise one small leaf decides the figure


class Null(NamedTuple):
    times: np.ndarray
    equity: np.ndarray  # a row for each run: its equity at `times`, then its final balance


@dataclass(frozen=True)
class Verdict:
    bars: int
    accuracy: float
    accuracy_low: float
    accuracy_high: float
    majority: float  # the share of the commoner direction
    accuracy_away_from_midnight: float | None
    log_loss: float
    trades: int
    net_profit: float
    currency: str
    null_runs: int
    null_median: float
    p_value: float
    trials: int = 1  # how many settings were tried for this one; `p_value` is corrected for them

    @property
    def edge(self) -> bool:
        # A short period has fewer distinct rotations than there are null runs, so its accuracy must agree.
        convincing = self.bars >= NULL_RUNS or self.accuracy_low > self.majority
        return self.p_value <= LEVEL and self.net_profit > 0 and convincing

    def __str__(self) -> str:
        beaten = self.p_value <= LEVEL
        luck = "better than luck" if beaten else "no better than luck"
        chance = f"p = {self.p_value:.3f}" if self.p_value >= 0.0005 else "p < 0.001"
        corrected = f", corrected for {self.trials:,} trials" if self.trials > 1 else ""
        doubt = " but over too few bars to trust" if self.net_profit > 0 else " but not enough to pay the costs"
        result = (
            f"{counted(self.trades, 'trade')} {'made' if self.net_profit >= 0 else 'lost'} "
            f"{abs(self.net_profit):,.2f} {self.currency} after costs, {luck} ({chance}{corrected})"
            f"{doubt if beaten and not self.edge else ''}"
        )
        return (
            f"{'Edge' if self.edge else 'No edge'}: {self.accuracy:.1%} of {self.bars:,} unseen bars were called right "
            f"({self.accuracy_low:.1%} to {self.accuracy_high:.1%}, majority class {self.majority:.1%}), and "
            f"{result if self.trades else 'no trade was made'}."
        )


def rotations(replay: Replay, runs: int, train_bars: int) -> np.ndarray:
    """By how many bars to move the signals back, for each run. Seeded, so the same bars get the same verdict."""
    count = max(len(sides) for sides in replay.sides)
    seen = min(count // 20, 100)  # a signal moved back a few bars has the bar that it now predicts among its inputs
    # Moved back by less than the training window, it comes from a model that has learned that bar. Such runs do too
    # well, and are left out as far as that leaves a window's worth of others.
    shifts = np.arange(max(1, seen, min(train_bars, count - train_bars)), count)
    if len(shifts) < runs:  # every one is used, and with the true timing among them, few cannot pass for many
        shifts = np.append(shifts, 0)
    return np.resize(np.random.default_rng(0).choice(shifts, min(runs, len(shifts)), replace=False), runs)


def share_as_good(lucky: np.ndarray, actual: float) -> float:
    """A p-value. The actual result counts as one of the runs, and a tie counts against it."""
    return (1 + int(np.sum(lucky >= actual))) / (1 + len(lucky))


def null_runs(replay: Replay, runs: int = NULL_RUNS, jobs: int = -1) -> Null:
    """Rotating the signals keeps their number, bias and streaks, and the same loop charges the same costs."""
    dataset = replay.dataset
    shifts = rotations(replay, runs, max(dataset.settings_of(each).model.train_bars for each in dataset.instruments))
    stride = max(1, len(replay.steps) // _CURVE_POINTS)
    threads = jobs if jobs > 0 else os.cpu_count() or 1
    with ThreadPoolExecutor(threads) as pool:
        curves = pool.map(lambda some: replay.rotated(some, stride), np.array_split(shifts, threads))
        return Null(replay.steps[::stride], np.concatenate(list(curves)))


def judge(replay: Replay, forecasts: Sequence[Forecast], trades: int, balance: float, null: Null) -> Verdict:
    p_up = np.concatenate([f.p_up for f in forecasts])
    known = ~np.isnan(p_up)
    p_up, outcomes = p_up[known], np.concatenate([f.outcomes for f in forecasts])[known]
    called = signal(p_up, 0.5)
    score = metrics.accuracy(outcomes, called)
    away = ~np.concatenate([near_midnight(f.times, f.bars.period) for f in forecasts])[known]
    ups, deposit, finals = float(np.mean(outcomes > 0)), replay.dataset.settings.account.deposit, null.equity[:, -1]
    return Verdict(
        bars=len(outcomes),
        accuracy=float(score.value),
        accuracy_low=float(score.low),
        accuracy_high=float(score.high),
        majority=max(ups, 1 - ups),
        accuracy_away_from_midnight=float(np.mean(called[away] == outcomes[away])) if away.any() else None,
        log_loss=float(metrics.log_loss(outcomes, np.column_stack([1 - p_up, p_up]), labels=[-1, 1], eps=_CERTAINTY)),
        trades=trades,
        net_profit=round(balance - deposit, 2),
        currency=replay.dataset.currency,
        null_runs=len(finals),
        null_median=round(float(np.median(finals)) - deposit, 2),
        p_value=share_as_good(finals, balance),
    )


def near_midnight(times: np.ndarray, period: int) -> np.ndarray:
    """Bars in the hours on either side of midnight, when the widening spread looks like a fall and a rise in bids."""
    return (times % DAY < HOUR) | (times % DAY + period > DAY - HOUR)
