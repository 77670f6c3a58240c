//! The subset of a batch that each tree predicts.

/// Selects rows of a batch for each tree.
#[derive(Clone, Copy)]
pub(crate) enum RowSelection<'a> {
    All,
    /// The rows whose bit is set in the tree's mask. Row 0 of the batch is bit `row_offset`.
    Masked {
        masks: &'a [Vec<u64>],
        row_offset: usize,
    },
}

impl RowSelection<'_> {
    /// Returns the selected elements of `batch_rows`, which are stored in `buffer` if masked.
    #[inline]
    pub(super) fn select_rows<'a>(
        self,
        tree_index: usize,
        batch_rows: &'a [u32],
        buffer: &'a mut Vec<u32>,
    ) -> &'a [u32] {
        let RowSelection::Masked { masks, row_offset } = self else {
            return batch_rows;
        };
        buffer.resize(batch_rows.len(), 0);
        let mut selected_count = 0;
        for (&row, bit) in batch_rows.iter().zip(row_offset..) {
            buffer[selected_count] = row;
            selected_count += (masks[tree_index][bit / 64] >> (bit % 64) & 1) as usize;
        }
        &buffer[..selected_count]
    }
}
