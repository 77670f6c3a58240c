"""The prediction methods of forest classifiers and regressors, and their shared declarations."""

from typing import Any

from .. import _core
from .. import _sklearn_compat as compat
from .._docs import (
    CLASSIFICATION_CRITERION,
    REGRESSION_CRITERION,
    SHARED_DESCRIPTIONS,
    add_docstring_sections,
)
from .._ensemble.oob_scoring import OOB_SCORE_CONSTRAINT
from .._fitted import Aggregation, FittedEnsemble
from .._params import (
    CATEGORICAL_FEATURES,
    CLASSIFICATION_CRITERIA,
    HANDLE_UNKNOWN,
    MISSING,
    REGRESSION_CRITERIA,
)
from .._predictions import (
    compute_log_probabilities,
    select_labels,
    split_by_output,
    squeeze_single_output,
)
from .._tree import DecisionTreeClassifier, DecisionTreeRegressor
from .._types import Array, Auto, Floats, Probabilities, Stratified, Table, TableLike, Voting
from .base import Forest

_ATTRIBUTES = (
    "estimators_",
    "estimators_samples_",
    "n_estimators_",
    "feature_importances_",
    "oob_score_",
)
CLASSIFIER_ATTRIBUTES = ("classes_", "n_classes_", *_ATTRIBUTES, "oob_decision_function_")
REGRESSOR_ATTRIBUTES = (*_ATTRIBUTES, "oob_prediction_")
CLASSIFIER_PARAMETERS = {
    "criterion": CLASSIFICATION_CRITERION,
    "bootstrap": (
        'bool or "stratified"',
        SHARED_DESCRIPTIONS["bootstrap"][1]
        + ' "stratified" keeps the class proportions in every sample.',
    ),
    "class_weight": (
        'dict, list of dicts, "balanced", "balanced_subsample" or None',
        SHARED_DESCRIPTIONS["class_weight"][1]
        + ' "balanced_subsample" does so within each tree\'s sample.',
    ),
}
document_classifier = add_docstring_sections(*CLASSIFIER_ATTRIBUTES, **CLASSIFIER_PARAMETERS)
document_regressor = add_docstring_sections(*REGRESSOR_ATTRIBUTES, criterion=REGRESSION_CRITERION)


def build_forest_constraints(base: type, **overrides: list[Any]) -> dict[str, list[Any]]:
    """Return the parameter constraints of the forest that subclasses scikit-learn's `base`."""
    constraints: dict[str, list[Any]] = {"criterion": REGRESSION_CRITERIA}
    if hasattr(base, "predict_proba"):
        constraints = {"criterion": CLASSIFICATION_CRITERIA, "voting": [Voting]}
        constraints["bootstrap"] = [..., Stratified]
    constraints |= {
        "categorical_features": CATEGORICAL_FEATURES,
        "handle_unknown": HANDLE_UNKNOWN,
        "missing": MISSING,
    }
    constraints["n_estimators"] = [..., Auto]
    constraints["oob_score"] = OOB_SCORE_CONSTRAINT
    return compat.extend_constraints(base, **constraints | overrides)


class ForestClassifier(Forest[DecisionTreeClassifier]):
    """The base class of forests for classification."""

    _tree_class = DecisionTreeClassifier

    def predict(self, X: TableLike) -> Array:
        """Return the most probable class for each row of `X`, in each output."""
        fitted = self._get_fitted()
        if fitted.aggregation != "vote":
            return self._predict_labels(fitted, X)
        return select_labels(self._predict_probabilities(fitted, X), fitted.predicted_labels)

    def predict_proba(self, X: TableLike) -> Probabilities:
        """Return class probabilities of shape (n_samples, n_classes), or a list, one per output.

        Under `voting="hard"` they are the fractions of the votes.
        """
        fitted = self._get_fitted()
        return split_by_output(self._predict_probabilities(fitted, X), fitted.predicted_labels)

    def predict_log_proba(self, X: TableLike) -> Probabilities:
        """Return the logarithm of `predict_proba`."""
        return compute_log_probabilities(self.predict_proba(X))

    def predict_votes(self, X: TableLike) -> Array | Any:
        """Return the number of trees that vote for each class, in the shape of `predict_proba`."""
        fitted = self._get_fitted()
        votes = self._evaluate_trees(_core.Model.count_votes, fitted, X)
        return split_by_output(votes, fitted.predicted_labels)

    def _predict_probabilities(self, fitted: FittedEnsemble, X: Table) -> Floats:
        if fitted.aggregation == "vote":
            return self._evaluate_trees(_core.Model.count_votes, fitted, X) / len(fitted.trees)
        return self._evaluate_trees(_core.Model.predict, fitted, X)

    def _get_aggregation(self) -> Aggregation:
        return "vote" if self.voting == "hard" else "mean"


class ForestRegressor(Forest[DecisionTreeRegressor]):
    """The base class of forests for regression."""

    _tree_class = DecisionTreeRegressor

    def predict(self, X: TableLike) -> Floats:
        """Return the mean of the trees' predictions for each row of `X`, in each output."""
        return squeeze_single_output(
            self._evaluate_trees(_core.Model.predict, self._get_fitted(), X)
        )

    def _compute_partial_dependence_recursion(self, grid: Any, target_features: Any) -> Floats:
        return self._compute_partial_dependence(grid, target_features)
