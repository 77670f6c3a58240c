"""Converts the schema of a file in format version 1, which keeps the types it was fitted with."""

from typing import Any

from .column_type import NUMERIC_TYPE, ColumnType

_VERSION_1_TYPES = {
    "number": NUMERIC_TYPE,
    "numeral": ColumnType("numeric", is_text=True, conventions=("decimal_point",)),
    "date": ColumnType("datetime"),
    "instant": ColumnType("datetime_tz"),
    "time": ColumnType("time"),
    "duration": ColumnType("duration"),
}


def migrate_version_1_fields(stored_fields: dict[str, Any], _version: int) -> dict[str, Any]:
    """Convert the `levels` and `kinds` of a schema in format version 1 to `types`."""
    migrated = dict(stored_fields)
    types = {index: _VERSION_1_TYPES[kind] for index, kind in migrated.pop("kinds", {}).items()}
    for index, categories in migrated.pop("levels", {}).items():
        if index in types or type(categories) is not tuple:
            raise ValueError(f"column {index} has invalid categories")
        types[index] = ColumnType("categorical", categories, matches_exactly=True)
    return migrated | {"types": {i: each for i, each in types.items() if each != NUMERIC_TYPE}}
