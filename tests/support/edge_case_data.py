"""A small table with every column type, and text with Matplotlib, HTML and DOT metacharacters."""

import numpy as np
import pandas as pd

CATEGORIES = ["$x$", 'say "hi"', "<b>&amp;", "back\\slash\\N", "a, b", "two\nlines"]
LABELS = ["$\\frac{$", '<i>"no"', "\\l"]
NUMERIC_COLUMN = "cost $a_b$"
TEXT_COLUMN = '<b>"kind"\\n'
CATEGORY_COLUMN = "shop"
DATE_COLUMN = "when"


def make_table(row_count=400, seed=0):
    """Return a frame with missing values, and a target and labels that depend on every column."""
    rng = np.random.default_rng(seed)
    values = rng.normal(size=row_count)
    text_codes = rng.integers(6, size=row_count)
    category_codes = rng.integers(70, size=row_count)
    days = rng.integers(1000, size=row_count)
    is_missing = rng.random((2, row_count)) < 0.15
    frame = pd.DataFrame(
        {
            NUMERIC_COLUMN: np.where(is_missing[0], np.nan, values.round(2)),
            TEXT_COLUMN: np.where(
                is_missing[1], None, np.array(CATEGORIES, dtype=object)[text_codes]
            ),
            CATEGORY_COLUMN: pd.Categorical([f"s{code}" for code in category_codes]),
            DATE_COLUMN: np.datetime64("2020-01-01", "s") + days.astype("m8[D]"),
        }
    )
    target = (
        np.where(is_missing[0], 2, values)
        + 2 * (text_codes % 2)
        + 2 * (category_codes % 3 == 0)
        + days / 400
    )
    return frame, target, np.array(LABELS)[np.digitize(target, [2.3, 4])]


def make_new_rows():
    """Return rows from the same distribution, some with unknown categories."""
    frame = make_table(300, seed=1)[0].astype({CATEGORY_COLUMN: object})
    frame.loc[::7, CATEGORY_COLUMN] = "new shop"
    frame.loc[::11, TEXT_COLUMN] = "new kind"
    return frame
