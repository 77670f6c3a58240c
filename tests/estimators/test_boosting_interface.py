"""Subsampling, threads, callbacks, logging and tree access of histogram gradient boosting."""

import re

import numpy as np
import optuna
import pandas as pd
import pytest
import sklearn
import sklearn.callback
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.metrics import log_loss

import rustforest as rf
from rustforest import HistGradientBoostingClassifier as Classifier
from rustforest import HistGradientBoostingRegressor as Regressor
from rustforest import _base, export, inspection, plot
from rustforest._boosting import raw_predictions

pyplot.switch_backend("agg")
RNG = np.random.default_rng(0)
X = RNG.normal(size=(1500, 4))
Y = 2 * X[:, 0] + X[:, 1] + RNG.normal(size=len(X))
LABELS = np.digitize(Y, [-1, 1])
VALIDATION = {"X_val": X[1000:], "y_val": Y[1000:]}

requires_callback_classes = pytest.mark.skipif(
    not hasattr(sklearn.callback, "AutoPropagatedCallbackMixin"), reason="needs scikit-learn 1.10"
)


class TestSubsample:
    def test_each_tree_is_fitted_to_a_fraction_of_the_rows(self):
        model = Regressor(subsample=0.3, max_iter=3, random_state=0).fit(X, Y)
        assert [model.get_tree(index).tree_.n_node_samples[0] for index in range(3)] == [450] * 3
        other_seed = clone(model).set_params(random_state=1).fit(X, Y)
        assert not np.array_equal(model.predict(X), other_seed.predict(X))

    def test_warm_start_gives_the_same_model(self):
        expected = Regressor(subsample=0.5, max_iter=6, random_state=0).fit(X, Y)
        model = clone(expected).set_params(max_iter=2, warm_start=True).fit(X, Y)
        model.set_params(max_iter=6).fit(X, Y)
        assert_allclose(model.predict(X), expected.predict(X), atol=1e-12)

    @pytest.mark.parametrize("loss", ["squared_error", "huber", "absolute_error", "poisson"])
    def test_tiny_fraction_draws_one_row(self, loss):
        model = Regressor(loss, subsample=1e-9, max_iter=3).fit(X, np.exp(Y), np.exp(X[:, 3]))
        assert np.isfinite(model.predict(X)).all()

    @pytest.mark.parametrize("subsample", [0, 1.5, np.nan])
    def test_invalid_fraction_raises(self, subsample):
        with pytest.raises(ValueError, match="'subsample' parameter"):
            Regressor(subsample=subsample).fit(X, Y)


def test_n_jobs_limits_every_call(monkeypatch):
    requested = []
    for module in (_base, raw_predictions):
        monkeypatch.setattr(
            module, "resolve_thread_count", lambda n_jobs, work: requested.append(n_jobs) or 1
        )
    model = Regressor(n_jobs=3, max_iter=2, early_stopping=True, scoring="r2").fit(X, Y)
    list(model.staged_predict(X))
    model.predict(X)
    assert set(requested) == {3}


def sum_gains(estimator, X, gradients, hessians):
    """Return each feature's second-order gain in the tree `estimator`."""
    tree = estimator.tree_
    paths = estimator.decision_path(X).T
    scores = (paths @ gradients) ** 2 / (paths @ hessians)
    gains = scores[tree.children_left] + scores[tree.children_right] - scores
    is_split = tree.children_left >= 0
    return np.bincount(tree.feature[is_split], gains[is_split], minlength=X.shape[1])


def test_regressor_importances_equal_the_total_gain():
    model = Regressor(max_iter=20).fit(X, Y)
    gains = np.zeros(X.shape[1])
    residuals = [Y - Y.mean(), *(Y - stage for stage in model.staged_predict(X))]
    for iteration in range(20):
        gains += sum_gains(model.get_tree(iteration), X, residuals[iteration], np.ones(len(X)))
    assert_allclose(model.feature_importances_, gains / gains.sum(), rtol=1e-6)
    assert not hasattr(Regressor(), "feature_importances_")


def test_classifier_importances_equal_the_total_gain_of_the_kept_trees(tmp_path):
    y = Y > 0
    model = Classifier(learning_rate=0.3, max_leaf_nodes=6, max_iter=3, warm_start=True)
    model.fit(X[:1000], y[:1000])
    model.set_params(max_iter=100).fit(X[:1000], y[:1000], X_val=X[1000:], y_val=y[1000:])
    assert 3 < model.best_iteration_ < model.n_iter_
    stages = [y[:1000].mean(), *(stage[:, 1] for stage in model.staged_predict_proba(X[:1000]))]
    gains = np.zeros(X.shape[1])
    for iteration, stage in enumerate(stages[:-1]):
        hessians = stage * (1 - stage) * np.ones(1000)
        gains += sum_gains(model.get_tree(iteration), X[:1000], stage - y[:1000], hessians)
    assert_allclose(model.feature_importances_, gains / gains.sum(), atol=1e-3)
    model.save(tmp_path / "model.rf")
    loaded = rf.load(tmp_path / "model.rf")
    assert_array_equal(loaded.feature_importances_, model.feature_importances_)


class TestSingleTrees:
    def test_leaves_and_trees_reproduce_the_raw_predictions(self):
        model = Classifier(early_stopping=True, learning_rate=0.5, random_state=0).fit(X, LABELS)
        leaves = model.apply(X)
        assert model.best_iteration_ < model.n_iter_
        assert leaves.shape == (len(X), model.best_iteration_, 3)
        raw = model.decision_function(X)
        for iteration, output in np.ndindex(leaves.shape[1:]):
            values = model.get_tree(iteration, output).tree_.value[:, 0, 0]
            raw[:, output] -= values[leaves[:, iteration, output]]
        assert_allclose(np.ptp(raw, axis=0), 0, atol=1e-12)

    def test_apply_accepts_infinity(self):
        model = Regressor(max_iter=3).fit(X, Y)
        assert_array_equal(model.apply([[np.inf] * 4]), model.apply([[1e9] * 4]))
        assert model.apply(X).shape == (len(X), 3)

    def test_text_and_plots_show_names_categories_and_missing_values(self):
        table = pd.DataFrame(
            {"plan": ["free", "pro"] * 60, "age": [20, 20, 50, 50, None, None] * 20}
        )
        y = 40 * (table["plan"] == "pro") + 30 * (table["age"] == 50)
        model = Regressor(max_iter=2).fit(table, y)
        tree = model.get_tree(-2)
        text = export.to_text(tree)
        assert "age <= 35 or missing" in text
        assert "-3 (40 rows)" in text
        for output in (text, rf.export_text(tree), rf.export_graphviz(tree)):
            assert re.search(r"in \{(free|pro)\}", output)
        assert len(rf.plot_tree(tree)) >= 7
        assert "value = 0\n" in plot.tree(tree).texts[0].get_text()
        pyplot.close("all")
        assert_allclose(tree.predict(table), (y - y.mean()) / 10)

    def test_invalid_arguments_raise(self):
        model = Regressor(max_iter=2).fit(X, Y)
        with pytest.raises(ValueError, match="iteration == 2"):
            model.get_tree(2)
        with pytest.raises(ValueError, match="output == 1"):
            model.get_tree(0, 1)
        for function in (export.to_text, rf.export_text, rf.export_graphviz, rf.plot_tree):
            with pytest.raises(TypeError, match=r"model\.get_tree\(0\)"):
                function(model)


class TestReportedLosses:
    def test_verbose_2_prints_both_losses_of_each_round(self, capsys):
        model = Regressor(max_iter=4, verbose=2).fit(X[:1000], Y[:1000], **VALIDATION)
        pattern = r"\[(\d)/4\] training loss: (\S+), validation loss: (\S+)"
        printed = np.array(re.findall(pattern, capsys.readouterr().out), float)
        expected = [range(1, 5), -model.train_score_[1:], -model.validation_score_[1:]]
        assert_allclose(printed.T, expected, rtol=1e-5)

    def test_verbose_1_shows_the_loss_without_early_stopping(self, capsys):
        model = Classifier(max_iter=4, verbose=1).fit(X, LABELS)
        expected = log_loss(LABELS, model.predict_proba(X))
        assert f"training loss: {expected:.6g}" in capsys.readouterr().err
        assert len(model.train_score_) == 0

    def test_describe_and_learning_curve_show_the_validation_loss(self):
        model = Regressor().fit(X[:1000], Y[:1000], **VALIDATION)
        loss = np.mean((model.predict(X[1000:]) - Y[1000:]) ** 2) / 2
        facts = inspection.describe(model).facts
        assert facts["validation loss (half squared error)"] == f"{loss:.4g}"
        assert facts["best iteration"] == f"{model.best_iteration_} of {model.n_iter_}"
        training, validation, marker = plot.learning_curve(model).lines
        pyplot.close("all")
        assert_array_equal(training.get_ydata(), -model.train_score_)
        assert validation.get_ydata()[marker.get_xdata()[0]] == pytest.approx(loss)

    def test_describe_after_a_warm_start_that_adds_validation_data(self):
        model = Regressor(max_iter=3, warm_start=True).fit(X[:1000], Y[:1000])
        model.set_params(max_iter=6, scoring="r2").fit(X[:1000], Y[:1000], **VALIDATION)
        expected = model.score(X[1000:], Y[1000:])
        assert inspection.describe(model).facts["validation r2"] == f"{expected:.4g}"

    def test_learning_curve_without_scores_raises(self):
        with pytest.raises(ValueError, match="early_stopping=True"):
            plot.learning_curve(Regressor(max_iter=1).fit(X, Y))
        with pytest.raises(TypeError, match="got RandomForestRegressor"):
            plot.learning_curve(rf.RandomForestRegressor())


class RecordingCallback(sklearn.callback.FitCallback):
    """Passes each partial model to `handle_round`, whose result stops the fit."""

    def __init__(self, handle_round):
        self.handle_round = handle_round
        self.events = []

    def setup(self, estimator, context):
        self.events.append("setup")

    def teardown(self, estimator, context):
        self.events.append("teardown")

    def on_fit_task_begin(self, estimator, context):
        self.events.append(f"begin {context.task_name}")

    def on_fit_task_end(self, estimator, context, *, fitted_estimator=None):
        self.events.append(f"end {context.task_name}")
        return context.task_name == "iteration" and self.handle_round(fitted_estimator)


class TestCallbacks:
    def test_callback_gets_each_partial_model_and_stops_the_fit(self):
        models = []
        callback = RecordingCallback(lambda model: models.append(model) or len(models) == 3)
        X_infinite = np.where(X > 3, np.inf, X)
        model = Regressor().set_callbacks(callback).fit(X_infinite, Y)
        rounds = ["begin iteration", "end iteration"] * 3
        assert callback.events == ["setup", "begin fit", *rounds, "end fit", "teardown"]
        assert model.n_iter_ == 3
        expected = Regressor(max_iter=3).fit(X_infinite, Y).staged_predict(X)
        assert_allclose([partial.predict(X) for partial in models], list(expected))

    def test_optuna_prunes_a_trial(self):
        def compute_objective(trial):
            def report_round(model):
                trial.report(model.validation_score_[-1], model.n_iter_)
                if trial.should_prune():
                    raise optuna.TrialPruned

            model = Regressor(learning_rate=trial.suggest_float("rate", 0, 1), max_iter=20)
            model.set_callbacks(RecordingCallback(report_round))
            return model.fit(X[:1000], Y[:1000], **VALIDATION).validation_score_.max()

        pruner = optuna.pruners.MedianPruner(n_startup_trials=1, n_warmup_steps=4)
        study = optuna.create_study(direction="maximize", pruner=pruner)
        for rate in (0.1, 0.001):
            study.enqueue_trial({"rate": rate})
        study.optimize(compute_objective, n_trials=2)
        outcomes = [(trial.state.name, trial.last_step) for trial in study.trials]
        assert outcomes == [("COMPLETE", 20), ("PRUNED", 4)]

    @requires_callback_classes
    def test_scoring_monitor_receives_routed_validation_data(self):
        with sklearn.config_context(enable_metadata_routing=True):
            monitor = sklearn.callback.ScoringMonitor(scoring_val="r2")
            model = Regressor(max_iter=3).set_callbacks(monitor)
            model.fit(X[:1000], Y[:1000], **VALIDATION)
        scores = [row["r2"] for row in monitor.get_logs().val_scores]
        assert len(scores) == 4
        assert max(scores) == model.score(X[1000:], Y[1000:])

    @requires_callback_classes
    def test_sample_weight_reaches_only_callbacks_that_accept_it(self):
        weights = np.exp(X[:, 0])
        monitor = sklearn.callback.ScoringMonitor(scoring_train="r2")
        model = Regressor(max_iter=2).set_callbacks(monitor, RecordingCallback(lambda _: False))
        expected = model.fit(X, Y, weights).score(X, Y, weights)
        assert max(row["r2"] for row in monitor.get_logs().train_scores) == expected
