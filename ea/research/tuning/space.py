"""The settings that are tried."""

from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from ea.settings import Settings
from ea.settings.presets import PRESETS
from ea.settings.schema import merged
from ea.settings.values import interval
from mt5bridge.timeframes import DAY

Changes = dict[str, Any]  # nested as in a settings file

_RULES_PER_MODEL = 5
_SCHEDULE = ("train_bars", "min_train_bars", "calibration_bars", "retrain_every")
_INTERVALS = ("4h", "1d", "1w", "1mo", "3mo", "12mo")


class Family(NamedTuple):
    """Trials that differ only in trade settings, and so share their forecasts."""

    model: Changes
    rules: list[Changes]

    def trials(self) -> list[Changes]:
        return [self.model | rule for rule in self.rules]


def families(present: Settings, period: int, bars: int, trials: int, seed: int) -> list[Family]:
    """The first trial is the present settings. With the same seed, a longer search begins as a shorter one does."""
    draw = _Draw(present, period, bars, seed)
    drawn = []
    for model, done in zip(draw.models(), range(0, trials, _RULES_PER_MODEL), strict=False):
        if present.defines("model") and "model" in model:  # the user's estimator has its own shape
            model = model | {"model": {key: value for key, value in model["model"].items() if key in _SCHEDULE}}
        rules = draw.rules(model.get("model", {}).get("kind", present.model.kind))
        drawn.append(Family(model, list(islice(rules, min(_RULES_PER_MODEL, trials - done)))))
    return drawn


class _Draw:
    def __init__(self, present: Settings, period: int, bars: int, seed: int) -> None:
        self._random = np.random.default_rng(seed)
        self._period, self._bars = period, bars
        # So that every model is ready about as early as the present one, however long its window.
        self._least = present.model.least_train_bars

    def models(self) -> Iterator[Changes]:
        yield {}
        yield merged(PRESETS["robust"], {"model": {"min_train_bars": self._least, "retrain_every": self._every(500)}})
        while True:
            yield {"features": self._features(), "model": self._model()}

    def rules(self, kind: str) -> Iterator[Changes]:
        """Trade settings, without repeats. The present ones come first, then those that just follow the signal."""
        # A forest's probabilities stay near a half, and a single tree's do not.
        confidences = (0.5, 0.5, 0.505, 0.51, 0.52, 0.53) if kind == "forest" else (0.5, 0.5, 0.52, 0.54, 0.56, 0.6)
        seen: list[Changes] = [
            {"on_opposite": "reverse", "min_confidence": 0.5, "stop_loss_atr": 5, "take_profit_atr": 5}
        ]
        yield from ({}, {"trade": seen[0]})
        while True:
            rule = {
                "on_opposite": self._pick("hold", "reverse", "reverse"),
                "min_confidence": self._pick(*confidences),
                "stop_loss_atr": self._pick(1, 2, 3, 5, 8),
                "take_profit_atr": self._pick(1, 2, 3, 5, 8),
            }
            if rule not in seen:
                seen.append(rule)
                yield {"trade": rule}

    def _features(self) -> Changes:
        k, d, slowing = self._pick((5, 3, 3), (3, 2, 1), (14, 3, 3))
        return {
            "rsi_period": self._pick(2, 3, 5, 9, 14),
            "stochastic": {"k": k, "d": d, "slowing": slowing},
            "candles": self._pick([], [1], [1, 3], [1, 2, 12, 24]),
            **self._pick(*({"lags": a, "changes": b} for a, b in (([], []), ([], []), ([1], []), ([], [1])))),
        }

    def _model(self) -> Changes:
        kind = self._pick(*["forest"] * 5, *["tree"] * 4, "id3", "c45", "verb")
        window = self._pick(1000, 2000, 5000, *([10_000, 20_000] if kind in ("forest", "tree") else []))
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
