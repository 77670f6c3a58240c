"""AdaBoost, bagging and stacking, and the behaviour that every ensemble shares with forests."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn.ensemble
import sklearn.tree
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.linear_model import LogisticRegression, Ridge, RidgeCV
from sklearn.model_selection import cross_val_predict
from sklearn.utils.estimator_checks import check_estimator

import rustforest as rf
from rustforest import export
from rustforest.inspection import shap_values


def make_data(class_count=0, row_count=600):
    """Return features with few distinct values, so that every threshold is evaluated."""
    rng = np.random.default_rng(0)
    X = rng.integers(40, size=(row_count, 5)) / 40
    y = 3 * X[:, 0] + np.sin(6 * X[:, 1]) + X[:, 2] + 0.3 * rng.normal(size=row_count)
    if class_count:
        y = np.searchsorted(np.quantile(y, np.arange(1, class_count) / class_count), y)
    return X, y


def make_table(class_count):
    X, y = make_data(class_count)
    frame = pd.DataFrame(X).add_prefix("x")
    frame["x1"] = [f"category {value}" for value in (X[:, 1] * 8).astype(int)]
    frame["x2"] = frame["x2"].where(X[:, 3] > 0.1)
    return frame, np.array(list("abc"))[y] if class_count else y + 3


class TestAdaBoost:
    @pytest.mark.parametrize("class_count", [2, 4])
    def test_samme_matches_sklearn(self, class_count):
        X, y = make_data(class_count)
        weights = np.random.default_rng(1).uniform(size=600)
        model, reference = (
            module.AdaBoostClassifier(n_estimators=15, learning_rate=0.7).fit(X, y + 5, weights)
            for module in (rf, sklearn.ensemble)
        )
        for name in ("estimator_weights_", "estimator_errors_", "feature_importances_"):
            assert_allclose(getattr(model, name), getattr(reference, name))
        for name in ("predict", "predict_proba", "decision_function"):
            assert_allclose(getattr(model, name)(X), getattr(reference, name)(X), atol=1e-12)
            stages = (
                [*getattr(estimator, f"staged_{name}")(X)] for estimator in (model, reference)
            )
            assert_allclose(*stages, atol=1e-12)
        assert_allclose([*model.staged_score(X, y + 5)], [*reference.staged_score(X, y + 5)])
        assert_array_equal(model[3].predict(X), reference[3].predict(X))

    @pytest.mark.parametrize("loss", ["linear", "square", "exponential"])
    def test_r2_matches_definition(self, loss):
        X, y = make_data()
        model = rf.AdaBoostRegressor(n_estimators=8, learning_rate=0.5, loss=loss, random_state=0)
        tree_predictions = np.array([tree.predict(X) for tree in model.fit(X, y)])
        weights = np.ones(600)
        for predicted, estimator_weight in zip(
            tree_predictions, model.estimator_weights_, strict=True
        ):
            error = abs(predicted - y) / abs(predicted - y).max()
            error = {"linear": error, "square": error**2, "exponential": 1 - np.exp(-error)}[loss]
            mean_error = np.average(error, weights=weights)
            assert estimator_weight == pytest.approx(0.5 * np.log((1 - mean_error) / mean_error))
            weights *= (mean_error / (1 - mean_error)) ** (0.5 * (1 - error))
        median = np.quantile(
            tree_predictions, 0.5, 0, method="inverted_cdf", weights=model.estimator_weights_
        )
        assert_array_equal(model.predict(X), median)
        assert_array_equal([*model.staged_predict(X)][-1], median)

    def test_fit_stops_at_zero_error_and_rejects_random_error(self):
        assert len(rf.AdaBoostClassifier().fit([[0], [1]], [0, 1])) == 1
        with pytest.raises(ValueError, match="worse than random"):
            rf.AdaBoostClassifier().fit([[0], [0]], [0, 1])

    def test_large_learning_rate_does_not_overflow(self):
        X, y = make_data(2)
        assert np.isfinite(
            rf.AdaBoostClassifier(learning_rate=1e5).fit(X, y).predict_proba(X)
        ).all()


class TestBagging:
    @pytest.mark.parametrize("bootstrap", [True, False])
    @pytest.mark.parametrize("bootstrap_features", [True, False])
    def test_members_use_their_sampled_rows_and_features(self, bootstrap, bootstrap_features):
        X, y = make_data()
        sampling_parameters = {"bootstrap": bootstrap, "bootstrap_features": bootstrap_features}
        tree = rf.DecisionTreeRegressor(max_depth=2)
        model = rf.BaggingRegressor(
            tree, max_samples=300, max_features=3, random_state=0, **sampling_parameters
        )
        model.fit(X, y)
        member_predictions = []
        for member, rows, features in zip(
            model, model.estimators_samples_, model.estimators_features_, strict=True
        ):
            assert len(rows) == 300
            assert (len(set(rows)) < 300) == bootstrap
            member_predictions.append(member.predict(X[:, features]))
            refitted = clone(tree).fit(X[rows][:, features], y[rows])
            assert_allclose(member_predictions[-1], refitted.predict(X[:, features]))
        assert_allclose(model.predict(X), np.mean(member_predictions, axis=0))
        assert len({tuple(features) for features in model.estimators_features_}) > 3

    def test_oob_prediction_averages_members_that_omit_the_row(self):
        X, y = make_data(3)
        model = rf.BaggingClassifier(n_estimators=40, oob_score=True, random_state=0).fit(X, y)
        pairs = zip(model, model.estimators_samples_, strict=True)
        oob_probabilities = [
            member.predict_proba(X[:1])[0] for member, rows in pairs if 0 not in rows
        ]
        assert_allclose(model.oob_decision_function_[0], np.mean(oob_probabilities, axis=0))

    def test_sample_weights_apply_to_sampling_without_replacement(self):
        X, y = make_data()
        model = rf.BaggingRegressor(max_samples=20, bootstrap=False, random_state=0)
        with pytest.warns(UserWarning, match="bootstrap=True"):
            model.fit(X, y, np.repeat([0, 1, 9], 200))
        draws_per_weight = np.bincount(np.concatenate(model.estimators_samples_) // 200)
        assert draws_per_weight[0] == 0 < draws_per_weight[1] < draws_per_weight[2] / 4

    def test_warm_start_matches_single_fit(self):
        X, y = make_table(3)
        reference = rf.BaggingClassifier(max_features=0.6, random_state=0, n_jobs=2)
        warm_started = (
            clone(reference).set_params(warm_start=True, n_estimators=4, n_jobs=1).fit(X, y)
        )
        warm_started.set_params(n_estimators=10).fit(X, y)
        assert_array_equal(warm_started.predict_proba(X), reference.fit(X, y).predict_proba(X))
        assert_array_equal(warm_started.estimators_samples_, reference.estimators_samples_)


@pytest.mark.parametrize("name", ["AdaBoost", "Bagging"])
@pytest.mark.parametrize(
    "base_estimator", [LogisticRegression(), Ridge()], ids=["classifier", "regressor"]
)
def test_non_tree_estimator_is_delegated_to_sklearn(name, base_estimator):
    X, y = make_data(3 * is_classifier(base_estimator))
    name += "Classifier" if is_classifier(base_estimator) else "Regressor"
    model = getattr(rf, name)(n_estimators=3, random_state=0).fit(X, y)
    model.set_params(estimator=base_estimator).fit(X, y)
    reference = getattr(sklearn.ensemble, name)(base_estimator, n_estimators=3, random_state=0).fit(
        X, y
    )
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), reference.predict(X))
    assert_array_equal(model.estimators_[1].coef_, reference.estimators_[1].coef_)
    for call_tool in (lambda: shap_values(model, X), lambda: export.to_onnx(model)):
        with pytest.raises(AttributeError, match="needs rustforest's decision trees"):
            call_tool()


class TestStacking:
    def test_oob_cv_uses_oob_predictions_for_forests_and_folds_otherwise(self):
        X, y = make_data()
        forest = rf.RandomForestRegressor(40, random_state=0)
        stack = rf.StackingRegressor([("a", forest), ("b", "drop"), ("c", Ridge())], cv="oob")
        stack.fit(X, y)
        oob_predictions = forest.set_params(oob_score=True).fit(X, y).oob_prediction_
        predictions = np.column_stack([oob_predictions, cross_val_predict(Ridge(), X, y)])
        reference = RidgeCV().fit(predictions / y.std(), y / y.std())
        assert_allclose(stack.final_estimator_.coef_, reference.coef_)
        assert_array_equal(stack.named_estimators_.a.predict(X), forest.predict(X))
        assert not hasattr(stack.named_estimators_.a, "oob_score_")

    @pytest.mark.parametrize("method", ["auto", "predict"])
    def test_oob_cv_does_not_refit_if_few_rows_lack_predictions(self, method, monkeypatch):
        monkeypatch.setattr("rustforest._stacking.estimators.cross_val_predict", None)
        X, y = make_table(2)
        forest = rf.RandomForestClassifier(10, random_state=0)
        stack = rf.StackingClassifier([("a", forest)], cv="oob", stack_method=method)
        assert stack.fit(X, y, sample_weight=np.ones(600)).score(X, y) > 0.9

    @pytest.mark.parametrize(
        "params", [{"bootstrap": False}, {"n_estimators": 2}, {"class_weight": "balanced"}], ids=str
    )
    def test_oob_cv_falls_back_to_folds_if_oob_rows_are_insufficient(self, params):
        X, _ = make_data()
        y = np.arange(600) % 100 == 0
        members = [
            ("a", rf.RandomForestClassifier(**{"n_estimators": 20, "random_state": 0} | params))
        ]
        model = rf.StackingClassifier(members, cv="oob").fit(X, y)
        reference = sklearn.ensemble.StackingClassifier(members).fit(X, y)
        assert_array_equal(model.predict_proba(X), reference.predict_proba(X))


ADDITIVE_MODELS = [
    (rf.HistGradientBoostingRegressor(max_iter=5), 0),
    (rf.HistGradientBoostingRegressor("gamma", max_iter=5, early_stopping=True), 0),
    (rf.HistGradientBoostingClassifier(max_iter=5), 2),
    (rf.HistGradientBoostingClassifier(max_iter=5), 3),
    (rf.AdaBoostClassifier(n_estimators=9), 2),
    (rf.AdaBoostClassifier(n_estimators=9), 3),
    (rf.BaggingClassifier(n_estimators=3, max_features=0.8), 2),
    (rf.BaggingClassifier(n_estimators=3, max_samples=0.5, bootstrap=False), 3),
    (rf.BaggingRegressor(n_estimators=3), 0),
]
NON_ADDITIVE_MODELS = [
    (rf.AdaBoostRegressor(n_estimators=5), 0),
    (rf.StackingRegressor([("a", rf.RandomForestRegressor(20))], cv="oob"), 0),
    (rf.StackingClassifier([("a", rf.AdaBoostClassifier()), ("b", rf.BaggingClassifier())]), 3),
]


def predict_response(model, X):
    return model.predict_proba(X) if is_classifier(model) else model.predict(X)


@pytest.mark.parametrize(("model", "class_count"), ADDITIVE_MODELS + NON_ADDITIVE_MODELS, ids=str)
def test_save_and_pickle_preserve_predictions(model, class_count, tmp_path):
    X, y = make_table(class_count)
    model = clone(model).fit(X, y)
    model.save(tmp_path / "model")
    for restored in (rf.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert_array_equal(predict_response(restored, X), predict_response(model, X))


@pytest.mark.parametrize(("model", "class_count"), ADDITIVE_MODELS, ids=str)
def test_exports_and_shap_values_match_predictions(model, class_count):
    onnxruntime = pytest.importorskip("onnxruntime")
    treelite = pytest.importorskip("treelite")
    X, y = make_table(class_count)
    model = clone(model).fit(X, y)
    expected = predict_response(model, X).reshape(600, -1)
    matrix = export.encode(model, X)
    session = onnxruntime.InferenceSession(export.to_onnx(model).SerializeToString())
    onnx_output = session.run(None, {session.get_inputs()[0].name: matrix})[-1].reshape(600, -1)
    treelite_output = treelite.gtil.predict(export.to_treelite(model), matrix).reshape(600, -1)
    assert_allclose(onnx_output, expected, atol=1e-5)
    assert_allclose(treelite_output, expected[:, -treelite_output.shape[1] :], atol=1e-5)

    result = shap_values(model, X)
    sums = (result["values"].sum(axis=1) + result.base_values).reshape(600, -1)
    if model._fitted.link != "identity":
        sums = np.exp(np.pad(sums, [(0, 0), (int(class_count == 2), 0)]))
    assert_allclose(
        sums / sums.sum(axis=1, keepdims=True) if class_count else sums, expected, atol=1e-6
    )


@pytest.mark.parametrize(("model", "class_count"), NON_ADDITIVE_MODELS, ids=str)
def test_shap_and_export_reject_non_additive_models(model, class_count):
    X, y = make_table(class_count)
    model = clone(model).fit(X, y)
    for call_tool in (lambda model: shap_values(model, X), export.to_onnx, export.to_treelite):
        with pytest.raises((TypeError, ValueError), match=type(model).__name__):
            call_tool(model)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("task", ["Classifier", "Regressor"])
@pytest.mark.parametrize("name", ["HistGradientBoosting", "AdaBoost", "Bagging", "Stacking"])
def test_sklearn_estimator_checks_pass(name, task):
    estimator_class = getattr(rf, name + task)
    expected_failures = {}
    if name == "Stacking":
        forest = getattr(rf, f"RandomForest{task}")(20, random_state=0)
        model = estimator_class([("forest", forest)], cv="oob")
    else:
        model = estimator_class()
    if name in ("Bagging", "Stacking") or name + task == "AdaBoostRegressor":
        reason = "Sampling by weight equals repeating rows only in expectation."
        for storage in ("dense", "sparse"):
            expected_failures[f"check_sample_weight_equivalence_on_{storage}_data"] = reason
    check_estimator(model, expected_failed_checks=expected_failures)
