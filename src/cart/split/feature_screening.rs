//! Applies [`super::categorical::screening`] to the features of a search.

use std::ops::Range;

use fearless_simd::Simd;
use fearless_simd_macros::simd;

use super::categorical::screening::{ScreeningResult, is_high_cardinality};
use super::splitter::Splitter;
use crate::cart::context::TreeContext;
use crate::cart::node_stats::NodeStats;
use crate::cart::node_view::NodeView;
use crate::cart::row_table::RowTable;
use crate::data::RankedColumn;
use crate::error::Result;

impl Splitter {
    /// Selects the features that each node of a tree must screen. A high-cardinality feature is
    /// exempt if it is significant over all of the tree's rows and its categories repeat. Small
    /// nodes lack the rows to prove that again.
    #[simd]
    pub fn screen_root<S: Simd>(
        &mut self,
        simd: S,
        context: &TreeContext,
        row_table: &RowTable,
        stats: &mut NodeStats,
        root: &Range<usize>,
    ) -> Result<()> {
        let mut features =
            Vec::from_iter(self.feature_sampler.features().map(|sampled| sampled.feature));
        features.retain(|&feature| is_high_cardinality(context, context.column(feature)));
        features.sort_unstable();
        self.screened_features.clear();
        if features.is_empty() {
            return Ok(());
        }
        stats.load_node(simd, context, row_table, root);
        let node = NodeView { context, row_table, stats };
        self.feature_buffers.start_node(row_table, root, true);
        for feature in features {
            context.job.check_cancelled()?;
            let column = context.column(feature);
            let is_informative = !stats.is_pure
                && self.feature_buffers.load_feature(simd, row_table, 0, feature, column)
                && self.screen_slot(node, 0, column) == ScreeningResult::Significant
                && self.category_counts.has_enough_repeats();
            if !is_informative {
                self.screened_features.push(feature);
            }
        }
        Ok(())
    }

    #[inline(always)]
    pub(super) fn is_screened(&self, feature: u32) -> bool {
        self.screened_features.binary_search(&feature).is_ok()
    }

    /// Returns whether the screened feature in `slot` is excluded from the search of `node`.
    #[inline(never)]
    pub(super) fn reject_feature(&mut self, node: NodeView, slot: usize) -> bool {
        let column = node.context.column(self.candidates[slot].sampled_feature.feature);
        self.screen_slot(node, slot, column) == ScreeningResult::NotSignificant
    }

    fn screen_slot(
        &mut self,
        node: NodeView,
        slot: usize,
        column: &RankedColumn,
    ) -> ScreeningResult {
        let NodeView { context, row_table, stats } = node;
        self.feature_buffers.materialize_ranks(row_table, slot);
        let ranks = self.feature_buffers.rank_view(row_table, slot);
        self.category_counts.count_categories(context, stats, column, ranks);
        self.category_counts.test_significance(
            context.criterion_properties.target_encoding,
            stats,
            ranks,
        )
    }

    /// Replaces the ranks of singleton categories in `slot` by one rank, and returns it.
    #[inline(never)]
    pub(super) fn pool_singletons(
        &mut self,
        node: NodeView,
        slot: usize,
        column: &RankedColumn,
    ) -> Option<u32> {
        let NodeView { context, row_table, stats } = node;
        let counts = &mut self.category_counts;
        counts.count_categories(
            context,
            stats,
            column,
            self.feature_buffers.rank_view(row_table, slot),
        );
        let pooled_rank = counts.find_pooled_rank()?;
        for rank in self.feature_buffers.materialize_ranks(row_table, slot) {
            *rank = if counts.is_singleton(*rank) { pooled_rank } else { *rank };
        }
        Some(pooled_rank)
    }
}
