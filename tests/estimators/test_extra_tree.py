"""Single extra trees, alone and as the members of ensembles."""

import numpy as np
import pytest
import sklearn.tree
from numpy.testing import assert_array_equal
from sklearn.utils.estimator_checks import parametrize_with_checks

import rustforest as rf

from frozen.make import DIRECTORIES

X = np.random.default_rng(0).normal(size=(80, 4))
Y = (X[:, 0] + X[:, 1] > 0).astype(int)
for_each_task = pytest.mark.parametrize("task", ["Classifier", "Regressor"])


@parametrize_with_checks([rf.ExtraTreeClassifier(), rf.ExtraTreeRegressor()])
def test_check_estimator(estimator, check):
    check(estimator)


@for_each_task
def test_parameters_and_defaults_match_sklearn(task):
    reference_class = getattr(sklearn.tree, f"ExtraTree{task}")
    expected = reference_class().get_params() | {"categorical_features": "from_dtype"}
    actual = getattr(rf, f"ExtraTree{task}")()
    assert isinstance(actual, reference_class)
    assert expected.items() <= actual.get_params().items()


@for_each_task
@pytest.mark.parametrize("ensemble", [None, "Bagging", "AdaBoost"])
def test_engine_fits_it_like_a_decision_tree_with_random_splits(task, ensemble):
    parameters = {"splitter": "random", "max_features": 2, "max_depth": 2, "random_state": 0}
    models = [getattr(rf, kind + task)(**parameters) for kind in ("ExtraTree", "DecisionTree")]
    if ensemble:
        models = [getattr(rf, ensemble + task)(tree, random_state=0) for tree in models]
    actual, expected = (model.fit(X, Y)._fitted.trees.to_bytes(0) for model in models)
    assert actual == expected
    if ensemble:
        assert type(models[0].estimators_[0]).__name__ == f"ExtraTree{task}"


@for_each_task
def test_members_of_fitted_and_version_1_forests_are_extra_trees(task):
    fitted = getattr(rf, f"ExtraTrees{task}")(2).fit(X, Y)
    for forest in fitted, rf.load(DIRECTORIES[1] / f"ExtraTrees{task}.rf"):
        assert type(forest.estimators_[0]) is getattr(rf, f"ExtraTree{task}")


@for_each_task
def test_from_sklearn_returns_an_extra_tree(task):
    original = getattr(sklearn.tree, f"ExtraTree{task}")(random_state=0).fit(X[:40], Y[:40])
    converted = rf.from_sklearn(original)
    assert type(converted) is getattr(rf, f"ExtraTree{task}")
    assert_array_equal(converted.predict(X), original.predict(X))
