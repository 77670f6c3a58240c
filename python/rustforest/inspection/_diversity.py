"""The variance and the correlation of the residuals of a forest's trees."""

from typing import Any

import numpy as np
from sklearn.utils import Bunch

from .._attributes import BunchAttributes
from .._fitted import FittedEnsemble
from .._forest.base import Forest
from .._forest.fitted_survival import FittedSurvivalForest
from .._input import read_targets
from .._training import translate_infinity_error
from .._types import ArrayLike, Floats, TableLike
from ._checks import check_fitted_model, create_delayed_progress_bar

# The maximum number of per-tree predictions in memory at once.
_MAX_BATCH_VALUES = 2**22


class Diversity(Bunch, BunchAttributes):
    """The result of `diversity`."""

    variance: float
    correlation: float
    forest_variance: float


def diversity(model: Forest, X: TableLike, y: ArrayLike) -> Diversity:
    """Measure the variance of the trees' residuals, and the correlation between trees.

    A tree's residual is its prediction minus `y`. For a classifier, it is each class's probability
    minus 1 or 0. Variances and covariances are averaged over the classes or outputs.

    Parameters
    ----------
    model : forest
        A fitted forest of two or more trees.
    X, y
        Held-out rows. The training rows would underestimate the residuals.

    Returns
    -------
    Bunch
        variance : float
            The mean variance v of a tree's residuals.
        correlation : float
            Their mean correlation r over all pairs of trees. Trees with constant residuals are
            excluded, and it is NaN if no pair remains.
        forest_variance : float
            r v + (1 - r) v / B, for the forest's B trees. Its limit for many trees is r v.
    """
    forest = check_fitted_model(model, Forest, "diversity")
    fitted = forest._get_fitted()
    if isinstance(fitted, FittedSurvivalForest):
        raise TypeError("diversity needs residuals, which a risk score and a censored time lack.")
    matrix = forest._encode_table(X, fitted.schema)
    tree_count = len(fitted.trees)
    row_count = matrix.shape[0]
    if tree_count < 2 or row_count < 2:
        raise ValueError(
            f"diversity needs two or more trees and rows, got {tree_count} and {row_count}."
        )
    expected = _encode_targets(fitted, y, row_count, type(forest).__name__)
    batch_size = max(_MAX_BATCH_VALUES // expected.size, 1)
    variances: list[float] = []
    standardized_sum = np.zeros_like(expected)
    with (
        translate_infinity_error(fitted.schema),
        create_delayed_progress_bar(tree_count, "tree", tree_count * row_count) as progress,
    ):
        for start in range(0, tree_count, batch_size):
            batch = fitted.trees.select_trees(range(start, min(start + batch_size, tree_count)))
            thread_count = forest._resolve_thread_count(row_count * len(batch))
            predictions = batch.predict_per_tree(matrix, thread_count)
            # The axes are rows (r), trees (t) and outputs (o).
            residuals = predictions.reshape(row_count, len(batch), -1) - expected[:, None]
            residuals -= residuals.mean(axis=0)
            batch_variances = np.einsum("rto,rto->t", residuals, residuals) / expected.size
            scales = np.zeros_like(batch_variances)
            np.divide(1, np.sqrt(batch_variances), out=scales, where=batch_variances > 0)
            standardized_sum += np.einsum("rto,t->ro", residuals, scales)
            variances += batch_variances.tolist()
            if progress:
                progress(len(variances))

    variance = float(np.mean(variances))
    varying_count = int(np.count_nonzero(variances))
    if varying_count < 2:
        return Diversity(
            variance=variance, correlation=np.nan, forest_variance=variance / tree_count
        )
    # The variance of the sum of standardized residuals is the sum of their correlation matrix.
    off_diagonal_sum = float(np.mean(standardized_sum**2)) - varying_count
    correlation = off_diagonal_sum / (varying_count * (varying_count - 1))
    return Diversity(
        variance=variance,
        correlation=correlation,
        forest_variance=correlation * variance + (1 - correlation) * variance / tree_count,
    )


def _encode_targets(fitted: FittedEnsemble, y: Any, row_count: int, estimator_name: str) -> Floats:
    """Return `y` in the layout of a tree's predictions: one-hot encoded for a classifier."""
    is_classifier = fitted.classes is not None
    targets = read_targets(y, row_count, classify=is_classifier, estimator_name=estimator_name)
    if (output_count := targets.values.shape[1]) != fitted.output_count:
        raise ValueError(f"y has {output_count} outputs, but the forest has {fitted.output_count}.")
    if targets.classes is None or fitted.classes is None:
        return targets.values
    one_hot_blocks = []
    for output, forest_labels in enumerate(fitted.classes):
        index_by_label = {label: index for index, label in enumerate(forest_labels.tolist())}
        y_labels = targets.classes[output].tolist()
        forest_indices = np.array([index_by_label.get(label, -1) for label in y_labels])
        if forest_indices.max() < 0:
            raise ValueError(f"y has none of the forest's classes, {forest_labels.tolist()}.")
        row_classes = forest_indices[targets.get_class_indices(output)]
        one_hot_blocks.append(row_classes[:, None] == np.arange(len(forest_labels)))
    return np.hstack(one_hot_blocks, dtype=np.float64)
