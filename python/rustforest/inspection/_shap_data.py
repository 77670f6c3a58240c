"""The feature values of a SHAP result, in types that shap's plots accept.

Those plots sort a feature's values. They then call `float` on each, unless the values are strings.
"""

import datetime as dt
from typing import Any

import numpy as np
from scipy import sparse

from .._input import ColumnType, Schema
from .._types import Array, Floats, Matrix

_SECONDS_PER_HOUR = 3600
# The mean length of a Gregorian year.
_YEAR = dt.timedelta(days=365.2425)
_EPOCH = dt.datetime(1970, 1, 1)


class _FloatComparable:
    """Orders a temporal value against other types, such as the NaN of a missing value."""

    def __float__(self) -> float:
        raise NotImplementedError

    def __lt__(self, other: Any) -> Any:
        if self._requires_float_comparison(other):
            return float(self) < float(other)
        return super().__lt__(other)  # type: ignore[misc]

    def __gt__(self, other: Any) -> Any:
        if self._requires_float_comparison(other):
            return float(self) > float(other)
        return super().__gt__(other)  # type: ignore[misc]

    def _requires_float_comparison(self, other: Any) -> bool:
        return isinstance(other, float | _FloatComparable) and type(other) is not type(self)


class PlottableDatetime(_FloatComparable, dt.datetime):
    """A `datetime` whose `float` is its year, with a fraction."""

    def __float__(self) -> float:
        timestamp: dt.datetime = self
        return _EPOCH.year + (timestamp - _EPOCH.replace(tzinfo=self.tzinfo)) / _YEAR


class PlottableTime(_FloatComparable, dt.time):
    """A `time` whose `float` is the number of hours since midnight."""

    def __float__(self) -> float:
        seconds = 60 * self.minute + self.second + self.microsecond / 1e6
        return self.hour + seconds / _SECONDS_PER_HOUR


class PlottableTimedelta(_FloatComparable, dt.timedelta):
    """A `timedelta` whose `float` is its number of days."""

    def __float__(self) -> float:
        return self / dt.timedelta(days=1)


def decode_rows(schema: Schema, matrix: Matrix) -> Matrix:
    """Return the encoded `matrix` with categories and dates in place of their numbers."""
    if schema.is_all_numeric or sparse.issparse(matrix):
        return matrix
    decoded = matrix.astype(object)
    for feature, column_type in schema.types.items():
        decoded[:, feature] = _decode_feature(column_type, matrix[:, feature].astype(np.float64))
    return decoded


def _decode_feature(column_type: ColumnType, encoded: Floats) -> Array:
    distinct, row_indices = np.unique(encoded, return_inverse=True)
    values = column_type.decode_values(distinct)
    # Strings cannot be sorted with numbers or NaN. A `datetime64` is a date beyond year 9999.
    if any(isinstance(value, str | np.datetime64) for value in values):
        values = np.where(np.isnan(distinct), "(missing)", values.astype(str)).astype(object)
    else:
        values[:] = [_make_plottable(value) for value in values]
    return values[row_indices]


def _make_plottable(value: Any) -> Any:
    match value:
        case dt.datetime():
            return PlottableDatetime.combine(value.date(), value.timetz())
        case dt.time():
            return PlottableTime(value.hour, value.minute, value.second, value.microsecond)
        case dt.timedelta():
            return PlottableTimedelta(value.days, value.seconds, value.microseconds)
        case _:
            return value
