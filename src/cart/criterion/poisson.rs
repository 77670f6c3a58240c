//! Half the Poisson deviance. The gain is `Σ s ln(child mean / node mean)`, over the children's
//! sums `s`.

use fearless_simd::prelude::*;

use super::prefix_sums::{LeftRight, PrefixSums};
use super::properties::{CriterionProperties, TargetEncoding};
use super::traits::{SplitCriterion, SumCriterion};
use crate::cart::context::TreeContext;
use crate::cart::node_stats::NodeStats;
use crate::cart::node_value::{NodeValue, OutputFit, compute_weighted_mean};
use crate::data::Targets;
use crate::error::{Result, ensure};
use crate::simd::ln;

pub(in crate::cart) struct Poisson;

impl SplitCriterion for Poisson {
    const PROPERTIES: CriterionProperties = CriterionProperties {
        target_encoding: TargetEncoding::NonNegative,
        has_mean_values: true,
        has_subtree_kernel: false,
    };

    fn validate_targets(targets: &Targets) -> Result<()> {
        if let Targets::Regression(outputs) = targets {
            ensure!(
                outputs.iter().flatten().all(|&target| target >= 0.0),
                "Some value(s) of y are negative which is not allowed for Poisson regression."
            );
            ensure!(
                outputs.iter().flatten().any(|&target| target > 0.0),
                "Sum of y is not strictly positive which is necessary for Poisson regression."
            );
        }
        Ok(())
    }

    fn compute_gain_unit(stats: &NodeStats, weight_unit: f64) -> f64 {
        weight_unit / stats.scale
    }

    #[inline(always)]
    fn compute_gain_magnitude(stats: &NodeStats) -> f64 {
        stats.max_deviation * stats.scale * stats.total_weight as f64
    }

    fn update_node_value(value: &mut NodeValue, context: &TreeContext, stats: &NodeStats, _: bool) {
        value.fit_outputs(context, stats, |output, _| {
            let mean = compute_weighted_mean(stats, output, |target| target);
            let loss = compute_weighted_mean(stats, output, |target| {
                if target > 0.0 { target * libm::log(target / mean) } else { 0.0 }
            });
            OutputFit { value: mean, loss: loss.max(0.0) }
        });
    }
}

impl SumCriterion for Poisson {
    const IS_CLASSIFICATION: bool = false;

    #[inline(always)]
    fn new(_: &NodeStats, _: &[i64]) -> Self {
        Poisson
    }

    #[inline(always)]
    fn compute_gains<S: Simd>(&self, sums: &mut PrefixSums<S>) -> (S::f64s, LeftRight<S>) {
        let mut gains = sums.splat(0.0);
        let negative_infinity = sums.splat(f64::NEG_INFINITY);
        let weights = sums.for_each_output(
            #[inline(always)]
            |weights, sums| {
                let inverse_mean = (weights.left + weights.right) / (sums.left + sums.right);
                let left = sums.left * ln::<S>(sums.left / weights.left * inverse_mean);
                let right = sums.right * ln::<S>(sums.right / weights.right * inverse_mean);
                // A child must not predict zero: any positive target would have infinite loss.
                gains +=
                    sums.left.min(sums.right).simd_gt(0.0).select(left + right, negative_infinity);
            },
        );
        (gains, weights)
    }
}
