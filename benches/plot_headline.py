"""Draws docs/headline.svg from the first table of docs/benchmarks.md."""

from itertools import dropwhile, takewhile
from pathlib import Path

import matplotlib.pyplot as plt

DOCS_DIRECTORY = Path(__file__).parent.parent / "docs"
#: The index of the table column that holds the speedup of each operation.
SPEEDUP_COLUMNS = {"Fit": 4, "Predict": 7}


def read_first_table() -> list[list[str]]:
    """Return the cells of each row of the table, without its header."""
    lines = (DOCS_DIRECTORY / "benchmarks.md").read_text().splitlines()
    remaining_lines = dropwhile(lambda line: not line.startswith("|"), lines)
    table_lines = list(takewhile(lambda line: line.startswith("|"), remaining_lines))
    return [[cell.strip(" `*") for cell in line.split("|")[1:]] for line in table_lines[2:]]


def main() -> None:
    rows = read_first_table()
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "rustforest", "font.size": 9})
    figure, axes = plt.subplots(1, 2, figsize=(8, 3.8), sharex=True, sharey=True, layout="tight")
    # The last row is the geometric mean.
    colors = ["#4878a8"] * (len(rows) - 1) + ["#d1603d"]
    for ax, (operation, column_index) in zip(axes, SPEEDUP_COLUMNS.items(), strict=True):
        labels = [row[column_index] for row in rows]
        speedups = [float(label.removesuffix("x")) for label in labels]
        bars = ax.barh([row[0] for row in rows], speedups, color=colors)
        ax.bar_label(bars, labels, padding=3)
        ax.axvline(1, color="#555555", linewidth=0.8)
        ax.set(title=operation, xticks=[1], xticklabels=["baseline"], xmargin=0.1)
        ax.spines[["top", "right", "bottom"]].set_visible(False)
    axes[0].invert_yaxis()
    figure.suptitle("Random forest speed, over the faster of scikit-learn and scikit-learn-intelex")
    figure.savefig(DOCS_DIRECTORY / "headline.svg", metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
