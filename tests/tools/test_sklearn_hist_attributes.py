"""Packages that read scikit-learn's histogram boosting get the exact model, or an error."""

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import shap
import skl2onnx
import sklearn.ensemble
import treelite
from numpy.testing import assert_allclose
from skl2onnx.common._registration import get_converter, get_shape_calculator

import rustforest as rf
from rustforest.inspection import shap_values

RNG = np.random.default_rng(0)
X = RNG.normal(size=(400, 4))
X[RNG.random(400) < 0.2, 0] = np.nan
X[:, 1] = RNG.choice([-np.inf, -1.0, 1.0, np.inf], size=400)
X[:, 3] = np.where(RNG.random(400) < 0.3, np.nan, 1.0)
TARGET = np.exp(
    np.nan_to_num(X[:, 0], nan=2) / 2 + np.clip(X[:, 1], -2, 2) / 2 + np.isnan(X[:, 3])
) + RNG.exponential(size=400)
EXTREME_VALUES = [np.nan, np.inf, -np.inf, 1e300, -1e300, 1e39, 0.0]
X_NEW = np.vstack([X[:30], RNG.choice(EXTREME_VALUES, size=(60, 4))])
LOSSES = sorted(rf.HistGradientBoostingRegressor._parameter_constraints["loss"][0].options)
CASES = {
    **{
        loss: (rf.HistGradientBoostingRegressor(loss, quantile=0.3, max_iter=8), TARGET)
        for loss in LOSSES
    },
    "two classes": (rf.HistGradientBoostingClassifier(max_iter=8), TARGET > 3),
    "three classes": (rf.HistGradientBoostingClassifier(max_iter=8), np.digitize(TARGET, [2, 4])),
    "single-leaf trees": (rf.HistGradientBoostingRegressor(min_samples_leaf=400), TARGET),
    "early stopping": (
        rf.HistGradientBoostingRegressor(early_stopping=True, learning_rate=0.9, random_state=0),
        TARGET,
    ),
}


def convert_with_sklearn_converter(model, rows):
    """Convert a subclass of `model` with skl2onnx's converter for scikit-learn's class."""
    class_name = type(model).__name__
    alias = skl2onnx.get_model_alias(getattr(sklearn.ensemble, class_name))
    model.__class__ = type(class_name, (type(model),), {})
    converter = get_converter(alias)
    skl2onnx.update_registered_converter(
        type(model),
        f"Inherited{class_name}",
        get_shape_calculator(alias),
        lambda scope, operator, container: converter(scope, operator, container),
        options=converter.get_allowed_options(),
    )
    return skl2onnx.to_onnx(model, rows)


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("case", CASES)
def test_tree_explainer_matches_shap_values(case, is_weighted):
    model, y = CASES[case]
    weights = np.arange(len(y)) % 5 / 3 if is_weighted else None
    model.fit(X, y, sample_weight=weights)
    assert (model.best_iteration_ < model.n_iter_) == (case == "early stopping")
    expected = shap_values(model, X_NEW)
    actual = shap.TreeExplainer(model)(X_NEW)
    assert_allclose(actual.values, expected.values, atol=1e-9)
    assert_allclose(actual.base_values, expected.base_values, atol=1e-9)


def test_tree_explainer_explains_probabilities_with_background_data():
    rows = np.nan_to_num(X, posinf=2, neginf=-2)
    model = rf.HistGradientBoostingClassifier(max_iter=8).fit(rows, TARGET > 3)
    explanation = shap.TreeExplainer(model, rows[:50], model_output="probability")(rows[:20])
    actual = explanation.values.sum(axis=1) + explanation.base_values
    assert_allclose(actual, model.predict_proba(rows[:20])[:, 1], atol=1e-6)


@pytest.mark.parametrize("case", CASES)
def test_skl2onnx_converter_of_sklearn_class_matches_predictions_or_raises(case):
    model, y = CASES[case]
    model = sklearn.clone(model).fit(X, y)
    rows = X.astype(np.float32)
    if hasattr(model, "classes_"):
        # The converter takes a classifier with `n_outputs_` for a forest.
        with pytest.raises(NameError, match="decision_path"):
            convert_with_sklearn_converter(model, rows[:1])
        return
    expected = model.predict(rows)
    proto = convert_with_sklearn_converter(model, rows[:1])
    actual = onnxruntime.InferenceSession(proto.SerializeToString()).run(None, {"X": rows})[-1]
    assert_allclose(actual.reshape(expected.shape), expected, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize(
    "column",
    [
        pd.Categorical(np.arange(400) % 3 + 5),
        pd.Categorical(np.arange(400) % 3, categories=[2, 0, 1], ordered=True),
        np.arange(400).astype("M8[D]"),
        [f"{index},5" for index in range(400)],
    ],
    ids=["categorical", "ordinal", "date", "text"],
)
def test_readers_reject_converted_column(column):
    table = pd.DataFrame({"number": X[:, 2], "converted": column})
    model = rf.HistGradientBoostingRegressor(max_iter=2).fit(table, TARGET)
    with pytest.raises(AttributeError, match=r"'converted'.*rustforest\.inspection\.shap_values"):
        shap.TreeExplainer(model)
    with pytest.raises(AttributeError, match="to_treelite"):
        treelite.sklearn.import_model(model)
    with pytest.raises(NotImplementedError, match="_predictors"):
        convert_with_sklearn_converter(model, np.zeros((1, 2), np.float32))


def test_treelite_importer_raises_and_names_the_alternative():
    model = rf.HistGradientBoostingRegressor(max_iter=2).fit(X, TARGET)
    with pytest.raises(AttributeError, match="to_treelite"):
        treelite.sklearn.import_model(model)


def test_refit_replaces_cached_trees():
    model = rf.HistGradientBoostingRegressor(max_iter=2, warm_start=True).fit(X, TARGET)
    shap.TreeExplainer(model)
    model.set_params(max_iter=4).fit(X, TARGET)
    actual = shap.TreeExplainer(model).shap_values(X_NEW)
    assert_allclose(actual, shap_values(model, X_NEW).values, atol=1e-9)
