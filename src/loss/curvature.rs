//! The hessian of a loss around its optimal constant prediction.

use super::Loss;

/// Above this power, the mean Tweedie hessian is lower at 10 (the largest step) above the baseline
/// than at it.
const MIN_DECREASING_POWER: f64 = 1.82546;

/// How the hessian depends on the raw prediction, which determines the limits that a step needs.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum HessianShape {
    /// It changes little, as for the squared error. The raw prediction may have any unit.
    Bounded,
    /// It changes exponentially, as for the log loss and the Poisson loss.
    Exponential,
    /// It decreases exponentially, as for the gamma loss.
    Decreasing,
}

/// The hessian of a loss at its optimal constant prediction, and around it.
#[derive(Debug, Clone)]
pub struct Curvature {
    /// The mean hessian of each output at that prediction.
    pub mean_hessians: Vec<f64>,
    /// Its change from there.
    pub shape: HessianShape,
}

impl Curvature {
    /// Returns the curvature of a built-in `loss` whose optimal raw predictions are `baseline`.
    pub(crate) fn new(loss: Loss, baseline: &[f64]) -> Curvature {
        let exponentials = baseline.iter().map(|&raw_prediction| libm::exp(raw_prediction));
        let compute_variances = |total: f64| {
            Vec::from_iter(exponentials.clone().map(|value| value / total * (1.0 - value / total)))
        };
        let mean_hessians = match loss {
            Loss::Exponential => vec![0.25 / libm::cosh(0.5 * baseline[0])],
            Loss::Poisson => exponentials.clone().collect(),
            Loss::Tweedie(power) => vec![libm::exp((2.0 - power) * baseline[0])],
            Loss::Binomial => compute_variances(1.0 + exponentials.clone().sum::<f64>()),
            Loss::Multinomial(_) => compute_variances(exponentials.clone().sum()),
            _ => vec![1.0],
        };
        let shape = match loss {
            Loss::Gamma | Loss::Tweedie(MIN_DECREASING_POWER..) => HessianShape::Decreasing,
            _ if loss.unit_exponent() > 0 => HessianShape::Bounded,
            _ => HessianShape::Exponential,
        };
        Curvature { mean_hessians, shape }
    }
}
