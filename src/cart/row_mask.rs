//! A subset of a small subtree's rows as a bit mask, and the compaction of a column by it.

use fearless_simd::prelude::*;

use super::rank_view::RankView;
use crate::simd::{LaneCompression, store};

/// The maximum row count of a subtree kernel: one bit of a [`RowMask`] per row.
pub(super) const MAX_SUBTREE_ROWS: usize = 32;

/// One word per selected row, followed by padding.
#[derive(Clone, Copy, Default)]
#[repr(align(64))]
pub(super) struct CompactedRows(pub [u32; MAX_SUBTREE_ROWS]);

/// A set of row indices within a subtree. It iterates in ascending order.
#[derive(Clone, Copy, Default)]
pub(super) struct RowMask(pub u32);

impl Iterator for RowMask {
    type Item = usize;

    #[inline(always)]
    fn next(&mut self) -> Option<usize> {
        let row = (self.0 != 0).then(|| self.first_row())?;
        self.0 &= self.0 - 1;
        Some(row)
    }
}

impl RowMask {
    /// The first `row_count` rows. `row_count` must be at least 1.
    #[inline(always)]
    pub fn from_row_count(row_count: usize) -> RowMask {
        RowMask(u32::MAX >> (MAX_SUBTREE_ROWS - row_count))
    }

    #[inline(always)]
    pub fn row_count(self) -> usize {
        self.0.count_ones() as usize
    }

    /// The lowest row index. The mask must not be empty.
    #[inline(always)]
    pub fn first_row(self) -> usize {
        self.0.trailing_zeros() as usize % MAX_SUBTREE_ROWS
    }

    /// The highest row index. The mask must not be empty.
    #[inline(always)]
    pub fn last_row(self) -> usize {
        (self.0 | 1).ilog2() as usize
    }

    /// Copies the selected values of `column`, which must be padded to [`MAX_SUBTREE_ROWS`], to the
    /// start of `output`. It writes only zeros and values of `column`.
    #[inline(always)]
    pub fn compact_column<S: Simd>(self, simd: S, column: RankView, output: &mut CompactedRows) {
        let column = RankView { words: &column.words[..MAX_SUBTREE_ROWS], ..column };
        for offset in (0..MAX_SUBTREE_ROWS).step_by(S::u32s::LEN) {
            let compression = LaneCompression::new(simd, self.0 >> offset);
            let preceding_count = (self.0 & ((1 << offset) - 1)).count_ones() as usize;
            let selected = compression.apply(column.load_vector(simd, offset));
            store(selected, &mut output.0, preceding_count.min(offset));
        }
    }
}
