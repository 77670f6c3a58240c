//! Selects the fixed-point scale of one tree's gradients and hessians.

use super::gradient_sum::CountBits;
use crate::weights::floor_power_of_two;

/// Sums over a set of rows, before quantization.
#[derive(Clone, Copy, Default)]
pub(crate) struct GradientMoments {
    pub absolute_gradient: f64,
    pub squared_gradient: f64,
    pub hessian: f64,
}

impl std::ops::Add for GradientMoments {
    type Output = GradientMoments;

    fn add(self, other: GradientMoments) -> GradientMoments {
        GradientMoments {
            absolute_gradient: self.absolute_gradient + other.absolute_gradient,
            squared_gradient: self.squared_gradient + other.squared_gradient,
            hessian: self.hessian + other.hessian,
        }
    }
}

impl GradientMoments {
    pub fn is_finite(self) -> bool {
        [self.absolute_gradient, self.squared_gradient, self.hessian]
            .into_iter()
            .all(f64::is_finite)
    }
}

/// The factors that convert gradients and hessians to integers. Both are powers of two.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct QuantizationScale {
    pub gradient: f64,
    pub hessian: f64,
}

impl QuantizationScale {
    /// The largest scale at which no sum exceeds its word, or the range of the SIMD conversions.
    pub fn from_moments(moments: GradientMoments, count_bits: CountBits) -> QuantizationScale {
        let compute_scale =
            |sum: f64, bits: u32| (1u64 << bits) as f64 / floor_power_of_two(sum.max(1e-100));
        QuantizationScale {
            gradient: compute_scale(moments.absolute_gradient, 49),
            hessian: compute_scale(moments.hessian, 49.min(61 - count_bits.0)),
        }
    }
}
