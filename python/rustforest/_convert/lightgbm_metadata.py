"""The pandas categories of a LightGBM model, and the columns that they belong to.

A model stores one list for each column of dtype `category`, in order, but not which columns those
are. The value ranges in `feature_infos` usually determine that.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from .._input import ColumnType
from .categories import create_category_type

# The scores of a column for a list of categories. LightGBM's default declares every unordered
# categorical column, and most columns have a row of their last category.
_DECLARED_SCORE = 2
_LAST_CODE_SCORE = 1


@dataclass(frozen=True)
class _FeatureInfo:
    """What the training values of a feature imply about its dtype."""

    is_categorical: bool
    #: None if LightGBM ignored the feature, and infinite if its values cannot be codes.
    max_code: float | None

    def compute_score(self, category_count: int) -> int | None:
        """Return how well `category_count` categories fit the feature, or None if they cannot."""
        if self.max_code is not None and self.max_code >= category_count:
            return None
        has_last_code = (self.max_code or 0) == category_count - 1
        return _DECLARED_SCORE * self.is_categorical + _LAST_CODE_SCORE * has_last_code


@dataclass(frozen=True)
class _Assignment:
    """The best features for the first few lists of categories."""

    score: int
    features: tuple[int, ...]
    is_unique: bool = True


def find_line(text: str, prefix: str) -> str:
    """Return the rest of the first line that starts with `prefix`, or "" if there is none."""
    start = text.find("\n" + prefix)
    if start < 0:
        return ""
    return text[start + 1 + len(prefix) :].partition("\n")[0]


def read_pandas_categories(text: str) -> list[list[Any]] | None:
    """Return the categories of each column, or None if the training data was not a DataFrame."""
    categories = json.loads(find_line(text, "pandas_categorical:") or "null")
    if categories is None:
        return None
    if type(categories) is not list or any(type(values) is not list for values in categories):
        raise ValueError("pandas_categorical in the LightGBM model is not a list of lists.")
    return categories


def find_category_types(
    text: str,
    names: Sequence[str],
    category_lists: list[list[Any]],
    category_columns: Sequence[str | int] | None,
) -> dict[int, ColumnType]:
    """Return the type of each feature that had the dtype `category`."""
    if not category_lists and not category_columns:
        return {}
    infos = _read_feature_infos(text)
    if len(infos) != len(names):
        raise ValueError(f"feature_infos has {len(infos)} entries, expected {len(names)}.")
    if category_columns is None:
        features = _infer_features(infos, list(map(len, category_lists)))
    else:
        features = sorted({_find_feature(column, names) for column in category_columns})
        if len(features) != len(category_lists):
            raise ValueError(
                f"category_columns has {len(features)} columns, but the model stores the "
                f"categories of {len(category_lists)}."
            )
    types = {}
    for feature, categories in zip(features, category_lists, strict=True):
        if infos[feature].compute_score(len(categories)) is None:
            raise ValueError(
                f"category_columns assigns {len(categories)} categories to {names[feature]!r}, "
                "whose training values were not their codes."
            )
        column_type = create_category_type(categories, feature)
        # LightGBM splits the codes of an undeclared column by thresholds.
        is_categorical = infos[feature].is_categorical
        types[feature] = column_type if is_categorical else replace(column_type, kind="ordinal")
    return types


def _find_feature(column: str | int, names: Sequence[str]) -> int:
    if isinstance(column, str):
        if (name := column.replace(" ", "_")) in names:
            return names.index(name)
    elif column in range(len(names)):
        return int(column)
    raise ValueError(f"category_columns has {column!r}, which is not a feature of the model.")


def _read_feature_infos(text: str) -> list[_FeatureInfo]:
    declared_features = set(find_line(text, "[categorical_feature: ").removesuffix("]").split(","))
    infos = []
    for feature, entry in enumerate(find_line(text, "feature_infos=").split(" ")):
        if entry == "none":
            infos.append(_FeatureInfo(str(feature) in declared_features, None))
        elif entry.startswith("["):
            low, high = map(float, entry[1:-1].split(":"))
            are_codes = low >= 0 and low.is_integer() and high.is_integer()
            infos.append(_FeatureInfo(False, high if are_codes else float("inf")))
        else:
            infos.append(_FeatureInfo(True, max(map(int, entry.split(":")))))
    return infos


def _infer_features(infos: list[_FeatureInfo], category_counts: list[int]) -> Sequence[int]:
    """Return the ascending features with the highest total score, by dynamic programming."""
    best_by_length = {0: _Assignment(0, ())}
    for feature, info in enumerate(infos):
        for length, prefix in list(best_by_length.items()):
            if length == len(category_counts):
                continue
            if (score := info.compute_score(category_counts[length])) is None:
                continue
            extended = replace(
                prefix, score=prefix.score + score, features=(*prefix.features, feature)
            )
            best = best_by_length.get(length + 1)
            if best is None or extended.score > best.score:
                best_by_length[length + 1] = extended
            elif extended.score == best.score:
                best_by_length[length + 1] = replace(best, is_unique=False)
    assignment = best_by_length.get(len(category_counts))
    if assignment is None or not assignment.is_unique:
        raise ValueError(
            f"The model stores the categories of {len(category_counts)} pandas columns, and does "
            "not determine which columns those are. Pass "
            'category_columns=list(X.select_dtypes("category")), with the training frame X.'
        )
    return assignment.features
