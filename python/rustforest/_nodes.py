"""One tree as NumPy arrays, for the code that imports, prints, plots or exports it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from . import _core
from ._threads import resolve_thread_count
from ._types import Array, Floats, Integers


@dataclass(frozen=True)
class TreeArrays:
    """An entry per node. The root is node 0, and a parent comes before its children."""

    #: The left child, or -1 for a leaf. The right child is the next node.
    left: Integers
    feature: Integers
    #: The largest value that goes left, or NaN for a categorical split.
    threshold: Floats
    missing_left: Array
    row_count: Integers
    weight: Floats
    impurity: Floats
    #: The class probabilities or the regression values, with the outputs concatenated.
    value: Floats
    #: For each categorical split, the codes that go to the opposite side from missing values.
    categories: dict[int, list[int]]

    @classmethod
    def from_model(cls, model: _core.Model, tree_index: int = 0) -> TreeArrays:
        return cls(**model.get_tree_arrays(tree_index))

    @property
    def right(self) -> Integers:
        return np.where(self.left < 0, -1, self.left + 1)

    def group_splits_by_depth(self) -> list[Integers]:
        """Return the splits at each depth, from the root down."""
        groups = []
        nodes = np.zeros(1, dtype=np.int64)
        while len(splits := nodes[self.left[nodes] >= 0]):
            groups.append(splits)
            nodes = np.concatenate([self.left[splits], self.left[splits] + 1])
        return groups

    def reduce_subtrees(self, combine: Callable[[Integers, Integers], Integers]) -> Integers:
        """Return 1 for each leaf, and `combine` of its children's results for each split."""
        results = np.ones(len(self.left), dtype=np.int64)
        for splits in reversed(self.group_splits_by_depth()):
            left = self.left[splits]
            results[splits] = combine(results[left], results[left + 1])
        return results

    def compute_float32_safe_mask(self) -> Array:
        """Return for each node whether a cast to `float32` preserves the side of every value."""
        with np.errstate(over="ignore"):
            max_left_value = self.threshold.astype(np.float32)
            min_right_value = np.nextafter(self.threshold, np.inf).astype(np.float32)
        is_safe: Array = (
            (max_left_value != min_right_value) | np.isinf(self.threshold) | (self.left < 0)
        )
        return is_safe


@dataclass(frozen=True, kw_only=True)
class ImportedTree:
    """Another library's tree, in the format that `import_trees` reads. The root is node 0."""

    #: Identifies the tree within its model.
    key: int
    n_features: int
    class_counts: list[int] | None = None
    criterion: str = "squared_error"
    #: Whether a split's value and impurity do not follow from those of its children.
    stores_internal_nodes: bool = False
    #: Whether a value is cast to `float32` before it is compared with a threshold.
    casts_to_float32: bool
    #: The left child, or -1 for a leaf.
    left: Integers
    right: Integers
    feature: Integers
    #: The largest value that goes left.
    threshold: Floats
    missing_left: Array
    row_count: Integers
    weight: Floats
    impurity: Floats
    value: Floats
    #: For each categorical split, the codes that go to the opposite side from missing values.
    categories: dict[int, list[int]]


def import_trees(trees: Sequence[ImportedTree]) -> _core.Model:
    """Return the model that averages `trees`."""
    node_count = sum(len(tree.left) for tree in trees)
    return _core.import_trees(trees, resolve_thread_count(None, node_count))
