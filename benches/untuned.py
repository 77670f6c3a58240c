"""Random forests on generated problems that the engine is never tuned on."""

from support import cli
from support.forest_table import print_forest_table
from support.untuned_suite import PROBLEMS


def main() -> None:
    arguments = cli.parse_arguments(__doc__, PROBLEMS)
    print_forest_table({name: PROBLEMS[name] for name in arguments.names}, arguments.round_count)


if __name__ == "__main__":
    main()
