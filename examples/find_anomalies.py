"""Find unusual payments without labels, and name the feature that makes each one unusual."""

import numpy as np
import pandas as pd

from rustforest import IsolationForest
from rustforest.inspection import shap_values

rng = np.random.default_rng(0)
payments = pd.DataFrame(
    {
        "amount": rng.normal(60, 15, 10_000).round(2),
        "hour": rng.integers(8, 20, 10_000),
        "channel": rng.choice(["shop", "web", "phone"], 10_000, p=[0.5, 0.3, 0.2]),
    }
)
forest = IsolationForest(contamination=0.05, random_state=0).fit(payments)

new_payments = pd.DataFrame(
    {
        "amount": [55.0, 4000.0, 62.0, 120.0],
        "hour": [13, 19, 12, 3],
        "channel": ["shop", "phone", "telex", "web"],
    }
)
# SHAP values add up to the path length, so the most negative one isolates the row most.
contributions = shap_values(forest, new_payments)["values"]
is_outlier = forest.predict(new_payments) == -1
report = new_payments.assign(
    score=forest.score_samples(new_payments).round(2),
    reason=np.where(is_outlier, payments.columns[contributions.argmin(axis=1)], ""),
)
print(report.to_string(index=False))
