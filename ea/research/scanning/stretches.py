"""A market's result in stretches of calendar time, which line up with those of any other market.

A stretch is a day, doubled or halved some times, and days are counted from the rollover whatever the file's clock.
So each stretch is a whole number of any narrower market's stretches.
"""

from math import ceil, log2
from typing import NamedTuple, Self

import numpy as np

from ea.data.clock import Clock
from ea.research.null import LEAST_BARS, timing_gains
from ea.research.replay import Replay
from mt5bridge.timeframes import DAY

_MOST = 2048  # stretches of one market, which bounds what a scan keeps of it
_ENOUGH = 64  # it is not merged into fewer, which would blunt the test


class Stretches(NamedTuple):
    width: float  # in seconds
    first: int  # the number of the first, counted from 1970
    timing: np.ndarray  # what timing earned in each, as `ea.research.null` defines it
    profit: np.ndarray  # how the equity changed in each

    @classmethod
    def of(cls, replay: Replay, equity: np.ndarray) -> Self:
        """For a replay of one symbol. They are as narrow as its own test of skill allows."""
        (instrument,), settings, steps = replay.dataset.instruments, replay.dataset.settings, replay.steps
        span = int(steps[-1] - steps[0]) + instrument.period
        least = span / len(replay.sides[0]) * max(LEAST_BARS, settings.label.bars)
        width = DAY * 2.0 ** ceil(log2(max(least, span / _MOST) / DAY))
        numbers = (on_usual_clock(steps, instrument.clock) // width).astype(np.int64)
        first, count = int(numbers.min()), int(np.ptp(numbers)) + 1
        times, earned = timing_gains(settings, instrument, int(steps[0]), replay.unlimited().trade()[0])
        timing = np.bincount(numbers[np.searchsorted(steps, times).clip(max=len(steps) - 1)] - first, earned, count)
        profit = np.bincount(numbers - first, np.diff(equity[1:], prepend=settings.account.deposit), count)
        return cls(width, first, timing.round(replay.dataset.digits).astype(np.float32), profit.astype(np.float32))

    @property
    def starts(self) -> np.ndarray:
        return (self.first + np.arange(len(self.timing))) * self.width

    def towards(self, width: float) -> "Stretches":
        """Merged until they are `width` wide, or until too few would be left."""
        if self.width >= width or len(self.timing) < 2 * _ENOUGH:
            return self
        return self.merged(2 * self.width).towards(width)

    def merged(self, width: float) -> "Stretches":
        numbers = (self.starts // width).astype(np.int64)
        timing, profit = (np.bincount(numbers - numbers[0], each) for each in (self.timing, self.profit))
        return Stretches(width, int(numbers[0]), timing, profit)


def on_usual_clock(times: np.ndarray, clock: Clock) -> np.ndarray:
    """Near enough: it can be an hour out on the Sunday on which a clock changes."""
    return times if clock.zone == Clock().zone else times - clock.from_utc(times) + Clock().from_utc(times)
