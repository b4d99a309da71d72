"""Makes any estimator the judge of a rule's signals, which is known as meta-labelling."""

from copy import deepcopy
from typing import Any, Self

import numpy as np

LEAST_SIGNALS = 10


class SignalFilter:
    """Learns, from the rows that had a signal, whether a trade on its side pays. It predicts as a regressor does.

    Without a `column` of signals, every row counts as a buy. A classifier is not shown rows whose outcome is 0.
    """

    def __init__(self, inner: Any, column: int | None) -> None:
        self.inner, self._column = inner, column
        self.judges = column is not None
        self.fitted: Any = None
        self._classifies, self._constant = hasattr(inner, "predict_proba"), 0.0

    def sides(self, X: np.ndarray) -> np.ndarray:
        return np.ones(len(X)) if self._column is None else np.nan_to_num(X[:, self._column])

    def lessons(self, X: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rows to learn from, and their targets."""
        sides = self.sides(X)
        rows = np.flatnonzero((sides != 0) & ((y != 0) | (not self._classifies)))
        outcomes = (y * sides)[rows]
        return rows, np.sign(outcomes).astype(np.int8) if self._classifies else outcomes

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        """With too few signals to learn from, it takes none."""
        rows, targets = self.lessons(X, y)
        if len(rows) >= LEAST_SIGNALS and targets.min() < targets.max():
            self.fitted = deepcopy(self.inner)
            self.fitted.fit(X[rows], targets)
        elif len(rows) >= LEAST_SIGNALS:
            self._constant = float(targets[0])
        return self

    def predict(self, X: np.ndarray) -> np.ndarray:
        """A score that is on the signal's side if the signal is worth taking."""
        sides, fitted = self.sides(X), self.fitted
        worth, rows = np.full(len(X), self._constant), np.flatnonzero(sides)
        if fitted is not None and len(rows):
            worth[rows] = 2 * fitted.predict_proba(X[rows])[:, -1] - 1 if self._classifies else fitted.predict(X[rows])
        return sides * worth + 0.0
