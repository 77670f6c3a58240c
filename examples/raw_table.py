"""Fit and predict on a table with categories, dates and missing values, without preprocessing."""

import numpy as np
import pandas as pd

from rustforest import RandomForestClassifier

rng = np.random.default_rng(0)
row_count = 5000
orders = pd.DataFrame(
    {
        "shop": rng.choice([f"shop {number}" for number in range(200)], row_count),
        "carrier": pd.Categorical(rng.choice(["rail", "road", "air"], row_count)),
        "weight_kg": np.where(rng.random(row_count) < 0.2, np.nan, rng.lognormal(2, 1, row_count)),
        "order_date": pd.Timestamp("2026-01-01")
        + pd.to_timedelta(rng.integers(365, size=row_count), "D"),
        "express": rng.random(row_count) < 0.3,
    }
)
heavy_by_road = (orders["weight_kg"] > 15) & (orders["carrier"] == "road")
is_late = heavy_by_road | orders["shop"].str.endswith("7") | (orders["order_date"] > "2026-12-10")
status = np.where(is_late, "late", "on time")

forest = RandomForestClassifier(oob_score=True, random_state=0).fit(orders, status)
print(f"Out-of-bag accuracy: {forest.oob_score_:.3f}")

# `predict` accepts an unknown category and a missing value.
new_orders = pd.DataFrame(
    {
        "shop": ["shop 17", "a new shop"],
        "carrier": ["air", "rail"],
        "weight_kg": [3.5, None],
        "order_date": pd.to_datetime(["2026-05-04", "2026-06-01"]),
        "express": [True, False],
    }
)
print(new_orders.assign(predicted=forest.predict(new_orders)))
