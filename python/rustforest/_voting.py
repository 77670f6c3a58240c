"""Voting: the weighted mean, or the weighted majority, of several models' predictions."""

from typing import TYPE_CHECKING, Any

import numpy as np
import sklearn.ensemble
from sklearn.base import BaseEstimator, is_classifier
from sklearn.preprocessing import LabelEncoder
from sklearn.utils.validation import check_is_fitted

from . import _sklearn_compat as compat
from ._attributes import NamedEnsembleAttributes
from ._base import TreeModel
from ._docs import add_docstring_sections
from ._serialization import OutputFile, check_state, register_estimator, save_model
from ._stacking.atomic_fit import AtomicClassifierMixin, AtomicFitMixin
from ._types import Array, ArrayLike, Floats, IntLike, NamedEstimators, Voting

_DESCRIPTIONS = {
    "estimators": ("list of (str, estimator)", 'The named base models. "drop" omits one.'),
    "weights": ("array-like or None", "The weight of each entry of `estimators`. None is equal."),
    "n_jobs": ("int or None", "The number of base models fitted in parallel."),
    "verbose": ("bool", "Whether `fit` prints the time that each base model takes."),
    "estimators_": ("list of estimators", "The fitted base models."),
    "named_estimators_": ("Bunch", "The same, by name."),
}
_ATTRIBUTES = ("estimators_", "named_estimators_", "n_features_in_", "feature_names_in_")


class VotingEnsemble(AtomicFitMixin):
    """The base class of voting. scikit-learn's class, next in the MRO, fits and predicts."""

    def save(self, file: OutputFile, *, training_state: bool = False) -> None:
        """Write the fitted ensemble to a file that holds no code. `rustforest.load` reads it.

        `file` is a path or a binary file object. `training_state` applies to every base estimator,
        as in its own `save`.
        """
        save_model(self, file, training_state=training_state)

    def _get_member_weights(self) -> Floats:
        """Return the weight of each entry of `estimators` that is not dropped."""
        weights = np.ones(len(self.estimators)) if self.weights is None else self.weights
        is_active = [estimator != "drop" for _, estimator in self.estimators]
        return np.asarray(weights, dtype=np.float64)[is_active]

    def _validate_state(self) -> None:
        """Raise `ValueError` if the attributes are inconsistent. `save` and `load` call this."""
        compat.check_parameters(self)
        members = self.estimators_
        weights = self._get_member_weights()
        is_valid = type(members) is list and weights.shape == (len(members),) and len(members) > 0
        check_state(is_valid, "estimators_ does not match estimators and weights")
        for member in members:
            is_valid = isinstance(member, BaseEstimator) and hasattr(member, "predict")
            check_state(is_valid, "a member has no prediction method")
            check_is_fitted(member)
            is_valid = is_classifier(member) == is_classifier(self)
            check_state(is_valid, "a member does not match the task")
        if is_classifier(self):
            is_valid = type(self.le_) is LabelEncoder
            is_valid = is_valid and np.array_equal(self.classes_, self.le_.classes_)
            check_state(is_valid, "classes_ does not match the label encoder")
            class_indices = np.arange(len(self.classes_))
            is_valid = all(np.array_equal(member.classes_, class_indices) for member in members)
            check_state(is_valid, "the classes of a member are not the indices of classes_")


def list_averaged_models(ensemble: VotingEnsemble, operation: str) -> list[tuple[TreeModel, float]]:
    """Return the tree models whose predictions `ensemble` averages, with weights that sum to 1.

    Nested ensembles are flattened. `operation` starts the message of an error.
    """
    check_is_fitted(ensemble)
    if is_classifier(ensemble) and ensemble.voting == "hard":
        raise ValueError(
            f'{operation} needs voting="soft": a majority of predicted labels is not a weighted '
            "mean of the members' outputs."
        )
    weights = ensemble._get_member_weights()
    if weights.sum() == 0:
        raise ValueError(f"{operation} needs weights whose sum is not 0, got {weights.tolist()}.")
    models: list[tuple[TreeModel, float]] = []
    for member, weight in zip(ensemble.estimators_, weights / weights.sum(), strict=True):
        if weight == 0:
            continue
        if isinstance(member, VotingEnsemble):
            nested_models = list_averaged_models(member, operation)
            models += [(model, weight * fraction) for model, fraction in nested_models]
        elif isinstance(member, TreeModel) and "_fitted" in vars(member):
            _check_identity_link(member, operation)
            models.append((member, weight))
        else:
            raise TypeError(
                f"{operation} needs every member of a {type(ensemble).__name__} to consist of "
                f"rustforest's trees, but one is {member!r}."
            )
    return models


def _check_identity_link(model: TreeModel, operation: str) -> None:
    """Raise `ValueError` unless the prediction of a member is linear in its leaf values."""
    if (link := model._get_fitted().link) != "identity":
        raise ValueError(
            f"{operation} needs a prediction that is a weighted sum of leaf values, but the member "
            f"{type(model).__name__} applies the function {link} to its sum."
        )


@register_estimator("VotingClassifier")
@add_docstring_sections(
    "classes_",
    "le_",
    common=_ATTRIBUTES,
    **_DESCRIPTIONS,
    voting=(
        '{"hard", "soft"}',
        "Whether each base model casts one vote, or their class probabilities are averaged.",
    ),
    flatten_transform=(
        "bool",
        'Under voting="soft", whether `transform` joins the probabilities in one 2-D array.',
    ),
    le_=("LabelEncoder", "Maps the labels to the indices on which the base models are fitted."),
)
class VotingClassifier(
    VotingEnsemble,
    AtomicClassifierMixin,
    NamedEnsembleAttributes,
    sklearn.ensemble.VotingClassifier,
):
    """A classifier that combines the votes or the class probabilities of other models.

    Examples
    --------
    >>> from rustforest import AdaBoostClassifier, RandomForestClassifier, VotingClassifier
    >>> X, y = [["red", 1.0], ["blue", None]] * 10, ["stop", "go"] * 10
    >>> members = [("forest", RandomForestClassifier()), ("boost", AdaBoostClassifier())]
    >>> VotingClassifier(members, voting="soft").fit(X, y).predict([["red", 1.0]]).tolist()
    ['stop']
    """

    if TYPE_CHECKING:
        voting: Any
        weights: Any
        flatten_transform: Any
        classes_: Array
        le_: Any

        def __init__(
            self,
            estimators: NamedEstimators,
            *,
            voting: Voting = "hard",
            weights: ArrayLike | None = None,
            n_jobs: IntLike | None = None,
            flatten_transform: bool = True,
            verbose: int = False,
        ) -> None: ...


@register_estimator("VotingRegressor")
@add_docstring_sections(common=_ATTRIBUTES, **_DESCRIPTIONS)
class VotingRegressor(VotingEnsemble, NamedEnsembleAttributes, sklearn.ensemble.VotingRegressor):
    """A regressor that averages the predictions of other models.

    Examples
    --------
    >>> from rustforest import DecisionTreeRegressor, ExtraTreesRegressor, VotingRegressor
    >>> members = [("tree", DecisionTreeRegressor()), ("forest", ExtraTreesRegressor())]
    >>> VotingRegressor(members).fit([["small"], ["large"]], [1, 8]).predict([["large"]]).tolist()
    [8.0]
    """

    if TYPE_CHECKING:
        weights: Any

        def __init__(
            self,
            estimators: NamedEstimators,
            *,
            weights: ArrayLike | None = None,
            n_jobs: IntLike | None = None,
            verbose: int = False,
        ) -> None: ...
