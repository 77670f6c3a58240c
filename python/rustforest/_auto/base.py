"""The base class of the AutoEnsemble estimators."""

import math
from typing import Any, Self

import numpy as np

from .. import _core
from .. import _sklearn_compat as compat
from .._base import TreeModel
from .._fitted import Aggregation, Link
from .._params import draw_seed
from .._progress import create_progress_bar
from .._serialization import check_state
from .._training import TrainingData, get_forced_simd_level, make_infinity_error
from .._types import ArrayLike, Floats, SampleWeight, Table, TableLike
from .fitted_blend import FittedBlend
from .folds import NO_FOLD, assign_folds
from .portfolio import Portfolio, select_portfolio
from .problem_size import ProblemSize

_LEADERBOARD_TYPES = {"member": str, "validation_loss": float, "weight": float, "fit_time": float}


class AutoEnsemble(TreeModel):
    """A weighted sum of the raw predictions of cross-validated members."""

    _extra_parameters = (
        "additive",
        "categorical_features",
        "handle_unknown",
        "n_jobs",
        "random_state",
        "verbose",
    )
    _fitted_class = FittedBlend
    _records_missing_values = False

    _fitted: FittedBlend
    leaderboard_: dict[str, list[Any]]
    validation_loss_: float
    feature_importances_: Floats

    def _get_aggregation(self) -> Aggregation:
        return "sum"

    def fit(
        self,
        X: TableLike,
        y: ArrayLike,
        sample_weight: SampleWeight = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Cross-validate the members, and learn their weights.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The training data. Text, categories, dates and missing values need no encoding.
        y : array-like of shape (n_samples,)
            The class labels or the regression targets.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row's loss. Only the ratios matter.
        groups : array-like of shape (n_samples,), default=None
            The rows of a group are held out together, so that the blend is chosen for new groups.

        Returns
        -------
        self
        """
        compat.check_parameters(self)
        training = self._read_training(X, y, sample_weight, groups, warn_on_column=True)
        training.targets.check_single_output()
        if training.weights is not None:
            training.weights = _normalize_weights(training.weights)
        seed = draw_seed(self.random_state)
        size = ProblemSize.from_training_data(training)
        fold_indices = assign_folds(training, size.partition_count, size.fold_count, seed)
        fold_count = int(fold_indices.max(where=fold_indices != NO_FOLD, initial=0)) + 1
        portfolio = select_portfolio(
            training, fold_count, additive=vars(self).get("additive", False)
        )

        step_count = portfolio.count_steps(fold_count)
        thread_count = self._resolve_thread_count(training.cell_count * step_count)
        with create_progress_bar(step_count, "step", show=self.verbose > 0) as progress:
            result = _core.fit_auto_ensemble(
                training.get_dataset("learn", training.weights, thread_count, rounds_values=False),
                np.ascontiguousarray(training.targets.values[:, 0]),
                portfolio,
                weights=training.weights,
                fold_indices=fold_indices,
                validation_matrices=[
                    training.prediction_matrix[np.flatnonzero(fold_indices == fold)]
                    for fold in range(fold_count)
                ],
                seed=seed,
                simd_level=get_forced_simd_level(),
                thread_count=thread_count,
                progress=progress,
            )
        self._set_fitted_state(
            _create_fitted_blend(training, portfolio, result),
            leaderboard_=_create_leaderboard(portfolio, result),
            validation_loss_=result["validation_loss"],
            feature_importances_=_average_importances(result, thread_count),
        )
        return self

    def _get_fitted(self) -> FittedBlend:
        super()._get_fitted()
        return self._fitted

    def _predict_raw(self, fitted: FittedBlend, X: Table) -> Floats:
        matrix = self._encode_table(X, fitted.schema)
        # A forest's deep tree costs as much as many boosted ones, so one row always runs inline.
        work = (matrix.shape[0] - 1) * sum(map(len, fitted.models))
        try:
            return fitted.predict_raw(matrix, self._resolve_thread_count(work))
        except _core.InfinityError as error:
            raise make_infinity_error(fitted.schema, error) from None

    def _compute_impurity_importances(self) -> Floats:
        return self.feature_importances_

    def _describe_fit(self) -> dict[str, str]:
        loss_name = "log loss" if self._get_fitted().classes else "RMSE"
        facts = {f"validation {loss_name}": f"{self.validation_loss_:.5g}"}
        columns = (self.leaderboard_[key] for key in ("member", "weight", "validation_loss"))
        for name, weight, loss in zip(*columns, strict=True):
            facts[name] = f"weight {weight:.2f}, validation {loss_name} {loss:.5g}"
        return facts

    def _validate_state(self) -> None:
        super()._validate_state()
        leaderboard = self.leaderboard_
        check_state(
            leaderboard.keys() == _LEADERBOARD_TYPES.keys()
            and all(
                [*map(type, leaderboard[key])] == [value_type] * len(leaderboard["member"])
                for key, value_type in _LEADERBOARD_TYPES.items()
            ),
            "leaderboard_ has the wrong columns",
        )
        importances = self.feature_importances_
        check_state(
            importances.shape == (self.n_features_in_,)
            and importances.dtype == np.float64
            and ((importances >= 0) & (importances <= 1)).all(),
            "feature_importances_ must have a fraction for each feature",
        )
        check_state(type(self.validation_loss_) is float, "validation_loss_ has the wrong type")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _normalize_weights(weights: Floats) -> Floats:
    """Scale the non-zero weights to a mean of 1. `fsum` gives the same bits on every CPU."""
    ratios: Floats = weights / weights.max()
    return ratios * (int(np.count_nonzero(ratios)) / math.fsum(ratios))


def _create_fitted_blend(
    training: TrainingData, portfolio: Portfolio, result: _core.AutoEnsembleResult
) -> FittedBlend:
    trees = result["additive_model"]
    classes = training.targets.classes
    forest = result["member_models"][-1]
    forest_weight = result["member_weights"][-1] if portfolio.forest else 0.0
    if classes is None:
        merged_count = len(forest) if forest_weight else 0
        return FittedBlend(trees, training.schema, merged_tree_count=merged_count)
    link: Link = "softmax" if trees.output_count > 1 else "sigmoid"
    if not forest_weight:
        return FittedBlend(trees, training.schema, classes, link)
    return FittedBlend(
        trees,
        training.schema,
        classes,
        link,
        forest=forest,
        forest_weight=forest_weight,
        forest_smoothing=np.array(result["forest_smoothing"]),
    )


def _create_leaderboard(
    portfolio: Portfolio, result: _core.AutoEnsembleResult
) -> dict[str, list[Any]]:
    columns: dict[str, list[Any]] = {
        "member": portfolio.names,
        "validation_loss": result["member_losses"],
        "weight": result["member_weights"],
        "fit_time": result["member_fit_seconds"],
    }
    order = np.argsort(result["member_losses"], kind="stable")
    return {key: [values[index] for index in order] for key, values in columns.items()}


def _average_importances(result: _core.AutoEnsembleResult, thread_count: int) -> Floats:
    """Return the mean of the members' importances, under their weights in the blend."""
    importances = np.zeros(result["additive_model"].n_features)
    for model, weight in zip(result["member_models"], result["member_weights"], strict=True):
        if weight > 0:
            is_forest = model.baseline is None
            importances += weight * model.compute_importances(
                thread_count, normalize_trees=is_forest
            )
    return importances / (math.fsum(importances) or 1.0)
