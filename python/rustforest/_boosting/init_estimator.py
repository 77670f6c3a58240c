"""The `init` parameter of gradient boosting: the predictions that the trees correct."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import logit
from sklearn.base import clone
from sklearn.dummy import DummyClassifier, DummyRegressor

from .._fitted import FittedEnsemble, Link
from .._serialization import check_state
from .._types import Floats, Table
from .raw_predictions import convert_raw_to_probabilities

# Keeps the raw prediction of a probability of 0 or 1 finite.
_MIN_PROBABILITY = np.finfo(np.float64).eps
# The errors of an estimator and of a pipeline that do not accept `sample_weight`.
_UNSUPPORTED_WEIGHT_MESSAGES = (
    "unexpected keyword argument 'sample_weight'",
    "does not accept the sample_weight parameter",
)


@dataclass(frozen=True, eq=False)
class FittedBoosting(FittedEnsemble):
    """The trees of gradient boosting, and the initial predictions that are added to them."""

    #: A fitted estimator, "zero", or None if the baseline of the trees is the optimal constant.
    init: Any = None
    #: The factor from a raw prediction to `decision_function`. It is 0.5 for the exponential loss.
    decision_scale: float = 1.0

    @property
    def has_init_estimator(self) -> bool:
        return not isinstance(self.init, str | None)

    def add_init_predictions(self, raw: Floats, X: Table) -> Floats:
        """Return `raw` plus the raw predictions of the `init` estimator, if there is one."""
        return raw + predict_init(self.init, X, self.link) if self.has_init_estimator else raw

    def create_dummy_estimator(self) -> DummyClassifier | DummyRegressor:
        """Return the baseline of the trees in the form of scikit-learn's default `init_`."""
        baseline = np.array([self.trees.baseline])
        if self.classes is None:
            return DummyRegressor().fit([[0.0]], baseline[0])
        (priors,) = convert_raw_to_probabilities(baseline, self)
        class_indices = np.arange(len(priors), dtype=np.float64)
        return DummyClassifier().fit(class_indices[:, None], class_indices, sample_weight=priors)

    def validate_fields(self) -> None:
        super().validate_fields()
        method = "predict" if self.classes is None else "predict_proba"
        is_valid = (
            hasattr(self.init, method) if self.has_init_estimator else self.init in (None, "zero")
        )
        check_state(is_valid, f"_init is not an estimator with {method}")
        is_valid = self.decision_scale == 1.0 or (self.decision_scale, self.link) == (
            0.5,
            "sigmoid",
        )
        check_state(is_valid and self.link != "exp", "_decision_scale or _link matches no loss")


def fit_init(estimator: Any, X: Table, y: Floats, weights: Floats | None) -> Any:
    """Return a fitted clone of `estimator`. For a classifier, `y` holds class indices."""
    fitted = clone(estimator, safe=False)
    try:
        fitted.fit(X, y, **({} if weights is None else {"sample_weight": weights}))
    except (TypeError, ValueError) as error:
        if any(message in str(error) for message in _UNSUPPORTED_WEIGHT_MESSAGES):
            raise ValueError(
                f"The initial estimator {type(estimator).__name__} does not support sample weights."
            ) from error
        raise
    return fitted


def predict_init(estimator: Any, X: Table, link: Link) -> Floats:
    """Return the predictions of `estimator` as raw predictions, in rows by outputs."""
    if link == "identity":
        predictions = np.asarray(estimator.predict(X), dtype=np.float64)
        return predictions.reshape(len(predictions), -1)
    probabilities = np.asarray(estimator.predict_proba(X), dtype=np.float64)
    probabilities = probabilities.clip(_MIN_PROBABILITY, 1 - _MIN_PROBABILITY)
    raw: Floats
    if link == "sigmoid":
        raw = logit(probabilities[:, 1:])
    else:
        raw = np.log(probabilities)
        raw -= raw.mean(axis=1, keepdims=True)
    return raw
