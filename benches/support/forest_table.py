"""The table of fit time, predict time, test score and peak memory of random forests."""

import pickle
import tempfile
from collections.abc import Callable, Mapping

from . import baselines, harness, memory
from .datasets import ForestProblem
from .harness import THREAD_COUNT
from .report import (
    MarkdownTable,
    format_duration,
    format_geometric_mean,
    format_ratio,
    format_scores,
)


def measure_fit_memory(problem: ForestProblem) -> list[float]:
    """Return the peak megabytes of one fit by each library, each in a new process."""
    params = {"n_estimators": problem.tree_count, "n_jobs": THREAD_COUNT} | problem.params
    peak_megabytes = []
    with tempfile.NamedTemporaryFile() as file:
        pickle.dump((problem.split.X, problem.split.y), file)
        file.flush()
        for module_name in baselines.FOREST_MODULES.values():
            setup_code = (
                f"import pickle, {module_name}\nX, y = pickle.load(open({file.name!r}, 'rb'))"
            )
            class_name = f"{module_name}.RandomForest{problem.split.estimator_suffix}"
            fit_code = f"{class_name}(**{params!r}).fit(X, y)"
            peak_megabytes.append(memory.measure_peak_megabytes(setup_code, fit_code))
    return peak_megabytes


def print_forest_table(
    loaders: Mapping[str, Callable[[], ForestProblem]], round_count: int
) -> None:
    """Print one row per problem."""
    libraries = list(baselines.FOREST_MODULES)
    print(f"Ratios are speedups over the faster baseline. Order of scores and MB: {libraries}.")
    table = MarkdownTable(
        "dataset",
        "training rows x columns",
        "trees",
        "fit",
        "ratio",
        "over scikit-learn",
        "predict",
        "ratio",
        "test score".center(24),
        "peak MB of fit".center(18),
    )
    fit_speedups = []
    sklearn_speedups = []
    predict_speedups = []
    for name, load_problem in loaders.items():
        problem = load_problem()
        runners = baselines.create_forest_runners(
            problem.split, problem.tree_count, **problem.params
        )
        if list(runners) != libraries:
            raise RuntimeError(f"intelex falls back to scikit-learn on the dataset {name!r}")
        result = harness.run_benchmark(name, runners, round_count)
        fit_speedups.append(result.compute_speedup("fit"))
        sklearn_speedups.append(result.compute_speedup("fit", "scikit-learn"))
        predict_speedups.append(result.compute_speedup("predict"))
        peak_megabytes = measure_fit_memory(problem)
        table.print_row(
            name,
            "{:,} x {:,}".format(*problem.split.X.shape),
            str(problem.tree_count),
            format_duration(result.compute_median("fit")),
            format_ratio(fit_speedups[-1]),
            format_ratio(sklearn_speedups[-1]),
            format_duration(result.compute_median("predict")),
            format_ratio(predict_speedups[-1]),
            format_scores(result),
            " / ".join(f"{megabytes:.0f}" for megabytes in peak_megabytes),
        )
    table.print_row(
        "geometric mean",
        "",
        "",
        "",
        format_geometric_mean(fit_speedups),
        format_geometric_mean(sklearn_speedups),
        "",
        format_geometric_mean(predict_speedups),
        "",
        "",
    )
