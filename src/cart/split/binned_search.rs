//! Passes each loaded feature to the histogram batch or to the sorted scan, whichever is faster.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::binning::{BinMapping, BinnedRanks, count_smaller_bins, find_max_rank_up_to_bin};
use super::candidate::{FeatureCandidate, SlotSplit};
use super::feature_buffers::{MAX_SLOTS, RankStorage};
use super::histogram::{Histogram, MAX_FEATURES_PER_PASS};
use super::histogram_batch::PendingFeature;
use super::node_search::NodeSearch;
use super::sorted_scan::{ScanInput, SortedScan};
use super::splitter::{MAX_RERANKED_ROWS, Splitter};
use crate::cart::node_view::NodeView;
use crate::cart::rank_view::{RankRange, RankView};
use crate::error::Result;

impl Splitter {
    /// Evaluates the features in the first `slot_count` slots, in a node of any size.
    #[simd]
    pub(super) fn search_binned<S: Simd>(
        &mut self,
        simd: S,
        search: &mut NodeSearch,
        slot_count: usize,
    ) -> Result<()> {
        // Each step runs for all slots of a group, so that their cache misses overlap. Categorical
        // features share the buffers of their order.
        let group_size = if search.node.context.has_categorical { 1 } else { slot_count };
        let mut varying_slots = [0; MAX_SLOTS];
        for first_slot in (0..slot_count).step_by(group_size) {
            let mut varying_count = 0;
            for slot in first_slot..first_slot + group_size {
                varying_slots[varying_count] = slot;
                varying_count += usize::from(self.load_rank_range(simd, search, slot));
            }
            for &slot in &varying_slots[..varying_count] {
                self.choose_bin_mapping(search, slot);
            }
            for &slot in &varying_slots[..varying_count] {
                self.evaluate_feature(simd, search, slot)?;
            }
        }
        self.evaluate_batch(simd, search, false);
        Ok(())
    }

    /// Evaluates the feature in `slot`, immediately or as part of the histogram batch.
    #[inline(always)]
    fn evaluate_feature<S: Simd>(
        &mut self,
        simd: S,
        search: &mut NodeSearch,
        slot: usize,
    ) -> Result<()> {
        let NodeView { context, row_table, .. } = search.node;
        let FeatureCandidate { sampled_feature, rank_range, bin_mapping, penalty, .. } =
            self.candidates[slot];
        let excludes_missing = context.skips_missing() && rank_range.has_missing;
        let monotonic_sign = context.monotonic_sign(sampled_feature.feature);
        let needs_own_batch = monotonic_sign != 0 || excludes_missing;
        let mapped_bin_count = bin_mapping.bin_count(rank_range);
        let entry_count = self.feature_buffers.rank_view(row_table, slot).len;
        let is_reranked = entry_count <= MAX_RERANKED_ROWS
            && mapped_bin_count > 3.max(entry_count + entry_count * entry_count / 32);
        let bin_count = if is_reranked { entry_count } else { mapped_bin_count };
        let is_mirrored = rank_range.has_missing && !excludes_missing;
        let total_bin_count = bin_count << usize::from(is_mirrored);
        let uses_sorted_scan = SortedScan::is_required(search.constraints.criterion)
            || total_bin_count > self.batch.histogram.capacity().min(32 * entry_count);
        if needs_own_batch || uses_sorted_scan || !self.batch.has_capacity(total_bin_count) {
            self.evaluate_batch(simd, search, false);
        }
        search.constraints.monotonic_sign = monotonic_sign;
        if uses_sorted_scan {
            self.search_sorted(simd, search, slot)?;
        } else {
            self.candidates[slot].is_reranked = is_reranked;
            let first_bin = self.batch.push_feature(slot, bin_count, is_mirrored, penalty);
            self.add_to_histogram(simd, search, PendingFeature { slot, first_bin });
            if needs_own_batch {
                self.evaluate_batch(simd, search, excludes_missing);
            }
        }
        search.constraints.monotonic_sign = 0;
        Ok(())
    }

    /// Adds the rows of a feature to its bins, or defers that to a pass over several features.
    #[inline(always)]
    fn add_to_histogram<S: Simd>(&mut self, simd: S, search: &NodeSearch, feature: PendingFeature) {
        let NodeView { row_table, stats, .. } = search.node;
        let PendingFeature { slot, first_bin } = feature;
        let FeatureCandidate { rank_range, bin_mapping, is_reranked, .. } = self.candidates[slot];
        let ranks = self.feature_buffers.rank_view(row_table, slot);
        if is_reranked {
            let binned_ranks = BinnedRanks { ranks, rank_range, bin_mapping, first_bin: 0 };
            binned_ranks.write_bins(simd, &mut self.row_bins);
            let reranked_bins = &mut self.reranked_bins[slot * MAX_RERANKED_ROWS..];
            count_smaller_bins(simd, &self.row_bins, ranks.len, reranked_bins);
        }
        let histogram = &mut self.batch.histogram;
        match (self.feature_buffers.storage[slot], bin_mapping) {
            (RankStorage::Sparse(entry_count), _) => {
                create_histogram_input(ranks, &self.reranked_bins, &self.candidates, feature)
                    .write_bins(simd, &mut self.row_bins);
                let row_indices = self.feature_buffers.sparse_positions(slot, entry_count);
                let default_bin = self.row_bins[entry_count as usize];
                histogram.add_entries(stats, row_indices, &self.row_bins, Some(default_bin));
            }
            (RankStorage::PerCategory(_), _) => {
                create_histogram_input(ranks, &self.reranked_bins, &self.candidates, feature)
                    .write_bins(simd, &mut self.row_bins);
                let channel_sums = self.category_order.channel_sums();
                for (&channel, category_sums) in stats.channels.iter().zip(channel_sums) {
                    let bins = histogram.channel_mut(channel);
                    for (&bin, sum) in self.row_bins.iter().zip(category_sums) {
                        bins[bin as usize] += sum;
                    }
                }
            }
            (_, BinMapping::Binary { threshold_rank })
                if !rank_range.has_missing && Histogram::prefers_masked_sum(stats) =>
            {
                histogram.add_binary_feature(
                    simd,
                    stats,
                    ranks,
                    threshold_rank,
                    first_bin as usize,
                );
            }
            _ => self.pending_features.push(feature),
        }
    }

    /// Evaluates the feature in `slot` by sorting the node's rows.
    #[simd]
    fn search_sorted<S: Simd>(
        &mut self,
        simd: S,
        search: &mut NodeSearch,
        slot: usize,
    ) -> Result<()> {
        let NodeView { context, row_table, .. } = search.node;
        context.job.check_cancelled()?;
        let FeatureCandidate { sampled_feature, rank_range, bin_mapping, penalty, .. } =
            self.candidates[slot];
        let buffers = &mut self.feature_buffers;
        buffers.densify_if_sparse(row_table, slot);
        if let RankStorage::PerCategory(_) = buffers.storage[slot] {
            let feature = sampled_feature.feature;
            buffers.load_feature(simd, row_table, slot, feature, context.column(feature));
            buffers.remap_ranks(row_table, slot, self.category_order.ordinal_ranks());
        }
        let ranks = buffers.rank_view(row_table, slot);
        let binned_ranks = BinnedRanks { ranks, rank_range, bin_mapping, first_bin: 0 };
        binned_ranks.write_bins(simd, &mut self.row_bins);
        let input = ScanInput {
            row_bins: &self.row_bins,
            max_bin: bin_mapping.bin_count(rank_range) as u32 - 1,
            missing_strategy: rank_range.has_missing.then_some(context.features.missing_strategy),
        };
        let histogram = &mut self.batch.histogram;
        if let Some(best) = self.sorted_scan.find_best_split(simd, search, histogram, input)?
            && search.constraints.is_better(best.gain - penalty, search.best_split.penalized_gain)
        {
            let split = SlotSplit {
                slot,
                penalized_gain: best.gain - penalty,
                threshold_rank: bin_mapping.max_rank_in_bin(rank_range, best.bin),
                missing_left: best.missing_left,
            };
            self.update_best_split(search, split);
        }
        Ok(())
    }

    /// Adds the pending features to the histogram, and evaluates the batch. If `excludes_first_bin`,
    /// the rows in the batch's first bin are ignored.
    #[simd]
    fn evaluate_batch<S: Simd>(
        &mut self,
        simd: S,
        search: &mut NodeSearch,
        excludes_first_bin: bool,
    ) {
        if self.batch.is_empty() {
            return;
        }
        let NodeView { row_table, stats, .. } = search.node;
        let mut pending = self.pending_features.take_all();
        while !pending.is_empty() {
            let create_input = |feature: PendingFeature| {
                let ranks = self.feature_buffers.rank_view(row_table, feature.slot);
                create_histogram_input(ranks, &self.reranked_bins, &self.candidates, feature)
            };
            let group_size = choose_group_size(pending.len());
            let mut inputs = [create_input(pending[0]); MAX_FEATURES_PER_PASS];
            for index in 1..group_size {
                inputs[index] = create_input(pending[index]);
            }
            self.batch.histogram.add_rows(simd, stats, &inputs[..group_size]);
            pending = &pending[group_size..];
        }
        let Some(best) = self.batch.find_best_split(
            simd,
            stats,
            &search.constraints,
            excludes_first_bin,
            search.best_split.penalized_gain,
        ) else {
            return;
        };
        let slot = best.slot;
        let FeatureCandidate { rank_range, bin_mapping, is_reranked, .. } = self.candidates[slot];
        let threshold_rank = if is_reranked {
            let ranks = self.feature_buffers.rank_view(row_table, slot);
            let row_bins = &self.reranked_bins[slot * MAX_RERANKED_ROWS..];
            find_max_rank_up_to_bin(simd, ranks, row_bins, best.bin)
        } else {
            bin_mapping.max_rank_in_bin(rank_range, best.bin)
        };
        let missing_left = best.missing_left;
        let split = SlotSplit { slot, penalized_gain: best.gain, threshold_rank, missing_left };
        self.update_best_split(search, split);
    }
}

/// The number of features in the next pass. Passes have similar sizes, because a pass with one
/// feature is the slowest per feature.
#[inline(always)]
fn choose_group_size(pending_count: usize) -> usize {
    if pending_count <= MAX_FEATURES_PER_PASS {
        return pending_count;
    }
    MAX_FEATURES_PER_PASS - usize::from(!pending_count.is_multiple_of(MAX_FEATURES_PER_PASS))
}

/// The histogram input of `feature`: its `ranks`, or its part of `reranked_bins`.
#[inline(always)]
fn create_histogram_input<'a>(
    ranks: RankView<'a>,
    reranked_bins: &'a [u32],
    candidates: &[FeatureCandidate],
    feature: PendingFeature,
) -> BinnedRanks<'a> {
    let PendingFeature { slot, first_bin } = feature;
    let FeatureCandidate { rank_range, bin_mapping, is_reranked, .. } = candidates[slot];
    if !is_reranked {
        return BinnedRanks { ranks, rank_range, bin_mapping, first_bin };
    }
    BinnedRanks {
        ranks: RankView::from_unpacked(&reranked_bins[slot * MAX_RERANKED_ROWS..], ranks.len),
        rank_range: RankRange::default(),
        bin_mapping: BinMapping::EXACT,
        first_bin,
    }
}
