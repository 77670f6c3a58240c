"""Single trees against a brute-force search and scikit-learn, and their invariances."""

import numpy as np
import pytest
import sklearn.tree
from numpy.testing import assert_allclose, assert_array_equal

import rustforest as rf

from support.synthetic import (
    FORESTS,
    TREES,
    create_small_model,
    make_classification_data,
    make_data_for,
    make_regression_data,
    predict_response,
)


def compute_class_fractions(y):
    return np.unique(y, return_counts=True)[1] / len(y)


IMPURITY = {
    "gini": lambda y: 1 - (compute_class_fractions(y) ** 2).sum(),
    "entropy": lambda y: -(compute_class_fractions(y) * np.log2(compute_class_fractions(y))).sum(),
    "squared_error": np.var,
    "absolute_error": lambda y: np.abs(y - np.median(y)).mean(),
    "poisson": lambda y: (y * np.log(y / y.mean())).mean(),
}


def compute_split_loss(criterion, y, goes_left):
    return sum(side.sum() * IMPURITY[criterion](y[side]) for side in (goes_left, ~goes_left))


@pytest.mark.parametrize("criterion", IMPURITY)
@pytest.mark.parametrize("seed", range(3))
def test_every_split_matches_brute_force_optimum(criterion, seed):
    is_classification = criterion in ("gini", "entropy")
    make_data = make_classification_data if is_classification else make_regression_data
    X, y = make_data(70, 3, seed)
    X[:, 1] = X[:, 1].round()
    y = y if is_classification else np.exp(y)
    model = TREES[not is_classification](criterion=criterion, random_state=seed).fit(X, y)
    tree = model.tree_
    reaches_node = model.decision_path(X).toarray().astype(bool)
    assert tree.node_count > 10
    for node in np.flatnonzero(tree.children_left >= 0):
        node_X = X[reaches_node[:, node]]
        node_y = y[reaches_node[:, node]]
        candidate_splits = [
            column <= value for column in node_X.T for value in np.unique(column)[:-1]
        ]
        chosen_split = node_X[:, tree.feature[node]] <= tree.threshold[node]
        min_loss = min(
            compute_split_loss(criterion, node_y, goes_left) for goes_left in candidate_splits
        )
        assert compute_split_loss(criterion, node_y, chosen_split) == pytest.approx(
            min_loss, abs=1e-9
        )
        assert tree.impurity[node] == pytest.approx(IMPURITY[criterion](node_y), abs=1e-9)


def test_threshold_is_midpoint_of_adjacent_values_in_node():
    X = [[0, 0.0], [0, 10.0], [1, 1.0], [1, 9.0]]
    tree = rf.DecisionTreeRegressor().fit(X, [0, 1, 50, 50]).tree_
    assert tree.threshold[tree.feature == 1] == pytest.approx([5.0])


@pytest.mark.parametrize("estimator_class", TREES + FORESTS)
@pytest.mark.parametrize("start", [1.0, 1.7e18, -1e-300, 1e300])
def test_adjacent_floats_are_separated(estimator_class, start):
    X = np.repeat(start + np.arange(8) * np.spacing(start), 20)[:, None]
    y = np.arange(160) // 20 % 2
    assert_array_equal(create_small_model(estimator_class).fit(X, y).predict(X), y)


@pytest.mark.parametrize("estimator_class", TREES + FORESTS)
def test_predictions_are_invariant_to_feature_scale(estimator_class):
    X, y = make_data_for(estimator_class)
    scaled = X * 2.0 ** np.array([-60, 0, 9, 30, 70])
    assert_array_equal(
        predict_response(create_small_model(estimator_class).fit(scaled[:300], y[:300]), scaled),
        predict_response(create_small_model(estimator_class).fit(X[:300], y[:300]), X),
    )


@pytest.mark.parametrize(("scale", "offset"), [(2.0**-900, 0), (2.0**900, 0), (1, 2.0**30)])
def test_splits_are_invariant_to_target_scale_and_offset(scale, offset):
    X, y = make_regression_data()
    y = (y * 1024).round() / 1024
    transformed_model = create_small_model(rf.RandomForestRegressor).fit(X, y * scale + offset)
    assert_array_equal(
        transformed_model.apply(X), create_small_model(rf.RandomForestRegressor).fit(X, y).apply(X)
    )


@pytest.mark.parametrize(
    "estimator_class", [*TREES, rf.ExtraTreesClassifier, rf.ExtraTreesRegressor]
)
def test_integer_weights_equal_repeated_rows(estimator_class):
    X, y = make_data_for(estimator_class)
    weights = np.random.default_rng(1).integers(4, size=len(y))
    repeated = create_small_model(estimator_class).fit(X.repeat(weights, axis=0), y.repeat(weights))
    assert_allclose(
        predict_response(create_small_model(estimator_class).fit(X, y, weights), X),
        predict_response(repeated, X),
    )


@pytest.mark.parametrize("estimator_class", TREES + FORESTS)
@pytest.mark.parametrize("scale", [2.0**-800, 2.0**800])
def test_predictions_are_invariant_to_weight_scale(estimator_class, scale):
    X, y = make_data_for(estimator_class)
    weights = np.random.default_rng(1).uniform(size=len(y))
    assert_allclose(
        predict_response(create_small_model(estimator_class).fit(X, y, weights * scale), X),
        predict_response(create_small_model(estimator_class).fit(X, y, weights), X),
    )


@pytest.mark.parametrize(
    "params",
    [
        {"max_depth": 4},
        {"min_samples_leaf": 7},
        {"min_samples_leaf": 0.05},
        {"min_samples_split": 30},
        {"min_weight_fraction_leaf": 0.04},
        {"min_impurity_decrease": 0.004},
        {"max_leaf_nodes": 13},
        {"ccp_alpha": 0.01},
        {"monotonic_cst": [1, 0, -1, 0, 0], "max_depth": 3},
        {"criterion": "absolute_error", "max_depth": 2},
    ],
    ids=str,
)
def test_tree_without_ties_matches_sklearn(params):
    X, y = make_regression_data()
    X = X.astype(np.float32)
    model = rf.DecisionTreeRegressor(**params).fit(X, y)
    reference = sklearn.tree.DecisionTreeRegressor(**params).fit(X, y)
    assert model.get_n_leaves() == reference.get_n_leaves()
    assert model.get_depth() == reference.get_depth()
    assert_allclose(model.predict(X), reference.predict(X))


def test_pruning_path_matches_sklearn():
    X, y = make_regression_data(120)
    actual = rf.DecisionTreeRegressor().cost_complexity_pruning_path(X, y)
    expected = sklearn.tree.DecisionTreeRegressor().cost_complexity_pruning_path(X, y)
    assert_allclose(actual.ccp_alphas, expected.ccp_alphas, atol=1e-12)
    assert_allclose(actual.impurities, expected.impurities, atol=1e-12)


def test_feature_importances_match_sklearn():
    X, y = make_regression_data()
    model = rf.DecisionTreeRegressor(min_samples_leaf=10).fit(X, y)
    reference = sklearn.tree.DecisionTreeRegressor(min_samples_leaf=10).fit(X, y)
    assert_allclose(model.feature_importances_, reference.feature_importances_)


@pytest.mark.parametrize("estimator_class", TREES + FORESTS)
def test_predictions_obey_monotonic_cst(estimator_class):
    X, y = make_classification_data(class_count=2)
    model = create_small_model(estimator_class, monotonic_cst=[0, -1, 1, 0, 0]).fit(X, y)
    for column, sign in [(1, -1), (2, 1)]:
        X_shifted = X + np.eye(5)[column] * 0.4
        increase = (predict_response(model, X_shifted) - predict_response(model, X)).reshape(
            len(X), -1
        )[:, -1]
        assert (sign * increase).min() >= 0


@pytest.mark.parametrize("estimator_class", TREES + FORESTS)
def test_multioutput_fit_learns_every_output(estimator_class):
    X, y = make_classification_data()
    Y = np.column_stack([y, X[:, 3] > 0])
    predicted = create_small_model(estimator_class).fit(X, Y).predict(X)
    assert predicted.shape == Y.shape
    assert (predicted.round() == Y).mean(axis=0).min() > 0.95


def make_outlier_table(outlier, output_count=1):
    rng = np.random.default_rng(0)
    X = rng.uniform(-2, 2, size=(600, 3))
    y = np.column_stack([X[:, 0] * (index + 1) + X[:, 1] ** 2 for index in range(output_count)])
    # These rows lie inside the feature range, where no split isolates them.
    rows = np.argsort(np.abs(X).max(axis=1))[:30:10]
    y[rows, 0] = outlier * np.array([1, -1, 0.3])
    return X, y


@pytest.mark.parametrize("output_count", [1, 3])
@pytest.mark.parametrize("outlier", [1e9, -1e15, 1e100, 1e290])
@pytest.mark.parametrize("scale", [1e-8, 1, 1e8])
@pytest.mark.parametrize("parameters", [{}, {"max_leaf_nodes": 12}])
def test_absolute_error_ignores_outlier_size(parameters, scale, outlier, output_count):
    model = rf.DecisionTreeRegressor(
        criterion="absolute_error", max_depth=6, min_samples_leaf=7, random_state=0, **parameters
    )
    X, y = make_outlier_table(100, output_count)
    expected = model.fit(X, y).predict(X)
    X, y = make_outlier_table(outlier, output_count)
    y[np.abs(y) > 100] *= np.sign(outlier)
    assert_allclose(model.fit(X, y * scale).predict(X) / scale, expected, atol=1e-12)


@pytest.mark.parametrize("category_count", [8, 40])
@pytest.mark.parametrize("output_count", [1, 2])
def test_absolute_error_splits_categories_despite_outlier(category_count, output_count):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.integers(category_count, size=800), rng.normal(size=800)])
    expected = np.repeat(X[:, :1] % 2, output_count, axis=1)
    y = expected + 0.05 * rng.normal(size=expected.shape)
    y[np.flatnonzero(expected[:, 0])[0], 0] = 1e15
    model = rf.DecisionTreeRegressor(
        criterion="absolute_error", max_depth=1, categorical_features=[0]
    )
    assert_allclose(model.fit(X, y).predict(X).reshape(y.shape), expected, atol=0.05)


@pytest.mark.parametrize("criterion", ["squared_error", "poisson", "absolute_error"])
@pytest.mark.parametrize("outlier", [1e15, 1e100])
@pytest.mark.parametrize("scale", [1e-8, 1e8])
def test_outlier_does_not_reduce_precision_of_other_rows(criterion, outlier, scale):
    X = np.random.default_rng(0).uniform(size=(500, 2))
    y = np.floor(4 * X[:, 0]) + 1
    model = rf.DecisionTreeRegressor(criterion=criterion, random_state=0)
    y[0] = 1e6
    expected_leaf_count = model.fit(X, y).get_n_leaves()
    y[0] = outlier
    assert_allclose(model.fit(X, y * scale).predict(X), y * scale)
    assert model.get_n_leaves() <= expected_leaf_count + 2
