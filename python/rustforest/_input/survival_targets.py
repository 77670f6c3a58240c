"""Right-censored targets: an event indicator and a time for each row."""

from typing import Any

import narwhals as nw
import numpy as np

from .._types import Array, Floats
from .targets import Targets, read_numbers, to_array

#: The dtype in which scorers get survival targets. It has the field order of scikit-survival.
_STRUCTURED_DTYPE = np.dtype([("event", np.bool_), ("time", np.float64)])
_EXPECTED_FORMAT = (
    "a structured array or a table with two columns: the event indicator, then the time"
)


def read_survival_targets(y: Any, row_count: int, estimator_name: str) -> Targets:
    """Validate `y` against the number of rows in X. The result's columns are event and time."""
    if y is None:
        raise ValueError(
            f"This {estimator_name} estimator requires y to be passed, but the target y is None."
        )
    event_column, time_column = _split_columns(y)
    if len(event_column) != row_count:
        raise ValueError(
            "Found input variables with inconsistent numbers of samples: "
            f"{[row_count, len(event_column)]}"
        )
    events = _read_column(event_column, "first")
    times = _read_column(time_column, "second")
    is_indicator = (events == 0) | (events == 1)
    if time_column.dtype == np.bool_ or (not is_indicator.all() and np.isin(times, (0, 1)).all()):
        raise ValueError(
            "The columns of y are swapped: the second holds an event indicator. y must be "
            f"{_EXPECTED_FORMAT}."
        )
    _check_rows(is_indicator, events, "event indicator", "True or 1, or False or 0 if censored")
    _check_rows(np.isfinite(times) & (times >= 0), times, "time", "a finite number of at least 0")
    return Targets(np.column_stack([events, times]), is_survival=True)


def to_structured_array(values: Floats) -> Array:
    """Convert the `values` of survival targets to an array with the fields event and time."""
    array = np.empty(len(values), _STRUCTURED_DTYPE)
    array["event"] = values[:, 0]
    array["time"] = values[:, 1]
    return array


def _split_columns(y: Any) -> list[Array]:
    frame = nw.from_native(y, eager_only=True, pass_through=True)
    if isinstance(frame, nw.DataFrame):
        columns = [column.to_numpy() for column in frame.iter_columns()]
        description = f"{len(columns)} columns"
    elif isinstance(y, np.ndarray) and y.dtype.names:
        columns = [to_array(y[name]) for name in y.dtype.names]
        description = f"the shape {y.shape} and the fields {y.dtype.names}"
    else:
        array = to_array(y)
        columns = list(array.T) if array.ndim == 2 and array.shape[1] == 2 else []
        description = f"the shape {array.shape}"
    if len(columns) != 2 or any(column.ndim != 1 for column in columns):
        raise ValueError(f"y must be {_EXPECTED_FORMAT}, but it has {description}.")
    return columns


def _read_column(column: Array, position: str) -> Floats:
    if column.dtype.kind == "c":
        raise ValueError("Complex data not supported: y holds complex numbers.")
    return read_numbers(column, f"y must be {_EXPECTED_FORMAT}. Its {position} is not numeric")


def _check_rows(is_valid: Array, values: Floats, name: str, expected: str) -> None:
    if is_valid.all():
        return
    row = int(is_valid.argmin())
    value = float(values[row])
    actual = "missing" if np.isnan(value) else f"{'negative, ' if value < 0 else ''}{value:g}"
    raise ValueError(f"The {name} in row {row} of y is {actual}. Expected {expected}.")
