"""The interface of `RandomSurvivalForest`: its inputs, its errors, and the tools that accept it."""

import io
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.inspection import permutation_importance
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

import rustforest as rf
from rustforest import inspection, plot
from rustforest.model_selection import OOBSearch

from support.survival import compute_naive_concordance, make_outcomes, make_survival_data

pyplot.switch_backend("agg")
X, Y = make_survival_data(400)
X_TEST, Y_TEST = make_survival_data(400, seed=1)
EVENTS = Y["event"]
TIMES = Y["time"]


def create_forest(tree_count=30, **parameters):
    return rf.RandomSurvivalForest(tree_count, **{"random_state": 0} | parameters)


def predict_curves(forest):
    return forest.predict_survival_function(X_TEST[:20], return_array=True)


def replace_entry(values, value):
    return np.where(np.arange(len(values)) == 3, value, values)


@pytest.fixture(scope="module")
def forest():
    return create_forest(oob_score=True).fit(X, Y)


def test_parameters_have_the_defaults_of_scikit_survival():
    assert rf.RandomSurvivalForest().get_params() == {
        **dict.fromkeys(["max_depth", "max_leaf_nodes", "max_samples", "n_jobs", "random_state"]),
        **dict.fromkeys(["low_memory", "oob_score", "warm_start"], False),
        "n_estimators": 100,
        "min_samples_split": 6,
        "min_samples_leaf": 3,
        "min_weight_fraction_leaf": 0.0,
        "max_features": "sqrt",
        "bootstrap": True,
        "verbose": 0,
        "categorical_features": "from_dtype",
        "handle_unknown": "missing",
    }


@pytest.mark.parametrize(
    "check_name",
    [
        "check_estimator_cloneable",
        "check_estimator_repr",
        "check_estimators_unfitted",
        "check_get_params_invariance",
        "check_no_attributes_set_in_init",
        "check_parameters_default_constructible",
        "check_set_params",
        "check_valid_tag_types",
    ],
)
def test_passes_the_estimator_checks_that_do_not_generate_y(check_name):
    getattr(estimator_checks, check_name)("RandomSurvivalForest", create_forest(2))


@pytest.mark.parametrize(
    "y",
    [
        np.rec.fromarrays([EVENTS.astype(np.int8), TIMES.astype(int)], names="status,days"),
        np.c_[EVENTS, TIMES],
        Y.tolist(),
        pd.DataFrame({"died": EVENTS, "days": TIMES}),
        pd.DataFrame({0: EVENTS, 1: TIMES}).convert_dtypes(),
        pl.DataFrame({"died": EVENTS, "days": TIMES}),
        pa.table({"died": EVENTS, "days": TIMES}),
    ],
    ids=["record", "array", "list", "pandas", "nullable", "polars", "arrow"],
)
def test_every_form_of_y_gives_the_same_model(forest, y):
    actual = create_forest().fit(X, y)
    assert_array_equal(predict_curves(actual), predict_curves(forest))
    assert actual.score(X, y) == forest.score(X, Y)


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (make_outcomes(EVENTS, replace_entry(TIMES, -2)), "time in row 3 of y is negative, -2"),
        (make_outcomes(EVENTS, replace_entry(TIMES, np.nan)), "time in row 3 of y is missing"),
        (make_outcomes(EVENTS, replace_entry(TIMES, np.inf)), "time in row 3 of y is inf"),
        (np.c_[EVENTS, replace_entry(TIMES, None)], "time in row 3 of y is missing"),
        (np.c_[replace_entry(EVENTS, None), TIMES], "indicator in row 3 of y is missing"),
        (np.c_[replace_entry(EVENTS, 2), TIMES], "indicator in row 3 of y is 2"),
        (Y[["time", "event"]], "swapped"),
        (np.c_[TIMES, EVENTS], "swapped"),
        (pd.DataFrame({"time": TIMES.clip(max=1), "event": EVENTS}), "swapped"),
        (make_outcomes(False, TIMES), "no event: all rows are censored"),
        (TIMES, r"two columns.*the shape \(400,\)"),
        (pd.DataFrame({"id": 1, "event": EVENTS, "time": TIMES}), "it has 3 columns"),
        (pd.DataFrame({"event": "died", "time": TIMES}), "first is not numeric"),
        (pd.DataFrame({"event": EVENTS, "time": pd.to_timedelta(TIMES, "D")}), "durations"),
        (Y[:10], "inconsistent numbers of samples"),
        (None, "requires y"),
    ],
)
def test_invalid_y_raises_an_error_that_names_the_cause(y, message):
    with pytest.raises(ValueError, match=message):
        create_forest().fit(X, y)


def test_fit_needs_an_event_with_non_zero_weight():
    with pytest.raises(ValueError, match="all rows with a non-zero sample_weight are censored"):
        create_forest().fit(X, Y, sample_weight=~EVENTS)


def test_score_needs_a_comparable_pair(forest):
    for y in make_outcomes(False, TIMES), make_outcomes(True, np.ones(len(X))):
        with pytest.raises(ValueError, match="no comparable pair"):
            forest.score(X, y)


@pytest.mark.parametrize("times", [[], [1, -1], np.nan, "1", [[1]], [True]])
def test_invalid_times_raise(forest, times):
    with pytest.raises(ValueError, match="times must"):
        forest.predict_survival_function(X, times=times)


def test_positional_times_are_not_mistaken_for_return_array(forest):
    for times in [1, 5], 365:
        with pytest.raises(TypeError, match="Pass times by keyword"):
            forest.predict_survival_function(X, times)


def test_step_function_has_its_initial_value_before_the_first_time():
    forest = create_forest(2, bootstrap=False).fit([[0]] * 4, [(1, 2), (1, 2), (0, 3), (1, 4)])
    (survival,) = forest.predict_survival_function([[0]])
    (hazard,) = forest.predict_cumulative_hazard_function([[0]])
    assert survival([0, 1.9, 2, 3.9, 4, 99]).tolist() == [1, 1, 0.5, 0.5, 0, 0]
    assert (hazard(1.9), hazard(2), hazard(4)) == (0, 0.5, 1.5)
    assert (survival.x.tolist(), survival.domain) == ([2, 3, 4], (0, 4))
    assert survival == pickle.loads(pickle.dumps(survival)) != hazard


def test_sparse_input_gives_the_same_model():
    dense = X.clip(0)
    expected = create_forest(5).fit(dense, Y).predict_survival_function(dense, times=[1, 9])
    forest = create_forest(5).fit(sparse.csc_array(dense), Y)
    assert_array_equal(
        forest.predict_survival_function(sparse.coo_array(dense), times=[1, 9]), expected
    )


def test_risk_scores_are_sums_of_cumulative_hazards_on_a_raw_table():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "stage": np.array(["a", "c", None, "b"])[np.digitize(X[:, 0], [-1, 0, 1])],
            "site": (10 * X[:, 0] + rng.normal(size=len(X))).round(1).astype(str).astype(object)
            + "x",
            "id": [f"p{index}" for index in range(len(X))],
            "date": np.datetime64("2020-01-01") + (1e6 * X[:, 1]).astype("m8[ms]"),
        }
    )
    forest = create_forest(10).fit(table, Y)
    hazards = forest.predict_cumulative_hazard_function(table, times=TIMES[EVENTS])
    assert_allclose(hazards.sum(axis=1), forest.predict(table))


def test_low_memory_predicts_the_same_risk_scores_and_no_curves(forest):
    small = create_forest(low_memory=True).fit(X, Y)
    assert_array_equal(small.predict(X_TEST), forest.predict(X_TEST))
    assert len(pickle.dumps(small)) < len(pickle.dumps(forest)) - 2 * 30 * len(X)
    with pytest.raises(NotImplementedError, match="low_memory=False"):
        predict_curves(small)


def test_oob_score_is_the_concordance_of_the_out_of_bag_trees(forest):
    predictions = np.array([tree.predict(X) for tree in forest.estimators_])
    is_oob = [~np.isin(range(len(X)), sample) for sample in forest.estimators_samples_]
    expected = np.average(predictions, axis=0, weights=is_oob)
    assert_allclose(forest.oob_prediction_, expected)
    concordance = compute_naive_concordance(Y, forest.oob_prediction_, np.ones(len(X)))
    assert forest.oob_score_ == pytest.approx(concordance)
    assert forest.oob_score_ == pytest.approx(forest.score(X_TEST, Y_TEST), abs=0.04)
    assert forest.oob_score_ > 0.7
    assert inspection.oob_curve(forest, X, Y)[-1] == pytest.approx(forest.oob_score_)
    assert "out-of-bag concordance" in repr(inspection.describe(forest))


def test_oob_metric_gets_structured_targets_and_risk_scores(forest):
    def compute_event_risk(y_true, y_pred):
        return y_pred[y_true["event"]].mean()

    actual = create_forest(oob_score=compute_event_risk).fit(X, Y).oob_score_
    assert actual == pytest.approx(forest.oob_prediction_[EVENTS].mean())


def test_oob_search_scores_candidates_by_weighted_concordance():
    weights = 1.0 + np.arange(len(X)) % 2
    search = OOBSearch(create_forest(), {"max_depth": [1, 5]}).fit(X, Y, weights)
    expected = create_forest(max_depth=5, oob_score=True).fit(X, Y, weights)
    assert search.best_score_ == expected.oob_score_
    assert search.best_score_ == pytest.approx(
        compute_naive_concordance(Y, expected.oob_prediction_, weights)
    )
    assert_array_equal(predict_curves(search.best_estimator_), predict_curves(expected))


def test_cross_validation_of_a_pipeline_reports_concordance():
    assert cross_val_score(make_pipeline(StandardScaler(), create_forest()), X, Y, cv=2).min() > 0.7


def test_oob_permutation_importance_is_the_mean_decrease_in_tree_concordance():
    forest = create_forest(10, min_samples_leaf=10).fit(X, Y)
    rng = np.random.default_rng(0)
    decreases = []
    for tree, sample in zip(forest.estimators_, forest.estimators_samples_, strict=True):
        rows = np.setdiff1d(range(len(X)), sample)
        tables = [X[rows]] + [
            np.where(np.arange(4) == feature, X[rng.permutation(rows)], X[rows])
            for feature in [0, 1, 2, 3] * 5
        ]
        original, *permuted = (
            compute_naive_concordance(Y[rows], tree.predict(table), np.ones(len(rows)))
            for table in tables
        )
        decreases += list(original - np.reshape(permuted, (5, 4)))
    result = inspection.oob_permutation_importance(forest, X, Y, n_repeats=20, random_state=0)
    assert_allclose(result.importances_mean, np.mean(decreases, axis=0), atol=0.01)
    assert result.importances_mean[0] > 0.15
    assert permutation_importance(forest, X, Y, n_repeats=1).importances_mean.argmax() == 0
    assert forest.feature_importances_.argmax() == 0


def test_shap_values_add_up_to_the_risk_score(forest):
    result = inspection.shap_values(forest, X_TEST[:50])
    assert_allclose(result.values.sum(axis=1) + result.base_values, forest.predict(X_TEST[:50]))
    assert np.corrcoef(result.values[:, 0], X_TEST[:50, 0])[0, 1] > 0.8


def test_diversity_is_undefined(forest):
    with pytest.raises(TypeError, match="needs residuals"):
        inspection.diversity(forest, X, Y)


def test_saved_and_pickled_forests_predict_the_same_curves(forest):
    file = io.BytesIO()
    forest.save(file)
    for loaded in rf.load(io.BytesIO(file.getvalue())), pickle.loads(pickle.dumps(forest)):
        assert_array_equal(predict_curves(loaded), predict_curves(forest))
        assert_array_equal(loaded.unique_times_, forest.unique_times_)


def test_warm_start_and_tree_selection_match_a_direct_fit(forest):
    grown = create_forest(10, warm_start=True).fit(X, Y).set_params(n_estimators=30).fit(X, Y)
    with pytest.warns(UserWarning, match="does not fit new trees"):
        grown.fit(X, Y)
    assert_array_equal(predict_curves(grown), predict_curves(forest))
    with pytest.raises(ValueError, match="warm start needs the same y"):
        grown.set_params(n_estimators=31).fit(X_TEST, Y_TEST)
    grown.estimators_ = grown.estimators_[:10]
    assert_array_equal(predict_curves(grown), predict_curves(create_forest(10).fit(X, Y)))
    grown.estimators_ = forest.estimators_
    with pytest.raises(NotImplementedError, match="assigned trees"):
        predict_curves(grown)


def test_merge_averages_forests_with_the_same_outcomes(forest):
    # Its bootstrap counts take more bytes than those of `forest`.
    other = create_forest(10, max_samples=10**6, random_state=1).fit(X, Y)
    expected = 0.75 * predict_curves(forest) + 0.25 * predict_curves(other)
    assert_allclose(predict_curves(rf.merge([forest, other])), expected, atol=1e-12)
    with pytest.raises(ValueError, match="merge needs the same y"):
        rf.merge([forest, clone(other).fit(X_TEST, Y_TEST)])
    with pytest.raises(ValueError, match="another kind of forest"):
        rf.merge([rf.RandomForestRegressor(2).fit(X, TIMES), forest])


def test_plot_draws_the_curve_of_each_row_with_literal_labels(forest):
    labels = ["$x^$", "_private"]
    ax = plot.survival_curves(forest, X_TEST[:2], labels=labels)
    ax.figure.canvas.draw()
    for line, function in zip(ax.lines, forest.predict_survival_function(X_TEST[:2]), strict=True):
        assert line.get_drawstyle() == "steps-post"
        assert line.get_xydata()[0].tolist() == [0, 1]
        assert_allclose(line.get_ydata()[1:], function(line.get_xdata()[1:]), atol=1e-12)
    assert [text.get_text() for text in ax.get_legend().get_texts()] == labels
    assert plot.survival_curves(forest, X_TEST[:50]).get_legend() is None
    pyplot.close("all")
    with pytest.raises(ValueError, match="labels has 2 entries, but X has 3 rows"):
        plot.survival_curves(forest, X_TEST[:3], labels=labels)
    with pytest.raises(ValueError, match="limited to 1,000 rows"):
        plot.survival_curves(forest, np.tile(X, (3, 1)))
    with pytest.raises(TypeError, match="needs a RandomSurvivalForest"):
        plot.survival_curves(rf.RandomForestRegressor(), X)
