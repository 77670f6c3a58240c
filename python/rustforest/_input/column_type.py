"""The type of one column, as inferred at `fit`."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from .. import _core
from .._serialization import register_record
from .._types import Array, Floats
from .columns import check_category_count
from .conventions import CONVENTION_NAMES
from .errors import ColumnError
from .values import VALUE_KIND_DESCRIPTIONS, Category, ValueKind, format_temporal, from_microseconds

#: A column that is "empty" had only missing values.
type ColumnKind = ValueKind | Literal["categorical", "ordinal", "empty"]

#: A code in a column of numbers or dates, such as "V58.6", is encoded as a value above this.
CODE_VALUE_START = 2.0**100


@register_record("ColumnType")
@dataclass(frozen=True)
class ColumnType:
    """How the values of a column become the numbers that the trees compare."""

    kind: ColumnKind = "numeric"
    #: The categories of a categorical or ordinal column. A category's code is its index.
    categories: tuple[Category, ...] = ()
    #: What the categories that are not text measure.
    category_kind: ValueKind = "numeric"
    #: Whether a value matches a category of its own type only if they are equal.
    matches_exactly: bool = False
    #: Whether the numbers or dates were text.
    is_text: bool = False
    #: The decimal mark or the order of date fields, if the text determined it.
    conventions: tuple[str, ...] = ()
    #: The currency symbol or percent sign.
    unit: str = ""
    #: Whether it had integers such as "1.234", which a CSV reader takes for decimal fractions.
    has_point_grouped_integers: bool = False
    #: The value of each text that parsing rejects, or would merge with another text.
    text_values: dict[str, float] = field(default_factory=dict)

    @property
    def has_categories(self) -> bool:
        """Whether the column is categorical or ordinal."""
        return self.kind in ("categorical", "ordinal")

    def _validate_state(self) -> None:
        """Raise `ValueError` unless the fields, which a file provided, are consistent."""
        if not CONVENTION_NAMES.issuperset(self.conventions):
            raise ValueError("a column has an unknown text format")
        numbers = (each for each in self.categories if not isinstance(each, str))
        if self.category_kind != "numeric" and not all(abs(each) < 2**63 for each in numbers):
            raise ValueError("a date category is out of range")

    def describe_contents(self) -> str:
        """Return what the column holds, for messages."""
        if self.kind == "empty":
            return "only missing values"
        if self.kind == "ordinal":
            return "ordered categories"
        if self.kind == "categorical":
            return "categories"
        details = [name.replace("_", " ") for name in self.conventions] + [self.unit] * bool(
            self.unit
        )
        code_count = sum(value >= CODE_VALUE_START for value in self.text_values.values())
        details += [f"{code_count:,} other text{'s' * (code_count > 1)}"] * bool(code_count)
        description = VALUE_KIND_DESCRIPTIONS[self.kind] + " written as text" * self.is_text
        return f"{description} ({', '.join(details)})" if details else description

    def decode_categories(self) -> list[Any]:
        """Return the categories, with dates as `datetime` objects."""
        return self._map_temporal_categories(from_microseconds)

    def format_categories(self) -> list[Category]:
        """Return the categories, with dates as text."""
        return self._map_temporal_categories(format_temporal)

    def _map_temporal_categories(self, convert: Callable[[float, str], Any]) -> list[Any]:
        kind = self.category_kind
        if kind == "numeric":
            return list(self.categories)
        return [each if isinstance(each, str) else convert(each, kind) for each in self.categories]

    def decode_values(self, encoded: Floats) -> Array:
        """Return the categories, dates and codes that `encoded` stands for, as objects."""
        distinct, indices = np.unique(encoded, return_inverse=True)
        if self.has_categories:
            value_by_number: dict[float, Any] = dict(enumerate(self.decode_categories()))
        else:
            items = self.text_values.items()
            value_by_number = {value: text for text, value in items if value >= CODE_VALUE_START}
        is_temporal = self.kind in VALUE_KIND_DESCRIPTIONS and self.kind != "numeric"
        decoded = np.empty(len(distinct), dtype=object)
        for index, number in enumerate(distinct.tolist()):
            if is_temporal and abs(number) < 2**63:
                decoded[index] = from_microseconds(number, self.kind)
            else:
                decoded[index] = value_by_number.get(number, number)
        return decoded[indices]


NUMERIC_TYPE = ColumnType()
EMPTY_TYPE = ColumnType("empty")


def sort_categories(categories: Iterable[Category]) -> tuple[Category, ...]:
    """Return the distinct categories, numbers before text, so that row order affects no code."""
    values: list[Any] = list(categories)
    numbers = []
    if set(map(type, values)) != {str}:
        numbers = sorted({value for value in values if not isinstance(value, str)})
        values = list(filter(str.__instancecheck__, values))
    texts = _core.sort_distinct_texts(values)
    check_category_count(len(numbers) + len(texts))
    return (*numbers, *texts)


def merge_types(first: ColumnType, second: ColumnType) -> ColumnType:
    """Return the type under which the trees of two models both read a column correctly."""
    if first == second or second.kind == "empty":
        return first
    if first.kind == "empty":
        return second
    contents = _describe_for_merge(first), _describe_for_merge(second)
    is_compatible = first.kind == second.kind and (
        contents[0] == contents[1] or "" in (contents[0], contents[1])
    )
    if not is_compatible:
        raise ColumnError(
            f"holds {contents[0] or first.describe_contents()} in one, and "
            f"{contents[1] or second.describe_contents()} in the other"
        )
    if first.has_categories:
        return _merge_categories(first, second)
    if any(
        first.text_values.get(text, value) != value for text, value in second.text_values.items()
    ):
        raise ColumnError("spells its codes differently in the two")
    conventions = set(first.conventions or second.conventions)
    return replace(
        first,
        is_text=first.is_text or second.is_text,
        conventions=tuple(sorted(conventions.intersection(second.conventions or conventions))),
        unit=first.unit or second.unit,
        has_point_grouped_integers=(
            first.has_point_grouped_integers or second.has_point_grouped_integers
        ),
        text_values=first.text_values | second.text_values,
    )


def _describe_for_merge(column_type: ColumnType) -> str:
    """Return what two types of one kind must have in common, or "" if anything is compatible."""
    if not column_type.has_categories:
        return f"amounts in {column_type.unit}" if column_type.unit else ""
    are_texts = set(map(str.__instancecheck__, column_type.categories))
    if len(are_texts) != 1:
        return ""
    contents = "text" if True in are_texts else VALUE_KIND_DESCRIPTIONS[column_type.category_kind]
    return f"{column_type.describe_contents()} that are {contents}"


def _merge_categories(first: ColumnType, second: ColumnType) -> ColumnType:
    if first.kind == "ordinal" and first.categories and second.categories:
        raise ColumnError("has different ordered categories in the two")
    merged = first if first.categories else second
    if first.kind == "ordinal":
        return merged
    return replace(
        merged,
        categories=sort_categories(first.categories + second.categories),
        matches_exactly=first.matches_exactly and second.matches_exactly,
    )
