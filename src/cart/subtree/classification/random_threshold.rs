//! Draws the one threshold per feature of extremely randomized trees.

use fearless_simd::prelude::*;

use crate::cart::feature_sampler::SampledFeature;
use crate::cart::row_mask::MAX_SUBTREE_ROWS;
use crate::data::RankedColumn;
use crate::rng::RngKey;
use crate::simd::{load, mask_first_lanes};

/// One feature's value in each row of a node. The padding is unspecified.
pub(super) type RowValues = [f64; MAX_SUBTREE_ROWS];

/// One feature in one node.
pub(super) struct NodeFeature<'a, S: Simd, const V: usize> {
    pub sampled_feature: SampledFeature,
    pub column: &'a RankedColumn,
    /// The padding repeats the first row.
    pub ranks: [S::u32s; V],
    pub values: &'a RowValues,
    pub row_count: usize,
    pub has_missing: bool,
}

pub(super) struct RandomThreshold<S: Simd> {
    /// `None` if all non-missing values are equal.
    pub value: Option<f64>,
    /// The highest left rank of each candidate split.
    pub ranks: S::u32s,
}

#[inline(always)]
pub(super) fn draw_random_threshold<S: Simd, const V: usize>(
    simd: S,
    feature: NodeFeature<S, V>,
    node_key: RngKey,
) -> RandomThreshold<S> {
    let NodeFeature { sampled_feature, column, ranks, values, row_count, has_missing } = feature;
    let mut min_ranks = S::u32s::splat(simd, u32::MAX);
    let mut max_ranks = ranks[0];
    for ranks in ranks {
        // The subtraction wraps rank 0, which excludes missing values from the minimum.
        min_ranks = min_ranks.min(ranks - u32::from(has_missing));
        max_ranks = max_ranks.max(ranks);
    }
    let min_rank = min_ranks.reduce_min() + u32::from(has_missing);
    let max_rank = max_ranks.reduce_max();
    let mut value = None;
    let mut max_left_ranks = S::u32s::splat(simd, min_rank);
    if min_rank < max_rank {
        let threshold = sampled_feature.draw_threshold(
            node_key,
            column.value(min_rank),
            column.value(max_rank),
        );
        for vector in 0..V {
            let offset = vector * S::u32s::LEN;
            let low_values: S::f64s = load(simd, values, offset);
            let high_values: S::f64s = load(simd, values, offset + S::f64s::LEN);
            let goes_left = low_values.simd_le(threshold).narrow(high_values.simd_le(threshold))
                & ranks[vector].simd_lt(max_rank)
                & mask_first_lanes(simd, row_count.saturating_sub(offset));
            max_left_ranks = goes_left.select(max_left_ranks.max(ranks[vector]), max_left_ranks);
        }
        value = Some(threshold);
    }
    let threshold_rank = max_left_ranks.reduce_max();
    // Lanes 1 and 2 hold the splits that separate missing values from all others.
    let boundary_ranks = if has_missing { [0, max_rank] } else { [threshold_rank; 2] };
    let ranks = S::u32s::from_fn(simd, |lane| {
        *boundary_ranks.get(lane.wrapping_sub(1)).unwrap_or(&threshold_rank)
    });
    RandomThreshold { value, ranks }
}
