"""The command line that all benchmark scripts share."""

import argparse
import platform
from collections.abc import Iterable
from pathlib import Path

from .harness import THREAD_COUNT


def create_parser(description: str | None) -> argparse.ArgumentParser:
    """Return a parser with the options `--data` and `--rounds`."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "--data",
        dest="data_directory",
        metavar="DIR",
        type=Path,
        help="directory of Parquet datasets; without it, data is generated",
    )
    parser.add_argument(
        "--rounds",
        dest="round_count",
        metavar="N",
        type=int,
        default=3,
        help="interleaved runs of each implementation (default: %(default)s)",
    )
    return parser


def parse_arguments(description: str | None, row_names: Iterable[str] = ()) -> argparse.Namespace:
    """Parse the command line and print the run header. `names` holds the selected rows."""
    valid_names = list(row_names)
    parser = create_parser(description)
    parser.add_argument("names", nargs="*", help=f"rows to run, from: {', '.join(valid_names)}")
    arguments = parser.parse_args()
    if unknown_names := set(arguments.names) - set(valid_names):
        parser.error(f"unknown rows {sorted(unknown_names)}")
    arguments.names = arguments.names or valid_names
    print_run_header(arguments.round_count)
    return arguments


def print_run_header(round_count: int) -> None:
    print(f"{_get_cpu_name()}, {THREAD_COUNT} threads, median of {round_count} interleaved rounds")


def _get_cpu_name() -> str:
    cpuinfo_path = Path("/proc/cpuinfo")
    if cpuinfo_path.exists():
        for line in cpuinfo_path.read_text().splitlines():
            if line.startswith("model name"):
                return line.partition(": ")[2]
    return platform.processor()
