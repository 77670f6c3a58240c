"""SHAP interaction values against Shapley's definition, shap and XGBoost."""

import itertools
import math

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import rustforest as rf
from rustforest import _core
from rustforest.inspection import shap_interaction_values, shap_values

from support.shap_games import TASKS, compute_coalition_values, fit_small_forest, make_data


def compute_reference_interaction_index(coalition_values, feature_count, first, second):
    """Return the Shapley interaction index, as a sum over all coalitions of the other features."""
    return sum(
        (
            coalition_values[coalition | {first, second}]
            - coalition_values[coalition | {first}]
            - coalition_values[coalition | {second}]
            + value
        )
        / ((feature_count - 1) * math.comb(feature_count - 2, len(coalition)))
        for coalition, value in coalition_values.items()
        if coalition.isdisjoint({first, second})
    )


def assert_consistent_with_shap_values(model, X):
    """Check the symmetry and the row sums, which determine the diagonal. Return the values."""
    result = shap_interaction_values(model, X)
    expected = shap_values(model, X)
    assert_array_equal(result.values, result.values.swapaxes(1, 2))
    assert_allclose(result.values.sum(axis=2), expected.values, atol=1e-12)
    assert_allclose(result.base_values, expected.base_values, atol=1e-12)
    assert result.feature_names == expected.feature_names
    return result.values


@pytest.mark.parametrize("missing", ["learn", "impute", "skip"])
@pytest.mark.parametrize("task", TASKS)
def test_values_match_shapley_definition(task, missing):
    model, X = fit_small_forest(task, missing)
    values = assert_consistent_with_shap_values(model, X[:10])
    for index, row in enumerate(model._encode_table(X[:10], model._fitted.schema)):
        coalition_values = compute_coalition_values(model, row)
        for first, second in itertools.combinations(range(len(row)), 2):
            expected = compute_reference_interaction_index(
                coalition_values, len(row), first, second
            )
            assert_allclose(values[index, first, second], np.squeeze(expected) / 2, atol=1e-12)


@pytest.mark.parametrize("is_classification", [False, True])
def test_values_match_shap_package(is_classification):
    shap = pytest.importorskip("shap")
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 12)).astype(np.float32)
    y = X[:, :4].prod(axis=1) + X[:, 4] + rng.normal(size=400)
    estimator_class = rf.RandomForestClassifier if is_classification else rf.RandomForestRegressor
    model = estimator_class(3, random_state=0)
    model.fit(X, np.digitize(y, [-1, 1]) if is_classification else y)
    actual = shap.Explanation(**shap_interaction_values(model, X[:9]))
    expected = shap.TreeExplainer(model).shap_interaction_values(X[:9])
    assert_allclose(actual.values, expected, atol=1e-9)


@pytest.mark.parametrize("class_count", [0, 2, 3])
def test_values_match_xgboost_with_categories_and_missing_values(class_count):
    xgboost = pytest.importorskip("xgboost")
    pytest.importorskip("treelite")
    X, y = make_data(500)
    table = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "c": X[:, 3] % 50})
    table["category"] = pd.Series(X[:, 2]).map("c{:.0f}".format, "ignore").astype("category")
    source_class = xgboost.XGBClassifier if class_count else xgboost.XGBRegressor
    source = source_class(n_estimators=5, enable_categorical=True, n_jobs=1)
    source.fit(table, np.digitize(y, range(1, class_count)) if class_count else y)
    rows = xgboost.DMatrix(table[:40], enable_categorical=True)
    # XGBoost has the classes on axis 1, and the base value as a last feature.
    expected = source.get_booster().predict(rows, pred_interactions=True, strict_shape=True)
    expected = np.moveaxis(expected, 1, -1)
    result = shap_interaction_values(rf.from_xgboost(source), table[:40])
    assert_allclose(result.values, expected[:, :-1, :-1].squeeze(), atol=1e-5)
    assert_allclose(result.base_values, expected[:, -1, -1].squeeze(), atol=1e-5)


def test_values_match_closed_form_on_a_path_of_300_features():
    # The tree is a chain. Only the last row, which is all zeros, follows it to its end.
    feature_count = 300
    X = np.eye(feature_count + 1, feature_count)
    y = np.arange(feature_count + 1) == feature_count
    model = rf.DecisionTreeRegressor(random_state=0).fit(X, y)
    assert model.get_depth() == feature_count
    values = assert_consistent_with_shap_values(model, X[-2:])[1]

    # The game of that row is a product, with the factor 1 for a known feature and its zero
    # fraction otherwise. The coefficients of a polynomial sum it over all coalitions of a size.
    is_split = model.tree_.children_left >= 0
    features = model.tree_.feature[is_split]
    zero_fractions = 1 - 1 / model.tree_.n_node_samples[is_split]
    other_count = feature_count - 2
    size_weights = [
        1 / ((other_count + 1) * math.comb(other_count, size)) for size in range(other_count + 1)
    ]
    for pair in ([0, 1], [0, 299], [150, 151], [298, 299]):
        sums_by_size = np.poly(-np.delete(zero_fractions, pair))
        expected = np.prod(1 - zero_fractions[pair]) * (sums_by_size @ size_weights) / 2
        assert values[tuple(features[pair])] == pytest.approx(expected, rel=1e-9)


def test_depth_above_5000_on_two_features():
    # Alternating labels make each split separate a single row.
    indices = np.arange(6000)
    X = np.c_[indices, indices].astype(float)
    model = rf.DecisionTreeClassifier(max_features=1, random_state=0).fit(X, indices % 2)
    assert model.get_depth() > 5000
    row = np.array([3000.0, 10.0])
    values = assert_consistent_with_shap_values(model, np.array([row, row]))
    base_value = shap_values(model, row[None]).base_values
    assert_allclose(values[:1].sum(axis=(1, 2)) + base_value, model.predict_proba([row]), atol=1e-9)


def test_values_do_not_depend_on_the_target_offset():
    X, y = make_data()
    y = np.round(y * 64) / 64
    shifted, expected = (
        shap_interaction_values(rf.DecisionTreeRegressor(random_state=0).fit(X, y + offset), X)
        for offset in (2.0**20, 0)
    )
    assert_allclose(shifted.values, expected.values, atol=1e-9)


@pytest.mark.parametrize(
    "model",
    [
        rf.RandomForestClassifier(5, voting="hard"),
        rf.HistGradientBoostingClassifier(max_iter=3),
        rf.GradientBoostingRegressor(n_estimators=3),
        rf.AdaBoostClassifier(rf.DecisionTreeClassifier(max_depth=3), n_estimators=3),
        rf.BaggingRegressor(n_estimators=3, max_features=2),
        rf.IsolationForest(n_estimators=3),
        rf.VotingRegressor(
            [("tree", rf.DecisionTreeRegressor()), ("forest", rf.ExtraTreesRegressor(2))],
            weights=[1, 3],
        ),
    ],
    ids=lambda model: type(model).__name__,
)
def test_values_sum_to_shap_values(model):
    seed_names = [name for name in model.get_params() if name.endswith("random_state")]
    model.set_params(**dict.fromkeys(seed_names, 2))
    X, y = make_data(200)
    table = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "text": np.where(X[:, 2] % 3, "u", "v")})
    values = assert_consistent_with_shap_values(model.fit(table, np.digitize(y, [1, 2])), table)
    assert values[:, 0, 1].any()


@pytest.mark.parametrize("class_count", [0, 3])
@pytest.mark.parametrize("missing", ["learn", "skip"])
def test_values_are_identical_for_any_thread_count_kernel_and_batch(
    missing, class_count, monkeypatch
):
    X, y = make_data(2000)
    estimator_class = rf.RandomForestClassifier if class_count else rf.RandomForestRegressor
    model = estimator_class(50 if class_count else 15, missing=missing, categorical_features=[2])
    model.set_params(random_state=0, n_jobs=1)
    model.fit(X, np.digitize(y, range(1, class_count)) if class_count else y)
    # The trees form several tasks.
    assert sum(model._fitted.trees.node_counts[:-1]) > 2**15
    expected = shap_interaction_values(model, X[:21]).values
    model.set_params(n_jobs=3)
    for kernel in _core.list_simd_levels():
        monkeypatch.setenv("RUSTFOREST_KERNEL", kernel)
        for rows in (slice(21), slice(7, 8), slice(2, 5)):
            assert_array_equal(shap_interaction_values(model, X[rows]).values, expected[rows])


@pytest.mark.parametrize("explain", [shap_values, shap_interaction_values])
def test_parallelism_over_rows_matches_parallelism_over_trees(explain):
    X, y = make_data(2000)
    model = rf.RandomForestRegressor(16, random_state=0, n_jobs=1).fit(X, y)
    assert sum(model._fitted.trees.node_counts[:-1]) > 2**15
    assert_array_equal(explain(model, X[:1000]).values[-3:], explain(model, X[997:1000]).values)


def test_wide_sparse_input_matches_dense():
    # With this many features and classes, every block has a single row.
    X = sparse.random_array((200, 400), density=0.05, rng=0, format="csc")
    model = rf.RandomForestClassifier(10, random_state=0).fit(X, np.arange(200) % 10)
    values = assert_consistent_with_shap_values(model, X[:3])
    assert_array_equal(values, shap_interaction_values(model, X[:3].toarray()).values)


def test_single_leaf_has_zero_values():
    model = rf.DecisionTreeRegressor().fit([[1, 2], [3, 4]], [5, 5])
    result = shap_interaction_values(model, [[1, 2]])
    assert result.values.tolist() == [[[0, 0], [0, 0]]]
    assert result.base_values.tolist() == [5]


def test_oversized_output_raises_memory_error_with_its_size():
    model = rf.DecisionTreeRegressor().fit(sparse.eye_array(2, 10**6), [0, 1])
    # The second size exceeds 2^63 bytes.
    for row_count, size in [(1000, "7,450,580.6 GiB"), (2_000_000, "14,901,161,193.8 GiB")]:
        with pytest.raises(MemoryError, match=f"need {size}.*{row_count}, 1000000, 1000000"):
            shap_interaction_values(model, sparse.csr_array((row_count, 10**6)))


def test_invalid_input_raises():
    X, y = make_data()
    with pytest.raises(TypeError, match="shap_interaction_values needs a rustforest tree model"):
        shap_interaction_values("forest", X)
    with pytest.raises(ValueError, match="median of its trees"):
        shap_interaction_values(rf.AdaBoostRegressor(n_estimators=2).fit(X, y), X)
    with pytest.raises(ValueError, match="Column 1 of X contains infinity"):
        shap_interaction_values(rf.DecisionTreeRegressor().fit(X, y), [[0, np.inf, 0, 0]])
