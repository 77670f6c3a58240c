"""Explain a forest that predicts rents: a summary, feature importances and SHAP values."""

import numpy as np
import pandas as pd

from rustforest import RandomForestRegressor, inspection

rng = np.random.default_rng(0)
flats = pd.DataFrame(
    {
        "area": rng.uniform(25, 120, 3000).round(),
        "district": rng.choice(["centre", "harbour", "suburb"], 3000),
        "floor": rng.integers(8, size=3000).astype(float),
        "listing number": rng.permutation(3000),
    }
)
price_per_area = flats.district.map({"centre": 18, "harbour": 14, "suburb": 10})
rent = flats.area * price_per_area + 25 * flats.floor + rng.normal(0, 120, 3000)
flats.loc[::20, "floor"] = np.nan

forest = RandomForestRegressor(oob_score=True, random_state=0).fit(flats, rent)
print(inspection.describe(forest))

print("\nIncrease in mean squared error when a feature is permuted")
importance = inspection.oob_permutation_importance(forest, flats, rent, random_state=0)
for name, increase in zip(importance.feature_names, importance.importances_mean, strict=True):
    print(f"  {name:15} {increase:9,.0f}")

print("\nSHAP values of one flat")
flat = flats.iloc[[1]]
explanation = inspection.shap_values(forest, flat)
print(f"  {'base value':28} {explanation.base_values[0]:6.0f}")
for name, value, contribution in zip(
    explanation.feature_names, explanation.data[0], explanation.values[0], strict=True
):
    print(f"  {f'{name} = {value}':28} {contribution:+6.0f}")
print(f"  {'predicted rent':28} {forest.predict(flat)[0]:6.0f}")
