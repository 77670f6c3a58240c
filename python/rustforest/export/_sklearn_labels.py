"""The node labels of `export_graphviz` and `plot_tree`, in the notation of scikit-learn's."""

import html
import math
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from .. import _sklearn_compat as compat
from .._types import Floats, NodeLabel
from ._node_labels import MAX_LABEL_CATEGORIES, wrap_text
from ._split_labels import SplitFormatter

# scikit-learn prints a node's values as a NumPy array of byte strings, such as [b'1' b'20'], and
# then removes the quotes. Its line breaks and omissions are therefore those of NumPy's defaults.
_NUMPY_LINE_WIDTH = 75
_NUMPY_QUOTE_WIDTH = len("b''")
_NUMPY_MAX_ITEMS = 1000
_NUMPY_EDGE_ITEMS = 3
_ELLIPSIS = "..."


class Markup(NamedTuple):
    """The notation of node labels in one output format."""

    #: Escapes a user's text, except for the quotation marks that scikit-learn's functions escape.
    escape: Callable[[str], str] = str
    quotation_mark: str = '"'
    label_format: str = "{}"
    subscript_format: str = "[{}]"
    less_or_equal: str = "<="
    number_sign: str = "#"
    line_break: str = "\n"

    def format_text(self, text: Any) -> str:
        return self.escape(str(text)).replace('"', self.quotation_mark)


def _escape_quoted_label(text: str) -> str:
    return re.sub(r"&(?=#?\w+;)", "&amp;", text.replace("\\", "\\\\"))


def _escape_html_label(text: str) -> str:
    # Graphviz substitutes sequences such as \N in HTML labels too.
    return html.escape(text).replace("\\", "\\\\")


PLAIN_MARKUP = Markup()
QUOTED_MARKUP = Markup(
    _escape_quoted_label, quotation_mark='\\"', label_format='"{}"', line_break="\\n"
)
HTML_MARKUP = Markup(
    _escape_html_label,
    label_format="<{}>",
    subscript_format="<SUB>{}</SUB>",
    less_or_equal="&le;",
    number_sign="&#35;",
    line_break="<br/>",
)


class DisplayTree(SplitFormatter):
    """A rustforest tree, with its arrays in the layout of scikit-learn's `tree_`."""

    def __init__(self, tree: Any, max_depth: int | None) -> None:
        # Without a record of the features with missing values, the output is scikit-learn's.
        show_missing = tree._get_fitted().schema.features_with_missing is not None
        super().__init__(tree, max_depth=max_depth, show_missing=show_missing)
        arrays = compat.to_sklearn_tree(self.fitted.trees)
        #: Nodes by outputs by classes.
        self.values: Floats = arrays.value
        self.has_classes = bool(arrays.n_classes[0] > 1)
        #: What scikit-learn's layouts and colors read from an estimator.
        self.estimator = SimpleNamespace(
            criterion=tree.criterion,
            tree_=SimpleNamespace(
                children_left=np.array(self.yes_children),
                children_right=np.array(self.no_children),
                impurity=arrays.impurity,
                n_classes=arrays.n_classes,
                n_outputs=arrays.n_outputs,
                value=self.values,
            ),
        )

    def format_feature_names(
        self, feature_names: Any, default_format: str, format_name: Callable[[Any], str] = str
    ) -> dict[int, str]:
        """Return the name of each feature of a split. `default_format` takes its index."""
        features = {feature for feature in self.features if feature >= 0}
        if feature_names is None:
            return {feature: default_format.format(feature) for feature in features}
        if isinstance(feature_names, str):
            raise TypeError(f"feature_names must be a list of names, got {feature_names!r}.")
        names = list(feature_names)
        if len(names) != (feature_count := self.fitted.schema.feature_count):
            raise ValueError(
                f"feature_names must contain {feature_count} elements, got {len(names)}."
            )
        return {feature: format_name(names[feature]) for feature in features}


@dataclass(frozen=True, kw_only=True)
class LabelOptions:
    """The arguments of `plot_tree` that determine the labels."""

    feature_names: Any
    class_names: Any
    label: NodeLabel
    impurity: bool
    node_ids: bool
    proportion: bool
    precision: int


def format_labels(tree: DisplayTree, options: LabelOptions, markup: Markup) -> dict[int, str]:
    """Return the label of each displayed node."""
    node_ids = [node.node_id for node in tree.iter_nodes()]
    # Each line of a label is a caption, and a text that is None if the node lacks that line.
    columns: list[tuple[str, Iterable[str | None]]] = []
    if options.node_ids:
        columns.append(("node ", [f"{markup.number_sign}{node_id}" for node_id in node_ids]))
    columns.append(("", _format_tests(tree, node_ids, options, markup)))
    if options.impurity:
        impurities = tree.nodes.impurity[node_ids].round(options.precision)
        columns.append((f"{tree.estimator.criterion} = ", map(str, impurities.tolist())))
    row_counts = tree.nodes.row_count[node_ids]
    if options.proportion:
        percentages = (100.0 * row_counts / row_counts[0]).round(1)
        columns.append(("samples = ", map("{}%".format, percentages.tolist())))
    else:
        columns.append(("samples = ", map(str, row_counts.tolist())))
    values = tree.values[node_ids]
    if tree.has_classes and not options.proportion:
        values *= tree.nodes.weight[node_ids, None, None]
    columns.append(("value = ", _format_values(values, tree.has_classes, options, markup)))
    has_class_names = options.class_names is not None and options.class_names is not False
    if has_class_names and tree.has_classes and values.shape[1] == 1:
        names = _format_class_names(options.class_names, values.shape[2], markup)
        columns.append(("class = ", [names[index] for index in values[:, 0].argmax(axis=1)]))

    captions = [caption for caption, _ in columns]
    no_captions = [""] * len(columns)
    labels = {}
    for node_id, *texts in zip(node_ids, *(texts for _, texts in columns), strict=True):
        has_captions = options.label == "all" or (options.label == "root" and node_id == 0)
        pairs = zip(captions if has_captions else no_captions, texts, strict=True)
        lines = [caption + text for caption, text in pairs if text is not None]
        labels[node_id] = markup.label_format.format(markup.line_break.join(lines))
    return labels


def _format_tests(
    tree: DisplayTree, node_ids: list[int], options: LabelOptions, markup: Markup
) -> Iterable[str | None]:
    """Yield each node's test, with the direction of missing values, or None for a leaf."""
    default_format = f"x{markup.subscript_format}"
    names = tree.format_feature_names(options.feature_names, default_format, markup.format_text)
    thresholds = tree.compute_numeric_thresholds()[node_ids].round(options.precision)
    for node_id, threshold in zip(node_ids, thresholds.tolist(), strict=True):
        if tree.yes_children[node_id] < 0:
            yield None
            continue
        if math.isnan(threshold):
            predicate = tree.format_predicates(node_id, MAX_LABEL_CATEGORIES).yes
            text = markup.line_break.join(map(markup.format_text, wrap_text(predicate)))
            if predicate.startswith("<="):
                text = text.replace(markup.escape("<="), markup.less_or_equal, 1)
        else:
            text = f"{markup.less_or_equal} {threshold}"
        if tree.missing_suffixes[node_id].yes:
            text += f"{markup.line_break}or missing"
        elif tree.missing_suffixes[node_id].no:
            text += f"{markup.line_break}and not missing"
        yield f"{names[tree.features[node_id]]} {text}"


def _format_class_names(class_names: Any, class_count: int, markup: Markup) -> list[str]:
    if isinstance(class_names, bool | np.bool_):
        return [f"y{markup.subscript_format.format(index)}" for index in range(class_count)]
    if len(class_names) < class_count:
        raise ValueError(
            f"class_names must contain {class_count} elements, got {len(class_names)}."
        )
    return [markup.format_text(name) for name in np.asarray(class_names)]


def _format_values(
    values: Floats, has_classes: bool, options: LabelOptions, markup: Markup
) -> Iterable[str]:
    """Yield each node's values, which have the axes outputs and classes."""
    rounded_values = values.round(options.precision).tolist()
    if values[0].size == 1:
        yield from (str(value) for ((value,),) in rounded_values)
        return
    are_counts = (values % 1 == 0).all(axis=(1, 2)) & (has_classes and not options.proportion)
    is_abbreviated = values[0].size > _NUMPY_MAX_ITEMS
    for outputs, has_counts in zip(rounded_values, are_counts.tolist(), strict=True):
        format_number = "{:.0f}".format if has_counts else str
        rows = []
        for output in outputs:
            cells = list(map(format_number, output))
            if is_abbreviated:
                cells = _abbreviate_items(cells)
            rows.append(_format_row(cells, len(outputs) > 1, markup.line_break))
        if len(rows) == 1:
            yield rows[0]
        else:
            yield f"[{markup.line_break.join(_abbreviate_items(rows) if is_abbreviated else rows)}]"


def _abbreviate_items(items: list[str]) -> list[str]:
    if len(items) <= 2 * _NUMPY_EDGE_ITEMS:
        return items
    return [*items[:_NUMPY_EDGE_ITEMS], _ELLIPSIS, *items[-_NUMPY_EDGE_ITEMS:]]


def _format_row(cells: list[str], is_nested: bool, line_break: str) -> str:
    """Return `cells` in brackets. Only two numbers on the same line have a comma between them."""
    bracket_width = 4 if is_nested else 2
    # Each cell counts with the space before it, which the first of a line lacks.
    available_width = _NUMPY_LINE_WIDTH - bracket_width + 1
    lines: list[list[str]] = [[]]
    width = 0
    for cell in cells:
        cell_width = 1 + len(cell) + (cell != _ELLIPSIS) * _NUMPY_QUOTE_WIDTH
        width += cell_width
        if width > available_width:
            lines.append([])
            width = cell_width
        lines[-1].append(cell)
    text = (line_break + " " * is_nested).join(map(", ".join, lines))
    return f"[{text}]".replace(f", {_ELLIPSIS}", f" {_ELLIPSIS}").replace(
        f"{_ELLIPSIS},", _ELLIPSIS
    )
