//! The constraints and penalties of one tree's splits.

use super::gradient_sum::{CountBits, GradientSum};
use super::params::HIGH_CARDINALITY;
use crate::tree::Bounds;

/// The parameters that all nodes of a tree share. Gradients and hessians are in quantized units.
#[derive(Clone, Copy)]
pub(crate) struct SplitParams<'a> {
    pub count_bits: CountBits,
    /// Whether the tree has out-of-bag rows.
    pub is_subsampled: bool,
    pub min_samples_leaf: usize,
    /// The minimum row count of a category in a node. Smaller categories are pooled.
    pub min_category_rows: usize,
    /// The features whose rare categories the tree may split on, in ascending order.
    pub significant_features: &'a [usize],
    pub min_hessian: f64,
    pub l2_regularization: f64,
    /// The expected gain of one additional degree of freedom on pure noise.
    pub noise_gain: f64,
    /// The sign of each feature's monotonic constraint. Empty if there are none.
    pub monotonic_cst: &'a [i8],
}

impl SplitParams<'_> {
    /// Returns the Newton step for rows with `sum`, clamped to `bounds`.
    pub fn compute_node_value(&self, sum: GradientSum, bounds: Bounds) -> f64 {
        let (gradient, hessian) = self.count_bits.gradient_and_hessian(sum);
        bounds.clamp(-gradient / (hessian + self.l2_regularization))
    }

    /// Returns the gain of the best subset of `category_count` categories on pure noise. For a feature
    /// that may be an identifier, it includes about two standard deviations of that gain.
    pub fn compute_category_penalty(&self, category_count: usize) -> f64 {
        let mean = std::f64::consts::FRAC_2_PI * category_count.saturating_sub(2) as f64;
        let deviation = (category_count.saturating_sub(HIGH_CARDINALITY) as f64).sqrt();
        self.noise_gain * (mean + 2.0 * deviation)
    }

    pub fn monotonic_sign(&self, feature: usize) -> i8 {
        self.monotonic_cst.get(feature).copied().unwrap_or(0)
    }
}
