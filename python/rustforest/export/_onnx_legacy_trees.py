"""Trees as the attributes of `TreeEnsembleRegressor`, for graphs limited to `ai.onnx.ml` 3."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from .._nodes import TreeArrays
from .._types import Array, Floats
from ._onnx_graph import AdditiveTree, GraphBuilder


class LegacyGraphBuilder(GraphBuilder):
    """Uses `TreeEnsembleRegressor`, which compares and adds in float64 but returns float32."""

    def add_tree_sums(self, features: str, trees: Iterable[AdditiveTree], output_count: int) -> str:
        attributes = _TreeRegressorAttributes()
        for tree in trees:
            attributes.add_tree(*tree)
        sums = self.add_node(
            "TreeEnsembleRegressor",
            features,
            domain="ai.onnx.ml",
            n_targets=output_count,
            **attributes.to_dict(),
        )
        return self.add_cast(sums, np.float64)


class _TreeRegressorAttributes:
    """Accumulates the attributes of the operator, one tree at a time."""

    def __init__(self) -> None:
        self._chunks: dict[str, list[Array]] = defaultdict(list)
        self._tree_count = 0

    def add_tree(self, tree: TreeArrays, node_values: Floats, first_output: int) -> None:
        """Add a tree. A categorical split becomes a chain of equality tests with one true child."""
        # onnxruntime merges successive tests on one feature if their true branches have equal first
        # weights. Starting each chain with -1, which is not a category code, prevents that.
        chain_lengths = np.ones(len(tree.left), dtype=np.int64)
        for node, codes in tree.categories.items():
            chain_lengths[node] += len(codes)
        chain_ends = np.cumsum(chain_lengths)
        onnx_ids = chain_ends - chain_lengths
        is_leaf = tree.left < 0
        is_categorical = np.isnan(tree.threshold)
        # The listed categories take the true branch, and missing values take the other branch.
        is_true_branch_right = is_categorical & tree.missing_left
        true_ids = np.where(is_leaf, 0, onnx_ids[tree.left + is_true_branch_right])
        false_ids = np.where(is_leaf, 0, onnx_ids[tree.left + ~is_true_branch_right])
        modes = np.select([is_leaf, is_categorical], [b"LEAF", b"BRANCH_EQ"], b"BRANCH_LEQ")
        node_attributes = {
            "nodes_treeids": np.full(len(is_leaf), self._tree_count, dtype=np.int64),
            "nodes_modes": modes,
            "nodes_featureids": np.where(is_leaf, 0, tree.feature),
            "nodes_values_as_tensor": tree.threshold,
            "nodes_missing_value_tracks_true": (tree.missing_left & ~is_categorical).astype("i8"),
            "nodes_truenodeids": true_ids,
            "nodes_falsenodeids": false_ids,
        }
        attributes = {name: array.repeat(chain_lengths) for name, array in node_attributes.items()}
        attributes["nodes_nodeids"] = np.arange(chain_ends[-1], dtype=np.int64)
        for node, codes in tree.categories.items():
            start = onnx_ids[node]
            end = chain_ends[node]
            attributes["nodes_values_as_tensor"][start:end] = [-1, *codes]
            attributes["nodes_falsenodeids"][start : end - 1] = np.arange(start + 1, end)

        is_stored = node_values != 0
        # Each leaf needs at least one weight.
        is_stored[~is_stored.any(axis=1), 0] = True
        leaves, outputs = np.nonzero(is_stored & is_leaf[:, None])
        attributes |= {
            "target_treeids": np.full(len(leaves), self._tree_count, dtype=np.int64),
            "target_nodeids": onnx_ids[leaves],
            "target_ids": (first_output + outputs).astype(np.int64),
            "target_weights_as_tensor": node_values[leaves, outputs],
        }
        for name, chunk in attributes.items():
            self._chunks[name].append(chunk)
        self._tree_count += 1

    def to_dict(self) -> dict[str, Array]:
        return {name: np.concatenate(chunks) for name, chunks in self._chunks.items()}
