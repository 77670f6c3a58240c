"""Encodes a table for a converted model, with the result that the source library computes."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from itertools import chain
from numbers import Real
from types import NoneType
from typing import Any

import numpy as np
from narwhals import dependencies
from scipy import sparse

from .. import _core
from .._input import Schema, TableAdapter
from .._nodes import TreeArrays
from .._types import Array, Matrix, Table
from .input_rules import InputRules


class SourceEncoder:
    """Applies `InputRules` before and after a table is encoded by its schema."""

    def __init__(self, rules: InputRules, schema: Schema, trees: _core.Model) -> None:
        self._rules = rules
        self._schema = schema
        self._trees = trees
        named_features = schema.types.keys() - rules.code_features
        #: The schema for a table with labels. It reads the code features as numbers.
        self.table_schema = replace(
            schema, types={feature: schema.types[feature] for feature in named_features}
        )
        feature_rules = rules.create_feature_rules(schema, range(schema.feature_count))
        #: The rules for a dense float matrix, or None if it needs no change.
        self.dense_rules = _core.FeatureRules(feature_rules) if feature_rules else None
        self._has_renamed_columns = rules.library == "lightgbm" and any(
            "_" in name for name in schema.names or ()
        )

    def prepare_table(self, X: Table) -> Table:
        """Return `X` with the keys and the categorical columns that `table_schema` reads."""
        if dependencies.is_pandas_dataframe(X):
            return self._convert_unmapped_categoricals(X)
        if self._has_renamed_columns and not sparse.issparse(X):
            if isinstance(X, Mapping):
                return self._rename_keys(X)
            if isinstance(X, list | tuple) and all(isinstance(row, Mapping) for row in X):
                return list(map(self._rename_keys, X))
        return X

    def matches_renamed_labels(self, labels: Any) -> bool:
        """Return whether `labels` are the feature names, after LightGBM's renaming."""
        if not self._has_renamed_columns or labels is None:
            return False
        return tuple(map(_rename_label, labels)) == self._schema.names

    def _rename_keys(self, record: Mapping[Any, Any]) -> Mapping[Any, Any]:
        if all(map(record.__contains__, self._schema.keys)):
            return record
        return {_rename_label(key): value for key, value in record.items()} | dict(record)

    def _convert_unmapped_categoricals(self, frame: Any) -> Any:
        """Replace each categorical column whose categories the model lacks with its codes."""
        if frame.shape[1] != self._schema.feature_count:
            return frame
        for feature, dtype in enumerate(frame.dtypes.tolist()):
            if feature in self.table_schema.types or getattr(dtype, "categories", None) is None:
                continue
            if not self._rules.uses_pandas_codes:
                hint = " If it had at fit, pass category_columns to from_lightgbm."
                raise ValueError(
                    f"{self._schema.describe_column(feature)} has a categorical dtype, but the "
                    f"model reads it as numbers.{hint if self._rules.library == 'lightgbm' else ''}"
                )
            codes = frame.iloc[:, feature].cat.codes.to_numpy()
            frame = frame.copy(deep=False)
            frame.isetitem(feature, np.where(codes < 0, np.nan, codes))
        return frame

    def apply_rules(self, matrix: Matrix) -> Matrix:
        """Return the trees' matrix, given one of numbers and category codes."""
        if sparse.issparse(matrix):
            return self._apply_sparse_rules(matrix.tocsr())
        if self.dense_rules is None:
            return matrix
        return self.dense_rules.apply(matrix if matrix.dtype.kind == "f" else matrix.astype(float))

    @cached_property
    def densified_features(self) -> Array:
        """The features for which every row of a sparse matrix needs an explicit value."""
        features = {*self._rules.missing_value_features, *self._schema.categories}
        if not features and self._rules.library == "lightgbm":
            return np.empty(0, np.intp)
        trees = self._trees
        split_features = np.concatenate(
            [TreeArrays.from_model(trees, index).feature for index in range(len(trees))]
        )
        used_features = np.unique(split_features[split_features >= 0])
        if self._rules.library == "xgboost":
            return used_features
        return np.intersect1d(used_features, list(features))

    @cached_property
    def _densified_rules(self) -> _core.FeatureRules:
        features = self.densified_features.tolist()
        return _core.FeatureRules(self._rules.create_feature_rules(self._schema, features))

    def _apply_sparse_rules(self, matrix: Matrix) -> Matrix:
        features = self.densified_features
        if not len(features):
            return matrix
        row_count = matrix.shape[0]
        # XGBoost reads an absent entry as missing, and LightGBM as zero.
        absent_value = np.nan if self._rules.library == "xgboost" else 0.0
        block = np.full((row_count, len(features)), absent_value, matrix.dtype)
        entries = matrix[:, features].tocoo()
        block[entries.row, entries.col] = entries.data
        block = self._densified_rules.apply(block)
        if len(features) == matrix.shape[1]:
            return block
        row_offsets = np.arange(row_count + 1) * len(features)
        densified = sparse.csr_array(
            (block.ravel(), np.tile(features, row_count), row_offsets), shape=matrix.shape
        )
        remainder = sparse.csr_array(matrix, copy=True)
        remainder.data[np.isin(remainder.indices, features)] = 0
        return remainder + densified


def read_code_matrix(table: TableAdapter) -> Matrix | None:
    """Return a table of numbers without labels, which holds category codes, or else None."""
    if table.labels is not None:
        return None
    if (matrix := table.to_matrix()) is not None:
        # Both libraries cast an integer matrix to float32.
        return matrix if matrix.dtype.kind == "f" else matrix.astype(np.float32)
    columns = table.to_lists() or []
    value_types = set(map(type, chain.from_iterable(columns)))
    if all(issubclass(each, Real | np.bool_ | NoneType) for each in value_types):
        return np.array(columns, dtype=np.float64).T
    return None


def _rename_label(label: Any) -> Any:
    """LightGBM replaces each space in a feature name with an underscore."""
    return label.replace(" ", "_") if isinstance(label, str) else label
