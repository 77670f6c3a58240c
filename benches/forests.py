"""Random forests at default parameters, on the datasets that the engine is tuned on."""

from functools import partial
from pathlib import Path

from support import cli, datasets
from support.datasets import ForestProblem
from support.forest_table import print_forest_table


def load_problem(name: str, data_directory: Path | None) -> ForestProblem:
    split = datasets.load_split(name, data_directory)
    return ForestProblem(split, datasets.DATASETS[name].tree_count)


def main() -> None:
    arguments = cli.parse_arguments(__doc__, datasets.DATASETS)
    loaders = {
        name: partial(load_problem, name, arguments.data_directory) for name in arguments.names
    }
    print_forest_table(loaders, arguments.round_count)


if __name__ == "__main__":
    main()
