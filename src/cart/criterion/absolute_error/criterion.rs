//! The absolute error criterion: median node values, and the choice of a scan accumulator.

use super::error_table::{ErrorTable, MAX_ERROR_TABLE_ROWS};
use super::segment_tree::SegmentTrees;
use crate::cart::context::TreeContext;
use crate::cart::criterion::properties::{CriterionProperties, TargetEncoding};
use crate::cart::criterion::traits::{RowScanner, ScanCriterion, SplitCriterion};
use crate::cart::node_stats::NodeStats;
use crate::cart::node_value::{NodeValue, OutputFit, WeightedTarget, compute_weighted_mean};
use crate::error::Result;

#[derive(Default)]
pub(in crate::cart) struct AbsoluteError {
    segment_trees: SegmentTrees,
    error_table: Box<ErrorTable>,
    uses_error_table: bool,
}

impl SplitCriterion for AbsoluteError {
    const PROPERTIES: CriterionProperties = CriterionProperties {
        target_encoding: TargetEncoding::Winsorized,
        has_mean_values: false,
        has_subtree_kernel: false,
    };

    fn compute_gain_unit(_: &NodeStats, weight_unit: f64) -> f64 {
        weight_unit
    }

    #[inline(always)]
    fn compute_gain_magnitude(stats: &NodeStats) -> f64 {
        stats.max_deviation * stats.total_weight as f64
    }

    fn update_node_value(value: &mut NodeValue, context: &TreeContext, stats: &NodeStats, _: bool) {
        value.fit_outputs(context, stats, |output, sort_buffer| {
            let median = compute_weighted_median(stats, output, sort_buffer);
            let loss = compute_weighted_mean(stats, output, |target| (target - median).abs());
            OutputFit { value: median, loss }
        });
    }
}

impl ScanCriterion for AbsoluteError {
    #[inline(always)]
    fn load_node(&mut self, context: &TreeContext, stats: &NodeStats) -> Result<()> {
        // Monotonic constraints need the medians, which the table does not compute. It also sums
        // complete errors, so an outlier would cancel the digits of the other rows.
        let is_monotonic = context.has_monotonic_constraints();
        self.uses_error_table = stats.row_count <= MAX_ERROR_TABLE_ROWS
            && stats.output_count == 1
            && !is_monotonic
            && !stats.has_outliers;
        if !self.uses_error_table {
            return self.segment_trees.load_node(stats, is_monotonic, context.job);
        }
        self.error_table.load_node(stats);
        Ok(())
    }

    #[inline(always)]
    fn run_scanner<Scanner: RowScanner>(&mut self, scanner: Scanner) -> Scanner::Output {
        if self.uses_error_table {
            scanner.scan_rows(&mut *self.error_table)
        } else {
            scanner.scan_rows(&mut self.segment_trees)
        }
    }
}

/// The midpoint of the interval of values that divide the weight of one output in half.
fn compute_weighted_median(
    stats: &NodeStats,
    output: usize,
    sorted_rows: &mut Vec<WeightedTarget>,
) -> f64 {
    let rows = stats.targets(output).iter().zip(stats.weights.iter());
    sorted_rows.clear();
    sorted_rows.extend(rows.map(|(&target, &weight)| WeightedTarget { target, weight }));
    sorted_rows.sort_unstable_by(|first, second| first.target.total_cmp(&second.target));
    // Each non-integer weight was rounded by up to one step.
    let tolerance = if stats.weight_step == 1.0 { 0 } else { stats.row_count as i64 };
    let find_first_above = |limit: i64| {
        let mut doubled_weight = 0;
        let row = sorted_rows.iter().find(|row| {
            doubled_weight += 2 * row.weight;
            doubled_weight > limit
        });
        row.unwrap_or(&sorted_rows[sorted_rows.len() - 1]).target
    };
    let lower_median = find_first_above(stats.total_weight - tolerance - 1);
    let upper_median = find_first_above(stats.total_weight + tolerance);
    lower_median.midpoint(upper_median)
}
