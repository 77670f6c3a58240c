"""The worker threads: their sharing between callers, and results on any number of them."""

import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import rustforest as rf
from rustforest import _core

RNG = np.random.default_rng(0)
X = RNG.normal(size=(24_000, 4))
Y = X[:, 0] * X[:, 1] + RNG.normal(size=len(X))

COUNT_WORKERS_SCRIPT = """
import threading
from pathlib import Path
import numpy as np
import rustforest as rf

X = np.random.default_rng(0).normal(size=(2000, 4))
forest = rf.RandomForestRegressor(20, n_jobs=2).fit(X, X[:, 0])
barrier = threading.Barrier(41)

def serve_request():
    forest.predict(X)
    barrier.wait()
    barrier.wait()

for _ in range(40):
    threading.Thread(target=serve_request).start()
barrier.wait()
names = [path.read_text() for path in Path("/proc/self/task").glob("*/comm")]
print(sum(name.startswith("rustforest-") for name in names))
barrier.wait()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_callers_share_worker_threads():
    restrict_cores = "import os; os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])"
    command = [sys.executable, "-c", restrict_cores + COUNT_WORKERS_SCRIPT]
    assert int(subprocess.check_output(command, timeout=100)) == 2


def test_call_does_not_wait_for_busy_workers():
    forest = rf.RandomForestRegressor(4, n_jobs=2, random_state=0).fit(X, Y)
    expected = forest.predict(X)
    has_started = threading.Event()
    may_finish = threading.Event()

    def block_worker(index):
        has_started.set()
        assert may_finish.wait(60)

    with ThreadPoolExecutor(1) as executor:
        # More threads than the machine has cores.
        blocked = executor.submit(_core.run_tasks, block_worker, 1, os.process_cpu_count() + 1)
        assert has_started.wait(60)
        assert_array_equal(forest.fit(X, Y).predict(X), expected)
        may_finish.set()
        blocked.result()


@pytest.mark.parametrize("forest_class", [rf.RandomForestRegressor, rf.ExtraTreesRegressor])
def test_one_tree_is_identical_on_any_thread_count(forest_class):
    def fit_tree(n_jobs):
        return forest_class(1, n_jobs=n_jobs, random_state=0).fit(X, Y).estimators_[0].tree_

    expected = fit_tree(1)
    actual = fit_tree(7)
    for name in "children_left", "feature", "threshold", "value", "n_node_samples":
        assert_array_equal(getattr(actual, name), getattr(expected, name))


def make_text_frame():
    frame = pd.DataFrame(X).add_prefix("x")
    return frame.assign(
        x0=frame["x0"].round(2).astype(str),
        sign=np.where(X[:, 1] > 0, "positive", "negative"),
    )


def test_parallel_conversion_matches_sequential():
    frame = make_text_frame()
    sequential, parallel = (
        rf.RandomForestRegressor(2, max_depth=6, n_jobs=n_jobs, random_state=0).fit(frame, Y)
        for n_jobs in (1, 4)
    )
    assert_array_equal(parallel.feature_types_, sequential.feature_types_)
    assert_array_equal(parallel.predict(frame), sequential.predict(frame))


def test_parallel_conversion_reports_first_invalid_column():
    frame = make_text_frame()
    forest = rf.RandomForestRegressor(1, max_depth=2, n_jobs=4).fit(frame, Y)
    with pytest.raises(ValueError, match="Column 'x1' held numbers at fit"):
        forest.predict(frame.assign(x1="a", x2="b", x3="c"))
