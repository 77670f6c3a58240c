"""Measures the baseline and the curvature of a callable loss. Built-in losses use formulas."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.optimize import brentq

from .._types import Floats
from .custom_loss import CustomObjective, Derivatives

#: The variants of `HessianShape` in `src/loss/curvature.rs`.
type HessianShape = Literal["bounded", "exponential", "decreasing"]

# `MAX_STEP` in `src/hist/step_limit.rs`: the distance at which the hessian is compared.
_MAX_STEP = 10.0
# Over that distance, the mean hessian of every Tweedie loss grows by at least cosh(5) = 74.
_MIN_EXPONENTIAL_GROWTH = 50.0
# `MIN_MEAN` in `src/loss/function.rs`: keeps the raw prediction of a class without weight finite.
_MIN_PRIOR = 10 * np.finfo(np.float64).eps
# A mean gradient below this fraction of the mean absolute gradient is a rounding error.
_GRADIENT_TOLERANCE = 1e-12
# Each iteration of a search halves an error or doubles a step, so this exceeds 53 bits.
_MAX_ITERATIONS = 100


@dataclass(frozen=True)
class LossStart:
    """The state of a loss before the first round. The lists have one entry per output."""

    #: The constant raw prediction that minimizes the loss.
    baseline: list[float]
    #: The mean hessian at `baseline`.
    mean_hessians: list[float]
    hessian_shape: HessianShape


def measure_loss_start(objective: CustomObjective, class_count: int) -> LossStart:
    """Find the baseline of `objective`, and how its hessian changes around it."""
    # The searches probe raw predictions at which the callable may overflow.
    with np.errstate(all="ignore"):
        if class_count:
            baseline = _find_class_baseline(objective, class_count)
        else:
            baseline = np.array([_find_regression_baseline(objective)])
    # This call reports NaN or infinity at the baseline.
    derivatives = objective.compute_derivatives(np.tile(baseline, (len(objective.y), 1)))
    mean_hessians = _compute_mean_hessians(objective, derivatives)
    if derivatives.gradient.any() and not mean_hessians.any():
        raise ValueError(
            "The callable loss returned no positive hessian, so it has no Newton step. Return a "
            'positive constant instead, or use loss="absolute_error" or "quantile".'
        )
    shape: HessianShape = "exponential"
    if not class_count:
        shape = _classify_hessian(objective, baseline[0], mean_hessians[0])
    return LossStart(baseline.tolist(), mean_hessians.tolist(), shape)


def _probe_constant(objective: CustomObjective, constant: Floats | float) -> Derivatives:
    raw = np.tile(constant, (len(objective.y), 1))
    return objective.compute_derivatives(raw, allow_non_finite=True)


def _compute_mean_hessians(objective: CustomObjective, derivatives: Derivatives) -> Floats:
    return objective.compute_means(np.maximum(derivatives.hessian, 0.0))


def _compute_mean_gradients(objective: CustomObjective, derivatives: Derivatives) -> Floats:
    """Return the mean gradient of each output, or exactly 0 where it is a rounding error."""
    means = objective.compute_means(derivatives.gradient)
    tolerances = _GRADIENT_TOLERANCE * objective.compute_means(np.abs(derivatives.gradient))
    return np.where(np.abs(means) < tolerances, 0.0, means)


def _find_class_baseline(objective: CustomObjective, class_count: int) -> Floats:
    """Take damped Newton steps from the baseline of the log loss."""
    priors = np.bincount(objective.y, objective.weights, minlength=max(class_count, 2))
    log_priors = np.log(np.maximum(priors, _MIN_PRIOR))
    baseline: Floats = log_priors - log_priors.mean() if class_count > 2 else np.diff(log_priors)
    for _ in range(_MAX_ITERATIONS):
        derivatives = _probe_constant(objective, baseline)
        gradients = _compute_mean_gradients(objective, derivatives)
        steps = gradients / _compute_mean_hessians(objective, derivatives)
        if not np.isfinite(steps).all() or np.abs(gradients).max() <= 2 * _MIN_PRIOR:
            break
        # All classes step at once, which can double the effect of each step.
        baseline = baseline - np.clip(steps / 2, -1.0, 1.0)
    return baseline


def _find_regression_baseline(objective: CustomObjective) -> float:
    """Return a root of the mean gradient, or the start of the search if it finds none."""

    def compute_gradient(constant: float) -> float:
        return float(_compute_mean_gradients(objective, _probe_constant(objective, constant))[0])

    y = objective.y[:, None]
    start = float(y[0, 0] + objective.compute_means(y - y[0, 0])[0])
    step = float(np.ptp(y)) or abs(start) or 1.0
    gradient = compute_gradient(start)
    if not np.isfinite(gradient):
        # The mean target overflows a logarithmic link.
        start = 0.0
        step = 1.0
        gradient = compute_gradient(start)
    if gradient == 0 or not np.isfinite(gradient):
        return start
    step = -np.sign(gradient) * step
    low = start
    for _ in range(_MAX_ITERATIONS):
        high = low + step
        high_gradient = compute_gradient(high)
        # A gradient of exactly 0 far from the start has usually underflowed.
        if not np.isfinite(high_gradient) or high_gradient == 0:
            step /= 3
        elif np.sign(high_gradient) != np.sign(gradient):
            tolerance = max(abs(step) * np.finfo(np.float64).eps, np.finfo(np.float64).tiny)
            return float(brentq(compute_gradient, low, high, xtol=tolerance, disp=False))
        else:
            low = high
            step *= 2
    return low if abs(step) < abs(low - start) else start


def _classify_hessian(objective: CustomObjective, baseline: float, hessian: float) -> HessianShape:
    """Compare the mean `hessian` at `baseline` with those at the largest step from it."""
    with np.errstate(all="ignore"):
        below, above = (
            _compute_mean_hessians(objective, _probe_constant(objective, baseline + step))[0]
            for step in (-_MAX_STEP, _MAX_STEP)
        )
    if not max(below, above) > _MIN_EXPONENTIAL_GROWTH * hessian:
        return "bounded"
    return "decreasing" if above < hessian else "exponential"
