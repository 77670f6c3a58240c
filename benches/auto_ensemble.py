"""AutoEnsemble compared with CatBoost, both at their defaults, on raw tables.

The portfolio was chosen on the tuning half of the datasets, and never on the held-out half.
"""

import statistics
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss, root_mean_squared_error

from support import baselines, cli, datasets, harness
from support.report import MarkdownTable, format_duration, format_geometric_mean, format_ratio

HALVES = {
    "tuning half": ("adult", "letter", "california_housing", "flights"),
    "held-out half": ("covertype_binary", "covertype_7class", "mammography", "protein"),
}
DATASET_NAMES = [name for names in HALVES.values() for name in names]
MAX_TEST_ROWS = 30_000
LATENCY_REQUEST_COUNT = 1_000


class Size(NamedTuple):
    max_training_rows: int
    split_count: int


SIZES = {"small": Size(12_000, 3), "large": Size(100_000, 1)}


class Comparison(NamedTuple):
    loss_ratio: float
    fit_speedup: float
    latency_seconds: float


def draw_split(
    dataset: datasets.Dataset, max_training_rows: int, seed: int
) -> datasets.TrainTestSplit:
    """Shuffle the rows, and train on at most 80% of them."""
    order = np.random.default_rng(seed).permutation(len(dataset.y))
    train_count = min(max_training_rows, int(0.8 * len(order)))
    train_rows = order[:train_count]
    test_rows = order[train_count : train_count + MAX_TEST_ROWS]
    return datasets.TrainTestSplit(
        X=dataset.table.iloc[train_rows],
        y=dataset.y[train_rows],
        X_test=dataset.table.iloc[test_rows],
        y_test=dataset.y[test_rows],
        is_classification=dataset.is_classification,
    )


def measure_fit(model: Any, split: datasets.TrainTestSplit) -> dict[str, float]:
    fit_seconds, _ = harness.time_call(model.fit, split.X, split.y)
    predictions = split.get_predict_method(model)(split.X_test)
    if split.is_classification:
        loss = log_loss(split.y_test, predictions, labels=model.classes_)
    else:
        loss = root_mean_squared_error(split.y_test, predictions)
    return {"fit": fit_seconds, "loss": float(loss)}


def run_auto_ensemble(dataset: datasets.Dataset, size: Size, seed: int) -> harness.Metrics:
    split = draw_split(dataset, size.max_training_rows, seed)
    model_class = baselines.import_class("rustforest", f"AutoEnsemble{split.estimator_suffix}")
    model = model_class(random_state=seed)
    metrics = measure_fit(model, split)
    requests = split.X_test[:LATENCY_REQUEST_COUNT].to_dict("records")
    run_requests = harness.create_latency_runner(split.get_predict_method(model), requests)
    # The first round includes the requests after which the engine compiles the trees.
    run_requests(seed)
    return metrics | dict(run_requests(seed))


def create_catboost(split: datasets.TrainTestSplit, **params: Any) -> Any:
    model_class = baselines.import_class("catboost", f"CatBoost{split.estimator_suffix}")
    return model_class(
        verbose=0, allow_writing_files=False, thread_count=harness.THREAD_COUNT, **params
    )


def run_catboost(dataset: datasets.Dataset, size: Size, seed: int) -> harness.Metrics:
    """CatBoost rejects a missing category, so it gets text. That conversion is not timed."""
    categorical_names = list(dataset.table.select_dtypes("category"))
    texts: dict[str, pd.Series] = {
        name: dataset.table[name].astype(object).fillna("nan").astype(str)
        for name in categorical_names
    }
    text_dataset = datasets.Dataset(
        dataset.table.assign(**texts), dataset.y, dataset.is_classification
    )
    split = draw_split(text_dataset, size.max_training_rows, seed)
    return measure_fit(create_catboost(split, cat_features=categorical_names), split)


def compare_on_dataset(
    name: str, dataset: datasets.Dataset, size: Size, table: MarkdownTable
) -> Comparison:
    runners = {
        "rustforest": partial(run_auto_ensemble, dataset, size),
        "CatBoost": partial(run_catboost, dataset, size),
    }
    result = harness.run_benchmark(name, runners, size.split_count)
    loss = result.compute_mean("loss")
    reference_loss = result.compute_mean("loss", "CatBoost")
    comparison = Comparison(
        loss / reference_loss, result.compute_speedup("fit"), result.compute_median("call")
    )
    table.print_row(
        name,
        f"{loss:.5g}",
        f"{reference_loss:.5g}",
        f"{comparison.loss_ratio:.3f}",
        format_duration(result.compute_median("fit")),
        format_ratio(comparison.fit_speedup),
        format_duration(comparison.latency_seconds),
    )
    return comparison


def print_size(size: Size, names: list[str], load: Callable[[str], datasets.Dataset]) -> None:
    print(f"\nUp to {size.max_training_rows:,} training rows, {size.split_count} split(s)")
    table = MarkdownTable(
        "dataset", "loss", "CatBoost's", "loss ratio", "fit", "speedup", "one row"
    )
    comparisons = {name: compare_on_dataset(name, load(name), size, table) for name in names}
    for label, group in (HALVES | {"all": tuple(names)}).items():
        if selected := [comparisons[name] for name in group if name in comparisons]:
            loss_ratios, speedups, latencies = zip(*selected, strict=True)
            table.print_row(
                f"**{label}**",
                "",
                "",
                f"{statistics.geometric_mean(loss_ratios):.3f}",
                "",
                format_geometric_mean(speedups),
                format_duration(statistics.geometric_mean(latencies)),
            )


def main() -> None:
    parser = cli.create_parser(__doc__)
    parser.add_argument("names", nargs="*", choices=DATASET_NAMES, help="default: all datasets")
    parser.add_argument("--size", choices=SIZES, help="default: both sizes")
    parser.add_argument("--max-rows", type=int, help="a lower limit on the training rows")
    arguments = parser.parse_args()
    cli.print_run_header(arguments.round_count)
    print("Loss is test log loss or RMSE. Bold rows are geometric means. A row is sent as a dict.")
    load = partial(datasets.load_dataset, data_directory=arguments.data_directory)
    for size_name in [arguments.size] if arguments.size else SIZES:
        row_count, split_count = SIZES[size_name]
        size = Size(
            min(row_count, arguments.max_rows or row_count),
            min(split_count, arguments.round_count),
        )
        print_size(size, arguments.names or DATASET_NAMES, load)


if __name__ == "__main__":
    main()
