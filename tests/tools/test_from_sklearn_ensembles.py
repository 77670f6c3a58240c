"""`from_sklearn` for scikit-learn's boosting and isolation forests."""

import io

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble, linear_model, tree
from sklearn.base import clone, is_classifier
from sklearn.utils import get_tags
from threadpoolctl import threadpool_limits

import rustforest as rf

from support.converted import (
    assert_copies_predict_equally,
    make_boundary_rows,
    make_classes,
    make_frame,
    make_matrix,
)

X, Y = make_matrix()
METHODS = ("predict", "predict_proba", "decision_function", "score_samples")
DEPTH_2_TREE = tree.DecisionTreeClassifier(max_depth=2, criterion="entropy")
# Each model, with its number of classes.
CASES = [
    (ensemble.GradientBoostingRegressor(n_estimators=6, loss="huber", subsample=0.7), 0),
    (ensemble.GradientBoostingRegressor(n_estimators=6, init="zero"), 0),
    (ensemble.GradientBoostingRegressor(n_iter_no_change=1, learning_rate=1), 0),
    (ensemble.GradientBoostingRegressor(n_estimators=3, init=rf.DecisionTreeRegressor()), 0),
    (ensemble.GradientBoostingClassifier(n_estimators=6), 2),
    (ensemble.GradientBoostingClassifier(n_estimators=6, loss="exponential"), 2),
    (ensemble.GradientBoostingClassifier(n_estimators=3), 3),
    (ensemble.HistGradientBoostingRegressor(max_iter=6, loss="poisson"), 0),
    (ensemble.HistGradientBoostingRegressor(max_iter=6, categorical_features=[3]), 0),
    (ensemble.HistGradientBoostingClassifier(max_iter=6, early_stopping=True), 2),
    (ensemble.HistGradientBoostingClassifier(max_iter=3), 3),
    (ensemble.AdaBoostClassifier(n_estimators=6), 2),
    (ensemble.AdaBoostClassifier(DEPTH_2_TREE, n_estimators=6), 3),
    (ensemble.AdaBoostRegressor(n_estimators=6), 0),
    (ensemble.IsolationForest(n_estimators=4, max_samples=32), 0),
    (ensemble.IsolationForest(n_estimators=4, max_features=2, contamination=0.1), 0),
    (ensemble.IsolationForest(n_estimators=2, max_samples=1), 0),
]


@pytest.fixture(autouse=True)
def limit_threads():
    with threadpool_limits(1):
        yield


def assert_same_predictions(converted, source, rows):
    for method in filter(lambda name: hasattr(source, name), METHODS):
        expected = getattr(source, method)(rows)
        actual = getattr(converted, method)(rows)
        if expected.dtype.kind == "f":
            assert_allclose(actual, expected, atol=1e-12)
        else:
            assert_array_equal(actual, expected)


@pytest.mark.parametrize(("template", "class_count"), CASES, ids=lambda value: str(value)[:70])
def test_converted_ensemble_matches_sklearn(template, class_count):
    source = clone(template).set_params(random_state=0)
    prepare = np.asarray if get_tags(source).input_tags.allow_nan else np.nan_to_num
    y = np.array(["b", "c", "a"])[make_classes(Y, class_count)] if is_classifier(source) else Y
    source.fit(prepare(X), y)
    converted = rf.from_sklearn(source)
    assert type(converted) is getattr(rf, type(source).__name__)
    rows = make_boundary_rows(converted, X)
    if getattr(source, "is_categorical_", None) is not None:
        rows[:, 3] = rows[:, 3].round()
    rows = prepare(rows)
    assert_same_predictions(converted, source, rows)
    if hasattr(source, "feature_importances_"):
        assert_allclose(converted.feature_importances_, source.feature_importances_, atol=1e-9)
    if hasattr(source, "staged_predict"):
        assert len(list(converted.staged_predict(rows))) == len(list(source.staged_predict(rows)))
    file = io.BytesIO()
    converted.save(file)
    file.seek(0)
    assert_same_predictions(rf.load(file), source, rows)


def test_hist_boosting_keeps_text_categories_and_shap_values_sum_to_raw_scores():
    frame, y = make_frame()
    source = ensemble.HistGradientBoostingClassifier(max_iter=8).fit(frame, y > y.mean())
    converted = rf.from_sklearn(source)
    unknown = frame.assign(city=frame["city"].cat.rename_categories({"Lima": "LIMA"}))
    assert_same_predictions(converted, source, unknown)
    assert_copies_predict_equally(converted, unknown)
    result = rf.inspection.shap_values(converted, frame)
    assert_allclose(result.base_values + result.values.sum(axis=1), source.decision_function(frame))
    assert_allclose(result.base_values[0], source.decision_function(frame).mean())


def test_adaboost_of_other_estimators_raises():
    source = ensemble.AdaBoostRegressor(linear_model.Ridge(), n_estimators=2).fit(X[:, :1], Y)
    with pytest.raises(TypeError, match=r"its estimator is a .*Ridge"):
        rf.from_sklearn(source)
