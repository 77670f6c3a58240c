"""Predict how long machines run before they fail, although many have not failed yet."""

import numpy as np
import pandas as pd

from rustforest import RandomSurvivalForest, inspection, plot

rng = np.random.default_rng(0)
row_count = 3000
machines = pd.DataFrame(
    {
        "load": rng.uniform(0.2, 1.0, row_count).round(2),
        "bearing": rng.choice(["steel", "ceramic", "bronze"], row_count),
        "humidity": rng.normal(50, 10, row_count).round(),
    }
)
typical_days = machines["bearing"].map({"steel": 500, "ceramic": 900, "bronze": 300})
days_to_failure = rng.weibull(2, row_count) * typical_days / machines["load"]
days_observed = rng.uniform(100, 1500, row_count)
outcomes = pd.DataFrame(
    {"failed": days_to_failure <= days_observed, "days": np.minimum(days_to_failure, days_observed)}
)
machines.loc[::10, "load"] = np.nan

forest = RandomSurvivalForest(min_samples_leaf=30, max_features=2, oob_score=True, random_state=0)
forest.fit(machines, outcomes)
print(f"{1 - outcomes['failed'].mean():.0%} of the machines are censored.")
print(f"Out-of-bag concordance: {forest.oob_score_:.3f}")

result = inspection.oob_permutation_importance(forest, machines, outcomes, random_state=0)
for name, importance in zip(result.feature_names, result.importances_mean, strict=True):
    print(f"Permuting {name} lowers a tree's concordance by {importance:.3f}")

new_machines = pd.DataFrame(
    {"load": [0.3, 0.6, 0.9], "bearing": ["ceramic", "steel", "bronze"], "humidity": 50}
)
survival = forest.predict_survival_function(new_machines, times=365)
print(new_machines.assign(survives_one_year=survival.round(2)).to_string(index=False))

labels = new_machines["bearing"] + ", load " + new_machines["load"].astype(str)
ax = plot.survival_curves(forest, new_machines, labels=labels)
ax.set_xlabel("days")
ax.figure.savefig("survival_curves.png")
