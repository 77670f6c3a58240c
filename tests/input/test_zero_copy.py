"""Neither Python nor Rust copies an array or a memory map into memory."""

import sys
import warnings

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from rustforest import RandomForestClassifier
from rustforest._input import arrays

from support.memory import limit_allocation, start_isolated_process

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_DATA and /proc")

SHAPE = (8000, 400)
#: The ranks of features with 9 distinct values take one byte each.
RANK_BYTES = SHAPE[0] * SHAPE[1]


@pytest.fixture(scope="module")
def executor():
    with start_isolated_process() as executor:
        yield executor


def make_data():
    values = np.random.default_rng(0).integers(0, 9, SHAPE, dtype=np.int8)
    return values, values[:, 0] % 2


def assert_no_copy(X, values, y, categorical_features=None, rank_bytes=RANK_BYTES):
    """Assert that `X` gives the model of `values`, in the ranks plus half the size of `X`."""
    warnings.filterwarnings("ignore", "Some inputs do not have OOB")
    forest = RandomForestClassifier(3, max_depth=3, max_features=0.5, oob_score=True, n_jobs=1)
    forest.set_params(random_state=0, categorical_features=categorical_features)
    # This fit also starts the threads, whose stacks would count toward the limit.
    expected = forest.fit(values, y).predict_proba(values)
    expected_oob = forest.oob_decision_function_
    with limit_allocation(rank_bytes + X.nbytes // 2):
        forest.fit(X, y)
    with limit_allocation(X.nbytes // 4):
        actual = forest.predict_proba(X)
    assert_array_equal(actual, expected)
    assert_array_equal(forest.oob_decision_function_, expected_oob)


def check_array(dtype, order):
    values, y = make_data()
    assert_no_copy(np.array(values, dtype, order=order), values, y)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("order", "CF")
def test_array_is_not_copied(executor, dtype, order):
    executor.submit(check_array, dtype, order).result()


def check_memory_map(path, layout, first_category):
    values, y = make_data()
    values += first_category or 0
    np.memmap(path, mode="w+", shape=SHAPE, **layout)[:] = values
    X = np.memmap(path, mode="r", shape=SHAPE, **layout)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(arrays, "_BLOCK_SIZE", 30_000)
        assert_no_copy(X, values, y, None if first_category is None else [0])


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize(
    ("dtype", "offset", "first_category"),
    [
        ("f8", 0, None),
        ("i2", 0, None),
        ("f2", 0, None),
        (">f4", 0, None),
        ("f4", 1, None),
        ("f4", 0, 0),
        ("f4", 0, 5),
    ],
)
def test_memory_map_is_not_copied(executor, tmp_path, order, dtype, offset, first_category):
    layout = {"dtype": dtype, "offset": offset, "order": order}
    executor.submit(check_memory_map, tmp_path / "X", layout, first_category).result()


def fit_without_memory_for_ranks():
    values, y = make_data()
    assert_no_copy(values, values, y, rank_bytes=0)


def test_allocation_limit_detects_a_buffer_allocated_in_rust(executor):
    with pytest.raises(MemoryError):
        executor.submit(fit_without_memory_for_ranks).result()
