"""Gradient boosting on histograms (Friedman 2001, Ke et al. 2017)."""

from collections.abc import Iterator
from numbers import Integral
from typing import TYPE_CHECKING, Any

import sklearn.ensemble

from .. import _sklearn_compat as compat
from .._attributes import ClassifierAttributes, HistGradientBoostingAttributes
from .._docs import SHARED_DESCRIPTIONS, add_docstring_sections
from .._params import HANDLE_UNKNOWN
from .._serialization import register_estimator
from .._types import (
    Auto,
    CategoricalFeatures,
    ClassWeight,
    FloatLike,
    Floats,
    HandleUnknown,
    HistClassificationLoss,
    HistRegressionLoss,
    Integers,
    InteractionConstraints,
    IntLike,
    LossFunction,
    MonotonicConstraints,
    Scoring,
    Seed,
    TableLike,
)
from .classifier_mixins import StagedLogitClassifierMixin
from .hist_base import HistGradientBoosting
from .raw_predictions import convert_raw_to_targets
from .stored_loss import CUSTOM_LOSS

_DESCRIPTIONS = {
    "learning_rate": ("float", "The shrinkage factor applied to every leaf value."),
    "max_iter": (
        "int",
        "The maximum number of rounds. Each adds one tree, or one per class for three or more.",
    ),
    "min_samples_leaf": (
        'int or "auto"',
        'The minimum number of rows in a leaf. "auto" is 20, or less with fewer than 60 rows.',
    ),
    "l2_regularization": ("float", "The L2 penalty on the leaf values."),
    "max_features": ("float", "The fraction of the features that each split considers."),
    "subsample": ("float", "The fraction of the rows that each tree draws without replacement."),
    "max_bins": (
        "int",
        "The maximum number of bins for a numeric feature, from 2 to 255. Missing values have an "
        "additional bin, and a categorical feature may have any number of categories.",
    ),
    "monotonic_cst": (
        "array-like of {-1, 0, 1}, dict or None",
        SHARED_DESCRIPTIONS["monotonic_cst"][1]
        + " A dict gives the signs of some features by name.",
    ),
    "interaction_cst": (
        '{"pairwise", "no_interactions"}, list of sets of indices, or None',
        "The groups of features that may interact on one path. Unlisted features form a group.",
    ),
    "early_stopping": (
        '"auto" or bool',
        'Whether to stop when the score plateaus. "auto" does above 10,000 rows, or with `X_val`.',
    ),
    "scoring": (
        "str, callable or None",
        'The early stopping metric: "loss", a scorer or its name, or for None accuracy or R².',
    ),
    "validation_fraction": (
        "int, float or None",
        "The number or fraction of rows held out for early stopping. None scores training rows.",
    ),
    "n_iter_no_change": ("int", "The number of rounds without improvement that ends the fit."),
    "tol": (
        "float",
        "The smallest increase of the score that counts as an improvement. For a regressor it is a "
        "fraction of the increase since the initial score, so it has no unit.",
    ),
    "verbose": (
        "int",
        "1 shows a progress bar, and 2 prints a line for each round. Both include the training "
        "loss and the validation loss.",
    ),
    "feature_importances_": (
        "ndarray of shape (n_features,)",
        "Each feature's fraction of the total gain of its splits.",
    ),
    "best_iteration_": (
        "int",
        "The number of rounds that the model keeps: under early stopping those up to the best "
        "score, and otherwise `n_iter_`.",
    ),
    "n_iter_": ("int", "The number of rounds that were run."),
    "n_trees_per_iteration_": ("int", "The number of trees in a round."),
    "do_early_stopping_": ("bool", "Whether early stopping was enabled."),
    "train_score_": (
        "ndarray of shape (n_iter_ + 1,)",
        "The score of the training rows before each round and after the last. Empty without early "
        "stopping.",
    ),
    "validation_score_": ("ndarray of shape (n_iter_ + 1,)", "The same, for the validation set."),
}
_ATTRIBUTES = [name for name in _DESCRIPTIONS if name.endswith("_")]
_CALLABLE_LOSS = "A callable `(y_true, raw_prediction)` returns `(gradient, hessian)`"
_SHARED_CONSTRAINTS: dict[str, list[Any]] = {
    "min_samples_leaf": [..., Auto],
    "subsample": [compat.make_real_constraint(0, 1, closed="right")],
    "handle_unknown": HANDLE_UNKNOWN,
    "n_jobs": [Integral, None],
}


@register_estimator("HistGradientBoostingClassifier")
@add_docstring_sections(
    "classes_",
    *_ATTRIBUTES,
    **_DESCRIPTIONS,
    loss=(
        '"log_loss" or callable',
        f"The loss function. {_CALLABLE_LOSS}, for class indices in `y_true`.",
    ),
    class_weight=(
        'dict, "balanced" or None',
        'A weight for each class. "balanced" gives all classes the same total weight.',
    ),
)
class HistGradientBoostingClassifier(
    HistGradientBoosting,
    StagedLogitClassifierMixin,
    HistGradientBoostingAttributes,
    ClassifierAttributes,
    sklearn.ensemble.HistGradientBoostingClassifier,
):
    """Gradient boosting for classification.

    Each round adds small trees that correct the errors of the preceding ones.

    Examples
    --------
    >>> from rustforest import HistGradientBoostingClassifier
    >>> X, y = [["red", 1.0], ["blue", None]] * 20, ["stop", "go"] * 20
    >>> HistGradientBoostingClassifier().fit(X, y).predict([["red", 1.0]]).tolist()
    ['stop']
    """

    if TYPE_CHECKING:
        class_weight: Any

        def decision_function(self, X: TableLike) -> Floats: ...
        def staged_decision_function(self, X: TableLike) -> Iterator[Floats]: ...

    _parameter_constraints = compat.extend_constraints(
        sklearn.ensemble.HistGradientBoostingClassifier,
        loss=[HistClassificationLoss, {CUSTOM_LOSS}, callable],
        **_SHARED_CONSTRAINTS,
    )

    def __init__(
        self,
        loss: HistClassificationLoss | LossFunction = "log_loss",
        *,
        learning_rate: FloatLike = 0.1,
        max_iter: IntLike = 100,
        max_leaf_nodes: IntLike | None = 31,
        max_depth: IntLike | None = None,
        min_samples_leaf: IntLike | Auto = "auto",
        l2_regularization: FloatLike = 0.0,
        max_features: FloatLike = 1.0,
        subsample: FloatLike = 1.0,
        max_bins: IntLike = 255,
        categorical_features: CategoricalFeatures = "from_dtype",
        handle_unknown: HandleUnknown = "missing",
        monotonic_cst: MonotonicConstraints = None,
        interaction_cst: InteractionConstraints = None,
        warm_start: bool = False,
        early_stopping: bool | Auto = "auto",
        scoring: Scoring = "loss",
        validation_fraction: FloatLike | None = 0.1,
        n_iter_no_change: IntLike = 10,
        tol: FloatLike = 1e-7,
        n_jobs: IntLike | None = None,
        verbose: int = 0,
        random_state: Seed = None,
        class_weight: ClassWeight = None,
    ) -> None:
        self._store_params(locals())

    def apply(self, X: TableLike) -> Integers:
        """Return leaf indices of shape (n_samples, best_iteration_, n_trees_per_iteration_)."""
        return self._apply_trees(X)


@register_estimator("HistGradientBoostingRegressor")
@add_docstring_sections(
    *_ATTRIBUTES,
    **_DESCRIPTIONS,
    loss=(
        '{"squared_error", "absolute_error", "huber", "quantile", "poisson", "gamma", "tweedie"} '
        "or callable",
        'The loss function. "poisson" is for counts, "gamma" for positive targets, and "tweedie" '
        f"for amounts with many zeros. {_CALLABLE_LOSS}, and `predict` is then raw.",
    ),
    quantile=(
        "float or None",
        'The quantile that `loss="quantile"` predicts, between 0 and 1. Under "huber", the '
        "quantile of the absolute errors above which the loss is linear, or 0.9 for None.",
    ),
    power=("float", 'The power of `loss="tweedie"`, from 1 (Poisson) to 2 (gamma).'),
)
class HistGradientBoostingRegressor(
    HistGradientBoosting,
    HistGradientBoostingAttributes,
    sklearn.ensemble.HistGradientBoostingRegressor,
):
    """Gradient boosting for regression.

    Each round adds a small tree that corrects the errors of the preceding ones.

    Examples
    --------
    >>> from rustforest import HistGradientBoostingRegressor
    >>> X, y = [["small"], ["large"]] * 20, [1.0, 8.0] * 20
    >>> HistGradientBoostingRegressor().fit(X, y).predict([["large"]]).round(2).tolist()
    [8.0]
    """

    if TYPE_CHECKING:
        quantile: Any
        power: Any

    _parameter_constraints = compat.extend_constraints(
        sklearn.ensemble.HistGradientBoostingRegressor,
        loss=[HistRegressionLoss, {CUSTOM_LOSS}, callable],
        power=[compat.make_real_constraint(1, 2, closed="both")],
        **_SHARED_CONSTRAINTS,
    )

    def __init__(
        self,
        loss: HistRegressionLoss | LossFunction = "squared_error",
        *,
        quantile: FloatLike | None = None,
        power: FloatLike = 1.5,
        learning_rate: FloatLike = 0.1,
        max_iter: IntLike = 100,
        max_leaf_nodes: IntLike | None = 31,
        max_depth: IntLike | None = None,
        min_samples_leaf: IntLike | Auto = "auto",
        l2_regularization: FloatLike = 0.0,
        max_features: FloatLike = 1.0,
        subsample: FloatLike = 1.0,
        max_bins: IntLike = 255,
        categorical_features: CategoricalFeatures = "from_dtype",
        handle_unknown: HandleUnknown = "missing",
        monotonic_cst: MonotonicConstraints = None,
        interaction_cst: InteractionConstraints = None,
        warm_start: bool = False,
        early_stopping: bool | Auto = "auto",
        scoring: Scoring = "loss",
        validation_fraction: FloatLike | None = 0.1,
        n_iter_no_change: IntLike = 10,
        tol: FloatLike = 1e-7,
        n_jobs: IntLike | None = None,
        verbose: int = 0,
        random_state: Seed = None,
    ) -> None:
        self._store_params(locals())

    def predict(self, X: TableLike) -> Floats:
        """Return the prediction for each row of `X`."""
        fitted = self._get_fitted()
        return convert_raw_to_targets(self._predict_raw(fitted, X), fitted)

    def staged_predict(self, X: TableLike) -> Iterator[Floats]:
        """Yield the result of `predict` after each round."""
        fitted = self._get_fitted()
        for raw in self._iterate_stages(fitted, X):
            yield convert_raw_to_targets(raw, fitted)

    def apply(self, X: TableLike) -> Integers:
        """Return leaf indices of shape (n_samples, best_iteration_)."""
        return self._apply_trees(X)[:, :, 0]
