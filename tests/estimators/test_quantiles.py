"""Quantile regression forests against their definition, and their calibration."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import rustforest as rf

# No cumulative weight equals one of these, so rounding cannot change the reference.
QUANTILES = [0.90001, 0, 0.05001, 0.50001, 1]


def make_heteroscedastic_data(row_count=300):
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(row_count, 3))
    return X, 4 * X[:, 0] + (0.2 + X[:, 1]) * rng.normal(size=row_count)


def create_forest(tree_count=7, **parameters):
    parameters = {"min_samples_leaf": 3, "random_state": 0} | parameters
    return rf.RandomForestQuantileRegressor(tree_count, **parameters)


def compute_reference_quantiles(model, X, y, weights, X_test):
    leaf_weights = (model.apply(X_test)[:, None] == model.apply(X)) * weights[:, None]
    neighbor_weights = (leaf_weights / leaf_weights.sum(axis=1, keepdims=True)).mean(axis=2)
    return [
        np.quantile(y, QUANTILES, weights=row_weights, method="inverted_cdf")
        for row_weights in neighbor_weights
    ]


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("parameters", [{}, {"missing": "skip"}, {"bootstrap": False, "n_jobs": 3}])
def test_quantiles_match_meinshausen_definition(parameters, weighted):
    X, y = make_heteroscedastic_data()
    X[::6, 0] = np.nan
    weights = np.maximum(np.sin(np.arange(200)) + 0.5, 0) if weighted else np.ones(200)
    model = create_forest(max_features=2, **parameters).fit(
        X[:200], y[:200], weights if weighted else None
    )
    expected = compute_reference_quantiles(model, X[:200], y[:200], weights, X[200:])
    assert_array_equal(model.predict(X[200:], quantiles=QUANTILES), expected)


def test_interval_has_nominal_coverage_and_tracks_noise_scale():
    X, y = make_heteroscedastic_data(6000)
    model = create_forest(40, min_samples_leaf=15).fit(X[:3000], y[:3000])
    lower, upper = model.predict(X[3000:], quantiles=[0.05, 0.95]).T
    assert np.mean((lower <= y[3000:]) & (y[3000:] <= upper)) == pytest.approx(0.9, abs=0.03)
    assert np.corrcoef(upper - lower, X[3000:, 1])[0, 1] > 0.8


def test_predict_without_quantiles_matches_random_forest():
    X, y = make_heteroscedastic_data()
    reference = rf.RandomForestRegressor(7, min_samples_leaf=3, random_state=0).fit(X, y)
    assert_array_equal(create_forest().fit(X, y).predict(X), reference.predict(X))


def test_quantiles_are_independent_of_container_and_batch_size(monkeypatch):
    X, y = make_heteroscedastic_data()
    expected = create_forest().fit(X, y).predict(X, quantiles=[0.3])[:, 0]
    for module in ("quantile", "training_leaves"):
        monkeypatch.setattr(f"rustforest._forest.{module}.LEAF_BATCH_SIZE", 600)
    for table in (sparse.csc_array(X), pd.DataFrame(X, columns=list("abc"))):
        assert_array_equal(create_forest().fit(table, y).predict(table, quantiles=0.3), expected)


def test_save_and_pickle_preserve_quantiles(tmp_path):
    X, y = make_heteroscedastic_data()
    model = create_forest().fit(X, y, np.arange(300) % 3)
    model.save(tmp_path / "model")
    for restored in (rf.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert_array_equal(restored.predict(X, QUANTILES), model.predict(X, QUANTILES))


@pytest.mark.parametrize(
    "corrupt_attributes",
    [
        {"training_leaves": np.full((7, 300), 10**6)},
        {"training_leaves": np.zeros((6, 300), int)},
        {"training_targets": np.full(300, np.nan)},
        {"training_targets": np.zeros(0), "training_leaves": np.zeros(0)},
        {"training_weights": np.zeros(300)},
        {"training_weights": np.ones(3)},
    ],
)
def test_corrupt_state_raises(corrupt_attributes):
    X, y = make_heteroscedastic_data()
    model = pickle.loads(pickle.dumps(create_forest().fit(X, y)))
    model._fitted = replace(model._fitted, **corrupt_attributes)
    with pytest.raises(ValueError, match=r"stored|weight"):
        model.predict(X, QUANTILES)


def test_quantiles_reflect_warm_start_and_assigned_estimators():
    X, y = make_heteroscedastic_data()
    model = create_forest(4, warm_start=True).fit(X, y).set_params(n_estimators=7).fit(X, y)
    assert_array_equal(
        model.predict(X, QUANTILES), create_forest(7).fit(X, y).predict(X, QUANTILES)
    )
    model.estimators_ = model.estimators_[:3]
    assert_array_equal(
        model.predict(X, QUANTILES), create_forest(3).fit(X, y).predict(X, QUANTILES)
    )
    model.estimators_ = [rf.DecisionTreeRegressor().fit(X, y)]
    with pytest.raises(ValueError, match="merged or assigned trees"):
        model.predict(X, QUANTILES)


@pytest.mark.parametrize("quantiles", [[], [5, 95], -0.1, np.nan, "mean", [[0.5]], True])
def test_invalid_quantiles_raise(quantiles):
    X, y = make_heteroscedastic_data()
    with pytest.raises(ValueError, match="numbers from 0 to 1"):
        create_forest().fit(X, y).predict(X, quantiles=quantiles)


def test_multioutput_target_raises():
    X, y = make_heteroscedastic_data()
    with pytest.raises(ValueError, match="Fit one for each"):
        create_forest().fit(X, np.c_[y, y])


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("parameters", [{"max_depth": 1}, {"max_leaf_nodes": 6}])
def test_bisection_of_large_leaves_matches_definition(parameters, weighted):
    X, y = make_heteroscedastic_data(1540)
    y = y.round(1)
    weights = np.maximum(np.sin(np.arange(1500)) + 0.8, 0) if weighted else np.ones(1500)
    model = create_forest(**parameters).fit(X[:1500], y[:1500], weights if weighted else None)
    expected = compute_reference_quantiles(model, X[:1500], y[:1500], weights, X[1500:])
    assert_array_equal(model.predict(X[1500:], quantiles=QUANTILES), expected)
    # With this many quantiles, the leaves are enumerated instead.
    assert_array_equal(model.predict(X[1500:], quantiles=QUANTILES * 8)[:, :5], expected)


def test_default_quantiles_match_reference_neighborhoods():
    X, y = make_heteroscedastic_data(330)
    model = create_forest(min_samples_leaf=1).fit(X[:300], y[:300])
    neighborhood_size = model._fitted.neighborhood_size
    assert neighborhood_size > 1
    neighbor_weights = np.zeros((30, 300))
    for tree in model.estimators_:
        paths = tree.decision_path(X).toarray().astype(bool)
        row_counts = paths[:300].sum(axis=0)
        for row_weights, path in zip(neighbor_weights, paths[300:], strict=True):
            nodes = np.flatnonzero(path)
            node = next(
                (node for node in nodes if row_counts[node] <= neighborhood_size), nodes[-1]
            )
            row_weights += paths[:300, node] / max(neighborhood_size, row_counts[node])
    expected = [
        np.quantile(y[:300], QUANTILES, weights=row_weights, method="inverted_cdf")
        for row_weights in neighbor_weights
    ]
    assert_array_equal(model.predict(X[300:], quantiles=QUANTILES), expected)


def compute_pinball_loss(y, predictions, quantiles):
    errors = y[:, None] - predictions
    return np.maximum(quantiles * errors, (quantiles - 1) * errors).mean()


NOISE_GENERATORS = {
    "normal": lambda rng, X: rng.normal(size=len(X)),
    "small": lambda rng, X: 0.2 * rng.normal(size=len(X)),
    "heavy": lambda rng, X: rng.standard_t(3, len(X)),
    "skewed": lambda rng, X: rng.exponential(size=len(X)),
    "heteroscedastic": lambda rng, X: np.exp(X[:, 1] / 2) * rng.normal(size=len(X)),
}


# Coverage varies by 2% between training sets of 400 rows, so it is averaged over several.
@pytest.mark.parametrize(("row_count", "table_count"), [(400, 4), (2000, 1)])
@pytest.mark.parametrize("noise_name", NOISE_GENERATORS)
def test_default_interval_has_nominal_coverage_and_lower_loss(noise_name, row_count, table_count):
    rng = np.random.default_rng(3)
    quantiles = np.array([0.05, 0.5, 0.95])
    test_count = 1600 // table_count
    coverages = []
    loss_ratios = []
    for _ in range(table_count):
        X = rng.normal(size=(test_count + row_count, 3))
        y = X[:, 0] + NOISE_GENERATORS[noise_name](rng, X)
        X_test, X_train = np.split(X, [test_count])
        y_test, y_train = np.split(y, [test_count])
        model = rf.RandomForestQuantileRegressor(random_state=0).fit(X_train, y_train)
        actual = model.predict(X_test, quantiles)
        coverages.append(np.mean((actual[:, 0] <= y_test) & (y_test <= actual[:, 2])))
        uncalibrated = pickle.loads(pickle.dumps(model))
        uncalibrated._fitted = replace(uncalibrated._fitted, neighborhood_size=1)
        reference = uncalibrated.predict(X_test, quantiles)
        loss = compute_pinball_loss(y_test, actual, quantiles)
        loss_ratios.append(loss / compute_pinball_loss(y_test, reference, quantiles))
    assert np.mean(coverages) == pytest.approx(0.9, abs=0.035)
    assert np.mean(loss_ratios) < 1


@pytest.mark.parametrize("bootstrap", [True, False])
@pytest.mark.parametrize("sign", [1, -1])
def test_quantiles_obey_monotonic_cst(sign, bootstrap):
    X, y = make_heteroscedastic_data(3000)
    y = sign * (y + np.sin(12 * X[:, 0]))
    model = create_forest(20, monotonic_cst=[sign, 0, 0], bootstrap=bootstrap, min_samples_leaf=1)
    model.fit(X[:1500], y[:1500])
    grid = np.repeat(X[:20], 60, axis=0)
    grid[:, 0] = np.tile(np.linspace(-0.1, 1.1, 60), 20)
    actual = model.predict(grid, quantiles=[0, 0.05, 0.5, 0.95, 1]).reshape(20, 60, 5)
    assert (sign * np.diff(actual, axis=1)).min() >= 0
    assert np.diff(actual, axis=2).min() >= 0
    assert np.ptp(actual[..., 2], axis=1).min() > 2
    lower, upper = model.predict(X[1500:], quantiles=[0.05, 0.95]).T
    assert np.mean((lower <= y[1500:]) & (y[1500:] <= upper)) == pytest.approx(0.9, abs=0.04)


@pytest.mark.parametrize("monotonic_cst", [None, [1, 0, 0]])
def test_save_and_merge_preserve_calibration(monotonic_cst, tmp_path):
    X, y = make_heteroscedastic_data()
    model = create_forest(min_samples_leaf=1, monotonic_cst=monotonic_cst).fit(
        X, y, np.arange(300) % 3
    )
    model.save(tmp_path / "model")
    for restored in (rf.load(tmp_path / "model"), rf.merge([model])):
        assert_array_equal(restored.predict(X, QUANTILES), model.predict(X, QUANTILES))


@pytest.mark.parametrize("parameters", [{}, {"bootstrap": False}, {"monotonic_cst": [1]}])
@pytest.mark.parametrize("row_count", [1, 2, 9])
def test_constant_target_is_every_quantile(row_count, parameters):
    X = np.arange(row_count)[:, None]
    model = create_forest(min_samples_leaf=1, **parameters).fit(X, np.full(row_count, 2.5))
    assert_array_equal(model.predict(X, QUANTILES), 2.5)
