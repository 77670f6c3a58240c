"""The base class of bagging and AdaBoost, which take any estimator as their member."""

import copy
import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn, Self, cast

import numpy as np
from sklearn.base import clone
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

from .. import _core
from .. import _sklearn_compat as compat
from .._base import TreeModel
from .._extra_tree import ExtraTreeClassifier, ExtraTreeRegressor
from .._fitted import FittedEnsemble
from .._params import TreeParams, check_tree_count
from .._training import TrainingData
from .._tree import DecisionTree
from .._types import Floats, Table
from .members import ReadOnlyEstimatorList

META_DESCRIPTIONS = {
    "estimator_": ("estimator", "The estimator that the members are copies of."),
    "estimators_": ("list of estimators", "The fitted members."),
    "categorical_features": (
        '"from_dtype", array-like of names, indices or booleans, or None',
        'The features that rustforest\'s trees split by subsets of their categories. "from_dtype" '
        "leaves the choice to `estimator`, which by default takes text, category and Enum columns.",
    ),
}


@dataclass(frozen=True)
class MemberFitContext:
    """The data and parameters with which the engine fits the members."""

    #: The unfitted tree that becomes `estimator_`.
    template: DecisionTree
    training: TrainingData
    dataset: _core.Dataset
    params: TreeParams
    #: The weight that the template's `class_weight` gives each row.
    class_weights: Floats | None


def forward_to_delegate[Method: Callable[..., Any]](method: Method) -> Method:
    """Decorate a method to call that of scikit-learn's ensemble instead, if one was fitted."""

    @functools.wraps(method)
    def call_method(self: Any, *args: Any, **kwargs: Any) -> Any:
        if (delegate := vars(self).get("_sklearn_delegate")) is not None:
            return getattr(delegate, method.__name__)(*args, **kwargs)
        return method(self, *args, **kwargs)

    return cast(Method, call_method)


class MetaEnsemble(TreeModel):
    """An ensemble of copies of `estimator`.

    The engine fits rustforest's decision trees. An instance of scikit-learn's class, the delegate,
    fits any other estimator.
    """

    _extra_parameters = ("categorical_features", "handle_unknown")
    _private_fitted_names = (
        *TreeModel._private_fitted_names,
        "_float32_lossy_features",
        "_sklearn_delegate",
    )
    _cache_names = ("_members",)
    _delegate_name = "_sklearn_delegate"
    _sklearn_class: ClassVar[type]
    #: The member for `estimator=None`.
    _default_tree: ClassVar[DecisionTree]

    _float32_lossy_features: list[int]
    if TYPE_CHECKING:
        _sklearn_delegate: Any

    def _rejects_unknown(self) -> bool:
        return "error" in (self.handle_unknown, getattr(self.estimator, "handle_unknown", None))

    def _has_native_members(self) -> bool:
        default_class = type(self._default_tree)
        # A user's subclass may override any method, so only these exact classes match.
        return self.estimator is None or (
            type(self.estimator) in (default_class, ExtraTreeClassifier, ExtraTreeRegressor)
            and isinstance(self.estimator, default_class)
        )

    def _get_categorical_features(self) -> Any:
        if isinstance(self.categorical_features, str) and self.estimator is not None:
            return self.estimator.categorical_features
        return self.categorical_features

    def _create_fit_context(
        self,
        X: Table,
        y: Any,
        sample_weight: Any,
        *,
        allow_multioutput: bool,
        previous: FittedEnsemble | None = None,
    ) -> MemberFitContext:
        """Read and rank the training data, and resolve the members' parameters."""
        check_tree_count("n_estimators", self.n_estimators)
        template = clone(self._default_tree if self.estimator is None else self.estimator)
        template.categorical_features = self._get_categorical_features()
        compat.check_parameters(template)
        training = self._read_training(X, y, sample_weight, previous=previous, warn_on_column=True)
        if not allow_multioutput:
            training.targets.check_single_output()
        class_weights = replace(training, weights=None).apply_class_weight(template.class_weight)
        factors = [factor for factor in (training.weights, class_weights) if factor is not None]
        weights = np.prod(factors, axis=0) if factors else None
        threshold_mode = "binned" if template.splitter == "best" else "random"
        params = TreeParams.from_estimator(
            template, threshold_mode, training.schema, training.count_weighted_rows(weights)
        )
        thread_count = self._resolve_thread_count(training.cell_count)
        dataset = training.get_dataset(
            template.missing, weights, thread_count, rounds_values=params.allows_rounded_values
        )
        return MemberFitContext(template, training, dataset, params, class_weights)

    def _fit_delegate(self, X: Table, y: Any, sample_weight: Any, **fit_params: Any) -> Self:
        """Fit members that are not rustforest's trees, with scikit-learn's class."""
        if not isinstance(self.categorical_features, str) or self.handle_unknown != "missing":
            raise ValueError(
                "categorical_features and handle_unknown apply to rustforest's decision trees "
                f"alone. Set them on the {type(self.estimator).__name__} instead."
            )
        delegate = self._create_delegate()
        if vars(self).get("warm_start") and "_sklearn_delegate" in vars(self):
            params = delegate.get_params(deep=False)
            delegate = copy.deepcopy(self._sklearn_delegate).set_params(**params)
        delegate.set_params(**self._resolve_delegate_params(sample_weight))
        delegate.fit(X, y, sample_weight=sample_weight, **fit_params)
        attributes = {
            name: value
            for name, value in vars(delegate).items()
            if name.endswith("_") and name != "estimators_"
        }
        attributes |= self._compute_delegate_attributes(delegate, y, sample_weight)
        self._replace_fitted_attributes(attributes | {"_sklearn_delegate": delegate})
        return self

    def _resolve_delegate_params(self, sample_weight: Any) -> dict[str, Any]:
        """Return the parameters of scikit-learn's ensemble that depend on `sample_weight`."""
        return {}

    def _compute_delegate_attributes(
        self, delegate: Any, y: Any, sample_weight: Any
    ) -> dict[str, Any]:
        """Return the fitted attributes that replace those of scikit-learn's fitted ensemble."""
        return {}

    def _create_delegate(self) -> Any:
        params = self.get_params(deep=False)
        for name in self._extra_parameters:
            del params[name]
        return self._sklearn_class(**params)

    def _get_fitted(self) -> FittedEnsemble:
        if "_sklearn_delegate" in vars(self):
            raise AttributeError(
                "This needs rustforest's decision trees, but the members of this "
                f"{type(self).__name__} are of type {type(self.estimator_).__name__}."
            )
        return super()._get_fitted()

    @property
    def estimators_(self) -> list[Any]:
        """The fitted members."""
        check_is_fitted(self)
        attributes = self.__dict__
        if "_sklearn_delegate" in attributes:
            return cast(list[Any], attributes["_sklearn_delegate"].estimators_)
        if "_members" not in attributes:
            attributes["_members"] = self._create_members(attributes)
        return cast(list[Any], attributes["_members"])

    @estimators_.setter
    def estimators_(self, members: Any) -> NoReturn:
        raise AttributeError(
            f"The estimators_ of a {type(self).__name__} cannot be replaced, because other fitted "
            "attributes describe them. Fit it again with another n_estimators."
        )

    def _create_members(self, attributes: Mapping[str, Any]) -> ReadOnlyEstimatorList:
        """Return `estimators_` for the `attributes` of one fit."""
        raise NotImplementedError

    def _validate_state(self) -> None:
        if "_sklearn_delegate" in vars(self):
            raise ValueError(
                f"its estimator is a {type(self.estimator_).__name__}, and a model file holds "
                "this ensemble only with rustforest's decision trees as members. Use pickle."
            )
        super()._validate_state()

    def __sklearn_is_fitted__(self) -> bool:
        return not vars(self).keys().isdisjoint(("_fitted", "_sklearn_delegate"))

    def __sklearn_tags__(self) -> Any:
        if self._has_native_members():
            return super().__sklearn_tags__()
        return get_tags(self._create_delegate())
