"""The decision rules of `export_text`, in the layout of scikit-learn's."""

import math
import re
from typing import Any

import numpy as np

from ._sklearn_labels import DisplayTree


def format_rules(
    estimator: Any,
    *,
    feature_names: Any,
    class_names: Any,
    max_depth: int,
    spacing: int,
    decimals: int,
    show_weights: bool,
) -> str:
    """Return the result of `export_text` for a rustforest tree, given valid arguments."""
    # The children of the last split are shown too.
    tree = DisplayTree(estimator, max_depth + 1)
    names = tree.format_feature_names(feature_names, "feature_{}")
    thresholds = tree.compute_numeric_thresholds().tolist()
    nodes = list(tree.iter_nodes())
    terminal_nodes = [node.node_id for node in nodes if not node.is_expanded]
    predictions = _format_predictions(tree, terminal_nodes, class_names, decimals, show_weights)
    terminal_texts = dict(zip(terminal_nodes, predictions, strict=True))
    terminal_texts |= _format_hidden_subtrees(tree, terminal_nodes)

    indent = "|" + " " * spacing
    bullet = "|" + "-" * spacing
    lines = []
    # The line of each second child, until its sibling's subtree is complete.
    pending_lines: list[str] = []
    for node in nodes:
        node_id = node.node_id
        if node.is_right:
            lines.append(pending_lines.pop())
        prefix = indent * node.depth + bullet
        if not node.is_expanded:
            lines.append(f"{prefix} {terminal_texts[node_id]}\n")
            continue
        if math.isnan(thresholds[node_id]):
            yes_predicate, no_predicate = tree.format_predicates(node_id, None)
            # scikit-learn aligns the operands of "<=" and ">".
            no_predicate = re.sub("^> ", ">  ", no_predicate)
        else:
            threshold = f"{thresholds[node_id]:.{decimals}f}"
            yes_predicate = f"<= {threshold}"
            no_predicate = f">  {threshold}"
        name = names[tree.features[node_id]]
        suffixes = tree.missing_suffixes[node_id]
        lines.append(f"{prefix} {name} {yes_predicate}{suffixes.yes}\n")
        pending_lines.append(f"{prefix} {name} {no_predicate}{suffixes.no}\n")
    return "".join(lines)


def _format_hidden_subtrees(tree: DisplayTree, node_ids: list[int]) -> dict[int, str]:
    """Return the text of each split among `node_ids`, which is the height of its subtree."""
    hidden_splits = [node_id for node_id in node_ids if tree.yes_children[node_id] >= 0]
    if not hidden_splits:
        return {}
    heights = tree.nodes.reduce_subtrees(lambda left, right: 1 + np.maximum(left, right))
    return {split: f"truncated branch of depth {heights[split]}" for split in hidden_splits}


def _format_predictions(
    tree: DisplayTree, node_ids: list[int], class_names: Any, decimals: int, show_weights: bool
) -> list[str]:
    """Return the prediction of each node. With several outputs, each shows its first value."""
    is_multioutput = tree.values.shape[1] > 1
    values = tree.values[node_ids, :, 0] if is_multioutput else tree.values[node_ids, 0]
    format_list = f"[{', '.join([f'{{:.{decimals}f}}'] * values.shape[1])}]".format
    if tree.fitted.classes is None:
        return [f"value: {format_list(*row)}" for row in values.tolist()]

    labels = tree.fitted.predicted_labels
    if class_names is not None:
        if len(class_names) != len(labels):
            raise ValueError(
                f"class_names must contain {len(labels)} elements, got {len(class_names)}."
            )
        labels = np.asarray(class_names)
    if is_multioutput or not tree.has_classes:
        labels = range(values.shape[1])
    class_texts = [f"class: {label!s}" for label in labels]
    texts = [class_texts[index] for index in values.argmax(axis=1).tolist()]
    if not show_weights:
        return texts
    weights = (values * tree.nodes.weight[node_ids, None]).tolist()
    return [
        f"weights: {format_list(*row)} {text}" for row, text in zip(weights, texts, strict=True)
    ]
