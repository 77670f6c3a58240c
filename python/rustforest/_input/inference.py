"""Infers the type of one column from its summary. `docs/tables.md` states these rules."""

import hashlib
import math
import re
from collections import Counter
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, Literal, cast

import numpy as np

from .. import _core
from . import conventions
from .category_index import UNKNOWN, CategoryIndex
from .column_type import CODE_VALUE_START, EMPTY_TYPE, ColumnKind, ColumnType, sort_categories
from .columns import check_category_count, check_single_kind
from .errors import ColumnError
from .summary import MAX_CODE_COUNT, ColumnSummary
from .values import VALUE_KIND_DESCRIPTIONS, Category, TemporalValue, ValueKind

#: What `categorical_features` says of a column: "from_dtype", that it is categorical, or not.
type Selection = Literal["infer", "listed", "unlisted"]

#: A column of numbers or dates has at least this many distinct ones for each other text.
MIN_VALUES_PER_CODE = 4

_BOUND = re.compile(r"([<≤>≥])=?(.+)", re.DOTALL)
# Two-digit years from 69 on are in the 1900s, and earlier ones in the 2000s.
_DECADES_BEFORE_PIVOT = frozenset({4, 5, 6})
_DECADES_AFTER_PIVOT = frozenset({6, 7})


def infer_type(summary: ColumnSummary, selection: Selection) -> ColumnType:
    """Return the type of a column."""
    if selection == "listed":
        return _make_categorical_type(summary)
    if summary.declared_order:
        return make_type_from_order("ordinal", summary.declared_order)
    if not summary.kinds and not any(map(str.strip, summary.texts)):
        return EMPTY_TYPE
    if summary.is_declared and selection == "infer":
        return _make_categorical_type(summary)
    if not summary.texts:
        check_single_kind(set(summary.kinds))
        return ColumnType(next(iter(summary.kinds)))
    texts = _TextColumn(summary.texts, _core.ParsedTexts(summary.texts))
    if column_type := _infer_ordered_type(texts, summary):
        return column_type
    if selection == "infer":
        return _infer_text_categories(summary)
    if unparsed := texts.select_texts(lambda pattern: pattern.kind != "missing"):
        raise ColumnError(
            f"holds text, such as {min(unparsed)!r}, and categorical_features does not list it. "
            'List it, or use categorical_features="from_dtype".'
        )
    return EMPTY_TYPE


def make_type_from_order(kind: ColumnKind, values: list[Any]) -> ColumnType:
    """Return the type whose categories are the normalized `values`, in their order."""
    categories = dict.fromkeys(_to_category(value) for value in values if value is not None)
    return ColumnType(kind, tuple(categories), _get_category_kind(values))


def extend_type(column_type: ColumnType, summary: ColumnSummary) -> ColumnType:
    """Return the type for a warm start: codes are kept, and new categories follow the old."""
    if column_type.kind != "categorical":
        return column_type
    values = [*summary.texts, *summary.non_texts]
    codes = CategoryIndex(column_type).find_codes(values)
    unknown_values = [value for value, code in zip(values, codes, strict=True) if code == UNKNOWN]
    categories = column_type.categories + sort_categories(map(_to_category, unknown_values))
    check_category_count(len(categories))
    if not column_type.categories:
        return _make_categorical_type(summary)
    return replace(column_type, categories=categories)


def _to_category(value: Any) -> Category:
    return cast(Category, value.microseconds if isinstance(value, TemporalValue) else value)


def _get_category_kind(values: list[Any]) -> ValueKind:
    non_texts = (value for value in values if not isinstance(value, str | None))
    kinds = {getattr(value, "kind", "numeric") for value in non_texts}
    check_single_kind(kinds)
    return cast(ValueKind, next(iter(kinds), "numeric"))


def _make_categorical_type(summary: ColumnSummary) -> ColumnType:
    categories = sort_categories([*summary.texts, *map(_to_category, summary.non_texts)])
    return ColumnType("categorical", categories, _get_category_kind(summary.non_texts))


def _infer_text_categories(summary: ColumnSummary) -> ColumnType:
    """Return the categories of a text column, without surrounding whitespace."""
    column_type = ColumnType("categorical", sort_categories(map(str.strip, summary.texts)))
    # A reader that infers dtypes chunk by chunk gives 330 beside "330". Such a value becomes its
    # text, or stays as it is if it also matches another text, such as "0330".
    unknown_values = summary.non_texts
    for to_category in _format_value, _to_category:
        if not unknown_values:
            break
        categories = [*column_type.categories, *map(to_category, unknown_values)]
        column_type = replace(column_type, categories=sort_categories(categories))
        codes = CategoryIndex(column_type).find_codes(unknown_values)
        unknown_values = list(compress(unknown_values, [code == UNKNOWN for code in codes]))
    return column_type


def _format_value(value: Any) -> str:
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


@dataclass(frozen=True)
class _TextColumn:
    """The distinct texts of a column, and their patterns."""

    texts: list[str]
    parsed: _core.ParsedTexts

    def count_by_kind(self) -> Counter[str]:
        """Return the number of texts of each kind."""
        counts: Counter[str] = Counter()
        pattern_counts = np.bincount(self.parsed.pattern_indices).tolist()
        for pattern, count in zip(self.parsed.patterns, pattern_counts, strict=True):
            counts["numeric" if pattern.kind == "boolean" else pattern.kind] += count
        return counts

    def select_texts(self, predicate: Any) -> list[str]:
        """Return the texts whose pattern satisfies `predicate`."""
        is_selected = np.array(list(map(predicate, self.parsed.patterns)), dtype=np.bool_)
        if not is_selected.any():
            return []
        return list(compress(self.texts, is_selected[self.parsed.pattern_indices].tolist()))


def _infer_ordered_type(texts: _TextColumn, summary: ColumnSummary) -> ColumnType | None:
    """Return the type of a text column of numbers or dates, or None if it holds categories."""
    counts = texts.count_by_kind()
    del counts["missing"]
    for kind in summary.kinds:
        counts[kind] += len(summary.non_texts)
    if counts["duration"]:
        counts["duration"] += counts.pop("time", 0)
    timestamp_count = counts["datetime"] + counts["datetime_tz"]
    kind = cast(ValueKind, max(VALUE_KIND_DESCRIPTIONS, key=counts.__getitem__))
    value_count = timestamp_count if kind.startswith("datetime") else counts[kind]
    code_count = counts.total() - value_count
    if not value_count or code_count * MIN_VALUES_PER_CODE > min(value_count, MAX_CODE_COUNT):
        return None
    check_single_kind({kind, *summary.kinds})
    if kind.startswith("datetime"):
        check_single_kind({each for each in ("datetime", "datetime_tz") if counts[each]})
    patterns = [each for each in texts.parsed.patterns if conventions.is_of_kind(each, kind)]
    _check_centuries(patterns)
    column_type = ColumnType(
        kind,
        is_text=True,
        conventions=_infer_conventions(texts, patterns, kind),
        unit=_infer_unit(patterns),
    )
    are_literals = [each.is_float_literal and not each.unit for each in patterns]
    has_point_grouped_integers = column_type.conventions == ("decimal_comma",) and any(
        each.is_ambiguous for each in compress(patterns, are_literals)
    )
    text_values = _assign_code_values(texts, column_type) if code_count else {}
    if all(are_literals) and value_count <= MAX_CODE_COUNT:
        text_values |= _separate_equal_numerals(texts)
    return replace(
        column_type,
        has_point_grouped_integers=has_point_grouped_integers,
        text_values=dict(sorted(text_values.items())),
    )


def _infer_conventions(
    texts: _TextColumn, patterns: list[_core.TextPattern], kind: str
) -> tuple[str, ...]:
    allowed_mask = conventions.intersect_masks(patterns)
    for pattern in patterns:
        convention = conventions.select_convention(pattern, allowed_mask)
        if convention is None:
            message = conventions.describe_ambiguity(min(texts.select_texts(pattern.__eq__)), kind)
            raise ColumnError(f"{message}, or list it in categorical_features.")
        if pattern.is_ambiguous:
            allowed_mask = 1 << convention
    return conventions.to_names(allowed_mask, kind)


def _infer_unit(patterns: list[_core.TextPattern]) -> str:
    units = sorted({pattern.unit for pattern in patterns} - {""})
    if len(units) > 1:
        raise ColumnError(
            f"mixes amounts in {' and '.join(units)}. "
            "Convert it to one unit, or list it in categorical_features."
        )
    return units[0] if units else ""


def _check_centuries(patterns: list[_core.TextPattern]) -> None:
    decades = {pattern.short_year_decade for pattern in patterns}
    if decades & _DECADES_BEFORE_PIVOT and decades & _DECADES_AFTER_PIVOT:
        raise ColumnError(
            "holds dates with two-digit years from before and after 1969, whose century is "
            "ambiguous. Convert it to dates, or write four-digit years."
        )


def _assign_code_values(texts: _TextColumn, column_type: ColumnType) -> dict[str, float]:
    """Give each text that is not of the column's kind a value of its own."""
    codes = texts.select_texts(
        lambda each: each.kind != "missing" and not conventions.is_of_kind(each, column_type.kind)
    )
    values = {}
    for code in map(str.strip, codes):
        bound = _parse_bound(code, column_type)
        # A value that depends on the text alone is the same in every partition and every model.
        digest = hashlib.blake2b(code.encode(errors="surrogatepass"), digest_size=6).digest()
        hashed = CODE_VALUE_START * (1 + int.from_bytes(digest) / 2**48)
        values[code] = hashed if bound is None else bound
    return values


def _parse_bound(text: str, column_type: ColumnType) -> float | None:
    """Return the value just below 0.5 for "<0.5", and likewise for other comparisons."""
    if not (match := _BOUND.fullmatch(text)):
        return None
    parsed = _core.ParsedTexts([match[2]])
    (pattern,) = parsed.patterns
    allowed_mask = conventions.to_mask(column_type.conventions, column_type.kind)
    convention = conventions.select_convention(pattern, allowed_mask)
    if not conventions.is_of_kind(pattern, column_type.kind) or convention is None:
        return None
    direction = -math.inf if match[1] in "<≤" else math.inf
    is_strict = match[1] in "<>" and match.start(2) == 1
    return math.nextafter(parsed.select_values([convention])[0], direction, steps=1 + is_strict)


def _separate_equal_numerals(texts: _TextColumn) -> dict[str, float]:
    """Keep codes such as "3.1" and "3.10" distinct, by moving one to the next `float64`."""
    values = texts.parsed.select_values([0] * len(texts.parsed.patterns))
    is_numeric = np.array([pattern.kind == "numeric" for pattern in texts.parsed.patterns])
    is_numeral = is_numeric[texts.parsed.pattern_indices] & np.isfinite(values)
    if len(np.unique(values[is_numeral])) == np.count_nonzero(is_numeral):
        return {}
    numerals = []
    for value, text in compress(zip(values.tolist(), texts.texts, strict=True), is_numeral):
        # The sign is no part of a code: rounding gives "-0.0" beside "0.0".
        digits = text.strip().strip("+-−–() ")  # noqa: RUF001
        numerals.append((value, len(digits), digits, text.strip()))
    moved_values = {}
    previous_key = None
    assigned = -math.inf
    for value, _, digits, text in sorted(numerals):
        if (value, digits) != previous_key:
            assigned = max(value, math.nextafter(assigned, math.inf))
        if assigned != value:
            moved_values[text] = assigned
        previous_key = value, digits
    return moved_values
