"""The model that the settings describe, and how it does on rows that it has not seen."""

from typing import Any, NamedTuple

import numpy as np

import model as trees
from ea.settings.learning import ModelSettings
from model import metrics
from mt5bridge.errors import UserError

CLASSES = (-1, 1)
CLASS_NAMES = ("down", "up")
_TRAINING_SHARE = 0.8


Model = Any


def estimator(settings: ModelSettings) -> Any:
    shape: dict[str, Any] = {
        "max_depth": settings.max_depth,
        "min_samples_split": settings.min_samples_split,
        "min_samples_leaf": settings.min_samples_leaf,
    }
    match settings.kind:
        case "tree":
            return trees.DecisionTreeClassifier(criterion=settings.criterion, **shape)
        case "forest":
            forest: dict[str, Any] = {"n_estimators": settings.trees, "random_state": settings.seed}
            return trees.RandomForestClassifier(criterion=settings.criterion, **forest, **shape)
        case "id3":
            return trees.ID3Classifier(bins=settings.bins, **shape)
        case "c45":
            return trees.C45Classifier(**shape)
        case "verb":
            return trees.VerbTreeClassifier(window=settings.verb_bars, **shape)


def fit(settings: ModelSettings, inputs: np.ndarray, labels: np.ndarray) -> Any:
    if labels.min() == labels.max():
        way = "up" if labels[0] > 0 else "down or nowhere"
        raise UserError(f"All {len(labels):,} training bars go {way}: a model needs both classes. Check the history.")
    return estimator(settings).fit(inputs, labels)


class Holdout(NamedTuple):
    """A model fitted on the older rows, and its predictions for those and for the newer ones."""

    model: Any
    training: tuple[np.ndarray, np.ndarray]  # labels, predictions
    held_out: tuple[np.ndarray, np.ndarray]

    @property
    def baseline(self) -> float:
        """The held-out accuracy of always predicting the class that was commonest in training."""
        return float(np.mean(self.held_out[0] == (1 if self.training[0].mean() > 0 else -1)))

    def __str__(self) -> str:
        score = metrics.accuracy(*self.held_out)
        return (
            f"held-out accuracy {score.value:.1%} ({score.low:.1%} to {score.high:.1%}) on {score.count:,} bars, "
            f"majority-class baseline {self.baseline:.1%}"
        )


def holdout(settings: ModelSettings, inputs: np.ndarray, labels: np.ndarray, ahead: int) -> Holdout:
    """Splits by time. The last `ahead` of the older rows are left out, because their labels reach into the newer."""
    cut = int(len(labels) * _TRAINING_SHARE)
    model = fit(settings, inputs[: cut - ahead], labels[: cut - ahead])
    predicted = model.predict(inputs)
    return Holdout(model, (labels[: cut - ahead], predicted[: cut - ahead]), (labels[cut:], predicted[cut:]))
