"""Random forests."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from model import inputs
from model.base import Classifier, as_shares
from model.cart import BinaryEstimator, DecisionTreeClassifier, seeds
from model.grower import Grower
from model.kernels.chance import bootstrap
from model.kernels.layout import DRAWN_ONCE
from model.kernels.sorting import sort_columns
from model.outline import Outline
from model.paths import Blend, TreePath
from model.pruning import prune
from model.threads import in_parts
from model.tree import Tree, Trees

MAX_TREES = 100_000
_DESCENTS_PER_THREAD = 50_000  # fewer take less time than starting the thread


@dataclass(eq=False, repr=False, kw_only=True)
class RandomForestClassifier(BinaryEstimator, Classifier):
    """The mean of many trees, each grown on its own draw of the rows and trying a few inputs at each split.

    With a `random_state`, the result is the same for any `n_jobs`.
    """

    n_estimators: int = field(default=100, kw_only=False)
    max_features: int | float | str | None = "sqrt"
    class_weight: Mapping[Any, float] | str | None = None
    bootstrap: bool = True
    max_samples: int | float | None = None
    oob_score: bool = False
    n_jobs: int | None = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        table, has_missing = inputs.as_numbers(X)
        classes, codes = inputs.encode_labels(y, len(table))
        weights = inputs.weigh_classes(self.class_weight, classes, codes, sample_weight)
        rules, criterion = self._rules(*table.shape), self._criterion()
        eligible = np.arange(len(table)) if weights is None else np.flatnonzero(weights)
        draws = self._draws(len(eligible))
        n_trees = inputs.whole_number("n_estimators", self.n_estimators, 1, MAX_TREES)
        all_seeds = seeds(self.random_state, 2 * n_trees)
        row_seeds, split_seeds = all_seeds[::2], all_seeds[1::2]
        order = sort_columns(table)

        def grow(part: slice) -> list[Tree]:
            grower = Grower(table, has_missing, codes, len(classes), weights, criterion)
            entries = np.empty_like(order)
            trees = []
            for row_seed, split_seed in zip(row_seeds[part], split_seeds[part], strict=True):
                tags = _draw(grower.undrawn, eligible, draws, row_seed) if self.bootstrap else grower.drawn
                trees.append(prune(grower.grow(order, tags, entries, rules, split_seed), self.ccp_alpha))
            return trees

        trees = [tree for part in in_parts(grow, n_trees, self.n_jobs) for tree in part]
        for stale in ("oob_score_", "oob_decision_function_"):
            vars(self).pop(stale, None)
        if self.oob_score:
            undrawn = np.zeros(len(table), np.uint8)
            left_out = (_draw(undrawn, eligible, draws, seed) < DRAWN_ONCE for seed in row_seeds)
            self._score_out_of_bag(table, codes, zip(trees, left_out, strict=True), len(classes))
        self.trees_, self.classes_, self.n_classes_ = Trees.join(trees), classes, len(classes)
        self._learn_columns(X, table.shape[1])
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        table, has_missing = self._checked(X)
        sums = np.zeros((len(table), self.n_classes_))
        least = _DESCENTS_PER_THREAD // len(self.trees_) + 1
        in_parts(
            lambda part: self.trees_.add_shares(table[part], has_missing, sums[part]), len(table), self.n_jobs, least
        )
        sums /= len(self.trees_)
        return sums

    @property
    def estimators_(self) -> list[DecisionTreeClassifier]:
        self._check_fitted()
        members = []
        for tree in self.trees_:
            member = DecisionTreeClassifier()
            member.set_params(**{name: getattr(self, name) for name in member.get_params()})
            member._adopt(tree, self.classes_)
            member.n_features_in_ = self.n_features_in_
            members.append(member)
        return members

    @property
    def feature_importances_(self) -> np.ndarray:
        """The mean of the trees' importances."""
        self._check_fitted()
        return as_shares(np.sum([as_shares(tree.importances(self.n_features_in_)) for tree in self.trees_], axis=0))

    def _draws(self, rows: int) -> int:
        if not self.bootstrap and (self.oob_score or self.max_samples is not None):
            raise ValueError("oob_score and max_samples need bootstrap=True.")
        if self.max_samples is None:
            return rows
        draws = inputs.count_or_share("max_samples", self.max_samples, 1, rows, math.floor)
        if draws > rows:
            raise ValueError(f"max_samples must be at most the {rows} rows, not {draws}.")
        return draws

    def _score_out_of_bag(self, X: np.ndarray, codes: np.ndarray, bags: Any, n_classes: int) -> None:
        sums, votes = np.zeros((len(X), n_classes)), np.zeros(len(X))
        for tree, left_out in bags:
            sums += tree.shares.take(tree.leaves(X, True), axis=0) * left_out[:, None]
            votes += left_out
        scored = votes > 0
        self.oob_decision_function_ = sums / np.where(scored, votes, np.nan)[:, None]
        self.oob_score_ = float(np.mean(sums[scored].argmax(axis=1) == codes[scored])) if scored.any() else math.nan

    def _outline(self, features: list[str], classes: list[str]) -> Outline:
        note = f"The first of the forest's {len(self.trees_)} trees"
        return self.trees_[0].outline(features, classes)._replace(note=note)

    def _path(self, row: Any, features: list[str], classes: list[str]) -> TreePath:
        shares = self.predict_proba(row)[0]
        path = self.trees_[0].path(self._checked(row)[0], features, classes)
        return path._replace(blend=Blend("trees", len(self.trees_), classes[shares.argmax()], float(shares.max())))


def _draw(undrawn: np.ndarray, eligible: np.ndarray, draws: int, seed: int) -> np.ndarray:
    tags = undrawn.copy()
    bootstrap(eligible, draws, seed, tags)
    return tags
