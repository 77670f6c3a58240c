//! Passes the loaded features of a small node to [`super::pairwise`].

use fearless_simd::prelude::*;

use super::categorical::CategoryOrderStats;
use super::node_search::NodeSearch;
use super::pairwise::MAX_PAIRWISE_ROWS;
use super::splitter::Splitter;
use crate::cart::node_view::NodeView;
use crate::cart::rank_view::RankView;
use crate::simd::store;

impl Splitter {
    /// Evaluates the features in the first `slot_count` slots.
    #[inline(always)]
    pub(super) fn search_pairwise<S: Simd>(
        &mut self,
        simd: S,
        search: &mut NodeSearch,
        slot_count: usize,
    ) {
        let NodeView { context, row_table, stats } = search.node;
        let uses_small_node_order =
            context.has_categorical && self.small_node_order.load_node(stats);
        let mut ordinal_ranks = [0; MAX_PAIRWISE_ROWS];
        for slot in 0..slot_count {
            let sampled_feature = self.candidates[slot].sampled_feature;
            let column = context.column(sampled_feature.feature);
            self.feature_buffers.densify_if_sparse(row_table, slot);
            let mut ranks = self.feature_buffers.rank_view(row_table, slot);
            if !ranks.has_distinct_ranks(simd) {
                search.constant_features.insert(sampled_feature);
                continue;
            }
            search.has_varying_feature = true;
            let mut penalty = 0.0;
            let mut rank_count = column.rank_count;
            let mut has_missing = false;
            if column.is_categorical
                && uses_small_node_order
                && !self.is_screened(sampled_feature.feature)
            {
                for offset in (0..ranks.len).step_by(S::u32s::LEN) {
                    store(ranks.load_vector(simd, offset), &mut ordinal_ranks, offset);
                }
                let category_count =
                    self.small_node_order.order_rows(simd, &mut ordinal_ranks, rank_count as usize);
                let order_stats =
                    CategoryOrderStats { category_count, explained_variance_ratio: 1.0 };
                penalty = self.compute_category_penalty(search, order_stats);
                rank_count = u32::MAX;
                ranks = RankView::from_unpacked(&ordinal_ranks, stats.row_count);
            } else if column.is_categorical {
                penalty = self.order_and_penalize_categories(search, slot);
                rank_count = u32::MAX;
                let ordinal_ranks = self.category_order.ordinal_ranks();
                self.feature_buffers.remap_ranks(row_table, slot, ordinal_ranks);
                ranks = self.feature_buffers.rank_view(row_table, slot);
            } else if column.has_missing {
                has_missing = ranks.has_zero(simd);
            }
            if has_missing {
                self.pairwise_search.push_feature(simd, slot, ranks, rank_count, true);
            }
            self.pairwise_search.push_feature(simd, slot, ranks, rank_count, false);
            if penalty > 0.0 {
                self.pairwise_search.set_penalty(&mut self.batch.histogram, penalty);
            }
            let candidate = &mut self.candidates[slot];
            candidate.penalty = penalty;
            candidate.rank_range.has_missing = has_missing;
            candidate.random_threshold = None;
        }
        if let Some(split) = self.pairwise_search.find_best_split(
            simd,
            stats,
            &search.constraints,
            &mut self.batch.histogram,
            search.best_split.penalized_gain,
        ) {
            self.update_best_split(search, split);
        }
    }
}
