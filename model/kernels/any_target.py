"""The best cut of a sorted column for any criterion, classes and weights.

A *loss* is weight x impurity. Each side's loss is built up row by row from its own end of the column, at a cost that
does not depend on the number of classes. A column of few values is instead scored once for each value.
"""

import math

import numpy as np

from model.kernels import inner, means
from model.kernels.layout import ENTROPY, GINI, VARIANCE, Targets, draws_of, row_of
from model.kernels.runs import can_cut, has_long_runs, run_end


@inner
def _weight(entry: int, targets: Targets) -> float:
    draws = np.float64(draws_of(entry))
    return draws * targets.weights[row_of(entry)] if targets.weights.shape[0] else draws


@inner
def _xlogx(x: float, targets: Targets) -> float:
    if targets.xlogx.shape[0]:
        return targets.xlogx[np.uint32(x)]
    return x * math.log2(x) if x > 0 else 0.0


@inner
def describe(column: np.ndarray, targets: Targets, value: np.ndarray) -> tuple[float, float]:
    """Write a node's class weights, or its mean, to `value`, and return its weight and impurity."""
    total = loss = 0.0
    if targets.criterion == VARIANCE:
        # Measuring from one of the node's own values keeps equal values at a variance of exactly 0.
        value[0] = targets.y[row_of(column[0])]
        for _ in range(2):
            origin, total, shift, squares = value[0], 0.0, 0.0, 0.0
            for i in range(column.shape[0]):
                weight, distance = _weight(column[i], targets), targets.y[row_of(column[i])] - origin
                total += weight
                shift += weight * distance
                squares += weight * distance * distance
            value[0], loss = origin + shift / total, squares - shift / total * shift
            if loss >= squares / 1000:  # or the origin was an outlier, which costs digits: start again from the mean
                break
        return total, max(loss, 0.0) / total

    for label in range(value.shape[0]):
        value[label] = 0.0
    for i in range(column.shape[0]):
        weight = _weight(column[i], targets)
        total += weight
        value[np.uint32(targets.y[row_of(column[i])])] += weight
    for label in range(value.shape[0]):
        share = value[label] / total
        if share > 0:
            loss += share * (1 - share) if targets.criterion == GINI else -share * math.log2(share)
    return total, loss


@inner
def set_deviations(column: np.ndarray, targets: Targets, mean: float) -> None:
    for i in range(column.shape[0] if targets.criterion == VARIANCE else 0):
        row = row_of(column[i])
        targets.deviations[row] = _weight(column[i], targets) * (targets.y[row] - mean)


@inner
def _add(entry: int, targets: Targets, mean: float, total: float, tally: float) -> tuple[float, float, float]:
    """Put one more entry on a side, and return the side's new weight, running tally and loss."""
    weight, y = _weight(entry, targets), targets.y[row_of(entry)]
    grown = total + weight
    if targets.criterion == VARIANCE:
        tally += weight * (y - mean)
        return grown, tally, -tally * tally / grown  # less the sum of squares, which no cut changes
    label = np.uint32(y)
    alike = targets.counts[label]
    targets.counts[label] = alike + weight
    if targets.criterion == ENTROPY:
        term = _xlogx(alike + weight, targets)
        tally += term - targets.terms[label]
        targets.terms[label] = term
        return grown, tally, _xlogx(grown, targets) - tally
    tally += 2 * weight * (total - alike)  # the weight of pairs of unlike rows
    return grown, tally, tally / grown


@inner
def _clear(targets: Targets) -> None:
    for label in range(targets.counts.shape[0]):
        targets.counts[label] = targets.terms[label] = 0.0


@inner
def _fall(targets: Targets, left: float, right: float, value: np.ndarray, loss: float) -> float:
    """The fall in loss, from the left side's sums in `targets.counts`."""
    counts = targets.counts
    if targets.criterion == ENTROPY:
        loss -= _xlogx(left, targets) + _xlogx(right, targets)
        for label in range(counts.shape[0]):
            loss += _xlogx(counts[label], targets) + _xlogx(value[label] - counts[label], targets)
        return loss
    squares = 0.0
    for label in range(counts.shape[0]):
        surplus = counts[label] - (value[label] * left / (left + right) if targets.criterion == GINI else 0.0)
        squares += surplus * surplus
    return squares * (1 / left + 1 / right)


@inner
def _scan_runs(
    X: np.ndarray,
    feature: int,
    column: np.ndarray,
    min_leaf: int,
    targets: Targets,
    total: float,
    value: np.ndarray,
    loss: float,
    bar: float,
    tie: float,
) -> tuple[int, float]:
    """Try the cut after each run of equal values, only adding up within a run."""
    _clear(targets)
    best = start = 0
    left, surplus, mean = 0.0, 0.0, value[0]
    while True:
        cut = run_end(X, feature, column, start)
        if cut > column.shape[0] - min_leaf:
            break
        run, start = column[start:cut], cut
        for i in range(run.shape[0]):
            weight, y = _weight(run[i], targets), targets.y[row_of(run[i])]
            left += weight
            if targets.criterion == VARIANCE:
                surplus += weight * (y - mean)
            else:
                targets.counts[np.uint32(y)] += weight
        if targets.criterion == VARIANCE:
            targets.counts[0] = surplus  # summed outside the array, which is far quicker
        if cut >= min_leaf and left < total and can_cut(X, feature, column, cut):
            fall = _fall(targets, left, total - left, value, loss)
            if fall > bar:
                best, bar = cut, fall + tie
    return best, bar


@inner
def best_cut(
    X: np.ndarray,
    feature: int,
    column: np.ndarray,
    min_leaf: int,
    targets: Targets,
    weight: float,
    value: np.ndarray,
    loss: float,
    bar: float,
    tie: float,
    blocks: np.ndarray,
) -> tuple[int, float]:
    """The entries left of the best cut whose fall in loss exceeds `bar` (0 if none does), and the new bar."""
    rows, losses, mean = column.shape[0], targets.losses, value[0]
    if has_long_runs(X, feature, column, rows // 256 + 2 + min(value.shape[0], rows // 8)):
        return _scan_runs(X, feature, column, min_leaf, targets, weight, value, loss, bar, tie)
    if targets.criterion == VARIANCE:
        if not targets.weights.shape[0]:
            return means.best_cut(X, feature, column, min_leaf, targets.deviations, weight, bar, tie, blocks)
        loss = 0.0

    _clear(targets)
    total = tally = 0.0
    for i in range(rows - min_leaf):
        at = np.uint32(rows - 1 - i)
        total, tally, losses[at] = _add(column[at], targets, mean, total, tally)

    _clear(targets)
    total = tally = 0.0
    best = 0
    for i in range(rows - min_leaf):
        total, tally, left_loss = _add(column[i], targets, mean, total, tally)
        fall = loss - left_loss - losses[i + 1]
        if fall > bar and i + 1 >= min_leaf and can_cut(X, feature, column, i + 1):
            best, bar = i + 1, fall + tie
    return best, bar
