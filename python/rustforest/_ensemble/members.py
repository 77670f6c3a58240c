"""The trees of an ensemble as separate estimators."""

import copy
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NoReturn

import numpy as np

from .. import _core
from .._fitted import FittedEnsemble
from .._params import resolve_max_features
from .._tree import DecisionTree


class ReadOnlyEstimatorList(list[Any]):
    """The list in `estimators_`. It rejects edits, which could not reach the ensemble."""

    def _reject_edit(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError(
            "estimators_ cannot be edited in place. A forest takes a new list, as in "
            "model.estimators_ = model.estimators_[:10]."
        )

    append = extend = insert = remove = pop = clear = sort = reverse = _reject_edit
    __setitem__ = __delitem__ = __imul__ = _reject_edit

    def __iadd__(self, others: Iterable[Any]) -> list[Any]:  # type: ignore[misc,override]
        """Return a new list, which `model.estimators_ += trees` then assigns."""
        return [*self, *others]

    def __reduce__(self) -> tuple[type, tuple[list[Any]]]:
        return list, (list(self),)


def create_members(
    fitted: FittedEnsemble, template: DecisionTree, float32_lossy_features: list[int]
) -> ReadOnlyEstimatorList:
    """Return a fitted copy of `template` for each of `fitted.trees`."""
    trees = fitted.trees
    set_member_state(template, fitted, float32_lossy_features)
    # As in scikit-learn, a member predicts indices into the ensemble's `classes_`.
    if class_counts := trees.class_counts:
        indices = [np.arange(count, dtype=np.float64) for count in class_counts]
        template.classes_ = indices if len(class_counts) > 1 else indices[0]
    members = []
    for index, key in enumerate(trees.tree_keys):
        member = copy.copy(template)
        member._fitted = replace(template._fitted, trees=trees.select_trees([index]))
        member.random_state = key
        members.append(member)
    return ReadOnlyEstimatorList(members)


def set_member_state(
    member: DecisionTree, fitted: FittedEnsemble, float32_lossy_features: list[int]
) -> None:
    """Make `member` an ensemble's tree, with the trees, schema and classes of `fitted`."""
    member._set_fitted_state(
        FittedEnsemble(fitted.trees, fitted.schema, fitted.classes),
        max_features_=resolve_max_features(member.max_features, fitted.schema.feature_count),
        _float32_lossy_features=float32_lossy_features,
        _in_ensemble=True,
    )
    # As in scikit-learn, a member takes arrays without feature names.
    member.__dict__.pop("feature_names_in_", None)


def remap_member_features(member: DecisionTree, features: list[int]) -> None:
    """Make a tree read `X[:, features]`, as the members of scikit-learn's bagging do."""
    original = member._fitted
    remapped = FittedEnsemble(
        _core.remap_features(original.trees, features),
        original.schema.select_columns(features),
        original.classes,
    )
    new_indices = {feature: index for index, feature in enumerate(features)}
    lossy_features = [
        new_indices[feature] for feature in member._float32_lossy_features if feature in new_indices
    ]
    set_member_state(member, remapped, lossy_features)
    if original.classes is not None:
        member.classes_ = original.predicted_labels
