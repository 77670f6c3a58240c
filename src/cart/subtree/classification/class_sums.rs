//! Sums the class weights to the left of each threshold, and scores the splits.

use std::ops::Range;

use fearless_simd::prelude::*;

use super::rank_order::{SubtreeRankOrder, TAG_MASK, TAG_ORDER_SHIFT, TAG_WEIGHT_SHIFT};
use super::subtree_labels::SubtreeLabels;
use super::vectors::load_selected;
use crate::cart::row_mask::{CompactedRows, MAX_SUBTREE_ROWS, RowMask};
use crate::simd::store;

/// The number of rows that are accumulated per run. A fixed length avoids branch mispredictions.
#[inline(always)]
fn rows_per_run<S: Simd>() -> usize {
    S::u32s::LEN.min(8)
}

/// Four classes of a node, whose weights are summed in the four bytes of a `u32`.
#[derive(Clone, Default)]
struct PackedClassGroup {
    /// Each row's weight in the byte of its class, or zero if its class is in another group.
    terms: CompactedRows,
    total: u32,
    /// The runs that contain the rows of these classes.
    run_range: Range<usize>,
}

#[derive(Default)]
pub(super) struct ClassSums {
    /// The [`RowMask`] bit of each row of the current node.
    pub row_bits: CompactedRows,
    /// The first `class_group_count` are in use.
    class_groups: Vec<PackedClassGroup>,
    class_group_count: usize,
    /// The number of groups of the first output. They come first.
    first_output_group_count: usize,
    /// The row count of the current node.
    row_count: usize,
    min_samples_leaf: usize,
}

impl ClassSums {
    /// Prepares for the nodes of the subtree that has `labels`.
    #[inline(always)]
    pub fn start_subtree(&mut self, labels: &SubtreeLabels, min_samples_leaf: usize) {
        self.min_samples_leaf = min_samples_leaf;
        let max_group_count = (1 + labels.unsorted_outputs.len()) * (MAX_SUBTREE_ROWS / 4);
        if self.class_groups.len() < max_group_count {
            self.class_groups.resize(max_group_count, PackedClassGroup::default());
        }
    }

    /// Fills `row_bits` and `class_groups` for the node that consists of `rows`.
    #[inline(always)]
    pub fn load_node<S: Simd, const V: usize>(
        &mut self,
        simd: S,
        labels: &SubtreeLabels,
        rows: RowMask,
    ) {
        self.row_count = rows.row_count();
        let packed_rows = load_selected::<S, V>(simd, &labels.packed_rows, rows);
        let first_class = labels.get_class(rows.first_row());
        let class_count = labels.get_class(rows.last_row()) - first_class + 1;
        let mut weights = packed_rows;
        let mut classes = packed_rows;
        for vector in 0..V {
            weights[vector] = (packed_rows[vector] >> 8) & 255;
            classes[vector] = (packed_rows[vector] >> 16) - first_class;
            let row_bits = weights[vector].min(1) << (packed_rows[vector] & 31);
            store(row_bits, &mut self.row_bits.0, S::u32s::LEN * vector);
        }
        self.class_group_count = 0;
        self.push_groups::<S, V>(simd, weights, classes, class_count as usize);
        self.first_output_group_count = self.class_group_count;
        // A pure output would add the same amount to every score.
        for output in labels.unsorted_outputs.iter().filter(|output| !output.is_pure(rows)) {
            let classes = load_selected::<S, V>(simd, &output.classes, rows);
            self.push_groups::<S, V>(simd, weights, classes, output.class_count);
        }
    }

    /// Appends the non-empty groups of one output. The padding of `weights` must be zero.
    #[inline(always)]
    fn push_groups<S: Simd, const V: usize>(
        &mut self,
        simd: S,
        weights: [S::u32s; V],
        classes: [S::u32s; V],
        class_count: usize,
    ) {
        let zero = S::u32s::splat(simd, 0);
        let run_len = rows_per_run::<S>();
        for group_index in 0..class_count.div_ceil(4) as u32 {
            let group = &mut self.class_groups[self.class_group_count];
            let mut sum = zero;
            let mut rows = RowMask(0);
            for vector in 0..V {
                let offset = S::u32s::LEN * vector;
                let terms = weights[vector] << ((classes[vector] & 3) << 3);
                let terms = (classes[vector] >> 2).simd_eq(group_index).select(terms, zero);
                store(terms, &mut group.terms.0, offset);
                sum += terms;
                rows.0 |= (terms.simd_ne(0).to_bitmask() as u32) << offset;
            }
            group.total = sum.reduce_sum();
            group.run_range = rows.first_row() / run_len..rows.last_row() / run_len + 1;
            self.class_group_count += usize::from(rows.0 != 0);
        }
    }

    /// Scores `V` vectors of thresholds in one rank order, and returns the best tagged score per
    /// lane.
    ///
    /// Children with weights `L` and `R`, whose squared class weights sum to `l` and `r` over all
    /// outputs, score `l / L + r / R`, which is the gain plus a constant. A split with a child below
    /// `min_samples_leaf` scores zero.
    #[inline(always)]
    pub fn score_thresholds<S: Simd, const V: usize>(
        &self,
        simd: S,
        order: &mut SubtreeRankOrder,
        order_index: usize,
        thresholds: [S::u32s; V],
        node_weight: u32,
    ) -> S::f64s {
        let zero = S::i32s::splat(simd, 0);
        let run_len = rows_per_run::<S>();
        let mut left_squares = [zero; V];
        let mut right_squares = [zero; V];
        let mut left_weight_pairs = [zero; V];
        for (group_index, group) in self.class_groups[..self.class_group_count].iter().enumerate() {
            let is_first_output = group_index < self.first_output_group_count;
            let mut left_sums = [zero; V];
            for run in group.run_range.clone() {
                let run_start = run % (MAX_SUBTREE_ROWS / run_len) * run_len;
                for row in (0..run_len).map(|offset| run_start + offset) {
                    let term = S::i32s::splat(simd, group.terms.0[row] as i32);
                    for vector in 0..V {
                        let goes_right = thresholds[vector]
                            .bitcast::<S::i32s>()
                            .simd_lt(order.ranks[row] as i32);
                        left_sums[vector] += goes_right.select(zero, term);
                    }
                }
            }
            for vector in 0..V {
                let right_sums = S::i32s::splat(simd, group.total as i32) - left_sums[vector];
                for shift in [0, 8] {
                    let left_pairs = (left_sums[vector] >> shift) & 0xff_00ff;
                    let right_pairs = (right_sums >> shift) & 0xff_00ff;
                    left_squares[vector] += dot_i16_pairs::<S>(left_pairs, left_pairs);
                    right_squares[vector] += dot_i16_pairs::<S>(right_pairs, right_pairs);
                    if is_first_output {
                        left_weight_pairs[vector] += left_pairs;
                    }
                }
            }
        }
        if self.min_samples_leaf > 1 {
            let left_counts =
                count_left_rows::<S, V>(simd, &order.ranks[..self.row_count], thresholds);
            for vector in 0..V {
                let right_counts =
                    S::i32s::splat(simd, self.row_count as i32) - left_counts[vector];
                let is_allowed =
                    left_counts[vector].min(right_counts).simd_ge(self.min_samples_leaf as i32);
                left_squares[vector] = is_allowed.select(left_squares[vector], zero);
                right_squares[vector] = is_allowed.select(right_squares[vector], zero);
            }
        }
        let mut max_scores = S::f64s::splat(simd, 0.0);
        for vector in 0..V {
            let offset = S::u32s::LEN * vector;
            store(thresholds[vector], &mut order.threshold_ranks, offset);
            let left_weights =
                dot_i16_pairs::<S>(left_weight_pairs[vector], S::i32s::splat(simd, 0x1_0001));
            let right_weights = S::i32s::splat(simd, node_weight as i32) - left_weights;
            let numerators = dot_i16_pairs::<S>(left_squares[vector], right_weights)
                + dot_i16_pairs::<S>(right_squares[vector], left_weights);
            let numerators = numerators.to_float::<S::f32s>().widen();
            let denominators = dot_i16_pairs::<S>(left_weights, right_weights).max(1);
            let denominators = denominators.to_float::<S::f32s>().widen();
            let index_tags =
                S::i32s::from_fn(simd, |lane| (TAG_MASK as usize - offset - lane) as i32);
            let tags = index_tags
                - ((order_index as i32) << TAG_ORDER_SHIFT)
                - (left_weights << TAG_WEIGHT_SHIFT);
            let tags = tags.bitcast::<S::u32s>().widen();
            for (scores, tags) in
                [(numerators.0 / denominators.0, tags.0), (numerators.1 / denominators.1, tags.1)]
            {
                max_scores =
                    max_scores.max(S::f64s::from_bits((scores.to_bits() & !TAG_MASK) | tags));
            }
        }
        max_scores
    }
}

/// Counts the `ranks` that are at most each of `thresholds`.
#[inline(always)]
fn count_left_rows<S: Simd, const V: usize>(
    simd: S,
    ranks: &[u32],
    thresholds: [S::u32s; V],
) -> [S::i32s; V] {
    let mut left_counts = [S::i32s::splat(simd, ranks.len() as i32); V];
    for &rank in ranks {
        for vector in 0..V {
            // A true lane is -1.
            left_counts[vector] +=
                thresholds[vector].bitcast::<S::i32s>().simd_lt(rank as i32).to_vector();
        }
    }
    left_counts
}

/// Computes the dot product of the two 16-bit halves of each lane.
#[inline(always)]
fn dot_i16_pairs<S: Simd>(a: S::i32s, b: S::i32s) -> S::i32s {
    a.bitcast::<S::i16s>().pairwise_dot_product(b.bitcast::<S::i16s>())
}
