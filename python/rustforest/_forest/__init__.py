"""Random forests and extra trees."""

from .balanced import BalancedRandomForestClassifier
from .embedding import RandomTreesEmbedding
from .extra_trees import ExtraTreesClassifier, ExtraTreesRegressor
from .quantile import RandomForestQuantileRegressor
from .random_forest import RandomForestClassifier, RandomForestRegressor
from .survival import RandomSurvivalForest

__all__ = [
    "BalancedRandomForestClassifier",
    "ExtraTreesClassifier",
    "ExtraTreesRegressor",
    "RandomForestClassifier",
    "RandomForestQuantileRegressor",
    "RandomForestRegressor",
    "RandomSurvivalForest",
    "RandomTreesEmbedding",
]
