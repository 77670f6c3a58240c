"""Reads one column of NumPy, pandas, Arrow or any library that narwhals supports."""

from collections.abc import Callable
from typing import Any

import narwhals as nw
import numpy as np
from narwhals import dependencies

from .. import _core
from .._types import Array
from .arrays import to_native_array
from .columns import Column, FactorizedColumn, NumericColumn, compact_codes, factorize_objects
from .errors import ColumnError, make_unsupported_type_error
from .values import to_microseconds

# Up to this many rows, a Python dict is faster than setting up a library's hash table.
_SMALL_COLUMN_ROW_COUNT = 200


def read_column(native: Any) -> Column:
    """Read a list, a 1-D array, a pandas extension array, an Arrow array or a narwhals series."""
    if isinstance(native, list):
        return factorize_objects(native)
    if isinstance(native, np.ndarray):
        return _read_numpy(native)
    if isinstance(native, nw.Series):
        return _read_narwhals(native)
    if dependencies.is_pyarrow_chunked_array(native):
        return _read_arrow(native)
    return _read_pandas(native)


def _read_numpy(values: Array) -> Column:
    kind = values.dtype.kind
    if kind in "fiub":
        return NumericColumn(to_native_array(values) if kind == "b" else values)
    if kind in "mM":
        return NumericColumn(to_microseconds(values), "duration" if kind == "m" else "datetime")
    if kind == "c":
        raise ColumnError("holds complex numbers. Complex data not supported: split it in two.")
    return factorize_objects(values.tolist())


def unwrap_pandas(values: Any) -> Any:
    """Return the NumPy, Arrow or extension array behind a pandas series or index."""
    dtype = values.dtype
    if isinstance(dtype, np.dtype) or hasattr(dtype, "fill_value"):
        return np.asarray(values)
    if getattr(dtype, "storage", None) == "pyarrow":
        return values.array.__arrow_array__()
    return values.array


def _read_pandas(array: Any) -> Column:
    dtype = array.dtype
    if dtype.name == "category":
        categories = unwrap_pandas(array.categories)
        get_order = (lambda: _to_list(categories)) if dtype.ordered else None
        return _read_dictionary(categories, array.codes, get_order)
    if dtype.kind in "iu":
        return NumericColumn(array.to_numpy(dtype.numpy_dtype, na_value=0), "numeric", array.isna())
    if dtype.kind in "fb":
        return NumericColumn(array.to_numpy(dtype=np.float64, na_value=np.nan))
    if dtype.kind == "M":
        return NumericColumn(to_microseconds(array.tz_convert(None).to_numpy()), "datetime_tz")
    codes, distinct = array.factorize()
    return FactorizedColumn(distinct.tolist(), codes, is_declared=dtype.name == "interval")


def _read_dictionary(
    dictionary: Any, codes: Array, get_order: Callable[[], list[Any]] | None
) -> FactorizedColumn:
    """Read a categorical dtype. Only the entries of `dictionary` that `codes` uses are read."""
    used_codes, new_codes = compact_codes(codes, len(dictionary))
    values = _to_list(dictionary.take(used_codes))
    return FactorizedColumn(values, new_codes, True, get_order)


def _to_list(native: Any) -> list[Any]:
    column = read_column(native)
    if isinstance(column, NumericColumn):
        is_boolean = str(getattr(native, "type", None) or native.dtype).startswith("bool")
        column = (NumericColumn(column.values > 0) if is_boolean else column).factorize_values()
    return list(map([*column.values, None].__getitem__, column.codes.tolist()))


def _read_arrow(array: Any) -> Column:
    pa = dependencies.get_pyarrow()
    if pa.types.is_dictionary(array.type):
        return _read_arrow_dictionary(array)
    array = _cast_arrow_views(array)
    if not _is_arrow_text(array):
        return _read_narwhals(nw.from_native(array, series_only=True))
    if len(array) <= _SMALL_COLUMN_ROW_COUNT:
        return factorize_objects(array.to_pylist())
    encoded = array.dictionary_encode().combine_chunks()
    texts = encoded.dictionary.to_numpy(zero_copy_only=False).tolist()
    return FactorizedColumn(texts, encoded.indices.fill_null(-1).to_numpy())


def _is_arrow_text(array: Any) -> bool:
    return str(array.type) in ("string", "large_string")


def _cast_arrow_views(array: Any) -> Any:
    """Most of Arrow's compute functions have no kernel for string views."""
    plain_type = {"string_view": "large_string", "binary_view": "large_binary"}.get(str(array.type))
    return array if plain_type is None else array.cast(plain_type)


def _read_arrow_dictionary(array: Any) -> FactorizedColumn:
    pa = dependencies.get_pyarrow()
    dictionaries = [pa.array([], array.type.value_type)]
    code_chunks = [np.empty(0, dtype=np.int64)]
    offset = 0
    for chunk in array.chunks:
        if not chunk.dictionary.equals(dictionaries[-1]):
            offset += len(dictionaries[-1])
            dictionaries.append(chunk.dictionary)
        codes = chunk.indices.cast(pa.int64()).fill_null(-1).to_numpy()
        code_chunks.append(np.where(codes < 0, -1, codes + offset))
    dictionaries = [_cast_arrow_views(dictionary) for dictionary in dictionaries]

    def get_order() -> list[Any]:
        return merge_orders([_to_list(pa.chunked_array([each])) for each in dictionaries])

    return _read_dictionary(
        pa.chunked_array(dictionaries),
        np.concatenate(code_chunks),
        get_order if array.type.ordered else None,
    )


def merge_orders(orders: list[list[Any]]) -> list[Any]:
    """Return the longest of the category orders of a column's parts. It must contain the others."""
    longest = max(orders, key=len)
    for order in orders:
        remaining = iter(longest)
        if not all(category in remaining for category in order):
            raise ColumnError(
                "is an ordered categorical whose parts declare different categories or orders. "
                "Give all parts the same dtype."
            )
    return longest


def _read_narwhals(series: nw.Series[Any]) -> Column:
    dtype = series.dtype
    if dtype.is_nested():
        raise make_unsupported_type_error(str(dtype))
    if dtype in (nw.Int128, nw.UInt128):
        return factorize_objects(series.to_list())
    if dtype.is_integer() and series.null_count():
        return NumericColumn(series.fill_null(0).to_numpy(), "numeric", series.is_null().to_numpy())
    if dtype.is_float() or dtype.is_integer():
        return NumericColumn(series.to_numpy())
    if dtype == nw.Boolean:
        return NumericColumn(series.cast(nw.Float64).to_numpy())
    if isinstance(dtype, nw.Datetime) and dtype.time_zone:
        in_utc = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
        return NumericColumn(to_microseconds(in_utc.to_numpy()), "datetime_tz")
    if dtype in (nw.Datetime, nw.Date, nw.Duration):
        return _read_numpy(series.to_numpy())
    column = factorize_objects(series.to_list())
    return FactorizedColumn(column.values, column.codes, dtype in (nw.Categorical, nw.Enum))


def count_distinct_values(native: Any) -> int:
    """Return a lower bound on a column's distinct values, many times faster than reading them."""
    if isinstance(native, nw.Series):
        if native.implementation.is_polars():
            return _count_distinct([native.drop_nulls().to_native().hash().to_numpy()])
    elif dependencies.is_pyarrow_chunked_array(native):
        native = _cast_arrow_views(native)
        if _is_arrow_text(native):
            chunks = filter(len, native.drop_null().cast("large_string").chunks)
            return _count_distinct([np.empty(0, np.uint64), *map(_hash_arrow_texts, chunks)])
    elif isinstance(native, list) or native.dtype.kind in "OUST":
        # Every NaN object has a hash of its own, so only texts are counted.
        texts = filter(str.__instancecheck__, np.asarray(native, dtype=object).tolist())
        return _count_distinct([np.fromiter(map(hash, texts), np.int64)])
    column = read_column(native)
    return len(column.find_distinct() if isinstance(column, NumericColumn) else column.values)


def _hash_arrow_texts(chunk: Any) -> Array:
    _, offset_buffer, data_buffer = chunk.buffers()
    offsets = np.frombuffer(offset_buffer, np.int64)[chunk.offset : chunk.offset + len(chunk) + 1]
    return _core.hash_texts(offsets, np.frombuffer(data_buffer, np.uint8))


def _count_distinct(hash_chunks: list[Array]) -> int:
    hashes = np.concatenate(hash_chunks)
    hashes.sort()
    return int(np.count_nonzero(hashes[1:] != hashes[:-1])) + min(len(hashes), 1)
