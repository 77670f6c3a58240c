"""Raw tables, missing values and sparse input, compared with scikit-learn."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from support import baselines, cli, datasets, harness, memory
from support.baselines import create_forest_runner
from support.datasets import TrainTestSplit
from support.harness import THREAD_COUNT, BenchmarkResult, Runner
from support.report import MarkdownTable, format_duration, format_ratio, format_scores

LIBRARIES = ("rustforest", "scikit-learn")
RAW_DATASETS = ["adult", "flights"]
MISSING_VALUE_DATASETS = [
    "adult",
    "flights",
    "letter",
    "covertype_7class",
    "california_housing",
    "protein",
    "generated_classes",
]
MISSING_FRACTION = 0.2
SPARSE_TREE_COUNT = 40
ROW_NAMES = [
    *(f"raw_{name}" for name in RAW_DATASETS),
    *(f"missing_{name}" for name in MISSING_VALUE_DATASETS),
    "sparse",
]


def add_missing_values(split: TrainTestSplit) -> TrainTestSplit:
    rng = np.random.default_rng(0)

    def mask_values(X: Any) -> Any:
        return np.where(rng.random(X.shape) < MISSING_FRACTION, np.nan, X)

    return replace(split, X=mask_values(split.X), X_test=mask_values(split.X_test))


def compute_node_ratio(complete_split: TrainTestSplit) -> float:
    """Return a forest's node count with missing values over its node count without them."""
    forest_class = baselines.get_forest_class("rustforest", complete_split)

    def count_nodes(split: TrainTestSplit) -> int:
        forest = forest_class(4, random_state=0).fit(split.X, split.y)
        _, node_offsets = forest.decision_path(complete_split.X[:1])
        return int(node_offsets[-1])

    return count_nodes(add_missing_values(complete_split)) / count_nodes(complete_split)


def create_runners(row_name: str, data_directory: Path | None) -> dict[str, Runner]:
    input_type, _, dataset_name = row_name.partition("_")
    if input_type == "sparse":
        X, y = datasets.generate_word_counts(25_000, 50_000)
        split = TrainTestSplit.from_data(X, y, is_classification=True)
        return {
            library: create_forest_runner(library, split, SPARSE_TREE_COUNT)
            for library in LIBRARIES
        }
    dataset = datasets.load_dataset(dataset_name, data_directory)
    encoded_split = dataset.split_encoded()
    tree_count = datasets.DATASETS[dataset_name].tree_count
    if input_type == "raw":
        return {
            "rustforest": create_forest_runner("rustforest", dataset.split_raw(), tree_count),
            "scikit-learn": create_forest_runner("scikit-learn", encoded_split, tree_count),
        }
    masked_split = add_missing_values(encoded_split)
    return {
        "rustforest": create_forest_runner("rustforest", masked_split, tree_count),
        "scikit-learn": create_forest_runner("scikit-learn", masked_split, tree_count),
        "complete": create_forest_runner("rustforest", encoded_split, tree_count),
    }


def measure_sparse_fit_memory(library: str) -> float:
    module_name = baselines.FOREST_MODULES[library]
    setup_code = f"""
from support import datasets
import {module_name}
X, y = datasets.generate_word_counts(20_000, 50_000)"""
    forest_code = (
        f"{module_name}.RandomForestClassifier({SPARSE_TREE_COUNT}, n_jobs={THREAD_COUNT})"
    )
    return memory.measure_peak_megabytes(setup_code, f"{forest_code}.fit(X, y)")


def build_note(row_name: str, result: BenchmarkResult, data_directory: Path | None) -> str:
    """Return the peak memory for sparse input, or the cost relative to complete data."""
    input_type, _, dataset_name = row_name.partition("_")
    if input_type == "raw":
        return ""
    if input_type == "sparse":
        peaks = [f"{measure_sparse_fit_memory(library):.0f}" for library in LIBRARIES]
        return f"peak {' / '.join(peaks)} MB"
    time_ratio = 1 / result.compute_speedup("fit", "complete")
    node_ratio = compute_node_ratio(datasets.load_split(dataset_name, data_directory))
    return f"{time_ratio:.2f}x the time, {node_ratio:.2f}x the nodes"


def main() -> None:
    arguments = cli.parse_arguments(__doc__, ROW_NAMES)
    table = MarkdownTable(
        "input",
        "fit",
        "ratio",
        "predict",
        "ratio",
        "score, rustforest / scikit-learn",
        "note".center(28),
        first_column_width=24,
    )
    for row_name in arguments.names:
        runners = create_runners(row_name, arguments.data_directory)
        result = harness.run_benchmark(row_name, runners, arguments.round_count)
        table.print_row(
            row_name,
            format_duration(result.compute_median("fit")),
            format_ratio(result.compute_speedup("fit", "scikit-learn")),
            format_duration(result.compute_median("predict")),
            format_ratio(result.compute_speedup("predict", "scikit-learn")),
            format_scores(result, LIBRARIES),
            build_note(row_name, result, arguments.data_directory),
        )


if __name__ == "__main__":
    main()
