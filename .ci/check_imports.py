"""Check that the Rust crate and the Python package have no import cycle and keep their layers.

Type-checking imports and imports inside functions count. Rust test modules do not. The Python
graph is read with `ast`, because import-linter attributes an import of the extension module `_core`
to the root package, which is a false cycle.
"""

import argparse
import ast
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

# A top-level module may import from its own layer and from the layers listed before it.
RUST_LAYERS = [
    "allocator bytes error memory rng simd weights",
    "parallel",
    "text",
    "tree",
    "data",
    "compiled",
    "model",
    "sampling",
    "loss",
    "cart",
    "hist",
    "predict explain format",
    "ensemble",
    "python",
    "lib",
]
PYTHON_LAYERS = [
    "_attributes _core _docs _nodes _optional _progress _skl2onnx_hooks _threads _types",
    "_sklearn_compat",
    "_serialization",
    "_input",
    "_fitted _params _predictions _training _unused_categories",
    "_base _extra_tree _sklearn_hist_compat _tree",
    "_ensemble",
    "_bagging _boosting _forest _isolation _stacking _voting",
    "_auto",
    "_convert _merge dask export inspection model_selection plot typing",
    "__init__",
]

# Maps each source file to the files that it imports. Paths are relative to the source directory.
type ImportGraph = dict[Path, set[Path]]
type RustPath = tuple[str, ...]

RUST_COMMENT_OR_LITERAL = re.compile(
    r"""//[^\n]*|/\*.*?\*/|\br(#*)".*?"\1|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])'""", re.DOTALL
)
RUST_TEST_ATTRIBUTE = re.compile(r"#\[cfg\((?:all\()?test\b[^\]]*\]")
RUST_VISIBILITY = re.compile(r"\bpub\s*\([^)]*\)")
RUST_USE = re.compile(r"\buse\s+([\w{:][^;]*);")
RUST_QUALIFIED_PATH = re.compile(r"(?<![\w:])\w+(?:::\w+)+")
RUST_DEFINITION = re.compile(r"\b(?:const|enum|fn|static|struct|trait|type|union)\s+(?=(\w+))")


@dataclass
class RustModule:
    file: Path
    defined_names: set[str]
    qualified_paths: list[RustPath]
    aliases: dict[str, RustPath] = field(default_factory=dict)
    glob_imports: list[RustPath] = field(default_factory=list)


def find_item_end(source: str, start: int) -> int:
    """Return the offset after the item, field or statement that begins at `start`."""
    is_field = re.match(r"\s*(?:pub\s+)?\w+\s*(?::(?!:)|,)", source[start:])
    terminators = ";}," if is_field else ";}"
    depth = 0
    for offset in range(start, len(source)):
        character = source[offset]
        depth += (character in "([{") - (character in ")]}")
        if depth < 0:
            return offset
        if depth == 0 and character in terminators:
            return offset + 1
    return len(source)


def read_rust_source(file: Path) -> str:
    """Return the code of `file` without comments, literals, visibilities and test items."""
    source = RUST_COMMENT_OR_LITERAL.sub(" ", file.read_text("utf-8"))
    source = RUST_VISIBILITY.sub("pub ", source)
    while attribute := RUST_TEST_ATTRIBUTE.search(source):
        source = source[: attribute.start()] + source[find_item_end(source, attribute.end()) :]
    # An inline module is treated as part of its file, so its `super` is the file's `self`.
    while inline_module := re.search(r"\bmod\s+\w+\s*(?=\{)", source):
        end = find_item_end(source, inline_module.end())
        body = re.sub(r"(?<!::)\bsuper::", "self::", source[inline_module.end() : end])
        source = source[: inline_module.start()] + body + source[end:]
    return source


def expand_use_tree(use_tree: str) -> Iterator[tuple[str, RustPath]]:
    """Yield the local name and the full path of each import in a tree such as `a::{b, c as d}`."""
    prefixes: list[RustPath] = [()]
    for text, delimiter in re.findall(r"([^{},]*)([{},])", use_tree + ","):
        path_text, *alias = re.split(r"\s+as\s+", text)
        segments = tuple(re.findall(r"\w+|\*", path_text))
        path = prefixes[-1] + (() if segments == ("self",) else segments)
        if delimiter == "{":
            prefixes.append(path)
        elif segments:
            yield (alias[0].strip() if alias else path[-1]), path
        if delimiter == "}":
            prefixes.pop()


class RustCrate:
    """The modules that `lib.rs` declares, directly or not, keyed by their path in the crate."""

    def __init__(self, source_directory: Path) -> None:
        self.source_directory = source_directory
        self.modules: dict[RustPath, RustModule] = {}
        self.load_module((), Path("lib.rs"))

    def load_module(self, module_path: RustPath, file: Path) -> None:
        source = read_rust_source(self.source_directory / file)
        inline_paths = RUST_QUALIFIED_PATH.findall(RUST_USE.sub("", source))
        module = RustModule(
            file=file,
            defined_names=set(RUST_DEFINITION.findall(source)),
            qualified_paths=[tuple(path.split("::")) for path in inline_paths],
        )
        self.modules[module_path] = module
        for use_tree in RUST_USE.findall(source):
            for name, path in expand_use_tree(use_tree):
                module.qualified_paths.append(path)
                if name == "*":
                    module.glob_imports.append(path[:-1])
                else:
                    module.aliases[name] = path
        for child_name in re.findall(r"\bmod\s+(\w+)\s*;", source):
            child_file = Path(*module_path, f"{child_name}.rs")
            if not (self.source_directory / child_file).exists():
                child_file = Path(*module_path, child_name, "mod.rs")
            self.load_module((*module_path, child_name), child_file)

    def resolve_path(
        self,
        scope: RustPath,
        path: RustPath,
        visited: frozenset[tuple[RustPath, RustPath]] = frozenset(),
    ) -> RustPath | None:
        """Return the module that defines `path` as seen from `scope`, following re-exports.

        Return None for an item of another crate.
        """
        if not path or (scope, path) in visited:
            return None if path else scope
        visited |= {(scope, path)}
        name = path[0]
        remainder = path[1:]
        module = self.modules[scope]
        named_scope = {"crate": (), "self": scope, "super": scope[:-1]}.get(name, (*scope, name))
        alias = module.aliases.get(name)
        # A function can have the name of its module: `mod merge; pub use merge::merge;`.
        if named_scope in self.modules and (remainder or not alias):
            return self.resolve_path(named_scope, remainder, visited)
        # `use name;` exports a macro of this module.
        if name == "*" or name in module.defined_names or alias == (name,):
            return scope
        if alias:
            return self.resolve_path(scope, alias + remainder, visited)
        for glob_path in module.glob_imports:
            if (scope, glob_path) not in visited:
                glob_scope = self.resolve_path(scope, glob_path, visited)
                if glob_scope is not None and (
                    owner := self.resolve_path(glob_scope, path, visited)
                ):
                    return owner
        return None

    def build_graph(self) -> ImportGraph:
        graph: ImportGraph = {}
        for module_path, module in self.modules.items():
            owners = {self.resolve_path(module_path, path) for path in module.qualified_paths}
            imported = [self.modules[owner] for owner in owners if owner is not None]
            # A file that only declares and re-exports is not a dependency: its items' files are.
            files = {dependency.file for dependency in imported if dependency.defined_names}
            graph[module.file] = files - {module.file}
        return graph


def list_python_imports(source: str, package_name: str) -> Iterator[str]:
    """Yield the absolute dotted name of each module or attribute that `source` imports."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module_name = resolve_name("." * node.level + (node.module or ""), package_name)
            yield from (f"{module_name}.{alias.name}" for alias in node.names)


def build_python_graph(package_directory: Path) -> ImportGraph:
    module_files = {}
    for path in [*package_directory.rglob("*.pyi"), *package_directory.rglob("*.py")]:
        file = path.relative_to(package_directory)
        name = ".".join([package_directory.name, *file.with_suffix("").parts])
        module_files[name.removesuffix(".__init__")] = file
    graph: ImportGraph = {}
    for file in module_files.values():
        package_name = ".".join([package_directory.name, *file.parent.parts])
        source = (package_directory / file).read_text("utf-8")
        imported_files = {
            module_files.get(name) or module_files.get(name.rpartition(".")[0])
            for name in list_python_imports(source, package_name)
        }
        graph[file] = {imported for imported in imported_files if imported and imported != file}
    return graph


def get_top_level_name(file: Path) -> str:
    return Path(file.parts[0]).stem


def find_cycles(graph: ImportGraph) -> Iterator[str]:
    """Yield cycles until the graph has none, removing one import of each."""
    remaining = {file: sorted(graph[file]) for file in sorted(graph)}
    while True:
        try:
            TopologicalSorter(remaining).prepare()
        except CycleError as error:
            cycle = error.args[1][::-1]
            remaining[cycle[0]].remove(cycle[1])
            yield "import cycle: " + " -> ".join(file.as_posix() for file in cycle)
        else:
            return


def find_layer_violations(graph: ImportGraph, layers: list[str]) -> Iterator[str]:
    layer_indices = {name: index for index, layer in enumerate(layers) for name in layer.split()}
    for name in sorted(set(map(get_top_level_name, graph)) - set(layer_indices)):
        yield f"{name} is in no layer: add it to {Path(__file__).name}"
    top_level_graph: ImportGraph = {}
    for file in sorted(graph):
        importer = get_top_level_name(file)
        for imported_file in sorted(graph[file]):
            imported = get_top_level_name(imported_file)
            if layer_indices.get(imported, -1) > layer_indices.get(importer, len(layers)):
                yield f"{file.as_posix()} imports {imported_file.as_posix()} from a later layer"
            elif imported != importer:
                top_level_graph.setdefault(Path(importer), set()).add(Path(imported))
    yield from (f"top-level {cycle}" for cycle in find_cycles(top_level_graph))


def find_violations(graph: ImportGraph, layers: list[str]) -> list[str]:
    return [*find_cycles(graph), *find_layer_violations(graph, layers)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", nargs="?", type=Path, default=Path(__file__).parents[1])
    root = parser.parse_args().root
    rust_graph = RustCrate(root / "src").build_graph()
    python_graph = build_python_graph(root / "python" / "rustforest")
    messages = [f"Rust: {text}" for text in find_violations(rust_graph, RUST_LAYERS)]
    messages += [f"Python: {text}" for text in find_violations(python_graph, PYTHON_LAYERS)]
    if messages:
        sys.exit("\n".join(messages))


if __name__ == "__main__":
    main()
