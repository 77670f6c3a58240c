//! Squared error. The gain is `w_l w_r / w` times the squared difference of the children's means.

use fearless_simd::prelude::*;

use super::prefix_sums::{LeftRight, PrefixSums};
use super::properties::{CriterionProperties, TargetEncoding};
use super::traits::{SplitCriterion, SumCriterion};
use crate::cart::context::TreeContext;
use crate::cart::node_stats::NodeStats;
use crate::cart::node_value::{NodeValue, OutputFit, compute_weighted_mean};

pub(in crate::cart) struct SquaredError;

impl SplitCriterion for SquaredError {
    const PROPERTIES: CriterionProperties = CriterionProperties {
        target_encoding: TargetEncoding::Centered,
        has_mean_values: true,
        has_subtree_kernel: true,
    };

    fn compute_gain_unit(stats: &NodeStats, weight_unit: f64) -> f64 {
        weight_unit / stats.scale / stats.scale
    }

    #[inline(always)]
    fn compute_gain_magnitude(stats: &NodeStats) -> f64 {
        let max_deviation = stats.max_deviation * stats.scale;
        max_deviation * max_deviation * stats.total_weight as f64 / stats.row_count as f64
    }

    fn update_node_value(value: &mut NodeValue, context: &TreeContext, stats: &NodeStats, _: bool) {
        value.fit_outputs(context, stats, |output, _| {
            // Subtracting one of the targets keeps a large offset out of the sum.
            let origin = stats.targets(output)[0];
            let mean = origin + compute_weighted_mean(stats, output, |target| target - origin);
            let loss =
                compute_weighted_mean(stats, output, |target| (target - mean) * (target - mean));
            OutputFit { value: mean, loss: loss.max(0.0) }
        });
    }
}

impl SumCriterion for SquaredError {
    const IS_CLASSIFICATION: bool = false;

    #[inline(always)]
    fn new(_: &NodeStats, _: &[i64]) -> Self {
        SquaredError
    }

    #[inline(always)]
    fn compute_gains<S: Simd>(&self, sums: &mut PrefixSums<S>) -> (S::f64s, LeftRight<S>) {
        let mut squared_differences = sums.splat(0.0);
        let weights = sums.for_each_output(
            #[inline(always)]
            |weights, sums| {
                let difference = sums.left * weights.right - sums.right * weights.left;
                squared_differences += difference * difference;
            },
        );
        (
            squared_differences / (weights.left * weights.right * (weights.left + weights.right)),
            weights,
        )
    }
}
