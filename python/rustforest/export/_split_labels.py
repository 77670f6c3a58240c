"""The displayed order of a tree's nodes, and the tests of its splits as text."""

import math
import numbers
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import check_scalar

from .._input.column_type import CODE_VALUE_START
from .._nodes import TreeArrays
from .._tree import DecisionTree
from .._types import Array, Floats
from ._value_format import format_category, format_numeric_threshold, format_temporal_threshold

# Every number and date is far below the first code of a text value.
_MIN_CODE_THRESHOLD = CODE_VALUE_START * 2.0**-40


class DisplayNode(NamedTuple):
    """A node within `max_depth`."""

    node_id: int
    depth: int
    parent: int | None
    #: Whether it is displayed second, as the "no" branch of its parent's test.
    is_right: bool
    #: Whether its children are displayed too.
    is_expanded: bool


class BranchTexts(NamedTuple):
    """A text for each child of a split, in the displayed order."""

    yes: str
    no: str


# Indexed by 0 for a split without a mark, 1 for a mark on the first child, and 2 on the second.
_MISSING_SUFFIXES = (
    BranchTexts("", ""),
    BranchTexts(" or missing", ""),
    BranchTexts("", " or missing"),
)


def check_single_tree(tree: Any) -> DecisionTree:
    """Return `tree`, or raise `TypeError` if it is another kind of model."""
    if not isinstance(tree, DecisionTree):
        example = "get_tree(0)" if hasattr(tree, "get_tree") else "estimators_[0]"
        raise TypeError(
            f"tree must be a single rustforest tree, got a {type(tree).__name__}. Select one "
            f"from an ensemble, as in model.{example}, or convert a scikit-learn tree "
            "with rustforest.from_sklearn."
        )
    return tree


class SplitFormatter:
    """Traverses a fitted tree, and formats its splits.

    What is read once per node is stored in lists, whose items are faster to read than an array's.
    """

    def __init__(self, tree: Any, *, max_depth: int | None, show_missing: bool) -> None:
        self.fitted = check_single_tree(tree)._get_fitted()
        if max_depth is not None:
            check_scalar(max_depth, "max_depth", numbers.Integral, min_val=0)
        self._max_depth = max_depth
        self._schema = self.fitted.schema
        self._categories_by_feature: dict[int, list[Any]] = {}
        self.nodes = nodes = TreeArrays.from_model(self.fitted.trees)
        self.features: list[int] = nodes.feature.tolist()
        self._thresholds: list[float] = nodes.threshold.tolist()
        is_lossy = np.isin(nodes.feature, tree._float32_lossy_features)
        self._is_rounded: list[bool] = (nodes.compute_float32_safe_mask() & ~is_lossy).tolist()
        # The listed categories go in the opposite direction to missing values.
        is_mirrored = np.isnan(nodes.threshold) & nodes.missing_left
        #: The child for which a node's test is true, and the other child. Both are -1 for a leaf.
        self.yes_children: list[int] = (nodes.left + is_mirrored).tolist()
        self.no_children: list[int] = (nodes.right - is_mirrored).tolist()
        is_missing_second = is_mirrored | ~nodes.missing_left
        is_marked = self._compute_missing_mark_mask() & show_missing
        suffix_indices = is_marked * (1 + is_missing_second)
        #: For each split, the mark of the child that missing values follow, and "" for the other.
        self.missing_suffixes = [_MISSING_SUFFIXES[index] for index in suffix_indices.tolist()]

    def iter_nodes(self) -> Iterator[DisplayNode]:
        """Yield the nodes within `max_depth`, in preorder."""
        stack: list[tuple[int, int, int | None, bool]] = [(0, 0, None, False)]
        while stack:
            node_id, depth, parent, is_right = stack.pop()
            is_expanded = self.yes_children[node_id] >= 0 and depth != self._max_depth
            yield DisplayNode(node_id, depth, parent, is_right, is_expanded)
            if is_expanded:
                stack.append((self.no_children[node_id], depth + 1, node_id, True))
                stack.append((self.yes_children[node_id], depth + 1, node_id, False))

    def format_predicates(self, split: int, max_category_count: int | None) -> BranchTexts:
        """Return the test of `split` without the feature name, and its negation."""
        feature = self.features[split]
        threshold = self._thresholds[split]
        if (codes := self.nodes.categories.get(split)) is not None:
            categories = self._get_categories(feature)
            members = _format_set([categories[code] for code in codes], max_category_count)
            return BranchTexts(f"in {members}", f"not in {members}")
        if threshold == math.inf:
            return BranchTexts("is present", "is missing")
        text_values = self._schema.get_type(feature).text_values
        if text_values and threshold >= _MIN_CODE_THRESHOLD:
            texts_above = [text for text, value in text_values.items() if value > threshold]
            members = _format_set(texts_above, max_category_count)
            return BranchTexts(f"not in {members}", f"in {members}")
        text = self._format_threshold(feature, threshold, self._is_rounded[split])
        return BranchTexts(f"<= {text}", f"> {text}")

    def compute_numeric_thresholds(self) -> Floats:
        """Return each split's threshold, or NaN unless its test compares plain numbers."""
        thresholds = self.nodes.threshold
        is_plain = thresholds != math.inf
        for feature in self._schema.types.keys() & self.features:
            column_type = self._schema.get_type(feature)
            if column_type.kind not in ("numeric", "empty") or column_type.unit == "%":
                is_plain &= self.nodes.feature != feature
            elif column_type.text_values:
                is_plain &= (self.nodes.feature != feature) | (thresholds < _MIN_CODE_THRESHOLD)
        # The cast reverses the move from a midpoint such as 0.125 to a rounding boundary.
        with np.errstate(over="ignore"):
            thresholds = np.where(self._is_rounded, thresholds.astype(np.float32), thresholds)
        return np.where(is_plain, thresholds, np.nan)

    def _compute_missing_mark_mask(self) -> Array:
        """Return for each split whether the direction of its missing values is worth showing."""
        tests_missingness = self.nodes.threshold == math.inf
        # With missing="skip", a missing value has no single direction.
        is_marked: Array = ~(tests_missingness | self.fitted.trees.splits_missing_fractionally)
        if (features := self._schema.features_with_missing) is not None:
            is_marked &= np.isin(self.nodes.feature, list(features))
        return is_marked

    def _format_threshold(self, feature: int, threshold: float, is_rounded: bool) -> str:
        column_type = self._schema.get_type(feature)
        if column_type.categories:
            categories = self._get_categories(feature)
            code = min(max(math.floor(threshold), 0), len(categories) - 1)
            return format_category(categories[code])
        if column_type.kind in ("numeric", "ordinal", "empty") or abs(threshold) >= 2**63:
            unit = "%" if column_type.unit == "%" else ""
            return format_numeric_threshold(threshold, is_rounded) + unit
        return format_temporal_threshold(threshold, column_type.kind, is_rounded)

    def _get_categories(self, feature: int) -> list[Any]:
        if feature not in self._categories_by_feature:
            categories = self._schema.get_type(feature).format_categories()
            self._categories_by_feature[feature] = categories
        return self._categories_by_feature[feature]


def _format_set(values: list[Any], max_count: int | None) -> str:
    texts = [format_category(value) for value in values[:max_count]]
    if len(texts) < len(values):
        texts[-1] = f"{len(values) - len(texts) + 1:,} more"
    return f"{{{', '.join(texts)}}}"
