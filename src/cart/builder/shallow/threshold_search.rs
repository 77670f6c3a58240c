//! Finds the best threshold of one feature, by branch and bound over its bins.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::bin_index::{Bin, FeatureBins, SortedRow};
use super::histogram::{FeatureHistogram, RowSums};
use crate::cart::partition::SplitBoundary;
use crate::cart::split::TIE_TOLERANCE;
use crate::data::RankedColumn;
use crate::simd::prefetch;

/// The rows of a bin are filtered in batches of this size, without branches.
const BATCH_ROWS: usize = 128;

/// A threshold that satisfies the constraints.
#[derive(Clone, Copy)]
pub(super) struct Threshold {
    /// The decrease of the weighted sum of squares, on the quantized scale, minus `penalty`.
    pub gain: f64,
    pub penalty: f64,
    /// The highest rank that goes left. For a categorical feature it is an ordinal rank.
    pub rank: u32,
    pub missing_left: bool,
    pub left_sums: RowSums,
}

impl Threshold {
    /// Whether the gain exceeds that of `other` without tying with it.
    pub fn is_better_than(&self, other: &Threshold) -> bool {
        self.gain * (1.0 - TIE_TOLERANCE) > other.gain
    }
}

/// The rows of one node, and the constraints on its children.
#[derive(Clone, Copy)]
pub(super) struct NodeRows<'a> {
    pub node: u32,
    pub total: RowSums,
    /// The sum of squares about the mean, per degree of freedom. Only categories need it.
    pub variance: f64,
    /// The node of every row.
    pub row_nodes: &'a [u32],
    /// The sums of every row.
    pub row_sums: &'a [RowSums],
    pub min_leaf_rows: f64,
    pub min_leaf_weight: f64,
}

impl NodeRows<'_> {
    #[inline(always)]
    pub fn contains(&self, row: usize) -> bool {
        self.row_nodes[row] == self.node && self.row_sums[row].row_count() > 0.0
    }
}

/// One feature in one node.
#[derive(Clone, Copy)]
pub(super) struct FeatureSearch<'a> {
    pub rows: NodeRows<'a>,
    pub column: &'a RankedColumn,
    pub bins: &'a FeatureBins,
    pub histogram: &'a FeatureHistogram,
}

/// The progress of one scan over the thresholds.
pub(super) struct Scan {
    pub best: Option<Threshold>,
    /// The gain that the next best threshold must reach, times the node's weight.
    min_scaled_gain: f64,
    missing_left: bool,
}

impl Scan {
    pub fn new(min_scaled_gain: f64) -> Scan {
        Scan { best: None, min_scaled_gain, missing_left: false }
    }
}

impl FeatureSearch<'_> {
    /// Returns the best threshold whose gain is at least `min_gain`. Those inside a bin are
    /// candidates only if `is_exact`. Ties are broken as in the general builder.
    #[simd]
    pub fn find_best_threshold<S: Simd>(
        &self,
        _simd: S,
        min_gain: f64,
        is_exact: bool,
    ) -> Option<Threshold> {
        let mut scan = Scan::new(min_gain * self.rows.total.weight());
        self.scan_bins(&mut scan, RowSums::default(), is_exact);
        if self.has_missing() {
            scan.missing_left = true;
            self.scan_bins(&mut scan, self.histogram[0], is_exact);
        }
        scan.best
    }

    /// Whether a row of the node has a missing value.
    #[inline(always)]
    pub fn has_missing(&self) -> bool {
        self.column.has_missing && self.histogram[0].row_count() > 0.0
    }

    #[inline(always)]
    fn scan_bins(&self, scan: &mut Scan, mut left: RowSums, is_exact: bool) {
        let bins = self.bins.bins.iter().zip(self.histogram);
        for (bin, &sums) in bins.skip(self.column.has_missing.into()) {
            if sums.row_count() == 0.0 {
                continue;
            }
            if is_exact
                && self.may_improve(scan, left, sums)
                && bin.min_rank < bin.max_rank
                && sums.row_count() > 1.0
            {
                self.scan_rows(scan, left, bin);
            }
            left = left + sums;
            self.evaluate_threshold(scan, left, bin.max_rank);
        }
    }

    /// Whether a threshold inside a bin with `sums`, which follows `left`, can be the best.
    ///
    /// The scaled gain is `imbalance^2 / (left_weight * right_weight)`. The imbalance is linear in
    /// the left sums and the denominator is concave, so both are extreme at the ends of their ranges.
    #[inline(always)]
    fn may_improve(&self, scan: &Scan, left: RowSums, sums: RowSums) -> bool {
        let total = self.rows.total;
        let imbalance = left.target() * total.weight() - total.target() * left.weight();
        let drift = -total.target() * sums.weight();
        let max_increase = sums.positive_target() * total.weight() + drift.max(0.0);
        let max_decrease =
            (sums.positive_target() - sums.target()) * total.weight() - drift.min(0.0);
        let max_imbalance = (imbalance + max_increase).max(max_decrease - imbalance);
        let multiply_weights = |left_weight: f64| left_weight * (total.weight() - left_weight);
        let min_product =
            multiply_weights(left.weight()).min(multiply_weights(left.weight() + sums.weight()));
        // The factor covers the rounding errors of both sides.
        max_imbalance * max_imbalance * 1.001 >= scan.min_scaled_gain * min_product
    }

    /// Evaluates the thresholds between the ranks of `bin`.
    #[inline(always)]
    fn scan_rows(&self, scan: &mut Scan, mut left: RowSums, bin: &Bin) {
        let NodeRows { node, row_nodes, row_sums, .. } = self.rows;
        let positions = bin.positions.start as usize..bin.positions.end as usize;
        let mut previous_rank = u32::MAX;
        let mut next_rank = bin.min_rank;
        let mut node_rows = [0; BATCH_ROWS];
        let mut node_ranks = [0; BATCH_ROWS];
        for batch in self.bins.sorted_rows[positions].chunks(BATCH_ROWS) {
            let mut row_count = 0;
            for entry in batch {
                node_rows[row_count % BATCH_ROWS] = entry.row();
                node_ranks[row_count % BATCH_ROWS] = next_rank;
                row_count += usize::from(row_nodes[entry.row() as usize] == node);
                next_rank += entry.rank_increment();
            }
            let node_rows = &node_rows[..row_count];
            node_rows.iter().for_each(|&row| prefetch(&row_sums[row as usize]));
            for (&row, &rank) in node_rows.iter().zip(&node_ranks) {
                if rank > previous_rank {
                    self.evaluate_threshold(scan, left, previous_rank);
                }
                left = left + row_sums[row as usize];
                previous_rank = rank;
            }
        }
    }

    #[inline(always)]
    pub fn evaluate_threshold(&self, scan: &mut Scan, left: RowSums, rank: u32) {
        let NodeRows { total, min_leaf_rows, min_leaf_weight, .. } = self.rows;
        let right = total - left;
        let imbalance = left.target() * right.weight() - right.target() * left.weight();
        let weight_product = left.weight() * right.weight();
        if imbalance * imbalance >= scan.min_scaled_gain * weight_product
            && left.row_count().min(right.row_count()) >= min_leaf_rows
            && left.weight().min(right.weight()) >= min_leaf_weight
        {
            let scaled_gain = imbalance * imbalance / weight_product;
            scan.min_scaled_gain = (scaled_gain * (1.0 + TIE_TOLERANCE)).next_up();
            scan.best = Some(Threshold {
                gain: scaled_gain / total.weight(),
                penalty: 0.0,
                rank,
                missing_left: scan.missing_left,
                left_sums: left,
            });
        }
    }

    /// Returns the ranks of the node's rows that are adjacent to `threshold`.
    pub fn find_boundary(&self, threshold: &Threshold) -> SplitBoundary {
        let get_rank = |entry: &SortedRow| self.column.ranks.get(entry.row());
        let is_in_node = |entry: &&SortedRow| self.rows.contains(entry.row() as usize);
        let sorted_rows = &self.bins.sorted_rows;
        let position = sorted_rows.partition_point(|entry| get_rank(entry) <= threshold.rank);
        SplitBoundary {
            max_left_rank: sorted_rows[..position].iter().rfind(is_in_node).map_or(0, get_rank),
            min_right_rank: sorted_rows[position..].iter().find(is_in_node).map_or(0, get_rank),
            left_sample_count: threshold.left_sums.row_count() as u32,
        }
    }
}
