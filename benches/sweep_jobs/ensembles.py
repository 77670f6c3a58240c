"""Fitting and predicting with every estimator other than trees and random forests."""

import importlib.util
from collections.abc import Iterator
from functools import partial
from typing import Any

import auto_ensemble
import gradient_boosting
import numpy as np
import sklearn.ensemble
import survival
import tools
import unsupervised
from sklearn.metrics import balanced_accuracy_score

import rustforest as rf

from .common import NO_SLOWER, Benchmark, create_scored_runners, generate_split
from support import baselines, harness
from support.baselines import create_boosting_runners
from support.datasets import ProblemSize, TrainTestSplit
from support.harness import THREAD_COUNT, Runner

BOOSTING_SIZES = [
    ProblemSize(100, 10, 0, 100),
    ProblemSize(40_000, 30, 2, 60),
    ProblemSize(5_000, 500, 0, 10),
]


def iter_ensemble_benchmarks() -> Iterator[Benchmark]:
    for size in BOOSTING_SIZES:
        split = generate_split(size.row_count, size.feature_count, size.class_count)
        title = f"boosting, {size.row_count:,} x {size.feature_count}"
        yield Benchmark(title, create_boosting_runners(split, size.tree_count))
    split = generate_split(10_000, 20, 20)
    yield Benchmark("boosting, 20 classes", create_boosting_runners(split, 8))
    for split in (generate_split(2_000, 12, 3), generate_split(1_500, 12, 0)):
        for name in baselines.META_ESTIMATORS:
            title = f"{name}, {split.estimator_suffix.lower()}"
            yield Benchmark(title, baselines.create_meta_estimator_runners(name, split))
        task = split.estimator_suffix.lower()
        yield Benchmark(f"classic boosting, {task}", gradient_boosting.create_runners(split, 20))
        voting_runners = {
            library: harness.create_estimator_runner(
                partial(create_voting, module_name, split.estimator_suffix), split
            )
            for library, module_name in baselines.ENSEMBLE_MODULES.items()
        }
        yield Benchmark(f"voting, {task}", voting_runners)


def create_voting(module_name: str, suffix: str, random_state: int) -> Any:
    members = [
        (
            family,
            baselines.import_class(module_name, family + suffix)(
                30, n_jobs=THREAD_COUNT, random_state=random_state
            ),
        )
        for family in ("RandomForest", "ExtraTrees")
    ]
    params = {"voting": "soft"} if suffix == "Classifier" else {}
    return baselines.import_class(module_name, f"Voting{suffix}")(members, **params)


def iter_auto_ensemble_benchmarks() -> Iterator[Benchmark]:
    """Both libraries use their defaults. Numeric regression is where CatBoost is fastest."""
    for split in (generate_split(2_000, 12, 2), generate_split(10_000, 9, 0)):
        suffix = split.estimator_suffix
        estimator_factories = {
            "rustforest": baselines.import_class("rustforest", f"AutoEnsemble{suffix}"),
            "CatBoost": partial(auto_ensemble.create_catboost, split),
        }
        runners = {
            library: harness.create_estimator_runner(create_estimator, split)
            for library, create_estimator in estimator_factories.items()
        }
        yield Benchmark(f"AutoEnsemble, {suffix.lower()}", runners, {"fit": NO_SLOWER})


def iter_unsupervised_benchmarks() -> Iterator[Benchmark]:
    X = generate_split(30_000, 20, 0).X
    is_anomaly = np.arange(len(X)) % 100 == 0
    X[is_anomaly] *= 2
    runners = unsupervised.create_isolation_runners(X, is_anomaly)
    yield Benchmark("isolation forest", runners, {"fit": NO_SLOWER, "row": NO_SLOWER}, "AUC")
    yield Benchmark("embedding", unsupervised.create_embedding_runners(X), score_name="columns")


def create_balanced_runners(split: TrainTestSplit) -> dict[str, Runner]:
    """Return runners that fit with 5% of positive rows."""
    threshold = np.quantile(split.y, 0.95)
    is_rare = split.y > threshold
    forests = {
        "rustforest": rf.BalancedRandomForestClassifier(),
        # These parameters draw equally many rows of both classes, in expectation.
        "scikit-learn": sklearn.ensemble.RandomForestClassifier(
            class_weight="balanced", max_samples=2 * int(is_rare.sum())
        ),
    }
    # imbalanced-learn needs scikit-learn 1.9.
    if importlib.util.find_spec("imblearn"):
        forest_class = baselines.import_class("imblearn.ensemble", "BalancedRandomForestClassifier")
        forests["imbalanced-learn"] = forest_class()
    functions = {
        library: partial(forest.set_params(n_jobs=THREAD_COUNT).fit, split.X, is_rare)
        for library, forest in forests.items()
    }
    return create_scored_runners(
        functions,
        lambda model: balanced_accuracy_score(
            split.y_test > threshold, model.predict(split.X_test)
        ),
    )


def iter_special_forest_benchmarks() -> Iterator[Benchmark]:
    split = generate_split(4_000, 12, 0)
    yield Benchmark(
        "quantiles", tools.create_quantile_runners(split, leaf_size=1), score_name="pinball loss"
    )
    yield Benchmark(
        "balanced forest: fit", create_balanced_runners(split), score_name="balanced accuracy"
    )
    problem = survival.SurvivalProblem(
        *survival.generate_data(10_000, seed=2), *survival.generate_data(2_000, seed=3)
    )
    yield Benchmark("survival forest", survival.create_runners(problem), score_name="concordance")
