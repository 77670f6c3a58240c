"""Stacking (Wolpert, 1992), with cross-validation or a forest's out-of-bag predictions."""

import warnings
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import sklearn.ensemble
from sklearn import get_config
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.model_selection import cross_val_predict
from sklearn.utils import Bunch
from sklearn.utils.metadata_routing import process_routing
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import check_is_fitted

from .. import _sklearn_compat as compat
from .._attributes import StackingAttributes
from .._docs import add_docstring_sections
from .._forest.predictors import ForestClassifier, ForestRegressor
from .._predictions import select_labels
from .._serialization import OutputFile, check_state, register_estimator, save_model
from .._types import (
    Array,
    EstimatorLike,
    IntLike,
    NamedEstimators,
    OutOfBag,
    StackingCv,
    StackMethod,
    Table,
)
from .atomic_fit import AtomicClassifierMixin, AtomicFitMixin
from .scaled_fit import ScaledFit

# If a larger fraction of the rows has no out-of-bag prediction, a forest is cross-validated.
_MAX_UNPREDICTED_FRACTION = 0.05

_DESCRIPTIONS = {
    "estimators": ("list of (str, estimator)", 'The named base models. "drop" omits one.'),
    "cv": (
        'int, splitter, iterable, "prefit", "oob" or None',
        "How the final estimator gets predictions for rows that a base model was not fitted on. "
        'None is five folds. Under "oob" a rustforest forest gives its out-of-bag predictions and '
        'is fitted only once, and other models get five folds. "prefit" takes fitted models.',
    ),
    "stack_method": (
        '{"auto", "predict_proba", "decision_function", "predict"}',
        'The method that gives each base model\'s output. "auto" takes the first that it has.',
    ),
    "n_jobs": ("int or None", "The number of base models and folds fitted in parallel."),
    "passthrough": ("bool", "Whether the final estimator gets the features of `X` too."),
    "verbose": ("int", "Above 0, the folds report their progress."),
    "estimators_": ("list of estimators", "The base models, fitted on all rows."),
    "named_estimators_": ("Bunch", "The same, by name."),
    "final_estimator_": ("estimator", "The fitted final estimator."),
    "stack_method_": ("list of str", "The method that gives each base model's output."),
}
_ATTRIBUTES = [name for name in _DESCRIPTIONS if name.endswith("_")]
_COMMON_ATTRIBUTES = ("n_features_in_", "feature_names_in_")


class Stacking(compat.BaseStacking):
    """The base class of stacks. It follows scikit-learn's class in the MRO, so `y` is encoded."""

    final_estimator_: Any

    def fit(self, X: Table, y: Any, **fit_params: Any) -> Self:
        if isinstance(self.cv, str) and self.cv == "oob":
            self._fit_out_of_bag(X, y, fit_params)
        else:
            super().fit(X, y, **fit_params)
        if isinstance(self.final_estimator_, ScaledFit):
            self.final_estimator_ = self.final_estimator_.linear_model
        return self

    def _clone_final_estimator(self, default: Any) -> None:
        # scikit-learn's `fit` calls this, and later fits `final_estimator_`.
        super()._clone_final_estimator(default)
        if self.final_estimator is None:
            self.final_estimator_ = ScaledFit(self.final_estimator_, self)

    def _fit_out_of_bag(self, X: Table, y: Any, fit_params: dict[str, Any]) -> None:
        compat.check_parameters(self)
        names, estimators = self._validate_estimators()
        self._validate_final_estimator()
        members = {
            name: estimator
            for name, estimator in zip(names, estimators, strict=True)
            if estimator != "drop"
        }
        methods = [
            self._method_name(name, member, self.stack_method) for name, member in members.items()
        ]
        routed_params = dict.fromkeys(members, fit_params)
        if get_config()["enable_metadata_routing"]:
            requests = process_routing(self, "fit", **fit_params)
            routed_params = {name: requests[name]["fit"] for name in members}
        fit_member = delayed(_fit_and_predict_held_out)
        results = Parallel(n_jobs=self.n_jobs)(
            fit_member(member, method, X, y, routed_params[name], self.verbose)
            for (name, member), method in zip(members.items(), methods, strict=True)
        )
        fitted_members, predictions, masks = map(list, zip(*results, strict=True))
        self.estimators_ = fitted_members
        self.stack_method_ = methods
        self.named_estimators_ = Bunch(**dict.fromkeys(names, "drop"))
        self.named_estimators_.update(zip(members, fitted_members, strict=True))
        self.__dict__.pop("feature_names_in_", None)
        for member in fitted_members:
            if hasattr(member, "feature_names_in_"):
                self.feature_names_in_ = member.feature_names_in_
        row_indices = np.flatnonzero(np.all(masks, axis=0))
        final_params = {}
        if (weights := fit_params.get("sample_weight")) is not None:
            final_params["sample_weight"] = np.broadcast_to(weights, len(y))[row_indices]
        features = compat.take_rows(self._concatenate_predictions(X, predictions), row_indices)
        self.final_estimator_.fit(features, y[row_indices], **final_params)

    def save(self, file: OutputFile, *, training_state: bool = False) -> None:
        """Write the fitted stack to a file that holds no code. `rustforest.load` reads it.

        `file` is a path or a binary file object. `training_state` applies to every base estimator,
        as in its own `save`.
        """
        save_model(self, file, training_state=training_state)

    def _validate_state(self) -> None:
        """Raise `ValueError` if the attributes are inconsistent. `save` and `load` call this."""
        compat.check_parameters(self)
        members = self.estimators_
        is_valid = type(members) is list and len(members) == len(self.stack_method_) > 0
        check_state(is_valid, "estimators_ does not match stack_method_")
        calls = [*zip(members, self.stack_method_, strict=True), (self.final_estimator_, "predict")]
        for member, method in calls:
            # `predict` calls the method that stack_method_ names, so restrict the names.
            check_state(
                method in ("predict", "predict_proba", "decision_function")
                and isinstance(member, BaseEstimator)
                and hasattr(member, method),
                f"a member has no prediction method {method!r}",
            )
            check_is_fitted(member)
        is_valid = is_classifier(self.final_estimator_) == is_classifier(self)
        check_state(is_valid, "final_estimator_ does not match the task")
        if is_classifier(self):
            classes = self.classes_ if type(self.classes_) is list else [self.classes_]
            for actual, expected in zip(classes, compat.get_stack_classes(self), strict=True):
                is_valid = actual.ndim == 1 and np.array_equal(actual, expected)
                check_state(is_valid, "classes_ does not match the label encoder")


def _fit_and_predict_held_out(
    estimator: Any, method: str, X: Table, y: Array, params: dict[str, Any], verbose: int
) -> tuple[Any, Any, Array]:
    """Return the fitted model, its held-out predictions for `X`, and the mask of predicted rows."""
    fitted = clone(estimator)
    if y.ndim == 1 and _has_oob_predictions(estimator):
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Some inputs do not have OOB scores")
            fitted.set_params(oob_score=estimator.oob_score or True).fit(X, y, **params)
        is_forest_classifier = isinstance(fitted, ForestClassifier)
        names = (
            "oob_score_",
            "oob_decision_function_" if is_forest_classifier else "oob_prediction_",
        )
        score, predictions = (getattr(fitted, name) for name in names)
        if not estimator.oob_score:
            fitted.oob_score = estimator.oob_score
            for name in names:
                delattr(fitted, name)
        has_prediction = ~np.isnan(predictions.reshape(len(y), -1)[:, 0])
        if not np.isnan(score) and has_prediction.mean() >= 1 - _MAX_UNPREDICTED_FRACTION:
            if is_forest_classifier and method == "predict":
                predictions = select_labels(predictions, fitted.classes_)
            return fitted, predictions, has_prediction
    else:
        fitted.fit(X, y, **params)
    predictions = cross_val_predict(estimator, X, y, method=method, params=params, verbose=verbose)
    return fitted, predictions, np.ones(len(y), dtype=bool)


def _has_oob_predictions(estimator: Any) -> bool:
    """Return whether this is a forest whose out-of-bag predictions correspond to `predict`."""
    # A subclass that overrides `predict` may compute anything.
    inherits_predict = type(estimator).predict in (
        ForestClassifier.predict,
        ForestRegressor.predict,
    )
    return inherits_predict and bool(getattr(estimator, "bootstrap", True))


@register_estimator("StackingClassifier")
@add_docstring_sections(
    "classes_",
    *_ATTRIBUTES,
    common=_COMMON_ATTRIBUTES,
    **_DESCRIPTIONS,
    final_estimator=(
        "estimator or None",
        "The estimator that combines them. None is `LogisticRegression`, fitted on rescaled "
        "decision values and `passthrough` columns.",
    ),
)
class StackingClassifier(
    AtomicClassifierMixin, StackingAttributes, sklearn.ensemble.StackingClassifier, Stacking
):
    """A classifier that learns how to combine the predictions of other models.

    Examples
    --------
    >>> from rustforest import RandomForestClassifier, StackingClassifier
    >>> X, y = [["red", 1.0], ["blue", None]] * 10, ["stop", "go"] * 10
    >>> stack = StackingClassifier([("forest", RandomForestClassifier())], cv="oob")
    >>> stack.fit(X, y).predict([["red", 1.0]]).tolist()
    ['stop']
    """

    if TYPE_CHECKING:
        classes_: Array | Any

        def __init__(
            self,
            estimators: NamedEstimators,
            final_estimator: EstimatorLike | None = None,
            *,
            cv: StackingCv = None,
            stack_method: StackMethod = "auto",
            n_jobs: IntLike | None = None,
            passthrough: bool = False,
            verbose: int = 0,
        ) -> None: ...

    _parameter_constraints = compat.extend_constraints(
        sklearn.ensemble.StackingClassifier, cv=[..., OutOfBag]
    )


@register_estimator("StackingRegressor")
@add_docstring_sections(
    *_ATTRIBUTES,
    common=_COMMON_ATTRIBUTES,
    **_DESCRIPTIONS,
    final_estimator=(
        "estimator or None",
        "The estimator that combines them. None is `RidgeCV`, fitted on rescaled inputs.",
    ),
)
class StackingRegressor(
    AtomicFitMixin, StackingAttributes, sklearn.ensemble.StackingRegressor, Stacking
):
    """A regressor that learns how to combine the predictions of other models.

    Examples
    --------
    >>> from rustforest import RandomForestRegressor, StackingRegressor
    >>> X, y = [["small"], ["large"]] * 10, [1.0, 8.0] * 10
    >>> stack = StackingRegressor([("forest", RandomForestRegressor())], cv="oob")
    >>> stack.fit(X, y).predict([["large"]]).round(1).tolist()
    [8.0]
    """

    if TYPE_CHECKING:

        def __init__(
            self,
            estimators: NamedEstimators,
            final_estimator: EstimatorLike | None = None,
            *,
            cv: StackingCv = None,
            n_jobs: IntLike | None = None,
            passthrough: bool = False,
            verbose: int = 0,
        ) -> None: ...

    _parameter_constraints = compat.extend_constraints(
        sklearn.ensemble.StackingRegressor, cv=[..., OutOfBag]
    )
