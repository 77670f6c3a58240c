"""Conversion of LightGBM models. Treelite reads the trees, and omits what this module restores."""

import math
import os
import re
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._input import Schema
from .input_rules import LIGHTGBM_ZERO_THRESHOLD, InputRules
from .lightgbm_metadata import find_category_types, find_line, read_pandas_categories
from .lightgbm_validation import check_trees
from .treelite_model import (
    SourceTree,
    count_listed_codes,
    create_code_type,
    create_estimator,
    load_with_treelite,
    read_trees,
)

_END_OF_TREES = "\nend of trees"
_DECISION_TYPES = re.compile(r"\ndecision_type=(.*)")
_SPLIT_FEATURES = re.compile(r"\nsplit_feature=(.*)")
# The decision types of a numeric split whose missing value is zero, with the default child on the
# right and on the left. Each maps to the type of the same split whose missing value is NaN.
_NAN_TYPE_BY_ZERO_TYPE = {"4": "8", "6": "10"}


def from_lightgbm(
    model_or_path: Any, *, category_columns: Sequence[str | int] | None = None
) -> Any:
    """Convert a LightGBM model, to predict, explain, save and export it with rustforest.

    Every row reaches the same leaves as in LightGBM. This needs the extra `treelite`.

    Parameters
    ----------
    model_or_path : estimator, lightgbm.Booster, str or path-like
        A fitted estimator, a booster or a model file. A file does not need LightGBM installed.
    category_columns : list of str or int, default=None
        The names or indices of the columns that had the pandas dtype `category` at `fit`. LightGBM
        stores only their categories. None infers the columns, and raises if that is ambiguous.

    Returns
    -------
    ConvertedClassifier or ConvertedRegressor
        A classifier for a classifier, and for a booster or file with a classification objective.

    Raises
    ------
    ValueError
        If rustforest cannot reproduce the model, such as one with linear leaves.
    """
    text = _read_model_text(model_or_path)
    # Treelite would read the importance of a feature named "threshold" as a field of the last tree.
    tree_text = text.partition(_END_OF_TREES)[0]
    if "\nis_linear=1" in tree_text:
        raise ValueError(
            "The model has linear leaves (linear_tree=True), but rustforest's leaves are constants."
        )
    check_trees(tree_text)
    zero_features = _find_zero_as_missing_features(tree_text)
    model = _load_model(_replace_zero_types(tree_text) if zero_features else tree_text)
    trees = [_adjust_thresholds(tree) for tree in read_trees(model, model.num_tree, "data_count")]

    names = tuple(find_line(text, "feature_names=").split(" "))
    if not len(names) == len(set(names)) == model.num_feature:
        raise ValueError(f"feature_names does not have {model.num_feature} distinct names.")
    pandas_categories = read_pandas_categories(text)
    types = find_category_types(text, names, pandas_categories or [], category_columns)
    code_types = {
        feature: create_code_type(code_count, feature)
        for feature, code_count in count_listed_codes(trees).items()
        if feature not in types
    }
    has_default_names = all(name == f"Column_{index}" for index, name in enumerate(names))
    schema = Schema(len(names), None if has_default_names else names, types | code_types)
    rules = InputRules(
        "lightgbm",
        code_features=tuple(sorted(code_types)),
        uses_pandas_codes=pandas_categories is None,
        missing_value=0.0 if zero_features else math.nan,
        missing_value_features=tuple(sorted(zero_features)),
    )
    return create_estimator(model_or_path, model, trees, schema, rules)


def _read_model_text(source: Any) -> str:
    """Return the model file's contents, up to the best iteration."""
    if isinstance(source, str | os.PathLike):
        text = Path(source).read_text(encoding="utf-8", errors="replace")
    elif hasattr(type(source), "booster_"):
        check_is_fitted(source)
        if source.get_params().get("pred_early_stop"):
            raise ValueError("pred_early_stop skips trees for some rows, which is not supported.")
        text = source.booster_.model_to_string()
    elif hasattr(type(source), "model_to_string"):
        text = source.model_to_string()
    else:
        raise TypeError(
            "from_lightgbm converts a LightGBM estimator, Booster or model file, but got a "
            f"{type(source).__module__}.{type(source).__qualname__}."
        )
    if not text.startswith("tree\n") or _END_OF_TREES not in text:
        raise ValueError(f"{source} is not a complete LightGBM model file in the text format.")
    return text


def _load_model(text: str) -> Any:
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "model.txt")
        path.write_text(text, encoding="utf-8")
        return load_with_treelite("load_lightgbm_model", path, "LightGBM")


def _find_zero_as_missing_features(text: str) -> set[int]:
    """Return the features that have a split at which zero is a missing value."""
    decision_types = " ".join(_DECISION_TYPES.findall(text)).split()
    if _NAN_TYPE_BY_ZERO_TYPE.keys().isdisjoint(decision_types):
        return set()
    features = " ".join(_SPLIT_FEATURES.findall(text)).split()
    splits = set(zip(map(int, features), decision_types, strict=True))
    zero_features = {feature for feature, kind in splits if kind in _NAN_TYPE_BY_ZERO_TYPE}
    for feature, kind in splits:
        if feature in zero_features and kind in _NAN_TYPE_BY_ZERO_TYPE.values():
            raise ValueError(
                f"Zero is a missing value in some splits on feature {feature} and not in others, "
                "which is not supported. Use one value of zero_as_missing for all iterations."
            )
    return zero_features


def _replace_zero_types(text: str) -> str:
    """Make Treelite keep the default child of every split. It discards it under zero_as_missing."""

    def replace_line(match: re.Match[str]) -> str:
        kinds = (_NAN_TYPE_BY_ZERO_TYPE.get(kind, kind) for kind in match[1].split())
        return f"\ndecision_type={' '.join(kinds)}"

    return _DECISION_TYPES.sub(replace_line, text)


def _adjust_thresholds(tree: SourceTree) -> SourceTree:
    """Move the thresholds near zero, so that all values that LightGBM reads as 0 go one way."""
    limit = LIGHTGBM_ZERO_THRESHOLD
    threshold = tree.nodes.threshold
    adjusted = np.where(threshold < 0, math.nextafter(-limit, -1), limit)
    threshold = np.where(np.abs(threshold) <= limit, adjusted, threshold)
    return replace(tree, nodes=replace(tree.nodes, threshold=threshold))
