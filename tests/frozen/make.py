"""Writes a file of the current format version for each estimator that has none.

A released file is never replaced. Run `python tests/frozen/make.py` after adding an estimator or a
format version.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.base import is_classifier, is_outlier_detector

import rustforest as rf
from rustforest._serialization.container import VERSION

#: The directory of each format version.
DIRECTORIES = {1: Path(__file__).parent, 2: Path(__file__).parent / "v2"}
# Together, these cover every type of split, leaf and record in the format.
PARAMETERS = {
    "DecisionTreeClassifier": {"missing": "skip"},
    "DecisionTreeRegressor": {"criterion": "absolute_error"},
    "RandomForestClassifier": {"bootstrap": "stratified", "class_weight": {"low": 1.5}},
    "RandomForestRegressor": {"criterion": "poisson", "max_depth": None},
    "ExtraTreesClassifier": {"voting": "hard", "criterion": "entropy"},
    "ExtraTreesRegressor": {"missing": "impute", "random_state": np.random.RandomState(0)},
    "GradientBoostingClassifier": {"subsample": 0.8},
    "GradientBoostingRegressor": {"loss": "huber", "init": "zero"},
    "IsolationForest": {"contamination": 0.2, "max_features": 4},
    "HistGradientBoostingClassifier": {"interaction_cst": [{0, 1}, {1, 2}]},
    "HistGradientBoostingRegressor": {"loss": "poisson"},
    "VotingClassifier": {"voting": "soft"},
}
COMMON_PARAMETERS = {
    "n_estimators": 3,
    "max_iter": 3,
    "max_depth": 4,
    "min_samples_leaf": 2,
    "random_state": 0,
}
#: The estimators that are saved with `training_state=True`. Version 1 always stored that state.
WITH_TRAINING_STATE = {"RandomForestClassifier", "BaggingRegressor"}


def list_estimator_names():
    return [name for name in rf.__all__ if isinstance(getattr(rf, name), type)]


def make_table(row_indices, version=VERSION):
    """Return rows computed from their indices, so that no library's release changes them."""
    indices = np.asarray(row_indices)
    columns = {
        "size": np.where(indices % 7 == 0, np.nan, indices * 37 % 101 / 10),
        "color": np.array(["red", "green", "blue", None], dtype=object)[indices % 4],
        "stamp": np.datetime64("2020-01-01", "s") + (indices * 13 % 59).astype("m8[s]"),
    }
    if version >= 2:
        grades = ["poor", "fair", "good"]
        columns["grade"] = pd.Categorical.from_codes(indices * 37 % 101 // 34, grades, ordered=True)
        columns["price"] = [f"{i * 13 % 59},5 €" if i % 9 else "on request" for i in indices]
        # Constant in the training rows, so no split uses it.
        columns["unused"] = np.where(indices < 100, "seen", "unseen").astype(object)
    return pd.DataFrame(columns)


def make_training_data(model, version=VERSION):
    indices = np.arange(60)
    y = (indices * 37 % 101 / 50 + 2 * (indices % 4 == 1) + indices * 13 % 59 // 30).round(1)
    if is_classifier(model):
        y = np.array(["low", "middle", "high"])[np.digitize(y, [1.3, 2.5])]
    if isinstance(model, rf.RandomSurvivalForest):
        y = np.column_stack([indices % 5 > 0, y])
    return make_table(indices, version), y


def predict_rows(model, table):
    """Return the result of `predict`, or for an embedding that of `transform` as a dense array."""
    return model.predict(table) if hasattr(model, "predict") else model.transform(table).toarray()


def compute_predictions(model, version=VERSION):
    """Return the output of each prediction method for 12 rows that are not training rows."""
    table = make_table(range(100, 112), version)
    predictions = {"predict": predict_rows(model, table)}
    if is_outlier_detector(model):
        predictions["decision_function"] = model.decision_function(table)
    if is_classifier(model):
        predictions["predict_proba"] = model.predict_proba(table)
    if "Quantile" in type(model).__name__:
        predictions["quantiles"] = model.predict(table, quantiles=[0.1, 0.9])
    if isinstance(model, rf.RandomSurvivalForest):
        predictions["survival"] = model.predict_survival_function(table, times=[1, 2.5])
    return {method: values.tolist() for method, values in predictions.items()}


def create_model(name):
    """Return a small unfitted estimator of the class `name`."""
    estimator_class = getattr(rf, name)
    if name.startswith("Voting"):
        task = name.removeprefix("Voting")
        members = [(prefix, create_model(prefix + task)) for prefix in ("Bagging", "ExtraTrees")]
        return estimator_class(members, weights=[1, 2.5], **PARAMETERS.get(name, {}))
    if name.startswith("Stacking"):
        task = name.removeprefix("Stacking")
        prefixes = "DecisionTree", "ExtraTrees"
        return estimator_class([(prefix, create_model(prefix + task)) for prefix in prefixes])
    supported_names = estimator_class().get_params()
    parameters = {key: value for key, value in COMMON_PARAMETERS.items() if key in supported_names}
    return estimator_class(**parameters | PARAMETERS.get(name, {}))


def fit_model(name):
    model = create_model(name)
    return model.fit(*make_training_data(model))


def write_missing_files(directory):
    directory.mkdir(exist_ok=True)
    for name in list_estimator_names():
        path = directory / f"{name}.rf"
        if not path.exists():
            model = fit_model(name)
            model.save(path, training_state=name in WITH_TRAINING_STATE)
            path.with_suffix(".json").write_text(json.dumps(compute_predictions(model)) + "\n")


if __name__ == "__main__":
    write_missing_files(DIRECTORIES[VERSION])
