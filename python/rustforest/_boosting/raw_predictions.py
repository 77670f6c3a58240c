"""The raw predictions of a boosted model: by round, and converted by the link function."""

from collections.abc import Iterator

import numpy as np

from .. import _core
from .._fitted import FittedEnsemble
from .._threads import resolve_thread_count
from .._types import Array, Floats, Matrix

# The stages are predicted in blocks of about this many values, which fit in an L2 cache.
_MAX_BLOCK_VALUES = 2**16


def predict_rounds(
    trees: _core.Model, tree_indices: range, matrix: Matrix, n_jobs: int | None = None
) -> Floats:
    """Return rows by trees: the contribution of each of `tree_indices` to its output."""
    thread_count = resolve_thread_count(n_jobs, matrix.shape[0] * len(tree_indices))
    return trees.select_trees(tree_indices).predict_per_tree(matrix, thread_count)


def iterate_stages(
    trees: _core.Model, matrix: Matrix, n_jobs: int | None = None
) -> Iterator[Floats]:
    """Yield the raw predictions after each round."""
    raw = np.array(trees.baseline)
    output_count = trees.output_count
    block_rounds = max(_MAX_BLOCK_VALUES // max(matrix.shape[0] * output_count, 1), 1)
    block_length = block_rounds * output_count
    for start in range(0, len(trees), block_length):
        block = predict_rounds(
            trees, range(len(trees))[start : start + block_length], matrix, n_jobs
        )
        for column in range(0, block.shape[1], output_count):
            raw = raw + block[:, column : column + output_count]
            yield raw.copy()


def convert_raw_to_labels(raw: Floats, fitted: FittedEnsemble) -> Array:
    """Return the class with the largest raw prediction. A single column is the second class's."""
    labels: Array = fitted.predicted_labels.take(_core.find_top_classes(raw).ravel())
    return labels


def convert_raw_to_probabilities(raw: Floats, fitted: FittedEnsemble) -> Floats:
    """Return class probabilities, from a column per class or from the second class's log odds."""
    if len(fitted.predicted_labels) == 2:
        return _core.compute_binary_probabilities(raw)
    return _core.compute_softmax(raw)


def convert_raw_to_targets(raw: Floats, fitted: FittedEnsemble) -> Floats:
    """Return a regressor's predictions."""
    return np.exp(raw[:, 0]) if fitted.link == "exp" else raw[:, 0]
