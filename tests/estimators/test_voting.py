"""Voting ensembles: raw tables, model files, SHAP values and exports."""

import io

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import sklearn.ensemble
import treelite
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import is_classifier
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.utils.estimator_checks import parametrize_with_checks

import rustforest as rf
from rustforest.export import encode, to_onnx, to_treelite
from rustforest.inspection import shap_values

RNG = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "size": np.where(RNG.random(120) < 0.1, np.nan, RNG.normal(size=120)),
        "color": RNG.choice(["red", "green", "blue"], 120),
        "depth": RNG.normal(size=120),
    }
)
TARGET = 3 * X["depth"] + (X["color"] == "red") + X["size"].fillna(1)
LABELS = np.array(["low", "middle", "high"])[np.digitize(TARGET, [-1, 2])]


def create_regressor():
    inner = rf.VotingRegressor([("bagging", rf.BaggingRegressor(random_state=0))])
    members = [
        # It splits no categorical feature, so a model file omits its categories.
        ("stump", rf.DecisionTreeRegressor(max_depth=1)),
        ("omitted", "drop"),
        ("boost", rf.HistGradientBoostingRegressor(max_iter=5)),
        ("inner", inner),
    ]
    return rf.VotingRegressor(members, weights=[1, 7, 2.5, 3])


def create_classifier():
    members = [
        ("tree", rf.ExtraTreeClassifier(max_depth=3, random_state=0)),
        ("forest", rf.RandomForestClassifier(5, max_depth=3, voting="hard", random_state=0)),
    ]
    return rf.VotingClassifier(members, voting="soft", weights=[1, 3])


def save_and_load(model):
    stream = io.BytesIO()
    model.save(stream)
    stream.seek(0)
    return rf.load(stream)


def predict_response(model):
    return model.predict_proba(X) if is_classifier(model) else model.predict(X)


@pytest.fixture(scope="module", params=["regression", "binary", "multiclass"])
def model(request):
    if request.param == "regression":
        return create_regressor().fit(X, TARGET)
    return create_classifier().fit(X, TARGET > 0 if request.param == "binary" else LABELS)


@parametrize_with_checks(
    [
        rf.VotingClassifier([("tree", rf.DecisionTreeClassifier(random_state=0))], voting="soft"),
        rf.VotingRegressor([("tree", rf.DecisionTreeRegressor(random_state=0))]),
    ]
)
def test_check_estimator(estimator, check):
    check(estimator)


def test_predictions_match_sklearn_class_for_tables_and_dicts(model):
    reference_class = getattr(sklearn.ensemble, type(model).__name__)
    y = model.predict(X)
    reference = reference_class(**model.get_params(deep=False)).fit(X, y)
    actual = type(model)(**model.get_params(deep=False)).fit(X, y)
    assert_array_equal(predict_response(actual), predict_response(reference))
    assert_array_equal(actual.predict(X.iloc[0].to_dict()), reference.predict(X[:1]))


def test_shap_values_sum_to_the_prediction(model):
    result = shap_values(model, X)
    assert_allclose(
        result.base_values + result.values.sum(axis=1), predict_response(model), 0, 1e-9
    )
    assert result.feature_names == list(X.columns)


@pytest.mark.parametrize("is_loaded", [False, True])
def test_exports_reproduce_the_prediction(model, is_loaded):
    expected = predict_response(model).reshape(len(X), -1)
    exported = save_and_load(model) if is_loaded else model
    matrix = encode(exported, X)
    session = onnxruntime.InferenceSession(to_onnx(exported).SerializeToString())
    outputs = session.run(None, {"X": matrix})
    assert_allclose(outputs[-1], expected, atol=1e-12)
    if is_classifier(model):
        assert_array_equal(outputs[0], model.predict(X))
    actual = treelite.gtil.predict(to_treelite(exported), matrix.astype(np.float64))
    assert_allclose(actual.reshape(expected.shape), expected, atol=1e-12)


def test_hard_voting_with_a_linear_member_survives_save():
    numeric = X[["depth"]]
    members = [("linear", LogisticRegression()), ("boost", rf.AdaBoostClassifier(n_estimators=3))]
    model = rf.VotingClassifier(members, weights=np.array([1, 2])).fit(numeric, LABELS)
    loaded = save_and_load(model)
    assert_array_equal(loaded.predict(numeric), model.predict(numeric))
    assert loaded.named_estimators_["boost"] is loaded.estimators_[1]
    with pytest.raises(AttributeError) as error:
        loaded.predict_proba(numeric)
    assert "when voting='hard'" in str(error.value.__cause__)


@pytest.mark.parametrize("operation", [to_onnx, to_treelite, lambda m: shap_values(m, [[0.0]])])
@pytest.mark.parametrize(
    ("model", "message"),
    [
        (rf.VotingClassifier([("a", rf.DecisionTreeClassifier())]), 'needs voting="soft"'),
        (rf.VotingClassifier([("a", rf.AdaBoostClassifier())], voting="soft"), "function sigmoid"),
        (rf.VotingRegressor([("a", RidgeCV())]), "one is RidgeCV"),
        (rf.VotingRegressor([("a", rf.AdaBoostRegressor())]), "AdaBoostRegressor"),
    ],
)
def test_non_additive_ensemble_is_rejected_with_its_reason(model, message, operation):
    model.fit([[0.0], [1.0]] * 5, [0, 1] * 5)
    with pytest.raises((TypeError, ValueError), match=message):
        operation(model)


def test_export_rejects_members_with_different_encodings():
    members = [
        ("numeric", rf.DecisionTreeRegressor()),
        ("categorical", rf.DecisionTreeRegressor(categorical_features=[0])),
    ]
    model = rf.VotingRegressor(members).fit([[5], [7]], [0, 1])
    with pytest.raises(ValueError, match="Column 0 is encoded differently"):
        to_onnx(model)


def test_refit_without_feature_names_removes_the_earlier_ones():
    model = create_regressor().fit(X, TARGET).fit(X[["depth"]].to_numpy(), TARGET)
    assert not hasattr(model, "feature_names_in_")
