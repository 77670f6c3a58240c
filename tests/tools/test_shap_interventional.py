"""Interventional SHAP values against Shapley's definition and the shap package."""

import math

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import rustforest as rf
from rustforest import _core
from rustforest.inspection import shap_values

from support.shap_games import TASKS, fit_task_forest, make_data
from support.synthetic import make_regression_data, predict_response

# With few background rows, these parameters select each of the engine's three kernels.
KERNEL_PARAMS = {
    "dense_patterns": {"max_depth": 6},
    "pruned_patterns": {"min_samples_leaf": 1},
    "row_pairs": {"min_samples_leaf": 4, "missing": "skip"},
}
for_each_kernel = pytest.mark.parametrize("params", KERNEL_PARAMS.values(), ids=list(KERNEL_PARAMS))


def compute_reference(predict, row, background):
    """Return the Shapley values and the base value, from the predictions for all coalitions."""
    feature_count = len(row)
    coalitions = np.arange(2**feature_count)
    is_present = (coalitions[:, None] >> np.arange(feature_count) & 1).astype(bool)
    predictions = predict(np.where(is_present[:, None], row, background).reshape(-1, feature_count))
    if isinstance(predictions, list):
        predictions = np.hstack(predictions)
    means = predictions.reshape(len(coalitions), len(background), -1).mean(axis=1)
    values = np.zeros((feature_count, means.shape[1]))
    for coalition, feature in np.argwhere(~is_present):
        gain = means[coalition | 1 << feature] - means[coalition]
        subset_count = math.comb(feature_count - 1, is_present[coalition].sum())
        values[feature] += gain / (feature_count * subset_count)
    return np.squeeze(values), np.squeeze(means[0])


def assert_matches_definition(model, predict, X, background):
    result = shap_values(model, X, background=background)
    for index, row in enumerate(X):
        expected_values, expected_base_value = compute_reference(predict, row, background)
        assert_allclose(result.values[index], expected_values, atol=1e-12)
        assert_allclose(result.base_values[index], expected_base_value, atol=1e-12)


@for_each_kernel
@pytest.mark.parametrize("task", TASKS)
def test_forest_values_match_shapley_definition(task, params):
    X, y = make_data(3000)
    model = fit_task_forest(task, X, y, categorical_features=[2], **params)
    predict = model.predict if "regression" in task else model.predict_proba
    X[0, 2] = X[20, 2] = 99  # An unknown category.
    assert_matches_definition(model, predict, X[:19], X[15:50])


@for_each_kernel
@pytest.mark.parametrize("background_count", [1, 128, 129, 700])
def test_every_background_row_is_used(background_count, params):
    X, y = make_data(5000)
    model = rf.RandomForestRegressor(1, random_state=0, **params).fit(X, y)
    assert_matches_definition(model, model.predict, X[-2:], X[:background_count])


@pytest.mark.parametrize(
    ("model", "method"),
    [
        (rf.HistGradientBoostingClassifier(max_iter=20), "decision_function"),
        (rf.HistGradientBoostingRegressor(max_iter=50), "predict"),
        (rf.GradientBoostingClassifier(n_estimators=5), "decision_function"),
        (rf.RandomForestClassifier(5, min_samples_leaf=5, voting="hard"), "predict_proba"),
        (rf.BaggingRegressor(n_estimators=3, max_features=3), "predict"),
        (rf.DecisionTreeRegressor(min_samples_split=10**6), "predict"),
        (
            rf.VotingRegressor(
                [("a", rf.DecisionTreeRegressor()), ("b", rf.ExtraTreesRegressor(2))],
                weights=[1, 3],
            ),
            "predict",
        ),
    ],
    ids=lambda value: type(value).__name__,
)
def test_other_models_match_shapley_definition(model, method):
    X, y = make_data(400)
    model.fit(X, np.digitize(y, [1, 2]))
    assert_matches_definition(model, getattr(model, method), X[:4], X[4:24])


@pytest.mark.parametrize(
    ("feature_count", "max_depth"), [(40, 7), (12, None), (16, None), (17, None), (40, None)]
)
def test_values_match_shap_package(feature_count, max_depth):
    shap = pytest.importorskip("shap")
    X, y = make_regression_data(2000, feature_count)
    X = X.astype(np.float32)
    model = rf.ExtraTreesRegressor(2, max_depth=max_depth, max_features=1, random_state=0).fit(X, y)
    explainer = shap.TreeExplainer(model, X[:50], feature_perturbation="interventional")
    result = shap_values(model, X[50:90], background=X[:50])
    # shap stores leaf values as `float32`.
    assert_allclose(result.values, explainer.shap_values(X[50:90]), atol=1e-5)
    assert_allclose(result.base_values, explainer.expected_value, atol=1e-5)


@pytest.mark.parametrize("feature_count", [8, 9, 20, 32, 33, 64, 65, 150])
def test_conjunction_of_many_features_is_shared_equally(feature_count):
    # The tree is one path, whose last leaf predicts 1 if all features are 1.
    X = np.r_[1 - np.eye(feature_count), np.ones((1, feature_count))]
    tree = rf.DecisionTreeRegressor().fit(X, X.all(axis=1))
    assert tree.get_depth() == feature_count
    rows = np.array([np.ones(feature_count), np.zeros(feature_count)])
    values = shap_values(tree, rows, background=rows).values
    assert_allclose(values, (rows - 0.5) / feature_count, rtol=1e-12)


@for_each_kernel
def test_bits_are_independent_of_batch_threads_simd_level_and_sparsity(params, monkeypatch):
    X, y = make_data(2500)
    model = rf.RandomForestRegressor(3, random_state=0, n_jobs=1, **params).fit(X, y)
    background = X[:3] if "missing" in params else X[:150]
    expected = shap_values(model, X, background=background).values
    assert_array_equal(shap_values(model, X[[77]], background=background).values, expected[[77]])
    model.n_jobs = 5
    for simd_level in _core.list_simd_levels():
        monkeypatch.setenv("RUSTFOREST_KERNEL", simd_level)
        actual = shap_values(
            model, sparse.csr_array(X[-99:]), background=sparse.csc_array(background)
        )
        assert_array_equal(actual.values, expected[-99:])


def test_background_can_be_raw_table():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"city": rng.choice(["a", "b", "c", None], 300), "size": rng.normal(size=300)})
    model = rf.RandomForestRegressor(3, random_state=0).fit(X, (X.city == "b") + X["size"])
    # The background has its own category codes.
    background = X[X.city == "c"].astype({"city": "category"})
    result = shap_values(model, X, background=background)
    assert_allclose(result.base_values, predict_response(model, background).mean())
    assert_allclose(result.base_values + result.values.sum(axis=1), model.predict(X), atol=1e-12)
    assert not result.values[X.city == "c", 0].any()


@pytest.mark.parametrize(
    "background", [np.empty((0, 5)), np.ones((3, 4)), np.full((3, 5), np.inf), np.ones(5), 100]
)
def test_error_names_invalid_background(background):
    X, y = make_regression_data(50)
    model = rf.DecisionTreeRegressor().fit(X, y)
    with pytest.raises((TypeError, ValueError), match="background"):
        shap_values(model, X, background=background)


@pytest.mark.parametrize(
    "model", [rf.AdaBoostClassifier(n_estimators=5), rf.IsolationForest(n_estimators=5)], ids=str
)
def test_values_sum_to_same_output_as_path_dependent_values(model):
    X, y = make_regression_data(200)
    model.fit(X, y > np.median(y))
    expected = shap_values(model, X[:20])
    actual = shap_values(model, X[:20], background=X[20:])
    assert_allclose(
        actual.base_values + actual.values.sum(axis=1),
        expected.base_values + expected.values.sum(axis=1),
        atol=1e-12,
    )
