"""Detect fraud in imbalanced classes, and evaluate each forest on its out-of-bag predictions."""

import numpy as np
import pandas as pd
from sklearn.metrics import precision_score, recall_score

from rustforest import BalancedRandomForestClassifier, RandomForestClassifier

rng = np.random.default_rng(0)
payments = pd.DataFrame(
    {
        "amount": rng.lognormal(3, 1, 20_000),
        "hour": rng.integers(24, size=20_000),
        "channel": rng.choice(["shop", "web", "phone"], 20_000, p=[0.6, 0.3, 0.1]),
    }
)
risk = 1.5 * np.log(payments.amount) + 2.5 * (payments.hour < 5) + 2 * (payments.channel == "web")
is_fraud = rng.logistic(size=20_000) < risk - 11.5
print(f"{is_fraud.mean():.1%} of {len(is_fraud):,} payments are fraud.\n")

params = {"min_samples_leaf": 5, "oob_score": True, "random_state": 0}
forests = {"none": RandomForestClassifier(**params)} | {
    sampling: BalancedRandomForestClassifier(sampling=sampling, **params)
    for sampling in ("under", "over", "smote")
}
print("sampling  recall  precision")
for name, forest in forests.items():
    forest.fit(payments, is_fraud)
    predicted_fraud = forest.oob_decision_function_[:, 1] > 0.5
    recall = recall_score(is_fraud, predicted_fraud)
    precision = precision_score(is_fraud, predicted_fraud)
    print(f"{name:8}  {recall:6.0%}  {precision:9.0%}")
