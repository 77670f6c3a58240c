"""Gives rustforest's trees and forests the fitted state of scikit-learn's."""

import copy
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from .. import _sklearn_compat as compat
from .._fitted import FittedEnsemble, FittedIsolationForest
from .._nodes import import_trees
from .._tree import DecisionTree
from .sklearn_trees import copy_attributes, read_member, read_schema


def copy_forest(model: Any, converted: Any) -> None:
    """Copy a fitted decision tree, random forest or extra trees."""
    members = getattr(model, "estimators_", [model])
    trees = import_trees([read_member(member, converted.criterion) for member in members])
    schema = read_schema(model, compat.get_categories(model))
    classes = None
    if is_classifier(model):
        classes = copy.deepcopy(model.classes_ if model.n_outputs_ > 1 else [model.classes_])
    class_counts = classes and [len(labels) for labels in classes]
    if trees.n_features != schema.feature_count or trees.class_counts != class_counts:
        raise ValueError("The trees in estimators_ do not have the forest's features and classes.")
    attributes = copy_attributes(
        model, "max_features_", "oob_score_", "oob_decision_function_", "oob_prediction_"
    )
    if not isinstance(converted, DecisionTree):
        # scikit-learn uses another random number generator, so its samples cannot be redrawn.
        attributes |= {"_bootstrap": None, "_row_count": None, "_next_tree_index": len(trees)}
        attributes |= {"estimator_": converted.estimator, "n_estimators_": len(trees)}
    converted._set_fitted_state(
        FittedEnsemble(trees, schema, classes), _float32_lossy_features=[], **attributes
    )


def copy_isolation_forest(model: Any, converted: Any) -> None:
    """Copy a fitted isolation forest. Each converted tree reads all features."""
    feature_count = int(model.n_features_in_)
    (expected_path_length,) = compat.compute_average_path_lengths([model.max_samples_]).tolist()
    trees = []
    for member, features in zip(model.estimators_, model.estimators_features_, strict=True):
        nodes = read_member(member, "squared_error")
        if len(features) < feature_count:
            nodes = replace(nodes, feature=features[nodes.feature.clip(0)].astype(np.int64))
        depths = member.tree_.compute_node_depths() - 1
        path_lengths = depths + compat.compute_average_path_lengths(nodes.row_count)
        if expected_path_length == 0:
            # With max_samples=1, scikit-learn defines the ratio of the two lengths as 1.
            path_lengths[:] = 1
        nodes = replace(
            nodes,
            n_features=feature_count,
            value=path_lengths[:, None],
            impurity=np.zeros(len(depths)),
        )
        trees.append(nodes)
    fitted = FittedIsolationForest(
        import_trees(trees),
        read_schema(model, compat.get_categories(model)),
        expected_path_length=expected_path_length or 1.0,
    )
    converted._set_fitted_state(
        fitted,
        max_samples_=int(model.max_samples_),
        offset_=float(model.offset_),
        _bootstrap=None,
        _row_count=None,
        _with_replacement=bool(model.bootstrap),
        _subset_sizes=[feature_count] * len(trees),
    )
