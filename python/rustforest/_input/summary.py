"""What type inference needs to know of a column. Summaries of partitions can be merged."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, compress
from typing import Any

import numpy as np

from .. import _core
from .columns import Column, NumericColumn, partition_values
from .readers import merge_orders
from .values import TemporalValue, ValueKind, normalize_value

#: A column with more distinct parsed values than this holds amounts, and not codes.
MAX_CODE_COUNT = 2**16


@dataclass(frozen=True)
class ColumnSummary:
    """The distinct values of a column."""

    texts: list[str] = field(default_factory=list)
    #: The normalized values that are neither text nor missing.
    non_texts: list[Any] = field(default_factory=list)
    #: The kinds of `non_texts`.
    kinds: frozenset[ValueKind] = frozenset()
    #: Whether the dtype is categorical, and its categories if they are ordered.
    is_declared: bool = False
    declared_order: list[Any] | None = None
    #: Whether values that are not text were left out, because the dtype implies the type.
    lacks_non_texts: bool = False
    #: Whether over `MAX_CODE_COUNT` parsed values were reduced to a few of each pattern.
    is_truncated: bool = False


def summarize_column(column: Column, *, list_numbers: bool = False) -> ColumnSummary:
    """Summarize `column`. The values of a numeric dtype are listed only with `list_numbers`."""
    if isinstance(column, NumericColumn):
        if column.is_empty():
            return ColumnSummary()
        if not list_numbers:
            return ColumnSummary(kinds=frozenset({column.kind}), lacks_non_texts=True)
        column = column.factorize_values()
    values = partition_values(column.values)
    non_texts = [value for value in values.non_texts if value is not None and value == value]
    kinds = {value.kind if isinstance(value, TemporalValue) else "numeric" for value in non_texts}
    order = column.get_declared_order and list(map(normalize_value, column.get_declared_order()))
    return ColumnSummary(values.texts, non_texts, frozenset(kinds), column.is_declared, order)


def merge_summaries(summaries: Sequence[ColumnSummary]) -> ColumnSummary:
    """Return the summary of a column, given those of its partitions."""
    orders = [each.declared_order for each in summaries if each.declared_order is not None]
    return ColumnSummary(
        texts=list(dict.fromkeys(chain.from_iterable(each.texts for each in summaries))),
        non_texts=list(dict.fromkeys(chain.from_iterable(each.non_texts for each in summaries))),
        kinds=frozenset().union(*(each.kinds for each in summaries)),
        is_declared=any(each.is_declared for each in summaries),
        declared_order=merge_orders(orders) if orders else None,
        lacks_non_texts=any(each.lacks_non_texts for each in summaries),
        is_truncated=any(each.is_truncated for each in summaries),
    )


def truncate_summary(summary: ColumnSummary) -> ColumnSummary:
    """Bound the size of the summary of a column of numbers or dates, without changing its type."""
    if summary.is_declared or len(summary.texts) + len(summary.non_texts) <= MAX_CODE_COUNT:
        return summary
    parsed = _core.ParsedTexts(summary.texts)
    pattern_indices = parsed.pattern_indices
    is_kept = np.ones(len(pattern_indices), dtype=np.bool_)
    for index, pattern in enumerate(parsed.patterns):
        is_match = pattern_indices == index
        # A smaller group may consist of codes in a column of another kind, which are all stored.
        if pattern.convention_mask and np.count_nonzero(is_match) > MAX_CODE_COUNT:
            is_kept[np.flatnonzero(is_match)[MAX_CODE_COUNT + 1 :]] = False
    non_texts = summary.non_texts[: MAX_CODE_COUNT + 1]
    return replace(
        summary,
        texts=list(compress(summary.texts, is_kept.tolist())),
        non_texts=non_texts,
        is_truncated=(
            summary.is_truncated or not is_kept.all() or len(non_texts) < len(summary.non_texts)
        ),
    )
