"""Bagging (Breiman, 1996), with pasting and random subspaces."""

import numbers
import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self, cast

import numpy as np
import sklearn.ensemble
from sklearn.base import clone, is_classifier
from sklearn.utils.validation import check_is_fitted

from . import _core
from . import _sklearn_compat as compat
from ._attributes import BaggingAttributes, ClassifierAttributes
from ._docs import add_docstring_sections
from ._ensemble.bootstrap import Bootstrap, resolve_weighted_max_samples
from ._ensemble.bootstrap_ensemble import BootstrapEnsemble
from ._ensemble.members import ReadOnlyEstimatorList, create_members, remap_member_features
from ._ensemble.meta_base import (
    META_DESCRIPTIONS,
    MemberFitContext,
    MetaEnsemble,
    forward_to_delegate,
)
from ._ensemble.oob_scoring import OOB_SCORE_CONSTRAINT, compute_oob_score, is_custom_score
from ._fitted import FittedEnsemble
from ._input import read_weights
from ._params import CATEGORICAL_FEATURES, HANDLE_UNKNOWN, draw_seed, resolve_max_features
from ._predictions import squeeze_single_output
from ._progress import create_progress_bar
from ._serialization import check_state, register_estimator
from ._sklearn_compat import available_if
from ._training import TrainingData, get_forced_simd_level
from ._tree import DecisionTreeClassifier, DecisionTreeRegressor
from ._types import (
    Array,
    ArrayLike,
    CategoricalFeatures,
    EstimatorLike,
    FloatLike,
    Floats,
    HandleUnknown,
    IntLike,
    OobScore,
    SampleWeight,
    Seed,
    TableLike,
)

_DESCRIPTIONS = META_DESCRIPTIONS | {
    "estimator": (
        "estimator or None",
        "The estimator to fit on each sample. None is a rustforest decision tree. The engine fits "
        "those together, and scikit-learn's bagging fits any other estimator.",
    ),
    "n_estimators": ("int", "The number of members."),
    "max_features": ("int or float", "The number of features per member, or their fraction."),
    "bootstrap": ("bool", "Whether rows are drawn with replacement, in proportion to weight."),
    "bootstrap_features": ("bool", "Whether features are drawn with replacement."),
    "estimators_features_": ("list of ndarrays", "The feature indices of each member."),
}
_ATTRIBUTES = (
    "estimator_",
    "estimators_",
    "estimators_samples_",
    "estimators_features_",
    "oob_score_",
)


class Bagging(MetaEnsemble, BootstrapEnsemble):
    """An average of members that are each fitted on a sample of the rows and features."""

    _private_fitted_names = (
        *MetaEnsemble._private_fitted_names,
        *BootstrapEnsemble._private_fitted_names,
        "_with_replacement",
    )

    _row_count: int
    _with_replacement: bool

    def __init__(
        self,
        estimator: EstimatorLike | None = None,
        n_estimators: IntLike = 10,
        *,
        max_samples: FloatLike | None = None,
        max_features: FloatLike = 1.0,
        bootstrap: bool = True,
        bootstrap_features: bool = False,
        oob_score: OobScore = False,
        warm_start: bool = False,
        n_jobs: IntLike | None = None,
        random_state: Seed = None,
        verbose: int = 0,
        categorical_features: CategoricalFeatures = "from_dtype",
        handle_unknown: HandleUnknown = "missing",
    ) -> None:
        self._store_params(locals())

    def fit(
        self, X: TableLike, y: ArrayLike, sample_weight: SampleWeight = None, **fit_params: Any
    ) -> Self:
        """Fit the members.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The training data. rustforest's trees accept text, categories, dates and missing values.
        y : array-like of shape (n_samples,)
            The class labels or the regression targets. A regressor can have several outputs.
        sample_weight : array-like of shape (n_samples,), default=None
            The relative sampling probability of each row.
        **fit_params : dict
            Metadata that scikit-learn routes to members other than rustforest's trees.

        Returns
        -------
        self
        """
        compat.check_parameters(self)
        if not self._has_native_members():
            return self._fit_delegate(X, y, sample_weight, **fit_params)
        _reject_metadata(fit_params)
        previous = self._get_warm_start_state()
        context = self._create_fit_context(
            X, y, sample_weight, allow_multioutput=not is_classifier(self), previous=previous
        )
        training = context.training
        bootstrap = self._create_bootstrap(training)
        seed = draw_seed(self.random_state)
        new_tree_count = self._count_new_trees(previous)
        if new_tree_count == 0:
            return self
        indices = range(self.n_estimators - new_tree_count, self.n_estimators)
        trees, feature_subsets = self._fit_trees(context, bootstrap, seed, indices)
        lossy_features = set(context.dataset.find_float32_lossy_features())
        has_same_samples = True
        if previous is not None:
            trees = _core.Model.concatenate([previous.trees, trees])
            feature_subsets = [*self.estimators_features_, *feature_subsets]
            lossy_features.update(self._float32_lossy_features)
            has_same_samples = self._matches_bootstrap(bootstrap, training.row_count)
            has_same_samples &= self._with_replacement == bool(self.bootstrap)
        oob_attributes = {}
        if self.oob_score:
            oob = self._predict_oob(trees, bootstrap, training)
            oob_attributes = oob.compute_attributes(self.oob_score)
        self._set_fitted_state(
            FittedEnsemble(trees, training.schema, training.targets.classes),
            estimator_=context.template,
            estimators_features_=feature_subsets,
            _bootstrap=bootstrap if has_same_samples else None,
            _with_replacement=bool(self.bootstrap),
            _row_count=training.row_count,
            _float32_lossy_features=sorted(lossy_features),
            **oob_attributes,
        )
        return self

    def _fit_trees(
        self, context: MemberFitContext, bootstrap: Bootstrap, seed: int, indices: range
    ) -> tuple[_core.Model, list[Array]]:
        """Return the trees at `indices`, and the feature subset of each."""
        training = context.training
        candidates = self._find_candidate_features(context, seed)
        subsets = [self._draw_features(candidates, seed, index) for index in indices]
        max_features = resolve_max_features(context.template.max_features, max(map(len, subsets)))
        with create_progress_bar(len(indices), "tree", show=self.verbose > 0) as progress:
            trees = _core.fit_bagging(
                context.dataset,
                replace(
                    context.params, max_features=min(max_features, training.schema.feature_count)
                ),
                seed=seed,
                first_tree_index=indices.start,
                row_sampler=_create_row_sampler(bootstrap, self.bootstrap),
                feature_subsets=[subset.tolist() for subset in subsets],
                class_weights=context.class_weights,
                simd_level=get_forced_simd_level(),
                thread_count=self._resolve_thread_count(training.cell_count * len(indices)),
                progress=progress,
            )
        return trees, subsets

    def _create_delegate(self) -> Any:
        return super()._create_delegate().set_params(oob_score=bool(self.oob_score))

    def _compute_delegate_attributes(
        self, delegate: Any, y: Any, sample_weight: Any
    ) -> dict[str, Any]:
        if not is_custom_score(self.oob_score):
            return {}
        classify = is_classifier(self)
        predictions = delegate.oob_decision_function_ if classify else delegate.oob_prediction_
        row_count = len(predictions)
        targets = self._read_targets(y, row_count)
        weights = read_weights(sample_weight, row_count)
        mask = np.zeros(row_count, dtype=bool)
        for drawn_indices in delegate.estimators_samples_:
            mask |= np.bincount(drawn_indices, minlength=row_count) == 0
        if weights is not None:
            mask &= weights > 0
        if not mask.any():
            return {"oob_score_": float("nan")}
        predictions = predictions.reshape(row_count, -1)
        score = compute_oob_score(self.oob_score, targets, predictions, mask, weights)
        return {"oob_score_": score}

    def _resolve_delegate_params(self, sample_weight: Any) -> dict[str, Any]:
        if self.max_samples is None or np.ndim(sample_weight) != 1:
            return {}
        weights = np.asarray(sample_weight, dtype=np.float64)
        if not (np.isfinite(weights).all() and (weights > 0).any()):
            # scikit-learn reports the invalid weights.
            return {}
        frequencies = [weights] if self.bootstrap else []
        return {"max_samples": resolve_weighted_max_samples(self.max_samples, weights, frequencies)}

    def _create_bootstrap(self, training: TrainingData) -> Bootstrap:
        if self.oob_score and not self.bootstrap:
            raise ValueError("Out of bag estimation only available if bootstrap=True")
        if self.oob_score and self.warm_start:
            raise ValueError("Out of bag estimate only available if warm_start=False")
        if not self.bootstrap and training.weights is not None:
            warnings.warn(
                f"When fitting {type(self).__name__} with sample_weight it is recommended to use "
                "bootstrap=True, got False.",
                stacklevel=3,
            )
        bootstrap = Bootstrap.from_training_data(
            training,
            training.weights,
            self.max_samples,
            stratified=False,
            with_replacement=bool(self.bootstrap),
        )
        if not self.bootstrap and bootstrap.draw_counts[0] > bootstrap.row_count:
            raise ValueError(
                f"Effective max_samples={bootstrap.draw_counts[0]} must be <= "
                f"n_samples={bootstrap.row_count} to be able to sample without replacement."
            )
        return bootstrap

    def _count_member_features(self, feature_count: int) -> int:
        if isinstance(self.max_features, numbers.Integral):
            return min(int(self.max_features), feature_count)
        return max(int(self.max_features * feature_count), 1)

    def _find_candidate_features(self, context: MemberFitContext, seed: int) -> Array:
        """Return the features that members draw from. An identifier would displace another."""
        schema = context.training.schema
        if self.max_features > schema.feature_count:
            raise ValueError("max_features must be <= n_features")
        features = np.arange(schema.feature_count)
        uses_all = self._count_member_features(schema.feature_count) == schema.feature_count
        if not schema.categories or (uses_all and not self.bootstrap_features):
            return features
        # The tree builder makes no split on an identifier, so a stump on it alone is one leaf.
        row_count = context.training.row_count
        weights = context.training.weights
        stumps = _core.fit_bagging(
            context.dataset,
            replace(
                context.params, max_depth=1, max_features=1, min_impurity_decrease=0, ccp_alpha=0
            ),
            seed=seed,
            first_tree_index=0,
            row_sampler=(row_count, np.ones(row_count) if weights is None else np.sign(weights)),
            feature_subsets=[[feature] for feature in schema.categories],
            class_weights=None,
            simd_level=get_forced_simd_level(),
            thread_count=self._resolve_thread_count(row_count * len(schema.categories)),
            progress=None,
        )
        identifiers = np.array(list(schema.categories))[np.equal(stumps.node_counts, 1)]
        return np.setdiff1d(features, identifiers) if len(identifiers) < len(features) else features

    def _draw_features(self, candidates: Array, seed: int, member_index: int) -> Array:
        """Return a member's features in ascending order, without duplicates."""
        count = self._count_member_features(len(candidates))
        if count == len(candidates) and not self.bootstrap_features:
            return candidates.copy()
        rng = np.random.RandomState([seed % 2**32, member_index])
        return np.unique(rng.choice(candidates, count, replace=self.bootstrap_features))

    def _validate_state(self) -> None:
        super()._validate_state()
        is_valid = len(self.estimators_features_) == len(self._fitted.trees)
        check_state(is_valid, "estimators_features_ does not have one entry per tree")
        for features in self.estimators_features_:
            check_state(
                features.dtype.kind == "i"
                and features.ndim == 1
                and 0 <= features.min() <= features.max() < self._fitted.schema.feature_count,
                "estimators_features_ has an invalid feature index",
            )

    def _create_members(self, attributes: Mapping[str, Any]) -> ReadOnlyEstimatorList:
        fitted = attributes["_fitted"]
        template = clone(attributes["estimator_"])
        members = create_members(fitted, template, attributes["_float32_lossy_features"])
        for member, features in zip(members, attributes["estimators_features_"], strict=True):
            if len(features) < fitted.schema.feature_count:
                remap_member_features(member, features.tolist())
        return members

    @property
    def estimators_samples_(self) -> list[Array]:
        """The row indices of each member's sample, with repeats."""
        check_is_fitted(self)
        if "_sklearn_delegate" in vars(self):
            return list(self._sklearn_delegate.estimators_samples_)
        self._check_training_state("estimators_samples_", AttributeError)
        if self._bootstrap is None:
            raise AttributeError(
                "estimators_samples_ is not known: the trees did not all come from one fit."
            )
        row_indices = np.arange(self._row_count)
        sampler = _create_row_sampler(self._bootstrap, self._with_replacement)
        return [
            np.repeat(row_indices, _core.draw_bagging_counts(sampler, key))
            for key in self._fitted.trees.tree_keys
        ]


def _create_row_sampler(
    bootstrap: Bootstrap, with_replacement: bool
) -> _core.BootstrapSampler | tuple[int, Floats]:
    """Return a bootstrap sampler, or without replacement the sample size and the row weights."""
    if with_replacement:
        return bootstrap.create_sampler()
    weights = np.ones(bootstrap.row_count) if bootstrap.weights is None else bootstrap.weights
    return bootstrap.draw_counts[0], weights / weights.max()


def _reject_metadata(metadata: dict[str, Any]) -> None:
    if metadata:
        raise TypeError(f"rustforest's trees take no metadata, but got {sorted(metadata)}.")


@register_estimator("BaggingClassifier")
@add_docstring_sections(
    "classes_", "n_classes_", *_ATTRIBUTES, "oob_decision_function_", **_DESCRIPTIONS
)
class BaggingClassifier(
    Bagging, BaggingAttributes, ClassifierAttributes, sklearn.ensemble.BaggingClassifier
):
    """Bagging for classification.

    Each member is fitted on a sample of the rows and features. Their probabilities are averaged.

    Examples
    --------
    >>> from rustforest import BaggingClassifier
    >>> X, y = [["red", 1.0], ["blue", None]] * 10, ["stop", "go"] * 10
    >>> BaggingClassifier(random_state=0).fit(X, y).predict([["red", 1.0]]).tolist()
    ['stop']
    """

    _sklearn_class = sklearn.ensemble.BaggingClassifier
    _default_tree = DecisionTreeClassifier()
    _parameter_constraints = compat.extend_constraints(
        _sklearn_class,
        categorical_features=CATEGORICAL_FEATURES,
        handle_unknown=HANDLE_UNKNOWN,
        oob_score=OOB_SCORE_CONSTRAINT,
    )

    @forward_to_delegate
    def predict(self, X: TableLike, **params: Any) -> Array:
        """Return the most probable class for each row of `X`."""
        _reject_metadata(params)
        return self._predict_labels(self._get_fitted(), X)

    @forward_to_delegate
    def predict_proba(self, X: TableLike, **params: Any) -> Floats:
        """Return the mean of the members' class probabilities, of shape (n_samples, n_classes)."""
        _reject_metadata(params)
        return self._evaluate_trees(_core.Model.predict, self._get_fitted(), X)

    @forward_to_delegate
    def predict_log_proba(self, X: TableLike, **params: Any) -> Floats:
        """Return the logarithm of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X, **params))

    @available_if(lambda self: hasattr(self.estimator, "decision_function"))
    def decision_function(self, X: TableLike, **params: Any) -> Floats:
        """Return the mean of the members' decision functions, if they have one."""
        check_is_fitted(self)
        return cast(Floats, self._sklearn_delegate.decision_function(X, **params))


@register_estimator("BaggingRegressor")
@add_docstring_sections(*_ATTRIBUTES, "oob_prediction_", **_DESCRIPTIONS)
class BaggingRegressor(Bagging, BaggingAttributes, sklearn.ensemble.BaggingRegressor):
    """Bagging for regression.

    Each member is fitted on a sample of the rows and features. Their predictions are averaged.

    Examples
    --------
    >>> from rustforest import BaggingRegressor
    >>> X, y = [["small"], ["large"]] * 10, [1.0, 8.0] * 10
    >>> BaggingRegressor(random_state=0).fit(X, y).predict([["large"]]).tolist()
    [8.0]
    """

    _sklearn_class = sklearn.ensemble.BaggingRegressor
    _default_tree = DecisionTreeRegressor()
    _parameter_constraints = compat.extend_constraints(
        _sklearn_class,
        categorical_features=CATEGORICAL_FEATURES,
        handle_unknown=HANDLE_UNKNOWN,
        oob_score=OOB_SCORE_CONSTRAINT,
    )

    @forward_to_delegate
    def predict(self, X: TableLike, **params: Any) -> Floats:
        """Return the mean of the members' predictions for each row of `X`."""
        _reject_metadata(params)
        return squeeze_single_output(
            self._evaluate_trees(_core.Model.predict, self._get_fitted(), X)
        )
