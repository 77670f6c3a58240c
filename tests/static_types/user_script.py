"""A user's program for `test_types.py`, which type-checks it and never runs it.

Each planted mistake has a comment with mypy's error code. All other lines are correct.
"""

import io
from typing import assert_type

import numpy as np
import pandas as pd
import polars as pl
from numpy.typing import NDArray
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.model_selection import KFold, cross_val_score

import rustforest as rf
from rustforest.typing import ClassificationCriterion

X = np.zeros((10, 2))
y = np.zeros(10, dtype=np.int64)


def use_tables() -> None:
    forest = rf.RandomForestClassifier()
    mixed_rows = [["red", 1.0], ["blue", None]]
    forest.fit(mixed_rows, ["stop", "go"], sample_weight=[1, 2.5], groups=range(2))
    forest.fit(pd.DataFrame(X), pd.Series(y), sample_weight=2.0)
    forest.fit(pl.DataFrame(X), pl.Series(y), pl.Series(y))
    forest.fit(sparse.csr_array(X), y)
    forest.fit({"color": ["red", "blue"]}, (0, 1))
    forest.predict({"color": "red", "weight": 1.0})
    forest.predict([{"color": "red"}])


def use_parameters(criteria: list[ClassificationCriterion]) -> None:
    for depth in np.arange(1, 5):
        rf.DecisionTreeRegressor(max_depth=depth, ccp_alpha=np.float32(0.1), random_state=depth)
    for criterion in criteria:
        rf.ExtraTreesClassifier(criterion=criterion, bootstrap="stratified", oob_score=f1_score)
    class_weights = {"stop": 1, "go": 2}
    rf.RandomForestClassifier("auto", class_weight=class_weights, max_features="log2")
    rf.RandomForestClassifier(class_weight=[class_weights], random_state=np.random.RandomState(0))
    rf.RandomForestRegressor(categorical_features=["color"], monotonic_cst=np.array([1, 0]))
    rf.HistGradientBoostingRegressor("poisson", monotonic_cst={"a": 1}, interaction_cst=[{0, 1}])
    rf.BaggingClassifier(LogisticRegression(), max_features=np.int64(1))
    rf.AdaBoostRegressor(rf.DecisionTreeRegressor(), loss="square")
    members = [("forest", rf.RandomForestClassifier()), ("linear", LogisticRegression())]
    rf.StackingClassifier(members, cv=KFold(3))
    rf.StackingClassifier(members, cv="oob").fit(X, y).predict_proba(X)[:, 1]


def use_results() -> None:
    forest = rf.RandomForestClassifier(warm_start=True).set_params(max_depth=3).fit(X, y)
    assert_type(forest, rf.RandomForestClassifier)
    forest.n_estimators += 10
    forest.estimators_ = forest.estimators_[:5]
    assert_type(forest.estimators_[0].get_depth(), int)
    assert_type(forest.score(X, y) + forest.oob_score_, float)
    assert_type(rf.merge([forest, forest]), rf.RandomForestClassifier)
    assert_type(rf.inspection.shap_values(forest, X).values, NDArray[np.float64])
    print(forest.predict_proba(X)[:, 1].mean(), forest.classes_.tolist(), len(forest))
    print(dict(**rf.inspection.shap_values(forest, X)), cross_val_score(forest, X, y))
    print(rf.RandomForestQuantileRegressor().predict(X, quantiles=[0.1, 0.9]).shape)
    search = rf.model_selection.OOBSearch(forest, {"max_depth": [1, None]}).fit(X, y)
    assert_type(search.best_score_, float)
    voting = rf.VotingClassifier([("forest", forest), ("tree", "drop")], weights=[1, 2]).fit(X, y)
    print(rf.inspection.shap_values(voting, X), rf.export.encode(voting, X).shape)
    print(rf.export_graphviz(forest.estimators_[0], class_names=forest.classes_).splitlines())
    forest.save(io.BytesIO())
    rf.load("model.rf").predict_proba(X)


def make_mistakes(forest: rf.RandomForestClassifier, regressor: rf.RandomForestRegressor) -> None:
    rf.RandomForestClassifier(criterion="ginni")  # error: arg-type
    rf.RandomForestClassifier(n_estimators="100")  # error: arg-type
    rf.RandomForestClassifier(n_trees=100)  # error: call-arg
    rf.RandomForestClassifier(class_weight="balance")  # error: arg-type
    rf.RandomForestRegressor(criterion="gini")  # error: arg-type
    rf.DecisionTreeClassifier(max_depth=2.5)  # error: arg-type
    rf.DecisionTreeClassifier(random_state=np.random.default_rng(0))  # error: arg-type
    rf.DecisionTreeClassifier(categorical_features="color")  # error: arg-type
    rf.HistGradientBoostingRegressor(loss="hubert")  # error: arg-type
    rf.BaggingClassifier("tree")  # error: arg-type
    rf.StackingClassifier([("forest", forest)], cv="obb")  # error: arg-type
    rf.VotingClassifier([("forest", forest)], voting="sfot")  # error: arg-type
    rf.plot_tree(forest.estimators_[0], label="leaves")  # error: arg-type
    forest.fit(X)  # error: call-arg
    forest.fit("train.csv", y)  # error: arg-type
    forest.fit(X, "label")  # error: arg-type
    forest.predcit(X)  # error: misc
    print(forest.feature_importance_)  # error: misc
    regressor.predict_proba(X)  # error: misc
    forest.predict(X).to_numpy()  # error: attr-defined
    forest.predict_proba(X).iloc[0]  # error: union-attr
    forest.score(X, y).upper()  # error: attr-defined
    forest.estimators_[0].get_dept()  # error: misc
    print(rf.inspection.diversity(forest, X, y).corelation)  # error: misc
    rf.inspection.shap_values("model.rf", X)  # error: arg-type
    rf.export.to_text(forest.estimators_[0]).save("tree.txt")  # error: attr-defined
