//! Compressed sparse matrices, read in place.

use ndarray::ArrayView1;

use super::MatrixElement;
use crate::error::{Result, ensure};

/// An index array with 32-bit or 64-bit elements.
#[derive(Clone, Copy)]
pub enum Indices<'a> {
    /// 32-bit indices.
    I32(&'a [i32]),
    /// 64-bit indices.
    I64(&'a [i64]),
}

impl Indices<'_> {
    fn len(&self) -> usize {
        match self {
            Indices::I32(array) => array.len(),
            Indices::I64(array) => array.len(),
        }
    }

    /// A negative index wraps to a value that exceeds every array length.
    #[inline]
    fn get(&self, offset: usize) -> usize {
        match self {
            Indices::I32(array) => array[offset] as usize,
            Indices::I64(array) => array[offset] as usize,
        }
    }
}

/// A matrix in CSR or CSC format without duplicate entries. The major axis is the rows for CSR
/// and the columns for CSC.
pub struct SparseMatrix<'a> {
    shape: (usize, usize),
    is_csr: bool,
    indptr: Indices<'a>,
    indices: Indices<'a>,
    read_value: Box<dyn Fn(usize) -> f64 + Sync + 'a>,
}

impl<'a> SparseMatrix<'a> {
    /// Validates `indptr`, `indices` and `values` against each other and against `shape`.
    pub fn new<T: MatrixElement>(
        shape: (usize, usize),
        is_csr: bool,
        indptr: Indices<'a>,
        indices: Indices<'a>,
        values: ArrayView1<'a, T>,
    ) -> Result<Self> {
        let major_len = if is_csr { shape.0 } else { shape.1 };
        let minor_len = if is_csr { shape.1 } else { shape.0 };
        ensure!(
            indptr.len() == major_len + 1,
            "malformed sparse matrix: indptr has {} entries, expected {}",
            indptr.len(),
            major_len + 1
        );
        ensure!(
            (0..major_len).all(|index| indptr.get(index) <= indptr.get(index + 1)),
            "malformed sparse matrix: indptr must be non-negative and non-decreasing"
        );
        let entry_count = indptr.get(major_len);
        ensure!(
            entry_count <= indices.len().min(values.len()),
            "malformed sparse matrix: indptr ends at {}, but indices has {} entries and data has {}",
            entry_count as isize,
            indices.len(),
            values.len()
        );
        for offset in 0..entry_count {
            let index = indices.get(offset);
            ensure!(
                index < minor_len,
                "malformed sparse matrix: indices[{offset}] is {}, expected 0 <= index < {minor_len}",
                index as isize
            );
        }
        Ok(SparseMatrix {
            shape,
            is_csr,
            indptr,
            indices,
            read_value: Box::new(move |offset| values[offset].to_f64()),
        })
    }

    pub(crate) fn shape(&self) -> (usize, usize) {
        self.shape
    }

    pub(crate) fn is_csr(&self) -> bool {
        self.is_csr
    }

    /// Finds one value by binary search, which needs sorted indices.
    pub(super) fn get_value(&self, row: usize, column: usize) -> f64 {
        let major_index = if self.is_csr { row } else { column };
        let minor_index = if self.is_csr { column } else { row };
        let offsets = self.indptr.get(major_index)..self.indptr.get(major_index + 1);
        let start = offsets.start;
        let position = match self.indices {
            Indices::I32(array) => {
                array[offsets].binary_search_by_key(&minor_index, |&index| index as usize)
            }
            Indices::I64(array) => {
                array[offsets].binary_search_by_key(&minor_index, |&index| index as usize)
            }
        };
        position.map_or(0.0, |position| (self.read_value)(start + position))
    }

    /// Returns the stored `(minor_index, value)` pairs of one CSR row or CSC column.
    pub(crate) fn major_entries(&self, major_index: usize) -> impl Iterator<Item = (usize, f64)> {
        let offsets = self.indptr.get(major_index)..self.indptr.get(major_index + 1);
        offsets.map(|offset| (self.indices.get(offset), (self.read_value)(offset)))
    }
}
