//! A batch of features that share one pass over the histogram.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::constraints::SplitConstraints;
use super::feature_buffers::MAX_SLOTS;
use super::histogram::Histogram;
use crate::cart::node_stats::NodeStats;

/// A feature of the batch whose rows are not yet added to its bins.
#[derive(Clone, Copy, Default)]
pub(super) struct PendingFeature {
    pub slot: usize,
    pub first_bin: u32,
}

#[derive(Default)]
pub(super) struct PendingFeatures {
    features: [PendingFeature; MAX_SLOTS],
    count: usize,
}

impl PendingFeatures {
    #[inline(always)]
    pub fn push(&mut self, feature: PendingFeature) {
        self.features[self.count] = feature;
        self.count += 1;
    }

    /// Returns the pending features, and clears the list.
    #[inline(always)]
    pub fn take_all(&mut self) -> &[PendingFeature] {
        &self.features[..std::mem::take(&mut self.count)]
    }
}

/// A feature's bins in the histogram.
#[derive(Clone, Copy, Default)]
pub(super) struct BinRange {
    pub slot: u32,
    /// The first of the `bin_count` bins that rows are added to.
    pub start: u32,
    pub bin_count: u32,
    /// Whether the `bin_count` bins before `start` are a copy with missing values on the right.
    pub is_mirrored: bool,
}

/// The best split of a batch.
pub(super) struct BestBinSplit {
    pub gain: f64,
    pub slot: usize,
    /// The highest of the feature's bins that goes left.
    pub bin: u32,
    pub missing_left: bool,
}

#[derive(Default)]
pub(super) struct HistogramBatch {
    pub histogram: Histogram,
    bin_ranges: [BinRange; MAX_SLOTS],
    feature_count: usize,
    /// The end of each run of bins that has its own prefix sums.
    run_ends: [u32; 2 * MAX_SLOTS],
    run_count: usize,
    used_bin_count: usize,
    has_penalties: bool,
    /// The channel totals without the rows whose missing values are excluded.
    non_missing_totals: Vec<i64>,
}

impl HistogramBatch {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.feature_count == 0
    }

    /// Whether at least `bin_count` bins are free.
    #[inline(always)]
    pub fn has_capacity(&self, bin_count: usize) -> bool {
        self.used_bin_count + bin_count <= self.histogram.capacity()
    }

    /// Allocates `bin_count` bins for a feature, twice if `is_mirrored`. Returns the first bin that
    /// rows are added to.
    #[inline(always)]
    pub fn push_feature(
        &mut self,
        slot: usize,
        bin_count: usize,
        is_mirrored: bool,
        penalty: f64,
    ) -> u32 {
        let start = self.used_bin_count;
        self.run_ends[self.run_count] = (start + bin_count) as u32;
        self.run_ends[self.run_count + 1] = (start + 2 * bin_count) as u32;
        self.run_count += 1 + usize::from(is_mirrored);
        self.used_bin_count += bin_count << usize::from(is_mirrored);
        let first_bin = (self.used_bin_count - bin_count) as u32;
        self.bin_ranges[self.feature_count] = BinRange {
            slot: slot as u32,
            start: first_bin,
            bin_count: bin_count as u32,
            is_mirrored,
        };
        self.feature_count += 1;
        if penalty > 0.0 {
            self.histogram.penalties[start..self.used_bin_count].fill(penalty);
            self.has_penalties = true;
        }
        first_bin
    }

    /// Evaluates and clears the batch. Returns its first best split, if that is better than
    /// `best_gain`. If `excludes_first_bin`, the rows in bin 0 are ignored.
    #[simd]
    pub fn find_best_split<S: Simd>(
        &mut self,
        simd: S,
        stats: &NodeStats,
        constraints: &SplitConstraints,
        excludes_first_bin: bool,
        best_gain: f64,
    ) -> Option<BestBinSplit> {
        let histogram = &mut self.histogram;
        let bin_ranges = &self.bin_ranges[..self.feature_count];
        let bin_count = self.used_bin_count;
        histogram.unfold_counts(simd, stats, bin_count);
        if self.run_count > self.feature_count {
            for range in bin_ranges.iter().filter(|range| range.is_mirrored) {
                histogram.mirror_missing_bin(
                    simd,
                    stats,
                    (range.start - range.bin_count) as usize,
                    range.bin_count as usize,
                );
            }
        }
        let mut totals = &stats.totals;
        if excludes_first_bin {
            self.non_missing_totals.resize(totals.len(), 0);
            for &channel in &stats.channels {
                let missing_sum = std::mem::take(histogram.bin_mut(channel, 0));
                self.non_missing_totals[channel as usize] = totals[channel as usize] - missing_sum;
            }
            totals = &self.non_missing_totals;
        }
        histogram.compute_prefix_sums(
            simd,
            stats,
            totals,
            &self.run_ends[..self.run_count],
            bin_count,
        );
        let gain = histogram.compute_gains(simd, stats, totals, constraints, bin_count);
        if std::mem::take(&mut self.has_penalties) {
            histogram.penalties[..bin_count].fill(0.0);
        }
        self.feature_count = 0;
        self.run_count = 0;
        self.used_bin_count = 0;
        if !constraints.is_better(gain, best_gain) {
            return None;
        }
        let best_bin =
            histogram.find_first_bin_with_gain(simd, constraints.min_tied_gain(gain)) as u32;
        let range_index =
            bin_ranges.iter().filter(|range| range.start + range.bin_count <= best_bin).count();
        let range = bin_ranges[range_index];
        let missing_left = best_bin >= range.start;
        let bin =
            if missing_left { best_bin } else { best_bin + range.bin_count + 1 } - range.start;
        Some(BestBinSplit { gain, slot: range.slot as usize, bin, missing_left })
    }
}
