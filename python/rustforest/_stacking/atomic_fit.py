"""Keeps the predictions of stacking and voting consistent during a refit in another thread.

scikit-learn's classes assign their fitted attributes one by one. These mixins fit a copy and then
replace `__dict__` in one step, and they predict from a single `__dict__`.
"""

from collections.abc import Callable
from typing import Any, Self, cast

from .._serialization import ObjectStateMixin
from .._sklearn_compat import available_if
from .._types import Array, ArrayLike, Floats, Probabilities, TableLike


def _create_view[Estimator](estimator: Estimator, attributes: dict[str, Any]) -> Estimator:
    """Return an instance of the class of `estimator` whose `__dict__` is `attributes`."""
    view = object.__new__(type(estimator))
    view.__dict__ = attributes
    return view


def _is_inherited(method_name: str) -> Callable[[Any], bool]:
    """Return a check that raises `AttributeError` unless scikit-learn's class has the method."""

    def check_method(ensemble: Any) -> bool:
        try:
            getattr(super(AtomicFitMixin, ensemble), method_name)
        except AttributeError as error:
            # The cause has the reason, and `available_if` adds the outer message again.
            raise (error.__cause__ or error) from None
        return True

    return check_method


class AtomicFitMixin(ObjectStateMixin):
    """Precedes scikit-learn's stacking or voting class in the MRO."""

    def fit(self, X: TableLike, y: ArrayLike, **fit_params: Any) -> Self:
        """Fit the base estimators, and in a stack the final estimator.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The training data, in any form that the base estimators accept.
        y : array-like of shape (n_samples,)
            The class labels or the regression targets.
        **fit_params : dict
            `sample_weight`, or with metadata routing any metadata that a base estimator requests.

        Returns
        -------
        self
        """
        working_copy = _create_view(self, vars(self).copy())
        # scikit-learn would keep the names of an earlier fit if `X` has none.
        working_copy.__dict__.pop("feature_names_in_", None)
        super(AtomicFitMixin, working_copy).fit(X, y, **fit_params)
        self.__dict__ = working_copy.__dict__
        return self

    @available_if(_is_inherited("predict"))
    def predict(self, X: TableLike, **predict_params: Any) -> Array:
        """Return the combined prediction for each row of `X`."""
        return cast(Array, self._get_snapshot().predict(X, **predict_params))

    def transform(self, X: TableLike) -> Array | Any:
        """Return the base estimators' predictions for each row of `X`, side by side."""
        return self._get_snapshot().transform(X)

    def _get_snapshot(self) -> Any:
        """Return scikit-learn's methods, bound to the current fitted attributes."""
        return super(AtomicFitMixin, _create_view(self, self.__dict__))


class AtomicClassifierMixin(AtomicFitMixin):
    """Adds the prediction methods of a classifier."""

    @available_if(_is_inherited("predict_proba"))
    def predict_proba(self, X: TableLike) -> Probabilities:
        """Return the combined class probabilities for each row of `X`."""
        return self._get_snapshot().predict_proba(X)

    @available_if(_is_inherited("decision_function"))
    def decision_function(self, X: TableLike) -> Floats:
        """Return the final estimator's decision function for each row of `X`."""
        return cast(Floats, self._get_snapshot().decision_function(X))
