"""Formats thresholds, categories and other user values for display."""

import datetime as dt
import math
from typing import Any

import numpy as np

from .. import _core

_MICROSECONDS_PER_SECOND = 10**6
_FLOAT32_EPSILON = 2.0**-23
_FLOAT32_SMALLEST_SUBNORMAL = 2.0**-149
# 17 significant digits identify any `float64`.
MAX_SIGNIFICANT_DIGITS = 17


def escape_unprintable(value: Any) -> str:
    """Return `str(value)` on one line, with escape sequences for unprintable characters."""
    text = str(value)
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def format_category(category: Any) -> str:
    """Format a category, in quotes if it would be ambiguous inside a set."""
    if isinstance(category, float) and category.is_integer() and abs(category) < 2**53:
        return str(int(category))
    text = escape_unprintable(category)
    needs_quotes = not text or text != text.strip() or any(char in text for char in ",{}")
    return f'"{text}"' if needs_quotes else text


def format_significant(number: float, digit_count: int) -> str:
    """Round to `digit_count` significant digits, but keep an integer part of up to 15 digits."""
    return f"{number:.{max(digit_count, _count_kept_digits(number))}g}"


def _count_kept_digits(number: float) -> int:
    """Return the length of an integer part of up to 15 digits, and otherwise 1."""
    integer_digit_count = len(f"{abs(number):.0f}")
    return integer_digit_count if integer_digit_count < 16 else 1


def format_numeric_threshold(threshold: float, is_rounded: bool) -> str:
    """Format `threshold` with the fewest digits.

    `is_rounded` means that it was moved from a midpoint to a `float32` rounding boundary, so the
    text may differ from it by that much.
    """
    tolerance = 0.0
    if is_rounded:
        tolerance = min(abs(threshold) * _FLOAT32_EPSILON, 0.25) + _FLOAT32_SMALLEST_SUBNORMAL
    if abs(threshold) <= tolerance:
        return "0"
    digit_count = _core.count_sufficient_digits(
        threshold, tolerance, _count_kept_digits(threshold), MAX_SIGNIFICANT_DIGITS
    )
    return f"{threshold:.{digit_count}g}"


def format_temporal_threshold(threshold: float, kind: str, is_rounded: bool) -> str:
    """Format a threshold in microseconds, without a fraction of a second that is rounding error."""
    microseconds = math.floor(threshold)
    if is_rounded and abs(microseconds) * _FLOAT32_EPSILON > 1000:
        microseconds -= microseconds % _MICROSECONDS_PER_SECOND
    if kind == "duration":
        sign = "-" if microseconds < 0 else ""
        return f"{sign}{dt.timedelta(microseconds=abs(microseconds))}"
    text = str(np.datetime64(microseconds, "us")).removesuffix(".000000")
    if kind == "time":
        return text.partition("T")[2]
    time_zone = " UTC" if kind == "datetime_tz" else ""
    return text.replace("T", " ") + time_zone
