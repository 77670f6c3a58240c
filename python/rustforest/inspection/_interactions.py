"""SHAP interaction values."""

import math
import sys

import numpy as np

from .. import _core
from .._training import get_forced_simd_level
from .._types import TableLike
from ._additive import ExplainableModel, KernelOutput, ShapRequest, ShapValues, explain_model
from ._checks import create_delayed_progress_bar

_BYTES_PER_GIB = 2**30


def shap_interaction_values(model: ExplainableModel, X: TableLike) -> ShapValues:
    """Attribute each prediction to pairs of features, with exact path-dependent TreeSHAP.

    Each row gets a symmetric matrix, in the convention of `shap.TreeExplainer`. The entries
    (i, j) and (j, i) each hold half of the Shapley interaction index of the two features. The
    diagonal holds the main effects, so the sum over either feature axis equals `shap_values`.

    Parameters
    ----------
    model : tree model
        Any fitted model that `shap_values` accepts.
    X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
        The rows to explain.

    Returns
    -------
    Bunch
        The arguments of `shap.Explanation`.

        values : ndarray of shape (n_samples, n_features, n_features)
            A fourth axis holds the classes or the outputs, if there are several.
        base_values, data, feature_names
            As in the result of `shap_values`.

    Raises
    ------
    MemoryError
        If `values` cannot be allocated. The message gives its size.

    Examples
    --------
    >>> from rustforest import DecisionTreeRegressor
    >>> tree = DecisionTreeRegressor().fit([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 0, 0, 8])
    >>> result = shap_interaction_values(tree, [[1, 1]])
    >>> result.base_values.tolist(), result.values.round(6).tolist()
    ([2.0], [[[2.0, 1.0], [1.0, 2.0]]])
    """
    return explain_model(model, X, "shap_interaction_values", _compute_interaction_values)


def _compute_interaction_values(request: ShapRequest) -> KernelOutput:
    trees = request.fitted.trees
    row_count = request.matrix.shape[0]
    output_count = sum(trees.class_counts) if trees.class_counts else trees.output_count
    shape = (row_count, trees.n_features, trees.n_features, output_count)
    byte_count = math.prod(shape) * np.dtype(np.float64).itemsize
    memory_error = MemoryError(
        f"The interaction values need {byte_count / _BYTES_PER_GIB:,.1f} GiB, for the shape "
        f"(n_samples, n_features, n_features, n_outputs) = {shape}. Explain fewer rows per call."
    )
    # NumPy raises `ValueError` for a size beyond the address space.
    if byte_count > sys.maxsize:
        raise memory_error
    work = row_count * sum(trees.node_counts) + math.prod(shape)
    with create_delayed_progress_bar(row_count, "row", work) as progress:
        try:
            values, expected_prediction = _core.compute_shap_values(
                trees,
                request.matrix,
                interactions=True,
                hard_voting=request.hard_voting,
                simd_level=get_forced_simd_level(),
                thread_count=request.estimator._resolve_thread_count(work),
                progress=progress,
            )
        except MemoryError as error:
            raise memory_error from error
    return KernelOutput(values.reshape(shape), np.array(expected_prediction))
