"""Converts the fitted models of scikit-learn, LightGBM and XGBoost."""

from .estimators import ConvertedClassifier, ConvertedRegressor
from .lightgbm_models import from_lightgbm
from .sklearn_models import from_sklearn
from .xgboost_models import from_xgboost

__all__ = [
    "ConvertedClassifier",
    "ConvertedRegressor",
    "from_lightgbm",
    "from_sklearn",
    "from_xgboost",
]
