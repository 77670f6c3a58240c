"""The base class of forests: fitting, and access to the fitted trees."""

import warnings
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from .. import _core
from .. import _sklearn_compat as compat
from .._base import TreeModel
from .._ensemble.bootstrap import Bootstrap
from .._ensemble.bootstrap_ensemble import BootstrapEnsemble
from .._ensemble.members import ReadOnlyEstimatorList, create_members
from .._ensemble.oob import check_oob_targets, make_no_bootstrap_error
from .._fitted import FittedEnsemble
from .._input import have_same_classes
from .._params import TreeParams, draw_seed
from .._progress import create_progress_bar
from .._serialization import check_state
from .._training import TrainingData
from .._tree import DecisionTree
from .._types import (
    Array,
    ArrayLike,
    Floats,
    Integers,
    SampleWeight,
    SparseMatrix,
    TableLike,
)
from .auto_size import grow_until_converged
from .fit_config import ForestConfig
from .joblib_backend import fit_trees_on_backend


class Forest[Member: DecisionTree = Any](BootstrapEnsemble):
    """An ensemble of trees that are fitted independently, and whose predictions are averaged."""

    # A splitter such as GroupKFold consumes `groups`, which must not be an error for the forest.
    __metadata_request__fit = {"groups": False}

    _extra_parameters = (*TreeModel._extra_parameters, "voting")
    _private_fitted_names = (*BootstrapEnsemble._private_fitted_names, "_float32_lossy_features")
    _cache_names: ClassVar[tuple[str, ...]] = ("_members",)
    _tree_class: ClassVar[type[DecisionTree]]
    _splitter: ClassVar[str] = "best"

    _float32_lossy_features: list[int]
    #: The index of the next tree. It exceeds that of every tree fitted so far, even a removed one.
    _next_tree_index = 0

    def _store_params(self, init_locals: Mapping[str, Any]) -> None:
        super()._store_params(init_locals)
        self.estimator = self._tree_class(splitter=self._splitter)
        self.estimator_params: tuple[str, ...] = tuple(
            dict.fromkeys((*self.estimator_params, *TreeModel._extra_parameters))
        )

    def fit(
        self,
        X: TableLike,
        y: ArrayLike,
        sample_weight: SampleWeight = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Fit the forest.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The training data. Text, categories, dates and missing values need no encoding.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The class labels or the regression targets.
        sample_weight : array-like of shape (n_samples,), default=None
            A bootstrap draws each row with a probability proportional to its weight. Without a
            bootstrap, it is the row's weight in every tree.
        groups : array-like of shape (n_samples,), default=None
            The patient, customer or other unit of each row. A bootstrap then draws entire groups,
            so that out-of-bag results are valid for new groups.

        Returns
        -------
        self
        """
        compat.check_parameters(self)
        previous = self._get_warm_start_state()
        training = self._read_training(
            X, y, sample_weight, groups, previous=previous, warn_on_column=True
        )
        return self._fit_encoded(training, previous)

    def _fit_encoded(self, training: TrainingData, previous: FittedEnsemble | None = None) -> Self:
        """Fit the forest to encoded data. A warm start keeps the trees of `previous`."""
        config = self._create_config(training)
        previous_trees = []
        first_index = 0
        lossy_features = set()
        has_same_samples = True
        if previous is not None:
            previous_trees = [previous.trees]
            first_index = self._next_tree_index
            lossy_features = set(self._float32_lossy_features)
            has_same_samples = self._matches_bootstrap(config.bootstrap, training.row_count)
        is_auto_sized = self.n_estimators == "auto"
        if (self.oob_score or is_auto_sized) and not has_same_samples:
            raise ValueError(
                'oob_score and n_estimators="auto" need a warm start to use the data, weights and '
                "bootstrap of the fitted trees. Fit from scratch, or do without them."
            )
        if is_auto_sized:
            new_trees = self._grow_until_converged(config, training, first_index, previous_trees)
        else:
            indices = range(first_index, first_index + self._count_new_trees(previous))
            new_trees = [self._fit_trees(config, training, indices)] if indices else []
        trees = _core.Model.concatenate([*previous_trees, *new_trees])
        dataset = config.get_dataset(training, self._resolve_thread_count(0))
        lossy_features.update(dataset.find_float32_lossy_features())
        oob_attributes = {}
        if self.oob_score and config.bootstrap is not None:
            oob = self._predict_oob(trees, config.bootstrap, training)
            oob_attributes = oob.compute_attributes(self.oob_score)
        self._set_fitted_state(
            self._create_fitted(trees, config, training),
            estimator_=self.estimator,
            n_estimators_=len(trees),
            _bootstrap=config.bootstrap if has_same_samples else None,
            _row_count=training.row_count if has_same_samples else None,
            _float32_lossy_features=sorted(lossy_features),
            _next_tree_index=first_index + sum(map(len, new_trees)),
            **oob_attributes,
        )
        return self

    def _create_config(self, training: TrainingData) -> ForestConfig:
        """Resolve the parameters against the training data."""
        if not self.bootstrap:
            if self.max_samples is not None:
                raise ValueError(
                    "`max_sample` cannot be set if `bootstrap=False`. Either switch to "
                    "`bootstrap=True` or set `max_sample=None`."
                )
            if self.oob_score:
                raise ValueError("Out of bag estimation only available if bootstrap=True")
            if training.groups is not None:
                raise ValueError("groups decide how rows are drawn, so they need bootstrap=True.")
        if self.oob_score:
            check_oob_targets(training)
        if self.warm_start and isinstance(self.class_weight, str):
            warnings.warn(
                'class_weight presets "balanced" or "balanced_subsample" are not recommended for '
                "warm_start if the fitted data differs from the full dataset. Pass the weights "
                "from sklearn.utils.compute_class_weight instead.",
                stacklevel=2,
            )
        balance_classes = bool(self.bootstrap) and self.class_weight == "balanced_subsample"
        weights = training.apply_class_weight(None if balance_classes else self.class_weight)
        row_count = training.count_weighted_rows(weights)
        threshold_mode = "binned" if self._splitter == "best" else "random"
        return ForestConfig(
            params=TreeParams.from_estimator(self, threshold_mode, training.schema, row_count),
            seed=draw_seed(self.random_state),
            missing=self.missing,
            weights=weights,
            bootstrap=self._create_bootstrap(training, weights) if self.bootstrap else None,
            balance_classes=balance_classes,
        )

    def _create_bootstrap(self, training: TrainingData, weights: Floats | None) -> Bootstrap:
        stratified = self.bootstrap == "stratified"
        return Bootstrap.from_training_data(
            training, weights, self.max_samples, stratified=stratified
        )

    def _fit_trees(
        self, config: ForestConfig, training: TrainingData, indices: range
    ) -> _core.Model:
        thread_count = self._resolve_thread_count(training.cell_count * len(indices))
        with create_progress_bar(len(indices), "tree", show=self.verbose > 0) as progress:
            return fit_trees_on_backend(config, training, indices, thread_count, progress)

    def _grow_until_converged(
        self,
        config: ForestConfig,
        training: TrainingData,
        first_index: int,
        previous_trees: list[_core.Model],
    ) -> list[_core.Model]:
        """Fit batches of trees, from index `first_index`, until the out-of-bag error converges."""
        bootstrap = config.bootstrap
        if bootstrap is None:
            raise make_no_bootstrap_error('n_estimators="auto"')
        next_index = first_index
        # With a total of 0, the bar shows a count.
        with create_progress_bar(0, "tree", show=self.verbose > 0) as progress:

            def fit_batch(tree_count: int) -> _core.Model:
                nonlocal next_index
                thread_count = self._resolve_thread_count(training.cell_count * tree_count)
                indices = range(next_index, next_index + tree_count)
                trees = fit_trees_on_backend(config, training, indices, thread_count)
                next_index = indices.stop
                if progress:
                    progress(next_index - first_index)
                return trees

            return grow_until_converged(
                previous_trees,
                fit_batch,
                lambda trees: self._predict_oob(trees, bootstrap, training),
            )

    def _create_fitted(
        self, trees: _core.Model, config: ForestConfig, training: TrainingData
    ) -> FittedEnsemble:
        """Return the fitted state. A subclass adds what it computes from the training data."""
        return FittedEnsemble(trees, training.schema, training.targets.classes)

    def apply(self, X: TableLike) -> Integers:
        """Return the leaf index of each row in each tree, with shape (n_samples, n_estimators)."""
        return self._evaluate_trees(_core.Model.apply, self._get_fitted(), X)

    def decision_path(self, X: TableLike) -> tuple[SparseMatrix, Integers]:
        """Return the nodes that each row of `X` visits.

        Returns
        -------
        indicator : sparse matrix of shape (n_samples, n_nodes)
            1 where the row visits the node. The trees' nodes are concatenated.
        n_nodes_ptr : ndarray of shape (n_estimators + 1,)
            The column at which each tree starts.
        """
        fitted = self._get_fitted()
        return self._compute_decision_paths(fitted, X), np.cumsum([0, *fitted.trees.node_counts])

    @property
    def feature_importances_(self) -> Floats:
        """Each feature's fraction of the impurity decrease, averaged over the trees."""
        return self._compute_impurity_importances()

    @property
    def estimators_(self) -> list[Member]:
        """The trees. To change them, assign a new list."""
        check_is_fitted(self)
        attributes = self.__dict__
        fitted = attributes["_fitted"]
        if "_members" not in attributes:
            params = {name: getattr(self, name) for name in self.estimator_params}
            template = clone(self.estimator).set_params(**params)
            lossy_features = attributes["_float32_lossy_features"]
            attributes["_members"] = create_members(fitted, template, lossy_features)
        members: ReadOnlyEstimatorList = attributes["_members"]
        # `set_params` can change `voting` after the members were created.
        hard_voting = fitted.aggregation == "vote"
        if members[-1]._hard_voting != hard_voting:
            for member in members:
                member._set_hard_voting(hard_voting)
        return members

    @estimators_.setter
    def estimators_(self, estimators: Iterable[DecisionTree]) -> None:
        fitted = self._get_fitted()
        members = list(estimators)
        _check_members(members, fitted)
        # The forest's own first tree makes the engine check that the others are compatible.
        parts = [fitted.trees.select_trees([0]), *(member._fitted.trees for member in members)]
        trees = _core.Model.concatenate(parts).select_trees(range(1, len(parts)))
        index_by_id = {id(member): index for index, member in enumerate(self.estimators_)}
        is_subset = all(id(member) in index_by_id for member in members)
        if is_subset:
            indices = [index_by_id[id(member)] for member in members]
            new_fitted = self._select_trees(fitted, indices)
        else:
            schema = fitted.schema.add_features_with_missing(
                member._fitted.schema for member in members
            )
            new_fitted = self._fitted_class(trees, schema, fitted.classes)
        lossy_features = {index for member in members for index in member._float32_lossy_features}
        self._set_fitted_state(
            new_fitted,
            estimator_=self.estimator,
            n_estimators_=len(trees),
            _bootstrap=self._bootstrap if is_subset else None,
            _bootstrap_digest=self._bootstrap_digest if is_subset else None,
            _row_count=self._row_count if is_subset else None,
            _float32_lossy_features=sorted(lossy_features),
        )

    def _select_trees(self, fitted: FittedEnsemble, indices: list[int]) -> FittedEnsemble:
        """Return `fitted` with only the trees at `indices`."""
        return replace(fitted, trees=fitted.trees.select_trees(indices))

    def _validate_state(self) -> None:
        super()._validate_state()
        is_valid = 0 <= self._next_tree_index < 2**63
        check_state(is_valid, "the index of the next tree is out of range")

    @property
    def estimators_samples_(self) -> list[Array]:
        """The row indices of each tree's sample, in ascending order and with repeats."""
        keys = self._get_fitted().trees.tree_keys
        self._check_training_state("estimators_samples_", AttributeError)
        if self._row_count is None:
            raise AttributeError(
                "estimators_samples_ is not known: the trees did not all come from one fit."
            )
        row_indices = np.arange(self._row_count, dtype=np.int32)
        if self._bootstrap is None:
            return [row_indices.copy() for _ in keys]
        sampler = self._bootstrap.create_sampler()
        return [np.repeat(row_indices, sampler.draw_row_counts(key)) for key in keys]


def _check_members(members: list[DecisionTree], forest: FittedEnsemble) -> None:
    """Check that `members` are fitted trees that can replace those of `forest`."""
    if not members or not all(isinstance(member, DecisionTree) for member in members):
        raise TypeError(
            "estimators_ takes one or more fitted rustforest trees. "
            "rustforest.from_sklearn converts those of scikit-learn."
        )
    for member in members:
        fitted = member._get_fitted()
        if not (
            forest.schema.is_compatible_with(fitted.schema)
            and have_same_classes(fitted.classes, forest.classes)
        ):
            raise ValueError(
                "The trees in estimators_ must have the forest's columns, categories and classes. "
                "rustforest.merge aligns those of different forests."
            )
