"""A weighted mean of several models, as one model that averages rescaled trees."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, cast

from .. import _core
from .._fitted import FittedEnsemble
from .._input import Schema
from .._input.column_type import EMPTY_TYPE, NUMERIC_TYPE
from .._types import Array
from ._additive_tree import get_additive_tree

#: Each model with its weight. The weights sum to 1.
type WeightedMembers = Sequence[tuple[FittedEnsemble, float]]


class WeightedTrees:
    """The part of `_core.Model` that exports read. A real one cannot mix kinds of trees."""

    baseline = None
    splits_missing_fractionally = False

    def __init__(self, members: WeightedMembers) -> None:
        self.members = members
        first_trees = members[0][0].trees
        self.class_counts = first_trees.class_counts
        self.output_count = first_trees.output_count

    @cached_property
    def _tree_sources(self) -> list[tuple[FittedEnsemble, float, int]]:
        """For each tree, its model, that model's weight and the tree's index in it."""
        return [
            (fitted, weight, tree_index)
            for fitted, weight in self.members
            for tree_index in range(len(fitted.trees))
        ]

    def __len__(self) -> int:
        return len(self._tree_sources)

    def get_tree_arrays(self, index: int) -> dict[str, Any]:
        """Return a tree whose values make the mean of all trees equal that of the members."""
        fitted, weight, tree_index = self._tree_sources[index]
        tree = get_additive_tree(fitted, tree_index)
        values = tree.value
        if (baseline := fitted.trees.baseline) is None:
            values = values / len(fitted.trees)
        elif tree_index == 0:
            values = values + baseline
        return vars(tree) | {"value": values * (weight * len(self))}

    def select_trees(self, indices: Sequence[int]) -> _core.Model:
        """Return the unscaled trees at `indices`, which must belong to one member."""
        sources = [self._tree_sources[index] for index in indices]
        return _core.Model.concatenate(
            [fitted.trees.select_trees([tree_index]) for fitted, _, tree_index in sources]
        )


def combine_ensembles(members: WeightedMembers, labels: Array | None) -> FittedEnsemble:
    """Return the weighted mean of `members`, whose classes are indices into `labels`."""
    return FittedEnsemble(
        cast(_core.Model, WeightedTrees(members)),
        _find_common_schema([fitted.schema for fitted, _ in members]),
        None if labels is None else [labels],
        predicted_labels=labels,
    )


def _find_common_schema(schemas: Sequence[Schema]) -> Schema:
    """Return the schema whose matrix every member can read."""
    first = schemas[0]
    types = {}
    for index in sorted({index for schema in schemas for index in schema.types}):
        column_types = [schema.get_type(index) for schema in schemas]
        # A loaded member has no categories for a column that none of its splits uses.
        used_types = [
            column_type
            for column_type in column_types
            if column_type != EMPTY_TYPE
            and (column_type.categories or not column_type.has_categories)
        ]
        common_type = (used_types or column_types)[0]
        if any(column_type != common_type for column_type in used_types):
            raise ValueError(
                f"{first.describe_column(index)} is encoded differently by two members, but an "
                "exported model has one input. Give all members the same categorical_features."
            )
        if common_type != NUMERIC_TYPE:
            types[index] = common_type
    # A member's own schema has its converters cached.
    return first if types == first.types else replace(first, types=types)
