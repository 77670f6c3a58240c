"""Compares `proximity` with its definition in terms of `apply`."""

import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.exceptions import NotFittedError

import rustforest as rf
from rustforest import _core
from rustforest.inspection import proximity

from support.memory import limit_allocation, start_isolated_process
from support.synthetic import make_classification_data, make_regression_data


def compute_reference(forest, X, Y):
    leaves = forest.apply(X)
    other_leaves = forest.apply(Y)
    return np.array([(row == other_leaves).sum(axis=1) for row in leaves]) / leaves.shape[1]


def keep_highest(proximities, neighbor_count):
    """Zero all but the highest entries of each row. A tie goes to the lower column."""
    order = np.argsort(-proximities, axis=1, kind="stable")
    result = proximities.copy()
    np.put_along_axis(result, order[:, neighbor_count:], 0, axis=1)
    return result


def assert_matches_reference(forest, X, Y, neighbor_counts):
    expected = compute_reference(forest, X, X if Y is None else Y)
    assert_array_equal(proximity(forest, X, Y), expected)
    if Y is None:
        np.fill_diagonal(expected, 0)
    for neighbor_count in neighbor_counts:
        graph = proximity(forest, X, Y, n_neighbors=neighbor_count)
        assert graph.has_canonical_format
        assert graph.data.all()
        assert_array_equal(graph.toarray(), keep_highest(expected, neighbor_count))


@pytest.mark.parametrize("has_references", [False, True])
@pytest.mark.parametrize("has_duplicates", [False, True])
@pytest.mark.parametrize(
    "params",
    [
        {"n_estimators": 30},
        {"n_estimators": 1},
        {"n_estimators": 130, "min_samples_leaf": 5},
        {"n_estimators": 43, "max_depth": 1},
        {"n_estimators": 37, "max_depth": 4},
        {"n_estimators": 16, "min_samples_leaf": 20},
        {"n_estimators": 3, "min_samples_split": 10**6},
    ],
    ids=str,
)
def test_proximity_matches_reference(params, has_duplicates, has_references):
    X, y = make_classification_data(700)
    forest = rf.RandomForestClassifier(random_state=0, **params).fit(X, y)
    if has_duplicates:
        X = X[np.random.default_rng(0).geometric(0.01, size=len(X)) % len(X)]
    if has_references:
        assert_matches_reference(forest, X[:150], X[100:], [1, 7, 10**12])
    else:
        assert_matches_reference(forest, X, None, [1, 7, 60])


@pytest.mark.parametrize(
    "forest_class",
    [
        rf.ExtraTreesRegressor,
        rf.RandomForestQuantileRegressor,
        rf.BalancedRandomForestClassifier,
        rf.RandomTreesEmbedding,
    ],
)
def test_proximity_accepts_raw_tables(forest_class):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"city": rng.choice(list("abcdef"), 200), "size": rng.normal(size=200)})
    y = (X.city < "d") ^ (X["size"] > 0)
    X.loc[::7, "size"] = np.nan
    forest = forest_class(10, random_state=0).fit(X, y)
    assert_matches_reference(forest, X[:20], X, [3])


def test_isolation_forest_proximity_matches_member_leaves():
    X, _ = make_regression_data(100)
    forest = rf.IsolationForest(n_estimators=5, random_state=0).fit(X)
    leaves = np.column_stack([tree.apply(X) for tree in forest.estimators_])
    assert_array_equal(proximity(forest, X), (leaves[:, None] == leaves).mean(axis=2))


def test_proximity_is_independent_of_threads_simd_level_and_sparsity(monkeypatch):
    X, y = make_classification_data(600)
    forest = rf.RandomForestClassifier(21, max_depth=4, n_jobs=1, random_state=0).fit(X, y)
    expected = proximity(forest, X, n_neighbors=5).toarray()
    forest.n_jobs = 3
    for simd_level in _core.list_simd_levels():
        monkeypatch.setenv("RUSTFOREST_KERNEL", simd_level)
        actual = proximity(forest, sparse.csc_array(X), n_neighbors=5)
        assert_array_equal(actual.toarray(), expected)


def run_with_memory_limit():
    X, y = make_regression_data(40_000)
    X[::2] = X[0]
    forest = rf.RandomForestRegressor(8, max_depth=3, n_jobs=1, random_state=0).fit(X, y)
    proximity(forest, X[:2000], n_neighbors=1)
    with limit_allocation(64 * 2**20):
        assert proximity(forest, X, n_neighbors=5).nnz > 4 * len(X)
        with pytest.raises(MemoryError, match=r"\(40000, 40000\) needs 11.9 GiB.*n_neighbors"):
            proximity(forest, X)


@pytest.mark.skipif(sys.platform != "linux", reason="The memory limit needs Linux.")
def test_neighbors_need_linear_memory_and_dense_matrix_reports_its_size():
    with start_isolated_process() as executor:
        executor.submit(run_with_memory_limit).result()


def test_proximity_rejects_invalid_arguments():
    X, y = make_regression_data(50)
    with pytest.raises(NotFittedError):
        proximity(rf.RandomForestRegressor(), X)
    with pytest.raises(TypeError, match="proximity needs a rustforest"):
        proximity(object(), X)
    forest = rf.RandomForestRegressor(3).fit(X, y)
    with pytest.raises(ValueError, match="n_neighbors == 0"):
        proximity(forest, X, n_neighbors=0)
    with pytest.raises(TypeError, match="n_neighbors"):
        proximity(forest, X, n_neighbors=2.5)
    with pytest.raises(ValueError, match="features"):
        proximity(forest, X, X[:, :2])
    with pytest.raises(ValueError, match="infinity"):
        proximity(forest, X, np.full_like(X, np.inf))


def test_neighbor_search_rejects_more_trees_than_it_can_count():
    X, y = make_regression_data(4)
    forest = rf.RandomForestRegressor(2**16, max_depth=1).fit(X, y)
    with pytest.raises(ValueError, match="up to 65535 trees, got 65536"):
        proximity(forest, X, n_neighbors=1)
