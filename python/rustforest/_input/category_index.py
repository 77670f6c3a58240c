"""Finds the category that a value stands for."""

import math
import re
import unicodedata
from collections.abc import Hashable, Iterator
from functools import cached_property, partial
from itertools import compress, count, repeat
from typing import Any

import numpy as np

from .. import _core
from . import conventions
from .column_type import ColumnType
from .values import TemporalValue, normalize_value

#: The code of a value that is not missing, and matches no category.
UNKNOWN = -1

_MIN_LARGE_VALUE_COUNT = 10_000
_INTEGER = re.compile(r"([+-]?[0-9]{1,400})(?:\.0*)?")
_INTERVAL = re.compile(r"([(\[])([^,]+),([^,]+)([)\]])")
# `float64` rounds 64-bit integers in this range.
_WIDE_INTEGERS = range(2**53, 2**64 + 1)


class CategoryIndex:
    """Matches values to categories: exactly, or else to the one category with an equal key."""

    def __init__(self, column_type: ColumnType) -> None:
        self.column_type = column_type

    @cached_property
    def code_by_category(self) -> dict[Any, float]:
        """The code of each category."""
        return dict(zip(self.column_type.categories, count()))

    def find_codes(self, values: list[Any]) -> list[float]:
        """Return the code of each value, NaN if it is missing, or `UNKNOWN`."""
        codes = self._find_exact_codes(values)
        if UNKNOWN not in codes:
            return codes
        indices = list(compress(count(), map(float(UNKNOWN).__eq__, codes)))
        unmatched = list(map(values.__getitem__, indices))
        for position in self._find_candidates(unmatched):
            codes[indices[position]] = self._find_code(unmatched[position])
        return codes

    def _find_exact_codes(self, values: list[Any]) -> list[float]:
        categories = self.column_type.categories
        # For this many values, a temporary table in Rust is faster than the dict.
        is_large = len(values) > max(_MIN_LARGE_VALUE_COUNT, len(categories) // 4)
        if is_large and {*map(type, values), *map(type, categories)} == {str}:
            return list(_core.find_texts(categories, values).tolist())
        try:
            return list(map(self.code_by_category.get, values, repeat(UNKNOWN)))
        except TypeError:
            return [UNKNOWN] * len(values)  # `normalize_value` names the unhashable type.

    def _find_candidates(self, values: list[Any]) -> Iterator[int]:
        """Yield the indices of the values that may match. Most new identifiers cannot."""
        if len(values) == 1 or set(map(type, values)) != {str}:
            return iter(range(len(values)))
        parsed = _core.ParsedTexts(values)
        is_parsed = np.array([pattern.kind != "unparsed" for pattern in parsed.patterns])
        is_candidate = is_parsed[parsed.pattern_indices]
        folded = list(_fold_texts(values))
        is_candidate |= np.fromiter(map(self._code_by_folded.__contains__, folded), np.bool_)
        is_candidate |= np.fromiter(map(str.startswith, folded, repeat(("(", "["))), np.bool_)
        return iter(np.flatnonzero(is_candidate).tolist())

    def _find_code(self, raw_value: Any) -> float:
        value = normalize_value(raw_value)
        if value is None:
            return math.nan
        exact_key = value.microseconds if isinstance(value, TemporalValue) else value
        if exact_key in self.code_by_category:
            return self.code_by_category[exact_key]
        code = self._match_text(value) if isinstance(value, str) else self._match_key(value)
        if code == UNKNOWN and not isinstance(raw_value, str | int | float):
            code = self.code_by_category.get(str(raw_value), UNKNOWN)
        if code >= 0 and self.column_type.matches_exactly:
            category = self.column_type.categories[int(code)]
            # The text of a `pandas.Interval` depends on the dtype of its bounds.
            is_interval = isinstance(value, str) and not isinstance(raw_value, str | bytes)
            is_same_type = type(value) is type(category) and not is_interval
            return UNKNOWN if is_same_type else code
        return code

    def _match_text(self, text: str) -> float:
        if text.strip() in self.code_by_category:
            return self.code_by_category[text.strip()]
        (folded,) = _fold_texts([text])
        if folded in self._code_by_folded:
            return self._code_by_folded[folded]
        key = _parse_key(text)
        if key is None:
            is_marker = _core.ParsedTexts([text]).patterns[0].kind == "missing"
            return math.nan if is_marker else UNKNOWN
        code = self._match_key(key)
        # As texts, "3.1" and "3.10" are different codes.
        is_text_category = code >= 0 and isinstance(self.column_type.categories[int(code)], str)
        return UNKNOWN if is_text_category and isinstance(key, float) else code

    def _match_key(self, key: Hashable) -> float:
        if key in self._code_by_key or not isinstance(key, int | float):
            return self._code_by_key.get(key, UNKNOWN)
        # One side may have been rounded: to `float32`, or from a 64-bit integer to `float64`.
        rounded = _round_number(key)
        if rounded == key and isinstance(key, float):
            return self._code_by_rounded.get(key, UNKNOWN)
        code = self._code_by_key.get(rounded, UNKNOWN)
        is_float_category = code >= 0 and isinstance(self.column_type.categories[int(code)], float)
        return code if is_float_category else UNKNOWN

    @cached_property
    def _code_by_folded(self) -> dict[Hashable, float]:
        categories = self.column_type.categories
        is_text = list(map(str.__instancecheck__, categories))
        texts: list[Any] = list(compress(categories, is_text))
        return _index_keys(list(_fold_texts(texts)), list(compress(count(), is_text)))

    @cached_property
    def _code_by_key(self) -> dict[Hashable, float]:
        kind = self.column_type.category_kind
        keys: list[Hashable] = []
        for category in self.column_type.categories:
            if isinstance(category, str):
                keys.append(_parse_key(category))
            else:
                keys.append(category if kind == "numeric" else TemporalValue(category, kind))
        return _index_keys(keys, list(range(len(keys))))

    @cached_property
    def _code_by_rounded(self) -> dict[Hashable, float]:
        numbers = [key for key in self._code_by_key if isinstance(key, int | float)]
        codes = [self._code_by_key[number] for number in numbers]
        return _index_keys(list(map(_round_number, numbers)), codes)


def _index_keys(keys: list[Hashable], codes: list[Any]) -> dict[Hashable, float]:
    """Return the code for each key, or `UNKNOWN` if several categories share the key."""
    code_by_key = dict(zip(keys, codes, strict=True))
    if len(code_by_key) < len(keys):
        for key, code in zip(keys, codes, strict=True):
            if code_by_key[key] != code:
                code_by_key[key] = UNKNOWN
    return code_by_key


def _fold_texts(texts: list[str]) -> Iterator[str]:
    """Remove the differences in surrounding whitespace, letter case and Unicode normalization."""
    return map(partial(unicodedata.normalize, "NFKC"), map(str.casefold, map(str.strip, texts)))


def _parse_key(text: str) -> Hashable:
    """Return the number, date or interval that `text` unambiguously spells, or None."""
    text = text.strip()
    if match := _INTEGER.fullmatch(text):
        return int(match[1])
    if match := _INTERVAL.fullmatch(text):
        bounds = _parse_key(match[2]), _parse_key(match[3])
        return None if None in bounds else (match[1], *bounds, match[4])
    parsed = _core.ParsedTexts([text])
    (pattern,) = parsed.patterns
    if not pattern.convention_mask or pattern.unit:
        return None
    allowed_mask = conventions.restrict_literal(pattern, pattern.convention_mask)
    convention = conventions.select_convention(pattern, allowed_mask)
    if convention is None:
        return None
    value = float(parsed.select_values([convention])[0])
    if pattern.kind in ("numeric", "boolean"):
        return int(value) if pattern.kind == "boolean" else value
    return TemporalValue(value, pattern.kind)  # type: ignore[arg-type]


def _round_number(number: float) -> float:
    """Return a wide integer as `float64`, and a fraction as `float32`."""
    if isinstance(number, int):
        return float(number) if abs(number) in _WIDE_INTEGERS else number
    return number if number.is_integer() or math.isinf(number) else float(np.float32(number))
