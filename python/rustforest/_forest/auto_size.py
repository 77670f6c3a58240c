"""`n_estimators="auto"`: adds trees until the out-of-bag error converges."""

import warnings
from collections.abc import Callable

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from .. import _core
from .._ensemble.oob import OobPredictions, find_coverage_error
from .._types import Floats

FIRST_BATCH_SIZE = 32
MIN_BATCH_SIZE = 16
MAX_TREE_COUNT = 2048
# Growth stops once infinitely many trees would remove less than this fraction of the out-of-bag
# error. A row is out of bag for 37% of the trees, so the forest is then within 0.75% of its limit.
_ERROR_TOLERANCE = 0.02
# Where the error tends to zero, this fraction of the variance of y is also small enough.
_VARIANCE_TOLERANCE = 0.001


def grow_until_converged(
    previous_trees: list[_core.Model],
    fit_batch: Callable[[int], _core.Model],
    predict_oob: Callable[[_core.Model], OobPredictions],
) -> list[_core.Model]:
    """Return the batches to add to `previous_trees`. `fit_batch` takes a number of trees."""
    batches = [] if previous_trees else [fit_batch(FIRST_BATCH_SIZE)]
    initial_trees = _core.Model.concatenate([*previous_trees, *batches])
    tree_count = len(initial_trees)
    total_oob = predict_oob(initial_trees)
    while tree_count < MAX_TREE_COUNT:
        batch_size = min(max(tree_count // 4, MIN_BATCH_SIZE), MAX_TREE_COUNT - tree_count)
        batches.append(fit_batch(batch_size))
        tree_count += batch_size
        previous_oob = total_oob
        batch_oob = predict_oob(batches[-1])
        total_oob = previous_oob + batch_oob
        if tree_count < FIRST_BATCH_SIZE:
            continue
        if error := find_coverage_error(total_oob, 'n_estimators="auto"'):
            raise error
        if _has_converged(previous_oob, batch_oob):
            return batches
    warnings.warn(
        f'n_estimators="auto" stopped at {tree_count:,} trees, and the score may still improve. '
        "Pass an integer to fit more trees.",
        ConvergenceWarning,
        stacklevel=2,
    )
    return batches


def _has_converged(previous: OobPredictions, batch: OobPredictions) -> bool:
    """Return whether more trees would barely lower the squared error, or the Brier score.

    More trees remove only the variance of each row's mean. The difference between two sets of trees
    estimates that without y, and so with far less noise than a change in the score has.
    """
    training = previous.training
    mask = previous.get_scored_mask() & batch.get_scored_mask()
    if not mask.any():
        return False
    weights = np.ones(mask.sum()) if training.weights is None else training.weights[mask]
    weights = weights / weights.max()
    weights /= weights.sum()
    previous_means = previous.compute_means()[mask]
    differences = batch.compute_means()[mask] - previous_means
    batch_fractions = (batch.counts[mask] / (previous.counts + batch.counts)[mask])[:, None]
    targets = training.targets.values[mask]
    if class_counts := training.targets.class_counts:
        one_hot_columns = targets.astype(np.intp) + np.cumsum([0, *class_counts[:-1]])
        targets = np.zeros_like(previous_means)
        np.put_along_axis(targets, one_hot_columns, 1.0, axis=1)
    target_range = np.ptp(targets, axis=0).max()
    if target_range == 0:
        return True

    def compute_mean_square(values: Floats) -> float:
        return float((weights * ((values / target_range) ** 2).sum(axis=1)).sum())

    reducible_error = compute_mean_square(
        differences * np.sqrt(batch_fractions * (1 - batch_fractions))
    )
    error = compute_mean_square(previous_means + batch_fractions * differences - targets)
    variance = compute_mean_square(targets - (weights[:, None] * targets).sum(axis=0))
    return reducible_error <= max(_ERROR_TOLERANCE * error, _VARIANCE_TOLERANCE * variance)
