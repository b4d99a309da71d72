"""Decision trees and forests with scikit-learn's interface."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from model import export as export
    from model import metrics as metrics
    from model.base import NotFittedError as NotFittedError
    from model.cart import DecisionTreeClassifier as DecisionTreeClassifier
    from model.cart import DecisionTreeRegressor as DecisionTreeRegressor
    from model.forest import RandomForestClassifier as RandomForestClassifier
    from model.forest import RandomForestRegressor as RandomForestRegressor
    from model.quinlan import C45Classifier as C45Classifier
    from model.quinlan import ID3Classifier as ID3Classifier
    from model.verbs import VerbTreeClassifier as VerbTreeClassifier
    from model.walk import walk_forward as walk_forward

# Each name is imported on first use, so that `model.paths` can word a stored path without loading numba.
_HOMES = {
    "C45Classifier": "quinlan",
    "DecisionTreeClassifier": "cart",
    "DecisionTreeRegressor": "cart",
    "ID3Classifier": "quinlan",
    "NotFittedError": "base",
    "RandomForestClassifier": "forest",
    "RandomForestRegressor": "forest",
    "VerbTreeClassifier": "verbs",
    "export": "export",
    "metrics": "metrics",
    "walk_forward": "walk",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'model' has no attribute {name!r}")
    home = import_module(f"model.{_HOMES[name]}")
    globals()[name] = home if name == _HOMES[name] else getattr(home, name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
