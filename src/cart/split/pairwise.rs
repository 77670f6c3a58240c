//! The split search for small nodes. Each SIMD lane holds a threshold and compares every row with
//! it, which gives the left child's sums without binning, sorting or scattered additions.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::candidate::SlotSplit;
use super::constraints::SplitConstraints;
use super::feature_buffers::MAX_SLOTS;
use super::histogram::Histogram;
use crate::cart::node_stats::NodeStats;
use crate::cart::rank_view::RankView;
use crate::simd::{load, store};

/// The maximum row count of a node for this search.
pub(super) const MAX_PAIRWISE_ROWS: usize = 32;
/// A feature with missing values has one rank order for each direction of those values.
const MAX_RANK_ORDERS: usize = 2 * MAX_SLOTS;
/// The maximum number of histogram bins that one feature uses.
pub(super) const BINS_PER_FEATURE: usize = 2 * MAX_PAIRWISE_ROWS;
/// The number of threshold vectors that share a pass over the rows, and so its mispredicted loop
/// exit.
const VECTORS_PER_PASS: usize = 4;
const BIN_CAPACITY: usize = MAX_RANK_ORDERS * MAX_PAIRWISE_ROWS + VECTORS_PER_PASS * 8;

/// One order of the node's rows.
#[derive(Clone, Copy, Default)]
struct RankOrder {
    slot: u8,
    /// Whether all ranks are decremented, which wraps missing values around to `u32::MAX`.
    missing_right: bool,
    /// The order's thresholds are in the bins `start..end`.
    start: u16,
    end: u16,
}

#[repr(C, align(64))]
pub(super) struct PairwiseSearch {
    ranks: [[i64; MAX_PAIRWISE_ROWS]; MAX_RANK_ORDERS],
    /// For each bin, the highest rank that goes left. Padding is harmless: any value is a valid
    /// threshold.
    threshold_ranks: [i64; BIN_CAPACITY],
    /// The index of the rank order of each vector of thresholds.
    order_by_vector: [u8; BIN_CAPACITY],
    orders: [RankOrder; MAX_RANK_ORDERS],
    order_count: usize,
    used_bin_count: usize,
    has_penalties: bool,
}

impl Default for PairwiseSearch {
    fn default() -> Self {
        PairwiseSearch {
            ranks: [[0; MAX_PAIRWISE_ROWS]; MAX_RANK_ORDERS],
            threshold_ranks: [0; BIN_CAPACITY],
            order_by_vector: [0; BIN_CAPACITY],
            orders: [RankOrder::default(); MAX_RANK_ORDERS],
            order_count: 0,
            used_bin_count: 0,
            has_penalties: false,
        }
    }
}

impl PairwiseSearch {
    /// Adds the thresholds of the feature in `slot`, whose `ranks` are all below `rank_count`.
    #[inline(always)]
    pub fn push_feature<S: Simd>(
        &mut self,
        simd: S,
        slot: usize,
        ranks: RankView,
        rank_count: u32,
        missing_right: bool,
    ) {
        let lane_count = S::i64s::LEN;
        let order_index = self.order_count % MAX_RANK_ORDERS;
        let order_ranks = &mut self.ranks[order_index];
        let start = self.used_bin_count;
        // If the feature has no more ranks than the node has rows, each rank is a threshold.
        // Otherwise each row's rank is.
        let enumerates_ranks = rank_count as usize <= ranks.len;
        let mut offset = 0;
        while offset < ranks.len {
            let (low, high) = (ranks.load_vector(simd, offset) - u32::from(missing_right)).widen();
            for (wide_ranks, offset) in [(low, offset), (high, offset + lane_count)] {
                let wide_ranks = wide_ranks.bitcast::<S::i64s>();
                let consecutive_ranks = S::i64s::from_fn(simd, |lane| lane as i64) + offset as i64;
                store(wide_ranks, order_ranks, offset);
                let thresholds = if enumerates_ranks { consecutive_ranks } else { wide_ranks };
                store(thresholds, &mut self.threshold_ranks, start + offset);
                self.order_by_vector[(start + offset) / lane_count] = order_index as u8;
            }
            offset += 2 * lane_count;
        }
        let threshold_count = ranks.len.min((rank_count - u32::from(enumerates_ranks)) as usize);
        self.used_bin_count += threshold_count.next_multiple_of(lane_count);
        self.orders[order_index] = RankOrder {
            slot: slot as u8,
            missing_right,
            start: start as u16,
            end: self.used_bin_count as u16,
        };
        self.order_count += 1;
    }

    /// Subtracts `penalty` from the gains of the rank order that was pushed last.
    pub fn set_penalty(&mut self, histogram: &mut Histogram, penalty: f64) {
        let order = self.orders[self.order_count - 1];
        histogram.penalties[order.start.into()..order.end.into()].fill(penalty);
        self.has_penalties = true;
    }

    /// Evaluates and removes all rank orders. Returns their first best split, if it is better than
    /// `best_gain`.
    #[inline(always)]
    pub fn find_best_split<S: Simd>(
        &mut self,
        simd: S,
        stats: &NodeStats,
        constraints: &SplitConstraints,
        histogram: &mut Histogram,
        best_gain: f64,
    ) -> Option<SlotSplit> {
        let bin_count = std::mem::take(&mut self.used_bin_count);
        if std::mem::take(&mut self.order_count) == 0 {
            return None;
        }
        self.compute_left_sums(simd, stats, histogram, bin_count);
        let gain = histogram.compute_gains(simd, stats, &stats.totals, constraints, bin_count);
        if std::mem::take(&mut self.has_penalties) {
            histogram.penalties[..bin_count].fill(0.0);
        }
        if !constraints.is_better(gain, best_gain) {
            return None;
        }
        let min_gain = constraints.min_tied_gain(gain);
        let best_bin = histogram.find_first_bin_with_gain(simd, min_gain);
        let order = self.orders[usize::from(self.order_by_vector[best_bin / S::i64s::LEN])];
        let mut min_thresholds = S::i64s::splat(simd, i64::MAX);
        for offset in (order.start.into()..order.end.into()).step_by(S::i64s::LEN) {
            let is_tied = load::<S, S::f64s>(simd, &histogram.gains, offset).simd_ge(min_gain);
            let thresholds: S::i64s = load(simd, &self.threshold_ranks, offset);
            min_thresholds = is_tied.select(min_thresholds.min(thresholds), min_thresholds);
        }
        let threshold_rank = min_thresholds.reduce_min() as u32 + u32::from(order.missing_right);
        Some(SlotSplit {
            penalized_gain: gain,
            slot: order.slot.into(),
            threshold_rank,
            missing_left: !order.missing_right,
        })
    }

    /// Writes each channel's left sums for the first `bin_count` thresholds to `histogram`.
    #[simd]
    fn compute_left_sums<S: Simd>(
        &self,
        simd: S,
        stats: &NodeStats,
        histogram: &mut Histogram,
        bin_count: usize,
    ) {
        let lane_count = S::i64s::LEN;
        let mut first_bin = 0;
        while first_bin < bin_count {
            let mut thresholds = [S::i64s::splat(simd, 0); VECTORS_PER_PASS];
            let mut ranks = [&self.ranks[0]; VECTORS_PER_PASS];
            // Vectors past the last one repeat it, and so write the same sums to the same bins.
            let mut bin_offsets = [0; VECTORS_PER_PASS];
            for vector in 0..VECTORS_PER_PASS {
                bin_offsets[vector] = (first_bin + vector * lane_count).min(bin_count - lane_count);
                thresholds[vector] = load(simd, &self.threshold_ranks, bin_offsets[vector]);
                let order_index =
                    usize::from(self.order_by_vector[bin_offsets[vector] / lane_count]);
                ranks[vector] = &self.ranks[order_index % MAX_RANK_ORDERS];
            }
            stats.for_each_run(
                #[inline(always)]
                |channel, rows, terms| {
                    let zero = S::i64s::splat(simd, 0);
                    let mut sums = [zero; VECTORS_PER_PASS];
                    for (row, &term) in rows.clone().zip(&terms[rows]) {
                        for vector in 0..VECTORS_PER_PASS {
                            let goes_right =
                                thresholds[vector].simd_lt(ranks[vector][row % MAX_PAIRWISE_ROWS]);
                            sums[vector] += goes_right.select(zero, S::i64s::splat(simd, term));
                        }
                    }
                    let channel_bins = histogram.channel_mut(channel);
                    for vector in 0..VECTORS_PER_PASS {
                        store(sums[vector], channel_bins, bin_offsets[vector]);
                    }
                },
            );
            first_bin += VECTORS_PER_PASS * lane_count;
        }
    }
}
