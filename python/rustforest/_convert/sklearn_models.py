"""Conversion of fitted scikit-learn models to the rustforest estimators of the same names."""

import copy
from collections.abc import Callable
from typing import Any

from sklearn.utils.validation import check_is_fitted

from .. import _boosting, _extra_tree, _forest, _isolation, _tree
from .._base import TreeModel
from .sklearn_boosting import copy_adaboost, copy_gradient_boosting, copy_hist_gradient_boosting
from .sklearn_forests import copy_forest, copy_isolation_forest
from .sklearn_trees import copy_parameters

# For each class, the function that copies a fitted state to it. A subclass precedes its base class.
_STATE_COPIERS: dict[type[TreeModel], Callable[[Any, Any], None]] = {
    _extra_tree.ExtraTreeClassifier: copy_forest,
    _extra_tree.ExtraTreeRegressor: copy_forest,
    _tree.DecisionTreeClassifier: copy_forest,
    _tree.DecisionTreeRegressor: copy_forest,
    _forest.RandomForestClassifier: copy_forest,
    _forest.RandomForestRegressor: copy_forest,
    _forest.ExtraTreesClassifier: copy_forest,
    _forest.ExtraTreesRegressor: copy_forest,
    _isolation.IsolationForest: copy_isolation_forest,
    _boosting.AdaBoostClassifier: copy_adaboost,
    _boosting.AdaBoostRegressor: copy_adaboost,
    _boosting.GradientBoostingClassifier: copy_gradient_boosting,
    _boosting.GradientBoostingRegressor: copy_gradient_boosting,
    _boosting.HistGradientBoostingClassifier: copy_hist_gradient_boosting,
    _boosting.HistGradientBoostingRegressor: copy_hist_gradient_boosting,
}
_PREDICTION_METHODS = ("predict", "predict_proba", "decision_function", "score_samples")


def from_sklearn(model: Any) -> Any:
    """Convert a fitted scikit-learn tree model, to predict, explain, save and export it.

    Parameters
    ----------
    model : estimator
        A decision tree, an extra tree, a random forest, extra trees, gradient boosting, histogram
        gradient boosting, AdaBoost of decision trees, or an isolation forest.

    Returns
    -------
    estimator
        The rustforest equivalent, with the same parameters, features, categories and predictions.

    Examples
    --------
    >>> from sklearn.ensemble import RandomForestRegressor
    >>> from rustforest import from_sklearn
    >>> original = RandomForestRegressor(bootstrap=False).fit([[1], [2]], [10, 20])
    >>> from_sklearn(original).predict([[1.2]]).tolist()
    [10.0]
    """
    if isinstance(model, TreeModel):
        check_is_fitted(model)
        return copy.copy(model)
    converted = _create_unfitted_estimator(model)
    check_is_fitted(model)
    _STATE_COPIERS[type(converted)](model, converted)
    return converted


def _create_unfitted_estimator(model: Any) -> TreeModel:
    target_class = _find_target_class(type(model))
    if target_class is None:
        raise TypeError(
            "from_sklearn converts scikit-learn's decision trees, forests and boosted trees, but "
            f"got a {type(model).__module__}.{type(model).__qualname__}. For a pipeline or a "
            "search, pass the fitted estimator that it contains."
        )
    parameters = copy_parameters(model, target_class)
    if (member := parameters.get("estimator")) is not None:
        member_class = _find_target_class(type(member))
        if member_class is None or not issubclass(member_class, _tree.DecisionTree):
            raise TypeError(
                f"from_sklearn converts AdaBoost only if it boosts scikit-learn's decision trees, "
                f"but its estimator is a {type(member).__module__}.{type(member).__qualname__}."
            )
        parameters["estimator"] = _create_unfitted_estimator(member)
    return target_class(**parameters)


def _find_target_class(model_class: type) -> type[TreeModel] | None:
    for target_class in _STATE_COPIERS:
        source_class = next(
            base
            for base in target_class.__mro__[1:]
            if base.__name__ == target_class.__name__ and base.__module__.startswith("sklearn.")
        )
        # The trees do not reproduce a subclass that overrides a prediction method.
        if issubclass(model_class, source_class) and all(
            getattr(model_class, name, None) is getattr(source_class, name, None)
            for name in _PREDICTION_METHODS
        ):
            return target_class
    return None
