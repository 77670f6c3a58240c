"""The import check of `make lint` reports planted cycles and layer violations, and nothing else."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest

checker = SimpleNamespace(runpy.run_path(Path(__file__).parents[2] / ".ci" / "check_imports.py"))
LAYERS = ["low peer", "high", "lib __init__"]
RUST_SOURCES = {
    "lib.rs": "mod low; mod peer; pub mod high;",
    "low/mod.rs": "mod a; mod b; pub(crate) use a::A; pub use self::b::*;",
    "low/a.rs": "pub struct A;",
    "low/b.rs": "use super::A; pub const fn create_b() {}",
    "peer.rs": "use crate::low::A; pub struct Peer;",
    "high.rs": "use crate::{low::{self, A}}; pub struct High;",
}
PYTHON_SOURCES = {
    "__init__.py": "from . import high",
    "low/__init__.py": "from .b import B",
    "low/a.py": "import os\nfrom .. import peer",
    "low/b.py": "from .a import A",
    "peer.pyi": "",
    "high.py": "from package.low import B",
}


def write_sources(directory, sources, file_name, added_code):
    for name, source in {**sources, file_name: f"{sources[file_name]}\n{added_code}"}.items():
        path = directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(source)


RUST_CYCLE = "import cycle: low/a.rs -> low/b.rs -> low/a.rs"


@pytest.mark.parametrize(
    ("added_code", "expected"),
    [
        ("", []),
        ("use super::b::create_b;", [RUST_CYCLE]),
        ("use crate::low::{create_b as make};", [RUST_CYCLE]),
        ("use crate::low; fn run() { low::create_b() }", [RUST_CYCLE]),
        ('fn run() { let quote = \'"\'; super::create_b(); "" }', [RUST_CYCLE]),
        ("mod inner { use super::super::create_b; }", [RUST_CYCLE]),
        ("#[cfg(test)] mod tests { fn run() {} } use super::create_b;", [RUST_CYCLE]),
        ("#[cfg(test)] mod tests { fn run() {} use crate::high::High; }", []),
        ('// crate::high::High\nconst TEXT: &str = "crate::high::High";', []),
        ("use crate::low; pub(in crate::low) fn run() {}", []),
    ],
)
def test_rust_check_resolves_paths_and_reexports(tmp_path, added_code, expected):
    write_sources(tmp_path, RUST_SOURCES, "low/a.rs", added_code)
    assert checker.find_violations(checker.RustCrate(tmp_path).build_graph(), LAYERS) == expected


@pytest.mark.parametrize(
    ("added_code", "layers", "expected"),
    [
        ("use crate::high::High;", LAYERS, "low/b.rs imports high.rs from a later layer"),
        ("use crate::peer::Peer;", LAYERS, "top-level import cycle: low -> peer -> low"),
        ("", ["low high lib"], "peer is in no layer: add it to check_imports.py"),
    ],
)
def test_layer_check_reports_violation(tmp_path, added_code, layers, expected):
    write_sources(tmp_path, RUST_SOURCES, "low/b.rs", added_code)
    assert checker.find_violations(checker.RustCrate(tmp_path).build_graph(), layers) == [expected]


@pytest.mark.parametrize(
    ("added_code", "expected"),
    [
        ("", []),
        ("from . import b", ["low/a.py", "low/b.py"]),
        ("def run():\n    import package.low.b", ["low/a.py", "low/b.py"]),
        ("from . import B", ["low/__init__.py", "low/a.py", "low/b.py"]),
    ],
)
def test_python_check_reports_files_in_cycle(tmp_path, added_code, expected):
    write_sources(tmp_path / "package", PYTHON_SOURCES, "low/a.py", added_code)
    report = " ".join(
        checker.find_violations(checker.build_python_graph(tmp_path / "package"), LAYERS)
    )
    assert bool(report) == bool(expected)
    assert [name for name in sorted(PYTHON_SOURCES) if name in report.split()] == expected
