"""`GradientBoostingClassifier` and `GradientBoostingRegressor`."""

import _thread
import io
import signal
import threading

import joblib
import numpy as np
import pandas as pd
import pytest
import sklearn.ensemble
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.inspection import partial_dependence
from sklearn.linear_model import LinearRegression
from sklearn.metrics import log_loss, mean_absolute_error, mean_squared_error, roc_auc_score
from sklearn.model_selection import train_test_split
from sklearn.naive_bayes import GaussianNB

import rustforest as rf
from rustforest import _core, export, inspection

#: Each loss, and its number of classes.
LOSSES = [
    ("squared_error", 0),
    ("absolute_error", 0),
    ("huber", 0),
    ("quantile", 0),
    ("log_loss", 2),
    ("log_loss", 3),
    ("exponential", 2),
]
REGRESSION_LOSSES = [loss for loss, class_count in LOSSES if class_count == 0]


def make_data(class_count=0, row_count=3001, seed=0):
    """Return features that are exact as `float32`: continuous, with heavy ties, and discrete."""
    rng = np.random.default_rng(seed)
    X = rng.integers(-(2**15), 2**15, (row_count, 6)) / 2**14
    X[:, 3] *= X[:, 3] > 0.5
    X[:, 4] = X[:, 4].round()
    X[:, 5] = X[:, 0] + X[:, 5] / 8
    y = np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 4] + X[:, 3] + rng.normal(size=row_count)
    if class_count:
        y = np.digitize(y, np.quantile(y, np.arange(1, class_count) / class_count))
    return X, y


def create_model(loss="squared_error", class_count=0, module=rf, **params):
    suffix = "Classifier" if class_count else "Regressor"
    params = {"n_estimators": 10, "random_state": 0} | params
    return getattr(module, f"GradientBoosting{suffix}")(loss=loss, **params)


def predict_raw(model, X):
    return getattr(model, "decision_function", model.predict)(X)


def get_tree_bytes(model):
    return model._fitted.trees.to_bytes(0)


def fit_naive_tree(X, residuals, depth):
    """Return the training predictions of a CART tree that tries every threshold."""
    best_error = np.inf
    best_mask = None
    for column in X.T if depth else ():
        for threshold in np.unique(column)[:-1]:
            mask = column <= threshold
            error = sum(side.var() * len(side) for side in (residuals[mask], residuals[~mask]))
            if error < best_error:
                best_error = error
                best_mask = mask
    predictions = np.full(len(X), residuals.mean())
    for mask in () if best_mask is None else (best_mask, ~best_mask):
        predictions[mask] = fit_naive_tree(X[mask], residuals[mask], depth - 1)
    return predictions


def test_predictions_match_naive_boosting():
    X, y = make_data(row_count=700)
    X = X[:, [0, 3, 4]]
    expected = np.full(len(y), y.mean())
    model = create_model(n_estimators=4, max_depth=2, learning_rate=1.0).fit(X, y)
    for actual in model.staged_predict(X):
        expected += fit_naive_tree(X, y - expected, depth=2)
        assert_allclose(actual, expected, atol=1e-12)


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize(("loss", "class_count"), LOSSES)
def test_model_matches_sklearn(loss, class_count, is_weighted):
    X, y = make_data(class_count)
    weights = np.random.default_rng(1).uniform(0.5, 2, len(y)) if is_weighted else None
    # Large leaves avoid ties between the splits of a gradient with two values.
    params = {"min_samples_leaf": 100, "max_depth": 2, "n_estimators": 6}
    actual = create_model(loss, class_count, **params).fit(X, y, weights)
    expected = create_model(loss, class_count, sklearn.ensemble, **params).fit(X, y, weights)
    assert_allclose(predict_raw(actual, X), predict_raw(expected, X), atol=1e-7)
    assert_allclose(actual.train_score_, expected.train_score_, rtol=1e-7)
    assert_allclose(actual.feature_importances_, expected.feature_importances_, atol=1e-7)
    assert actual.apply(X).shape == expected.apply(X).shape
    if class_count:
        assert_allclose(actual.predict_proba(X), expected.predict_proba(X), atol=1e-7)


@pytest.mark.parametrize(("loss", "class_count"), [LOSSES[0], LOSSES[2], LOSSES[4], LOSSES[6]])
@pytest.mark.parametrize(
    "params", [{"ccp_alpha": 0.004}, {"min_impurity_decrease": 0.004}, {"init": "zero"}]
)
def test_pruning_and_zero_init_match_sklearn(loss, class_count, params):
    X, y = make_data(class_count)
    params = params | {"min_samples_leaf": 100, "n_estimators": 4}
    actual = create_model(loss, class_count, **params).fit(X, y)
    expected = create_model(loss, class_count, sklearn.ensemble, **params).fit(X, y)
    assert_allclose(predict_raw(actual, X), predict_raw(expected, X), atol=1e-7)


@pytest.mark.parametrize(
    "params",
    [
        {"learning_rate": 0.8, "n_estimators": 40},
        {"subsample": 0.4, "max_features": 2},
        {"max_depth": 6, "min_samples_leaf": 3, "min_samples_split": 50},
        {"max_depth": None, "max_leaf_nodes": 12, "min_weight_fraction_leaf": 0.02},
        {"n_iter_no_change": 3, "min_impurity_decrease": 0.001},
    ],
)
@pytest.mark.parametrize("weighting", [None, "integer", "float"])
@pytest.mark.parametrize(("loss", "class_count"), [LOSSES[0], LOSSES[3], LOSSES[5]])
def test_shallow_kernel_matches_general_builder(loss, class_count, weighting, params):
    """Dense input uses the shallow kernel, and sparse input the general builder."""
    X, y = make_data(class_count)
    rng = np.random.default_rng(1)
    X[:, 1:4][rng.random((len(X), 3)) < 0.1] = np.nan
    weights = {"integer": rng.integers(0, 4, len(y)), "float": rng.random(len(y))}.get(weighting)
    X[:, 4] += 2
    X = np.column_stack([X, np.floor(4 * X[:, 1] + 8) * 7 % 16 * 3])
    model = create_model(loss, class_count, categorical_features=[4, 6], **params)
    expected = get_tree_bytes(model.fit(sparse.csr_array(X), y, weights))
    assert get_tree_bytes(model.fit(X, y, weights)) == expected


@pytest.mark.parametrize("params", [{"min_weight_fraction_leaf": 0.2}, {"max_depth": 5}])
@pytest.mark.parametrize("features", [[0, 4], [4]])
def test_shallow_kernel_matches_general_builder_without_valid_thresholds(features, params):
    X, y = make_data()
    model = create_model(**params)
    expected = get_tree_bytes(model.fit(sparse.csr_array(X[:, features]), y))
    assert get_tree_bytes(model.fit(X[:, features], y)) == expected


def test_outlier_does_not_hide_the_other_targets():
    X, y = make_data()
    y[0] = 1e15
    model = create_model(n_estimators=1, init="zero", max_depth=4)
    expected = get_tree_bytes(model.fit(sparse.csr_array(X), y))
    assert get_tree_bytes(model.fit(X, y)) == expected


@pytest.mark.parametrize(("loss", "class_count"), LOSSES)
def test_trees_do_not_depend_on_threads_or_simd_level(loss, class_count, monkeypatch):
    X, y = make_data(class_count, row_count=12_000)
    model = create_model(loss, class_count, n_estimators=3, subsample=0.7)
    results = set()
    for thread_count, simd_level in zip([1, 2, 4, 3], 4 * _core.list_simd_levels(), strict=False):
        monkeypatch.setenv("RUSTFOREST_KERNEL", simd_level)
        with joblib.parallel_config(n_jobs=thread_count):
            results.add((get_tree_bytes(model.fit(X, y)), model.oob_scores_.tobytes()))
    assert len(results) == 1


@pytest.mark.parametrize("loss", REGRESSION_LOSSES)
@pytest.mark.parametrize(("scale", "offset"), [(1e-8, 0), (1e8, 0), (1e200, 0), (1, 1e6)])
def test_model_does_not_depend_on_target_unit_or_offset(loss, scale, offset):
    X, y = make_data()
    model = create_model(loss, n_estimators=30, n_iter_no_change=2, tol=0.1, min_samples_leaf=50)
    expected = clone(model).fit(X, y)
    model.fit(X, scale * y + offset)
    assert model.n_estimators_ == expected.n_estimators_ < 30
    # Rounding can change the sign of a residual that is 0, and so one split of a robust loss.
    difference = (model.predict(X) - offset) / scale - expected.predict(X)
    assert np.abs(difference).mean() < (1e-8 if loss == "squared_error" else 0.02)


@pytest.mark.parametrize(("loss", "class_count"), [LOSSES[0], LOSSES[2], *LOSSES[4:]])
def test_integer_weights_equal_repeated_rows(loss, class_count):
    X, y = make_data(class_count, row_count=1000)
    counts = np.random.default_rng(1).integers(0, 4, len(y))
    actual = create_model(loss, class_count).fit(X, y, counts)
    expected = create_model(loss, class_count).fit(X.repeat(counts, axis=0), y.repeat(counts))
    assert_allclose(predict_raw(actual, X), predict_raw(expected, X), atol=1e-9)


@pytest.mark.parametrize("rate", [0.01, 0.001])
@pytest.mark.parametrize(("loss", "class_count"), LOSSES[4:])
def test_rare_events_do_not_diverge(loss, class_count, rate):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(80_000, 5))
    is_event = rng.random(len(X)) < rate * np.exp(1.3 * X[:, 0] - 0.85)
    y = np.where(is_event, 0, rng.integers(1, class_count, len(X)))
    model = create_model(loss, class_count, n_estimators=100).fit(X[:40_000], y[:40_000])
    probabilities = model.predict_proba(X[40_000:])[:, 0]
    is_event = is_event[40_000:]
    assert roc_auc_score(is_event, probabilities) > 0.75
    assert log_loss(is_event, probabilities) < log_loss(is_event, np.full(40_000, rate))


@pytest.mark.parametrize("loss", REGRESSION_LOSSES[1:])
def test_tied_targets_are_learned(loss):
    X, _ = make_data()
    y = np.where(X[:, 0] > 1.8, 10.0, 0.0)
    model = create_model(loss, n_estimators=100, alpha=0.7).fit(X, y)
    assert mean_absolute_error(y, model.predict(X)) < 0.01


def test_early_stopping_keeps_the_best_round():
    X, y = make_data(row_count=500)
    X_train, X_val, y_train, y_val = train_test_split(X, y, test_size=0.3, random_state=0)
    model = create_model(n_estimators=60, learning_rate=0.5, min_samples_leaf=20)
    stages = clone(model).fit(X_train, y_train).staged_predict(X_val)
    losses = [mean_squared_error(y_val, predictions) for predictions in stages]
    model.set_params(n_iter_no_change=20, validation_fraction=0.3).fit(X, y)
    assert model.n_estimators_ == len(model.train_score_) == np.argmin(losses) + 1 < 40
    assert mean_squared_error(y_val, model.predict(X_val)) == pytest.approx(min(losses))


def test_in_bag_and_out_of_bag_losses_add_up_to_the_total():
    X, y = make_data(row_count=1000)
    model = create_model(subsample=0.3).fit(X, y)
    totals = [mean_squared_error(y, predictions) for predictions in model.staged_predict(X)]
    assert_allclose(0.3 * model.train_score_ + 0.7 * model.oob_scores_, totals)
    assert_allclose(model.oob_improvement_[1:], -np.diff(model.oob_scores_))
    assert model.oob_improvement_[0] > 0
    assert model.estimators_[3, 0].tree_.n_node_samples[0] == 300


@pytest.mark.parametrize(("loss", "class_count"), LOSSES)
def test_warm_start_equals_one_fit(loss, class_count):
    X, y = make_data(class_count)
    expected = create_model(loss, class_count, subsample=0.5).fit(X, y)
    model = create_model(loss, class_count, subsample=0.5, n_estimators=4, warm_start=True)
    model.fit(X, y).set_params(n_estimators=10).fit(X, y)
    assert_allclose(predict_raw(model, X), predict_raw(expected, X))
    assert_allclose(model.oob_improvement_, expected.oob_improvement_)


def test_monitor_reads_the_partial_model_and_sets_the_learning_rate():
    X, y = make_data()
    stages = []

    def monitor(index, model, variables):
        stages.append(model.predict(variables["X"]))
        model.learning_rate = 0.0 if index == 1 else 0.1
        return index == 3

    model = create_model().fit(X, y, monitor=monitor)
    assert_allclose(list(model.staged_predict(X)), stages)
    assert [(stages[index] == stages[index + 1]).all() for index in range(3)] == [0, 1, 0]


@pytest.mark.parametrize(("loss", "class_count"), [LOSSES[0], *LOSSES[4:]])
def test_init_estimator_matches_sklearn_and_is_never_ignored(loss, class_count):
    X, y = make_data(class_count)
    init = GaussianNB() if class_count else LinearRegression()
    params = {"init": init, "min_samples_leaf": 100, "n_estimators": 3}
    model = create_model(loss, class_count, **params).fit(X, y)
    expected = create_model(loss, class_count, sklearn.ensemble, **params).fit(X, y)
    assert_allclose(predict_raw(model, X), predict_raw(expected, X), atol=1e-3)
    for function in export.to_onnx, export.to_treelite, lambda m: inspection.shap_values(m, X):
        with pytest.raises(ValueError, match="init estimator"):
            function(model)
    with pytest.raises(TypeError, match=r"Cannot save .*init, which is a sklearn"):
        model.save(io.BytesIO())


def test_raw_table_with_a_tree_as_init_is_saved():
    X, y = make_data()
    table = pd.DataFrame({"size": X[:, 0], "kind": [f"kind {value}" for value in X[:, 4]]})
    model = create_model(init=rf.DecisionTreeRegressor(max_depth=1), n_iter_no_change=5)
    file = io.BytesIO()
    model.fit(table, y).save(file)
    file.seek(0)
    assert_array_equal(rf.load(file).predict(table), model.predict(table))
    assert_allclose(list(model.staged_predict(table))[-1], model.predict(table))


@pytest.mark.parametrize(("loss", "class_count"), LOSSES)
def test_members_and_explanations_add_up_to_the_prediction(loss, class_count):
    X, y = make_data(class_count)
    model = create_model(loss, class_count).fit(X, y).set_params(learning_rate=0.3)
    expected = predict_raw(model, X[:50])
    stages = [[tree.predict(X[:50]) for tree in stage] for stage in model.estimators_]
    actual = model._raw_predict_init(X[:50]) + 0.3 * np.sum(stages, axis=0).T
    assert_allclose(actual.squeeze(), expected, atol=1e-12)
    shap_values = inspection.shap_values(model, X[:50])
    factor = 2 if loss == "exponential" else 1
    assert_allclose(shap_values.values.sum(axis=1) + shap_values.base_values, factor * expected)
    with pytest.raises(TypeError, match="cannot be edited"):
        model.estimators_[0, 0] = None


@pytest.mark.parametrize(("loss", "class_count"), [LOSSES[0], LOSSES[3], LOSSES[4]])
def test_tree_explainer_reads_the_model_that_predicts(loss, class_count):
    shap = pytest.importorskip("shap")
    X, y = make_data(class_count)
    model = create_model(loss, class_count).fit(X[:-500], y[:-500] if class_count else y[:-500] + 5)
    explanation = shap.TreeExplainer(model)(X[:20])
    expected = inspection.shap_values(model, X[:20])
    assert_allclose(explanation.values, expected.values, atol=1e-9)
    assert_allclose(explanation.base_values, expected.base_values, atol=1e-9)


@pytest.mark.parametrize(("loss", "class_count"), [LOSSES[0], LOSSES[5], LOSSES[6]])
def test_partial_dependence_of_stumps_matches_brute_force(loss, class_count):
    X, y = make_data(class_count)
    model = create_model(loss, class_count, max_depth=1).fit(X, y)
    params = {
        "grid_resolution": 5,
        "response_method": "decision_function" if class_count else "auto",
    }
    actual = partial_dependence(model, X, [0], method="recursion", **params)
    assert_allclose(
        actual.average, partial_dependence(model, X, [0], method="brute", **params).average
    )


def test_interrupt_stops_the_fit_and_keeps_the_fitted_model(request):
    # A process that a shell starts in the background ignores SIGINT.
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, previous_handler))
    X, y = make_data()
    model = create_model().fit(X, y)
    expected = model.predict(X)
    timer = threading.Timer(0.2, _thread.interrupt_main)
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        model.set_params(n_estimators=10**7).fit(X, y)
    assert_array_equal(model.predict(X), expected)


def test_overflow_raises_and_keeps_the_fitted_model():
    X, y = make_data()
    model = create_model().fit(X, y)
    expected = model.predict(X)
    with pytest.raises(ValueError, match="Lower learning_rate"):
        model.set_params(learning_rate=1e60).fit(X, y)
    assert_array_equal(model.predict(X), expected)
