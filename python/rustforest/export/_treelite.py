"""Export to Treelite: empty trees in version 4 of its format, whose field arrays are then set.

Treelite's builder needs several calls per node, which is too slow for millions of nodes, and its
deserializer copies its input three times.
"""

from __future__ import annotations

import json
import struct
from collections.abc import Iterator
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .._convert.fitted import FittedConversion
from .._convert.treelite_format import (
    BINARY_TASK,
    CATEGORICAL_NODE,
    ISOLATION_FOREST_TASK,
    LEAF_NODE,
    LESS_OR_EQUAL,
    LESS_THAN,
    MULTICLASS_TASK,
    NUMERICAL_NODE,
    POSTPROCESSORS,
    REGRESSION_TASK,
)
from .._fitted import FittedEnsemble, FittedIsolationForest
from .._nodes import TreeArrays
from .._optional import import_optional
from .._types import Array, EstimatorLike
from ._encode import resolve_dtype
from ._ensemble import get_exportable_ensemble, iter_additive_trees
from ._metadata import build_metadata

if TYPE_CHECKING:
    from treelite import Model

# Treelite's enum TypeInfo.
_TYPE_CODES = {"float32": 2, "float64": 3}
# The node count, a flag, the lengths of 21 arrays and two counts of optional fields, all zero.
_EMPTY_TREE = bytes(struct.calcsize("<i?21Qii"))


def to_treelite(model: EstimatorLike, *, dtype: DTypeLike = np.float64) -> Model:
    """Convert a tree, a forest or boosted trees to Treelite, which GPU runtimes read.

    Its input is the result of `encode`, and its predictions have the shape (n_samples, n_outputs,
    n_classes). A boosted model of two classes predicts only the probability of the second. By
    Treelite's convention, an isolation forest predicts `-score_samples`.

    Parameters
    ----------
    model : estimator
        A fitted model.
    dtype : float32 or float64, default=float64
        The type of thresholds, leaf values and sums. float32 raises an error if some threshold
        needs float64.

    Returns
    -------
    treelite.Model
    """
    treelite = import_optional("treelite", "treelite")
    fitted = get_exportable_ensemble(model)
    float_dtype = resolve_dtype(fitted, dtype)
    trees = fitted.trees
    if fitted.aggregation == "sum":
        has_one_target = fitted.output_count == 1 or fitted.link == "softmax"
        class_counts = [trees.output_count] if has_one_target else [1] * trees.output_count
        leaf_mask = np.ones((1, 1), dtype=bool)
    else:
        class_counts = trees.class_counts or [1] * trees.output_count
        # A leaf is a matrix of outputs by classes, padded to the largest class count.
        leaf_mask = np.arange(max(class_counts)) < np.array(class_counts)[:, None]
    header = b"".join(_serialize_header(fitted, class_counts, leaf_mask.shape, float_dtype))
    treelite_model: Model = treelite.Model.deserialize_bytes(header + _EMPTY_TREE * len(trees))
    for tree_index, (tree, _) in enumerate(iter_additive_trees(fitted)):
        accessor = treelite_model.get_tree_accessor(tree_index)
        for name, values in _build_tree_fields(tree, leaf_mask, float_dtype).items():
            accessor.set_field(name, values)
    return treelite_model


def _serialize_header(
    fitted: FittedEnsemble,
    class_counts: list[int],
    leaf_shape: tuple[int, ...],
    float_dtype: np.dtype[Any],
) -> Iterator[bytes]:
    baseline = fitted.trees.baseline
    tree_count = len(fitted.trees)
    postprocessor = POSTPROCESSORS[fitted.link]
    ratio_c = 1.0
    if isinstance(fitted, FittedIsolationForest):
        task = ISOLATION_FOREST_TASK
        postprocessor = "exponential_standard_ratio"
        ratio_c = fitted.expected_path_length
    elif fitted.classes is None:
        task = REGRESSION_TASK
    elif max(class_counts) == 1 and baseline is not None:
        task = BINARY_TASK
    else:
        task = MULTICLASS_TASK
        if fitted.link == "identity":
            postprocessor = "identity_multiclass"
        elif fitted.link == "sigmoid":
            postprocessor = "multiclass_ova"
    sigmoid_alpha = fitted.link_scale if isinstance(fitted, FittedConversion) else 1.0
    type_code = _TYPE_CODES[float_dtype.name]
    averages_trees = baseline is None
    output_count = len(class_counts)
    max_class_count = max(class_counts)

    yield struct.pack("<iiiBBQ", 4, 0, 0, type_code, type_code, tree_count)
    yield struct.pack("<iB?i", fitted.schema.feature_count, task, averages_trees, output_count)
    yield _serialize_array(class_counts, "<i4")
    yield _serialize_array(leaf_shape, "<i4")
    # The output and the class that each tree adds to, where -1 means all.
    for count, leaf_length in zip((output_count, max_class_count), leaf_shape, strict=True):
        indices = np.full(tree_count, -1) if leaf_length > 1 else np.arange(tree_count) % count
        yield _serialize_array(indices, "<i4")
    yield _serialize_text(postprocessor)
    # The parameters `sigmoid_alpha` and `ratio_c` of the postprocessor.
    yield struct.pack("<ff", sigmoid_alpha, ratio_c)
    yield _serialize_array(baseline or np.zeros(output_count * max_class_count), "<f8")
    yield _serialize_text(json.dumps(build_metadata(fitted)))
    # The number of optional model fields.
    yield struct.pack("<i", 0)


def _build_tree_fields(
    tree: TreeArrays, leaf_mask: Array, float_dtype: np.dtype[Any]
) -> dict[str, Array]:
    """Return the arrays of one tree, with Treelite's names and types. Gains are not exported."""
    node_count = len(tree.left)
    is_leaf = tree.left < 0
    # Treelite's JSON dump cannot represent infinity, so infinite thresholds get exact equivalents.
    # `x <= inf` is a categorical split whose right child has no categories.
    separates_missing = tree.threshold == np.inf
    has_categories = np.isnan(tree.threshold)
    is_categorical = has_categories | separates_missing
    is_numerical = ~is_leaf & ~is_categorical
    # Leaves and splits alternate unpredictably, so products with masks are faster than `np.where`.
    node_types = (
        is_leaf * np.int8(LEAF_NODE)
        + is_numerical * np.int8(NUMERICAL_NODE)
        + is_categorical * np.int8(CATEGORICAL_NODE)
    )
    with np.errstate(over="ignore"):
        thresholds = np.where(is_numerical, tree.threshold, 0.0).astype(float_dtype, copy=False)
    operators = is_numerical * np.int8(LESS_OR_EQUAL)
    # `x <= -inf` is `x < the lowest finite value`.
    is_negative_infinity = thresholds == -np.inf
    operators[is_negative_infinity] = LESS_THAN
    thresholds[is_negative_infinity] = np.finfo(float_dtype).min
    # The listed categories go in the opposite direction to missing values.
    categories_go_right = (has_categories & tree.missing_left) | separates_missing
    category_lists = [tree.categories[node] for node in sorted(tree.categories)]
    category_codes = np.fromiter(chain.from_iterable(category_lists), np.uint32)
    category_counts = np.zeros(node_count, dtype=np.uint64)
    category_counts[has_categories] = [len(codes) for codes in category_lists]
    left_children = tree.left.astype(np.int32)
    return {
        "num_nodes": np.array([node_count], np.int32),
        "has_categorical_split": np.array([is_categorical.any()], np.uint8),
        "node_type": node_types,
        "cleft": left_children,
        "cright": left_children + ~is_leaf,
        "split_index": np.maximum(tree.feature, -1).astype(np.int32),
        "default_left": tree.missing_left.view(np.uint8),
        "threshold": thresholds,
        "cmp": operators,
        "category_list_right_child": categories_go_right.view(np.uint8),
        **_build_list_fields("category_list", category_codes, category_counts),
        **_build_leaf_fields(tree, leaf_mask, float_dtype),
        "data_count": tree.row_count.view(np.uint64),
        "data_count_present": np.ones(node_count, np.uint8),
        "sum_hess": tree.weight,
        "sum_hess_present": np.isfinite(tree.weight).view(np.uint8),
    }


def _build_leaf_fields(
    tree: TreeArrays, leaf_mask: Array, float_dtype: np.dtype[Any]
) -> dict[str, Array]:
    """Return the leaf values: scalars, or vectors in the shape of `leaf_mask`."""
    is_leaf = tree.left < 0
    leaves = np.flatnonzero(is_leaf)
    with np.errstate(over="ignore"):
        values = tree.value.take(leaves, axis=0).astype(float_dtype, copy=False)
    if not np.isfinite(values).all():
        raise ValueError(f"A leaf value overflows {float_dtype.name}. Use dtype=np.float64.")
    scalars = np.zeros(len(is_leaf), float_dtype)
    if leaf_mask.size == 1:
        scalars[leaves] = values[:, 0]
        vectors = np.empty(0, float_dtype)
        lengths = np.zeros(len(is_leaf), np.uint64)
    else:
        vectors = np.zeros((len(leaves), *leaf_mask.shape), float_dtype)
        vectors[:, leaf_mask] = values
        lengths = is_leaf * np.uint64(leaf_mask.size)
    return {"leaf_value": scalars, **_build_list_fields("leaf_vector", vectors.ravel(), lengths)}


def _build_list_fields(name: str, items: Array, lengths: Array) -> dict[str, Array]:
    """Return one list per node: the concatenated `items`, start offsets and end offsets."""
    end_offsets = np.cumsum(lengths) if len(items) else lengths
    return {name: items, f"{name}_begin": end_offsets - lengths, f"{name}_end": end_offsets}


def _serialize_text(text: str) -> bytes:
    return _serialize_array(np.frombuffer(text.encode(), np.uint8), "u1")


def _serialize_array(items: ArrayLike, dtype: DTypeLike) -> bytes:
    array = np.asarray(items, dtype=dtype)
    return struct.pack("<Q", array.size) + array.tobytes()
