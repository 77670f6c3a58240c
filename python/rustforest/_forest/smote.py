"""SMOTE: synthetic rows that interpolate between neighbors of one class (Chawla et al., 2002)."""

import math
from collections.abc import Collection

import numpy as np
from scipy import sparse

from .._training import TrainingData
from .._types import Array, Floats, Matrix

# A tree uses a row's five nearest neighbors in its sample. For 97% of rows they are among these.
_NEIGHBOR_COUNT = 12
# A larger class is partitioned at random into blocks of at most this size, and a row's neighbors
# come from its own block. That keeps the time linear in the number of rows.
_MAX_BLOCK_SIZE = 2048
# More synthetic rows than this between two neighbors would add no information.
_MAX_ROWS_PER_PAIR = 10
# Coordinates are integers up to this, so that distances are exact in any summation order.
_COORDINATE_SCALE = 2.0**14


def synthesize_rows(training: TrainingData, row_mask: Array, seed: int) -> tuple[Matrix, Array]:
    """Return synthetic rows for each class but the largest, and their neighbor pairs.

    Only the rows in `row_mask` are used. A pair is a row index, a neighbor's index, and the number
    of synthetic rows between them. The pairs of a row are consecutive, nearest first.
    """
    # Unlike that of `Generator`, this stream is the same in every version of NumPy.
    rng = np.random.RandomState(divmod(seed, 2**32))
    matrix = training.prediction_matrix
    categorical_features = sorted(training.schema.categories)
    row_indices = np.flatnonzero(row_mask)
    class_indices = training.targets.get_class_indices()[row_indices]
    class_sizes = np.bincount(class_indices)
    max_class_size = int(class_sizes.max())
    sorted_rows = row_indices[np.argsort(class_indices, kind="stable")]
    pairs_by_class = [np.empty((0, 3), dtype=np.intp)]
    for class_rows in np.split(sorted_rows, np.cumsum(class_sizes)[:-1]):
        if not 1 < len(class_rows) < max_class_size:
            continue
        block_count = math.ceil(len(class_rows) / _MAX_BLOCK_SIZE)
        blocks = np.array_split(rng.permutation(class_rows), block_count)
        pairs = np.vstack(
            [block[_find_neighbors(matrix[block], categorical_features)] for block in blocks]
        )
        synthetic_count = min(max_class_size - len(class_rows), _MAX_ROWS_PER_PAIR * len(pairs))
        count_per_pair, remainder = divmod(synthetic_count, len(pairs))
        counts = count_per_pair + (rng.permutation(len(pairs)) < remainder)
        pairs_by_class.append(np.column_stack([pairs, counts]))
    neighbor_pairs = np.vstack(pairs_by_class)
    parents = np.repeat(neighbor_pairs[:, :2], neighbor_pairs[:, 2], axis=0)
    fractions = rng.random_sample(len(parents))
    return _interpolate_rows(matrix, categorical_features, parents, fractions), neighbor_pairs


def _interpolate_rows(
    matrix: Matrix, categorical_features: list[int], parents: Array, fractions: Floats
) -> Matrix:
    """Return a row at each of `fractions` of the way from its first parent to its second.

    A category, or a value that is missing in either parent, is that of the nearer parent.
    """
    nearer_first = np.where(fractions[:, None] <= 0.5, parents, parents[:, ::-1])
    nearer = matrix[nearer_first[:, 0]].astype(np.float64)
    farther = matrix[nearer_first[:, 1]].astype(np.float64)
    fractions = np.minimum(fractions, 1 - fractions)
    with np.errstate(invalid="ignore", over="ignore"):
        differences = farther - nearer
    if sparse.issparse(differences):
        mask = np.isfinite(differences.data) & ~np.isin(differences.indices, categorical_features)
        entry_fractions = np.repeat(fractions, np.diff(differences.indptr))
        differences.data = np.where(mask, differences.data, 0) * entry_fractions
        return nearer + differences
    differences[:, categorical_features] = 0
    return nearer + np.where(np.isfinite(differences), differences, 0) * fractions[:, None]


def _find_neighbors(rows: Matrix, categorical_features: list[int]) -> Array:
    """Return pairs of indices into `rows`: each row with its nearest neighbors, nearest first."""
    points = _embed_rows(rows, categorical_features)
    if 8 * points.nnz > points.shape[0] * points.shape[1]:
        points = points.toarray()
    products = points @ points.T
    products = products.toarray() if sparse.issparse(products) else products
    # Squared distances, up to a term that is constant along each row.
    distances = products.diagonal() - 2 * products
    row_indices = np.arange(len(distances))
    # Each step excludes the previous neighbor, and the first excludes the row itself.
    neighbors = row_indices
    pairs = []
    for _ in range(min(_NEIGHBOR_COUNT, len(row_indices) - 1)):
        distances[row_indices, neighbors] = np.inf
        neighbors = distances.argmin(axis=1)
        pairs.append(np.column_stack([row_indices, neighbors]))
    return np.stack(pairs, axis=1).reshape(-1, 2)


def _embed_rows(rows: Matrix, categorical_features: Collection[int]) -> Matrix:
    """Return sparse coordinates for distances between `rows`.

    A feature's range, a change of category and a missing value contribute about equally.
    """
    row_count = rows.shape[0]
    blocks = [_embed_numeric_features(rows, categorical_features)]
    for feature in categorical_features:
        codes = rows[:, [feature]]
        codes = codes.toarray() if sparse.issparse(codes) else codes
        category_indices = np.unique(codes.ravel(), return_inverse=True)[1]
        one_hot_values = np.full(row_count, round(_COORDINATE_SCALE / 2**0.5), dtype=np.float64)
        blocks.append(sparse.coo_array((one_hot_values, (np.arange(row_count), category_indices))))
    return sparse.hstack(blocks, format="csr")


def _embed_numeric_features(rows: Matrix, categorical_features: Collection[int]) -> Matrix:
    entries = sparse.coo_array(rows, dtype=np.float64)
    row_count = rows.shape[0]
    mask = ~np.isin(entries.col, list(categorical_features)) & (entries.data != 0)
    features, columns = np.unique(entries.col[mask], return_inverse=True)
    # Halving keeps the difference of any two values finite.
    values = entries.data[mask] / 2
    is_finite = np.isfinite(values)
    has_zero = np.bincount(columns, minlength=len(features)) < row_count
    minima = np.where(has_zero, 0, np.inf)
    maxima = np.where(has_zero, 0, -np.inf)
    np.minimum.at(minima, columns[is_finite], values[is_finite])
    np.maximum.at(maxima, columns[is_finite], values[is_finite])
    # Zeros remain zeros, which preserves sparsity. Missing values get a separate axis.
    origins = np.clip(0, minima, maxima)
    ranges = np.where(maxima > minima, maxima - minima, 1)
    with np.errstate(invalid="ignore"):
        scaled = np.where(is_finite, (values - origins[columns]) / ranges[columns], 1)
    axes = np.unique(2 * columns + is_finite, return_inverse=True)[1]
    coordinates = np.round(scaled * _COORDINATE_SCALE)
    shape = row_count, axes.max(initial=0) + 1
    return sparse.coo_array((coordinates, (entries.row[mask], axes)), shape=shape)
