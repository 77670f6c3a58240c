"""`feature_importances_` against scikit-learn's, on the same trees."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import ensemble

import rustforest as rf

RNG = np.random.default_rng(0)
X = RNG.normal(size=(300, 5))
SCORES = X[:, 0] + X[:, 1] * X[:, 2] + RNG.normal(size=300)
WEIGHTS = RNG.uniform(0.5, 2, size=300)


def assert_importances_match(reference_class, y, **parameters):
    reference = reference_class(3, min_samples_leaf=2, random_state=0, **parameters)
    reference.fit(X, y, WEIGHTS)
    actual = rf.from_sklearn(reference).feature_importances_
    assert_allclose(actual, reference.feature_importances_, rtol=1e-9)


# The class counts are on both sides of each limit of the dense kernels.
@pytest.mark.parametrize("class_count", [2, 3, 8, 9, 16, 17, 32, 33])
@pytest.mark.parametrize("criterion", ["gini", "entropy"])
def test_classifier_importances_match_sklearn(criterion, class_count):
    labels = SCORES.argsort().argsort() * class_count // len(SCORES)
    assert_importances_match(ensemble.RandomForestClassifier, labels, criterion=criterion)


def test_multioutput_importances_match_sklearn():
    y = np.c_[SCORES, X[:, 3], X[:, 4] ** 2]
    assert_importances_match(ensemble.RandomForestRegressor, y)
    assert_importances_match(ensemble.RandomForestClassifier, np.digitize(y, [0.2, 1]))
