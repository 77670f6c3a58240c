"""Gives rustforest's boosted estimators the fitted state of scikit-learn's."""

import copy
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from .. import _core
from .. import _sklearn_compat as compat
from .._boosting.init_estimator import FittedBoosting
from .._fitted import FittedEnsemble, Link
from .._nodes import import_trees
from .._params import draw_seed
from .._types import Array
from .sklearn_trees import copy_attributes, read_member, read_schema


def _copy_classes(model: Any) -> list[Array] | None:
    return [model.classes_.copy()] if is_classifier(model) else None


def _select_link(model: Any, output_count: int) -> Link:
    if is_classifier(model):
        return "softmax" if output_count > 1 else "sigmoid"
    return "exp" if model.loss in ("poisson", "gamma") else "identity"


def _check_no_categorical_members(model: Any) -> None:
    if any(map(compat.get_categories, np.ravel(np.array(model.estimators_, dtype=object)))):
        raise ValueError(
            f"The trees of this {type(model).__name__} have categorical features, which each tree "
            "encodes by itself. That is not supported."
        )


def copy_gradient_boosting(model: Any, converted: Any) -> None:
    """Copy a fitted `GradientBoostingClassifier` or `GradientBoostingRegressor`."""
    _check_no_categorical_members(model)
    output_count = model.estimators_.shape[1]
    # scikit-learn's raw prediction under the exponential loss is half the log odds.
    decision_scale = 0.5 if model.loss == "exponential" else 1.0
    trees = []
    for member in model.estimators_.ravel():
        nodes = read_member(member, "squared_error")
        values = nodes.value * (model.learning_rate / decision_scale)
        # The line search changed the leaf values, so they do not determine the impurities.
        trees.append(replace(nodes, value=values, stores_internal_nodes=True))
    baseline = np.zeros(output_count)
    if model.init is None:
        baseline = compat.get_boosting_baseline(model) / decision_scale
    fitted = FittedBoosting(
        _core.build_additive_model(import_trees(trees), baseline.tolist()),
        read_schema(model, {}),
        _copy_classes(model),
        _select_link(model, output_count),
        init=None if model.init is None else copy.deepcopy(model.init_),
        decision_scale=decision_scale,
    )
    round_count = len(model.estimators_)
    converted._set_fitted_state(
        fitted,
        n_estimators_=round_count,
        n_trees_per_iteration_=output_count,
        _float32_lossy_features=[],
        _seed=draw_seed(copy.deepcopy(model.random_state)),
        _stage_params=[(round_count, converted._get_tree_params())],
        **copy_attributes(
            model, "max_features_", "train_score_", "oob_scores_", "oob_improvement_"
        ),
    )


def copy_hist_gradient_boosting(model: Any, converted: Any) -> None:
    """Copy a fitted `HistGradientBoostingClassifier` or `HistGradientBoostingRegressor`."""
    if not isinstance(model.loss, str):
        raise ValueError(f"The model has the custom loss {model.loss!r}, which is not supported.")
    source = compat.read_hist_boosting(model)
    trees = import_trees(source.trees)
    fitted = FittedEnsemble(
        _core.build_additive_model(trees, source.baseline),
        read_schema(model, source.categories),
        _copy_classes(model),
        _select_link(model, len(source.baseline)),
    )
    converted._set_fitted_state(
        fitted,
        n_trees_per_iteration_=len(source.baseline),
        do_early_stopping_=bool(model.do_early_stopping_),
        _seed=draw_seed(copy.deepcopy(model.random_state)),
        _discarded_iteration_count=0,
        **copy_attributes(model, "train_score_", "validation_score_"),
    )


def copy_adaboost(model: Any, converted: Any) -> None:
    """Copy a fitted AdaBoost model. `converted.estimator` must be None or a rustforest tree."""
    _check_no_categorical_members(model)
    template = copy.deepcopy(converted.estimator or converted._default_tree)
    trees = import_trees([read_member(member, template.criterion) for member in model.estimators_])
    fitted = FittedEnsemble(trees, read_schema(model, {}), _copy_classes(model))
    if is_classifier(model):
        weights = model.estimator_weights_[: len(trees)].tolist()
        thread_count = converted._resolve_thread_count(sum(trees.node_counts))
        weighted_trees = _core.build_adaboost_model(trees, weights, thread_count)
        link = _select_link(model, weighted_trees.output_count)
        fitted = replace(fitted, trees=weighted_trees, link=link)
    converted._set_fitted_state(
        fitted,
        estimator_=template,
        _member_trees=trees,
        _float32_lossy_features=[],
        **copy_attributes(model, "estimator_weights_", "estimator_errors_"),
    )
