"""skl2onnx converts pipelines with rustforest's models, and onnxruntime matches `predict`."""

import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
import skl2onnx
import sklearn.ensemble
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.compose import make_column_transformer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler

import rustforest as rf
from rustforest.export import register_skl2onnx_converters, to_onnx

from frozen.make import create_model, list_estimator_names
from support import edge_case_data

RNG = np.random.default_rng(0)
X = RNG.normal(size=(300, 4)).astype(np.float32)
TARGET = np.exp(X[:, 0] + X[:, 1] * X[:, 2] / 2).astype(np.float64)
LABELS = np.array(["low", "middle", "high"])[np.digitize(TARGET, [0.7, 1.5])]
X_WITH_MISSING = np.where(RNG.random(X.shape) < 0.1, np.nan, X)
TOLERANCE = {"rtol": 1e-6, "atol": 1e-6}
PREDICTOR_NAMES = [
    name
    for name in list_estimator_names()
    if is_classifier(create_model(name)) or is_regressor(create_model(name))
]
UNSUPPORTED_NAMES = ["AdaBoostRegressor", "RandomForestQuantileRegressor"]


@pytest.fixture(autouse=True, scope="module")
def _register_converters():
    register_skl2onnx_converters()


def create_exportable_model(name):
    model = create_model(name)
    overrides = {"missing": "learn", "class_weight": None, "additive": True}
    return model.set_params(
        **{
            key: overrides[key.rpartition("__")[2]]
            for key in model.get_params()
            if key.rpartition("__")[2] in overrides
        }
    )


def run_converted(model, rows, **arguments):
    proto = skl2onnx.to_onnx(model, rows[:1], **arguments)
    onnx.checker.check_model(proto, full_check=True)
    session = onnxruntime.InferenceSession(proto.SerializeToString())
    if isinstance(rows, pd.DataFrame):
        return session.run(None, {name: rows[[name]].to_numpy() for name in rows})
    return session.run(None, {"X": rows})


def assert_outputs_match(outputs, model, rows):
    if not is_classifier(model):
        assert_allclose(outputs[0], model.predict(rows).reshape(len(rows), -1), **TOLERANCE)
        return
    labels, probabilities = outputs
    if isinstance(probabilities, list):
        probabilities = [[row[label] for label in model.classes_] for row in probabilities]
    assert_allclose(probabilities, model.predict_proba(rows), **TOLERANCE)
    # The rounding of sums can decide a near tie.
    is_decided = np.diff(np.sort(probabilities)[:, -2:])[:, 0] > 1e-6
    assert is_decided.mean() > 0.7
    assert_array_equal(labels[is_decided], model.predict(rows)[is_decided])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", sorted(set(PREDICTOR_NAMES) - set(UNSUPPORTED_NAMES)))
def test_pipeline_matches_predictions(name, dtype):
    rows = X_WITH_MISSING.astype(dtype)
    pipeline = make_pipeline(StandardScaler(), create_exportable_model(name))
    if is_regressor(pipeline):
        outputs = run_converted(pipeline.fit(rows, TARGET), rows)
        assert outputs[0].dtype == dtype
        assert_outputs_match(outputs, pipeline, rows)
        return
    for y in LABELS, TARGET > 1:
        pipeline.fit(rows, y)
        outputs = run_converted(pipeline, rows, options={"zipmap": False})
        assert outputs[1].dtype == dtype
        assert_outputs_match(outputs, pipeline, rows)
        # skl2onnx's own converters of meta-estimators pass float64 to ZipMap, which rejects it.
        if dtype == np.float32 or hasattr(pipeline[-1], "handle_unknown"):
            outputs = run_converted(pipeline, rows)
            assert isinstance(outputs[1], list)
            assert_outputs_match(outputs, pipeline, rows)


@pytest.mark.parametrize("name", UNSUPPORTED_NAMES)
def test_unsupported_model_raises_error_of_to_onnx(name):
    model = create_model(name).fit(X, TARGET)
    for convert in to_onnx, lambda model: skl2onnx.to_onnx(model, X[:1]):
        with pytest.raises(ValueError, match=f"{name} cannot be exported"):
            convert(model)


def test_float64_input_is_compared_with_exact_thresholds():
    rows = 1e9 + np.arange(40.0)[:, None]
    tree = rf.DecisionTreeRegressor().fit(rows, np.arange(40))
    assert_array_equal(run_converted(tree, rows)[0][:, 0], np.arange(40))


def test_multioutput_models_match_predictions():
    regressor = rf.RandomForestRegressor(3).fit(X, np.c_[TARGET, -TARGET])
    assert_outputs_match(run_converted(regressor, X), regressor, X)
    classifier = rf.RandomForestClassifier(3).fit(X, np.c_[TARGET > 1, TARGET.clip(0, 3) // 1])
    outputs = run_converted(make_pipeline(classifier), X)
    assert_array_equal(np.transpose(outputs[::2]), classifier.predict(X))
    for actual, expected in zip(outputs[1::2], classifier.predict_proba(X), strict=True):
        assert_allclose(actual, expected, **TOLERANCE)


def make_frame(table):
    """Return the text, category and numeric columns of `table` in dtypes that skl2onnx reads."""
    return pd.DataFrame(
        {
            "kind": table[edge_case_data.TEXT_COLUMN].fillna("none").astype(object),
            "cost": table[edge_case_data.NUMERIC_COLUMN].astype(np.float32),
            "shop": table[edge_case_data.CATEGORY_COLUMN].astype(object),
            "unused": pd.Series("confidential", index=table.index, dtype=object),
        }
    )


@pytest.mark.parametrize(
    "model",
    [
        rf.RandomForestClassifier(5, min_samples_leaf=3, random_state=0),
        rf.ExtraTreesClassifier(5, random_state=0),
        rf.HistGradientBoostingClassifier(max_iter=5),
    ],
    ids=lambda model: type(model).__name__,
)
def test_categorical_splits_match_predictions(model):
    table, _, labels = edge_case_data.make_table()
    frame = make_frame(table)
    new_frame = make_frame(edge_case_data.make_new_rows())
    assert_outputs_match(run_converted(model.fit(frame, labels), new_frame), model, new_frame)
    assert b"confidential" not in skl2onnx.to_onnx(model, frame[:1]).SerializeToString()

    encoder = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)
    transformer = make_column_transformer((encoder, ["kind", "shop"]), ("passthrough", ["cost"]))
    pipeline = make_pipeline(transformer, clone(model).set_params(categorical_features=[0, 1]))
    frame = frame.drop(columns="unused")
    new_frame = new_frame.drop(columns="unused")
    outputs = run_converted(pipeline.fit(frame, labels), new_frame)
    assert_outputs_match(outputs, pipeline, new_frame)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64])
def test_numeric_categories_map_to_their_codes(dtype):
    categories = np.array([-7, 3, 40, 1000]) * (1 if dtype == np.int64 else 0.1)
    indices = RNG.integers(4, size=100)
    tree = rf.DecisionTreeRegressor(categorical_features=[0])
    tree.fit(categories[indices, None], indices * 5 % 4)
    rows = np.r_[categories, 1, 2].astype(dtype)[:, None]
    assert_outputs_match(run_converted(tree, rows), tree, rows)


def test_column_that_onnx_cannot_encode_raises():
    table = pd.DataFrame({"price": [f"{index},5" for index in range(300)]}, dtype=object)
    with pytest.raises(ValueError, match=r"'price' has numbers written as text.*encode"):
        skl2onnx.to_onnx(rf.DecisionTreeRegressor().fit(table, TARGET), table[:1])
    with pytest.raises(ValueError, match="3 columns, expected n_features_in_=4"):
        skl2onnx.to_onnx(rf.DecisionTreeRegressor().fit(X, TARGET), X[:1, :3])


def test_one_hot_pipeline_matches_predictions():
    frame = pd.DataFrame({"label": LABELS.astype(object), "size": X[:, 0]}).astype(
        {"label": object}
    )
    transformer = make_column_transformer((OneHotEncoder(), ["label"]), remainder="passthrough")
    pipeline = make_pipeline(transformer, rf.RandomForestRegressor(3)).fit(frame, TARGET)
    assert_outputs_match(run_converted(pipeline, frame, target_opset=15), pipeline, frame)


@pytest.mark.parametrize("y", [LABELS, TARGET > 1], ids=["three classes", "two classes"])
@pytest.mark.parametrize(
    "name", [name for name in PREDICTOR_NAMES if "Boost" in name and "Classifier" in name]
)
def test_raw_scores_match_decision_function(name, y):
    model = create_exportable_model(name).fit(X, y)
    labels, scores = run_converted(model, X, options={"zipmap": False, "raw_scores": True})
    assert_array_equal(labels, model.predict(X))
    expected = model.decision_function(X)
    expected = np.c_[-expected, expected] if expected.ndim == 1 else expected
    assert_allclose(scores, expected, **TOLERANCE)


def test_raw_scores_match_decision_function_of_exponential_loss():
    model = rf.GradientBoostingClassifier(loss="exponential", n_estimators=3).fit(X, TARGET > 1)
    _, scores = run_converted(model, X, options={"zipmap": False, "raw_scores": True})
    assert_allclose(scores[:, 1], model.decision_function(X), **TOLERANCE)


def test_embedding_raises_error_of_to_onnx():
    pipeline = make_pipeline(rf.RandomTreesEmbedding(2), rf.DecisionTreeRegressor())
    with pytest.raises(ValueError, match="RandomTreesEmbedding cannot be exported"):
        skl2onnx.to_onnx(pipeline.fit(X, TARGET), X[:1])


def test_label_options_match_those_of_sklearn_classes():
    forest = rf.RandomForestClassifier(3).fit(X, LABELS)
    indices, _ = run_converted(forest, X, options={"nocl": True, "zipmap": False})
    assert_array_equal(forest.classes_[indices], forest.predict(X))
    _, *columns = run_converted(forest, X, options={"zipmap": "columns"})
    assert_allclose(np.transpose(columns), forest.predict_proba(X), **TOLERANCE)
    outputs = run_converted(forest, X, options={"zipmap": False, "output_class_labels": True})
    assert_array_equal(outputs[2], forest.classes_)


@pytest.mark.parametrize(
    "model",
    [
        sklearn.ensemble.StackingClassifier(
            [
                ("rustforest", rf.RandomForestClassifier(3, random_state=0)),
                ("sklearn", sklearn.ensemble.RandomForestClassifier(3, random_state=0)),
            ]
        ),
        GridSearchCV(rf.HistGradientBoostingClassifier(), {"max_iter": [2, 3]}, cv=2),
    ],
    ids=lambda model: type(model).__name__,
)
def test_sklearn_meta_estimator_with_rustforest_member_matches_predictions(model):
    assert_outputs_match(run_converted(model.fit(X, LABELS), X), model, X)


def test_regressor_converts_without_registration_and_classifier_names_the_function():
    class Regressor(rf.RandomForestRegressor):
        pass

    class Classifier(rf.RandomForestClassifier):
        pass

    pipeline = make_pipeline(StandardScaler(), Regressor(3)).fit(X, TARGET)
    assert_outputs_match(run_converted(pipeline, X), pipeline, X)
    with pytest.raises(RuntimeError, match="register_skl2onnx_converters"):
        skl2onnx.to_onnx(make_pipeline(Classifier(3)).fit(X, LABELS), X[:1])


def test_importing_rustforest_imports_no_optional_package():
    code = "import sys, rustforest; assert not {'onnx', 'skl2onnx', 'skops'} & sys.modules.keys()"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_isolation_forest_outputs_match_predict_and_decision_function():
    detector = rf.IsolationForest(n_estimators=5, contamination=0.1, random_state=0)
    pipeline = make_pipeline(StandardScaler(), detector).fit(X)
    labels, scores = run_converted(pipeline, X)
    assert_array_equal(labels[:, 0], pipeline.predict(X))
    assert_allclose(scores[:, 0], pipeline.decision_function(X), **TOLERANCE)
