"""Forests on a Dask cluster of two one-thread workers, compared with two local threads."""

import math
import os
import time
from typing import Any

import dask
import dask.array as da
import distributed
import joblib
import numpy as np

import rustforest.dask
from rustforest import RandomForestClassifier

from support import cli, datasets, harness, memory
from support.harness import Metrics, Runner, time_call
from support.report import MarkdownTable, format_duration

WORKER_COUNT = 2
FEATURE_COUNT = 28
#: The minimum duration of the fit on local threads.
MIN_FIT_SECONDS = 20
#: A worker's memory limit, which is a third of the size of the large table.
MEMORY_LIMIT_BYTES = 600 * 10**6
PARTITION_ROW_COUNT = 100_000
LARGE_TABLE_TREE_COUNT = 12


def start_cluster(memory_limit: int) -> distributed.Client:
    """Start a local cluster. A `memory_limit` of 0 means no limit."""
    client = distributed.Client(
        n_workers=WORKER_COUNT,
        threads_per_worker=1,
        memory_limit=memory_limit,
        host="127.0.0.1",
        dashboard_address=None,
    )
    client.run(RandomForestClassifier)  # Imports rustforest, so that no fit includes that time.
    return client


def benchmark_joblib_backend(round_count: int) -> None:
    """Distribute the trees of one in-memory fit over the workers."""
    X, y = datasets.generate_dense_data(400_000, FEATURE_COUNT, 2)
    X_test, y_test = datasets.generate_dense_data(20_000, FEATURE_COUNT, 2, seed=1)

    def time_fit(tree_count: int) -> float:
        return time_call(RandomForestClassifier(tree_count, n_jobs=WORKER_COUNT).fit, X, y).seconds

    # The difference excludes the fixed cost of a fit.
    seconds_per_tree = (time_fit(18) - time_fit(2)) / 16
    tree_count = math.ceil(1.05 * MIN_FIT_SECONDS / seconds_per_tree)

    def create_runner(backend: str) -> Runner:
        def run_round(seed: int) -> Metrics:
            forest = RandomForestClassifier(tree_count, n_jobs=WORKER_COUNT, random_state=seed)
            with joblib.parallel_config(backend=backend):
                fit_seconds = time_call(forest.fit, X, y).seconds
            return {"fit": fit_seconds, "score": forest.score(X_test, y_test)}

        return run_round

    with start_cluster(memory_limit=0):
        runners = {"threads": create_runner("threading"), "workers": create_runner("dask")}
        result = harness.run_benchmark("trees", runners, round_count)
    table = MarkdownTable(
        f"{tree_count} trees, {len(X):,} rows", "fit", "over threads", "test score"
    )
    for name in runners:
        table.print_row(
            name,
            format_duration(result.compute_median("fit", name)),
            f"{result.compute_speedup('fit', name):.2f}x",
            f"{result.compute_mean('score', name):.4f}",
        )


def generate_class_rows(label: int, seed: int, row_count: int = PARTITION_ROW_COUNT) -> Any:
    """Return rows of one class. The two classes differ in mean and in variance."""
    X = np.random.default_rng(seed).standard_normal((row_count, FEATURE_COUNT))
    X[:, :6] += 0.5 * label
    X[:, 6:12] *= 1 + 0.5 * label
    return X


def benchmark_large_table() -> None:
    """Fit on a table that exceeds the memory of the workers."""
    partition_bytes = 8 * FEATURE_COUNT * PARTITION_ROW_COUNT
    partition_count = 2 * math.ceil(1.5 * MEMORY_LIMIT_BYTES / partition_bytes)
    partition_labels = np.repeat([0, 1], partition_count // 2)
    X = da.map_blocks(
        lambda block_id: generate_class_rows(partition_labels[block_id[0]], seed=block_id[0]),
        chunks=((PARTITION_ROW_COUNT,) * partition_count, (FEATURE_COUNT,)),
        meta=np.empty((0, 0)),
    )
    y = da.concatenate(
        [da.full(PARTITION_ROW_COUNT, label, dtype=np.int8) for label in partition_labels]
    )
    X_test = np.concatenate(
        [generate_class_rows(label, partition_count + label, 50_000) for label in (0, 1)]
    )
    y_test = np.repeat([0, 1], 50_000)
    size_ratio = X.nbytes / MEMORY_LIMIT_BYTES
    print(f"\n{len(y):,} rows sorted by label, {size_ratio:.2f} times a worker's memory limit")
    table = MarkdownTable(
        "backend", "rows per tree", "fit", "test score", "peak MB", "workers lost"
    )

    with start_cluster(MEMORY_LIMIT_BYTES) as client:
        initial_process_ids = set(client.run(os.getpid).values())
        forest = RandomForestClassifier(LARGE_TABLE_TREE_COUNT, random_state=0)
        fit_seconds = time_call(rustforest.dask.fit, forest, X, y).seconds
        final_process_ids = set(client.run(os.getpid).values())
        peak_bytes = max(
            memory.read_status_bytes("VmHWM", process_id) for process_id in final_process_ids
        )
    sample_size = forest.max_samples_
    table.print_row(
        "workers",
        f"{sample_size:,}",
        format_duration(fit_seconds),
        f"{forest.score(X_test, y_test):.4f}",
        f"{peak_bytes / 1e6:.0f} of {MEMORY_LIMIT_BYTES / 1e6:.0f}",
        str(len(initial_process_ids - final_process_ids)),
    )

    forest = RandomForestClassifier(
        LARGE_TABLE_TREE_COUNT, max_samples=sample_size, n_jobs=WORKER_COUNT, random_state=0
    )
    fit_seconds = time_call(forest.fit, X.compute(), y.compute()).seconds
    table.print_row(
        "threads, in memory",
        f"{sample_size:,}",
        format_duration(fit_seconds),
        f"{forest.score(X_test, y_test):.4f}",
        "",
        "",
    )


def measure_fit_cpu_seconds(X: Any, y: Any, tree_count: int, sample_size: int) -> float:
    forest = RandomForestClassifier(tree_count, max_samples=sample_size)
    start = time.process_time()
    rustforest.dask.fit(forest, X, y)
    return time.process_time() - start


def estimate_billion_rows() -> None:
    """Measure single-thread costs, and extrapolate to 500 trees on 10⁹ rows and 100 machines."""
    row_count = 10**9
    tree_count = 500
    sample_size = 10**6
    thread_count = 1600
    partition_count = 1000
    X, y = datasets.generate_dense_data(sample_size, FEATURE_COUNT, 2)

    # One partition represents all of them. The cost of a tree on 10 rows is negligible.
    with dask.config.set(scheduler="synchronous"):
        partition = da.from_array(X, chunks=-1, name=False)
        scan_seconds = measure_fit_cpu_seconds(partition, y, tree_count=1, sample_size=10)
        total_seconds = measure_fit_cpu_seconds(
            da.concatenate([partition] * 8), np.tile(y, 8), tree_count=1, sample_size=sample_size
        )
        tree_seconds = total_seconds - 8 * scan_seconds
    # The CPU time of this process includes the client and the scheduler, but not the workers.
    with start_cluster(memory_limit=0):
        with distributed.get_task_stream() as task_stream:
            scheduler_seconds = measure_fit_cpu_seconds(
                da.from_array(X[:4000], (40, -1)), y[:4000], tree_count=40, sample_size=400
            )
        task_seconds = scheduler_seconds / len(task_stream.data)

    # A task merges the sampled rows of as many partitions as fit in 10% of a thread's 4 GB.
    sampled_bytes = tree_count * sample_size * (4 * FEATURE_COUNT + 12)
    partitions_per_group = 0.4e9 // (sampled_bytes / partition_count)
    group_count = math.ceil(partition_count / partitions_per_group)
    task_count = 4 * partition_count + group_count * (tree_count + 1) + tree_count
    print(
        f"\nAn estimate for {tree_count} trees of {sample_size:,} rows from {row_count:,}, "
        f"on {thread_count} threads"
    )
    table = MarkdownTable("step", "unit cost", "count", "sequential", "time")
    for step, unit_seconds, count, parallelism in [
        ("scan and sample", scan_seconds, partition_count, thread_count),
        ("grow a tree", tree_seconds, tree_count, thread_count),
        ("schedule a task", task_seconds, task_count, 1),
    ]:
        sequential_count = math.ceil(count / parallelism)
        table.print_row(
            step,
            format_duration(unit_seconds),
            f"{count:,}",
            f"{sequential_count:,}",
            format_duration(unit_seconds * sequential_count),
        )


def main() -> None:
    arguments = cli.parse_arguments(__doc__, ["trees", "rows", "estimate"])
    if "trees" in arguments.names:
        benchmark_joblib_backend(arguments.round_count)
    if "rows" in arguments.names:
        benchmark_large_table()
    if "estimate" in arguments.names:
        estimate_billion_rows()


if __name__ == "__main__":
    main()
