"""`export_text`, `export_graphviz` and `plot_tree`, which extend scikit-learn's to every split."""

from __future__ import annotations

import re
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import sklearn.tree

from .. import _sklearn_compat as compat
from .._base import TreeModel
from .._optional import import_optional
from .._params import UNLIMITED
from .._types import ArrayLike, EstimatorLike, IntLike, NodeLabel, SupportsWrite
from ._sklearn_labels import (
    HTML_MARKUP,
    PLAIN_MARKUP,
    QUOTED_MARKUP,
    DisplayTree,
    LabelOptions,
    Markup,
    format_labels,
)
from ._sklearn_text import format_rules

if TYPE_CHECKING:
    from os import PathLike

    from matplotlib.axes import Axes
    from matplotlib.text import Annotation

_ROOT_EDGE = re.compile(r"^(0 -> \d+) (\[labeldistance=.*\]) ;$", re.MULTILINE)
_LABEL_OPTION_NAMES = [field.name for field in fields(LabelOptions)]


class _LabeledTree(NamedTuple):
    estimator: Any
    labels: dict[int, str]
    #: The arguments that determine the layout and the colors.
    options: dict[str, Any]


def export_text(
    decision_tree: EstimatorLike,
    *,
    feature_names: ArrayLike | None = None,
    class_names: ArrayLike | None = None,
    max_depth: IntLike | None = 10,
    spacing: IntLike = 3,
    decimals: IntLike = 2,
    show_weights: bool = False,
) -> str:
    """Format a tree's decision rules in the layout of `sklearn.tree.export_text`.

    Parameters
    ----------
    decision_tree : estimator
        A fitted tree of rustforest or scikit-learn.
    feature_names : array-like of str, default=None
        A name for each feature. None gives `feature_0`, `feature_1` and so on.
    class_names : array-like of str, default=None
        A name for each entry of `classes_`. None shows the labels themselves.
    max_depth : int or None, default=10
        The depth of the last split to show. None shows the whole tree.
    spacing : int, default=3
        The indentation of each level.
    decimals : int, default=2
        The decimal digits of numeric thresholds, values and weights.
    show_weights : bool, default=False
        Whether a classifier's leaves show the weight of each class.

    Returns
    -------
    str

    Examples
    --------
    >>> from rustforest import DecisionTreeRegressor
    >>> tree = DecisionTreeRegressor().fit([["red"], ["blue"], ["green"]], [1, 5, 5])
    >>> print(export_text(tree, feature_names=["color"]), end="")
    |--- color in {red}
    |   |--- value: [1.00]
    |--- color not in {red}
    |   |--- value: [5.00]
    """
    options: dict[str, Any] = {
        "class_names": class_names,
        "max_depth": UNLIMITED if max_depth is None else max_depth,
        "spacing": spacing,
        "decimals": decimals,
        "show_weights": show_weights,
    }
    if not isinstance(decision_tree, TreeModel):
        return str(sklearn.tree.export_text(decision_tree, feature_names=feature_names, **options))
    compat.validate_arguments(sklearn.tree.export_text, options)
    return format_rules(decision_tree, feature_names=feature_names, **options)


def export_graphviz(
    decision_tree: EstimatorLike,
    out_file: str | PathLike[str] | SupportsWrite | None = None,
    *,
    max_depth: IntLike | None = None,
    feature_names: ArrayLike | None = None,
    class_names: ArrayLike | bool | None = None,
    label: NodeLabel = "all",
    filled: bool = False,
    leaves_parallel: bool = False,
    impurity: bool = True,
    node_ids: bool = False,
    proportion: bool = False,
    rotate: bool = False,
    rounded: bool = False,
    special_characters: bool = False,
    precision: IntLike = 3,
    fontname: str = "helvetica",
    fill_colors: ArrayLike | None = None,
) -> str | Any:
    """Format a tree in the DOT language, in the layout of `sklearn.tree.export_graphviz`.

    Parameters
    ----------
    decision_tree : estimator
        A fitted tree of rustforest or scikit-learn.
    out_file : str, path-like, text file object or None, default=None
        The destination. None returns the text.
    max_depth, feature_names, class_names, label, filled, impurity, node_ids, proportion
        As in `plot_tree`.
    rounded, precision, fill_colors
        As in `plot_tree`.
    leaves_parallel : bool, default=False
        Whether all leaves are in the last row.
    rotate : bool, default=False
        Whether the root is at the left instead of the top.
    special_characters : bool, default=False
        Whether labels use subscripts and the sign ≤. Names are never read as HTML.
    fontname : str, default="helvetica"
        The font of all labels.

    Returns
    -------
    str or None
        The graph, if `out_file` is None.
    """
    arguments = _collect_arguments(locals())
    markup = HTML_MARKUP if special_characters else QUOTED_MARKUP
    arguments |= {
        "leaves_parallel": leaves_parallel,
        "rotate": rotate,
        "special_characters": special_characters,
        "fontname": QUOTED_MARKUP.format_text(fontname) if isinstance(fontname, str) else fontname,
    }
    if isinstance(decision_tree, TreeModel):
        labeled = _label_tree(sklearn.tree.export_graphviz, decision_tree, arguments, markup)
        graph = compat.format_labeled_graph(labeled.estimator, labeled.labels, **labeled.options)
        graph = _order_root_labels(graph)
    else:
        graph = sklearn.tree.export_graphviz(decision_tree, **_escape_names(arguments, markup))
    if out_file is None:
        return graph
    if isinstance(out_file, SupportsWrite):
        out_file.write(graph)
    else:
        Path(out_file).write_text(graph, encoding="utf-8")
    return None


def plot_tree(
    decision_tree: EstimatorLike,
    *,
    max_depth: IntLike | None = None,
    feature_names: ArrayLike | None = None,
    class_names: ArrayLike | bool | None = None,
    label: NodeLabel = "all",
    filled: bool = False,
    impurity: bool = True,
    node_ids: bool = False,
    proportion: bool = False,
    rounded: bool = False,
    precision: IntLike = 3,
    ax: Axes | None = None,
    fontsize: IntLike | None = None,
    fill_colors: ArrayLike | None = None,
) -> list[Annotation]:
    """Plot a tree in the layout of `sklearn.tree.plot_tree`. It needs the `plot` extra.

    Parameters
    ----------
    decision_tree : estimator
        A fitted tree of rustforest or scikit-learn.
    max_depth : int or None, default=None
        The maximum depth to show. None shows the whole tree.
    feature_names : array-like of str, default=None
        A name for each feature, shown as plain text. None gives `x[0]`, `x[1]` and so on.
    class_names : array-like of str or True, default=None
        A name for each entry of `classes_`. True gives `y[0]`, `y[1]` and so on.
    label : {"all", "root", "none"}, default="all"
        The nodes whose numbers have captions, such as `samples =`.
    filled : bool, default=False
        Whether a node's color encodes its prediction.
    impurity : bool, default=True
        Whether each node shows its impurity.
    node_ids : bool, default=False
        Whether each node shows its index, as in `apply`.
    proportion : bool, default=False
        Whether row counts and class weights are shown as fractions.
    rounded : bool, default=False
        Whether nodes have rounded corners.
    precision : int, default=3
        The decimal digits of numeric thresholds, impurities and values.
    ax : matplotlib Axes, default=None
        The axes to clear and draw on. None is the current axes.
    fontsize : int, default=None
        The size of the text. None fits it to the axes.
    fill_colors : array-like of colors, default=None
        A color for each class, under `filled`. It needs scikit-learn 1.10.

    Returns
    -------
    list of matplotlib Annotation
    """
    arguments = _collect_arguments(locals()) | {"fontsize": fontsize}
    matplotlib = import_optional("matplotlib", "plot")
    annotations: list[Annotation]
    # A text reads these settings when it is created.
    with matplotlib.rc_context({"text.parse_math": False, "text.usetex": False}):
        if isinstance(decision_tree, TreeModel):
            labeled = _label_tree(sklearn.tree.plot_tree, decision_tree, arguments, PLAIN_MARKUP)
            annotations = compat.plot_labeled_tree(
                labeled.estimator, labeled.labels, ax, **labeled.options
            )
        else:
            annotations = sklearn.tree.plot_tree(decision_tree, ax=ax, **arguments)
    return annotations


def _collect_arguments(parameters: dict[str, Any]) -> dict[str, Any]:
    """Return the options that scikit-learn's `export_graphviz` and `plot_tree` both take."""
    names = [*_LABEL_OPTION_NAMES, "max_depth", "filled", "rounded"]
    # scikit-learn 1.9 does not have this parameter.
    if parameters["fill_colors"] is not None:
        names.append("fill_colors")
    return {name: parameters[name] for name in names}


def _label_tree(
    sklearn_function: Any, tree: Any, arguments: dict[str, Any], markup: Markup
) -> _LabeledTree:
    """Validate `arguments` as `sklearn_function` does, and apply those that determine labels."""
    options = dict(arguments)
    label_options = LabelOptions(**{name: options.pop(name) for name in _LABEL_OPTION_NAMES})
    # Any iterable of feature names is accepted.
    compat.validate_arguments(sklearn_function, arguments | {"feature_names": None})
    display_tree = DisplayTree(tree, options["max_depth"])
    labels = format_labels(display_tree, label_options, markup)
    return _LabeledTree(display_tree.estimator, labels, options)


def _escape_names(arguments: dict[str, Any], markup: Markup) -> dict[str, Any]:
    """Escape the strings in the array-likes of names. scikit-learn validates any other value."""
    escaped = dict(arguments)
    for key in ("feature_names", "class_names"):
        names = arguments[key]
        if hasattr(names, "__len__") and not isinstance(names, str):
            escaped[key] = [
                markup.escape(name) if isinstance(name, str) else name for name in names
            ]
    return escaped


def _order_root_labels(graph: str) -> str:
    """Label the root's first edge "True". scikit-learn labels the edge to node 1 instead."""
    edges = _ROOT_EDGE.findall(graph)
    attributes = iter(sorted((edge[1] for edge in edges), key=lambda text: "False" in text))
    return _ROOT_EDGE.sub(lambda match: f"{match[1]} {next(attributes)} ;", graph)
