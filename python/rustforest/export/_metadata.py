"""The metadata of an exported model. Its keys and values are a documented format."""

import json

import numpy as np

from .._fitted import FittedEnsemble
from .._input import ColumnType
from .._unused_categories import drop_unused_categories

# The column kinds that have another name in the metadata.
_EXPORTED_KINDS = {"numeric": "numeral", "datetime": "date", "datetime_tz": "instant"}


def build_metadata(fitted: FittedEnsemble) -> dict[str, str]:
    """Return, as JSON values, what a program in another language needs to encode its rows."""
    schema = drop_unused_categories(fitted.schema, fitted.trees)
    categories = {}
    kinds = {}
    text_formats = {}
    for feature, column_type in schema.types.items():
        name = schema.get_name(feature)
        if column_type.has_categories:
            # JSON cannot represent infinity.
            categories[name] = [
                str(category) if category in (np.inf, -np.inf) else category
                for category in column_type.categories
            ]
        if kind := _get_exported_kind(column_type):
            kinds[name] = kind
        if column_type.is_text:
            text_formats[name] = {
                "conventions": column_type.conventions,
                "unit": column_type.unit,
                "values": column_type.text_values,
            }
    classes = fitted.classes and [labels.tolist() for labels in fitted.classes]
    return {
        "columns": json.dumps(schema.names),
        "levels": json.dumps(categories),
        "kinds": json.dumps(kinds),
        "text_formats": json.dumps(text_formats),
        "classes": json.dumps(classes, default=str),
    }


def _get_exported_kind(column_type: ColumnType) -> str | None:
    """Return a column's entry in `kinds`. Temporal categories have the kind of their values."""
    kind = column_type.kind
    if column_type.has_categories:
        if column_type.category_kind == "numeric":
            return "ordinal" if kind == "ordinal" else None
        kind = column_type.category_kind
    return _EXPORTED_KINDS.get(kind, kind)
