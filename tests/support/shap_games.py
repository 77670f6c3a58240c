"""Small models, and the cooperative game that defines their path-dependent SHAP values."""

import itertools

import numpy as np

import rustforest as rf
from rustforest._nodes import TreeArrays

TASKS = ["regression", "multioutput regression", "binary", "multiclass", "multioutput"]


def make_data(row_count=120, has_missing=True):
    """Feature 2 has category codes, and feature 3 needs `float64` thresholds."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(row_count, 4))
    X[:, 2] = rng.integers(40, size=row_count)
    X[:, 3] = 1.7e9 + rng.integers(50, size=row_count)
    y = (
        X[:, 0] * (X[:, 1] > 0)
        + X[:, 2] % 3
        + (X[:, 3] % 50 > 20)
        + 0.2 * rng.normal(size=row_count)
    )
    if has_missing:
        X[rng.uniform(size=X.shape) < 0.15] = np.nan
    return X, y


def fit_task_forest(task, X, y, **params):
    """Return a forest of two trees, fitted on the targets that `task` derives from `y`."""
    labels = np.digitize(y, [0.5, 1, 1.5, 2.5])
    targets = {
        "regression": y,
        "multioutput regression": np.c_[y, y**2],
        "binary": y > 1.5,
        "multiclass": labels,
        "multioutput": np.c_[labels, y > 1.5],
    }[task]
    forest_class = rf.RandomForestRegressor if "regression" in task else rf.RandomForestClassifier
    return forest_class(2, random_state=0, **params).fit(X, targets)


def fit_small_forest(task, missing):
    """Return a forest of two trees, and its training rows."""
    X, y = make_data()
    # The reference lacks each node's training categories, which matter only under "skip".
    categorical_features = None if missing == "skip" else [2]
    model = fit_task_forest(
        task, X, y, min_samples_leaf=2, categorical_features=categorical_features, missing=missing
    )
    return model, X


def compute_coalition_values(model, row):
    """Return the expected prediction for each set of known features.

    A split on an unknown feature weights its children as at fit.
    """
    trees = [
        TreeArrays.from_model(model._fitted.trees, index)
        for index in range(len(model._fitted.trees))
    ]

    def compute_expectation(tree, node, coalition):
        left = tree.left[node]
        feature = tree.feature[node]
        if left < 0:
            return tree.value[node]
        value = row[feature]
        missing_left = tree.missing_left[node]
        if feature not in coalition or (np.isnan(value) and model.missing == "skip"):
            left_fraction = tree.weight[left] / tree.weight[node]
        elif np.isnan(value):
            left_fraction = float(missing_left)
        elif node in tree.categories:
            left_fraction = float((value in tree.categories[node]) != missing_left)
        else:
            left_fraction = float(value <= tree.threshold[node])
        return left_fraction * compute_expectation(tree, left, coalition) + (
            1 - left_fraction
        ) * compute_expectation(tree, left + 1, coalition)

    feature_count = len(row)
    coalitions = [
        frozenset(coalition)
        for size in range(feature_count + 1)
        for coalition in itertools.combinations(range(feature_count), size)
    ]
    return {
        coalition: np.mean([compute_expectation(tree, 0, coalition) for tree in trees], axis=0)
        for coalition in coalitions
    }
