"""Work that a forest skips changes none of its trees."""

import numpy as np
import pytest

from model import RandomForestClassifier, RandomForestRegressor


def table(kind):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4_000, 8))
    y = 0.4 * X[:, 0] - 0.3 * abs(X[:, 1]) + rng.standard_t(3, len(X))
    if kind == "tied":
        X[:, :4], X[:, 4:] = X[:, :4].round(2), X[:, 4:].round()
    if kind == "missing":
        X[rng.random(X.shape) < 0.1] = np.nan
    return X, y


def splits(forest):
    return [tree.nodes[["feature", "threshold", "missing_left", "left", "rows"]].tolist() for tree in forest.trees_]


@pytest.mark.parametrize("kind", ["continuous", "tied", "missing"])
@pytest.mark.parametrize("estimator", [RandomForestClassifier, RandomForestRegressor])
def test_a_depth_limit_that_no_tree_reaches_changes_nothing(estimator, kind):
    """Without a limit, every column is partitioned at every split."""
    X, y = table(kind)
    y = y > 0 if estimator is RandomForestClassifier else y
    limited, free = (
        estimator(20, max_depth=depth, min_samples_leaf=120, max_features=2, random_state=0).fit(X, y)
        for depth in (12, None)
    )
    assert max(tree.max_depth for tree in free.trees_) <= 12
    assert splits(limited) == splits(free)


@pytest.mark.parametrize("kind", ["continuous", "tied", "missing"])
@pytest.mark.parametrize("leaf", [1, 40, 257])
def test_regression_passes_over_no_better_cut(kind, leaf):
    """Weights of 1 take the general search, which scores every cut."""
    X, y = table(kind)
    forest = RandomForestRegressor(10, max_depth=4, min_samples_leaf=leaf, max_features=3, random_state=0)
    assert splits(forest.fit(X, y)) == splits(forest.fit(X, y, np.ones(len(X))))
