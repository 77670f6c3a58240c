"""A fit stores most values as float32, and still separates the ones that float32 would merge."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import rustforest as rf


def generate_colliding_rows(row_count):
    """Return one feature in which every tenth value has a neighbor that is equal as float32."""
    rng = np.random.default_rng(0)
    values = rng.standard_normal(row_count)
    values = np.r_[values, np.nextafter(values[::10], np.inf)]
    return values[:, np.newaxis], rng.standard_normal(len(values))


@pytest.mark.parametrize("row_count", [300, 20_000])
@pytest.mark.parametrize("missing", ["learn", "impute", "skip"])
@pytest.mark.parametrize("convert", [np.asarray, sparse.csc_array])
def test_full_tree_separates_all_training_rows(row_count, missing, convert):
    X, y = generate_colliding_rows(row_count)
    forest = rf.RandomForestRegressor(1, bootstrap=False, missing=missing, random_state=0)
    assert_array_equal(forest.fit(convert(X), y).predict(X), y)


def test_sparse_and_dense_input_give_equal_thresholds():
    X, y = generate_colliding_rows(3000)
    X[::7] = 0
    tree = rf.DecisionTreeRegressor(random_state=0)
    expected = rf.export.to_text(tree.fit(X, y), max_depth=99)
    assert rf.export.to_text(tree.fit(sparse.csc_array(X), y), max_depth=99) == expected


@pytest.mark.parametrize("subsample", [1.0, 0.5])
def test_gradient_boosting_routes_training_rows_like_predict(subsample):
    X, y = generate_colliding_rows(400)
    model = rf.GradientBoostingRegressor(
        n_estimators=60, max_depth=6, learning_rate=0.5, subsample=subsample, random_state=0
    ).fit(X, y)
    # At a subsample of 0.5, each score covers half of the rows.
    oob_score = getattr(model, "oob_score_", model.train_score_[-1])
    assert_allclose((model.train_score_[-1] + oob_score) / 2, np.mean((model.predict(X) - y) ** 2))
