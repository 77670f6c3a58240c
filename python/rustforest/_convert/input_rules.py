"""How LightGBM or XGBoost reads a table, where that differs from rustforest's own estimators."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from .._input import Schema
from .._serialization import check_state, register_record

type Library = Literal["lightgbm", "xgboost"]

#: LightGBM's `kZeroThreshold`. It reads a value of at most this magnitude as zero.
LIGHTGBM_ZERO_THRESHOLD = float(np.float32(1e-35))


@dataclass(frozen=True)
class CodeRule:
    """How the numbers of a categorical feature map to its codes."""

    casts_to_float32: bool
    #: The smallest value that is truncated to code 0.
    min_value: float
    code_count: int
    #: The result for a value that is no code, or None if such a value is an error.
    fallback: float | None


@dataclass(frozen=True)
class FeatureRule:
    """The rule of one column, in the format that `_core.FeatureRules` reads."""

    column: int
    description: str
    #: The inclusive bounds of the values that become NaN.
    missing_range: tuple[float, float] | None
    codes: CodeRule | None


@register_record("InputRules")
@dataclass(frozen=True)
class InputRules:
    """The input conventions of a converted model."""

    library: Library
    #: The categorical features whose categories have no names. Their values are the codes.
    code_features: tuple[int, ...] = ()
    #: Whether a pandas categorical column stands for its own codes, because no names are stored.
    uses_pandas_codes: bool = False
    #: A number that is missing in addition to NaN, in each of `missing_value_features`.
    missing_value: float = math.nan
    missing_value_features: tuple[int, ...] = ()

    @property
    def missing_range(self) -> tuple[float, float]:
        """The inclusive bounds of the `float64` values that equal `missing_value`."""
        if self.library == "lightgbm":
            return -LIGHTGBM_ZERO_THRESHOLD, LIGHTGBM_ZERO_THRESHOLD
        return (
            _find_rounding_bound(self.missing_value, -math.inf),
            _find_rounding_bound(self.missing_value, math.inf),
        )

    def create_feature_rules(self, schema: Schema, features: Sequence[int]) -> list[FeatureRule]:
        """Return the rules for a matrix whose columns are `features`."""
        missing_ranges = dict.fromkeys(self.missing_value_features, self.missing_range)
        code_rules = self._create_code_rules(schema)
        return [
            FeatureRule(
                column,
                schema.describe_column(feature),
                missing_ranges.get(feature),
                code_rules.get(feature),
            )
            for column, feature in enumerate(features)
            if feature in missing_ranges or feature in code_rules
        ]

    def _create_code_rules(self, schema: Schema) -> Mapping[int, CodeRule]:
        code_features = set(self.code_features)
        rules = {}
        for feature, categories in schema.categories.items():
            code_count = len(categories)
            if self.library == "lightgbm" or not categories:
                # LightGBM truncates toward zero, and routes an invalid code like NaN.
                rules[feature] = CodeRule(False, math.nextafter(-1, 0), code_count, math.nan)
            else:
                # XGBoost routes an invalid code like one that no split lists, and not like NaN.
                # The last code of a code feature is reserved for that.
                fallback = code_count - 1 if feature in code_features else None
                rules[feature] = CodeRule(True, 0.0, code_count, fallback)
        return rules

    def _validate_state(self) -> None:
        is_valid = not self.missing_value_features or not math.isnan(self.missing_value)
        check_state(is_valid, "missing_value_features requires a missing_value")


def _find_rounding_bound(value: float, direction: float) -> float:
    """Return the furthest `float64` toward `direction` that has the same `float32` as `value`."""
    with np.errstate(over="ignore"):
        rounded = np.float32(value)
        neighbor = np.nextafter(rounded, np.float32(direction))
        if not np.isfinite(rounded) or not np.isfinite(neighbor):
            return float(rounded)
    midpoint = (float(rounded) + float(neighbor)) / 2
    return midpoint if np.float32(midpoint) == rounded else math.nextafter(midpoint, -direction)
