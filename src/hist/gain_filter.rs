//! A cheap test that excludes most candidate splits before their scores are computed.
//!
//! Let the children have the gradients `l` and `r` and the penalized hessians `a` and `b`, with the sums
//! `g` and `h`. The score `l²/a + r²/b` equals `g²/h + (l - a·g/h)²·h/(a·b)`, so comparing it with a
//! constant needs no division.

use fearless_simd::prelude::*;

use super::cumulative_histogram::CumulativeHistogram;
use super::gradient_sum::GradientSum;
use super::split_params::SplitParams;
use crate::simd::{SIMD_PADDING, load, to_float};

/// The number of candidates that one test covers.
pub(super) const BLOCK_LEN: usize = SIMD_PADDING;
/// The rounding error of the test is below 1e-8 of the score, for hessian sums up to 2^50.
const RELATIVE_TOLERANCE: f64 = 1e-6;

/// Tests whether the unclamped score of a node's candidate can reach a minimum.
pub(super) struct GainFilter {
    count_bits: u32,
    l2_regularization: f64,
    /// `h` in the module's formula.
    hessian: f64,
    inverse_hessian: f64,
    /// `g/h`.
    mean_gradient: f64,
    /// `g²/h`.
    base_score: f64,
    /// The smallest `a·b` of a valid split. It keeps rounding errors in an empty child from passing.
    min_hessian_product: f64,
    /// The minimum score minus `base_score`, over `h`.
    threshold: f64,
}

impl GainFilter {
    /// Creates the filter of the node with the sum `total`.
    #[inline(always)]
    pub fn new(params: &SplitParams, total: GradientSum, min_score: f64) -> GainFilter {
        let (gradient, hessian) = params.count_bits.gradient_and_hessian(total);
        let hessian = hessian + 2.0 * params.l2_regularization;
        let inverse_hessian = hessian.recip();
        let min_hessian = params.min_hessian + params.l2_regularization;
        let mut filter = GainFilter {
            count_bits: params.count_bits.0,
            l2_regularization: params.l2_regularization,
            hessian,
            inverse_hessian,
            mean_gradient: gradient * inverse_hessian,
            base_score: gradient * gradient * inverse_hessian,
            min_hessian_product: min_hessian * (hessian - min_hessian),
            threshold: f64::NEG_INFINITY,
        };
        filter.raise_min_score(min_score);
        filter
    }

    #[inline(always)]
    pub fn raise_min_score(&mut self, min_score: f64) {
        let excess = min_score * (1.0 - RELATIVE_TOLERANCE) - self.base_score;
        self.threshold = self.threshold.max(excess * self.inverse_hessian);
    }

    /// Returns false only if no valid candidate in the block from `start` reaches the minimum score.
    #[inline(always)]
    pub fn accepts_block<S: Simd>(
        &self,
        simd: S,
        sums: &CumulativeHistogram,
        start: usize,
    ) -> bool {
        let gradients = &sums.gradients[start..start + BLOCK_LEN];
        let packed_hessians = &sums.packed_hessians[start..start + BLOCK_LEN];
        let mut is_accepted = S::mask64s::splat(simd, false);
        for vector_index in 0..BLOCK_LEN / S::f64s::LEN {
            let offset = vector_index * S::f64s::LEN;
            let packed: S::i64s = load(simd, packed_hessians, offset);
            // AVX2 shifts only unsigned lanes in one instruction.
            let hessian_bits =
                (packed.bitcast::<S::u64s>() >> self.count_bits).bitcast::<S::i64s>();
            let left_hessian = to_float::<S>(hessian_bits) + self.l2_regularization;
            let right_hessian = S::f64s::splat(simd, self.hessian) - left_hessian;
            let left_gradient = to_float::<S>(load(simd, gradients, offset));
            let deviation = left_hessian.mul_add(-self.mean_gradient, left_gradient);
            let product = (left_hessian * right_hessian).max(self.min_hessian_product);
            is_accepted |= (deviation * deviation).simd_gt(product * self.threshold);
        }
        is_accepted.any_true()
    }
}
