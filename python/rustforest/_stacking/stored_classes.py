"""Registers the scikit-learn estimators that a stack fits by default, for model files."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.preprocessing import LabelEncoder

from .._serialization import check_state, register_estimator


def _validate_label_encoder(encoder: Any) -> None:
    check_state(encoder.classes_.ndim == 1, "a LabelEncoder's classes_ is not one-dimensional")


def _validate_linear_model(model: Any) -> None:
    coefficients = model.coef_
    intercepts = np.asarray(model.intercept_)
    output_count = coefficients.size // model.n_features_in_
    check_state(
        coefficients.dtype.kind == intercepts.dtype.kind == "f"
        and coefficients.ndim in (1, 2)
        and coefficients.shape[-1] == model.n_features_in_
        and intercepts.size in (1, output_count),
        "a linear model's coef_, intercept_ and n_features_in_ do not match",
    )
    if is_classifier(model):
        is_valid = coefficients.ndim == 2 and model.classes_.shape == (max(output_count, 2),)
        check_state(is_valid, "a linear model's coef_ and classes_ do not match")


register_estimator("sklearn.LabelEncoder", _validate_label_encoder)(LabelEncoder)
register_estimator("sklearn.LogisticRegression", _validate_linear_model)(LogisticRegression)
register_estimator("sklearn.RidgeCV", _validate_linear_model)(RidgeCV)
