"""SHAP interaction values of 100 boosted trees, and of a forest of 10 full trees.

All implementations explain the same trees with one thread, because shap and woodelf have no more.
Times are per row. woodelf amortizes a fixed cost, so it gets all of our rows. The other baselines
are linear in the row count, and get fewer. "error" is the largest difference from our values for a
pair of distinct features, relative to the largest such value.
"""

import itertools
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import shap
import shapiq
import xgboost
from threadpoolctl import threadpool_limits
from woodelf import WoodelfExplainer

import rustforest
from rustforest.inspection import shap_interaction_values

from support import baselines, cli, datasets, harness
from support.datasets import TrainTestSplit
from support.harness import Metrics, Runner
from support.report import MarkdownTable, compute_relative_error, format_duration, format_ratio

DATASET_NAMES = ("california_housing", "adult")
BOOSTED_TREE_SHAPES: dict[str, dict[str, Any]] = {
    "depth 6": {"max_depth": 6},
    "31 leaves": {"max_depth": 0, "max_leaves": 31, "grow_policy": "lossguide"},
}
BOOSTED_TREE_COUNT = 100
FOREST_TREE_COUNT = 10
BOOSTED_ROW_COUNT = 4000
FOREST_ROW_COUNT = 256
# Each of these takes about half a second.
XGBOOST_ROW_COUNT = 400
SHAPIQ_ROW_COUNT = 16
SHAP_ROW_COUNT = 1


class Implementation(NamedTuple):
    explain: Callable[[Any], Any]
    row_count: int
    #: Converts the result of `explain` to shape (rows, features, features). It is not timed.
    convert_result: Callable[[Any], Any] = np.asarray


class Benchmark(NamedTuple):
    title: str
    #: rustforest first, then the baselines.
    implementations: dict[str, Implementation]


def explain_with_rustforest(model: Any, X: Any) -> Any:
    return shap_interaction_values(model, X).values


def select_last_class(values: Any) -> Any:
    return values[..., -1] if values.ndim == 4 else values


def convert_shapiq_result(feature_count: int, explanations: Any) -> Any:
    values = np.zeros((len(explanations), feature_count, feature_count))
    for row_values, explanation in zip(values, explanations, strict=True):
        for pair in itertools.combinations(range(feature_count), 2):
            row_values[pair] = explanation[pair] / 2
    return values


def create_boosted_benchmark(split: TrainTestSplit, tree_shape: str) -> Benchmark:
    objective = "binary:logistic" if split.is_classification else "reg:squarederror"
    params = {"objective": objective, "eta": 0.1, "nthread": 1} | BOOSTED_TREE_SHAPES[tree_shape]
    booster = xgboost.train(params, xgboost.DMatrix(split.X, split.y), BOOSTED_TREE_COUNT)
    woodelf = WoodelfExplainer(booster)
    implementations = {
        "rustforest": Implementation(
            partial(explain_with_rustforest, rustforest.from_xgboost(booster)), BOOSTED_ROW_COUNT
        ),
        "XGBoost": Implementation(
            lambda X: booster.predict(xgboost.DMatrix(X), pred_interactions=True),
            XGBOOST_ROW_COUNT,
            lambda values: values[:, :-1, :-1],
        ),
        "woodelf": Implementation(
            lambda X: woodelf.shap_interaction_values(pd.DataFrame(X), verbose=False),
            BOOSTED_ROW_COUNT,
        ),
    }
    return Benchmark(tree_shape, implementations)


def create_forest_benchmark(split: TrainTestSplit) -> Benchmark:
    forest_class = baselines.get_forest_class("scikit-learn", split)
    forest = forest_class(FOREST_TREE_COUNT, random_state=0).fit(split.X, split.y)
    shapiq_explainer = shapiq.TreeExplainer(forest, index="SII", max_order=2, min_order=1)
    # Its first call builds its tables.
    shapiq_explainer.explain_X(split.X_test[:1])
    implementations = {
        "rustforest": Implementation(
            partial(explain_with_rustforest, rustforest.from_sklearn(forest)),
            FOREST_ROW_COUNT,
            select_last_class,
        ),
        "shap": Implementation(
            shap.TreeExplainer(forest).shap_interaction_values, SHAP_ROW_COUNT, select_last_class
        ),
        "shapiq": Implementation(
            shapiq_explainer.explain_X,
            SHAPIQ_ROW_COUNT,
            partial(convert_shapiq_result, split.X.shape[1]),
        ),
    }
    return Benchmark("forest", implementations)


def iter_benchmarks(split: TrainTestSplit) -> Iterator[Benchmark]:
    for tree_shape in BOOSTED_TREE_SHAPES:
        yield create_boosted_benchmark(split, tree_shape)
    yield create_forest_benchmark(split)


def create_runner(implementation: Implementation, X: Any, expected: Any) -> Runner:
    rows = X[: implementation.row_count]
    pairs = np.triu_indices(X.shape[1], 1)
    expected_pairs = expected[: len(rows), *pairs]

    def run_round(_seed: int) -> Metrics:
        seconds, result = harness.time_call(implementation.explain, rows)
        actual_pairs = implementation.convert_result(result)[:, *pairs]
        error = compute_relative_error(actual_pairs, expected_pairs)
        return {"per row": seconds / len(rows), "error": error}

    return run_round


def create_runners(benchmark: Benchmark, X: Any) -> dict[str, Runner]:
    explain, row_count, convert_result = benchmark.implementations["rustforest"]
    expected = convert_result(explain(X[:row_count]))
    return {
        name: create_runner(implementation, X, expected)
        for name, implementation in benchmark.implementations.items()
    }


def main() -> None:
    arguments = cli.parse_arguments(__doc__, DATASET_NAMES)
    print("This script uses one thread")
    table = MarkdownTable(
        "model", "rustforest", "baseline", "time", "ratio", "error", first_column_width=30
    )
    for name in arguments.names:
        split = datasets.load_split(name, arguments.data_directory)
        for benchmark in iter_benchmarks(split):
            with threadpool_limits(1):
                runners = create_runners(benchmark, split.X_test)
                result = harness.run_benchmark(benchmark.title, runners, arguments.round_count)
            for baseline in result.baselines:
                table.print_row(
                    f"{name}, {benchmark.title}",
                    format_duration(result.compute_median("per row")),
                    baseline,
                    format_duration(result.compute_median("per row", baseline)),
                    format_ratio(result.compute_speedup("per row", baseline)),
                    f"{result.compute_mean('error', baseline):.0e}",
                )


if __name__ == "__main__":
    main()
