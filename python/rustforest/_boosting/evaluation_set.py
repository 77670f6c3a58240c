"""The rows that early stopping scores."""

import math
import numbers
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from .._sklearn_compat import take_rows
from .._training import TrainingData
from .._types import Array, Floats, Matrix, Table


@dataclass(frozen=True)
class EvaluationSet:
    """Rows that are scored after every round."""

    matrix: Matrix
    #: The regression targets, or indices into `classes_`.
    y: Floats
    weights: Floats | None
    #: The rows before encoding, if a scorer needs them.
    table: Table = None

    @classmethod
    def from_training_rows(
        cls, training: TrainingData, weights: Floats | None, row_indices: Array, X: Table
    ) -> EvaluationSet:
        """Select training rows. `X` is the training table if a scorer needs it, or else None."""
        if X is not None:
            X = take_rows(X.tocsr() if sparse.issparse(X) else X, row_indices)
        return cls(
            matrix=training.prediction_matrix[row_indices],
            y=training.targets.values[row_indices, 0],
            weights=None if weights is None else weights[row_indices],
            table=X,
        )

    def apply_class_weights(self, training: TrainingData, weights: Floats) -> EvaluationSet:
        """Weight each class by its factor from `training.weights` to `weights`."""
        class_indices = training.targets.get_class_indices()
        totals = np.bincount(class_indices, training.weights)
        weighted_totals = np.bincount(class_indices, weights)
        factors = np.divide(weighted_totals, totals, out=np.ones(len(totals)), where=totals > 0)
        row_weights = factors[self.y.astype(np.intp)]
        if self.weights is not None:
            row_weights *= self.weights
        return replace(self, weights=row_weights)


def draw_validation_rows(
    training: TrainingData, weights: Floats | None, validation_fraction: Any, seed: int
) -> Array:
    """Return the indices of the rows that `validation_fraction` holds out."""
    row_count = training.count_weighted_rows(weights)
    if isinstance(validation_fraction, numbers.Integral):
        validation_count = int(validation_fraction)
    else:
        validation_count = math.ceil(validation_fraction * row_count)
    if validation_count >= row_count:
        raise ValueError(
            f"validation_fraction={validation_fraction} leaves none of n_samples={row_count} to "
            "train on. Lower it, or set early_stopping=False."
        )
    return draw_rows(training, weights, validation_count, seed)


def draw_rows(training: TrainingData, weights: Floats | None, max_count: int, seed: int) -> Array:
    """Return the sorted indices of a class-stratified sample of rows with non-zero weight."""
    indices = np.arange(training.row_count) if weights is None else np.flatnonzero(weights)
    if max_count >= len(indices):
        return indices
    np.random.RandomState(seed % 2**32).shuffle(indices)
    if training.targets.classes:
        class_indices = training.targets.get_class_indices().astype(np.uint16)
        indices = indices[np.argsort(class_indices[indices], kind="stable")]
    # Systematic sampling: the midpoints of `max_count` equal intervals.
    midpoints = (2 * np.arange(max_count) + 1) * len(indices) // (2 * max_count)
    return np.sort(indices[midpoints])
