"""Files and exports omit the training data that prediction does not need."""

import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.utils.validation import has_fit_parameter

import rustforest as rf
from rustforest import export, inspection

from frozen.make import list_estimator_names, predict_rows
from support.survival import convert_to_outcomes

SECRET = b"confidential"
SECRET_WEIGHT = 1.2345678901234567
SECRET_COLUMNS = ["text", "category", "ordered"]
ESTIMATOR_NAMES = list_estimator_names()
#: These need their training targets and weights to predict.
STORING_TRAINING_ROWS = ("RandomForestQuantileRegressor", "RandomSurvivalForest")
NOT_EXPORTABLE = (
    "Stacking",
    "AdaBoostRegressor",
    "RandomForestQuantileRegressor",
    "RandomTreesEmbedding",
)


def make_table(row_count=120):
    """Return a table whose secret columns are constant, so that no split can use them."""
    rng = np.random.default_rng(0)
    secrets = [SECRET.decode()] * row_count
    return pd.DataFrame(
        {
            "text": secrets,
            "category": pd.Categorical(secrets),
            "ordered": pd.Categorical(secrets, ordered=True),
            "color": rng.choice(["red", "green", "blue"], row_count),
            "size": rng.normal(size=row_count),
        }
    )


def make_target(model, X):
    y = 3 * (X["color"] == "red") + X["size"]
    if isinstance(model, rf.RandomSurvivalForest):
        # A warm start needs the same times, so they depend only on the order of the sizes.
        return convert_to_outcomes(3 * (X["color"] == "red") + X["size"].rank(pct=True))
    return y > 1.5 if is_classifier(model) else y


def create_model(name, **parameters):
    estimator_class = getattr(rf, name)
    if name.startswith("Voting"):
        task = name.removeprefix("Voting")
        members = [(prefix, create_model(prefix + task)) for prefix in ("RandomForest", "Bagging")]
        return estimator_class(members, **({"voting": "soft"} if task == "Classifier" else {}))
    if name.startswith("Stacking"):
        task = name.removeprefix("Stacking")
        members = [(prefix, create_model(prefix + task)) for prefix in ("RandomForest", "Bagging")]
        inner_stack = estimator_class(members, create_model("DecisionTree" + task), cv=2)
        return estimator_class([("stack", inner_stack), members[0]], cv=2)
    defaults = {
        "n_estimators": 4,
        "max_iter": 4,
        "max_depth": 2,
        "additive": True,
        "random_state": 0,
    }
    supported_names = estimator_class().get_params()
    defaults = {key: value for key, value in defaults.items() if key in supported_names}
    return estimator_class(**defaults | parameters)


def fit_model(model, X):
    """Fit with weights, and with groups if `fit` accepts them."""
    weights = np.where(np.arange(len(X)) % 2, SECRET_WEIGHT, 1.0)
    arguments = {"sample_weight": weights}
    if has_fit_parameter(model, "groups") and getattr(model, "bootstrap", True):
        arguments["groups"] = np.arange(len(X)) // 2
    return model.fit(X, make_target(model, X), **arguments)


def save_to_bytes(model, **options):
    stream = io.BytesIO()
    model.save(stream, **options)
    return stream.getvalue()


def save_and_load(model, **options):
    return rf.load(io.BytesIO(save_to_bytes(model, **options)))


@pytest.fixture(scope="module", params=ESTIMATOR_NAMES)
def model(request):
    return fit_model(create_model(request.param), make_table())


def test_file_omits_unused_categories_and_sample_weights(model):
    content = save_to_bytes(model)
    assert SECRET not in content
    assert b"red" in content
    weights = np.tile([1.0, SECRET_WEIGHT], 2).tobytes()
    assert (weights in content) == (type(model).__name__ in STORING_TRAINING_ROWS)
    assert SECRET in save_to_bytes(model, training_state=True)


def test_exports_omit_unused_categories(model):
    contents = []
    if not type(model).__name__.startswith(NOT_EXPORTABLE):
        contents.append(export.to_onnx(model).SerializeToString())
        contents.append(export.to_treelite(model).serialize_bytes())
        assert all(b"red" in content for content in contents)
    members = getattr(model, "estimators_", [model])
    for tree in getattr(members, "flat", members):
        contents.append(save_to_bytes(tree))
        if isinstance(tree, rf.DecisionTreeClassifier | rf.DecisionTreeRegressor):
            contents += [export.to_text(tree).encode(), export.to_graphviz(tree).encode()]
    assert contents
    assert not any(SECRET in content for content in contents)


def test_save_does_not_modify_the_model(model):
    expected = save_to_bytes(model, training_state=True)
    model.save(io.BytesIO())
    assert save_to_bytes(model, training_state=True) == expected


@pytest.mark.parametrize("value", [SECRET.decode(), "unseen", 7, 0.5, True, None])
def test_loaded_model_accepts_any_value_in_an_unused_column(model, value):
    X = make_table()
    loaded = save_and_load(model)
    parameters = loaded.get_params()
    loaded.set_params(**{name: "error" for name in parameters if name == "handle_unknown"})
    modified = X.assign(**dict.fromkeys(SECRET_COLUMNS, value))
    assert_array_equal(predict_rows(loaded, modified), predict_rows(model, X))
    assert_array_equal(predict_rows(loaded, modified[:1]), predict_rows(model, X[:1]))


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        *((name, {}) for name in ESTIMATOR_NAMES if name not in STORING_TRAINING_ROWS),
        ("RandomForestClassifier", {"class_weight": "balanced", "bootstrap": "stratified"}),
        ("BalancedRandomForestClassifier", {"sampling": "smote"}),
        ("ExtraTreesRegressor", {"bootstrap": True}),
        ("HistGradientBoostingClassifier", {"early_stopping": True, "warm_start": True}),
    ],
)
def test_file_has_no_array_with_an_entry_per_row(name, parameters):
    row_count = 173
    model = fit_model(create_model(name, **parameters), make_table(row_count))
    for shape in f"[{row_count}]", f"[{row_count},", f",{row_count}]":
        assert shape.encode() not in save_to_bytes(model).replace(b'"draws":[%d]' % row_count, b"")
    if "Forest" in name or "Bagging" in name:
        assert b'"shape":[%d]' % row_count in save_to_bytes(model, training_state=True)


def test_file_keeps_the_requested_out_of_bag_attributes():
    forest = fit_model(rf.RandomForestRegressor(30, oob_score=True, random_state=0), make_table())
    loaded = save_and_load(forest)
    assert loaded.oob_score_ == forest.oob_score_
    assert_array_equal(loaded.oob_prediction_, forest.oob_prediction_)


@pytest.mark.parametrize("name", ["RandomForestRegressor", "BaggingClassifier"])
def test_estimators_samples_requires_the_training_state(name):
    model = fit_model(create_model(name), make_table())
    loaded = save_and_load(model)
    # Saving again cannot restore the state, and must not lose the explanation.
    for incomplete in loaded, save_and_load(loaded), save_and_load(loaded, training_state=True):
        with pytest.raises(AttributeError, match="training_state=True"):
            _ = incomplete.estimators_samples_
    for complete in save_and_load(model, training_state=True), fit_model(loaded, make_table()):
        assert_array_equal(complete.estimators_samples_[1], model.estimators_samples_[1])


@pytest.mark.parametrize(
    "function_name", [name for name in inspection.__all__ if name.startswith("oob_")]
)
def test_out_of_bag_functions_require_the_training_state(function_name):
    function = getattr(inspection, function_name)
    X = make_table()
    forest = fit_model(create_model("RandomForestClassifier"), X)
    y = make_target(forest, X)
    function(save_and_load(forest, training_state=True), X, y)
    loaded = save_and_load(forest)
    loaded.estimators_ = loaded.estimators_[:3]
    with pytest.raises(ValueError, match=f"{function_name} needs .*training_state=True"):
        function(loaded, X, y)


@pytest.mark.parametrize("has_same_data", [True, False])
@pytest.mark.parametrize(
    "name", [name for name in ESTIMATOR_NAMES if "warm_start" in create_model(name).get_params()]
)
def test_warm_start_after_load_matches_the_original(name, has_same_data):
    X = make_table()
    model = fit_model(create_model(name, warm_start=True), X)
    loaded = save_and_load(model)
    if not has_same_data:
        # The new trees can split on the columns whose categories the file omitted.
        X = X.assign(text=np.where(X["size"] > 0, SECRET.decode(), "other"), size=0.1 * X["size"])
    for estimator in model, loaded:
        size_parameter = "max_iter" if hasattr(estimator, "max_iter") else "n_estimators"
        fit_model(estimator.set_params(**{size_parameter: 8}), X)
    assert_array_equal(predict_rows(loaded, X), predict_rows(model, X))
    assert hasattr(loaded, "estimators_samples_") == hasattr(model, "estimators_samples_")
    for index, expected in enumerate(getattr(model, "estimators_samples_", [])):
        assert_array_equal(loaded.estimators_samples_[index], expected)


def test_warm_start_after_load_has_an_oob_score_only_for_the_same_data():
    X = make_table()
    forest = rf.RandomForestRegressor(30, oob_score=True, warm_start=True, random_state=0)
    fit_model(forest, X).set_params(n_estimators=40)
    loaded = save_and_load(forest)
    with pytest.raises(ValueError, match="warm start to use the data, weights"):
        loaded.fit(X, make_target(forest, X), groups=np.arange(len(X)) // 2)
    assert fit_model(loaded, X).oob_score_ == fit_model(forest, X).oob_score_


def test_warm_start_without_bootstrap_after_load_has_no_samples():
    X = make_table()
    loaded = save_and_load(fit_model(create_model("RandomForestRegressor", warm_start=True), X))
    fit_model(loaded.set_params(bootstrap=False, n_estimators=8), X)
    assert not hasattr(loaded, "estimators_samples_")


def test_merge_aligns_a_column_that_only_one_loaded_forest_uses():
    X = make_table()
    first = fit_model(create_model("RandomForestRegressor"), X)
    other_X = X.assign(text=np.where(X["size"] > 0, "positive", "negative"))
    second = clone(first).fit(other_X.assign(size=0.0), X["size"])
    assert second.feature_importances_[0] > 0
    for forests in [first, second], [second, first]:
        merged = rf.merge([save_and_load(forest) for forest in forests])
        assert_array_equal(merged.predict(other_X), rf.merge(forests).predict(other_X))
        assert_array_equal(save_and_load(merged).predict(other_X), merged.predict(other_X))


def test_merge_takes_the_training_state_from_any_forest_that_has_it():
    X = make_table()
    forests = [
        fit_model(create_model("RandomForestRegressor", random_state=seed), X) for seed in (0, 1)
    ]
    loaded = [save_and_load(forest) for forest in forests]
    with pytest.raises(AttributeError, match="training_state=True"):
        _ = rf.merge(loaded).estimators_samples_
    actual = rf.merge([loaded[0], forests[1]]).estimators_samples_
    assert_array_equal(actual[0], forests[0].estimators_samples_[0])
