//! The steps that read every row. Each thread has a contiguous range of rows.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::bin_index::BinIndex;
use super::context::{Quantization, ShallowContext};
use super::histogram::{Histogram, RowSums, create_histogram, fill_histogram};
use crate::cart::sample::Weights;
use crate::data::{RankedColumn, Ranks};
use crate::error::Result;
use crate::memory::try_zeroed;
use crate::simd::{ROUNDING_BIAS, SIMD_PADDING, compress_lanes, load, store};
use crate::tree::{Split, SplitRule};

/// One thread's scratch space.
pub(super) struct RowShard {
    pub start_row: usize,
    /// The sums of the shard's rows in the node that was selected last.
    pub histogram: Histogram,
    /// The rows of that node, relative to `start_row`.
    selected_rows: Vec<u32>,
    /// The weighted sum of their squared targets, in units of [`Quantization::square_unit`].
    pub square_sum: f64,
}

impl RowShard {
    pub fn new(index: &BinIndex, start_row: usize, row_count: usize) -> Result<RowShard> {
        let selected_rows = try_zeroed(row_count + SIMD_PADDING)?;
        Ok(RowShard {
            start_row,
            histogram: create_histogram(index)?,
            selected_rows,
            square_sum: 0.0,
        })
    }

    /// Sums the shard's rows in `node`. `row_nodes` and `row_sums` cover only this shard.
    #[inline(always)]
    pub fn sum_node<S: Simd>(
        &mut self,
        simd: S,
        context: &ShallowContext,
        node: u32,
        row_nodes: &[u32],
        row_sums: &[RowSums],
    ) {
        let rows = select_node_rows(simd, row_nodes, node, &mut self.selected_rows);
        fill_histogram(
            simd,
            &mut self.histogram,
            context.input.index,
            self.start_row,
            rows,
            row_sums,
        );
        if context.tree.has_categorical {
            let targets = &context.targets[self.start_row..];
            let Quantization { target_scale, square_unit, .. } = context.quantization;
            let factor = target_scale / square_unit;
            let compute_square = |&row: &u32| {
                (row_sums[row as usize].target() * targets[row as usize] * factor + 0.5) as i64
            };
            self.square_sum = rows.iter().map(compute_square).sum::<i64>() as f64;
        }
    }
}

/// Sets the sums of the rows from `start_row` on.
#[simd]
pub(super) fn quantize_rows<S: Simd>(
    _simd: S,
    context: &ShallowContext,
    start_row: usize,
    row_sums: &mut [RowSums],
) {
    let Quantization { target_scale, weight_scale, .. } = context.quantization;
    let round = |value: f64| (value + ROUNDING_BIAS) - ROUNDING_BIAS;
    let rows = row_sums.iter_mut().zip(&context.targets[start_row..]);
    match context.tree.weights {
        Weights::Integer(counts) => {
            for ((sums, target), &count) in rows.zip(&counts[start_row..]) {
                let weight = f64::from(count as i32);
                // Rounding before weighting makes an integer weight equal to repeated rows.
                *sums = RowSums::from_row(round(target * target_scale) * weight, weight);
            }
        }
        Weights::Float(weights) => {
            for ((sums, target), &weight) in rows.zip(&weights[start_row..]) {
                let weight = if weight > 0.0 { round(weight * weight_scale).max(1.0) } else { 0.0 };
                *sums = RowSums::from_row(round(target * target_scale * weight), weight);
            }
        }
    }
}

/// The condition of a split, in terms of ranks.
pub(super) enum RankRule {
    Threshold {
        /// The highest rank that goes left.
        rank: u32,
        /// Whether rank 0 goes right, because it represents missing values.
        zero_goes_right: bool,
    },
    /// A bit set of the ranks that go right.
    Categories(Vec<u32>),
}

impl RankRule {
    /// Converts `split` for all ranks of `column`, also those that only rows outside the sample have.
    /// A numeric split must send `max_left_rank` left.
    pub fn from_split(split: &Split, column: &RankedColumn, max_left_rank: u32) -> RankRule {
        let max_rank = column.rank_count - 1;
        if let SplitRule::Categories { non_default_categories, .. } = &split.rule {
            let mut goes_right = vec![0; column.rank_count.div_ceil(u32::BITS) as usize];
            for rank in 0..=max_rank {
                let category = column.value(rank);
                let is_non_default = !category.is_nan()
                    && non_default_categories.binary_search(&(category as u32)).is_ok();
                goes_right[(rank / u32::BITS) as usize] |=
                    u32::from(is_non_default != split.missing_right) << (rank % u32::BITS);
            }
            return RankRule::Categories(goes_right);
        }
        let threshold = split.rule.threshold();
        let rank = if column.value(max_rank) <= threshold {
            max_rank
        } else {
            column.find_rank_at_most(threshold, max_left_rank, max_rank)
        };
        RankRule::Threshold { rank, zero_goes_right: column.has_missing && split.missing_right }
    }
}

/// A split in terms of ranks and node indices.
#[derive(Clone, Copy)]
pub(super) struct RankSplit<'a> {
    pub ranks: &'a Ranks,
    pub rule: &'a RankRule,
    pub parent: u32,
    /// The right child has the next index.
    pub left_child: u32,
}

impl RankSplit<'_> {
    /// Moves the parent's rows to its children. `row_nodes` holds the node of each row from
    /// `start_row` on.
    #[simd]
    pub fn route_rows<S: Simd>(self, simd: S, start_row: usize, row_nodes: &mut [u32]) {
        match self.ranks {
            Ranks::U8(ranks) => self.route_by_ranks(simd, &ranks[start_row..], row_nodes),
            Ranks::U16(ranks) => self.route_by_ranks(simd, &ranks[start_row..], row_nodes),
            Ranks::U32(ranks) => self.route_by_ranks(simd, &ranks[start_row..], row_nodes),
            Ranks::Sparse { .. } => unreachable!("the shallow kernel requires dense features"),
        }
    }

    #[inline(always)]
    fn route_by_ranks<S: Simd, Rank: Copy + Into<u32>>(
        self,
        simd: S,
        ranks: &[Rank],
        row_nodes: &mut [u32],
    ) {
        let vectorized_count = row_nodes.len() - row_nodes.len() % S::u32s::LEN;
        for offset in (0..vectorized_count).step_by(S::u32s::LEN) {
            let ranks = &ranks[offset..offset + S::u32s::LEN];
            let ranks = S::u32s::from_fn(simd, |lane| ranks[lane].into());
            store(self.route_vector(simd, load(simd, row_nodes, offset), ranks), row_nodes, offset);
        }
        for (node, &rank) in row_nodes.iter_mut().zip(ranks).skip(vectorized_count) {
            let ranks = S::u32s::splat(simd, rank.into());
            *node = self.route_vector(simd, S::u32s::splat(simd, *node), ranks)[0];
        }
    }

    #[inline(always)]
    fn route_vector<S: Simd>(self, simd: S, nodes: S::u32s, ranks: S::u32s) -> S::u32s {
        let left_child = S::u32s::splat(simd, self.left_child);
        let children = match *self.rule {
            RankRule::Threshold { rank, zero_goes_right } => {
                // Subtracting 1 wraps rank 0 around to `u32::MAX`.
                let offset = u32::from(zero_goes_right);
                (ranks - offset).simd_le(rank - offset).select(left_child, left_child + 1)
            }
            RankRule::Categories(ref goes_right) => {
                let mut words = S::u32s::splat(simd, 0);
                for (&word, index) in goes_right.iter().zip(0u32..) {
                    words = (ranks >> 5).simd_eq(index).select(S::u32s::splat(simd, word), words);
                }
                left_child + (words >> (ranks & 31) & 1)
            }
        };
        nodes.simd_eq(self.parent).select(children, nodes)
    }
}

/// Lists the indices at which `row_nodes` equals `node` in `buffer`, and returns them.
#[simd]
fn select_node_rows<'a, S: Simd>(
    simd: S,
    row_nodes: &[u32],
    node: u32,
    buffer: &'a mut [u32],
) -> &'a [u32] {
    let vectorized_count = row_nodes.len() - row_nodes.len() % S::u32s::LEN;
    let lane_indices = S::u32s::from_fn(simd, |lane| lane as u32);
    let mut selected_count = 0;
    for offset in (0..vectorized_count).step_by(S::u32s::LEN) {
        let is_selected = load::<S, S::u32s>(simd, row_nodes, offset).simd_eq(node);
        let rows = compress_lanes::<S>(lane_indices + offset as u32, is_selected);
        store(rows, buffer, selected_count);
        selected_count += is_selected.to_bitmask().count_ones() as usize;
    }
    for (row, &row_node) in row_nodes.iter().enumerate().skip(vectorized_count) {
        buffer[selected_count] = row as u32;
        selected_count += usize::from(row_node == node);
    }
    &buffer[..selected_count]
}
