"""The parameters of one tree, resolved against the training data."""

import math
import numbers
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from ._input import Schema
from ._types import (
    ClassificationCriterion,
    FromDtype,
    HandleUnknown,
    MissingStrategy,
    RegressionCriterion,
)

#: Constraints of parameters that several estimators have, for `extend_constraints`.
CATEGORICAL_FEATURES = ["array-like", FromDtype, None]
HANDLE_UNKNOWN = [HandleUnknown]
MISSING = [MissingStrategy]
CLASSIFICATION_CRITERIA = [ClassificationCriterion]
REGRESSION_CRITERIA = [RegressionCriterion]

#: No tree has more rows or leaves, or a greater depth, so a larger limit is equivalent to none.
UNLIMITED = 2**32
# A tree takes at least a few hundred bytes, so more than this would exhaust the memory.
_MAX_TREE_COUNT = 2**24


@dataclass(frozen=True)
class TreeParams:
    """The parameters with which the engine fits a tree."""

    criterion: str
    #: The candidate thresholds: "exact", "binned" or "random".
    threshold_mode: str
    max_depth: int | None
    min_samples_split: int
    min_samples_leaf: int
    min_weight_fraction_leaf: float
    max_features: int
    max_leaf_nodes: int | None
    min_impurity_decrease: float
    ccp_alpha: float
    monotonic_signs: list[int]

    @property
    def allows_rounded_values(self) -> bool:
        """Random thresholds read many values, and rounded ones are slower to read."""
        return self.threshold_mode != "random"

    @classmethod
    def from_estimator(
        cls, estimator: Any, threshold_mode: str, schema: Schema, row_count: int
    ) -> TreeParams:
        """Read the validated parameters of a tree or a forest."""
        min_samples_leaf = _resolve_row_count(estimator.min_samples_leaf, row_count)
        min_samples_split = _resolve_row_count(estimator.min_samples_split, row_count)
        max_features = resolve_max_features(estimator.max_features, schema.feature_count)
        return cls(
            criterion=estimator.criterion,
            threshold_mode=threshold_mode,
            max_depth=_clamp_limit(estimator.max_depth),
            min_samples_split=max(min_samples_split, 2 * min_samples_leaf),
            min_samples_leaf=min_samples_leaf,
            min_weight_fraction_leaf=estimator.min_weight_fraction_leaf,
            max_features=min(max_features, schema.feature_count),
            max_leaf_nodes=_clamp_limit(estimator.max_leaf_nodes),
            min_impurity_decrease=estimator.min_impurity_decrease,
            ccp_alpha=estimator.ccp_alpha,
            monotonic_signs=resolve_monotonic_signs(estimator.monotonic_cst, schema),
        )


def check_tree_count(parameter: str, count: int) -> None:
    """Raise `ValueError` for more trees, or boosting rounds, than a model can hold."""
    if count > _MAX_TREE_COUNT:
        raise ValueError(f"{parameter}={count:,} is past the limit, {_MAX_TREE_COUNT:,}.")


def resolve_max_features(max_features: Any, feature_count: int) -> int:
    """Return the number of features that `max_features` selects."""
    if max_features is None:
        return feature_count
    if isinstance(max_features, numbers.Integral):
        return int(max_features)
    if isinstance(max_features, str):
        return max(1, int({"sqrt": math.sqrt, "log2": math.log2}[max_features](feature_count)))
    return max(1, int(max_features * feature_count))


def resolve_monotonic_signs(constraints: Any, schema: Schema) -> list[int]:
    """Resolve `monotonic_cst` to a sign per feature, or to an empty list if it is None."""
    if constraints is None:
        return []
    signs = np.atleast_1d(constraints)
    if signs.shape != (schema.feature_count,):
        shape = signs.shape[0] if signs.ndim == 1 else signs.shape
        raise ValueError(
            f"monotonic_cst has shape {shape} but the input data X has "
            f"{schema.feature_count} features."
        )
    if not np.isin(signs, (-1, 0, 1)).all():
        raise ValueError(
            f"monotonic_cst must be None or an array-like of -1, 0 or 1, but got {np.unique(signs)}"
        )
    for index in schema.categories:
        if signs[index]:
            raise ValueError(
                f"{schema.describe_column(index)} has no order. "
                "Categorical features cannot have monotonic constraints."
            )
    return [int(sign) for sign in signs]


def draw_seed(random_state: Any) -> int:
    """Return the seed from which every tree's random stream is derived."""
    # Setting up NumPy's generator would take as long as a small fit.
    if isinstance(random_state, numbers.Integral):
        return int(random_state)
    return int(check_random_state(random_state).randint(2**63, dtype=np.int64))


def _resolve_row_count(count_or_fraction: Any, total_count: int) -> int:
    if isinstance(count_or_fraction, numbers.Integral):
        return min(int(count_or_fraction), UNLIMITED)
    return min(math.ceil(float(count_or_fraction * total_count)), UNLIMITED)


def _clamp_limit(limit: int | None) -> int | None:
    return None if limit is None else min(int(limit), UNLIMITED)
