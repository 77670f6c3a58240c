"""Decision trees, random forests and the ensembles around them, with scikit-learn's interface."""

from importlib.metadata import version

# The estimators extend these two classes, so `isinstance` checks keep working after a change of
# imports. They are abstract and scikit-learn's own, and so are not in `__all__`.
from sklearn.ensemble import BaseEnsemble as BaseEnsemble
from sklearn.tree import BaseDecisionTree as BaseDecisionTree

from . import export as export
from . import inspection as inspection
from . import model_selection as model_selection
from . import plot as plot
from ._auto import AutoEnsembleClassifier, AutoEnsembleRegressor
from ._bagging import BaggingClassifier, BaggingRegressor
from ._boosting import (
    AdaBoostClassifier,
    AdaBoostRegressor,
    GradientBoostingClassifier,
    GradientBoostingRegressor,
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
)

# These two cannot be fitted, so they are not among the estimators in `__all__`.
from ._convert import ConvertedClassifier as ConvertedClassifier
from ._convert import ConvertedRegressor as ConvertedRegressor
from ._convert import from_lightgbm, from_sklearn, from_xgboost
from ._extra_tree import ExtraTreeClassifier, ExtraTreeRegressor
from ._forest import (
    BalancedRandomForestClassifier,
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestQuantileRegressor,
    RandomForestRegressor,
    RandomSurvivalForest,
    RandomTreesEmbedding,
)
from ._isolation import IsolationForest
from ._merge import merge
from ._serialization import load
from ._stacking import StackingClassifier, StackingRegressor
from ._tree import DecisionTreeClassifier, DecisionTreeRegressor
from ._voting import VotingClassifier, VotingRegressor
from .export._sklearn_style import export_graphviz, export_text, plot_tree

__version__ = version("rustforest")
__all__ = [
    "AdaBoostClassifier",
    "AdaBoostRegressor",
    "AutoEnsembleClassifier",
    "AutoEnsembleRegressor",
    "BaggingClassifier",
    "BaggingRegressor",
    "BalancedRandomForestClassifier",
    "DecisionTreeClassifier",
    "DecisionTreeRegressor",
    "ExtraTreeClassifier",
    "ExtraTreeRegressor",
    "ExtraTreesClassifier",
    "ExtraTreesRegressor",
    "GradientBoostingClassifier",
    "GradientBoostingRegressor",
    "HistGradientBoostingClassifier",
    "HistGradientBoostingRegressor",
    "IsolationForest",
    "RandomForestClassifier",
    "RandomForestQuantileRegressor",
    "RandomForestRegressor",
    "RandomSurvivalForest",
    "RandomTreesEmbedding",
    "StackingClassifier",
    "StackingRegressor",
    "VotingClassifier",
    "VotingRegressor",
    "export_graphviz",
    "export_text",
    "from_lightgbm",
    "from_sklearn",
    "from_xgboost",
    "load",
    "merge",
    "plot_tree",
]
