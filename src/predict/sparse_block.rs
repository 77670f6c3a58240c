//! A small batch of wide sparse rows, interleaved so that it fits in the cache.

use std::ops::Range;

use super::feature_value::{FeatureValue, InterleavedF32, NonFiniteFlags};
use crate::data::SparseMatrix;
use crate::error::Result;
use crate::memory::{try_push, try_resize};

/// The line shared by all features that have no stored entry in the batch.
const ZERO_LINE: u32 = 1;

/// A line holds one slot's value for each row. Line 0 holds sentinels, and line 1 holds zeros.
#[derive(Default)]
pub(super) struct SparseBlock {
    lines: Vec<[InterleavedF32; InterleavedF32::INTERLEAVED_ROWS]>,
    /// The index into `lines` of each slot.
    line_by_slot: Vec<u32>,
    pub is_filled: bool,
    /// The slots that have a stored entry, and therefore a separate line.
    used_slots: Vec<usize>,
}

impl SparseBlock {
    /// Loads `rows`, of which there are at most [`FeatureValue::INTERLEAVED_ROWS`].
    pub fn scatter_rows(
        &mut self,
        sparse: &SparseMatrix,
        rows: Range<usize>,
        slot_count: usize,
    ) -> Result<NonFiniteFlags> {
        let zeros = [InterleavedF32::from_f64(0.0); _];
        let mut flags = NonFiniteFlags::default();
        self.used_slots.drain(..).for_each(|slot| self.line_by_slot[slot] = ZERO_LINE);
        try_resize(&mut self.line_by_slot, slot_count, ZERO_LINE)?;
        self.line_by_slot[0] = 0;
        self.lines.splice(.., [[InterleavedF32::SENTINEL; _], zeros]);
        for (batch_row, row) in rows.enumerate() {
            for (feature, value) in sparse.major_entries(row) {
                let line_index = &mut self.line_by_slot[feature + 1];
                if *line_index == ZERO_LINE {
                    *line_index = self.lines.len() as u32;
                    try_push(&mut self.lines, zeros)?;
                    try_push(&mut self.used_slots, feature + 1)?;
                }
                self.lines[*line_index as usize][batch_row] = InterleavedF32::from_f64(value);
                flags.record_value(value);
            }
        }
        Ok(flags)
    }

    /// The flattened lines, and the line index of each slot.
    pub fn values_and_line_indices(&self) -> (&[InterleavedF32], &[u32]) {
        (self.lines.as_flattened(), &self.line_by_slot)
    }
}
