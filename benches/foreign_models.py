"""Converted LightGBM and XGBoost models of 100 trees: prediction, SHAP values and conversion.

The models have 31 leaves (LightGBM) or depth 6 (XGBoost). Every implementation evaluates the same
trees on the same rows, and "error" is our largest difference from the source library, relative to
its largest value. A speedup is over the fastest baseline. pylignum needs a C compiler.
"""

import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import lightgbm
import lignum
import numpy as np
import pandas as pd
import xgboost
from woodelf import WoodelfExplainer

import rustforest
from rustforest.inspection import shap_values

from support import cli, datasets, harness
from support.datasets import TrainTestSplit
from support.harness import THREAD_COUNT, BenchmarkResult
from support.report import MarkdownTable, compute_relative_error, format_duration, format_ratio

DATASET_NAMES = ("protein", "adult", "california_housing")
TREE_COUNT = 100
CONVERSION_TREE_COUNT = 1000
BATCH_ROW_COUNT = 100_000
SHAP_ROW_COUNT = 2000
REQUEST_COUNT = 1000

type Function = Callable[[Any], Any]


@dataclass(frozen=True)
class SourceModel:
    """A booster, and its library's fastest calls."""

    library: str
    booster: Any
    #: The name that the library's `save_model` needs.
    file_name: str
    convert: Function
    predict: Function
    compute_contributions: Function


def fit_lightgbm(split: TrainTestSplit, tree_count: int) -> SourceModel:
    objective = "binary" if split.is_classification else "regression"
    params = {"objective": objective, "num_threads": THREAD_COUNT, "verbose": -1}
    booster = lightgbm.train(params, lightgbm.Dataset(split.X, split.y), tree_count)
    return SourceModel(
        "LightGBM",
        booster,
        "model.txt",
        rustforest.from_lightgbm,
        partial(booster.predict, num_threads=THREAD_COUNT),
        partial(booster.predict, pred_contrib=True, num_threads=THREAD_COUNT),
    )


def fit_xgboost(split: TrainTestSplit, tree_count: int) -> SourceModel:
    objective = "binary:logistic" if split.is_classification else "reg:squarederror"
    params = {"objective": objective, "eta": 0.1, "max_depth": 6, "nthread": THREAD_COUNT}
    booster = xgboost.train(params, xgboost.DMatrix(split.X, split.y), tree_count)
    return SourceModel(
        "XGBoost",
        booster,
        "model.json",
        rustforest.from_xgboost,
        booster.inplace_predict,
        lambda X: booster.predict(xgboost.DMatrix(X), pred_contribs=True),
    )


def compile_lignum(source: SourceModel) -> Any:
    with tempfile.TemporaryDirectory() as directory:
        path = str(Path(directory, source.file_name))
        source.booster.save_model(path)
        model = lignum.load(path)
    model.compile()
    return model


def create_predict_functions(source: SourceModel, split: TrainTestSplit) -> dict[str, Function]:
    return {
        "rustforest": split.get_predict_method(source.convert(source.booster)),
        source.library: source.predict,
        "pylignum": compile_lignum(source).predict,
    }


def create_shap_functions(source: SourceModel) -> dict[str, Function]:
    """Return functions whose results have one column per feature."""
    converted = source.convert(source.booster)
    explainer = WoodelfExplainer(source.booster)
    return {
        "rustforest": lambda X: shap_values(converted, X).values,
        source.library: lambda X: source.compute_contributions(X)[:, :-1],
        "woodelf": lambda X: explainer.shap_values(pd.DataFrame(X), verbose=False),
    }


def time_functions(
    functions: Mapping[str, Function], argument: Any, round_count: int
) -> BenchmarkResult:
    runners = {
        name: harness.create_call_runner(function, argument) for name, function in functions.items()
    }
    return harness.run_benchmark("calls", runners, round_count)


def format_cells(result: BenchmarkResult, error: float) -> list[str]:
    """Format the times of rustforest, the source library and the other baseline."""
    durations = [format_duration(result.compute_median("call", name)) for name in result.rounds]
    return [*durations, format_ratio(result.compute_speedup("call")), f"{error:.0e}"]


def benchmark_prediction(
    source: SourceModel, split: TrainTestSplit, round_count: int
) -> dict[str, list[str]]:
    functions = create_predict_functions(source, split)
    predict = functions["rustforest"]
    rows = np.resize(split.X_test, (BATCH_ROW_COUNT, split.X_test.shape[1]))
    cells_by_job = {}
    for dtype in np.float32, np.float64:
        batch = rows.astype(dtype)
        actual = predict(batch).reshape(len(batch), -1)[:, -1]
        error = compute_relative_error(actual, source.predict(batch))
        result = time_functions(functions, batch, round_count)
        cells_by_job[f"{BATCH_ROW_COUNT:,} rows, {batch.dtype}"] = format_cells(result, error)

    requests = np.split(batch[:REQUEST_COUNT], REQUEST_COUNT)
    runners = {
        name: harness.create_latency_runner(function, requests)
        for name, function in functions.items()
    }
    result = harness.run_benchmark("one row", runners, round_count)
    actual = [predict(row).flat[-1] for row in requests]
    error = compute_relative_error(actual, source.predict(batch[:REQUEST_COUNT]))
    return cells_by_job | {"1 row, float64": format_cells(result, error)}


def benchmark_shap(source: SourceModel, split: TrainTestSplit, round_count: int) -> list[str]:
    functions = create_shap_functions(source)
    rows = split.X_test[:SHAP_ROW_COUNT]
    error = compute_relative_error(functions["rustforest"](rows), functions[source.library](rows))
    return format_cells(time_functions(functions, rows, round_count), error)


def benchmark_conversion(split: TrainTestSplit, round_count: int) -> None:
    table = MarkdownTable(f"{CONVERSION_TREE_COUNT:,} trees", "conversion")
    for fit_model in fit_lightgbm, fit_xgboost:
        source = fit_model(split, CONVERSION_TREE_COUNT)
        result = time_functions({"rustforest": source.convert}, source.booster, round_count)
        table.print_row(source.library, format_duration(result.compute_median("call")))


def main() -> None:
    arguments = cli.parse_arguments(__doc__, DATASET_NAMES)
    round_count = arguments.round_count
    print(f"LightGBM {lightgbm.__version__}, XGBoost {xgboost.__version__}")
    print('"other" is compiled pylignum for prediction, and woodelf for SHAP values')
    table = MarkdownTable(
        "model",
        "job".center(22),
        "rustforest",
        "source",
        "other",
        "faster",
        "error",
        first_column_width=28,
    )
    splits = {name: datasets.load_split(name, arguments.data_directory) for name in arguments.names}
    for name, split in splits.items():
        for fit_model in fit_lightgbm, fit_xgboost:
            source = fit_model(split, TREE_COUNT)
            cells_by_job = benchmark_prediction(source, split, round_count)
            shap_cells = benchmark_shap(source, split, round_count)
            cells_by_job[f"SHAP of {SHAP_ROW_COUNT:,} rows"] = shap_cells
            for job, cells in cells_by_job.items():
                table.print_row(f"{name}, {source.library}", job, *cells)
    print()
    benchmark_conversion(splits[arguments.names[0]], round_count)


if __name__ == "__main__":
    main()
