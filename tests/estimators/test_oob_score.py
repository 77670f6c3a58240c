"""The scorer names, scorers and metrics that `oob_score` accepts."""

from functools import partial

import numpy as np
import pytest
from sklearn import metrics
from sklearn.linear_model import LinearRegression, LogisticRegression

import rustforest as rf
from rustforest import inspection, plot

pytestmark = pytest.mark.filterwarnings("error")

RNG = np.random.default_rng(0)
X = RNG.normal(size=(300, 3))
TARGET = X[:, 0] + RNG.normal(size=300)
BINARY = np.where(TARGET > 0.8, "yes", "no")
MULTICLASS = np.array(["a", "b", "c"])[np.digitize(TARGET, [-0.7, 0.7])]
WEIGHTS = 1.0 + np.arange(300) % 2


def fit_classifier(oob_score, y, sample_weight=None):
    model = rf.RandomForestClassifier(40, oob_score=oob_score, random_state=0)
    return model.fit(X, y, sample_weight)


def predict_oob_labels(model):
    return model.classes_[model.oob_decision_function_.argmax(axis=1)]


@pytest.mark.parametrize("oob_score", ["roc_auc", metrics.roc_auc_score])
@pytest.mark.parametrize(
    "create_model",
    [
        rf.RandomForestClassifier,
        partial(rf.ExtraTreesClassifier, bootstrap=True),
        rf.BalancedRandomForestClassifier,
        rf.BaggingClassifier,
        partial(rf.BaggingClassifier, LogisticRegression()),
    ],
)
def test_classifiers_report_roc_auc_of_probabilities(create_model, oob_score):
    model = create_model(n_estimators=40, oob_score=oob_score, random_state=0)
    probabilities = model.fit(X, BINARY, WEIGHTS).oob_decision_function_[:, 1]
    expected = metrics.roc_auc_score(BINARY, probabilities, sample_weight=WEIGHTS)
    assert model.oob_score_ == pytest.approx(expected)


@pytest.mark.parametrize(
    "create_model",
    [
        rf.RandomForestRegressor,
        rf.RandomForestQuantileRegressor,
        rf.BaggingRegressor,
        partial(rf.BaggingRegressor, LinearRegression()),
    ],
)
def test_regressors_accept_scorer_names(create_model):
    model = create_model(n_estimators=40, oob_score="neg_mean_absolute_error", random_state=0)
    errors = np.abs(model.fit(X, TARGET, WEIGHTS).oob_prediction_ - TARGET)
    assert model.oob_score_ == pytest.approx(-np.average(errors, weights=WEIGHTS))


@pytest.mark.parametrize(
    ("metric", "y", "column"),
    [
        (metrics.log_loss, BINARY, slice(None)),
        (metrics.log_loss, MULTICLASS, slice(None)),
        (metrics.d2_log_loss_score, MULTICLASS, slice(None)),
        (metrics.brier_score_loss, BINARY == "yes", 1),
        (metrics.average_precision_score, BINARY == "yes", 1),
        (metrics.average_precision_score, 1 + (BINARY == "yes"), 0),
        (partial(metrics.average_precision_score, pos_label="no"), BINARY, 0),
        (partial(metrics.brier_score_loss, pos_label="no"), BINARY, 0),
        (metrics.top_k_accuracy_score, MULTICLASS, slice(None)),
        (partial(metrics.roc_auc_score, multi_class="ovr"), MULTICLASS, slice(None)),
    ],
)
def test_probability_metrics_get_probabilities(metric, y, column):
    model = fit_classifier(metric, y)
    assert model.oob_score_ == pytest.approx(metric(y, model.oob_decision_function_[:, column]))


def test_probability_metric_supports_multiple_outputs():
    y = np.column_stack([TARGET > 0, X[:, 1] > 0])
    model = fit_classifier(metrics.roc_auc_score, y)
    expected = metrics.roc_auc_score(y, model.oob_decision_function_[:, 1, :])
    assert model.oob_score_ == pytest.approx(expected)


def test_probability_metric_ignores_a_class_with_zero_weight():
    mask = MULTICLASS != "b"
    model = fit_classifier("neg_log_loss", MULTICLASS, 1.0 * mask)
    expected = metrics.log_loss(MULTICLASS[mask], model.oob_decision_function_[mask][:, [0, 2]])
    assert model.oob_score_ == pytest.approx(-expected)


@pytest.mark.parametrize(
    ("metric", "y"),
    [
        (partial(metrics.f1_score, pos_label="no"), BINARY),
        (metrics.f1_score, 1 + (BINARY == "yes")),
        (partial(metrics.recall_score, labels=["a", "c"], average="macro"), MULTICLASS),
    ],
)
def test_metrics_that_name_labels_get_the_original_labels(metric, y):
    model = fit_classifier(metric, y)
    assert model.oob_score_ == pytest.approx(metric(y, predict_oob_labels(model)))


def test_scorer_objects_get_the_original_labels():
    scorer = metrics.make_scorer(lambda y_true, y_pred: np.mean(y_pred == "yes"))
    model = fit_classifier(scorer, BINARY)
    assert model.oob_score_ == np.mean(predict_oob_labels(model) == "yes") > 0


@pytest.mark.parametrize("oob_score", ["f1", metrics.f1_score])
def test_last_class_is_positive_if_pos_label_is_not_a_class(oob_score):
    model = fit_classifier(oob_score, BINARY)
    assert model.oob_score_ == metrics.f1_score(BINARY, predict_oob_labels(model), pos_label="yes")


def test_other_metrics_get_class_indices():
    model = fit_classifier(lambda y_true, y_pred: y_true.max(), MULTICLASS)
    assert model.oob_score_ == 2


def test_many_classes_cause_no_warning():
    y = np.argsort(np.argsort(X[:, 0])) // 10
    model = fit_classifier(True, y)
    assert model.oob_score_ == np.mean(predict_oob_labels(model) == y)


def test_scorer_without_sample_weight_warns():
    model = rf.RandomForestRegressor(40, oob_score="neg_max_error", random_state=0)
    with pytest.warns(UserWarning, match="takes no sample_weight"):
        model.fit(X, TARGET, WEIGHTS)
    assert model.oob_score_ == -np.abs(model.oob_prediction_ - TARGET).max()


@pytest.mark.parametrize(
    ("oob_score", "message"), [("auc", "'oob_score' parameter"), ("roc_auc", "class probabilities")]
)
def test_invalid_scorer_name_raises(oob_score, message):
    with pytest.raises(ValueError, match=message):
        rf.RandomForestRegressor(40, oob_score=oob_score, random_state=0).fit(X, TARGET)


def test_scorer_name_applies_to_curve_plot_description_and_file(tmp_path):
    model = fit_classifier("roc_auc", BINARY)
    assert inspection.oob_curve(model, X, BINARY)[-1] == pytest.approx(model.oob_score_)
    assert plot.oob_curve(model, X, BINARY).get_ylabel() == "out-of-bag roc_auc"
    model.save(tmp_path / "model.rf")
    assert "out-of-bag roc_auc" in str(inspection.describe(rf.load(tmp_path / "model.rf")))
