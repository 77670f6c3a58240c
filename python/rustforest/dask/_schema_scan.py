"""Infers one schema from all partitions: the one that `fit` infers from the whole table."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import batched
from typing import Any

from dask.delayed import delayed

from .._input import Schema
from .._input.column_type import NUMERIC_TYPE, ColumnType
from .._input.errors import name_column_errors
from .._input.inference import infer_type
from .._input.readers import read_column
from .._input.schema_inference import create_untyped_schema, find_empty_columns, select_categorical
from .._input.summary import ColumnSummary, merge_summaries, summarize_column, truncate_summary
from ._partitions import Partition, Partitions

# The number of summaries that one task merges, which bounds the task's memory.
_MERGE_FAN_IN = 8


@dataclass(frozen=True)
class SummaryRequest:
    """What a pass over the partitions collects."""

    categorical_features: Any
    #: The columns whose distinct values are all needed.
    complete_indices: frozenset[int] = frozenset()
    #: The columns whose numbers are needed, because other partitions hold text.
    mixed_indices: frozenset[int] = frozenset()


@dataclass(frozen=True)
class TableSummary:
    """The labels and column summaries of some partitions."""

    schema: Schema
    columns: list[ColumnSummary]


def summarize_lazily(partitions: Partitions, request: SummaryRequest) -> Any:
    """Return the lazy `TableSummary` of all partitions, or None if they have no rows."""
    tasks = [
        partitions.create_task(index, _summarize_partition, request)
        for index in range(len(partitions))
    ]
    while len(tasks) > 1:
        groups = batched(tasks, _MERGE_FAN_IN, strict=False)
        tasks = [
            delayed(_merge_tables)(delayed(request, traverse=False), *group) for group in groups
        ]
    return tasks[0]


def resolve_schema(partitions: Partitions, request: SummaryRequest, table: TableSummary) -> Schema:
    """Return the schema. The partitions are read again if `table` lacks values that it needs."""
    selection = select_categorical(request.categorical_features, table.schema)
    mixed_indices = frozenset(
        index
        for index, summary in enumerate(table.columns)
        if summary.lacks_non_texts and (summary.texts or summary.is_declared)
    )
    if mixed_indices:
        request = replace(request, mixed_indices=mixed_indices)
        table = summarize_lazily(partitions, request).compute()
    types: dict[int, ColumnType] = {}
    for index, summary in enumerate(table.columns):
        with name_column_errors(table.schema.describe_column(index)):
            types[index] = infer_type(summary, selection.get_selection(index))
    complete_indices = frozenset(
        index
        for index, summary in enumerate(table.columns)
        if summary.is_truncated and types[index].has_categories
    )
    if complete_indices:
        request = replace(request, complete_indices=complete_indices)
        return resolve_schema(partitions, request, summarize_lazily(partitions, request).compute())
    non_default_types = {
        index: column_type for index, column_type in types.items() if column_type != NUMERIC_TYPE
    }
    return replace(table.schema, types=non_default_types)


def _summarize_partition(
    request: SummaryRequest, partition: Partition | None
) -> TableSummary | None:
    if partition is None:
        return None
    table = partition.table
    schema = create_untyped_schema(table)
    listed_indices = select_categorical(request.categorical_features, schema).listed_indices or ()
    listed_indices = {*listed_indices, *request.complete_indices, *request.mixed_indices}
    matrix = table.to_matrix()
    columns = [
        ColumnSummary(kinds=frozenset({"numeric"}), lacks_non_texts=True)
    ] * schema.feature_count
    for index in find_empty_columns(matrix) if matrix is not None else ():
        columns[index] = ColumnSummary()
    for index in range(schema.feature_count) if matrix is None else sorted(listed_indices):
        with name_column_errors(schema.describe_column(index)):
            column = read_column(table.get_column(index))
            columns[index] = summarize_column(column, list_numbers=index in listed_indices)
    return _truncate_table(request, TableSummary(schema, columns))


def _merge_tables(request: SummaryRequest, *tables: TableSummary | None) -> TableSummary | None:
    nonempty_tables: Sequence[TableSummary] = [table for table in tables if table is not None]
    if not nonempty_tables:
        return None
    schema = nonempty_tables[0].schema
    if any(table.schema != schema for table in nonempty_tables):
        raise ValueError("The partitions of X have different columns.")
    columns = []
    for index, summaries in enumerate(
        zip(*(table.columns for table in nonempty_tables), strict=True)
    ):
        with name_column_errors(schema.describe_column(index)):
            columns.append(merge_summaries(summaries))
    return _truncate_table(request, TableSummary(schema, columns))


def _truncate_table(request: SummaryRequest, table: TableSummary) -> TableSummary:
    selection = select_categorical(request.categorical_features, table.schema)
    complete_indices = {*(selection.listed_indices or ()), *request.complete_indices}
    columns = [
        summary if index in complete_indices else truncate_summary(summary)
        for index, summary in enumerate(table.columns)
    ]
    return TableSummary(table.schema, columns)
