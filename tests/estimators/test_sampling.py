"""Stratified, grouped and balanced sampling, and `n_estimators="auto"`."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.dummy import DummyClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import balanced_accuracy_score, roc_auc_score
from sklearn.utils.estimator_checks import check_estimator

import rustforest as rf
from rustforest._ensemble.bootstrap import Bootstrap
from rustforest._forest import auto_size, smote
from rustforest._nodes import TreeArrays
from rustforest.inspection import oob_curve, oob_permutation_importance

SAMPLINGS = ["under", "over", "smote"]


def make_imbalanced_data(row_count=1000):
    """Return three classes, with 90%, 7% and 3% of the rows."""
    rng = np.random.default_rng(0)
    y = np.digitize(rng.permutation(row_count) / row_count, [0.9, 0.97])
    return rng.normal(size=(row_count, 4)) + np.c_[y == 1, y == 2, y > 0, 0 * y] * 1.5, y


def create_balanced_forest(sampling, tree_count=5, **parameters):
    return rf.BalancedRandomForestClassifier(
        tree_count, sampling=sampling, random_state=0, **parameters
    )


def get_root_class_weights(model):
    """Return the root weight of each class, with shape (tree count, class count)."""
    roots = [
        TreeArrays.from_model(model._fitted.trees, index) for index in range(model.n_estimators_)
    ]
    return np.array([root.value[0] * root.weight[0] for root in roots])


class TestBootstrap:
    @pytest.mark.parametrize(
        ("max_samples", "expected_counts"), [(None, [900, 70, 30]), (10, [9, 1, 1])]
    )
    def test_stratified_sample_preserves_class_fractions(self, max_samples, expected_counts):
        X, y = make_imbalanced_data()
        model = rf.RandomForestClassifier(5, bootstrap="stratified", max_samples=max_samples).fit(
            X, y
        )
        assert [np.bincount(y[rows]).tolist() for rows in model.estimators_samples_] == [
            expected_counts
        ] * 5

    def test_group_sampling_draws_all_rows_with_nonzero_weight(self):
        X, y = make_imbalanced_data()
        groups = np.arange(1000) // 5
        weights = np.arange(1000) % 5
        model = rf.RandomForestClassifier(5).fit(X, y, weights, groups=groups.astype(str))
        for rows, root_weights in zip(
            model.estimators_samples_, get_root_class_weights(model), strict=True
        ):
            counts = np.bincount(rows, minlength=1000).reshape(200, 5)
            assert (counts[:, 1:] == counts[:, [1]]).all()
            assert counts.sum(axis=0).tolist() == [0, 200, 200, 200, 200]
            assert root_weights.sum() == pytest.approx(weights[rows].sum())

    @pytest.mark.parametrize(
        "model",
        [
            rf.RandomForestClassifier(30, random_state=0),
            rf.RandomForestClassifier(30, random_state=0, bootstrap="stratified"),
            *(create_balanced_forest(sampling, 30) for sampling in SAMPLINGS),
        ],
    )
    def test_groups_prevent_leakage_into_oob_score(self, model):
        rng = np.random.default_rng(0)
        patient_ids = np.repeat(np.arange(400), 4)
        X = rng.normal(size=(400, 4))[patient_ids] + 0.01 * rng.normal(size=(1600, 4))
        y = (rng.uniform(size=400) < 0.3)[patient_ids]
        model.set_params(oob_score=True)
        ungrouped_auc, grouped_auc = (
            roc_auc_score(y, model.fit(X, y, groups=groups).oob_decision_function_[:, 1])
            for groups in (None, patient_ids)
        )
        assert ungrouped_auc > 0.9
        assert grouped_auc == pytest.approx(0.5, abs=0.08)
        assert oob_curve(model, X, y)[-1] == pytest.approx(model.oob_score_)


@pytest.mark.parametrize("estimator_class", [rf.RandomForestClassifier, rf.BaggingClassifier])
class TestFractionalMaxSamples:
    def get_sample_sizes(self, model):
        return {len(rows) for rows in model.estimators_samples_}

    @pytest.mark.parametrize("scale", [1e-300, 1e-8, 1 / 800, 1, 1e8, 1e300])
    def test_scale_of_float_weights_has_no_effect(self, estimator_class, scale):
        X, y = make_imbalanced_data()
        weights = np.random.default_rng(0).uniform(0.5, 1.5, 1000) * (np.arange(1000) >= 200)
        model = estimator_class(n_estimators=3, max_samples=0.5, random_state=0)
        expected = model.fit(X, y, weights).predict_proba(X)
        assert_array_equal(model.fit(X, y, weights * scale).predict_proba(X), expected)
        assert self.get_sample_sizes(model) == {400}

    def test_integer_weights_count_as_repeated_rows(self, estimator_class):
        X, y = make_imbalanced_data()
        model = estimator_class(n_estimators=3, max_samples=0.5)
        assert self.get_sample_sizes(model.fit(X, y, np.arange(1000) % 5)) == {1000}


@pytest.mark.filterwarnings("ignore:When fitting Bagging.* with sample_weight")
@pytest.mark.parametrize("estimator", [None, DummyClassifier()])
@pytest.mark.parametrize(
    ("bootstrap", "weight", "expected"), [(True, 0.001, 500), (True, 3, 1500), (False, 3, 500)]
)
def test_bagging_scales_fractional_max_samples_by_integer_weights(
    estimator, bootstrap, weight, expected
):
    model = rf.BaggingClassifier(estimator, 2, max_samples=0.5, bootstrap=bootstrap)
    model.fit(*make_imbalanced_data(), np.full(1000, weight))
    assert [len(rows) for rows in model.estimators_samples_] == [expected] * 2


class TestLargeSamples:
    def test_balanced_class_weights_keep_integer_weights_as_repeated_rows(self):
        X, y = make_imbalanced_data()
        model = rf.RandomForestClassifier(2, max_samples=0.5, class_weight="balanced")
        assert len(model.fit(X, y, np.arange(1000) % 5).estimators_samples_[0]) == 1000

    @pytest.mark.parametrize(
        "parameters",
        [
            {"draw_counts": [40_000]},
            {"draw_counts": [40_000], "weights": np.arange(12.0) ** 2},
            {"draw_counts": [30_000, 500], "strata": np.arange(12, dtype=np.uint32) % 2},
            {
                "draw_counts": [900, 50],
                "strata": np.arange(12, dtype=np.uint32) % 2,
                "min_stratum_size": 9000,
            },
            {
                "draw_counts": [900],
                "groups": np.arange(12, dtype=np.uint32) // 3,
                "group_draw_count": 300,
            },
            {
                "draw_counts": [900, 300],
                "strata": np.arange(12, dtype=np.uint32) % 2,
                "groups": np.arange(12, dtype=np.uint32) // 3,
                "group_draw_count": 300,
            },
        ],
    )
    def test_binomial_counts_are_distributed_as_single_draws(self, parameters):
        single = Bootstrap(12, 0, **parameters)
        binomial = replace(single, sampler_version=2)
        assert binomial.uses_binomial_draws
        expected, actual = (
            np.array([sampler.draw_row_counts(key) for key in range(500)], dtype=float)
            for sampler in (single.create_sampler(), binomial.create_sampler())
        )
        assert_array_equal(actual.sum(axis=1), expected.sum(axis=1))
        assert (abs(actual.mean(0) - expected.mean(0)) <= 0.25 * expected.std(0)).all()
        assert_allclose(actual.std(axis=0), expected.std(axis=0), rtol=0.2)

    @pytest.mark.parametrize(
        ("version", "expected"), [(1, [0, 152, 370, 478]), (2, [3, 155, 334, 508])]
    )
    def test_counts_of_each_sampler_version_are_stable(self, version, expected):
        bootstrap = Bootstrap(4, 0, [1000], np.array([1.0, 30, 70, 99]), sampler_version=version)
        assert bootstrap.create_sampler().draw_row_counts(7).tolist() == expected

    def test_sampler_version_only_distinguishes_large_samples(self):
        assert Bootstrap(10, 0, [10]) == Bootstrap(10, 0, [10], sampler_version=2)
        assert Bootstrap(10, 0, [1000]) != Bootstrap(10, 0, [1000], sampler_version=2)

    @pytest.mark.parametrize(
        "model",
        [
            rf.RandomForestClassifier(),
            rf.RandomForestClassifier(bootstrap="stratified"),
            rf.BaggingClassifier(),
            *map(create_balanced_forest, SAMPLINGS),
        ],
    )
    def test_billion_draws_per_tree_are_feasible(self, model):
        X, y = make_imbalanced_data(200)
        model.set_params(n_estimators=200, max_samples=10**9).fit(X, y)
        assert TreeArrays.from_model(model._fitted.trees, 0).weight[0] == pytest.approx(10**9)


@pytest.mark.parametrize("sampling", SAMPLINGS)
class TestBalanced:
    def test_every_tree_has_equal_class_weights(self, sampling):
        X, y = make_imbalanced_data()
        class_weight = 30 if sampling == "under" else 900
        assert_allclose(
            get_root_class_weights(create_balanced_forest(sampling).fit(X, y)), class_weight
        )
        assert_allclose(
            get_root_class_weights(create_balanced_forest(sampling, max_samples=0.5).fit(X, y)),
            class_weight / 2,
        )
        weighted = create_balanced_forest(sampling, class_weight={0: 1, 1: 1, 2: 3}).fit(X, y)
        assert_allclose(
            get_root_class_weights(weighted), [[class_weight, class_weight, 3 * class_weight]] * 5
        )

    def test_zero_weight_rows_have_no_effect(self, sampling):
        X, y = make_imbalanced_data()
        weights = (np.arange(1000) % 2 == 0) & (y < 2)
        X_modified = np.where(weights[:, None], X, 99)
        model, modified_model = (
            create_balanced_forest(sampling).fit(table, y, weights) for table in (X, X_modified)
        )
        assert_array_equal(model.predict_proba(X), modified_model.predict_proba(X))
        assert not model.predict_proba(X)[:, 2].any()

    def test_balanced_accuracy_exceeds_unbalanced_forest(self, sampling):
        X, y = make_imbalanced_data(4000)
        unbalanced = rf.RandomForestClassifier(30, min_samples_leaf=10, random_state=0)
        score, baseline_score = (
            balanced_accuracy_score(y[2000:], model.fit(X[:2000], y[:2000]).predict(X[2000:]))
            for model in (create_balanced_forest(sampling, 30, min_samples_leaf=10), unbalanced)
        )
        assert score > baseline_score + 0.08

    def test_oob_score_has_no_leakage(self, sampling):
        X, _ = make_imbalanced_data(12_000)
        random_labels = np.random.default_rng(1).uniform(size=12_000) < 0.1
        model = create_balanced_forest(sampling, 32, oob_score=True).fit(X, random_labels)
        auc = roc_auc_score(random_labels, model.oob_decision_function_[:, 1])
        assert auc == pytest.approx(0.5, abs=0.03)

    @pytest.mark.parametrize("missing", ["learn", "impute", "skip"])
    def test_sparse_matches_dense(self, sampling, missing):
        X, y = make_imbalanced_data()
        X[:, 3] = np.arange(1000) % 5
        X[X < 0.2] = 0
        X[::9, 1] = np.nan
        model = create_balanced_forest(sampling, missing=missing, categorical_features=[3])
        expected = model.fit(X, y).predict_proba(X)
        assert_array_equal(model.fit(sparse.csc_array(X), y).predict_proba(X), expected)

    def test_dataframe_model_supports_save_and_permutation_importance(self, sampling, tmp_path):
        X, y = make_imbalanced_data()
        X = pd.DataFrame({"size": X[:, 0], "town": np.where(y == 2, "Ely", "Rye"), "void": np.nan})
        X.loc[::11, ["size", "town"]] = None
        create_balanced_forest(sampling, 10).fit(X, y, np.arange(1000) % 3).save(
            tmp_path / "model", training_state=True
        )
        importances = oob_permutation_importance(rf.load(tmp_path / "model"), X, y).importances_mean
        assert (importances > 0.03).tolist() == [True, True, False]

    def test_pickled_config_grows_identical_trees(self, sampling):
        X, y = make_imbalanced_data()
        model = create_balanced_forest(sampling).fit(X, y)
        config = model._create_config(model._read_training(X, y))
        config.get_dataset(model._read_training(X, y), 1)
        trees = pickle.loads(pickle.dumps(config)).fit_trees(
            model._read_training(X, y), range(2, 4), 1
        )
        assert trees.to_bytes(0) == model._fitted.trees.select_trees([2, 3]).to_bytes(0)

    def test_fit_accepts_single_row_class_and_equal_class_sizes(self, sampling):
        X = np.arange(20.0)[:, None]
        for y in (X[:, 0] == 19, X[:, 0] > 9):
            assert create_balanced_forest(sampling, 20).fit(X, y).predict([[0], [19]]).tolist() == [
                False,
                True,
            ]

    def test_invalid_parameters_and_data_raise(self, sampling):
        X, y = make_imbalanced_data()
        with pytest.raises(ValueError, match="needs bootstrap=True"):
            create_balanced_forest(sampling, bootstrap=False).fit(X, y)
        with pytest.raises(ValueError, match="single output"):
            create_balanced_forest(sampling).fit(X, np.c_[y, y])
        X[(y == 2).argmax(), 1] = np.inf
        with pytest.raises(ValueError, match="Column 1 of X contains infinity"):
            create_balanced_forest(sampling).fit(X, y)


class TestSmote:
    def synthesize_rows(self, X, y, **parameters):
        training = create_balanced_forest("smote", **parameters)._read_training(X, y)
        rows, links = smote.synthesize_rows(training, np.ones(len(y), bool), 0)
        return rows, np.repeat(links[:, :2], links[:, 2], axis=0)

    def test_synthetic_rows_interpolate_neighbors_of_same_class(self):
        X, y = make_imbalanced_data()
        X = X * [1, 1e-9, 1e9, 1] + [0, 0, 0, 1.7e9]
        rows, parents = self.synthesize_rows(X, y)
        assert np.bincount(y[parents[:, 0]]).tolist() == [0, 830, 870]
        start = X[parents[:, 0], :3]
        end = X[parents[:, 1], :3]
        fractions = (rows[:, :3] - start) / (end - start)
        assert_allclose(fractions, fractions[:, [0, 0, 0]], atol=1e-6)
        assert_allclose(np.quantile(fractions, [0, 0.5, 1]), [0, 0.5, 1], atol=0.05)
        for parent, neighbor in parents[::10]:
            class_rows = X[y == y[parent]]
            scale = np.ptp(class_rows, axis=0)
            max_distance = np.sort(np.linalg.norm((class_rows - X[parent]) / scale, axis=1))[12]
            assert y[neighbor] == y[parent]
            assert 0 < np.linalg.norm((X[neighbor] - X[parent]) / scale) <= max_distance + 1e-3

    def test_categories_and_missing_values_come_from_a_parent(self):
        X, y = make_imbalanced_data()
        X[:, 3] = np.arange(1000) % 23
        X[::4, 0] = np.nan
        rows, parents = self.synthesize_rows(X, y, categorical_features=[3])
        assert (rows[:, [3]] == X[parents, 3]).any(axis=1).all()
        is_missing = np.isnan(rows[:, 0])
        is_parent_missing = np.isnan(X[parents, 0])
        assert (is_parent_missing.all(axis=1) <= is_missing).all()
        assert (is_missing <= is_parent_missing.any(axis=1)).all()

    def test_neighbor_search_in_batches_covers_large_class(self, monkeypatch):
        monkeypatch.setattr(smote, "_MAX_BLOCK_SIZE", 16)
        X, y = make_imbalanced_data()
        _, parents = self.synthesize_rows(X, y)
        assert_array_equal(np.unique(parents[:, 0]), np.flatnonzero(y))
        assert_array_equal(*y[parents.T])


class TestAutoTreeCount:
    def make_data(self):
        X, _ = make_imbalanced_data(600)
        return X, X[:, 0] * X[:, 1] + X[:, 2]

    def test_fit_stops_near_converged_oob_score(self):
        X, y = self.make_data()
        parameters = {"max_features": 2, "oob_score": True, "random_state": 0}
        model = rf.RandomForestRegressor("auto", **parameters).fit(X, y)
        assert model.n_estimators == "auto"
        assert 100 < model.n_estimators_ == len(model.estimators_) < 600
        curve = oob_curve(rf.RandomForestRegressor(1200, **parameters).fit(X, y), X, y)
        assert model.oob_score_ == pytest.approx(curve[model.n_estimators_ - 1])
        # With 600 rows, the ratio of the two errors ranges from 0.95 to 1.10 between seeds.
        assert 1 - model.oob_score_ < 1.1 * (1 - curve[-1]) < 1 - curve[20]

    def test_tree_count_is_invariant_to_target_scale(self):
        X, y = self.make_data()
        model = rf.RandomForestRegressor("auto", max_depth=6, random_state=0)
        assert (
            len({model.fit(X, y * scale).n_estimators_ for scale in (1, 2.0**-600, 2.0**600)}) == 1
        )

    @pytest.mark.parametrize("y", [[0, 1] * 50, [1] * 100])
    def test_separable_data_gets_minimum_tree_count(self, y):
        model = rf.RandomForestClassifier("auto", random_state=0).fit([[0], [1]] * 50, y)
        assert model.n_estimators_ == auto_size.FIRST_BATCH_SIZE + auto_size.MIN_BATCH_SIZE

    def test_warm_start_preserves_existing_trees(self):
        X, y = self.make_data()
        model = rf.RandomForestRegressor(5, max_depth=4, warm_start=True, random_state=0).fit(X, y)
        keys = model.set_params(n_estimators="auto").fit(X, y)._fitted.trees.tree_keys
        assert (
            keys
            == rf.RandomForestRegressor(len(keys), random_state=0).fit(X, y)._fitted.trees.tree_keys
        )
        with pytest.raises(ValueError, match="need a warm start to use the data"):
            model.fit(X[1:], y[1:])

    def test_fit_warns_at_maximum_tree_count(self, monkeypatch):
        monkeypatch.setattr(auto_size, "MAX_TREE_COUNT", 50)
        with pytest.warns(ConvergenceWarning, match="stopped at 50 trees"):
            rf.RandomForestRegressor("auto", max_features=1, random_state=0).fit(*self.make_data())

    def test_fit_requires_oob_rows_of_every_class(self):
        X, y = make_imbalanced_data()
        with pytest.raises(ValueError, match="Set bootstrap=True"):
            rf.ExtraTreesClassifier("auto").fit(X, y)
        with pytest.raises(ValueError, match="every tree drew all of class 2"):
            rf.RandomForestClassifier("auto", class_weight={2: 1000}, random_state=0).fit(X, y)
        with pytest.raises(ValueError, match="every row or group"):
            rf.RandomForestClassifier("auto").fit(X, y, groups=np.zeros(1000))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "model", [*map(create_balanced_forest, SAMPLINGS), rf.RandomForestQuantileRegressor(5)]
)
def test_sklearn_estimator_checks_pass(model):
    # Sampling by weight equals repeating rows only in expectation.
    expected_failures = [
        f"check_sample_weight_equivalence_on_{storage}_data" for storage in ("dense", "sparse")
    ]
    check_estimator(model, expected_failed_checks=dict.fromkeys(expected_failures, "bootstrap"))
