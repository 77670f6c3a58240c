"""Labels, numeric targets, sample weights and groups."""

import numbers
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.exceptions import DataConversionWarning
from sklearn.utils import check_array
from sklearn.utils.multiclass import check_classification_targets

from .. import _core
from .._types import Array, Floats
from .columns import factorize_objects
from .errors import ColumnError
from .values import is_missing


class _SparseTargetError(TypeError, ValueError):
    """For sparse `y`, scikit-learn's trees raise `TypeError`, and its forests `ValueError`."""


@dataclass(frozen=True)
class Targets:
    """The encoded `y`."""

    #: Rows by outputs. For a classifier, each is an index into `classes`.
    values: Floats
    #: The sorted labels of each output, or None for a regressor.
    classes: list[Array] | None = None
    #: Whether the columns of `values` are an event indicator and a time.
    is_survival: bool = False

    @classmethod
    def create_placeholder(cls, row_count: int) -> Targets:
        """Return zeros that take no memory, for an estimator that ignores `y`."""
        return cls(np.broadcast_to(0.0, (row_count, 1)))

    @property
    def class_counts(self) -> list[int] | None:
        return None if self.classes is None else [len(labels) for labels in self.classes]

    def get_class_indices(self, output: int = 0) -> Array:
        """Return each row's index into the classes of `output`."""
        return self.values[:, output].astype(np.intp)

    def check_single_output(self) -> None:
        """Raise scikit-learn's error if there are several outputs."""
        shape = self.values.shape
        if shape[1] != 1:
            raise ValueError(f"y should be a 1d array, got an array of shape {shape} instead.")


def have_same_classes(first: list[Array] | None, second: list[Array] | None) -> bool:
    """Return whether two models have the same classes in each output."""
    first_labels = [labels.tolist() for labels in first or ()]
    return first_labels == [labels.tolist() for labels in second or ()]


def read_targets(
    y: Any, row_count: int, *, classify: bool, estimator_name: str, warn_on_column: bool = False
) -> Targets:
    """Validate `y` against the number of rows in X, and encode it."""
    if y is None:
        raise ValueError(
            f"This {estimator_name} estimator requires y to be passed, but the target y is None."
        )
    if sparse.issparse(y):
        raise _SparseTargetError("sparse multilabel-indicator for y is not supported.")
    array = to_array(y)
    if array.ndim not in (1, 2) or 0 in array.shape[1:]:
        raise ValueError(f"y must have one or two dimensions and an output, got {array.shape}.")
    if len(array) != row_count:
        raise ValueError(
            f"Found input variables with inconsistent numbers of samples: {[row_count, len(array)]}"
        )
    if array.dtype.kind == "c":
        raise ValueError("Complex data not supported: y holds complex numbers.")
    if warn_on_column and array.shape[1:] == (1,):
        warnings.warn(
            "A column-vector y was passed when a 1d array was expected. Please change the shape "
            "of y to (n_samples, ), for example using ravel().",
            DataConversionWarning,
            stacklevel=2,
        )
    array = array.reshape(row_count, -1)
    if not classify:
        values = read_numbers(array, "A regressor needs numbers in y")
        _check_finite(values, "y")
        return Targets(values)
    classes, codes = zip(*(_read_labels(column) for column in array.T), strict=True)
    if (class_count := sum(map(len, classes))) > _core.MAX_CLASSES:
        raise ValueError(
            f"y has {class_count:,} classes, and the limit is {_core.MAX_CLASSES:,}. "
            "If these are amounts, use a regressor."
        )
    return Targets(np.array(codes, dtype=np.float64).T, list(classes))


def read_weights(sample_weight: Any, row_count: int) -> Floats | None:
    """Validate `sample_weight`, and return one weight per row."""
    if sample_weight is None:
        return None
    if isinstance(sample_weight, numbers.Number):
        sample_weight = np.full(row_count, sample_weight)
    weights: Floats = check_array(
        sample_weight, ensure_2d=False, dtype=np.float64, copy=True, input_name="sample_weight"
    )
    if weights.ndim != 1:
        raise ValueError(f"Sample weights must be 1D array or scalar, got {weights.ndim}D array.")
    if weights.shape != (row_count,):
        raise ValueError(f"sample_weight.shape == {weights.shape}, expected {(row_count,)}!")
    if weights.min() < 0:
        raise ValueError(
            f"Negative values in sample_weight, first in row {(weights < 0).argmax()}."
        )
    if not weights.any():
        raise ValueError("Sample weights must contain at least one non-zero number.")
    return weights


def read_groups(groups: Any, row_count: int) -> Array | None:
    """Return each row's group index."""
    if groups is None:
        return None
    array = to_array(groups)
    if array.shape != (row_count,):
        raise ValueError(f"groups.shape == {array.shape}, expected {(row_count,)}!")
    return _factorize_labels(array, "groups")[1].astype(np.uint32)


def to_array(values: Any) -> Array:
    """Convert per-row values to an array. Masked entries become None."""
    array = np.asarray(values)
    if np.ma.is_masked(values):
        return np.where(values.mask, np.array(None), array)
    # NumPy would convert a NaN or a number among strings to a string.
    if array.dtype.kind == "U" and isinstance(values, list | tuple):
        objects = np.array(values, dtype=object)
        return array if all(isinstance(value, str) for value in objects.flat) else objects
    return array


def read_numbers(array: Array, error_prefix: str) -> Floats:
    """Convert targets to `float64`, with NaN for missing values."""
    if array.dtype.kind in "mM":
        raise ValueError(
            "y holds dates or durations. Convert them to numbers in a unit you choose."
        )
    if array.dtype.kind == "O":
        array = np.where(np.vectorize(is_missing)(array), np.nan, array)
    try:
        return array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{error_prefix}: {error}") from None


def _check_finite(values: Array, name: str) -> None:
    is_finite = np.isfinite(values)
    if not is_finite.all():
        row = int(np.argwhere(~is_finite)[0, 0])
        raise _make_invalid_value_error(
            name, row, "NaN" if np.isnan(values[row]).any() else "infinity"
        )


def _make_invalid_value_error(name: str, row: int, problem: str) -> ValueError:
    hint = "Drop the rows where it is missing or infinite, or fill them in."
    return ValueError(f"Input {name} contains {problem}, first in row {row}. {hint}")


def _read_labels(column: Array) -> tuple[Array, Array]:
    classes, codes = _factorize_labels(column, "y")
    if classes.dtype.kind in "fO" and any(
        isinstance(label, float | np.floating) and label % 1 != 0 for label in classes
    ):
        raise ValueError(
            "Unknown label type: continuous. A classifier needs discrete classes in y. "
            "If these are amounts, use a regressor."
        )
    if 2 * len(classes) > len(codes):
        check_classification_targets(codes)  # Warns that the labels may be regression targets.
    return classes, codes


def _factorize_labels(column: Array, name: str) -> tuple[Array, Array]:
    """Return the sorted distinct values, and each row's index into them."""
    if column.dtype.kind not in "OT":
        if column.dtype.kind in "fmM":
            _check_finite(column, name)
        if column.dtype.kind in "SU":
            distinct = np.unique(column)
        else:
            # With counts NumPy sorts, which for numbers of 32 bits or more is many times faster
            # than its hash table.
            is_narrow = column.dtype.kind in "biu" and column.itemsize < 4
            sortable = column.astype(np.int32) if is_narrow else column
            distinct = np.unique(sortable, return_counts=True)[0].astype(column.dtype)
        return distinct, np.searchsorted(distinct, column)
    try:
        factorized = factorize_objects(column.tolist())
        missing_codes = [code for code, value in enumerate(factorized.values) if is_missing(value)]
        if (is_missing_row := np.isin(factorized.codes, [-1, *missing_codes])).any():
            raise _make_invalid_value_error(name, int(is_missing_row.argmax()), "NaN or None")
        distinct, ranks = np.unique(np.fromiter(factorized.values, object), return_inverse=True)
    except ColumnError, TypeError:
        types = sorted({type(value).__name__ for value in column})
        raise ValueError(
            f"Unknown label type: {name} holds {types}, which cannot be put in order. "
            "Convert it to one type, such as text."
        ) from None
    return distinct.astype(column.dtype), ranks[factorized.codes]
