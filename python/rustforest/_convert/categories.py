"""The column type for another library's list of categories."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from .._input import ColumnType
from .._input.inference import make_type_from_order
from .._input.values import normalize_value


def create_category_type(categories: Iterable[Any], feature: int) -> ColumnType:
    """Return the type of a categorical feature whose codes are indices into `categories`."""
    values = list(map(normalize_value, categories))
    if None in values or len(set(values)) < len(values):
        raise ValueError(
            f"Column {feature} has a category such as None, which rustforest reads as missing "
            "or as another category, so the predictions would differ. Replace it with NaN or a "
            "string, and refit."
        )
    # The source library matches categories exactly, and the converted model predicts as it does.
    return replace(make_type_from_order("categorical", values), matches_exactly=True)
