//! The interfaces that a criterion implements.

use fearless_simd::Simd;

use super::prefix_sums::{LeftRight, PrefixSums};
use super::properties::CriterionProperties;
use crate::cart::context::TreeContext;
use crate::cart::node_stats::NodeStats;
use crate::cart::node_value::NodeValue;
use crate::cart::row_sort::SortEntry;
use crate::data::Targets;
use crate::error::Result;
use crate::parallel::Job;
use crate::tree::Criterion;

/// The rules that every criterion defines.
pub(in crate::cart) trait SplitCriterion {
    const PROPERTIES: CriterionProperties;

    /// Returns an error if the criterion is undefined for `targets`.
    fn validate_targets(_targets: &Targets) -> Result<()> {
        Ok(())
    }

    /// A faster criterion whose gains stand in for this one's in the split search of a node.
    #[inline(always)]
    fn select_substitute(_stats: &NodeStats) -> Option<Criterion> {
        None
    }

    /// Converts `weight_unit`, the size of one fixed-point weight step per output, to the weighted
    /// impurity decrease that a gain of 1 represents.
    fn compute_gain_unit(stats: &NodeStats, weight_unit: f64) -> f64;

    /// The magnitude of the intermediate values in one output's gain. It scales the rounding error.
    fn compute_gain_magnitude(stats: &NodeStats) -> f64;

    /// Sets `value` to the prediction of the node in `stats`. The impurity is optional unless
    /// `with_impurity`.
    fn update_node_value(
        value: &mut NodeValue,
        context: &TreeContext,
        stats: &NodeStats,
        with_impurity: bool,
    );
}

/// A criterion whose gain is a function of channel sums.
pub(in crate::cart) trait SumCriterion: SplitCriterion {
    /// Whether the channels hold class weights.
    const IS_CLASSIFICATION: bool;

    /// Prepares to evaluate splits of rows whose channel sums are `totals`.
    fn new(stats: &NodeStats, totals: &[i64]) -> Self;

    /// The gain and the child weights of each threshold. It must read every criterion channel
    /// exactly once. The gain of a split with an empty child is unspecified.
    fn compute_gains<S: Simd>(&self, sums: &mut PrefixSums<S>) -> (S::f64s, LeftRight<S>);
}

/// A criterion whose gain requires the rows in the order of the feature.
pub(in crate::cart) trait ScanCriterion: SplitCriterion {
    /// Prepares to evaluate splits of the node in `stats`.
    fn load_node(&mut self, context: &TreeContext, stats: &NodeStats) -> Result<()>;

    /// Runs `scanner` with the accumulator for the loaded node. A criterion may have several
    /// accumulator types, and the scan loop is compiled for each.
    fn run_scanner<Scanner: RowScanner>(&mut self, scanner: Scanner) -> Scanner::Output;
}

/// Maintains the error of both children while rows move from the right child to the left.
pub(in crate::cart) trait ScanAccumulator {
    /// Assigns all of `entries` to the right child.
    fn reset<S: Simd>(
        &mut self,
        simd: S,
        stats: &NodeStats,
        entries: &[SortEntry],
        job: &Job,
    ) -> Result<()>;

    fn move_left<S: Simd>(&mut self, simd: S, stats: &NodeStats, row_index: usize);

    /// The error of both children, plus a constant. The gain is its decrease since `reset`.
    /// Under monotonic constraints it must pass the left and right value to `visit_child_values`.
    fn compute_total_error<S: Simd>(
        &self,
        simd: S,
        visit_child_values: impl FnMut(f64, f64),
    ) -> f64;
}

/// The loop over sorted rows, which the split search supplies to a [`ScanCriterion`].
pub(in crate::cart) trait RowScanner {
    type Output;

    fn scan_rows(self, accumulator: &mut impl ScanAccumulator) -> Self::Output;
}
