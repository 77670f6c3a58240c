"""The horizontal positions of the nodes in a tree plot."""

from collections import defaultdict
from typing import NamedTuple

from ._split_labels import DisplayNode


class HorizontalLayout(NamedTuple):
    x_centers: dict[int, float]
    total_width: float


def compute_horizontal_layout(
    nodes: list[DisplayNode], node_widths: dict[int, float]
) -> HorizontalLayout:
    """Position `nodes`, which are in preorder, so that sibling subtrees do not overlap."""
    children: dict[int | None, list[int]] = defaultdict(list)
    for node in nodes:
        children[node.parent].append(node.node_id)

    children_widths: dict[int, float] = {}
    subtree_widths: dict[int, float] = {}
    for node in reversed(nodes):
        node_id = node.node_id
        children_widths[node_id] = sum(subtree_widths[child] for child in children[node_id])
        subtree_widths[node_id] = max(node_widths[node_id], children_widths[node_id])

    subtree_starts = {0: 0.0}
    for node in nodes:
        if node.is_expanded:
            left, right = children[node.node_id]
            margin = (subtree_widths[node.node_id] - children_widths[node.node_id]) / 2
            subtree_starts[left] = subtree_starts[node.node_id] + margin
            subtree_starts[right] = subtree_starts[left] + subtree_widths[left]

    # A node is centered above its children, as far as the interval of its subtree allows.
    x_centers: dict[int, float] = {}
    for node in reversed(nodes):
        node_id = node.node_id
        half_width = node_widths[node_id] / 2
        min_center = subtree_starts[node_id] + half_width
        max_center = subtree_starts[node_id] + subtree_widths[node_id] - half_width
        center = min_center
        if node.is_expanded:
            left, right = children[node_id]
            center = (x_centers[left] + x_centers[right]) / 2
        x_centers[node_id] = min(max(center, min_center), max_center)
    return HorizontalLayout(x_centers, subtree_widths[0])
