"""An unsupervised transform to the leaves of totally random trees (Moosmann et al., 2006)."""

from typing import Any, Self

import numpy as np
import sklearn.ensemble
from scipy import sparse
from sklearn.preprocessing import OneHotEncoder

from .. import _core
from .. import _sklearn_compat as compat
from .._attributes import EmbeddingAttributes
from .._docs import add_docstring_sections
from .._extra_tree import ExtraTreeRegressor
from .._fitted import FittedEmbedding, FittedEnsemble
from .._input import Targets
from .._nodes import TreeArrays
from .._params import CATEGORICAL_FEATURES, HANDLE_UNKNOWN, draw_seed
from .._predictions import get_csr_class
from .._serialization import register_estimator
from .._training import TrainingData
from .._types import (
    Array,
    ArrayLike,
    CategoricalFeatures,
    FloatLike,
    HandleUnknown,
    Integers,
    IntLike,
    Matrix,
    SampleWeight,
    Seed,
    SparseMatrix,
    TableLike,
)
from .base import Forest
from .fit_config import ForestConfig

_MAX_INT32 = np.iinfo(np.int32).max


@register_estimator("RandomTreesEmbedding")
@add_docstring_sections(
    "estimators_",
    "estimators_samples_",
    "feature_importances_",
    "one_hot_encoder_",
    n_estimators=("int", "The number of trees."),
    sparse_output=("bool", "Whether `transform` returns a CSR matrix instead of a dense array."),
    one_hot_encoder_=("OneHotEncoder", "Converts the result of `apply` to that of `transform`."),
)
class RandomTreesEmbedding(
    Forest[ExtraTreeRegressor], EmbeddingAttributes, sklearn.ensemble.RandomTreesEmbedding
):
    """Encodes each row by its leaves in trees with random features and thresholds.

    The output has one column per leaf, and each row has a 1 in one column per tree.

    Examples
    --------
    >>> from rustforest import RandomTreesEmbedding
    >>> X = [["red", 1.0], ["blue", 5.0]] * 10
    >>> RandomTreesEmbedding(3, random_state=0).fit(X).transform([["red", 1.0]]).shape
    (1, 6)
    """

    _parameter_constraints = compat.extend_constraints(
        sklearn.ensemble.RandomTreesEmbedding,
        categorical_features=CATEGORICAL_FEATURES,
        handle_unknown=HANDLE_UNKNOWN,
    )
    _fitted_class = FittedEmbedding
    _tree_class = ExtraTreeRegressor
    _splitter = "random"

    # Parameters of other forests that are constant here.
    ccp_alpha = 0.0
    monotonic_cst = None
    missing = "learn"

    def __init__(
        self,
        n_estimators: IntLike = 100,
        *,
        max_depth: IntLike | None = 5,
        min_samples_split: FloatLike = 2,
        min_samples_leaf: FloatLike = 1,
        min_weight_fraction_leaf: FloatLike = 0.0,
        max_leaf_nodes: IntLike | None = None,
        min_impurity_decrease: FloatLike = 0.0,
        sparse_output: bool = True,
        n_jobs: IntLike | None = None,
        random_state: Seed = None,
        verbose: int = 0,
        warm_start: bool = False,
        categorical_features: CategoricalFeatures = "from_dtype",
        handle_unknown: HandleUnknown = "missing",
    ) -> None:
        self._store_params(locals())

    def fit(  # type: ignore[override]
        self, X: TableLike, y: ArrayLike | None = None, sample_weight: SampleWeight = None
    ) -> Self:
        """Fit the trees.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The training data. Text, categories, dates and missing values need no encoding.
        y : ignored
            Accepted for compatibility with pipelines.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row in every tree.

        Returns
        -------
        self
        """
        self._fit_table(X, sample_weight)
        return self

    def fit_transform(
        self, X: TableLike, y: ArrayLike | None = None, sample_weight: SampleWeight = None
    ) -> SparseMatrix | Any:
        """Fit the trees, and return `transform(X)`. The table is encoded only once."""
        matrix = self._fit_table(X, sample_weight).prediction_matrix
        trees = self._get_fitted().trees
        thread_count = self._resolve_thread_count(matrix.shape[0] * len(trees))
        return self._encode_leaves(trees, matrix, thread_count)

    def _fit_table(self, X: TableLike, sample_weight: SampleWeight) -> TrainingData:
        compat.check_parameters(self)
        previous = self._get_warm_start_state()
        training = self._read_training(X, None, sample_weight, previous=previous)
        training.targets = _draw_targets(training, draw_seed(self.random_state))
        self._fit_encoded(training, previous)
        return training

    def _read_targets(self, y: Any, row_count: int, *, warn_on_column: bool = False) -> Targets:
        return Targets.create_placeholder(row_count)

    def _create_fitted(
        self, trees: _core.Model, config: ForestConfig, training: TrainingData
    ) -> FittedEnsemble:
        return FittedEmbedding(trees, training.schema)

    def transform(self, X: TableLike) -> SparseMatrix | Any:
        """Return a matrix of shape (n_samples, n_leaves), with 1 for each leaf that a row reaches.

        It is a dense array unless `sparse_output` is true.
        """
        return self._evaluate_trees(self._encode_leaves, self._get_fitted(), X)

    def _encode_leaves(self, trees: _core.Model, matrix: Matrix, thread_count: int) -> Any:
        shape = matrix.shape[0], _count_leaves(trees)
        entry_count = shape[0] * len(trees)
        uses_int64 = max(entry_count, shape[1]) > _MAX_INT32
        columns = trees.predict_leaf_columns(matrix, uses_int64, thread_count)
        if not self.sparse_output:
            output = np.zeros(shape)
            np.put_along_axis(output, columns, 1.0, axis=1)
            return output
        row_offsets = np.arange(0, entry_count + 1, len(trees), dtype=columns.dtype)
        return get_csr_class()((np.ones(entry_count), columns.ravel(), row_offsets), shape=shape)

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> Array:
        """Return `randomtreesembedding_{tree}_{leaf}` for each column of `transform`.

        `leaf` is a node index, as `apply` returns it. `input_features` is only validated.
        """
        trees = self._get_fitted().trees
        compat.check_input_features(self, input_features)
        names = [
            f"randomtreesembedding_{tree_index}_{leaf}"
            for tree_index, leaves in enumerate(_list_leaves(trees))
            for leaf in leaves.tolist()
        ]
        return np.array(names, dtype=object)

    @property
    def one_hot_encoder_(self) -> OneHotEncoder:
        """Converts the result of `apply` to that of `transform`."""
        leaves_by_tree = _list_leaves(self._get_fitted().trees)
        encoder = OneHotEncoder(categories=leaves_by_tree, sparse_output=self.sparse_output)
        return encoder.fit([[leaves[0] for leaves in leaves_by_tree]])

    @property
    def _n_features_out(self) -> int:
        """The number of output columns, under the name that scikit-learn's pipelines display."""
        return _count_leaves(self._get_fitted().trees)


def _draw_targets(training: TrainingData, seed: int) -> Targets:
    """Return random targets in [0, 1), so that no node is pure.

    Each category contributes a term. Otherwise the tree builder would find a high-cardinality
    feature unrelated to the targets, and would skip it as it does an identifier.
    """
    # Unlike that of `Generator`, the output of `RandomState` is the same in every NumPy release.
    rng = np.random.RandomState(seed % 2**32)
    sums = rng.random_sample((training.row_count, 1))
    for feature, categories in training.schema.categories.items():
        column = training.matrix[:, [feature]]
        codes = column.toarray() if sparse.issparse(column) else column
        indices = np.nan_to_num(codes, nan=len(categories)).astype(np.intp)
        sums += rng.random_sample(len(categories) + 1)[indices]
    return Targets(sums / (len(training.schema.categories) + 1))


def _count_leaves(trees: _core.Model) -> int:
    return (sum(trees.node_counts) + len(trees)) // 2


def _list_leaves(trees: _core.Model) -> list[Integers]:
    """Return the node indices of each tree's leaves, in ascending order."""
    left_children = (TreeArrays.from_model(trees, index).left for index in range(len(trees)))
    return [np.flatnonzero(left < 0) for left in left_children]
