//! Copies of input rows with random access to individual values.

use std::ops::Range;

use crate::data::{DenseMatrix, Matrix};
use crate::error::{Error, Result};
use crate::memory::{try_from_iter, try_with_capacity};
use crate::parallel::Job;

/// The number of values that are copied between two checks for cancellation.
const VALUES_PER_CANCELLATION_CHECK: usize = 1 << 20;

/// Values by row and slot. As in [`crate::tree::Node`], slot 0 holds a sentinel and the features
/// follow. The sentinel is NaN, except in [`DenseRows::try_copy_f32`].
pub(super) trait ValueLookup: Sync {
    fn get(&self, row: usize, slot: usize) -> f64;
}

/// Rows in row-major order.
pub(super) struct DenseRows<T> {
    values: Vec<T>,
    stride: usize,
}

impl<T: Copy> DenseRows<T> {
    /// Copies `rows` in chunks. `read_rows` is the [`DenseMatrix`] method for `T`.
    fn copy_from<'a>(
        dense: &'a dyn DenseMatrix,
        rows: Range<usize>,
        sentinel: T,
        job: &Job,
        read_rows: fn(&'a dyn DenseMatrix, Range<usize>, &mut [T], usize),
    ) -> Result<DenseRows<T>> {
        let stride = dense.shape().1 + 1;
        let chunk_rows = (VALUES_PER_CANCELLATION_CHECK / stride).max(1);
        let mut values = try_with_capacity(rows.len().saturating_mul(stride))?;
        for start_row in rows.clone().step_by(chunk_rows) {
            job.check_cancelled()?;
            let chunk = start_row..rows.end.min(start_row + chunk_rows);
            let offset = values.len();
            values.resize(offset + chunk.len() * stride, sentinel);
            read_rows(dense, chunk, &mut values[offset + 1..], stride);
        }
        Ok(DenseRows { values, stride })
    }
}

impl DenseRows<f32> {
    /// Copies all rows as `f32`, with negative infinity as the sentinel. Returns `None` if `matrix`
    /// is sparse, or if a value is missing or overflows `f32`.
    pub fn try_copy_f32(matrix: Matrix, job: &Job) -> Result<Option<DenseRows<f32>>> {
        let Matrix::Dense(dense) = matrix else { return Ok(None) };
        let row_count = dense.shape().0;
        let rows = DenseRows::copy_from(
            dense,
            0..row_count,
            f32::NEG_INFINITY,
            job,
            DenseMatrix::read_rows_f32,
        )?;
        // Slot 0 accounts for one non-finite value per row.
        let non_finite_count = rows.values.iter().filter(|value| !value.is_finite()).count();
        Ok((non_finite_count == row_count).then_some(rows))
    }
}

impl<T> DenseRows<T> {
    /// The row-major values, and the number of values per row.
    #[inline(always)]
    pub fn values_and_stride(&self) -> (&[T], usize) {
        (&self.values, self.stride)
    }
}

impl<T: Copy + Into<f64> + Sync> ValueLookup for DenseRows<T> {
    #[inline(always)]
    fn get(&self, row: usize, slot: usize) -> f64 {
        self.values[row * self.stride + slot].into()
    }
}

struct SparseEntry {
    slot: usize,
    value: f64,
}

/// The stored entries of each sparse row, in ascending slot order.
pub(super) struct SparseRows(Vec<Vec<SparseEntry>>);

impl ValueLookup for SparseRows {
    #[inline]
    fn get(&self, row: usize, slot: usize) -> f64 {
        let entries = &self.0[row];
        let index = entries.binary_search_by_key(&slot, |entry| entry.slot);
        index.map_or(0.0, |index| entries[index].value)
    }
}

/// An `f64` copy of a range of rows, indexed from 0. Sparse rows stay sparse.
pub(super) enum RowStore {
    Dense(DenseRows<f64>),
    Sparse(SparseRows),
}

impl RowStore {
    /// Copies `rows`. An infinite value is an error.
    pub fn from_matrix(matrix: Matrix, rows: Range<usize>, job: &Job) -> Result<RowStore> {
        let store = match matrix {
            Matrix::Dense(dense) => RowStore::Dense(DenseRows::copy_from(
                dense,
                rows,
                f64::NAN,
                job,
                DenseMatrix::read_rows,
            )?),
            Matrix::Sparse(sparse) => {
                let mut entries_by_row = try_with_capacity(rows.len())?;
                for row in rows {
                    let sentinel = SparseEntry { slot: 0, value: f64::NAN };
                    let stored = sparse
                        .major_entries(row)
                        .map(|(feature, value)| SparseEntry { slot: feature + 1, value });
                    let mut entries = try_from_iter(std::iter::once(sentinel).chain(stored))?;
                    entries.sort_unstable_by_key(|entry| entry.slot);
                    entries_by_row.push(entries);
                }
                RowStore::Sparse(SparseRows(entries_by_row))
            }
        };
        match store.find_infinite_slot() {
            Some(slot) => Err(Error::InfiniteValue { feature: slot - 1 }),
            None => Ok(store),
        }
    }

    fn find_infinite_slot(&self) -> Option<usize> {
        match self {
            RowStore::Dense(DenseRows { values, stride }) => {
                values.iter().position(|value| value.is_infinite()).map(|offset| offset % stride)
            }
            RowStore::Sparse(SparseRows(entries_by_row)) => {
                let mut entries = entries_by_row.iter().flatten();
                entries.find(|entry| entry.value.is_infinite()).map(|entry| entry.slot)
            }
        }
    }
}

impl ValueLookup for RowStore {
    #[inline]
    fn get(&self, row: usize, slot: usize) -> f64 {
        match self {
            RowStore::Dense(rows) => rows.get(row, slot),
            RowStore::Sparse(rows) => rows.get(row, slot),
        }
    }
}
