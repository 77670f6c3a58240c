"""Removes from a schema the training values that predictions do not depend on."""

import numpy as np

from . import _core
from ._input import Schema
from ._nodes import TreeArrays


def drop_unused_categories(schema: Schema, *models: _core.Model) -> Schema:
    """Return `schema` without the categories of the columns that no split of `models` uses."""
    unused_by_model = [_find_unused_columns(schema, model) for model in models]
    return schema.drop_categories(set.intersection(*unused_by_model))


def _find_unused_columns(schema: Schema, model: _core.Model) -> set[int]:
    """Return the indices of the non-numeric columns that no split uses."""
    unused_categorical = set(schema.categories)
    # These columns have threshold splits, which only the slower `TreeArrays` reports.
    unused_ordinal = {
        index
        for index, column_type in schema.types.items()
        if column_type.kind == "ordinal" or column_type.text_values
    }
    # Both sets are usually empty after the first few trees.
    for tree_index in range(len(model)):
        if unused_categorical:
            unused_categorical -= _core.count_categories(model.select_trees([tree_index])).keys()
        if unused_ordinal:
            unused_ordinal -= set(
                np.unique(TreeArrays.from_model(model, tree_index).feature).tolist()
            )
    return unused_categorical | unused_ordinal
