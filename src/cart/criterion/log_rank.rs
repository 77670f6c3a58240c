//! The log-rank criterion. The gain is the chi-squared statistic that compares the children.
//!
//! Its numerator is a sum of per-row scores, which [`NodeStats`] holds as the node's targets. A
//! small node uses the hypergeometric variance, which is a sum over its event times. A large node
//! uses the permutation variance of the scores (Hothorn and Lausen 2003), which makes the statistic
//! proportional to the decrease in their squared error.

use fearless_simd::f64x4;
use fearless_simd::prelude::*;

use super::properties::{CriterionProperties, TargetEncoding};
use super::squared_error::SquaredError;
use super::traits::{RowScanner, ScanAccumulator, ScanCriterion, SplitCriterion};
use crate::cart::context::TreeContext;
use crate::cart::node_stats::NodeStats;
use crate::cart::node_value::{NodeValue, OutputFit, compute_weighted_mean};
use crate::cart::row_sort::SortEntry;
use crate::data::{RiskTable, Targets, get_time_index};
use crate::error::Result;
use crate::parallel::Job;
use crate::simd::{load, store};
use crate::tree::Criterion;

/// Nodes of up to this many rows use the hypergeometric variance, which takes quadratic time. They
/// are the nodes in which a forest evaluates every threshold.
const MAX_HYPERGEOMETRIC_ROWS: usize = 32;
/// Vectors have this width on every SIMD level, so that all levels sum in the same order.
const LANE_COUNT: usize = 4;

/// One value for each risk set of a small node.
type ByRiskSet = [f64; MAX_HYPERGEOMETRIC_ROWS];

#[derive(Default)]
pub(in crate::cart) struct LogRank {
    /// The weight of each risk set, and of its rows in the left child.
    weights: ByRiskSet,
    left_weights: ByRiskSet,
    /// The variance of a risk set's events in the left child, over the product of its weights in
    /// both children. Unused entries are zero.
    variance_factors: ByRiskSet,
    risk_set_count: usize,
    left_score_sum: f64,
    /// The risk sets with one observation per row, for weights that are not counts.
    row_counts: RiskTable<i64>,
}

fn is_small_node(stats: &NodeStats) -> bool {
    stats.row_count <= MAX_HYPERGEOMETRIC_ROWS
}

impl SplitCriterion for LogRank {
    const PROPERTIES: CriterionProperties = CriterionProperties {
        target_encoding: TargetEncoding::Centered,
        // An internal node reports the mean risk score of its leaves, as SHAP values require.
        has_mean_values: true,
        has_subtree_kernel: false,
    };

    #[inline(always)]
    fn select_substitute(stats: &NodeStats) -> Option<Criterion> {
        (!is_small_node(stats)).then_some(Criterion::SquaredError)
    }

    fn compute_gain_unit(stats: &NodeStats, weight_unit: f64) -> f64 {
        if is_small_node(stats) {
            return weight_unit;
        }
        let score_variance = compute_weighted_mean(stats, 0, |score| score * score);
        SquaredError::compute_gain_unit(stats, weight_unit) / score_variance
    }

    #[inline(always)]
    fn compute_gain_magnitude(stats: &NodeStats) -> f64 {
        if is_small_node(stats) {
            return stats.total_weight as f64;
        }
        SquaredError::compute_gain_magnitude(stats)
    }

    /// The value is the risk score: the Nelson-Aalen estimate, summed over the time of each event
    /// in the training data. A sum over distinct times would overweight the late times, where a
    /// high-risk leaf has no row left and its estimate stops growing.
    ///
    /// The impurity is 1, since the statistic standardizes the scores.
    fn update_node_value(
        value: &mut NodeValue,
        context: &TreeContext,
        stats: &NodeStats,
        with_impurity: bool,
    ) {
        let Targets::Survival(survival) = &context.targets.values else {
            unreachable!("the criterion was validated against the targets")
        };
        let terms = stats.risk_table.risk_sets().iter().map(|risk_set| {
            let remaining_count = survival.remaining_event_counts[get_time_index(risk_set.code)];
            risk_set.compute_hazard() * f64::from(remaining_count)
        });
        let risk_score = terms.fold(0.0, |sum, term| sum + term);
        value.set_single_output(stats, OutputFit { value: risk_score, loss: with_impurity.into() });
    }
}

impl ScanCriterion for LogRank {
    fn load_node(&mut self, context: &TreeContext, stats: &NodeStats) -> Result<()> {
        let risk_sets = stats.risk_table.risk_sets();
        let mut observation_counts = risk_sets;
        if !context.weights.is_integer() {
            self.row_counts.reserve(stats.row_count)?;
            self.row_counts.load_rows(stats.labels(0), |_| 1);
            observation_counts = self.row_counts.risk_sets();
        }
        self.risk_set_count = risk_sets.len();
        self.variance_factors = [0.0; _];
        for (index, (risk_set, counts)) in risk_sets.iter().zip(observation_counts).enumerate() {
            let survivor_count = counts.weight - counts.event_weight;
            let tie_correction = survivor_count as f64 / (counts.weight - 1).max(1) as f64;
            let weight = risk_set.weight as f64;
            self.weights[index] = weight;
            self.variance_factors[index] = risk_set.compute_hazard() * tie_correction / weight;
        }
        Ok(())
    }

    #[inline(always)]
    fn run_scanner<Scanner: RowScanner>(&mut self, scanner: Scanner) -> Scanner::Output {
        scanner.scan_rows(self)
    }
}

impl LogRank {
    /// The first lane of each vector in use.
    #[inline(always)]
    fn vector_offsets(&self) -> impl Iterator<Item = usize> + use<> {
        let vector_count = self.risk_set_count.min(MAX_HYPERGEOMETRIC_ROWS).div_ceil(LANE_COUNT);
        (0..vector_count).map(|vector| vector * LANE_COUNT)
    }
}

impl ScanAccumulator for LogRank {
    #[inline(always)]
    fn reset<S: Simd>(&mut self, _: S, _: &NodeStats, _: &[SortEntry], _: &Job) -> Result<()> {
        self.left_weights = [0.0; _];
        self.left_score_sum = 0.0;
        Ok(())
    }

    #[inline(always)]
    fn move_left<S: Simd>(&mut self, simd: S, stats: &NodeStats, row_index: usize) {
        let weight = stats.weights[row_index] as f64;
        self.left_score_sum += weight * stats.targets(0)[row_index];
        let first_risk_set = f64::from(stats.risk_table.first_risk_sets()[row_index]);
        let mut indices = f64x4::from_fn(simd, |lane| lane as f64);
        for offset in self.vector_offsets() {
            let left_weights: f64x4<S> = load(simd, &self.left_weights, offset);
            let is_at_risk = indices.simd_ge(first_risk_set);
            let left_weights = is_at_risk.select(left_weights + weight, left_weights);
            store(left_weights, &mut self.left_weights, offset);
            indices += LANE_COUNT as f64;
        }
    }

    /// The negated statistic, which is zero while the left child is empty.
    #[inline(always)]
    fn compute_total_error<S: Simd>(&self, simd: S, _: impl FnMut(f64, f64)) -> f64 {
        let mut variances = f64x4::splat(simd, 0.0);
        for offset in self.vector_offsets() {
            let weights: f64x4<S> = load(simd, &self.weights, offset);
            let left_weights: f64x4<S> = load(simd, &self.left_weights, offset);
            let factors: f64x4<S> = load(simd, &self.variance_factors, offset);
            variances += factors * left_weights * (weights - left_weights);
        }
        let variance = (variances[0] + variances[2]) + (variances[1] + variances[3]);
        if variance > 0.0 { -self.left_score_sum * self.left_score_sum / variance } else { 0.0 }
    }
}
