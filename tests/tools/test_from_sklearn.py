"""Models converted from scikit-learn, against the originals."""

import numpy as np
import pytest
import sklearn.ensemble as ensemble
import sklearn.tree as tree
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import rustforest as rf

from support import edge_case_data

RNG = np.random.default_rng(0)
X, X_NEW = np.where(RNG.random((2, 300, 4)) < 0.1, np.nan, RNG.normal(size=(2, 300, 4)))
TARGET = np.nan_to_num(X, nan=2) @ [1, 2, 0, -1] + RNG.normal(size=300)
LABELS = np.array(["a", "b", "c"])[np.digitize(TARGET, [-1, 2])]
FOREST_PARAMETERS = {"n_estimators": 5, "random_state": 0}
needs_categorical_splits = pytest.mark.skipif(
    "categorical_features" not in tree.DecisionTreeRegressor().get_params(),
    reason="scikit-learn 1.10 added categorical splits",
)


def assert_same_predictions(converted, reference, rows):
    if not hasattr(reference, "classes_"):
        assert_allclose(converted.predict(rows), reference.predict(rows), rtol=1e-14, atol=1e-14)
        return
    assert_array_equal(converted.predict(rows), reference.predict(rows))
    probabilities = [model.predict_proba(rows) for model in (converted, reference)]
    assert_allclose(
        *(np.hstack(model_probabilities) for model_probabilities in probabilities), atol=1e-14
    )


@pytest.mark.parametrize(
    ("reference", "y"),
    [
        (tree.DecisionTreeClassifier(criterion="log_loss", class_weight="balanced"), LABELS),
        (tree.DecisionTreeRegressor(max_leaf_nodes=20), TARGET),
        (tree.DecisionTreeRegressor(criterion="absolute_error", max_depth=4), TARGET),
        (tree.DecisionTreeRegressor(criterion="poisson", ccp_alpha=0.01), np.abs(TARGET)),
        (tree.ExtraTreeClassifier(), LABELS),
        (tree.ExtraTreeRegressor(), TARGET),
        (ensemble.RandomForestClassifier(min_samples_leaf=5, **FOREST_PARAMETERS), LABELS),
        (
            ensemble.RandomForestClassifier(**FOREST_PARAMETERS),
            np.c_[LABELS, np.where(TARGET > 0, "y", "n")],
        ),
        (ensemble.RandomForestRegressor(**FOREST_PARAMETERS), np.c_[TARGET, TARGET**2]),
        (ensemble.RandomForestRegressor(monotonic_cst=[1, 1, 0, 1], **FOREST_PARAMETERS), TARGET),
        (ensemble.ExtraTreesClassifier(**FOREST_PARAMETERS), np.zeros(300)),
        (ensemble.ExtraTreesRegressor(**FOREST_PARAMETERS), TARGET),
    ],
)
def test_converted_model_matches_original(reference, y, tmp_path):
    rf.from_sklearn(reference.fit(X, y)).save(tmp_path / "model")
    converted = rf.load(tmp_path / "model")
    assert_same_predictions(converted, reference, X_NEW)
    assert_allclose(converted.feature_importances_, reference.feature_importances_, atol=1e-9)
    assert converted.get_params().items() >= {("max_depth", reference.max_depth)}
    assert clone(converted).fit(X, y).n_features_in_ == 4


def test_values_adjacent_to_thresholds_are_routed_identically():
    reference = tree.DecisionTreeRegressor().fit(RNG.normal(size=(200, 1)), np.arange(200))
    thresholds = reference.tree_.threshold[reference.tree_.feature == 0]
    rows = (thresholds[:, None] * (1 + np.arange(-12, 13) * 2.0**-26)).reshape(-1, 1)
    assert_array_equal(rf.from_sklearn(reference).predict(rows), reference.predict(rows))


@needs_categorical_splits
@pytest.mark.parametrize(
    "estimator_class",
    [
        tree.DecisionTreeRegressor,
        tree.ExtraTreeRegressor,
        ensemble.RandomForestClassifier,
        ensemble.ExtraTreesClassifier,
    ],
)
def test_conversion_preserves_categorical_splits(estimator_class):
    frame, target, _ = edge_case_data.make_table()
    frame, new_frame = (
        table.assign(when=table["when"].dt.month).astype({edge_case_data.TEXT_COLUMN: "category"})
        for table in (frame, edge_case_data.make_new_rows())
    )
    reference = estimator_class(
        categorical_features=[edge_case_data.TEXT_COLUMN, edge_case_data.CATEGORY_COLUMN, "when"],
        random_state=0,
    )
    if hasattr(reference, "n_estimators"):
        reference.set_params(n_estimators=5)
    converted = rf.from_sklearn(reference.fit(frame, target > 3))
    assert_same_predictions(converted, reference, new_frame)
    assert_array_equal(converted.feature_names_in_, list(frame))
    assert_array_equal(converted.is_categorical_, reference.is_categorical_)


@needs_categorical_splits
def test_none_category_raises():
    rows = np.array([["a"], [None], ["b"]], dtype=object)
    reference = tree.DecisionTreeRegressor(categorical_features=[0]).fit(rows, [1, 2, 3])
    with pytest.raises(ValueError, match="Column 0 has a category such as None"):
        rf.from_sklearn(reference)


def test_converted_forest_preserves_oob_score_and_supports_warm_start():
    reference = ensemble.RandomForestRegressor(30, oob_score=True, random_state=0).fit(X, TARGET)
    converted = rf.from_sklearn(reference)
    assert converted.oob_score_ == reference.oob_score_
    converted.set_params(n_estimators=32, warm_start=True, oob_score=False).fit(X, TARGET)
    assert len(converted.estimators_) == 32
    assert_array_equal(
        converted.estimators_[3].predict(X_NEW), reference.estimators_[3].predict(X_NEW)
    )


def test_unsupported_or_unfitted_model_raises():
    class Shifted(tree.DecisionTreeRegressor):
        def predict(self, X):
            return super().predict(X) + 1

    for model in Shifted(), ensemble.BaggingRegressor(n_estimators=1):
        with pytest.raises(TypeError, match=type(model).__name__):
            rf.from_sklearn(model.fit([[0], [1]], [0, 1]))
    with pytest.raises(NotFittedError):
        rf.from_sklearn(tree.DecisionTreeRegressor())
