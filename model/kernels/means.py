"""The best cut of a sorted column for the variance of unweighted rows.

With `left` of a node's `total` draws on the left, whose deviations from the node's mean add up to `surplus`, a cut
lowers the loss by surplus^2 total / (left (total - left)). Inside a block of entries, the surplus strays furthest if
all the deviations of one sign come first, so most blocks are passed over after merely being added up.
"""

import numpy as np

from model.kernels import inner
from model.kernels.layout import draws_of, row_of
from model.kernels.runs import can_cut
from model.kernels.two_classes import FEW_ROWS, block_size, count


@inner
def scan(
    X: np.ndarray,
    feature: int,
    column: np.ndarray,
    start: int,
    stop: int,
    min_leaf: int,
    deviations: np.ndarray,
    left: float,
    surplus: float,
    total: float,
    bar: float,
    tie: float,
) -> tuple[int, float]:
    """Try the cut after each of the entries from start to stop, given the sums before them."""
    best = 0
    part = column[start:stop]
    for i in range(part.shape[0]):
        left += draws_of(part[i])
        surplus += deviations[row_of(part[i])]
        squares, sizes = surplus * surplus * total, left * (total - left)
        if squares > bar * sizes:  # only a new best cut costs a division
            cut = start + i + 1
            if cut >= min_leaf and can_cut(X, feature, column, cut):
                best, bar = cut, squares / sizes + tie
    return best, bar


@inner
def _add_up(part: np.ndarray, deviations: np.ndarray) -> tuple[float, float]:
    """The sum of the entries' deviations, and of their sizes."""
    surplus = spread = 0.0
    for i in range(part.shape[0]):
        deviation = deviations[row_of(part[i])]
        surplus += deviation
        spread += abs(deviation)
    return surplus, spread


@inner
def best_cut(
    X: np.ndarray,
    feature: int,
    column: np.ndarray,
    min_leaf: int,
    deviations: np.ndarray,
    total: float,
    bar: float,
    tie: float,
    blocks: np.ndarray,
) -> tuple[int, float]:
    """The entries left of the best cut whose fall in loss exceeds `bar` (0 if none does), and the new bar."""
    last = column.shape[0] - min_leaf
    if column.shape[0] <= FEW_ROWS:
        return scan(X, feature, column, 0, last, min_leaf, deviations, 0.0, 0.0, total, bar, tie)

    size = block_size(column.shape[0])
    n_blocks = (last + size - 1) // size
    left = surplus = 0.0
    peak, peak_fall = -1, bar
    for block in range(n_blocks):
        squares, sizes = surplus * surplus * total, left * (total - left)
        if squares > peak_fall * sizes and block * size >= min_leaf:
            peak, peak_fall = block, squares / sizes
        part = column[block * size : min((block + 1) * size, last)]
        more, spread = _add_up(part, deviations)
        blocks[block, 0], blocks[block, 1], blocks[block, 2] = left, surplus, abs(surplus + more / 2) + spread / 2
        left += count(part)[0]
        surplus += more
    blocks[n_blocks, 0] = left

    # Starting just under the best block boundary saves climbing the slope that leads to it.
    low = max(bar, peak_fall - 2 * tie) if peak > 0 and can_cut(X, feature, column, peak * size) else bar

    best = 0
    for block in range((min_leaf - 1) // size, n_blocks):
        left, surplus, furthest, after = blocks[block, 0], blocks[block, 1], blocks[block, 2], blocks[block + 1, 0]
        if furthest * furthest * total > low * min(left * (total - left), after * (total - after)):
            start, stop = block * size, min((block + 1) * size, last)
            cut, low = scan(X, feature, column, start, stop, min_leaf, deviations, left, surplus, total, low, tie)
            best = max(best, cut)
    return best, low if best else bar
