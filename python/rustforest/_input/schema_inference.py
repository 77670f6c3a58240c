"""Infers the schema of a training table, and converts the table in the same pass."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from .. import _core
from .._types import Array, Matrix
from .column_type import EMPTY_TYPE, NUMERIC_TYPE, ColumnType
from .columns import MAX_CATEGORIES, NumericColumn, check_category_count
from .conversion import create_converter
from .errors import name_column_errors
from .inference import MIN_VALUES_PER_CODE, Selection, extend_type, infer_type
from .readers import count_distinct_values, read_column
from .schema import Schema, assemble_matrix
from .summary import MAX_CODE_COUNT, summarize_column
from .tables import TableAdapter


@dataclass(frozen=True)
class CategoricalSelection:
    """The resolved `categorical_features` parameter."""

    #: The columns that it lists, or None for "from_dtype".
    listed_indices: Collection[int] | None

    def get_selection(self, index: int) -> Selection:
        """Return what the parameter says of a column."""
        if self.listed_indices is None:
            return "infer"
        return "listed" if index in self.listed_indices else "unlisted"


def infer_schema(
    table: TableAdapter,
    categorical_features: Any,
    fitted: Schema | None = None,
    n_jobs: int | None = None,
) -> tuple[Schema, Matrix]:
    """Return the schema of a training table, and its matrix.

    For a warm start, columns keep their `fitted` types, and new categories follow the old.
    """
    schema = create_untyped_schema(table)
    selection = select_categorical(categorical_features, schema)
    numeric_matrix = table.to_matrix()
    types: dict[int, ColumnType] = {}
    if numeric_matrix is not None:
        empty_indices = find_empty_columns(numeric_matrix)
        types = {
            index: EMPTY_TYPE for index in empty_indices if not fitted or index in fitted.types
        }

    def convert_column(index: int) -> Array:
        fitted_type = None if fitted is None else fitted.get_type(index)
        if fitted_type in (EMPTY_TYPE, ColumnType("ordinal")):
            fitted_type = None
        column_selection = selection.get_selection(index)
        if fitted_type is not None:
            column_selection = "listed" if fitted_type.kind == "categorical" else "unlisted"
        with name_column_errors(schema.describe_column(index)):
            native = table.get_column(index)
            if len(native) > MAX_CATEGORIES:
                _check_cardinality(native, column_selection)
            column = read_column(native)
            if column_selection == "listed" and isinstance(column, NumericColumn):
                column = column.factorize_values()
            summary = summarize_column(column)
            if fitted_type is None:
                types[index] = infer_type(summary, column_selection)
            else:
                types[index] = extend_type(fitted_type, summary)
            return create_converter(types[index]).convert_column(column, reject_unknown=False)

    converted_indices = {*(selection.listed_indices or ()), *(fitted.types if fitted else ())}
    matrix = assemble_matrix(table.shape, numeric_matrix, converted_indices, convert_column, n_jobs)
    types = {index: each for index, each in sorted(types.items()) if each != NUMERIC_TYPE}
    return replace(schema, types=types), matrix


def find_features_with_missing(matrix: Matrix) -> frozenset[int]:
    """Return the columns of an encoded matrix that hold any NaN."""
    if matrix.dtype.kind != "f":
        return frozenset()
    is_sparse = sparse.issparse(matrix)
    # `min` propagates NaN, and needs no temporary array.
    if not np.isnan((matrix.data if is_sparse else matrix).min(initial=0)):
        return frozenset()
    if is_sparse:
        entries = matrix.tocoo()
        return frozenset(np.unique(entries.col[np.isnan(entries.data)]).tolist())
    return frozenset(np.flatnonzero(np.isnan(matrix.min(axis=0))).tolist())


def find_empty_columns(matrix: Matrix) -> list[int]:
    """Return the columns of a numeric matrix that hold only NaN."""
    if matrix.dtype.kind != "f":
        return []
    if sparse.issparse(matrix):
        if not np.isnan(matrix.data).any():
            return []
        entries = matrix.tocoo()
        nan_counts = np.bincount(entries.col[np.isnan(entries.data)])
        return list(np.flatnonzero(nan_counts == matrix.shape[0]).tolist())
    # Blocks grow geometrically, so a column with a value costs about as many reads as precede it.
    indices = np.flatnonzero(np.isnan(matrix[0]))
    start = 1
    while len(indices) and start < len(matrix):
        end = start + min(start, 2**16)
        indices = indices[np.isnan(matrix[start:end, indices]).all(axis=0)]
        start = end
    return list(indices.tolist())


def _check_cardinality(native: Any, selection: Selection) -> None:
    """Refuse too many categories before they are read, which would take many seconds."""
    if selection == "unlisted":
        return
    if selection == "infer":
        sample = summarize_column(read_column(native[:MAX_CODE_COUNT]))
        parsed = _core.ParsedTexts(sample.texts)
        is_unparsed = np.array([pattern.kind == "unparsed" for pattern in parsed.patterns])
        unparsed_count = np.count_nonzero(is_unparsed[parsed.pattern_indices])
        if unparsed_count * MIN_VALUES_PER_CODE <= MAX_CODE_COUNT:
            return
    check_category_count(count_distinct_values(native))


def create_untyped_schema(table: TableAdapter) -> Schema:
    """Return a schema with the labels of `table`, and only numeric columns."""
    column_count = table.shape[1]
    labels = table.labels
    if not labels:
        return Schema(column_count)
    label_types = set(map(type, labels))
    are_texts = {issubclass(label_type, str) for label_type in label_types}
    if len(are_texts) > 1:
        raise TypeError(
            "Feature names are only supported if all input features have string names, but your "
            f"input has {sorted(each.__qualname__ for each in label_types)} as feature name / "
            "column name types. Convert them all to strings, as X.columns = X.columns.astype(str) "
            "does."
        )
    if are_texts == {False}:
        return Schema(
            column_count, labels=tuple(labels if label_types == {int} else map(str, labels))
        )
    if len(set(labels)) < len(labels):
        names, counts = np.unique(labels, return_counts=True)
        raise ValueError(f"X repeats the column names {names[counts > 1].tolist()}. Rename them.")
    return Schema(column_count, tuple(map(str, labels)))


def select_categorical(categorical_features: Any, schema: Schema) -> CategoricalSelection:
    """Resolve the `categorical_features` parameter against the columns of `schema`."""
    if isinstance(categorical_features, str):
        return CategoricalSelection(None)
    return CategoricalSelection(set(_find_listed_indices(categorical_features, schema)))


def _find_listed_indices(categorical_features: Any, schema: Schema) -> Sequence[int]:
    listed = np.asarray([] if categorical_features is None else categorical_features)
    if listed.size == 0:
        return []
    if listed.ndim != 1 or listed.dtype.kind not in "biuUO":
        raise ValueError(
            "categorical_features must list names, indices or booleans, "
            f"got {categorical_features!r}."
        )
    if listed.dtype.kind == "b":
        if listed.shape != (schema.feature_count,):
            raise ValueError(
                "categorical_features set as a boolean mask must have shape (n_features,), "
                f"got: {listed.shape}"
            )
        return list(np.flatnonzero(listed).tolist())
    if listed.dtype.kind in "iu":
        if listed.min() < 0 or listed.max() >= schema.feature_count:
            raise ValueError(
                "categorical_features set as integer indices must be in [0, n_features - 1]"
            )
        return list(listed.tolist())
    index_by_name = {name: index for index, name in enumerate(schema.names or ())}
    if unknown := [name for name in listed.tolist() if name not in index_by_name]:
        hint = "" if index_by_name else " X has no column names, so give indices or a mask."
        raise ValueError(f"categorical_features names {unknown}, which X does not have.{hint}")
    return [index_by_name[name] for name in listed.tolist()]
