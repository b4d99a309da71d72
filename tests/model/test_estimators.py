"""What holds for every kind."""

import pickle
import re
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import joblib
import numpy as np
import pandas as pd
import pytest
from numba.core.event import install_recorder
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from model import DecisionTreeClassifier, DecisionTreeRegressor, NotFittedError, RandomForestClassifier, walk_forward

ROOT = Path(__file__).parents[2]


def names_for(model):
    return [f"input {i}" for i in range(len(model.feature_importances_))]


def test_works_with_no_arguments_on_lists(classifier, data):
    X, y = data
    model = type(classifier)().fit(X.tolist(), y.tolist())
    assert model.classes_.tolist() == ["down", "up"]
    assert model.score(X.tolist(), y.tolist()) > 0.8
    assert model.feature_importances_.sum() == pytest.approx(1)
    np.testing.assert_allclose(model.predict_proba(X).sum(axis=1), 1)


def test_works_inside_scikit_learn(classifier, data):
    X, y = data
    assert is_classifier(classifier)
    assert repr(clone(classifier)) == repr(classifier)
    assert cross_val_score(make_pipeline(StandardScaler(), classifier), X, y, cv=3, scoring="roc_auc").min() > 0.75
    search = GridSearchCV(classifier, {"min_samples_split": [5_000, 2]}, cv=2).fit(X, y)
    assert search.best_params_ == {"min_samples_split": 2}
    assert np.array_equal(pickle.loads(pickle.dumps(search)).predict_proba(X), search.predict_proba(X))


def test_the_regressor_works_inside_scikit_learn(data):
    X, _ = data
    assert is_regressor(DecisionTreeRegressor())
    assert cross_val_score(make_pipeline(StandardScaler(), DecisionTreeRegressor()), X, X[:, 0], cv=3).min() > 0.9


def test_data_frames_give_names_and_must_keep_them(classifier, data):
    X, y = data
    frame = pd.DataFrame(X, columns=["a0", "a1", "alpha", "b0", "b1", "beta"])
    classifier.fit(frame, pd.Series(y))
    assert "alpha" in classifier.to_text()
    assert classifier.explain(frame.iloc[0]) == classifier.explain(frame.iloc[:1]) == classifier.explain(X[0])
    assert np.array_equal(classifier.predict(frame), classifier.predict(X))
    with pytest.raises(ValueError, match="in that order"):
        classifier.predict(frame.iloc[:, ::-1])
    assert "alpha" not in classifier.fit(X, y).to_text()


def test_one_class_one_row_and_constant_or_empty_columns(classifier, data):
    X, y = data
    assert classifier.fit(X, np.zeros(600)).predict_proba(X[:2]).tolist() == [[1], [1]]
    assert classifier.fit(X[:1], ["a"]).predict(X[:2]).tolist() == ["a", "a"]
    for filler in 0, np.nan:
        classifier.fit(np.full_like(X, filler), y)
        assert classifier.predict_proba(X)[:, 1] == pytest.approx((y == "up").mean(), abs=0.03)
        assert not classifier.feature_importances_.any()


def test_missing_values(classifier, data):
    X, y = data
    X[np.random.default_rng(0).random(X.shape) < 0.05] = np.nan
    frame = pd.DataFrame(X).astype("Float64")
    proba = classifier.fit(X, y).predict_proba(X)
    np.testing.assert_allclose(proba.sum(axis=1), 1)
    assert classifier.score(X, y) > 0.7
    assert np.array_equal(classifier.fit(frame, y).predict_proba(frame), proba)


def test_weights_pull_predictions_and_zero_drops_a_row(classifier, data):
    X, y = data
    kept = np.arange(600) % 3 > 0
    expected = classifier.fit(X[kept], y[kept]).predict_proba(X)
    np.testing.assert_allclose(classifier.fit(X, y, sample_weight=kept).predict_proba(X), expected)
    leaning = classifier.set_params(class_weight={"up": 20}).fit(X, y).predict_proba(X)
    assert leaning[:, 1].mean() > expected[:, 1].mean() + 0.03


def test_input_is_left_unchanged(classifier, data):
    X, y = data
    weights = np.linspace(1, 2, 600)
    before = X.copy(), weights.copy()
    classifier.set_params(class_weight="balanced").fit(X, y, weights).predict(X)
    assert np.array_equal(X, before[0])
    assert np.array_equal(weights, before[1])


def test_bad_input_gets_a_clear_error(classifier, data):
    X, y = data
    for use in (classifier.predict, classifier.predict_proba, classifier.explain):
        with pytest.raises(NotFittedError, match="Call fit"):
            use(X[:1])
    infinite = np.where(X > 3, np.inf, X)
    for arguments, message in [
        ((X[0], y[:1]), "table of rows and columns"),
        ((X[:0], y[:0]), "no rows"),
        ((X[:, :0], y), "no columns"),
        ((X, y[1:]), "each of the 600 rows"),
        ((infinite, y), "infinity"),
        ((X, np.where(y == "up", 1, np.nan)), "missing"),
        ((X, X[:, 0]), "DecisionTreeRegressor"),
        ((X, y, -np.ones(600)), "negative"),
        ((X, y, np.zeros(600)), "all zero"),
        ((X, y, np.full(600, 1e200)), "no larger than"),
        ((X, np.array([1, "a"] * 300, object)), "only text or only numbers"),
    ]:
        with pytest.raises(ValueError, match=message):
            classifier.fit(*arguments)
    classifier.fit(X, y)
    for rows, message in [(X[:, :3], "expecting 6 features"), (infinite, "infinity"), (X[:0], "no rows")]:
        with pytest.raises(ValueError, match=message):
            classifier.predict(rows)
    with pytest.raises(ValueError, match="class_names must hold 2"):
        classifier.to_text(class_names=["one"])


@pytest.mark.parametrize(
    "options",
    [{"max_depth": 0}, {"min_samples_split": 1}, {"min_samples_leaf": 2.5}, {"class_weight": "even"}, {"depth": 3}],
    ids=str,
)
def test_bad_parameters_are_named(classifier, data, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        classifier.set_params(**options).fit(*data)


def test_a_binary_tree_points_categories_to_the_kinds_that_take_them(weather):
    with pytest.raises(ValueError, match="C45Classifier"):
        DecisionTreeClassifier().fit(*weather)


def test_an_explanation_names_the_predicted_class_and_ends_with_counts(classifier, data):
    X, y = data
    classifier.fit(X, y)
    for row, label in zip(X[:50], classifier.predict(X[:50]), strict=True):
        words = classifier.explain(row, names_for(classifier), ["DOWN", "UP"])
        assert re.search("DOWN|UP", words)[0] == label.upper()
        assert re.search(r"input \d .*% of [\d.]+ \(DOWN [\d.]+, UP [\d.]+\)$", words)


def test_a_path_shows_the_rows_values():
    model = DecisionTreeClassifier().fit([[20, 1], [30, 1], [60, 1], [70, 1], [70, 9]], [1, 1, -1, -1, 1])
    words = model.explain([65.5, 1], ["RSI", "Stochastic"], ["down", "up"])
    assert words == "RSI 65.5 > 30 and Stochastic 1 <= 1: down, 100% of 2 (down 2, up 0)"


def test_the_picture_is_valid_and_names_stay_text(classifier, data):
    classifier.fit(*data)
    hostile = [f'<script>"{name}"&\0' for name in names_for(classifier)]
    picture = ElementTree.fromstring(classifier.to_svg(hostile, ["</svg>", "up"]))
    assert {element.tag.split("}")[1] for element in picture.iter()} == {"svg", "rect", "text", "path", "g", "title"}
    assert '<script>"input 0"&' in "".join(picture.itertext())
    shallow = classifier.to_svg(max_depth=1)
    assert "splits further" in shallow
    assert shallow.count("<g>") <= 6
    assert ("first of the forest's 8 trees" in "".join(picture.itertext())) == isinstance(
        classifier, RandomForestClassifier
    )


def test_nothing_compiles_after_the_first_fit_and_prediction(classifier, data, tmp_path):
    X, y = data
    classifier.fit(X, y).predict(X)
    joblib.dump(classifier, tmp_path / "model")
    frozen = X.copy()
    frozen.flags.writeable = False
    forms = [frozen, X.astype(np.float32), X.astype(int), np.asfortranarray(X), np.repeat(X, 2, axis=1)[:, ::2]]
    with install_recorder("numba:compiler_lock") as recorder:
        joblib.load(tmp_path / "model", mmap_mode="r").predict(X)
        for form in [*forms, pd.DataFrame(X), np.where(X > 2, np.nan, X)]:
            classifier.fit(form, y == "up").predict_proba(form[:1])
            classifier.explain(np.asarray(form)[0])
            walk_forward(classifier, form, y, np.array([(0, 99, 99, 110)], np.int32))
        classifier.fit(X, np.ones(600)).predict(X)
    assert not recorder.buffer


def test_a_forest_compiles_nothing_for_later_rows():
    code = """
import numpy as np
from numba.core.event import install_recorder
from model import RandomForestClassifier
X, y = np.arange(600.0)[:, None], np.arange(600) % 2
forest = RandomForestClassifier(2, max_depth=1).fit(X[:100], y[:100])
with install_recorder("numba:compiler_lock") as recorder:
    forest.fit(X, y).fit(np.where(X > 500, np.nan, X), y)
print(len(recorder.buffer))
"""
    # In this process, other tests have compiled everything.
    assert subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True).strip() == "0"


def test_importing_loads_no_data_science_stack():
    code = "import sys, numba; before = set(sys.modules); from model import *; print(*set(sys.modules) - before)"
    loaded = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True, check=True).stdout
    assert "model.cart" in loaded
    assert not {name.split(".")[0] for name in loaded.split()} & {"pandas", "scipy", "sklearn", "onnx"}
