"""Each prediction reads one fitted state, and public classes are ordinary Python classes."""

import copy
import inspect
import pickle
from collections.abc import Iterator
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_array_equal, assert_equal
from scipy import sparse
from sklearn.base import is_classifier

import rustforest as rf

ESTIMATORS = [
    rf.DecisionTreeClassifier(),
    rf.DecisionTreeRegressor(),
    rf.RandomForestClassifier(5),
    rf.RandomForestClassifier(5, voting="hard"),
    rf.ExtraTreesRegressor(5),
    rf.RandomForestQuantileRegressor(5),
    rf.BaggingClassifier(n_estimators=5),
    rf.BaggingRegressor(n_estimators=5),
    rf.AdaBoostClassifier(n_estimators=5),
    rf.AdaBoostRegressor(n_estimators=5),
    rf.HistGradientBoostingClassifier(max_iter=5),
    rf.HistGradientBoostingRegressor(max_iter=5, loss="poisson"),
    rf.StackingClassifier([("a", rf.DecisionTreeClassifier()), ("b", rf.ExtraTreesClassifier(5))]),
    rf.StackingRegressor([("a", rf.DecisionTreeRegressor()), ("b", rf.ExtraTreesRegressor(5))]),
]
PREDICTION_METHODS = (
    "predict",
    "predict_proba",
    "predict_log_proba",
    "predict_votes",
    "decision_function",
    "staged_predict",
    "staged_predict_proba",
    "staged_decision_function",
    "apply",
    "decision_path",
    "transform",
)


class CallbackTable:
    """An array-like whose first conversion calls `callback`, as another thread could."""

    def __init__(self, values, callback):
        self.values = values
        self.callback = callback

    def __array__(self, dtype=None, copy=None):
        callback = self.callback
        self.callback = None
        if callback is not None:
            callback()
        return self.values


def make_data(estimator, *, seed, class_count):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(60, 2))
    class_indices = (X[:, 0] + rng.normal(size=60)).argsort().argsort() * class_count // 60
    if is_classifier(estimator):
        return X, class_indices + 10 * seed
    return X, class_indices + rng.random(60) + 10 * seed


def list_prediction_functions(model):
    functions = [getattr(model, name) for name in PREDICTION_METHODS if hasattr(model, name)]
    if isinstance(model, rf.RandomForestQuantileRegressor):
        functions.append(partial(model.predict, quantiles=[0.1, 0.9]))
    if hasattr(model, "categories_"):
        functions.append(partial(rf.export.encode, model))
        if not isinstance(model, rf.AdaBoostRegressor):
            functions.append(lambda X: rf.inspection.shap_values(model, X)["values"])
    return functions


def to_comparable(result):
    if isinstance(result, Iterator | tuple):
        return [to_comparable(item) for item in result]
    return result.toarray() if sparse.issparse(result) else result


@pytest.mark.filterwarnings("ignore:divide by zero")
@pytest.mark.parametrize("estimator", ESTIMATORS, ids=lambda estimator: type(estimator).__name__)
def test_prediction_during_refit_uses_the_earlier_model(estimator):
    model = copy.deepcopy(estimator)
    X, y = make_data(model, seed=0, class_count=2)
    refit = partial(model.fit, *make_data(model, seed=1, class_count=3))
    for function in list_prediction_functions(model.fit(X, y)):
        expected = to_comparable(function(X))
        model_before = pickle.dumps(model)
        table = CallbackTable(X, refit)
        actual = to_comparable(function(table))
        assert table.callback is None
        assert pickle.dumps(model) != model_before
        assert_equal(actual, expected, err_msg=str(function))
        model.fit(X, y)


def test_prediction_during_refit_with_other_columns_uses_the_earlier_schema():
    model = rf.RandomForestClassifier(5, random_state=0).fit([["a"], ["b"]] * 12, ["x", "y"] * 12)
    refit = partial(model.fit, [["0", 1], ["a", 2], ["b", 3]] * 12, ["w", "x", "y"] * 12)
    table = CallbackTable(np.array([["a"], ["b"]]), refit)
    assert model.predict(table).tolist() == ["x", "y"]
    assert model.n_features_in_ == 2


def test_settings_assigned_after_fit_change_predictions():
    model = rf.RandomForestClassifier(7, max_depth=2, random_state=0)
    X, y = make_data(model, seed=0, class_count=2)
    soft_probabilities = model.fit(X, y).predict_proba(X)
    assert_array_equal(model.set_params(voting="hard").predict_proba(X), model.predict_votes(X) / 7)
    assert_array_equal(model.set_params(voting="soft").predict_proba(X), soft_probabilities)
    class_indices = model.predict(X)
    model.classes_ = np.array(["no", "yes"])
    assert_array_equal(model.predict(X), model.classes_[class_indices])


def test_failed_refit_of_a_stack_keeps_the_earlier_model():
    model = rf.StackingClassifier([("tree", rf.DecisionTreeClassifier())])
    X, y = make_data(model, seed=0, class_count=2)
    expected = model.fit(X, y).predict(X)
    with pytest.raises(ValueError, match="inconsistent numbers of samples"):
        model.fit(X[:10], y + 5)
    assert_array_equal(model.predict(X), expected)


@pytest.mark.parametrize("name", rf.__all__)
def test_public_name_has_source_and_pickles(name):
    value = getattr(rf, name)
    keyword = "class" if inspect.isclass(value) else "def"
    assert f"{keyword} {name}" in inspect.getsource(value)
    assert pickle.loads(pickle.dumps(value)) is value
