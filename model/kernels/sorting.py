"""Sorting each column once.

numpy sorts integers several times faster than it arg-sorts floats. So each value becomes an integer of the same order
whose lowest bits are replaced by its row number, and the few near ties that this confuses are mended afterwards.
"""

import numpy as np

from model.kernels import kernel

_LARGEST = 2**63 - 1
_COLUMNS_AT_ONCE = 4  # shares the cache lines of X without holding keys for all of it


def sort_columns(X: np.ndarray) -> np.ndarray:
    """Row numbers in the order of each column, missing values last: inputs x (rows + 1), the last place spare."""
    rows, inputs = X.shape
    row_mask = (1 << rows.bit_length()) - 1
    order = np.empty((inputs, rows + 1), np.uint32)
    all_keys = np.empty((min(inputs, _COLUMNS_AT_ONCE), rows), np.int64)
    for first in range(0, inputs, _COLUMNS_AT_ONCE):
        keys = all_keys[: inputs - first]
        _pack(X, first, row_mask, keys)
        keys.sort()
        for feature, column in enumerate(keys, first):
            if not _unpack(X, feature, row_mask, column, order[feature]):
                nearly = order[feature, :rows]
                nearly[:] = nearly[np.argsort(X[nearly, feature], kind="stable")]
    return order


@kernel
def _pack(X: np.ndarray, first: int, row_mask: int, keys: np.ndarray) -> None:
    for row in range(X.shape[0]):
        values = X[row, first:]
        for column in range(keys.shape[0]):
            value = values[column] + 0.0  # turns -0.0 into 0.0
            bits = np.float64(value).view(np.int64)
            key = bits ^ ((bits >> 63) & _LARGEST) if value == value else _LARGEST
            keys[column, row] = (key & ~row_mask) | row


@kernel
def _unpack(X: np.ndarray, feature: int, row_mask: int, keys: np.ndarray, order: np.ndarray) -> bool:
    """Write the row numbers of sorted keys and mend near ties by insertion, or say False if there are too many."""
    for i in range(keys.shape[0]):
        order[i] = keys[i] & row_mask
    later = keys[1:]
    moves_left = 8 * keys.shape[0]
    for i in range(later.shape[0]):
        if (keys[i] ^ later[i]) & ~row_mask == 0:
            at = i
            while at >= 0 and X[order[at], feature] > X[order[at + 1], feature]:
                order[at], order[at + 1] = order[at + 1], order[at]
                at -= 1
            moves_left -= i - at
            if moves_left < 0:
                return False
    return True
