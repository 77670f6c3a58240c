"""The ONNX nodes that encode input tensors as the matrix that the trees read."""

from typing import Any, NamedTuple

import numpy as np

from .._input import Schema
from ._onnx_graph import GraphBuilder


class InputTensor(NamedTuple):
    """A tensor of shape (n_samples, column_count) that holds consecutive features."""

    name: str
    #: Strings have the object dtype.
    dtype: np.dtype[Any]
    column_count: int


def add_encoding_nodes(graph: GraphBuilder, schema: Schema, inputs: list[InputTensor]) -> str:
    """Return the name of a float64 matrix of all features, with categories as their codes."""
    column_count = sum(tensor.column_count for tensor in inputs)
    if column_count != schema.feature_count:
        raise ValueError(
            f"The ONNX input has {column_count} columns, expected "
            f"n_features_in_={schema.feature_count}."
        )
    blocks = []
    start = 0
    for tensor in inputs:
        features = range(start, start + tensor.column_count)
        start = features.stop
        if tensor.dtype.kind != "O" and schema.types.keys().isdisjoint(features):
            blocks.append(graph.add_cast(tensor.name, np.float64))
            continue
        for index, feature in enumerate(features):
            column = graph.add_node("Gather", tensor.name, np.array([index]), axis=1)
            blocks.append(_add_column_nodes(graph, schema, feature, column, tensor.dtype))
    return blocks[0] if len(blocks) == 1 else graph.add_node("Concat", *blocks, axis=1)


def _add_column_nodes(
    graph: GraphBuilder, schema: Schema, feature: int, column: str, dtype: np.dtype[Any]
) -> str:
    column_type = schema.get_type(feature)
    categories = column_type.categories
    is_text_input = dtype.kind == "O"
    if column_type.kind == "empty" or (column_type.has_categories and not categories):
        # No split uses the column.
        return graph.add_node("Expand", np.array(np.nan), graph.add_node("Shape", column))
    if feature not in schema.types and not is_text_input:
        return graph.add_cast(column, np.float64)
    if (
        column_type.has_categories
        and column_type.category_kind == "numeric"
        and all(isinstance(category, str) == is_text_input for category in categories)
    ):
        if is_text_input:
            return _add_text_lookup(graph, column, categories)
        keys = _convert_to_keys(categories, dtype)
        if len(np.unique(keys)) == len(keys):
            return _add_number_lookup(graph, column, keys)
    raise ValueError(
        f"{schema.describe_column(feature)} has {column_type.describe_contents()}, which ONNX "
        f"cannot compute from a tensor of {'strings' if is_text_input else dtype}. Convert the "
        "column in an earlier pipeline step, or use rustforest.export.to_onnx with encode."
    )


def _add_text_lookup(graph: GraphBuilder, column: str, categories: tuple[Any, ...]) -> str:
    """Return the name of each string's code, which is NaN if it is not a category."""
    positions = graph.add_node(
        "LabelEncoder",
        column,
        domain="ai.onnx.ml",
        keys_strings=list(categories),
        values_int64s=np.arange(1, len(categories) + 1, dtype=np.int64),
        default_int64=0,
    )
    return _add_code_lookup(graph, positions, len(categories))


def _convert_to_keys(categories: tuple[Any, ...], dtype: np.dtype[Any]) -> Any:
    """Return the float64 value of each category in a tensor of `dtype`."""
    keys = np.array(categories, dtype=np.float64)
    if dtype.kind == "f":
        # As in `predict`, a category matches its value in a narrower float type.
        with np.errstate(over="ignore"):
            return keys.astype(dtype).astype(np.float64)
    return keys


def _add_number_lookup(graph: GraphBuilder, column: str, keys: Any) -> str:
    """Return the name of each number's index in `keys`, which is NaN if it is absent."""
    # `LabelEncoder` has no float64 keys before `ai.onnx.ml` 4.
    is_match = graph.add_node("Equal", graph.add_cast(column, np.float64), np.r_[np.nan, keys])
    positions = graph.add_node("ArgMax", graph.add_cast(is_match, np.int32), axis=1)
    return _add_code_lookup(graph, positions, len(keys))


def _add_code_lookup(graph: GraphBuilder, positions: str, category_count: int) -> str:
    """Map position 0 to NaN, and position `code + 1` to `code`."""
    return graph.add_node("Gather", np.r_[np.nan, np.arange(category_count)], positions)
