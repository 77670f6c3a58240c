"""Training data that is read and ranked once, for any number of models."""

import math
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from . import _core
from ._input import Schema, Targets
from ._params import TreeParams
from ._progress import ProgressCallback
from ._types import Array, Floats, Matrix

# The number of rows of X in its fingerprint. Reading all rows would slow every fit.
_FINGERPRINT_ROW_COUNT = 64


@dataclass
class TrainingData:
    """The arguments of `fit`, validated and encoded."""

    schema: Schema
    matrix: Matrix
    targets: Targets
    #: The user's sample weights, without class weights.
    weights: Floats | None = None
    groups: Array | None = None
    _datasets: dict[tuple[str, bool, bytes], _core.Dataset] = field(
        default_factory=dict, repr=False
    )

    def __getstate__(self) -> dict[str, Any]:
        """Omit the cached values, which a worker recomputes."""
        return {name: getattr(self, name) for name in self.__dataclass_fields__} | {"_datasets": {}}

    @property
    def row_count(self) -> int:
        return len(self.targets.values)

    @property
    def cell_count(self) -> int:
        """Rows times features, which estimates the work of fitting one tree."""
        return self.row_count * self.schema.feature_count

    def count_weighted_rows(self, weights: Floats | None) -> int:
        """Return the number of rows whose entry in `weights` is not zero."""
        return self.row_count if weights is None else int(np.count_nonzero(weights))

    def get_dataset(
        self, missing: str, weights: Floats | None, thread_count: int, *, rounds_values: bool
    ) -> _core.Dataset:
        """Return the ranked rows with non-zero weight. The result is cached.

        With `rounds_values`, a value is stored as `float32` unless that merges it with another.
        """
        # Weights select the rows, and under "impute" they also determine the imputed values.
        key_weights = weights if weights is None or missing == "impute" else weights > 0
        key = missing, rounds_values, b"" if key_weights is None else key_weights.tobytes()
        if key not in self._datasets:
            with translate_infinity_error(self.schema):
                self._datasets[key] = _core.Dataset(
                    self.matrix.tocsc() if sparse.issparse(self.matrix) else self.matrix,
                    self.targets.values,
                    class_counts=self.targets.class_counts,
                    weights=weights,
                    categorical_features=sorted(self.schema.categories),
                    missing=missing,
                    rounds_values=rounds_values,
                    thread_count=thread_count,
                    is_survival=self.targets.is_survival,
                )
        return self._datasets[key]

    @cached_property
    def prediction_matrix(self) -> Matrix:
        """The matrix in a format that prediction accepts: dense or CSR."""
        return self.matrix.tocsr() if sparse.issparse(self.matrix) else self.matrix

    @cached_property
    def fingerprint(self) -> int:
        """A checksum of y and of evenly spaced rows of X, equal for dense and sparse input."""
        stride = math.ceil(self.row_count / _FINGERPRINT_ROW_COUNT)
        sample = self.matrix[::stride]
        if sparse.issparse(sample):
            sample = sample.tocsr()
            sample.sort_indices()
            sample = sample.data
        values = np.nan_to_num(sample[sample != 0].astype("<f8"))
        return zlib.crc32(self.targets.values.astype("<f8").tobytes(), zlib.crc32(values.tobytes()))

    def apply_class_weight(self, class_weight: Any) -> Floats | None:
        """Return each row's sample weight times the weight of its class."""
        if class_weight is None or self.targets.classes is None:
            return self.weights
        output_count = len(self.targets.classes)
        if isinstance(class_weight, str) or (output_count == 1 and isinstance(class_weight, dict)):
            class_weight = [class_weight] * output_count
        if isinstance(class_weight, dict) or not all(
            isinstance(entry, str | dict) for entry in class_weight
        ):
            raise ValueError(
                "For multi-output, class_weight should be a list of dicts, or the string "
                "'balanced'."
            )
        if len(class_weight) != output_count:
            raise ValueError(
                "For multi-output, number of elements in class_weight should match number of "
                f"outputs. Got {len(class_weight)} element(s) while having {output_count} outputs."
            )
        weights = np.ones(self.row_count) if self.weights is None else self.weights.copy()
        for output, labels in enumerate(self.targets.classes):
            class_indices = self.targets.get_class_indices(output)
            if isinstance(class_weight[output], str):
                factors = self._compute_balanced_weights(class_indices)
            else:
                factors = _look_up_class_weights(class_weight[output], labels)
            weights *= factors[class_indices]
        if not weights.any():
            raise ValueError("class_weight leaves no row with a non-zero weight.")
        return weights

    def _compute_balanced_weights(self, class_indices: Array) -> Floats:
        totals = np.bincount(class_indices, self.weights).astype(np.float64)
        mean_total = totals.sum() / np.count_nonzero(totals)
        return np.divide(mean_total, totals, out=np.zeros_like(totals), where=totals > 0)


def _look_up_class_weights(weight_by_label: dict[Any, float], classes: Array) -> Floats:
    labels = classes.tolist()
    absent_labels = [label for label in labels if label not in weight_by_label]
    if absent_labels and len(labels) - len(absent_labels) < len(weight_by_label):
        raise ValueError(f"The classes, {absent_labels}, are not in class_weight")
    weights = np.array([weight_by_label.get(label, 1.0) for label in labels], dtype=np.float64)
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise ValueError(f"class_weight must be finite and not negative, got {weight_by_label}.")
    return weights


def fit_trees(
    dataset: _core.Dataset,
    params: TreeParams,
    *,
    seed: int,
    thread_count: int,
    tree_indices: range | None = None,
    sampler: _core.BootstrapSampler | None = None,
    weights: Floats | None = None,
    balance_classes: bool = False,
    progress: ProgressCallback | None = None,
) -> _core.Model:
    """Fit the trees at `tree_indices` of the forest with `seed`, or else one tree with that key."""
    return _core.fit_trees(
        dataset,
        params,
        seed=seed,
        tree_range=None if tree_indices is None else (tree_indices.start, tree_indices.stop),
        sampler=sampler,
        weights=weights,
        balance_classes=balance_classes,
        simd_level=get_forced_simd_level(),
        thread_count=thread_count,
        progress=progress,
    )


def get_forced_simd_level() -> str | None:
    """Return the SIMD level that `RUSTFOREST_KERNEL` forces, if any."""
    return os.environ.get("RUSTFOREST_KERNEL") or None


def make_infinity_error(schema: Schema, error: _core.InfinityError) -> ValueError:
    """Convert the engine's error, which has a column index, to one with the column's name."""
    return ValueError(
        f"{schema.describe_column(error.args[0])} of X contains infinity. "
        "Replace it with a finite value, or with NaN to treat it as missing."
    )


@contextmanager
def translate_infinity_error(schema: Schema) -> Iterator[None]:
    """Re-raise the engine's `InfinityError` with the column's name."""
    try:
        yield
    except _core.InfinityError as error:
        raise make_infinity_error(schema, error) from None
