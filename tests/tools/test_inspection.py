"""Out-of-bag curves, permutation importance, diversity and model descriptions."""

import html.parser
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.metrics import balanced_accuracy_score

import rustforest as rf
from rustforest import _core
from rustforest.inspection import describe, diversity, oob_curve, oob_permutation_importance

pytestmark = pytest.mark.filterwarnings("ignore:Some inputs do not have OOB scores")


def make_regression_data(row_count=400):
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(row_count, 4))
    return X, 3 * X[:, 0] + np.sin(6 * X[:, 1]) + 0.1 * rng.normal(size=row_count)


class TestOobCurve:
    @pytest.mark.parametrize("weighted", [False, True])
    @pytest.mark.parametrize(
        ("estimator_class", "transform_target", "parameters"),
        [
            (rf.RandomForestRegressor, lambda y: y + 1e6, {}),
            (rf.RandomForestRegressor, lambda y: np.c_[y, y**2, 0 * y], {"missing": "skip"}),
            (rf.RandomForestClassifier, lambda y: np.digitize(y, [1, 2]), {"max_depth": 3}),
            (rf.RandomForestClassifier, lambda y: y > 1, {"voting": "hard", "max_depth": 3}),
            (rf.RandomForestClassifier, lambda y: np.c_[y > 1, y > 2], {}),
            (rf.BalancedRandomForestClassifier, lambda y: y > 3, {"sampling": "smote"}),
            (rf.RandomForestClassifier, lambda y: y > 3, {"oob_score": balanced_accuracy_score}),
        ],
    )
    def test_each_entry_matches_oob_score_of_smaller_forest(
        self, estimator_class, transform_target, parameters, weighted
    ):
        X, y = make_regression_data()
        X[::7, 0] = np.nan
        y = transform_target(y)
        weights = np.arange(400) % 4 if weighted else None
        parameters = {"oob_score": True, "random_state": 0} | parameters
        expected = [
            estimator_class(tree_count, **parameters).fit(X, y, weights).oob_score_
            for tree_count in (1, 2, 5, 8)
        ]
        curve = oob_curve(estimator_class(8, **parameters).fit(X, y, weights), X, y)
        assert_allclose(curve[[0, 1, 4, 7]], expected, rtol=1e-9)

    def test_score_is_nan_until_every_class_has_oob_rows(self):
        X, _ = make_regression_data()
        y = np.r_[1, 2, 3, np.zeros(397, int)]
        model = rf.RandomForestClassifier(20, random_state=0).fit(X, y)
        is_oob = [~np.isin([0, 1, 2], rows) for rows in model.estimators_samples_]
        has_every_class = np.logical_or.accumulate(is_oob).all(axis=1)
        assert not has_every_class[0]
        assert_array_equal(np.isfinite(oob_curve(model, X, y)), has_every_class)


@pytest.mark.parametrize("oob_function", [oob_curve, oob_permutation_importance])
class TestOobFunctions:
    def test_non_training_data_raises(self, oob_function):
        X, y = make_regression_data()
        model = rf.RandomForestRegressor(10, random_state=0).fit(X, y)
        X_modified = X.copy()
        X_modified[1] = X[2]
        for other_data in [
            (X[1:], y[1:]),
            (X[::-1], y[::-1]),
            (X, y + 1),
            (X * 2, y),
            (X_modified, y),
        ]:
            with pytest.raises(ValueError, match="needs the training data"):
                oob_function(model, *other_data)

    def test_model_without_bootstrap_raises(self, oob_function):
        X, y = make_regression_data()
        with pytest.raises(ValueError, match="Set bootstrap=True"):
            oob_function(rf.ExtraTreesRegressor(2).fit(X, y), X, y)
        with pytest.raises(TypeError, match="needs a rustforest forest"):
            oob_function(rf.DecisionTreeRegressor().fit(X, y), X, y)

    def test_class_without_oob_rows_raises(self, oob_function):
        X, _ = make_regression_data(2000)
        y = X[:, 0] > 0.995
        model = rf.RandomForestClassifier(5, class_weight="balanced", random_state=0).fit(X, y)
        with pytest.raises(ValueError, match=r"all of class True.*BalancedRandomForest"):
            oob_function(model, X, y)

    def test_result_is_identical_for_any_thread_count(self, oob_function):
        X, y = make_regression_data(3000)
        model = rf.RandomForestRegressor(20, max_depth=6, random_state=0).fit(X, y)
        options = {} if oob_function is oob_curve else {"random_state": 0}
        expected, actual = (
            oob_function(model.set_params(n_jobs=n_jobs), X, y, **options) for n_jobs in (1, 3)
        )
        np.testing.assert_equal(expected, actual)


def compute_reference_importance(model, X, y, features, weights):
    """Return the mean over all permutations, by pairing every two out-of-bag rows."""
    loss_increases = []
    for tree, sample in zip(model.estimators_, model.estimators_samples_, strict=True):
        oob_rows = np.setdiff1d(np.flatnonzero(weights), sample)
        target_rows = np.repeat(oob_rows, len(oob_rows))
        source_rows = np.tile(oob_rows, len(oob_rows))
        X_permuted = X[target_rows]
        X_permuted[:, features] = X[source_rows][:, features]
        errors = [
            (tree.predict(table) - y[target_rows]) ** 2 for table in (X[target_rows], X_permuted)
        ]
        if hasattr(model, "classes_"):
            errors = [np.sign(error) for error in errors]
        increases = np.average(errors[1] - errors[0], axis=0, weights=weights[target_rows])
        loss_increases.append(increases)
    return np.mean(loss_increases)


class TestPermutationImportance:
    @pytest.mark.parametrize("is_classification", [False, True])
    @pytest.mark.parametrize("missing", [None, "learn", "skip"])
    def test_importance_matches_definition(self, is_classification, missing):
        X, y = make_regression_data(150)
        y = np.digitize(y, [1, 2]) if is_classification else y
        weights = np.arange(150) % 3
        parameters = {"max_features": 2, "random_state": 0}
        if missing:
            X[::5, 0] = np.nan
            X[:, 1] = np.floor(6 * X[:, 1])
            parameters |= {"missing": missing, "categorical_features": [1]}
        estimator_class = (
            rf.RandomForestClassifier if is_classification else rf.RandomForestRegressor
        )
        model = estimator_class(3, **parameters).fit(X, y, weights)
        groups = [[0], [1], [2, 3], [0, 1], [3]]
        result = oob_permutation_importance(
            model, X, y, feature_groups=groups, n_repeats=1000, random_state=0
        )
        expected = [compute_reference_importance(model, X, y, group, weights) for group in groups]
        error = np.abs(result.importances_mean - expected)
        assert (error <= 4 * result.importances_std / 1000**0.5 + 1e-12).all()
        assert result.importances.shape == (5, 1000)
        assert result.importances_mean[0] > 0.1

    @pytest.mark.parametrize("output_count", [1, 2])
    @pytest.mark.parametrize("is_classification", [False, True])
    def test_large_leaves_and_several_outputs_match_definition(
        self, is_classification, output_count
    ):
        X, y = make_regression_data(150)
        y = np.c_[y, 3 * X[:, 1]] if output_count == 2 else y
        y = np.digitize(y, [0.5, 1, 2]) if is_classification else y
        estimator_class = (
            rf.RandomForestClassifier if is_classification else rf.RandomForestRegressor
        )
        model = estimator_class(3, min_samples_leaf=6, random_state=0).fit(X, y)
        result = oob_permutation_importance(model, X, y, n_repeats=1000, random_state=0)
        expected = [
            compute_reference_importance(model, X, y, [feature], np.ones(150))
            for feature in range(X.shape[1])
        ]
        error = np.abs(result.importances_mean - expected)
        assert (error <= 4 * result.importances_std / 1000**0.5 + 1e-12).all()

    def test_shuffling_in_batches_is_unbiased(self):
        X, y = make_regression_data(1100)
        model = rf.RandomForestRegressor(2, max_depth=5, random_state=0).fit(X, y)
        result = oob_permutation_importance(model, X, y, n_repeats=200, random_state=0)
        expected = [
            compute_reference_importance(model, X, y, [feature], np.ones(1100))
            for feature in (0, 1)
        ]
        assert_allclose(result.importances_mean[:2], expected, rtol=0.01)

    def test_sparse_matches_dense(self):
        X, y = make_regression_data()
        X[X < 0.4] = 0
        model = rf.RandomForestRegressor(10, random_state=0).fit(sparse.csc_array(X), y)
        expected, actual = (
            oob_permutation_importance(model, table, y, random_state=0).importances
            for table in (X, sparse.csr_array(X))
        )
        assert_array_equal(expected, actual)

    def test_importance_has_no_cardinality_bias(self):
        rng = np.random.default_rng(0)
        X = pd.DataFrame({"flag": rng.choice(["on", "off"], 2000), "noise": rng.normal(size=2000)})
        y = (X.flag == "on") ^ (rng.uniform(size=2000) < 0.25)
        model = rf.RandomForestClassifier(30, random_state=0).fit(X, y)
        result = oob_permutation_importance(model, X, y, random_state=0)
        assert model.feature_importances_.argmax() == 1
        assert result.importances_mean[0] > 4 * abs(result.importances_mean[1])
        assert result.feature_names == ["flag", "noise"]

    def test_balanced_forest_uses_balanced_accuracy(self):
        X, _ = make_regression_data(3000)
        y = X[:, 0] > 0.98
        model = rf.BalancedRandomForestClassifier(20, max_features=None, random_state=0).fit(X, y)
        importances = oob_permutation_importance(model, X, y, random_state=0).importances_mean
        assert importances[0] == pytest.approx(0.5, abs=0.05)

    def test_feature_groups_are_named_and_validated(self):
        X, y = make_regression_data()
        X = pd.DataFrame(X, columns=list("abcd"))
        model = rf.RandomForestRegressor(3).fit(X, y)

        def get_group_names(groups):
            return oob_permutation_importance(model, X, y, feature_groups=groups).feature_names

        assert get_group_names({"signal": ["a", "b"], "noise": "c"}) == ["signal", "noise"]
        assert get_group_names([["a", 1], 3]) == ["a + b", "d"]
        for groups in ([["e"]], [[4]], [[-1]], [[True]], [[]], []):
            with pytest.raises(ValueError, match="feature_groups"):
                get_group_names(groups)
        with pytest.raises(ValueError, match="n_repeats"):
            oob_permutation_importance(model, X, y, n_repeats=0)


class TestDiversity:
    @pytest.mark.parametrize("correlation", [0.1, 0.7])
    def test_diversity_recovers_known_correlation(self, correlation):
        # Each tree interpolates the sum of a shared error and an independent error.
        rng = np.random.default_rng(0)
        X = np.arange(4000.0)[:, None]
        shared_error = 2 * correlation**0.5 * rng.normal(size=4000)
        errors = shared_error + 2 * (1 - correlation) ** 0.5 * rng.normal(size=(10, 4000))
        model = rf.RandomForestRegressor(1).fit(X, shared_error)
        trees = [rf.DecisionTreeRegressor().fit(X, error)._fitted.trees for error in errors]
        model._fitted = replace(model._fitted, trees=_core.Model.concatenate(trees))
        result = diversity(model, X, np.zeros(4000))
        assert result.variance == pytest.approx(4, rel=0.05)
        assert result.correlation == pytest.approx(correlation, abs=0.02)
        assert result.forest_variance == pytest.approx(model.predict(X).var(), rel=1e-3)

    def test_classifier_residuals_use_probabilities(self):
        X, y = make_regression_data()
        y = np.where(y > 1.5, "high", "low")
        model = rf.RandomForestClassifier(6, random_state=0).fit(X[:200], y[:200])
        residuals = [
            tree.predict_proba(X[200:])[:, 1] - (y[200:] == "low") for tree in model.estimators_
        ]
        result = diversity(model, X[200:], y[200:])
        assert result.variance == pytest.approx(np.var(residuals, axis=1).mean())
        correlations = np.corrcoef(residuals)[np.triu_indices(6, 1)]
        assert result.correlation == pytest.approx(correlations.mean())
        with pytest.raises(ValueError, match="none of the forest's classes"):
            diversity(model, X, y == "low")

    def test_correlation_is_nan_for_zero_residuals(self):
        X = [[0], [1]] * 20
        y = [0, 1] * 20
        result = diversity(rf.RandomForestClassifier(3, random_state=0).fit(X, y), X, y)
        np.testing.assert_equal(list(result.values()), [0, np.nan, 0])


class TestDescribe:
    def test_summary_lists_task_trees_and_columns(self):
        X, y = make_regression_data()
        X = pd.DataFrame({"size": X[:, 0], "town": np.where(X[:, 2] > 0.5, "Ely", "Rye")})
        model = rf.RandomForestRegressor(30, max_depth=2, oob_score=True).fit(X, y)
        summary = describe(model)
        assert summary.facts == {
            "predicts": "a number",
            "parameters": "max_depth=2, n_estimators=30, oob_score=True",
            "training rows": "400",
            "trees": "30",
            "leaves": "4",
            "depth": "2",
            "out-of-bag R²": f"{model.oob_score_:.4f}",
            "columns": "2, of which 1 categorical",
        }
        assert [row[:2] for row in summary.columns] == [
            ("size", "numbers"),
            ("town", "2 categories: Ely, Rye"),
        ]
        assert all(fact in str(summary) for fact in summary.facts.values())

    def test_summary_escapes_names_and_categories(self):
        X = pd.DataFrame({"<i>name": ["<b>", "two\nlines"]})
        summary = describe(rf.DecisionTreeClassifier().fit(X, ["<script>", "&amp;"]))
        tags = set()
        texts = []
        parser = html.parser.HTMLParser()
        parser.handle_starttag = lambda tag, _: tags.add(tag)
        parser.handle_data = texts.append
        parser.feed(summary._repr_html_())
        assert tags == {"div", "strong", "table", "tr", "th", "td", "meter"}
        assert {"<i>name", "2 classes: &amp;, <script>"} <= set(texts)
        assert r"two\nlines" in str(summary)
