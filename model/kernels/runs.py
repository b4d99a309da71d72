"""Equal values in a sorted column of entries. Each look at a value is a jump into X, so these look at few."""

import numpy as np

from model.kernels import inner
from model.kernels.layout import row_of


@inner
def value_at(X: np.ndarray, feature: int, column: np.ndarray, place: int) -> float:
    return X[row_of(column[np.uint32(place)]), np.uint32(feature)]


@inner
def can_cut(X: np.ndarray, feature: int, column: np.ndarray, cut: int) -> bool:
    """Whether a threshold can part the first `cut` entries from the rest."""
    value = value_at(X, feature, column, cut - 1)
    return value == value and value != value_at(X, feature, column, cut)


@inner
def has_long_runs(X: np.ndarray, feature: int, column: np.ndarray, length: int) -> bool:
    """A guess, from three places, at whether equal values mostly come `length` or more together."""
    for quarter in range(1, 4):
        place = max(0, column.shape[0] - length) * quarter // 4
        last = min(place + length, column.shape[0]) - 1
        if value_at(X, feature, column, place) != value_at(X, feature, column, last):
            return False
    return True


@inner
def run_end(X: np.ndarray, feature: int, column: np.ndarray, start: int) -> int:
    """Where the value at `start` ends. A missing value equals nothing, so it is a run of one."""
    value = value_at(X, feature, column, start)
    size = column.shape[0] - start if value == value else 1
    while size > 1:
        half = size // 2
        start += half * (value_at(X, feature, column, start + half) == value)
        size -= half
    return start + 1


@inner
def count_missing(X: np.ndarray, feature: int, column: np.ndarray) -> int:
    """They come last."""
    known = column.shape[0]
    while known and np.isnan(value_at(X, feature, column, known - 1)):
        known -= 1
    return column.shape[0] - known
