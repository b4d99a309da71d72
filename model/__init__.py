"""Decision trees and forests with scikit-learn's interface."""

from model import metrics
from model.base import NotFittedError
from model.cart import DecisionTreeClassifier, DecisionTreeRegressor
from model.walk import walk_forward

__all__ = ["DecisionTreeClassifier", "DecisionTreeRegressor", "NotFittedError", "metrics", "walk_forward"]
