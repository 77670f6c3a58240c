"""A tree whose leaf values are what it adds to its model's output."""

from dataclasses import replace

import numpy as np

from .._fitted import FittedEnsemble
from .._nodes import TreeArrays
from .._types import Floats


def get_additive_tree(fitted: FittedEnsemble, tree_index: int) -> TreeArrays:
    """Return one tree of `fitted`. With hard voting, its leaf values are one-hot votes."""
    tree = TreeArrays.from_model(fitted.trees, tree_index)
    if fitted.aggregation == "vote":
        return replace(tree, value=_compute_votes(tree.value, fitted.class_counts or []))
    return tree


def _compute_votes(probabilities: Floats, class_counts: list[int]) -> Floats:
    """Return a 1 for each node's most probable class in each output, and 0 for the others."""
    votes = np.zeros_like(probabilities)
    start = 0
    for class_count in class_counts:
        voted_classes = start + probabilities[:, start : start + class_count].argmax(axis=1)
        votes[np.arange(len(votes)), voted_classes] = 1.0
        start += class_count
    return votes
