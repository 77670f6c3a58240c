"""The isolation forest and the embedding, against coniferest and scikit-learn."""

import itertools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import sklearn.ensemble
from coniferest.isoforest import IsolationForest as ConiferestForest
from joblib import parallel_config
from sklearn.metrics import roc_auc_score

import rustforest as rf

from support import cli, datasets, harness
from support.report import (
    MarkdownTable,
    format_duration,
    format_geometric_mean,
    format_ratio,
    format_scores,
)

MAX_ROW_COUNT = 200_000
ISOLATION_DATASETS = (
    "covertype_binary",
    "generated_classes",
    "adult",
    "letter",
    "mammography",
    "fashion_mnist",
)
EMBEDDING_DATASETS = ("adult", "letter", "mammography", "covertype_7class", "protein")
#: At most this fraction of the rows is anomalous.
ANOMALY_FRACTION = 0.03
ISOLATION_METRICS = ("fit", "batch", "row")
ISOLATION_FORESTS: dict[str, Callable[[int], Any]] = {
    "rustforest": lambda seed: rf.IsolationForest(n_jobs=harness.THREAD_COUNT, random_state=seed),
    "coniferest": lambda seed: ConiferestForest(n_jobs=harness.THREAD_COUNT, random_seed=seed),
    "scikit-learn": lambda seed: sklearn.ensemble.IsolationForest(
        n_jobs=harness.THREAD_COUNT, random_state=seed
    ),
}


def load_anomalies(name: str, data_directory: Path | None) -> tuple[Any, Any]:
    """Return a matrix, and the mask of its anomalies: a few rows of the rarest class."""
    dataset = datasets.load_dataset(name, data_directory)
    is_anomaly = dataset.y == np.bincount(dataset.y).argmin()
    max_anomaly_count = ANOMALY_FRACTION * np.count_nonzero(~is_anomaly)
    keep_probability = max_anomaly_count / np.count_nonzero(is_anomaly)
    is_kept = ~is_anomaly | (np.random.default_rng(0).random(len(is_anomaly)) < keep_probability)
    rows = np.flatnonzero(is_kept)[:MAX_ROW_COUNT]
    return datasets.encode_table(dataset.table.iloc[rows]), is_anomaly[rows]


def create_isolation_runner(
    create_forest: Callable[[int], Any], X: Any, is_anomaly: Any
) -> harness.Runner:
    requests = itertools.cycle([X[index : index + 1] for index in range(1000)])

    def run_round(seed: int) -> harness.Metrics:
        harness.time_call(create_forest(seed).fit, X)  # Warm-up, after the cooldown.
        fit_seconds = harness.measure_latency(lambda: create_forest(seed).fit(X))
        forest = create_forest(seed).fit(X)
        # scikit-learn scores on several threads only in this context.
        with parallel_config("threading", n_jobs=harness.THREAD_COUNT):
            batch_seconds, scores = harness.time_call(forest.score_samples, X)
        return {
            "fit": fit_seconds,
            "batch": batch_seconds,
            "row": harness.measure_latency(lambda: forest.score_samples(next(requests))),
            "score": float(roc_auc_score(is_anomaly, -scores)),
        }

    return run_round


def create_isolation_runners(X: Any, is_anomaly: Any) -> dict[str, harness.Runner]:
    return {
        library: create_isolation_runner(create_forest, X, is_anomaly)
        for library, create_forest in ISOLATION_FORESTS.items()
    }


def benchmark_isolation(data_directory: Path | None, round_count: int) -> None:
    print("Ratios are speedups over coniferest / scikit-learn.")
    print(f"AUC: {' / '.join(ISOLATION_FORESTS)}.")
    headers = [header for metric in ISOLATION_METRICS for header in (metric, "ratios".center(15))]
    table = MarkdownTable("isolation forest", "shape".center(13), *headers, "AUC".center(24))
    for name in ISOLATION_DATASETS:
        X, is_anomaly = load_anomalies(name, data_directory)
        result = harness.run_benchmark(name, create_isolation_runners(X, is_anomaly), round_count)
        cells = []
        for metric in ISOLATION_METRICS:
            speedups = [result.compute_speedup(metric, baseline) for baseline in result.baselines]
            cells.append(format_duration(result.compute_median(metric)))
            cells.append(" / ".join(map(format_ratio, speedups)))
        table.print_row(name, f"{X.shape[0]:,} x {X.shape[1]}", *cells, format_scores(result))


def create_embedding_runner(embedding_class: Any, X: Any) -> harness.Runner:
    def run_round(seed: int) -> harness.Metrics:
        embedding = embedding_class(n_jobs=harness.THREAD_COUNT, random_state=seed)
        fit_seconds, _ = harness.time_call(embedding.fit, X)
        transform_seconds, output = harness.time_call(embedding.transform, X)
        return {"fit": fit_seconds, "transform": transform_seconds, "score": output.shape[1]}

    return run_round


def create_embedding_runners(X: Any) -> dict[str, harness.Runner]:
    return {
        "rustforest": create_embedding_runner(rf.RandomTreesEmbedding, X),
        "scikit-learn": create_embedding_runner(sklearn.ensemble.RandomTreesEmbedding, X),
    }


def benchmark_embedding(data_directory: Path | None, round_count: int) -> None:
    print("Ratios are speedups over scikit-learn. Columns: rustforest / scikit-learn.")
    table = MarkdownTable("embedding", "fit", "ratio", "transform", "ratio", "columns".center(13))
    fit_speedups = []
    transform_speedups = []
    for name in EMBEDDING_DATASETS:
        X = datasets.load_split(name, data_directory).X
        runners = create_embedding_runners(X)
        result = harness.run_benchmark(name, runners, round_count)
        fit_speedups.append(result.compute_speedup("fit"))
        transform_speedups.append(result.compute_speedup("transform"))
        table.print_row(
            name,
            format_duration(result.compute_median("fit")),
            format_ratio(fit_speedups[-1]),
            format_duration(result.compute_median("transform")),
            format_ratio(transform_speedups[-1]),
            " / ".join(f"{result.compute_mean('score', library):,.0f}" for library in runners),
        )
    mean_fit_speedup = format_geometric_mean(fit_speedups)
    mean_transform_speedup = format_geometric_mean(transform_speedups)
    table.print_row("geometric mean", "", mean_fit_speedup, "", mean_transform_speedup, "")


def main() -> None:
    benchmarks = {"isolation": benchmark_isolation, "embedding": benchmark_embedding}
    arguments = cli.parse_arguments(__doc__, benchmarks)
    for name in arguments.names:
        print()
        benchmarks[name](arguments.data_directory, arguments.round_count)


if __name__ == "__main__":
    main()
