"""Gradient boosting with default parameters, on rare events, ties, small data and infinities."""

import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.inspection import partial_dependence
from sklearn.metrics import mean_pinball_loss, mean_tweedie_deviance

import rustforest as rf
from rustforest import HistGradientBoostingClassifier as Classifier
from rustforest import HistGradientBoostingRegressor as Regressor
from rustforest import export

LOSSES = ["squared_error", "absolute_error", "quantile", "poisson", "gamma"]


def make_rare_events(row_count, rate, seed=0):
    """Return features, and event rates with mean `rate` that depend on the first feature."""
    X = np.random.default_rng(seed).normal(size=(row_count, 4))
    return X, np.minimum(rate * np.exp(1.5 * X[:, 0] - 1.125), 0.5)


def make_regression_data(row_count, seed=0):
    """Return features and a noisy, positive target."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(row_count, 4))
    signal = 10 + X[:, 0] + np.sin(2 * X[:, 1]) + X[:, 2] * X[:, 3] / 2
    return X, signal + rng.normal(size=row_count)


def assert_rates_are_learned(predicted, rates):
    """Check the mean and the maximum, and that the top quintile has over 40% of the events."""
    assert 0.3 < predicted.mean() / rates.mean() < 3
    assert predicted.max() < 0.9
    top_quintile = np.argsort(predicted)[-len(rates) // 5 :]
    assert rates[top_quintile].sum() > 0.4 * rates.sum()


class TestStepLimits:
    @pytest.mark.parametrize("early_stopping", [False, True])
    @pytest.mark.parametrize(("row_count", "rate"), [(5000, 1e-2), (30_000, 1e-3), (150_000, 1e-4)])
    @pytest.mark.parametrize("loss", ["binary", "multiclass", "poisson"])
    def test_rare_events_are_learned(self, loss, row_count, rate, early_stopping):
        X, rates = make_rare_events(row_count, rate)
        X_test, test_rates = make_rare_events(5000, rate, seed=1)
        is_event = np.random.default_rng(2).random(row_count) < rates
        params = {"max_iter": 30, "early_stopping": early_stopping, "random_state": 0}
        if loss == "poisson":
            predicted = Regressor(loss, **params).fit(X, is_event * 1.0).predict(X_test)
        else:
            y = np.where(is_event, 2, (X[:, 1] > 0) * (loss == "multiclass"))
            predicted = Classifier(**params).fit(X, y).predict_proba(X_test)[:, -1]
        assert_rates_are_learned(predicted, test_rates)

    def test_rare_class_probability_is_learned_among_separable_classes(self):
        X, rates = make_rare_events(30_000, 2e-3)
        X_test, test_rates = make_rare_events(5000, 2e-3, seed=1)
        y = np.where(np.random.default_rng(2).random(30_000) < rates, 2, X[:, 1] > 0)
        model = Classifier(random_state=0).fit(X, y)
        assert_rates_are_learned(model.predict_proba(X_test)[:, 2], test_rates)

    @pytest.mark.parametrize(("row_count", "rate"), [(2000, 0.01), (8000, 0.002), (5000, 0.03)])
    def test_rare_class_is_calibrated_without_early_stopping(self, row_count, rate):
        X, rates = make_rare_events(row_count, rate)
        X_test, test_rates = make_rare_events(5000, rate, seed=1)
        y = np.where(np.random.default_rng(2).random(row_count) < rates, 2, X[:, 1] > 0)
        predicted = Classifier(random_state=0).fit(X, y).predict_proba(X_test)[:, 2]
        assert 0.6 < predicted.mean() / np.mean(y == 2) < 1.5
        assert np.median(predicted / test_rates) > 0.1

    @pytest.mark.parametrize("row_count", [1000, 5000])
    def test_separable_rare_class_is_still_learned(self, row_count):
        X, _ = make_rare_events(2 * row_count, 0.0)
        y = np.where(X[:, 0] > 1.9, 2, X[:, 1] > 0)
        model = Classifier().fit(X[:row_count], y[:row_count])
        rare_rows = X[row_count:][y[row_count:] == 2]
        assert np.median(model.predict_proba(rare_rows)[:, 2]) > 0.9

    @pytest.mark.parametrize("learning_rate", [0.5, 1.0])
    def test_large_learning_rate_does_not_diverge(self, learning_rate):
        X, rates = make_rare_events(8000, 5e-3)
        y = np.random.default_rng(2).random(len(X)) < rates
        model = Classifier(learning_rate=learning_rate).fit(X, y)
        assert np.abs(model.decision_function(X)).max() < 100
        assert model.score(X, y) >= 1 - y.mean()

    def test_gamma_loss_learns_skewed_target(self):
        X, _ = make_regression_data(12_000)
        means = np.exp(X[:, 0])
        y = np.random.default_rng(1).gamma(0.05, means / 0.05)
        predicted = Regressor("gamma", random_state=0).fit(X, y).predict(X)
        constant_deviance = mean_tweedie_deviance(means, np.full(len(y), y.mean()), power=2)
        assert mean_tweedie_deviance(means, predicted, power=2) < constant_deviance / 2

    @pytest.mark.parametrize("scale", [2.0**-27, 2.0**27])
    @pytest.mark.parametrize("loss", LOSSES)
    def test_model_is_invariant_to_target_scale(self, loss, scale):
        X, y = make_regression_data(1500)
        model = Regressor(loss, quantile=0.7, early_stopping=True, max_iter=300, random_state=0)
        scaled = clone(model).fit(X, y * scale)
        assert scaled.n_iter_ == model.fit(X, y).n_iter_ < 300
        assert_allclose(scaled.predict(X) / scale, model.predict(X), rtol=1e-6)


class TestTiedTargets:
    @pytest.mark.parametrize("quantile", [0.1, 0.5, 0.9])
    @pytest.mark.parametrize("kind", ["zero_inflated", "negated", "integer_steps", "binary"])
    def test_deterministic_target_is_learned(self, kind, quantile):
        X = np.random.default_rng(0).uniform(size=(1500, 2))
        amounts = np.where(X[:, 0] > 0.75, 20 + 8 * X[:, 1], 0.0)
        y = {
            "zero_inflated": amounts,
            "negated": -amounts,
            "integer_steps": np.floor(6 * X[:, 0]),
            "binary": np.sign(amounts),
        }[kind]
        loss = "absolute_error" if quantile == 0.5 else "quantile"
        predicted = Regressor(loss, quantile=quantile).fit(X, y).predict(X)
        constant_loss = mean_pinball_loss(
            y, np.full(1500, np.quantile(y, quantile)), alpha=quantile
        )
        assert mean_pinball_loss(y, predicted, alpha=quantile) < 0.1 * constant_loss


class TestSmallData:
    @pytest.mark.parametrize("row_count", [4, 12, 25, 39, 45])
    def test_linear_trend_is_learned(self, row_count):
        X = np.linspace(0, 1, row_count)[:, None]
        assert Regressor().fit(X, X[:, 0]).score(X, X[:, 0]) > 0.9
        assert Classifier().fit(X, X[:, 0] > 0.3).score(X, X[:, 0] > 0.3) == 1

    def test_explicit_min_samples_leaf_is_enforced(self):
        X = np.linspace(0, 1, 39)[:, None]
        assert np.ptp(Regressor(min_samples_leaf=20).fit(X, X[:, 0]).predict(X)) == 0

    def test_default_min_samples_leaf_is_20_from_60_rows(self):
        X, y = make_regression_data(60)
        expected = Regressor(min_samples_leaf=20).fit(X, y).predict(X)
        assert_array_equal(Regressor().fit(X, y).predict(X), expected)


class TestRareCategories:
    @pytest.mark.parametrize(
        ("category_count", "rows_per_category"), [(4, 3), (30, 6), (150, 8), (1000, 2)]
    )
    def test_category_effects_are_learned(self, category_count, rows_per_category):
        rng = np.random.default_rng(0)
        effects = rng.normal(size=category_count)
        codes = np.repeat(np.arange(category_count), rows_per_category)
        X = pd.DataFrame({"shop": [f"shop {code}" for code in codes]})
        y = effects[codes] + 0.2 * rng.normal(size=len(codes))
        category_means = y.reshape(-1, rows_per_category).mean(axis=1)
        assert Regressor().fit(X, y).score(X, category_means[codes]) > 0.85
        assert Classifier().fit(X, effects[codes] > 0).score(X, effects[codes] > 0) > 0.9

    def test_predictions_reproduce_train_score_with_rare_categories(self):
        rng = np.random.default_rng(0)
        codes = rng.permutation(400)[(400 * rng.random(3000) ** 3).astype(int)]
        X = codes[:, None]
        y = np.sin(codes)
        model = Regressor(early_stopping=True, validation_fraction=None, categorical_features=[0])
        error = np.mean((model.fit(X, y).predict(X) - y) ** 2)
        assert -2 * model.train_score_[model.best_iteration_] == pytest.approx(error)
        assert error < 0.05 * y.var()
        assert_array_equal(clone(model).fit(sparse.csr_array(X), y).predict(X), model.predict(X))

    @pytest.mark.parametrize("max_features", [0.1, 0.5, 1.0])
    @pytest.mark.parametrize("rows_per_category", [1, 2, 20])
    @pytest.mark.parametrize("estimator_class", [Regressor, Classifier])
    def test_identifier_does_not_lower_score(
        self, estimator_class, rows_per_category, max_features
    ):
        X, y = make_regression_data(12_000)
        y = y > 10 if estimator_class is Classifier else y
        identifiers = np.random.default_rng(1).permuted(np.arange(12_000).reshape(3, -1), axis=1)
        X_with_identifier = np.column_stack([identifiers.ravel() % 4000 // rows_per_category, X])
        model = estimator_class(max_iter=40, max_features=max_features, random_state=0)
        expected = model.fit(X[:4000], y[:4000]).score(X[4000:], y[4000:])
        model.set_params(categorical_features=[0]).fit(X_with_identifier[:4000], y[:4000])
        tolerance = 0.005 if rows_per_category == 20 else 0
        assert model.score(X_with_identifier[4000:], y[4000:]) >= expected - tolerance


class TestEarlyStopping:
    @pytest.mark.parametrize("scoring", ["loss", "neg_mean_squared_error"])
    @pytest.mark.parametrize("max_iter", [60, 500])
    def test_model_is_truncated_at_best_iteration(self, max_iter, scoring, tmp_path):
        X, y = make_regression_data(600)
        X_val, y_val = make_regression_data(300, seed=1)
        model = Regressor(
            max_iter=max_iter, learning_rate=0.3, n_iter_no_change=70, scoring=scoring
        )
        model.fit(X, y, X_val=X_val, y_val=y_val)
        assert model.best_iteration_ == model.validation_score_.argmax() < model.n_iter_
        assert len(model.validation_score_) == model.n_iter_ + 1
        expected = Regressor(max_iter=model.best_iteration_, learning_rate=0.3).fit(X, y)
        assert_array_equal(model.predict(X_val), expected.predict(X_val))
        model.save(tmp_path / "model.rf")
        loaded = rf.load(tmp_path / "model.rf")
        assert (loaded.best_iteration_, loaded.n_iter_) == (model.best_iteration_, model.n_iter_)

    def test_warm_start_on_different_data_advances_best_iteration(self):
        X, y = make_regression_data(1000)
        model = Regressor(max_iter=500, early_stopping=True, warm_start=True, random_state=0)
        best_iteration = model.fit(X, y).best_iteration_
        assert model.fit(X, 3 * y).best_iteration_ > best_iteration + 10
        assert len(model.train_score_) == model.n_iter_ + 1

    @pytest.mark.parametrize("scoring", ["loss", "neg_mean_absolute_error", None])
    @pytest.mark.parametrize(("scale", "offset"), [(1e-8, 0), (1e8, 0), (1, 1e6)])
    def test_tol_is_invariant_to_target_scale_and_offset(self, scale, offset, scoring):
        X, y = make_regression_data(1000)
        model = Regressor(early_stopping=True, tol=0.05, scoring=scoring, random_state=0)
        assert 15 < model.fit(X, y).n_iter_ < 50
        assert clone(model).fit(X, scale * y + offset).n_iter_ == model.n_iter_

    @pytest.mark.parametrize("class_weight", ["balanced", {False: 0.5, True: 6.0}])
    def test_class_weight_applies_to_the_validation_set(self, class_weight):
        X, y = make_regression_data(1200)
        labels = y > 12
        weights = np.random.default_rng(1).uniform(size=400)
        model = Classifier(max_iter=5, class_weight=class_weight)
        validation = {"X_val": X[800:], "y_val": labels[800:], "sample_weight_val": weights}
        model.fit(X[:800], labels[:800], **validation)
        factors = (
            1 / np.bincount(labels[:800]) if class_weight == "balanced" else np.array([0.5, 6])
        )
        codes = labels[800:].astype(int)
        log_likelihoods = np.log(model.predict_proba(X[800:])[np.arange(400), codes])
        expected = np.average(log_likelihoods, weights=weights * factors[codes])
        assert model.validation_score_[model.best_iteration_] == pytest.approx(expected)

    def test_progress_bar_ends_at_n_iter(self, capfd):
        model = Regressor(max_iter=900, early_stopping=True, verbose=1, random_state=0)
        model.fit(*make_regression_data(300))
        assert f" {model.n_iter_}/900 " in capfd.readouterr().err.split("\r")[-1]

    @pytest.mark.filterwarnings("error")
    def test_narrow_integer_parameters_do_not_overflow(self):
        max_iter = np.int32(2_000_000)
        n_iter_no_change = np.int8(127)
        model = Regressor(max_iter=max_iter, n_iter_no_change=n_iter_no_change, early_stopping=True)
        assert 127 < model.set_params(random_state=0).fit(*make_regression_data(400)).n_iter_ < 1000


class TestInfiniteFeatures:
    @staticmethod
    def make_data(dtype=np.float64):
        """Return features whose first column is -inf, finite, inf or NaN, and that case's index."""
        y = np.arange(400) % 4
        X = np.random.default_rng(0).uniform(size=(400, 2))
        X[:, 0] += np.array([-np.inf, 0, np.inf, np.nan])[y]
        return X.astype(dtype), y

    @pytest.mark.parametrize("container", [np.asarray, sparse.csr_array, pd.DataFrame])
    @pytest.mark.parametrize("dtype", [np.float32, np.float64])
    def test_infinities_differ_from_finite_and_missing_values(self, dtype, container):
        X, y = self.make_data(dtype)
        table = container(X)
        model = Classifier(max_iter=10).fit(table, y, X_val=table, y_val=y)
        assert_array_equal(model.predict(table), y)
        assert_array_equal(list(model.staged_predict(table))[-1], y)
        assert_array_equal(model.predict(container(np.array([[-1e30, 0], [1e30, 0]]))), [1, 1])
        assert np.isinf(X).sum() == 200

    def test_infinities_differ_from_values_outside_float32_range(self):
        X = np.repeat([-np.inf, -1e200, 1e200, np.inf], 30)[:, None]
        y = np.repeat(np.arange(4), 30)
        assert_array_equal(Classifier(max_iter=10).fit(X, y).predict(X), y)

    @pytest.mark.parametrize("scoring", ["loss", "r2"])
    def test_infinities_are_accepted_in_validation_rows_and_warm_start(self, scoring):
        X, y = self.make_data()
        model = Regressor(max_iter=5, early_stopping=True, scoring=scoring, warm_start=True)
        assert model.fit(X, y).set_params(max_iter=50).fit(X, y).score(X, y) > 0.99

    def test_explanations_and_exports_match_predict(self):
        onnxruntime = pytest.importorskip("onnxruntime")
        treelite = pytest.importorskip("treelite")
        X, y = self.make_data()
        model = Regressor(max_iter=20).fit(X, y)
        expected = model.predict(X)
        shap = rf.inspection.shap_values(model, X)
        assert_allclose(shap.values.sum(axis=1) + shap.base_values, expected)
        grid = {0: np.array([-np.inf, 0.5, np.inf])}
        dependence = partial_dependence(model, X, [0], custom_values=grid)
        assert_allclose(dependence["average"][0], expected[:3])
        encoded = export.encode(model, X)
        assert encoded.dtype == np.float32
        session = onnxruntime.InferenceSession(export.to_onnx(model).SerializeToString())
        assert_allclose(session.run(None, {"X": encoded})[0].ravel(), expected)
        exported = treelite.gtil.predict(export.to_treelite(model), encoded)
        assert_allclose(exported.ravel(), expected, rtol=1e-5)


class TestIntegerWeights:
    @pytest.mark.parametrize("min_samples_leaf", ["auto", 1])
    @pytest.mark.parametrize("row_count", [15, 3000])
    @pytest.mark.parametrize("loss", [*LOSSES, "binary", "multiclass", "rare"])
    def test_integer_weights_equal_repeated_rows(self, loss, row_count, min_samples_leaf):
        X, y = make_regression_data(row_count)
        X[:, 3] = np.arange(row_count) % 5 if row_count > 100 else 0
        weights = np.random.default_rng(1).integers(0, 5, row_count)
        params = {"max_iter": 15, "min_samples_leaf": min_samples_leaf, "categorical_features": [3]}
        if loss in LOSSES:
            model = Regressor(loss, quantile=0.3, **params)
        else:
            quantiles = {"binary": [0.5], "multiclass": [0.3, 0.6], "rare": [0.99]}[loss]
            model = Classifier(**params)
            y = np.digitize(y, np.quantile(y, quantiles))
        repeated = clone(model).fit(X.repeat(weights, axis=0), y.repeat(weights))
        model.fit(X, y, weights)
        X[::7, 0] = np.nan
        assert_allclose(model._raw_predict(X), repeated._raw_predict(X), rtol=1e-9)

    def test_explicit_min_samples_leaf_counts_rows(self):
        X, y = make_regression_data(39)
        model = Regressor(min_samples_leaf=20).fit(X, y, 1 + np.arange(39) % 4)
        assert np.ptp(model.predict(X)) == 0

    def test_class_weight_does_not_lower_default_min_samples_leaf(self):
        X, y = make_regression_data(500)
        model = Classifier(max_iter=5, class_weight={False: 1, True: 9})
        expected = clone(model).set_params(min_samples_leaf=20).fit(X, y > 11).predict_proba(X)
        assert_array_equal(model.fit(X, y > 11).predict_proba(X), expected)


MEMORY_SCRIPT = """
import resource
import numpy as np, rustforest as rf
rng = np.random.default_rng(0)
X = rng.normal(size=(30_000, 3))
model = rf.HistGradientBoostingClassifier(max_iter=1).fit(X, X[:, 0] > 0)
expected = model.predict_proba(X[:50])
limit = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize() + 100 * 2**20
resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
labels = np.arange(30_000) % 1000
for row_count in 30_000, 3000:
    try:
        model.fit(X[:row_count], labels[:row_count], X_val=X, y_val=labels)
    except MemoryError:
        assert np.array_equal(model.predict_proba(X[:50]), expected)
        print("MemoryError")
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_AS and /proc")
def test_allocation_failure_raises_memory_error_and_keeps_the_model():
    environment = os.environ | {"MALLOC_ARENA_MAX": "1"}
    command = [sys.executable, "-c", MEMORY_SCRIPT]
    result = subprocess.run(command, capture_output=True, text=True, env=environment, check=False)
    assert result.stdout.split() == ["MemoryError"] * 2, result.stderr
