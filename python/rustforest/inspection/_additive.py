"""Which models have SHAP values, and the shape of a result. All SHAP functions use this module."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, cast

import numpy as np
from sklearn.utils import Bunch

from .._attributes import BunchAttributes
from .._base import TreeModel
from .._ensemble.additivity import find_non_additive_reason
from .._fitted import FittedEnsemble
from .._predictions import squeeze_single_output
from .._training import translate_infinity_error
from .._types import Floats, Matrix, TableLike
from .._voting import VotingEnsemble, list_averaged_models
from ._checks import check_fitted_model
from ._shap_data import decode_rows

#: The estimators that the SHAP functions accept.
type ExplainableModel = TreeModel | VotingEnsemble


class ShapValues(Bunch, BunchAttributes):
    """A `Bunch` whose attribute `values` is the entry of that name, not the method of `dict`."""

    base_values: Floats
    data: Matrix
    feature_names: list[str]

    @property
    def values(self) -> Floats:  # type: ignore[override]
        return cast(Floats, self["values"])


@dataclass(frozen=True)
class ShapRequest:
    """One additive tree model, and the encoded rows to explain."""

    estimator: TreeModel
    fitted: FittedEnsemble
    matrix: Matrix

    @property
    def hard_voting(self) -> bool:
        """Whether the explained output is the fraction of the trees' votes."""
        return self.fitted.aggregation == "vote"


class KernelOutput(NamedTuple):
    """The result of a `ShapKernel`."""

    #: The rows are on the first axis, and the model's outputs on the last.
    values: Floats
    #: The base value of each output.
    expected_prediction: Floats | list[float]


#: Calls the engine. It selects its own thread count and progress bar.
type ShapKernel = Callable[[ShapRequest], KernelOutput]


def explain_model(
    model: ExplainableModel, X: TableLike, caller: str, kernel: ShapKernel
) -> ShapValues:
    """Run `kernel` on each tree model in `model`. `caller` is the name for error messages."""
    if isinstance(model, VotingEnsemble):
        return _average_members(model, X, caller, kernel)
    estimator = check_fitted_model(model, TreeModel, caller)
    fitted = estimator._get_fitted()
    _check_additive(fitted, type(estimator).__name__)
    schema = fitted.schema
    matrix = estimator._encode_table(X, schema)
    with translate_infinity_error(schema):
        output = kernel(ShapRequest(estimator, fitted, matrix))
    base_values = np.tile(output.expected_prediction, (matrix.shape[0], 1))
    return ShapValues(
        values=squeeze_single_output(output.values),
        base_values=squeeze_single_output(base_values),
        data=decode_rows(schema, matrix),
        feature_names=[schema.get_name(feature) for feature in range(schema.feature_count)],
    )


def _check_additive(fitted: FittedEnsemble, estimator_name: str) -> None:
    """Raise `ValueError` unless the explained output is a linear function of the leaf values."""
    alternative = "Use sklearn.inspection.permutation_importance on the model or its pipeline."
    if reason := find_non_additive_reason(fitted, alternative):
        raise ValueError(f"This {estimator_name} has no SHAP values: {reason}")
    if fitted.aggregation == "vote" and fitted.trees.splits_missing_fractionally:
        raise ValueError(
            'With missing="skip", a hard vote depends on a weighted mean of leaves, which SHAP '
            'cannot attribute to the features. Explain the model with voting="soft".'
        )


def _average_members(
    ensemble: VotingEnsemble, X: TableLike, caller: str, kernel: ShapKernel
) -> ShapValues:
    """Return the weighted mean of the members' results, which are linear in the model."""
    total: ShapValues | None = None
    for member, weight in list_averaged_models(ensemble, caller):
        result = explain_model(member, X, caller, kernel)
        # The arrays can be large, so all arithmetic is in place.
        for key in ("values", "base_values"):
            result[key] *= weight
            if total is not None:
                result[key] += total[key]
        total = result
    return cast(ShapValues, total)
