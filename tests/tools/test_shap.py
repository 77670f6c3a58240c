"""SHAP values against Shapley's definition and the shap package."""

import datetime as dt
import math
import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import NotFittedError

import rustforest as rf
from rustforest import _core
from rustforest.inspection import shap_values

from support.shap_games import TASKS, compute_coalition_values, fit_small_forest, make_data


def compute_reference_shap_values(model, row):
    """Sum over all coalitions."""
    feature_count = len(row)
    coalition_values = compute_coalition_values(model, row)
    values = [
        sum(
            (coalition_values[coalition | {feature}] - coalition_values[coalition])
            / (feature_count * math.comb(feature_count - 1, len(coalition)))
            for coalition in coalition_values
            if feature not in coalition
        )
        for feature in range(feature_count)
    ]
    return np.squeeze(values), np.squeeze(coalition_values[frozenset()])


@pytest.mark.parametrize("missing", ["learn", "impute", "skip"])
@pytest.mark.parametrize("task", TASKS)
def test_values_match_shapley_definition(task, missing):
    model, X = fit_small_forest(task, missing)
    result = shap_values(model, X[:10])
    for index, row in enumerate(model._encode_table(X[:10], model._fitted.schema)):
        values, base_value = compute_reference_shap_values(model, row)
        assert_allclose(result.values[index], values, atol=1e-12)
        assert_allclose(result.base_values[index], base_value, atol=1e-12)


@pytest.mark.parametrize("is_classification", [False, True])
def test_values_match_shap_package(is_classification):
    shap = pytest.importorskip("shap")
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 30)).astype(np.float32)
    y = X[:, :12].sum(axis=1) + rng.normal(size=1500)
    estimator_class = rf.RandomForestClassifier if is_classification else rf.RandomForestRegressor
    model = estimator_class(4, random_state=0).fit(
        X, np.digitize(y, [-2, 2]) if is_classification else y
    )
    actual = shap.Explanation(**shap_values(model, X[:37]))
    expected = shap.TreeExplainer(model)(X[:37])
    assert_allclose(actual.values, expected.values, atol=1e-9)
    assert_allclose(actual.base_values, expected.base_values, atol=1e-9)


def test_values_sum_to_prediction_for_depth_above_250():
    X = np.eye(300)
    y = np.random.default_rng(0).normal(size=300)
    model = rf.DecisionTreeRegressor().fit(X, y)
    result = shap_values(model, X[::10])
    assert model.get_depth() > 250
    assert_allclose(result.values.sum(axis=1) + result.base_values, y[::10], atol=1e-10)


@pytest.mark.parametrize("parameters", [{"voting": "hard"}, {"missing": "skip"}])
def test_values_sum_to_probabilities(parameters):
    X, y = make_data()
    model = rf.RandomForestClassifier(9, min_samples_leaf=4, categorical_features=[2], **parameters)
    result = shap_values(model.fit(X, np.digitize(y, [1, 2])), X)
    total = result.values.sum(axis=1) + result.base_values
    assert_allclose(total, model.predict_proba(X), atol=1e-12)


def test_boosted_values_sum_the_trees_of_each_output():
    X, y = make_data(400)
    boosted = rf.HistGradientBoostingClassifier(max_iter=3).fit(X, np.digitize(y, [1, 2]))
    tree_results = []
    single_tree = rf.DecisionTreeRegressor().fit(X, y)
    for tree_index in range(9):
        trees = boosted._fitted.trees.select_trees([tree_index])
        single_tree._fitted = replace(single_tree._fitted, trees=trees)
        tree_results.append(shap_values(single_tree, X))
    result = shap_values(boosted, X)
    for output, baseline in enumerate(boosted._fitted.trees.baseline):
        output_results = tree_results[output::3]
        assert_allclose(
            result.values[..., output],
            sum(tree_result.values for tree_result in output_results),
            atol=1e-12,
        )
        assert_allclose(
            result.base_values[:, output],
            baseline + sum(tree_result.base_values for tree_result in output_results),
        )


@pytest.mark.parametrize("class_count", [0, 2, 3])
@pytest.mark.parametrize("missing", ["learn", "skip"])
def test_values_are_identical_for_any_thread_count_kernel_and_batch(
    missing, class_count, monkeypatch
):
    X, y = make_data(2000)
    estimator_class = rf.RandomForestClassifier if class_count else rf.RandomForestRegressor
    model = estimator_class(20, missing=missing, categorical_features=[2], random_state=0, n_jobs=1)
    model.fit(X, np.digitize(y, range(1, class_count)) if class_count else y)
    expected = shap_values(model, X[:41]).values
    model.set_params(n_jobs=3)
    for kernel in _core.list_simd_levels():
        monkeypatch.setenv("RUSTFOREST_KERNEL", kernel)
        assert_array_equal(shap_values(model, X[:41]).values, expected)
        assert_array_equal(shap_values(model, X[7:8]).values, expected[7:8])


def test_sparse_matches_dense():
    X = sparse.random_array((200, 500), density=0.05, rng=0, format="csc")
    model = rf.RandomForestClassifier(5, random_state=0).fit(X, np.arange(200) % 3)
    assert_array_equal(shap_values(model, X).values, shap_values(model, X.toarray()).values)


def test_result_contains_feature_names_categories_and_dates():
    days = pd.to_datetime(["2020-01-01", None, "2021-05-05", "2022-01-01"])
    X = pd.DataFrame({"town": ["Ely", "Rye", None, "Ely"], "day": days, "size": [1, 2, 3, 4]})
    result = shap_values(rf.DecisionTreeRegressor().fit(X, [1, 2, 3, 4]), X)
    assert result.feature_names == ["town", "day", "size"]
    assert result.data[0].tolist() == ["Ely", days[0], 1]
    assert pd.isna(result.data[1, 1])
    assert result.data[2, 0] == "(missing)"
    assert_array_equal(pickle.loads(pickle.dumps(result)).values, result["values"])


def test_single_leaf_has_zero_values():
    result = shap_values(rf.DecisionTreeClassifier().fit([[1], [2]], ["a", "a"]), [[1]])
    assert (result.values.tolist(), result.base_values.tolist()) == ([[0]], [1])


def test_invalid_input_raises():
    X, y = make_data()
    with pytest.raises(TypeError, match="needs a rustforest tree model, got str"):
        shap_values("forest", X)
    with pytest.raises(NotFittedError):
        shap_values(rf.DecisionTreeRegressor(), X)
    model = rf.RandomForestClassifier(2, missing="skip").fit(X, y > 1)
    with pytest.raises(ValueError, match="Column 1 of X contains infinity"):
        shap_values(model, np.array([[0, np.inf, 0, 0]]))
    with pytest.raises(ValueError, match="3 features"):
        shap_values(model, X[:, :3])
    with pytest.raises(ValueError, match='voting="soft"'):
        shap_values(model.set_params(voting="hard"), X)


@pytest.mark.parametrize("class_count", [0, 2, 3])
def test_boosted_values_sum_to_raw_predictions(class_count):
    X, y = make_data(400)
    estimator_class = (
        rf.HistGradientBoostingClassifier if class_count else rf.HistGradientBoostingRegressor
    )
    model = estimator_class(max_iter=8, categorical_features=[2])
    model.fit(X, np.digitize(y, range(1, class_count)) if class_count else y)
    result = shap_values(model, X)
    raw_predictions = model.decision_function(X) if class_count else model.predict(X)
    assert_allclose(result.values.sum(axis=1) + result.base_values, raw_predictions, atol=1e-12)
    assert_array_equal(shap_values(model, X[:1]).values, result.values[:1])


@pytest.mark.parametrize("categories", [["red", "blue"], [10, 20]])
def test_shap_scatter_plots_a_categorical_column_with_missing_values(categories):
    shap = pytest.importorskip("shap")
    X = pd.DataFrame({"category": pd.Categorical([*categories, None] * 5)})
    model = rf.DecisionTreeRegressor().fit(X, [0, 1, 2] * 5)
    pyplot.switch_backend("agg")
    figure, axes = pyplot.subplots()
    shap.plots.scatter(shap.Explanation(**shap_values(model, X))[:, 0], ax=axes, show=False)
    pyplot.close(figure)
    assert np.ptp(axes.collections[0].get_offsets()[:, 1]) > 0.99
    if isinstance(categories[0], str):
        assert {tick.get_text() for tick in axes.get_xticklabels()} == {*categories, "(missing)"}


@pytest.mark.parametrize(
    ("values", "dtype", "expected_positions"),
    [
        (["2020-01-01", "2021-07-02"], "datetime64[us]", [2020, 2021.5]),
        (["2020-01-01", "2021-07-02"], "datetime64[us, UTC]", [2020, 2021.5]),
        (pd.to_datetime(["2020-01-01", "2021-07-02"]), "category", [2020, 2021.5]),
        (["12h", "72h"], "timedelta64[us]", [0.5, 3]),
        ([dt.time(6), dt.time(18, 30)], object, [6, 18.5]),
    ],
)
def test_shap_scatter_plots_temporal_feature_on_numeric_axis(values, dtype, expected_positions):
    shap = pytest.importorskip("shap")
    X = pd.DataFrame({"time": pd.Series([*values, None, None] * 5, dtype=dtype), "size": range(20)})
    model = rf.DecisionTreeRegressor().fit(X, [0, 1, 2, 2] * 5)
    result = shap_values(model, X)
    assert result.data[:2, 0].tolist() == X["time"][:2].tolist()
    explanation = shap.Explanation(**pickle.loads(pickle.dumps(result)))
    pyplot.switch_backend("agg")
    figure, (axes, colored_axes) = pyplot.subplots(2)
    shap.plots.scatter(explanation[:, "time"], ax=axes, show=False)
    shap.plots.scatter(explanation[:, "size"], color=explanation, ax=colored_axes, show=False)
    pyplot.close(figure)
    positions = np.ma.compressed(axes.collections[0].get_offsets()[:, 0])
    assert_allclose(np.sort(positions), np.repeat(expected_positions, 5), atol=0.01)
