"""A shallow forest searches histograms. Weights of 1 make it search whole sorted columns instead."""

import numpy as np
import pytest

from model import RandomForestClassifier, RandomForestRegressor


def awkward_table(rng):
    rows = int(rng.choice([40, 700, 6000, 12_000]))
    smooth = rng.normal(size=rows)
    columns = [
        smooth,
        rng.normal(size=rows).round(1),
        np.arange(rows) % 24,
        rng.integers(0, 2, rows),
        np.where(rng.random(rows) < 0.7, 0.0, rng.normal(size=rows)),
        1.7e9 + rng.random(rows),
        np.zeros(rows),
        -smooth,
    ]
    X = np.column_stack(columns)[:, rng.permutation(8)[: rng.integers(1, 9)]]
    signal = rng.choice([0, 0.3, 30]) * (X[:, 0] > np.median(X[:, 0]))
    return X, signal + rng.standard_t(3, rows)


@pytest.mark.parametrize("kind", [RandomForestClassifier, RandomForestRegressor])
def test_histograms_change_no_split(kind):
    for seed in range(120):
        rng = np.random.default_rng(seed)
        X, y = awkward_table(rng)
        y = y > 0.2 if kind is RandomForestClassifier else rng.choice([y, y.round(), y + 10])
        forest = kind(
            3,
            max_depth=int(rng.integers(1, max(2, np.log2(len(X) / 60)))),
            min_samples_leaf=int(rng.choice([1, 2, 30, 200])),
            max_features=int(rng.integers(1, X.shape[1] + 1)),
            min_impurity_decrease=rng.choice([0, 0, 1e-3]),
            bootstrap=seed % 4 > 0,
            random_state=seed,
        )
        binned, whole = forest.fit(X, y).trees_, forest.fit(X, y, np.ones(len(X))).trees_
        for field in ("feature", "threshold", "left", "rows", "weight"):
            assert np.array_equal(binned.nodes[field], whole.nodes[field]), (seed, field)
        np.testing.assert_allclose(binned.values, whole.values, atol=1e-9)
