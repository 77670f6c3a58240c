"""Seeded numeric data sets, and the estimator classes that the tree and forest tests share."""

import numpy as np

import rustforest as rf

TREES = [rf.DecisionTreeClassifier, rf.DecisionTreeRegressor]
FORESTS = [
    rf.RandomForestClassifier,
    rf.RandomForestRegressor,
    rf.ExtraTreesClassifier,
    rf.ExtraTreesRegressor,
]


def make_regression_data(row_count=400, feature_count=5, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(row_count, feature_count))
    return X, X[:, 0] + np.abs(X[:, 1]) * X[:, 2] + 0.1 * rng.normal(size=row_count)


def make_classification_data(row_count=400, feature_count=5, seed=0, class_count=3):
    X, y = make_regression_data(row_count, feature_count, seed)
    return X, np.digitize(y, np.quantile(y, np.arange(1, class_count) / class_count))


def make_data_for(estimator_class, *args, **kwargs):
    make_data = (
        make_classification_data
        if "Classifier" in estimator_class.__name__
        else make_regression_data
    )
    return make_data(*args, **kwargs)


def create_small_model(estimator_class, **params):
    """Return a seeded estimator, with few trees if it is a forest."""
    size_parameters = {} if estimator_class in TREES else {"n_estimators": 12}
    return estimator_class(**{"random_state": 0, **size_parameters, **params})


def predict_response(model, X):
    """Return the class probabilities of a classifier, or the predictions of a regressor."""
    return model.predict_proba(X) if hasattr(model, "predict_proba") else model.predict(X)
