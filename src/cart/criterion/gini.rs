//! Gini impurity. With weight `w` and class weights `c`, the weighted impurity is `w - Σc²/w`.

use fearless_simd::prelude::*;

use super::prefix_sums::{LeftRight, PrefixSums};
use super::properties::{CriterionProperties, TargetEncoding};
use super::traits::{SplitCriterion, SumCriterion};
use crate::cart::context::TreeContext;
use crate::cart::node_stats::{CLASS_BITS, NodeStats};
use crate::cart::node_value::NodeValue;
use crate::simd::to_float;

pub(in crate::cart) struct Gini {
    parent_score: f64,
    output_count: f64,
}

impl SplitCriterion for Gini {
    const PROPERTIES: CriterionProperties = CriterionProperties {
        target_encoding: TargetEncoding::Classes,
        has_mean_values: true,
        has_subtree_kernel: true,
    };

    fn compute_gain_unit(_: &NodeStats, weight_unit: f64) -> f64 {
        weight_unit
    }

    #[inline(always)]
    fn compute_gain_magnitude(stats: &NodeStats) -> f64 {
        stats.total_weight as f64
    }

    #[inline(always)]
    fn update_node_value(
        value: &mut NodeValue,
        context: &TreeContext,
        stats: &NodeStats,
        with_impurity: bool,
    ) {
        value.fit_classes(context, stats, with_impurity);
    }
}

impl SumCriterion for Gini {
    const IS_CLASSIFICATION: bool = true;

    #[inline(always)]
    fn new(stats: &NodeStats, totals: &[i64]) -> Self {
        let mut weight_sum = 0;
        let mut square_sums = 0.0;
        stats.for_each_class(totals, |_, class_weight| {
            weight_sum += class_weight;
            square_sums += class_weight as f64 * class_weight as f64;
        });
        Gini {
            parent_score: square_sums / weight_sum as f64,
            output_count: stats.output_count as f64,
        }
    }

    #[inline(always)]
    fn compute_gains<S: Simd>(&self, sums: &mut PrefixSums<S>) -> (S::f64s, LeftRight<S>) {
        let (LeftRight { left, right }, weights) = match sums.channels.class_shift {
            0 => sum_squared_weights(sums),
            _ => sum_squared_packed_weights(sums),
        };
        let child_scores =
            (left * weights.right + right * weights.left) / (weights.left * weights.right);
        ((child_scores - self.parent_score) * self.output_count, weights)
    }
}

/// Returns the sum of the squared class weights and the sum of the class weights, for both
/// children.
#[inline(always)]
fn sum_squared_weights<S: Simd>(sums: &mut PrefixSums<S>) -> (LeftRight<S>, LeftRight<S>) {
    let mut left = sums.splat(0.0);
    let mut right = sums.splat(0.0);
    let weights = sums.for_each_class(
        #[inline(always)]
        |class| {
            left += class.left * class.left;
            right += class.right * class.right;
        },
    );
    (LeftRight { left, right }, weights)
}

/// Like [`sum_squared_weights`], for channels that pack four classes each.
#[inline(always)]
fn sum_squared_packed_weights<S: Simd>(sums: &mut PrefixSums<S>) -> (LeftRight<S>, LeftRight<S>) {
    let simd = sums.simd;
    let zero = S::i32s::splat(simd, 0);
    let mut left_squares = zero;
    let mut right_squares = zero;
    let mut left_weights = S::i16s::splat(simd, 0);
    let mut packed_total = 0i64;
    for &channel in sums.channels.criterion_channels {
        let left = sums.take_left_sums(channel);
        let total = sums.channels.totals[channel as usize];
        let right = (S::i64s::splat(simd, total) - left).bitcast::<S::i16s>();
        let left = left.bitcast::<S::i16s>();
        left_squares += left.pairwise_dot_product(left);
        right_squares += right.pairwise_dot_product(right);
        left_weights += left;
        packed_total += total;
    }
    // The multiplication accumulates the four fields in the highest one.
    let total_weight = packed_total.wrapping_mul(0x0001_0001_0001_0001) >> (3 * CLASS_BITS);
    let left = add_adjacent_lanes::<S>(left_weights.pairwise_dot_product(1));
    let square_sums = LeftRight {
        left: add_adjacent_lanes::<S>(left_squares),
        right: add_adjacent_lanes::<S>(right_squares),
    };
    (square_sums, LeftRight { left, right: sums.splat(total_weight as f64) - left })
}

/// Adds each pair of adjacent lanes.
#[inline(always)]
fn add_adjacent_lanes<S: Simd>(pairs: S::i32s) -> S::f64s {
    let pairs = pairs.bitcast::<S::u64s>();
    to_float::<S>(((pairs + (pairs << 32)) >> 32).bitcast())
}
