"""Compares the time of `proximity` with that of the fit, and measures how it scales with rows.

The agreement is the fraction of sampled rows whose neighbors match a search over `apply`.
"""

from functools import partial
from typing import Any

import numpy as np

import rustforest as rf
from rustforest.inspection import proximity

from support.cli import parse_arguments
from support.datasets import generate_dense_data, load_dataset
from support.harness import Metrics, run_benchmark, time_call
from support.memory import read_status_bytes, reset_peak_memory
from support.report import MarkdownTable, format_duration, format_ratio

NEIGHBOR_COUNT = 10
TREE_COUNT = 100
ROW_COUNT = 100_000
CHECKED_ROW_COUNT = 20
FEATURE_COUNT = 12
GENERATED_CLASS_COUNTS = {"generated_regression": 0, "generated_classes": 2}
REAL_DATASETS = ["covertype_binary", "flights"]


def measure_agreement(forest: Any, X: Any, graph: Any) -> float:
    leaves = forest.apply(X)
    matches = []
    for row in range(0, len(X), len(X) // CHECKED_ROW_COUNT):
        shared_counts = (leaves == leaves[row]).sum(axis=1)
        shared_counts[row] = 0
        expected = np.argsort(-shared_counts, kind="stable")[:NEIGHBOR_COUNT]
        matches.append(set(expected[shared_counts[expected] > 0]) == set(graph[[row]].indices))
    return float(np.mean(matches))


def measure_problem(X: Any, y: Any, is_classification: bool, seed: int) -> Metrics:
    forest_class = rf.RandomForestClassifier if is_classification else rf.RandomForestRegressor
    forest = forest_class(TREE_COUNT, random_state=seed)
    fit_seconds = time_call(forest.fit, X, y).seconds
    reset_peak_memory()
    initial_bytes = read_status_bytes("VmRSS")
    seconds, graph = time_call(lambda: proximity(forest, X, n_neighbors=NEIGHBOR_COUNT))
    return {
        "fit": fit_seconds,
        "proximity": seconds,
        "megabytes": (read_status_bytes("VmHWM") - initial_bytes) / 2**20,
        "agreement": measure_agreement(forest, X, graph),
    }


def main() -> None:
    arguments = parse_arguments(__doc__, [*GENERATED_CLASS_COUNTS, *REAL_DATASETS])
    table = MarkdownTable(
        "data", "rows", "fit", "proximity", "fit / proximity", "peak MB", "agreement"
    )
    for name in arguments.names:
        if name in GENERATED_CLASS_COUNTS:
            class_count = GENERATED_CLASS_COUNTS[name]
            X, y = generate_dense_data(ROW_COUNT, FEATURE_COUNT, class_count)
            is_classification = class_count > 0
        else:
            split = load_dataset(name, arguments.data_directory).split_encoded()
            X = split.X
            y = split.y
            is_classification = split.is_classification
        for row_count in (ROW_COUNT // 10, ROW_COUNT):
            run_round = partial(measure_problem, X[:row_count], y[:row_count], is_classification)
            result = run_benchmark(name, {"rustforest": run_round}, arguments.round_count)
            fit_seconds = result.compute_median("fit")
            seconds = result.compute_median("proximity")
            table.print_row(
                name,
                f"{row_count:,}",
                format_duration(fit_seconds),
                format_duration(seconds),
                format_ratio(fit_seconds / seconds),
                f"{result.compute_median('megabytes'):.0f}",
                f"{result.compute_mean('agreement'):.2f}",
            )


if __name__ == "__main__":
    main()
