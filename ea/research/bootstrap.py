"""How far profit and drawdown could have differed: the run's own blocks of time, drawn again with replacement."""

from itertools import pairwise
from math import isqrt
from typing import NamedTuple

import numpy as np

_DRAWS = 1000
_MOST_BLOCKS = 100
_LEAST_BLOCKS = 10


class Ranges(NamedTuple):
    """Each holds 95% of the draws, in the account's currency."""

    net_profit: tuple[float, float]
    drawdown: tuple[float, float]


def ranges(equity: np.ndarray, digits: int = 2) -> Ranges | None:
    """`equity` begins with the deposit. A block keeps its whole path, and so its streaks and its own drawdown."""
    count = min(_MOST_BLOCKS, isqrt(len(equity) - 1))
    if count < _LEAST_BLOCKS:
        return None
    edges = np.arange(count + 1) * (len(equity) - 1) // count
    paths = [equity[begin : end + 1] - equity[begin] for begin, end in pairwise(edges)]
    blocks = np.array([(p[-1], p.max(), p.min(), (np.maximum.accumulate(p) - p).max()) for p in paths])
    made, top, bottom, fall = blocks.T[:, np.random.default_rng(0).integers(0, count, (count, _DRAWS))]
    before = np.cumsum(made, axis=0) - made
    peaks = np.maximum.accumulate(before + top, axis=0)
    drawdowns = np.maximum(fall.max(axis=0), (peaks[:-1] - (before + bottom)[1:]).max(axis=0))
    return Ranges(_middle(made.sum(axis=0), digits), _middle(drawdowns, digits))


def _middle(draws: np.ndarray, digits: int) -> tuple[float, float]:
    low, high = np.sort(draws)[[_DRAWS // 40, -1 - _DRAWS // 40]].round(digits) + 0.0
    return float(low), float(high)
