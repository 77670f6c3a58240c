"""AutoEnsemble: accuracy, calibration, folds, determinism and the tools that read it."""

import io
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit
from sklearn.base import is_classifier
from sklearn.datasets import make_blobs, make_friedman1
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.utils.estimator_checks import parametrize_with_checks

import rustforest as rf
from rustforest import _core, export, inspection
from rustforest._auto import portfolio
from rustforest._auto.folds import NO_FOLD, assign_folds
from rustforest._auto.problem_size import ProblemSize

X_ALL, Y_ALL = make_friedman1(2400, n_features=6, noise=1.0, random_state=0)
X, X_TEST = X_ALL[:400], X_ALL[400:]
TARGETS = {
    "regression": Y_ALL,
    "binary": Y_ALL > 15,
    "multiclass": np.digitize(Y_ALL, [12, 17]),
}


def create_model(task, **parameters):
    model_class = rf.AutoEnsembleRegressor if task == "regression" else rf.AutoEnsembleClassifier
    return model_class(**{"random_state": 0, "n_jobs": 1} | parameters)


def predict_scores(model, rows):
    return model.predict_proba(rows) if is_classifier(model) else model.predict(rows)


def compute_loss(model, rows, y):
    metric = log_loss if is_classifier(model) else root_mean_squared_error
    return metric(y, predict_scores(model, rows))


def get_forest_weight(model):
    leaderboard = model.leaderboard_
    return leaderboard["weight"][leaderboard["member"].index("extra trees")]


def save_to_bytes(model):
    stream = io.BytesIO()
    model.save(stream)
    return stream.getvalue()


@pytest.fixture(scope="module", params=TARGETS)
def task(request):
    return request.param


@pytest.fixture(scope="module")
def model(task):
    return create_model(task).fit(X, TARGETS[task][:400])


@pytest.fixture
def few_rounds(monkeypatch):
    """Shortens the fits of tests that do not measure accuracy."""
    monkeypatch.setattr(portfolio, "_MAX_ROUND_COUNT", 40)


@parametrize_with_checks(
    [rf.AutoEnsembleClassifier(n_jobs=1), rf.AutoEnsembleRegressor(n_jobs=1)],
    expected_failed_checks=lambda _: {
        f"check_sample_weight_equivalence_on_{kind}_data": "repeated rows change the folds"
        for kind in ("dense", "sparse")
    },
)
@pytest.mark.usefixtures("few_rounds")
def test_check_estimator(estimator, check):
    check(estimator)


def test_blend_beats_boosting_and_a_forest_at_their_defaults(model, task):
    y = TARGETS[task]
    suffix = "Classifier" if is_classifier(model) else "Regressor"
    actual = compute_loss(model, X_TEST, y[400:])
    for family in "HistGradientBoosting", "RandomForest":
        reference = getattr(rf, family + suffix)(random_state=0).fit(X, y[:400])
        assert actual < 0.97 * compute_loss(reference, X_TEST, y[400:])
    assert model.validation_loss_ == pytest.approx(actual, rel=0.25)


def test_leaderboard_is_sorted_and_the_blend_rivals_its_best_member(model):
    leaderboard = pd.DataFrame(model.leaderboard_)
    assert list(leaderboard) == ["member", "validation_loss", "weight", "fit_time"]
    assert leaderboard["validation_loss"].is_monotonic_increasing
    assert (leaderboard["weight"] >= 0).all()
    assert (leaderboard["fit_time"] > 0).all()
    # The prior on the weights can cost a little validation loss on few rows.
    assert model.validation_loss_ < 1.03 * leaderboard["validation_loss"][0]
    assert model.feature_importances_.sum() == pytest.approx(1)
    assert model.feature_importances_.argmin() == 5


def test_probabilities_of_a_rare_class_are_calibrated():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(24_000, 3))
    expected = expit(2 * rows[:, 0] + rows[:, 1] - 3.5)
    model = create_model("binary").fit(rows[:4000], rng.random(4000) < expected[:4000])
    actual = model.predict_proba(rows[4000:])[:, 1]
    bins = np.digitize(actual, [0.02, 0.1, 0.3, 0.6])
    means = pd.DataFrame({"actual": actual, "expected": expected[4000:]}).groupby(bins).mean()
    assert_allclose(means["actual"], means["expected"], rtol=0.15, atol=0.004)


@pytest.mark.parametrize("row_count", [50, 600])
def test_noise_and_an_identifier_give_nearly_the_class_frequencies(row_count):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(2 * row_count, 4))).add_prefix("x")
    table["customer"] = [f"secret{row}" for row in range(2 * row_count)]
    y = np.arange(row_count) % 2
    model = create_model("binary").fit(table[:row_count], y)
    assert model.validation_loss_ > 0.9 * np.log(2)
    assert np.abs(model.predict_proba(table[row_count:]) - 0.5).mean() < 0.12
    assert b"secret" not in save_to_bytes(model)


@pytest.mark.usefixtures("few_rounds")
def test_identifier_column_does_not_change_the_boosted_members():
    table = pd.DataFrame(X).add_prefix("x")
    y = TARGETS["binary"][:400]
    model = create_model("binary", additive=True)
    expected = model.fit(table, y).leaderboard_["validation_loss"]
    model.fit(table.assign(id=[f"secret{row}" for row in range(400)]), y)
    assert model.leaderboard_["validation_loss"] == expected
    assert b"secret" not in save_to_bytes(model)


def test_groups_prevent_an_optimistic_blend():
    rng = np.random.default_rng(0)
    groups = np.arange(400) // 5
    rows = rng.normal(size=(80, 4))[groups]
    y = rng.normal(size=80)[groups]
    assert create_model("regression").fit(rows, y).validation_loss_ < 0.3 * y.std()
    assert create_model("regression").fit(rows, y, groups=groups).validation_loss_ > 0.9 * y.std()


@pytest.mark.parametrize("has_groups", [False, True])
@pytest.mark.parametrize("seed", range(5))
def test_every_fold_trains_on_every_class_and_splits_no_group(seed, has_groups):
    rng = np.random.default_rng(seed)
    y = rng.geometric(0.4, 120)
    weights = rng.integers(4, size=120).astype(float)
    groups = rng.integers(30, size=120) if has_groups else None
    training = create_model("binary")._read_training(X[:120], y, weights, groups)
    folds = assign_folds(training, 5, 5, seed)
    is_used = weights > 0
    assert (folds[~is_used] == NO_FOLD).all()
    for fold in range(5):
        is_training = is_used & (folds != fold)
        assert (folds == fold).any()
        assert set(y[is_training]) == set(y[is_used])
        assert groups is None or not set(groups[is_training]) & set(groups[folds == fold])


def test_single_fold_does_not_hold_out_a_dominant_group():
    groups = np.maximum(np.arange(400) - 300, 0) // 5
    training = create_model("regression")._read_training(X, Y_ALL[:400], None, groups)
    assert (assign_folds(training, 5, 1, seed=0) == 0).sum() == 20


def test_class_of_one_row_and_class_of_zero_weight_are_improbable():
    y = TARGETS["multiclass"][:400].copy()
    y[:2] = 3, 4
    model = create_model("multiclass").fit(X, y, sample_weight=y != 4)
    means = model.predict_proba(X_TEST).mean(axis=0)
    assert 1e-5 < means[3] < 0.01
    assert means[4] < 1e-5
    assert model.score(X_TEST, TARGETS["multiclass"][400:]) > 0.7


def test_hundreds_of_classes_are_left_to_the_forest():
    rows, y = make_blobs(2000, n_features=6, centers=200, random_state=0)
    model = create_model("multiclass").fit(rows[:1500], y[:1500])
    assert model.leaderboard_["member"] == ["extra trees"]
    probabilities = model.predict_proba(rows[1500:])
    assert (probabilities.argmax(axis=1) == y[1500:]).mean() > 0.9
    assert probabilities.max(axis=1).mean() > 0.9


def test_constant_targets_are_predicted():
    assert_allclose(create_model("regression").fit(X[:50], [2.5] * 50).predict(X_TEST), 2.5)
    assert_array_equal(create_model("binary").fit(X[:50], ["a"] * 50).predict_proba(X_TEST), 1)


@pytest.mark.parametrize(
    ("task", "y", "groups", "message"),
    [
        ("regression", [1, 2, 3], [0, 0, 0], "at least 2 groups"),
        ("binary", [1, 2, 3], None, "a class with at least 2 rows"),
    ],
)
def test_data_without_a_valid_fold_raises(task, y, groups, message):
    with pytest.raises(ValueError, match=message):
        create_model(task).fit(X[:3], y, groups=groups)


def test_weights_determine_the_prediction_of_conflicting_rows():
    rows = np.repeat([[0.0], [1.0]], 100, axis=0)
    y = np.tile([0.0, 10.0], 100) + 10 * rows[:, 0]
    model = create_model("regression").fit(rows, y, sample_weight=np.tile([3.0, 1.0], 100))
    assert_allclose(model.predict([[0], [1]]), [2.5, 12.5], atol=0.3)


@pytest.mark.usefixtures("few_rounds")
def test_rows_of_zero_weight_and_the_unit_of_weights_have_no_effect(task):
    weights = np.arange(400) % 3
    y = TARGETS[task][:400]
    is_used = weights > 0
    expected = create_model(task).fit(X[is_used], y[is_used], weights[is_used])
    actual = create_model(task).fit(X, y, weights * 2.0**600)
    assert_array_equal(predict_scores(actual, X_TEST), predict_scores(expected, X_TEST))


@pytest.mark.usefixtures("few_rounds")
@pytest.mark.parametrize(("unit", "offset"), [(2.0**-600, 0.0), (2.0**600, 0.0), (1.0, 1e6)])
def test_unit_and_offset_of_the_target_have_no_effect(unit, offset):
    expected = create_model("regression").fit(X, Y_ALL[:400]).predict(X_TEST)
    actual = create_model("regression").fit(X, unit * Y_ALL[:400] + offset).predict(X_TEST)
    assert np.median(np.abs((actual - offset) / unit - expected)) < 1e-4


@pytest.mark.usefixtures("few_rounds")
def test_model_is_identical_for_any_thread_count_simd_level_and_storage(task, monkeypatch):
    rows = np.where(X < 0.4, 0, X)
    # Some folds lack this feature's only zero.
    rows[:, 4] = np.arange(400)
    y = TARGETS[task][:400]
    expected = predict_scores(create_model(task).fit(rows, y), X_TEST)
    models = [create_model(task, n_jobs=n_jobs).fit(rows, y) for n_jobs in (2, 8)]
    models.append(create_model(task).fit(sparse.csr_array(rows), y))
    for simd_level in _core.list_simd_levels():
        monkeypatch.setenv("RUSTFOREST_KERNEL", simd_level)
        models.append(create_model(task).fit(rows, y))
    for model in models:
        assert_array_equal(predict_scores(model, X_TEST), expected)


def test_one_row_matches_the_batch(model):
    actual = np.concatenate([predict_scores(model, row[None]) for row in X_TEST[:40]])
    assert_array_equal(actual, predict_scores(model, X_TEST)[:40])


def test_saved_and_pickled_models_predict_the_same(model):
    for copy in rf.load(io.BytesIO(save_to_bytes(model))), pickle.loads(pickle.dumps(model)):
        assert_array_equal(predict_scores(copy, X_TEST), predict_scores(model, X_TEST))
        assert copy.leaderboard_ == model.leaderboard_


def test_shap_values_of_an_additive_classifier_sum_to_the_logits():
    model = create_model("multiclass", additive=True).fit(X, TARGETS["multiclass"][:400])
    result = inspection.shap_values(model, X_TEST[:5])
    expected = model.decision_function(X_TEST[:5])
    assert_allclose(result.values.sum(axis=1) + result.base_values, expected, atol=1e-9)


@pytest.mark.usefixtures("few_rounds")
def test_shap_values_of_a_regressor_include_its_forest():
    # Extra trees interpolate a smooth function of few rows better than boosting does.
    model = create_model("regression").fit(X[:60], X[:60].sum(axis=1) ** 2)
    assert get_forest_weight(model) > 0
    result = inspection.shap_values(model, X_TEST[:5])
    assert_allclose(result.values.sum(axis=1) + result.base_values, model.predict(X_TEST[:5]))


@pytest.mark.usefixtures("few_rounds")
def test_classifier_with_a_forest_has_no_shap_values_or_export():
    model = create_model("multiclass").fit(X, TARGETS["multiclass"][:400])
    assert get_forest_weight(model) > 0
    for call in lambda: inspection.shap_values(model, X), lambda: export.to_onnx(model):
        with pytest.raises(ValueError, match=r"logarithm of a forest's.*additive=True"):
            call()


def test_describe_lists_the_members(model):
    text = repr(inspection.describe(model))
    assert f"{model.validation_loss_:.5g}" in text
    assert all(name in text for name in model.leaderboard_["member"])


@pytest.mark.usefixtures("few_rounds")
def test_verbose_shows_a_progress_bar(capsys):
    create_model("binary", verbose=1).fit(X, TARGETS["binary"][:400])
    assert "100%" in capsys.readouterr().err


def test_interrupted_fit_keeps_the_earlier_model(monkeypatch):
    model = create_model("regression").fit(X[:50], Y_ALL[:50])
    expected = model.predict(X_TEST)

    def fit_with_interruption(*arguments, **options):
        def raise_interrupt(_completed_count):
            raise KeyboardInterrupt

        return fit_auto_ensemble(*arguments, **options | {"progress": raise_interrupt})

    fit_auto_ensemble = _core.fit_auto_ensemble
    monkeypatch.setattr(_core, "fit_auto_ensemble", fit_with_interruption)
    with pytest.raises(KeyboardInterrupt):
        model.fit(np.tile(X_ALL, (20, 1)), np.tile(Y_ALL, 20))
    assert_array_equal(model.predict(X_TEST), expected)


@pytest.mark.parametrize("class_count", [0, 2, 10, 500])
def test_folds_bound_the_work_and_the_held_out_predictions(class_count):
    for row_count in 50, 5000, 10**5, 10**7:
        size = ProblemSize(row_count, class_count)
        assert 1 <= size.fold_count <= size.partition_count
        assert size.fold_count == 1 or size.fold_count * row_count <= 125_000
        validation_count = size.fold_count * row_count // size.partition_count
        assert min(row_count, 1900) <= validation_count <= 10**7 // size.output_count
