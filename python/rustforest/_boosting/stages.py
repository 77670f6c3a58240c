"""The trees of gradient boosting as separate estimators."""

from typing import Any, NoReturn

import numpy as np

from .. import _core
from .._ensemble.members import create_members
from .._fitted import FittedEnsemble
from .._tree import DecisionTreeRegressor
from .._types import Array

#: The parameters of a boosted model that apply to each of its trees.
TREE_PARAMETER_NAMES = (
    "max_depth",
    "min_samples_split",
    "min_samples_leaf",
    "min_weight_fraction_leaf",
    "min_impurity_decrease",
    "max_features",
    "max_leaf_nodes",
    "ccp_alpha",
)

#: For each fit that added rounds, their number and the values of `TREE_PARAMETER_NAMES`.
type StageParams = list[tuple[int, dict[str, Any]]]


class ReadOnlyEstimatorArray(np.ndarray[Any, Any]):
    """The array in `estimators_`. It rejects edits, which could not reach the ensemble.

    Its buffer is writeable, because scikit-learn's `predict_stage` accepts no other.
    """

    def __setitem__(self, key: Any, value: Any) -> NoReturn:
        raise TypeError("estimators_ of a boosted model cannot be edited. Fit the model again.")


def create_stages(
    fitted: FittedEnsemble,
    stage_params: StageParams,
    divisor: float,
    float32_lossy_features: list[int],
) -> Array:
    """Return the trees in rounds by outputs, with their values divided by `divisor`."""
    output_count = fitted.trees.output_count
    trees = _core.divide_tree_values(fitted.trees, divisor)
    members: list[DecisionTreeRegressor] = []
    for round_count, params in stage_params:
        indices = range(len(members), len(members) + round_count * output_count)
        ensemble = FittedEnsemble(trees.select_trees(indices), fitted.schema)
        members += create_members(ensemble, DecisionTreeRegressor(**params), float32_lossy_features)
    return np.fromiter(members, object).reshape(-1, output_count).view(ReadOnlyEstimatorArray)
