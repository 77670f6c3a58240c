//! The row-major (CSR) index of the stored entries of sparse ranked features.

use super::RankedColumn;
use crate::error::Result;
use crate::memory::try_zeroed;

pub(crate) struct SparsityPattern {
    /// The offset in `features` of each row's first entry, followed by `features.len()`.
    row_offsets: Vec<usize>,
    features: Vec<u32>,
}

impl SparsityPattern {
    pub fn new(columns: &[RankedColumn], row_count: usize) -> Result<SparsityPattern> {
        let mut row_offsets = try_zeroed::<usize>(row_count + 1)?;
        for column in columns {
            column.ranks.for_each_entry(row_count, |row, _| row_offsets[row as usize] += 1);
        }
        for row in 1..=row_count {
            row_offsets[row] += row_offsets[row - 1];
        }
        let mut features = try_zeroed::<u32>(row_offsets[row_count])?;
        for (column, feature) in columns.iter().zip(0..) {
            column.ranks.for_each_entry(row_count, |row, _| {
                row_offsets[row as usize] -= 1;
                features[row_offsets[row as usize]] = feature;
            });
        }
        Ok(SparsityPattern { row_offsets, features })
    }

    /// The features for which `row` has a stored entry.
    #[inline]
    pub fn row_features(&self, row: u32) -> &[u32] {
        &self.features[self.row_offsets[row as usize]..self.row_offsets[row as usize + 1]]
    }

    /// The mean number of stored entries per row, rounded up.
    #[inline]
    pub fn mean_entries_per_row(&self) -> usize {
        self.features.len().div_ceil(self.row_offsets.len() - 1)
    }
}
