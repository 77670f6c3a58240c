//! Stores, reads and partitions the rows of one tree.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use crate::cart::gather::RowIds;
use crate::cart::partition::Partition;
use crate::cart::rank_view::RankView;
use crate::cart::row_mask::{CompactedRows, MAX_SUBTREE_ROWS, RowMask};
use crate::cart::sample::Weights;
use crate::data::{RankField, RankedFeatures, Targets};
use crate::error::Result;
use crate::memory::try_resize;
use crate::simd::{AlignedVec, SIMD_PADDING, compress_lanes, compute_padded_stride, load, store};

/// The sampled rows, with the values that are partitioned together with them.
#[derive(Default)]
pub(in crate::cart) struct RowTable {
    /// Columns that are `stride` apart: row ids, then integer weights. The first output's label is
    /// in the low `label_bits` of the weight. A regression target is in two more columns, low half
    /// first.
    pub(super) table: AlignedVec<u32>,
    pub(super) column_count: usize,
    pub(super) label_bits: u32,
    pub(super) stride: usize,
    /// The position of an area after the rows, with room for one subtree.
    pub(super) scratch_start: usize,
    /// The number of rows in the dataset. Every entry of the first column is below it.
    pub(super) dataset_row_count: usize,
    /// The packed ranks of the subtree at `block_range`: one column per word, `block_stride` apart,
    /// and one column of padding.
    pub(super) rank_block: AlignedVec<u32>,
    pub(super) rank_fields: Vec<RankField>,
    pub(super) has_streamed_fields: bool,
    pub(super) block_word_count: usize,
    pub(super) block_stride: usize,
    pub(super) block_range: Range<usize>,
    /// For sparse data, the current position of each row of the dataset.
    pub(super) row_positions: Vec<u32>,
}

/// The bit width of the first output's labels. An integer weight must fit in the remaining bits of
/// a word.
pub(in crate::cart) fn count_label_bits(targets: &Targets) -> u32 {
    match targets {
        Targets::Classification { class_counts, .. } => class_counts[0].next_power_of_two().ilog2(),
        Targets::Regression(_) | Targets::Survival(_) => 0,
    }
}

impl RowTable {
    /// Loads the rows that have a positive weight, and returns their count.
    #[simd]
    pub fn load_rows<S: Simd>(
        &mut self,
        simd: S,
        features: &RankedFeatures,
        targets: &Targets,
        weights: Weights,
    ) -> Result<usize> {
        if self.dataset_row_count != features.row_count() {
            self.dataset_row_count = features.row_count();
            self.set_capacity(features.row_count());
            self.table.clear();
        }
        self.column_count = if matches!(targets, Targets::Regression(_)) { 4 } else { 2 };
        self.label_bits = count_label_bits(targets);
        self.table.try_resize(self.column_count * self.stride, 0)?;
        let (ids, other_columns) = self.table.split_at_mut(self.stride);
        let (counts, target_columns) = other_columns.split_at_mut(self.stride);
        let mut row_count = 0;
        let mut vectorized_count = 0;
        if let Weights::Integer(row_weights) = weights {
            vectorized_count = self.dataset_row_count - self.dataset_row_count % S::u32s::LEN;
            for offset in (0..vectorized_count).step_by(S::u32s::LEN) {
                let sample_counts: S::u32s = load(simd, row_weights, offset);
                let has_weight = sample_counts.simd_ne(0);
                let row_ids = S::u32s::from_fn(simd, |lane| lane as u32) + offset as u32;
                store(compress_lanes::<S>(row_ids, has_weight), ids, row_count);
                store(compress_lanes::<S>(sample_counts, has_weight), counts, row_count);
                row_count += has_weight.to_bitmask().count_ones() as usize;
            }
        }
        for row in vectorized_count..self.dataset_row_count {
            ids[row_count] = row as u32;
            counts[row_count] = match weights {
                Weights::Integer(row_weights) => row_weights[row],
                Weights::Float(row_weights) => u32::from(row_weights[row] > 0.0),
            };
            row_count += usize::from(counts[row_count] > 0);
        }
        let ids = ids[..row_count].iter().map(|&row| row as usize);
        match targets {
            Targets::Classification { labels, .. } => {
                let labels = &labels[0][..];
                let label_bits = self.label_bits;
                ids.zip(counts)
                    .for_each(|(row, count)| *count = *count << label_bits | labels[row]);
            }
            Targets::Regression(outputs) => {
                let (low_words, high_words) = target_columns.split_at_mut(self.stride);
                for ((row, low_word), high_word) in ids.zip(low_words).zip(high_words) {
                    let bits = outputs[0][row].to_bits();
                    *low_word = bits as u32;
                    *high_word = (bits >> 32) as u32;
                }
            }
            // `NodeStats` gathers the outcome codes by row id.
            Targets::Survival(_) => {}
        }
        self.rank_fields.clear();
        self.block_range = 0..0;
        self.row_positions.clear();
        if features.is_sparse() {
            try_resize(&mut self.row_positions, self.dataset_row_count, u32::MAX)?;
            self.update_row_positions(0..row_count);
        }
        Ok(row_count)
    }

    pub(super) fn set_capacity(&mut self, row_count: usize) {
        self.scratch_start = row_count + SIMD_PADDING;
        self.stride = compute_padded_stride(self.scratch_start + MAX_SUBTREE_ROWS);
    }

    /// The row ids of `node`, for gathering.
    #[inline(always)]
    pub fn row_ids_for_gather(&self, node: &Range<usize>) -> RowIds<'_> {
        // SAFETY: `load_rows` writes only zeros and ids below `dataset_row_count` to the first column,
        // and clears it when that count changes. Partitioning and copying rows add no other values.
        unsafe {
            RowIds::new(&self.table[node.start..self.stride], node.len(), self.dataset_row_count)
        }
    }

    /// The ids of the rows of `subtree` in `row_mask`, for gathering. They are stored in `buffer`.
    #[inline(always)]
    pub fn masked_row_ids<'a, S: Simd>(
        &self,
        simd: S,
        subtree: &Range<usize>,
        row_mask: RowMask,
        buffer: &'a mut CompactedRows,
    ) -> RowIds<'a> {
        *buffer = CompactedRows::default();
        row_mask.compact_column(
            simd,
            RankView::from_unpacked(&self.table[subtree.start..self.stride], subtree.len()),
            buffer,
        );
        // SAFETY: `buffer` holds only zeros and ids from the first column, which are below
        // `dataset_row_count`: see `row_ids_for_gather`.
        unsafe { RowIds::new(&buffer.0, row_mask.row_count(), self.dataset_row_count) }
    }

    /// The row ids of `node`, in ascending order.
    #[inline(always)]
    pub fn row_ids(&self, node: &Range<usize>) -> &[u32] {
        &self.table[node.clone()]
    }

    /// The integer weights of the rows of `node`.
    #[inline(always)]
    pub fn sample_counts(&self, node: &Range<usize>) -> RankView<'_> {
        RankView {
            shift: self.label_bits,
            ..RankView::from_unpacked(&self.table[self.stride + node.start..], node.len())
        }
    }

    /// The first output's labels for `node`, in ascending order.
    #[inline(always)]
    pub fn labels(&self, node: &Range<usize>) -> RankView<'_> {
        RankView { shift: 0, mask: (1 << self.label_bits) - 1, ..self.sample_counts(node) }
    }

    /// The first output's regression target for the row at `position`.
    #[inline(always)]
    pub fn target(&self, position: usize) -> f64 {
        let read_half = |column: usize| u64::from(self.table[column * self.stride + position]);
        f64::from_bits(read_half(3) << 32 | read_half(2))
    }

    /// Copies the first output's regression targets for `node` to `output`, in full vectors.
    #[inline(always)]
    pub fn copy_targets<S: Simd>(&self, simd: S, node: &Range<usize>, output: &mut [f64]) {
        let (low_words, high_words) =
            self.table[2 * self.stride + node.start..].split_at(self.stride);
        let lane_count = S::u32s::LEN;
        let low_vectors =
            low_words[..node.len().next_multiple_of(lane_count)].chunks_exact(lane_count);
        let vectors = low_vectors.zip(high_words.chunks_exact(lane_count));
        for ((low_words, high_words), output) in vectors.zip(output.chunks_exact_mut(lane_count)) {
            let low_words = S::u32s::from_slice(simd, low_words).widen();
            let high_words = S::u32s::from_slice(simd, high_words).widen();
            store(S::f64s::from_bits((high_words.0 << 32) | low_words.0), output, 0);
            store(S::f64s::from_bits((high_words.1 << 32) | low_words.1), output, S::f64s::LEN);
        }
    }

    /// The position of each row of a sparse dataset.
    pub fn row_positions(&self) -> &[u32] {
        &self.row_positions
    }

    /// Copies the rows at `positions` to the scratch area after the tree's rows, and returns their
    /// new range.
    pub fn copy_to_scratch_node(&mut self, positions: impl Iterator<Item = usize>) -> Range<usize> {
        let mut node = self.scratch_start..self.scratch_start;
        for position in positions {
            for start in (0..self.column_count).map(|column| column * self.stride) {
                self.table[start + node.end] = self.table[start + position];
            }
            node.end += 1;
        }
        node
    }

    /// Partitions the rows of `node` as marked in `partition`. Unless `needs_row_ids`, the ids of
    /// rows in the block are not moved: the table and the block hold all their data. Unless
    /// `needs_ranks`, the block is not moved.
    #[inline(always)]
    pub fn partition_node<S: Simd>(
        &mut self,
        simd: S,
        node: &Range<usize>,
        partition: &mut Partition,
        needs_row_ids: bool,
        needs_ranks: bool,
    ) {
        let first_column = usize::from(!needs_row_ids && self.is_in_block(node));
        let column_count = self.column_count - first_column;
        let start = first_column * self.stride + node.start;
        partition.partition_table(simd, &mut self.table, column_count, self.stride, start);
        if needs_ranks && self.is_in_block(node) {
            let start = node.start - self.block_range.start;
            partition.partition_table(
                simd,
                &mut self.rank_block,
                self.block_word_count,
                self.block_stride,
                start,
            );
        }
        if !self.row_positions.is_empty() {
            self.update_row_positions(node.clone());
        }
    }

    pub(super) fn update_row_positions(&mut self, node: Range<usize>) {
        for (&row, position) in self.table[node.clone()].iter().zip(node) {
            self.row_positions[row as usize] = position as u32;
        }
    }
}
