"""The isolation forest (Liu, Ting and Zhou, 2008)."""

import numbers
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import sklearn.ensemble
from scipy import sparse

from . import _core
from . import _sklearn_compat as compat
from ._attributes import IsolationForestAttributes
from ._docs import add_docstring_sections
from ._ensemble.bootstrap import Bootstrap
from ._ensemble.bootstrap_ensemble import BootstrapEnsemble
from ._ensemble.members import ReadOnlyEstimatorList, create_members, remap_member_features
from ._extra_tree import ExtraTreeRegressor
from ._fitted import FittedIsolationForest
from ._input import Targets
from ._nodes import TreeArrays
from ._params import CATEGORICAL_FEATURES, HANDLE_UNKNOWN, draw_seed, resolve_max_features
from ._progress import create_progress_bar
from ._serialization import check_state, register_estimator
from ._training import TrainingData, translate_infinity_error
from ._types import (
    Array,
    ArrayLike,
    Auto,
    CategoricalFeatures,
    FloatLike,
    Floats,
    HandleUnknown,
    Integers,
    IntLike,
    SampleWeight,
    Seed,
    Table,
    TableLike,
)

# The defaults of the original paper.
_AUTO_SAMPLE_SIZE = 256
_AUTO_OFFSET = -0.5

_DESCRIPTIONS = {
    "n_estimators": ("int", "The number of trees."),
    "max_samples": (
        '"auto", int or float',
        'The number of rows per tree, or their fraction. "auto" is at most 256.',
    ),
    "contamination": (
        '"auto" or float',
        'The fraction of the training rows that are outliers, at most 0.5. With "auto", a row is '
        "an outlier if its score is below -0.5.",
    ),
    "max_features": ("int or float", "The number of features per tree, or their fraction."),
    "bootstrap": ("bool", "Whether rows are drawn with replacement."),
    "estimator_": ("tree", "The unfitted template of the trees."),
    "estimators_": (
        "list of trees",
        "The trees. Each predicts the path length, from its columns in `estimators_features_`.",
    ),
    "estimators_features_": ("list of ndarrays", "The feature indices of each tree."),
    "max_samples_": ("int", "The number of rows per tree."),
    "offset_": ("float", "The score below which a row is an outlier."),
}


@dataclass(frozen=True)
class RowSampling:
    """The arguments with which the engine draws the rows of each tree."""

    row_count: int
    sample_size: int
    with_replacement: bool
    weights: Floats | None

    @classmethod
    def from_bootstrap(cls, bootstrap: Bootstrap, with_replacement: bool) -> RowSampling:
        sample_size = bootstrap.draw_counts[0]
        return cls(bootstrap.row_count, sample_size, with_replacement, bootstrap.weights)


@register_estimator("IsolationForest")
@add_docstring_sections(
    "estimator_",
    "estimators_",
    "estimators_features_",
    "estimators_samples_",
    "max_samples_",
    "offset_",
    **_DESCRIPTIONS,
)
class IsolationForest(
    BootstrapEnsemble, IsolationForestAttributes, sklearn.ensemble.IsolationForest
):
    """Anomaly detection without labels: an outlier is a row that few random splits isolate.

    Examples
    --------
    >>> from rustforest import IsolationForest
    >>> X = [["card", 10.0 + index % 7] for index in range(99)] + [["wire", 900.0]]
    >>> IsolationForest(random_state=0).fit(X).predict([["card", 13.0], ["wire", 800.0]]).tolist()
    [1, -1]
    """

    _parameter_constraints = compat.extend_constraints(
        sklearn.ensemble.IsolationForest,
        categorical_features=CATEGORICAL_FEATURES,
        handle_unknown=HANDLE_UNKNOWN,
    )
    _private_fitted_names = (
        *BootstrapEnsemble._private_fitted_names,
        "_with_replacement",
        "_subset_sizes",
    )
    _cache_names = ("_members", "_feature_subsets")
    _fitted_class = FittedIsolationForest
    # Finding the features with missing values would read the whole table.
    _records_missing_values = False

    _fitted: FittedIsolationForest
    _with_replacement: bool
    #: The number of features of each tree. A warm start can change `max_features`.
    _subset_sizes: list[int]

    def __init__(
        self,
        *,
        n_estimators: IntLike = 100,
        max_samples: Auto | FloatLike = "auto",
        contamination: Auto | FloatLike = "auto",
        max_features: FloatLike = 1.0,
        bootstrap: bool = False,
        n_jobs: IntLike | None = None,
        random_state: Seed = None,
        verbose: int = 0,
        warm_start: bool = False,
        categorical_features: CategoricalFeatures = "from_dtype",
        handle_unknown: HandleUnknown = "missing",
    ) -> None:
        self._store_params(locals())

    # Fitting

    def fit(
        self, X: TableLike, y: ArrayLike | None = None, sample_weight: SampleWeight = None
    ) -> Self:
        """Fit the trees, and set `offset_`.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The training data. Text, categories, dates and missing values need no encoding.
        y : ignored
            Accepted for compatibility with pipelines.
        sample_weight : array-like of shape (n_samples,), default=None
            The relative sampling probability of each row.

        Returns
        -------
        self
        """
        compat.check_parameters(self)
        previous = self._get_warm_start_state()
        training = self._read_training(X, None, sample_weight, previous=previous)
        sample_size = self._resolve_sample_size(training)
        subset_size = self._resolve_subset_size(training.schema.feature_count)
        # Only out-of-bag functions read the fingerprint, and they do not apply.
        bootstrap = Bootstrap(
            training.row_count, fingerprint=0, draw_counts=[sample_size], weights=training.weights
        )
        new_tree_count = self._count_new_trees(previous)
        parts = []
        subset_sizes = [subset_size] * new_tree_count
        has_same_samples = True
        if previous is not None:
            parts.append(previous.trees)
            subset_sizes = [*self._subset_sizes, *subset_sizes]
            has_same_samples = self._matches_bootstrap(bootstrap, training.row_count)
            has_same_samples &= self._with_replacement == bool(self.bootstrap)
        if new_tree_count:
            indices = range(self.n_estimators - new_tree_count, self.n_estimators)
            parts.append(self._fit_trees(training, bootstrap, subset_size, indices))
        else:
            sample_size = self.max_samples_
        fitted = FittedIsolationForest(
            _core.Model.concatenate(parts),
            training.schema,
            expected_path_length=_core.compute_expected_path_length(sample_size),
        )
        previous_members = [] if previous is None else vars(self).get("_members", [])
        self._set_fitted_state(
            fitted,
            max_samples_=sample_size,
            offset_=self._compute_offset(fitted, training),
            _bootstrap=bootstrap if has_same_samples else None,
            _row_count=training.row_count,
            _with_replacement=bool(self.bootstrap),
            _subset_sizes=subset_sizes,
        )
        if previous_members:
            new_members = self.estimators_[len(previous_members) :]
            self._members = ReadOnlyEstimatorList([*previous_members, *new_members])
        return self

    def _read_targets(self, y: Any, row_count: int, *, warn_on_column: bool = False) -> Targets:
        return Targets.create_placeholder(row_count)

    def _resolve_sample_size(self, training: TrainingData) -> int:
        row_count = training.row_count
        if isinstance(self.max_samples, str):
            sample_size = _AUTO_SAMPLE_SIZE
        elif isinstance(self.max_samples, numbers.Integral):
            sample_size = int(self.max_samples)
            if sample_size > row_count:
                warnings.warn(
                    f"max_samples={sample_size} exceeds n_samples={row_count}, so max_samples "
                    "will be set to n_samples for estimation.",
                    stacklevel=3,
                )
        else:
            sample_size = max(int(self.max_samples * row_count), 1)
        return min(sample_size, training.count_weighted_rows(training.weights))

    def _resolve_subset_size(self, feature_count: int) -> int:
        subset_size = resolve_max_features(self.max_features, feature_count)
        if not 1 <= subset_size <= feature_count:
            raise ValueError(
                f"max_features must be <= n_features and at least 1, got max_features="
                f"{self.max_features} and n_features={feature_count}."
            )
        return subset_size

    def _fit_trees(
        self, training: TrainingData, bootstrap: Bootstrap, subset_size: int, indices: range
    ) -> _core.Model:
        schema = training.schema
        category_counts = np.zeros(schema.feature_count, dtype=np.uint32)
        for feature, categories in schema.categories.items():
            category_counts[feature] = len(categories)
        row_sampling = RowSampling.from_bootstrap(bootstrap, bool(self.bootstrap))
        with (
            translate_infinity_error(schema),
            create_progress_bar(len(indices), "tree", show=self.verbose > 0) as progress,
        ):
            return _core.fit_isolation_trees(
                training.matrix,
                category_counts=category_counts,
                row_sampling=row_sampling,
                subset_size=subset_size,
                max_depth=_compute_max_depth(row_sampling.sample_size),
                seed=draw_seed(self.random_state),
                tree_range=(indices.start, indices.stop),
                thread_count=self._resolve_thread_count(row_sampling.sample_size * len(indices)),
                progress=progress,
            )

    def _compute_offset(self, fitted: FittedIsolationForest, training: TrainingData) -> float:
        if self.contamination == "auto":
            return _AUTO_OFFSET
        chunk_scores = []
        with translate_infinity_error(training.schema):
            for chunk in _split_rows(training.matrix, training.schema.feature_count):
                matrix = chunk.tocsr() if sparse.issparse(chunk) else chunk
                thread_count = self._resolve_thread_count(matrix.shape[0] * len(fitted.trees))
                chunk_scores.append(fitted.compute_scores(fitted.trees, matrix, thread_count))
        scores = np.concatenate(chunk_scores)
        if training.weights is not None:
            scores = scores[training.weights > 0]
        return float(np.percentile(scores, 100.0 * self.contamination))

    # Prediction

    def score_samples(self, X: TableLike) -> Floats:
        """Return each row's score, between -1 and 0. A lower score is more anomalous.

        The score is `-2 ** (-path_length / c)`, where `path_length` is the mean over the trees,
        and `c` is the expected path length in a tree of `max_samples_` rows.
        """
        self._get_fitted()
        return self._compute_scores(self._fitted, X)

    def decision_function(self, X: TableLike) -> Floats:
        """Return `score_samples(X) - offset_`, which is negative for an outlier."""
        self._get_fitted()
        # A refit in another thread replaces the whole dictionary, so these belong to one model.
        attributes = vars(self)
        scores = self._compute_scores(attributes["_fitted"], X)
        scores -= attributes["offset_"]
        return scores

    def predict(self, X: TableLike) -> Integers:
        """Return -1 for each row of `X` that is an outlier, and 1 for the others."""
        return np.where(self.decision_function(X) < 0, -1, 1)

    def _compute_scores(self, fitted: FittedIsolationForest, X: Table) -> Floats:
        # The engine reads a numeric array in place, so chunks would save no memory.
        if type(X) is np.ndarray and not X.dtype.hasobject:
            return self._evaluate_trees(fitted.compute_scores, fitted, X)
        chunks = _split_rows(X, fitted.schema.feature_count)
        scores = [self._evaluate_trees(fitted.compute_scores, fitted, chunk) for chunk in chunks]
        return scores[0] if len(scores) == 1 else np.concatenate(scores)

    # Fitted attributes

    @property
    def estimator_(self) -> ExtraTreeRegressor:
        """The unfitted template of the trees."""
        self._get_fitted()
        return ExtraTreeRegressor(
            max_depth=_compute_max_depth(self.max_samples_),
            max_features=1,
            categorical_features=self.categorical_features,
            handle_unknown=self.handle_unknown,
        )

    @property
    def estimators_(self) -> list[ExtraTreeRegressor]:
        """The trees. Each predicts the path length from its columns in `estimators_features_`."""
        fitted = self._get_fitted()
        attributes = self.__dict__
        if "_members" not in attributes:
            lossy_features = _find_float32_lossy_features(fitted.trees)
            members = create_members(fitted, self.estimator_, lossy_features)
            for member, features in zip(members, self.estimators_features_, strict=True):
                if len(features) < fitted.schema.feature_count:
                    remap_member_features(member, features.tolist())
            attributes["_members"] = members
        cached_members: list[ExtraTreeRegressor] = attributes["_members"]
        return cached_members

    @property
    def estimators_features_(self) -> list[Array]:
        """The feature indices of each tree, in ascending order."""
        fitted = self._get_fitted()
        attributes = self.__dict__
        if "_feature_subsets" not in attributes:
            feature_count = fitted.schema.feature_count
            attributes["_feature_subsets"] = [
                _core.draw_isolation_features(key, feature_count, size).astype(np.int64)
                for key, size in zip(fitted.trees.tree_keys, self._subset_sizes, strict=True)
            ]
        subsets: list[Array] = attributes["_feature_subsets"]
        return subsets

    @property
    def estimators_samples_(self) -> list[Array]:
        """The row indices of each tree's sample, in ascending order and with repeats."""
        trees = self._get_fitted().trees
        self._check_training_state("estimators_samples_", AttributeError)
        if self._bootstrap is None:
            raise AttributeError(
                "estimators_samples_ is not known: the trees did not all come from one fit."
            )
        row_sampling = RowSampling.from_bootstrap(self._bootstrap, self._with_replacement)
        return list(_core.draw_isolation_rows(trees, row_sampling))

    @property
    def _max_samples(self) -> int:
        """scikit-learn's private name for `max_samples_`."""
        return self.max_samples_

    def _validate_state(self) -> None:
        super()._validate_state()
        fitted = self._fitted
        is_valid = len(self._subset_sizes) == len(fitted.trees) and all(
            1 <= size <= fitted.schema.feature_count for size in self._subset_sizes
        )
        check_state(is_valid, "_subset_sizes does not match the trees")
        is_valid = type(self.max_samples_) is int and 1 <= self.max_samples_ <= _core.MAX_ROWS
        check_state(is_valid, "max_samples_ is not a valid row count")
        check_state(isinstance(self.offset_, numbers.Real), "offset_ is not a number")


def _compute_max_depth(sample_size: int) -> int:
    """Return the depth of a balanced tree. A longer path is normal, whatever its exact length."""
    return max((sample_size - 1).bit_length(), 1)


def _split_rows(X: Table, feature_count: int) -> Iterable[Table]:
    """Return chunks of `X` whose encoded copies fit in scikit-learn's `working_memory`."""
    is_sparse = sparse.issparse(X)
    shape: Any = (len(X), feature_count) if isinstance(X, list) else getattr(X, "shape", ())
    if len(shape) != 2 or not isinstance(shape[0], int) or shape[0] <= 1:
        return [X]
    if is_sparse and X.format not in ("csr", "csc"):
        return [X]
    row_count = shape[0]
    values_per_row = X.nnz // row_count + 1 if is_sparse else feature_count
    chunk_size = compat.resolve_isolation_chunk_size(row_count, values_per_row)
    if chunk_size >= row_count:
        return [X]
    starts = range(0, row_count, chunk_size)
    return (compat.take_rows(X, slice(start, start + chunk_size)) for start in starts)


def _find_float32_lossy_features(trees: _core.Model) -> list[int]:
    """Return the features with a threshold that separates values that are equal as `float32`."""
    features: set[int] = set()
    for tree_index in range(len(trees)):
        nodes = TreeArrays.from_model(trees, tree_index)
        features.update(nodes.feature[~nodes.compute_float32_safe_mask()].tolist())
    return sorted(features)
