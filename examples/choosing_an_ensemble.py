"""Compare one tree, bagging, a random forest, boosting, stacking and AutoEnsemble on one table."""

import numpy as np
import pandas as pd
from sklearn.datasets import make_friedman1
from sklearn.model_selection import train_test_split

import rustforest as rf

# Ten numeric features, one with missing values, and a categorical feature that shifts the target.
rng = np.random.default_rng(0)
X_numeric, y = make_friedman1(8000, noise=1.0, random_state=0)
region_codes = rng.integers(30, size=len(y))
X = pd.DataFrame(X_numeric).add_prefix("x")
X["region"] = [f"region {code}" for code in region_codes]
X["x4"] = X["x4"].mask(rng.uniform(size=len(y)) < 0.1)
y += 2 * np.sin(region_codes)
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)

forest = rf.RandomForestRegressor(max_features=0.5, random_state=0)
boosting = rf.HistGradientBoostingRegressor(random_state=0)
models = {
    "one tree": rf.DecisionTreeRegressor(min_samples_leaf=5, random_state=0),
    "bagging": rf.BaggingRegressor(n_estimators=30, random_state=0),
    "forest": forest,
    "AdaBoost": rf.AdaBoostRegressor(rf.DecisionTreeRegressor(max_depth=6), random_state=0),
    "gradient boosting": boosting,
    # Stacking uses the forest's out-of-bag predictions, and 5-fold cross-validation for boosting.
    "stacking": rf.StackingRegressor([("forest", forest), ("boosting", boosting)], cv="oob"),
    # Nothing to choose: it cross-validates boosted models and a forest, and blends them.
    "AutoEnsemble": rf.AutoEnsembleRegressor(random_state=0),
}
for name, model in models.items():
    model.fit(X_train, y_train)
    print(f"{name:18} R² {model.score(X_test, y_test):.3f}")
