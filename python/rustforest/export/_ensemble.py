"""A fitted model as other runtimes evaluate it: a sum or a mean of leaf values."""

from collections.abc import Iterator
from typing import Any

from .._base import TreeModel
from .._ensemble.additivity import find_non_additive_reason
from .._fitted import FittedEnsemble
from .._nodes import TreeArrays
from .._voting import VotingEnsemble, list_averaged_models
from ._additive_tree import get_additive_tree
from ._weighted_mean import combine_ensembles

_ALTERNATIVE = "Serve it with save and rustforest.load."


def get_fitted_ensemble(estimator: Any) -> FittedEnsemble:
    """Return the fitted state of `estimator`, which must be a tree model or a mean of them."""
    if isinstance(estimator, VotingEnsemble):
        members = [
            (get_exportable_ensemble(member), weight)
            for member, weight in list_averaged_models(estimator, "An export")
        ]
        return combine_ensembles(members, getattr(estimator, "classes_", None))
    if not isinstance(estimator, TreeModel):
        raise TypeError(
            "Only rustforest's trees, forests and boosted trees can be exported, but got a "
            f"{type(estimator).__name__}. rustforest.from_sklearn, from_lightgbm and from_xgboost "
            "convert those of other libraries."
        )
    return estimator._get_fitted()


def get_exportable_ensemble(estimator: Any) -> FittedEnsemble:
    """Return the fitted state of `estimator`, or raise if other runtimes cannot evaluate it."""
    fitted = get_fitted_ensemble(estimator)
    if reason := find_non_additive_reason(fitted, _ALTERNATIVE):
        raise ValueError(f"This {type(estimator).__name__} cannot be exported: {reason}")
    if fitted.uses_training_targets:
        raise ValueError(
            f"{type(estimator).__name__} cannot be exported: its prediction is not a sum or a "
            f"mean of leaf values. {_ALTERNATIVE}"
        )
    is_mean_regressor = fitted.aggregation == "mean" and fitted.classes is None
    if is_mean_regressor and not type(estimator).predict.__module__.startswith("rustforest."):
        raise ValueError(
            f"{type(estimator).__name__} cannot be exported: it overrides predict, so its "
            "prediction may not be the mean of its trees."
        )
    if fitted.trees.splits_missing_fractionally:
        raise ValueError(
            'A model with missing="skip" cannot be exported: a row can reach both children of '
            'a split, which the format cannot express. Fit it with missing="learn".'
        )
    if fitted.aggregation == "sum" and fitted.class_counts == [1]:
        raise ValueError("A boosted model of a single class has nothing to export.")
    return fitted


def iter_additive_trees(fitted: FittedEnsemble) -> Iterator[tuple[TreeArrays, int]]:
    """Yield each tree, and the index of the first model output that its leaf values add to."""
    trees_per_iteration = len(fitted.trees.baseline or [0])
    for tree_index in range(len(fitted.trees)):
        yield get_additive_tree(fitted, tree_index), tree_index % trees_per_iteration
