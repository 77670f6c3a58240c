"""The inputs of an ONNX graph that takes one tensor per column, and the nodes that encode them."""

from typing import Any, NamedTuple

import numpy as np

from .._convert.fitted import FittedConversion
from .._fitted import FittedEnsemble
from .._input import ColumnType
from .._types import Array
from .._unused_categories import drop_unused_categories
from ._onnx_graph import GraphBuilder

# What onnxruntime's Python API makes of NaN, None and `pandas.NA`, and the documented empty string.
_MISSING_TEXTS = ("", "nan", "None", "<NA>")
_FLOAT64 = np.dtype(np.float64)
_STRING = np.dtype(object)


class RawColumn(NamedTuple):
    """An input of shape (n_samples,)."""

    name: str
    dtype: np.dtype[Any]
    #: The type by which the graph encodes it.
    column_type: ColumnType


def list_raw_columns(fitted: FittedEnsemble, numeric_dtype: np.dtype[Any]) -> list[RawColumn]:
    """Return the inputs, or raise `ValueError` for a column that a tensor cannot hold."""
    schema = fitted.encoder.table_schema if isinstance(fitted, FittedConversion) else fitted.schema
    used_schema = drop_unused_categories(schema, fitted.trees)
    columns = []
    for feature in range(schema.feature_count):
        name = str(schema.labels[feature]) if schema.labels else schema.get_name(feature)
        column_type = used_schema.get_type(feature)
        if not name:
            raise ValueError(f"Column {feature} has an empty name, which ONNX does not allow.")
        if column_type.text_values or column_type.unit == "%":
            raise ValueError(
                f"{schema.describe_column(feature)} has {column_type.describe_contents()}. ONNX "
                "cannot parse that text, and a number cannot stand for it. Convert the column "
                "before fit, declare it in categorical_features, or use raw_columns=False."
            )
        dtype = _select_dtype(schema.get_type(feature), numeric_dtype)
        if dtype == _STRING and len(set(_to_texts(column_type))) < len(column_type.categories):
            raise ValueError(
                f"{schema.describe_column(feature)} has a number and its text as two categories, "
                "which a tensor of strings cannot distinguish. Use raw_columns=False."
            )
        columns.append(RawColumn(name, dtype, column_type))
    if len({column.name for column in columns}) < len(columns):
        raise ValueError("Two columns have the same name, which ONNX does not allow.")
    return columns


def _select_dtype(column_type: ColumnType, numeric_dtype: np.dtype[Any]) -> np.dtype[Any]:
    if not column_type.has_categories:
        return numeric_dtype if column_type.kind == "numeric" else _FLOAT64
    # Wide integers are strings, because `float64` would merge them and `int64` has no NaN.
    are_floats = bool(column_type.categories) and all(
        isinstance(category, float) or (isinstance(category, int) and abs(category) <= 2**53)
        for category in column_type.categories
    )
    return _FLOAT64 if are_floats else _STRING


def _to_texts(column_type: ColumnType) -> list[str]:
    return list(map(str, column_type.format_categories()))


def add_raw_column_nodes(
    graph: GraphBuilder, columns: list[RawColumn], *, reject_unknown: bool
) -> str:
    """Return the name of the float64 matrix of all features, with categories as their codes."""
    blocks = []
    for column in columns:
        column_type = column.column_type
        if not column_type.has_categories:
            values = graph.add_cast(column.name, np.float64)
        elif column_type.categories:
            values = _add_category_lookup(graph, column, reject_unknown)
        else:
            values = graph.add_node(
                "Expand", np.array(np.nan), graph.add_node("Shape", column.name)
            )
        blocks.append(graph.add_node("Unsqueeze", values, np.array([1])))
    return graph.add_node("Concat", *blocks, axis=1)


def _add_category_lookup(graph: GraphBuilder, column: RawColumn, reject_unknown: bool) -> str:
    """Return the name of each value's code, which is NaN for a missing value."""
    category_count = len(column.column_type.categories)
    keys: Array
    if column.dtype == _STRING:
        texts = dict.fromkeys([*_to_texts(column.column_type), *_MISSING_TEXTS])
        keys = np.array(list(texts), dtype=object)
    else:
        keys = np.array([*column.column_type.categories, np.nan], dtype=np.float64)
    codes = np.r_[np.arange(category_count), np.nan]
    indices = graph.add_node(
        "LabelEncoder",
        column.name,
        domain="ai.onnx.ml",
        keys_tensor=keys,
        values_int64s=np.minimum(np.arange(len(keys), dtype=np.int64), category_count),
        # ONNX has no operator that raises an error, but an index out of bounds is one.
        default_int64=len(codes) if reject_unknown else category_count,
    )
    result = graph.add_node("Gather", codes, indices)
    # A runtime reports the name of the node that failed.
    graph.nodes[-1].name = f"check for an unknown category in {column.name}"
    return result
