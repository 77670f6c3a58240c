"""The default final estimator of a stack does not depend on the units of its inputs."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import LogisticRegression, RidgeCV

import rustforest as rf

RNG = np.random.default_rng(0)
X = RNG.normal(size=(300, 4))
X[:, 2] *= RNG.random(300) < 0.2
X[:, 3] = 1.0
TARGET = X[:, 0] + X[:, 2] + 0.2 * RNG.normal(size=300)
LABELS = np.digitize(TARGET, [-0.5, 0.5])


class FirstColumnClassifier(ClassifierMixin, BaseEstimator):
    def __init__(self, scale=1.0):
        self.scale = scale

    def fit(self, X, y):
        self.classes_ = np.unique(y)
        return self

    def decision_function(self, X):
        return self.scale * (X[:, 0] + 100)

    def predict(self, X):
        return self.classes_[1 * (X[:, 0] > 0)]


def create_regressor(**parameters):
    forest = rf.RandomForestRegressor(20, min_samples_leaf=10, max_depth=3, random_state=0)
    return rf.StackingRegressor([("forest", forest), ("mean", DummyRegressor())], **parameters)


@pytest.mark.parametrize("cv", [2, "oob"])
@pytest.mark.parametrize("passthrough", [False, True])
@pytest.mark.parametrize(("scale", "offset"), [(1e-8, 0), (1e-3, 1), (1, 1e8), (1e8, -1e8)])
def test_regressor_is_invariant_to_target_unit_and_offset(scale, offset, passthrough, cv):
    stack = create_regressor(cv=cv, passthrough=passthrough)
    expected = stack.fit(X, TARGET).predict(X)
    assert stack.score(X, TARGET) > 0.75
    actual = (stack.fit(X, TARGET * scale + offset).predict(X) - offset) / scale
    assert_allclose(actual, expected, atol=1e-4)


@pytest.mark.parametrize("scale", [1e-8, 1e8])
def test_classifier_is_invariant_to_decision_function_scale(scale):
    expected, actual = (
        rf.StackingClassifier([("a", FirstColumnClassifier(factor))]).fit(X, TARGET > 0)
        for factor in (1.0, scale)
    )
    assert expected.score(X, TARGET > 0) > 0.8
    assert_allclose(actual.predict_proba(X), expected.predict_proba(X), atol=1e-6)


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array, sparse.csc_matrix])
@pytest.mark.parametrize("is_classification", [False, True])
def test_passthrough_is_invariant_to_feature_units_and_sparsity(is_classification, convert):
    if is_classification:
        stack = rf.StackingClassifier([("prior", DummyClassifier())], passthrough=True)
    else:
        stack = rf.StackingRegressor([("mean", DummyRegressor())], passthrough=True)
    y = LABELS if is_classification else TARGET
    weights = np.arange(300) % 3
    assert stack.fit(X, y, sample_weight=weights).score(X, y) > 0.8
    predict = stack.predict_proba if is_classification else stack.predict
    expected = predict(X)
    rescaled = convert(X * [1e-8, 1e8, 1e-6, 1e5] + [0, 1e10, 0, 0])
    stack.fit(rescaled, y, sample_weight=weights)
    assert_allclose(predict(rescaled), expected, atol=1e-3)


def test_constant_target_is_predicted():
    assert_allclose(create_regressor().fit(X, np.full(300, 0.1)).predict(X), 0.1)


def test_explicit_final_estimator_gets_unscaled_inputs():
    stack = create_regressor(final_estimator=RidgeCV(), cv="oob").fit(X, TARGET * 1e-6)
    assert stack.score(X, TARGET * 1e-6) < 0.01


@pytest.mark.parametrize(
    ("stack", "y", "expected_type"),
    [
        (rf.StackingRegressor([("a", rf.DecisionTreeRegressor())]), TARGET * 1e-8, RidgeCV),
        (rf.StackingClassifier([("a", rf.AdaBoostClassifier())]), LABELS, LogisticRegression),
    ],
)
def test_fitted_final_estimator_has_sklearn_type_and_can_be_saved(
    stack, y, expected_type, tmp_path
):
    stack.set_params(passthrough=True).fit(X, y).save(tmp_path / "stack.rf")
    assert type(stack.final_estimator_) is expected_type
    assert_array_equal(rf.load(tmp_path / "stack.rf").predict(X), stack.predict(X))
