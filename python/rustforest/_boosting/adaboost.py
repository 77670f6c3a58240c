"""AdaBoost: SAMME classification (Zhu et al., 2009) and AdaBoost.R2 regression (Drucker, 1997)."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import sklearn.ensemble
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from .. import _core
from .. import _sklearn_compat as compat
from .._attributes import AdaBoostAttributes, ClassifierAttributes
from .._docs import add_docstring_sections
from .._ensemble.members import ReadOnlyEstimatorList, create_members
from .._ensemble.meta_base import META_DESCRIPTIONS, MetaEnsemble, forward_to_delegate
from .._fitted import Aggregation, FittedEnsemble, check_features
from .._params import CATEGORICAL_FEATURES, HANDLE_UNKNOWN, draw_seed
from .._serialization import check_state, register_estimator
from .._training import TrainingData, get_forced_simd_level, translate_infinity_error
from .._tree import DecisionTreeClassifier, DecisionTreeRegressor
from .._types import (
    AdaBoostLoss,
    Array,
    ArrayLike,
    CategoricalFeatures,
    EstimatorLike,
    FloatLike,
    Floats,
    HandleUnknown,
    IntLike,
    SampleWeight,
    Seed,
    Table,
    TableLike,
)
from .raw_predictions import convert_raw_to_labels, convert_raw_to_probabilities, iterate_stages

# The approximate number of per-tree predictions that a regressor sorts at once.
_SORT_BATCH_SIZE = 2**20

_DESCRIPTIONS = META_DESCRIPTIONS | {
    "n_estimators": (
        "int",
        "The maximum number of members. A perfect or chance-level member ends the fit.",
    ),
    "learning_rate": ("float", "The factor applied to every member's weight."),
    "estimator_weights_": ("ndarray of shape (n_estimators,)", "The weight of each member."),
    "estimator_errors_": ("ndarray of shape (n_estimators,)", "Each member's weighted error."),
}
_ATTRIBUTES = (*(name for name in _DESCRIPTIONS if name.endswith("_")), "feature_importances_")
_ESTIMATOR_DESCRIPTION = (
    "The estimator to boost. None is a rustforest decision tree of depth {}. The engine boosts "
    "those, and scikit-learn's AdaBoost boosts any other estimator."
)


class AdaBoost(MetaEnsemble):
    """A sequence of members, each fitted with more weight on the rows with earlier errors."""

    _private_fitted_names = (*MetaEnsemble._private_fitted_names, "_member_trees")

    #: The trees as they were fitted. A classifier predicts with a weighted copy of them.
    _member_trees: _core.Model

    def fit(self, X: TableLike, y: ArrayLike, sample_weight: SampleWeight = None) -> Self:
        """Fit the members.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The training data. rustforest's trees accept text, categories, dates and missing values.
        y : array-like of shape (n_samples,)
            The class labels or the regression targets.
        sample_weight : array-like of shape (n_samples,), default=None
            The initial weight of each row.

        Returns
        -------
        self
        """
        compat.check_parameters(self)
        if not self._has_native_members():
            return self._fit_delegate(X, y, sample_weight)
        context = self._create_fit_context(X, y, sample_weight, allow_multioutput=False)
        training = context.training
        trees, estimator_weights, estimator_errors = _core.fit_adaboost(
            context.dataset,
            context.params,
            seed=draw_seed(self.random_state),
            round_count=self.n_estimators,
            weights=training.weights,
            class_weights=context.class_weights,
            learning_rate=self.learning_rate,
            loss=vars(self).get("loss"),
            simd_level=get_forced_simd_level(),
            thread_count=self._resolve_thread_count(training.cell_count * int(self.n_estimators)),
        )
        padding = (0, self.n_estimators - len(trees))
        self._set_fitted_state(
            self._create_fitted(trees, estimator_weights, training),
            estimator_=context.template,
            estimator_weights_=np.pad(estimator_weights, padding),
            estimator_errors_=np.pad(estimator_errors, padding, constant_values=1.0),
            _member_trees=trees,
            _float32_lossy_features=context.dataset.find_float32_lossy_features(),
        )
        return self

    def _create_fitted(
        self, trees: _core.Model, estimator_weights: list[float], training: TrainingData
    ) -> FittedEnsemble:
        """Return the ensemble that predicts, given the members' trees."""
        return FittedEnsemble(trees, training.schema)

    def _validate_state(self) -> None:
        super()._validate_state()
        fitted = self._fitted
        trees = self._member_trees
        weights = self.estimator_weights_
        check_features(trees, fitted.schema)
        is_valid = trees.class_counts == fitted.class_counts and len(fitted.trees) % len(trees) == 0
        check_state(is_valid, "the member trees do not match the combined model")
        is_valid = weights.dtype == np.float64 and weights.ndim == 1 and len(weights) >= len(trees)
        check_state(is_valid, "estimator_weights_ has the wrong shape or dtype")

    def _create_members(self, attributes: Mapping[str, Any]) -> ReadOnlyEstimatorList:
        fitted = replace(attributes["_fitted"], trees=attributes["_member_trees"])
        template = clone(attributes["estimator_"])
        members = create_members(fitted, template, attributes["_float32_lossy_features"])
        if fitted.classes is not None:
            for member in members:
                member.classes_ = fitted.predicted_labels
        return members

    @property
    def feature_importances_(self) -> Floats:
        """The members' importances, averaged by their weights."""
        check_is_fitted(self)
        importances: Floats = super().feature_importances_
        return importances

    def _compute_impurity_importances(self) -> Floats:
        return self.feature_importances_

    def _check_X(self, X: Table) -> Table:
        # scikit-learn's `staged_score` calls this, and then methods that check `X` themselves.
        return X


@register_estimator("AdaBoostClassifier")
@add_docstring_sections(
    "classes_",
    "n_classes_",
    *_ATTRIBUTES,
    **_DESCRIPTIONS,
    estimator=("estimator or None", _ESTIMATOR_DESCRIPTION.format(1)),
)
class AdaBoostClassifier(
    AdaBoost, AdaBoostAttributes, ClassifierAttributes, sklearn.ensemble.AdaBoostClassifier
):
    """AdaBoost for classification, by the weighted votes of its members.

    Examples
    --------
    >>> from rustforest import AdaBoostClassifier
    >>> X, y = [["red", 1.0], ["blue", None]] * 10, ["stop", "go"] * 10
    >>> AdaBoostClassifier().fit(X, y).predict([["red", 1.0]]).tolist()
    ['stop']
    """

    if TYPE_CHECKING:

        def predict_log_proba(self, X: TableLike) -> Floats: ...

    _sklearn_class = sklearn.ensemble.AdaBoostClassifier
    _default_tree = DecisionTreeClassifier(max_depth=1)
    _parameter_constraints = compat.extend_constraints(
        _sklearn_class, categorical_features=CATEGORICAL_FEATURES, handle_unknown=HANDLE_UNKNOWN
    )

    def __init__(
        self,
        estimator: EstimatorLike | None = None,
        *,
        n_estimators: IntLike = 50,
        learning_rate: FloatLike = 1.0,
        random_state: Seed = None,
        categorical_features: CategoricalFeatures = "from_dtype",
        handle_unknown: HandleUnknown = "missing",
    ) -> None:
        self._store_params(locals())

    def _get_aggregation(self) -> Aggregation:
        return "sum"

    def _create_fitted(
        self, trees: _core.Model, estimator_weights: list[float], training: TrainingData
    ) -> FittedEnsemble:
        if trees.splits_missing_fractionally:
            raise ValueError(
                'AdaBoostClassifier cannot boost trees with missing="skip": a row that reaches '
                'several leaves has no single vote. Use missing="learn" or "impute".'
            )
        thread_count = self._resolve_thread_count(sum(trees.node_counts) * trees.output_count)
        weighted_trees = _core.build_adaboost_model(trees, estimator_weights, thread_count)
        return FittedEnsemble(
            weighted_trees,
            training.schema,
            training.targets.classes,
            link="softmax" if weighted_trees.output_count > 1 else "sigmoid",
        )

    @forward_to_delegate
    def predict(self, X: TableLike) -> Array:
        """Return the class with the largest weighted vote for each row of `X`."""
        fitted = self._get_fitted()
        return convert_raw_to_labels(self._evaluate_trees(_core.Model.predict, fitted, X), fitted)

    @forward_to_delegate
    def predict_proba(self, X: TableLike) -> Floats:
        """Return class probabilities of shape (n_samples, n_classes)."""
        fitted = self._get_fitted()
        return convert_raw_to_probabilities(
            self._evaluate_trees(_core.Model.predict, fitted, X), fitted
        )

    @forward_to_delegate
    def decision_function(self, X: TableLike) -> Floats:
        """Return each class's vote minus the mean of the others'. For two, that of the second."""
        fitted = self._get_fitted()
        return _convert_raw_to_decisions(
            self._evaluate_trees(_core.Model.predict, fitted, X), fitted
        )

    @forward_to_delegate
    def staged_predict(self, X: TableLike) -> Iterator[Array]:
        """Yield the result of `predict` after each member."""
        fitted = self._get_fitted()
        for raw in self._iterate_stages(fitted, X):
            yield convert_raw_to_labels(raw, fitted)

    @forward_to_delegate
    def staged_predict_proba(self, X: TableLike) -> Iterator[Floats]:
        """Yield the result of `predict_proba` after each member."""
        fitted = self._get_fitted()
        for raw in self._iterate_stages(fitted, X):
            yield convert_raw_to_probabilities(raw, fitted)

    @forward_to_delegate
    def staged_decision_function(self, X: TableLike) -> Iterator[Floats]:
        """Yield the result of `decision_function` after each member."""
        fitted = self._get_fitted()
        for raw in self._iterate_stages(fitted, X):
            yield _convert_raw_to_decisions(raw, fitted)

    def _iterate_stages(self, fitted: FittedEnsemble, X: Table) -> Iterator[Floats]:
        """Yield the raw predictions, normalized by the weight of the members so far."""
        assert fitted.tree_weights is not None
        stages = iterate_stages(fitted.trees, self._encode_table(X, fitted.schema))
        cumulative_weights = np.cumsum(fitted.tree_weights)
        with translate_infinity_error(fitted.schema):
            for raw, weight in zip(stages, cumulative_weights, strict=False):
                yield raw * (cumulative_weights[-1] / weight)


def _convert_raw_to_decisions(raw: Floats, fitted: FittedEnsemble) -> Floats:
    return raw[:, 0] if fitted.class_counts == [2] else raw * (raw.shape[1] - 1)


@register_estimator("AdaBoostRegressor")
@add_docstring_sections(
    *_ATTRIBUTES,
    **_DESCRIPTIONS,
    estimator=("estimator or None", _ESTIMATOR_DESCRIPTION.format(3)),
    loss=('{"linear", "square", "exponential"}', "The loss that updates the rows' weights."),
)
class AdaBoostRegressor(AdaBoost, AdaBoostAttributes, sklearn.ensemble.AdaBoostRegressor):
    """AdaBoost for regression, by the weighted median of its members' predictions.

    Examples
    --------
    >>> from rustforest import AdaBoostRegressor
    >>> X, y = [["small"], ["large"]] * 10, [1.0, 8.0] * 10
    >>> AdaBoostRegressor(random_state=0).fit(X, y).predict([["large"]]).tolist()
    [8.0]
    """

    if TYPE_CHECKING:
        loss: Any

    _sklearn_class = sklearn.ensemble.AdaBoostRegressor
    _default_tree = DecisionTreeRegressor(max_depth=3)
    _parameter_constraints = compat.extend_constraints(
        _sklearn_class, categorical_features=CATEGORICAL_FEATURES, handle_unknown=HANDLE_UNKNOWN
    )

    def __init__(
        self,
        estimator: EstimatorLike | None = None,
        *,
        n_estimators: IntLike = 50,
        learning_rate: FloatLike = 1.0,
        loss: AdaBoostLoss = "linear",
        random_state: Seed = None,
        categorical_features: CategoricalFeatures = "from_dtype",
        handle_unknown: HandleUnknown = "missing",
    ) -> None:
        self._store_params(locals())

    def _get_aggregation(self) -> Aggregation:
        return "median"

    @forward_to_delegate
    def predict(self, X: TableLike) -> Floats:
        """Return the weighted median of the members' predictions for each row of `X`."""
        fitted = self._get_fitted()
        trees = fitted.trees
        matrix = self._encode_table(X, fitted.schema)
        batch_row_count = max(_SORT_BATCH_SIZE // len(trees), 1)
        medians = []
        with translate_infinity_error(fitted.schema):
            for start in range(0, matrix.shape[0], batch_row_count):
                batch = matrix[start : start + batch_row_count]
                thread_count = self._resolve_thread_count(batch.shape[0] * len(trees))
                predictions = trees.predict_per_tree(batch, thread_count)
                medians.append(_compute_weighted_median(predictions, fitted))
        return np.concatenate(medians)

    @forward_to_delegate
    def staged_predict(self, X: TableLike) -> Iterator[Floats]:
        """Yield the result of `predict` after each member."""
        fitted = self._get_fitted()
        predictions = self._evaluate_trees(_core.Model.predict_per_tree, fitted, X)
        for tree_count in range(1, predictions.shape[1] + 1):
            yield _compute_weighted_median(predictions[:, :tree_count], fitted)


def _compute_weighted_median(predictions: Floats, fitted: FittedEnsemble) -> Floats:
    """Return the median of each row of `predictions`, which has a column per leading tree."""
    assert fitted.tree_weights is not None
    row_indices = np.arange(len(predictions))
    order = np.argsort(predictions, axis=1)
    cumulative_weights = np.cumsum(fitted.tree_weights[order], axis=1)
    median_ranks = (cumulative_weights >= 0.5 * cumulative_weights[:, -1:]).argmax(axis=1)
    return predictions[row_indices, order[row_indices, median_ranks]]
