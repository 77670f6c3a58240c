"""`docs/architecture.md` describes the current source tree."""

import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/architecture.md").read_text("utf-8")
CODE_SPAN_PATTERN = re.compile(r"`([^`]+)`")


def read_table_column(header):
    """Return the code spans of each cell in the table column whose header is `header`."""
    lines = PAGE.splitlines()
    header_index = next(index for index, line in enumerate(lines) if f"| {header} |" in line)
    column_index = lines[header_index].split("|").index(f" {header} ")
    rows = lines[header_index + 2 : lines.index("", header_index)]
    return [CODE_SPAN_PATTERN.findall(row.split("|")[column_index]) for row in rows]


@pytest.mark.parametrize(
    ("directory", "constant"), [("src/", "RUST_LAYERS"), ("python/rustforest/", "PYTHON_LAYERS")]
)
def test_layer_table_matches_import_check(directory, constant):
    layers = runpy.run_path(str(ROOT / ".ci/check_imports.py"))[constant]
    expected = [set(layer.split()) for layer in layers]
    assert [set(names) for names in read_table_column(f"layer of `{directory}`")] == expected


def test_mentioned_paths_exist():
    paths = re.findall(r"`((?:src|python|tests|docs|\.ci)/[^`]*)`", PAGE)
    for directory in ("src/cart/", "src/"):
        cells = read_table_column(f"in `{directory}`")
        paths += [directory + name for names in cells for name in names]
    assert "src/predict/vote_counter.rs" in paths
    assert [path for path in paths if not (ROOT / path).exists()] == []
