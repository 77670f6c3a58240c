"""Identifier columns do not lower accuracy, and informative high-cardinality columns are used."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier

import rustforest as rf

ROW_COUNT = 1200
MODELS = [
    rf.DecisionTreeClassifier(max_features=1),
    rf.DecisionTreeRegressor(criterion="poisson", max_features=1),
    rf.RandomForestClassifier(10, max_features=1),
    rf.RandomForestClassifier(10, criterion="entropy", class_weight="balanced", missing="skip"),
    rf.RandomForestRegressor(4, criterion="absolute_error", max_features=1, missing="impute"),
    rf.ExtraTreesClassifier(10, max_features=1, class_weight={0: 2, 1: 3}),
    rf.ExtraTreesRegressor(10, max_features=1, max_leaf_nodes=200),
    rf.BalancedRandomForestClassifier(10, max_features=1),
    rf.RandomForestQuantileRegressor(10, max_features=1),
    rf.AdaBoostClassifier(rf.DecisionTreeClassifier(max_depth=2, max_features=1), n_estimators=10),
    rf.AdaBoostRegressor(n_estimators=10),
    rf.BaggingClassifier(n_estimators=5),
    rf.BaggingRegressor(n_estimators=10, max_features=1),
]


def format_identifiers(codes):
    return pd.Series([f"key-{code}" for code in codes])


def make_identifiers(kind, rng):
    unique = format_identifiers(rng.permutation(2 * ROW_COUNT))

    def draw_identifiers(count):
        return format_identifiers(rng.integers(count, size=2 * ROW_COUNT))

    return {
        "unique": {"key": unique},
        "with_missing": {"key": unique.mask(rng.random(2 * ROW_COUNT) < 0.3)},
        "nearly_unique": {"key": draw_identifiers(8 * ROW_COUNT)},
        "two_rows_each": {"key": draw_identifiers(ROW_COUNT // 2)},
        "five_rows_each": {"key": draw_identifiers(ROW_COUNT // 5)},
        "several": {"key": unique, "order": draw_identifiers(900), "user": draw_identifiers(300)},
    }[kind]


def fit_and_score(model, X, y):
    model = clone(model).set_params(random_state=0).fit(X[:ROW_COUNT], y[:ROW_COUNT])
    return model.score(X[ROW_COUNT:], y[ROW_COUNT:])


@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
@pytest.mark.parametrize(
    "kind",
    ["unique", "with_missing", "nearly_unique", "two_rows_each", "five_rows_each", "several"],
)
def test_identifiers_do_not_lower_score(model, kind):
    rng = np.random.default_rng(0)
    # With one informative feature, the score does not depend on which features a node draws.
    X = pd.DataFrame({"amount": rng.uniform(-2, 2, 2 * ROW_COUNT)})
    y = 3 + np.sin(3 * X["amount"].to_numpy()) + 0.25 * rng.normal(size=len(X))
    y = (y > 3).astype(int) if is_classifier(model) else y
    expected = fit_and_score(model, X, y)
    assert fit_and_score(model, X.assign(**make_identifiers(kind, rng)), y) > expected - 0.015


@pytest.mark.parametrize("missing", ["learn", "impute", "skip"])
@pytest.mark.parametrize("row_count", [20, 600])
def test_unique_identifier_is_not_split_when_no_other_split_remains(row_count, missing):
    index = np.arange(row_count)
    X = pd.DataFrame({"flag": index % 2, "key": format_identifiers(index)})
    y = (index % 10 < 2) != (index % 2 == 1)
    model = rf.DecisionTreeClassifier(missing=missing).fit(X, y)
    assert model.get_n_leaves() == 2
    assert_allclose(model.predict_proba(X[:2])[:, 1], [0.2, 0.8])


def test_duplicated_records_do_not_make_an_identifier_informative():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"amount": rng.normal(size=2 * ROW_COUNT)})
    y = X["amount"].to_numpy() + 0.3 * rng.normal(size=len(X)) > 0
    rows = np.arange(len(X))
    rows[:100] = rows[100:200]
    with_identifier = X.assign(key=format_identifiers(range(len(X))))
    model = rf.RandomForestClassifier(20, max_features=1)
    expected = fit_and_score(model, X.iloc[rows], y[rows])
    assert fit_and_score(model, with_identifier.iloc[rows], y[rows]) > expected - 0.015


@pytest.mark.parametrize("criterion", ["squared_error", "absolute_error", "poisson"])
def test_informative_feature_with_few_rows_per_category_is_used(criterion):
    rng = np.random.default_rng(0)
    codes = rng.integers(ROW_COUNT // 6, size=2 * ROW_COUNT)
    X = pd.DataFrame({"noise": rng.normal(size=len(codes)), "key": format_identifiers(codes)})
    y = 2 + 3 * (codes % 2) + 0.2 * rng.normal(size=len(codes))
    assert fit_and_score(rf.RandomForestRegressor(10, criterion=criterion), X, y) > 0.85


def test_feature_that_matters_only_in_an_interaction_is_used():
    index = np.arange(2 * ROW_COUNT)
    codes = index % 100
    flags = index // 100 % 2
    X = pd.DataFrame({"flag": flags, "key": format_identifiers(codes)})
    assert fit_and_score(rf.DecisionTreeClassifier(), X, flags != codes % 2) == 1


@pytest.mark.parametrize("category_count", [2, 3, 10])
def test_tiny_table_with_one_row_per_category_is_fitted(category_count):
    X = format_identifiers(range(category_count)).to_frame("key")
    y = np.arange(category_count)
    assert_array_equal(rf.DecisionTreeClassifier().fit(X, y).predict(X), y)
    assert_array_equal(rf.DecisionTreeRegressor().fit(X, y).predict(X), y)
