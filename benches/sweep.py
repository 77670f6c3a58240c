"""Every public operation against its fastest baseline, on many shapes, lowest speedup first.

The data is generated, and no other benchmark uses it. A row's target is 2x, unless it states
another. The quality is either a score, as rustforest / baseline, or the largest difference between
their results, relative to the largest value.
"""

import gc
import time
import warnings
from collections.abc import Iterable, Iterator
from functools import partial
from typing import NamedTuple

from sweep_jobs import conversions, ensembles, forests, inspection, methods, pictures, workflows
from sweep_jobs.common import DEFAULT_TARGET, Benchmark

from support import cli, harness
from support.harness import BenchmarkResult
from support.report import MarkdownTable, format_duration, format_ratio

BENCHMARK_GROUPS = {
    "shapes": forests.iter_shape_benchmarks,
    "large": forests.iter_large_benchmarks,
    "settings": forests.iter_setting_benchmarks,
    "inputs": forests.iter_input_benchmarks,
    "ensembles": ensembles.iter_ensemble_benchmarks,
    "auto_ensemble": ensembles.iter_auto_ensemble_benchmarks,
    "unsupervised": ensembles.iter_unsupervised_benchmarks,
    "special_forests": ensembles.iter_special_forest_benchmarks,
    "methods": methods.iter_method_benchmarks,
    "requests": methods.iter_request_benchmarks,
    "workflows": workflows.iter_workflow_benchmarks,
    "inspection": inspection.iter_inspection_benchmarks,
    "shap": inspection.iter_shap_benchmarks,
    "foreign_models": conversions.iter_foreign_model_benchmarks,
    "exports": conversions.iter_export_benchmarks,
    "pictures": pictures.iter_picture_benchmarks,
}
#: The metrics that describe a result. All others are durations.
RESULT_METRICS = ("score", "error", "megabytes")
#: After the first round, a baseline is skipped if another is this many times as fast on every
#: metric. Noise changes a time by up to half, so it could not become the fastest.
SKIPPED_SLOWDOWN = 2
#: A baseline with a shorter first round is never skipped: that time may be its initialization.
MIN_SKIPPED_SECONDS = 0.5
MIN_SUMMARY_ROW_COUNT = 12


class ReportRow(NamedTuple):
    speedup: float
    meets_target: bool
    cells: list[str]


def list_durations(result: BenchmarkResult) -> list[str]:
    """Return the names of the metrics that are durations."""
    return [metric for metric in result.rounds["rustforest"][0] if metric not in RESULT_METRICS]


def is_dominated(baseline: str, result: BenchmarkResult) -> bool:
    """Return whether `baseline` is too slow to need further rounds."""
    metrics = list_durations(result)
    seconds = sum(result.compute_median(metric, baseline) for metric in metrics)
    return seconds >= MIN_SKIPPED_SECONDS and all(
        result.compute_speedup(metric, baseline) > SKIPPED_SLOWDOWN * result.compute_speedup(metric)
        for metric in metrics
    )


def measure_benchmark(benchmark: Benchmark, round_count: int) -> BenchmarkResult:
    """Run one round of all implementations, and the other rounds without dominated baselines."""
    first = harness.run_benchmark(benchmark.title, benchmark.runners, 1)
    skipped = [baseline for baseline in first.baselines if is_dominated(baseline, first)]
    runners = {name: runner for name, runner in benchmark.runners.items() if name not in skipped}
    rest = harness.run_benchmark(benchmark.title, runners, round_count, first_round=1)
    return BenchmarkResult({name: first.rounds[name] + rest.rounds[name] for name in runners})


def format_quality(benchmark: Benchmark, result: BenchmarkResult, baseline: str) -> str:
    metrics = result.rounds[baseline][0]
    if "error" in metrics:
        return f"differs by {max(result.get_samples('error', baseline)):.1g}"
    if "score" not in metrics:
        return ""
    scores = [f"{result.compute_mean('score', name):.4g}" for name in ("rustforest", baseline)]
    return f"{benchmark.score_name} {' / '.join(scores)}".lstrip()


def iter_report_rows(benchmark: Benchmark, result: BenchmarkResult) -> Iterator[ReportRow]:
    for metric in list_durations(result):
        fastest_baseline = min(result.baselines, key=partial(result.compute_speedup, metric))
        speedup = result.compute_speedup(metric, fastest_baseline)
        seconds = result.compute_median(metric)
        target = benchmark.targets.get(metric, DEFAULT_TARGET)
        cells = [
            benchmark.title if metric == "call" else f"{benchmark.title}: {metric}",
            format_duration(seconds),
            format_ratio(speedup) if speedup >= 0.1 else f"{speedup:.1g}x",
            str(target),
            fastest_baseline,
            format_quality(benchmark, result, fastest_baseline),
        ]
        yield ReportRow(speedup, target.is_met(seconds, speedup), cells)


def print_table(rows: Iterable[ReportRow]) -> None:
    print()
    table = MarkdownTable(
        "job",
        "rustforest",
        "ratio",
        "target",
        "fastest peer".center(28),
        "quality".center(17),
        first_column_width=48,
    )
    for row in sorted(rows):
        table.print_row(*row.cells)


def print_summary(rows: list[ReportRow]) -> None:
    """Print the rows that miss their target, or the worst rows if few do."""
    missed_count = sum(not row.meets_target for row in rows)
    slow_count = sum(row.speedup < DEFAULT_TARGET.min_speedup for row in rows)
    ranked_rows = sorted(rows, key=lambda row: (row.meets_target, row.speedup))
    worst_rows = ranked_rows[: max(missed_count, MIN_SUMMARY_ROW_COUNT)]
    print(
        f"\nOf {len(rows)} jobs, {slow_count} are under {DEFAULT_TARGET}, and {missed_count} miss "
        f"their target. These are the worst {len(worst_rows)}."
    )
    print_table(worst_rows)


def main() -> None:
    arguments = cli.parse_arguments(__doc__, BENCHMARK_GROUPS)
    warnings.filterwarnings("ignore", category=UserWarning)
    warnings.filterwarnings("ignore", category=FutureWarning, module="shapiq")
    # Otherwise the collection before each timed call scans all the imported libraries.
    gc.freeze()
    rows = []
    for name in arguments.names:
        start = time.perf_counter()
        for benchmark in BENCHMARK_GROUPS[name]():
            result = measure_benchmark(benchmark, arguments.round_count)
            rows += iter_report_rows(benchmark, result)
        print(f"{name} took {time.perf_counter() - start:.0f} s", flush=True)
    print_table(rows)
    print_summary(rows)


if __name__ == "__main__":
    main()
