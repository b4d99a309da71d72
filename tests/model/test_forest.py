import numpy as np
import pytest
from sklearn import ensemble

from model import DecisionTreeClassifier, RandomForestClassifier


def test_any_number_of_threads_gives_the_same_forest(data):
    X, y = data
    rows = np.tile(X, (20, 1))
    one, *others = (RandomForestClassifier(25, random_state=3, n_jobs=n, oob_score=True).fit(X, y) for n in (1, 3, -1))
    for other in others:
        assert np.array_equal(one.predict_proba(rows), other.predict_proba(rows))
        assert one.oob_score_ == other.oob_score_
    reseeded = RandomForestClassifier(25, random_state=4).fit(X, y)
    assert not np.array_equal(one.predict_proba(X), reseeded.predict_proba(X))


def test_a_forest_is_the_mean_of_its_trees(data):
    X, y = data
    forest = RandomForestClassifier(7, max_depth=3, random_state=0).fit(X, y)
    trees = forest.estimators_
    np.testing.assert_allclose(forest.predict_proba(X), np.mean([tree.predict_proba(X) for tree in trees], axis=0))
    np.testing.assert_allclose(forest.feature_importances_, np.mean([t.feature_importances_ for t in trees], axis=0))


def test_without_chance_it_is_one_tree(data):
    X, y = data
    forest = RandomForestClassifier(2, bootstrap=False, max_features=None, max_depth=4).fit(X, y)
    assert np.array_equal(forest.predict_proba(X), DecisionTreeClassifier(max_depth=4).fit(X, y).predict_proba(X))


def test_drawn_rows_count_as_weights():
    """Weights of 1 take the general search, which must read the draws the same way."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4_000, 5)).round(2)
    y = X[:, 0] + rng.normal(size=len(X)) > 0
    forest = RandomForestClassifier(6, min_samples_leaf=3, random_state=0)
    assert np.array_equal(forest.fit(X, y).predict_proba(X), forest.fit(X, y, np.ones(len(X))).predict_proba(X))


@pytest.mark.parametrize(("max_samples", "draws"), [(None, 600), (0.5, 300), (50, 50)])
def test_rows_are_drawn_with_replacement(data, max_samples, draws):
    trees = RandomForestClassifier(40, max_samples=max_samples, random_state=0).fit(*data).estimators_
    assert {tree.tree_.weighted_n_node_samples[0] for tree in trees} == {draws}
    distinct = np.mean([tree.tree_.n_node_samples[0] for tree in trees])
    assert distinct == pytest.approx(600 * (1 - np.exp(-draws / 600)), rel=0.02)


def test_every_input_gets_its_turn(data):
    trees = RandomForestClassifier(600, max_features=1, max_depth=1, random_state=0).fit(*data).estimators_
    assert np.bincount([tree.tree_.feature[0] for tree in trees], minlength=6).min() > 70


def test_constant_inputs_do_not_end_the_search():
    X = np.zeros((50, 9))
    X[:, 4] = np.arange(50)
    assert RandomForestClassifier(5, max_features=1, bootstrap=False).fit(X, X[:, 4] > 20).score(X, X[:, 4] > 20) == 1


def test_out_of_bag_score_is_honest(data):
    X, y = data
    forest = RandomForestClassifier(oob_score=True, random_state=0)
    theirs = ensemble.RandomForestClassifier(oob_score=True, random_state=0).fit(X, y)
    assert forest.fit(X, y).oob_score_ == pytest.approx(theirs.oob_score_, abs=0.03)
    noise = np.random.default_rng(0).permutation(y)
    assert forest.fit(X, noise).score(X, noise) == 1
    assert forest.oob_score_ == pytest.approx(0.5, abs=0.07)


def test_a_row_that_every_tree_drew_has_no_out_of_bag_vote(data):
    forest = RandomForestClassifier(1, oob_score=True, random_state=0).fit(*data)
    assert np.isnan(forest.oob_decision_function_[:, 0]).sum() == forest.estimators_[0].tree_.n_node_samples[0]


@pytest.mark.parametrize(
    "options",
    [{"n_estimators": 0}, {"n_jobs": 0}, {"max_samples": 601}, {"oob_score": True, "bootstrap": False}],
    ids=str,
)
def test_bad_parameters_are_named(data, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        RandomForestClassifier(**options).fit(*data)
