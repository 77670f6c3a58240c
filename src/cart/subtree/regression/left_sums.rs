//! For each row and feature of a subtree, the sum over the rows whose rank is at most that row's.
//!
//! Each SIMD lane holds one feature.

use fearless_simd::prelude::*;

use super::output_sums::{LaneTable, MAX_LANES, OutputSums, ROW_COUNT_SHIFT, UnpackedSums};
use crate::cart::rank_view::RankView;
use crate::cart::row_mask::{MAX_SUBTREE_ROWS, RowMask};
use crate::simd::{load, store};

/// The gain of a split with a non-empty child below `min_samples_leaf`. It exceeds negative
/// infinity, which marks a constant feature.
const DISALLOWED_GAIN: f64 = f64::MIN;

/// The result of partitioning a node's rows in one lane.
pub(super) struct LanePartition {
    pub left_rows: RowMask,
    pub min_right_rank: u32,
    pub has_missing: bool,
}

#[repr(C, align(64))]
pub(super) struct LeftSums {
    ranks: LaneTable<i64>,
    gains: LaneTable<f64>,
    /// The transpose of `ranks`.
    ranks_by_lane: [[u32; MAX_SUBTREE_ROWS]; MAX_LANES],
    /// The best gain in each lane of the node that was scored last.
    pub best_gains: [f64; MAX_LANES],
    pub outputs: Vec<OutputSums>,
    pub lane_count: usize,
    pub min_samples_leaf: usize,
}

impl Default for LeftSums {
    fn default() -> Self {
        LeftSums {
            ranks: [[0; _]; _],
            gains: [[0.0; _]; _],
            ranks_by_lane: [[0; _]; _],
            best_gains: [0.0; _],
            outputs: Vec::new(),
            lane_count: 0,
            min_samples_leaf: 1,
        }
    }
}

/// Evaluates `$body` for groups of up to four vectors that cover the used lanes. It binds the
/// constant `$vector_count` and the group's `$first_lane`. Larger groups mean fewer passes over the
/// rows, and so fewer mispredicted loop exits.
macro_rules! for_each_lane_group {
    ($sums:ident, $vector_count:ident, $first_lane:ident, $body:expr) => {{
        let mut $first_lane = 0;
        while $first_lane < $sums.lane_count {
            $first_lane += S::i64s::LEN
                * match ($sums.lane_count - $first_lane).div_ceil(S::i64s::LEN) {
                    1 => for_each_lane_group!(@ 1, $vector_count, $body),
                    2 => for_each_lane_group!(@ 2, $vector_count, $body),
                    3 => for_each_lane_group!(@ 3, $vector_count, $body),
                    _ => for_each_lane_group!(@ 4, $vector_count, $body),
                };
        }
    }};
    (@ $count:literal, $vector_count:ident, $body:expr) => {{
        const $vector_count: usize = $count;
        $body;
        $vector_count
    }};
}

impl LeftSums {
    /// Appends a lane with `ranks - rank_offset`. `ranks` must be padded to [`MAX_SUBTREE_ROWS`].
    #[inline(always)]
    pub fn push_lane<S: Simd>(&mut self, simd: S, ranks: RankView, rank_offset: u32) {
        let lane = self.lane_count % MAX_LANES;
        let lane_ranks = &mut self.ranks_by_lane[lane];
        for offset in (0..MAX_SUBTREE_ROWS).step_by(S::u32s::LEN) {
            store(ranks.load_vector(simd, offset) - rank_offset, lane_ranks, offset);
        }
        let rows = self.ranks.iter_mut().zip(lane_ranks).take(ranks.len);
        rows.for_each(|(row, rank)| row[lane] = (*rank).into());
        self.lane_count += 1;
    }

    #[inline(always)]
    pub fn rank(&self, row: usize, lane: usize) -> u32 {
        self.ranks[row][lane] as u32
    }

    /// The first lane of each vector in use.
    #[inline(always)]
    pub fn vector_offsets<S: Simd>(&self) -> impl Iterator<Item = usize> + use<S> {
        (0..self.lane_count.min(MAX_LANES).div_ceil(S::i64s::LEN))
            .map(|vector| vector * S::i64s::LEN)
    }

    /// Computes the left sums over `summed_rows` at the thresholds of `rows`. They replace the
    /// stored sums, or are subtracted from them if `SUBTRACT`.
    #[inline(always)]
    pub fn update_sums<S: Simd, const SUBTRACT: bool>(
        &mut self,
        simd: S,
        rows: RowMask,
        summed_rows: RowMask,
    ) {
        for output_index in 0..self.outputs.len() {
            for_each_lane_group!(
                self,
                V,
                first_lane,
                self.update_group::<S, V, SUBTRACT>(
                    simd,
                    output_index,
                    first_lane,
                    rows,
                    summed_rows
                )
            );
        }
    }

    #[inline(always)]
    fn update_group<S: Simd, const V: usize, const SUBTRACT: bool>(
        &mut self,
        simd: S,
        output_index: usize,
        first_lane: usize,
        rows: RowMask,
        summed_rows: RowMask,
    ) {
        let get_lane = create_lane_indexer::<S, V>(first_lane);
        let zero = S::i64s::splat(simd, 0);
        let output = &mut self.outputs[output_index];
        for row in rows {
            let mut thresholds = [zero; V];
            let mut sums = [zero; V];
            for vector in 0..V {
                thresholds[vector] = load(simd, &self.ranks[row], get_lane(vector));
            }
            for summed_row in summed_rows {
                let term = S::i64s::splat(simd, output.terms[summed_row]);
                for vector in 0..V {
                    let ranks: S::i64s = load(simd, &self.ranks[summed_row], get_lane(vector));
                    sums[vector] += thresholds[vector].simd_lt(ranks).select(zero, term);
                }
            }
            for vector in 0..V {
                let stored_sums: S::i64s = load(simd, &output.sums[row], get_lane(vector));
                store(
                    if SUBTRACT { stored_sums - sums[vector] } else { sums[vector] },
                    &mut output.sums[row],
                    get_lane(vector),
                );
            }
        }
    }

    /// Computes the gain of a threshold at each of `rows`. `total` is the first output's packed sum
    /// over `node_rows`.
    ///
    /// The squared error decreases in proportion to `(sW - tL)² / LR`, where `s` and `t` are the
    /// left and total sums of the weighted targets, and the weights are `L + R = W`. The gain
    /// is the sum over the outputs.
    #[inline(always)]
    pub fn compute_gains<S: Simd>(
        &mut self,
        simd: S,
        rows: RowMask,
        total: i64,
        node_rows: RowMask,
    ) {
        if self.outputs.len() > 1 {
            self.sum_other_numerators(simd, rows, node_rows);
        }
        let node_row_count = node_rows.row_count();
        for_each_lane_group!(
            self,
            V,
            first_lane,
            self.compute_group_gains::<S, V>(simd, first_lane, rows, total, node_row_count)
        );
    }

    /// Stores the sum of `(sW - tL)²` over all outputs but the first in `gains`.
    #[inline(always)]
    fn sum_other_numerators<S: Simd>(&mut self, simd: S, rows: RowMask, node_rows: RowMask) {
        let zero = S::f64s::splat(simd, 0.0);
        for (index, output) in self.outputs[1..].iter().enumerate() {
            let total = output.sum_terms(node_rows);
            let node_sums = UnpackedSums::from_packed(S::i64s::splat(simd, total));
            for row in rows {
                for lane in self.vector_offsets::<S>() {
                    let left_sums =
                        UnpackedSums::<S>::from_packed(load(simd, &output.sums[row], lane));
                    let sum = if index == 0 { zero } else { load(simd, &self.gains[row], lane) };
                    store(
                        sum + left_sums.compute_numerator(&node_sums),
                        &mut self.gains[row],
                        lane,
                    );
                }
            }
        }
    }

    #[inline(always)]
    fn compute_group_gains<S: Simd, const V: usize>(
        &mut self,
        simd: S,
        first_lane: usize,
        rows: RowMask,
        total: i64,
        node_row_count: usize,
    ) {
        let get_lane = create_lane_indexer::<S, V>(first_lane);
        let node_sums = UnpackedSums::<S>::from_packed(S::i64s::splat(simd, total));
        let first_output = &self.outputs[0];
        let has_other_outputs = self.outputs.len() > 1;
        let min_row_count = self.min_samples_leaf as i64;
        let max_row_count = node_row_count as i64 - min_row_count;
        let negative_infinity = S::f64s::splat(simd, f64::NEG_INFINITY);
        let mut max_gains = [negative_infinity; V];
        for row in rows {
            for vector in 0..V {
                let sums: S::i64s = load(simd, &first_output.sums[row], get_lane(vector));
                let left_sums = UnpackedSums::<S>::from_packed(sums);
                let mut numerator = left_sums.compute_numerator(&node_sums);
                if has_other_outputs {
                    numerator += load::<S, S::f64s>(simd, &self.gains[row], get_lane(vector));
                }
                let weight_product = left_sums.weight * (node_sums.weight - left_sums.weight);
                let mut gain = numerator / weight_product;
                if min_row_count > 1 {
                    let row_count =
                        (sums.bitcast::<S::u64s>() >> ROW_COUNT_SHIFT).bitcast::<S::i64s>();
                    let is_disallowed =
                        row_count.simd_lt(min_row_count) | row_count.simd_gt(max_row_count);
                    gain = is_disallowed.select(S::f64s::splat(simd, DISALLOWED_GAIN), gain);
                }
                gain = weight_product.simd_gt(0.0).select(gain, negative_infinity);
                store(gain, &mut self.gains[row], get_lane(vector));
                max_gains[vector] = max_gains[vector].max(gain);
            }
        }
        for vector in 0..V {
            let is_used = S::i64s::from_fn(simd, |lane| lane as i64)
                .simd_lt((self.lane_count - get_lane(vector)) as i64);
            store(
                is_used.select(max_gains[vector], negative_infinity),
                &mut self.best_gains,
                get_lane(vector),
            );
        }
    }

    /// The best gain in any lane.
    #[inline(always)]
    pub fn max_gain<S: Simd>(&self, simd: S) -> f64 {
        let mut max_gains = S::f64s::splat(simd, f64::NEG_INFINITY);
        for lane in self.vector_offsets::<S>() {
            max_gains = max_gains.max(load::<S, S::f64s>(simd, &self.best_gains, lane));
        }
        max_gains.reduce_max()
    }

    /// Returns a bit mask of the lanes whose best gain is at least `min_gain`.
    #[inline(always)]
    pub fn find_lanes_with_gain<S: Simd>(&self, simd: S, min_gain: f64) -> u64 {
        let mut lane_mask = 0;
        for lane in self.vector_offsets::<S>() {
            lane_mask |=
                load::<S, S::f64s>(simd, &self.best_gains, lane).simd_ge(min_gain).to_bitmask()
                    << lane;
        }
        lane_mask
    }

    /// Returns the lowest threshold rank in `lane` with a gain of at least `min_gain`, and its left
    /// sum.
    #[inline(always)]
    pub fn find_lowest_threshold(&self, rows: RowMask, lane: usize, min_gain: f64) -> (u32, i64) {
        let lane = lane % MAX_LANES;
        let mut min_tagged_rank = i64::MAX;
        for row in rows {
            let tagged_rank = self.ranks[row][lane] << 8 | row as i64;
            let is_tied = self.gains[row][lane] >= min_gain;
            min_tagged_rank = min_tagged_rank.min(std::hint::select_unpredictable(
                is_tied,
                tagged_rank,
                i64::MAX,
            ));
        }
        (
            (min_tagged_rank >> 8) as u32,
            self.outputs[0].sums[min_tagged_rank as usize % MAX_SUBTREE_ROWS][lane],
        )
    }

    /// Sends the rows whose rank in `lane` is at most `threshold_rank` to the left.
    #[inline(always)]
    pub fn partition_rows<S: Simd>(
        &self,
        simd: S,
        rows: RowMask,
        lane: usize,
        threshold_rank: u32,
        missing_rank: u32,
    ) -> LanePartition {
        let max_rank = S::u32s::splat(simd, u32::MAX);
        let mut left_bits = 0;
        let mut missing_bits = 0;
        let mut min_right_ranks = max_rank;
        for offset in (0..MAX_SUBTREE_ROWS).step_by(S::u32s::LEN) {
            let ranks: S::u32s = load(simd, &self.ranks_by_lane[lane % MAX_LANES], offset);
            let is_in_node = S::mask32s::from_bitmask(simd, (rows.0 >> offset).into());
            let goes_left = ranks.simd_le(threshold_rank);
            left_bits |= (goes_left.to_bitmask() as u32) << offset;
            missing_bits |= (ranks.simd_eq(missing_rank).to_bitmask() as u32) << offset;
            min_right_ranks =
                min_right_ranks.min((is_in_node & !goes_left).select(ranks, max_rank));
        }
        LanePartition {
            left_rows: RowMask(left_bits & rows.0),
            min_right_rank: min_right_ranks.reduce_min(),
            has_missing: missing_bits & rows.0 != 0,
        }
    }
}

/// Maps the index of each of `V` vectors to its first lane. Clamping `first_lane` lets the compiler
/// eliminate bounds checks.
#[inline(always)]
fn create_lane_indexer<S: Simd, const V: usize>(first_lane: usize) -> impl Fn(usize) -> usize {
    let first_lane = first_lane.min(MAX_LANES - V * S::i64s::LEN);
    move |vector| first_lane + vector * S::i64s::LEN
}
