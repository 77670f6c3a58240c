"""Assemble the Sphinx source directory from the README, the manual, the examples and the API.

The directory mirrors the repository, so the same relative links work in both.
"""

import argparse
import importlib
import pkgutil
import re
import shutil
from pathlib import Path
from types import ModuleType
from typing import TypeAliasType

import rustforest

ROOT = Path(__file__).parents[2]
EXAMPLE_LINK_PATTERN = re.compile(r"(\]\((?:\.\./)?examples/\w+)\.py\)")
MANUAL_TABLE_LINK_PATTERN = re.compile(r"^\| \[[^]]+\]\((docs/[\w-]+)\.md\)", re.MULTILINE)


def format_toctree(entries: list[str], *options: str) -> str:
    return "\n".join(["\n```{toctree}", *options, "", *entries, "```\n"])


def read_page(path: Path) -> str:
    """Return the Markdown at `path`, with links to example scripts redirected to their pages."""
    return EXAMPLE_LINK_PATTERN.sub(r"\1.md)", path.read_text("utf-8"))


def write_manual(output_directory: Path) -> None:
    shutil.copytree(
        ROOT / "docs", output_directory / "docs", ignore=shutil.ignore_patterns("site", "*.md")
    )
    for path in [ROOT / "CHANGELOG.md", *ROOT.glob("docs/*.md")]:
        (output_directory / path.relative_to(ROOT)).write_text(read_page(path), "utf-8")
    shutil.copy(ROOT / "LICENSE", output_directory)


def write_index(output_directory: Path) -> None:
    """Write the README as the home page. Its table of pages sets the order of the navigation."""
    readme = read_page(ROOT / "README.md")
    listed_pages = MANUAL_TABLE_LINK_PATTERN.findall(readme)
    all_pages = sorted(f"docs/{path.stem}" for path in ROOT.glob("docs/*.md"))
    pages = list(dict.fromkeys(listed_pages + all_pages))
    manual = format_toctree(pages, ":hidden:", ":caption: Manual")
    reference = format_toctree(["api", "examples", "CHANGELOG"], ":hidden:", ":caption: Reference")
    (output_directory / "index.md").write_text(readme + manual + reference, "utf-8")


def write_examples(output_directory: Path) -> None:
    (output_directory / "examples").mkdir()
    for script in ROOT.glob("examples/*.py"):
        title = script.stem.replace("_", " ").capitalize()
        code = script.read_text("utf-8")
        page = f"# {title}\n\nThis is `examples/{script.name}`.\n\n````python\n{code}````\n"
        (output_directory / f"examples/{script.stem}.md").write_text(page, "utf-8")
    toctree = format_toctree(["examples/*"], ":glob:")
    (output_directory / "examples.md").write_text(f"# Examples\n{toctree}", "utf-8")


def import_public_modules() -> list[ModuleType]:
    names = [module.name for module in pkgutil.iter_modules(rustforest.__path__)]
    public_names = [name for name in names if not name.startswith("_")]
    return [rustforest, *(importlib.import_module(f"rustforest.{name}") for name in public_names)]


def format_module_reference(module: ModuleType) -> list[str]:
    """Return reStructuredText lines for the names in `module.__all__`.

    A type alias is shown in place. autosummary generates a page for each other name.
    """
    lines = [module.__name__, "-" * len(module.__name__), ""]
    lines += [f".. automodule:: {module.__name__}", ""]
    page_names = []
    for name in module.__all__:
        value = getattr(module, name)
        if isinstance(value, TypeAliasType):
            lines += [f".. autotype:: {name}", ""]
        elif value.__doc__:
            page_names.append(name)
        else:
            raise ValueError(f"{module.__name__}.{name} is public, but has no docstring.")
    if page_names:
        lines += [".. autosummary::", "   :toctree: api", "   :signatures: none", ""]
        lines += [*(f"   {name}" for name in page_names), ""]
    return lines


def write_api_reference(output_directory: Path) -> None:
    lines = ["API reference", "=============", ""]
    for module in import_public_modules():
        lines += format_module_reference(module)
    (output_directory / "api.rst").write_text("\n".join(lines), "utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output_directory", type=Path, help="It must not exist.")
    output_directory = parser.parse_args().output_directory
    output_directory.mkdir(parents=True)
    write_manual(output_directory)
    write_index(output_directory)
    write_examples(output_directory)
    write_api_reference(output_directory)


if __name__ == "__main__":
    main()
