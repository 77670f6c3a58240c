"""Compares two builds of rustforest on the timed rows of forests.py, ensembles.py and serving.py.

Each build runs in its own long-lived process. A ratio is the new build's time over the old
build's, so a ratio above 1 is a slowdown.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple

from support import cli
from support.harness import BenchmarkResult, Metrics
from support.report import MarkdownTable, format_duration, format_scores

WORKER_SCRIPT = Path(__file__).with_name("compare_builds_worker.py")
#: A row is marked as slower if both of its ratios exceed this.
MAX_RATIO = 1.05


class WorkerClient:
    """Calls the methods of a `compare_builds_worker.Worker`, with one line of JSON per message."""

    def __init__(self, process: subprocess.Popen[str]) -> None:
        self.process = process

    def call_method(self, method: str, *args: Any) -> Any:
        print(json.dumps([method, *args]), file=self.process.stdin, flush=True)
        response = self.process.stdout.readline()
        if not response:
            sys.exit(f"The worker process exited with status {self.process.wait()} in {method}.")
        return json.loads(response)


class Comparison(NamedTuple):
    title: str
    median_ratio: float
    min_ratio: float

    @property
    def is_slower(self) -> bool:
        return min(self.median_ratio, self.min_ratio) > MAX_RATIO


@contextmanager
def start_worker(build_directory: Path) -> Iterator[WorkerClient]:
    """Start a process that imports rustforest from `build_directory`."""
    build_directory = build_directory.resolve()
    search_path = [str(build_directory), *filter(None, [os.environ.get("PYTHONPATH")])]
    with subprocess.Popen(
        [sys.executable, WORKER_SCRIPT],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(search_path)},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as process:
        worker = WorkerClient(process)
        package_directory = Path(worker.call_method("get_package_directory"))
        if package_directory.parent != build_directory:
            sys.exit(f"{build_directory} has no rustforest package: imported {package_directory}.")
        yield worker


def run_row(workers: dict[str, WorkerClient], row_name: str, round_count: int) -> BenchmarkResult:
    """Run one row on both builds. The order alternates, so that neither always runs first."""
    rounds: dict[str, list[Metrics]] = {build: [] for build in workers}
    for seed in range(round_count):
        for build in reversed(workers) if seed % 2 else workers:
            rounds[build].append(workers[build].call_method("run_round", row_name, seed))
    return BenchmarkResult(rounds)


def report_row(table: MarkdownTable, title: str, result: BenchmarkResult) -> list[Comparison]:
    """Print one line for each timed metric of `result`, and return its ratios."""
    metrics = result.rounds["old"][0]
    comparisons = []
    for metric in metrics:
        if metric == "score":
            continue
        old_median = result.compute_median(metric, "old")
        new_median = result.compute_median(metric, "new")
        old_min = min(result.get_samples(metric, "old"))
        new_min = min(result.get_samples(metric, "new"))
        comparison = Comparison(f"{title}: {metric}", new_median / old_median, new_min / old_min)
        table.print_row(
            comparison.title,
            format_duration(old_median),
            format_duration(new_median),
            f"{comparison.median_ratio:.3f}",
            f"{comparison.min_ratio:.3f}",
            format_scores(result),
            "slower" if comparison.is_slower else "",
        )
        comparisons.append(comparison)
    return comparisons


def print_summary(comparisons: list[Comparison]) -> None:
    median_ratio = statistics.geometric_mean(row.median_ratio for row in comparisons)
    min_ratio = statistics.geometric_mean(row.min_ratio for row in comparisons)
    print(f"\nGeometric mean of the ratios: medians {median_ratio:.3f}, minima {min_ratio:.3f}.")
    slower_titles = [row.title for row in comparisons if row.is_slower]
    print(f"{len(slower_titles)} of {len(comparisons)} rows have both ratios above {MAX_RATIO}.")
    for title in slower_titles:
        print(f"  {title}")


def parse_arguments() -> argparse.Namespace:
    parser = cli.create_parser(__doc__)
    parser.set_defaults(round_count=5)
    parser.add_argument("old", type=Path, help="directory that contains the old rustforest package")
    parser.add_argument("new", type=Path, help="directory that contains the new rustforest package")
    parser.add_argument(
        "patterns",
        nargs="*",
        default=["*"],
        help="benchmarks to run, such as forests/adult, 'boosting/*' or '*/letter' (default: all)",
    )
    parser.add_argument(
        "--scale",
        type=float,
        default=1.0,
        help="fraction of each dataset's rows to use; small datasets stay whole (default: 1)",
    )
    arguments = parser.parse_intermixed_args()
    if not 0 < arguments.scale <= 1:
        parser.error(f"--scale must be in (0, 1], got {arguments.scale}")
    return arguments


def select_benchmarks(names: list[str], patterns: list[str]) -> list[str]:
    for pattern in patterns:
        if not any(fnmatchcase(name, pattern) for name in names):
            sys.exit(f"{pattern!r} matches none of the benchmarks: {', '.join(names)}")
    return [name for name in names if any(fnmatchcase(name, pattern) for pattern in patterns)]


def main() -> None:
    arguments = parse_arguments()
    data_directory = str(arguments.data_directory) if arguments.data_directory else None
    with start_worker(arguments.old) as old_worker, start_worker(arguments.new) as new_worker:
        workers = {"old": old_worker, "new": new_worker}
        names = select_benchmarks(old_worker.call_method("list_benchmarks"), arguments.patterns)
        cli.print_run_header(arguments.round_count)
        table = MarkdownTable(
            "row",
            "old",
            "new",
            "ratio of medians",
            "ratio of minima",
            "score, old / new",
            "note",
            first_column_width=54,
        )
        comparisons = []
        for name in names:
            for worker in workers.values():
                row_names = worker.call_method(
                    "prepare_benchmark", name, data_directory, arguments.scale
                )
            for row_name in row_names:
                result = run_row(workers, row_name, arguments.round_count)
                comparisons += report_row(table, row_name, result)
    print_summary(comparisons)


if __name__ == "__main__":
    main()
