"""Proximities between rows."""

from dataclasses import dataclass
from numbers import Integral
from typing import overload

import numpy as np
from sklearn.utils import check_scalar

from .. import _core
from .._base import TreeModel
from .._predictions import get_csr_class
from .._training import get_forced_simd_level, translate_infinity_error
from .._types import Floats, IntLike, Matrix, SparseMatrix, TableLike
from ._checks import check_fitted_model, create_delayed_progress_bar


@dataclass(frozen=True)
class ProximityRequest:
    """The arguments of the engine's proximity functions."""

    model: _core.Model
    queries: Matrix
    #: None means `queries`.
    references: Matrix | None
    simd_level: str | None
    thread_count: int


@overload
def proximity(
    forest: TreeModel, X: TableLike, Y: TableLike | None = None, *, n_neighbors: None = None
) -> Floats: ...
@overload
def proximity(
    forest: TreeModel, X: TableLike, Y: TableLike | None = None, *, n_neighbors: IntLike
) -> SparseMatrix: ...
def proximity(
    forest: TreeModel,
    X: TableLike,
    Y: TableLike | None = None,
    *,
    n_neighbors: IntLike | None = None,
) -> Floats | SparseMatrix:
    """Return the fraction of the trees in which a row of `X` and a row of `Y` share a leaf.

    Parameters
    ----------
    forest : tree model
        A fitted forest of any kind, or another tree model.
    X : array-like, sparse matrix or data frame of shape (n_samples_X, n_features)
        The rows of the result.
    Y : array-like, sparse matrix or data frame of shape (n_samples_Y, n_features), default=None
        The columns of the result. None means `X`.
    n_neighbors : int, default=None
        Keep only this many of the highest proximities in each row, and return a sparse matrix. A
        tie goes to the lower column index, and zeros are not stored. If `Y` is None, a row is not
        its own neighbor.

    Returns
    -------
    ndarray or CSR matrix of shape (n_samples_X, n_samples_Y)

    Examples
    --------
    >>> from rustforest import RandomForestClassifier
    >>> forest = RandomForestClassifier(bootstrap=False).fit([[0], [1], [9]], ["a", "a", "b"])
    >>> proximity(forest, [[2], [8]], [[0], [1], [9]]).tolist()
    [[1.0, 1.0, 0.0], [0.0, 0.0, 1.0]]
    """
    estimator = check_fitted_model(forest, TreeModel, "proximity")
    if n_neighbors is not None:
        check_scalar(n_neighbors, "n_neighbors", Integral, min_val=1)
    fitted = estimator._get_fitted()
    queries = estimator._encode_table(X, fitted.schema)
    references = None if Y is None else estimator._encode_table(Y, fitted.schema)
    row_count = queries.shape[0]
    column_count = row_count if references is None else references.shape[0]
    work = (row_count + column_count) * len(fitted.trees)
    if n_neighbors is None:
        work += row_count * column_count
    thread_count = estimator._resolve_thread_count(work)
    request = ProximityRequest(
        fitted.trees, queries, references, get_forced_simd_level(), thread_count
    )
    with (
        translate_infinity_error(fitted.schema),
        create_delayed_progress_bar(row_count, "row", work) as progress,
    ):
        if n_neighbors is not None:
            neighbor_count = min(int(n_neighbors), column_count)
            arrays = _core.find_proximity_neighbors(request, neighbor_count, progress)
            return get_csr_class()(arrays, shape=(row_count, column_count))
        try:
            return _core.compute_proximities(request, progress)
        except MemoryError as error:
            byte_count = row_count * column_count * np.dtype(np.float64).itemsize
            raise MemoryError(
                f"The proximity matrix of shape ({row_count}, {column_count}) needs "
                f"{byte_count / 2**30:.3g} GiB. Pass n_neighbors for a sparse result."
            ) from error
