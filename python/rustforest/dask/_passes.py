"""Divides the trees of a fit into passes over the table, so that their samples fit in memory."""

import math
from collections.abc import Iterator, Sequence
from itertools import batched
from typing import Any, NamedTuple

import numpy as np
from dask.base import get_scheduler
from dask.delayed import delayed

from .. import _core
from .._threads import resolve_thread_count
from .._types import Array
from ._partitions import Partitions
from ._scan import TableStats
from ._tasks import DistributedFitConfig, concatenate_by_tree

# The assumed memory per thread if the scheduler reports no limit.
_DEFAULT_THREAD_BYTES = 2**30
# The fraction of the cluster's memory for samples whose trees are pending. Dask spills at 0.6.
_PENDING_MEMORY_FRACTION = 0.2
# The fraction of a thread's memory for the result of one sampling or concatenation task.
_TASK_MEMORY_FRACTION = 0.1


class PassSize(NamedTuple):
    tree_count: int
    #: The number of partitions whose samples one task concatenates.
    fan_in: int


def iter_passes(
    partitions: Partitions,
    table_stats: TableStats,
    config: DistributedFitConfig,
    stratum_sampler: _core.BootstrapSampler,
    tree_count: int,
) -> Iterator[list[Any]]:
    """Yield the lazy `FittedTree`s of each pass. The trees do not depend on the pass size."""
    stratum_counts = [len(stats.stratum_weights) for stats in table_stats.partitions]
    partition_offsets = np.cumsum(stratum_counts)[:-1]

    def draw_stratum_counts(tree_indices: range) -> list[Array]:
        """Return, for each partition, the draw counts in the shape (trees, strata)."""
        seeds = [int(config.create_bit_generator(index).random_raw()) for index in tree_indices]
        draw_counts = np.stack([stratum_sampler.draw_row_counts(seed) for seed in seeds])
        return np.split(draw_counts, partition_offsets, axis=1)

    lazy_config = delayed(config, traverse=False)
    trees_per_pass, fan_in = _choose_pass_size(
        table_stats, draw_stratum_counts(range(1)), tree_count
    )
    for start in range(0, tree_count, trees_per_pass):
        tree_indices = range(start, min(start + trees_per_pass, tree_count))
        counts_by_partition = draw_stratum_counts(tree_indices)
        sample_tasks = [
            partitions.create_task(
                stats.partition_index,
                DistributedFitConfig.sample_partition,
                lazy_config,
                stats.row_count,
                tree_indices,
                draw_counts,
            )
            for stats, draw_counts in zip(table_stats.partitions, counts_by_partition, strict=True)
            if draw_counts.any()
        ]
        # With one task per partition and tree, the scheduler would be the bottleneck.
        if fan_in > 1:
            groups = batched(sample_tasks, fan_in, strict=False)
            sample_tasks = [delayed(concatenate_by_tree)(*group) for group in groups]
        yield [
            delayed(DistributedFitConfig.fit_tree)(
                lazy_config, tree_index, *(samples[offset] for samples in sample_tasks)
            )
            for offset, tree_index in enumerate(tree_indices)
        ]


def _choose_pass_size(
    table_stats: TableStats, counts_by_partition: Sequence[Array], tree_count: int
) -> PassSize:
    """Return the largest pass that fits in memory, given the draw counts of one tree."""
    sample_bytes = []
    for stats, draw_counts in zip(table_stats.partitions, counts_by_partition, strict=True):
        sampled_row_count = min(int(draw_counts.sum()), stats.row_count)
        sample_bytes.append(sampled_row_count * (stats.bytes_per_row + np.uint32().nbytes))
    thread_limits = _get_thread_memory_limits()
    max_samples_per_task = _TASK_MEMORY_FRACTION * min(thread_limits) / max(sample_bytes)
    max_pending_trees = _PENDING_MEMORY_FRACTION * sum(thread_limits) / sum(sample_bytes)
    max_tree_count = int(min(max_pending_trees, max_samples_per_task))
    # A pass ends with its last tree, so a multiple of the thread count leaves no thread idle.
    balanced_tree_count = max_tree_count - max_tree_count % len(thread_limits)
    trees_per_pass = min(balanced_tree_count or max(max_tree_count, 1), tree_count)
    fan_in = min(int(max_samples_per_task / trees_per_pass), math.isqrt(len(sample_bytes)))
    return PassSize(trees_per_pass, fan_in)


def _get_thread_memory_limits() -> list[float]:
    """Return the bytes that each thread of the active scheduler may use."""
    client = getattr(get_scheduler(), "__self__", None)
    workers = client.scheduler_info(n_workers=-1)["workers"].values() if client else ()
    limits: list[float] = []
    for worker in workers:
        thread_count = worker["nthreads"]
        for _ in range(thread_count):
            limits.append((worker["memory_limit"] or 0) / thread_count or _DEFAULT_THREAD_BYTES)
    return limits or [_DEFAULT_THREAD_BYTES] * resolve_thread_count(None)
