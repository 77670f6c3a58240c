//! Selection of per-row values by row index.

use crate::error::Result;
use crate::memory::try_collect;

/// Returns the elements of `values` at `row_indices`.
pub(crate) fn select_rows<T: Copy>(values: &[T], row_indices: &[u32]) -> Result<Vec<T>> {
    try_collect(row_indices.iter().map(|&row| values[row as usize]))
}
