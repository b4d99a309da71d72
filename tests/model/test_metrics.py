import json

import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn import metrics as peer

from model import metrics


@pytest.mark.parametrize("labels", [None, ["c", "a", "b", "d"], ["b", "z"]], ids=str)
@pytest.mark.parametrize("seed", range(4))
def test_matrix_and_report_equal_scikit_learn(seed, labels):
    rng = np.random.default_rng(seed)
    true, called = rng.choice(list("abc"), 60), rng.choice(list("bcd"), 60)
    assert np.array_equal(
        metrics.confusion_matrix(true, called, labels), peer.confusion_matrix(true, called, labels=labels)
    )
    report = metrics.class_report(true, called, labels)
    for average, ours in (None, report.classes), ("macro", [report.macro]), ("weighted", [report.weighted]):
        theirs = peer.precision_recall_fscore_support(true, called, labels=labels, average=average, zero_division=0)
        np.testing.assert_allclose([(s.precision, s.recall, s.f1) for s in ours], np.column_stack(theirs[:3]))
    for label, scores in zip(report.labels, report.classes, strict=True):
        assert scores.specificity == pytest.approx(peer.recall_score(true != label, called != label))
        assert scores.support == (true == label).sum()
    assert report.accuracy == pytest.approx(peer.accuracy_score(true, called))


def test_report_as_text_and_plain_values():
    report = metrics.class_report([-1, -1, 1, 1], [-1, 1, 1, 1])
    assert report.to_text(["down", "up"]).splitlines()[2].split() == ["up", "0.667", "1.000", "0.500", "0.800", "2"]
    plain = json.loads(json.dumps(report.to_dict(["down", "up"])))
    assert plain["classes"]["down"]["recall"] == 0.5
    assert plain["accuracy"] == 0.75


@pytest.mark.parametrize(("right", "count"), [(0, 5), (5, 5), (101, 200), (1, 1), (5_100, 10_000)])
def test_accuracy_has_wilsons_interval(right, count):
    interval = binomtest(right, count).proportion_ci(method="wilson")
    result = metrics.accuracy(np.arange(count) < right, np.ones(count, bool))
    assert result == pytest.approx((right / count, interval.low, interval.high, count))


def test_log_loss_equals_scikit_learn():
    rng = np.random.default_rng(0)
    true, proba = rng.choice([-1, 1, 5], 50), rng.dirichlet([1, 1, 1], 50)
    proba[:6] = [1, 0, 0]
    assert metrics.log_loss(true, proba) == pytest.approx(peer.log_loss(true, proba))
    assert metrics.log_loss(true, proba[:, ::-1], [5, 1, -1]) == pytest.approx(peer.log_loss(true, proba))
    assert metrics.log_loss(true > 0, proba[:, 0]) == pytest.approx(peer.log_loss(true > 0, proba[:, 0]))
    assert metrics.log_loss([1], [[1, 0]], [0, 1], eps=0.01) == pytest.approx(-np.log(0.01))


@pytest.mark.parametrize(
    ("score", "arguments", "message"),
    [
        (metrics.accuracy, ([], []), "no rows"),
        (metrics.accuracy, ([1, 2], [1]), "2 rows"),
        (metrics.accuracy, (["1"], [1]), "same labels"),
        (metrics.confusion_matrix, ([1], [1], [1, 1]), "all different"),
        (metrics.log_loss, ([1, 1], [[0.5, 0.5]] * 2), "pass labels"),
        (metrics.log_loss, ([0, 1], [0.5, np.nan]), "from 0 to 1"),
        (metrics.log_loss, ([0, 2], [0.5, 0.5], [0, 1]), "not among"),
    ],
)
def test_bad_input_is_refused(score, arguments, message):
    with pytest.raises(ValueError, match=message):
        score(*arguments)
