"""The leaf of each training row, from which the engine builds a forest's leaf index."""

import numpy as np

from .. import _core
from .._serialization import check_state
from .._types import Array, Matrix

#: The number of leaf indices that are computed at once: 32 MiB as `int64`.
LEAF_BATCH_SIZE = 2**22


def compute_training_leaves(trees: _core.Model, matrix: Matrix, thread_count: int) -> Array:
    """Return the leaf indices, with shape (trees, rows), in the smallest dtype that holds them."""
    row_count = matrix.shape[0]
    leaves = np.empty((len(trees), row_count), np.min_scalar_type(max(trees.node_counts)))
    batch_tree_count = max(LEAF_BATCH_SIZE // row_count, 1)
    for start in range(0, len(trees), batch_tree_count):
        stop = min(start + batch_tree_count, len(trees))
        leaves[start:stop] = trees.select_trees(range(start, stop)).apply(matrix, thread_count).T
    return leaves


def validate_training_leaves(leaves: Array, trees: _core.Model) -> None:
    """Raise `ValueError` unless `leaves`, which a file may have provided, index into `trees`."""
    check_state(
        leaves.dtype.kind == "u"
        and leaves.ndim == 2
        and len(leaves) == len(trees)
        and (leaves.max(axis=1) < trees.node_counts).all(),
        "the leaf indices of the training rows do not match the trees",
    )
