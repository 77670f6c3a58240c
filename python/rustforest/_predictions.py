"""Converts the engine's output, which has all outputs side by side, to scikit-learn's shapes."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn import get_config

from ._types import Array, SparseMatrix


def split_by_output(values: Array, classes: Any) -> Any:
    """Split an array of rows by classes into one per output, if `classes` is a list."""
    if not isinstance(classes, list):
        return values
    return np.split(values, np.cumsum([len(labels) for labels in classes[:-1]]), axis=1)


def select_labels(probabilities: Array, classes: Any) -> Array:
    """Return the most probable label in each output. A tie goes to the first."""
    if not isinstance(classes, list):
        labels: Array = classes.take(probabilities.argmax(axis=1))
        return labels
    by_output = split_by_output(probabilities, classes)
    return np.stack(list(map(select_labels, by_output, classes, strict=True)), axis=1)


def compute_log_probabilities(probabilities: Any) -> Any:
    """Return the logarithm of a result of `predict_proba`."""
    if isinstance(probabilities, list):
        return [np.log(output) for output in probabilities]
    return np.log(probabilities)


def squeeze_single_output(values: Array) -> Array:
    """Drop the last axis, that of the outputs, if its length is 1."""
    return values[..., 0] if values.shape[-1] == 1 else values


def get_csr_class() -> type[SparseMatrix]:
    """Return the class of sparse results, which scikit-learn's `sparse_interface` selects."""
    uses_arrays = get_config().get("sparse_interface") == "sparray"
    csr_class: type[SparseMatrix] = sparse.csr_array if uses_arrays else sparse.csr_matrix
    return csr_class
