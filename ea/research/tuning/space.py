"""The settings that are tried."""

from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from ea.settings import Settings
from ea.settings.learning import LabelSettings
from ea.settings.presets import PRESETS
from ea.settings.schema import merged
from ea.settings.values import interval
from mt5bridge.timeframes import DAY

Changes = dict[str, Any]  # nested as in a settings file

_RULES_PER_MODEL = 5
_SCHEDULE = ("train_bars", "min_train_bars", "calibration_bars", "retrain_every")
_FOLLOW: Changes = {"on_opposite": "reverse", "min_confidence": 0.5, "stop_loss_atr": 5, "take_profit_atr": 5}
_INTERVALS = ("4h", "1d", "1w", "1mo", "3mo", "12mo")


class Family(NamedTuple):
    """Trials that differ only in trade settings, and so share their forecasts."""

    model: Changes
    rules: list[Changes]

    def trials(self) -> list[Changes]:
        return [merged(self.model, rule) for rule in self.rules]


def families(present: Settings, period: int, bars: int, trials: int, seed: int) -> list[Family]:
    """The first trial is the present settings. With the same seed, a longer search begins as a shorter one does."""
    draw = _Draw(present, period, bars, seed)
    drawn = []
    for model, done in zip(draw.models(), range(0, trials, _RULES_PER_MODEL), strict=False):
        if present.defines("model") and "model" in model:  # the user's estimator has its own shape
            model = model | {"model": {key: value for key, value in model["model"].items() if key in _SCHEDULE}}
        if present.defines("label"):  # which looks as far ahead as the user says
            model = {key: value for key, value in model.items() if key != "label"}
        rules = draw.rules(present.changed(model).label)
        drawn.append(Family(model, list(islice(rules, min(_RULES_PER_MODEL, trials - done)))))
    return drawn


class _Draw:
    def __init__(self, present: Settings, period: int, bars: int, seed: int) -> None:
        self._random = np.random.default_rng(seed)
        self._period, self._bars = period, bars
        # So that every model is ready about as early as the present one, however long its window.
        self._least = present.model.least_train_bars
        self._shortest = 2 * present.label.bars  # the window that its label needs
        self._candles = [] if present.features.oscillators else list(present.features.candles)  # may be its only inputs

    def models(self) -> Iterator[Changes]:
        """The present one, the presets', and then by turns one like the article's and one that learns gains."""
        yield {}
        for preset in PRESETS.values():
            yield merged(preset, {"model": {"min_train_bars": self._least, "retrain_every": self._every(500)}})
        while True:
            yield {"features": self._features(), "model": self._model()}
            yield self._gain_model()

    def rules(self, label: LabelSettings) -> Iterator[Changes]:
        """Trade settings, without repeats. The model's own come first."""
        yield {}
        seen = [] if label.kind != "direction" else [_FOLLOW]
        yield from ({"trade": rule} for rule in seen)
        while True:
            rule = self._signal_rule() if label.kind == "direction" else self._gain_rule(label)
            if rule not in seen:
                seen.append(rule)
                yield {"trade": rule}

    def _signal_rule(self) -> Changes:
        return {
            "on_opposite": self._pick("hold", "reverse", "reverse"),
            "min_confidence": self._pick(0.5, 0.5, 0.505, 0.51, 0.52, 0.53),
            "stop_loss_atr": self._pick(1, 2, 3, 5, 8),
            "take_profit_atr": self._pick(1, 2, 3, 5, 8),
        }

    def _gain_rule(self, label: LabelSettings) -> Changes:
        rule = {
            "min_gain": self._pick(0.5, 0.75, 1, 1.5, 2),
            "max_bars": label.bars * self._pick(1, 1, 2),
            "on_max_bars": self._pick("close", "hold", "hold"),
        }
        if label.kind == "barrier":  # its levels are what the model has learned
            return rule
        return rule | {"stop_loss_atr": self._pick(3, 6), "trailing_atr": self._pick(None, None, None, 2)}

    def _gain_model(self) -> Changes:
        """A variation on the selective preset."""
        kind, window = self._pick("move", "move", "move", "barrier"), self._pick(5000, 10_000, 30_000)
        ahead = self._pick(*(bars for bars in (1, 1, 2, 4, 8, 24) if 20 * bars <= min(self._least, window)))
        stop, target = (self._pick(1, 2, 3),) * 2 if kind == "barrier" else (6, 0)
        return {
            "features": {
                "oscillators": self._pick(False, False, True),
                "candles": self._pick([], [1], [1, 12]),
                "calendar": self._pick([], ["hour"], ["hour"], ["hour", "weekday"]),
                "returns": self._pick([24], [1, 4, 24], [1, 8, 48]),
                "ranges": self._pick([], [], [1, 24]),
            },
            "label": {"kind": kind, "bars": ahead},
            "model": {
                "kind": "forest",
                "trees": 16,
                "max_depth": self._pick(2, 3, 4),
                "min_samples_leaf": self._pick(0.015, 0.025, 0.05),
                "input_share": 0.6,
                "train_bars": window,
                "min_train_bars": min(self._least, window),
                "calibration_bars": window,
                "retrain_every": self._every(500),
            },
            "trade": {"stop_loss_atr": stop, "take_profit_atr": target},
        }

    def _features(self) -> Changes:
        k, d, slowing = self._pick((5, 3, 3), (3, 2, 1), (14, 3, 3))
        return {
            "rsi_period": self._pick(2, 3, 5, 9, 14),
            "stochastic": {"k": k, "d": d, "slowing": slowing},
            "candles": self._pick([], [1], [1, 3], [1, 2, 12, 24]) or self._candles,
            **self._pick(*({"lags": a, "changes": b} for a, b in (([], []), ([], []), ([1], []), ([], [1])))),
        }

    def _model(self) -> Changes:
        kind = self._pick(*["forest"] * 5, *["tree"] * 4, "id3", "c45", "verb")
        window = self._pick(1000, 2000, 5000, *([10_000, 20_000] if kind in ("forest", "tree") else []))
        window = max(window, self._shortest)
        rows = min(window, self._bars // 3)  # a typical window, where history is too short to fill it
        return {
            "kind": kind,
            "max_depth": self._pick(1, 2, 2, 3, 4),
            "min_samples_leaf": max(1, rows // self._pick(10, 20, 50)),
            **({"trees": 50} if kind == "forest" else {}),
            "train_bars": window,
            "min_train_bars": min(self._least, window),
            "retrain_every": self._every(self._pick(120, 500) if kind == "tree" else 500),
        }

    def _every(self, bars: int) -> str:
        """The retraining interval nearest to this many bars, so that a trial costs alike on any timeframe."""

        def distance(every: str) -> float:
            seconds, months = interval(every)
            return abs(np.log((seconds + months * 30 * DAY) / (bars * self._period)))

        return min(_INTERVALS, key=distance)

    def _pick(self, *options: Any) -> Any:
        return options[self._random.integers(len(options))]


def dotted(changes: Changes, prefix: str = "") -> list[tuple[str, Any]]:
    """Each change under its full name, such as model.kind."""
    pairs: list[tuple[str, Any]] = []
    for key, value in changes.items():
        pairs += dotted(value, f"{prefix}{key}.") if isinstance(value, dict) else [(prefix + key, value)]
    return pairs
