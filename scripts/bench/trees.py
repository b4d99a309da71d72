"""Time the trees beside scikit-learn, LightGBM and XGBoost: python -m scripts.bench.trees [--quick]

Each side has one thread unless the job says otherwise. The times of LightGBM and XGBoost include binning the inputs.
LightGBM's single tree has its default 31 leaves at most, which is less work than ours.
"""

import argparse
import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any

import lightgbm
import numpy as np
import xgboost
from sklearn import ensemble, tree

import model
from scripts.bench.measure import Row, peak_megabytes, print_table, seconds

Data = tuple[np.ndarray, np.ndarray]

PEER = "scikit-learn"
SEED = 20_230_101
DRAWN_SHARE = 0.632  # of the rows, that a draw with replacement holds
SMALL_FOREST = {"max_depth": 4, "min_samples_leaf": 200}


def make(count: int, inputs: int, classes: int = 2, seed: int = SEED) -> Data:
    """Correlated inputs from 0 to 100 with some ties, and a noisy target; a number if `classes` is 0."""
    rng = np.random.default_rng(seed)
    causes = rng.normal(size=(count, inputs)) + 0.6 * rng.normal(size=(count, 1))
    # Both libraries then see the same values, since scikit-learn works in single precision.
    X = (50 + 50 * np.tanh(causes / 2)).astype(np.float32).astype(np.float64)
    z = 0.5 * causes[:, 0] - 0.4 * abs(causes[:, 1]) + 0.3 * causes[:, 2] * causes[:, -2] + rng.normal(size=count)
    return X, np.digitize(z, np.quantile(z, np.arange(1, classes) / classes)) if classes else z


def samples(count: int, inputs: int, classes: int = 2) -> list[Data]:
    """Several tables when they are small, since a processor learns the branches of one that it sees repeatedly."""
    return [make(count, inputs, classes, SEED + turn) for turn in range(max(1, 20_000 // count))]


def fit_seconds(fit: Callable[[np.ndarray, np.ndarray], object], tables: list[Data]) -> float:
    fit(tables[0][0][:500], tables[0][1][:500])
    return seconds(lambda: [fit(X, y) for X, y in tables]) / len(tables)


def predict_seconds(fitted: Any, X: np.ndarray, batch: int) -> float:
    batches = [X[start : start + batch] for start in range(0, min(len(X), 20 * batch), batch)]
    fitted.predict(X[:1])
    return seconds(lambda: [fitted.predict(part) for part in batches]) / len(batches)


def pair(name: str, **options: Any) -> tuple[Any, Any]:
    """Our estimator and scikit-learn's, with the same options."""
    ours, theirs = getattr(model, name), getattr(ensemble if "Forest" in name else tree, name)
    return ours(random_state=0, **options), theirs(random_state=0, **options)


def race(job: str, rivals: tuple[Any, Any], tables: list[Data]) -> Row:
    ours, theirs = (fit_seconds(estimator.fit, tables) for estimator in rivals)
    return Row(job, ours, PEER, theirs, "s")


def lightgbm_tree(depth: int) -> Callable[[np.ndarray, np.ndarray], object]:
    options = {"objective": "binary", "max_depth": depth, "min_data_in_leaf": 1, "num_threads": 1, "verbose": -1}
    return lambda X, y: lightgbm.train(options, lightgbm.Dataset(X, y), num_boost_round=1)


def two_class_fits(quick: bool) -> Iterator[Row]:
    sizes = [(1_000, 3, 6), (1_000, 20, 16), (10_000, 10, 10), (100_000, 3, 6)]
    if not quick:
        sizes += [(100_000, 20, 16), (1_000_000, 3, 6), (1_000_000, 3, 16), (1_000_000, 20, 16)]
    for count, inputs, depth in sizes:
        tables = samples(count, inputs)
        job = f"Fit a tree, {count:,} x {inputs}, depth {depth}"
        row = race(job, pair("DecisionTreeClassifier", max_depth=depth), tables)
        yield row
        yield row._replace(peer="LightGBM", theirs=fit_seconds(lightgbm_tree(depth), tables))


def other_fits(quick: bool) -> Iterator[Row]:
    for count, inputs, depth in [(1_000, 3, 6)] if quick else [(1_000, 3, 6), (200_000, 10, 16)]:
        for words, name, classes, options in [
            ("entropy", "DecisionTreeClassifier", 2, {"criterion": "entropy"}),
            ("5 classes", "DecisionTreeClassifier", 5, {}),
            ("regression", "DecisionTreeRegressor", 0, {}),
        ]:
            job = f"Fit a tree, {words}, {count:,} x {inputs}, depth {depth}"
            yield race(job, pair(name, max_depth=depth, **options), samples(count, inputs, classes))


def tied_fits(quick: bool) -> Iterator[Row]:
    """scikit-learn's best case: its sort is far quicker when an input has few values."""
    for values in [] if quick else [10, 2]:
        X, y = make(100_000, 10)
        job = f"Fit a tree, 100,000 x 10, depth 12, inputs of only {values} values"
        yield race(job, pair("DecisionTreeClassifier", max_depth=12), [(X // (100 / values), y)])


def forest_fits(quick: bool) -> Iterator[Row]:
    jobs: list[tuple[str, int, dict[str, Any]]] = [("depth 4", 10_000, SMALL_FOREST)]
    if not quick:
        jobs += [
            ("depth 4, two threads", 10_000, {**SMALL_FOREST, "n_jobs": 2}),
            ("full depth", 10_000, {}),
            ("depth 10, two threads", 100_000, {"max_depth": 10, "n_jobs": 2}),
        ]
    for words, count, options in jobs:
        job = f"Fit a forest of 100, {count:,} x 10, {words}"
        yield race(job, pair("RandomForestClassifier", **options), [make(count, 10)])


def forest_modes(
    trees: int, depth: int, leaf: int, share: float, classes: int
) -> dict[str, Callable[[np.ndarray, np.ndarray], object]]:
    """The boosting libraries as forests of our shape, with `share` of the inputs at each node."""
    light = {
        "boosting": "rf",
        "objective": "binary" if classes else "regression",
        "max_depth": depth,
        "num_leaves": 2**depth,
        "min_data_in_leaf": leaf,
        "bagging_freq": 1,
        "bagging_fraction": DRAWN_SHARE,
        "feature_fraction_bynode": share,
        "num_threads": 1,
        "verbose": -1,
    }
    extreme = {
        "num_parallel_tree": trees,
        "objective": "reg:squarederror",  # on two classes it splits as Gini does, and each row then weighs 1
        "max_depth": depth,
        "min_child_weight": leaf,
        "subsample": DRAWN_SHARE,
        "colsample_bynode": share,
        "eta": 1,
        "lambda": 0,
        "nthread": 1,
    }
    return {
        "LightGBM": lambda X, y: lightgbm.train(light, lightgbm.Dataset(X, y), trees),
        "XGBoost": lambda X, y: xgboost.train(extreme, xgboost.QuantileDMatrix(X, y, nthread=1), 1),
    }


def binned_forest_fits(quick: bool) -> Iterator[Row]:
    """Each node tries as many inputs as the advisor's forests do: their square root, or a third for regression."""
    sizes = [(20_000, 15, 200, 4, 300)] + ([] if quick else [(200_000, 20, 100, 8, 50)])
    for (count, inputs, trees, depth, leaf), classes in itertools.product(sizes, [2, 0]):
        tables, tried = [make(count, inputs, classes)], math.isqrt(inputs) if classes else inputs // 3
        kind = model.RandomForestClassifier if classes else model.RandomForestRegressor
        ours = kind(trees, max_depth=depth, min_samples_leaf=leaf, max_features=tried, random_state=0)
        peers = forest_modes(trees, depth, leaf, tried / inputs, classes)
        theirs, peer = min((fit_seconds(fit, tables), name) for name, fit in peers.items())
        words = "forest" if classes else "regression forest"
        job = f"Fit a {words} of {trees}, {count:,} x {inputs}, depth {depth}, leaves of {leaf}"
        yield Row(job, fit_seconds(ours.fit, tables), peer, theirs, "s")


def refits(quick: bool) -> Iterator[Row]:
    count = 250 if quick else 1_250
    X, y = make(1_000 + 24 * count, 3)
    windows = np.array([(stop - 1_000, stop, stop, stop + 24) for stop in range(1_000, len(X), 24)])
    ours, theirs = pair("DecisionTreeClassifier", max_depth=6, min_samples_split=3)
    model.walk_forward(ours, X, y, windows[:1])
    yield Row(
        f"Refit on 1,000 rows every 24 and predict, {count:,} times",
        seconds(lambda: model.walk_forward(ours, X, y, windows)),
        PEER,
        seconds(lambda: [theirs.fit(X[a:b], y[a:b]).predict_proba(X[c:d]) for a, b, c, d in windows]),
        "s",
    )


def predictions(quick: bool) -> Iterator[Row]:
    jobs = [("a tree of depth 6", 3, pair("DecisionTreeClassifier", max_depth=6))]
    if not quick:
        jobs += [
            ("a tree of depth 16", 20, pair("DecisionTreeClassifier", max_depth=16)),
            ("a forest of 100, depth 4", 10, pair("RandomForestClassifier", **SMALL_FOREST)),
        ]
    for words, inputs, rivals in jobs:
        X, y = make(100_000, inputs)
        fitted = [estimator.fit(X[:20_000], y[:20_000]) for estimator in rivals]
        for batch, size in (len(X), f"{len(X):,} rows"), (1, "one row"):
            ours, theirs = (predict_seconds(estimator, X, batch) for estimator in fitted)
            yield Row(f"Predict {size} with {words}", ours, PEER, theirs, "s")


def kinds() -> Iterator[tuple[Any, int, int]]:
    """Each public class, with the columns and classes of its table."""
    yield model.DecisionTreeClassifier(max_depth=16), 3, 2
    yield model.DecisionTreeRegressor(max_depth=16), 3, 0
    yield model.RandomForestClassifier(20, max_depth=4, min_samples_leaf=200, random_state=0), 10, 2
    yield model.ID3Classifier(bins=3, max_depth=6), 3, 2
    yield model.C45Classifier(max_depth=6), 3, 2
    yield model.VerbTreeClassifier(), 9, 2


def without_peers(quick: bool) -> Iterator[Row]:
    for (estimator, inputs, classes), count in itertools.product(kinds(), [1_000] if quick else [1_000, 1_000_000]):
        if not isinstance(estimator, model.ID3Classifier | model.C45Classifier | model.VerbTreeClassifier):
            continue
        tables = samples(count, inputs, classes)
        name, size = type(estimator).__name__, f"{count:,} x {inputs}"
        yield Row(f"Fit {name}, {size}", fit_seconds(estimator.fit, tables), "", math.nan, "s")
        batch, words = (1, "one row") if count == 1_000 else (count, f"{count:,} rows")
        yield Row(f"Predict {words} with {name}", predict_seconds(estimator, tables[0][0], batch), "", math.nan, "s")


def memory(quick: bool) -> Iterator[Row]:
    def peak(estimator: Any, X: np.ndarray, y: np.ndarray) -> Row:
        estimator.fit(X[:500], y[:500])
        job = f"Peak memory of fitting {type(estimator).__name__}, {len(X):,} x {X.shape[1]}"
        return Row(job, peak_megabytes(lambda: estimator.fit(X, y)), "the input", X.nbytes / 1e6, "MB")

    for (estimator, inputs, classes), count in itertools.product(kinds(), [100_000] if quick else [100_000, 1_000_000]):
        yield peak(estimator, *make(count, inputs, classes))


def rows(quick: bool) -> Iterator[Row]:
    fits = two_class_fits, other_fits, tied_fits, forest_fits, binned_forest_fits, refits
    for section in *fits, predictions, without_peers, memory:
        yield from section(quick)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="small inputs only")
    print_table(rows(parser.parse_args().quick))
