"""Gradient boosting with exact splits (Friedman 2001, 2002)."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import sklearn.ensemble

from .. import _sklearn_compat as compat
from .._attributes import ClassifierAttributes, GradientBoostingAttributes
from .._docs import add_docstring_sections
from .._params import CATEGORICAL_FEATURES, HANDLE_UNKNOWN
from .._predictions import squeeze_single_output
from .._serialization import register_estimator
from .._types import (
    BoostingClassificationLoss,
    BoostingCriterion,
    BoostingInit,
    BoostingRegressionLoss,
    CategoricalFeatures,
    FloatLike,
    Floats,
    HandleUnknown,
    IntLike,
    MaxFeatures,
    Seed,
    TableLike,
)
from .classifier_mixins import StagedLogitClassifierMixin
from .exact_base import GradientBoosting

_PER_ROUND = "ndarray of shape (n_rounds,)"
_DESCRIPTIONS = {
    "learning_rate": ("float", "The shrinkage factor applied to every leaf value."),
    "n_estimators": (
        "int",
        "The maximum number of rounds. Each adds one tree, or one per class for three or more.",
    ),
    "subsample": ("float", "The fraction of the rows that each round draws without replacement."),
    "criterion": ('"deprecated"', "It has no effect. Splits minimize the squared error."),
    "init": (
        'estimator, "zero" or None',
        "The source of the initial predictions. None is the constant that minimizes the loss. An "
        "estimator is cloned, and receives `X` as it was passed.",
    ),
    "verbose": ("int", "1 prints the loss and the remaining time of some rounds, and 2 of all."),
    "validation_fraction": ("float", "The fraction of the rows held out for early stopping."),
    "n_iter_no_change": (
        "int or None",
        "The number of rounds without improvement of the validation loss that ends the fit. The "
        "model keeps the rounds up to the best loss. None disables early stopping.",
    ),
    "tol": (
        "float",
        "The smallest decrease of the validation loss that counts as an improvement. For a "
        "regressor it is a fraction of the decrease since the initial loss, so it has no unit.",
    ),
    "n_estimators_": ("int", "The number of rounds that the model keeps."),
    "n_trees_per_iteration_": ("int", "The number of trees in a round."),
    "estimators_": (
        "ndarray of shape (n_rounds, n_trees_per_round)",
        "The trees, read-only. Each adds its prediction times `learning_rate`.",
    ),
    "init_": ('estimator or "zero"', "The source of the initial predictions."),
    "train_score_": (_PER_ROUND, "The loss after each round, on the rows that it was fitted to."),
    "oob_scores_": (_PER_ROUND, "The loss on the other rows, if `subsample` is below 1."),
    "oob_score_": ("float", "The last entry of `oob_scores_`."),
    "oob_improvement_": (_PER_ROUND, "The decrease of `oob_scores_` in each round."),
}
_ATTRIBUTES = [
    *(name for name in _DESCRIPTIONS if name.endswith("_")),
    "feature_importances_",
    "max_features_",
]


@register_estimator("GradientBoostingClassifier")
@add_docstring_sections(
    "classes_",
    "n_classes_",
    *_ATTRIBUTES,
    **_DESCRIPTIONS,
    loss=(
        '{"log_loss", "exponential"}',
        'The loss function. "exponential" is that of AdaBoost, and needs two classes.',
    ),
)
class GradientBoostingClassifier(
    GradientBoosting,
    StagedLogitClassifierMixin,
    GradientBoostingAttributes,
    ClassifierAttributes,
    sklearn.ensemble.GradientBoostingClassifier,
):
    """Gradient boosting for classification, with exact splits.

    Each round adds small trees that correct the errors of the preceding ones.

    Examples
    --------
    >>> from rustforest import GradientBoostingClassifier
    >>> model = GradientBoostingClassifier().fit([["red", 1.0], ["blue", None]], ["stop", "go"])
    >>> model.predict([["red", 1.0]]).tolist()
    ['stop']
    """

    if TYPE_CHECKING:

        def predict_log_proba(self, X: TableLike) -> Floats: ...

    _parameter_constraints = compat.extend_constraints(
        sklearn.ensemble.GradientBoostingClassifier,
        loss=[BoostingClassificationLoss],
        categorical_features=CATEGORICAL_FEATURES,
        handle_unknown=HANDLE_UNKNOWN,
    )

    def __init__(
        self,
        *,
        loss: BoostingClassificationLoss = "log_loss",
        learning_rate: FloatLike = 0.1,
        n_estimators: IntLike = 100,
        subsample: FloatLike = 1.0,
        criterion: BoostingCriterion = "deprecated",
        min_samples_split: FloatLike = 2,
        min_samples_leaf: FloatLike = 1,
        min_weight_fraction_leaf: FloatLike = 0.0,
        max_depth: IntLike | None = 3,
        min_impurity_decrease: FloatLike = 0.0,
        init: BoostingInit = None,
        random_state: Seed = None,
        max_features: MaxFeatures = None,
        verbose: int = 0,
        max_leaf_nodes: IntLike | None = None,
        warm_start: bool = False,
        validation_fraction: FloatLike = 0.1,
        n_iter_no_change: IntLike | None = None,
        tol: FloatLike = 1e-4,
        ccp_alpha: FloatLike = 0.0,
        categorical_features: CategoricalFeatures = "from_dtype",
        handle_unknown: HandleUnknown = "missing",
    ) -> None:
        self._store_params(locals())

    def decision_function(self, X: TableLike) -> Floats:
        """Return a raw prediction per class, or for two classes only that of the second."""
        return squeeze_single_output(self._raw_predict(X))

    def staged_decision_function(self, X: TableLike) -> Iterator[Floats]:
        """Yield raw predictions of shape (n_samples, n_trees_per_round) after each round."""
        return self._staged_raw_predict(X)

    def apply(self, X: TableLike) -> Floats:
        """Return leaf indices of shape (n_samples, n_rounds, n_trees_per_round)."""
        return self._apply_trees(X)


@register_estimator("GradientBoostingRegressor")
@add_docstring_sections(
    *_ATTRIBUTES,
    **_DESCRIPTIONS,
    loss=(
        '{"squared_error", "absolute_error", "huber", "quantile"}',
        'The loss function. "huber" is quadratic for small errors, and linear for large ones.',
    ),
    alpha=(
        "float",
        'The quantile that "quantile" predicts, or that of the errors at which "huber" is linear.',
    ),
)
class GradientBoostingRegressor(
    GradientBoosting, GradientBoostingAttributes, sklearn.ensemble.GradientBoostingRegressor
):
    """Gradient boosting for regression, with exact splits.

    Each round adds a small tree that corrects the errors of the preceding ones.

    Examples
    --------
    >>> from rustforest import GradientBoostingRegressor
    >>> model = GradientBoostingRegressor().fit([["small"], ["large"]], [1.0, 8.0])
    >>> model.predict([["large"]]).round(2).tolist()
    [8.0]
    """

    _parameter_constraints = compat.extend_constraints(
        sklearn.ensemble.GradientBoostingRegressor,
        loss=[BoostingRegressionLoss],
        categorical_features=CATEGORICAL_FEATURES,
        handle_unknown=HANDLE_UNKNOWN,
    )

    def __init__(
        self,
        *,
        loss: BoostingRegressionLoss = "squared_error",
        learning_rate: FloatLike = 0.1,
        n_estimators: IntLike = 100,
        subsample: FloatLike = 1.0,
        criterion: BoostingCriterion = "deprecated",
        min_samples_split: FloatLike = 2,
        min_samples_leaf: FloatLike = 1,
        min_weight_fraction_leaf: FloatLike = 0.0,
        max_depth: IntLike | None = 3,
        min_impurity_decrease: FloatLike = 0.0,
        init: BoostingInit = None,
        random_state: Seed = None,
        max_features: MaxFeatures = None,
        alpha: FloatLike = 0.9,
        verbose: int = 0,
        max_leaf_nodes: IntLike | None = None,
        warm_start: bool = False,
        validation_fraction: FloatLike = 0.1,
        n_iter_no_change: IntLike | None = None,
        tol: FloatLike = 1e-4,
        ccp_alpha: FloatLike = 0.0,
        categorical_features: CategoricalFeatures = "from_dtype",
        handle_unknown: HandleUnknown = "missing",
    ) -> None:
        self._store_params(locals())

    def predict(self, X: TableLike) -> Floats:
        """Return the prediction for each row of `X`."""
        return self._predict_raw(self._get_fitted(), X)[:, 0]

    def staged_predict(self, X: TableLike) -> Iterator[Floats]:
        """Yield the result of `predict` after each round."""
        for raw in self._iterate_stages(self._get_fitted(), X):
            yield raw[:, 0]

    def apply(self, X: TableLike) -> Floats:
        """Return leaf indices of shape (n_samples, n_estimators_)."""
        return self._apply_trees(X)[:, :, 0]
