"""Decision trees and forests with scikit-learn's interface."""

from model import export, metrics
from model.base import NotFittedError
from model.cart import DecisionTreeClassifier, DecisionTreeRegressor
from model.forest import RandomForestClassifier
from model.quinlan import C45Classifier, ID3Classifier
from model.verbs import VerbTreeClassifier
from model.walk import walk_forward

__all__ = [
    "C45Classifier",
    "DecisionTreeClassifier",
    "DecisionTreeRegressor",
    "ID3Classifier",
    "NotFittedError",
    "RandomForestClassifier",
    "VerbTreeClassifier",
    "export",
    "metrics",
    "walk_forward",
]
