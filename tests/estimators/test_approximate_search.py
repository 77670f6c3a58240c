"""A forest's binned thresholds and sampled rows select splits like an exact search."""

import numpy as np
import pytest

import rustforest as rf


def list_root_features(X, y, **parameters):
    forest = rf.RandomForestRegressor(20, max_depth=1, random_state=0, **parameters).fit(X, y)
    return np.flatnonzero(forest.feature_importances_).tolist()


@pytest.mark.parametrize("row_count", [300, 3000])
def test_noise_splits_separate_few_rows_as_often_as_in_an_exact_search(row_count):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((row_count, 600), dtype=np.float32)
    y = rng.standard_normal(row_count)
    forest = rf.RandomForestRegressor(
        2000, max_depth=1, max_features=1, bootstrap=False, random_state=0
    ).fit(X, y)
    left_counts = (forest.apply(X) == 1).sum(axis=0)

    sizes = np.arange(1, row_count)[:, np.newaxis]
    left_sums = (y - y.mean())[X.argsort(axis=0)].cumsum(axis=0)[:-1]
    exact_left_counts = 1 + (left_sums**2 / (sizes * (row_count - sizes))).argmax(axis=0)

    def compute_tail_fraction(counts):
        return np.mean(np.minimum(counts, row_count - counts) < 0.05 * row_count)

    expected = compute_tail_fraction(exact_left_counts)
    assert expected - 0.03 < compute_tail_fraction(left_counts) < expected + 0.1


def test_large_root_selects_informative_feature_with_many_categories():
    rng = np.random.default_rng(0)
    categories = rng.integers(0, 1000, 20_000)
    X = np.column_stack([categories, rng.standard_normal((20_000, 5))])
    y = rng.standard_normal(1000)[categories] + 0.7 * X[:, 1]
    assert list_root_features(X, y, categorical_features=[0]) == [0]


def test_large_root_selects_best_of_rare_flags():
    rng = np.random.default_rng(0)
    X = rng.random((10_000, 20)) < 0.004
    y = X @ np.r_[5, np.full(19, 2)] + rng.standard_normal(10_000)
    assert list_root_features(X, y) == [0]


def test_large_root_selects_feature_that_explains_rare_events():
    rng = np.random.default_rng(0)
    X = rng.random((10_000, 20))
    y = rng.random(10_000) < 0.001 + 0.03 * (X[:, 0] > 0.7)
    assert list_root_features(X, y.astype(float)) == [0]


@pytest.mark.parametrize("seed", range(5))
def test_adaboost_selects_threshold_of_large_root_on_all_rows(seed):
    rng = np.random.default_rng(seed)
    X = rng.choice(np.delete(np.arange(200), 100), (20_000, 1))
    # Most samples lack the value next to the step.
    X[::2500] = 100
    model = rf.AdaBoostRegressor(n_estimators=1, random_state=seed).fit(X, 1.0 * (X[:, 0] > 100))
    assert model.estimators_[0].tree_.threshold[0] == pytest.approx(100.5)
