"""Forests of 100 full trees: file size, memory, load time and the latency of small requests.

Every implementation serves the same trees, fitted by scikit-learn. onnxruntime is timed on
rustforest's export and on skl2onnx's, with one thread and with all. The fastest of those
configurations is the baseline.
"""

import copy
import pickle
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import pandas as pd
import sklearn

import rustforest

from support import baselines, cli, datasets, harness, memory
from support.datasets import Dataset, TrainTestSplit
from support.harness import THREAD_COUNT, BenchmarkResult, Runner
from support.onnx_baseline import create_onnx_predictors
from support.report import MarkdownTable, format_duration, format_ratio

DATASET_NAMES = ("adult", "letter", "california_housing")
TREE_COUNT = 100
BATCH_SIZES = (1, 10, 100, 1000)
FRAME_REQUEST_COUNT = 500


def fit_sklearn_forest(split: TrainTestSplit) -> Any:
    forest_class = baselines.get_forest_class("scikit-learn", split)
    forest = forest_class(TREE_COUNT, n_jobs=THREAD_COUNT, random_state=0).fit(split.X, split.y)
    # With several threads, scikit-learn is slower on small requests.
    return forest.set_params(n_jobs=None)


def fit_native_forest(split: TrainTestSplit) -> Any:
    forest_class = baselines.get_forest_class("rustforest", split)
    return forest_class(TREE_COUNT, random_state=0).fit(split.X, split.y)


def load_pickle(path: Path) -> Any:
    with path.open("rb") as stream:
        return pickle.load(stream)


def create_load_runner(
    load_model: Callable[[Path], Any], path: Path, split: TrainTestSplit
) -> Runner:
    """Return a runner that loads the model at `path` and predicts one row."""
    return harness.create_call_runner(lambda: load_model(path).predict(split.X[:1]))


def measure_model_memory(load_expression: str) -> float:
    """Return the resident megabytes of a loaded model after one request."""
    # The reset discards temporary allocations, so the peak equals the retained memory.
    measured_code = f"""model = {load_expression}
model.predict([[0.0] * model.n_features_in_])
memory.reset_peak_memory()"""
    return memory.measure_peak_megabytes("import pickle, rustforest", measured_code)


def benchmark_storage(
    sklearn_forest: Any, converted_forest: Any, split: TrainTestSplit, round_count: int
) -> list[str]:
    """Compare a model file with scikit-learn's pickle, for converted and for native trees."""
    with tempfile.TemporaryDirectory() as directory:
        model_path = Path(directory, "converted")
        converted_forest.save(model_path)
        pickle_path = Path(directory, "pickle")
        with pickle_path.open("wb") as stream:
            pickle.dump(sklearn_forest, stream, protocol=5)
        native_path = Path(directory, "native")
        fit_native_forest(split).save(native_path)

        runners = {
            "rustforest": create_load_runner(rustforest.load, model_path, split),
            "pickle": create_load_runner(load_pickle, pickle_path, split),
        }
        result = harness.run_benchmark("load", runners, round_count)
        model_memory = measure_model_memory(f"rustforest.load({str(model_path)!r})")
        pickle_memory = measure_model_memory(f"pickle.load(open({str(pickle_path)!r}, 'rb'))")
        model_size = model_path.stat().st_size
        pickle_size = pickle_path.stat().st_size
        native_size = native_path.stat().st_size
    return [
        f"{model_size / 2**20:.1f}",
        format_ratio(pickle_size / model_size),
        format_ratio(pickle_size / native_size),
        f"{model_memory:.1f}",
        format_ratio(pickle_memory / model_memory),
        format_duration(result.compute_median("call")),
        format_ratio(result.compute_speedup("call")),
    ]


def format_latency_cells(result: BenchmarkResult, baseline: str) -> list[str]:
    return [
        format_duration(result.compute_median("call")),
        format_duration(result.compute_median("call", baseline)),
        format_ratio(result.compute_speedup("call", baseline)),
        baseline,
    ]


def create_predictors(
    sklearn_forest: Any, converted_forest: Any, split: TrainTestSplit
) -> dict[str, Callable[[Any], Any]]:
    """Return the predict functions of rustforest and onnxruntime, which must agree."""
    predictors = {"rustforest": split.get_predict_method(converted_forest)}
    predictors |= create_onnx_predictors(sklearn_forest, converted_forest, split)
    expected = split.get_predict_method(sklearn_forest)(split.X_test)
    for predict in predictors.values():
        actual = predict(split.X_test).reshape(expected.shape)
        np.testing.assert_allclose(actual, expected, atol=1e-4 * np.abs(expected).max())
    return predictors


def benchmark_array_requests(
    sklearn_forest: Any, converted_forest: Any, split: TrainTestSplit, round_count: int
) -> list[list[str]]:
    predictors = create_predictors(sklearn_forest, converted_forest, split)
    rows = []
    for batch_size in BATCH_SIZES:
        requests = split.get_test_batches(batch_size)
        runners = {
            name: harness.create_latency_runner(predict, requests)
            for name, predict in predictors.items()
        }
        result = harness.run_benchmark(f"{batch_size} rows", runners, round_count)
        fastest_baseline = min(
            result.baselines, key=lambda name: result.compute_median("call", name)
        )
        rows.append([f"{batch_size:,}", *format_latency_cells(result, fastest_baseline)])
    return rows


def create_frame_runners(dataset: Dataset, sklearn_forest: Any) -> dict[str, Runner]:
    """Return runners for requests of one DataFrame row.

    "scikit-learn" and "numbers" (rustforest) receive ordinal codes. "categories" (rustforest)
    receives the raw table, and exists only if that has categorical columns.
    """

    def create_runner(model: Any, split: TrainTestSplit) -> Runner:
        requests = [split.X_test[index : index + 1] for index in range(FRAME_REQUEST_COUNT)]
        return harness.create_latency_runner(split.get_predict_method(model), requests)

    table = dataset.table
    encoded_table = pd.DataFrame(datasets.encode_table(table), columns=table.columns)
    encoded_split = TrainTestSplit.from_data(encoded_table, dataset.y, dataset.is_classification)
    named_forest = copy.copy(sklearn_forest)
    named_forest.feature_names_in_ = table.columns.to_numpy(dtype=object)
    runners = {
        "scikit-learn": create_runner(named_forest, encoded_split),
        "numbers": create_runner(rustforest.from_sklearn(named_forest), encoded_split),
    }
    if not table.select_dtypes("category").empty:
        raw_split = dataset.split_raw()
        runners["categories"] = create_runner(fit_native_forest(raw_split), raw_split)
    return runners


def benchmark_frame_requests(
    dataset: Dataset, sklearn_forest: Any, round_count: int
) -> list[list[str]]:
    runners = create_frame_runners(dataset, sklearn_forest)
    baseline_runner = runners.pop("scikit-learn")
    rows = []
    for column_type, runner in runners.items():
        result = harness.run_benchmark(
            column_type, {"rustforest": runner, "scikit-learn": baseline_runner}, round_count
        )
        rows.append([f"1, frame of {column_type}", *format_latency_cells(result, "scikit-learn")])
    return rows


def main() -> None:
    arguments = cli.parse_arguments(__doc__, DATASET_NAMES)
    round_count = arguments.round_count
    print(f"scikit-learn {sklearn.__version__}, onnxruntime {onnxruntime.__version__}")
    storage_table = MarkdownTable(
        "dataset",
        "file MB",
        "smaller",
        "native trees",
        "memory MB",
        "smaller",
        "load and predict",
        "faster",
    )
    latency_rows = []
    for name in arguments.names:
        dataset = datasets.load_dataset(name, arguments.data_directory)
        split = dataset.split_encoded()
        sklearn_forest = fit_sklearn_forest(split)
        converted_forest = rustforest.from_sklearn(sklearn_forest)
        storage_cells = benchmark_storage(sklearn_forest, converted_forest, split, round_count)
        storage_table.print_row(name, *storage_cells)
        rows = benchmark_array_requests(sklearn_forest, converted_forest, split, round_count)
        rows += benchmark_frame_requests(dataset, sklearn_forest, round_count)
        latency_rows += [[name, *row] for row in rows]
    print()
    latency_table = MarkdownTable(
        "dataset", "rows".center(22), "rustforest", "baseline", "faster", "baseline".center(28)
    )
    for row in latency_rows:
        latency_table.print_row(*row)


if __name__ == "__main__":
    main()
