//! Loads and reads the block of packed ranks that is partitioned together with a subtree's rows.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::table::RowTable;
use crate::cart::rank_view::RankView;
use crate::cart::row_mask::{CompactedRows, MAX_SUBTREE_ROWS};
use crate::data::{RankField, RankPacking, RankedFeatures};
use crate::error::Result;
use crate::simd::compute_padded_stride;

impl RowTable {
    /// Whether `node`'s ranks are in the block.
    #[inline(always)]
    pub fn is_in_block(&self, node: &Range<usize>) -> bool {
        self.block_range.contains(&node.start)
    }

    /// Whether some features of the block must be read with [`RowTable::unpack_ranks`].
    #[inline(always)]
    pub fn has_streamed_fields(&self) -> bool {
        self.has_streamed_fields
    }

    /// Whether `feature` must be read with [`RowTable::unpack_ranks`].
    #[inline(always)]
    pub fn is_streamed(&self, feature: usize) -> bool {
        self.has_streamed_fields && self.rank_fields[feature].is_streamed
    }

    /// The ranks of a feature in `node`, which must be in the block. Of a streamed feature, they
    /// lack the bits in the next word.
    #[inline(always)]
    pub fn block_ranks(&self, node: &Range<usize>, feature: usize) -> RankView<'_> {
        let RankField { word_index, shift, mask, .. } = self.rank_fields[feature];
        let start = word_index as usize * self.block_stride + node.start - self.block_range.start;
        RankView { words: &self.rank_block[start..], shift, mask, len: node.len() }
    }

    /// Copies the ranks of a streamed feature to `output`, from the first row of `node` on. The
    /// length of `output` must be a multiple of the vector length.
    #[inline(always)]
    pub fn unpack_ranks<S: Simd>(
        &self,
        simd: S,
        node: &Range<usize>,
        feature: usize,
        output: &mut [u32],
    ) {
        let RankView { words, shift, mask, .. } = self.block_ranks(node, feature);
        let lane_count = S::u32s::LEN;
        let low_vectors = words[..output.len()].chunks_exact(lane_count);
        let high_vectors = words[self.block_stride..][..output.len()].chunks_exact(lane_count);
        let outputs = output.chunks_exact_mut(lane_count);
        // At a shift of 0, a field is in one word, and the mask clears the top bit.
        let high_shift = (u32::BITS - shift).min(u32::BITS - 1);
        for ((low_words, high_words), ranks) in low_vectors.zip(high_vectors).zip(outputs) {
            let low_bits = S::u32s::from_slice(simd, low_words) >> shift;
            let high_bits = S::u32s::from_slice(simd, high_words) << high_shift;
            ((low_bits | high_bits) & mask).store_slice(ranks);
        }
    }

    /// The ranks of any feature in a `subtree` of the block, padded to [`MAX_SUBTREE_ROWS`]. They
    /// may be stored in `buffer`.
    #[inline(always)]
    pub fn read_subtree_ranks<'a, S: Simd>(
        &'a self,
        simd: S,
        subtree: &Range<usize>,
        feature: usize,
        buffer: &'a mut CompactedRows,
    ) -> RankView<'a> {
        if !self.is_streamed(feature) {
            return self.block_ranks(subtree, feature);
        }
        self.unpack_ranks(simd, subtree, feature, &mut buffer.0);
        RankView::from_unpacked(&buffer.0, subtree.len())
    }

    /// Allocates the block for the rows at `range`, with `word_count` words each.
    pub(super) fn reserve_block(&mut self, range: Range<usize>, word_count: usize) -> Result<()> {
        self.block_stride = compute_padded_stride(range.len());
        self.block_range = range;
        self.block_word_count = word_count;
        let capacity = self.block_stride * (word_count + 1) + MAX_SUBTREE_ROWS;
        self.rank_block.try_reserve_scratch(capacity)
    }

    /// Copies the ranks of `node` to the block, so that they are partitioned with its rows from now
    /// on.
    #[simd]
    pub fn load_rank_block<S: Simd>(
        &mut self,
        _simd: S,
        features: &RankedFeatures,
        packing: &RankPacking,
        node: &Range<usize>,
    ) -> Result<()> {
        let words = packing.try_word_columns(&features.columns, features.row_count())?;
        self.reserve_block(node.clone(), packing.word_count())?;
        if self.rank_fields.is_empty() {
            self.rank_fields.clone_from(&packing.fields);
            self.has_streamed_fields = !packing.streamed_features.is_empty();
        }
        let stride = self.block_stride;
        let mut block = std::mem::take(&mut self.rank_block);
        let row_ids = self.row_ids_for_gather(node);
        let (columns, padding) = block.split_at_mut(stride * packing.word_count());
        for (word, output) in words.zip(columns.chunks_exact_mut(stride)) {
            row_ids.gather_ranks(word, output);
        }
        for &feature in &packing.streamed_features {
            row_ids.gather_ranks(&features.columns[feature].ranks, padding);
            append_field(&padding[..node.len()], packing.fields[feature], columns, stride);
        }
        self.rank_block = block;
        Ok(())
    }
}

/// Writes `ranks` to the next `field` of the bit stream in `columns`, which are `stride` apart.
#[inline(always)]
fn append_field(ranks: &[u32], field: RankField, columns: &mut [u32], stride: usize) {
    let RankField { word_index, shift, mask, .. } = field;
    let (words, next_words) = columns[word_index as usize * stride..].split_at_mut(stride);
    let preceding_mask = (1 << shift) - 1;
    for (word, rank) in words.iter_mut().zip(ranks) {
        *word = *word & preceding_mask | rank << shift;
    }
    if shift + mask.count_ones() > u32::BITS {
        for (word, rank) in next_words.iter_mut().zip(ranks) {
            *word = rank >> (u32::BITS - shift);
        }
    }
}
