"""Sphinx configuration. `make docs` applies it to the output of `prepare_sources.py`."""

import re
from pathlib import Path

from docutils import nodes
from sphinx.addnodes import pending_xref
from sphinx.application import Sphinx
from sphinx.environment import BuildEnvironment

import rustforest

project = "rustforest"
release = rustforest.__version__
extensions = [
    "myst_parser",
    "numpydoc",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx_copybutton",
]

# autosummary resolves a relative path against the source directory, not against this one.
templates_path = [str(Path(__file__).parent / "templates")]
default_role = "literal"
# Smart quotes would change string values, such as "auto", in descriptions.
smartquotes = False
myst_heading_anchors = 4
# The docstrings give the types.
autodoc_typehints = "none"
numpydoc_show_class_members = False
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = f"{project} {release}"
html_static_path = ["static"]
html_css_files = ["site.css"]
html_copy_source = False
html_show_copyright = False
copybutton_exclude = ".linenos, .gp, .go"


def resolve_sklearn_reference(
    app: Sphinx, environment: BuildEnvironment, node: pending_xref, content: nodes.Element
) -> nodes.Element | None:
    """Render as plain text the labels and glossary terms of docstrings inherited from scikit-learn.

    Linking them with intersphinx would make the build depend on the network.
    """
    is_api_page = node.get("refdoc", "").startswith("api")
    return content if is_api_page and node["reftype"] in ("ref", "term") else None


def escape_attribute_names(
    app: Sphinx, kind: str, name: str, documented: object, options: object, lines: list[str]
) -> None:
    """Escape the underscore in a type such as `shape (n_iter_,)`, which would start a hyperlink."""
    for index, line in enumerate(lines):
        if "shape (" in line and "`" not in line:
            lines[index] = re.sub(r"(?<=\w)_\b", r"\\_", line)


def setup(app: Sphinx) -> None:
    app.connect("autodoc-process-docstring", escape_attribute_names)
    app.connect("missing-reference", resolve_sklearn_reference)
