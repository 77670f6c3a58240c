"""The curve of one row, as a function of time."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from .._types import ArrayLike, FloatLike, Floats


@dataclass(frozen=True, eq=False)
class StepFunction:
    """A right-continuous step function, with the attributes of scikit-survival's.

    Calling it with a time, or with an array of times, returns its values there.
    """

    #: The ascending times at which the value can change.
    x: Floats
    #: The value from each of those times on.
    y: Floats
    #: The value before the first of them.
    initial_value: float

    #: scikit-survival's functions have the value `a * y + b`.
    a: ClassVar[float] = 1.0
    b: ClassVar[float] = 0.0

    @property
    def domain(self) -> tuple[float, float]:
        """The range of times that the training data covers."""
        return 0.0, float(self.x[-1])

    def __call__(self, x: FloatLike | ArrayLike) -> Any:
        indices = np.searchsorted(self.x, read_times(x), side="right")
        return np.where(indices > 0, self.y[indices - 1], self.initial_value)[()]

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, StepFunction)
            and np.array_equal(self.x, other.x)
            and np.array_equal(self.y, other.y)
            and self.initial_value == other.initial_value
        )


def read_times(times: Any) -> Floats:
    """Validate the times at which a curve is evaluated."""
    array = np.asarray(times)
    if array.dtype.kind not in "fiu" or array.ndim > 1 or not array.size:
        raise ValueError(
            "times must be a number or a non-empty 1-D array of numbers, got the dtype "
            f"{array.dtype} and the shape {array.shape}."
        )
    if not (is_valid := array >= 0).all():
        raise ValueError(f"times must not be negative or NaN, got {array.flat[is_valid.argmin()]}.")
    return array.astype(np.float64)
