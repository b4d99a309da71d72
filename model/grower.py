"""Growing binary trees on one table: its columns are sorted once, and each tree draws its own rows from them."""

import numpy as np

from model.kernels.growth import grow, select
from model.kernels.layout import DRAWN_ONCE, ENTROPY, GINI, NODE, VARIANCE, Backlog, Rules, Scratch, Targets
from model.kernels.two_classes import SMALLEST_BLOCK
from model.tree import Tree

_FIRST_NODES = 128
_DEEPEST_BACKLOG = 12  # each depth takes a byte a row, and the deeper a tree, the less of its work is spared


class Grower:
    """Holds scratch space, so each thread needs its own."""

    def __init__(
        self,
        X: np.ndarray,
        has_missing: bool,
        y: np.ndarray,
        n_values: int,
        weights: np.ndarray | None,
        criterion: int,
    ) -> None:
        """`y` holds class numbers below `n_values`, or for regression the values themselves."""
        rows, inputs = X.shape
        self._X, self._has_missing, self._n_values = X, has_missing, n_values
        if criterion == GINI and n_values <= 2 and weights is None:
            self._targets = None
            self.undrawn = y.astype(np.uint8)
        else:
            self._targets = _targets(y, n_values, weights, criterion)
            self.undrawn = np.zeros(rows, np.uint8)
        self.drawn = self.undrawn | (DRAWN_ONCE if weights is None else (weights > 0) * np.uint8(DRAWN_ONCE))
        self._scratch = (
            np.empty(rows + 1, np.uint32),
            np.empty(rows, np.uint8),
            np.empty(inputs, np.int64),
            np.empty((rows // SMALLEST_BLOCK + 2, 3)),
        )
        self._room = _FIRST_NODES

    def grow(self, order: np.ndarray, tags: np.ndarray, entries: np.ndarray, rules: Rules, seed: int) -> Tree:
        """A tree on the rows that `tags` draws. `entries` is overwritten, and may be `order` if that is done with."""
        backlog = _backlog(order, tags, rules)
        rows = select(order if backlog is None else order[:1], tags, entries)
        job = self._X, self._has_missing, self._targets, backlog, rules, Scratch(entries, *self._scratch), seed, rows
        width = 2 if self._targets is None else self._n_values
        nodes, values = np.zeros(self._room, NODE), np.empty((self._room, width))
        at = start = count = 0
        while at >= 0:
            at, start, count = grow(*job, nodes, values, at, start, count)
            self._room = count + count // 4 + _FIRST_NODES  # also the guess for the next tree
            size = count if at < 0 else self._room
            nodes.resize(size, refcheck=False)
            values.resize((size, width), refcheck=False)
        return Tree(nodes, values if width == self._n_values else values[:, :1].copy())


def _backlog(order: np.ndarray, tags: np.ndarray, rules: Rules) -> Backlog | None:
    """One in which only the first column is drawn, or None where it would spare too little."""
    if rules.max_features == len(order) or rules.max_depth > _DEEPEST_BACKLOG:
        return None
    depths, splits = np.full(len(order), -1, np.int64), rules.max_depth - 1
    depths[0] = 0
    return Backlog(order, tags, depths, np.empty((splits, 2), np.int64), np.empty((splits, len(tags)), np.uint8))


def _targets(y: np.ndarray, n_values: int, weights: np.ndarray | None, criterion: int) -> Targets:
    xlogx = np.arange(len(y) + 1.0 if criterion == ENTROPY and weights is None else 0.0)
    xlogx[1:] *= np.log2(xlogx[1:])
    return Targets(
        criterion,
        np.asarray(y, np.float64),
        np.empty(0) if weights is None else weights,
        xlogx,
        np.empty(len(y) if criterion == VARIANCE else 0),
        np.empty(0 if criterion == VARIANCE and weights is None else len(y)),
        np.empty(n_values),
        np.empty(n_values),
    )
