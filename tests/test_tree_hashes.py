"""Pins the tree bytes for a seed, so that a refactoring cannot change a model unnoticed.

After a deliberate change to the models, run this file as a script to record the new hashes.
"""

import hashlib
import json
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import is_classifier

import rustforest as rf

HASH_FILE = Path(__file__).parent / "frozen" / "tree_hashes.json"
ROW_COUNT = 1500
CATEGORICAL_FEATURES = [4, 5]
CLASSIFICATION_CRITERIA = ["gini", "entropy"]
REGRESSION_CRITERIA = ["squared_error", "absolute_error", "poisson"]
MISSING_MODES = ["learn", "impute", "skip"]
#: Each reaches a separate path of the tree builder.
FOREST_PARAMETERS = [
    {"max_leaf_nodes": 40},
    {"min_samples_leaf": 5, "ccp_alpha": 0.001},
    {"min_impurity_decrease": 0.001, "max_features": 2},
    {"max_samples": 0.5, "max_depth": 6},
]


def make_data(variant):
    """Return `X`, `y` and weights. `RandomState` and exact arithmetic are the same everywhere."""
    rng = np.random.RandomState(0)
    X = rng.randint(-2000, 2000, (ROW_COUNT, 6)) / 512
    X[:, 2] = np.floor(X[:, 2])
    X[:, 3] *= X[:, 3] > 2
    X[:, 4] = rng.randint(0, 7, ROW_COUNT)
    X[:, 5] = rng.randint(0, 300, ROW_COUNT)
    signal = X[:, 0] * X[:, 1] + X[:, 2] + X[:, 3] + X[:, 4] % 3 + 4 * (X[:, 5] % 2)
    y = np.abs(signal + rng.randint(-512, 512, ROW_COUNT) / 256) + 0.25
    weights = rng.randint(0, 30, ROW_COUNT) / 8 if variant == "weighted" else None
    if variant == "complete":
        return X[:, :4], y, None
    X[rng.randint(0, 10, X.shape) == 0] = np.nan
    if variant == "multioutput":
        y = np.column_stack([y, y[::-1]])
    return sparse.csr_array(X) if variant == "sparse" else X, y, weights


def list_cases():
    """Yield the class name, the parameters and the data variant of each pinned model."""
    for task, criteria in (
        ("Classifier", CLASSIFICATION_CRITERIA),
        ("Regressor", REGRESSION_CRITERIA),
    ):
        for prefix, criterion in product(["DecisionTree", "RandomForest", "ExtraTrees"], criteria):
            for missing in MISSING_MODES:
                yield prefix + task, {"criterion": criterion, "missing": missing}, "mixed"
            for variant in "complete", "weighted", "multioutput", "sparse":
                yield prefix + task, {"criterion": criterion}, variant
        yield f"ExtraTree{task}", {}, "mixed"
        for parameters in FOREST_PARAMETERS:
            yield f"RandomForest{task}", parameters, "mixed"
        for prefix, variant in product(
            ["AdaBoost", "Bagging", "HistGradientBoosting"], ["mixed", "weighted", "sparse"]
        ):
            yield prefix + task, {}, variant
        yield (
            f"Bagging{task}",
            {"max_features": 0.5, "bootstrap": False, "max_samples": 0.7},
            "mixed",
        )
    for name in "RandomForestRegressor", "HistGradientBoostingRegressor":
        yield name, {"monotonic_cst": [0, 0, 1, -1, 0, 0]}, "mixed"
    for parameters in {"bootstrap": "stratified"}, {"class_weight": "balanced_subsample"}:
        yield "RandomForestClassifier", parameters, "mixed"
    for sampling in "under", "over", "smote":
        yield "BalancedRandomForestClassifier", {"sampling": sampling}, "mixed"
    yield "RandomForestQuantileRegressor", {}, "mixed"
    for loss in "absolute_error", "poisson", "gamma":
        yield "HistGradientBoostingRegressor", {"loss": loss}, "mixed"
    for parameters in [
        {"loss": "quantile", "quantile": 0.25},
        {"max_features": 0.5, "interaction_cst": "pairwise", "l2_regularization": 1.0},
        {"early_stopping": True},
    ]:
        yield "HistGradientBoostingRegressor", parameters, "mixed"
    for task, variant in product(["Classifier", "Regressor"], ["complete", "weighted", "sparse"]):
        yield f"GradientBoosting{task}", {}, variant
    yield "GradientBoostingClassifier", {"loss": "exponential"}, "weighted"
    for loss in "absolute_error", "huber", "quantile":
        yield "GradientBoostingRegressor", {"loss": loss, "subsample": 0.5}, "complete"
    for name, variant in product(
        ["IsolationForest", "RandomTreesEmbedding"], ["complete", "mixed", "weighted", "sparse"]
    ):
        yield name, {}, variant
    for task in "Classifier", "Regressor":
        yield f"AutoEnsemble{task}", {}, "weighted"
    yield "IsolationForest", {"bootstrap": True, "max_features": 0.5}, "mixed"
    for variant in "complete", "mixed", "sparse":
        yield "RandomSurvivalForest", {}, variant
    yield "RandomSurvivalForest", {"bootstrap": False, "max_leaf_nodes": 80}, "weighted"


def compute_tree_hash(name, parameters, variant):
    X, y, weights = make_data(variant)
    model = getattr(rf, name)(random_state=7, **parameters)
    defaults = {"n_estimators": 3, "max_iter": 5}
    defaults["categorical_features"] = None if variant == "complete" else CATEGORICAL_FEATURES
    model.set_params(**{key: defaults[key] for key in defaults.keys() & model.get_params()})
    if is_classifier(model):
        y = np.digitize(y, [4] if variant == "weighted" else [2, 5, 9])
    if name == "RandomSurvivalForest":
        y = np.column_stack([np.arange(ROW_COUNT) % 4 > 0, y])
    model.fit(X, y, sample_weight=weights)
    return hashlib.sha256(model._fitted.trees.to_bytes(0)).hexdigest()[:16]


CASES = {
    f"{name} {parameters} {variant}": (name, parameters, variant)
    for name, parameters, variant in list_cases()
}


@pytest.mark.parametrize("case", CASES)
def test_tree_bytes_match_the_recorded_hash(case):
    assert compute_tree_hash(*CASES[case]) == json.loads(HASH_FILE.read_text())[case]


if __name__ == "__main__":
    hashes = {case: compute_tree_hash(*arguments) for case, arguments in CASES.items()}
    HASH_FILE.write_text(json.dumps(hashes, indent=0) + "\n")
