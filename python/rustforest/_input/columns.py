"""The two forms in which a column of any library is read: numbers, or distinct values."""

import datetime as dt
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import compress, count, repeat
from typing import Any

import numpy as np

from .. import _core
from .._types import Array, Floats
from .errors import ColumnError, make_unsupported_type_error
from .values import (
    PLAIN_TYPES,
    VALUE_KIND_DESCRIPTIONS,
    TemporalValue,
    ValueKind,
    normalize_value,
)

#: Category codes stay exact as `float32`, which exported models read.
MAX_CATEGORIES = 2**24


def check_category_count(category_count: int) -> None:
    """Refuse a column with more than `MAX_CATEGORIES` categories."""
    if category_count > MAX_CATEGORIES:
        raise ColumnError(
            f"has more than {MAX_CATEGORIES:,} categories (levels). "
            "Group the rare ones, or drop the column."
        )


@dataclass(frozen=True)
class NumericColumn:
    """Ordered values. NaN is missing."""

    values: Array
    kind: ValueKind = "numeric"
    #: The missing rows of an integer column, whose values `float64` might round.
    missing_mask: Array | None = None

    def to_array(self) -> Array:
        """Return the values, with NaN in the missing rows."""
        if self.missing_mask is None:
            return self.values
        return np.where(self.missing_mask, np.nan, self.values)

    def is_empty(self) -> bool:
        """Return whether every value is missing."""
        values = self.to_array()
        return bool(np.isnan(values[:1]).all() and np.isnan(values).all())

    def find_distinct(self) -> Array:
        """Return the distinct values that are not missing, in ascending order."""
        present = self.values[~np.isnan(self.to_array())]
        # With counts NumPy sorts, which is many times faster than its hash table.
        distinct: Array = np.unique(present, return_counts=True)[0]
        return distinct

    def factorize_values(self) -> FactorizedColumn:
        """Return the column as distinct values and codes."""
        if self.kind == "numeric" and (factorized := self._factorize_indices()):
            return factorized
        distinct = self.find_distinct()
        codes = np.where(np.isnan(self.to_array()), -1, distinct.searchsorted(self.values))
        values = distinct.tolist()
        if self.kind != "numeric":
            values = [TemporalValue(value, self.kind) for value in values]
        return FactorizedColumn(values, codes)

    def _factorize_indices(self) -> FactorizedColumn | None:
        """Factorize with a lookup table, if all values are integers from 0 to the row count."""
        values = np.ascontiguousarray(self.values)
        is_missing = np.isnan(values) if self.missing_mask is None else self.missing_mask
        with np.errstate(invalid="ignore"):
            indices = np.where(is_missing, -1, values.astype(np.intp))
        max_index = int(indices.max(initial=0))
        is_index = (indices == values) & (indices >= 0)
        if max_index > len(values) or not (is_index | is_missing).all():
            return None
        used_indices, codes = compact_codes(indices, max_index + 1)
        return FactorizedColumn(used_indices.astype(values.dtype).tolist(), codes)


def compact_codes(codes: Array, code_count: int) -> tuple[Array, Array]:
    """Return the codes that occur, in ascending order, and each row's index among them or -1."""
    is_used = np.zeros(code_count + 1, dtype=np.bool_)
    is_used[codes] = True
    used_codes = np.flatnonzero(is_used[:-1])
    new_codes = np.full(len(is_used), -1)
    new_codes[used_codes] = np.arange(len(used_codes))
    return used_codes, new_codes[codes]


@dataclass(frozen=True)
class FactorizedColumn:
    """The values that occur in a column, and each row's index among them. -1 is missing."""

    values: list[Any]
    codes: Array
    #: Whether the column's dtype is categorical.
    is_declared: bool = False
    #: Returns all categories of an ordered dtype, including those that do not occur.
    get_declared_order: Callable[[], list[Any]] | None = None

    def expand_values(self, numbers: Sequence[float] | Array) -> Floats:
        """Return one number per row, given one number per distinct value."""
        expanded: Floats = np.append(np.asarray(numbers, np.float64), np.nan)[self.codes]
        return expanded


type Column = NumericColumn | FactorizedColumn


def factorize_objects(values: list[Any]) -> FactorizedColumn:
    """Factorize Python objects."""
    if factorized := _core.factorize_texts(values):
        return FactorizedColumn(*factorized)
    try:
        code_by_value = dict(zip(dict.fromkeys(values), count()))
    except TypeError:
        unhashable = next(value for value in values if not _is_hashable(value))
        raise make_unsupported_type_error(type(unhashable).__name__) from None
    # Timestamps in one zone that differ only in `fold` compare equal, but are an hour apart.
    has_timestamps = any(issubclass(each, dt.datetime) for each in set(map(type, code_by_value)))
    if has_timestamps and any(map(getattr, values, repeat("fold"), repeat(0))):
        return factorize_objects(list(map(normalize_value, values)))
    codes = np.fromiter(map(code_by_value.__getitem__, values), np.intp, len(values))
    return FactorizedColumn(list(code_by_value), codes)


def _is_hashable(value: Any) -> bool:
    try:
        hash(value)
    except TypeError:
        return False
    return True


@dataclass(frozen=True, slots=True)
class PartitionedValues:
    """Normalized values, divided into texts and all others."""

    texts: list[str]
    non_texts: list[Any]
    #: Which of the original values are text, or None if all or none are.
    text_mask: Array | None = None


def partition_values(values: list[Any]) -> PartitionedValues:
    """Normalize `values`, and separate the texts."""
    types = set(map(type, values))
    if not types <= PLAIN_TYPES:
        values = list(map(normalize_value, values))
        types = set(map(type, values))
    if str not in types:
        return PartitionedValues([], values)
    if len(types) == 1:
        return PartitionedValues(values, [])
    text_mask = np.fromiter(map(isinstance, values, repeat(str)), np.bool_, len(values))
    texts = list(compress(values, text_mask.tolist()))
    return PartitionedValues(texts, list(compress(values, (~text_mask).tolist())), text_mask)


def to_numeric_column(non_texts: list[Any]) -> NumericColumn:
    """Return normalized values as numbers. They must be of one kind."""
    if TemporalValue not in map(type, non_texts):
        try:
            return NumericColumn(np.array(non_texts, dtype=np.float64))
        except OverflowError:
            raise ColumnError("holds an integer that is too large for float64.") from None
    kinds: set[Any] = {
        getattr(value, "kind", "numeric") for value in non_texts if value is not None
    }
    check_single_kind(kinds)
    microseconds = [value and value.microseconds for value in non_texts]
    return NumericColumn(np.array(microseconds, dtype=np.float64), kinds.pop())


def check_single_kind(kinds: set[Any]) -> None:
    """Refuse a column whose values are of several kinds."""
    if len(kinds) > 1:
        mixture = " and ".join(VALUE_KIND_DESCRIPTIONS[kind] for kind in sorted(kinds))
        raise ColumnError(f"mixes {mixture}. Convert it to one type.")
