"""Formats benchmark results as Markdown tables."""

import statistics
from collections.abc import Iterable
from typing import Any

import numpy as np

from .harness import BenchmarkResult

_MIN_COLUMN_WIDTH = 8


class MarkdownTable:
    """Prints its header on construction, and then one row at a time."""

    def __init__(self, *headers: str, first_column_width: int = 22) -> None:
        self.column_widths = [first_column_width]
        self.column_widths += [max(len(header), _MIN_COLUMN_WIDTH) for header in headers[1:]]
        self.print_row(*headers)
        self.print_row("---", *["---:"] * (len(headers) - 1))

    def print_row(self, label: str, *cells: str) -> None:
        label_width, *cell_widths = self.column_widths
        padded_cells = [label.ljust(label_width)]
        padded_cells += [cell.rjust(width) for cell, width in zip(cells, cell_widths, strict=True)]
        print("| " + " | ".join(padded_cells) + " |", flush=True)


def format_ratio(ratio: float) -> str:
    return f"{ratio:.1f}x"


def format_geometric_mean(ratios: Iterable[float]) -> str:
    return format_ratio(statistics.geometric_mean(ratios))


def format_duration(seconds: float) -> str:
    if seconds >= 1:
        return f"{seconds:.2f} s"
    if seconds >= 1e-3:
        return f"{seconds * 1e3:.3g} ms"
    return f"{seconds * 1e6:.3g} µs"


def compute_relative_error(actual: Any, expected: Any) -> float:
    """Return the largest difference, relative to the largest magnitude in `expected`."""
    return float(np.abs(np.subtract(actual, expected)).max() / np.abs(expected).max())


def format_scores(result: BenchmarkResult, implementations: Iterable[str] | None = None) -> str:
    """Format the mean score of each of `implementations`, by default of all."""
    names = implementations or result.rounds
    return " / ".join(f"{result.compute_mean('score', name):.4f}" for name in names)
