"""Plots of trees, feature importances and scores. They need the `plot` extra."""

from __future__ import annotations

import numbers
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from sklearn.utils import check_scalar
from sklearn.utils.validation import check_is_fitted

from . import inspection
from ._base import TreeModel
from ._boosting.hist_base import HistGradientBoosting
from ._boosting.learning_curves import read_learning_curves
from ._ensemble.oob_scoring import get_score_name
from ._forest import RandomSurvivalForest
from ._optional import import_optional
from ._tree import DecisionTree
from ._types import ArrayLike, EstimatorLike, Floats, TableLike
from .export._node_labels import PALETTE, NodeFormatter
from .export._tree_layout import compute_horizontal_layout
from .export._value_format import escape_unprintable

if TYPE_CHECKING:
    from matplotlib.axes import Axes

__all__ = ["importances", "learning_curve", "oob_curve", "survival_curves", "tree"]

# Stops Matplotlib from parsing a user's text as mathtext or TeX.
_LITERAL_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}
_LINE_COLOR = "#555555"
_LINE_STYLES = ("solid", "dashed", "dotted", "dashdot")
_FONT_SIZE = 9
_POINTS_PER_INCH = 72
# The height of a line of text and the spacing between nodes, as multiples of the font size.
_LINE_HEIGHT = 1.3
_HORIZONTAL_SPACING = 2.0
_VERTICAL_SPACING = 4.0
_LONGEST_EDGE_LABEL = "yes or missing"
# A plot with more nodes is unreadable, and approaches Matplotlib's limit on the image size.
_MAX_NODE_COUNT = 511
_MAX_NAME_LENGTH = 40
# A curve with more points is drawn without markers.
_MAX_MARKER_COUNT = 30
# More curves are indistinguishable, and more times exceed the resolution of a figure.
_MAX_CURVE_COUNT = 1000
_MAX_TIME_COUNT = 2000


class _ImportanceData(NamedTuple):
    values: Any
    feature_names: Any
    axis_label: str
    standard_deviations: Any = None


def tree(
    tree: DecisionTree,
    *,
    max_depth: int | None = 3,
    precision: int = 4,
    show_missing: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Plot a tree, with the names of its features, categories and classes.

    Parameters
    ----------
    tree : DecisionTreeClassifier or DecisionTreeRegressor
        A fitted tree, such as one of a forest's `estimators_`, or a boosted model's `get_tree(0)`.
    max_depth : int or None, default=3
        The maximum depth to show. None shows the whole tree, up to 511 nodes.
    precision : int, default=4
        The significant digits of predictions. Thresholds keep as many digits as they need.
    show_missing : bool, default=True
        Whether to show which child receives missing values, for features that had any at `fit`.
    ax : matplotlib Axes, default=None
        The axes to draw on, with text scaled to fit. None creates a figure that fits the tree.

    Returns
    -------
    matplotlib Axes
    """
    formatter = NodeFormatter(
        tree, max_depth=max_depth, precision=precision, show_missing=show_missing
    )
    nodes = list(formatter.iter_nodes())
    if len(nodes) > _MAX_NODE_COUNT:
        raise ValueError(
            f"A tree plot is limited to {_MAX_NODE_COUNT} nodes, and this one would have "
            f"{len(nodes):,}. Lower max_depth, or use rustforest.export.to_text or to_graphviz."
        )
    labels = {node.node_id: formatter.format_node_label(node) for node in nodes}

    # Data coordinates are multiples of the font size.
    node_widths = {
        node_id: _measure_label_width(lines) + _HORIZONTAL_SPACING
        for node_id, lines in labels.items()
    }
    x_centers, total_width = compute_horizontal_layout(nodes, node_widths)
    row_height = max(map(len, labels.values())) * _LINE_HEIGHT + _VERTICAL_SPACING
    total_height = (max(node.depth for node in nodes) + 1) * row_height
    if ax is None:
        pyplot = import_optional("matplotlib.pyplot", "plot")
        width_inches = total_width * _FONT_SIZE / _POINTS_PER_INCH
        height_inches = total_height * _FONT_SIZE / _POINTS_PER_INCH
        ax = pyplot.figure(figsize=(width_inches, height_inches)).add_axes((0, 0, 1, 1))
    ax.set(xlim=(0, total_width), ylim=(total_height, 0))
    ax.set_axis_off()

    pixels_per_unit = min(ax.bbox.width / total_width, ax.bbox.height / total_height)
    font_size = min(pixels_per_unit * _POINTS_PER_INCH / ax.figure.dpi, 1.5 * _FONT_SIZE)
    line_width = min(font_size / _FONT_SIZE, 1.0) * 0.8
    text_style: dict[str, Any] = _LITERAL_TEXT | {"ha": "center"}
    for node in nodes:
        x = x_centers[node.node_id]
        y = (node.depth + 0.5) * row_height
        box_style = {
            "boxstyle": "round,pad=0.45",
            "facecolor": formatter.compute_color(node.node_id),
            "edgecolor": _LINE_COLOR,
            "linewidth": line_width,
        }
        label = "\n".join(labels[node.node_id])
        ax.text(x, y, label, size=font_size, va="center", c="k", bbox=box_style, **text_style)
        if node.parent is not None:
            parent_x = x_centers[node.parent]
            parent_y = y - row_height
            elbow_y = y - row_height / 2
            ax.plot(
                [parent_x, parent_x, x, x],
                [parent_y, elbow_y, elbow_y, y],
                color=_LINE_COLOR,
                linewidth=line_width,
            )
            edge_label = formatter.format_edge_label(node.parent, node.is_right)
            ax.text(x, elbow_y - 0.2, edge_label, size=0.85 * font_size, va="bottom", **text_style)
    return ax


def _measure_label_width(lines: list[str]) -> float:
    """Return the width of a node's label, or of the longest edge label if that is wider."""
    text_to_path = import_optional("matplotlib.textpath", "plot").text_to_path
    font = import_optional("matplotlib.font_manager", "plot").FontProperties(size=1)
    widths = [
        text_to_path.get_text_width_height_descent(line, font, ismath=False)[0]
        for line in (*lines, _LONGEST_EDGE_LABEL)
    ]
    # Glyphs snap to pixels when they are drawn, which can widen a line by a few percent.
    return 1.05 * float(max(widths))


def importances(
    source: EstimatorLike | Mapping[str, Any], *, top: int | None = 20, ax: Axes | None = None
) -> Axes:
    """Plot feature importances as bars, with the most important feature at the top.

    Parameters
    ----------
    source : estimator or Bunch
        A fitted model, for its impurity importances. Or the result of
        `inspection.oob_permutation_importance` or of `inspection.shap_values`.
    top : int or None, default=20
        The number of features to show. None shows all.
    ax : matplotlib Axes, default=None
        The axes to draw on. None creates a figure.

    Returns
    -------
    matplotlib Axes
    """
    if top is not None:
        check_scalar(top, "top", numbers.Integral, min_val=1)
    data = _read_importances(source)
    values = np.asarray(data.values)
    shown_features = np.argsort(-values, kind="stable")[:top]
    shown_count = len(shown_features)
    if data.feature_names is None:
        labels = [f"x{feature}" for feature in shown_features]
    else:
        labels = [_format_feature_name(data.feature_names[feature]) for feature in shown_features]
    error_bars = None
    if data.standard_deviations is not None:
        error_bars = np.asarray(data.standard_deviations)[shown_features]

    ax = ax or _create_axes(height_inches=1.0 + 0.25 * shown_count)
    positions = np.arange(shown_count)
    ax.barh(
        positions, values[shown_features], xerr=error_bars, color=PALETTE[0], ecolor=_LINE_COLOR
    )
    ax.set_yticks(positions, labels, **_LITERAL_TEXT)
    ax.set_ylim(shown_count - 0.4, -0.6)
    suffix = f" (top {shown_count:,} of {len(values):,})" if shown_count < len(values) else ""
    ax.set_xlabel(data.axis_label + suffix)
    return ax


def _read_importances(source: Any) -> _ImportanceData:
    if not isinstance(source, Mapping):
        return _read_impurity_importances(source)
    if "importances_mean" in source:
        return _ImportanceData(
            values=source["importances_mean"],
            feature_names=source.get("feature_names"),
            axis_label="permutation importance (decrease in score)",
            standard_deviations=source["importances_std"],
        )
    if "base_values" in source:
        magnitudes = np.abs(source["values"]).mean(axis=0)
        mean_over_outputs = magnitudes.reshape(len(magnitudes), -1).mean(axis=1)
        return _ImportanceData(
            mean_over_outputs, source["feature_names"], "mean absolute SHAP value"
        )
    raise TypeError(
        "source must be a fitted model, or the result of oob_permutation_importance or "
        f"shap_values, but got a mapping with the keys {list(source)}."
    )


def _read_impurity_importances(model: Any) -> _ImportanceData:
    axis_label = "fraction of the total impurity decrease"
    # As in scikit-learn, bagging has no `feature_importances_`, and the members of an ensemble
    # have no `feature_names_in_`.
    if isinstance(model, TreeModel) and "_fitted" in vars(model):
        feature_names = model._get_fitted().schema.names
        return _ImportanceData(model._compute_impurity_importances(), feature_names, axis_label)
    feature_names = getattr(model, "feature_names_in_", None)
    return _ImportanceData(model.feature_importances_, feature_names, axis_label)


def oob_curve(
    model: Any, X: TableLike | None = None, y: ArrayLike | None = None, *, ax: Axes | None = None
) -> Axes:
    """Plot the out-of-bag score against the number of trees.

    Parameters
    ----------
    model : forest, or array of shape (n_estimators,)
        A fitted forest, or the result of `inspection.oob_curve`.
    X, y : array-like, default=None
        With a forest, its training data.
    ax : matplotlib Axes, default=None
        The axes to draw on. None creates a figure.

    Returns
    -------
    matplotlib Axes
    """
    if hasattr(model, "fit"):
        if X is None or y is None:
            raise TypeError("oob_curve needs the X and y that the forest was fitted on.")
        scores: Floats = inspection.oob_curve(model, X, y)
        score_name = get_score_name(model)
    else:
        scores = np.asarray(model, dtype=np.float64)
        score_name = "score"
    if scores.ndim != 1:
        raise ValueError(f"Expected one score for each tree, got the shape {scores.shape}.")
    ax = ax or _create_axes(height_inches=3.6)
    marker = "." if len(scores) <= _MAX_MARKER_COUNT else None
    ax.plot(np.arange(1, len(scores) + 1), scores, marker=marker)
    ax.set(xlabel="trees", ylabel=f"out-of-bag {score_name}")
    ax.locator_params(axis="x", integer=True)
    ax.grid(visible=True, alpha=0.3)
    return ax


def learning_curve(model: EstimatorLike, *, ax: Axes | None = None) -> Axes:
    """Plot the training and validation loss of a boosted model against the iteration.

    Parameters
    ----------
    model : HistGradientBoostingClassifier or HistGradientBoostingRegressor
        A model that was fitted with early stopping. With `scoring`, its scores are plotted.
    ax : matplotlib Axes, default=None
        The axes to draw on. None creates a figure.

    Returns
    -------
    matplotlib Axes
    """
    if not isinstance(model, HistGradientBoosting):
        raise TypeError(
            "learning_curve needs rustforest's HistGradientBoostingClassifier or "
            f"HistGradientBoostingRegressor, got {type(model).__name__}. For a forest, use "
            "oob_curve."
        )
    check_is_fitted(model)
    curves = read_learning_curves(model)
    ax = ax or _create_axes(height_inches=3.6)
    for (name, values), color in zip(curves.values.items(), PALETTE, strict=False):
        marker = "." if len(values) <= _MAX_MARKER_COUNT else None
        iterations = curves.first_iteration + np.arange(len(values))
        ax.plot(iterations, values, color=color, marker=marker, label=name)
    best_label = f"best iteration ({curves.best_iteration:,})"
    ax.axvline(curves.best_iteration, color=_LINE_COLOR, linestyle=":", label=best_label)
    ax.set_xlabel("iteration")
    ax.set_ylabel(curves.metric, **_LITERAL_TEXT)
    ax.locator_params(axis="x", integer=True)
    ax.grid(visible=True, alpha=0.3)
    ax.legend()
    return ax


def survival_curves(
    model: RandomSurvivalForest,
    X: TableLike,
    *,
    labels: ArrayLike | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot the predicted survival function of each row of `X`.

    Parameters
    ----------
    model : RandomSurvivalForest
        A fitted forest.
    X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
        Up to 1,000 rows.
    labels : array-like of shape (n_samples,), default=None
        The legend entry of each row. Rows with the same label share a color. None numbers up to
        seven rows, and draws more in one color.
    ax : matplotlib Axes, default=None
        The axes to draw on. None creates a figure.

    Returns
    -------
    matplotlib Axes
    """
    if not isinstance(model, RandomSurvivalForest):
        raise TypeError(
            f"survival_curves needs a RandomSurvivalForest, got {type(model).__name__}."
        )
    times = model.unique_times_
    row_count = model._encode_table(X, model._get_fitted().schema).shape[0]
    if row_count > _MAX_CURVE_COUNT:
        raise ValueError(
            f"A plot of survival curves is limited to {_MAX_CURVE_COUNT:,} rows, and X has "
            f"{row_count:,}. Pass a sample of them."
        )
    is_crowded = row_count > len(PALETTE)
    names = ["" if is_crowded else f"row {index}" for index in range(row_count)]
    if labels is not None:
        names = [_format_feature_name(label) for label in np.array(labels, dtype=object, ndmin=1)]
    if len(names) != row_count:
        raise ValueError(f"labels has {len(names):,} entries, but X has {row_count:,} rows.")
    if len(times) > _MAX_TIME_COUNT:
        times = np.linspace(0, times[-1], _MAX_TIME_COUNT)
    curves = model.predict_survival_function(X, times=times)

    ax = ax or _create_axes(height_inches=4.0)
    line_style: dict[str, Any] = {"alpha": 0.4, "linewidth": 0.8} if is_crowded else {}
    group_by_name = {name: group for group, name in enumerate(dict.fromkeys(names))}
    line_by_name = {}
    for name, curve in zip(names, curves, strict=True):
        cycle, color_index = divmod(group_by_name[name], len(PALETTE))
        (line_by_name[name],) = ax.step(
            np.r_[0, times],
            np.r_[1, curve],
            where="post",
            color=PALETTE[color_index],
            linestyle=_LINE_STYLES[cycle % len(_LINE_STYLES)],
            **line_style,
        )
    if any(names):
        legend = ax.legend(line_by_name.values(), line_by_name.keys(), loc="best")
        for text in legend.get_texts():
            text.set(**_LITERAL_TEXT)
    ax.set(xlabel="time", ylabel="survival probability", xlim=(0, None), ylim=(-0.02, 1.02))
    ax.grid(visible=True, alpha=0.3)
    return ax


def _create_axes(height_inches: float) -> Axes:
    pyplot = import_optional("matplotlib.pyplot", "plot")
    ax: Axes = pyplot.subplots(figsize=(6.4, height_inches), layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def _format_feature_name(name: Any) -> str:
    """Truncate a long name in the middle, because related names differ at either end."""
    text = escape_unprintable(name)
    if len(text) <= _MAX_NAME_LENGTH:
        return text
    half_length = _MAX_NAME_LENGTH // 2
    return f"{text[:half_length]}…{text[1 - half_length :]}"
