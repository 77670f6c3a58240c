"""The methods of fitted models, their files, and small requests."""

import copy
import pickle
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import serving
import sklearn.ensemble
import sklearn.inspection
import sklearn.tree

import rustforest as rf

from .common import (
    NO_SLOWER,
    Benchmark,
    create_compared_runners,
    create_request_runners,
    fit_forest_pair,
    generate_split,
)
from support import harness
from support.harness import THREAD_COUNT


def compare_method(
    title: str,
    sklearn_model: Any,
    call_method: Callable[[Any], Any],
    convert_result: Callable[[Any], Any] = np.asarray,
) -> Benchmark:
    """Return the benchmark of `call_method` on `sklearn_model` and on its conversion."""
    functions = {
        "rustforest": partial(call_method, rf.from_sklearn(sklearn_model)),
        "scikit-learn": partial(call_method, sklearn_model),
    }
    return Benchmark(title, create_compared_runners(functions, convert_result))


def count_distinct_leaves(leaves: Any) -> list[int]:
    """The libraries number their nodes differently, so their indices are not comparable."""
    return [len(np.unique(tree_leaves)) for tree_leaves in leaves.T]


def iter_forest_method_benchmarks() -> Iterator[Benchmark]:
    _, sklearn_forest, split = fit_forest_pair()
    X = split.X_test
    yield compare_method(
        "apply", sklearn_forest, lambda model: model.apply(X), count_distinct_leaves
    )
    yield compare_method(
        "decision_path",
        sklearn_forest,
        lambda model: model.decision_path(X)[0],
        lambda indicators: indicators.sum(axis=1),
    )
    yield compare_method(
        "feature_importances_", sklearn_forest, lambda model: model.feature_importances_
    )
    yield compare_method(
        "partial_dependence",
        sklearn_forest,
        lambda model: sklearn.inspection.partial_dependence(model, X, [0]).average,
    )
    yield compare_method("score", sklearn_forest, lambda model: model.score(X, split.y_test))


def count_sklearn_votes(forest: Any, X: Any) -> Any:
    class_indices = np.array([tree.predict(X) for tree in forest.estimators_])
    return (class_indices[..., None] == np.arange(forest.n_classes_)).sum(axis=0)


def iter_classifier_method_benchmarks() -> Iterator[Benchmark]:
    split = generate_split(10_000, 12, 3)
    X = split.X_test
    forest = sklearn.ensemble.RandomForestClassifier(50, n_jobs=THREAD_COUNT).fit(split.X, split.y)
    functions = {
        "rustforest": partial(rf.from_sklearn(forest).predict_votes, X),
        "scikit-learn": partial(count_sklearn_votes, forest, X),
    }
    yield Benchmark("predict_votes", create_compared_runners(functions))
    booster = sklearn.ensemble.HistGradientBoostingClassifier(max_iter=30).fit(split.X, split.y)
    yield compare_method(
        "staged_predict_proba", booster, lambda model: list(model.staged_predict_proba(X))
    )
    yield compare_method(
        "cost_complexity_pruning_path",
        sklearn.tree.DecisionTreeClassifier().fit(split.X, split.y),
        lambda model: model.cost_complexity_pruning_path(split.X, split.y).ccp_alphas[-1],
    )


def iter_serialization_benchmarks() -> Iterator[Benchmark]:
    forest, sklearn_forest, split = fit_forest_pair()
    row = split.X_test[:1]
    with tempfile.TemporaryDirectory() as directory:
        model_path = Path(directory, "model")
        pickle_path = Path(directory, "pickle")
        runners = {
            "rustforest": harness.create_call_runner(forest.save, model_path),
            "pickle": harness.create_call_runner(
                lambda: pickle_path.write_bytes(pickle.dumps(sklearn_forest, protocol=5))
            ),
        }
        yield Benchmark("save", runners)
        # With several threads, scikit-learn is slower on one row.
        functions = {
            "rustforest": lambda: rf.load(model_path).predict(row),
            "pickle": lambda: serving.load_pickle(pickle_path).set_params(n_jobs=1).predict(row),
        }
        yield Benchmark("load and predict", create_compared_runners(functions), {"call": NO_SLOWER})


def merge_sklearn_forests(forests: list[Any]) -> Any:
    merged = copy.copy(forests[0])
    merged.estimators_ = [tree for forest in forests for tree in forest.estimators_]
    return merged.set_params(n_estimators=len(merged.estimators_))


def create_merge_benchmark() -> Benchmark:
    _, sklearn_forest, split = fit_forest_pair()
    sklearn_halves = [copy.copy(sklearn_forest), copy.copy(sklearn_forest)]
    for index, half in enumerate(sklearn_halves):
        half.estimators_ = sklearn_forest.estimators_[index::2]
    functions = {
        "rustforest": partial(rf.merge, [rf.from_sklearn(half) for half in sklearn_halves]),
        "list of scikit-learn's trees": partial(merge_sklearn_forests, sklearn_halves),
    }
    runners = create_compared_runners(functions, lambda model: model.predict(split.X_test))
    return Benchmark("merge", runners)


def iter_method_benchmarks() -> Iterator[Benchmark]:
    """Both libraries use the same trees."""
    yield from iter_forest_method_benchmarks()
    yield from iter_classifier_method_benchmarks()
    yield from iter_serialization_benchmarks()
    yield create_merge_benchmark()


def iter_request_benchmarks() -> Iterator[Benchmark]:
    forest, sklearn_forest, split = fit_forest_pair()
    predictors = serving.create_predictors(sklearn_forest, forest, split)
    for batch_size in (1, 100, 1_000):
        runners = create_request_runners(predictors, split.get_test_batches(batch_size))
        yield Benchmark(f"request of {batch_size:,}", runners)
