//! The two kinds of bit sets: patterns, with a bit per slot, and masks, with a bit per background row.

/// The number of bits in a pattern.
pub(super) const MAX_SLOTS: usize = u64::BITS as usize;
/// A bit set of background rows.
pub(super) type RowMask = u128;
/// The number of background rows in a [`RowMask`].
pub(super) const MASK_ROWS: usize = RowMask::BITS as usize;

/// Returns the mask of the first `row_count` rows, from 1 to [`MASK_ROWS`].
pub(super) fn mask_first_rows(row_count: usize) -> RowMask {
    RowMask::MAX >> (MASK_ROWS - row_count)
}

/// The column of each slot. A traversal in preorder overwrites only the slots that it has left.
pub(super) struct PathColumns(pub [u32; MAX_SLOTS]);

impl Default for PathColumns {
    fn default() -> PathColumns {
        PathColumns([0; MAX_SLOTS])
    }
}

impl PathColumns {
    /// Returns the slot of `column` among the first `slot_count`, or else assigns it the next one.
    #[inline(always)]
    pub fn assign_slot(&mut self, slot_count: usize, column: u32) -> usize {
        let slot = self.0[..slot_count].iter().position(|&other| other == column);
        let slot = slot.unwrap_or(slot_count);
        self.0[slot] = column;
        slot
    }
}
