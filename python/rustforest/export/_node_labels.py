"""The labels and colors of a tree's nodes, shared by the text, Graphviz and Matplotlib output."""

import functools
import numbers
import textwrap
from typing import Any

import numpy as np
from sklearn.utils import check_scalar

from .._types import Array, Integers
from ._split_labels import BranchTexts, DisplayNode, SplitFormatter
from ._value_format import MAX_SIGNIFICANT_DIGITS, escape_unprintable, format_significant

# The Okabe-Ito palette, which is distinguishable with any kind of color vision.
PALETTE = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442")
# Up to this opacity of any palette color, black text stays readable.
_MAX_OPACITY = 0.55
# A split's value below this fraction of its children's is a rounding error, as in a boosted root.
_ZERO_TOLERANCE = 1e-9
# The limits of a node label in a plot.
_MAX_LINE_LENGTH = 28
_MAX_WRAPPED_LINES = 6
MAX_LABEL_CATEGORIES = 6
_MAX_LABEL_OUTPUTS = 4


class NodeFormatter(SplitFormatter):
    """Formats the split conditions, predictions and colors of a fitted tree."""

    def __init__(
        self, tree: Any, *, max_depth: int | None, precision: int, show_missing: bool
    ) -> None:
        super().__init__(tree, max_depth=max_depth, show_missing=show_missing)
        check_scalar(
            precision, "precision", numbers.Integral, min_val=1, max_val=MAX_SIGNIFICANT_DIGITS
        )
        self._precision = precision
        self._classes = self.fitted.classes
        self._row_counts: list[int] = self.nodes.row_count.tolist()
        self._min_value = float(self.nodes.value[:, 0].min())
        self._max_value = float(self.nodes.value[:, 0].max())
        self._feature_names = {
            feature: escape_unprintable(self._schema.get_name(feature))
            for feature in set(self.features)
            if feature >= 0
        }
        #: By the bytes of a node's values, which many leaves of a classifier share.
        self._class_predictions: dict[bytes, list[str]] = {}

    @functools.cached_property
    def _leaf_counts(self) -> Integers:
        return self.nodes.reduce_subtrees(np.add)

    def format_conditions(self, split: int) -> BranchTexts:
        """Return the condition that the rows of each child of `split` satisfy."""
        name = self._feature_names[self.features[split]]
        predicates = self.format_predicates(split, None)
        suffixes = self.missing_suffixes[split]
        return BranchTexts(
            f"{name} {predicates.yes}{suffixes.yes}", f"{name} {predicates.no}{suffixes.no}"
        )

    def format_edge_label(self, split: int, is_right: bool) -> str:
        """Return the outcome, for one child, of the test in the label of `split`."""
        suffixes = self.missing_suffixes[split]
        return f"no{suffixes.no}" if is_right else f"yes{suffixes.yes}"

    def format_predictions(self, node_id: int) -> list[str]:
        """Return a node's prediction for each output."""
        values = self.nodes.value[node_id]
        if self._classes is not None:
            key = values.tobytes()
            if key not in self._class_predictions:
                self._class_predictions[key] = self._format_classes(values.tolist(), self._classes)
            return self._class_predictions[key]
        if self.yes_children[node_id] >= 0:
            left = self.nodes.left[node_id]
            child_magnitudes = np.abs(self.nodes.value[left : left + 2]).max(axis=0)
            values = np.where(np.abs(values) < _ZERO_TOLERANCE * child_magnitudes, 0.0, values)
        texts = [format_significant(value, self._precision) for value in values.tolist()]
        return _add_captions("value", texts)

    def format_counts(self, node: DisplayNode) -> list[str]:
        """Return a node's training row count, and its leaf count if its subtree is hidden."""
        row_count = self._row_counts[node.node_id]
        counts = ["1 row" if row_count == 1 else f"{row_count:,} rows"]
        if not node.is_expanded and self.yes_children[node.node_id] >= 0:
            counts.append(f"{self._leaf_counts[node.node_id]:,} leaves below")
        return counts

    def format_node_label(self, node: DisplayNode) -> list[str]:
        """Return the lines of a node's label in a plot."""
        paragraphs = []
        if node.is_expanded:
            name = self._feature_names[self.features[node.node_id]]
            predicate = self.format_predicates(node.node_id, MAX_LABEL_CATEGORIES).yes
            paragraphs.append(f"{name} {predicate}?")
        predictions = self.format_predictions(node.node_id)
        if len(predictions) > _MAX_LABEL_OUTPUTS:
            shown_count = _MAX_LABEL_OUTPUTS - 1
            summary = f"{len(predictions) - shown_count:,} more outputs"
            predictions = [*predictions[:shown_count], summary]
        paragraphs += predictions
        paragraphs += self.format_counts(node)
        return [line for paragraph in paragraphs for line in wrap_text(paragraph)]

    def compute_color(self, node_id: int) -> str:
        """Return a node's color, which encodes its class and purity, or its regression value."""
        values = self.nodes.value[node_id].tolist()
        if self._classes is None:
            color_index = 1
            # The halves cannot overflow.
            half_range = self._max_value / 2 - self._min_value / 2
            intensity = (values[0] / 2 - self._min_value / 2) / (half_range or 1.0)
        else:
            probabilities = values[: len(self._classes[0])]
            color_index = probabilities.index(max(probabilities))
            intensity = probabilities.pop(color_index) - max(probabilities, default=0.0)
        channels = bytes.fromhex(PALETTE[color_index % len(PALETTE)].removeprefix("#"))
        opacity = _MAX_OPACITY * min(max(intensity, 0.0), 1.0)
        return "#" + bytes(round(255 - (255 - channel) * opacity) for channel in channels).hex()

    def _format_classes(self, values: list[float], classes: list[Array]) -> list[str]:
        """Return the most probable class of each output, with its probability."""
        texts = []
        start = 0
        for labels in classes:
            probabilities = values[start : start + len(labels)]
            max_probability = max(probabilities)
            label = escape_unprintable(labels[probabilities.index(max_probability)])
            percent = format_significant(100 * max_probability, min(self._precision, 3))
            texts.append(f"{label}, {percent}%")
            start += len(labels)
        return _add_captions("class", texts)


def _add_captions(caption: str, texts: list[str]) -> list[str]:
    """Prefix the text of each output with `caption`, and with its index if there are several."""
    if len(texts) == 1:
        return [f"{caption} = {texts[0]}"]
    return [f"{caption} {output} = {text}" for output, text in enumerate(texts)]


def wrap_text(text: str) -> list[str]:
    """Return the lines of `text`, which has no control characters."""
    # Most texts are one line, and `textwrap` takes longer than the rest of a label.
    if len(text) <= _MAX_LINE_LENGTH:
        return [text]
    return textwrap.wrap(
        text,
        _MAX_LINE_LENGTH,
        max_lines=_MAX_WRAPPED_LINES,
        placeholder=" ...",
        break_on_hyphens=False,
    )
