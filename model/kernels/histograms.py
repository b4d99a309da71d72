"""The best split of a node whose rows are in no order, for two unweighted classes under Gini or unweighted variance.

Each input's sorted rows are cut into *bins*, once for a whole forest. A pass over a node's rows adds them up by bin.
That scores the cut after each bin, and bounds the cuts inside it as in `means`. Only the bins that could hold the best
cut are then read in order, so the split is the one that a search of whole columns finds.
"""

from typing import NamedTuple

import numpy as np

from model.kernels import any_target, inner, kernel, means, two_classes
from model.kernels.layout import TAG_BITS, Targets, draws_of, row_of
from model.kernels.pairs import add_pair

MOST_BINS = 256
MOST_LEAVES = 512  # a node's number and a tag share the 16 bits of a mark
_BITS = 21  # of each count in a bin's tally: its rows, their draws, and the draws of the second class
MOST_ROWS = 2**_BITS - 1
_TAG = 2**TAG_BITS - 1
_DRAWS, _SECOND = np.divmod(np.arange(_TAG + 1), 2)
_TALLY_OF_TAG = 1 + (_DRAWS << _BITS) + (_DRAWS * _SECOND << 2 * _BITS)
_FLOAT_TALLY_OF_TAG = 1.0 + (_DRAWS << _BITS)


class Bins(NamedTuple):
    order: np.ndarray  # as `sort_columns` gives it
    edges: np.ndarray  # inputs x (bins + 1): where each bin begins in `order`
    codes: np.ndarray  # inputs x rows: the bin of each value
    mixed: np.ndarray  # inputs x bins: whether it holds several values
    marks: np.ndarray  # scratch, for each row: 1 more than the last node searched that holds it, then its tag
    tallies: np.ndarray  # scratch for classes: MOST_BINS for each input
    terms: np.ndarray  # scratch for variance: each of a node's rows as a complex number, its tally and its deviation
    sums: np.ndarray  # their sums, two for each bin: of the rows below the mean, and of those above it


@kernel
def fill_bins(X: np.ndarray, order: np.ndarray, edges: np.ndarray, codes: np.ndarray, mixed: np.ndarray) -> None:
    """Gives the bins about as many rows each. Equal values share one, which is their own if they would fill it."""
    rows, count = X.shape[0], mixed.shape[1]
    for feature in range(X.shape[1]):
        ranked, values, start = order[feature], X[:, feature], 0
        for code in range(count):
            stop = min(start + (rows - start + count - code - 1) // (count - code), rows)
            if start < stop < rows:
                reached, wanted = values[ranked[stop - 1]], stop
                while stop < rows and values[ranked[stop]] == reached:
                    stop += 1
                if stop - wanted > wanted - start and values[ranked[start]] != reached:
                    while values[ranked[stop - 1]] == reached:
                        stop -= 1
            for row in ranked[start:stop]:
                codes[feature, row] = code
            mixed[feature, code] = start < stop and values[ranked[start]] != values[ranked[stop - 1]]
            edges[feature, code], edges[feature, code + 1], start = start, stop, stop


@inner
def _set_terms(bins: Bins, rows: np.ndarray, mark: int, y: np.ndarray, mean: float) -> None:
    """For variance. It marks the rows, and makes those above the mean the second class."""
    for i in range(rows.shape[0]):
        entry = rows[i]
        row, tag = row_of(entry), np.uint32(entry & _TAG)
        deviation = draws_of(entry) * (y[row] - mean)
        bins.marks[row], bins.terms[i] = mark | tag, complex(_FLOAT_TALLY_OF_TAG[tag], deviation)
        rows[i] = entry & ~1 | (deviation > 0)


@inner
def _add_up(
    bins: Bins, first: int, features: tuple[int, ...], rows: np.ndarray, mark: int, targets: Targets | None
) -> None:
    """For classes, it also marks the rows. Several inputs share a pass, and numba compiles a loop for each number."""
    tallies, sums = bins.tallies[first * MOST_BINS :], bins.sums[first * 2 * MOST_BINS :]
    for code in range(len(features) * MOST_BINS):
        if targets is None:
            tallies[code] = 0
        else:
            sums[2 * code] = sums[2 * code + 1] = 0
    for i in range(rows.shape[0]):
        row, tag = row_of(rows[i]), np.uint32(rows[i] & _TAG)
        if targets is None:
            bins.marks[row], tally = mark | tag, _TALLY_OF_TAG[tag]
        else:
            term = bins.terms[i]
        for turn in range(len(features)):
            place = np.uint64(turn * MOST_BINS + bins.codes[np.uint64(features[turn]), row])
            if targets is None:
                tallies[place] += tally
            else:
                add_pair(sums, place + place + np.uint64(tag & 1), term)


@inner
def _read(bins: Bins, turn: int, code: int, targets: Targets | None, mean: float) -> tuple[int, float, float, float]:
    """A bin's rows, their draws, and the sums of their deviations below the mean and above it."""
    place = np.uint64(turn * MOST_BINS + code)
    if targets is None:
        tally = bins.tallies[place]
        draws, ones = np.float64(tally >> _BITS & MOST_ROWS), np.float64(tally >> 2 * _BITS)
        return tally & MOST_ROWS, draws, (ones - draws) * mean, ones * (1 - mean)
    below, above = bins.sums[place + place], bins.sums[place + place + np.uint64(1)]
    tally = np.int64(below.real + above.real)
    return tally & MOST_ROWS, np.float64(tally >> _BITS), below.imag, above.imag


@inner
def _gather(ranked: np.ndarray, marks: np.ndarray, mark: int, spare: np.ndarray) -> None:
    """Writes the entries of the node's rows among `ranked`, whose last row lies past the bin and is always kept."""
    kept = np.uint64(0)
    for i in range(ranked.shape[0] - 1):
        tag = marks[ranked[i]] ^ mark
        spare[kept] = (ranked[i] << TAG_BITS) | tag
        kept += np.uint64(tag <= _TAG)
    spare[kept] = ranked[ranked.shape[0] - 1] << TAG_BITS


@inner
def best_split(
    X: np.ndarray,
    bins: Bins,
    tried: np.ndarray,
    rows: np.ndarray,
    at: int,
    min_leaf: int,
    targets: Targets | None,
    total: float,
    value: np.ndarray,
    bar: float,
    tie: float,
    spare: np.ndarray,
    left_value: np.ndarray,
) -> tuple[int, int, int]:
    """The rows left of the best cut whose fall in loss exceeds `bar` (0 if none does), its input, and its last row.

    For classes, their counts on its left are written to `left_value`.
    """
    mark, most, mean = (at + 1) << TAG_BITS, rows.shape[0] - min_leaf, value[0]
    if targets is None:  # Gini is twice the variance of the class
        mean, bar, tie = value[1] / total, bar / 2, tie / 2
    else:
        _set_terms(bins, rows, mark, targets.y, mean)
    for turn in range(0, tried.shape[0], 3):
        if turn + 3 <= tried.shape[0]:
            _add_up(bins, turn, (tried[turn], tried[turn + 1], tried[turn + 2]), rows, mark, targets)
        elif turn + 2 == tried.shape[0]:
            _add_up(bins, turn, (tried[turn], tried[turn + 1]), rows, mark, targets)
        else:
            _add_up(bins, turn, (tried[turn],), rows, mark, targets)

    # Starting just under the best cut between bins leaves few of them to read.
    peak = bar
    for turn in range(tried.shape[0]):
        before, left, surplus = 0, 0.0, 0.0
        for code in range(bins.mixed.shape[1]):
            count, draws, below, above = _read(bins, turn, code, targets, mean)
            before, left, surplus = before + count, left + draws, surplus + (below + above)
            squares, sizes = surplus * surplus * total, left * (total - left)
            if squares > peak * sizes and min_leaf <= before <= most:
                peak = squares / sizes
    bar = max(bar, peak - 2 * tie)

    best = best_feature = best_row = 0
    best_left = best_surplus = 0.0
    for turn in range(tried.shape[0]):
        feature, before, left, surplus = tried[turn], 0, 0.0, 0.0
        for code in range(bins.mixed.shape[1]):
            count, draws, below, above = _read(bins, turn, code, targets, mean)
            furthest, after = max(surplus + above, -surplus - below), left + draws
            sizes = min(left * (total - left), after * (total - after))
            if furthest * furthest * total > bar * sizes and count and min_leaf - count <= before < most:
                ranked = bins.order[feature, bins.edges[feature, code] : bins.edges[feature, code + 1] + 1]
                if bins.mixed[feature, code]:
                    _gather(ranked, bins.marks, mark, spare)
                    scan = X, feature, spare, 0, min(count, most - before), min_leaf - before
                    if targets is None:
                        ones = surplus + left * mean
                        cut, low = two_classes.scan(*scan, left, ones, total, value[1], bar * total, tie * total)
                        if cut:
                            more, more_ones = two_classes.count(spare[:cut])
                            bar, best_left, best_surplus = low / total, left + more, surplus + more_ones - more * mean
                    else:
                        any_target.set_deviations(spare[:count], targets, mean)
                        cut, bar = means.scan(*scan, targets.deviations, left, surplus, total, bar, tie)
                    if cut:
                        best, best_feature, best_row = before + cut, feature, row_of(spare[cut - 1])
                elif before + count <= most:
                    fall = (surplus + below + above) ** 2 * total / (after * (total - after))
                    if fall > bar:
                        best, best_feature, best_row, bar = before + count, feature, ranked[0], fall + tie
                        best_left, best_surplus = after, surplus + below + above
            before, left, surplus = before + count, after, surplus + (below + above)
    if targets is None:
        left_value[1] = np.floor(best_surplus + best_left * mean + 0.5)
        left_value[0] = best_left - left_value[1]
    return best, best_feature, best_row


@inner
def partition(X: np.ndarray, bins: Bins, feature: int, last: int, rows: np.ndarray, spare: np.ndarray) -> None:
    """Moves the rows whose value is at most that of row `last` to the front, and copies the others to `spare`."""
    codes, values, left = bins.codes[feature], X[:, feature], np.uint64(0)
    threshold, highest = values[last], codes[last]
    divided = highest if bins.mixed[feature, highest] else -1
    for i in range(rows.shape[0]):
        entry = rows[i]
        code = codes[row_of(entry)]
        rows[left] = spare[np.uint64(i) - left] = entry
        left += np.uint64(values[row_of(entry)] <= threshold if code == divided else code <= highest)
