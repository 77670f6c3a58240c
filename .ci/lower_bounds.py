"""Print the lower bounds in pyproject.toml as pip constraints, or check that they are installed."""

import argparse
import sys
import tomllib
from importlib import metadata
from itertools import chain
from pathlib import Path

from packaging.requirements import Requirement
from packaging.version import Version


def read_lower_bounds() -> dict[str, Version]:
    """Return the lower bound of each dependency, including those of the extras."""
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
    lines = chain(project["dependencies"], *project["optional-dependencies"].values())
    bounds = {}
    for requirement in map(Requirement, lines):
        versions = [clause.version for clause in requirement.specifier if clause.operator == ">="]
        if not versions:
            sys.exit(f"{requirement} has no '>=' bound in pyproject.toml.")
        bounds[requirement.name] = max(map(Version, versions))
    return bounds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", choices=["print", "check"])
    command = parser.parse_args().command
    for name, bound in read_lower_bounds().items():
        if command == "print":
            print(f"{name}=={bound}")
        elif (installed := Version(metadata.version(name))) != bound:
            sys.exit(f"{name} is at version {installed}, expected the lower bound {bound}.")


if __name__ == "__main__":
    main()
