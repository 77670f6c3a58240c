"""SHAP values, permutation importance, parameter search, quantiles and imbalanced classes.

imbalanced-learn requires scikit-learn 1.9. A row whose baseline is not installed is skipped.
"""

import importlib.util
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from sklearn.inspection import permutation_importance
from sklearn.metrics import balanced_accuracy_score, mean_pinball_loss
from sklearn.model_selection import GridSearchCV

import rustforest as rf
from rustforest import inspection
from rustforest.model_selection import OOBSearch

from support import baselines, cli, datasets, harness
from support.datasets import TrainTestSplit
from support.harness import THREAD_COUNT, Metrics, Runner, time_call
from support.report import MarkdownTable, format_duration, format_ratio

PARAM_GRID = {"max_features": [0.3, 0.6], "min_samples_leaf": [1, 10]}
QUANTILES = [0.05, 0.5, 0.95]


class Benchmark(NamedTuple):
    title: str
    #: The meaning of the metric "score".
    quality_name: str
    #: rustforest first, then the baseline.
    runners: dict[str, Runner]


def create_forest(library: str, split: TrainTestSplit, tree_count: int, seed: int = 0) -> Any:
    forest_class = baselines.get_forest_class(library, split)
    return forest_class(tree_count, n_jobs=THREAD_COUNT, random_state=seed)


def compute_shap_array(model: Any, X: Any) -> Any:
    return inspection.shap_values(model, X).values


def create_shap_runner(explain: Callable[[Any], Any], X: Any, expected_first_row: Any) -> Runner:
    def run_round(_seed: int) -> Metrics:
        seconds, shap_values = time_call(explain, X)
        max_error = abs(shap_values[:1] - expected_first_row).max()
        return {"call": seconds / len(X), "score": max_error}

    return run_round


def iter_shap_benchmarks(data_directory: Path | None) -> Iterator[Benchmark]:
    """Time per row, on the same 100 trees. `shap` is linear in the row count, and gets fewer."""
    import shap

    for name in ("california_housing", "adult"):
        split = datasets.load_split(name, data_directory)
        model = create_forest("rustforest", split, 100).fit(split.X, split.y)
        explainer = shap.TreeExplainer(model)
        expected = explainer.shap_values(split.X_test[:1])
        for label, row_count, baseline_row_count in [("per row", 256, 4), ("one row", 1, 1)]:
            runners = {
                "rustforest": create_shap_runner(
                    partial(compute_shap_array, model), split.X_test[:row_count], expected
                ),
                "shap": create_shap_runner(
                    explainer.shap_values, split.X_test[:baseline_row_count], expected
                ),
            }
            yield Benchmark(f"SHAP {label}, {name}", "largest difference", runners)


def create_permutation_runner(
    library: str, compute_importance: Callable[..., Any], split: TrainTestSplit
) -> Runner:
    model = create_forest(library, split, 30).fit(split.X, split.y)

    def run_round(seed: int) -> Metrics:
        seconds, importance = time_call(
            lambda: compute_importance(model, split.X, split.y, n_repeats=5, random_state=seed)
        )
        return {"call": seconds, "score": importance.importances_mean.argmax()}

    return run_round


def create_permutation_runners(split: TrainTestSplit) -> dict[str, Runner]:
    """Both use the training rows, 30 trees, and scikit-learn's default of 5 repeats."""
    functions = {
        "rustforest": inspection.oob_permutation_importance,
        "scikit-learn": permutation_importance,
    }
    return {
        library: create_permutation_runner(library, function, split)
        for library, function in functions.items()
    }


def iter_permutation_benchmarks(data_directory: Path | None) -> Iterator[Benchmark]:
    for name in ("california_housing", "adult"):
        runners = create_permutation_runners(datasets.load_split(name, data_directory))
        yield Benchmark(f"permutation, {name}", "top feature", runners)


def create_search_runner(library: str, search_class: type, split: TrainTestSplit) -> Runner:
    def run_round(seed: int) -> Metrics:
        search = search_class(create_forest(library, split, 50, seed), PARAM_GRID)
        seconds = time_call(search.fit, split.X, split.y).seconds
        return {"call": seconds, "score": search.score(split.X_test, split.y_test)}

    return run_round


def create_search_runners(split: TrainTestSplit) -> dict[str, Runner]:
    """Four candidates of 50 trees. The score is that of the selected forest on the test rows."""
    return {
        "rustforest": create_search_runner("rustforest", OOBSearch, split),
        "scikit-learn": create_search_runner("scikit-learn", GridSearchCV, split),
    }


def iter_search_benchmarks(data_directory: Path | None) -> Iterator[Benchmark]:
    for name in ("california_housing", "letter"):
        runners = create_search_runners(datasets.load_split(name, data_directory))
        yield Benchmark(f"search, {name}", "test score", runners)


def create_quantile_runner(forest_class: type, split: TrainTestSplit, leaf_size: int) -> Runner:
    def run_round(seed: int) -> Metrics:
        model = forest_class(
            100, min_samples_leaf=leaf_size, n_jobs=THREAD_COUNT, random_state=seed
        )
        seconds, predictions = time_call(
            lambda: model.fit(split.X, split.y).predict(split.X_test, quantiles=QUANTILES)
        )
        losses = [
            mean_pinball_loss(split.y_test, column, alpha=quantile)
            for quantile, column in zip(QUANTILES, predictions.T, strict=True)
        ]
        return {"call": seconds, "score": float(np.mean(losses))}

    return run_round


def create_quantile_runners(split: TrainTestSplit, leaf_size: int) -> dict[str, Runner]:
    """Fit 100 trees, and predict three quantiles of the test rows."""
    import quantile_forest

    modules = {"rustforest": rf, "quantile-forest": quantile_forest}
    return {
        library: create_quantile_runner(module.RandomForestQuantileRegressor, split, leaf_size)
        for library, module in modules.items()
    }


def iter_quantile_benchmarks(data_directory: Path | None) -> Iterator[Benchmark]:
    split = datasets.load_split("california_housing", data_directory)
    for leaf_size in (1, 5):
        runners = create_quantile_runners(split, leaf_size)
        yield Benchmark(f"quantiles, leaves of {leaf_size}", "pinball loss", runners)


def load_imbalanced_split(data_directory: Path | None) -> TrainTestSplit:
    """Return `mammography`, or generated data with the same 2.3% of positive rows."""
    if data_directory is not None:
        return datasets.load_split("mammography", data_directory)
    size = datasets.DATASETS["mammography"]
    X, scores = datasets.generate_dense_data(size.row_count, size.feature_count, class_count=0)
    y = scores > np.quantile(scores, 0.977)
    return TrainTestSplit.from_data(X, y, is_classification=True)


def iter_balanced_benchmarks(data_directory: Path | None) -> Iterator[Benchmark]:
    """Fit 100 trees on imbalanced classes, and predict the test rows."""
    from imblearn.ensemble import BalancedRandomForestClassifier
    from imblearn.over_sampling import SMOTE, RandomOverSampler
    from imblearn.pipeline import make_pipeline

    split = load_imbalanced_split(data_directory)

    def create_balanced_forest(sampling: str, seed: int) -> Any:
        return rf.BalancedRandomForestClassifier(
            sampling=sampling, n_jobs=THREAD_COUNT, random_state=seed
        )

    def create_baseline(sampling: str, seed: int) -> Any:
        if sampling == "under":
            return BalancedRandomForestClassifier(n_jobs=THREAD_COUNT, random_state=seed)
        sampler_class = SMOTE if sampling == "smote" else RandomOverSampler
        forest = create_forest("scikit-learn", split, 100, seed)
        return make_pipeline(sampler_class(random_state=seed), forest)

    def create_runner(create_model: Callable[[str, int], Any], sampling: str) -> Runner:
        def run_round(seed: int) -> Metrics:
            seconds, labels = time_call(
                lambda: create_model(sampling, seed).fit(split.X, split.y).predict(split.X_test)
            )
            return {"call": seconds, "score": balanced_accuracy_score(split.y_test, labels)}

        return run_round

    for sampling in ("under", "over", "smote"):
        runners = {
            "rustforest": create_runner(create_balanced_forest, sampling),
            "imbalanced-learn": create_runner(create_baseline, sampling),
        }
        yield Benchmark(f"balanced, {sampling}", "balanced accuracy", runners)


#: For each group of rows, the package of its baseline and its benchmarks.
BENCHMARK_GROUPS = {
    "shap": ("shap", iter_shap_benchmarks),
    "permutation": ("sklearn", iter_permutation_benchmarks),
    "search": ("sklearn", iter_search_benchmarks),
    "quantiles": ("quantile_forest", iter_quantile_benchmarks),
    "balanced": ("imblearn", iter_balanced_benchmarks),
}


def main() -> None:
    arguments = cli.parse_arguments(__doc__, BENCHMARK_GROUPS)
    table = MarkdownTable(
        "operation",
        "rustforest",
        "baseline",
        "ratio",
        "quality".center(18),
        "rustforest / baseline",
        first_column_width=32,
    )
    for name in arguments.names:
        package, iter_benchmarks = BENCHMARK_GROUPS[name]
        if not importlib.util.find_spec(package):
            table.print_row(name, "", "", "", f"no {package}", "")
            continue
        for title, quality_name, runners in iter_benchmarks(arguments.data_directory):
            result = harness.run_benchmark(title, runners, arguments.round_count)
            durations = [result.compute_median("call", library) for library in runners]
            qualities = [result.compute_mean("score", library) for library in runners]
            table.print_row(
                title,
                *map(format_duration, durations),
                format_ratio(result.compute_speedup("call")),
                quality_name,
                " / ".join(f"{quality:.5g}" for quality in qualities),
            )


if __name__ == "__main__":
    main()
