"""Calibrates a quantile forest on its out-of-bag rows."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from .. import _core
from .._training import TrainingData
from .._types import Array, Floats
from .fit_config import ForestConfig

# The quantiles whose out-of-bag pinball loss and coverage select the neighborhood size.
_INTERVAL = np.array([0.05, 0.95])
# The neighborhood grows until the interval's out-of-bag coverage reaches this fraction.
_MIN_COVERAGE = 0.9
# The next size must multiply the pinball loss by less than this: once coverage is reached it must
# offset the slower prediction, and before that the loss may increase slightly.
_MAX_LOSS_RATIO_IF_COVERED = 0.99
_MAX_LOSS_RATIO = 1.05
# With this many rows, the standard error of the measured coverage is 0.7%.
_MAX_CALIBRATION_ROW_COUNT = 2000
_NEIGHBORHOOD_SIZES = (1, 4, 8, 16, 32, 64, 128)

# A bin of this many rows has 15 beyond each end of a 90% interval.
_MIN_BIN_ROW_COUNT = 300
_MAX_BIN_COUNT = 20
# Cross-validation without a bootstrap then costs at most 40% of a fit of 100 trees.
_FOLD_COUNT = 5
_MAX_TREES_PER_FOLD = 10
_TABLE_QUANTILES = np.linspace(0, 1, 1001)
#: A quantile table has one column for the mean, and one for each tabulated quantile.
TABLE_COLUMN_COUNT = 1 + len(_TABLE_QUANTILES)


def select_neighborhood_size(
    build_index: Callable[[int], _core.LeafTargets],
    *,
    model: _core.Model,
    sampler: _core.BootstrapSampler | None,
    leaves: Array,
    targets: Floats,
    weights: Floats,
    thread_count: int,
) -> int:
    """Return the first size at which coverage is nominal and pinball loss has stopped decreasing.

    `leaves` is trees by training rows. Without out-of-bag rows, the size is `sqrt(row_count)`.
    """
    row_indices = np.flatnonzero(weights)
    row_count = len(row_indices)
    if sampler is not None:
        row_indices = row_indices[:: math.ceil(row_count / _MAX_CALIBRATION_ROW_COUNT)]
        is_oob = np.array(
            [sampler.draw_row_counts(key)[row_indices] == 0 for key in model.tree_keys]
        )
    if sampler is None or not is_oob.any():
        return math.isqrt(row_count)
    has_oob_tree = is_oob.any(axis=0)
    oob_leaves = np.where(is_oob, leaves[:, row_indices].astype(np.int64), -1)
    oob_leaves = np.ascontiguousarray(oob_leaves.T[has_oob_tree])
    row_indices = row_indices[has_oob_tree]
    y = targets[row_indices]
    row_weights = weights[row_indices] / weights[row_indices].max()

    best_size = 1
    best_loss = math.inf
    is_covered = False
    for size in _NEIGHBORHOOD_SIZES:
        if 2 * size > row_count:
            break
        bounds = build_index(size).compute_quantiles(
            oob_leaves, _INTERVAL.tolist(), thread_count, row_indices.tolist()
        )
        errors = y[:, None] - bounds
        losses = np.maximum(_INTERVAL * errors, (_INTERVAL - 1) * errors).sum(axis=1)
        loss = np.average(losses, weights=row_weights)
        if loss >= best_loss * (_MAX_LOSS_RATIO_IF_COVERED if is_covered else _MAX_LOSS_RATIO):
            break
        best_size = size
        best_loss = loss
        is_inside = (bounds[:, 0] <= y) & (y <= bounds[:, 1])
        is_covered = bool(np.average(is_inside, weights=row_weights) >= _MIN_COVERAGE)
    return best_size


def predict_out_of_fold(
    config: ForestConfig, training: TrainingData, tree_count: int, thread_count: int
) -> Floats:
    """Predict each training row by cross-validation, with NaN where a fold cannot be fitted."""
    targets = training.targets.values[:, 0]
    weights = np.ones(training.row_count) if config.weights is None else config.weights
    folds = np.cumsum(weights > 0) % _FOLD_COUNT
    tree_indices = range(min(tree_count, _MAX_TREES_PER_FOLD))
    means = np.full(training.row_count, np.nan)
    for fold in range(_FOLD_COUNT):
        is_held_out = folds == fold
        fold_weights = np.where(is_held_out, 0.0, weights)
        # Poisson trees need a positive target, and all trees need a row.
        if targets[fold_weights > 0].any():
            model = replace(config, weights=fold_weights).fit_trees(
                training, tree_indices, thread_count
            )
            means[is_held_out] = model.predict(training.prediction_matrix, thread_count)[
                is_held_out, 0
            ]
    return means


def fit_quantile_table(means: Floats, targets: Floats, weights: Floats) -> Floats:
    """Tabulate the quantiles of `targets` as nondecreasing functions of the predicted mean.

    Each row of the result has a mean, followed by the quantiles at that mean.
    """
    order = np.argsort(means, kind="stable")
    bin_count = min(max(len(order) // _MIN_BIN_ROW_COUNT, 1), _MAX_BIN_COUNT)
    bins = np.array_split(order, bin_count)
    residuals = targets - means
    residual_quantiles = [
        np.quantile(
            residuals[row_indices],
            _TABLE_QUANTILES,
            weights=weights[row_indices],
            method="inverted_cdf",
        )
        for row_indices in bins
    ]
    # The outer bins extend to the ends of the targets' range, which bounds every predicted mean.
    knots = np.sort(
        [targets.min(), *(np.median(means[row_indices]) for row_indices in bins), targets.max()]
    )
    offsets = np.array([residual_quantiles[0], *residual_quantiles, residual_quantiles[-1]])
    # Sorting each column makes it nondecreasing, and keeps each row nondecreasing.
    quantiles = np.sort(knots[:, None] + offsets, axis=0)
    return np.column_stack([knots, quantiles])


def interpolate_quantiles(table: Floats, means: Floats, quantiles: Floats) -> Floats:
    """Return rows by `quantiles` from a table of `fit_quantile_table`."""
    knots = table[:, 0]
    by_knot = np.array([np.interp(quantiles, _TABLE_QUANTILES, row) for row in table[:, 1:]])
    result = np.column_stack([np.interp(means, knots, column) for column in by_knot.T])
    return np.clip(result, knots[0], knots[-1], out=result)
