"""Quantile regression forests (Meinshausen, 2006)."""

from dataclasses import replace
from typing import Any, cast

import numpy as np
import sklearn.ensemble

from .. import _core
from .._attributes import ForestAttributes
from .._docs import REGRESSION_CRITERION, add_docstring_sections
from .._fitted import FittedEnsemble
from .._serialization import register_estimator
from .._training import TrainingData, translate_infinity_error
from .._types import (
    ArrayLike,
    Auto,
    CategoricalFeatures,
    FloatLike,
    Floats,
    HandleUnknown,
    IntLike,
    MaxFeatures,
    MissingStrategy,
    MonotonicConstraints,
    OobScore,
    RegressionCriterion,
    Seed,
    Table,
    TableLike,
)
from .fit_config import ForestConfig
from .fitted_quantiles import FittedQuantileForest
from .predictors import REGRESSOR_ATTRIBUTES, ForestRegressor, build_forest_constraints
from .quantile_calibration import (
    fit_quantile_table,
    interpolate_quantiles,
    predict_out_of_fold,
    select_neighborhood_size,
)
from .training_leaves import LEAF_BATCH_SIZE, compute_training_leaves

# Leaves with this many training rows on average give nominal coverage without calibration.
_MIN_ROWS_PER_LEAF = 10


@register_estimator("RandomForestQuantileRegressor")
@add_docstring_sections(*REGRESSOR_ATTRIBUTES, criterion=REGRESSION_CRITERION)
class RandomForestQuantileRegressor(
    ForestRegressor, ForestAttributes, sklearn.ensemble.RandomForestRegressor
):
    """A random forest that also predicts quantiles, for prediction intervals.

    It fits the trees of `RandomForestRegressor`, and stores each training row's target and
    leaves. With the default `min_samples_leaf`, quantiles come from small subtrees, whose size is
    calibrated on out-of-bag rows. Quantiles satisfy `monotonic_cst`.

    Examples
    --------
    >>> from rustforest import RandomForestQuantileRegressor
    >>> forest = RandomForestQuantileRegressor().fit([["any"]] * 100, range(1, 101))
    >>> forest.predict([["any"]], quantiles=[0.05, 0.5, 0.95]).tolist()
    [[5.0, 50.0, 95.0]]
    """

    _parameter_constraints = build_forest_constraints(sklearn.ensemble.RandomForestRegressor)
    _fitted_class = FittedQuantileForest

    def __init__(
        self,
        n_estimators: IntLike | Auto = 100,
        *,
        criterion: RegressionCriterion = "squared_error",
        max_depth: IntLike | None = None,
        min_samples_split: FloatLike = 2,
        min_samples_leaf: FloatLike = 1,
        min_weight_fraction_leaf: FloatLike = 0.0,
        max_features: MaxFeatures = 1.0,
        max_leaf_nodes: IntLike | None = None,
        min_impurity_decrease: FloatLike = 0.0,
        bootstrap: bool = True,
        oob_score: OobScore = False,
        n_jobs: IntLike | None = None,
        random_state: Seed = None,
        verbose: int = 0,
        warm_start: bool = False,
        ccp_alpha: FloatLike = 0.0,
        max_samples: FloatLike | None = None,
        monotonic_cst: MonotonicConstraints = None,
        categorical_features: CategoricalFeatures = "from_dtype",
        handle_unknown: HandleUnknown = "missing",
        missing: MissingStrategy = "learn",
    ) -> None:
        self._store_params(locals())

    def predict(self, X: TableLike, quantiles: FloatLike | ArrayLike | None = None) -> Floats:
        """Return quantiles of the target for each row of `X`, or by default its mean.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows to predict.
        quantiles : float or array-like of floats from 0 to 1, default=None
            Each gives the smallest training target whose cumulative weight reaches this fraction.
            A tree distributes its weight over the training rows in the row's leaf, or in a small
            subtree around it. Under `monotonic_cst`, it is a function of the predicted mean.

        Returns
        -------
        ndarray of shape (n_samples, n_quantiles), or (n_samples,) unless `quantiles` is a list
        """
        if quantiles is None:
            return super().predict(X)
        quantiles = _read_quantiles(quantiles)
        fitted = cast(FittedQuantileForest, self._get_fitted())
        if fitted.quantile_table is None:
            values = self._predict_from_leaves(fitted, X, quantiles.ravel().tolist())
        else:
            means = self._evaluate_trees(_core.Model.predict, fitted, X)[:, 0]
            values = interpolate_quantiles(fitted.quantile_table, means, quantiles.ravel())
        return values.reshape(-1, *quantiles.shape)

    def _predict_from_leaves(
        self, fitted: FittedQuantileForest, X: Table, quantiles: list[float]
    ) -> Floats:
        matrix = self._encode_table(X, fitted.schema)
        trees = fitted.trees
        training_leaf_count = 0 if fitted.training_leaves is None else fitted.training_leaves.size
        leaf_targets = fitted.get_leaf_targets(
            lambda: self._resolve_thread_count(training_leaf_count)
        )
        # A leaf can hold many rows, so that even a few predictions can be worth several threads.
        rows_per_leaf = training_leaf_count // sum(trees.node_counts)
        work_per_leaf = max(rows_per_leaf, fitted.neighborhood_size) // 8 + 1
        batch_row_count = max(LEAF_BATCH_SIZE // len(trees), 1)
        results = []
        for start in range(0, matrix.shape[0], batch_row_count):
            batch = matrix[start : start + batch_row_count]
            work = batch.shape[0] * len(trees)
            with translate_infinity_error(fitted.schema):
                leaves = trees.apply(batch, self._resolve_thread_count(work))
            thread_count = self._resolve_thread_count(work * work_per_leaf)
            results.append(leaf_targets.compute_quantiles(leaves, quantiles, thread_count))
        return np.concatenate(results)

    def _create_config(self, training: TrainingData) -> ForestConfig:
        if (output_count := training.targets.values.shape[1]) > 1:
            raise ValueError(
                f"y has {output_count} outputs, but a quantile forest takes one. Fit one for each."
            )
        return super()._create_config(training)

    def _create_fitted(
        self, trees: _core.Model, config: ForestConfig, training: TrainingData
    ) -> FittedEnsemble:
        thread_count = self._resolve_thread_count(training.row_count * len(trees))
        leaves = compute_training_leaves(trees, training.prediction_matrix, thread_count)
        targets = training.targets.values[:, 0].copy()
        weights = np.ones(training.row_count) if training.weights is None else training.weights
        fitted = FittedQuantileForest(
            trees,
            training.schema,
            training_leaves=leaves,
            training_targets=targets,
            training_weights=training.weights,
        )
        if np.any(config.params.monotonic_signs):
            means = self._predict_held_out(trees, config, training)
            mask = weights > 0
            table = fit_quantile_table(means[mask], targets[mask], weights[mask])
            return replace(fitted, quantile_table=table)
        leaf_count = (sum(trees.node_counts) + len(trees)) // 2
        if self.min_samples_leaf == 1 and leaves.size < _MIN_ROWS_PER_LEAF * leaf_count:
            neighborhood_size = select_neighborhood_size(
                lambda size: replace(fitted, neighborhood_size=size).build_leaf_targets(
                    thread_count
                ),
                model=trees,
                sampler=config.bootstrap.create_sampler() if config.bootstrap else None,
                leaves=leaves,
                targets=targets,
                weights=weights,
                thread_count=thread_count,
            )
            fitted = replace(fitted, neighborhood_size=neighborhood_size)
        # Build the index now, so that the first prediction is as fast as later ones.
        fitted.get_leaf_targets(lambda: thread_count)
        return fitted

    def _predict_held_out(
        self, trees: _core.Model, config: ForestConfig, training: TrainingData
    ) -> Floats:
        """Predict each training row with trees that were not fitted on it, or else with all."""
        thread_count = self._resolve_thread_count(training.row_count * len(trees))
        means = trees.predict(training.prediction_matrix, thread_count)[:, 0]
        if config.bootstrap is None:
            held_out = predict_out_of_fold(config, training, len(trees), thread_count)
        else:
            held_out = self._predict_oob(trees, config.bootstrap, training).compute_means()[:, 0]
        return np.where(np.isnan(held_out), means, held_out)

    def _select_trees(self, fitted: FittedEnsemble, indices: list[int]) -> FittedEnsemble:
        selected = cast(FittedQuantileForest, super()._select_trees(fitted, indices))
        if selected.training_leaves is None:
            return selected
        return replace(selected, training_leaves=selected.training_leaves[indices])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = False
        return tags


def _read_quantiles(quantiles: Any) -> Floats:
    array = np.asarray(quantiles)
    if (
        array.dtype.kind not in "fiu"
        or array.ndim > 1
        or not array.size
        or not ((array >= 0) & (array <= 1)).all()
    ):
        raise ValueError(f"quantiles must be one or more numbers from 0 to 1, got {quantiles!r}.")
    return array.astype(np.float64)
