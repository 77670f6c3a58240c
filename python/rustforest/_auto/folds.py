"""Assigns the training rows to folds."""

import numpy as np

from .._training import TrainingData
from .._types import Array

#: The fold index of a row that no fold holds out.
NO_FOLD = np.iinfo(np.uint32).max


def assign_folds(training: TrainingData, partition_count: int, fold_count: int, seed: int) -> Array:
    """Return the fold that holds out each row, or `NO_FOLD`.

    The rows are divided into `partition_count` partitions, of which up to `fold_count` become
    folds. Every fold trains on every class, and holds out at least one row.
    """
    weights = training.weights
    rows = np.arange(training.row_count) if weights is None else np.flatnonzero(weights)
    rng = np.random.RandomState(seed % 2**32)
    has_classes = training.targets.classes is not None
    y = training.targets.values[rows, 0]
    if training.groups is None:
        groups = np.arange(len(rows))
        order = rng.permutation(len(rows))
        if has_classes:
            order = order[np.argsort(y[order].astype(np.uint16), kind="stable")]
    else:
        groups = np.unique(training.groups[rows], return_inverse=True)[1]
        order = _order_groups(groups, y if has_classes else None, rng)
    # Consecutive groups go to consecutive partitions, which stratifies them.
    partition_by_group = np.empty(len(order), np.uint32)
    partition_by_group[order] = np.arange(len(order)) % partition_count
    is_confined = _find_confined_rows(
        partition_by_group[groups], y.astype(np.intp) if has_classes else np.zeros_like(groups)
    )
    partition_by_group[groups[is_confined]] = NO_FOLD

    partitions = partition_by_group[groups]
    sizes = np.bincount(partitions[partitions != NO_FOLD])
    # Groups make the sizes unequal, and a single fold must not hold out most of the rows.
    folds = np.argsort(np.abs(sizes * partition_count - len(rows)), kind="stable")
    folds = np.sort(folds[sizes[folds] > 0][:fold_count])
    if len(folds) == 0:
        unit = "rows" if training.groups is None else "groups"
        raise ValueError(
            f"Cross-validation needs {'a class with ' * has_classes}at least 2 {unit} of non-zero "
            f"weight, but there are n_samples={len(rows)} and none can be held out."
        )
    fold_indices = np.full(training.row_count, NO_FOLD, np.uint32)
    for fold_index, partition in enumerate(folds):
        fold_indices[rows[partitions == partition]] = fold_index
    return fold_indices


def _order_groups(groups: Array, y: Array | None, rng: np.random.RandomState) -> Array:
    """Return the groups by their rarest class, then by size, and otherwise in random order."""
    sizes = np.bincount(groups)
    keys = [rng.permutation(len(sizes)), -sizes]
    if y is not None:
        class_indices = y.astype(np.intp)
        frequency_ranks = np.bincount(class_indices).argsort(kind="stable").argsort()
        rarest_ranks = np.full(len(sizes), len(frequency_ranks))
        np.minimum.at(rarest_ranks, groups, frequency_ranks[class_indices])
        keys.append(rarest_ranks)
    return np.lexsort(keys)


def _find_confined_rows(partitions: Array, class_indices: Array) -> Array:
    """Return the mask of the rows whose class occurs in only one partition."""
    some_partition = np.zeros(class_indices.max() + 1, partitions.dtype)
    some_partition[class_indices] = partitions
    other_counts = np.bincount(class_indices, partitions != some_partition[class_indices])
    is_confined: Array = other_counts[class_indices] == 0
    return is_confined
