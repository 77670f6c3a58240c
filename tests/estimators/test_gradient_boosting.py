"""Histogram gradient boosting, with scikit-learn as the reference where the result is unique."""

import numpy as np
import pandas as pd
import pytest
import sklearn.ensemble
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.inspection import partial_dependence
from sklearn.metrics import log_loss, mean_squared_error

from rustforest import HistGradientBoostingClassifier as Classifier
from rustforest import HistGradientBoostingRegressor as Regressor
from rustforest import _core


def make_regression_data(row_count=1500, missing_fraction=0.0, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.uniform(size=(row_count, 6))
    X[:, 3:] = np.floor(X[:, 3:] * [2, 3, 5])
    y = (
        3 * X[:, 0]
        + np.sin(6 * X[:, 1])
        + 0.5 * X[:, 3] * X[:, 5]
        + 0.3 * rng.normal(size=row_count)
    )
    X[rng.uniform(size=X.shape) < missing_fraction] = np.nan
    return X, y


def make_classification_data(class_count, **options):
    X, y = make_regression_data(**options)
    return X, np.searchsorted(np.quantile(y, np.arange(1, class_count) / class_count), y)


def make_mixed_data(row_count=20_000):
    """Return features of every bin storage type, enough for several feature groups."""
    rng = np.random.default_rng(0)
    X, y = make_regression_data(row_count, missing_fraction=0.05)
    codes = rng.integers(400, size=row_count)
    sparse_features = rng.normal(size=(row_count, 5))
    sparse_features[rng.uniform(size=sparse_features.shape) > 0.05] = 0
    X = np.column_stack([codes, X, sparse_features, rng.normal(size=(row_count, 24))])
    return X, y + np.sin(codes) + 3 * sparse_features[:, 0]


def create_reference(model):
    params = model.get_params()
    for name in ("handle_unknown", "n_jobs", "power", "subsample"):
        params.pop(name, None)
    if params["min_samples_leaf"] == "auto":
        del params["min_samples_leaf"]
    return getattr(sklearn.ensemble, type(model).__name__)(**params)


def iterate_path_features(model):
    """Yield the set of features on the path to each node."""
    for tree_index in range(len(model._fitted.trees)):
        nodes = model._fitted.trees.get_tree_arrays(tree_index)
        path_features = {0: frozenset()}
        for node, left in enumerate(nodes["left"]):
            if left > 0:
                path_features[left] = path_features[left + 1] = path_features[node] | {
                    nodes["feature"][node]
                }
        yield from path_features.values()


class TestAgainstScikitLearn:
    @pytest.mark.parametrize("weighted", [False, True])
    @pytest.mark.parametrize(
        "params",
        [
            {},
            {"loss": "poisson"},
            {"loss": "gamma"},
            {"l2_regularization": 30.0, "max_depth": 3},
            {"max_leaf_nodes": None, "min_samples_leaf": 5},
            {"max_bins": 7, "learning_rate": 0.7},
            {"monotonic_cst": [1, -1, 0, 0, 0, 1]},
            {"interaction_cst": [[0, 1], [1, 3, 5]]},
            {"interaction_cst": "pairwise"},
        ],
        ids=str,
    )
    def test_regressor_predictions_match(self, params, weighted):
        X, y = make_regression_data(missing_fraction=0.1)
        weights = np.random.default_rng(1).uniform(0.2, 3, len(y)) if weighted else None
        model = Regressor(max_iter=4, **params).fit(X, y + 3, weights)
        assert_allclose(
            model.predict(X), create_reference(model).fit(X, y + 3, weights).predict(X), rtol=1e-5
        )

    @pytest.mark.parametrize("weighted", [False, True])
    @pytest.mark.parametrize("params", [{"loss": "absolute_error"}, {"loss": "quantile"}], ids=str)
    def test_quantile_leaf_values_match(self, params, weighted):
        X, y = make_regression_data()
        weights = np.random.default_rng(1).uniform(0.2, 3, len(y)) if weighted else None
        model = Regressor(max_iter=1, max_leaf_nodes=5, quantile=0.8, **params).fit(X, y, weights)
        assert_allclose(
            model.predict(X), create_reference(model).fit(X, y, weights).predict(X), rtol=1e-9
        )

    @pytest.mark.parametrize("class_weight", [None, {0: np.pi, 1: 0.7}])
    @pytest.mark.parametrize("class_count", [2, 4])
    def test_classifier_predictions_match(self, class_count, class_weight):
        X, y = make_classification_data(class_count, missing_fraction=0.1)
        model = Classifier(max_iter=5, max_leaf_nodes=6, class_weight=class_weight).fit(X, y)
        reference = create_reference(model).fit(X, y)
        assert_allclose(model.decision_function(X), reference.decision_function(X), atol=1e-5)
        assert_allclose(model.predict_proba(X), reference.predict_proba(X), atol=1e-5)
        assert_array_equal(model.predict(X), reference.predict(X))

    @pytest.mark.parametrize("loss", ["squared_error", "poisson", "gamma", "absolute_error"])
    def test_train_scores_match(self, loss):
        X, y = make_regression_data()
        model = Regressor(
            loss, max_iter=1, max_depth=2, early_stopping=True, validation_fraction=None
        )
        expected = create_reference(model).fit(X, y + 3).train_score_
        assert_allclose(model.fit(X, y + 3).train_score_, expected, rtol=1e-6)


class TestDeterminism:
    @pytest.mark.parametrize("class_count", [0, 2, 3])
    def test_model_is_identical_for_any_thread_count_kernel_and_storage(
        self, class_count, monkeypatch
    ):
        X, y = make_mixed_data()
        estimator_class = Classifier if class_count else Regressor
        y = np.digitize(y, [2, 4][: class_count - 1]) if class_count else y
        model = estimator_class(
            max_iter=3, max_features=0.8, categorical_features=[0], random_state=0
        )
        weights = np.random.default_rng(2).uniform(size=len(y))

        def fit_to_bytes(X, thread_count):
            monkeypatch.setattr(
                estimator_class, "_resolve_thread_count", lambda self, work: thread_count
            )
            model.fit(X, y, weights)
            return model._fitted.trees.to_bytes(0), model.train_score_.tolist()

        expected = fit_to_bytes(X, 1)
        assert (
            fit_to_bytes(X, 2)
            == fit_to_bytes(X, 5)
            == fit_to_bytes(sparse.csr_array(X), 2)
            == expected
        )
        for kernel in _core.list_simd_levels():
            monkeypatch.setenv("RUSTFOREST_KERNEL", kernel)
            assert fit_to_bytes(X, 1) == expected

    def test_predictions_reproduce_final_train_score(self):
        X, y = make_mixed_data()
        model = Regressor(max_iter=20, validation_fraction=None, categorical_features=[0])
        model.fit(sparse.csc_array(X), y)
        assert -2 * model.train_score_[-1] == pytest.approx(mean_squared_error(y, model.predict(X)))

    @pytest.mark.parametrize("early_stopping", [False, True])
    def test_warm_start_matches_single_fit(self, early_stopping):
        X, y = make_classification_data(3)
        reference = Classifier(
            max_iter=9, max_features=0.5, early_stopping=early_stopping, random_state=1
        )
        warm_started = clone(reference).set_params(warm_start=True, max_iter=4).fit(X, y)
        warm_started.set_params(max_iter=9).fit(X, y)
        assert_array_equal(warm_started.predict_proba(X), reference.fit(X, y).predict_proba(X))
        assert_array_equal(warm_started.validation_score_, reference.validation_score_)

    @pytest.mark.parametrize("scale", [2.0**-600, 2.0**600])
    def test_predictions_are_invariant_to_target_and_weight_scale(self, scale):
        X, y = make_regression_data()
        scaled = Regressor(max_iter=9).fit(X, y * scale, np.full(len(y), scale))
        assert_array_equal(scaled.predict(X) / scale, Regressor(max_iter=9).fit(X, y).predict(X))

    def test_zero_weight_equals_dropping_the_row(self):
        X, y = make_regression_data()
        has_weight = np.arange(len(y)) % 3 > 0
        weighted = Regressor().fit(X, y, has_weight)
        dropped = Regressor().fit(X[has_weight], y[has_weight])
        assert_array_equal(weighted.predict(X), dropped.predict(X))


class TestEarlyStopping:
    @pytest.mark.parametrize("scoring", ["loss", "neg_log_loss"])
    @pytest.mark.parametrize("class_count", [2, 3])
    def test_fit_stops_after_n_iter_no_change_on_validation_data(self, class_count, scoring):
        X, y = make_classification_data(class_count)
        X_val, y_val = make_classification_data(class_count, row_count=300, seed=1)
        model = Classifier(learning_rate=0.3, n_iter_no_change=4, tol=1e-3, scoring=scoring)
        scores = model.fit(X, y, X_val=X_val, y_val=y_val).validation_score_
        staged_scores = [
            -log_loss(y_val, probabilities) for probabilities in model.staged_predict_proba(X_val)
        ]
        assert_allclose(scores[1 : model.best_iteration_ + 1], staged_scores)
        stopping_iterations = [
            index + 4
            for index in range(len(scores) - 4)
            if max(scores[index:][:5]) <= scores[index] + 1e-3
        ]
        assert stopping_iterations == [model.n_iter_]

    def test_scorer_receives_original_table(self):
        X, y = make_classification_data(2)
        table = pd.DataFrame({"x": X[:, 0], "name": X[:, 5].astype(int)})
        row_counts = []
        table["name"] = "n" + table["name"].astype(str)

        def compute_score(model, rows, labels):
            row_counts.append(len(rows))
            assert_array_equal(model.predict(rows.copy()), model.predict(rows))
            return model.score(rows, labels)

        model = Classifier(
            max_iter=3, early_stopping=True, scoring=compute_score, validation_fraction=100
        )
        model.fit(table, np.array(["no", "yes"])[y])
        assert row_counts == [1400, 100] * 4
        assert model.validation_score_[0] == 0.5 < model.validation_score_[-1]

    def test_auto_enables_early_stopping_above_10000_rows(self):
        models = (
            Regressor(max_iter=1).fit(*make_regression_data(row_count))
            for row_count in (10_000, 10_001)
        )
        assert [len(model.validation_score_) for model in models] == [0, 2]


class TestFeatureTypes:
    def test_one_split_partitions_1000_categories(self):
        codes = np.random.default_rng(0).integers(1000, size=30_000)
        X = pd.DataFrame({"shop": [f"s{code}" for code in codes]})
        model = Classifier(max_iter=1, max_depth=1, early_stopping=False).fit(X, codes % 2)
        assert model.score(X, codes % 2) == 1
        unknown_prediction, missing_prediction = model.predict_proba(
            pd.DataFrame({"shop": ["new", None]})
        )
        assert_array_equal(unknown_prediction, missing_prediction)

    @pytest.mark.parametrize("category_count", [30, 250, 2000])
    def test_uninformative_categories_do_not_lower_score(self, category_count):
        X, y = make_regression_data(8000)
        rng = np.random.default_rng(1)
        y = y + rng.normal(size=8000)
        X_with_noise = np.column_stack([rng.integers(category_count, size=8000), X])
        baseline_score = Regressor().fit(X[:5000], y[:5000]).score(X[5000:], y[5000:])
        model = Regressor(categorical_features=[0]).fit(X_with_noise[:5000], y[:5000])
        assert model.score(X_with_noise[5000:], y[5000:]) > baseline_score - 0.015

    def test_missing_values_follow_learned_direction_or_larger_child(self):
        y = np.arange(300) % 3 == 0
        X = np.where(y, np.nan, 7.0)[:, None]
        assert Classifier().fit(X, y).score(X, y) == 1
        for sign in (1, -1):
            assert not Classifier().fit(sign * y[:, None], y).predict([[np.nan]])

    def test_timestamps_a_second_apart_stay_distinct(self):
        X = 1.7e9 + np.arange(200.0)[:, None]
        y = np.arange(200) // 25 % 2
        assert Classifier().fit(X, y).score(X, y) == 1

    def test_constant_data_gives_constant_predictions(self):
        X, y = make_regression_data(100)
        assert_array_equal(Regressor().fit(X, np.full(100, 19.99)).predict(X), 19.99)
        assert_allclose(Regressor().fit(np.full_like(X, np.nan), y).predict(X), y.mean())
        assert_array_equal(Classifier().fit(X, ["only"] * 100).predict_proba(X), np.ones((100, 1)))


class TestConstraints:
    @pytest.mark.parametrize("loss", ["squared_error", "absolute_error", "quantile", "poisson"])
    def test_predictions_are_monotonic_under_every_loss(self, loss):
        X, y = make_regression_data(missing_fraction=0.05)
        table = pd.DataFrame(X).add_prefix("x")
        model = Regressor(loss, quantile=0.2, max_iter=40, monotonic_cst={"x1": -1}).fit(
            table, y + 3
        )
        curves = [model.predict(table.assign(x1=value)) for value in np.linspace(0, 1, 40)]
        assert np.diff(curves, axis=0).max() <= 0 < np.mean(curves[0] - curves[-1])

    def test_interaction_cst_limits_features_per_path(self):
        model = Regressor(max_iter=10, interaction_cst="no_interactions").fit(
            *make_regression_data()
        )
        assert max(map(len, iterate_path_features(model))) == 1

    def test_max_features_varies_root_feature(self):
        def get_root_features(max_features):
            model = Regressor(
                max_iter=30, learning_rate=1e-3, max_features=max_features, random_state=0
            )
            trees = model.fit(*make_regression_data())._fitted.trees
            return {trees.get_tree_arrays(index)["feature"][0] for index in range(30)}

        assert len(get_root_features(1.0)) == 1 < len(get_root_features(0.3))


@pytest.mark.parametrize("class_count", [0, 2, 3])
def test_partial_dependence_recursion_matches_brute(class_count):
    X, y = make_classification_data(class_count) if class_count else make_regression_data()
    weights = np.random.default_rng(0).uniform(size=len(y))
    model = (Classifier if class_count else Regressor)(max_iter=10, max_depth=1).fit(X, y, weights)
    options = {
        "grid_resolution": 5,
        "response_method": "decision_function" if class_count else "auto",
    }
    actual = partial_dependence(model, X, [0, 1], method="recursion", **options)
    expected = partial_dependence(
        model, X, [0, 1], method="brute", sample_weight=weights, **options
    )
    assert_allclose(actual["average"], expected["average"], atol=1e-8)


def test_staged_predict_matches_models_with_fewer_iterations():
    X, y = make_regression_data()
    stages = list(Regressor("poisson", max_iter=5).fit(X, y + 3).staged_predict(X))
    assert len(stages) == 5
    assert_array_equal(stages[2], Regressor("poisson", max_iter=3).fit(X, y + 3).predict(X))


@pytest.mark.parametrize(
    ("params", "arguments", "message"),
    [
        ({"loss": "quantile"}, {}, "needs 0 < quantile < 1"),
        ({"loss": "gamma"}, {"y": np.zeros(50)}, "strictly positive"),
        ({"loss": "poisson"}, {"y": -np.ones(50)}, "non-negative"),
        ({"learning_rate": 1e300}, {}, "Lower learning_rate"),
        ({"max_iter": 10**30}, {}, "past the limit"),
        ({"monotonic_cst": {"a": 1}}, {}, "no feature names"),
        ({"interaction_cst": [[0, 9]]}, {}, "invalid indices"),
        ({"early_stopping": True, "validation_fraction": 50}, {}, "leaves none"),
        ({}, {"X_val": np.ones((2, 6))}, "y_val was not provided"),
        ({}, {"X_val": np.ones((2, 3)), "y_val": [1, 2]}, "has 3 features"),
        ({"min_samples_leaf": "few"}, {}, "min_samples_leaf"),
        ({}, {"y": np.ones((50, 2))}, "1d array"),
    ],
)
def test_invalid_input_raises_and_preserves_fitted_model(params, arguments, message):
    X, y = make_regression_data(50)
    model = Regressor(max_iter=5).fit(X, y)
    expected = model.predict(X)
    with pytest.raises(ValueError, match=message):
        model.set_params(**params).fit(**{"X": X, "y": y} | arguments)
    assert_array_equal(model.predict(X), expected)
