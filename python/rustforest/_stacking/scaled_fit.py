"""Fits a stack's default final estimator independently of the units of its inputs."""

from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, is_classifier
from sklearn.preprocessing import StandardScaler
from sklearn.utils import check_array, get_tags

from .. import _sklearn_compat as compat
from .._input import read_weights
from .._types import Array, Floats, Matrix


class ScaledFit(BaseEstimator):
    """Fits a penalized linear model on rescaled inputs, and converts its coefficients back.

    It is the `final_estimator_` of `stack` only during `fit`. Afterwards `linear_model` predicts
    from the original inputs by itself.
    """

    def __init__(self, linear_model: Any, stack: Any) -> None:
        self.linear_model = linear_model
        self.stack = stack

    def fit(self, X: Any, y: Array, **params: Any) -> Self:
        X = check_array(X, accept_sparse="csr", dtype=np.float64, input_name="X")
        weights = read_weights(params.get("sample_weight"), len(y))
        offsets, scales = self._compute_scaling(X, y, weights)
        model = self.linear_model.fit(_rescale_columns(X, offsets, scales), y, **params)
        model.coef_ = model.coef_ / scales
        model.intercept_ = model.intercept_ - model.coef_ @ offsets
        return self

    def _compute_scaling(
        self, X: Matrix, y: Array, weights: Floats | None
    ) -> tuple[Floats, Floats]:
        """Return the offset and the scale of each column: predictions first, then passthrough."""
        if weights is not None:
            X = X[weights > 0]
            y = y[weights > 0]
            weights = weights[weights > 0]
        scaler = StandardScaler(with_mean=False).fit(X, sample_weight=weights)
        offsets = scaler.mean_
        scales = scaler.scale_
        methods = np.repeat(self.stack.stack_method_, compat.get_stack_output_counts(self.stack))

        # Standardizing a passthrough column that is mostly zero, such as a word count, would
        # nearly remove its penalty, and would make a sparse matrix dense.
        weights = np.ones(len(y)) if weights is None else weights
        is_mostly_zero = (X != 0).T @ weights < weights.sum() / 2
        is_mostly_zero[: len(methods)] = False
        maxima = abs(X).max(axis=0)
        maxima = maxima.toarray().ravel() if sparse.issparse(maxima) else maxima
        offsets[is_mostly_zero] = 0.0
        scales[is_mostly_zero] = np.where(maxima > 0, maxima, 1.0)[is_mostly_zero]

        if is_classifier(self.stack):
            # Probabilities and encoded labels have no unit.
            unitless_columns = np.flatnonzero(methods != "decision_function")
            offsets[unitless_columns] = 0.0
            scales[unitless_columns] = 1.0
        else:
            # A common scale keeps the penalty on a member whose predictions hardly vary.
            target_scaler = StandardScaler().fit(y[:, None], sample_weight=weights)
            scales[: len(methods)] = target_scaler.scale_[0]
        return offsets, scales

    def __sklearn_tags__(self) -> Any:
        return get_tags(self.linear_model)


def _rescale_columns(X: Matrix, offsets: Floats, scales: Floats) -> Matrix:
    if isinstance(X, np.ndarray):
        return (X - offsets) / scales
    # The product stores entries only in the columns whose offset is not zero.
    shifts = sparse.csr_array(np.ones((X.shape[0], 1))) @ sparse.csr_array(offsets[None, :])
    return (sparse.csr_array(X) - shifts) @ sparse.diags_array(1 / scales)
