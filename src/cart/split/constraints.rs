//! Which splits are allowed (leaf size and monotonicity), and when two gains tie.

use fearless_simd::prelude::*;

use crate::cart::context::TreeContext;
use crate::cart::criterion::{
    LeftRight, compute_rounding_tolerance, compute_value_tolerance, select_search_criterion,
};
use crate::cart::node_stats::NodeStats;
use crate::tree::{Bounds, Criterion};

/// Gains whose relative difference is below this value tie, because rounding may have caused it.
pub(in crate::cart) const TIE_TOLERANCE: f64 = 1.0 / (1u64 << 36) as f64;

/// The constraints on the splits of one node.
#[derive(Clone, Copy)]
pub(super) struct SplitConstraints {
    /// The criterion of this node's search, which may differ from the tree's.
    pub criterion: Criterion,
    /// The monotonic constraint on the feature that is being evaluated.
    pub monotonic_sign: i8,
    /// The minimum weight of a child, on the node's fixed-point scale.
    min_leaf_weight: f64,
    min_samples_leaf: usize,
    bounds: Bounds,
    /// Values this close compare as equal, so that rounding does not decide which splits are
    /// allowed. Node values are clamped to their bounds, so the constraint still holds exactly.
    value_tolerance: f64,
    rounding_tolerance: f64,
}

impl SplitConstraints {
    #[inline(always)]
    pub fn new(context: &TreeContext, stats: &NodeStats, bounds: Bounds) -> SplitConstraints {
        let criterion = select_search_criterion(context.params.criterion, stats);
        let is_monotonic = context.has_monotonic_constraints();
        SplitConstraints {
            criterion,
            monotonic_sign: 0,
            min_leaf_weight: (context.min_leaf_weight / stats.weight_step).max(1.0),
            min_samples_leaf: context.params.min_samples_leaf,
            bounds,
            value_tolerance: if is_monotonic { compute_value_tolerance(stats) } else { 0.0 },
            rounding_tolerance: compute_rounding_tolerance(criterion, stats),
        }
    }

    /// The constraints for weights that are summed over `output_count` outputs.
    #[inline(always)]
    pub fn with_summed_outputs(self, output_count: usize) -> SplitConstraints {
        SplitConstraints { min_leaf_weight: self.min_leaf_weight * output_count as f64, ..self }
    }

    /// The lowest gain that ties with `gain`. A tie goes to the feature drawn first, then to
    /// missing values on the right, then to the lower threshold.
    #[inline(always)]
    pub fn min_tied_gain(&self, gain: f64) -> f64 {
        gain - (gain.abs() * TIE_TOLERANCE + self.rounding_tolerance)
    }

    /// Whether `gain` exceeds `other_gain` without tying with it.
    #[inline(always)]
    pub fn is_better(&self, gain: f64, other_gain: f64) -> bool {
        self.min_tied_gain(gain) > other_gain
    }

    #[inline(always)]
    pub fn allows_weights(&self, left: i64, right: i64) -> bool {
        left.min(right) as f64 >= self.min_leaf_weight
    }

    /// [`SplitConstraints::allows_weights`] for a vector of thresholds.
    #[inline(always)]
    pub fn mask_allowed_weights<S: Simd>(&self, weights: LeftRight<S>) -> S::mask64s {
        weights.left.min(weights.right).simd_ge(self.min_leaf_weight)
    }

    #[inline(always)]
    pub fn allows_row_counts(&self, left: usize, right: usize) -> bool {
        left.min(right) >= self.min_samples_leaf
    }

    /// [`SplitConstraints::allows_row_counts`] for a vector of thresholds.
    #[inline(always)]
    pub fn mask_allowed_row_counts<S: Simd>(&self, row_counts: LeftRight<S>) -> S::mask64s {
        row_counts.left.min(row_counts.right).simd_ge(self.min_samples_leaf as f64)
    }

    /// Whether the children's values satisfy the monotonic constraint and the node's bounds.
    #[inline]
    pub fn allows_child_values(&self, left: f64, right: f64) -> bool {
        let [low, high] = self.order_children(left, right);
        let tolerance = self.value_tolerance;
        self.monotonic_sign == 0
            || (self.bounds.low - tolerance <= low
                && low <= high + tolerance
                && high <= self.bounds.high + tolerance)
    }

    /// [`SplitConstraints::allows_child_values`] for a vector of thresholds. `monotonic_sign` must
    /// not be zero.
    #[inline(always)]
    pub fn mask_allowed_child_values<S: Simd>(&self, values: LeftRight<S>) -> S::mask64s {
        let [low, high] = self.order_children(values.left, values.right);
        let tolerance = self.value_tolerance;
        low.simd_ge(self.bounds.low - tolerance)
            & low.simd_le(high + tolerance)
            & high.simd_le(self.bounds.high + tolerance)
    }

    /// The value that must be lower, followed by the value that must be higher.
    #[inline(always)]
    fn order_children<T>(&self, left: T, right: T) -> [T; 2] {
        if self.monotonic_sign > 0 { [left, right] } else { [right, left] }
    }
}
