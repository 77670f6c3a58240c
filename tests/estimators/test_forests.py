"""Forest sampling, voting, out-of-bag results, warm starts and `estimators_`."""

import pickle

import joblib
import numpy as np
import pytest
import sklearn.ensemble
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.metrics import accuracy_score, f1_score, r2_score

import rustforest as rf
from rustforest import _core, _threads

from support.synthetic import (
    FORESTS,
    create_small_model,
    make_classification_data,
    make_data_for,
    make_regression_data,
    predict_response,
)


def test_bootstrap_contains_expected_fraction_of_distinct_rows():
    X = np.arange(5000.0)[:, None]
    y = np.random.default_rng(0).normal(size=5000)
    forest = create_small_model(rf.RandomForestRegressor).fit(X, y)
    for tree, sample in zip(forest.estimators_, forest.estimators_samples_, strict=True):
        assert len(sample) == 5000
        assert len(set(sample)) / 5000 == pytest.approx(0.632, abs=0.02)
        assert_array_equal(np.flatnonzero(tree.predict(X) == y), np.unique(sample))


def test_sample_weights_are_sampling_probabilities():
    X, y = make_regression_data(3000)
    forest = create_small_model(rf.RandomForestRegressor).fit(X, y, np.arange(3000) % 3)
    draw_counts = np.bincount(np.concatenate(forest.estimators_samples_) % 3, minlength=3)
    assert_allclose(draw_counts / draw_counts.sum(), [0, 1 / 3, 2 / 3], atol=0.01)


@pytest.mark.parametrize(("max_samples", "expected_size"), [(50, 50), (0.25, 100), (1.5, 600)])
def test_max_samples_sets_bootstrap_size(max_samples, expected_size):
    forest = create_small_model(rf.RandomForestRegressor, max_samples=max_samples).fit(
        *make_regression_data()
    )
    assert {tree.tree_.weighted_n_node_samples[0] for tree in forest.estimators_} == {expected_size}


@pytest.mark.parametrize("estimator_class", FORESTS)
def test_score_matches_sklearn(estimator_class):
    X, y = make_data_for(estimator_class, 3000)
    actual, expected = (
        forest_class(40, random_state=0).fit(X[:1500], y[:1500]).score(X[1500:], y[1500:])
        for forest_class in (estimator_class, getattr(sklearn.ensemble, estimator_class.__name__))
    )
    assert actual == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize("estimator_class", FORESTS)
def test_model_is_identical_for_any_thread_count_and_kernel(estimator_class, monkeypatch):
    X, y = make_data_for(estimator_class, 3000)
    X[::7, 2] = np.nan
    results = set()
    for n_jobs, kernel in enumerate([*_core.list_simd_levels(), ""], start=1):
        monkeypatch.setenv("RUSTFOREST_KERNEL", kernel)
        model = create_small_model(estimator_class, n_jobs=n_jobs).fit(X, y)
        results.add((pickle.dumps(model._fitted.trees), predict_response(model, X).tobytes()))
    assert len(results) == 1


def test_unknown_kernel_raises(monkeypatch):
    monkeypatch.setenv("RUSTFOREST_KERNEL", "mmx")
    with pytest.raises(ValueError, match="RUSTFOREST_KERNEL must be one of"):
        rf.DecisionTreeRegressor().fit(*make_regression_data())


def test_default_thread_count_follows_joblib_and_openmp_limits(monkeypatch):
    monkeypatch.setattr(_threads, "_count_cores", lambda process: 16)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    assert (_threads.resolve_thread_count(None), _threads.resolve_thread_count(-2)) == (16, 15)
    with joblib.parallel_config(n_jobs=3):
        assert (_threads.resolve_thread_count(None), _threads.resolve_thread_count(5)) == (3, 5)
    nested_counts = joblib.Parallel(2, backend="threading")(
        [joblib.delayed(_threads.resolve_thread_count)(None)] * 2
    )
    assert nested_counts == [1, 1]
    monkeypatch.setenv("OMP_NUM_THREADS", "4")
    assert _threads.resolve_thread_count(None) == 4


def test_forest_averages_its_trees():
    X, y = make_classification_data()
    forest = create_small_model(rf.RandomForestClassifier, min_samples_leaf=5).fit(X, y)
    trees = forest.estimators_
    assert_allclose(
        forest.predict_proba(X), np.mean([tree.predict_proba(X) for tree in trees], axis=0)
    )
    assert_array_equal(forest.apply(X).T, [tree.apply(X) for tree in trees])
    assert_allclose(
        forest.feature_importances_, np.mean([tree.feature_importances_ for tree in trees], 0)
    )
    paths, node_offsets = forest.decision_path(X)
    assert (paths[:, node_offsets[3] : node_offsets[4]] != trees[3].decision_path(X)).nnz == 0


def test_hard_voting_counts_votes_and_breaks_ties_by_class_order():
    X, y = make_classification_data(2000)
    forest = create_small_model(rf.RandomForestClassifier, min_samples_leaf=5, voting="hard").fit(
        X, y
    )
    votes = sum(np.eye(3, dtype=int)[tree.predict(X).astype(int)] for tree in forest.estimators_)
    assert (np.sort(votes)[:, -1] == np.sort(votes)[:, -2]).any()
    assert_array_equal(forest.predict_votes(X), votes)
    assert_array_equal(forest.predict_proba(X), votes / 12)
    assert_array_equal(forest.predict(X), votes.argmax(axis=1))


def compute_reference_oob_predictions(forest, X, predict):
    is_oob = [~np.isin(np.arange(len(X)), sample) for sample in forest.estimators_samples_]
    tree_predictions = [predict(tree, X).reshape(len(X), -1) for tree in forest.estimators_]
    with np.errstate(invalid="ignore"):
        return np.einsum("tr,trc->rc", is_oob, tree_predictions) / np.sum(is_oob, axis=0)[:, None]


def test_oob_prediction_is_nan_for_rows_in_every_sample():
    X, y = make_regression_data()
    weights = np.random.default_rng(0).uniform(size=len(y))
    with pytest.warns(UserWarning, match="every tree drew"):
        forest = create_small_model(rf.RandomForestRegressor, n_estimators=4, oob_score=True).fit(
            X, y, weights
        )
    expected = compute_reference_oob_predictions(forest, X, predict_response)[:, 0]
    has_prediction = ~np.isnan(expected)
    assert_allclose(forest.oob_prediction_, expected)
    assert forest.oob_score_ == pytest.approx(
        r2_score(y[has_prediction], expected[has_prediction], sample_weight=weights[has_prediction])
    )


@pytest.mark.parametrize("voting", ["soft", "hard"])
def test_oob_decision_function_matches_reference(voting):
    X, y = make_classification_data()
    forest = rf.RandomForestClassifier(
        50, oob_score=True, voting=voting, max_depth=3, random_state=0
    )
    predict = (
        predict_response
        if voting == "soft"
        else lambda tree, X: np.eye(3)[tree.predict(X).astype(int)]
    )
    expected = compute_reference_oob_predictions(forest.fit(X, y), X, predict)
    assert_allclose(forest.oob_decision_function_, expected)
    assert forest.oob_score_ == pytest.approx(accuracy_score(y, expected.argmax(axis=1)))


def test_oob_score_accepts_metric_function():
    X, y = make_classification_data(class_count=2)
    forest = rf.RandomForestClassifier(50, oob_score=f1_score, random_state=0).fit(X, y)
    assert forest.oob_score_ == f1_score(y, forest.oob_decision_function_.argmax(axis=1))


def test_oob_score_is_nan_if_a_class_is_never_out_of_bag():
    X, _ = make_regression_data(2000)
    forest = create_small_model(rf.RandomForestClassifier, oob_score=True, class_weight="balanced")
    with pytest.warns(UserWarning, match="all of class True"):
        forest.fit(X, np.arange(2000) < 5)
    assert np.isnan(forest.oob_score_)


@pytest.mark.parametrize("class_weight", ["balanced", "balanced_subsample", {"0": 1, "1": 9}])
def test_class_weights_balance_each_tree(class_weight):
    X, _ = make_regression_data(3000)
    y = np.where(np.arange(3000) < 300, "1", "0")
    forest = create_small_model(
        rf.RandomForestClassifier, class_weight=class_weight, max_depth=1
    ).fit(X, y)
    assert_allclose([tree.tree_.value[0, 0, 1] for tree in forest.estimators_], 0.5, atol=0.04)


@pytest.mark.parametrize("estimator_class", FORESTS)
def test_warm_start_matches_single_fit(estimator_class):
    X, y = make_data_for(estimator_class)
    warm_started = create_small_model(estimator_class, n_estimators=5, warm_start=True).fit(X, y)
    warm_started.set_params(n_estimators=12).fit(X, y)
    assert_array_equal(
        predict_response(warm_started, X),
        predict_response(create_small_model(estimator_class).fit(X, y), X),
    )


def test_warm_start_adds_categories_and_preserves_existing_ones():
    forest = create_small_model(rf.RandomForestRegressor, warm_start=True).fit(
        [["m"], ["z"]] * 20, [1, 2] * 20
    )
    forest.set_params(n_estimators=24).fit([["a"], ["m"], ["z"]] * 20, [50, 1, 2] * 20)
    new_prediction, *old_predictions = forest.predict([["a"], ["m"], ["z"]])
    assert old_predictions == [1, 2]
    assert new_prediction > 25


def test_warm_start_on_different_data_rejects_oob_score():
    forest = create_small_model(rf.RandomForestRegressor, warm_start=True).fit(
        *make_regression_data()
    )
    with pytest.raises(ValueError, match="need a warm start to use the data"):
        forest.set_params(n_estimators=50, oob_score=True).fit(*make_regression_data(seed=1))
    forest.set_params(oob_score=False).fit(*make_regression_data(seed=1))
    assert not hasattr(forest, "estimators_samples_")


def test_assigning_estimators_updates_forest():
    X, y = make_regression_data()
    forest = rf.RandomForestRegressor(40, oob_score=True, random_state=0).fit(X, y)
    trees = forest.estimators_[5:7]
    samples = forest.estimators_samples_[5:7]
    forest.estimators_ = trees
    assert_allclose(forest.predict(X), (trees[0].predict(X) + trees[1].predict(X)) / 2)
    assert_array_equal(forest.estimators_samples_, samples)
    assert not hasattr(forest, "oob_score_")
    forest.estimators_ += create_small_model(rf.RandomForestRegressor).fit(X, y).estimators_
    assert forest.apply(X).shape == (400, 14)


def test_invalid_modification_of_estimators_raises():
    X, y = make_classification_data()
    forest = create_small_model(rf.RandomForestClassifier).fit(X, y)
    with pytest.raises(TypeError, match="takes a new list"):
        forest.estimators_.pop()
    with pytest.raises(TypeError, match="belongs to an ensemble"):
        forest.estimators_[0].fit(X, y)
    with pytest.raises(ValueError, match="read-only"):
        forest.estimators_[0].tree_.threshold[0] = 0
    with pytest.raises(ValueError, match="columns, categories and classes"):
        forest.estimators_ = create_small_model(rf.RandomForestClassifier).fit(X, y + 1).estimators_


def test_cloned_member_refits_to_same_tree():
    X, y = make_regression_data()
    forest = create_small_model(rf.ExtraTreesRegressor, bootstrap=True, max_features=2).fit(X, y)
    member = forest.estimators_[4]
    sample = forest.estimators_samples_[4]
    assert_allclose(clone(member).fit(X[sample], y[sample]).predict(X), member.predict(X))


def test_verbose_shows_a_progress_bar(capsys):
    create_small_model(rf.RandomForestRegressor).fit(*make_regression_data())
    assert capsys.readouterr().err == ""
    create_small_model(rf.RandomForestRegressor, verbose=1).fit(*make_regression_data())
    assert "12/12" in capsys.readouterr().err
