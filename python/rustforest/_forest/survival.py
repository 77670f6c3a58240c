"""Random survival forests (Ishwaran et al., 2008)."""

import math
from dataclasses import replace
from typing import Any, Self, cast

import numpy as np
import sklearn.ensemble

from .. import _core
from .. import _sklearn_compat as compat
from .._attributes import SurvivalForestAttributes
from .._docs import add_docstring_sections
from .._ensemble.concordance import compute_concordance
from .._fitted import FittedEnsemble
from .._input import Targets, read_survival_targets
from .._params import CATEGORICAL_FEATURES, HANDLE_UNKNOWN
from .._serialization import register_estimator
from .._training import TrainingData
from .._tree import DecisionTreeRegressor
from .._types import (
    Array,
    ArrayLike,
    CategoricalFeatures,
    FloatLike,
    Floats,
    HandleUnknown,
    IntLike,
    MaxFeatures,
    SampleWeight,
    Seed,
    SurvivalOobScore,
    Table,
    TableLike,
)
from .base import Forest
from .fit_config import ForestConfig
from .fitted_survival import CurveKind, FittedSurvivalForest, concatenate_survival_state
from .step_function import StepFunction, read_times

_TREE_PARAMETERS = (
    "max_depth",
    "min_samples_split",
    "min_samples_leaf",
    "min_weight_fraction_leaf",
    "max_features",
    "max_leaf_nodes",
    "random_state",
)


@register_estimator("RandomSurvivalForest")
@add_docstring_sections(
    "unique_times_",
    "is_event_time_",
    "estimators_",
    "estimators_samples_",
    "n_estimators_",
    "feature_importances_",
    "oob_score_",
    "oob_prediction_",
    n_estimators=("int", "The number of trees."),
    oob_score=(
        "bool or callable",
        "Whether to score each row with its out-of-bag trees. True is the concordance. A metric "
        "`(y_true, y_pred)` gets a structured array and the risk scores.",
    ),
    low_memory=(
        "bool",
        "Whether to omit the training rows of each leaf, and predict only risk scores.",
    ),
    unique_times_=("ndarray of shape (n_times,)", "The distinct training times, ascending."),
    is_event_time_=("ndarray of shape (n_times,)", "Whether an event occurred at each of them."),
    estimators_=("list of DecisionTreeRegressor", "The trees, which predict risk scores."),
    feature_importances_=(
        "ndarray of shape (n_features,)",
        "Each feature's fraction of the variance of the leaves' risk scores. It favors "
        "high-cardinality features.",
    ),
    oob_prediction_=(
        "ndarray of shape (n_samples,)",
        "Each row's risk score from its out-of-bag trees, or NaN if it has none.",
    ),
    n_outputs_=("int", "Always 1, for the risk score."),
)
class RandomSurvivalForest(
    Forest[DecisionTreeRegressor], SurvivalForestAttributes, sklearn.ensemble.BaseEnsemble
):
    """A random forest for right-censored times, with the interface of scikit-survival.

    Splits maximize the log-rank statistic. A curve is the mean, over the trees, of the Kaplan-Meier
    or Nelson-Aalen estimate from the in-bag rows of a leaf.

    Examples
    --------
    >>> from rustforest import RandomSurvivalForest
    >>> X = [["new"]] * 4 + [["worn"]] * 4
    >>> y = [(True, 8), (False, 9), (False, 9), (False, 9), *((True, day) for day in (1, 2, 3, 4))]
    >>> forest = RandomSurvivalForest(bootstrap=False).fit(X, y)
    >>> forest.predict_survival_function([["new"], ["worn"]], times=[2, 8]).round(2).tolist()
    [[1.0, 0.75], [0.5, 0.0]]
    """

    _parameter_constraints = compat.extend_constraints(
        sklearn.ensemble.RandomForestRegressor,
        oob_score=["boolean", callable],
        low_memory=["boolean"],
        categorical_features=CATEGORICAL_FEATURES,
        handle_unknown=HANDLE_UNKNOWN,
    )
    _extra_parameters = tuple(_parameter_constraints.keys() - {"n_estimators"})
    _fitted_class = FittedSurvivalForest
    _tree_class = DecisionTreeRegressor

    # Parameters of other forests that are constant here.
    criterion = "log_rank"
    min_impurity_decrease = 0.0
    class_weight = None
    ccp_alpha = 0.0
    monotonic_cst = None
    missing = "learn"

    def __init__(
        self,
        n_estimators: IntLike = 100,
        *,
        max_depth: IntLike | None = None,
        min_samples_split: FloatLike = 6,
        min_samples_leaf: FloatLike = 3,
        min_weight_fraction_leaf: FloatLike = 0.0,
        max_features: MaxFeatures = "sqrt",
        max_leaf_nodes: IntLike | None = None,
        bootstrap: bool = True,
        oob_score: SurvivalOobScore = False,
        n_jobs: IntLike | None = None,
        random_state: Seed = None,
        verbose: int = 0,
        warm_start: bool = False,
        max_samples: FloatLike | None = None,
        low_memory: bool = False,
        categorical_features: CategoricalFeatures = "from_dtype",
        handle_unknown: HandleUnknown = "missing",
    ) -> None:
        self._store_params(locals() | {"estimator_params": _TREE_PARAMETERS})

    def fit(
        self,
        X: TableLike,
        y: ArrayLike,
        sample_weight: SampleWeight = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Fit the forest.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The training data. Text, categories, dates and missing values need no encoding.
        y : structured array of shape (n_samples,), or table of shape (n_samples, 2)
            The first field or column is true if the event occurred, and false if the row was
            censored. The second is the time of the event or of the censoring.
        sample_weight : array-like of shape (n_samples,), default=None
            A bootstrap draws each row with a probability proportional to its weight. Without a
            bootstrap, it is the row's weight in every tree.
        groups : array-like of shape (n_samples,), default=None
            The patient, site or other unit of each row. A bootstrap then draws entire groups.

        Returns
        -------
        self
        """
        return super().fit(X, y, sample_weight, groups)

    def _read_targets(self, y: Any, row_count: int, *, warn_on_column: bool = False) -> Targets:
        return read_survival_targets(y, row_count, type(self).__name__)

    def _check_warm_start_targets(self, targets: Targets, previous: FittedEnsemble) -> None:
        """`_create_fitted` compares the targets, together with the weights."""

    def _create_config(self, training: TrainingData) -> ForestConfig:
        if not _select_weighted_targets(training)[:, 0].any():
            qualifier = "" if training.weights is None else " with a non-zero sample_weight"
            raise ValueError(
                f"y has no event: all rows{qualifier} are censored. Its first column must be True "
                "or 1 where the event occurred."
            )
        return super()._create_config(training)

    def _create_fitted(
        self, trees: _core.Model, config: ForestConfig, training: TrainingData
    ) -> FittedEnsemble:
        events, times = _select_weighted_targets(training).T
        unique_times, time_indices = np.unique(times, return_inverse=True)
        is_event_time = np.bincount(time_indices, events) > 0
        fitted = FittedSurvivalForest(
            trees, training.schema, unique_times=unique_times, is_event_time=is_event_time
        )
        previous = self._get_warm_start_state()
        if not self.low_memory:
            fitted = replace(
                fitted,
                training_targets=training.targets.values,
                training_weights=config.row_weights,
            )
            if indices := range(0 if previous is None else len(previous.trees), len(trees)):
                samples = _core.encode_training_samples(
                    trees.select_trees(indices),
                    training.prediction_matrix,
                    config.bootstrap.create_sampler() if config.bootstrap else None,
                    self._resolve_thread_count(training.row_count * len(indices)),
                )
                samples = samples.reshape(len(indices), training.row_count, -1)
                fitted = replace(fitted, training_samples=samples)
        if previous is None:
            return fitted
        return replace(fitted, **concatenate_survival_state([previous, fitted], "A warm start"))

    def _select_trees(self, fitted: FittedEnsemble, indices: list[int]) -> FittedEnsemble:
        selected = cast(FittedSurvivalForest, super()._select_trees(fitted, indices))
        if selected.training_samples is None:
            return selected
        return replace(selected, training_samples=selected.training_samples[indices])

    @property
    def unique_times_(self) -> Floats:
        """The distinct times of the training rows with non-zero weight, ascending."""
        return _get_read_only_view(self._get_survival_state().unique_times)

    @property
    def is_event_time_(self) -> Array:
        """Whether an event occurred at each of `unique_times_`."""
        return _get_read_only_view(self._get_survival_state().is_event_time)

    def _get_survival_state(self) -> FittedSurvivalForest:
        return cast(FittedSurvivalForest, self._get_fitted())

    def predict(self, X: TableLike) -> Floats:
        """Return the risk score of each row of `X`. A higher score means an earlier event.

        It is the row's cumulative hazard, summed over the time of each event in the training data.
        """
        return self._evaluate_trees(_core.Model.predict, self._get_fitted(), X)[:, 0]

    def score(self, X: TableLike, y: ArrayLike, sample_weight: SampleWeight = None) -> float:
        """Return Harrell's concordance index of the risk scores.

        An event is comparable with each row that has a later time, or that was censored at the
        same time. The index is the fraction of those pairs in which the event has the higher
        score, where a tie counts as half. A pair's weight is the product of its rows' weights.
        """
        concordance = compute_concordance(y, self.predict(X), sample_weight)
        if math.isnan(concordance):
            raise ValueError(
                "The concordance is undefined, because y has no comparable pair: an event, and "
                "another row that was at risk after it."
            )
        return concordance

    def predict_survival_function(
        self,
        X: TableLike,
        return_array: bool = False,
        *,
        times: FloatLike | ArrayLike | None = None,
    ) -> Array:
        """Return each row's probability of no event up to and including each time.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows to predict.
        return_array : bool, default=False
            Without `times`, whether to return the values at `unique_times_` instead of functions.
        times : float or array-like of floats, default=None
            The times to evaluate, in any order. A curve is constant after the last training time.

        Returns
        -------
        ndarray
            The values, with shape (n_samples, n_times), or (n_samples,) if `times` is a number.
            Or, by default, a callable step function with attributes `x` and `y` for each row.
        """
        return self._predict_curves(X, "survival", times, return_array=return_array)

    def predict_cumulative_hazard_function(
        self,
        X: TableLike,
        return_array: bool = False,
        *,
        times: FloatLike | ArrayLike | None = None,
    ) -> Array:
        """Return each row's cumulative hazard up to and including each time.

        The parameters and the result are those of `predict_survival_function`.
        """
        return self._predict_curves(X, "cumulative_hazard", times, return_array=return_array)

    def _predict_curves(
        self, X: Table, kind: CurveKind, times: Any, *, return_array: bool
    ) -> Array:
        fitted = self._get_survival_state()
        if not isinstance(return_array, bool | np.bool_):
            raise TypeError(
                f"return_array must be a bool, got {type(return_array).__name__}. Pass times by "
                "keyword, as in times=[30, 365]."
            )
        if fitted.training_samples is None:
            raise NotImplementedError(
                "Curves need the training rows in each leaf, which assigned trees and a forest "
                "with low_memory=True do not have. Call fit with low_memory=False."
            )
        matrix = self._encode_table(X, fitted.schema)
        if times is not None:
            times = read_times(times)
            sorted_times, columns = np.unique(times.ravel(), return_inverse=True)
            values = fitted.compute_curves(matrix, kind, sorted_times, self._resolve_thread_count)
            if not np.array_equal(sorted_times, times.ravel()):
                values = values[:, columns]
            return values.reshape(-1, *times.shape)
        unique_times = _get_read_only_view(fitted.unique_times)
        values = fitted.compute_curves(matrix, kind, unique_times, self._resolve_thread_count)
        if return_array:
            return values
        initial_value = float(kind == "survival")
        functions = (StepFunction(unique_times, row, initial_value) for row in values)
        return np.fromiter(functions, object, len(values))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.target_tags.required = True
        return tags


def _select_weighted_targets(training: TrainingData) -> Floats:
    """Return the event indicators and times of the rows with non-zero weight."""
    values = training.targets.values
    return values if training.weights is None else values[training.weights > 0]


def _get_read_only_view(array: Array | None) -> Array:
    if array is None:
        raise AttributeError("The training times of assigned trees are not known.")
    view = array.view()
    view.flags.writeable = False
    return view
