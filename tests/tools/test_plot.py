"""Plots, as Matplotlib renders them."""

import itertools

import numpy as np
import pytest
from matplotlib import pyplot
from numpy.testing import assert_array_equal
from sklearn.metrics import cohen_kappa_score

import rustforest as rf
from rustforest import inspection, plot

from support import edge_case_data

pyplot.switch_backend("agg")
X, TARGET, LABELS = edge_case_data.make_table()


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    pyplot.close("all")


@pytest.fixture(scope="module")
def forest():
    return rf.RandomForestClassifier(12, max_depth=4, random_state=0).fit(X, LABELS)


@pytest.mark.parametrize("passes_axes", [False, True])
def test_tree_boxes_are_inside_axes_and_do_not_overlap(forest, passes_axes):
    given_axes = pyplot.subplots(figsize=(9, 4))[1] if passes_axes else None
    ax = plot.tree(forest.estimators_[0], ax=given_axes)
    assert given_axes in (ax, None)
    ax.figure.canvas.draw()
    boxes = [(text.get_bbox_patch() or text).get_window_extent() for text in ax.texts]
    assert len(boxes) > 20
    assert not any(first.overlaps(second) for first, second in itertools.combinations(boxes, 2))
    assert all(ax.bbox.contains(*corner) for box in boxes for corner in box.corners())
    assert any(edge_case_data.LABELS[0] in text.get_text() for text in ax.texts)


def test_tree_with_single_leaf_is_drawn():
    ax = plot.tree(rf.DecisionTreeRegressor().fit([[0], [1]], [7, 7]))
    assert [text.get_text() for text in ax.texts] == ["value = 7\n2 rows"]


def test_tree_with_too_many_nodes_raises():
    with pytest.raises(ValueError, match="Lower max_depth"):
        plot.tree(rf.DecisionTreeRegressor().fit(X, TARGET), max_depth=None)


def get_bar_widths(ax):
    ax.figure.canvas.draw()
    assert ax.yaxis_inverted()
    assert not any(label.get_parse_math() for label in ax.get_yticklabels())
    labels = [label.get_text() for label in ax.get_yticklabels()]
    return list(zip(labels, (bar.get_width() for bar in ax.patches), strict=True))


def sort_by_importance(importances):
    return sorted(zip(X, importances, strict=True), key=lambda pair: -pair[1])


def test_importances_are_named_and_sorted(forest):
    assert (
        get_bar_widths(plot.importances(forest, top=3))
        == sort_by_importance(forest.feature_importances_)[:3]
    )
    permutation_result = inspection.oob_permutation_importance(forest, X, LABELS, random_state=0)
    assert get_bar_widths(plot.importances(permutation_result)) == sort_by_importance(
        permutation_result.importances_mean
    )
    shap_result = inspection.shap_values(forest, X[:9])
    assert get_bar_widths(plot.importances(shap_result)) == sort_by_importance(
        np.abs(shap_result["values"]).mean(0).mean(1)
    )


def test_importances_plot_matches_describe_for_other_models(forest):
    boosted = rf.HistGradientBoostingRegressor(max_iter=3).fit(X, TARGET)
    for model in boosted, rf.BaggingRegressor().fit(X, TARGET), forest.estimators_[0]:
        expected = [
            (name, importance) for name, _, importance in inspection.describe(model).columns
        ]
        assert get_bar_widths(plot.importances(model)) == expected


@pytest.mark.parametrize(
    ("oob_score", "name"), [(False, "accuracy"), (cohen_kappa_score, "cohen_kappa_score")]
)
def test_oob_curve_label_names_the_metric(oob_score, name):
    forest = rf.RandomForestClassifier(30, oob_score=oob_score, random_state=0).fit(X, LABELS)
    assert plot.oob_curve(forest, X, LABELS).get_ylabel() == f"out-of-bag {name}"


def test_oob_curve_plots_score_per_tree_count(forest):
    scores = inspection.oob_curve(forest, X, LABELS)
    for ax in plot.oob_curve(forest, X, LABELS), plot.oob_curve(scores):
        assert_array_equal(ax.lines[0].get_xydata(), np.c_[1:13, scores])
    with pytest.raises(TypeError, match="needs the X and y"):
        plot.oob_curve(forest)
