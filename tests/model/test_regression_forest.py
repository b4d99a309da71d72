import numpy as np
import pytest

from model import DecisionTreeRegressor, RandomForestRegressor


@pytest.fixture(scope="module")
def curve():
    random = np.random.default_rng(0)
    X = random.uniform(-2, 2, (900, 4))
    return X, np.sin(2 * X[:, 0]) + X[:, 1] ** 2 / 2 + random.normal(0, 0.3, len(X))


def test_it_is_the_mean_of_its_trees_on_any_number_of_threads(curve):
    one, three = (RandomForestRegressor(12, max_depth=4, random_state=0, n_jobs=n).fit(*curve) for n in (1, 3))
    assert np.array_equal(one.predict(curve[0]), three.predict(curve[0]))
    trees = [tree.predict(curve[0]) for tree in one.estimators_]
    assert not np.array_equal(trees[0], trees[1])
    np.testing.assert_allclose(one.predict(curve[0]), np.mean(trees, axis=0))
    assert one.explain(curve[0][0]).startswith(f"12 trees average {one.predict(curve[0])[0]:.6g}; in the first")


def test_without_chance_it_is_one_tree(curve):
    forest, tree = RandomForestRegressor(2, bootstrap=False, max_depth=5), DecisionTreeRegressor(max_depth=5)
    np.testing.assert_allclose(forest.fit(*curve).predict(curve[0]), tree.fit(*curve).predict(curve[0]), atol=1e-12)


def test_it_scores_as_scikit_learns_does(curve):
    ensemble = pytest.importorskip("sklearn.ensemble")
    options = {"n_estimators": 40, "min_samples_leaf": 5, "oob_score": True, "random_state": 0}
    ours, theirs = RandomForestRegressor(**options).fit(*curve), ensemble.RandomForestRegressor(**options).fit(*curve)
    assert ours.oob_score_ == pytest.approx(theirs.oob_score_, abs=0.01)
    np.testing.assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=0.02)
