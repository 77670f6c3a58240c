"""Calls that run many fits or predictions: parameter searches, and Dask collections."""

from collections.abc import Iterator
from functools import partial

import dask.array as da
import sklearn.ensemble
import tools
from sklearn.model_selection import GridSearchCV

import rustforest as rf
import rustforest.dask

from .common import Benchmark, create_compared_runners, create_scored_runners, generate_split
from support import baselines
from support.harness import THREAD_COUNT

PARTITION_ROW_COUNT = 5_000


def iter_search_benchmarks() -> Iterator[Benchmark]:
    split = generate_split(100, 10, 2)
    param_grid = {"max_depth": [3, None], "min_samples_leaf": [1, 5]}
    functions = {}
    for library in baselines.FOREST_MODULES:
        search = GridSearchCV(baselines.get_forest_class(library, split)(), param_grid)
        functions[library] = partial(search.fit, split.X, split.y)
    runners = create_scored_runners(functions, lambda search: search.best_score_)
    yield Benchmark("grid search, 100 rows", runners)
    yield Benchmark("OOBSearch", tools.create_search_runners(generate_split(1_000, 12, 0)))


def iter_dask_benchmarks() -> Iterator[Benchmark]:
    """Dask's threads compute the partitions. scikit-learn fits on the collected array."""
    split = generate_split(30_000, 12, 3)
    X = da.from_array(split.X, (PARTITION_ROW_COUNT, -1))
    y = da.from_array(split.y, PARTITION_ROW_COUNT)
    sklearn_forest = sklearn.ensemble.RandomForestClassifier(20, n_jobs=THREAD_COUNT)
    functions = {
        "rustforest": partial(rustforest.dask.fit, rf.RandomForestClassifier(20), X, y),
        "scikit-learn": lambda: sklearn_forest.fit(X.compute(), y.compute()),
    }
    runners = create_scored_runners(
        functions, lambda model: model.score(split.X_test, split.y_test)
    )
    yield Benchmark("dask.fit", runners)

    forest = rf.from_sklearn(sklearn_forest.set_params(n_jobs=1))
    functions = {
        "rustforest": lambda: rustforest.dask.predict(forest, X).compute(),
        "scikit-learn": X.map_blocks(sklearn_forest.predict, drop_axis=1, dtype=int).compute,
    }
    yield Benchmark("dask.predict", create_compared_runners(functions))
    functions = {
        "rustforest": lambda: rustforest.dask.predict_proba(forest, X).compute(),
        "scikit-learn": X.map_blocks(sklearn_forest.predict_proba, dtype=float).compute,
    }
    yield Benchmark("dask.predict_proba", create_compared_runners(functions))


def iter_workflow_benchmarks() -> Iterator[Benchmark]:
    yield from iter_search_benchmarks()
    yield from iter_dask_benchmarks()
