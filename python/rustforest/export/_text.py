"""A tree as indented decision rules, and as a Graphviz graph."""

from .._tree import DecisionTree
from ._node_labels import NodeFormatter

# In a quoted label, Graphviz interprets backslashes and HTML entities.
_DOT_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})


def to_text(
    tree: DecisionTree,
    *,
    max_depth: int | None = None,
    precision: int = 4,
    show_missing: bool = True,
) -> str:
    """Format a tree's decision rules, with the names of its features, categories and classes.

    Parameters
    ----------
    tree : DecisionTreeClassifier or DecisionTreeRegressor
        A fitted tree, such as one of a forest's `estimators_`.
    max_depth : int, default=None
        The maximum depth to show. None shows the whole tree.
    precision : int, default=4
        The significant digits of predictions. Thresholds keep as many digits as they need.
    show_missing : bool, default=True
        Whether to show which child receives missing values, for features that had any at `fit`.

    Returns
    -------
    str

    Examples
    --------
    >>> from rustforest import DecisionTreeRegressor
    >>> print(to_text(DecisionTreeRegressor().fit([[1], [2], [3]], [5, 5, 8])), end="")
    |-- x0 <= 2.5
    |   `-- value = 5 (2 rows)
    `-- x0 > 2.5
        `-- value = 8 (1 row)
    """
    formatter = NodeFormatter(
        tree, max_depth=max_depth, precision=precision, show_missing=show_missing
    )
    lines = []
    indent = ""
    # The indent and the condition of each second child, until its sibling's subtree is complete.
    pending_branches: list[tuple[str, str]] = []
    for node in formatter.iter_nodes():
        if node.is_right:
            indent, condition = pending_branches.pop()
            lines.append(f"{indent}`-- {condition}")
            indent += "    "
        if node.is_expanded:
            conditions = formatter.format_conditions(node.node_id)
            lines.append(f"{indent}|-- {conditions.yes}")
            pending_branches.append((indent, conditions.no))
            indent += "|   "
        else:
            connector = "" if node.parent is None else "`-- "
            predictions = "; ".join(formatter.format_predictions(node.node_id))
            counts = ", ".join(formatter.format_counts(node))
            lines.append(f"{indent}{connector}{predictions} ({counts})")
    return "\n".join(lines) + "\n"


def to_graphviz(
    tree: DecisionTree,
    *,
    max_depth: int | None = None,
    precision: int = 4,
    show_missing: bool = True,
) -> str:
    """Format a tree in Graphviz's DOT language, for `dot` or `graphviz.Source` to draw.

    The parameters are those of `to_text`.

    Returns
    -------
    str
    """
    formatter = NodeFormatter(
        tree, max_depth=max_depth, precision=precision, show_missing=show_missing
    )
    lines = [
        "digraph Tree {",
        "  ordering=out",
        '  node [shape=box, style="filled,rounded", color="#555555", fontname=Helvetica]',
        '  edge [color="#555555", fontname=Helvetica, fontsize=11]',
    ]
    for node in formatter.iter_nodes():
        label_lines = formatter.format_node_label(node)
        label = "\\n".join(line.translate(_DOT_ESCAPES) for line in label_lines)
        color = formatter.compute_color(node.node_id)
        lines.append(f'  {node.node_id} [label="{label}", fillcolor="{color}"]')
        if node.parent is not None:
            edge_label = formatter.format_edge_label(node.parent, node.is_right)
            lines.append(f'  {node.parent} -> {node.node_id} [label=" {edge_label}"]')
    return "\n".join([*lines, "}\n"])
