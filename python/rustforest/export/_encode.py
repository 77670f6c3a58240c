"""The input matrix of an exported model, and its dtype."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from .. import _core
from .._base import TreeModel
from .._fitted import FittedEnsemble
from .._nodes import TreeArrays
from .._training import make_infinity_error
from .._types import Array, EstimatorLike, TableLike
from .._voting import VotingEnsemble, list_averaged_models
from ._ensemble import get_fitted_ensemble
from ._weighted_mean import WeightedTrees


def encode(model: EstimatorLike, X: TableLike, *, dtype: DTypeLike | None = None) -> Array:
    """Convert a table to the input matrix of an exported model.

    Categories become their codes, numbers and dates in text are parsed, dates and times become
    microseconds, and missing values and unknown categories become NaN.

    Parameters
    ----------
    model : estimator
        The fitted model that was exported.
    X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
        Rows in any form that `predict` accepts.
    dtype : float32, float64 or None, default=None
        As for `to_onnx`: None is float32 unless some threshold needs float64.

    Returns
    -------
    ndarray of shape (n_samples, n_features)
        Dense and in C order, because these runtimes treat a sparse zero as a missing value.
    """
    fitted = get_fitted_ensemble(model)
    matrix = get_encoding_estimator(model)._encode_table(X, fitted.schema)
    dense_matrix = matrix.toarray() if sparse.issparse(matrix) else matrix
    is_infinite = np.isinf(dense_matrix)
    if is_infinite.any():
        feature = int(is_infinite.any(axis=0).argmax())
        raise make_infinity_error(fitted.schema, _core.InfinityError(feature))
    # A value beyond the range of float32 becomes infinite, and so still reaches the same child.
    with np.errstate(over="ignore"):
        return np.ascontiguousarray(dense_matrix, dtype=resolve_dtype(fitted, dtype))


def get_encoding_estimator(model: Any) -> TreeModel:
    """Return the estimator that reads the tables of `model`: itself, or its first member."""
    encoder: TreeModel = model
    if isinstance(model, VotingEnsemble):
        encoder, _ = list_averaged_models(model, "encode")[0]
    return encoder


def resolve_dtype(fitted: FittedEnsemble, requested_dtype: DTypeLike | None) -> np.dtype[Any]:
    """Validate the `dtype` of an export. None selects the narrowest that preserves all splits."""
    if requested_dtype is None:
        return np.dtype(np.float32 if _is_float32_safe(fitted) else np.float64)
    dtype = np.dtype(requested_dtype)
    if dtype not in (np.float32, np.float64):
        raise ValueError(f"dtype must be float32 or float64, got {dtype}.")
    if dtype == np.float32 and not _is_float32_safe(fitted):
        raise ValueError(
            "This model has a threshold between values that float32 cannot tell apart. "
            "Use dtype=np.float64."
        )
    return dtype


def _is_float32_safe(fitted: FittedEnsemble) -> bool:
    trees: object = fitted.trees
    if isinstance(trees, WeightedTrees):
        return all(_is_float32_safe(member) for member, _ in trees.members)
    # Cached, because it reads every tree, and `encode` runs for every request.
    if "is_float32_safe" not in fitted.cache:
        fitted.cache["is_float32_safe"] = all(
            TreeArrays.from_model(fitted.trees, tree_index).compute_float32_safe_mask().all()
            for tree_index in range(len(fitted.trees))
        )
    return bool(fitted.cache["is_float32_safe"])
