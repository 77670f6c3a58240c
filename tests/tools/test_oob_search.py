"""`OOBSearch` against separate fits and `GridSearchCV`."""

import pickle
from unittest.mock import Mock

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import sklearn
import sklearn.callback
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.metrics import f1_score, get_scorer, make_scorer, roc_auc_score
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import rustforest as rf
import rustforest.dask
from rustforest import _core
from rustforest.model_selection import OOBSearch

GRID = {"max_depth": [1, 5, 2], "max_features": [1, None]}


def make_table():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a": rng.normal(size=300), "b": rng.choice(["x", "y"], 300), "c": 0.0})
    return X, np.where((X.a > 0.3) ^ (X.b == "x") ^ (rng.uniform(size=300) < 0.1), "yes", "no")


def create_forest(**parameters):
    return rf.RandomForestClassifier(30, random_state=0, **parameters)


def test_scores_and_best_estimator_match_separate_fits():
    X, y = make_table()
    fit_arguments = {"sample_weight": np.arange(300) % 3, "groups": np.arange(300) // 2}
    search = OOBSearch(create_forest(), GRID).fit(X, y, **fit_arguments)
    models = [
        create_forest(oob_score=True, **parameters).fit(X, y, **fit_arguments)
        for parameters in search.cv_results_["params"]
    ]
    scores = [model.oob_score_ for model in models]
    assert_allclose(search.cv_results_["mean_test_score"], scores)
    assert (search.best_index_, search.best_score_) == (np.argmax(scores), max(scores))
    assert search.cv_results_["rank_test_score"][search.best_index_] == 1
    best = models[search.best_index_]
    assert_array_equal(pickle.loads(pickle.dumps(search)).predict_proba(X), best.predict_proba(X))
    assert search.score(X, y) == best.score(X, y)


def test_results_have_grid_search_structure():
    X, y = make_table()
    grid = [{"max_depth": [1, 2]}, {"max_features": ["sqrt", 0.5]}]
    search = OOBSearch(create_forest(), grid).fit(X, y)
    reference = GridSearchCV(create_forest(), grid, cv=2).fit(X, y)
    attribute_names = [
        {name for name in vars(fitted) if name.endswith("_")} for fitted in (search, reference)
    ]
    assert attribute_names[0] == attribute_names[1]
    assert search.cv_results_.keys() == reference.cv_results_.keys() - {"split1_test_score"}
    columns = ["params", "param_max_depth", "param_max_features"]
    pd.testing.assert_frame_equal(
        *(pd.DataFrame(fitted.cv_results_)[columns] for fitted in (search, reference))
    )


def test_data_is_ranked_once_and_each_candidate_is_fitted_once(monkeypatch):
    recorder = Mock()
    for name in ("Dataset", "fit_trees"):
        getattr(recorder, name).side_effect = getattr(_core, name)
        monkeypatch.setattr(_core, name, getattr(recorder, name))
    OOBSearch(create_forest(), GRID).fit(*make_table())
    assert [name for name, _, _ in recorder.mock_calls] == ["Dataset"] + ["fit_trees"] * 6


def test_candidates_can_differ_in_categorical_features():
    X = np.arange(300.0)[:, None] % 30
    y = X[:, 0] % 2
    search = OOBSearch(create_forest(max_depth=1), {"categorical_features": [None, [0]]}).fit(X, y)
    assert (search.best_index_, search.best_score_) == (1, 1)


def test_scorers_receive_labels_probabilities_and_weights():
    X, y = make_table()
    weights = 1 + np.arange(300) % 3
    scoring = ["roc_auc", "f1_macro"]
    search = OOBSearch(create_forest(oob_score=True), GRID, scoring=scoring, refit="roc_auc")
    best = search.fit(X, y, weights).best_estimator_
    probabilities = best.oob_decision_function_
    assert search.best_score_ == roc_auc_score(y, probabilities[:, 1], sample_weight=weights)
    assert search.cv_results_["mean_test_f1_macro"][search.best_index_] == f1_score(
        y, best.classes_[probabilities.argmax(axis=1)], average="macro", sample_weight=weights
    )
    assert search.score(X, y) == roc_auc_score(y, best.predict_proba(X)[:, 1])


def test_refit_accepts_callable_or_false():
    X, y = make_table()
    search = OOBSearch(create_forest(), GRID, refit=lambda results: 0).fit(X, y)
    assert search.best_estimator_.max_depth == 1
    search.set_params(refit=False).fit(X, y)
    assert search.best_params_["max_depth"] > 1
    assert not hasattr(search, "best_estimator_")


def test_search_supports_cross_validation_and_metadata_routing():
    X, y = make_table()
    search = OOBSearch(create_forest(), {"max_depth": [5]})
    weights = np.arange(300) % 3
    assert cross_val_score(search, X, y, cv=2, scoring="roc_auc").min() > 0.8
    expected = clone(search).fit(X, y, weights).best_score_
    with sklearn.config_context(enable_metadata_routing=True):
        search.estimator.set_fit_request(sample_weight=True).set_score_request(sample_weight=True)
        pipeline = make_pipeline(search).fit(X, y, sample_weight=weights)
        assert pipeline[-1].best_score_ == expected
        assert pipeline.score(X, y) > 0.8


@pytest.mark.parametrize(
    ("search", "message"),
    [
        (OOBSearch(make_pipeline(create_forest()), {}), "make the search the last step"),
        (OOBSearch(create_forest(), {"bootstrap": [True, False]}), "Set bootstrap=True"),
        (OOBSearch(create_forest(), {"max_depth": [1, -1]}), "max_depth"),
        (OOBSearch(create_forest(), {"depth": [1]}), "Invalid parameter 'depth'"),
        (OOBSearch(create_forest(), []), "no candidate"),
        (OOBSearch(create_forest(), {"max_samples": [30_000]}), "Lower max_samples"),
        (OOBSearch(create_forest(), {}, scoring=["accuracy", "roc_auc"]), "refit must be one of"),
        (OOBSearch(create_forest(), {}, refit=lambda results: 1), "must return a position"),
    ],
)
def test_invalid_search_raises(search, message):
    with pytest.raises((TypeError, ValueError), match=message):
        search.fit(*make_table())


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("estimator_class", [rf.RandomForestClassifier, rf.RandomForestRegressor])
def test_sklearn_estimator_checks_pass(estimator_class):
    expected_failures = [
        f"check_sample_weight_equivalence_on_{storage}_data" for storage in ("dense", "sparse")
    ]
    search = OOBSearch(estimator_class(20, random_state=0), {"max_depth": [5, 6]})
    check_estimator(search, expected_failed_checks=dict.fromkeys(expected_failures, "bootstrap"))


def test_routing_passes_each_consumer_only_what_it_requests():
    X, y = make_table()
    weights = np.arange(300) % 3
    costs = np.arange(300.0)

    def compute_cost(y_true, y_pred, costs):
        return costs[y_true != y_pred].sum()

    with sklearn.config_context(enable_metadata_routing=True):
        scoring = {
            "weighted": get_scorer("accuracy").set_score_request(sample_weight=True),
            "unweighted": get_scorer("accuracy").set_score_request(sample_weight=False),
            "cost": make_scorer(compute_cost).set_score_request(costs="error_costs"),
        }
        estimator = create_forest(oob_score=True).set_fit_request(sample_weight=False)
        search = OOBSearch(estimator, {}, scoring=scoring, refit="weighted")
        results = search.fit(X, y, sample_weight=weights, error_costs=costs).cv_results_
        with pytest.raises(TypeError, match="groups"):
            search.fit(X, y, groups=np.arange(300))
    expected = create_forest(oob_score=True).fit(X, y)
    assert_array_equal(search.predict_proba(X), expected.predict_proba(X))
    is_correct = expected.classes_[expected.oob_decision_function_.argmax(axis=1)] == y
    assert_allclose(results["mean_test_weighted"], np.average(is_correct, weights=weights))
    assert_allclose(results["mean_test_unweighted"], is_correct.mean())
    assert_allclose(results["mean_test_cost"], costs[~is_correct].sum())


def test_extra_metadata_requires_routing():
    with pytest.raises(TypeError, match=r"\['costs'\].*enable_metadata_routing"):
        OOBSearch(create_forest(), {}).fit(*make_table(), costs=np.ones(300))


def test_scorer_without_sample_weight_warns_and_others_stay_weighted():
    X, _ = make_table()
    weights = 1 + np.arange(300) % 2
    estimator = rf.RandomForestRegressor(40, oob_score=True, random_state=0)
    search = OOBSearch(estimator, {}, scoring=["neg_max_error", "r2"], refit="r2")
    with pytest.warns(UserWarning, match="max_error.*takes no sample_weight"):
        best = search.fit(X, X.a, weights).best_estimator_
    assert search.best_score_ == best.oob_score_
    assert search.cv_results_["mean_test_neg_max_error"] == -abs(best.oob_prediction_ - X.a).max()


def test_callable_scorer_can_return_a_dict():
    def compute_scores(estimator, X, y):
        accuracy = estimator.score(X, y)
        return {"accuracy": accuracy, "error": 1 - accuracy}

    X, y = make_table()
    expected = OOBSearch(create_forest(), GRID).fit(X, y).cv_results_["mean_test_score"]
    search = OOBSearch(create_forest(), GRID, scoring=compute_scores, refit="error").fit(X, y)
    assert search.multimetric_
    assert search.best_index_ == expected.argmin()
    assert_allclose(search.cv_results_["mean_test_accuracy"], expected)
    assert search.score(X, y) == 1 - search.best_estimator_.score(X, y)
    with pytest.raises(ValueError, match="refit must be one of"):
        search.set_params(refit=True).fit(X, y)


class RecordingCallback(sklearn.callback.FitCallback):
    def __init__(self):
        self.events = []

    def setup(self, estimator, context):
        self.events.append(("setup", context.task_name))

    def on_fit_task_begin(self, estimator, context):
        self.events.append(("begin", context.task_name))

    def on_fit_task_end(self, estimator, context):
        self.events.append(("end", context.task_name))

    def teardown(self, estimator, context):
        self.events.append(("teardown", context.task_name))


@pytest.mark.parametrize("refit", [False, True])
def test_callbacks_get_the_same_events_as_in_grid_search(refit):
    def record_events(search):
        callback = RecordingCallback()
        search.set_callbacks(callback).fit(*make_table())
        return callback.events

    grid = {"max_depth": [1, 2]}
    single_split = [(np.arange(200), np.arange(200, 300))]
    expected = record_events(GridSearchCV(create_forest(), grid, cv=single_split, refit=refit))
    assert record_events(OOBSearch(create_forest(), grid, refit=refit)) == expected


@pytest.mark.parametrize("in_pipeline", [False, True])
@pytest.mark.parametrize("estimator_class", [rf.RandomForestClassifier, rf.RandomForestRegressor])
def test_dask_predicts_with_a_multioutput_search(estimator_class, in_pipeline):
    X = np.random.default_rng(0).normal(size=(100, 3))
    search = OOBSearch(estimator_class(20, random_state=0), {})
    model = (make_pipeline(search) if in_pipeline else search).fit(X, 1 * (X[:, :2] > 0))
    expected = model.predict(X)
    lazy_predictions = rustforest.dask.predict(model, da.from_array(X, chunks=(40, 3)))
    model.fit(X, 1 * (X[:, :2] < 0))
    assert lazy_predictions.shape == (100, 2)
    assert_array_equal(lazy_predictions.compute(scheduler="synchronous"), expected)
