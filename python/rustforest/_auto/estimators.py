"""The AutoEnsemble classifier and regressor."""

from typing import TYPE_CHECKING, Any

import sklearn.ensemble
from sklearn.base import ClassifierMixin, RegressorMixin

from .. import _sklearn_compat as compat
from .._attributes import ClassifierAttributes, PredictorAttributes, TreeModelAttributes
from .._boosting.classifier_mixins import LogitClassifierMixin
from .._docs import add_docstring_sections
from .._params import CATEGORICAL_FEATURES, HANDLE_UNKNOWN
from .._predictions import squeeze_single_output
from .._serialization import register_estimator
from .._types import CategoricalFeatures, Floats, HandleUnknown, IntLike, Seed, TableLike
from .base import AutoEnsemble

_DESCRIPTIONS = {
    "leaderboard_": (
        "dict of lists",
        'For each member, best first: its name under "member", its out-of-fold '
        '"validation_loss" after calibration, its "weight" in the blend, and its "fit_time" in '
        "seconds, summed over the threads. `pandas.DataFrame` accepts it.",
    ),
    "validation_loss_": (
        "float",
        "The out-of-fold loss of the blend: the log loss, or the root mean squared error.",
    ),
    "feature_importances_": (
        "ndarray of shape (n_features,)",
        "The weighted mean of the members' impurity importances.",
    ),
}
_FOREST_CONSTRAINTS = compat.extend_constraints(
    sklearn.ensemble.ExtraTreesRegressor,
    categorical_features=CATEGORICAL_FEATURES,
    handle_unknown=HANDLE_UNKNOWN,
)
_CONSTRAINTS = {
    name: _FOREST_CONSTRAINTS[name]
    for name in ("categorical_features", "handle_unknown", "n_jobs", "random_state", "verbose")
}


class AutoEnsembleAttributes(TreeModelAttributes, PredictorAttributes):
    """The parameters that both estimators have."""

    if TYPE_CHECKING:
        n_jobs: Any
        verbose: Any


@register_estimator("AutoEnsembleClassifier")
@add_docstring_sections(
    "classes_",
    *_DESCRIPTIONS,
    **_DESCRIPTIONS,
    additive=(
        "bool",
        "Whether to leave out the forest, so that the logits are always a sum of leaf values, as "
        "SHAP values and exports need. With many classes, this costs accuracy and time.",
    ),
)
class AutoEnsembleClassifier(
    ClassifierMixin,
    AutoEnsemble,
    LogitClassifierMixin,
    AutoEnsembleAttributes,
    ClassifierAttributes,
):
    """A blend of boosted models and a forest, for the lowest log loss without tuning.

    The members' weights are learned from out-of-fold predictions, which also calibrates the
    probabilities.

    Examples
    --------
    >>> from rustforest import AutoEnsembleClassifier
    >>> X, y = [["red", 1.0], ["blue", None]] * 25, ["stop", "go"] * 25
    >>> AutoEnsembleClassifier().fit(X, y).predict([["red", 1.0]]).tolist()
    ['stop']
    """

    if TYPE_CHECKING:
        additive: Any

    _parameter_constraints = _CONSTRAINTS | {"additive": ["boolean"]}

    def __init__(
        self,
        *,
        additive: bool = False,
        categorical_features: CategoricalFeatures = "from_dtype",
        handle_unknown: HandleUnknown = "missing",
        n_jobs: IntLike | None = None,
        random_state: Seed = None,
        verbose: int = 0,
    ) -> None:
        self._store_params(locals())

    def decision_function(self, X: TableLike) -> Floats:
        """Return the logit of each class, or for two classes the log odds of the second."""
        return squeeze_single_output(self._predict_raw(self._get_fitted(), X))


@register_estimator("AutoEnsembleRegressor")
@add_docstring_sections(*_DESCRIPTIONS, **_DESCRIPTIONS)
class AutoEnsembleRegressor(RegressorMixin, AutoEnsemble, AutoEnsembleAttributes):
    """A blend of boosted models and a forest, for the lowest squared error without tuning.

    The members' weights are learned from out-of-fold predictions.

    Examples
    --------
    >>> from rustforest import AutoEnsembleRegressor
    >>> X, y = [["small"], ["large"]] * 25, [1.0, 8.0] * 25
    >>> AutoEnsembleRegressor().fit(X, y).predict([["large"]]).round(1).tolist()
    [8.0]
    """

    _parameter_constraints = _CONSTRAINTS

    def __init__(
        self,
        *,
        categorical_features: CategoricalFeatures = "from_dtype",
        handle_unknown: HandleUnknown = "missing",
        n_jobs: IntLike | None = None,
        random_state: Seed = None,
        verbose: int = 0,
    ) -> None:
        self._store_params(locals())

    def predict(self, X: TableLike) -> Floats:
        """Return the prediction for each row of `X`."""
        return self._predict_raw(self._get_fitted(), X)[:, 0]
