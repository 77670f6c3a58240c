"""A model compiles its trees after some requests. Its results and errors must not change then."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit, softmax

import rustforest as rf
from rustforest import _core


def make_data(row_count, feature_count=5):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(row_count, feature_count))
    X[:, 0] = rng.integers(70, size=row_count)
    y = np.sin(X[:, 0]) + X[:, 1] * X[:, 2] + rng.normal(size=row_count)
    X[rng.random(X.shape) < 0.05] = np.nan
    return X, y


@pytest.mark.parametrize(
    "model",
    [
        rf.HistGradientBoostingRegressor(max_iter=20, categorical_features=[0]),
        rf.RandomForestRegressor(20, max_depth=5),
        rf.RandomForestRegressor(9, categorical_features=[0]),
        rf.RandomForestRegressor(20, max_features=1),
    ],
    ids=["boosted", "shallow", "categorical", "deep"],
)
@pytest.mark.parametrize("n_jobs", [1, 2])
def test_every_request_size_matches_sum_of_tree_predictions(model, n_jobs):
    X, y = make_data(3000)
    trees = model.set_params(random_state=0, n_jobs=n_jobs).fit(X, y)._fitted.trees
    per_tree = trees.predict_per_tree(model._encode_table(X, model._fitted.schema), 1)
    sums = sum(per_tree.T, start=(trees.baseline or [0.0])[0])
    expected = sums if trees.baseline else sums / len(trees)
    # Deep trees are compiled during the third request.
    for row_count in [3000, 3000, 3000, 1000, 257, 100, 9, 1]:
        requests = [X[start : start + row_count] for start in range(0, 3000, row_count)][:40]
        actual = np.concatenate([model.predict(request) for request in requests])
        assert_array_equal(actual, expected[: len(actual)])


@pytest.mark.parametrize("row_count", [1, 600])
def test_compiled_model_rejects_infinity_and_is_not_stored(row_count):
    X, y = make_data(600)
    model = rf.RandomForestRegressor(30, max_depth=3, random_state=0).fit(X, y)
    stored_trees = model._fitted.trees.to_bytes(1)
    for _ in range(40):
        expected = model.predict(X[:row_count])
    assert model._fitted.trees.to_bytes(1) == stored_trees
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X[:row_count]), expected)
    X[row_count - 1, 4] = np.inf
    with pytest.raises(ValueError, match="infinity"):
        model.predict(X[:row_count])


@pytest.mark.parametrize("feature_count", [2047, 2048, 2049])
def test_sparse_requests_match_dense_at_the_wide_sparse_limit(feature_count):
    X, y = make_data(200)
    X = np.pad(np.nan_to_num(X), [(0, 0), (0, feature_count - 5)])
    model = rf.RandomForestRegressor(30, max_depth=2, random_state=0).fit(X, y)
    assert_array_equal(model.predict(sparse.csr_array(X[:16])), model.predict(X)[:16])
    assert_array_equal(model.predict(sparse.csr_array(X[16:32])), model.predict(X)[16:32])


@pytest.mark.parametrize("shape", [(5, 1), (5000, 1), (5, 3), (400, 26), (3, 300)], ids=str)
def test_link_functions_match_scipy(shape):
    raw = np.asfortranarray(np.random.default_rng(0).normal(scale=10, size=shape).round())
    raw[:3, 0] = [0.0, 800.0, -800.0]
    assert_allclose(_core.compute_softmax(raw), softmax(raw, axis=1), rtol=1e-14)
    log_odds = np.hstack([-raw[:, :1], raw[:, :1]])
    assert_allclose(_core.compute_binary_probabilities(raw), expit(log_odds), rtol=1e-14)
    complements = _core.compute_binary_probabilities(raw, uses_complement=True)
    assert_array_equal(complements[:, 0], 1 - complements[:, 1])
    expected_classes = (raw if shape[1] > 1 else log_odds).argmax(axis=1)
    assert_array_equal(_core.find_top_classes(raw)[:, 0], expected_classes)


@pytest.mark.parametrize(
    "model", [rf.HistGradientBoostingRegressor(max_iter=9), rf.GradientBoostingRegressor()], ids=str
)
def test_single_row_path_keeps_results_and_errors(model):
    X, y = make_data(300)
    expected = model.fit(X, y).predict(X)
    assert_array_equal([model.predict(row[None])[0] for row in X], expected)
    trees = model._fitted.trees
    row = X[:1]
    assert trees.try_predict_row(row).tolist() == [[expected[0]]]
    f32_rows = X.astype(np.float32)
    assert trees.try_predict_row(f32_rows[:1]).item() == model.predict(f32_rows)[0]
    unaligned_row = np.frombuffer(b"0" + row.tobytes(), offset=1)[None]
    for other_row in np.asfortranarray(X)[:1], row.astype(">f8"), unaligned_row, row.tolist():
        assert trees.try_predict_row(other_row) is None
        assert model.predict(other_row) == expected[0]
    for other_input in np.ma.masked_array(row, True), row + np.inf, X[:2], X[:0], X[0], X[:5, :1]:
        assert trees.try_predict_row(other_input) is None
    with pytest.raises(ValueError, match="X has 4 features"):
        model.predict(row[:, :4])
    model.n_jobs = 0
    with pytest.raises(ValueError, match="n_jobs=0"):
        model.predict(row)


@pytest.mark.parametrize("n_jobs", [1, 3])
@pytest.mark.parametrize("min_samples_leaf", [1, 3])
@pytest.mark.parametrize("class_count", [2, 11])
def test_predict_returns_first_maximum_of_predict_proba(class_count, min_samples_leaf, n_jobs):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((12_000, 4))
    X[:, 3] = rng.integers(40, size=len(X))
    X[rng.random(X.shape) < 0.05] = np.nan
    scores = np.nan_to_num(X[:, 0]) + rng.standard_normal(len(X))
    y = np.floor(scores).astype(int) % class_count
    forest = rf.RandomForestClassifier(
        14,
        min_samples_leaf=min_samples_leaf,
        categorical_features=[3],
        n_jobs=n_jobs,
        random_state=0,
    ).fit(X[:4000], y[:4000])
    # 100 rows are too few to compile a tree, so they take the interleaved traversal.
    expected = sum(tree.predict_proba(X[-100:]) for tree in forest.estimators_) / 14
    probabilities = forest.predict_proba(X)
    assert_array_equal(probabilities[-100:], expected)
    assert_array_equal(forest.predict(X), forest.classes_[probabilities.argmax(axis=1)])


def test_stages_are_independent_of_the_row_count():
    """The row count determines how many rounds are predicted at a time."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((5000, 3))
    y = np.digitize(X.sum(axis=1), [-1, 1])
    model = rf.HistGradientBoostingClassifier(max_iter=10, early_stopping=False).fit(X, y)
    stages = np.array(list(model.staged_predict_proba(X)))
    assert_array_equal(stages[:, :5], list(model.staged_predict_proba(X[:5])))
    assert_array_equal(stages[-1], model.predict_proba(X))
