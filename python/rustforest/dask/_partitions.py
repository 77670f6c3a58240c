"""A Dask table with its targets and sample weights, as lazy partitions of rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.base import is_dask_collection
from dask.delayed import Delayed, delayed
from narwhals.dependencies import is_dask_dataframe, is_pandas_dataframe, is_pandas_series
from sklearn.base import is_classifier

from .._input import TableAdapter, Targets, open_table, read_targets, read_weights
from .._types import Floats


@dataclass(frozen=True)
class Partition:
    """The rows of one partition, validated as `fit` validates a whole table."""

    index: int
    table: TableAdapter
    targets: Targets
    weights: Floats | None


class Partitions:
    """`X`, `y` and `sample_weight`, split into aligned partitions."""

    def __init__(self, estimator: Any, X: Any, y: Any, sample_weight: Any) -> None:
        self._estimator_name = type(estimator).__name__
        self._is_classifier = is_classifier(estimator)
        X = partition_by_rows(X)
        if y is None:
            raise ValueError(
                f"{self._estimator_name} requires y to be passed, but the target y is None."
            )
        self._X_partitions = _to_delayed_partitions(X)
        self._y_partitions = _align_partitions(X, len(self), y, "y")
        self._weight_partitions = _align_partitions(X, len(self), sample_weight, "sample_weight")

    def __len__(self) -> int:
        return len(self._X_partitions)

    def create_task(self, index: int, function: Callable[..., Any], *arguments: Any) -> Any:
        """Return the lazy `function(*arguments, partition)`.

        `partition` is None if it has no row with a nonzero weight.
        """
        return delayed(_run_task)(
            function,
            arguments,
            index,
            self._estimator_name,
            self._is_classifier,
            self._X_partitions[index],
            self._y_partitions[index],
            self._weight_partitions[index],
        )


def _run_task(
    function: Callable[..., Any], arguments: Sequence[Any], index: int, *read_arguments: Any
) -> Any:
    try:
        return function(*arguments, _read_partition(index, *read_arguments))
    except (TypeError, ValueError) as error:
        error.add_note(f"This is in partition {index}. Row indices are relative to its start.")
        raise


def _read_partition(
    index: int, estimator_name: str, classify: bool, X: Any, y: Any, weights: Any
) -> Partition | None:
    if column_names := [value for value in (y, weights) if isinstance(value, str)]:
        y = X[y] if isinstance(y, str) else y
        weights = X[weights] if isinstance(weights, str) else weights
        X = X.drop(columns=column_names)
    for name, values in [("y", y), ("sample_weight", weights)]:
        if values is not None and not _have_same_rows(X, values):
            raise ValueError(
                f"X and {name} do not have the same rows. Take both from one persisted table, "
                f"or keep {name} in X and pass the name of its column."
            )
    row_count = X.shape[0]
    if row_count == 0 or (weights is not None and not np.any(weights != 0)):
        return None
    table = open_table(X, estimator_name)
    targets = read_targets(y, row_count, classify=classify, estimator_name=estimator_name)
    return Partition(index, table, targets, read_weights(weights, row_count))


def _have_same_rows(X: Any, values: Any) -> bool:
    if is_pandas_dataframe(X) and (is_pandas_series(values) or is_pandas_dataframe(values)):
        return bool(X.index.equals(values.index))
    return bool(X.shape[0] == values.shape[0])


def partition_by_rows(X: Any) -> Any:
    """Check that `X` is a Dask table, and rechunk it so that each partition has all columns."""
    if is_dask_dataframe(X):
        return X
    if not isinstance(X, da.Array):
        raise TypeError(
            f"X must be a Dask array or DataFrame, got {type(X).__name__}. "
            "For a table in memory, call the estimator's own method."
        )
    if X.ndim != 2:
        raise ValueError(f"X must have two dimensions, got the shape {X.shape}.")
    return X.rechunk({1: -1})


def _to_delayed_partitions(collection: Any) -> list[Delayed]:
    # Arrays that are optimized separately would each compute their shared dependencies.
    if isinstance(collection, da.Array):
        return list(collection.to_delayed(optimize_graph=False).flat)
    # Tuning fuses the files of a narrow selection, such as y, but not those of a wide one.
    with dask.config.set({"optimization.tune.active": False}):
        return list(collection.to_delayed())


def _align_partitions(X: Any, partition_count: int, values: Any, name: str) -> list[Any]:
    """Split `values`, the argument `name` of `fit`, like the partitions of `X`."""
    if isinstance(values, str) and values not in getattr(X, "columns", ()):
        raise ValueError(f"{name} names the column {values!r}, which X does not have.")
    if values is None or isinstance(values, str):
        return [values] * partition_count
    if isinstance(X, da.Array) and not np.isnan(X.shape[0]):
        values = values if is_dask_collection(values) else da.asarray(values)
        if isinstance(values, da.Array) and not np.isnan(values.shape[0]):
            if values.shape[0] != X.shape[0]:
                raise ValueError(f"X has {X.shape[0]:,} rows, but {name} {values.shape[0]:,}.")
            values = values.rechunk({0: X.chunks[0]})
    if not is_dask_collection(values):
        raise TypeError(
            f"{name} must be a Dask collection or the name of a column, got "
            f"{type(values).__name__}: the lengths of the partitions of X are not known."
        )
    if isinstance(values, da.Array) and values.ndim == 2:
        values = values.rechunk({1: -1})
    partitions = _to_delayed_partitions(values)
    if len(partitions) != partition_count:
        raise ValueError(
            f"X has {partition_count} partitions, but {name} has {len(partitions)}. "
            "Partition them identically."
        )
    return partitions
