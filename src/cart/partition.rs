//! A stable, branchless partition of a node's rows into its two children.

use fearless_simd::prelude::*;

use crate::cart::rank_view::RankView;
use crate::data::RankedColumn;
use crate::error::Result;
use crate::memory::try_resize;
use crate::simd::{
    AlignedVec, LaneCompression, compress_lanes, compute_padded_stride, load, mask_first_lanes,
};

/// The maximum number of columns per pass. They share the conversion of a mask to a shuffle.
const MAX_COLUMNS_PER_PASS: usize = 4;

/// Which of a node's rows go left.
#[derive(Default)]
pub(super) struct Partition {
    /// One bit per row and one word per vector. Bits past the last row are zero.
    left_masks: Vec<u16>,
    right_buffer: AlignedVec<u32>,
    row_count: usize,
    /// The number of rows that go left.
    pub left_row_count: usize,
}

/// The ranks on both sides of a threshold, and the left child's size.
pub(super) struct SplitBoundary {
    /// The highest rank that goes left.
    pub max_left_rank: u32,
    /// The lowest rank that goes right, or 0 if only missing values do.
    pub min_right_rank: u32,
    /// The sum of the sample counts of the rows that go left.
    pub left_sample_count: u32,
}

impl SplitBoundary {
    /// Prefetches the result of [`SplitBoundary::feature_values`].
    #[inline(always)]
    pub fn prefetch_feature_values(&self, column: &RankedColumn) {
        column.prefetch_values([self.max_left_rank, self.min_right_rank]);
    }

    /// The highest value that goes left, and the lowest that goes right.
    #[inline(always)]
    pub fn feature_values(&self, column: &RankedColumn) -> [f64; 2] {
        [column.value(self.max_left_rank), column.value(self.min_right_rank)]
    }
}

impl Partition {
    /// Allocates the buffers for nodes of up to `row_count` rows.
    pub fn reserve(&mut self, row_count: usize) -> Result<()> {
        try_resize(&mut self.left_masks, row_count / 4 + 1, 0)?;
        self.right_buffer
            .try_reserve_scratch(MAX_COLUMNS_PER_PASS * compute_padded_stride(row_count))
    }

    /// Marks the rows whose rank is at most `threshold_rank`, except rank 0 if `missing_right`.
    #[inline(always)]
    pub fn mark_left_rows<S: Simd>(
        &mut self,
        simd: S,
        ranks: RankView,
        sample_counts: RankView,
        threshold_rank: u32,
        missing_right: bool,
    ) -> SplitBoundary {
        // Subtracting 1 wraps rank 0 around to `u32::MAX`.
        let rank_offset = u32::from(missing_right);
        let zero = S::u32s::splat(simd, 0);
        let max_value = S::u32s::splat(simd, u32::MAX);
        let mut max_left_ranks = zero;
        let mut min_right_ranks = max_value;
        let mut left_sample_counts = zero;
        let mut left_row_count = 0;
        let row_count = ranks.len;
        let count_vectors = sample_counts.iter_vectors(simd, 0..row_count);
        let vectors = ranks.iter_vectors(simd, 0..row_count).zip(count_vectors);
        let mut remaining_count = row_count;
        for ((ranks, counts), mask) in vectors.zip(&mut self.left_masks) {
            let ranks = ranks - rank_offset;
            let is_valid = mask_first_lanes(simd, remaining_count);
            let is_low = ranks.simd_le(threshold_rank - rank_offset);
            remaining_count = remaining_count.wrapping_sub(S::u32s::LEN);
            let goes_left = is_valid & is_low;
            max_left_ranks = max_left_ranks.max(goes_left.select(ranks, zero));
            min_right_ranks = min_right_ranks.min((is_valid & !is_low).select(ranks, max_value));
            left_sample_counts += goes_left.select(counts, zero);
            *mask = goes_left.to_bitmask() as u16;
            left_row_count += mask.count_ones() as usize;
        }
        self.row_count = row_count;
        self.left_row_count = left_row_count;
        SplitBoundary {
            max_left_rank: max_left_ranks.reduce_max() + rank_offset,
            min_right_rank: min_right_ranks.reduce_min().wrapping_add(rank_offset),
            left_sample_count: left_sample_counts.reduce_sum(),
        }
    }

    /// The sum of `terms` over the rows that go left. `terms` has one entry per row, and padding.
    #[inline(always)]
    pub fn sum_left<S: Simd>(&self, simd: S, terms: &[i64]) -> i64 {
        let lane_count = S::u32s::LEN;
        let zero = S::i64s::splat(simd, 0);
        let mut sum = zero;
        for (&mask, terms) in self.left_masks[..self.row_count.div_ceil(lane_count)]
            .iter()
            .zip(terms.chunks_exact(lane_count))
        {
            let (low_mask, high_mask) = S::mask32s::from_bitmask(simd, mask.into()).widen();
            sum += low_mask.select(load::<S, S::i64s>(simd, terms, 0), zero);
            sum += high_mask.select(load::<S, S::i64s>(simd, terms, lane_count / 2), zero);
        }
        sum.reduce_sum()
    }

    /// Partitions the node's rows, which begin at `start`, in each column of `table`. Every value
    /// in a column afterwards is zero, or was in that column before.
    #[inline(always)]
    pub fn partition_table<S: Simd>(
        &mut self,
        simd: S,
        table: &mut [u32],
        column_count: usize,
        stride: usize,
        start: usize,
    ) {
        let row_count = self.row_count;
        let lane_count = S::u32s::LEN;
        if row_count <= lane_count && LaneCompression::is_permutation(simd) {
            // The padding follows the rows that go right, and so stays in its lanes.
            let compression = LaneCompression::new(simd, self.left_masks[0].into());
            for column_index in 0..column_count {
                let column = &mut table[column_index * stride + start..][..lane_count];
                compression.apply(S::u32s::from_slice(simd, column)).store_slice(column);
            }
            return;
        }
        if row_count <= lane_count {
            let left_bits = u64::from(self.left_masks[0]);
            let valid_bits = (1 << row_count) - 1;
            let to_mask = |bits| S::mask32s::from_bitmask(simd, bits);
            let goes_left = to_mask(left_bits);
            let goes_right = to_mask(valid_bits & !left_bits);
            let is_padding = to_mask(!valid_bits);
            let right_lanes = to_mask(valid_bits >> self.left_row_count << self.left_row_count);
            for column_index in 0..column_count {
                let column = &mut table[column_index * stride + start..][..lane_count];
                let values = S::u32s::from_slice(simd, column);
                let left_values = compress_lanes::<S>(values, goes_left);
                let right_values = compress_lanes::<S>(values, goes_right);
                let partitioned = right_values.expand_merge(right_lanes, left_values);
                is_padding.select(values, partitioned).store_slice(column);
            }
            return;
        }
        let mut column_index = 0;
        while column_index < column_count {
            let table = &mut table[column_index * stride + start..];
            column_index += match column_count - column_index {
                1 => self.partition_columns::<S, 1>(simd, table, stride),
                2 => self.partition_columns::<S, 2>(simd, table, stride),
                3 | 5 | 6 => self.partition_columns::<S, 3>(simd, table, stride),
                _ => self.partition_columns::<S, MAX_COLUMNS_PER_PASS>(simd, table, stride),
            };
        }
    }

    /// Partitions the first `COLUMN_COUNT` columns of `table`, and returns `COLUMN_COUNT`.
    #[inline(always)]
    fn partition_columns<S: Simd, const COLUMN_COUNT: usize>(
        &mut self,
        simd: S,
        table: &mut [u32],
        stride: usize,
    ) -> usize {
        let row_count = self.row_count;
        let lane_count = S::u32s::LEN;
        let padded_len = row_count + lane_count;
        let mut columns = PaddedColumns::new(table, COLUMN_COUNT, stride, padded_len);
        let buffer_stride = compute_padded_stride(row_count);
        let mut right_buffers =
            PaddedColumns::new(&mut self.right_buffer, COLUMN_COUNT, buffer_stride, padded_len);
        let mut saved_vectors = [S::u32s::splat(simd, 0); COLUMN_COUNT];
        let mut left_count = 0;
        let mut right_count = 0;
        // SAFETY: every column index is below `COLUMN_COUNT`, and every position is at most
        // `row_count`. In the first loop, both counts are at most `offset`, because
        // `mark_left_rows` stored `lane_count` bits per mask.
        unsafe {
            // Full-vector stores overwrite the next node's first rows, which are restored below.
            for (column, saved_vector) in saved_vectors.iter_mut().enumerate() {
                *saved_vector = columns.load_vector(simd, column, row_count);
            }
            let mut offset = 0;
            for &mask in &self.left_masks[..row_count.div_ceil(lane_count)] {
                let left_compression = LaneCompression::new(simd, mask.into());
                let right_compression = LaneCompression::new(simd, (!mask).into());
                for column in 0..COLUMN_COUNT {
                    let values = columns.load_vector(simd, column, offset);
                    columns.store_vector::<S>(left_compression.apply(values), column, left_count);
                    right_buffers.store_vector::<S>(
                        right_compression.apply(values),
                        column,
                        right_count,
                    );
                }
                left_count += mask.count_ones() as usize;
                offset += lane_count;
                right_count = offset - left_count;
            }
            let mut position = left_count;
            while position < row_count {
                for column in 0..COLUMN_COUNT {
                    let values = right_buffers.load_vector(simd, column, position - left_count);
                    columns.store_vector::<S>(values, column, position);
                }
                position += lane_count;
            }
            for (column, saved_vector) in saved_vectors.into_iter().enumerate() {
                columns.store_vector::<S>(saved_vector, column, row_count);
            }
        }
        COLUMN_COUNT
    }
}

/// Columns that are `stride` apart, whose bounds are checked once instead of for every vector.
struct PaddedColumns<'a> {
    words: &'a mut [u32],
    stride: usize,
}

impl<'a> PaddedColumns<'a> {
    /// Selects the first `len` words of `column_count` columns.
    #[inline(always)]
    fn new(table: &'a mut [u32], column_count: usize, stride: usize, len: usize) -> Self {
        PaddedColumns { words: &mut table[..(column_count - 1) * stride + len], stride }
    }

    /// # Safety
    /// The vector at `position` of `column` must be within the selected words.
    #[inline(always)]
    unsafe fn load_vector<S: Simd>(&self, simd: S, column: usize, position: usize) -> S::u32s {
        let start = column * self.stride + position;
        // SAFETY: guaranteed by the caller.
        S::u32s::from_slice(simd, unsafe { self.words.get_unchecked(start..start + S::u32s::LEN) })
    }

    /// # Safety
    /// As for [`PaddedColumns::load_vector`].
    #[inline(always)]
    unsafe fn store_vector<S: Simd>(&mut self, values: S::u32s, column: usize, position: usize) {
        let start = column * self.stride + position;
        // SAFETY: guaranteed by the caller.
        values.store_slice(unsafe { self.words.get_unchecked_mut(start..start + S::u32s::LEN) });
    }
}
