"""Trees and forests with one non-default setting at a time, to show that none is a slow path."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from support import baselines, cli, datasets, harness
from support.datasets import ForestProblem, ProblemSize, TrainTestSplit
from support.harness import Runner
from support.report import MarkdownTable, format_duration, format_ratio, format_scores

CLASSIFICATION_DATASETS = ("adult", "letter")
REGRESSION_DATASETS = ("california_housing", "protein")
ALL_DATASETS = CLASSIFICATION_DATASETS + REGRESSION_DATASETS
# scikit-learn takes the longest on protein, so some settings omit it.
SMALL_REGRESSION_DATASETS = ("california_housing",)
SMALL_DATASETS = CLASSIFICATION_DATASETS + SMALL_REGRESSION_DATASETS
# A fraction of each dataset's tree count limits the run time of scikit-learn's slowest settings.
TREE_FRACTION = 0.4
#: Generated tables of 45 columns. They have fewer trees when every split searches every column.
CATEGORICAL_DATASETS = {
    "categorical_classes": ProblemSize(30_000, 45, 2, 100),
    "categorical_numbers": ProblemSize(20_000, 45, 0, 15),
}
#: 35 of the 45 columns, including 10 of the 12 that determine the target.
CATEGORICAL_FEATURES = list(range(2, 37))


def load_problem(name: str, data_directory: Path | None) -> ForestProblem:
    if name in CATEGORICAL_DATASETS:
        size = CATEGORICAL_DATASETS[name]
        X, y = datasets.generate_dense_data(size.row_count, size.feature_count, size.class_count)
        datasets.replace_with_categories(X, CATEGORICAL_FEATURES)
        split = TrainTestSplit.from_data(X, y, is_classification=size.class_count > 0)
    else:
        size = datasets.DATASETS[name]
        split = datasets.load_split(name, data_directory)
    return ForestProblem(split, round(TREE_FRACTION * size.tree_count))


def add_sample_weights(split: TrainTestSplit) -> TrainTestSplit:
    weights = np.random.default_rng(0).uniform(0.2, 2, len(split.y))
    return replace(split, fit_params={"sample_weight": weights})


def add_second_output(split: TrainTestSplit) -> TrainTestSplit:
    """Move the first feature from `X` to the targets."""
    training_values = split.X[:, 0]

    def build_targets(X: Any, y: Any) -> Any:
        if split.is_classification:
            second_output = X[:, 0] > np.median(training_values)
        else:
            second_output = X[:, 0] / training_values.std()
        return np.column_stack([y, second_output])

    return replace(
        split,
        X=np.ascontiguousarray(split.X[:, 1:]),
        y=build_targets(split.X, split.y),
        X_test=np.ascontiguousarray(split.X_test[:, 1:]),
        y_test=build_targets(split.X_test, split.y_test),
    )


class Configuration(NamedTuple):
    dataset_names: tuple[str, ...]
    params: dict[str, Any]
    family: str = "RandomForest"
    transform_split: Callable[[TrainTestSplit], TrainTestSplit] = lambda split: split


CONFIGURATIONS = {
    "entropy": Configuration(CLASSIFICATION_DATASETS, {"criterion": "entropy"}),
    "absolute_error": Configuration(
        SMALL_REGRESSION_DATASETS, {"criterion": "absolute_error", "n_estimators": 4}
    ),
    "poisson": Configuration(SMALL_REGRESSION_DATASETS, {"criterion": "poisson"}),
    "weights": Configuration(ALL_DATASETS, {}, transform_split=add_sample_weights),
    "balanced_subsample": Configuration(
        CLASSIFICATION_DATASETS, {"class_weight": "balanced_subsample"}
    ),
    "two_outputs": Configuration(ALL_DATASETS, {}, transform_split=add_second_output),
    "max_leaf_nodes": Configuration(SMALL_DATASETS, {"max_leaf_nodes": 256}),
    "min_samples_leaf": Configuration(SMALL_DATASETS, {"min_samples_leaf": 5}),
    "extra_trees": Configuration(ALL_DATASETS, {}, "ExtraTrees"),
    "categorical": Configuration(
        tuple(CATEGORICAL_DATASETS), {"categorical_features": CATEGORICAL_FEATURES}
    ),
    "single_tree": Configuration(
        (*CLASSIFICATION_DATASETS, "covertype_7class", *REGRESSION_DATASETS), {}, "DecisionTree"
    ),
}


def create_runners(
    configuration: Configuration, split: TrainTestSplit, tree_count: int
) -> dict[str, Runner]:
    split = configuration.transform_split(split)
    if configuration.family == "DecisionTree":
        return baselines.create_tree_runners(split, **configuration.params)
    if "categorical_features" in configuration.params:
        return baselines.create_categorical_runners(split, tree_count, **configuration.params)
    return baselines.create_forest_runners(
        split, tree_count, configuration.family, **configuration.params
    )


def main() -> None:
    arguments = cli.parse_arguments(__doc__, CONFIGURATIONS)
    print("A dash means that intelex falls back to scikit-learn, or lacks the estimator.")
    table = MarkdownTable(
        "setting",
        "dataset".center(19),
        "fit",
        "over scikit-learn",
        "over intelex",
        "score, rustforest / scikit-learn",
    )
    for name in arguments.names:
        configuration = CONFIGURATIONS[name]
        for dataset_name in configuration.dataset_names:
            problem = load_problem(dataset_name, arguments.data_directory)
            runners = create_runners(configuration, problem.split, problem.tree_count)
            result = harness.run_benchmark(dataset_name, runners, arguments.round_count)
            intelex_speedup = "-"
            if "intelex" in runners:
                intelex_speedup = format_ratio(result.compute_speedup("fit", "intelex"))
            table.print_row(
                name,
                dataset_name,
                format_duration(result.compute_median("fit")),
                format_ratio(result.compute_speedup("fit", "scikit-learn")),
                intelex_speedup,
                format_scores(result, ["rustforest", "scikit-learn"]),
            )


if __name__ == "__main__":
    main()
