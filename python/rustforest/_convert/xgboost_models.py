"""Conversion of XGBoost models. Treelite reads the trees, and XGBoost provides their metadata."""

import importlib
import json
import math
import os
from pathlib import Path
from typing import Any

from sklearn.utils.validation import check_is_fitted

from .._input import Schema
from .categories import create_category_type
from .input_rules import InputRules
from .treelite_model import (
    count_listed_codes,
    create_code_type,
    create_estimator,
    load_with_treelite,
    read_trees,
)


def from_xgboost(model_or_path: Any, *, missing: float | None = None) -> Any:
    """Convert an XGBoost model, to predict, explain, save and export it with rustforest.

    Every row reaches the same leaves as in XGBoost. This needs XGBoost and the extra `treelite`.

    Parameters
    ----------
    model_or_path : estimator, xgboost.Booster, str or path-like
        A fitted estimator, a booster or a model file. As in their own `predict`, an estimator and
        its file end at the best iteration, and a booster and its file have all iterations.
    missing : float, default=None
        A number that stands for a missing value, in addition to NaN. None is the estimator's
        parameter `missing`. A booster or a file does not store it.

    Returns
    -------
    ConvertedClassifier or ConvertedRegressor
        A classifier for a classifier, and for a booster or file with a classification objective.

    Raises
    ------
    ValueError
        If rustforest cannot reproduce the model, such as a linear booster.
    """
    booster = _get_booster(model_or_path)
    config = json.loads(booster.save_config())
    if config["learner"]["gradient_booster"]["name"] == "gblinear":
        raise ValueError('The model is linear (booster="gblinear"), and has no trees to convert.')
    model = load_with_treelite("from_xgboost", booster, "XGBoost")
    is_estimator = hasattr(model_or_path, "get_booster")
    tree_count = model.num_tree
    best_iteration = booster.attr("best_iteration")
    # `save_model` of an estimator adds the attribute `scikit_learn`.
    if best_iteration is not None and (is_estimator or booster.attr("scikit_learn") is not None):
        trees_per_round = tree_count // booster.num_boosted_rounds()
        tree_count = min(tree_count, trees_per_round * (int(best_iteration) + 1))
    trees = read_trees(model, tree_count, "sum_hess")

    types = {
        feature: create_category_type(info["categories"], feature)
        for feature, info in model.categorical_info.items()
    }
    # The additional code stands for all those that no split lists.
    code_types = {
        feature: create_code_type(code_count + 1, feature)
        for feature, code_count in count_listed_codes(trees).items()
        if feature not in types
    }
    names = booster.feature_names
    schema = Schema(model.num_feature, tuple(names) if names else None, types | code_types)
    if missing is None and is_estimator:
        missing = model_or_path.missing
    missing_value = math.nan if missing is None else float(missing)
    missing_value_features = set() if math.isnan(missing_value) else set(range(model.num_feature))
    # Before 3.5, XGBoost also compares `missing` with the codes of a frame's categorical columns.
    if config["version"] >= [3, 5]:
        missing_value_features -= types.keys()
    rules = InputRules(
        "xgboost",
        code_features=tuple(sorted(code_types)),
        uses_pandas_codes=not types,
        missing_value=missing_value,
        missing_value_features=tuple(sorted(missing_value_features)),
    )
    estimator = create_estimator(model_or_path, model, trees, schema, rules)
    # XGBoost raises an error for a category that did not occur at fit.
    return estimator.set_params(handle_unknown="error")


def _get_booster(source: Any) -> Any:
    if isinstance(source, str | os.PathLike):
        xgboost = importlib.import_module("xgboost")
        contents = bytearray(Path(source).read_bytes())
        if not contents.startswith(b"{"):
            raise ValueError(f"{source} is not an XGBoost model file in JSON or UBJSON.")
        return xgboost.Booster(model_file=contents)
    if hasattr(type(source), "get_booster"):
        check_is_fitted(source)
        return source.get_booster()
    if hasattr(type(source), "save_raw"):
        return source
    raise TypeError(
        "from_xgboost converts an XGBoost estimator, Booster or model file, but got a "
        f"{type(source).__module__}.{type(source).__qualname__}."
    )
