"""The estimators that `from_lightgbm` and `from_xgboost` return."""

from numbers import Integral
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
from scipy import sparse
from sklearn.base import ClassifierMixin, RegressorMixin

from .. import _core
from .. import _sklearn_compat as compat
from .._attributes import ClassifierAttributes, PredictorAttributes
from .._base import TreeModel
from .._boosting.infinity import clip_infinity
from .._boosting.raw_predictions import convert_raw_to_labels
from .._fitted import Aggregation
from .._input import Schema, TableAdapter, open_table
from .._params import HANDLE_UNKNOWN
from .._predictions import squeeze_single_output
from .._serialization import register_estimator
from .._types import Array, Floats, HandleUnknown, Integers, IntLike, Matrix, Table, TableLike
from .encoder import read_code_matrix
from .fitted import FittedConversion

_FLOAT_DTYPES = frozenset({np.dtype(np.float32), np.dtype(np.float64)})
# A sparse matrix is predicted in chunks with at most this many densified values: 32 MB of float64.
_MAX_DENSIFIED_VALUE_COUNT = 2**22


class ConvertedModel(TreeModel):
    """A sum of trees that another library fitted."""

    if TYPE_CHECKING:
        n_jobs: Any
        handle_unknown: Any
        n_outputs_: int
        is_categorical_: Array | Any

    _fitted_class = FittedConversion
    _parameter_constraints = compat.extend_constraints(
        object, n_jobs=[None, Integral], handle_unknown=HANDLE_UNKNOWN
    )

    _fitted: FittedConversion

    def __init__(
        self, *, n_jobs: IntLike | None = None, handle_unknown: HandleUnknown = "missing"
    ) -> None:
        self.n_jobs = n_jobs
        self.handle_unknown = handle_unknown

    def fit(self, X: TableLike, y: Any = None) -> NoReturn:
        """Raise `TypeError`: only the source library can fit this model."""
        raise TypeError(
            f"{type(self).__name__} cannot be fitted. Fit the model in its own library and convert "
            "it again. To keep it in a meta-estimator, wrap it in sklearn.frozen.FrozenEstimator."
        )

    def _get_aggregation(self) -> Aggregation:
        return "sum"

    if TYPE_CHECKING:

        def _get_fitted(self) -> FittedConversion: ...

    def _encode_table(self, X: Table, schema: Schema) -> Matrix:
        return clip_infinity(self._encode_unclipped(X, self._fitted))

    def _encode_unclipped(self, X: Table, fitted: FittedConversion) -> Matrix:
        encoder = fitted.encoder
        if (
            type(X) is np.ndarray
            and X.dtype in _FLOAT_DTYPES
            and X.shape[1:] == (fitted.schema.feature_count,)
            and X.flags.aligned
            and 0 < len(X) <= _core.MAX_ROWS
        ):
            return X if encoder.dense_rules is None else encoder.dense_rules.apply(X)
        return encoder.apply_rules(self._read_matrix(X, fitted))

    def _read_matrix(self, X: Table, fitted: FittedConversion) -> Matrix:
        """Return the numbers and category codes of `X`."""
        schema = fitted.encoder.table_schema
        X = fitted.encoder.prepare_table(X)
        if type(X) is dict:
            return super()._encode_table(X, schema)
        table = open_table(X, type(self).__name__, schema.keys)
        self._check_columns(table, schema)
        if (matrix := read_code_matrix(table)) is not None:
            return matrix
        matrix = schema.encode_table(table, self._rejects_unknown(), self.n_jobs)
        # The fill value of a sparse DataFrame is a zero in both libraries, and is never missing.
        return matrix.toarray() if sparse.issparse(matrix) else matrix

    def _check_columns(self, table: TableAdapter, schema: Schema) -> None:
        if not self._fitted.encoder.matches_renamed_labels(table.labels):
            super()._check_columns(table, schema)

    def _accepts_unnamed_columns(self, schema: Schema) -> bool:
        return True

    def _predict_raw(self, fitted: FittedConversion, X: Table) -> Floats:
        """Return the raw scores, with one column per output."""
        if type(X) is not np.ndarray and sparse.issparse(X):
            return self._predict_raw_sparse(fitted, X)
        # Without rules, a float array is the matrix that the trees read.
        matrix = X if fitted.encoder.dense_rules is None else self._encode_unclipped(X, fitted)
        if self.n_jobs != 0 and (raw := fitted.trees.try_predict_row(matrix)) is not None:
            return raw
        if fitted.encoder.dense_rules is None:
            matrix = self._encode_unclipped(X, fitted)
        return self._predict_matrix(fitted.trees, matrix)

    def _predict_raw_sparse(self, fitted: FittedConversion, X: Table) -> Floats:
        encoder = fitted.encoder
        matrix = self._read_matrix(X, fitted).tocsr()
        if not (densified_count := len(encoder.densified_features)):
            return self._predict_matrix(fitted.trees, matrix)
        chunk_size = max(_MAX_DENSIFIED_VALUE_COUNT // densified_count, 1)
        chunks = (
            encoder.apply_rules(matrix[start : start + chunk_size])
            for start in range(0, matrix.shape[0], chunk_size)
        )
        return np.concatenate([self._predict_matrix(fitted.trees, chunk) for chunk in chunks])

    def _predict_matrix(self, trees: _core.Model, matrix: Matrix) -> Floats:
        thread_count = self._resolve_thread_count(matrix.shape[0] * trees.row_work)
        # The engine reports infinity, so finite data needs no scan.
        try:
            return trees.predict(matrix, thread_count)
        except _core.InfinityError:
            return trees.predict(clip_infinity(matrix), thread_count)

    def decision_function(self, X: TableLike) -> Floats:
        """Return the raw scores, which SHAP values explain: one per row, or one per output."""
        return squeeze_single_output(self._predict_raw(self._get_fitted(), X))

    def apply(self, X: TableLike) -> Integers:
        """Return each row's leaf in each tree, as rustforest's node indices."""
        return self._evaluate_trees(_core.Model.apply, self._get_fitted(), X)

    @property
    def feature_importances_(self) -> Floats:
        """Each feature's fraction of the variance of the leaf values, summed over all trees."""
        return self._compute_impurity_importances()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


@register_estimator("ConvertedClassifier")
class ConvertedClassifier(ClassifierMixin, ConvertedModel, ClassifierAttributes):
    """A LightGBM or XGBoost classifier. `from_lightgbm` and `from_xgboost` create it."""

    def predict(self, X: TableLike) -> Array:
        """Return the most probable class for each row of `X`, or 0 or 1 for each of its labels."""
        fitted = self._get_fitted()
        raw = self._predict_raw(fitted, X)
        if type(fitted.predicted_labels) is list:
            return (raw > 0).astype(np.int64)
        return convert_raw_to_labels(raw, fitted)

    def predict_proba(self, X: TableLike) -> Floats:
        """Return class probabilities of shape (n_samples, n_classes), or (n_samples, n_labels)."""
        fitted = self._get_fitted()
        return fitted.compute_probabilities(self._predict_raw(fitted, X))


@register_estimator("ConvertedRegressor")
class ConvertedRegressor(RegressorMixin, ConvertedModel, PredictorAttributes):
    """A LightGBM or XGBoost regressor or ranker. `from_lightgbm` and `from_xgboost` create it."""

    def predict(self, X: TableLike) -> Floats:
        """Return predictions of shape (n_samples,), or (n_samples, n_outputs) for several."""
        fitted = self._get_fitted()
        return squeeze_single_output(fitted.apply_link(self._predict_raw(fitted, X)))
