"""Infinite feature values, which boosting treats as the largest finite ones."""

import numpy as np
from scipy import sparse

from .._types import Matrix

_MAX_FINITE = np.finfo(np.float64).max


def clip_infinity(matrix: Matrix) -> Matrix:
    """Return `matrix` if it has no infinite value, or else a `float64` copy without any."""
    is_sparse = sparse.issparse(matrix)
    if matrix.dtype.kind != "f" or not np.isinf(matrix.data if is_sparse else matrix).any():
        return matrix
    clipped = matrix.astype(np.float64)
    values = clipped.data if is_sparse else clipped
    np.clip(values, -_MAX_FINITE, _MAX_FINITE, out=values)
    return clipped
