"""The splits, curves and concordance of a survival forest match naive implementations."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import rustforest as rf
from rustforest import _core
from rustforest._nodes import TreeArrays

from support.survival import (
    compute_naive_concordance,
    compute_naive_curves,
    compute_naive_log_rank,
    make_outcomes,
    make_survival_data,
)

#: Larger nodes use the permutation variance.
MAX_HYPERGEOMETRIC_ROWS = 32
WEIGHT_KINDS = ["unit", "integer", "float"]


def make_weights(kind, row_count, seed):
    rng = np.random.default_rng(seed)
    if kind == "integer":
        return np.r_[1.0, rng.integers(1, 5, row_count - 1)]
    return rng.uniform(0.2, 3, row_count) if kind == "float" else np.ones(row_count)


def fit_single_tree(X, y, weights, **parameters):
    defaults = {"min_samples_split": 2, "max_features": None, "bootstrap": False}
    forest = rf.RandomSurvivalForest(1, random_state=0, **defaults | parameters)
    return forest.fit(X, y, weights)


def list_threshold_splits(X, min_samples_leaf):
    """Return the left rows of every threshold, with missing values on either side."""
    masks = [
        (column <= threshold) | (np.isnan(column) & missing_left)
        for column in X.T
        for threshold in np.unique(column[~np.isnan(column)])
        for missing_left in (False, True)
    ]
    masks = np.array(masks).reshape(-1, len(X))
    return masks[np.minimum(masks.sum(axis=1), (~masks).sum(axis=1)) >= min_samples_leaf]


def compute_node_statistics(y, weights, masks):
    is_large = len(y) > MAX_HYPERGEOMETRIC_ROWS
    return compute_naive_log_rank(y, weights, masks, uses_permutation_variance=is_large)


def get_node_masks(forest, X):
    """Return the structure of the first tree, and the rows that visit each of its nodes."""
    return TreeArrays.from_model(forest._fitted.trees, 0), forest.decision_path(X)[
        0
    ].toarray().T > 0


@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize("weight_kind", WEIGHT_KINDS)
@pytest.mark.parametrize("min_samples_leaf", [1, 4])
def test_every_split_maximizes_the_naive_log_rank_statistic(tied, weight_kind, min_samples_leaf):
    X, y = make_survival_data(150, seed=min_samples_leaf, tied=tied)
    # With fewer than 64 distinct values, a large node also evaluates every threshold.
    X = (5 * X).round()
    X[::5, 0] = X[::7, 2] = np.nan
    weights = make_weights(weight_kind, len(y), seed=1)
    forest = fit_single_tree(X, y, weights, min_samples_leaf=min_samples_leaf)
    tree, node_masks = get_node_masks(forest, X)
    split_sizes = []
    for node, rows in enumerate(node_masks):
        candidates = list_threshold_splits(X[rows], min_samples_leaf)
        best = compute_node_statistics(y[rows], weights[rows], candidates).max(initial=0)
        if tree.left[node] < 0:
            assert best < 1e-9
            continue
        is_left = node_masks[tree.left[node], rows]
        actual = compute_node_statistics(y[rows], weights[rows], is_left[None])
        assert actual[0] == pytest.approx(best, rel=1e-7, abs=1e-9)
        split_sizes.append(rows.sum())
    assert min(split_sizes) <= MAX_HYPERGEOMETRIC_ROWS < max(split_sizes)


def test_large_node_approximation_costs_no_concordance():
    X_test, y_test = make_survival_data(500, seed=99)
    differences = []
    for seed in range(8):
        X, y = make_survival_data(120, seed)
        weights = np.ones(len(y))
        forest = fit_single_tree(X, y, weights, max_depth=1, min_samples_leaf=15)
        candidates = list_threshold_splits(X, 15)
        is_left = candidates[compute_naive_log_rank(y, weights, candidates).argmax()]
        feature = next(i for i in range(4) if X[is_left, i].max() < X[~is_left, i].min())
        # Both features that affect the hazard increase it.
        exact_scores = 1.0 * (X_test[:, feature] > X[is_left, feature].max())
        exact = compute_naive_concordance(y_test, exact_scores, np.ones(len(y_test)))
        differences.append(forest.score(X_test, y_test) - exact)
    assert np.mean(differences) > -0.005


@pytest.mark.parametrize("row_count", [30, 200])
@pytest.mark.parametrize("weight_kind", WEIGHT_KINDS)
def test_categorical_split_is_the_best_in_the_order_of_mean_scores(row_count, weight_kind):
    X, y = make_survival_data(row_count, seed=2)
    codes = np.array([3, 0, 4, 1, 2])[np.digitize(X[:, 0], [-0.9, -0.3, 0.3, 0.9])]
    categories = np.array(["a", "b", "c", "d", None], dtype=object)[codes, None]
    weights = make_weights(weight_kind, row_count, seed=3)
    forest = fit_single_tree(categories, y, weights, max_depth=1, min_samples_leaf=1)
    scores = y["event"] - compute_naive_curves(y, weights, y["time"])[1]
    mean_scores = np.bincount(codes, weights * scores) / np.bincount(codes, weights)
    candidates = list_threshold_splits(mean_scores[codes, None], 1)
    actual = compute_node_statistics(y, weights, forest.apply(categories).T == 1)
    assert actual[0] == pytest.approx(compute_node_statistics(y, weights, candidates).max())


@pytest.mark.parametrize("weight_kind", WEIGHT_KINDS)
def test_max_leaf_nodes_splits_the_leaf_with_the_highest_statistic(weight_kind):
    X, y = make_survival_data(150, seed=4)
    X = (5 * X).round()
    weights = make_weights(weight_kind, len(y), seed=5)
    leaves = np.zeros(len(y))
    for leaf_count in range(2, 14):
        expected_rows = max(
            (leaves == leaf for leaf in np.unique(leaves)),
            key=lambda rows: compute_node_statistics(
                y[rows], weights[rows], list_threshold_splits(X[rows], 3)
            ).max(initial=0),
        )
        leaves = fit_single_tree(X, y, weights, max_leaf_nodes=leaf_count).apply(X)[:, 0]
        assert len(np.unique(leaves[expected_rows])) == 2


@pytest.mark.parametrize(
    ("parameters", "weight_kind", "has_groups"),
    [
        ({}, "unit", False),
        ({}, "float", False),
        ({}, "float", True),
        ({"bootstrap": False}, "integer", False),
        ({"bootstrap": False}, "float", False),
        ({"max_samples": 30}, "unit", False),
        # These counts need sample codes of 3, 4 and 8 bytes.
        ({"max_samples": 10**6}, "unit", False),
        ({"max_samples": 10**9}, "unit", False),
        ({"max_samples": 2**31 - 1}, "dominant", False),
    ],
)
def test_curves_are_mean_estimates_from_the_in_bag_rows(parameters, weight_kind, has_groups):
    X, y = make_survival_data(90, seed=6)
    X[::6, 0] = np.nan
    X[:, 2] = np.digitize(X[:, 1], [-1, 0, 1])
    weights = make_weights(weight_kind, len(y), seed=7)
    weights[::9] = 0
    weights[1] *= 1000 if weight_kind == "dominant" else 1
    forest = rf.RandomSurvivalForest(4, random_state=0, categorical_features=[2], **parameters)
    forest.fit(X, y, weights, np.arange(len(y)) // 3 if has_groups else None)
    assert_array_equal(forest.unique_times_, np.unique(y["time"][weights > 0]))
    assert_array_equal(
        forest.unique_times_[forest.is_event_time_],
        np.unique(y["time"][y["event"] & (weights > 0)]),
    )

    times = np.r_[forest.unique_times_, 1e9, 0.5, 0, 2.5, 0.5]
    leaves = forest.apply(X)
    expected = np.zeros((2, len(y), len(times)))
    for key, tree_leaves in zip(forest._fitted.trees.tree_keys, leaves.T, strict=True):
        tree_weights = weights if has_groups or not forest.bootstrap else np.ones(len(y))
        if forest.bootstrap:
            tree_weights = tree_weights * forest._bootstrap.create_sampler().draw_row_counts(key)
        for rows in (tree_leaves == leaf for leaf in np.unique(tree_leaves)):
            curves = compute_naive_curves(y[rows], tree_weights[rows], times)
            expected[:, rows] += np.array(curves)[:, None] / forest.n_estimators

    methods = forest.predict_survival_function, forest.predict_cumulative_hazard_function
    time_count = len(forest.unique_times_)
    for predict_curves, curves in zip(methods, expected, strict=True):
        assert_allclose(predict_curves(X, times=times), curves, atol=1e-12)
        assert_allclose(predict_curves(X, times=2.5), curves[:, -2], atol=1e-12)
        assert_allclose(predict_curves(X, return_array=True), curves[:, :time_count], atol=1e-12)
        assert_allclose([function(times) for function in predict_curves(X)], curves, atol=1e-12)
    event_columns = np.searchsorted(forest.unique_times_, y["time"][y["event"] & (weights > 0)])
    risk_scores = expected[1][:, event_columns].sum(axis=1)
    assert_allclose(forest.predict(X), risk_scores, atol=1e-10)


@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize("weight_kind", WEIGHT_KINDS)
def test_score_matches_naive_concordance(tied, weight_kind):
    # Two shallow trees give many tied risk scores.
    forest = rf.RandomSurvivalForest(2, max_depth=3, random_state=0).fit(*make_survival_data(200))
    X, y = make_survival_data(300, seed=8, tied=tied)
    weights = make_weights(weight_kind, len(y), seed=9)
    weights[::10] = 0
    expected = compute_naive_concordance(y, forest.predict(X), weights)
    for unit in 1, 1e-200, 1e200:
        assert forest.score(X, y, weights * unit) == pytest.approx(expected, rel=1e-12)


def test_risk_scores_keep_their_order_if_most_events_share_the_first_time():
    X, y = make_survival_data(2000, tied=False)
    y["time"] = np.ceil(y["time"] / 10)
    forest = rf.RandomSurvivalForest(20, min_samples_leaf=15, random_state=0)
    forest.fit(X[:1000], y[:1000])
    true_scores = 1.5 * X[1000:, 0] + (X[1000:, 1] > 0)
    best = compute_naive_concordance(y[1000:], true_scores, np.ones(1000))
    assert forest.score(X[1000:], y[1000:]) > best - 0.03


def test_model_depends_only_on_the_order_of_the_times():
    X, y = make_survival_data(300)
    expected = rf.RandomSurvivalForest(5, random_state=0).fit(X, y)
    # In `float32`, the last conversion would merge all times.
    for convert in (lambda t: t * 1e-300), (lambda t: t * 86400e9), (lambda t: t + 2.0**50):
        converted = make_outcomes(y["event"], convert(y["time"]))
        actual = rf.RandomSurvivalForest(5, random_state=0).fit(X, converted)
        assert_array_equal(actual.predict(X), expected.predict(X))
        assert_array_equal(
            actual.predict_survival_function(X, times=convert(np.arange(9.0))),
            expected.predict_survival_function(X, times=np.arange(9.0)),
        )


@pytest.mark.parametrize("bootstrap", [False, True])
def test_model_is_the_same_on_every_simd_level_and_thread_count(bootstrap, monkeypatch):
    X, y = make_survival_data(1500, tied=False)
    weights = None if bootstrap else make_weights("float", len(y), seed=0)
    results = set()
    for index, level in enumerate(_core.list_simd_levels()):
        monkeypatch.setenv("RUSTFOREST_KERNEL", level)
        forest = rf.RandomSurvivalForest(3, bootstrap=bootstrap, n_jobs=1 + index, random_state=0)
        curves = forest.fit(X, y, weights).predict_survival_function(X, times=[1, 5])
        results.add((forest._fitted.trees.to_bytes(0), curves.tobytes()))
    assert len(results) == 1
    assert_array_equal(forest.predict_survival_function(X[7:8], times=[1, 5]), curves[7:8])
