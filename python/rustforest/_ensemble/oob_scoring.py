"""Applying scikit-learn's scorers and metrics to out-of-bag predictions."""

import inspect
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, is_classifier
from sklearn.metrics import accuracy_score, get_scorer, get_scorer_names, make_scorer, r2_score
from sklearn.utils import ClassifierTags, RegressorTags

from .. import _sklearn_compat as compat
from .._input import Targets, to_structured_array
from .._predictions import select_labels, split_by_output, squeeze_single_output
from .._sklearn_compat import available_if
from .._types import Array, Floats
from .concordance import compute_concordance

#: The parameter constraint of `oob_score`.
OOB_SCORE_CONSTRAINT = ["boolean", callable, set(get_scorer_names())]
# The names that scikit-learn's metrics give their second parameter if it takes probabilities.
_PROBABILITY_PARAMETERS = {"y_score", "y_proba", "y_prob"}


class OobPredictor(BaseEstimator):
    """The estimator that a scorer gets. It takes indices of training rows as `X`.

    `predictions` has a row for each training row. `classes` is None for a regressor.
    """

    def __init__(self, predictions: Floats, classes: list[Array] | None) -> None:
        self.predictions = predictions
        self.classes = classes

    @property
    def classes_(self) -> Any:
        if self.classes is None:
            raise AttributeError("A regressor has no classes_.")
        return self.classes if len(self.classes) > 1 else self.classes[0]

    def predict(self, X: Array) -> Array:
        if self.classes is None:
            return squeeze_single_output(self.predictions[X])
        return select_labels(self.predictions[X], self.classes_)

    @available_if(is_classifier)
    def predict_proba(self, X: Array) -> Any:
        return split_by_output(self.predictions[X], self.classes_)

    def score(self, X: Array, y: Array, sample_weight: Floats | None = None) -> float:
        metric = r2_score if self.classes is None else accuracy_score
        return float(metric(y, self.predict(X), sample_weight=sample_weight))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        if self.classes is None:
            tags.estimator_type = "regressor"
            tags.regressor_tags = RegressorTags()
        else:
            tags.estimator_type = "classifier"
            tags.classifier_tags = ClassifierTags()
        return tags


class OobRiskPredictor(OobPredictor):
    """An `OobPredictor` for the risk scores of a survival forest."""

    def score(self, X: Array, y: Array, sample_weight: Floats | None = None) -> float:
        return compute_concordance(y, self.predict(X), sample_weight)


def build_scorer_arguments(
    targets: Targets, predictions: Floats, row_indices: Array, *, use_labels: bool
) -> tuple[OobPredictor, Array, Array]:
    """Return a scorer's `estimator`, `X` and `y`.

    Unless `use_labels` is true, each class is represented by its index in `classes_`.
    """
    if targets.is_survival:
        y_true = to_structured_array(targets.values[row_indices])
        return OobRiskPredictor(predictions, None), row_indices, y_true
    if targets.classes is None:
        y_true = squeeze_single_output(targets.values[row_indices])
        return OobPredictor(predictions, None), row_indices, y_true
    classes = [labels if use_labels else np.arange(len(labels)) for labels in targets.classes]
    codes = targets.values[row_indices].astype(np.intp).T
    y_true = np.stack([labels[row] for labels, row in zip(classes, codes, strict=True)], axis=1)
    if len(classes) == 1:
        # Probability metrics reject a column for a class whose rows all have zero weight.
        is_used = np.bincount(codes[0], minlength=len(classes[0])) > 0
        if not is_used.all():
            is_used |= predictions[row_indices].any(axis=0)
            if is_used.sum() >= 2:
                predictions = predictions[:, is_used]
                classes = [classes[0][is_used]]
    return OobPredictor(predictions, classes), row_indices, squeeze_single_output(y_true)


def compute_oob_score(
    oob_score: Any, targets: Targets, predictions: Floats, mask: Array, weights: Floats | None
) -> float:
    """Return the score that the `oob_score` parameter selects, for the rows in `mask`."""
    scorer = _resolve_scorer(oob_score, targets)
    use_labels = _needs_labels(oob_score, scorer, targets.classes)
    arguments = build_scorer_arguments(
        targets, predictions, np.flatnonzero(mask), use_labels=use_labels
    )
    if weights is not None and check_sample_weight_support(scorer, "oob_score"):
        return float(scorer(*arguments, sample_weight=weights[mask]))
    return float(scorer(*arguments))


def is_custom_score(oob_score: Any) -> bool:
    """Return whether `oob_score` names its own scorer or metric."""
    return isinstance(oob_score, str) or callable(oob_score)


def get_score_name(ensemble: Any) -> str:
    """Return the name of an ensemble's out-of-bag metric."""
    oob_score = ensemble.oob_score
    if isinstance(oob_score, str):
        return oob_score
    if callable(oob_score):
        # A `functools.partial` holds its metric in `func`.
        return getattr(getattr(oob_score, "func", oob_score), "__name__", "score")
    if hasattr(ensemble, "predict_survival_function"):
        return "concordance"
    return "accuracy" if is_classifier(ensemble) else "R²"


def check_sample_weight_support(scorer: Callable[..., Any], description: str) -> bool:
    """Return whether `scorer` accepts `sample_weight`, and warn if it does not."""
    parameters = inspect.signature(compat.get_score_function(scorer)).parameters.values()
    if any(
        parameter.name == "sample_weight" or parameter.kind is parameter.VAR_KEYWORD
        for parameter in parameters
    ):
        return True
    warnings.warn(f"{description} takes no sample_weight, so it is unweighted.", stacklevel=2)
    return False


def _resolve_scorer(oob_score: Any, targets: Targets) -> Any:
    classify = targets.classes is not None
    if not is_custom_score(oob_score):
        if targets.is_survival:
            return make_scorer(compute_concordance)
        return make_scorer(accuracy_score if classify else r2_score)
    if isinstance(oob_score, str) or compat.is_scorer(oob_score):
        scorer = get_scorer(oob_score)
        if not classify and "predict" not in compat.get_response_methods(scorer):
            raise ValueError(
                f"oob_score={oob_score!r} needs class probabilities, which a regressor lacks."
            )
        return scorer
    prediction_parameter = list(inspect.signature(oob_score).parameters)[1:2]
    if classify and _PROBABILITY_PARAMETERS.intersection(prediction_parameter):
        return make_scorer(oob_score, response_method="predict_proba")
    return make_scorer(oob_score)


def _needs_labels(oob_score: Any, scorer: Any, classes: list[Array] | None) -> bool:
    """Return whether the scorer gets the original labels instead of indices into `classes_`."""
    # With several outputs, scikit-learn's metrics accept only 0 and 1.
    if classes is None or len(classes) > 1 or not is_custom_score(oob_score):
        return False
    if compat.is_scorer(oob_score):
        return True
    labels = classes[0].tolist()
    parameters = inspect.signature(compat.get_score_function(scorer)).parameters
    defaults = {
        name: parameter.default
        for name, parameter in parameters.items()
        if parameter.default is not parameter.empty
    }
    if (selected_labels := defaults.get("labels")) is not None:
        return all(label in labels for label in selected_labels)
    if (positive_label := defaults.get("pos_label")) is not None:
        return positive_label in labels
    # scikit-learn's forests pass indices to a metric.
    return isinstance(oob_score, str)
