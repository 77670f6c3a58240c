"""The survival forest against rftvc and scikit-survival, with 100 trees and leaves of 15 rows.

scikit-survival needs scikit-learn 1.9 or older. If it is installed, it runs once on the small sets.
"""

import importlib.util
import pickle
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import rftvc

import rustforest as rf
from rustforest._ensemble.concordance import compute_concordance

from support import cli, datasets, harness, memory
from support.report import MarkdownTable, format_duration, format_ratio, format_scores

TREE_COUNT = 100
LEAF_SIZE = 15
TIME_COUNT = 100
FEATURE_COUNT = 10
#: The number of training rows of each generated set.
GENERATED_ROW_COUNTS = {"generated_4k": 4_000, "generated_20k": 20_000, "generated_200k": 200_000}
#: scikit-survival stores a curve per node, which takes gigabytes above this size.
MAX_SKSURV_ROWS = 10_000
#: Enough test rows for a concordance with a standard error of about 0.002.
TEST_ROW_COUNT = 20_000
TIMED_METRICS = ("fit", "risk", "curves")


@dataclass(frozen=True)
class SurvivalProblem:
    """`y` and `y_test` are structured arrays with the fields event and time."""

    X: Any
    y: Any
    X_test: Any
    y_test: Any

    @property
    def times(self) -> Any:
        """The times at which curves are evaluated."""
        return np.quantile(self.y["time"][self.y["event"]], np.linspace(0.01, 0.99, TIME_COUNT))


@dataclass(frozen=True)
class Implementation:
    create_forest: Callable[[int], Any]
    convert_targets: Callable[[Any], Any] = lambda y: y


IMPLEMENTATIONS = {
    "rustforest": Implementation(
        lambda seed: rf.RandomSurvivalForest(
            TREE_COUNT, min_samples_leaf=LEAF_SIZE, n_jobs=harness.THREAD_COUNT, random_state=seed
        )
    ),
    "rftvc": Implementation(
        lambda seed: rftvc.SurvivalForestTV(
            TREE_COUNT,
            min_ids_leaf=LEAF_SIZE,
            ntime=TIME_COUNT,
            n_jobs=harness.THREAD_COUNT,
            random_state=seed,
        ),
        # rftvc rejects a time of 0. Only the order of the times matters.
        lambda y: rftvc.make_survival_y(np.maximum(y["time"], 1e-9), y["event"]),
    ),
}


def generate_data(row_count: int, seed: int) -> tuple[Any, Any]:
    """Return continuous Weibull times with a nonlinear hazard, of which 35% are censored."""
    X, log_hazards = datasets.generate_dense_data(row_count, FEATURE_COUNT, 0, seed)
    rng = np.random.default_rng([seed, 1])
    event_times = (rng.exponential(size=row_count) / np.exp(log_hazards)) ** (1 / 1.5)
    censoring_times = rng.exponential(2.0, row_count)
    columns = [event_times <= censoring_times, np.minimum(event_times, censoring_times)]
    return X, np.rec.fromarrays(columns, names="event,time")


def load_problem(name: str, data_directory: Path | None) -> SurvivalProblem:
    if name == "flchain" and data_directory is not None:
        table = pd.read_parquet(data_directory / "flchain.parquet")
        columns = [table.pop("event").to_numpy(bool), table.pop("time").to_numpy(float)]
        y = np.rec.fromarrays(columns, names="event,time")
        split = datasets.TrainTestSplit.from_data(datasets.encode_table(table), y, False)
        return SurvivalProblem(split.X, split.y, split.X_test, split.y_test)
    # Without a directory, generated data has the row count of flchain.
    row_count = GENERATED_ROW_COUNTS.get(name, 6_299)
    return SurvivalProblem(*generate_data(row_count, 0), *generate_data(TEST_ROW_COUNT, 1))


def create_runner(implementation: Implementation, problem: SurvivalProblem) -> harness.Runner:
    y = implementation.convert_targets(problem.y)
    times = problem.times

    def run_round(seed: int) -> harness.Metrics:
        forest = implementation.create_forest(seed)
        fit_seconds, _ = harness.time_call(forest.fit, problem.X, y)
        risk_seconds, risk_scores = harness.time_call(forest.predict, problem.X_test)
        # This is the first request for curves, so it includes building the leaf index.
        curve_seconds, _ = harness.time_call(
            lambda: forest.predict_survival_function(problem.X_test, times=times)
        )
        return {
            "fit": fit_seconds,
            "risk": risk_seconds,
            "curves": curve_seconds,
            "megabytes": len(pickle.dumps(forest)) / 1e6,
            "score": compute_concordance(problem.y_test, risk_scores),
        }

    return run_round


def create_runners(problem: SurvivalProblem) -> dict[str, harness.Runner]:
    return {
        library: create_runner(implementation, problem)
        for library, implementation in IMPLEMENTATIONS.items()
    }


def describe_sksurv(problem: SurvivalProblem) -> str:
    """Return the concordance and the fit time of scikit-survival, if it can run."""
    if len(problem.y) > MAX_SKSURV_ROWS or importlib.util.find_spec("sksurv") is None:
        return ""
    from sksurv.ensemble import RandomSurvivalForest

    # `low_memory` omits the curves, and does not change the risk scores.
    forest = RandomSurvivalForest(
        TREE_COUNT,
        min_samples_leaf=LEAF_SIZE,
        n_jobs=harness.THREAD_COUNT,
        random_state=0,
        low_memory=True,
    )
    fit_seconds, _ = harness.time_call(forest.fit, problem.X, problem.y)
    concordance = compute_concordance(problem.y_test, forest.predict(problem.X_test))
    return f"{concordance:.4f} in {format_duration(fit_seconds)}"


def measure_peak_megabytes(name: str) -> float:
    """Return the peak memory of a fit and of the curves of 1,000 rows, in a new process."""
    return memory.measure_peak_megabytes(
        f"import survival; problem = survival.load_problem({name!r}, None)",
        "forest = survival.IMPLEMENTATIONS['rustforest'].create_forest(0)\n"
        "forest.fit(problem.X, problem.y)\n"
        "forest.predict_survival_function(problem.X_test[:1000], times=problem.times)",
    )


def print_growth(results: dict[str, harness.BenchmarkResult], small: str, large: str) -> None:
    print(f"\nGrowth from {small} to {large}, with the same test rows.")
    table = MarkdownTable("rustforest", small, large, "growth")
    for metric in TIMED_METRICS:
        seconds = [results[name].compute_median(metric) for name in (small, large)]
        table.print_row(
            metric, *map(format_duration, seconds), format_ratio(seconds[1] / seconds[0])
        )
    sizes = {
        "model size": [results[name].compute_median("megabytes") for name in (small, large)],
        "peak memory": [measure_peak_megabytes(name) for name in (small, large)],
    }
    for label, megabytes in sizes.items():
        cells = [f"{size:.1f} MB" for size in megabytes]
        table.print_row(label, *cells, format_ratio(megabytes[1] / megabytes[0]))


def main() -> None:
    arguments = cli.parse_arguments(__doc__, ["flchain", *GENERATED_ROW_COUNTS])
    print("Ratios are speedups over rftvc. Pickle size and concordance: rustforest / rftvc.")
    table = MarkdownTable(
        "survival forest",
        *(header for metric in TIMED_METRICS for header in (metric, "ratio")),
        "size in MB".center(13),
        "concordance".center(15),
        "scikit-survival".center(17),
    )
    results = {}
    for name in arguments.names:
        problem = load_problem(name, arguments.data_directory)
        runners = create_runners(problem)
        result = results[name] = harness.run_benchmark(name, runners, arguments.round_count)
        cells = []
        for metric in TIMED_METRICS:
            cells.append(format_duration(result.compute_median(metric)))
            cells.append(format_ratio(result.compute_speedup(metric)))
        sizes = (f"{result.compute_median('megabytes', library):.2f}" for library in runners)
        table.print_row(
            name, *cells, " / ".join(sizes), format_scores(result), describe_sksurv(problem)
        )
    if {"generated_20k", "generated_200k"} <= results.keys():
        print_growth(results, "generated_20k", "generated_200k")


if __name__ == "__main__":
    main()
