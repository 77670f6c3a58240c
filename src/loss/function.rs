//! The loss functions: their values, derivatives and optimal constant predictions.

use fearless_simd::prelude::*;

use super::quantile::compute_quantile;
use crate::error::{Error, Result, ensure};
use crate::memory::try_collect;
use crate::simd::{exp, ln};
use crate::weights::Weighting;

/// The loss that boosting minimizes. Each is scikit-learn's, with the same constant terms.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Loss {
    /// Half the squared error.
    SquaredError,
    /// The absolute error.
    AbsoluteError,
    /// The pinball loss at this quantile.
    Quantile(f64),
    /// Half the squared error up to this absolute error, and linear beyond it.
    Huber(f64),
    /// Half the Poisson deviance, with a log link.
    Poisson,
    /// Half the gamma deviance, with a log link.
    Gamma,
    /// Half the Tweedie deviance with this power, strictly between 1 and 2, with a log link.
    Tweedie(f64),
    /// The log loss of two classes, whose raw prediction is the log odds of the second.
    Binomial,
    /// AdaBoost's loss of two classes. The raw prediction is the log odds, twice scikit-learn's.
    Exponential,
    /// The log loss of this many classes, each with a raw prediction.
    Multinomial(usize),
    /// A loss whose derivatives the caller computes, with this many classes, or 0 for regression.
    /// Its value is unknown.
    Custom(usize),
}

/// The inputs of a loss for one output of a SIMD vector of rows.
#[derive(Clone, Copy)]
pub(crate) struct LossInput<S: Simd> {
    /// The target, or for a multinomial loss 1 where the class is that of the output.
    pub y: S::f64s,
    /// The raw prediction, or for a multinomial loss the logarithm of the class's probability.
    pub raw_prediction: S::f64s,
}

impl Loss {
    /// Parses a value of the `loss` parameter. A Huber loss starts with a threshold of 0.
    pub fn from_name(name: &str, quantile: f64, class_count: usize) -> Result<Loss> {
        Ok(match name {
            "squared_error" => Loss::SquaredError,
            "absolute_error" => Loss::AbsoluteError,
            "quantile" => Loss::Quantile(quantile),
            "huber" => Loss::Huber(0.0),
            "poisson" => Loss::Poisson,
            "gamma" => Loss::Gamma,
            "exponential" => Loss::Exponential,
            "custom" => Loss::Custom(class_count),
            "log_loss" if class_count > 2 => Loss::Multinomial(class_count),
            "log_loss" => Loss::Binomial,
            _ => return Err(Error::Invalid(format!("unknown loss {name:?}"))),
        })
    }

    /// Returns the Tweedie loss with `power`, whose limits are the Poisson and gamma losses.
    pub fn from_tweedie_power(power: f64) -> Result<Loss> {
        ensure!((1.0..=2.0).contains(&power), "power must be from 1 to 2, got {power}");
        Ok(match power {
            1.0 => Loss::Poisson,
            2.0 => Loss::Gamma,
            _ => Loss::Tweedie(power),
        })
    }

    /// Whether the targets are class indices.
    pub(crate) fn is_classification(self) -> bool {
        matches!(
            self,
            Loss::Binomial | Loss::Exponential | Loss::Multinomial(_) | Loss::Custom(1..)
        )
    }

    /// The number of raw predictions per row, which is also the number of trees per round.
    pub fn output_count(self) -> usize {
        match self {
            Loss::Multinomial(class_count) | Loss::Custom(class_count @ 3..) => class_count,
            _ => 1,
        }
    }

    /// The exponent of the target's unit in the unit of the loss, or 0 if the link is not the identity.
    pub(crate) fn unit_exponent(self) -> i32 {
        match self {
            Loss::SquaredError | Loss::Huber(_) => 2,
            Loss::AbsoluteError | Loss::Quantile(_) => 1,
            _ => 0,
        }
    }

    /// Converts a loss of targets divided by `target_unit` to the original scale.
    pub(crate) fn unscale_loss(self, loss: f64, target_unit: f64) -> f64 {
        (0..self.unit_exponent()).fold(loss, |loss, _| loss * target_unit)
    }

    /// The factor that converts a gradient to scikit-learn's, for targets divided by `target_unit`.
    pub(crate) fn compute_gradient_unit(self, target_unit: f64) -> f64 {
        match self {
            Loss::SquaredError | Loss::Huber(_) => target_unit,
            Loss::Exponential => 2.0,
            _ => 1.0,
        }
    }

    /// Whether the gradient is bounded and piecewise linear, so that a Newton step does not apply.
    pub(crate) fn is_robust(self) -> bool {
        matches!(self, Loss::AbsoluteError | Loss::Quantile(_) | Loss::Huber(_))
    }

    /// Returns the constant that minimizes a robust loss of pairs of a value and a weight. For the
    /// Huber loss it is one step from the median (Friedman 2001, algorithm 4).
    pub(crate) fn compute_robust_location(self, rows: &mut [(f64, f64)]) -> f64 {
        let location = compute_quantile(rows, self.quantile().unwrap_or(0.5), Weighting::Float);
        let Loss::Huber(delta) = self else { return location };
        let steps =
            rows.iter().map(|(value, weight)| (value - location).clamp(-delta, delta) * weight);
        location + steps.sum::<f64>() / rows.iter().map(|(_, weight)| weight).sum::<f64>()
    }

    /// The quantile of its residuals that a leaf predicts, if the loss is piecewise linear.
    pub(crate) fn quantile(self) -> Option<f64> {
        match self {
            Loss::AbsoluteError => Some(0.5),
            Loss::Quantile(quantile) => Some(quantile),
            _ => None,
        }
    }

    /// Returns the gradient and the hessian.
    #[inline(always)]
    pub(crate) fn compute_derivatives<S: Simd>(
        self,
        simd: S,
        LossInput { y, raw_prediction }: LossInput<S>,
    ) -> [S::f64s; 2] {
        let one = S::f64s::splat(simd, 1.0);
        match self {
            Loss::SquaredError => [raw_prediction - y, one],
            Loss::AbsoluteError => [y.simd_ge(raw_prediction).select(-one, one), one],
            Loss::Quantile(quantile) => {
                [y.simd_ge(raw_prediction).select(one * -quantile, one - quantile), one]
            }
            Loss::Huber(delta) => [(raw_prediction - y).max(-delta).min(delta), one],
            Loss::Exponential => {
                let half_sign = y.simd_gt(0.0).select(one * -0.5, one * 0.5);
                let loss = exp(simd, half_sign * raw_prediction);
                [half_sign * loss, loss * 0.25]
            }
            Loss::Poisson => {
                let mean = exp(simd, raw_prediction);
                [mean - y, mean]
            }
            Loss::Gamma => {
                let ratio = y * exp(simd, -raw_prediction);
                [one - ratio, ratio]
            }
            Loss::Tweedie(power) => {
                let mean_term = exp(simd, raw_prediction * (2.0 - power));
                let target_term = y * exp(simd, raw_prediction * (1.0 - power));
                [mean_term - target_term, mean_term * (2.0 - power) + target_term * (power - 1.0)]
            }
            Loss::Custom(_) => [one * f64::NAN; 2],
            Loss::Binomial => compute_binomial_derivatives(simd, y, exp(simd, raw_prediction)),
            Loss::Multinomial(_) => {
                compute_multinomial_derivatives(simd, y, exp(simd, raw_prediction))
            }
        }
    }

    /// Returns the loss, or for a multinomial loss the term of this output.
    #[inline(always)]
    pub(crate) fn compute_loss<S: Simd>(
        self,
        simd: S,
        LossInput { y, raw_prediction }: LossInput<S>,
    ) -> S::f64s {
        let residual = y - raw_prediction;
        match self {
            Loss::SquaredError => residual * residual * 0.5,
            Loss::AbsoluteError => residual.abs(),
            Loss::Quantile(quantile) => (residual * quantile).max(residual * (quantile - 1.0)),
            Loss::Huber(delta) => {
                let clipped = residual.abs().min(delta);
                clipped * (residual.abs() - clipped * 0.5)
            }
            Loss::Exponential => exp(simd, (-y + 0.5) * raw_prediction),
            Loss::Poisson => exp(simd, raw_prediction) - y * raw_prediction,
            Loss::Gamma => raw_prediction + y * exp(simd, -raw_prediction),
            Loss::Tweedie(power) => {
                exp(simd, raw_prediction * (2.0 - power)) / (2.0 - power)
                    + y * exp(simd, raw_prediction * (1.0 - power)) / (power - 1.0)
            }
            Loss::Custom(_) => S::f64s::splat(simd, f64::NAN),
            Loss::Binomial => {
                raw_prediction.max(0.0) - y * raw_prediction
                    + ln::<S>(exp(simd, -raw_prediction.abs()) + 1.0)
            }
            Loss::Multinomial(_) => -(y * raw_prediction),
        }
    }

    /// Returns the constant raw prediction of each output that minimizes the loss. For the Huber
    /// loss it is the median.
    pub(crate) fn compute_baseline(
        self,
        y: &[f64],
        weights: &[f64],
        weighting: Weighting,
    ) -> Result<Vec<f64>> {
        // Keeps the raw prediction of a class or a count that never occurs finite.
        const MIN_MEAN: f64 = 10.0 * f64::EPSILON;
        let rows = y.iter().zip(weights);
        let total_weight: f64 = weights.iter().sum();
        if self.is_robust() {
            let quantile = self.quantile().unwrap_or(0.5);
            let mut rows = try_collect(rows.map(|(&y, &weight)| (y, weight)))?;
            return Ok(vec![compute_quantile(&mut rows, quantile, weighting)]);
        }
        if let Loss::Multinomial(class_count) = self {
            let mut class_weights = vec![0.0; class_count];
            rows.for_each(|(&class, weight)| class_weights[class as usize] += weight);
            let log_priors = Vec::from_iter(
                class_weights.iter().map(|weight| libm::log((weight / total_weight).max(MIN_MEAN))),
            );
            let mean = log_priors.iter().sum::<f64>() / class_count as f64;
            return Ok(log_priors.iter().map(|value| value - mean).collect());
        }
        // Subtracting one of the targets keeps a large offset out of the sum.
        let origin = if self == Loss::SquaredError { y[0] } else { 0.0 };
        let mean =
            origin + rows.map(|(y, weight)| (y - origin) * weight).sum::<f64>() / total_weight;
        Ok(vec![match self {
            Loss::SquaredError => mean,
            Loss::Binomial | Loss::Exponential => {
                libm::log(mean.max(MIN_MEAN) / (1.0 - mean).max(MIN_MEAN))
            }
            _ => libm::log(if mean > 0.0 { mean } else { MIN_MEAN }),
        }])
    }
}

/// Returns the gradient and the hessian of [`Loss::Binomial`], from the `odds` of the second class.
#[inline(always)]
pub(crate) fn compute_binomial_derivatives<S: Simd>(
    simd: S,
    y: S::f64s,
    odds: S::f64s,
) -> [S::f64s; 2] {
    // Both probabilities are computed, because 1 - p rounds to zero for large log odds.
    let negative_probability = S::f64s::splat(simd, 1.0) / (odds + 1.0);
    let positive_probability = odds * negative_probability;
    [
        y.simd_gt(0.0).select(-negative_probability, positive_probability),
        negative_probability * positive_probability,
    ]
}

/// Returns the gradient and the hessian of [`Loss::Multinomial`], from the `probability` of a class.
#[inline(always)]
pub(crate) fn compute_multinomial_derivatives<S: Simd>(
    simd: S,
    y: S::f64s,
    probability: S::f64s,
) -> [S::f64s; 2] {
    [probability - y, probability * (S::f64s::splat(simd, 1.0) - probability)]
}
