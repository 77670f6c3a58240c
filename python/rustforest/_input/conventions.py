"""Selects the decimal mark, or the order of day and month, under which texts are read."""

from collections.abc import Iterable, Sequence

from .._core import TextPattern

#: A convention's index is its bit in `TextPattern.convention_mask`.
_NUMBER_CONVENTIONS = ("decimal_point", "decimal_comma")
_DATE_CONVENTIONS = ("day_first", "month_first", "year_first")
CONVENTION_NAMES = frozenset(_NUMBER_CONVENTIONS + _DATE_CONVENTIONS)
_ANY_CONVENTION = 0b111
_DECIMAL_POINT = 0b001

# "$1,234" is an amount of thousands in every locale that uses these symbols.
_DECIMAL_POINT_UNITS = frozenset({"$", "US$", "£", "¥", "₹"})


def is_of_kind(pattern: TextPattern, kind: str) -> bool:
    """Return whether texts of this pattern are values of a column of this kind."""
    return (pattern.kind, kind) in {(kind, kind), ("boolean", "numeric"), ("time", "duration")}


def _get_names(kind: str) -> Sequence[str]:
    return _NUMBER_CONVENTIONS if kind == "numeric" else _DATE_CONVENTIONS


def intersect_masks(patterns: Iterable[TextPattern]) -> int:
    """Return the mask of the conventions under which all `patterns` are valid."""
    mask = _ANY_CONVENTION
    for pattern in patterns:
        mask &= pattern.convention_mask
    return mask


def to_names(mask: int, kind: str) -> tuple[str, ...]:
    """Return the conventions in `mask`, or none if it excludes none."""
    all_names = _get_names(kind)
    names = tuple(name for index, name in enumerate(all_names) if mask >> index & 1)
    return () if len(names) == len(all_names) else names


def to_mask(names: Sequence[str], kind: str) -> int:
    """The inverse of `to_names`."""
    indices = [index for index, name in enumerate(_get_names(kind)) if name in names]
    return sum(1 << index for index in indices) or _ANY_CONVENTION


def select_convention(pattern: TextPattern, allowed_mask: int) -> int | None:
    """Return the index of the convention for `pattern`, or None if its value stays ambiguous."""
    candidates = pattern.convention_mask
    if not pattern.is_ambiguous:
        return candidates.bit_length() - 1
    candidates &= allowed_mask
    if pattern.unit in _DECIMAL_POINT_UNITS and not pattern.is_float_literal:
        candidates = candidates & _DECIMAL_POINT or candidates
    return candidates.bit_length() - 1 if candidates.bit_count() == 1 else None


def restrict_literal(pattern: TextPattern, allowed_mask: int) -> int:
    """Return `allowed_mask` for a column without a fitted convention, where "1.234" is a float."""
    return allowed_mask & _DECIMAL_POINT if pattern.is_float_literal else allowed_mask


def describe_ambiguity(text: str, kind: str) -> str:
    """Return the message for a text whose value depends on the convention."""
    if kind == "numeric":
        return (
            f"holds {text!r}, which is ambiguous: the column does not determine whether the "
            "decimal mark is a point or a comma. Convert it to numbers, as read_csv does with "
            "decimal=, thousands= and na_values="
        )
    return (
        f"holds {text!r}, which is ambiguous: the column does not determine the order of day, "
        "month and year. Convert it to dates with an explicit format, or to ISO 8601 text"
    )
