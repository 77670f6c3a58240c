"""Numeric columns as distinct values and codes."""

import numpy as np
import pytest

from rustforest._input.columns import NumericColumn


@pytest.mark.parametrize(
    ("pool", "dtype"),
    [
        ([0, 3, 7, 50], np.uint8),
        ([0, 3, np.nan], np.float32),
        ([0, 3, 3.5, np.nan], np.float64),
        ([-1, 0, 3], np.int64),
        ([-1, 2, np.nan], np.float64),
        ([1, np.inf], np.float64),
        ([1, 2**64 - 1], np.uint64),
        ([2**53, 2**53 + 1], np.int64),
        ([np.nan], np.float64),
        ([False, True], np.bool_),
    ],
)
def test_factorize_matches_sorted_set(pool, dtype):
    values = np.random.default_rng(0).choice(np.array(pool, dtype), size=(60, 2))[:, 0]
    expected = sorted({value for value in values.tolist() if value == value})
    column = NumericColumn(values).factorize_values()
    assert list(map(repr, column.values)) == list(map(repr, expected))
    expected_codes = [expected.index(value) if value == value else -1 for value in values.tolist()]
    assert column.codes.tolist() == expected_codes


def test_factorize_omits_masked_integers():
    is_missing = np.array([False, True, False])
    column = NumericColumn(np.array([2, 0, 1]), missing_mask=is_missing).factorize_values()
    assert (column.values, column.codes.tolist()) == ([1, 2], [1, -1, 0])
