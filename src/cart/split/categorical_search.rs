//! Prepares a categorical feature for the threshold search: its category order and its penalty.

use super::categorical::CategoryOrderStats;
use super::node_search::NodeSearch;
use super::splitter::Splitter;
use crate::cart::criterion::{compute_gain_unit, update_node_value};
use crate::cart::feature_sampler::SampledFeature;
use crate::cart::node_view::NodeView;
use crate::cart::params::ThresholdMode;
use crate::rng::RngKey;

/// The singleton categories of a feature, which are treated as one category.
#[derive(Clone, Copy)]
pub(in crate::cart) struct PooledCategories<'a> {
    pub ordinal_rank: u32,
    /// The ranks of the singletons that [`Splitter::ordered_categories`] omits.
    pub omitted_ranks: &'a [u32],
}

/// The degrees of freedom for which a categorical split is penalized.
///
/// Pure noise with `L` categories among `n` rows explains `(L - 1) / (n - 1)` of the variance.
/// A numeric feature is not penalized for its one degree of freedom, so one is exempt here too.
pub(in crate::cart) fn count_penalized_categories(category_count: usize) -> f64 {
    category_count.saturating_sub(2) as f64
}

impl Splitter {
    /// The rank and the ordinal rank of each category of the feature that was ordered last.
    pub fn ordered_categories(&self) -> impl Iterator<Item = (u32, u32)> + Clone {
        self.category_order.ordered_categories()
    }

    /// The pooled categories of the feature that was ordered last, if it has any.
    pub fn get_pooled_categories(&self) -> Option<PooledCategories<'_>> {
        let order = &self.category_order;
        let ordinal_rank = order.ordinal_ranks()[order.pooled_rank? as usize];
        Some(PooledCategories { ordinal_rank, omitted_ranks: &order.singletons })
    }

    /// Assigns an ordinal rank to each category of the feature in `slot`.
    #[inline]
    pub(super) fn order_categories(
        &mut self,
        node: NodeView,
        node_key: RngKey,
        slot: usize,
        sampled_feature: SampledFeature,
    ) -> CategoryOrderStats {
        let NodeView { context, row_table, stats } = node;
        let feature = sampled_feature.feature;
        let column = context.column(feature);
        let is_random = context.params.threshold_mode == ThresholdMode::Random;
        let random_key = is_random.then(|| sampled_feature.rng_key(node_key).child(0));
        let preserves_zero = column.has_missing && context.skips_missing();
        self.feature_buffers.densify_if_sparse(row_table, slot);
        self.category_order.feature = Some(feature);
        let pooled_rank =
            if self.is_screened(feature) { self.pool_singletons(node, slot, column) } else { None };
        let order_stats = self.category_order.order_categories(
            stats,
            self.feature_buffers.rank_view(row_table, slot),
            column.rank_count as usize,
            preserves_zero,
            random_key,
        );
        self.category_order.record_pooling(pooled_rank, &self.category_counts);
        order_stats
    }

    /// Orders the categories of the feature in `slot`, and returns its penalty.
    #[inline(always)]
    pub(super) fn order_and_penalize_categories(
        &mut self,
        search: &mut NodeSearch,
        slot: usize,
    ) -> f64 {
        let sampled_feature = self.candidates[slot].sampled_feature;
        let order_stats = self.order_categories(search.node, search.key, slot, sampled_feature);
        self.compute_category_penalty(search, order_stats)
    }

    /// The gain at which a categorical split is only as good as no split.
    #[inline]
    pub(super) fn compute_category_penalty(
        &mut self,
        search: &mut NodeSearch,
        order_stats: CategoryOrderStats,
    ) -> f64 {
        let NodeView { context, stats, .. } = search.node;
        let CategoryOrderStats { category_count, explained_variance_ratio } = order_stats;
        if category_count <= 2 || context.params.threshold_mode == ThresholdMode::Random {
            return 0.0;
        }
        let impurity = *search.impurity.get_or_insert_with(|| {
            if stats.has_outliers {
                return stats.compute_winsorized_error();
            }
            update_node_value(&mut self.node_value, context, stats, true);
            let record = self.node_value.record;
            let gain_unit = compute_gain_unit(context.params.criterion, stats);
            let impurity = record.impurity * record.weight / gain_unit;
            // Squares underflow in a node whose targets are below 1e-154 of the largest target.
            if impurity.is_finite() { impurity } else { 0.0 }
        });
        let observation_count = if context.has_frequency_weights {
            stats.total_weight as f64
        } else {
            stats.row_count as f64
        };
        impurity * explained_variance_ratio * count_penalized_categories(category_count)
            / (observation_count - 1.0)
    }
}
