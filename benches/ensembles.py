"""Gradient boosting, AdaBoost, bagging and stacking, each compared with its baselines."""

import warnings
from pathlib import Path

from support import baselines, cli, datasets, harness
from support.report import (
    MarkdownTable,
    format_duration,
    format_geometric_mean,
    format_ratio,
    format_scores,
)

#: Boosting iterations per dataset. Large datasets and those with many classes use fewer.
BOOSTING_ITERATIONS = {
    "adult": 100,
    "letter": 30,
    "mammography": 100,
    "covertype_7class": 50,
    "covertype_binary": 50,
    "fashion_mnist": 1,
    "khan_genes": 30,
    "california_housing": 100,
    "protein": 100,
    "flights": 100,
    "generated_numbers": 50,
}
#: The datasets on which scikit-learn's meta-estimators finish in seconds.
META_ESTIMATOR_DATASETS = ("adult", "letter", "mammography", "california_housing")


def benchmark_boosting(data_directory: Path | None, round_count: int) -> None:
    libraries = " / ".join(baselines.BOOSTING_LIBRARIES)
    print(f"Ratios are speedups over the fastest baseline. Scores: {libraries}.")
    table = MarkdownTable(
        "gradient boosting",
        "iterations",
        "fit",
        "ratio",
        "predict",
        "ratio",
        "test score".center(33),
    )
    fit_speedups = []
    predict_speedups = []
    for dataset_name, iteration_count in BOOSTING_ITERATIONS.items():
        split = datasets.load_split(dataset_name, data_directory)
        runners = baselines.create_boosting_runners(split, iteration_count)
        result = harness.run_benchmark(dataset_name, runners, round_count)
        fit_speedups.append(result.compute_speedup("fit"))
        predict_speedups.append(result.compute_speedup("predict"))
        table.print_row(
            dataset_name,
            str(iteration_count),
            format_duration(result.compute_median("fit")),
            format_ratio(fit_speedups[-1]),
            format_duration(result.compute_median("predict")),
            format_ratio(predict_speedups[-1]),
            format_scores(result),
        )
    mean_fit_speedup = format_geometric_mean(fit_speedups)
    mean_predict_speedup = format_geometric_mean(predict_speedups)
    table.print_row("geometric mean", "", "", mean_fit_speedup, "", mean_predict_speedup, "")


def benchmark_meta_estimator(name: str, data_directory: Path | None, round_count: int) -> None:
    print("Ratios are speedups over scikit-learn. Scores: rustforest / scikit-learn.")
    table = MarkdownTable(name, "fit", "ratio", "test score".center(15))
    fit_speedups = []
    for dataset_name in META_ESTIMATOR_DATASETS:
        split = datasets.load_split(dataset_name, data_directory)
        runners = baselines.create_meta_estimator_runners(name, split)
        result = harness.run_benchmark(dataset_name, runners, round_count)
        fit_speedups.append(result.compute_speedup("fit"))
        table.print_row(
            dataset_name,
            format_duration(result.compute_median("fit")),
            format_ratio(fit_speedups[-1]),
            format_scores(result),
        )
    table.print_row("geometric mean", "", format_geometric_mean(fit_speedups), "")


def main() -> None:
    arguments = cli.parse_arguments(__doc__, ["boosting", *baselines.META_ESTIMATORS])
    warnings.filterwarnings("ignore", "X does not have valid feature names")
    for name in arguments.names:
        print()
        if name == "boosting":
            benchmark_boosting(arguments.data_directory, arguments.round_count)
        else:
            benchmark_meta_estimator(name, arguments.data_directory, arguments.round_count)


if __name__ == "__main__":
    main()
