"""The exported models answer as Python does, and what cannot be exported is refused."""

import re

import numpy as np
import pytest

from mt5bridge.errors import UserError
from tests.export.compiled import called, exported
from tests.markets import ea, ea_json, walk

ROWS = 100_000
MODELS = [{"kind": "tree", "max_depth": 12, "train_bars": 1000}, {"kind": "forest", "trees": 20, "train_bars": 1000}]


def probes(model):
    """Random rows in which most values lie on a threshold, or one bit to either side of it."""
    random = np.random.default_rng(0)
    rows = random.uniform(0, 100, (ROWS, model.n_features_in_)).round(6)
    trees = [each.tree_ for each in getattr(model, "estimators_", [model])]
    for column in range(model.n_features_in_):
        thresholds = np.concatenate([tree.threshold[tree.feature == column] for tree in trees])
        near = np.concatenate([thresholds, np.nextafter(thresholds, np.inf), np.nextafter(thresholds, -np.inf)])
        rows[:, column] = np.where(random.random(ROWS) < 0.7, random.choice(near, ROWS), rows[:, column])
    return rows


@pytest.mark.parametrize("model", MODELS)
def test_the_mql5_function_gives_pythons_probabilities(model, tmp_path):
    export = exported(walk(1200), model=model)
    rows = probes(export.training.model.estimator)
    expected = export.training.model.estimator.predict_proba(rows)[:, 1]
    assert len(np.unique(expected)) > 3
    assert np.array_equal(called(tmp_path, export.mql5(), "ProbabilityUp", rows), expected)


@pytest.mark.parametrize("features", [{}, {"changes": [1], "lags": [2]}])
@pytest.mark.parametrize("model", MODELS)
def test_onnx_gives_pythons_probabilities(model, features):
    runtime = pytest.importorskip("onnxruntime")
    pytest.importorskip("onnx")
    export = exported(walk(1200), model=model, features=features, trade={"on_opposite": "reverse"})
    rows, session = probes(export.training.model.estimator), runtime.InferenceSession(export.onnx())
    assert np.array_equal(
        session.run(["probabilities"], {"X": rows})[0], export.training.model.estimator.predict_proba(rows)
    )
    assert session.get_modelmeta().custom_metadata_map["inputs"].split(",") == export.training.model.names


def test_inputs_are_rounded_as_in_training_even_at_a_half(tmp_path):
    values = np.r_[np.random.default_rng(0).uniform(0, 100, 20_000), 100 * np.arange(513) / 512]
    assert np.array_equal(called(tmp_path, exported().mql5(), "Rounded", values[:, None]), values.round(6))


@pytest.mark.parametrize(
    ("section", "key", "value"),
    [
        *(("model", "kind", kind) for kind in ("id3", "c45", "verb")),
        ("model", "require_edge", True),
        ("features", "indicators", ["willr"]),
        ("features", "candles", [1]),
        ("features", "lags", [1]),
        ("features", "changes", [1]),
        ("trade", "lots", "1%"),
        ("trade", "on_opposite", "reverse"),
        ("trade", "hours", "08:00-17:00"),
        ("trade", "stops_after_fill", True),
        *(("trade", key, 2) for key in ("break_even_points", "trailing_points")),
        *(("risk", key, 5) for key in ("daily_loss_percent", "max_drawdown_percent")),
    ],
)
def test_what_the_advisor_would_not_follow_is_refused_by_name(section, key, value):
    with pytest.raises(UserError, match=rf"{section}\.{key}"):
        exported(**{section: {key: value}}).mql5()


@pytest.mark.parametrize("name", ['E"); Alert("x', "a\\\n#import", "*/ {{ 1 }} é1", "金\U0001f600"])
def test_a_symbols_name_stays_text(name):
    export, plain = exported(symbol=name), exported().mql5().splitlines()
    (line,) = [line for line, usual in zip(export.mql5().splitlines(), plain, strict=True) if line != usual]
    units = re.fullmatch(r'#define TRAINED_SYMBOL "((?:\\x[0-9a-f]{4})+)"', line)[1]
    assert bytes.fromhex(units.replace("\\x", "")).decode("utf-16-be") == name
    assert export.mql5().isascii() and re.fullmatch(r"\w+\.mq5", export.file_name, re.ASCII)


def test_the_command_names_the_file_and_keeps_an_edited_one(tmp_path):
    arguments = "export", "--bars", "demo", "--to", "2024-06-05"
    facts = ea_json(*arguments, cwd=tmp_path)
    assert (facts["mql5"], facts["onnx"]) == ("TreeAdvisor_EURUSD_H1_20240604.mq5", None)
    source = (tmp_path / facts["mql5"]).read_text(encoding="ascii")
    assert "in-sample" in source and "MetaEditor has not compiled" in source and facts["unseen_from"][:16] in source
    (tmp_path / facts["mql5"]).write_text("edited", encoding="ascii")
    assert "left as it is" in ea(*arguments, cwd=tmp_path, ok=False).stderr
    assert (tmp_path / facts["mql5"]).read_text(encoding="ascii") == "edited"


def test_without_the_onnx_extra_the_cure_is_named_and_nothing_is_written(tmp_path):
    (hiding := tmp_path / "hiding").mkdir()
    (hiding / "onnx.py").write_text("raise ImportError", encoding="utf-8")
    done = ea(
        "export",
        "--bars",
        "demo",
        "--mql5",
        "a.mq5",
        "--onnx",
        "a.onnx",
        cwd=tmp_path,
        ok=False,
        PYTHONPATH=str(hiding),
    )
    assert 'pip install ".[onnx]"' in done.stderr
    assert not list(tmp_path.glob("a.*"))
