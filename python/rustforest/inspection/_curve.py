"""The out-of-bag score as a function of the number of trees."""

from typing import Any

import numpy as np

from .. import _core
from .._ensemble.oob_scoring import is_custom_score
from .._forest.base import Forest
from .._types import Array, ArrayLike, Floats, TableLike
from ._checks import check_fitted_model, create_delayed_progress_bar
from ._oob_data import OobData

# The estimated cost of a Python scorer for one row, relative to one tree traversal.
_CUSTOM_SCORE_COST = 100


def oob_curve(model: Forest, X: TableLike, y: ArrayLike) -> Floats:
    """Return the out-of-bag score of the first tree, the first two trees, and so on.

    Parameters
    ----------
    model : forest
        A fitted forest that used a bootstrap. It need not have `oob_score=True`.
    X, y
        The training data. The sample weights and groups of `fit` apply.

    Returns
    -------
    ndarray of shape (n_estimators_,)
        The accuracy, R² or concordance, or the score that `oob_score` selects. The last entry is
        `oob_score_`. An entry is NaN if some class has no out-of-bag row in its trees.

    Examples
    --------
    >>> from rustforest import RandomForestClassifier
    >>> X, y = [[0.0], [1.0]] * 20, ["no", "yes"] * 20
    >>> oob_curve(RandomForestClassifier(3, random_state=0).fit(X, y), X, y).tolist()
    [1.0, 1.0, 1.0]
    """
    forest = check_fitted_model(model, Forest, "oob_curve")
    fitted = forest._get_fitted()
    oob_data = OobData.from_forest(forest, fitted, X, y, "oob_curve")
    hard_voting = fitted.aggregation == "vote"
    if is_custom_score(forest.oob_score) or oob_data.is_survival:
        return _compute_custom_curve(oob_data, hard_voting, forest.oob_score)
    row_count = len(oob_data.y)
    with create_delayed_progress_bar(row_count, "row", row_count * len(fitted.trees)) as progress:
        errors, first_oob_trees = _core.compute_oob_errors(oob_data, hard_voting, progress)
    compute_curve = _compute_accuracy_curve if oob_data.class_counts else _compute_r2_curve
    with np.errstate(invalid="ignore", divide="ignore"):
        return compute_curve(oob_data, errors, first_oob_trees)


def _accumulate_by_tree(row_values: Array, first_oob_trees: Array, tree_count: int) -> Floats:
    """Sum `row_values`, for each prefix of the trees, over the rows that it has out of bag.

    `first_oob_trees` holds, for each row, the index of the first tree that has it out of bag.
    """
    increments = np.bincount(first_oob_trees, row_values, minlength=tree_count)[:tree_count]
    return np.cumsum(increments, dtype=np.float64)


def _compute_accuracy_curve(oob_data: OobData, errors: Floats, first_oob_trees: Array) -> Floats:
    weight_sums = _accumulate_by_tree(oob_data.weights, first_oob_trees, len(oob_data.model))
    scores: Floats = 1 - errors / weight_sums
    scores[: _find_first_tree_covering_all_classes(oob_data, first_oob_trees)] = np.nan
    return scores


def _compute_r2_curve(oob_data: OobData, errors: Floats, first_oob_trees: Array) -> Floats:
    tree_count = len(oob_data.model)
    weights = oob_data.weights

    def accumulate_rows(row_values: Array) -> Floats:
        return _accumulate_by_tree(row_values, first_oob_trees, tree_count)

    weight_sums = accumulate_rows(weights)
    centered_targets = oob_data.y - oob_data.y[weights.argmax()]
    total_squares = np.transpose(
        [
            accumulate_rows(weights * column**2)
            - accumulate_rows(weights * column) ** 2 / weight_sums
            for column in centered_targets.T
        ]
    )
    residual_squares = errors.reshape(tree_count, -1)
    # As in `r2_score`, a constant target scores 1 if it is predicted exactly, and otherwise 0.
    output_scores = np.where(
        total_squares > 0, 1 - residual_squares / total_squares, residual_squares == 0
    )
    scored_row_counts = accumulate_rows(weights > 0)
    scores: Floats = np.where(scored_row_counts > 1, output_scores.mean(axis=1), np.nan)
    return scores


def _find_first_tree_covering_all_classes(oob_data: OobData, first_oob_trees: Array) -> int:
    """Return the index of the first tree by which every class has an out-of-bag row."""
    has_weight = oob_data.weights > 0
    tree_index = 0
    for class_indices in oob_data.y[has_weight].astype(np.intp).T:
        first_tree_by_class = np.full(
            class_indices.max() + 1, len(oob_data.model), dtype=first_oob_trees.dtype
        )
        np.minimum.at(first_tree_by_class, class_indices, first_oob_trees[has_weight])
        tree_index = max(tree_index, int(first_tree_by_class[class_indices].max()))
    return tree_index


def _compute_custom_curve(oob_data: OobData, hard_voting: bool, oob_score: Any) -> Floats:
    tree_count = len(oob_data.model)
    work = _CUSTOM_SCORE_COST * tree_count * len(oob_data.y)
    scores = []
    accumulated = None
    with create_delayed_progress_bar(tree_count, "tree", work) as progress:
        for tree_index in range(tree_count):
            tree = oob_data.model.select_trees([tree_index])
            predictions = oob_data.predict_oob(tree, hard_voting=hard_voting)
            accumulated = predictions if accumulated is None else accumulated + predictions
            scores.append(accumulated.compute_score(oob_score))
            if progress:
                progress(tree_index + 1)
    return np.array(scores)
