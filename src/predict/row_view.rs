//! A view of rows that is validated once, so that traversals can read it without bounds checks.

use super::feature_value::{FeatureValue, InterleavedF32};
use super::sparse_block::SparseBlock;
use crate::tree::Tree;

/// Rows of `slot_count` values: [`FeatureValue::SENTINEL`] in slot 0, then one value per feature.
///
/// A row is identified by its offset. Rows are contiguous, or interleaved in one [`SparseBlock`].
#[derive(Clone, Copy)]
pub(super) struct RowView<'a, T> {
    values: &'a [T],
    slot_count: usize,
    /// For a [`SparseBlock`], the line index of each slot. Otherwise empty.
    line_by_slot: &'a [u32],
    /// The difference between the offsets of consecutive rows.
    stride: u32,
    /// `ceil(2^32 / stride)`, which replaces a division by a multiplication.
    inverse_stride: u64,
    last_row: u32,
}

/// The rows as the SIMD traversals read them.
#[derive(Clone, Copy)]
pub(super) struct VectorRows<'a> {
    /// All values, including the missing ones.
    pub f32_view: RowView<'a, f32>,
    /// The exact values at the same offsets, if some node has an indirect payload.
    pub f64_values: &'a [f64],
    pub has_missing: bool,
}

impl<'a> RowView<'a, InterleavedF32> {
    pub fn from_sparse_block(block: &'a SparseBlock) -> Self {
        let (values, line_by_slot) = block.values_and_line_indices();
        assert!(line_by_slot[0] == 0);
        assert!(values[..InterleavedF32::INTERLEAVED_ROWS].iter().all(|value| value.is_sentinel()));
        RowView {
            values,
            slot_count: line_by_slot.len(),
            line_by_slot,
            stride: 1,
            inverse_stride: 1 << 32,
            last_row: InterleavedF32::INTERLEAVED_ROWS as u32 - 1,
        }
    }
}

impl<'a, T: FeatureValue> RowView<'a, T> {
    pub fn new(values: &'a [T], slot_count: usize) -> Self {
        const { assert!(T::INTERLEAVED_ROWS == 1) };
        let row_count = values.len() / slot_count;
        assert!(row_count > 0 && values.len() == row_count * slot_count);
        assert!(values.len() <= u32::MAX as usize);
        assert!(values.iter().step_by(slot_count).all(|value| value.is_sentinel()));
        RowView {
            values,
            slot_count,
            line_by_slot: &[],
            stride: slot_count as u32,
            inverse_stride: (1u64 << 32).div_ceil(slot_count as u64),
            last_row: row_count as u32 - 1,
        }
    }

    /// Asserts that the rows contain every feature that `tree` can test.
    #[inline(always)]
    pub fn assert_covers_features(&self, tree: &Tree) {
        assert!(self.slot_count > tree.header().feature_count);
    }

    pub fn row_count(&self) -> usize {
        self.last_row as usize + 1
    }

    /// The offset of `row`. The index is clamped, so the result is always a valid row offset.
    #[inline(always)]
    pub fn row_offset(&self, row: u32) -> u32 {
        row.min(self.last_row) * self.stride
    }

    /// The inverse of [`RowView::row_offset`].
    #[inline(always)]
    pub fn row_index(&self, row_offset: u32) -> u32 {
        ((u64::from(row_offset) * self.inverse_stride) >> 32) as u32
    }

    /// The offset of `slot` relative to the start of a row.
    #[inline(always)]
    pub fn slot_offset(&self, slot: usize) -> usize {
        if T::INTERLEAVED_ROWS == 1 {
            slot
        } else {
            self.line_by_slot[slot] as usize * T::INTERLEAVED_ROWS
        }
    }

    /// A pointer to slot 0 of the row at `row_offset`.
    #[inline(always)]
    pub fn row_ptr(&self, row_offset: u32) -> *const T {
        self.values.as_ptr().wrapping_add(row_offset as usize)
    }
}
