"""A dense table with many features is copied in row-major order, which must not change a tree."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import rustforest as rf


@pytest.mark.parametrize(
    "forest",
    [
        rf.RandomForestClassifier(2),
        rf.RandomForestClassifier(2, categorical_features=[1], class_weight="balanced_subsample"),
        rf.RandomForestRegressor(2, max_features=5),
        rf.ExtraTreesClassifier(2, max_features=11),
    ],
    ids=repr,
)
def test_dense_table_gives_the_trees_of_a_sparse_one(forest):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((6000, 60))
    X[:, 1:9] = rng.integers(2 ** np.arange(3, 11), size=(6000, 8))
    y = np.digitize(X[:, 0] + X[:, 1] % 2 + rng.standard_normal(6000), [0, 1])
    X[::9, ::4] = np.nan
    forest.set_params(random_state=0)
    expected = forest.fit(sparse.csc_array(X), y).apply(X)
    assert_array_equal(forest.fit(X, y).apply(X), expected)
