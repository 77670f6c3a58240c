"""Times several implementations in interleaved rounds."""

import gc
import itertools
import os
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from tqdm import tqdm

from .datasets import TrainTestSplit

THREAD_COUNT = os.process_cpu_count() or 1
# Long enough for the worker threads of the previous implementation to stop spinning.
_COOLDOWN_SECONDS = 0.05
_MIN_LATENCY_SAMPLES = 3

#: The value of each metric in one round, such as `{"fit": 0.25, "score": 0.86}`.
type Metrics = Mapping[str, float]
#: Runs one round of one implementation. The argument is the seed.
type Runner = Callable[[int], Metrics]


class TimedCall(NamedTuple):
    seconds: float
    result: Any


def time_call(function: Callable[..., Any], *args: Any, cooldown: bool = True) -> TimedCall:
    """Time `function(*args)`. With `cooldown`, first collect garbage and let threads go idle."""
    if cooldown:
        gc.collect()
        time.sleep(_COOLDOWN_SECONDS)
    start = time.perf_counter()
    result = function(*args)
    return TimedCall(time.perf_counter() - start, result)


def measure_latency(function: Callable[[], object], duration_seconds: float = 0.1) -> float:
    """Call `function` repeatedly for `duration_seconds`, and return the median seconds."""
    latencies = []
    deadline = time.perf_counter() + duration_seconds
    while len(latencies) < _MIN_LATENCY_SAMPLES or time.perf_counter() < deadline:
        latencies.append(time_call(function, cooldown=False).seconds)
    return statistics.median(latencies)


@dataclass(frozen=True)
class BenchmarkResult:
    """The metrics of each implementation in each round.

    The first implementation is the one under test, and is the default for `implementation`.
    The others are its baselines.
    """

    rounds: dict[str, list[Metrics]]

    @property
    def baselines(self) -> list[str]:
        return list(self.rounds)[1:]

    def get_samples(self, metric: str, implementation: str | None = None) -> list[float]:
        name = implementation or next(iter(self.rounds))
        return [metrics[metric] for metrics in self.rounds[name]]

    def compute_median(self, metric: str, implementation: str | None = None) -> float:
        return statistics.median(self.get_samples(metric, implementation))

    def compute_mean(self, metric: str, implementation: str | None = None) -> float:
        return statistics.fmean(self.get_samples(metric, implementation))

    def compute_speedup(self, metric: str, baseline: str | None = None) -> float:
        """Return the median of the per-round speedups over `baseline`, by default the fastest."""
        if baseline is None:
            return min(self.compute_speedup(metric, name) for name in self.baselines)
        pairs = zip(self.get_samples(metric, baseline), self.get_samples(metric), strict=True)
        return statistics.median(reference / actual for reference, actual in pairs)


def run_benchmark(
    title: str, runners: Mapping[str, Runner], round_count: int, first_round: int = 0
) -> BenchmarkResult:
    """Run the implementations in interleaved rounds, with the round index as the seed."""
    rounds: dict[str, list[Metrics]] = {name: [] for name in runners}
    schedule = list(itertools.product(range(first_round, round_count), runners))
    for seed, name in tqdm(schedule, desc=title, leave=False, disable=None):
        rounds[name].append(runners[name](seed))
    return BenchmarkResult(rounds)


def create_estimator_runner(
    create_estimator: Callable[..., Any], split: TrainTestSplit, **params: Any
) -> Runner:
    """Return a runner that measures `fit`, `predict` and `score` on `split`."""

    def run_round(seed: int) -> Metrics:
        model = create_estimator(random_state=seed, **params)
        fit_seconds, _ = time_call(lambda: model.fit(split.X, split.y, **split.fit_params))
        predict = split.get_predict_method(model)
        predict_seconds, predictions = time_call(predict, split.X_test, cooldown=False)
        score = split.compute_score(predictions, model)
        return {"fit": fit_seconds, "predict": predict_seconds, "score": score}

    return run_round


def create_call_runner(function: Callable[..., Any], *args: Any) -> Runner:
    """Return a runner that times one call of `function(*args)`."""
    return lambda _seed: {"call": time_call(function, *args).seconds}


def create_latency_runner(predict: Callable[[Any], Any], requests: Sequence[Any]) -> Runner:
    """Return a runner that cycles through `requests`, so that no decision path stays in cache."""
    request_stream = itertools.cycle(requests)

    def run_round(_seed: int) -> Metrics:
        time_call(predict, next(request_stream))  # Warm-up, after the cooldown.
        return {"call": measure_latency(lambda: predict(next(request_stream)))}

    return run_round
