"""The columns that a model was fitted on, and the conversion of a table to the trees' matrix."""

import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, reduce
from typing import Any

import numpy as np
from scipy import sparse

from .. import _core
from .._serialization import register_record
from .._serialization.validation import check_attribute_types, check_unique_keys
from .._threads import resolve_thread_count
from .._types import Array, Matrix
from .arrays import NATIVE_DTYPES, copy_as_dtype, replace_sparse_columns
from .column_type import EMPTY_TYPE, NUMERIC_TYPE, ColumnType, merge_types
from .conversion import CategoryConverter, ColumnConverter, create_converter
from .errors import ColumnError, name_column_errors
from .migration import migrate_version_1_fields
from .readers import read_column
from .tables import TableAdapter, select_record_values
from .values import Category

# Up to this many rows, converting Python objects is faster than setting up arrays per column.
_SMALL_BATCH_ROW_COUNT = 8
# In shorter columns, the code that holds the GIL takes longer than the code that releases it.
_MIN_PARALLEL_ROW_COUNT = 20_000
# About this many values are checked in the time that one row takes in one tree.
_CODE_CHECKS_PER_STEP = 8
# The types that need no conversion in a numeric column. Python's `int` may overflow `float64`.
_FIXED_WIDTH_TYPES = frozenset({float, bool, *(dtype.type for dtype in NATIVE_DTYPES)})
_NUMERIC_CONVERTER = create_converter(NUMERIC_TYPE)


@register_record("Schema", migrate=migrate_version_1_fields)
@dataclass(frozen=True)
class Schema:
    """The names and types of the columns that a model was fitted on."""

    feature_count: int
    #: The column labels, if they were strings.
    names: tuple[str, ...] | None = None
    #: The type of each column that did not have a numeric dtype and at least one value.
    types: dict[int, ColumnType] = field(default_factory=dict)
    #: The column labels, if they were of another type, such as integers.
    labels: tuple[Category, ...] | None = None
    #: The columns that had a missing value, or None if that was not recorded. Only pictures use it.
    features_with_missing: frozenset[int] | None = field(default=None, compare=False)

    def get_type(self, index: int) -> ColumnType:
        """Return the type of a column."""
        return self.types.get(index, NUMERIC_TYPE)

    @cached_property
    def categories(self) -> dict[int, tuple[Category, ...]]:
        """The categories of each categorical column."""
        items = sorted(self.types.items())
        return {index: each.categories for index, each in items if each.kind == "categorical"}

    @cached_property
    def converted_features(self) -> frozenset[int]:
        """The columns whose values are not the numbers that the trees compare."""
        return frozenset(index for index, each in self.types.items() if each.kind != "empty")

    @cached_property
    def is_all_numeric(self) -> bool:
        """Whether a numeric matrix needs no conversion."""
        return not self.converted_features

    @cached_property
    def keys(self) -> Sequence[Any]:
        """The keys of the columns in a dict."""
        return self.names or self.labels or range(self.feature_count)

    def get_name(self, index: int) -> str:
        """Return a column's name, or scikit-learn's default name for it."""
        return self.names[index] if self.names else f"x{index}"

    def describe_column(self, index: int) -> str:
        """Return the reference to a column at the start of a message."""
        return f"Column {self.keys[index]!r}"

    def is_compatible_with(self, other: Schema) -> bool:
        """Return whether both schemas encode any table to the same matrix."""
        has_same_names = None in (self.names, other.names) or self.names == other.names
        return has_same_names and (self.feature_count, self.types) == (
            other.feature_count,
            other.types,
        )

    def select_columns(self, indices: Sequence[int]) -> Schema:
        """Return the schema of `X[:, indices]`."""
        features_with_missing = None
        if self.features_with_missing is not None:
            features_with_missing = frozenset(
                new for new, old in enumerate(indices) if old in self.features_with_missing
            )
        return Schema(
            len(indices),
            self.names and tuple(self.names[index] for index in indices),
            {new: self.types[old] for new, old in enumerate(indices) if old in self.types},
            features_with_missing=features_with_missing,
        )

    def add_features_with_missing(self, others: Iterable[Schema]) -> Schema:
        """Return this schema with the union of its `features_with_missing` and that of `others`."""
        union: set[int] = set()
        for schema in (self, *others):
            if schema.features_with_missing is None:
                return replace(self, features_with_missing=None)
            union |= schema.features_with_missing
        return replace(self, features_with_missing=frozenset(union))

    def drop_categories(self, indices: Iterable[int]) -> Schema:
        """Remove the training texts of columns that no tree reads. They then accept any value."""
        types = dict(self.types)
        for index in types.keys() & set(indices):
            if types[index].has_categories:
                types[index] = ColumnType(types[index].kind)
            elif types[index].text_values:
                types[index] = EMPTY_TYPE
        return replace(self, types=types)

    def _validate_state(self) -> None:
        """Raise `ValueError` unless the fields, which a file provided, are consistent."""
        if (
            self.names is not None
            and not len(self.names) == len(set(self.names)) == self.feature_count
        ):
            raise ValueError("its column names do not match its column count")
        if self.labels is not None and len(self.labels) != self.feature_count:
            raise ValueError("its column labels do not match its column count")
        if not all(0 <= index < self.feature_count for index in self.types):
            raise ValueError("it has a type for a column that does not exist")
        for column_type in self.types.values():
            check_attribute_types(column_type, ["categories"])
            check_unique_keys(column_type.categories)

    def check_labels(self, table: TableAdapter) -> None:
        """Refuse a table whose column labels differ from the fitted ones, if both have labels."""
        expected = self.names or self.labels
        if expected is None or table.labels is None or tuple(table.labels) == expected:
            return
        # A CSV file or JSON turns integer labels into text.
        expected_names = list(map(str, expected))
        actual_names = list(map(str, table.labels))
        if actual_names == expected_names:
            return
        # The wording is scikit-learn's, whose estimator checks match it.
        lines = ["The feature names should match those that were passed during fit."]
        for heading, names in [
            ("unseen at fit time", set(actual_names) - set(expected_names)),
            ("seen at fit time, yet now missing", set(expected_names) - set(actual_names)),
        ]:
            if names:
                shown = sorted(names)[:5] + ["..."] * (len(names) > 5)
                lines += [f"Feature names {heading}:", *(f"- {name}" for name in shown)]
        if len(lines) == 1:
            lines.append("Feature names must be in the same order as they were in fit.")
        raise ValueError("\n".join(lines) + "\n")

    def encode_table(
        self, table: TableAdapter, reject_unknown: bool = False, n_jobs: int | None = 1
    ) -> Matrix:
        """Return the matrix for a table with these columns."""
        if self.is_all_numeric and (matrix := table.to_matrix()) is not None:
            return matrix
        columns = _try_to_lists(table) if table.shape[0] <= _SMALL_BATCH_ROW_COUNT else None
        if columns is not None:
            converted = [
                self._convert_values(index, values, reject_unknown)
                for index, values in enumerate(columns)
            ]
            return np.array(converted, dtype=np.float64).T

        matrix = table.to_matrix()
        converted_features = self.converted_features
        if isinstance(matrix, np.ndarray) and self._code_counts:
            work = len(matrix) * len(self._code_counts) // _CODE_CHECKS_PER_STEP
            thread_count = resolve_thread_count(n_jobs, work)
            converted_features -= set(
                _core.find_valid_coded_features(matrix, self._code_counts, thread_count)
            )

        def convert_column(index: int) -> Array:
            with name_column_errors(self.describe_column(index)):
                converter = self.get_converter(index)
                if type(converter) is ColumnConverter:
                    return np.full(table.shape[0], np.nan)
                return converter.convert_column(
                    read_column(table.get_column(index)), reject_unknown
                )

        return assemble_matrix(table.shape, matrix, converted_features, convert_column, n_jobs)

    def encode_record(self, record: Mapping[Any, Any], reject_unknown: bool) -> Array | None:
        """Return the matrix for one dict, or None if its values may be columns."""
        row = select_record_values(record, self.keys)
        if not isinstance(row[0], str | float | int | None):
            return None
        for index, codes in enumerate(self._exact_codes):
            value = row[index]
            if codes is None:
                if type(value) is float or (type(value) is int and value.bit_length() < 1000):
                    continue
            elif type(value) is str and value in codes:
                row[index] = codes[value]
                continue
            if value is None:
                row[index] = math.nan
            else:
                row[index] = self._convert_values(index, [value], reject_unknown)[0]
        return np.array([row], dtype=np.float64)

    def _convert_values(self, index: int, values: list[Any], reject_unknown: bool) -> Any:
        if index not in self.types and _FIXED_WIDTH_TYPES.issuperset(map(type, values)):
            return values
        try:
            return self.get_converter(index).convert_values(values, reject_unknown)
        except ColumnError as error:
            raise error.add_column_name(self.describe_column(index)) from None

    def get_converter(self, index: int) -> ColumnConverter:
        """Return the converter of a column."""
        return self._converters.get(index, _NUMERIC_CONVERTER)

    @cached_property
    def _converters(self) -> dict[int, ColumnConverter]:
        return {index: create_converter(each) for index, each in self.types.items()}

    @cached_property
    def _code_counts(self) -> dict[int, int]:
        """The category count of each column whose categories equal their codes."""
        return {
            index: len(each.categories)
            for index, each in self.types.items()
            if each.has_categories
            and each.category_kind == "numeric"
            and all(category == code for code, category in enumerate(each.categories))
        }

    @cached_property
    def _exact_codes(self) -> list[dict[Any, float] | None]:
        """For each column, the values that map to a code directly, or None if it is numeric."""
        exact_codes: list[dict[Any, float] | None] = [None] * self.feature_count
        for index, converter in self._converters.items():
            if isinstance(converter, CategoryConverter):
                exact_codes[index] = converter.index.code_by_category
            else:
                exact_codes[index] = {}
        return exact_codes

    def __getstate__(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self)}


def _try_to_lists(table: TableAdapter) -> list[list[Any]] | None:
    try:
        return table.to_lists()
    except OverflowError, ValueError:
        # Python's dates hold no nanoseconds, and no year past 9999. Arrays hold both.
        return None


def assemble_matrix(
    shape: tuple[int, int],
    numeric_matrix: Matrix | None,
    converted_indices: Collection[int],
    convert_column: Callable[[int], Array],
    n_jobs: int | None,
) -> Matrix:
    """Build the trees' matrix. Of a `numeric_matrix`, only `converted_indices` are converted."""
    if numeric_matrix is None:
        return _convert_all_columns(shape, convert_column, n_jobs)
    if converted_indices and sparse.issparse(numeric_matrix):
        replacements = {index: convert_column(index) for index in sorted(converted_indices)}
        return replace_sparse_columns(numeric_matrix, replacements)
    matrix = numeric_matrix
    for index in sorted(converted_indices):
        values = convert_column(index)
        if matrix is numeric_matrix:
            # Categories that are numbered from zero are their own codes, and need no copy.
            if np.array_equal(values, matrix[:, index], equal_nan=True):
                continue
            matrix = copy_as_dtype(matrix, np.float64, "F")
        matrix[:, index] = values
    return matrix


def _convert_all_columns(
    shape: tuple[int, int], convert_column: Callable[[int], Array], n_jobs: int | None
) -> Array:
    row_count, column_count = shape
    matrix = np.empty(shape, order="F")

    def fill_column(index: int) -> None:
        matrix[:, index] = convert_column(index)

    thread_count = resolve_thread_count(n_jobs) if row_count >= _MIN_PARALLEL_ROW_COUNT else 1
    _core.run_tasks(fill_column, column_count, thread_count)
    return matrix


def merge_schemas(schemas: Sequence[Schema]) -> Schema:
    """Return the schema that has every category of `schemas`, which have the same columns."""
    named = next((schema for schema in schemas if schema.names or schema.labels), schemas[0])
    types = {}
    for index in sorted({index for schema in schemas for index in schema.types}):
        with name_column_errors(named.describe_column(index)):
            merged = reduce(merge_types, (schema.get_type(index) for schema in schemas))
        if merged != NUMERIC_TYPE:
            types[index] = merged
    return replace(named, types=types).add_features_with_missing(schemas)
