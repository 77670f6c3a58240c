"""Converts the values of one column to its fitted type, by the same rules for any row count."""

import math
from collections.abc import Sequence
from functools import cached_property
from itertools import repeat
from typing import Any

import numpy as np

from .. import _core
from .._types import Array, Floats
from . import conventions
from .category_index import UNKNOWN, CategoryIndex
from .column_type import ColumnType
from .columns import Column, NumericColumn, partition_values, to_numeric_column
from .errors import ColumnError
from .values import VALUE_KIND_DESCRIPTIONS

# `ParsedTexts.select_values` gives NaN for an index that is no convention's.
_NO_CONVENTION = 2**16
# A request has few patterns per column. The bound keeps arbitrary input from growing the cache.
_MAX_CACHED_PLANS = 256

type ConvertedValues = Sequence[float] | Array


class ColumnConverter:
    """Converts a column that had no value at `fit`: no tree reads it, so it accepts anything."""

    def convert_values(self, values: list[Any], reject_unknown: bool) -> ConvertedValues:
        """Convert Python objects. With `reject_unknown`, an unknown value raises an error."""
        return [math.nan] * len(values)

    def convert_numbers(self, column: NumericColumn, reject_unknown: bool) -> Array:
        """Convert a column of a numeric or temporal dtype."""
        return np.full(len(column.values), np.nan)

    def convert_column(self, column: Column, reject_unknown: bool) -> Array:
        """Return the numbers that the trees compare, with NaN for missing and unknown values."""
        if isinstance(column, NumericColumn):
            return self.convert_numbers(column, reject_unknown)
        return column.expand_values(self.convert_values(column.values, reject_unknown))


def create_converter(column_type: ColumnType) -> ColumnConverter:
    """Return the converter for a column type."""
    if column_type.has_categories:
        return CategoryConverter(column_type) if column_type.categories else ColumnConverter()
    return ColumnConverter() if column_type.kind == "empty" else OrderedConverter(column_type)


def _make_unknown_error(value: Any) -> ColumnError:
    shown = repr(value) if isinstance(value, str) else str(value)
    return ColumnError(
        f'holds {shown}, which is unknown: it did not occur at fit, and handle_unknown="error". '
        'Use handle_unknown="missing" to treat it as a missing value.'
    )


class CategoryConverter(ColumnConverter):
    """Converts values to category codes."""

    def __init__(self, column_type: ColumnType) -> None:
        self.index = CategoryIndex(column_type)

    def convert_values(self, values: list[Any], reject_unknown: bool) -> ConvertedValues:
        codes = self.index.find_codes(values)
        if UNKNOWN not in codes:
            return codes
        if reject_unknown:
            raise _make_unknown_error(values[codes.index(UNKNOWN)])
        return [math.nan if code == UNKNOWN else code for code in codes]

    def convert_numbers(self, column: NumericColumn, reject_unknown: bool) -> Array:
        return self.convert_column(column.factorize_values(), reject_unknown)


class OrderedConverter(ColumnConverter):
    """Converts values to numbers, or to microseconds."""

    def __init__(self, column_type: ColumnType) -> None:
        self.column_type = column_type
        self._plans: dict[tuple[_core.TextPattern, ...], list[int]] = {}

    def convert_values(self, values: list[Any], reject_unknown: bool) -> ConvertedValues:
        parts = partition_values(values)
        if not parts.non_texts:
            return self._convert_texts(parts.texts, reject_unknown)
        numbers = self.convert_numbers(to_numeric_column(parts.non_texts), reject_unknown)
        if parts.text_mask is None:
            return numbers
        converted = np.empty(len(values))
        converted[parts.text_mask] = self._convert_texts(parts.texts, reject_unknown)
        converted[~parts.text_mask] = numbers
        return converted

    def convert_numbers(self, column: NumericColumn, reject_unknown: bool) -> Array:
        values = column.to_array()
        if column.kind != self.column_type.kind and not column.is_empty():
            raise self._make_type_error(VALUE_KIND_DESCRIPTIONS[column.kind])
        if self.column_type.unit == "%":
            self._check_no_bare_number(values)
        if self.column_type.has_point_grouped_integers and column.values.dtype.kind == "f":
            # A CSV reader that sees only "1.234" and "56" gives 1.234 and 56.0.
            magnitudes = np.abs(values)
            if (is_suspect := (magnitudes >= 1) & (magnitudes < 1000)).any():
                raise ColumnError(
                    f"had a point as its thousands separator at fit, so {values[is_suspect][0]} is "
                    "ambiguous. Pass the column as text, or convert it to numbers before fit."
                )
        return values

    def _check_no_bare_number(self, values: Array) -> None:
        if (is_nonzero := np.abs(values) > 0).any():
            raise ColumnError(
                f"holds percentages, so {values[is_nonzero][0]} without a percent sign is "
                "ambiguous. Add the sign, or convert the column to numbers before fit."
            )

    def _convert_texts(self, texts: list[str], reject_unknown: bool) -> Floats:
        parsed = _core.ParsedTexts(texts)
        patterns = tuple(parsed.patterns)
        plan = self._plans.get(patterns)
        is_fully_parsed = plan is not None
        if plan is None:
            plan = self._select_conventions(texts, parsed)
        values = parsed.select_values(plan)
        if text_values := self.column_type.text_values:
            stored = np.fromiter(map(text_values.get, map(str.strip, texts), repeat(np.nan)), float)
            values = np.where(np.isnan(stored), values, stored)
        if is_fully_parsed:
            return values
        is_cacheable = len(self._plans) < _MAX_CACHED_PLANS
        for index, pattern in enumerate(patterns):
            if plan[index] == _NO_CONVENTION and pattern.kind != "missing":
                is_unparsed = (parsed.pattern_indices == index) & np.isnan(values)
                for text_index in np.flatnonzero(is_unparsed).tolist():
                    text = texts[text_index]
                    values[text_index] = self._convert_unparsed(text, pattern, reject_unknown)
                is_cacheable = False
            elif self.column_type.unit == "%" and pattern.kind == "numeric" and not pattern.unit:
                self._check_no_bare_number(values[parsed.pattern_indices == index])
                is_cacheable = False
        if is_cacheable:
            self._plans[patterns] = plan
        return values

    def _select_conventions(self, texts: list[str], parsed: _core.ParsedTexts) -> list[int]:
        """Return the convention for each pattern. It must suit the fitted format and the batch."""
        column_type = self.column_type
        kind = column_type.kind
        patterns = parsed.patterns
        batch_mask = conventions.intersect_masks(
            pattern for pattern in patterns if conventions.is_of_kind(pattern, kind)
        )
        allowed_mask = batch_mask & conventions.to_mask(column_type.conventions, kind)
        plan = []
        for index, pattern in enumerate(patterns):
            if not conventions.is_of_kind(pattern, kind):
                plan.append(_NO_CONVENTION)
                continue
            mask = allowed_mask
            if not column_type.conventions:
                mask = conventions.restrict_literal(pattern, allowed_mask)
            convention = conventions.select_convention(pattern, mask)
            # "12%" may stand for 12 or for 0.12, unless the column had percentages at fit.
            has_other_unit = pattern.unit not in ("", column_type.unit) and (
                column_type.unit != "" or pattern.unit == "%"
            )
            if convention is None or has_other_unit:
                text = texts[int((parsed.pattern_indices == index).argmax())]
                if has_other_unit:
                    raise self._make_type_error(f"amounts in {pattern.unit}, such as {text!r}")
                raise ColumnError(f"{conventions.describe_ambiguity(text, kind)}.")
            plan.append(convention)
        return plan

    def _convert_unparsed(
        self, text: str, pattern: _core.TextPattern, reject_unknown: bool
    ) -> float:
        """Return the value of a text that is not of the column's kind."""
        if (value := self._value_by_folded_text.get(text.strip().casefold())) is not None:
            return value
        kind = self.column_type.kind
        if pattern.kind in VALUE_KIND_DESCRIPTIONS and kind != "numeric":
            raise self._make_type_error(
                f"{VALUE_KIND_DESCRIPTIONS[pattern.kind]}, such as {text!r}"
            )
        if not self.column_type.is_text:
            raise self._make_type_error(f"text, such as {text!r}")
        if reject_unknown:
            raise _make_unknown_error(text)
        return math.nan

    @cached_property
    def _value_by_folded_text(self) -> dict[str, float]:
        return {text.casefold(): value for text, value in self.column_type.text_values.items()}

    def _make_type_error(self, actual: str) -> ColumnError:
        return ColumnError(
            f"held {self.column_type.describe_contents()} at fit, and now holds {actual}. "
            "Convert it to the type that it had at fit."
        )
