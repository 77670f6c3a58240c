//! Maps the categories of a node to ordinal ranks.

use fearless_simd::prelude::*;

use super::category_sums::{CategorySums, MeanLayout};
use super::principal_component::PrincipalComponent;
use super::screening::CategoryCounts;
use crate::cart::criterion::compute_value_tolerance;
use crate::cart::node_stats::{ChannelLayout, NodeStats};
use crate::cart::rank_view::RankView;
use crate::rng::RngKey;

/// Means are mapped to ordinal ranks from 1 to this value.
const MAX_ORDINAL_RANK: f64 = (1 << 24) as f64;
/// This irregular offset keeps simple fractions away from the integer boundaries, where a rounding
/// error would change the rank.
const ORDINAL_OFFSET: f64 = 1.318;
/// Projected means are of order 1, so those within this distance differ only by rounding.
const MEAN_TOLERANCE: f64 = 1e-12;

/// The distance within which the means of [`MeanLayout`] differ only by rounding.
#[inline(always)]
pub(super) fn compute_mean_tolerance(stats: &NodeStats) -> f64 {
    match stats.layout {
        ChannelLayout::Classes => MEAN_TOLERANCE,
        _ => 2.0 * compute_value_tolerance(stats) * stats.scale,
    }
}

/// Maps a category's mean to its ordinal rank, given the range of the means in its node.
#[inline(always)]
pub(in crate::cart) fn to_ordinal_rank(mean: f64, min_mean: f64, max_mean: f64) -> u32 {
    let scale = (MAX_ORDINAL_RANK - 1.0) / (max_mean - min_mean);
    ((mean - min_mean) * scale + ORDINAL_OFFSET) as u32
}

/// [`to_ordinal_rank`] for a vector of means. The ranks are returned as floats.
#[inline(always)]
pub(super) fn to_ordinal_ranks<S: Simd>(means: S::f64s, min_mean: f64, max_mean: f64) -> S::f64s {
    let scale = (MAX_ORDINAL_RANK - 1.0) / (max_mean - min_mean);
    ((means - min_mean) * scale + ORDINAL_OFFSET).floor()
}

/// Statistics of the category order of one feature.
pub(in crate::cart) struct CategoryOrderStats {
    /// The number of categories in the node.
    pub category_count: usize,
    /// The fraction of the target variance that lies along the selected direction.
    pub explained_variance_ratio: f64,
}

#[derive(Default)]
pub(in crate::cart) struct CategoryOrder {
    /// The feature that was ordered last in the current node.
    pub feature: Option<u32>,
    /// The rank that represents the singleton categories of `feature`, if they were pooled.
    pub pooled_rank: Option<u32>,
    /// The ranks of the pooled categories.
    pub singletons: Vec<u32>,
    /// The ranks that occur in the node.
    present_ranks: Vec<u32>,
    /// Indexed by rank. All `false` between uses.
    is_present: Vec<bool>,
    /// The sort key of each of `present_ranks`.
    means: Vec<f64>,
    /// The ordinal rank of each category, indexed by rank.
    ordinal_ranks: Vec<u32>,
    sums: CategorySums,
    has_sums: bool,
    principal_component: PrincipalComponent,
}

impl CategoryOrder {
    /// Invalidates the order of the previous node.
    #[inline(always)]
    pub fn start_node(&mut self) {
        self.feature = None;
    }

    /// The `(rank, ordinal_rank)` pairs of the categories that were ordered last.
    pub fn ordered_categories(&self) -> impl ExactSizeIterator<Item = (u32, u32)> + Clone {
        self.present_ranks.iter().map(|&rank| (rank, self.ordinal_ranks[rank as usize]))
    }

    /// The ordinal ranks, indexed by rank.
    pub fn ordinal_ranks(&self) -> &[u32] {
        &self.ordinal_ranks
    }

    /// Whether the last ordering computed [`CategoryOrder::channel_sums`], so that the split search
    /// does not need to read the rows.
    pub fn has_sums(&self) -> bool {
        self.has_sums
    }

    /// For each of the node's channels, its sum over each of [`CategoryOrder::ordered_categories`].
    pub fn channel_sums(&self) -> impl Iterator<Item = &[i64]> {
        self.sums.by_category().chunks_exact(self.present_ranks.len())
    }

    /// Assigns each of `ranks`, which are below `rank_count`, an ordinal rank that increases with
    /// the category's mean target, or is drawn from `random_key`. Rank 0 maps to 0 if `keep_zero`.
    #[inline]
    pub fn order_categories(
        &mut self,
        stats: &NodeStats,
        ranks: RankView,
        rank_count: usize,
        keep_zero: bool,
        random_key: Option<RngKey>,
    ) -> CategoryOrderStats {
        if self.is_present.len() < rank_count {
            self.is_present.resize(rank_count, false);
            self.ordinal_ranks.resize(rank_count, 0);
        }
        let mean_layout = MeanLayout::from_stats(stats);
        let mut explained_variance_ratio = 1.0;
        let has_class_runs = stats.layout == ChannelLayout::Classes && stats.output_count == 1;
        self.has_sums = mean_layout.is_some()
            || (has_class_runs && rank_count * stats.channels.len() <= ranks.len);
        // With fewer categories than rows, it is faster to find the present ones from their sums.
        let has_present_ranks = !self.has_sums || rank_count > ranks.len;
        if has_present_ranks {
            self.collect_present_ranks(ranks);
        }
        if self.has_sums {
            self.sums.accumulate_rows(
                stats,
                ranks,
                rank_count,
                &mut self.present_ranks,
                has_present_ranks,
            );
        }
        self.means.clear();
        let mut tolerance = MEAN_TOLERANCE;
        match (random_key, mean_layout) {
            (Some(key), _) => {
                self.means.extend(
                    self.present_ranks
                        .iter()
                        .map(|&rank| key.child(rank.into()).to_rng().next_f64()),
                );
            }
            (None, Some(mean_layout)) => {
                self.means.extend(
                    mean_layout.compute_means(self.sums.by_category(), self.present_ranks.len()),
                );
                tolerance = compute_mean_tolerance(stats);
            }
            (None, None) => {
                explained_variance_ratio = self.principal_component.compute_category_means(
                    stats,
                    ranks,
                    &self.present_ranks,
                    rank_count,
                    self.has_sums.then(|| self.sums.by_category()),
                    &mut self.means,
                );
            }
        }
        self.assign_ordinal_ranks(tolerance);
        if keep_zero {
            self.ordinal_ranks[0] = 0;
        }
        CategoryOrderStats { category_count: self.present_ranks.len(), explained_variance_ratio }
    }

    /// Records which categories were replaced by `pooled_rank` before the last ordering, and gives
    /// them its ordinal rank.
    pub fn record_pooling(&mut self, pooled_rank: Option<u32>, counts: &CategoryCounts) {
        self.pooled_rank = pooled_rank;
        self.singletons.clear();
        if let Some(pooled_rank) = pooled_rank {
            self.singletons.extend(counts.iter_singletons().filter(|&rank| rank != pooled_rank));
            let ordinal_rank = self.ordinal_ranks[pooled_rank as usize];
            self.singletons
                .iter()
                .for_each(|&rank| self.ordinal_ranks[rank as usize] = ordinal_rank);
        }
    }

    /// Lists the distinct `ranks` in order of appearance.
    #[inline(always)]
    fn collect_present_ranks(&mut self, ranks: RankView) {
        self.present_ranks.resize(ranks.len, 0);
        let present_ranks = &mut self.present_ranks[..];
        let is_present = &mut self.is_present[..];
        let mut present_count = 0;
        for rank in ranks.iter() {
            present_ranks[present_count] = rank;
            present_count += usize::from(!std::mem::replace(&mut is_present[rank as usize], true));
        }
        present_ranks[..present_count].iter().for_each(|&rank| is_present[rank as usize] = false);
        self.present_ranks.truncate(present_count);
    }

    #[inline(always)]
    fn assign_ordinal_ranks(&mut self, tolerance: f64) {
        let mut min_mean = f64::INFINITY;
        let mut max_mean = f64::NEG_INFINITY;
        for &mean in &self.means {
            min_mean = if mean < min_mean { mean } else { min_mean };
            max_mean = if mean > max_mean { mean } else { max_mean };
        }
        if max_mean - min_mean < tolerance {
            for &rank in &self.present_ranks {
                self.ordinal_ranks[rank as usize] = rank + 1;
            }
            return;
        }
        for (&rank, &mean) in self.present_ranks.iter().zip(&self.means) {
            self.ordinal_ranks[rank as usize] = to_ordinal_rank(mean, min_mean, max_mean);
        }
    }
}
