"""Arrays, sparse matrices, data frames and records behind one interface."""

import numbers
from collections.abc import Mapping, Sequence
from itertools import chain
from operator import itemgetter
from typing import Any, Protocol

import narwhals as nw
import numpy as np
from narwhals import dependencies
from scipy import sparse
from sklearn.utils import check_array

from .. import _core
from .._types import Array, Matrix, Table
from .arrays import to_native_array, to_native_sparse
from .readers import unwrap_pandas

# `float64` holds every integer below this exactly.
_EXACT_INTEGER_LIMIT = 2**53


class TableAdapter(Protocol):
    """A user's table."""

    @property
    def shape(self) -> tuple[int, int]: ...

    @property
    def labels(self) -> Sequence[Any] | None:
        """The column labels, of any type."""

    def to_matrix(self) -> Matrix | None:
        """Return the table, copied only if necessary, or None unless all its dtypes are numeric."""

    def get_column(self, index: int) -> Any:
        """Return a column in a form that `read_column` accepts."""

    def to_lists(self) -> list[list[Any]] | None:
        """Return each column as Python objects, or None if the table is sparse."""


def open_table(X: Table, estimator_name: str, keys: Sequence[Any] | None = None) -> TableAdapter:
    """Wrap `X`, and check its shape. `keys` selects the columns of a dict or a list of dicts."""
    table = _wrap_table(X, estimator_name, keys)
    row_count, column_count = table.shape
    for count, noun, limit in [
        (row_count, "sample", _core.MAX_ROWS),
        (column_count, "feature", _core.MAX_COLUMNS),
    ]:
        if count == 0:
            raise ValueError(
                f"Found array with 0 {noun}(s) (shape={table.shape}) while a minimum of 1 is "
                f"required by {estimator_name}."
            )
        if count > limit:
            raise ValueError(f"X has {count:,} {noun}s, and the limit is {limit:,}.")
    return table


def _wrap_table(X: Table, estimator_name: str, keys: Sequence[Any] | None) -> TableAdapter:
    if dependencies.is_pandas_dataframe(X):
        return _PandasAdapter(X)
    # A sparse matrix in DOK format is a dict too.
    if sparse.issparse(X):
        if X.ndim != 2:
            raise ValueError(f"Expected 2D input, got input with shape {X.shape}.")
        return _SparseAdapter(X)
    if isinstance(X, Mapping):
        return _wrap_mapping(X, keys)
    if isinstance(X, list | tuple):
        if X and isinstance(X[0], Mapping) and not sparse.issparse(X[0]):
            return _wrap_records(X, keys)
    elif not isinstance(X, np.ndarray):
        pyarrow = dependencies.get_pyarrow()
        is_batch = pyarrow is not None and isinstance(X, pyarrow.RecordBatch)
        frame = nw.from_native(
            pyarrow.Table.from_batches([X]) if is_batch else X, pass_through=True
        )
        if isinstance(frame, nw.DataFrame):
            return _NarwhalsAdapter(frame)
        if isinstance(frame, nw.LazyFrame):
            raise TypeError("X is a lazy table. Collect it first, or see rustforest.dask.")
    array = _convert_rows(X) if isinstance(X, list | tuple) else np.asarray(X)
    if array.ndim != 2:
        # scikit-learn's message says how to reshape.
        check_array(
            array, dtype=None, ensure_all_finite=False, estimator=estimator_name, input_name="X"
        )
    if np.ma.is_masked(X):
        kind = array.dtype.kind
        fill_dtype = array.dtype if kind in "mM" else None
        array = np.where(X.mask, np.array(np.nan if kind in "fiub" else None, fill_dtype), array)
    return _ArrayAdapter(array)


def _convert_rows(rows: Sequence[Any]) -> Array:
    """Convert a list of rows, without turning numbers into text or rounding integers."""
    first_row = rows[0] if rows and isinstance(rows[0], list | tuple) else ()
    if not any(isinstance(value, str) for value in first_row):
        array = np.asarray(rows)
        may_be_rounded = array.dtype.kind == "f" and (np.abs(array) >= _EXACT_INTEGER_LIMIT).any()
        if array.dtype.kind not in "US" and not may_be_rounded:
            return array
    array = np.array(rows, dtype=object)
    # NumPy reports rows of unequal length only when it chooses the dtype.
    return array if array.ndim == 2 else np.asarray(rows)


def _wrap_mapping(mapping: Mapping[Any, Any], keys: Sequence[Any] | None) -> TableAdapter:
    """Wrap one record, or a dict of columns."""
    keys = list(mapping) if keys is None else keys
    values = select_record_values(mapping, keys)
    if not values or not all(map(_is_column, values)):
        return _ListAdapter([[value] for value in values], keys, row_count=1)
    columns = [list(column) for column in values]
    for key, column in zip(keys, columns, strict=True):
        if len(column) != len(columns[0]):
            raise ValueError(
                f"Column {key!r} has {len(column):,} values, but {keys[0]!r} {len(columns[0]):,}."
            )
    return _ListAdapter(columns, keys, len(columns[0]))


def _is_column(value: Any) -> bool:
    return isinstance(value, list | tuple) or len(getattr(value, "shape", ())) == 1


def _wrap_records(records: Sequence[Any], keys: Sequence[Any] | None) -> TableAdapter:
    if other_types := [each for each in set(map(type, records)) if not issubclass(each, Mapping)]:
        raise TypeError(f"X mixes dicts with rows of type {other_types[0].__name__}.")
    keys = list(dict.fromkeys(chain.from_iterable(records))) if keys is None else keys
    try:
        columns = [list(map(itemgetter(key), records)) for key in keys]
    except KeyError:
        rows = [select_record_values(record, keys, index) for index, record in enumerate(records)]
        columns = list(map(list, zip(*rows, strict=True)))
    return _ListAdapter(columns, keys, len(records))


def select_record_values(
    record: Mapping[Any, Any], keys: Sequence[Any], record_index: int = 0
) -> list[Any]:
    """Return the values of `record` in the order of `keys`."""
    try:
        return list(map(record.__getitem__, keys))
    except KeyError:
        pass
    # JSON turns integer labels into text.
    keys = [
        str(key) if isinstance(key, numbers.Number) and key not in record else key for key in keys
    ]
    if absent_keys := [key for key in keys if key not in record]:
        raise ValueError(
            f"Record {record_index} of X lacks the columns {absent_keys[:10]}. "
            "Pass None for a missing value."
        )
    return [record[key] for key in keys]


class _ListAdapter:
    def __init__(self, columns: list[list[Any]], labels: Sequence[Any], row_count: int) -> None:
        self.columns = columns
        self.labels = labels
        self.shape = row_count, len(columns)

    def to_matrix(self) -> None:
        return None

    def get_column(self, index: int) -> list[Any]:
        return self.columns[index]

    def to_lists(self) -> list[list[Any]]:
        return self.columns


class _ArrayAdapter:
    labels = None

    def __init__(self, array: Array) -> None:
        self.array = array
        self.shape = array.shape[0], array.shape[1]

    def to_matrix(self) -> Matrix | None:
        return to_native_array(self.array) if self.array.dtype.kind in "fiub" else None

    def get_column(self, index: int) -> Array:
        return self.array[:, index]

    def to_lists(self) -> list[list[Any]]:
        # `tolist` gives some dates as plain integers.
        is_temporal = self.array.dtype.kind in "mM"
        return list(map(list, self.array.T)) if is_temporal else list(self.array.T.tolist())


class _SparseAdapter:
    labels = None

    def __init__(self, matrix: Any) -> None:
        self.matrix = matrix
        self.shape = matrix.shape[0], matrix.shape[1]
        self.is_validated = False

    def to_matrix(self) -> Matrix:
        if not self.is_validated:
            self.matrix = to_native_sparse(self.matrix)
            self.is_validated = True
        return self.matrix

    def get_column(self, index: int) -> Any:
        return self.to_matrix()[:, [index]].toarray()[:, 0]

    def to_lists(self) -> None:
        return None


class _PandasAdapter:
    """pandas has object columns, sparse columns and 2-D blocks, which narwhals does not expose."""

    def __init__(self, frame: Any) -> None:
        self.frame = frame
        self.shape: tuple[int, int] = frame.shape
        self.labels: list[Any] = frame.columns.tolist()

    def to_matrix(self) -> Matrix | None:
        dtypes = set(self.frame.dtypes.tolist())
        if not all(dtype.kind in "fiub" for dtype in dtypes):
            return None
        if all(isinstance(dtype, np.dtype) for dtype in dtypes):
            common_dtype = np.result_type(*dtypes) if len(dtypes) > 1 else None
            return to_native_array(self.frame.to_numpy(dtype=common_dtype))
        pandas = dependencies.get_pandas()
        fill_values = [getattr(dtype, "fill_value", None) for dtype in dtypes]
        if all(isinstance(value, numbers.Real | np.bool_) and value == 0 for value in fill_values):
            # SciPy has no common dtype for booleans and numbers.
            frame = (
                self.frame.astype(pandas.SparseDtype(float, 0)) if len(dtypes) > 1 else self.frame
            )
            return to_native_sparse(frame.sparse.to_coo())
        return self.frame.to_numpy(dtype=np.float64, na_value=np.nan)

    def get_column(self, index: int) -> Any:
        return unwrap_pandas(self.frame.iloc[:, index])

    def to_lists(self) -> list[list[Any]]:
        cells = self.frame.iat
        row_count, column_count = self.shape
        return [[cells[row, index] for row in range(row_count)] for index in range(column_count)]


class _NarwhalsAdapter:
    def __init__(self, frame: nw.DataFrame[Any]) -> None:
        self.frame = frame
        self.shape = frame.shape
        self.labels: list[Any] = frame.columns

    def to_matrix(self) -> Matrix | None:
        dtypes = set(self.frame.schema.dtypes())
        is_numeric = all(dtype.is_float() or dtype.is_integer() for dtype in dtypes)
        if not is_numeric or any(dtype in (nw.Int128, nw.UInt128) for dtype in dtypes):
            return None
        # Polars would combine unsigned and signed 64-bit integers as Int128, which NumPy lacks.
        needs_cast = len(dtypes) > 1 and any(dtype == nw.UInt64 for dtype in dtypes)
        frame = self.frame.select(nw.all().cast(nw.Float64)) if needs_cast else self.frame
        return to_native_array(frame.to_numpy())

    def get_column(self, index: int) -> Any:
        series = self.frame.get_column(self.labels[index])
        return series.to_native() if series.implementation.is_pyarrow() else series

    def to_lists(self) -> list[list[Any]]:
        return list(map(list, zip(*self.frame.rows(), strict=True)))
