"""A random forest of 20 trees, compared with the same algorithm in pure Python."""

from dataclasses import replace
from typing import Any

import numpy as np

from rustforest import RandomForestClassifier

from support import cli, datasets, harness
from support.datasets import TrainTestSplit
from support.harness import THREAD_COUNT, BenchmarkResult, Metrics, Runner, time_call
from support.python_forest import PythonForest
from support.report import MarkdownTable, format_duration, format_ratio, format_scores

TREE_COUNT = 20


def create_runner(forest_class: type, split: TrainTestSplit, **params: Any) -> Runner:
    def run_round(seed: int) -> Metrics:
        model = forest_class(TREE_COUNT, random_state=seed, **params)
        fit_seconds = time_call(model.fit, split.X, split.y).seconds
        predict_seconds, labels = time_call(model.predict, split.X_test)
        accuracy = np.mean(labels == split.y_test)
        return {"fit": fit_seconds, "predict": predict_seconds, "score": accuracy}

    return run_round


def main() -> None:
    arguments = cli.parse_arguments(__doc__, ["adult", "letter", "mammography"])
    table = MarkdownTable(
        "dataset",
        "threads",
        "Python fit",
        "ratio",
        "Python predict",
        "ratio",
        "score, rustforest / Python",
    )
    for name in arguments.names:
        split = datasets.load_split(name, arguments.data_directory)
        list_split = replace(
            split, X=split.X.tolist(), y=split.y.tolist(), X_test=split.X_test.tolist()
        )
        native_runners = {
            str(thread_count): create_runner(RandomForestClassifier, split, n_jobs=thread_count)
            for thread_count in (1, THREAD_COUNT)
        }
        runners = native_runners | {"Python": create_runner(PythonForest, list_split)}
        rounds = harness.run_benchmark(name, runners, arguments.round_count).rounds
        for thread_label in native_runners:
            result = BenchmarkResult(
                {"rustforest": rounds[thread_label], "Python": rounds["Python"]}
            )
            table.print_row(
                name,
                thread_label,
                format_duration(result.compute_median("fit", "Python")),
                format_ratio(result.compute_speedup("fit")),
                format_duration(result.compute_median("predict", "Python")),
                format_ratio(result.compute_speedup("predict")),
                format_scores(result),
            )


if __name__ == "__main__":
    main()
