"""Converts the tables, labels and weights that users have into the arrays that the engine reads.

Column types are inferred once, at `fit` (`inference`), and stored in a `Schema`. Every table,
including the training table, is then converted to those types (`conversion`).
"""

from .column_type import ColumnType
from .schema import Schema
from .schema_inference import infer_schema
from .survival_targets import read_survival_targets, to_structured_array
from .tables import TableAdapter, open_table
from .targets import Targets, have_same_classes, read_groups, read_targets, read_weights

__all__ = [
    "ColumnType",
    "Schema",
    "TableAdapter",
    "Targets",
    "have_same_classes",
    "infer_schema",
    "open_table",
    "read_groups",
    "read_survival_targets",
    "read_targets",
    "read_weights",
    "to_structured_array",
]
