//! Selects the candidate thresholds of a feature, as a mapping from ranks to bins.

use fearless_simd::prelude::*;

use super::binning::BinMapping;
use super::candidate::FeatureCandidate;
use super::node_search::NodeSearch;
use super::splitter::Splitter;
use crate::cart::node_view::NodeView;
use crate::cart::params::ThresholdMode;
use crate::cart::rank_view::RankRange;
use crate::data::RankedColumn;
use crate::rng::RngKey;

/// With this many features for each one that is drawn, [`TailBins::Narrowest`] raised the accuracy
/// on data with many noise features. With fewer, it only cost 5% in time.
const MIN_FEATURES_PER_DRAW: usize = 6;

/// The width of the bins at both ends of a rank range.
#[derive(Clone, Copy, PartialEq)]
enum TailBins {
    /// As wide as all other bins.
    Uniform,
    /// About one row.
    Narrow,
    /// About an eighth of a row, so that few of the outermost rows share a bin.
    Narrowest,
}

impl Splitter {
    /// Sets the candidate in `slot`, except for its bins. Returns `false` if its feature has no
    /// threshold in the node.
    #[inline(always)]
    pub(super) fn load_rank_range<S: Simd>(
        &mut self,
        simd: S,
        search: &mut NodeSearch,
        slot: usize,
    ) -> bool {
        let NodeView { context, row_table, .. } = search.node;
        let sampled_feature = self.candidates[slot].sampled_feature;
        let column = context.column(sampled_feature.feature);
        let skips_missing = context.skips_missing();
        let mut candidate = FeatureCandidate { sampled_feature, ..FeatureCandidate::default() };
        let is_binary = column.rank_count == 2 && !column.has_missing;
        if (is_binary || column.is_categorical)
            && !self.feature_buffers.rank_view(row_table, slot).has_distinct_ranks(simd)
        {
            search.constant_features.insert(sampled_feature);
            return false;
        }
        if column.is_categorical {
            candidate.penalty = self.order_and_penalize_categories(search, slot);
            let order = &self.category_order;
            if order.has_sums() {
                let ordinal_ranks =
                    order.ordered_categories().map(|(_, ordinal_rank)| ordinal_rank);
                self.feature_buffers.store_category_ranks(slot, ordinal_ranks);
            } else {
                self.feature_buffers.remap_ranks(row_table, slot, order.ordinal_ranks());
            }
        }
        candidate.rank_range = if is_binary && !column.is_categorical {
            RankRange { low: 0, high: 1, has_missing: false }
        } else {
            let zero_is_missing = column.has_missing && (skips_missing || !column.is_categorical);
            self.feature_buffers.rank_view(row_table, slot).compute_range(simd, zero_is_missing)
        };
        let RankRange { low, high, has_missing } = candidate.rank_range;
        if low > high || (low == high && (skips_missing || !has_missing)) {
            // Categories that tie in this node may differ in its descendants.
            if !column.is_categorical {
                search.constant_features.insert(sampled_feature);
            }
            return false;
        }
        search.has_varying_feature = true;
        if context.params.threshold_mode == ThresholdMode::Random && !column.is_categorical {
            column.prefetch_values([low, high]);
        }
        self.candidates[slot] = candidate;
        true
    }

    /// Sets the bins of the candidate in `slot`, whose rank range must be loaded.
    #[inline(always)]
    pub(super) fn choose_bin_mapping(&mut self, search: &NodeSearch, slot: usize) {
        let NodeView { context, stats, .. } = search.node;
        let candidate = &mut self.candidates[slot];
        let column = context.column(candidate.sampled_feature.feature);
        let RankRange { low, high, .. } = candidate.rank_range;
        if context.params.threshold_mode == ThresholdMode::Random && low < high {
            draw_random_threshold(column, search.key, candidate);
        } else if high - low == 1 {
            candidate.bin_mapping = BinMapping::Binary { threshold_rank: low };
        } else if search.is_binned {
            let feature_count = self.feature_sampler.feature_count();
            let tails = match context.max_features {
                drawn_count if column.is_categorical || drawn_count == feature_count => {
                    TailBins::Uniform
                }
                drawn_count if drawn_count * MIN_FEATURES_PER_DRAW > feature_count => {
                    TailBins::Narrow
                }
                _ => TailBins::Narrowest,
            };
            candidate.bin_mapping = create_bins(high - low, stats.row_count, tails);
        }
    }
}

/// The bins of `ThresholdMode::Binned` for a rank range of width `rank_span`.
///
/// The best split of a noise feature tends to separate a few rows at one end, which does little harm.
/// Its gains fluctuate as much between 1 and 2 rows from an end as between 100 and 200, so uniform
/// bins would move it towards the middle. Where a node may draw only noise features, narrow `tails`
/// select as many thresholds in each of those intervals.
fn create_bins(rank_span: u32, row_count: usize, tails: TailBins) -> BinMapping {
    let is_large = row_count > 512;
    let shift = rank_span.bit_width().saturating_sub(if is_large { 8 } else { 6 });
    if tails == TailBins::Uniform || shift == 0 {
        return BinMapping::Uniform { shift };
    }
    let extra_bits = if tails == TailBins::Narrowest { 3 } else { 0 };
    // The limit keeps the bin count near 256.
    let offset_bits = (row_count.bit_width() + extra_bits).min(20);
    let shift = rank_span.bit_width().saturating_sub(offset_bits);
    BinMapping::LogOdds { shift, precision: if is_large { 3 } else { 2 } }
}

/// Draws the single threshold of `ThresholdMode::Random`.
#[inline(always)]
fn draw_random_threshold(
    column: &RankedColumn,
    node_key: RngKey,
    candidate: &mut FeatureCandidate,
) {
    let RankRange { low, high, .. } = candidate.rank_range;
    let feature = candidate.sampled_feature;
    let threshold_rank = if column.is_categorical {
        low + (f64::from(high - low) * feature.draw_fraction(node_key)) as u32
    } else {
        let threshold = feature.draw_threshold(node_key, column.value(low), column.value(high));
        candidate.random_threshold = Some(threshold);
        column.find_rank_at_most(threshold, low, high)
    };
    candidate.bin_mapping = BinMapping::Binary { threshold_rank };
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The fraction of nodes in which a threshold separates the lowest of 200 random ranks.
    fn compute_separated_fraction(tails: TailBins) -> f64 {
        let mut rng = RngKey(0).to_rng();
        let is_separated = |_: &usize| {
            let mut ranks: [u32; 200] = std::array::from_fn(|_| rng.next_below(100_000) as u32);
            ranks.sort_unstable();
            let range = RankRange { low: ranks[0], high: ranks[199], has_missing: false };
            let bins = create_bins(range.high - range.low, ranks.len(), tails);
            bins.max_rank_in_bin(range, 0) < ranks[1]
        };
        (0..1000).filter(is_separated).count() as f64 / 1000.0
    }

    #[test]
    fn narrower_tail_bins_separate_the_outermost_row_more_often() {
        assert!(compute_separated_fraction(TailBins::Uniform) < 0.1);
        assert!((0.25..0.5).contains(&compute_separated_fraction(TailBins::Narrow)));
        assert!(compute_separated_fraction(TailBins::Narrowest) > 0.8);
    }
}
