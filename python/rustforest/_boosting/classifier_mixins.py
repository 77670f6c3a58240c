"""The prediction methods of classifiers whose raw predictions are logits."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from .._fitted import FittedEnsemble
from .._types import Array, Floats, Table, TableLike
from .raw_predictions import convert_raw_to_labels, convert_raw_to_probabilities


class LogitClassifierMixin:
    """Converts the result of `_predict_raw` to classes and probabilities."""

    if TYPE_CHECKING:

        def _get_fitted(self) -> FittedEnsemble: ...
        def _predict_raw(self, fitted: Any, X: Table) -> Floats: ...

    def predict(self, X: TableLike) -> Array:
        """Return the most probable class for each row of `X`."""
        fitted = self._get_fitted()
        return convert_raw_to_labels(self._predict_raw(fitted, X), fitted)

    def predict_proba(self, X: TableLike) -> Floats:
        """Return class probabilities of shape (n_samples, n_classes)."""
        fitted = self._get_fitted()
        return convert_raw_to_probabilities(self._predict_raw(fitted, X), fitted)


class StagedLogitClassifierMixin(LogitClassifierMixin):
    """Also converts the raw predictions after each round."""

    if TYPE_CHECKING:

        def _iterate_stages(self, fitted: Any, X: Table) -> Iterator[Floats]: ...

    def staged_predict(self, X: TableLike) -> Iterator[Array]:
        """Yield the result of `predict` after each round."""
        fitted = self._get_fitted()
        for raw in self._iterate_stages(fitted, X):
            yield convert_raw_to_labels(raw, fitted)

    def staged_predict_proba(self, X: TableLike) -> Iterator[Floats]:
        """Yield the result of `predict_proba` after each round."""
        fitted = self._get_fitted()
        for raw in self._iterate_stages(fitted, X):
            yield convert_raw_to_probabilities(raw, fitted)
