"""Compatibility with scikit-learn's checks and tools, and with packages that read its models."""

import doctest
import importlib
import inspect

import numpy as np
import pandas as pd
import pytest
import shap
import sklearn.ensemble
import sklearn.tree
import treelite
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.calibration import CalibratedClassifierCV
from sklearn.feature_selection import RFE
from sklearn.frozen import FrozenEstimator
from sklearn.inspection import partial_dependence, permutation_importance
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, cross_val_score, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import rustforest as rf

from support.synthetic import (
    FORESTS,
    TREES,
    create_small_model,
    make_classification_data,
    make_data_for,
    make_regression_data,
    predict_response,
)


def list_expected_failures(estimator):
    """A bootstrap uses weights as sampling probabilities, so scikit-learn fails these too."""
    names = [
        f"check_sample_weight_equivalence_on_{storage}_data" for storage in ("dense", "sparse")
    ]
    return dict.fromkeys(names, "bootstrap") if getattr(estimator, "bootstrap", False) else {}


@parametrize_with_checks(
    [create_small_model(estimator_class) for estimator_class in TREES + FORESTS],
    expected_failed_checks=list_expected_failures,
)
def test_check_estimator(estimator, check):
    check(estimator)


@pytest.mark.parametrize("name", ["", ".dask", ".export", ".inspection", ".plot"])
def test_signatures_resolve_without_optional_imports(name):
    module = importlib.import_module("rustforest" + name)
    functions = [function for _, function in inspect.getmembers(module, inspect.isfunction)]
    assert functions
    for function in functions:
        # This raises NameError for an annotation that needs an optional package.
        inspect.signature(function)


@pytest.mark.parametrize("estimator_class", TREES + FORESTS)
def test_parameters_and_defaults_match_sklearn(estimator_class):
    reference_class = getattr(
        sklearn.tree if estimator_class in TREES else sklearn.ensemble, estimator_class.__name__
    )
    expected = reference_class().get_params() | {"categorical_features": "from_dtype"}
    assert issubclass(estimator_class, reference_class)
    assert expected.items() <= estimator_class().get_params().items()


@pytest.mark.parametrize("name", [name for name in rf.__all__ if name[0].isupper()])
def test_docstring_lists_every_parameter_and_its_example_runs(name):
    estimator_class = getattr(rf, name)
    assert all(
        f"\n{parameter} : " in estimator_class.__doc__
        for parameter in inspect.signature(estimator_class).parameters
    )
    example = doctest.DocTestParser().get_doctest(estimator_class.__doc__, {}, name, None, None)
    results = doctest.DocTestRunner().run(example)
    assert results.attempted > 0
    assert results.failed == 0


@pytest.mark.parametrize("estimator_class", TREES + FORESTS)
def test_fit_does_not_use_sklearn_trees(estimator_class, monkeypatch):
    monkeypatch.delattr(sklearn.tree._classes, "Tree")
    X, y = make_data_for(estimator_class)
    model = create_small_model(estimator_class).fit(X, y)
    assert model.score(X, y) > 0.9
    assert model.feature_importances_.argmax() == 0


def test_grid_search_over_pipeline_matches_manual_cross_validation():
    X, y = make_classification_data()
    pipeline = make_pipeline(StandardScaler(), create_small_model(rf.RandomForestClassifier))
    folds = KFold(3)
    search = GridSearchCV(pipeline, {"randomforestclassifier__max_depth": [1, None]}, cv=folds)
    expected = [
        pipeline.fit(X[train], y[train]).score(X[test], y[test]) for train, test in folds.split(X)
    ]
    assert search.fit(X, y).best_score_ == pytest.approx(np.mean(expected))
    assert_array_equal(cross_val_score(pipeline, X, y, cv=folds, n_jobs=2), expected)


def test_calibration_preserves_probability_order():
    X, y = make_classification_data(800, class_count=2)
    forest = create_small_model(rf.RandomForestClassifier).fit(X[:400], y[:400])
    calibrated = CalibratedClassifierCV(FrozenEstimator(forest)).fit(X[400:], y[400:])
    order = forest.predict_proba(X)[:, 1].argsort()
    assert np.diff(calibrated.predict_proba(X)[order, 1]).min() >= 0
    assert (
        CalibratedClassifierCV(create_small_model(rf.RandomForestClassifier)).fit(X, y).score(X, y)
        > 0.9
    )


def test_rfe_and_permutation_importance_find_informative_features():
    X, y = make_regression_data(1000)
    forest = create_small_model(rf.RandomForestRegressor)
    assert RFE(forest, n_features_to_select=3).fit(X, y).support_.tolist() == [1, 1, 1, 0, 0]
    result = permutation_importance(forest.fit(X, y), X, y, n_repeats=2, random_state=0)
    assert set(result.importances_mean.argsort()[-3:]) == {0, 1, 2}


@pytest.mark.parametrize("method", ["brute", "auto"])
@pytest.mark.parametrize("features", [["size"], ["town"], ["town", "size"]])
def test_partial_dependence_accepts_text_columns(method, features):
    grid = pd.MultiIndex.from_product(
        [list("cab"), [1.0, 2.0], [0.0, 1.0]], names=["town", "size", "x"]
    )
    frame = pd.concat([grid.to_frame(index=False)] * 3, ignore_index=True)
    y = frame["town"].map({"a": 5, "b": 0, "c": 9}) * frame["size"] + frame["x"]
    model = create_small_model(rf.RandomForestRegressor, bootstrap=False).fit(frame, y)
    categorical_names = ["town", "size"]
    result = partial_dependence(
        model, frame, features, categorical_features=categorical_names, method=method
    )
    expected = frame.assign(y=model.predict(frame)).groupby(features)["y"].mean()
    assert_allclose(result.average.ravel(), expected)


def test_partial_dependence_accepts_custom_dates():
    frame = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=4)})
    tree = rf.DecisionTreeRegressor().fit(frame, [1, 2, 4, 8])
    result = partial_dependence(tree, frame, ["day"], custom_values={"day": frame["day"][1:3]})
    assert result.average.tolist() == [[2, 4]]


def test_metadata_routing_passes_weights_to_fit_and_groups_to_splitter():
    X, y = make_regression_data()
    weights = np.arange(400) % 3
    groups = np.arange(400) // 10
    with sklearn.config_context(enable_metadata_routing=True):
        forest = create_small_model(rf.RandomForestRegressor).set_fit_request(sample_weight=True)
        forest.set_score_request(sample_weight=False)
        params = {"sample_weight": weights, "groups": groups}
        result = cross_validate(
            forest,
            X,
            y,
            cv=GroupKFold(2),
            params=params,
            return_estimator=True,
            return_indices=True,
        )
    train_rows = result["indices"]["train"][0]
    expected = forest.fit(X[train_rows], y[train_rows], weights[train_rows]).predict(X)
    assert_array_equal(result["estimator"][0].predict(X), expected)


def test_sklearn_plot_tree_and_export_text_accept_tree():
    tree = rf.DecisionTreeClassifier(max_depth=2).fit(*make_classification_data())
    node_labels = [
        label.get_text()
        for label in sklearn.tree.plot_tree(tree, ax=FigureCanvasAgg(Figure()).figure.subplots())
    ]
    assert f"x[0] <= {round(tree.tree_.threshold[0], 3)}\n" in node_labels[0]
    assert sum("samples" in label for label in node_labels) == 7
    assert sklearn.tree.export_text(tree).count("class:") == 4


def fit_with_missing_values(estimator_class, missing):
    X, y = make_data_for(estimator_class)
    X[::6, 0] = np.nan
    return X, create_small_model(estimator_class, missing=missing).fit(X[:300], y[:300])


@pytest.mark.parametrize("missing", ["learn", "impute"])
@pytest.mark.parametrize("estimator_class", TREES + FORESTS)
def test_shap_tree_explainer_sums_to_predictions(estimator_class, missing):
    X, model = fit_with_missing_values(estimator_class, missing)
    explainer = shap.TreeExplainer(model)
    total = explainer.shap_values(X[280:330]).sum(axis=1) + explainer.expected_value
    assert_allclose(total, predict_response(model, X[280:330]), atol=1e-9)


@pytest.mark.parametrize("missing", ["learn", "impute"])
@pytest.mark.parametrize("estimator_class", FORESTS)
def test_treelite_sklearn_import_matches_predictions(estimator_class, missing):
    X, model = fit_with_missing_values(estimator_class, missing)
    predicted = treelite.gtil.predict(treelite.sklearn.import_model(model), X)
    assert_allclose(predicted.squeeze(), predict_response(model, X), atol=1e-9)


@pytest.mark.parametrize(
    ("X", "params", "message"),
    [
        ([["a"], ["b"]], {}, "split by its categories"),
        ([[0], [1]], {"missing": "skip"}, "both sides"),
        ([[1.7e9], [1.7e9 + 1]], {}, "float32 cannot tell apart"),
    ],
)
def test_tree_attribute_raises_if_sklearn_layout_cannot_represent_tree(X, params, message):
    tree = rf.DecisionTreeRegressor(**params).fit(X, [0, 1])
    with pytest.raises(AttributeError, match=f"{message}.*rustforest.plot.tree"):
        _ = tree.tree_
    assert "predict" in dir(tree)


@pytest.mark.parametrize(
    "column",
    [
        pd.date_range("2020-01-01", periods=2, unit="ns"),
        pd.date_range("2020-01-01", periods=2, unit="s", tz="UTC"),
        pd.to_timedelta([1, 2], unit="D"),
        ["0.5", "1.5"],
    ],
)
def test_tree_attribute_raises_only_if_converted_column_is_split(column):
    X = pd.DataFrame({"converted": column, "number": 0.0})
    with pytest.raises(AttributeError, match="'converted' apply to converted values"):
        _ = rf.DecisionTreeRegressor().fit(X, [0, 1]).tree_
    X = X.iloc[[0, 0]].assign(number=[0.0, 1.0])
    assert rf.DecisionTreeRegressor().fit(X, [0, 1]).tree_.feature[0] == 1


def test_tree_attribute_raises_under_hard_voting():
    X, y = make_classification_data()
    forest = rf.RandomForestClassifier(3, max_depth=2, random_state=0).fit(X, y)
    assert forest.estimators_[0].tree_.max_depth == 2
    forest.set_params(voting="hard")
    for read_model in shap.TreeExplainer, treelite.sklearn.import_model:
        with pytest.raises(AttributeError, match='voting="hard"'):
            read_model(forest)
    assert forest.set_params(voting="soft").estimators_[0].tree_.max_depth == 2


def test_shap_explains_hard_voting_with_pure_leaves():
    X, y = make_classification_data()
    forest = rf.RandomForestClassifier(3, voting="hard", random_state=0).fit(X, y)
    explainer = shap.TreeExplainer(forest)
    total = explainer.shap_values(X[:20]).sum(axis=1) + explainer.expected_value
    assert_allclose(total, forest.predict_proba(X[:20]), atol=1e-9)
