"""Lazy predictions, one task per partition."""

import copy
from itertools import accumulate, pairwise
from typing import Any

import dask.array as da
import numpy as np
from dask.delayed import delayed
from sklearn.base import is_classifier
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from .._types import Array
from ._partitions import partition_by_rows


def predict(model: Any, X: Any) -> Any:
    """Return the lazy `model.predict(X)`.

    Parameters
    ----------
    model : fitted estimator
        A snapshot of it is sent once to each worker.
    X : Dask array or DataFrame of shape (n_samples, n_features)

    Returns
    -------
    Dask array, Series or DataFrame
        An array for an array. For a DataFrame, a Series with its index, or a DataFrame if there are
        several outputs.
    """
    check_is_fitted(model)
    output_count = _count_outputs(model)
    dtype = np.result_type(*_get_classes(model)) if is_classifier(model) else np.dtype(np.float64)
    empty_result = np.empty((0, output_count) if output_count > 1 else 0, dtype)
    return _map_method(model, "predict", X, empty_result, column_labels=None)


def predict_proba(model: Any, X: Any) -> Any:
    """Return the lazy `model.predict_proba(X)`.

    Parameters
    ----------
    model : fitted classifier
        A snapshot of it is sent once to each worker.
    X : Dask array or DataFrame of shape (n_samples, n_features)

    Returns
    -------
    Dask array or DataFrame of shape (n_samples, n_classes), or a list for several outputs
        An array for an array. For a DataFrame, one with its index and a column for each class.
    """
    check_is_fitted(model)
    if not hasattr(model, "predict_proba"):
        raise TypeError(f"{type(model).__name__} does not predict probabilities.")
    classes = _get_classes(model)
    all_labels = [label for labels in classes for label in labels.tolist()]
    empty_result = np.empty((0, len(all_labels)))
    if len(classes) == 1:
        return _map_method(model, "predict_proba", X, empty_result, all_labels)
    probabilities = _map_method(model, "predict_proba", X, empty_result, column_labels=None)
    offsets = accumulate(map(len, classes), initial=0)
    output_slices = [slice(start, end) for start, end in pairwise(offsets)]
    if isinstance(probabilities, da.Array):
        return [probabilities[:, columns] for columns in output_slices]
    label_by_index = dict(enumerate(all_labels))
    return [
        probabilities.iloc[:, columns].rename(columns=label_by_index) for columns in output_slices
    ]


def _count_outputs(model: Any) -> int:
    if isinstance(model, Pipeline):
        return _count_outputs(model[-1])
    if hasattr(model, "best_estimator_"):
        return _count_outputs(model.best_estimator_)
    return int(getattr(model, "n_outputs_", 1))


def _copy_single_threaded(model: Any) -> Any:
    """Return a copy with `n_jobs=1` that a later `fit` of `model` does not change."""
    snapshot = copy.copy(model)
    if isinstance(model, Pipeline):
        snapshot.steps = [(name, _copy_single_threaded(step)) for name, step in model.steps]
    if hasattr(model, "best_estimator_"):
        snapshot.best_estimator_ = _copy_single_threaded(model.best_estimator_)
    if hasattr(model, "n_jobs"):
        snapshot.n_jobs = 1
    return snapshot


def _get_classes(model: Any) -> list[Array]:
    return model.classes_ if isinstance(model.classes_, list) else [model.classes_]


def _map_method(
    model: Any, method: str, X: Any, empty_result: Array, column_labels: list[Any] | None
) -> Any:
    """Map `method` over the partitions of `X`. `empty_result` is its result for zero rows."""
    X = partition_by_rows(X)
    if X.shape[1] != model.n_features_in_:
        raise ValueError(
            f"X has {X.shape[1]} features, but {type(model).__name__} is expecting "
            f"{model.n_features_in_} features as input."
        )
    # Dask already runs one task per thread.
    lazy_model = delayed(_copy_single_threaded(model), traverse=False)
    if not isinstance(X, da.Array):
        meta = _to_pandas(empty_result, X._meta.index, column_labels)
        return X.map_partitions(
            _predict_frame, lazy_model, method, empty_result, column_labels, meta=meta
        )
    shape_options: dict[str, Any] = {"drop_axis": 1}
    if empty_result.ndim == 2:
        shape_options = {"chunks": (X.chunks[0], empty_result.shape[1:])}
    return X.map_blocks(
        _predict_block,
        lazy_model,
        method,
        empty_result=empty_result,
        dtype=empty_result.dtype,
        meta=empty_result,
        **shape_options,
    )


def _predict_block(X: Any, model: Any, method: str, empty_result: Array) -> Array:
    if X.shape[0] == 0:
        return empty_result
    predictions = getattr(model, method)(X)
    return np.hstack(predictions) if isinstance(predictions, list) else np.asarray(predictions)


def _predict_frame(
    X: Any, model: Any, method: str, empty_result: Array, column_labels: list[Any] | None
) -> Any:
    return _to_pandas(_predict_block(X, model, method, empty_result), X.index, column_labels)


def _to_pandas(values: Array, index: Any, column_labels: list[Any] | None) -> Any:
    import pandas as pd

    # pandas would infer a string dtype for text, except in a partition with no rows.
    dtype = object if values.dtype.kind in "OU" else None
    if values.ndim == 1:
        return pd.Series(values, index, dtype)
    return pd.DataFrame(values, index, column_labels, dtype)
