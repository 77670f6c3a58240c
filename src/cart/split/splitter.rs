//! Loads the drawn features of a node in batches, and passes each batch to a search algorithm.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::active_features::ActiveFeatures;
use super::candidate::{FeatureCandidate, SlotSplit, SplitCandidate};
use super::categorical::screening::CategoryCounts;
use super::categorical::{CategoryOrder, SmallNodeOrder};
use super::feature_buffers::{FeatureBuffers, MAX_SLOTS};
use super::histogram_batch::{HistogramBatch, PendingFeatures};
use super::node_sample::NodeSample;
use super::node_search::NodeSearch;
use super::pairwise::{BINS_PER_FEATURE, MAX_PAIRWISE_ROWS, PairwiseSearch};
use super::sorted_scan::SortedScan;
use crate::cart::context::{NodeState, TreeContext};
use crate::cart::feature_sampler::{FeatureDraw, FeatureSampler, SampledFeature};
use crate::cart::node_value::NodeValue;
use crate::cart::node_view::NodeView;
use crate::cart::params::ThresholdMode;
use crate::cart::rank_view::RankView;
use crate::cart::row_table::RowTable;
use crate::error::Result;
use crate::simd::{AlignedVec, SIMD_PADDING};

/// Nodes of up to this many rows evaluate every threshold, even under `ThresholdMode::Binned`.
const MAX_EXACT_ROWS: usize = 32;
/// Up to this many rows, counting the smaller bins for each row is faster than sorting.
pub(super) const MAX_RERANKED_ROWS: usize = 192;

/// One thread's scratch space for split searches. A *slot* holds one feature of the current batch.
#[derive(Default)]
pub(in crate::cart) struct Splitter {
    pub feature_sampler: FeatureSampler,
    pub(super) feature_buffers: FeatureBuffers,
    pub(super) candidates: [FeatureCandidate; MAX_SLOTS],
    /// The slot that still holds the ranks of the best split's feature.
    pub(super) best_slot: Option<usize>,
    /// The bin of each row for the current feature, where an algorithm needs all of them at once.
    pub(super) row_bins: AlignedVec<u32>,
    /// For each slot, the bins of a reranked feature.
    pub(super) reranked_bins: AlignedVec<u32>,
    pub(super) pending_features: PendingFeatures,
    pub(super) pairwise_search: Box<PairwiseSearch>,
    pub(super) batch: HistogramBatch,
    pub(super) sorted_scan: SortedScan,
    pub(super) category_order: CategoryOrder,
    pub(super) small_node_order: Box<SmallNodeOrder>,
    pub(super) category_counts: CategoryCounts,
    /// The high-cardinality features that were not significant at the root, in ascending order.
    pub(super) screened_features: Vec<u32>,
    pub(super) active_features: ActiveFeatures,
    /// It is taken out while the sample is searched.
    pub(super) node_sample: Option<Box<NodeSample>>,
    pub(super) node_value: NodeValue,
}

impl Splitter {
    /// Allocates the buffers for a tree with `row_count` rows.
    pub fn reserve(&mut self, context: &TreeContext, row_count: usize) -> Result<()> {
        self.feature_buffers.reserve(row_count, context.features.is_sparse())?;
        self.active_features.reset();
        self.row_bins.try_reserve_scratch(row_count + 2 * SIMD_PADDING)?;
        self.reranked_bins.try_resize(MAX_SLOTS * MAX_RERANKED_ROWS, 0)?;
        self.batch.histogram.reserve(context.channel_count())
    }

    /// Returns a splitter with the per-tree state of this one, for another thread.
    pub fn create_fork(&self) -> Splitter {
        Splitter {
            feature_sampler: self.feature_sampler.clone(),
            screened_features: self.screened_features.clone(),
            ..Splitter::default()
        }
    }

    /// Draws features for a node, and returns their best split. It adds the features that it finds
    /// to be constant to `state`. If `selected_feature` is given, the others are searched only if
    /// it has no split.
    #[inline(always)]
    pub fn find_best_split<S: Simd>(
        &mut self,
        simd: S,
        node: NodeView,
        state: &mut NodeState,
        selected_feature: Option<SampledFeature>,
    ) -> Result<Option<SplitCandidate>> {
        let is_binned = node.context.params.threshold_mode == ThresholdMode::Binned
            && node.stats.row_count > MAX_EXACT_ROWS;
        if let Some(sampled_feature) = selected_feature
            && let Some(split) = self.search_one_feature(simd, node, state, sampled_feature)?
        {
            return Ok(Some(split));
        }
        match self.search_features(simd, node, state, is_binned)? {
            // If most rows share one bin, all allowed thresholds may lie inside it.
            None if is_binned => self.search_features(simd, node, state, false),
            best_split => Ok(best_split),
        }
    }

    #[simd]
    pub(super) fn search_features<S: Simd>(
        &mut self,
        simd: S,
        node: NodeView,
        state: &mut NodeState,
        is_binned: bool,
    ) -> Result<Option<SplitCandidate>> {
        let NodeView { context, row_table, stats } = node;
        let mut search = NodeSearch::new(node, state, is_binned);
        self.sorted_scan.load_node(&search)?;
        self.category_order.start_node();
        let is_sparse = context.features.is_sparse();
        let modifies_ranks = context.has_categorical || is_sparse;
        let mut slot_count =
            self.feature_buffers.start_node(row_table, &state.rows, modifies_ranks);
        let is_pairwise = stats.row_count <= MAX_PAIRWISE_ROWS
            && stats.has_contiguous_channels()
            && context.params.threshold_mode != ThresholdMode::Random
            && !context.skips_missing()
            && !context.has_monotonic_constraints()
            && !SortedScan::is_required(search.constraints.criterion);
        if is_pairwise && self.batch.histogram.capacity() < MAX_SLOTS * BINS_PER_FEATURE {
            slot_count = self.batch.histogram.capacity() / BINS_PER_FEATURE;
        }
        let slot_count = FeatureSampler::limit_batch_size(stats.row_count, slot_count);
        let mut feature_batch = [SampledFeature::NONE; MAX_SLOTS];
        let mut draw = self.feature_sampler.start_node(search.key, context.max_features);
        if is_sparse {
            self.active_features.start_node(context, row_table, &state.rows);
        }
        loop {
            context.job.check_cancelled()?;
            self.best_slot = None;
            let feature_batch = &mut feature_batch[..slot_count];
            match self.load_feature_batch(simd, &search, &mut draw, feature_batch, is_sparse) {
                0 => {}
                loaded_count if is_pairwise => {
                    self.search_pairwise(simd, &mut search, loaded_count)
                }
                loaded_count => self.search_binned(simd, &mut search, loaded_count)?,
            }
            if !self.feature_sampler.continue_drawing(&mut draw, search.progress()) {
                break;
            }
        }
        state.constant_features = search.constant_features;
        Ok(search.has_split().then_some(search.best_split))
    }

    /// Returns the best split of `sampled_feature` between bins, unless it is merely a fallback.
    #[simd]
    fn search_one_feature<S: Simd>(
        &mut self,
        simd: S,
        node: NodeView,
        state: &NodeState,
        sampled_feature: SampledFeature,
    ) -> Result<Option<SplitCandidate>> {
        let NodeView { context, row_table, .. } = node;
        let mut search = NodeSearch::new(node, state, true);
        self.sorted_scan.load_node(&search)?;
        self.category_order.start_node();
        self.feature_buffers.start_node(row_table, &state.rows, true);
        self.candidates[0].sampled_feature = sampled_feature;
        let feature = sampled_feature.feature;
        if self.feature_buffers.load_feature(simd, row_table, 0, feature, context.column(feature)) {
            self.search_binned(simd, &mut search, 1)?;
        }
        let progress = search.progress();
        Ok((progress.has_split && progress.has_usable_feature).then_some(search.best_split))
    }

    /// Loads drawn features into up to `feature_batch.len()` slots, and returns their count.
    #[inline(always)]
    fn load_feature_batch<S: Simd>(
        &mut self,
        simd: S,
        search: &NodeSearch,
        draw: &mut FeatureDraw,
        feature_batch: &mut [SampledFeature],
        is_sparse: bool,
    ) -> usize {
        let NodeView { context, row_table, .. } = search.node;
        let slot_count = feature_batch.len();
        let mut slot = 0;
        while slot < slot_count && self.feature_sampler.is_below_limit(draw) {
            let sampler = &mut self.feature_sampler;
            if is_sparse {
                self.active_features.prefetch_features(context.features, sampler, draw);
            }
            let free_slots = &mut feature_batch[..slot_count - slot];
            let drawn_count = sampler.draw_features(draw, search.constant_features, free_slots);
            let drawn_features = &feature_batch[..drawn_count];
            // A screened feature may be rejected, which would leave a gap between the slots.
            if self.screened_features.is_empty()
                && self.feature_buffers.try_load_packed_features(
                    simd,
                    search.node,
                    slot,
                    drawn_features,
                )
            {
                for (candidate, &feature) in self.candidates[slot..].iter_mut().zip(drawn_features)
                {
                    candidate.sampled_feature = feature;
                }
                slot += drawn_count;
                continue;
            }
            for &sampled_feature in drawn_features {
                let feature = sampled_feature.feature;
                if !self.active_features.may_contain(feature) {
                    continue;
                }
                let column = context.column(feature);
                self.candidates[slot].sampled_feature = sampled_feature;
                let is_loaded =
                    self.feature_buffers.load_feature(simd, row_table, slot, feature, column);
                if is_loaded
                    && column.is_categorical
                    && self.is_screened(feature)
                    && self.reject_feature(search.node, slot)
                {
                    self.feature_sampler.discount_feature(draw);
                } else {
                    slot += usize::from(is_loaded);
                }
            }
        }
        slot
    }

    /// Records `split` as the best split so far.
    #[inline(always)]
    pub(super) fn update_best_split(&mut self, search: &mut NodeSearch, split: SlotSplit) {
        let candidate = &self.candidates[split.slot];
        search.best_split = SplitCandidate {
            sampled_feature: candidate.sampled_feature,
            threshold_rank: split.threshold_rank,
            missing_left: candidate.rank_range.has_missing.then_some(split.missing_left),
            random_threshold: candidate.random_threshold,
            penalized_gain: split.penalized_gain,
            penalty: candidate.penalty,
        };
        self.best_slot = Some(split.slot);
    }

    /// Returns a slot that holds each row's rank for the feature of `split`. If `was_searched_last`,
    /// no other node was searched since this one, so the ranks may still be loaded.
    #[inline(always)]
    pub fn load_split_ranks<S: Simd>(
        &mut self,
        simd: S,
        node: NodeView,
        state: &NodeState,
        split: &SplitCandidate,
        was_searched_last: bool,
    ) -> usize {
        let row_table = node.row_table;
        let feature = split.sampled_feature.feature;
        let column = node.context.column(feature);
        let slot = match self.best_slot {
            Some(slot) if was_searched_last && !column.is_categorical => slot,
            _ => {
                self.feature_buffers.start_node(row_table, &state.rows, true);
                self.feature_buffers.load_feature(simd, row_table, 0, feature, column);
                0
            }
        };
        if column.is_categorical {
            if !was_searched_last {
                self.category_order.start_node();
            }
            if self.category_order.feature != Some(feature) {
                self.order_categories(node, state.path.key, slot, split.sampled_feature);
            }
            self.feature_buffers.remap_ranks(row_table, slot, self.category_order.ordinal_ranks());
        } else {
            self.feature_buffers.densify_if_sparse(row_table, slot);
        }
        slot
    }

    /// The ranks in `slot`, followed by padding.
    #[inline(always)]
    pub fn ranks<'a>(&'a self, row_table: &'a RowTable, slot: usize) -> RankView<'a> {
        self.feature_buffers.rank_view(row_table, slot)
    }

    /// A mutable copy of the ranks in `slot`, which [`Splitter::ranks`] returns from now on.
    pub fn ranks_mut(&mut self, row_table: &RowTable, slot: usize) -> &mut [u32] {
        self.feature_buffers.materialize_ranks(row_table, slot)
    }
}
