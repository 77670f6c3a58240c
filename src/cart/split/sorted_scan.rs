//! Evaluates one feature by sorting the node's rows. It serves every `ScanCriterion`, and a
//! `SumCriterion` when the feature has more bins than the histogram.

use std::hint::select_unpredictable;

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::constraints::SplitConstraints;
use super::histogram::Histogram;
use super::node_search::NodeSearch;
use crate::cart::criterion::{
    RowScanner, ScanAccumulator, ScanCriteria, ScanCriterion, dispatch_criterion,
};
use crate::cart::node_stats::NodeStats;
use crate::cart::row_sort::{RowSorter, SortEntry};
use crate::data::MissingStrategy;
use crate::error::Result;
use crate::parallel::Job;
use crate::tree::Criterion;

/// Rows between two cancellation checks. With 1000 outputs they take about 10 ms.
const ROWS_PER_CHECK: usize = 64;

/// The feature to evaluate.
pub(super) struct ScanInput<'a> {
    pub row_bins: &'a [u32],
    pub max_bin: u32,
    /// Set if the node has missing values, which are then in bin 0.
    pub missing_strategy: Option<MissingStrategy>,
}

pub(super) struct BestScanSplit {
    pub gain: f64,
    /// The highest bin that goes left.
    pub bin: u32,
    pub missing_left: bool,
}

/// A split that sends a prefix of the sorted rows left.
#[derive(Clone, Copy)]
struct PrefixSplit {
    gain: f64,
    left_row_count: usize,
}

#[derive(Default)]
pub(super) struct SortedScan {
    criteria: ScanCriteria,
    sorter: RowSorter,
    buffer: ScanBuffer,
}

impl SortedScan {
    /// Whether `criterion` can be evaluated only by a sorted scan.
    #[inline(always)]
    pub fn is_required(criterion: Criterion) -> bool {
        dispatch_criterion!(criterion, C, sum => false, scan => true)
    }

    /// Prepares to evaluate features in the node of `search`.
    #[inline(always)]
    pub fn load_node(&mut self, search: &NodeSearch) -> Result<()> {
        dispatch_criterion!(
            search.constraints.criterion, C,
            sum => Ok(()),
            scan => C::load_node(self.criteria.as_mut(), search.node.context, search.node.stats),
        )
    }

    #[simd]
    pub fn find_best_split<S: Simd>(
        &mut self,
        simd: S,
        search: &NodeSearch,
        histogram: &mut Histogram,
        input: ScanInput,
    ) -> Result<Option<BestScanSplit>> {
        let stats = search.node.stats;
        let constraints = &search.constraints;
        let job = search.node.context.job;
        let mut entries = self.sorter.sort_rows(&input.row_bins[..stats.row_count], input.max_bin);
        let missing_count = match input.missing_strategy {
            Some(_) => entries.partition_point(|entry| entry.key() == 0),
            None => 0,
        };
        self.buffer.totals.clone_from(&stats.totals);
        if input.missing_strategy == Some(MissingStrategy::Skip) {
            self.buffer.exclude_rows(stats, &entries[..missing_count]);
            entries = &mut entries[missing_count..];
        }
        let learns_direction = input.missing_strategy == Some(MissingStrategy::Learn);
        let mut best_split: Option<BestScanSplit> = None;
        for missing_left in [false, true].into_iter().take(1 + usize::from(learns_direction)) {
            if missing_left {
                entries.rotate_right(missing_count);
            } else if learns_direction {
                entries.rotate_left(missing_count);
            }
            let rows = SortedRows { simd, stats, constraints, entries, job };
            // Branching outside the dispatch inlines the sum scan once, not once per criterion.
            let split = if Self::is_required(constraints.criterion) {
                dispatch_criterion!(
                    constraints.criterion, C,
                    sum => unreachable!("a SumCriterion does not require a sorted scan"),
                    scan => C::run_scanner(self.criteria.as_mut(), rows)?,
                )
            } else {
                self.buffer.scan_sums(rows, histogram)
            };
            if let Some(PrefixSplit { gain, left_row_count }) = split
                && best_split.as_ref().is_none_or(|best| constraints.is_better(gain, best.gain))
            {
                let bin = entries[left_row_count - 1].key();
                best_split = Some(BestScanSplit { gain, bin, missing_left });
            }
        }
        Ok(best_split)
    }
}

/// The inputs of one scan. The candidate thresholds lie between entries with different keys.
struct SortedRows<'a, S: Simd> {
    simd: S,
    stats: &'a NodeStats,
    constraints: &'a SplitConstraints,
    entries: &'a [SortEntry],
    job: &'a Job,
}

impl<S: Simd> RowScanner for SortedRows<'_, S> {
    type Output = Result<Option<PrefixSplit>>;

    #[inline(always)]
    fn scan_rows(self, accumulator: &mut impl ScanAccumulator) -> Self::Output {
        let SortedRows { simd, stats, constraints, entries, job } = self;
        accumulator.reset(simd, stats, entries, job)?;
        let parent_error = accumulator.compute_total_error(simd, |_, _| ());
        let weights = &stats.weights[..];
        let total_weight: i64 = entries.iter().map(|entry| weights[entry.row_index()]).sum();
        let mut left_weight = 0;
        let mut best = PrefixSplit { gain: f64::NEG_INFINITY, left_row_count: 0 };
        for ([entry, next_entry], left_row_count) in entries.array_windows().zip(1..) {
            if left_row_count % ROWS_PER_CHECK == 0 {
                job.check_cancelled()?;
            }
            accumulator.move_left(simd, stats, entry.row_index());
            left_weight += weights[entry.row_index()];
            if entry.key() == next_entry.key() {
                continue;
            }
            let mut is_allowed = constraints
                .allows_weights(left_weight, total_weight - left_weight)
                && constraints.allows_row_counts(left_row_count, entries.len() - left_row_count);
            let check_values =
                |left, right| is_allowed &= constraints.allows_child_values(left, right);
            let gain = parent_error - accumulator.compute_total_error(simd, check_values);
            let is_best = is_allowed & constraints.is_better(gain, best.gain);
            best = select_unpredictable(is_best, PrefixSplit { gain, left_row_count }, best);
        }
        Ok((best.left_row_count > 0).then_some(best))
    }
}

/// Scratch space for passing sorted rows through the histogram, in chunks that fit its capacity.
#[derive(Default)]
struct ScanBuffer {
    row_indices: Vec<u32>,
    bins: Vec<u32>,
    /// For each of the node's channels, its sum over the previous chunks.
    carry: Vec<i64>,
    totals: Vec<i64>,
}

impl ScanBuffer {
    fn exclude_rows(&mut self, stats: &NodeStats, entries: &[SortEntry]) {
        stats.for_each_layer(|channels, terms| {
            for entry in entries {
                let row_index = entry.row_index();
                self.totals[channels.row_channel(row_index) as usize] -= terms[row_index];
            }
        });
    }

    /// Returns the best split of `rows` under a `SumCriterion`.
    #[inline(always)]
    fn scan_sums<S: Simd>(
        &mut self,
        rows: SortedRows<S>,
        histogram: &mut Histogram,
    ) -> Option<PrefixSplit> {
        let SortedRows { simd, stats, constraints, entries, .. } = rows;
        self.carry.clear();
        self.carry.resize(stats.channels.len(), 0);
        self.row_indices.resize(entries.len(), 0);
        self.bins.resize(entries.len(), 0);
        let mut start = 0;
        let mut best_split: Option<PrefixSplit> = None;
        while start < entries.len() {
            let chunk_len = self.load_chunk(&entries[start..], histogram.capacity());
            let bins = &self.bins[..chunk_len];
            let bin_count = bins[chunk_len - 1] as usize + 1;
            histogram.add_entries(stats, &self.row_indices[..chunk_len], bins, None);
            for (&channel, carry) in stats.channels.iter().zip(&self.carry) {
                *histogram.bin_mut(channel, 0) += carry;
            }
            histogram.compute_prefix_sums(simd, stats, &self.totals, &[], bin_count);
            for (&channel, carry) in stats.channels.iter().zip(&mut self.carry) {
                *carry = *histogram.bin_mut(channel, bin_count - 1);
            }
            let gain = histogram.compute_gains(simd, stats, &self.totals, constraints, bin_count);
            if constraints.is_better(gain, best_split.map_or(f64::NEG_INFINITY, |best| best.gain)) {
                let best_bin =
                    histogram.find_first_bin_with_gain(simd, constraints.min_tied_gain(gain));
                let left_row_count = start + bins.partition_point(|&bin| bin as usize <= best_bin);
                best_split = Some(PrefixSplit { gain, left_row_count });
            }
            start += chunk_len;
        }
        best_split
    }

    /// Assigns consecutive bins to the first `max_bin_count` distinct keys of `entries`, and returns
    /// the number of entries that have those keys.
    #[inline(always)]
    fn load_chunk(&mut self, entries: &[SortEntry], max_bin_count: usize) -> usize {
        let mut chunk_len = 0;
        let mut bin = 0;
        let mut key = entries[0].key();
        let outputs = self.row_indices.iter_mut().zip(&mut self.bins);
        for (entry, (row_index, row_bin)) in entries.iter().zip(outputs) {
            bin += u32::from(entry.key() != key);
            if bin as usize == max_bin_count {
                break;
            }
            key = entry.key();
            *row_index = entry.row_index() as u32;
            *row_bin = bin;
            chunk_len += 1;
        }
        chunk_len
    }
}
