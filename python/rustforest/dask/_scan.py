"""The first pass over a table, which collects its schema, its classes and its row counts.

A stratum is a set of rows in one partition that the bootstrap treats alike: all its rows, or with
`stratify`, those of one class.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from dask.delayed import delayed
from scipy import sparse

from .. import _core
from .._ensemble.bootstrap import are_integers
from .._input import Schema, Targets
from .._input.schema_inference import create_untyped_schema
from .._merge import merge_classes
from .._training import TrainingData, make_infinity_error
from .._types import Array, Floats, Matrix
from ._partitions import Partition, Partitions
from ._schema_scan import SummaryRequest, resolve_schema, summarize_lazily


@dataclass(frozen=True)
class PartitionStats:
    """The size and the strata of one partition."""

    partition_index: int
    row_count: int
    nonzero_weight_count: int
    #: The mean size of an encoded row with its targets.
    bytes_per_row: float
    #: The targets of the first row of each stratum.
    stratum_targets: Targets
    #: The sum of the sample weights in each stratum.
    stratum_weights: Floats
    #: Whether the sample weights can be interpreted as repetition counts.
    has_integer_weights: bool


@dataclass(frozen=True)
class TableStats:
    """The size and the strata of the whole table."""

    #: The partitions that have rows with a nonzero weight.
    partitions: list[PartitionStats]
    #: Placeholder training data with one row per stratum, which has the stratum's total weight.
    stratum_summary: TrainingData

    @property
    def nonzero_weight_count(self) -> int:
        return sum(partition.nonzero_weight_count for partition in self.partitions)


class Strata(NamedTuple):
    #: The index of the first row of each stratum.
    first_rows: Array
    #: The stratum index of each row.
    row_strata: Array


def scan_table(partitions: Partitions, categorical_features: Any, *, stratify: bool) -> TableStats:
    """Read every partition, and collect the statistics of the table."""
    request = SummaryRequest(categorical_features)
    stats_tasks = [
        partitions.create_task(index, _compute_partition_stats, stratify)
        for index in range(len(partitions))
    ]
    # One task makes one graph. With many, Dask would traverse the whole table's graph for each.
    combined_task = delayed(list)([summarize_lazily(partitions, request), *stats_tasks])
    summary, *optional_stats = combined_task.compute()
    if summary is None:
        raise ValueError("X has no rows, or none with a weight above zero.")
    schema = resolve_schema(partitions, request, summary)
    partition_stats = [stats for stats in optional_stats if stats is not None]
    classes = merge_classes([stats.stratum_targets.classes for stats in partition_stats])
    target_values = np.concatenate(
        [remap_targets(stats.stratum_targets, classes) for stats in partition_stats]
    )
    weights = np.concatenate([stats.stratum_weights for stats in partition_stats])
    zero_matrix = np.broadcast_to(0.0, (len(target_values), schema.feature_count))
    stratum_summary = TrainingData(schema, zero_matrix, Targets(target_values, classes), weights)
    return TableStats(partition_stats, stratum_summary)


def find_strata(partition: Partition, stratify: bool) -> Strata:
    targets = partition.targets
    row_strata = np.zeros(len(targets.values), dtype=np.intp)
    first_rows = row_strata[:1]
    if stratify:
        for output, class_count in enumerate(targets.class_counts or ()):
            keys = row_strata * class_count + targets.get_class_indices(output)
            _, first_rows, row_strata = np.unique(keys, return_index=True, return_inverse=True)
    return Strata(first_rows, row_strata.astype(np.uint32))


def remap_targets(targets: Targets, table_classes: list[Array] | None) -> Floats:
    """Return a partition's target values, with class indices into `table_classes`."""
    if table_classes is None or targets.classes is None:
        return targets.values
    columns = []
    for output, (labels, table_labels) in enumerate(
        zip(targets.classes, table_classes, strict=True)
    ):
        table_indices = np.searchsorted(table_labels, labels)
        columns.append(table_indices[targets.get_class_indices(output)])
    return np.stack(columns, axis=1, dtype=np.float64)


def _compute_partition_stats(stratify: bool, partition: Partition | None) -> PartitionStats | None:
    if partition is None:
        return None
    table = partition.table
    matrix = table.to_matrix()
    if matrix is None:
        matrix_bytes = table.shape[0] * table.shape[1] * np.float64().nbytes
    else:
        check_finite(create_untyped_schema(table), matrix)
        # A sparse matrix stores an index with each value.
        matrix_bytes = 2 * matrix.data.nbytes if sparse.issparse(matrix) else matrix.nbytes
    targets = partition.targets
    weights = partition.weights
    strata = find_strata(partition, stratify)
    row_count = len(strata.row_strata)
    return PartitionStats(
        partition_index=partition.index,
        row_count=row_count,
        nonzero_weight_count=row_count if weights is None else int(np.count_nonzero(weights)),
        bytes_per_row=(matrix_bytes + targets.values.nbytes) / row_count,
        stratum_targets=Targets(targets.values[strata.first_rows], targets.classes),
        stratum_weights=np.bincount(strata.row_strata, weights).astype(np.float64),
        has_integer_weights=weights is None or are_integers(weights),
    )


def check_finite(schema: Schema, matrix: Matrix) -> None:
    """Reject infinite values in all rows, whether or not a tree samples them."""
    if sparse.issparse(matrix):
        entries = matrix.tocoo()
        infinite_features = entries.col[np.isinf(entries.data)]
    else:
        infinite_features = np.flatnonzero(np.isinf(matrix).any(axis=0))
    if len(infinite_features):
        raise make_infinity_error(schema, _core.InfinityError(int(infinite_features.min())))
