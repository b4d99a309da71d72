"""The best cut of a sorted column for any criterion, classes and weights.

A *loss* is weight x impurity. Each side's loss is built up from its own end of the column, so a small side is never
found as the difference of two large sums.
"""

import math

import numpy as np

from model.kernels import inner
from model.kernels.layout import ENTROPY, GINI, VARIANCE, Targets, can_cut, draws_of, row_of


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
        origin, shift = targets.y[row_of(column[0])], 0.0
        for i in range(column.shape[0]):
            weight = _weight(column[i], targets)
            total += weight
            shift += weight * (targets.y[row_of(column[i])] - origin)
        value[0] = mean = origin + shift / total
        for i in range(column.shape[0]):
            error = targets.y[row_of(column[i])] - mean
            loss += _weight(column[i], targets) * error * error
        return total, loss / total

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
        tally += _xlogx(alike + weight, targets) - _xlogx(alike, targets)
        return grown, tally, _xlogx(grown, targets) - tally
    tally += 2 * weight * (total - alike)  # the weight of pairs of unlike rows
    return grown, tally, tally / grown


@inner
def best_cut(
    X: np.ndarray,
    feature: int,
    column: np.ndarray,
    min_leaf: int,
    targets: Targets,
    mean: float,
    loss: float,
    bar: float,
    tie: float,
) -> tuple[int, float]:
    """The entries left of the best cut whose fall in loss exceeds `bar` (0 if none does), and the new bar."""
    rows, losses = column.shape[0], targets.losses
    if targets.criterion == VARIANCE:
        loss = 0.0

    for label in range(targets.counts.shape[0]):
        targets.counts[label] = 0.0
    total = tally = 0.0
    for i in range(rows - min_leaf):
        at = np.uint32(rows - 1 - i)
        total, tally, losses[at] = _add(column[at], targets, mean, total, tally)

    for label in range(targets.counts.shape[0]):
        targets.counts[label] = 0.0
    total = tally = 0.0
    best = 0
    for i in range(rows - min_leaf):
        total, tally, left_loss = _add(column[i], targets, mean, total, tally)
        fall = loss - left_loss - losses[i + 1]
        if fall > bar and i + 1 >= min_leaf and can_cut(X, feature, column[i], column[i + 1]):
            best, bar = i + 1, fall + tie
    return best, bar
