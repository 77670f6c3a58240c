"""The worker process of compare_builds.py. It runs rows on the rustforest that it imports."""

import json
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import ensembles
import serving

import rustforest

from support import baselines, datasets, harness
from support.datasets import Dataset
from support.harness import Metrics, Runner

#: The datasets of each table of forests.py, ensembles.py and serving.py.
TABLE_DATASETS = {
    "forests": datasets.DATASETS,
    "boosting": ensembles.BOOSTING_ITERATIONS,
    **dict.fromkeys(baselines.META_ESTIMATORS, ensembles.META_ESTIMATOR_DATASETS),
    "serving": serving.DATASET_NAMES,
}
# The test rows, 20% of these, must exceed the largest batch of serving.py.
MIN_ROW_COUNT = 6 * max(serving.BATCH_SIZES)


def truncate_dataset(dataset: Dataset, scale: float) -> Dataset:
    row_count = max(round(scale * len(dataset.y)), MIN_ROW_COUNT)
    return replace(dataset, table=dataset.table[:row_count], y=dataset.y[:row_count])


def create_fit_runner(table_name: str, dataset_name: str, dataset: Dataset) -> Runner:
    """Return rustforest's runner for one row of forests.py or ensembles.py."""
    split = dataset.split_encoded()
    match table_name:
        case "forests":
            tree_count = datasets.DATASETS[dataset_name].tree_count
            return baselines.create_forest_runner("rustforest", split, tree_count)
        case "boosting":
            iteration_count = ensembles.BOOSTING_ITERATIONS[dataset_name]
            return baselines.create_boosting_runner("rustforest", split, iteration_count)
        case _:
            return baselines.create_meta_estimator_runners(table_name, split)["rustforest"]


def create_serving_runners(dataset: Dataset, model_path: Path) -> dict[str, Runner]:
    """Return rustforest's runners for the rows of serving.py.

    Each reports the test score of the converted forest, after saving and loading it.
    """
    split = dataset.split_encoded()
    sklearn_forest = serving.fit_sklearn_forest(split)
    converted_forest = rustforest.from_sklearn(sklearn_forest)
    converted_forest.save(model_path)
    runners = {"load": serving.create_load_runner(rustforest.load, model_path, split)}
    predict = split.get_predict_method(converted_forest)
    for batch_size in serving.BATCH_SIZES:
        requests = split.get_test_batches(batch_size)
        runners[f"batch of {batch_size}"] = harness.create_latency_runner(predict, requests)
    for column_type, runner in serving.create_frame_runners(dataset, sklearn_forest).items():
        if column_type != "scikit-learn":
            runners[f"frame of {column_type}"] = runner

    score = rustforest.load(model_path).score(split.X_test, split.y_test)

    def add_score(runner: Runner) -> Runner:
        return lambda seed: {**runner(seed), "score": score}

    return {name: add_score(runner) for name, runner in runners.items()}


class Worker:
    """The methods that compare_builds.py calls. Arguments and results are JSON values."""

    def __init__(self, temporary_directory: Path) -> None:
        self.model_path = temporary_directory / "model"
        self.runners: dict[str, Runner] = {}

    def get_package_directory(self) -> str:
        return str(Path(rustforest.__file__).parent)

    def list_benchmarks(self) -> list[str]:
        return [
            f"{table_name}/{dataset_name}"
            for table_name, dataset_names in TABLE_DATASETS.items()
            for dataset_name in dataset_names
        ]

    def prepare_benchmark(
        self, benchmark_name: str, data_directory: str | None, scale: float
    ) -> list[str]:
        """Load the data and models of one benchmark, and return the names of its rows."""
        self.runners = {}  # Frees the previous benchmark's data first.
        table_name, dataset_name = benchmark_name.split("/")
        dataset = truncate_dataset(datasets.load_dataset(dataset_name, data_directory), scale)
        if table_name == "serving":
            for name, runner in create_serving_runners(dataset, self.model_path).items():
                self.runners[f"{benchmark_name}, {name}"] = runner
        else:
            self.runners[benchmark_name] = create_fit_runner(table_name, dataset_name, dataset)
        return list(self.runners)

    def run_round(self, row_name: str, seed: int) -> Metrics:
        return self.runners[row_name](seed)


def main() -> None:
    with tempfile.TemporaryDirectory() as temporary_directory:
        worker = Worker(Path(temporary_directory))
        for request in sys.stdin:
            method, *args = json.loads(request)
            print(json.dumps(getattr(worker, method)(*args)), flush=True)


if __name__ == "__main__":
    main()
