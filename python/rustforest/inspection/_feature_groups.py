"""The `feature_groups` argument of permutation importance."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from .._input import Schema
from .._types import Array


class GroupBatch(NamedTuple):
    """Consecutive groups that share no feature, which `_core` permutes in one call."""

    group_count: int
    #: The group of each feature. Features outside these groups have the index `group_count`.
    group_indices: Array


def resolve_feature_groups(groups: Any, schema: Schema) -> tuple[list[str], Iterable[GroupBatch]]:
    """Validate `groups`, and return the name of each group and the groups in batches."""
    feature_count = schema.feature_count
    if groups is None:
        names = [schema.get_name(feature) for feature in range(feature_count)]
        return names, [GroupBatch(feature_count, np.arange(feature_count, dtype=np.uint32))]
    if isinstance(groups, str) or not isinstance(groups, Iterable):
        raise TypeError(f"feature_groups must be a dict or a list of lists, got {groups!r}.")
    index_by_name = {name: index for index, name in enumerate(schema.names or ())}

    def resolve_feature(feature: Any) -> int:
        if isinstance(feature, str) and feature in index_by_name:
            return index_by_name[feature]
        is_integer = isinstance(feature, int | np.integer) and not isinstance(feature, bool)
        if is_integer and 0 <= feature < feature_count:
            return int(feature)
        raise ValueError(f"feature_groups lists {feature!r}, which is not a feature of X.")

    resolved_groups = []
    for group in groups.values() if isinstance(groups, Mapping) else groups:
        features = [group] if np.isscalar(group) else group
        resolved_groups.append([resolve_feature(feature) for feature in features])
    if not resolved_groups or not all(resolved_groups):
        raise ValueError("feature_groups needs one or more groups, each with one or more features.")
    if isinstance(groups, Mapping):
        names = [str(name) for name in groups]
    else:
        names = [" + ".join(map(schema.get_name, group)) for group in resolved_groups]
    return names, _iter_disjoint_batches(resolved_groups, feature_count)


def _iter_disjoint_batches(groups: list[list[int]], feature_count: int) -> Iterator[GroupBatch]:
    unassigned = feature_count
    group_count = 0
    group_indices = np.full(feature_count, unassigned, dtype=np.uint32)
    for group in groups:
        if (group_indices[group] != unassigned).any():
            yield GroupBatch(group_count, np.minimum(group_indices, group_count))
            group_count = 0
            group_indices[:] = unassigned
        group_indices[group] = group_count
        group_count += 1
    yield GroupBatch(group_count, np.minimum(group_indices, group_count))
