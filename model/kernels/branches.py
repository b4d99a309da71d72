"""Scoring and following splits with many branches.

A row reaches a node as a *fraction* of itself, and weighs that fraction times its sample weight. Fractions are what
min_samples_leaf counts; weights are what entropy is measured on.
"""

import math

import numpy as np

from model.kernels import inner, kernel
from model.kernels.layout import TIE

MEMBER = np.dtype([("row", np.uint32), ("label", np.uint32), ("fraction", np.float64), ("weight", np.float64)])

BRANCH = np.dtype(
    [
        ("threshold", np.float64),  # NaN unless the split is numeric
        ("feature", np.int64),
        ("first", np.int64),  # children are adjacent, in the order of their codes
        ("children", np.int64),
        ("code", np.int64),  # the category, verb or side that leads here
        ("odds", np.float64),  # this branch's share of the parent's rows whose value was known
        ("gain", np.float64),
    ]
)

NO_SPLIT = -1.0
SLACK = 1e-9  # fractions that should add up to a whole number can fall just short


@inner
def _xlogx(x: float) -> float:
    return x * math.log2(x) if x > 0 else 0.0


@inner
def _information(counts: np.ndarray, parent: np.ndarray) -> float:
    """Bits saved on a branch's rows by using its class shares in place of its parent's; summed, the entropy gain."""
    total = parent_total = bits = 0.0
    for label in range(counts.shape[0]):
        total += counts[label]
        parent_total += parent[label]
    for label in range(counts.shape[0]):
        if counts[label] > 0:
            bits += counts[label] * math.log2(counts[label] / total * (parent_total / parent[label]))
    return bits


@inner
def _clear(counts: np.ndarray) -> None:
    for label in range(counts.shape[0]):
        counts[label] = 0.0


@kernel
def count_classes(rows: np.ndarray, counts: np.ndarray) -> None:
    for i in range(rows.shape[0]):
        counts[rows[i].label] += rows[i].weight


@inner
def _score_categories(
    values: np.ndarray, order: np.ndarray, rows: np.ndarray, min_leaf: float, known: np.ndarray, counts: np.ndarray
) -> tuple[float, float]:
    """Bits saved, and the sum of w log w over the branches."""
    bits = spread = size = weight = 0.0
    branches = 0
    _clear(counts)
    for i in range(order.shape[0]):
        row = rows[order[i]]
        counts[row.label] += row.weight
        size += row.fraction
        weight += row.weight
        if i + 1 == order.shape[0] or values[order[i]] != values[order[i + 1]]:
            spread += _xlogx(weight)
            if size >= min_leaf:
                bits += _information(counts, known)
                branches += 1
            size = weight = 0.0
            _clear(counts)
    return max(bits, 0.0) if branches > 1 else NO_SPLIT, spread


@inner
def _score_numbers(
    values: np.ndarray, order: np.ndarray, rows: np.ndarray, min_leaf: float, known: np.ndarray, counts: np.ndarray
) -> tuple[float, float, float]:
    """The same for the threshold of highest gain, and that threshold."""
    total = total_size = loss = 0.0
    for i in range(order.shape[0]):
        total_size += rows[order[i]].fraction
    for label in range(known.shape[0]):
        total += known[label]
        loss -= _xlogx(known[label])
    loss += _xlogx(total)

    best, spread, threshold = NO_SPLIT, 0.0, np.nan
    size = weight = 0.0
    was_allowed = False
    _clear(counts)
    for i in range(order.shape[0] - 1):
        row, following = rows[order[i]], rows[order[i + 1]]
        counts[row.label] += row.weight
        size += row.fraction
        weight += row.weight
        value = values[order[i]]
        allowed = value != values[order[i + 1]] and min_leaf <= size <= total_size - min_leaf
        # Gain is convex along a run of one class, so a cut with allowed cuts on both sides in the run cannot win.
        within_run = (
            was_allowed
            and row.label == following.label
            and i + 2 < order.shape[0]
            and values[order[i + 1]] != values[order[i + 2]]
            and size + following.fraction <= total_size - min_leaf
        )
        was_allowed = allowed
        if allowed and not within_run:
            sides = _xlogx(weight) + _xlogx(total - weight)
            bits = loss - sides
            for label in range(known.shape[0]):
                bits += _xlogx(counts[label]) + _xlogx(known[label] - counts[label])
            if best == NO_SPLIT or bits > best + TIE * loss:
                best, spread, threshold = max(bits, 0.0), sides, value
    return best, spread, threshold


@kernel
def score_columns(
    X: np.ndarray,
    order: np.ndarray,
    numeric: np.ndarray,
    rows: np.ndarray,
    min_leaf: float,
    scratch: np.ndarray,
    scores: np.ndarray,
) -> None:
    """Write each column's gain, split entropy and threshold. X has a row for each of `rows`."""
    known, counts = scratch[0], scratch[1]
    for feature in range(X.shape[1]):
        values = X[:, feature]
        present, total, missing = 0, 0.0, 0.0
        _clear(known)
        for row in range(X.shape[0]):
            total += rows[row].weight
            if values[row] == values[row]:
                present += 1
                known[rows[row].label] += rows[row].weight
            else:
                missing += rows[row].weight
        column, threshold = order[feature, :present], np.nan
        if numeric[feature]:
            bits, spread, threshold = _score_numbers(values, column, rows, min_leaf, known, counts)
        else:
            bits, spread = _score_categories(values, column, rows, min_leaf, known, counts)
        scores[feature, 0] = NO_SPLIT if bits == NO_SPLIT else bits / total
        scores[feature, 1] = (_xlogx(total) - spread - _xlogx(missing)) / total
        scores[feature, 2] = threshold


@kernel
def score_verbs(
    similarities: np.ndarray,
    rows: np.ndarray,
    parent: np.ndarray,
    min_leaf: float,
    tables: np.ndarray,
    gains: np.ndarray,
) -> None:
    """Write each attribute's gain. `tables` is zeros: attributes x verbs x (classes + 1), the last for fractions."""
    total = 0.0
    for i in range(rows.shape[0]):
        row, label, fraction, weight = rows[i].row, rows[i].label, rows[i].fraction, rows[i].weight
        total += weight
        for feature in range(tables.shape[0]):
            for verb in range(tables.shape[1]):
                similarity = similarities[row, feature, verb]
                tables[feature, verb, label] += weight * similarity
                tables[feature, verb, parent.shape[0]] += fraction * similarity
    for feature in range(tables.shape[0]):
        bits, branches = 0.0, 0
        for verb in range(tables.shape[1]):
            if tables[feature, verb, parent.shape[0]] >= min_leaf:
                bits += _information(tables[feature, verb, : parent.shape[0]], parent)
                branches += 1
        gains[feature] = max(bits, 0.0) / total if branches > 1 else NO_SPLIT


@inner
def _find(nodes: np.ndarray, low: int, high: int, code: float) -> int:
    """The first of the siblings from low to high whose code is not below `code`."""
    while low < high:
        middle = (low + high) // 2
        if nodes[middle].code < code:
            low = middle + 1
        else:
            high = middle
    return low


@inner
def _spread(cells: np.ndarray, nodes: np.ndarray, reached: np.ndarray, fractions: np.ndarray) -> int:
    """List the nodes that one row reaches, with the fraction of it that stops at each, and count them.

    `cells` is attributes x 1 (a code or a number) or attributes x verbs. What has no branch stops at the split.
    """
    reached[0], fractions[0] = 0, 1.0
    count, turn = 1, 0
    while turn < count:
        node = nodes[reached[turn]]
        cell = cells[node.feature]
        low, high = node.first, node.first + node.children
        code = cell[0] if node.threshold != node.threshold else np.float64(cell[0] > node.threshold)
        crisp = cell.shape[0] == 1 and cell[0] == cell[0]
        if crisp:
            low = _find(nodes, low, high, code)
            high = min(high, low + 1)
        rest = 1.0
        for child in range(low, high):
            if crisp:
                part = np.float64(nodes[child].code == code)
            else:
                part = cell[nodes[child].code] if cell.shape[0] > 1 else nodes[child].odds
            if part > 0:
                reached[count], fractions[count] = child, fractions[turn] * part
                count += 1
                rest -= part
        fractions[turn] *= rest if rest > 1e-12 else 0.0
        turn += 1
    return count


@kernel
def blend(
    cells: np.ndarray,
    nodes: np.ndarray,
    shares: np.ndarray,
    reached: np.ndarray,
    fractions: np.ndarray,
    out: np.ndarray,
) -> int:
    """Add to each row of `out` the class shares of the nodes at which it stops.

    The last row's nodes stay in `reached` and `fractions`, and their count is returned.
    """
    count = 0
    for row in range(cells.shape[0]):
        count = _spread(cells[row], nodes, reached, fractions)
        for i in range(count):
            if fractions[i] > 0:
                for label in range(shares.shape[1]):
                    out[row, label] = min(1.0, out[row, label] + fractions[i] * shares[reached[i], label])
    return count
