"""Single cell values: Python objects of any library, reduced to a few plain types."""

import datetime as dt
import numbers
from dataclasses import dataclass
from decimal import Decimal
from types import NoneType
from typing import Any, Literal

import numpy as np
from narwhals.dependencies import get_pandas

from .._types import Array, Floats
from .errors import make_unsupported_type_error

#: What an ordered value measures. All temporal kinds are in microseconds.
type ValueKind = Literal["numeric", "datetime", "datetime_tz", "time", "duration"]
type Category = str | int | float

VALUE_KIND_DESCRIPTIONS: dict[str, str] = {
    "numeric": "numbers",
    "datetime": "dates without a time zone",
    "datetime_tz": "dates with a time zone",
    "time": "times of day",
    "duration": "durations",
}
#: The types that `normalize_value` returns unchanged, apart from NaN.
PLAIN_TYPES = frozenset({str, float, int, bool, NoneType})

_MICROSECOND = dt.timedelta(microseconds=1)
_EPOCH = dt.datetime(1970, 1, 1)


@dataclass(frozen=True, slots=True)
class TemporalValue:
    """A date, time or duration."""

    microseconds: float
    kind: ValueKind

    def __str__(self) -> str:
        return format_temporal(self.microseconds, self.kind)


def is_missing(value: Any) -> bool:
    """Return whether `value` is None, NaN, NaT or `pandas.NA`."""
    pandas = get_pandas()
    return value is None or (pandas is not None and value is pandas.NA) or bool(value != value)


def normalize_value(value: Any) -> Category | TemporalValue | None:
    """Return `value` as text, a Python number or a `TemporalValue`, or None if it is missing."""
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, tuple | frozenset | list | set | dict | np.ndarray):
        raise make_unsupported_type_error(type(value).__name__)
    if is_missing(value):
        return None
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if temporal_value := _to_temporal_value(value):
        return temporal_value
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, numbers.Integral):
        return int(value)
    if isinstance(value, numbers.Real | Decimal):
        return float(value)
    # The default representation is a memory address, which identifies no category.
    if isinstance(value, numbers.Complex) or repr(value) == object.__repr__(value):
        raise make_unsupported_type_error(type(value).__name__)
    return str(value)


def _to_temporal_value(value: Any) -> TemporalValue | None:
    match value:
        case TemporalValue():
            return value
        case np.datetime64() | np.timedelta64():
            kind: ValueKind = "datetime" if isinstance(value, np.datetime64) else "duration"
            return TemporalValue(float(to_microseconds(np.array([value]))[0]), kind)
        case dt.datetime() if value.utcoffset() is not None:
            return _measure_duration(value - _EPOCH.replace(tzinfo=dt.UTC), "datetime_tz")
        case dt.datetime():
            return _measure_duration(value - _EPOCH, "datetime")
        case dt.date():
            return _measure_duration(value - _EPOCH.date(), "datetime")
        case dt.time():
            since_midnight = dt.datetime.combine(_EPOCH, value, tzinfo=None) - _EPOCH
            return _measure_duration(since_midnight, "time")
        case dt.timedelta():
            return _measure_duration(value, "duration")
    return _to_temporal_value(value.start_time) if type(value).__name__ == "Period" else None


def _measure_duration(duration: dt.timedelta, kind: ValueKind) -> TemporalValue:
    nanoseconds = int(getattr(duration, "nanoseconds", 0))
    return TemporalValue(float(duration // _MICROSECOND) + nanoseconds / 1000, kind)


def to_microseconds(values: Array) -> Floats:
    """Convert NumPy dates or durations, so that equal values agree in any unit."""
    dtype = f"{values.dtype.kind}8[us]"
    truncated = values.astype(dtype)
    microseconds: Floats = truncated.view(np.int64).astype(np.float64)
    if not np.can_cast(values.dtype, dtype):
        microseconds += (values - truncated) / np.timedelta64(1, "us")
    microseconds[np.isnat(values)] = np.nan
    return microseconds


def from_microseconds(microseconds: float, kind: str) -> Any:
    """Return the `datetime` module's object for a value, or NumPy's if it is out of range."""
    if kind == "duration":
        return dt.timedelta(microseconds=round(microseconds))
    timestamp = np.datetime64(round(microseconds), "us")
    value = timestamp.item()
    if not isinstance(value, dt.datetime):
        return timestamp
    if kind == "time":
        is_one_day = value.date() == _EPOCH.date()
        return value.time() if is_one_day else value - _EPOCH
    return value.replace(tzinfo=dt.UTC) if kind == "datetime_tz" else value


def format_temporal(microseconds: float, kind: str) -> str:
    """Return a temporal value as text, without a time of day if that is midnight."""
    text = str(from_microseconds(microseconds, kind))
    return text.removesuffix(" 00:00:00") if kind == "datetime" else text
