"""Exported models, evaluated by ONNX Runtime and Treelite."""

import json
import re

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
import sklearn.tree
import treelite
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import NotFittedError

import rustforest as rf
from rustforest.export import encode, to_onnx, to_treelite

from frozen.make import DIRECTORIES, create_model, list_estimator_names
from support import edge_case_data
from support.survival import convert_to_outcomes

X, TARGET, LABELS = edge_case_data.make_table()
X_NEW = edge_case_data.make_new_rows()
FOREST_PARAMETERS = {"n_estimators": 8, "random_state": 0}
CASES = {
    "tree": (rf.DecisionTreeClassifier(random_state=0), LABELS),
    "regression tree": (rf.DecisionTreeRegressor(random_state=0), TARGET),
    "three classes": (rf.RandomForestClassifier(**FOREST_PARAMETERS), LABELS),
    "two classes": (rf.RandomForestClassifier(**FOREST_PARAMETERS), TARGET > 3),
    "one class": (rf.RandomForestClassifier(**FOREST_PARAMETERS), np.zeros(len(X), dtype=int)),
    "impure leaves": (
        rf.RandomForestClassifier(min_samples_leaf=9, **FOREST_PARAMETERS),
        TARGET.astype(int),
    ),
    "hard voting": (
        rf.RandomForestClassifier(max_depth=3, voting="hard", **FOREST_PARAMETERS),
        LABELS,
    ),
    "binary hard voting": (
        rf.ExtraTreesClassifier(max_depth=3, voting="hard", **FOREST_PARAMETERS),
        TARGET > 3,
    ),
    "imputed": (rf.RandomForestRegressor(missing="impute", **FOREST_PARAMETERS), TARGET),
    "large target offset": (rf.ExtraTreesRegressor(**FOREST_PARAMETERS), TARGET + 1e9),
    "single-leaf trees": (
        rf.RandomForestRegressor(min_samples_split=999, **FOREST_PARAMETERS),
        TARGET,
    ),
    "all zero": (rf.RandomForestRegressor(**FOREST_PARAMETERS), np.zeros(len(X))),
    "two regression outputs": (
        rf.RandomForestRegressor(**FOREST_PARAMETERS),
        np.c_[TARGET, TARGET > 3],
    ),
    "two classification outputs": (
        rf.RandomForestClassifier(max_depth=5, **FOREST_PARAMETERS),
        np.c_[TARGET > 3, TARGET // 2].astype(int),
    ),
    "two outputs with hard voting": (
        rf.RandomForestClassifier(max_depth=2, voting="hard", **FOREST_PARAMETERS),
        np.c_[TARGET // 2, TARGET > 3].astype(int),
    ),
}
UNSUPPORTED_NAMES = [
    name
    for name in list_estimator_names()
    if re.search("Quantile|AdaBoostRegressor|Stacking|Embedding", name)
]
for name in sorted(set(list_estimator_names()) - set(UNSUPPORTED_NAMES)):
    # test_voting.py and test_isolation.py cover the exports of those models.
    if not name.startswith(("DecisionTree", "RandomForest", "ExtraTrees", "Voting", "Isolation")):
        for y in [TARGET > 3, LABELS] if name.endswith("Classifier") else [np.abs(TARGET)]:
            targets = convert_to_outcomes(y) if "Survival" in name else y
            CASES[f"{name} of {y.dtype.name}"] = create_model(name), targets
            if name == "AutoEnsembleClassifier":
                CASES[f"{name} of {y.dtype.name}"][0].set_params(additive=True)


@pytest.fixture(scope="module", params=CASES)
def model(request):
    estimator, y = CASES[request.param]
    return estimator.fit(X, y)


def run_onnx(model, rows, **options):
    proto = to_onnx(model, **options)
    onnx.checker.check_model(proto, full_check=True)
    session = onnxruntime.InferenceSession(proto.SerializeToString())
    return session.run(None, {"X": encode(model, rows, **options)})


def predict_probabilities_per_output(model, rows):
    probabilities = model.predict_proba(rows)
    return probabilities if isinstance(probabilities, list) else [probabilities]


def test_onnx_matches_model_predictions(model):
    actual = run_onnx(model, X_NEW)
    expected = model.predict(X_NEW).reshape(len(X_NEW), -1)
    if not hasattr(model, "classes_"):
        assert_allclose(*actual, expected, rtol=1e-13, atol=1e-13)
        return
    assert len(actual) == 2 * model.n_outputs_
    for output, probabilities in enumerate(predict_probabilities_per_output(model, X_NEW)):
        assert_allclose(actual[2 * output + 1], probabilities, rtol=0, atol=1e-13)
        assert_array_equal(actual[2 * output], expected[:, output])


def test_treelite_matches_model_predictions(model):
    actual = treelite.gtil.predict(to_treelite(model), encode(model, X_NEW))
    if not hasattr(model, "classes_"):
        assert_allclose(actual[..., 0], model.predict(X_NEW).reshape(len(X_NEW), -1), 1e-13, 1e-13)
        return
    for output, probabilities in enumerate(predict_probabilities_per_output(model, X_NEW)):
        expected = (
            probabilities[:, 1:] if actual.shape[2] < probabilities.shape[1] else probabilities
        )
        # Treelite's softmax is in float32, whatever the model's type.
        tolerance = 1e-6 if model._fitted.link == "softmax" else 1e-13
        assert_allclose(actual[:, output, : expected.shape[1]], expected, rtol=0, atol=tolerance)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_values_adjacent_to_thresholds_are_routed_identically(dtype):
    x = np.random.default_rng(0).normal(size=(60, 1))
    model = rf.DecisionTreeRegressor().fit(x, np.arange(60))
    thresholds = model.tree_.threshold[model.tree_.feature == 0].astype(dtype)
    rows = np.r_[thresholds, np.nextafter(thresholds, 9), np.nextafter(thresholds, -9)][:, None]
    expected = model.predict(rows)
    assert_array_equal(run_onnx(model, rows)[0].ravel(), expected)
    for export_dtype in np.float32, np.float64:
        exported = to_treelite(model, dtype=export_dtype)
        assert_array_equal(treelite.gtil.predict(exported, rows).ravel(), expected)


def test_onnx_does_not_merge_successive_splits_on_one_categorical_feature():
    # With one class per category, the leaves have equal weights and differ only in their class.
    rows = [[category] for category in "abcdefghijkl"] * 5
    y = list(range(12)) * 5
    model = rf.ExtraTreesClassifier(20, random_state=0).fit(rows, y)
    assert_array_equal(run_onnx(model, rows)[1], model.predict_proba(rows))


def parse_strict_json(text):
    return json.loads(text, parse_constant=lambda name: pytest.fail(f"{name} is not JSON"))


def test_treelite_dump_is_valid_json(model):
    dump = parse_strict_json(to_treelite(model).dump_as_json())
    assert len(dump["trees"]) == len(model._fitted.trees)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_treelite_missing_versus_present_split_routes_every_value(dtype):
    model = rf.DecisionTreeRegressor().fit([[1.0], [2.0], [np.nan], [np.nan]], [0, 0, 1, 1])
    exported = to_treelite(model, dtype=dtype)
    assert len(parse_strict_json(exported.dump_as_json())["trees"][0]["nodes"]) == 3
    rows = np.array([np.nan, -np.inf, -1.5, 0, 1, np.finfo(dtype).max, np.inf], dtype)[:, None]
    assert_array_equal(treelite.gtil.predict(exported, rows).ravel(), np.isnan(rows).ravel())


def test_treelite_rejects_leaf_values_that_overflow_float32():
    model = rf.DecisionTreeRegressor().fit([[0], [1]], [0, 1e40])
    with pytest.raises(ValueError, match="leaf value overflows float32"):
        to_treelite(model, dtype=np.float32)


def test_metadata_with_an_infinite_category_is_valid_json():
    table = pd.DataFrame({"limit": pd.Categorical([1.5, np.inf] * 3)})
    model = rf.DecisionTreeRegressor().fit(table, [0, 1] * 3)
    metadata = {item.key: parse_strict_json(item.value) for item in to_onnx(model).metadata_props}
    assert metadata["levels"] == {"limit": [1.5, "inf"]}


def test_timestamps_require_float64_input():
    timestamps = 1.7e9 + np.arange(50.0)[:, None]
    y = np.arange(50) % 2
    model = rf.DecisionTreeRegressor().fit(timestamps - 1.7e9, y)
    assert encode(model, timestamps).dtype == np.float32
    model.fit(timestamps, y)
    assert encode(model, timestamps).dtype == np.float64
    assert_array_equal(run_onnx(model, timestamps)[0].ravel(), y)
    assert_array_equal(treelite.gtil.predict(to_treelite(model), timestamps).ravel(), y)
    for export in to_onnx, to_treelite:
        with pytest.raises(ValueError, match="float32 cannot tell apart"):
            export(model, dtype=np.float32)


def test_onnx_dtype_selects_float64_input():
    model = rf.DecisionTreeRegressor().fit(X, TARGET)
    assert_array_equal(run_onnx(model, X_NEW, dtype=np.float64)[0].ravel(), model.predict(X_NEW))
    with pytest.raises(ValueError, match="float32 or float64"):
        to_onnx(model, dtype=int)


def test_encode_matches_onnx_metadata():
    model = rf.DecisionTreeClassifier().fit(X, LABELS)
    metadata = {entry.key: json.loads(entry.value) for entry in to_onnx(model).metadata_props}
    assert metadata["columns"] == list(X)
    assert metadata["classes"] == [sorted(edge_case_data.LABELS)]
    codes = {
        category: code
        for code, category in enumerate(metadata["levels"][edge_case_data.TEXT_COLUMN])
    }
    assert_array_equal(encode(model, X_NEW)[:, 1], X_NEW[edge_case_data.TEXT_COLUMN].map(codes))


def test_encode_preserves_sparse_zeros_and_rejects_infinity():
    model = rf.DecisionTreeRegressor().fit(np.eye(3), [1, 2, 3])
    assert_array_equal(encode(model, sparse.eye_array(3)), np.eye(3))
    with pytest.raises(ValueError, match="Column 1 of X contains infinity"):
        encode(model, [[0, np.inf, 0]])


@pytest.mark.parametrize("export", [to_onnx, to_treelite])
def test_unsupported_model_raises(export):
    with pytest.raises(ValueError, match='missing="skip"'):
        export(rf.DecisionTreeRegressor(missing="skip").fit(X, TARGET))
    for name in UNSUPPORTED_NAMES:
        with pytest.raises((ValueError, TypeError), match=name):
            export(rf.load(DIRECTORIES[2] / f"{name}.rf"))
    with pytest.raises(NotFittedError):
        export(rf.DecisionTreeRegressor())
    with pytest.raises(TypeError, match="from_sklearn"):
        export(sklearn.tree.DecisionTreeRegressor().fit([[0]], [0]))


def test_regressor_that_overrides_predict_is_not_exported():
    class ClippedForest(rf.RandomForestRegressor):
        def predict(self, X):
            return super().predict(X).clip(0)

    with pytest.raises(ValueError, match="overrides predict"):
        to_onnx(ClippedForest(2).fit([[0], [1]], [-1, 1]))
