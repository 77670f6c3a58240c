"""Calls a callable `loss`, validates its derivatives, and integrates them to a loss value."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .. import _core
from .._types import Array, Floats, LossFunction


class Derivatives(NamedTuple):
    """Unweighted derivatives, each of shape (n_samples, n_outputs)."""

    gradient: Floats
    hessian: Floats


@dataclass(frozen=True)
class CustomObjective:
    """A callable loss with the targets and weights of a set of rows."""

    function: LossFunction
    #: The regression targets, or integer indices into `classes_`.
    y: Array
    #: They sum to 1.
    weights: Floats
    #: "training" or "validation", for error messages.
    name: str

    @classmethod
    def from_weights(
        cls, function: LossFunction, y: Array, weights: Floats | None, name: str
    ) -> CustomObjective:
        """Normalize `weights`, whose sum may overflow."""
        scaled_weights = np.ones(len(y)) if weights is None else weights / weights.max()
        return cls(function, y, scaled_weights / scaled_weights.sum(), name)

    def compute_derivatives(self, raw: Floats, *, allow_non_finite: bool = False) -> Derivatives:
        """Evaluate the callable at `raw`, of shape (n_samples, n_outputs)."""
        argument = raw[:, 0] if raw.shape[1] == 1 else raw
        try:
            # The callable may modify its arguments.
            result = self.function(self.y.copy(), argument.copy())
        except Exception as error:
            error.add_note(
                f"The callable loss raised this for the {len(self.y):,} {self.name} rows, with "
                f"raw_prediction of shape {argument.shape}."
            )
            raise
        if not isinstance(result, tuple | list) or len(result) != 2:
            raise TypeError(
                "The callable loss must return a tuple (gradient, hessian), got "
                f"{type(result).__name__}."
            )
        arrays = [
            self._read_derivative(name, values, argument, allow_non_finite).reshape(raw.shape)
            for name, values in zip(Derivatives._fields, result, strict=True)
        ]
        return Derivatives(*arrays)

    def _read_derivative(
        self, name: str, values: object, raw: Floats, allow_non_finite: bool
    ) -> Floats:
        array = np.asarray(values)
        if array.dtype.kind not in "biuf":
            raise TypeError(
                f"The callable loss returned a {name} of dtype {array.dtype}, expected floats."
            )
        if array.shape != raw.shape:
            raise ValueError(
                f"The callable loss returned a {name} of shape {array.shape} for the {self.name} "
                f"rows, expected the shape of raw_prediction, {raw.shape}."
            )
        if not allow_non_finite and not np.isfinite(array).all():
            index = tuple(np.argwhere(~np.isfinite(array))[0])
            raise ValueError(
                f"The callable loss returned a {name} with NaN or infinity: {array[index]} for "
                f"y_true={self.y[index[0]]} and raw_prediction={raw[index]}."
            )
        return np.array(array, dtype=np.float64, order="C")

    def compute_means(self, values: Floats) -> Floats:
        """Return the weighted mean of each column. Unlike BLAS, it is the same on every CPU."""
        means: Floats = (values * self.weights[:, None]).sum(axis=0)
        return means


class CustomLossRunner:
    """Runs a booster's rounds with the derivatives of a callable loss.

    The callable returns no loss value. Each round's change of the loss is the integral of the
    gradient over the change of the raw predictions, by Simpson's rule.
    """

    def __init__(
        self, booster: _core.Booster, objectives: list[CustomObjective], initial_losses: list[float]
    ) -> None:
        """`objectives` has the training rows, and then any validation rows of `booster`."""
        self._booster = booster
        self._objectives = objectives
        self._losses = initial_losses[: len(objectives)]
        self._load_predictions()

    def _load_predictions(self) -> None:
        flat_predictions = self._booster.copy_raw_predictions()
        self._raw_predictions = []
        self._derivatives = []
        for objective, values in zip(self._objectives, flat_predictions, strict=True):
            raw = values.reshape(len(objective.y), -1)
            self._raw_predictions.append(raw)
            self._derivatives.append(objective.compute_derivatives(raw))

    def compute_losses(self) -> list[float]:
        """Return the mean loss of each objective, minus that of the baseline."""
        return list(self._losses)

    def run_round(self, *, record_losses: bool) -> None:
        """Fit one round. `compute_losses` includes it only if `record_losses`."""
        start_predictions = self._raw_predictions
        start_derivatives = self._derivatives
        gradient, hessian = start_derivatives[0]
        self._booster.set_derivatives(gradient.ravel(), hessian.ravel())
        self._booster.run_rounds(1, False, None)
        self._load_predictions()
        if not record_losses:
            return
        for index, objective in enumerate(self._objectives):
            step = self._raw_predictions[index] - start_predictions[index]
            middle = objective.compute_derivatives(start_predictions[index] + step / 2)
            end_sum = start_derivatives[index].gradient + self._derivatives[index].gradient
            mean_gradient = (end_sum + 4 * middle.gradient) / 6
            self._losses[index] += float(objective.compute_means(mean_gradient * step).sum())
