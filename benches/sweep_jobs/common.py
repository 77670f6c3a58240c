"""The data and the runners that all jobs of the sweep share."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import sklearn.ensemble

import rustforest as rf

from support import datasets, harness
from support.datasets import TrainTestSplit
from support.harness import THREAD_COUNT, Metrics, Runner
from support.report import compute_relative_error, format_duration

#: A function without arguments for each implementation, rustforest first.
type Functions = Mapping[str, Callable[[], Any]]


@dataclass(frozen=True)
class SpeedupTarget:
    """The minimum speedup over the fastest baseline."""

    min_speedup: float

    def is_met(self, _seconds: float, speedup: float) -> bool:
        return speedup >= self.min_speedup

    def __str__(self) -> str:
        return f"{self.min_speedup:g}x"


@dataclass(frozen=True)
class DurationTarget:
    """The maximum duration, regardless of the baselines."""

    max_seconds: float

    def is_met(self, seconds: float, _speedup: float) -> bool:
        return seconds <= self.max_seconds

    def __str__(self) -> str:
        return format_duration(self.max_seconds)


type Target = SpeedupTarget | DurationTarget
DEFAULT_TARGET = SpeedupTarget(2)
NO_SLOWER = SpeedupTarget(1)


@dataclass(frozen=True)
class Benchmark:
    """Each duration that the runners measure becomes one row of the table."""

    title: str
    runners: Mapping[str, Runner]
    #: By metric, the targets that differ from `DEFAULT_TARGET`.
    targets: Mapping[str, Target] = field(default_factory=dict)
    #: The meaning of the metric "score", unless it is the accuracy or R².
    score_name: str = ""


class ForestPair(NamedTuple):
    """The same trees in both libraries, and their data."""

    forest: Any
    sklearn_forest: Any
    split: TrainTestSplit


def generate_data(train_row_count: int, feature_count: int, class_count: int) -> tuple[Any, Any]:
    """Return correlated features that cycle through normal, skewed, integer and binary."""
    rng = np.random.default_rng(train_row_count + feature_count + class_count)
    factors = rng.standard_normal((train_row_count * 5 // 4, 5), dtype=np.float32)
    X = factors @ rng.standard_normal((5, feature_count), dtype=np.float32) / 2
    X += 0.5 * rng.standard_normal(X.shape, dtype=np.float32)
    X[:, 1::4] = np.exp(X[:, 1::4])
    X[:, 2::4] = np.rint(3 * X[:, 2::4])
    X[:, 3::4] = X[:, 3::4] > 1
    y = factors[:, 0] + np.abs(factors[:, 1]) + factors[:, 2] * (factors[:, 3] > 0)
    if class_count:
        y = datasets.discretize_target(y, class_count)
    return X, y


def generate_split(train_row_count: int, feature_count: int, class_count: int) -> TrainTestSplit:
    X, y = generate_data(train_row_count, feature_count, class_count)
    return TrainTestSplit.from_data(X, y, is_classification=class_count > 0)


@cache
def fit_forest_pair() -> ForestPair:
    """Return a regression forest of 50 full trees, which scikit-learn fitted on 10,000 rows."""
    split = generate_split(10_000, 12, 0)
    sklearn_forest = sklearn.ensemble.RandomForestRegressor(50, n_jobs=THREAD_COUNT, random_state=0)
    sklearn_forest.fit(split.X, split.y)
    return ForestPair(rf.from_sklearn(sklearn_forest), sklearn_forest, split)


def create_scored_runners(
    functions: Functions, compute_score: Callable[[Any], float]
) -> dict[str, Runner]:
    """Return runners that time one call, and score its result."""

    def create_runner(function: Callable[[], Any]) -> Runner:
        def run_round(_seed: int) -> Metrics:
            seconds, result = harness.time_call(function)
            return {"call": seconds, "score": compute_score(result)}

        return run_round

    return {name: create_runner(function) for name, function in functions.items()}


def create_compared_runners(
    functions: Functions, convert_result: Callable[[Any], Any] = np.asarray
) -> dict[str, Runner]:
    """Return runners that time one call, and compare its result with that of rustforest.

    `convert_result` returns the numbers to compare, and is not timed.
    """
    results = {}

    def create_runner(name: str) -> Runner:
        def run_round(_seed: int) -> Metrics:
            seconds, result = harness.time_call(functions[name])
            results[name] = convert_result(result)
            error = compute_relative_error(results[name], results["rustforest"])
            return {"call": seconds, "error": error}

        return run_round

    return {name: create_runner(name) for name in functions}


def create_request_runners(
    predictors: Mapping[str, Callable[[Any], Any]], requests: list[Any]
) -> dict[str, Runner]:
    """Return runners that measure latency, and compare the last output with that of rustforest."""

    def predict_last_output(name: str) -> Any:
        outputs = [predictors[name](request) for request in requests[:10]]
        return np.reshape(outputs, (len(outputs), len(requests[0]), -1))[..., -1]

    def create_runner(name: str) -> Runner:
        run_requests = harness.create_latency_runner(predictors[name], requests)
        error = compute_relative_error(predict_last_output(name), predict_last_output("rustforest"))
        return lambda seed: {**run_requests(seed), "error": error}

    return {name: create_runner(name) for name in predictors}
