"""The best cut of a sorted column for two unweighted classes under Gini, read from the entries' tags alone.

With `left` of a node's `total` draws on the left, `left_ones` of its `ones` among them, a cut lowers the node's loss
(weight x impurity) by 2 (left_ones total - left ones)^2 / (left (total - left) total). That is convex in the two class
counts, so no cut inside a block of entries beats both "all its ones first" and "all its zeros first", and most blocks
are passed over after merely being counted.
"""

import numpy as np

from model.kernels import inner
from model.kernels.layout import draws_of
from model.kernels.runs import can_cut, value_at

SMALLEST_BLOCK = 16
FEW_ROWS = 200  # up to here, too few blocks can be passed over to repay counting them


@inner
def block_size(rows: int) -> int:
    size = SMALLEST_BLOCK
    while size * size * 8 < rows:
        size *= 2
    return size


@inner
def count(column: np.ndarray) -> tuple[float, float]:
    """All draws, and those of the second class."""
    total = ones = np.int32(0)
    for i in range(column.shape[0]):
        draws = draws_of(column[i])
        total = np.int32(total + draws)
        ones = np.int32(ones + (draws & -np.int32(column[i] & 1)))
    return np.float64(total), np.float64(ones)


@inner
def _excess(left: float, left_ones: float, total: float, ones: float, bar: float) -> float:
    """Positive when the cut beats `bar`, which is a fall in loss times total / 2."""
    surplus = left_ones * total - left * ones
    return surplus * surplus - bar * (left * (total - left))


@inner
def _score(left: float, left_ones: float, total: float, ones: float) -> float:
    surplus = left_ones * total - left * ones
    return surplus * surplus / (left * (total - left))


@inner
def scan(
    X: np.ndarray,
    feature: int,
    column: np.ndarray,
    start: int,
    stop: int,
    min_leaf: int,
    left: float,
    left_ones: float,
    total: float,
    ones: float,
    bar: float,
    tie: float,
) -> tuple[int, float]:
    """Try the cut after each of the entries from start to stop, given the counts before them."""
    best = 0
    part = column[start:stop]
    for i in range(part.shape[0]):
        draws = draws_of(part[i])
        left += draws
        left_ones += draws & -np.int32(part[i] & 1)
        if _excess(left, left_ones, total, ones, bar) > 0:
            cut = start + i + 1
            if cut >= min_leaf and can_cut(X, feature, column, cut):
                best, bar = cut, _score(left, left_ones, total, ones) + tie
    return best, bar


@inner
def best_cut(
    X: np.ndarray,
    feature: int,
    column: np.ndarray,
    min_leaf: int,
    total: float,
    ones: float,
    bar: float,
    tie: float,
    blocks: np.ndarray,
) -> tuple[int, float]:
    """The entries left of the best cut whose fall in loss exceeds `bar` (0 if none does), and the new bar."""
    scale = total / 2
    rows = column.shape[0]
    low, tie = bar * scale, tie * scale
    if rows <= FEW_ROWS:
        best, low = scan(X, feature, column, 0, rows - min_leaf, min_leaf, 0.0, 0.0, total, ones, low, tie)
        return best, low / scale if best else bar

    size = block_size(rows)
    n_blocks = (rows + size - 1) // size

    left = left_ones = 0.0
    peak, peak_score = -1, low
    for block in range(n_blocks):
        blocks[block, 0], blocks[block, 1] = left, left_ones
        if _excess(left, left_ones, total, ones, peak_score) > 0 and min_leaf <= block * size <= rows - min_leaf:
            peak, peak_score = block, _score(left, left_ones, total, ones)
        more, more_ones = count(column[block * size : (block + 1) * size])
        left += more
        left_ones += more_ones
    blocks[n_blocks, 0], blocks[n_blocks, 1] = total, ones

    # Starting just under the best block boundary saves climbing the slope that leads to it.
    if peak > 0 and can_cut(X, feature, column, peak * size):
        low = max(low, peak_score - 2 * tie)

    best = 0
    for block in range(n_blocks):
        left, left_ones = blocks[block, 0], blocks[block, 1]
        more_ones = blocks[block + 1, 1] - left_ones
        ones_first = _excess(left + more_ones, left_ones + more_ones, total, ones, low)
        zeros_first = _excess(blocks[block + 1, 0] - more_ones, left_ones, total, ones, low)
        at_start = _excess(left, left_ones, total, ones, low)
        at_end = _excess(blocks[block + 1, 0], left_ones + more_ones, total, ones, low)
        if max(ones_first, zeros_first, at_start, at_end) > 0:
            start, stop = block * size, min((block + 1) * size, rows - min_leaf)
            if start < stop and value_at(X, feature, column, start) != value_at(X, feature, column, stop):
                cut, low = scan(X, feature, column, start, stop, min_leaf, left, left_ones, total, ones, low, tie)
                best = max(best, cut)
    return best, low / scale if best else bar
