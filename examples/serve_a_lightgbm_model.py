"""Load a LightGBM model file, explain a prediction, and serve it from Python and from ONNX.

This needs: pip install 'rustforest[treelite,onnx]' lightgbm onnxruntime pandas
"""

import tempfile
from pathlib import Path

import lightgbm
import numpy as np
import onnxruntime
import pandas as pd

import rustforest
from rustforest.export import to_onnx
from rustforest.inspection import shap_values

rng = np.random.default_rng(0)
customers = pd.DataFrame(
    {
        "tenure": rng.integers(1, 72, 2000).astype(float),
        "plan": pd.Categorical(rng.choice(["monthly", "annual", "biennial"], 2000)),
        "support_calls": rng.poisson(2, 2000).astype(float),
    }
)
log_odds = 1.5 * (customers.plan == "monthly") - customers.tenure / 20 + customers.support_calls / 2
has_churned = log_odds + rng.logistic(size=2000) > 0
customers.loc[::15, "support_calls"] = np.nan
source = lightgbm.LGBMClassifier(n_estimators=50, n_jobs=1, verbose=-1).fit(customers, has_churned)

with tempfile.TemporaryDirectory() as directory:
    source.booster_.save_model(Path(directory, "churn.txt"))
    rustforest.from_lightgbm(Path(directory, "churn.txt")).save(Path(directory, "churn.rf"))
    # A server that loads this file needs neither LightGBM nor Treelite.
    model = rustforest.load(Path(directory, "churn.rf"))

difference = np.abs(model.predict_proba(customers) - source.predict_proba(customers)).max()
print(f"Largest difference from LightGBM's probabilities: {difference:.0e}")

request = {"tenure": 5.0, "plan": "monthly", "support_calls": None}
print(f"\nSHAP values of {request}, in log odds")
explanation = shap_values(model, request)
print(f"  {'base value':15} {explanation.base_values[0]:+.2f}")
for name, contribution in zip(explanation.feature_names, explanation.values[0], strict=True):
    print(f"  {name:15} {contribution:+.2f}")
print(f"  {'raw score':15} {model.decision_function(request)[0]:+.2f}")

print(f"\nChurn probability from rustforest:  {model.predict_proba(request)[0, 1]:.4f}")
session = onnxruntime.InferenceSession(to_onnx(model, raw_columns=True).SerializeToString())
inputs = {"tenure": [5.0], "plan": ["monthly"], "support_calls": [np.nan]}
(probabilities,) = session.run(["probabilities"], inputs)
print(f"Churn probability from onnxruntime: {probabilities[0, 1]:.4f}")
