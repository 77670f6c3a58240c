"""`IsolationForest` against a naive path-length oracle, and against scikit-learn."""

import io
import math
import tracemalloc

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import sklearn
import sklearn.ensemble
import treelite
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.metrics import roc_auc_score
from sklearn.utils.estimator_checks import parametrize_with_checks

import rustforest as rf
from rustforest._nodes import TreeArrays
from rustforest.export import encode, to_onnx, to_treelite
from rustforest.inspection import shap_values


def make_table(row_count=600, seed=0):
    """Return continuous, binary, categorical and missing values, and timestamps."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "size": rng.normal(size=row_count),
            "flag": rng.random(row_count) < 0.05,
            "color": rng.choice(["red", "green", "blue", None], row_count),
            "city": [f"city {code}" for code in rng.zipf(1.5, row_count) % 80],
            "stamp": 1.7e9 + rng.random(row_count),
            "constant": np.where(rng.random(row_count) < 0.1, np.nan, 1.0),
        }
    )
    table.loc[rng.random(row_count) < 0.1, "size"] = np.nan
    return table


def make_matrix(row_count=600, feature_count=5):
    return np.random.default_rng(0).normal(size=(row_count, feature_count))


def compute_expected_path_length(row_count):
    if row_count <= 2:
        return max(row_count - 1, 0)
    return 2 * (math.log(row_count - 1) + np.euler_gamma) - 2 * (row_count - 1) / row_count


def goes_left(nodes, node, value):
    if math.isnan(value):
        return nodes.missing_left[node]
    if node in nodes.categories:
        return (int(value) in nodes.categories[node]) != nodes.missing_left[node]
    return value <= nodes.threshold[node]


def compute_naive_path_length(nodes, sample, row):
    """Route `row` and the training `sample` together. No stored count or value is read."""
    node = 0
    depth = 0
    while nodes.left[node] >= 0:
        feature = nodes.feature[node]
        is_left = goes_left(nodes, node, row[feature])
        remaining = [other for other in sample if goes_left(nodes, node, other[feature]) == is_left]
        depth += len(remaining) < len(sample)
        sample = remaining
        node = nodes.left[node] + (not is_left)
    return depth + compute_expected_path_length(len(sample))


def compute_naive_path_lengths(model, X_train, X):
    """Return an array of shape (trees, rows)."""
    training_matrix = encode(model, X_train, dtype=np.float64)
    rows = encode(model, X, dtype=np.float64).tolist()
    path_lengths = []
    for index, row_indices in enumerate(model.estimators_samples_):
        nodes = TreeArrays.from_model(model._fitted.trees, index)
        sample = training_matrix[np.unique(row_indices)].tolist()
        path_lengths.append([compute_naive_path_length(nodes, sample, row) for row in rows])
    return np.array(path_lengths)


def compute_inclusion_rates(model, row_count):
    samples = model.estimators_samples_
    return np.bincount(np.concatenate(samples), minlength=row_count) / len(samples)


def list_expected_failures(estimator):
    """Weights are sampling probabilities, so scikit-learn fails these too."""
    names = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]
    return dict.fromkeys(names, "sampling")


@parametrize_with_checks(
    [rf.IsolationForest(n_estimators=10)], expected_failed_checks=list_expected_failures
)
def test_check_estimator(estimator, check):
    check(estimator)


def test_parameters_and_defaults_match_sklearn():
    expected = sklearn.ensemble.IsolationForest().get_params()
    assert expected.items() <= rf.IsolationForest().get_params().items()


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize(
    "parameters", [{}, {"bootstrap": True}, {"max_features": 0.5}, {"max_samples": 0.3}], ids=str
)
@pytest.mark.parametrize("columns", [slice(None), ["size", "flag", "color", "city"]], ids=str)
def test_scores_match_naive_path_lengths(columns, parameters, is_weighted):
    X = make_table()[columns]
    # Some cities are unknown.
    X_new = make_table(130, seed=1)[columns]
    weights = np.arange(len(X)) % 4 if is_weighted else None
    model = rf.IsolationForest(
        **{"n_estimators": 4, "max_samples": 60} | parameters, random_state=0
    )
    model.fit(X, sample_weight=weights)
    mean_path_lengths = compute_naive_path_lengths(model, X, X_new).mean(axis=0)
    expected = -(2 ** (-mean_path_lengths / compute_expected_path_length(model.max_samples_)))
    scores = model.score_samples(X_new)
    assert_allclose(scores, expected, rtol=1e-9)
    assert_array_equal(model.score_samples(X_new[:3]), scores[:3])


def test_trees_stop_only_at_max_depth_or_identical_rows():
    X = np.random.default_rng(0).poisson(0.2, (500, 8)).astype(float)
    model = rf.IsolationForest(n_estimators=20, max_samples=100, random_state=0).fit(X)
    for tree, rows in zip(model.estimators_, model.estimators_samples_, strict=True):
        leaves = tree.apply(X[rows])
        depths = tree.tree_.compute_node_depths() - 1
        assert depths.max() <= 7
        assert len(set(leaves)) == tree.get_n_leaves()
        for leaf in set(leaves):
            assert depths[leaf] == 7 or len(np.unique(X[rows][leaves == leaf], axis=0)) == 1


def test_root_split_is_uniform_over_features_and_range():
    X = np.array([[0.0, 7, 10, 100], [1, 7, 20, 200]])
    model = rf.IsolationForest(n_estimators=1500, random_state=0).fit(X)
    features = np.array([tree.tree_.feature[0] for tree in model.estimators_])
    thresholds = np.array([tree.tree_.threshold[0] for tree in model.estimators_])
    assert_allclose(np.bincount(features) / 1500, [1 / 3, 0, 1 / 3, 1 / 3], atol=0.04)
    fractions = (thresholds - X[0, features]) / (X[1, features] - X[0, features])
    assert_allclose(np.quantile(fractions, [0.1, 0.5, 0.9]), [0.1, 0.5, 0.9], atol=0.04)


@pytest.mark.parametrize("bootstrap", [False, True])
def test_scores_and_auc_are_close_to_sklearn(bootstrap):
    X = make_matrix()
    X[:30] *= 2
    X[::7, 0] = np.nan
    parameters = {"n_estimators": 200, "bootstrap": bootstrap, "random_state": 0}
    expected = sklearn.ensemble.IsolationForest(**parameters).fit(X).score_samples(X)
    actual = rf.IsolationForest(**parameters).fit(X).score_samples(X)
    assert np.abs(actual - expected).mean() < 0.012
    is_anomaly = np.arange(len(X)) < 30
    expected_auc = roc_auc_score(is_anomaly, -expected)
    assert roc_auc_score(is_anomaly, -actual) == pytest.approx(expected_auc, abs=0.02)


@pytest.mark.parametrize("convert", [sparse.csr_array, sparse.csc_matrix, np.asfortranarray])
def test_model_is_independent_of_storage_and_threads(convert):
    X = make_matrix(feature_count=30)
    X[X < 1] = 0
    X[X > 2.5] = np.nan
    parameters = {"contamination": 0.1, "max_features": 20, "random_state": 0}
    expected = rf.IsolationForest(n_jobs=1, **parameters).fit(X).decision_function(X)
    model = rf.IsolationForest(n_jobs=2, **parameters).fit(convert(X))
    assert_array_equal(model.decision_function(convert(X)), expected)


@pytest.mark.parametrize(("scale", "offset"), [(1e-60, 0), (2.0**1021, 0), (1, 1e9)])
def test_training_scores_are_independent_of_feature_units(scale, offset):
    X = make_matrix(200)
    expected = rf.IsolationForest(n_estimators=10, random_state=0).fit(X).score_samples(X)
    X_scaled = X * scale + offset
    model = rf.IsolationForest(n_estimators=10, random_state=0).fit(X_scaled)
    assert_array_equal(model.score_samples(X_scaled), expected)


def test_fit_allocates_nothing_per_row():
    X = np.broadcast_to(make_matrix(1), (10**9, 5))
    tracemalloc.start()
    try:
        model = rf.IsolationForest(n_estimators=5).fit(X)
        assert tracemalloc.get_traced_memory()[1] < 10**6
    finally:
        tracemalloc.stop()
    assert np.max(model.estimators_samples_) > 0.9e9


@pytest.mark.parametrize("row_count", [1, 2, 3, 7, 100, 300])
def test_identical_rows_have_exactly_the_neutral_score(row_count):
    model = rf.IsolationForest().fit(np.ones((row_count, 2)))
    assert model.score_samples([[1, 1], [5, 0]]).tolist() == [-0.5, -0.5]


@pytest.mark.parametrize("category", ["rare", "unknown", None])
@pytest.mark.parametrize("frequent_count", [2, 3, 12])
def test_rare_and_unknown_categories_are_outliers(category, frequent_count):
    X = pd.DataFrame(make_matrix(3000, 2), columns=["a", "b"])
    X["kind"] = [f"kind {index % frequent_count}" for index in range(len(X))]
    X.loc[:5, "kind"] = "rare"
    model = rf.IsolationForest(contamination=0.2, random_state=0).fit(X)
    rows = [{"a": 0.0, "b": 0.0, "kind": kind} for kind in ("kind 0", category)]
    assert model.predict(rows).tolist() == [1, -1]


def test_frequent_missing_category_is_normal_but_rare_category_is_not():
    X = pd.DataFrame({"kind": ["a", "b", None] * 1000 + ["rare"], "a": make_matrix(3001)[:, 0]})
    model = rf.IsolationForest(contamination=0.1, random_state=0).fit(X)
    assert model.predict({"kind": [None, "rare"], "a": [0.0, 0.0]}).tolist() == [1, -1]


def test_identifier_column_is_not_split():
    X = pd.DataFrame({"id": [f"user {index}" for index in range(600)], "a": make_matrix()[:, 0]})
    model = rf.IsolationForest(n_estimators=10, random_state=0).fit(X)
    assert_array_equal(model.score_samples(X.assign(id="new")), model.score_samples(X))


@pytest.mark.parametrize("sample_size", [3, 15, 20])
@pytest.mark.parametrize("bootstrap", [False, True])
def test_rows_and_features_are_sampled_uniformly(bootstrap, sample_size):
    model = rf.IsolationForest(
        n_estimators=3000, max_samples=sample_size, max_features=2, bootstrap=bootstrap
    )
    model.set_params(random_state=0).fit(make_matrix(20, 10))
    assert_allclose(compute_inclusion_rates(model, 20), sample_size / 20, atol=0.06)
    distinct_counts = [len(set(rows)) for rows in model.estimators_samples_]
    assert (min(distinct_counts) < sample_size) == bootstrap
    assert_allclose(np.bincount(np.concatenate(model.estimators_features_)) / 3000, 0.2, atol=0.03)


@pytest.mark.parametrize("max_weight", [6, 1e12])
@pytest.mark.parametrize("sample_size", [3, 8])
@pytest.mark.parametrize("bootstrap", [False, True])
def test_weighted_sampling_matches_numpy(bootstrap, sample_size, max_weight):
    weights = np.array([max_weight, 0, 4, 4] + [1] * 11 + [0], dtype=float)
    model = rf.IsolationForest(
        n_estimators=3000, max_samples=sample_size, bootstrap=bootstrap, random_state=0
    )
    actual = compute_inclusion_rates(model.fit(make_matrix(16), sample_weight=weights), 16)
    rng = np.random.RandomState(0)
    draws = [rng.choice(16, sample_size, bootstrap, weights / weights.sum()) for _ in range(3000)]
    expected = np.bincount(np.concatenate(draws), minlength=16) / 3000
    assert_allclose(actual, expected, atol=0.04, rtol=0.06)
    assert not actual[weights == 0].any()


def test_contamination_is_the_outlier_fraction_of_weighted_rows():
    X = make_matrix(300)
    X[200:] += 50
    weights = np.arange(300) < 200
    model = rf.IsolationForest(contamination=0.1, random_state=0).fit(X, sample_weight=weights)
    assert model.max_samples_ == 200
    assert np.count_nonzero(model.predict(X[:200]) == -1) == 20


def test_chunked_scores_match_unchunked_scores():
    X = make_table()
    model = rf.IsolationForest(n_estimators=5, contamination=0.1, random_state=0)
    expected = model.fit(X).decision_function(X)
    with sklearn.config_context(working_memory=0.01):
        assert_array_equal(model.fit(X).decision_function(X), expected)


def test_warm_start_matches_single_fit():
    X = make_table()
    parameters = {"contamination": 0.1, "max_features": 4, "random_state": 0}
    expected = rf.IsolationForest(n_estimators=9, **parameters).fit(X)
    model = rf.IsolationForest(n_estimators=4, warm_start=True, **parameters).fit(X)
    first_tree = model.estimators_[0]
    model.set_params(n_estimators=9).fit(X)
    assert model.estimators_[0] is first_tree
    assert_array_equal(model.decision_function(X), expected.decision_function(X))
    assert_array_equal(model.estimators_samples_, expected.estimators_samples_)
    model.set_params(n_estimators=10, max_features=1, max_samples=50).fit(X)
    assert [len(features) for features in model.estimators_features_] == [4] * 9 + [1]
    with pytest.raises(AttributeError, match="did not all come from one fit"):
        _ = model.estimators_samples_


def test_members_predict_path_lengths_from_their_features():
    X = make_matrix(100)
    model = rf.IsolationForest(n_estimators=4, max_features=2, random_state=0).fit(X)
    pairs = zip(model.estimators_, model.estimators_features_, strict=True)
    actual = [tree.predict(X[:, features]) for tree, features in pairs]
    assert_allclose(actual, compute_naive_path_lengths(model, X, X), rtol=1e-9)


def test_shap_values_sum_to_mean_path_length():
    X = make_table()
    X_new = make_table(40, seed=1)
    X_new.loc[::2, "color"] = "unknown"
    model = rf.IsolationForest(n_estimators=6, random_state=0).fit(X.fillna({"color": "red"}))
    expected = compute_naive_path_lengths(model, X.fillna({"color": "red"}), X_new).mean(axis=0)
    result = shap_values(model, X_new)
    assert_allclose(result.base_values + result["values"].sum(axis=1), expected, rtol=1e-8)


def test_shap_values_match_tree_explainer():
    shap = pytest.importorskip("shap")
    X = make_matrix(300).astype(np.float32)
    model = rf.IsolationForest(n_estimators=5, max_features=3, random_state=0).fit(X)
    expected = shap.TreeExplainer(model).shap_values(X[:20])
    assert_allclose(shap_values(model, X[:20])["values"], expected, atol=1e-6)


def test_exports_give_the_score():
    model = rf.IsolationForest(n_estimators=10, random_state=0).fit(make_table())
    X_new = make_table(100, seed=1)
    expected = model.score_samples(X_new)
    matrix = encode(model, X_new)
    session = onnxruntime.InferenceSession(to_onnx(model).SerializeToString())
    assert_allclose(session.run(["score"], {"X": matrix})[0][:, 0], expected, rtol=1e-13)
    assert_allclose(-treelite.gtil.predict(to_treelite(model), matrix).ravel(), expected, rtol=1e-6)


@pytest.mark.parametrize("training_state", [False, True])
def test_loaded_model_has_the_same_scores_and_samples(training_state):
    X = make_table()
    model = rf.IsolationForest(n_estimators=5, contamination=0.1, max_features=3)
    stream = io.BytesIO()
    model.fit(X, sample_weight=np.arange(600)).save(stream, training_state=training_state)
    loaded = rf.load(io.BytesIO(stream.getvalue()))
    assert_array_equal(loaded.decision_function(X), model.decision_function(X))
    assert_array_equal(loaded.estimators_features_, model.estimators_features_)
    if training_state:
        assert_array_equal(loaded.estimators_samples_, model.estimators_samples_)
    else:
        with pytest.raises(AttributeError, match="training_state=True"):
            _ = loaded.estimators_samples_


@pytest.mark.parametrize("max_features", [0, -1, 6])
def test_max_features_out_of_range_raises(max_features):
    with pytest.raises(ValueError, match="max_features"):
        rf.IsolationForest(max_features=max_features).fit(make_matrix())


@pytest.mark.parametrize("value", [np.inf, -np.inf])
def test_infinity_raises_with_column_name(value):
    X = pd.DataFrame({"a": [1.0, 2, 3], "b": [1, 2, value]})
    with pytest.raises(ValueError, match="'b' of X contains infinity"):
        rf.IsolationForest(random_state=0).fit(X)
    with pytest.raises(ValueError, match="'b' of X contains infinity"):
        rf.IsolationForest().fit(X[:2]).predict(X)
