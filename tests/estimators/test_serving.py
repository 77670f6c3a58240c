"""Small batches, threads, forked processes and interruption."""

import multiprocessing
import os
import signal
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from threadpoolctl import threadpool_limits

import rustforest as rf
from rustforest import _base, _threads
from rustforest._ensemble.bootstrap import Bootstrap
from rustforest.inspection import proximity, shap_interaction_values, shap_values

from support import edge_case_data

RNG = np.random.default_rng(0)
X = np.where(RNG.random((1500, 6)) < 0.05, np.nan, RNG.normal(size=(1500, 6)))
Y = np.nansum(X, axis=1)
needs_posix = pytest.mark.skipif(os.name != "posix", reason="needs fork and timers")


@pytest.fixture(scope="module")
def forest():
    return rf.RandomForestRegressor(37, random_state=0, n_jobs=2).fit(X, Y)


@pytest.mark.parametrize(
    "parameters", [{}, {"voting": "hard"}, {"missing": "skip"}, {"min_samples_leaf": 7}], ids=str
)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_small_batch_is_bit_identical_to_large_batch(parameters, dtype):
    model = rf.RandomForestClassifier(37, random_state=0, **parameters).fit(
        X, np.digitize(Y, [0, 2])
    )
    rows = RNG.permuted(X, axis=0).astype(dtype)
    expected = model.predict_proba(rows)
    for batch_size in 1, 2, 3, 7, 8, 15, 16, 17, 33, 100, 257:
        row_slice = slice(batch_size, 2 * batch_size)
        assert_array_equal(model.predict_proba(rows[row_slice]), expected[row_slice])
        assert_array_equal(
            model.predict_proba(np.asfortranarray(rows[row_slice])), expected[row_slice]
        )


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])
@pytest.mark.parametrize("batch_size", [1, 3])
def test_small_table_is_bit_identical_to_large_table(convert, batch_size):
    frame, target, _ = edge_case_data.make_table()
    model = rf.RandomForestRegressor(21, random_state=0).fit(frame, target)
    rows = edge_case_data.make_new_rows()
    batches = [
        convert(rows[start : start + batch_size].reset_index(drop=True))
        for start in range(0, 42, batch_size)
    ]
    assert_array_equal(np.concatenate([*map(model.predict, batches)]), model.predict(rows)[:42])


def test_single_row_table_is_validated():
    frame = pd.DataFrame({"kind": ["a", "b"] * 5, "size": np.arange(10.0)})
    model = rf.DecisionTreeRegressor(handle_unknown="error").fit(frame, np.arange(10))
    for invalid_columns, message in [
        ({"size": "large"}, "'size' held numbers at fit"),
        ({"size": np.inf}, "'size' of X contains infinity"),
        ({"size": pd.Timestamp("2020-01-01")}, "'size' held numbers at fit"),
        ({"kind": 3}, "'kind' holds 3, which is unknown"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.predict(frame[:1].assign(**invalid_columns))


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (np.zeros((1, 5)), "has 5 features"),
        (np.zeros(6), "Reshape your data"),
        (np.zeros((0, 6)), "0 sample"),
        (np.array([[0, 0, np.inf, 0, 0, 0]]), "Column 2 of X contains infinity"),
    ],
)
def test_small_array_is_validated(forest, row, message):
    with pytest.raises(ValueError, match=message):
        forest.predict(row)


def test_concurrent_predictions_match_sequential(forest, tmp_path):
    forest.save(tmp_path / "model")
    loaded = rf.load(tmp_path / "model")
    expected = forest.predict(X)
    row_slices = [
        slice(start, start + batch_size) for start in range(40) for batch_size in (1, 20, 1000)
    ]
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda row_slice: loaded.predict(X[row_slice]), row_slices))
    for row_slice, actual in zip(row_slices, results, strict=True):
        assert_array_equal(actual, expected[row_slice])


@needs_posix
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_forked_process_can_predict_and_fit(forest):
    def predict_and_fit():
        assert_array_equal(forest.predict(X), expected)
        assert_array_equal(forest.fit(X, Y).predict(X), expected)

    expected = forest.predict(X)
    child = multiprocessing.get_context("fork").Process(target=predict_and_fit, daemon=True)
    child.start()
    child.join(60)
    assert child.exitcode == 0


@pytest.fixture
def schedule_interrupt():
    """Raise KeyboardInterrupt from a signal, as Ctrl-C does."""
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    yield lambda: signal.setitimer(signal.ITIMER_REAL, 0.1)
    signal.setitimer(signal.ITIMER_REAL, 0)
    signal.signal(signal.SIGALRM, previous)


@needs_posix
@pytest.mark.parametrize("n_jobs", [1, 2])
def test_interrupt_stops_fit_and_preserves_model(schedule_interrupt, n_jobs):
    model = rf.RandomForestRegressor(3, n_jobs=n_jobs).fit(X, Y)
    expected = model.predict(X)
    model.set_params(n_estimators=10**6, min_samples_leaf=200)
    schedule_interrupt()
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, Y)
    assert_array_equal(model.predict(X), expected)


@needs_posix
def test_interrupt_stops_isolation_forest_fit(schedule_interrupt):
    # Identical rows make each tree read every feature of every row, which would take minutes.
    rows = np.broadcast_to(1.0, (10**6, 10**4))
    schedule_interrupt()
    with pytest.raises(KeyboardInterrupt):
        rf.IsolationForest(max_samples=1.0).fit(rows)


@needs_posix
def test_interrupt_stops_predict(forest, schedule_interrupt):
    large_forest = rf.RandomForestRegressor(1).fit(X, Y)
    large_forest.estimators_ = list(forest.estimators_) * 100
    # The broadcast rows take no memory, and predicting all of them would take minutes.
    rows = np.broadcast_to(X[:1], (10**7, 6))
    schedule_interrupt()
    with pytest.raises(KeyboardInterrupt):
        large_forest.predict(rows)
    assert large_forest.predict(X[:1]) == pytest.approx(forest.predict(X[:1]))


@needs_posix
@pytest.mark.parametrize("n_jobs", [1, 2])
def test_interrupt_stops_shap_interaction_values(schedule_interrupt, n_jobs):
    model = rf.RandomForestRegressor(50, n_jobs=n_jobs).fit(X, Y)
    # Explaining all of these rows would take minutes.
    rows = np.broadcast_to(X[:1], (500_000, 6))
    schedule_interrupt()
    with pytest.raises(KeyboardInterrupt):
        shap_interaction_values(model, rows)


@needs_posix
@pytest.mark.parametrize("params", [{"max_depth": 4}, {}, {"missing": "skip"}], ids=str)
def test_interrupt_stops_interventional_shap_values(schedule_interrupt, params):
    model = rf.RandomForestRegressor(30, **params).fit(X, Y)
    rows = np.broadcast_to(X[:1], (10**7, 6))
    schedule_interrupt()
    with pytest.raises(KeyboardInterrupt):
        shap_values(model, rows, background=X[:100])


@needs_posix
def test_interrupt_stops_proximity(schedule_interrupt):
    # In stumps, every row shares a leaf with half of the others.
    stumps = rf.ExtraTreesRegressor(40, max_depth=1, max_features=1).fit(X, Y)
    rows = np.random.default_rng(0).normal(size=(200_000, 6))
    schedule_interrupt()
    with pytest.raises(KeyboardInterrupt):
        proximity(stumps, rows, n_neighbors=100)


@needs_posix
def test_interrupt_stops_inline_job(schedule_interrupt, monkeypatch):
    model = rf.RandomForestRegressor(3).fit(X, Y)
    expected = model.predict(X)
    monkeypatch.setattr(_base, "resolve_thread_count", lambda n_jobs, work: 1)
    model.set_params(n_estimators=10**6, min_samples_leaf=200)
    schedule_interrupt()
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, Y)
    assert_array_equal(model.predict(X), expected)


@needs_posix
@pytest.mark.usefixtures("schedule_interrupt")
def test_inline_job_propagates_the_exception_of_a_signal_handler():
    def raise_timeout(signal_number, frame):
        raise TimeoutError

    # Version 1 makes each of these draws separately. `results` shows whether it finished.
    sampler = Bootstrap(1000, 0, [2 * 10**9], sampler_version=1).create_sampler()
    signal.signal(signal.SIGALRM, raise_timeout)
    signal.setitimer(signal.ITIMER_REAL, 0.1)
    results = []
    with pytest.raises(TimeoutError):
        results.extend(map(sampler.draw_row_counts, [0]))
    assert not results


@pytest.mark.parametrize(("max_depth", "expected_count"), [(4, 1), (None, 16)])
def test_small_request_uses_threads_only_for_large_trees(monkeypatch, max_depth, expected_count):
    rows = np.random.default_rng(0).normal(size=(4000, 3))
    model = rf.RandomForestRegressor(40, max_depth=max_depth).fit(rows, rows.sum(axis=1))
    monkeypatch.setattr(_threads, "_count_cores", lambda process: 16)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)

    def get_thread_count(row_count):
        return model._evaluate_trees(
            lambda trees, matrix, thread_count: thread_count, model._get_fitted(), rows[:row_count]
        )

    assert get_thread_count(1) == 1
    assert get_thread_count(100) == expected_count


@pytest.mark.parametrize("user_api", [None, "openmp"])
def test_default_thread_count_follows_threadpool_limits(monkeypatch, user_api):
    monkeypatch.setattr(_threads, "_count_cores", lambda process: 16)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    with threadpool_limits(limits=3, user_api=user_api):
        with threadpool_limits(limits=1, user_api=user_api):
            assert _threads.resolve_thread_count(None) == 1
        assert _threads.resolve_thread_count(None) == 3
        assert _threads.resolve_thread_count(5) == 5
    with threadpool_limits(limits=1, user_api="blas"):
        assert _threads.resolve_thread_count(None) == 16


@pytest.mark.parametrize("n_jobs", [None, -1, 4])
def test_sequential_backend_gives_one_thread(monkeypatch, n_jobs):
    monkeypatch.setattr(_threads, "_count_cores", lambda process: 16)
    with joblib.parallel_config(backend="sequential"):
        assert _threads.resolve_thread_count(n_jobs) == 1


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(
    "model",
    [
        rf.DecisionTreeClassifier(max_depth=127, min_samples_leaf=100, max_leaf_nodes=127),
        rf.RandomForestClassifier(127, max_samples=127, max_features=3, n_jobs=-1),
        rf.BalancedRandomForestClassifier(3, max_samples=127, min_samples_split=127),
        rf.RandomForestQuantileRegressor(127, max_depth=2, min_samples_leaf=100),
        rf.BaggingClassifier(n_estimators=127, max_samples=127, max_features=3),
        rf.AdaBoostRegressor(n_estimators=3),
        rf.HistGradientBoostingRegressor(
            max_iter=127, max_bins=127, min_samples_leaf=100, early_stopping=True
        ),
    ],
    ids=lambda model: type(model).__name__,
)
def test_numpy_integer_parameters_equal_python_integers(model):
    model = clone(model).set_params(random_state=0)
    parameters = model.get_params(deep=False)
    int8_parameters = {
        name: np.int8(value) for name, value in parameters.items() if type(value) is int
    }
    actual = clone(model).set_params(**int8_parameters).fit(X, Y > 0).predict(X)
    assert_array_equal(actual, model.fit(X, Y > 0).predict(X))


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_numpy_integer_n_repeats_equals_python_integer(forest):
    actual, expected = (
        rf.inspection.oob_permutation_importance(forest, X, Y, n_repeats=count, random_state=0)
        for count in (np.int8(2), 2)
    )
    assert_array_equal(actual.importances, expected.importances)
