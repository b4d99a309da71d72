"""Taking rows down fitted binary trees."""

import numpy as np

from model.kernels import inner, kernel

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
def _step(row: np.ndarray, nodes: np.ndarray, at: np.uint32, missing: bool | None) -> np.uint32:
    """The next node. A leaf's `left` is 0, so a row stays there, unless the leaf is the root."""
    node = nodes[at]
    value = row[np.uint32(node.feature)]
    right = value > node.threshold
    if missing is not None and value != value:
        right = not node.missing_left
    return max(at, np.uint32(node.left + right))


@inner
def _descend(X: np.ndarray, nodes: np.ndarray, leaves: np.ndarray, missing: bool | None) -> None:
    """Each step waits for memory. Eight rows in registers, with no branch on their values, let the waits overlap."""
    whole = X.shape[0] // 8 * 8
    for start in range(0, whole, 8):
        x, out = X[start:], leaves[start:]
        a = b = c = d = e = f = g = h = np.uint32(0)
        while (nodes[a].left | nodes[b].left | nodes[c].left | nodes[d].left) | (
            nodes[e].left | nodes[f].left | nodes[g].left | nodes[h].left
        ):
            a, b = _step(x[0], nodes, a, missing), _step(x[1], nodes, b, missing)
            c, d = _step(x[2], nodes, c, missing), _step(x[3], nodes, d, missing)
            e, f = _step(x[4], nodes, e, missing), _step(x[5], nodes, f, missing)
            g, h = _step(x[6], nodes, g, missing), _step(x[7], nodes, h, missing)
        out[0], out[1], out[2], out[3], out[4], out[5], out[6], out[7] = a, b, c, d, e, f, g, h
    for row in range(whole, X.shape[0]):
        at = np.uint32(0)
        while nodes[at].left:
            at = _step(X[row], nodes, at, missing)
        leaves[row] = at


@kernel
def find_leaves(X: np.ndarray, has_missing: bool, nodes: np.ndarray, leaves: np.ndarray) -> None:
    if has_missing:
        _descend(X, nodes, leaves, has_missing)
    else:
        _descend(X, nodes, leaves, None)  # numba compiles this copy without the test for missing values


@kernel
def add_shares(
    X: np.ndarray,
    has_missing: bool,
    nodes: np.ndarray,
    shares: np.ndarray,
    roots: np.ndarray,
    leaves: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Add up the leaves' class shares over trees stored end to end, always in the trees' order.

    As many rows as `leaves` holds go down all the trees while they are in the processor's cache.
    """
    for start in range(0, X.shape[0], leaves.shape[0]):
        block, block_sums = X[start : start + leaves.shape[0]], sums[start:]
        for tree in range(roots.shape[0] - 1):
            find_leaves(block, has_missing, nodes[roots[tree] : roots[tree + 1]], leaves)
            tree_shares = shares[roots[tree] :]
            for label in range(shares.shape[1]):
                for row in range(block.shape[0]):
                    block_sums[row, label] += tree_shares[np.uint32(leaves[row]), label]
