"""AutoEnsemble: a blend of boosted models and a forest that needs no tuning."""

from .estimators import AutoEnsembleClassifier, AutoEnsembleRegressor

__all__ = ["AutoEnsembleClassifier", "AutoEnsembleRegressor"]
