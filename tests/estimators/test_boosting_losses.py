"""The Huber, Tweedie and callable losses of histogram gradient boosting."""

import copy
import io
import pickle
import sys
import types

import numpy as np
import pytest
import skops.io
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import brentq
from scipy.special import expit, softmax
from sklearn.base import clone
from sklearn.metrics import mean_tweedie_deviance

import rustforest as rf
from rustforest import HistGradientBoostingClassifier as Classifier
from rustforest import HistGradientBoostingRegressor as Regressor

ROW_COUNT = 2000
RNG = np.random.default_rng(0)
X = RNG.normal(size=(ROW_COUNT, 4))
SIGNAL = X[:, 0] + np.sin(2 * X[:, 1])
NOISY_SIGNAL = SIGNAL + RNG.normal(size=ROW_COUNT)
RARE_COUNTS = RNG.poisson(0.01 * np.exp(SIGNAL)).astype(float)
AMOUNTS = RNG.gamma(0.3, np.exp(SIGNAL) / 0.3)
# A sum of a Poisson number of exponential amounts has a Tweedie distribution.
CLAIMS = RNG.gamma(RNG.poisson(0.2 * np.exp(SIGNAL / 2)), np.exp(SIGNAL / 2))
WEIGHTS = RNG.uniform(0.1, 2, ROW_COUNT) * (RNG.random(ROW_COUNT) < 0.9)


def differentiate_squared_error(y, raw):
    return raw - y, np.ones_like(raw)


def differentiate_log_loss(y, raw):
    if raw.ndim == 1:
        return expit(raw) - y, expit(raw) * expit(-raw)
    probabilities = softmax(raw, axis=1)
    return probabilities - np.eye(raw.shape[1])[y], probabilities * (1 - probabilities)


def create_tweedie_loss(power):
    def compute_derivatives(y, raw):
        mean_term = np.exp((2 - power) * raw)
        target_term = y * np.exp((1 - power) * raw)
        return mean_term - target_term, (2 - power) * mean_term + (power - 1) * target_term

    return compute_derivatives


class TestHuberLoss:
    def test_outliers_have_little_effect(self):
        y = NOISY_SIGNAL + 1000 * (np.arange(ROW_COUNT) % 25 == 0)
        errors = {
            loss: np.abs(Regressor(loss, max_iter=40).fit(X, y).predict(X) - SIGNAL).mean()
            for loss in ("huber", "squared_error")
        }
        assert errors["huber"] < 0.5 < 10 < errors["squared_error"]

    @pytest.mark.parametrize("quantile", [None, 0.6])
    def test_trees_match_exact_gradient_boosting(self, quantile):
        X_rounded = X.round(1)
        params = {"max_depth": 2, "min_samples_leaf": 20}
        model = Regressor("huber", quantile=quantile, max_iter=10, **params)
        reference = rf.GradientBoostingRegressor(
            loss="huber", alpha=quantile or 0.9, n_estimators=10, **params
        )
        expected = reference.fit(X_rounded, NOISY_SIGNAL).predict(X_rounded)
        assert_allclose(model.fit(X_rounded, NOISY_SIGNAL).predict(X_rounded), expected, atol=1e-9)

    def test_zero_inflated_target_is_learned(self):
        y = 50.0 * (X[:, 0] > 1.7)
        assert np.abs(Regressor("huber").fit(X, y).predict(X) - y).mean() < 0.2


class TestTweedieLoss:
    @pytest.mark.parametrize(("power", "loss"), [(1, "poisson"), (2, "gamma")])
    def test_limits_equal_poisson_and_gamma(self, power, loss):
        actual = Regressor("tweedie", power=power, max_iter=5).fit(X, AMOUNTS).predict(X)
        assert_array_equal(actual, Regressor(loss, max_iter=5).fit(X, AMOUNTS).predict(X))

    @pytest.mark.parametrize("power", [1.1, 1.5, 1.9])
    def test_validation_score_follows_the_deviance(self, power):
        X_val = X[1000:]
        y_val = CLAIMS[1000:]
        model = Regressor("tweedie", power=power, max_leaf_nodes=4)
        model.fit(X[:1000], CLAIMS[:1000], X_val=X_val, y_val=y_val)
        initial = mean_tweedie_deviance(y_val, np.full(1000, CLAIMS[:1000].mean()), power=power)
        final = mean_tweedie_deviance(y_val, model.predict(X_val), power=power)
        scores = model.validation_score_
        assert scores[model.best_iteration_] - scores[0] == pytest.approx((initial - final) / 2)
        assert final < 0.95 * initial

    @pytest.mark.parametrize(
        ("power", "y", "message"),
        [
            (1.5, SIGNAL, "non-negative y"),
            (2, CLAIMS, "strictly positive y"),
            (0.5, CLAIMS, "'power' parameter"),
        ],
    )
    def test_invalid_input_raises(self, power, y, message):
        with pytest.raises(ValueError, match=message):
            Regressor("tweedie", power=power).fit(X, y)


@pytest.mark.parametrize(
    ("loss", "y", "scale", "offset"),
    [
        ("huber", NOISY_SIGNAL, 1e-9, 1e-5),
        ("huber", NOISY_SIGNAL, 1e150, 0),
        ("tweedie", CLAIMS, 1e-9, 0),
        ("tweedie", CLAIMS, 1e9, 0),
        (differentiate_squared_error, NOISY_SIGNAL, 1e-120, 0),
        (differentiate_squared_error, NOISY_SIGNAL, 1e9, -1e13),
    ],
)
def test_model_is_invariant_to_target_unit_and_offset(loss, y, scale, offset):
    model = Regressor(loss, early_stopping=True, max_leaf_nodes=6, random_state=0).fit(X, y)
    transformed = clone(model).fit(X, y * scale + offset)
    assert transformed.n_iter_ == model.n_iter_
    assert_allclose((transformed.predict(X) - offset) / scale, model.predict(X), atol=1e-6)


class TestCallableLoss:
    @pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["unweighted", "weighted"])
    @pytest.mark.parametrize(
        ("builtin", "function", "y"),
        [
            (Regressor(), differentiate_squared_error, 1e4 * NOISY_SIGNAL + 1e6),
            (Regressor("poisson"), create_tweedie_loss(1), RARE_COUNTS),
            (Regressor("poisson"), create_tweedie_loss(1), 1e4 * AMOUNTS),
            (Regressor("gamma"), create_tweedie_loss(2), 1e4 * AMOUNTS),
            (Regressor("tweedie"), create_tweedie_loss(1.5), CLAIMS),
            (Regressor("tweedie", power=1.9), create_tweedie_loss(1.9), CLAIMS),
            (Classifier(), differentiate_log_loss, RARE_COUNTS > 0),
            (Classifier(), differentiate_log_loss, np.digitize(NOISY_SIGNAL, [0, 3])),
        ],
    )
    def test_callable_gives_the_model_of_the_builtin_loss(self, builtin, function, y, weights):
        expected = clone(builtin).set_params(early_stopping=True, max_leaf_nodes=8, random_state=0)
        actual = clone(expected).set_params(loss=function).fit(X, y, weights)
        expected.fit(X, y, weights)
        assert (actual.best_iteration_, actual.n_iter_) == (
            expected.best_iteration_,
            expected.n_iter_,
        )
        assert_allclose(actual._raw_predict(X), expected._raw_predict(X), rtol=1e-7, atol=1e-7)
        for name in ("train_score_", "validation_score_"):
            scores = getattr(expected, name)
            assert_allclose(getattr(actual, name), scores - scores[0], rtol=1e-3, atol=1e-9)

    def test_baseline_minimizes_an_asymmetric_loss(self):
        def compute_derivatives(y, raw):
            factors = np.where(raw < y, 9.0, 1.0)
            return factors * (raw - y), factors

        y = 1e3 * NOISY_SIGNAL
        expected = brentq(lambda constant: compute_derivatives(y, constant)[0].sum(), -1e4, 1e4)
        model = Regressor(compute_derivatives, max_iter=1, learning_rate=1e-12).fit(X, y)
        assert_allclose(model.predict(X), expected)

    def test_baseline_minimizes_a_class_weighted_loss(self):
        def compute_derivatives(y, raw):
            return [(1 + 4 * y) * values for values in differentiate_log_loss(y, raw)]

        y = NOISY_SIGNAL > 2
        model = Classifier(compute_derivatives, max_iter=1, learning_rate=1e-12).fit(X, y)
        assert_allclose(model.decision_function(X), np.log(5 * y.sum() / (~y).sum()), atol=1e-9)

    def test_callable_may_modify_its_arguments_and_reuse_its_result(self):
        buffers = {}

        def compute_derivatives(y, raw):
            gradient = np.subtract(raw, y, out=buffers.setdefault(len(y), np.empty(len(y))))
            y[:] = 1
            raw[:] = 0
            return gradient, y

        model = Regressor(compute_derivatives, early_stopping=True, max_iter=5, random_state=0)
        expected = clone(model).set_params(loss=differentiate_squared_error).fit(X, SIGNAL)
        assert_array_equal(model.fit(X, SIGNAL).validation_score_, expected.validation_score_)

    def test_warm_start_continues_the_scores(self):
        params = {"early_stopping": True, "random_state": 0}
        expected = Regressor(differentiate_squared_error, max_iter=8, **params).fit(X, SIGNAL)
        model = clone(expected).set_params(max_iter=3, warm_start=True).fit(X, SIGNAL)
        model.set_params(max_iter=8).fit(X, SIGNAL)
        assert_allclose(model.validation_score_, expected.validation_score_)

    @pytest.mark.parametrize(
        ("function", "error_class", "message"),
        [
            (lambda y, raw: raw - y, TypeError, r"tuple \(gradient, hessian\), got ndarray"),
            (lambda y, raw: (raw - y, 1.0), ValueError, r"hessian of shape \(\).*\(2000,\)"),
            (lambda y, raw: (y[:, None], y), ValueError, r"gradient of shape \(2000, 1\)"),
            (lambda y, raw: (raw - y, None), TypeError, "hessian of dtype object"),
            (lambda y, raw: (y * np.nan, y), ValueError, "gradient with NaN or infinity"),
            (
                lambda y, raw: (raw - y, np.where(np.ptp(raw) > 0, np.inf, y**0)),
                ValueError,
                "hessian with NaN or infinity: inf for y_true=",
            ),
            (lambda y, raw: (np.sign(raw - y), 0 * y), ValueError, "no positive hessian"),
            (lambda y, raw: {}["key"], KeyError, "loss raised this for the 2,000 training rows"),
        ],
    )
    def test_invalid_result_raises_and_keeps_the_model(self, function, error_class, message):
        model = Regressor(max_iter=2).fit(X, SIGNAL)
        expected = model.predict(X)
        with pytest.raises(error_class, match=message):
            model.set_params(loss=function).fit(X, SIGNAL)
        assert_array_equal(model.predict(X), expected)


def reload_model_file(model):
    file = io.BytesIO()
    model.save(file)
    return rf.load(io.BytesIO(file.getvalue()))


def reload_skops(model):
    payload = skops.io.dumps(model)
    return skops.io.loads(payload, trusted=skops.io.get_untrusted_types(data=payload))


def reload_pickle(model):
    return pickle.loads(pickle.dumps(model))


class TestStoredCallableLoss:
    @pytest.mark.parametrize("reload", [reload_model_file, reload_skops, reload_pickle])
    def test_model_predicts_without_the_callable(self, reload):
        model = Regressor(create_tweedie_loss(1.5), max_iter=3).fit(X, CLAIMS)
        loaded = reload(model)
        assert callable(model.loss)
        assert_array_equal(loaded.predict(X), model.predict(X))
        assert loaded.predict(X).min() < 0
        assert reload(loaded).loss == "custom"
        with pytest.raises(ValueError, match="stored without its callable"):
            loaded.fit(X, CLAIMS)

    def test_pickle_keeps_the_callable_only_where_it_is_importable(self, monkeypatch):
        module = types.ModuleType("user_losses")
        exec("def compute_derivatives(y, raw): return raw - y, y**0", vars(module))
        monkeypatch.setitem(sys.modules, module.__name__, module)
        payload = pickle.dumps(Regressor(module.compute_derivatives, max_iter=1).fit(X, SIGNAL))
        assert pickle.loads(payload).loss is module.compute_derivatives
        monkeypatch.delitem(sys.modules, module.__name__)
        assert pickle.loads(payload).loss == "custom"

    @pytest.mark.parametrize("copy_model", [copy.copy, copy.deepcopy, clone])
    def test_copies_keep_the_callable(self, copy_model):
        model = Regressor(create_tweedie_loss(1.5), max_iter=1).fit(X, CLAIMS)
        assert copy_model(model).loss is model.loss
