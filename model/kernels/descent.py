"""Taking rows down fitted binary trees."""

import numpy as np

from model.kernels import inner, kernel

BLOCK = 256  # rows that descend together, so that the processor overlaps their steps

FINITE, MISSING, INFINITE = range(3)


@kernel
def survey(values: np.ndarray) -> int:
    """The worst thing in a flat array: FINITE, MISSING or INFINITE."""
    missing = infinite = False
    for i in range(values.shape[0]):
        missing |= values[i] != values[i]
        infinite |= abs(values[i]) == np.inf
    return INFINITE if infinite else MISSING if missing else FINITE


@inner
def _descend(X: np.ndarray, nodes: np.ndarray, leaves: np.ndarray, moving: np.ndarray) -> None:
    """Move a block of rows one level at a time, without a branch on the data."""
    for row in range(X.shape[0]):
        leaves[row], moving[row] = 0, row
    count = np.uint64(X.shape[0] if nodes[0].left else 0)
    while count:
        still = np.uint64(0)
        for i in range(count):
            row = np.uint32(moving[i])
            node = nodes[np.uint32(leaves[row])]
            value = X[row, np.uint32(node.feature)]
            right = value > node.threshold
            if value != value:
                right = not node.missing_left
            leaves[row] = child = np.uint32(node.left + right)
            moving[still] = row
            still += np.uint64(nodes[child].left != 0)
        count = still


@kernel
def find_leaves(X: np.ndarray, nodes: np.ndarray, leaves: np.ndarray, moving: np.ndarray) -> None:
    for start in range(0, X.shape[0], BLOCK):
        _descend(X[start : start + BLOCK], nodes, leaves[start:], moving)


@kernel
def add_shares(
    X: np.ndarray, nodes: np.ndarray, shares: np.ndarray, roots: np.ndarray, sums: np.ndarray, scratch: np.ndarray
) -> None:
    """Add up the leaves' class shares over trees stored end to end, always in the trees' order."""
    leaves, moving = scratch[0], scratch[1]
    for tree in range(roots.shape[0]):
        tree_nodes, tree_shares = nodes[roots[tree] :], shares[roots[tree] :]
        for start in range(0, X.shape[0], BLOCK):
            block, block_sums = X[start : start + BLOCK], sums[start:]
            _descend(block, tree_nodes, leaves, moving)
            for row in range(block.shape[0]):
                for label in range(shares.shape[1]):
                    block_sums[row, label] += tree_shares[np.uint32(leaves[row]), label]
