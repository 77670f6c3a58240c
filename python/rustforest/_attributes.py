"""Declarations, for type checkers, of the attributes that are inherited or assigned dynamically.

scikit-learn has no annotations, so mypy accepts any attribute of a class that extends one of its
classes. A public class restores the check by listing these mixins, which are empty at run time.

Parameters are declared as `Any`, because their exact unions would reject correct code such as
`model.n_estimators += 10`. The constructors check their types.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Literal, Self

from ._types import Array, ArrayLike, Floats, Integers, Probabilities, SampleWeight, TableLike


class UnknownAttributeName(str):
    """Names the cause in mypy's error for an undeclared attribute."""


class CheckedAttributes:
    """Makes the use of an undeclared attribute a type error."""

    if TYPE_CHECKING:
        # mypy consults `__getattr__` before an untyped base, and reports an invalid `self`.
        # None is the only type that such an instance cannot be.
        def __getattr__(self: None, name: UnknownAttributeName) -> Any: ...  # type: ignore[misc]


class BunchAttributes(CheckedAttributes, dict[str, Any]):
    """The attributes of a `Bunch`: those of `dict`, and the keys that its subclass declares."""


class EstimatorAttributes(CheckedAttributes):
    """The attributes of every estimator."""

    if TYPE_CHECKING:
        n_features_in_: int
        feature_names_in_: Array

        def get_params(self, deep: bool = True) -> dict[str, Any]: ...
        def set_params(self, **params: Any) -> Self: ...
        def get_metadata_routing(self) -> Any: ...
        def set_fit_request(self, **requests: bool | str | None) -> Self: ...


class PredictorAttributes(EstimatorAttributes):
    """The attributes of every classifier and regressor."""

    if TYPE_CHECKING:

        def score(
            self, X: TableLike, y: ArrayLike, sample_weight: SampleWeight = None
        ) -> float: ...
        def set_score_request(self, **requests: bool | str | None) -> Self: ...
        def set_predict_request(self, **requests: bool | str | None) -> Self: ...


class TreeModelAttributes(EstimatorAttributes):
    """The attributes of every `TreeModel`."""

    if TYPE_CHECKING:
        random_state: Any
        categorical_features: Any
        handle_unknown: Any
        n_outputs_: int
        is_categorical_: Array | Any


class ClassifierAttributes(PredictorAttributes):
    """The attributes of a `TreeModel` for classification. Several outputs give lists."""

    if TYPE_CHECKING:
        classes_: Array | Any
        n_classes_: int | Any

        def set_predict_proba_request(self, **requests: bool | str | None) -> Self: ...


class CartAttributes(TreeModelAttributes, PredictorAttributes):
    """The parameters of a CART tree."""

    if TYPE_CHECKING:
        criterion: Any
        max_depth: Any
        min_samples_split: Any
        min_samples_leaf: Any
        min_weight_fraction_leaf: Any
        max_features: Any
        max_leaf_nodes: Any
        min_impurity_decrease: Any
        class_weight: Any
        ccp_alpha: Any
        monotonic_cst: Any
        missing: Any


class DecisionTreeAttributes(CartAttributes):
    """The attributes of a single tree."""

    if TYPE_CHECKING:
        splitter: Any
        max_features_: int


class EnsembleAttributes(TreeModelAttributes):
    """The attributes of an ensemble of copies of one estimator."""

    if TYPE_CHECKING:
        estimator: Any
        estimator_params: Any
        n_estimators: Any
        estimator_: Any


class BootstrapAttributes(EnsembleAttributes, PredictorAttributes):
    """The attributes of forests and bagging."""

    if TYPE_CHECKING:
        bootstrap: Any
        oob_score: Any
        max_samples: Any
        n_jobs: Any
        verbose: Any
        warm_start: Any
        oob_score_: float
        oob_decision_function_: Floats
        oob_prediction_: Floats


class ForestAttributes(BootstrapAttributes, CartAttributes):
    """The attributes of a forest."""

    if TYPE_CHECKING:
        n_estimators_: int


class ForestClassifierAttributes(ForestAttributes, ClassifierAttributes):
    """The attributes of a forest for classification."""

    if TYPE_CHECKING:
        voting: Any


class SurvivalForestAttributes(ForestAttributes):
    """The attributes of a survival forest."""

    if TYPE_CHECKING:
        low_memory: Any


class BaggingAttributes(BootstrapAttributes):
    """The attributes of bagging."""

    if TYPE_CHECKING:
        max_features: Any
        bootstrap_features: Any
        estimators_features_: list[Integers]


class AdaBoostAttributes(EnsembleAttributes, PredictorAttributes):
    """The attributes of AdaBoost."""

    if TYPE_CHECKING:
        learning_rate: Any
        estimator_weights_: Floats
        estimator_errors_: Floats

        def staged_score(
            self, X: TableLike, y: ArrayLike, sample_weight: SampleWeight = None
        ) -> Iterator[float]: ...


class GradientBoostingAttributes(TreeModelAttributes, PredictorAttributes):
    """The attributes of gradient boosting with exact splits."""

    if TYPE_CHECKING:
        loss: Any
        learning_rate: Any
        n_estimators: Any
        subsample: Any
        criterion: Any
        min_samples_split: Any
        min_samples_leaf: Any
        min_weight_fraction_leaf: Any
        max_depth: Any
        min_impurity_decrease: Any
        init: Any
        max_features: Any
        alpha: Any
        verbose: Any
        max_leaf_nodes: Any
        warm_start: Any
        validation_fraction: Any
        n_iter_no_change: Any
        tol: Any
        ccp_alpha: Any
        max_features_: int
        n_estimators_: int
        n_trees_per_iteration_: int
        train_score_: Floats
        oob_scores_: Floats
        oob_improvement_: Floats


class HistGradientBoostingAttributes(TreeModelAttributes, PredictorAttributes):
    """The attributes of histogram gradient boosting."""

    if TYPE_CHECKING:
        loss: Any
        learning_rate: Any
        max_iter: Any
        max_leaf_nodes: Any
        max_depth: Any
        min_samples_leaf: Any
        l2_regularization: Any
        max_features: Any
        max_bins: Any
        monotonic_cst: Any
        interaction_cst: Any
        subsample: Any
        n_jobs: Any
        warm_start: Any
        early_stopping: Any
        scoring: Any
        validation_fraction: Any
        n_iter_no_change: Any
        tol: Any
        verbose: Any
        do_early_stopping_: bool
        n_trees_per_iteration_: int
        train_score_: Floats
        validation_score_: Floats

        def set_callbacks(self, *callbacks: Any) -> Self: ...


class TransformerAttributes(EstimatorAttributes):
    """The attributes of an estimator with `transform`."""

    if TYPE_CHECKING:

        def fit_transform(
            self, X: TableLike, y: ArrayLike | None = None, **fit_params: Any
        ) -> Array | Any: ...
        def get_feature_names_out(self, input_features: ArrayLike | None = None) -> Array: ...
        def set_output(
            self, *, transform: Literal["default", "pandas", "polars"] | None = None
        ) -> Self: ...


class NamedEnsembleAttributes(TransformerAttributes, PredictorAttributes):
    """The attributes of stacking and voting."""

    if TYPE_CHECKING:
        estimators: Any
        n_jobs: Any
        verbose: Any
        named_estimators: Any
        named_estimators_: Any
        estimators_: list[Any]


class StackingAttributes(NamedEnsembleAttributes):
    """The attributes of a stack."""

    if TYPE_CHECKING:
        final_estimator: Any
        cv: Any
        stack_method: Any
        passthrough: Any
        stack_method_: list[str]


class SearchAttributes(PredictorAttributes):
    """The attributes of a parameter search."""

    if TYPE_CHECKING:
        estimator: Any
        param_grid: Any
        scoring: Any
        refit: Any
        verbose: Any
        cv: Any
        error_score: Any
        n_jobs: Any
        pre_dispatch: Any
        return_train_score: Any
        best_estimator_: Any
        scorer_: Any
        best_index_: int
        best_params_: dict[str, Any]
        best_score_: float
        classes_: Array | Any
        cv_results_: dict[str, Any]
        multimetric_: bool
        n_splits_: int
        refit_time_: float

        def predict(self, X: TableLike) -> Array: ...
        def predict_proba(self, X: TableLike) -> Probabilities: ...
        def predict_log_proba(self, X: TableLike) -> Probabilities: ...
        def set_callbacks(self, *callbacks: Any) -> Self: ...


class IsolationForestAttributes(EnsembleAttributes):
    """The attributes of an isolation forest."""

    if TYPE_CHECKING:
        max_samples: Any
        contamination: Any
        bootstrap_features: Any
        oob_score: Any
        max_features: Any
        bootstrap: Any
        n_jobs: Any
        verbose: Any
        warm_start: Any
        max_samples_: int
        offset_: float

        def fit_predict(
            self, X: TableLike, y: ArrayLike | None = None, **fit_params: Any
        ) -> Integers: ...


class EmbeddingAttributes(EnsembleAttributes):
    """The attributes of a random trees embedding."""

    if TYPE_CHECKING:
        max_depth: Any
        min_samples_split: Any
        min_samples_leaf: Any
        min_weight_fraction_leaf: Any
        max_leaf_nodes: Any
        min_impurity_decrease: Any
        sparse_output: Any
        bootstrap: Any
        class_weight: Any
        criterion: Any
        max_features: Any
        max_samples: Any
        oob_score: Any
        param: Any
        n_jobs: Any
        verbose: Any
        warm_start: Any
        n_estimators_: int

        def set_output(
            self, *, transform: Literal["default", "pandas", "polars"] | None = None
        ) -> Self: ...
