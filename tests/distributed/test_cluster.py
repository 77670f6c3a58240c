"""Fits on a local Dask cluster with two worker processes."""

import os
import pickle
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from joblib.parallel import LokyBackend
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.model_selection import cross_val_score

import rustforest
from rustforest import (
    BalancedRandomForestClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestQuantileRegressor,
    RandomForestRegressor,
    RandomSurvivalForest,
)
from rustforest._forest import joblib_backend
from rustforest._forest.fit_config import ForestConfig

distributed = pytest.importorskip("distributed")

import dask  # noqa: E402
import dask.array as da  # noqa: E402
import dask.dataframe as dd  # noqa: E402

import rustforest.dask  # noqa: E402
from rustforest.dask import _fit, _passes, fit, predict, predict_proba  # noqa: E402

RNG = np.random.default_rng(0)
X = RNG.normal(size=(3000, 5))
TARGET = X[:, 0] + X[:, 1] * X[:, 2]
Y = np.digitize(TARGET, [-0.6, 0.6])
FRAME = pd.DataFrame(X).add_prefix("x").assign(town=np.array(list("abc"))[Y // 2 + (X[:, 3] > 0)])
FRAME_WITH_MISSING = FRAME.mask(RNG.random(FRAME.shape) < 0.1)


@pytest.fixture(scope="module")
def cluster():
    config = {
        "distributed.scheduler.active-memory-manager.start": False,
        # By default, a worker that is absent 15 s after a crash is removed permanently. A slow
        # restart or a second crash would then leave the later tests with one worker.
        "distributed.deploy.lost-worker-timeout": "1h",
    }
    with pytest.MonkeyPatch.context() as patch, dask.config.set(config):
        # Workers unpickle this file's classes.
        patch.syspath_prepend(Path(__file__).parent)
        options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
        with distributed.LocalCluster(n_workers=2, memory_limit="1GB", **options) as local_cluster:
            yield local_cluster


@pytest.fixture
def client(cluster):
    with distributed.Client(cluster) as connected_client:
        connected_client.wait_for_workers(2, timeout=180)
        yield connected_client


def serialize_trees(model):
    return pickle.dumps(model._fitted.trees)


def record_event(log_directory, event):
    with (log_directory / event).open("a") as file:
        file.write(f"{os.getpid()}\n")


def count_events(log_directory, event):
    """Return the number of times that each process ID recorded `event`."""
    return Counter(map(int, (log_directory / event).read_text().split()))


def crash_once(log_directory):
    try:
        (log_directory / "crashed").touch(exist_ok=False)
    except FileExistsError:
        return
    os._exit(1)


@dataclass(frozen=True)
class RecordingConfig(ForestConfig):
    log_directory: Path = Path()
    should_crash: bool = False

    def fit_trees(self, training, tree_indices, *args):
        record_event(self.log_directory, "grow")
        if not vars(training).get("was_received"):
            training.was_received = True
            record_event(self.log_directory, "receive_data")
        if self.should_crash and tree_indices.stop > 8:
            crash_once(self.log_directory)
        return super().fit_trees(training, tree_indices, *args)


def create_recording_forest(log_directory, should_crash=False):
    """Return a forest that records its worker processes, and optionally crashes one."""

    class RecordingForest(RandomForestClassifier):
        def _create_config(self, training):
            return RecordingConfig(
                **vars(super()._create_config(training)),
                log_directory=log_directory,
                should_crash=should_crash,
            )

    return RecordingForest(16, random_state=0)


class ThirdPartyBackend(LokyBackend):
    """A third-party joblib backend, like those of Ray and Spark."""


class TestBackends:
    @pytest.mark.parametrize(
        ("forest", "data"),
        [
            (
                RandomForestClassifier(41, oob_score=True, missing="skip"),
                (FRAME_WITH_MISSING, Y),
            ),
            (RandomForestRegressor(30, oob_score=True), (X, TARGET, Y + 1, np.arange(3000) // 7)),
            (BalancedRandomForestClassifier(9, sampling="smote"), (FRAME, TARGET > 2)),
            (RandomForestQuantileRegressor("auto", max_samples=200), (X, TARGET)),
            (RandomSurvivalForest(20, oob_score=True), (FRAME, np.c_[Y > 0, abs(TARGET)])),
            (ExtraTreesRegressor(1), (sparse.csr_array(X.clip(0)), TARGET)),
        ],
    )
    def test_dask_backend_matches_local_fit(self, client, forest, data):
        forest.set_params(random_state=3, max_depth=8)
        local_attributes = dict(vars(forest.fit(*data)))
        with joblib.parallel_config(backend="dask"):
            forest.fit(*data)
        assert serialize_trees(forest) == pickle.dumps(local_attributes["_fitted"].trees)
        if isinstance(forest, RandomForestQuantileRegressor):
            expected_leaves = local_attributes["_fitted"].training_leaves
            assert_array_equal(forest._fitted.training_leaves, expected_leaves)
        if isinstance(forest, RandomSurvivalForest):
            expected_samples = local_attributes["_fitted"].training_samples
            assert_array_equal(forest._fitted.training_samples, expected_samples)
        assert vars(forest).keys() == local_attributes.keys()
        for name, expected in local_attributes.items():
            if isinstance(expected, float | np.ndarray):
                assert_array_equal(getattr(forest, name), expected)

    def test_each_worker_receives_data_once_for_all_batches(self, client, tmp_path):
        with joblib.parallel_config(backend="dask"):
            create_recording_forest(tmp_path).set_params(n_estimators="auto", max_depth=2).fit(X, Y)
        assert count_events(tmp_path, "grow").total() >= 16
        assert not joblib_backend._futures
        assert count_events(tmp_path, "receive_data") == dict.fromkeys(
            client.run(os.getpid).values(), 1
        )

    @pytest.mark.parametrize("backend", ["loky", "threading", "multiprocessing", "sequential"])
    def test_local_backends_fit_in_calling_process(self, backend, tmp_path):
        with joblib.parallel_config(backend=backend, n_jobs=2):
            create_recording_forest(tmp_path).fit(X, Y)
        assert count_events(tmp_path, "grow") == {os.getpid(): 1}

    def test_fit_on_worker_is_not_redistributed(self, client, tmp_path):
        with joblib.parallel_config(backend="dask"):
            cross_val_score(create_recording_forest(tmp_path), X, Y, cv=3, error_score="raise")
        assert count_events(tmp_path, "grow").total() == 3
        assert os.getpid() not in count_events(tmp_path, "grow")

    def test_invalid_data_raises_as_in_local_fit(self, client):
        with joblib.parallel_config(backend="dask"), pytest.raises(ValueError, match="'x1' of X"):
            RandomForestClassifier().fit(FRAME.assign(x1=np.inf), Y)

    @pytest.mark.parametrize("backend", ["dask", ThirdPartyBackend(nesting_level=0)])
    def test_worker_crash_does_not_change_model(self, client, backend, tmp_path):
        with joblib.parallel_config(backend=backend, n_jobs=2):
            forest = create_recording_forest(tmp_path, should_crash=True).fit(X, Y)
        assert (tmp_path / "crashed").exists()
        assert serialize_trees(forest) == serialize_trees(
            RandomForestClassifier(16, random_state=0).fit(X, Y)
        )


@pytest.fixture
def _synchronous_scheduler():
    with dask.config.set(scheduler="synchronous"):
        yield


def get_root_class_fractions(forest):
    return np.array([tree.tree_.value[0, 0] for tree in forest.estimators_])


@pytest.mark.usefixtures("_synchronous_scheduler")
class TestFit:
    def test_every_tree_samples_all_partitions_of_sorted_table(self):
        order = np.argsort(Y[:2000], kind="stable")
        forest = RandomForestClassifier(30, max_samples=500, random_state=0)
        local_score = forest.fit(X[order], Y[order]).score(X[2000:], Y[2000:])
        assert fit(forest, da.from_array(X[order], ((1200, 0, 50, 750), 2)), Y[order]) is forest
        assert forest.score(X[2000:], Y[2000:]) > local_score - 0.02
        assert {tree.tree_.weighted_n_node_samples[0] for tree in forest.estimators_} == {500}
        assert abs(get_root_class_fractions(forest) - np.bincount(Y[order]) / 2000).max() < 0.08
        distinct_row_count = np.mean([tree.tree_.n_node_samples[0] for tree in forest.estimators_])
        assert distinct_row_count == pytest.approx(2000 * (1 - np.exp(-0.25)), rel=0.015)

    @pytest.mark.parametrize(
        ("params", "weights", "expected", "tolerance"),
        [
            ({"class_weight": "balanced"}, None, [0.5, 0.5], 0.05),
            ({"class_weight": "balanced_subsample"}, None, [0.5, 0.5], 1e-6),
            ({"class_weight": {1: 3}}, None, [0.75, 0.25], 0.05),
            ({"bootstrap": "stratified"}, None, [0.9, 0.1], 1e-6),
            ({"bootstrap": "stratified", "class_weight": "balanced"}, None, [0.5, 0.5], 1e-6),
            ({}, np.repeat([0, 1, 3, 6], [1000, 1500, 200, 300]), [0.5385, 0.4615], 0.05),
        ],
    )
    def test_weights_and_strata_apply_across_partitions(self, params, weights, expected, tolerance):
        forest = RandomForestClassifier(4, max_depth=1, random_state=0, **params)
        fit(forest, da.from_array(X, (700, 5)), np.arange(3000) >= 2700, weights)
        assert_allclose(get_root_class_fractions(forest), [expected] * 4, atol=tolerance)

    def test_schema_of_partitioned_frame_matches_local_fit(self):
        frame = pd.DataFrame(
            {
                "town": ["b"] * 40 + [None] * 40 + ["a"] * 20 + ["c"] * 20,
                "price": ["1"] * 40 + ["2.5"] * 80,
                "code": ["1.5"] * 80 + ["x"] * 40,
                "day": pd.date_range("2020", periods=120),
                "label": ["no"] * 80 + ["yes"] * 20 + ["maybe"] * 20,
            }
        )
        forest = fit(RandomForestClassifier(9, random_state=0), dd.from_pandas(frame, 3), "label")
        y = frame.pop("label")
        assert forest._fitted.schema == RandomForestClassifier(1).fit(frame, y)._fitted.schema
        assert forest.classes_.tolist() == ["maybe", "no", "yes"]
        assert forest.score(frame, y) == 1

    def test_target_series_from_same_files_matches_target_name(self, tmp_path):
        dd.from_pandas(FRAME, 6).to_parquet(tmp_path)
        frame = dd.read_parquet(tmp_path)
        forest = RandomForestRegressor(2, random_state=0)
        expected = serialize_trees(fit(forest, frame, "x0"))
        assert serialize_trees(fit(forest, frame.drop(columns="x0"), frame["x0"])) == expected

    def test_sparse_partitions_match_dense_with_multiple_outputs(self):
        dense = da.from_array(X.clip(0), (1000, 5))
        y = np.stack([TARGET, X[:, 0]], axis=1)
        forests = [
            fit(RandomForestRegressor(2, max_samples=300, random_state=0), table, y)
            for table in (dense, dense.map_blocks(sparse.csr_array))
        ]
        assert serialize_trees(forests[0]) == serialize_trees(forests[1])
        assert forests[0].score(X.clip(0), y) > 0.1

    def test_default_sample_size_is_bounded(self, monkeypatch, tmp_path):
        table = da.from_array(X, (1000, 5))
        assert fit(RandomForestClassifier(1), table, Y).max_samples_ == 3000
        monkeypatch.setattr(_fit, "SAMPLE_BYTES", 4800)
        forest = fit(RandomForestClassifier(1), table, Y)
        assert (forest.max_samples, forest.max_samples_) == (None, 100)
        forest.save(tmp_path / "model")
        assert_array_equal(rustforest.load(tmp_path / "model").predict(X), forest.predict(X))

    @pytest.mark.parametrize(
        ("forest", "message"),
        [
            (ExtraTreesRegressor(), "bootstrap=True"),
            (RandomForestRegressor(oob_score=True), "hold out"),
            (RandomForestRegressor(1, warm_start=True).fit(X, Y), "rustforest.merge"),
            (RandomForestRegressor("auto"), "Give a number"),
            (BalancedRandomForestClassifier(), 'class_weight="balanced"'),
            (RandomForestQuantileRegressor(), "a sample of the rows"),
            (RandomSurvivalForest(), "the times of all rows"),
            (RandomForestRegressor(max_depth=-1), "max_depth"),
        ],
    )
    def test_unsupported_parameters_raise(self, forest, message):
        with pytest.raises((TypeError, ValueError), match=message):
            fit(forest, da.from_array(X), Y)

    def test_invalid_tables_raise(self):
        array = da.from_array(X, (1000, 5))
        frame = dd.from_pandas(FRAME, 3)
        y_with_missing = np.where(np.arange(3000) == 2001, np.nan, Y)
        for table, y, error, message in [
            (X, Y, TypeError, "Dask array or DataFrame"),
            (array[:, 0], Y, ValueError, "two dimensions"),
            (array[:0], Y[:0], ValueError, "no rows"),
            (array, Y[1:], ValueError, "3,000 rows, but y 2,999"),
            (array, y_with_missing, ValueError, "(?s)first in row 1.*partition 2"),
            (frame, Y, TypeError, "must be a Dask collection"),
            (frame, "nothing", ValueError, "names the column 'nothing'"),
            (frame, dd.from_pandas(FRAME.town, 2), ValueError, "3 partitions, but y has 2"),
            (frame, frame.town.map_partitions(lambda y: y[::-1]), ValueError, "the same rows"),
            (frame.assign(x1=np.inf), "town", ValueError, "'x1' of X contains infinity"),
        ]:
            with pytest.raises(error, match=message):
                fit(RandomForestClassifier(1), table, y)


class UnpickleRecordingForest(RandomForestClassifier):
    def __setstate__(self, state):
        vars(self).update(state)
        record_event(self.log_directory, "receive_model")


class TestOnWorkers:
    def test_model_is_independent_of_workers_passes_and_crashes(
        self, client, tmp_path, monkeypatch
    ):
        def crash_if_enabled(block):
            is_on_worker = vars(distributed.worker.thread_state).get("key")
            if is_on_worker and (tmp_path / "crash_enabled").exists():
                crash_once(tmp_path)
            return block

        table = da.from_array(X, (700, 5)).map_blocks(crash_if_enabled, meta=X[:0])
        forest = RandomForestClassifier(6, max_samples=400, random_state=0)
        with dask.config.set(scheduler="synchronous"):
            expected = serialize_trees(fit(forest, table, Y))

        def enable_crash(*args):
            (tmp_path / "crash_enabled").touch()
            return 4, 1

        monkeypatch.setattr(_passes, "_choose_pass_size", enable_crash)
        assert serialize_trees(fit(forest, table, Y)) == expected
        assert (tmp_path / "crashed").exists()

    @pytest.mark.parametrize("as_frame", [False, True])
    def test_predictions_are_lazy_and_each_worker_receives_model_once(
        self, client, tmp_path, as_frame
    ):
        table = FRAME if as_frame else X
        dask_table = dd.from_pandas(FRAME, 12) if as_frame else da.from_array(X, (250, 2))
        model = UnpickleRecordingForest(3).fit(table, Y)
        model.log_directory = tmp_path
        expected = model.predict_proba(table)
        probabilities = predict_proba(model, dask_table)
        assert set(count_events(tmp_path, "receive_model")) == {os.getpid()}
        model.fit(table, -Y)
        assert_array_equal(probabilities.compute(), expected)
        receive_counts = count_events(tmp_path, "receive_model")
        assert max(receive_counts[worker] for worker in client.run(os.getpid).values()) == 1


@pytest.mark.usefixtures("_synchronous_scheduler")
class TestPredict:
    def test_frame_output_preserves_index_and_names_classes(self):
        model = RandomForestClassifier(3).fit(FRAME, np.array(["p", "q", "r"])[Y])
        dask_table = dd.from_pandas(FRAME, 3).loc[lambda frame: frame.index > 1500]
        labels = predict(model, dask_table).compute()
        probabilities = predict_proba(model, dask_table).compute()
        assert labels.index.equals(FRAME.index[1501:])
        assert labels.tolist() == model.predict(FRAME[1501:]).tolist()
        assert probabilities.idxmax(axis=1).tolist() == labels.tolist()

    def test_multioutput_predictions_match_local(self):
        y = np.stack([Y, Y > 0], axis=1)
        for table, dask_table in [
            (X, da.from_array(X, (1000, 5))),
            (FRAME, dd.from_pandas(FRAME, 3)),
        ]:
            model = RandomForestClassifier(3).fit(table, y)
            assert_array_equal(predict(model, dask_table).compute(), model.predict(table))
            pairs = zip(predict_proba(model, dask_table), model.predict_proba(table), strict=True)
            for actual, expected in pairs:
                assert_array_equal(actual.compute(), expected)

    def test_regression_supports_unknown_chunk_sizes(self):
        model = RandomForestRegressor(3).fit(X, TARGET)
        dask_table = da.from_array(X, (1000, 5))
        assert predict(model, dask_table).shape == (3000,)
        assert_array_equal(
            predict(model, dask_table[dask_table[:, 0] > 0]), model.predict(X[X[:, 0] > 0])
        )
        with pytest.raises(TypeError, match="does not predict probabilities"):
            predict_proba(model, dask_table)
        with pytest.raises(ValueError, match="X has 4 features"):
            predict(model, dask_table[:, 1:])


def test_fractional_max_samples_is_invariant_to_weight_scale():
    table = da.from_array(X[:400], chunks=100)
    forest = RandomForestRegressor(2, max_samples=0.5)
    assert fit(forest, table, TARGET[:400], np.full(400, 1 / 400)).max_samples_ == 200
