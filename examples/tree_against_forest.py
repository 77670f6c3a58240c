"""Compare one tree with a forest, and measure how averaging reduces variance."""

from sklearn.datasets import make_friedman1
from sklearn.model_selection import train_test_split

from rustforest import DecisionTreeRegressor, RandomForestRegressor, inspection

X, X_test, y, y_test = train_test_split(
    *make_friedman1(4000, noise=1, random_state=0), shuffle=False
)
tree = DecisionTreeRegressor(random_state=0).fit(X, y)
forest = RandomForestRegressor("auto", max_features=0.5, random_state=0).fit(X, y)
print(f"One tree: test R² {tree.score(X_test, y_test):.3f}")
print(f"{forest.n_estimators_} trees: test R² {forest.score(X_test, y_test):.3f}")

print("\ntrees  out-of-bag R²")
oob_scores = inspection.oob_curve(forest, X, y)
for tree_count in (1, 3, 10, 30, len(oob_scores)):
    print(f"{tree_count:5}  {oob_scores[tree_count - 1]:13.3f}")

print("\nFewer features per split raise each tree's variance, but lower their correlation.")
print("max_features  tree variance  correlation  forest variance")
for max_features in (10, 5, 2, 1):
    forest = RandomForestRegressor(max_features=max_features, random_state=0).fit(X, y)
    diversity = inspection.diversity(forest, X_test, y_test)
    print(
        f"{max_features:12}  {diversity.variance:13.2f}  "
        f"{diversity.correlation:11.2f}  {diversity.forest_variance:15.2f}"
    )
