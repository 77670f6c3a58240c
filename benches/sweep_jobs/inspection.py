"""The functions of `rustforest.inspection`."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import proximity
import shap
import shap_interactions
import shap_interventional
import shapiq
import tools
from sklearn.preprocessing import OneHotEncoder
from threadpoolctl import threadpool_limits

import rustforest as rf

from .common import (
    NO_SLOWER,
    Benchmark,
    create_compared_runners,
    create_scored_runners,
    fit_forest_pair,
    generate_split,
)
from support.datasets import TrainTestSplit, generate_dense_data
from support.harness import THREAD_COUNT, Metrics, Runner, time_call


def predict_each_tree(forest: Any, X: Any) -> Any:
    return np.array([tree.predict(X) for tree in forest.estimators_])


def compute_sklearn_oob_curve(forest: Any, X: Any, y: Any) -> Any:
    """Return the R² of the out-of-bag predictions after each tree."""
    is_out_of_bag = np.ones((len(forest.estimators_), len(X)))
    for tree_mask, rows in zip(is_out_of_bag, forest.estimators_samples_, strict=True):
        tree_mask[rows] = 0
    sums = np.cumsum(predict_each_tree(forest, X) * is_out_of_bag, axis=0)
    counts = np.cumsum(is_out_of_bag, axis=0)
    errors = (sums / np.maximum(counts, 1) - y) ** 2
    return 1 - errors.mean(axis=1, where=counts > 0) / y.var()


def compute_sklearn_tree_correlation(forest: Any, X: Any, y: Any) -> float:
    correlations = np.corrcoef(predict_each_tree(forest, X) - y)
    return float(correlations[np.triu_indices_from(correlations, 1)].mean())


def compute_sklearn_proximities(forest: Any, X: Any) -> Any:
    indicators = OneHotEncoder().fit_transform(forest.apply(X))
    return (indicators @ indicators.T).toarray() / len(forest.estimators_)


def describe_sklearn_forest(forest: Any) -> dict[str, Any]:
    return {
        "depths": [tree.get_depth() for tree in forest.estimators_],
        "leaf counts": [tree.get_n_leaves() for tree in forest.estimators_],
        "importances": forest.feature_importances_,
    }


def create_neighbor_runners(split: TrainTestSplit) -> dict[str, Runner]:
    """No library finds the nearest rows by proximity, so the baseline is the forest's fit."""
    forest_class = getattr(rf, f"RandomForest{split.estimator_suffix}")
    fit_forest = partial(forest_class(n_jobs=THREAD_COUNT, random_state=0).fit, split.X, split.y)
    forest = fit_forest()
    find_neighbors = partial(rf.inspection.proximity, n_neighbors=proximity.NEIGHBOR_COUNT)
    error = 1 - proximity.measure_agreement(forest, split.X, find_neighbors(forest, split.X))

    def run_search(_seed: int) -> Metrics:
        return {"call": time_call(find_neighbors, forest, split.X).seconds, "error": error}

    def run_fit(_seed: int) -> Metrics:
        return {"call": time_call(fit_forest).seconds, "error": error}

    return {"rustforest": run_search, "the forest's fit": run_fit}


def iter_inspection_benchmarks() -> Iterator[Benchmark]:
    """Where scikit-learn lacks the function, the baseline is what its users would write."""
    forest, sklearn_forest, split = fit_forest_pair()
    X = split.X_test
    functions = {
        "rustforest": lambda: rf.inspection.diversity(forest, X, split.y_test).correlation,
        "scikit-learn": partial(compute_sklearn_tree_correlation, sklearn_forest, X, split.y_test),
    }
    yield Benchmark("diversity", create_compared_runners(functions))
    functions = {
        "rustforest": lambda: rf.inspection.describe(forest).columns[0][2],
        "scikit-learn": lambda: describe_sklearn_forest(sklearn_forest)["importances"].max(),
    }
    yield Benchmark("describe", create_compared_runners(functions))
    functions = {
        "rustforest": partial(rf.inspection.proximity, forest, X),
        "scikit-learn": partial(compute_sklearn_proximities, sklearn_forest, X),
    }
    yield Benchmark("proximity, all pairs", create_compared_runners(functions))

    # A converted forest has no out-of-bag rows.
    native_forest = tools.create_forest("rustforest", split, len(sklearn_forest))
    native_forest.fit(split.X, split.y)
    functions = {
        "rustforest": partial(rf.inspection.oob_curve, native_forest, split.X, split.y),
        "scikit-learn": partial(compute_sklearn_oob_curve, sklearn_forest, split.X, split.y),
    }
    yield Benchmark("oob_curve", create_scored_runners(functions, lambda scores: scores[-1]))
    # With correlated features, importances on training rows and on out-of-bag rows would differ.
    independent_data = generate_dense_data(5_000, 12, class_count=0, seed=2)
    runners = tools.create_permutation_runners(TrainTestSplit.from_data(*independent_data, False))
    yield Benchmark("permutation importance", runners, score_name="top feature")
    for class_count in (0, 2):
        split = generate_split(20_000, 12, class_count)
        title = f"proximity, 10 neighbors, {split.estimator_suffix.lower()}"
        yield Benchmark(title, create_neighbor_runners(split), {"call": NO_SLOWER})


def create_forest_shap_benchmark() -> Benchmark:
    forest, sklearn_forest, split = fit_forest_pair()
    X = split.X_test[:8]
    shapiq_explainer = shapiq.TreeExplainer(sklearn_forest)
    # Its first call builds its tables.
    shapiq_explainer.explain(X[0])
    functions = {
        "rustforest": partial(tools.compute_shap_array, forest, X),
        "shap": partial(shap.TreeExplainer(sklearn_forest).shap_values, X),
        "shapiq": lambda: [shapiq_explainer.explain(row).get_n_order_values(1) for row in X],
    }
    return Benchmark("SHAP of 8 rows, forest", create_compared_runners(functions))


def iter_shap_benchmarks() -> Iterator[Benchmark]:
    yield create_forest_shap_benchmark()
    split = generate_split(6_000, 12, 0)
    # shap and woodelf have one thread, and so has the booster that XGBoost explains.
    with threadpool_limits(1):
        for benchmark in (
            shap_interactions.create_boosted_benchmark(split, "depth 6"),
            shap_interactions.create_forest_benchmark(split),
        ):
            runners = shap_interactions.create_runners(benchmark, split.X_test)
            yield Benchmark(f"SHAP interactions, {benchmark.title}", runners)
    for title, boosting_params in {"depth 6": shap_interventional.DEPTH_6, "forest": None}.items():
        runners = shap_interventional.create_runners(split, boosting_params)
        del runners["one thread"]
        yield Benchmark(f"interventional SHAP, {title}", runners)
