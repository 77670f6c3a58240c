"""Predicts with a fitted histogram gradient boosting model, and inspects it."""

import numbers
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.utils import check_scalar

from .. import _core
from .._base import TreeModel
from .._ensemble.members import create_members
from .._fitted import Aggregation, FittedEnsemble
from .._input import Schema
from .._serialization import check_state
from .._sklearn_hist_compat import HistAttributesMixin
from .._tree import DecisionTreeRegressor
from .._types import Floats, Integers, IntLike, Matrix, Table
from .infinity import clip_infinity
from .learning_curves import read_learning_curves
from .raw_predictions import iterate_stages
from .stored_loss import StoredLossModel


class HistModel(StoredLossModel, HistAttributesMixin):
    """The fitted state of histogram gradient boosting, and the methods that read it."""

    _private_fitted_names = (
        *TreeModel._private_fitted_names,
        "_seed",
        "_discarded_iteration_count",
        "_feature_gains",
    )
    _cache_names = ("_cached_raw_predictions",)

    _seed: int
    #: The number of rounds after the best score, which the model does not keep.
    _discarded_iteration_count: int = 0
    #: The total gain of each feature. If it is None, the variance of the leaf values replaces it.
    _feature_gains: Floats | None = None

    def _get_aggregation(self) -> Aggregation:
        return "sum"

    def _encode_table(self, X: Table, schema: Schema) -> Matrix:
        return clip_infinity(super()._encode_table(X, schema))

    def _predict_raw(self, fitted: FittedEnsemble, X: Table) -> Floats:
        """Return raw predictions of shape (n_samples, n_trees_per_iteration_)."""
        if (raw := self._try_predict_row(fitted, X)) is not None:
            return raw
        # While a scorer runs, the raw predictions of its evaluation set are already computed.
        cached = vars(self).get("_cached_raw_predictions")
        if cached is not None and cached[0] is X:
            return np.array(cached[1])
        # The engine reports infinity, so finite data needs no scan.
        matrix = super()._encode_table(X, fitted.schema)
        trees = fitted.trees
        thread_count = self._resolve_thread_count(matrix.shape[0] * len(trees))
        try:
            return trees.predict(matrix, thread_count)
        except _core.InfinityError:
            return trees.predict(clip_infinity(matrix), thread_count)

    def _iterate_stages(self, fitted: FittedEnsemble, X: Table) -> Iterator[Floats]:
        return iterate_stages(fitted.trees, self._encode_table(X, fitted.schema), self.n_jobs)

    def _apply_trees(self, X: Table) -> Integers:
        """Return leaf indices in rows by rounds by outputs."""
        fitted = self._get_fitted()
        leaves: Integers = self._evaluate_trees(_core.Model.apply, fitted, X)
        return leaves.reshape(len(leaves), -1, fitted.trees.output_count)

    def get_tree(self, iteration: IntLike, output: IntLike = 0) -> DecisionTreeRegressor:
        """Return a copy of one tree, for `export_text`, `plot_tree` and the like.

        Parameters
        ----------
        iteration : int
            The index of the round, below `best_iteration_`. A negative one counts from the end.
        output : int, default=0
            With three or more classes, the index in `classes_` of the tree's class.

        Returns
        -------
        DecisionTreeRegressor
            It predicts what the tree adds to the raw prediction, after `learning_rate`.
        """
        fitted = self._get_fitted()
        output_count = fitted.trees.output_count
        round_count = len(fitted.trees) // output_count
        check_scalar(
            iteration, "iteration", numbers.Integral, min_val=-round_count, max_val=round_count - 1
        )
        check_scalar(output, "output", numbers.Integral, min_val=0, max_val=output_count - 1)
        tree_index = int(iteration) % round_count * output_count + int(output)
        member = FittedEnsemble(fitted.trees.select_trees([tree_index]), fitted.schema)
        template = DecisionTreeRegressor(handle_unknown=self.handle_unknown)
        tree: DecisionTreeRegressor = create_members(member, template, [])[0]
        if fitted.schema.names:
            tree.feature_names_in_ = np.array(fitted.schema.names, dtype=object)
        return tree

    @property
    def feature_importances_(self) -> Floats:
        """Each feature's fraction of the total gain."""
        return self._compute_impurity_importances()

    def _compute_impurity_importances(self) -> Floats:
        gains = self._feature_gains
        if gains is None:
            return super()._compute_impurity_importances()
        importances: Floats = gains / (gains.sum() or 1.0)
        return importances

    def _validate_state(self) -> None:
        super()._validate_state()
        if (gains := self._feature_gains) is not None:
            is_valid = gains.shape == (self.n_features_in_,) and gains.dtype == np.float64
            check_state(
                is_valid and (gains >= 0).all() and np.isfinite(gains.sum()),
                "_feature_gains does not have one finite, non-negative float per feature",
            )

    def _describe_fit(self) -> dict[str, str]:
        if not self.do_early_stopping_:
            return {}
        curves = read_learning_curves(self)
        facts = {"best iteration": f"{curves.best_iteration:,} of {self.n_iter_:,}"}
        for name, values in curves.values.items():
            best_value = values[curves.best_iteration - curves.first_iteration]
            facts[f"{name} {curves.metric}"] = f"{best_value:.4g}"
        return facts

    # scikit-learn calls the next three methods.

    def _raw_predict(self, X: Table) -> Floats:
        return self._predict_raw(self._get_fitted(), X)

    def _staged_raw_predict(self, X: Table) -> Iterator[Floats]:
        return self._iterate_stages(self._get_fitted(), X)

    def _compute_partial_dependence_recursion(self, grid: Any, target_features: Any) -> Floats:
        return self._compute_partial_dependence(grid, target_features)

    @property
    def n_iter_(self) -> int:
        """The number of rounds that were run."""
        return self.best_iteration_ + self._discarded_iteration_count

    @property
    def best_iteration_(self) -> int:
        """The number of rounds that the model keeps."""
        trees = self._get_fitted().trees
        return len(trees) // trees.output_count

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
