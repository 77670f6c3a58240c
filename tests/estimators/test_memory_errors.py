"""Allocation failures raise MemoryError and leave the fitted model unchanged."""

import os
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_AS and /proc")

# Runs one statement under a series of address-space limits, each in a forked process, so that
# a different allocation fails each time.
SCRIPT = """
import os, pickle, resource, sys, tempfile, traceback, warnings
import numpy as np, scipy.sparse
import rustforest as rf
from rustforest import inspection

warnings.simplefilter("ignore")
setup, statement, *headrooms = sys.argv[1:]
rng = np.random.default_rng(0)
directory = tempfile.TemporaryDirectory()
path = os.path.join(directory.name, "model.rf")

def make_data(row_count, class_count=None, feature_count=4):
    X = rng.normal(size=(row_count, feature_count))
    y = rng.integers(0, class_count, row_count) if class_count else rng.normal(size=row_count)
    return X, y

def run_with_headroom(mebibytes):
    with open("/proc/self/statm") as file:
        size = int(file.read().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (size + mebibytes * 2**20, hard_limit))
    try:
        exec(statement, globals())
    except MemoryError:
        resource.setrlimit(resource.RLIMIT_AS, (hard_limit, hard_limit))
        assert np.array_equal(model.predict(probe), expected), "the model changed"
        return "MemoryError"
    return "completed"

X, y = make_data(200)
exec(setup)
probe = rng.normal(size=(20, 4))
expected = model.predict(probe)
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
hard_limit = resource.getrlimit(resource.RLIMIT_AS)[1]
for headroom in map(int, headrooms):
    if (pid := os.fork()) == 0:
        try:
            print(run_with_headroom(headroom), flush=True)
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    assert os.waitpid(pid, 0)[1] == 0, f"failure with {headroom} MiB of headroom"
"""

HEADROOM_MEBIBYTES = [1, 8, 13, 21, 34]


def make_refit_case(estimator, data, parameters=""):
    """Return a setup that fits a small model, and a statement that refits it on `data`."""
    setup = f"model = rf.{estimator}.fit(X, y > 0); X, y = {data}"
    return setup, f"model.set_params({parameters}).fit(X, y)"


SMALL_FOREST = "model = rf.RandomForestRegressor(50).fit(X, y); "
SURVIVAL_FOREST = "model = rf.RandomSurvivalForest(50).fit(X, np.c_[y > 0, abs(y)]); "
LARGE_FOREST = (
    "model = rf.ExtraTreesRegressor(1).fit(*make_data(20_000)); "
    "model.estimators_ = list(model.estimators_) * 100; "
)
MANY_CLASSES = (
    "X, y = make_data(8000, 2000); "
    "model = rf.RandomForestClassifier(2, max_depth=2, random_state=0).fit(X, y); "
)
CASES = {
    "ranking": make_refit_case("DecisionTreeRegressor(max_depth=1)", "make_data(1_000_000)"),
    "imputation": make_refit_case(
        "DecisionTreeClassifier(max_depth=1, missing='impute')",
        "make_data(1_000_000, 3); X[::7] = np.nan",
    ),
    "sparse_fit": make_refit_case(
        "RandomForestRegressor(2, max_depth=1)",
        "make_data(500_000); X = scipy.sparse.csc_array(X)",
    ),
    "wide_leaves": make_refit_case(
        "ExtraTreesRegressor(4)", "make_data(4000)[0], rng.normal(size=(4000, 500))"
    ),
    "many_small_trees": make_refit_case("ExtraTreesRegressor(2)", "X, y", "n_estimators=10**5"),
    "bagging": make_refit_case("BaggingRegressor(n_estimators=2)", "make_data(1_000_000)"),
    "adaboost": make_refit_case("AdaBoostClassifier(n_estimators=2)", "make_data(1_000_000, 3)"),
    "balanced_forest": make_refit_case(
        "BalancedRandomForestClassifier(2, sampling='over', max_depth=1)", "make_data(1_000_000, 3)"
    ),
    "quantile_forest": make_refit_case(
        "RandomForestQuantileRegressor(2, max_depth=1)", "make_data(50_000)", "n_estimators=200"
    ),
    "survival_forest": (
        SURVIVAL_FOREST + "X, y = make_data(100_000); y = np.c_[y > 0, abs(y)]",
        "model.set_params(max_depth=1, n_estimators=200).fit(X, y)",
    ),
    "survival_curves": (
        SURVIVAL_FOREST + "X = np.tile(X, (500, 1))",
        "model.predict_survival_function(X, times=range(9))",
    ),
    "gradient_boosting": make_refit_case(
        "HistGradientBoostingClassifier(max_iter=2)", "make_data(8000, 2000)"
    ),
    "auto_ensemble": make_refit_case("AutoEnsembleClassifier()", "make_data(300_000, 3)"),
    "isolation_forest": make_refit_case(
        "IsolationForest(n_estimators=2, max_samples=1.0)", "make_data(2_000_000)"
    ),
    "exact_boosting": make_refit_case(
        "GradientBoostingClassifier(n_estimators=2)", "make_data(1_000_000, 3)"
    ),
    "oob_score": (MANY_CLASSES, "model.set_params(oob_score=True).fit(X, y)"),
    "oob_votes": (
        MANY_CLASSES + "model.voting = 'hard'",
        "model.set_params(oob_score=True).fit(X, y)",
    ),
    "predict_proba": (MANY_CLASSES, "model.predict_proba(X)"),
    "predict_votes": (MANY_CLASSES + "X = X[:1500]", "model.predict_votes(X)"),
    "shap_values": (MANY_CLASSES + "X = X[:300]", "inspection.shap_values(model, X)"),
    "permutation_importance": (
        "X, y = make_data(500_000); model = rf.ExtraTreesRegressor("
        "2, max_depth=1, bootstrap=True).fit(X, y)",
        "inspection.oob_permutation_importance(model, X, y)",
    ),
    "apply": (SMALL_FOREST + "X = np.tile(X, (500, 1))", "model.apply(X)"),
    "decision_path": (SMALL_FOREST + "X = np.tile(X, (100, 1))", "model.decision_path(X)"),
    "pruning_path": (
        "model = rf.ExtraTreesRegressor(1).fit(*make_data(300_000)); tree = model._fitted.trees",
        "tree.compute_pruning_path()",
    ),
    "save": (LARGE_FOREST, "model.save(path)"),
    "load": (LARGE_FOREST + "model.save(path)", "rf.load(path)"),
    "pickle": (LARGE_FOREST, "pickle.loads(pickle.dumps(model))"),
}


def run_case(setup, statement, headrooms):
    """Return the outcome of `statement` for each headroom, in MiB."""
    # A fixed mmap threshold stops glibc from keeping the setup's freed buffers as extra headroom.
    allocator_settings = {"MALLOC_ARENA_MAX": "1", "MALLOC_MMAP_THRESHOLD_": "131072"}
    result = subprocess.run(
        [sys.executable, "-c", SCRIPT, setup, statement, *map(str, headrooms)],
        capture_output=True,
        text=True,
        timeout=300,
        env=os.environ | allocator_settings | {"OMP_NUM_THREADS": "2", "RUST_BACKTRACE": "0"},
        check=False,
    )
    assert result.returncode == 0, result.stderr[-2000:]
    return result.stdout.split()


@pytest.mark.parametrize("name", CASES)
def test_allocation_failure_raises_memory_error(name):
    outcomes = run_case(*CASES[name], HEADROOM_MEBIBYTES)
    # The first limit may only stop the threads from starting.
    assert "MemoryError" in outcomes[1:]


def test_thread_spawn_failure_raises_memory_error():
    statement = "model.set_params(n_jobs=8).fit(X, y)"
    assert run_case(SMALL_FOREST, statement, [4, 500]) == ["MemoryError", "completed"]
