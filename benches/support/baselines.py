"""The estimators of rustforest and of the libraries that it is compared with.

A library is imported only when one of its estimators is requested.
"""

import importlib
import importlib.util
from collections.abc import Callable
from functools import partial
from typing import Any

from .datasets import TrainTestSplit
from .harness import THREAD_COUNT, Runner, create_estimator_runner

ENSEMBLE_MODULES = {"rustforest": "rustforest", "scikit-learn": "sklearn.ensemble"}
TREE_MODULES = {"rustforest": "rustforest", "scikit-learn": "sklearn.tree"}
FOREST_MODULES = dict(ENSEMBLE_MODULES)
# scikit-learn-intelex exists only for x86-64.
if importlib.util.find_spec("sklearnex"):
    FOREST_MODULES["intelex"] = "sklearnex.ensemble"
BOOSTING_LIBRARIES = ("rustforest", "LightGBM", "XGBoost", "scikit-learn")


def import_class(module_name: str, class_name: str) -> Callable[..., Any]:
    return getattr(importlib.import_module(module_name), class_name)


def get_forest_class(
    library: str, split: TrainTestSplit, family: str = "RandomForest"
) -> Callable[..., Any]:
    return import_class(FOREST_MODULES[library], family + split.estimator_suffix)


def is_supported_by_intelex(split: TrainTestSplit, family: str, **params: Any) -> bool:
    """Return whether intelex fits this forest natively. It can silently fall back to sklearn."""
    forest_class = get_forest_class("intelex", split, family)
    forest = forest_class(**params | {"n_estimators": 1})
    forest.fit(split.X, split.y, **split.fit_params)
    return hasattr(forest, "_onedal_estimator")


def create_forest_runner(
    library: str,
    split: TrainTestSplit,
    tree_count: int,
    family: str = "RandomForest",
    **params: Any,
) -> Runner:
    """Return a runner for the forest of `library`, on all threads unless `params` sets `n_jobs`."""
    params = {"n_estimators": tree_count, "n_jobs": THREAD_COUNT} | params
    return create_estimator_runner(get_forest_class(library, split, family), split, **params)


def create_forest_runners(
    split: TrainTestSplit, tree_count: int, family: str = "RandomForest", **params: Any
) -> dict[str, Runner]:
    """Return a runner for each library that fits this forest natively, rustforest first."""
    return {
        library: create_forest_runner(library, split, tree_count, family, **params)
        for library in FOREST_MODULES
        if library != "intelex" or is_supported_by_intelex(split, family, **params)
    }


def create_categorical_runners(
    split: TrainTestSplit, tree_count: int, categorical_features: list[int]
) -> dict[str, Runner]:
    """rustforest splits subsets of categories, where the baselines split their ordinal codes."""
    runner = create_forest_runner(
        "rustforest", split, tree_count, categorical_features=categorical_features
    )
    return create_forest_runners(split, tree_count) | {"rustforest": runner}


def create_tree_runners(
    split: TrainTestSplit, family: str = "DecisionTree", **params: Any
) -> dict[str, Runner]:
    """Return a runner for each library that has a single decision tree."""
    class_name = family + split.estimator_suffix
    return {
        library: create_estimator_runner(import_class(module_name, class_name), split, **params)
        for library, module_name in TREE_MODULES.items()
    }


def create_boosting_runner(library: str, split: TrainTestSplit, iteration_count: int) -> Runner:
    """Return a runner for gradient boosting with 31 leaves, 255 bins and learning rate 0.1."""
    suffix = split.estimator_suffix
    common_params = {
        "n_estimators": iteration_count,
        "learning_rate": 0.1,
        "max_bin": 255,
        "n_jobs": THREAD_COUNT,
    }
    match library:
        case "LightGBM":
            booster_class = import_class("lightgbm", f"LGBM{suffix}")
            params = common_params | {"verbose": -1}
        case "XGBoost":
            booster_class = import_class("xgboost", f"XGB{suffix}")
            params = common_params | {"grow_policy": "lossguide", "max_leaves": 31, "max_depth": 0}
        case _:
            booster_class = import_class(ENSEMBLE_MODULES[library], f"HistGradientBoosting{suffix}")
            params = {"max_iter": iteration_count, "early_stopping": False}
    return create_estimator_runner(booster_class, split, **params)


def create_boosting_runners(split: TrainTestSplit, iteration_count: int) -> dict[str, Runner]:
    return {
        library: create_boosting_runner(library, split, iteration_count)
        for library in BOOSTING_LIBRARIES
    }


def _create_adaboost(library: str, suffix: str, random_state: int) -> Any:
    adaboost_class = import_class(ENSEMBLE_MODULES[library], f"AdaBoost{suffix}")
    return adaboost_class(random_state=random_state)


def _create_bagging(library: str, suffix: str, random_state: int) -> Any:
    bagging_class = import_class(ENSEMBLE_MODULES[library], f"Bagging{suffix}")
    return bagging_class(n_estimators=20, n_jobs=THREAD_COUNT, random_state=random_state)


def _create_stacking(library: str, suffix: str, random_state: int) -> Any:
    module_name = ENSEMBLE_MODULES[library]
    params = {"bootstrap": True, "n_jobs": THREAD_COUNT, "random_state": random_state}
    forests = [
        (family, import_class(module_name, family + suffix)(**params))
        for family in ("RandomForest", "ExtraTrees")
    ]
    stacking_class = import_class(module_name, f"Stacking{suffix}")
    return stacking_class(forests, cv="oob" if library == "rustforest" else 5)


META_ESTIMATORS = {
    "adaboost": _create_adaboost,
    "bagging": _create_bagging,
    "stacking": _create_stacking,
}


def create_meta_estimator_runners(name: str, split: TrainTestSplit) -> dict[str, Runner]:
    """Return runners for rustforest and scikit-learn. `name` is a key of `META_ESTIMATORS`."""
    return {
        library: create_estimator_runner(
            partial(META_ESTIMATORS[name], library, split.estimator_suffix), split
        )
        for library in ENSEMBLE_MODULES
    }
