"""Stacking of arbitrary estimators."""

from . import stored_classes as stored_classes
from .estimators import StackingClassifier, StackingRegressor

__all__ = ["StackingClassifier", "StackingRegressor"]
