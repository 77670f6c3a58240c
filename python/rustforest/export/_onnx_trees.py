"""Trees as the attributes of ONNX's `TreeEnsemble` operator."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._nodes import TreeArrays
from .._types import Array, Floats, Integers

# Values of the attribute `nodes_modes`.
_BRANCH_LEQ = 0
_BRANCH_MEMBER = 6
# A protocol buffer is limited to 2 GB, and a split with its leaf takes up to about 50 bytes.
_MAX_SPLIT_COUNT = 2**31 // 50


class _ScalarTree(NamedTuple):
    """A pruned copy of a tree, in which each leaf adds one value to one output."""

    #: The nodes that remain splits.
    split_nodes: Integers
    #: For each node of the original tree, the output index and the value that it has as a leaf.
    leaf_outputs: Array
    leaf_values: Floats


class TreeEnsembleAttributes:
    """Accumulates the attributes of the operator, one tree at a time."""

    def __init__(self) -> None:
        self._chunks: dict[str, list[Array]] = defaultdict(list)
        self._split_count = 0
        self._leaf_count = 0

    def add_tree(self, tree: TreeArrays, node_values: Floats, first_output: int) -> None:
        """Add a tree. An ONNX leaf holds one value, so further values need pruned copies."""
        if len(tree.left) == 1:
            tree = _convert_leaf_to_stump(tree)
            node_values = node_values.repeat(3, axis=0)
        for scalar_tree in _iter_scalar_trees(tree, node_values):
            self._add_scalar_tree(tree, scalar_tree, first_output)

    def to_dict(self) -> dict[str, Array]:
        return {name: np.concatenate(chunks) for name, chunks in self._chunks.items()}

    def _add_scalar_tree(
        self, tree: TreeArrays, scalar_tree: _ScalarTree, first_output: int
    ) -> None:
        splits = scalar_tree.split_nodes
        is_categorical = np.isnan(tree.threshold[splits])
        missing_left = tree.missing_left[splits]
        # The listed categories take the true branch, and missing values take the other branch.
        is_true_branch_right = is_categorical & missing_left
        true_children = tree.left[splits] + is_true_branch_right
        false_children = tree.left[splits] + ~is_true_branch_right
        is_leaf = np.ones(len(tree.left), dtype=bool)
        is_leaf[splits] = False
        children = np.concatenate([true_children, false_children])
        leaves = children[is_leaf[children]]
        # The operator numbers splits and leaves separately, across all trees.
        onnx_ids = np.empty(len(tree.left), dtype=np.int64)
        onnx_ids[splits] = self._split_count + np.arange(len(splits))
        onnx_ids[leaves] = self._leaf_count + np.arange(len(leaves))
        attributes = {
            "tree_roots": np.array([self._split_count], dtype=np.int64),
            "nodes_featureids": tree.feature[splits],
            "nodes_modes": np.where(is_categorical, _BRANCH_MEMBER, _BRANCH_LEQ).astype(np.uint8),
            "nodes_splits": np.where(is_categorical, 0.0, tree.threshold[splits]),
            "nodes_missing_value_tracks_true": (missing_left & ~is_categorical).astype(np.int64),
            "nodes_truenodeids": onnx_ids[true_children],
            "nodes_trueleafs": is_leaf[true_children].astype(np.int64),
            "nodes_falsenodeids": onnx_ids[false_children],
            "nodes_falseleafs": is_leaf[false_children].astype(np.int64),
            "leaf_targetids": (first_output + scalar_tree.leaf_outputs[leaves]).astype(np.int64),
            "leaf_weights": scalar_tree.leaf_values[leaves],
        }
        if is_categorical.any():
            attributes["membership_values"] = _build_membership_values(
                tree, splits[is_categorical], false_children[is_categorical]
            )
        for name, chunk in attributes.items():
            self._chunks[name].append(chunk)
        self._split_count += len(splits)
        self._leaf_count += len(leaves)
        if self._split_count > _MAX_SPLIT_COUNT:
            raise ValueError(
                "This model is too large for ONNX, whose files are limited to 2 GB. "
                "Use to_treelite, or fewer or smaller trees."
            )


def _build_membership_values(
    tree: TreeArrays, splits: Integers, false_children: Integers
) -> Floats:
    """Return the category sets of `splits`, each terminated by NaN."""
    # onnxruntime merges a set with one on the same feature in its false branch if their true
    # branches have equal weights, even for different classes. A first member of -1, which is not
    # a category code, prevents that. It also replaces an empty set, which ONNX does not allow.
    has_parent_feature = tree.feature[false_children] == tree.feature[splits]
    chained_nodes = set(false_children[has_parent_feature].tolist())
    membership_values: list[float] = []
    for node in splits.tolist():
        codes = tree.categories[node]
        if node in chained_nodes or not codes:
            membership_values.append(-1)
        membership_values += codes
        membership_values.append(np.nan)
    return np.array(membership_values, dtype=np.float64)


def _iter_scalar_trees(tree: TreeArrays, node_values: Floats) -> Iterator[_ScalarTree]:
    """For each n, yield the tree of each leaf's nth nonzero value, pruned where there is none."""
    is_split = tree.left >= 0
    leaf_values = np.where(is_split[:, None], 0.0, node_values)
    # For each node, the maximum number of nonzero values in a leaf of its subtree.
    nonzero_counts = np.count_nonzero(leaf_values, axis=1)
    for splits in reversed(tree.group_splits_by_depth()):
        left = tree.left[splits]
        nonzero_counts[splits] = np.maximum(nonzero_counts[left], nonzero_counts[left + 1])
    nonzero_counts[0] = max(nonzero_counts[0], 1)
    outputs_nonzero_first = np.argsort(leaf_values == 0, axis=1, kind="stable")
    all_nodes = np.arange(len(leaf_values))
    for value_rank in range(nonzero_counts[0]):
        outputs = outputs_nonzero_first[:, value_rank]
        yield _ScalarTree(
            split_nodes=np.flatnonzero(is_split & (nonzero_counts > value_rank)),
            leaf_outputs=outputs,
            leaf_values=leaf_values[all_nodes, outputs],
        )


def _convert_leaf_to_stump(leaf: TreeArrays) -> TreeArrays:
    """Return a split with two copies of a single-leaf tree, because an ONNX root is a split."""
    return TreeArrays(
        left=np.array([1, -1, -1]),
        feature=np.zeros(3, dtype=np.int64),
        threshold=np.zeros(3),
        missing_left=np.zeros(3, dtype=bool),
        row_count=leaf.row_count.repeat(3),
        weight=leaf.weight.repeat(3),
        impurity=leaf.impurity.repeat(3),
        value=leaf.value.repeat(3, axis=0),
        categories={},
    )
