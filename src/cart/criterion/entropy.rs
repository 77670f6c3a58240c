//! Shannon entropy. With weight `w` and class weights `c`, the weighted entropy is
//! `w ln w - Σ c ln c`.

use fearless_simd::prelude::*;

use super::prefix_sums::{LeftRight, PrefixSums};
use super::properties::{CriterionProperties, TargetEncoding};
use super::traits::{SplitCriterion, SumCriterion};
use crate::cart::context::TreeContext;
use crate::cart::node_stats::NodeStats;
use crate::cart::node_value::NodeValue;
use crate::simd::ln;

pub(in crate::cart) struct Entropy {
    parent_impurity: f64,
    /// Weights are divided by the node's weight, which keeps the logarithms small.
    inverse_weight: f64,
    inverse_output_count: f64,
}

impl SplitCriterion for Entropy {
    const PROPERTIES: CriterionProperties = CriterionProperties {
        target_encoding: TargetEncoding::Classes,
        has_mean_values: true,
        has_subtree_kernel: false,
    };

    fn compute_gain_unit(stats: &NodeStats, weight_unit: f64) -> f64 {
        weight_unit * stats.total_weight as f64 / std::f64::consts::LN_2
    }

    #[inline(always)]
    fn compute_gain_magnitude(_: &NodeStats) -> f64 {
        8.0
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

impl SumCriterion for Entropy {
    const IS_CLASSIFICATION: bool = true;

    #[inline(always)]
    fn new(stats: &NodeStats, totals: &[i64]) -> Self {
        let inverse_weight = 1.0 / stats.total_weight as f64;
        let inverse_output_count = 1.0 / stats.output_count as f64;
        let mut weight = 0;
        let mut parent_impurity = 0.0;
        stats.for_each_class(totals, |_, class_weight| weight += class_weight);
        stats.for_each_class(totals, |_, class_weight| {
            if class_weight > 0 {
                parent_impurity += class_weight as f64
                    * inverse_weight
                    * libm::log(weight as f64 * inverse_output_count / class_weight as f64);
            }
        });
        Entropy { parent_impurity, inverse_weight, inverse_output_count }
    }

    #[inline(always)]
    fn compute_gains<S: Simd>(&self, sums: &mut PrefixSums<S>) -> (S::f64s, LeftRight<S>) {
        let mut gains = sums.splat(self.parent_impurity);
        let weights = sums.for_each_class(
            #[inline(always)]
            |class| {
                let left = class.left * self.inverse_weight;
                let right = class.right * self.inverse_weight;
                gains += left * ln::<S>(left) + right * ln::<S>(right);
            },
        );
        let left = weights.left * self.inverse_weight;
        let right = weights.right * self.inverse_weight;
        let child_weight_terms = left * ln::<S>(left * self.inverse_output_count)
            + right * ln::<S>(right * self.inverse_output_count);
        (gains - child_weight_terms, weights)
    }
}
