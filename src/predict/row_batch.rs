//! A batch of input rows, copied into the layout that the traversals read.

use std::ops::Range;

use fearless_simd::Level;

use super::feature_value::{FeatureValue, InterleavedF32, NonFiniteFlags};
use super::row_view::{RowView, VectorRows};
use super::sparse_block::SparseBlock;
use crate::data::{Matrix, SparseMatrix};
use crate::error::{Error, Result};
use crate::memory::{try_push, try_resize};
use crate::model::Model;

/// Sparse rows with more features than this are stored in a [`SparseBlock`].
pub(super) const WIDE_SPARSE_FEATURE_COUNT: usize = 2048;
/// The minimum row count at which the SIMD traversals are faster than the interleaved one.
pub(super) const MIN_VECTORIZED_ROWS: usize = 192;
/// In rows of a multiple of this many `f32`, the values of a column compete for a few cache sets. The
/// sentinel of a copied row prevents that.
const CONFLICTING_ROW_LEN: usize = 64;

/// Rows of `stride` values, each with [`FeatureValue::SENTINEL`] in slot 0.
pub(crate) struct RowBatch {
    /// Filled if the batch is vectorized, or if some tree has only `f32` thresholds and no value is
    /// missing.
    pub(super) f32_rows: RowBuffer<f32>,
    /// Replaces `f32_rows` for a small batch of wide sparse rows.
    pub(super) sparse_block: SparseBlock,
    /// Replaces `f32_rows` if some value is missing.
    pub(super) f32_pair_rows: RowBuffer<[f32; 2]>,
    /// Filled if the `f32` layouts are insufficient for some tree.
    pub(super) f64_rows: RowBuffer<f64>,
    pub(super) stride: usize,
    /// `0..row_count`.
    pub(super) row_indices: Vec<u32>,
    pub(super) has_missing: bool,
    /// Whether the batch has been loaded for [`RowBatch::get_vector_rows`].
    pub(super) is_vectorized: bool,
    /// The instruction set of the traversal kernels. The default is the best that the CPU has.
    pub(super) simd_level: Level,
}

impl Default for RowBatch {
    fn default() -> Self {
        RowBatch {
            f32_rows: RowBuffer::default(),
            sparse_block: SparseBlock::default(),
            f32_pair_rows: RowBuffer::default(),
            f64_rows: RowBuffer::default(),
            stride: 0,
            row_indices: Vec::new(),
            has_missing: false,
            is_vectorized: false,
            simd_level: Level::new(),
        }
    }
}

#[derive(Default)]
pub(super) struct RowBuffer<T> {
    pub values: Vec<T>,
    pub is_filled: bool,
    /// The offsets written by `scatter_rows`, which must be zeroed before the next batch.
    dirty_offsets: Vec<usize>,
}

impl<T: FeatureValue> RowBuffer<T> {
    /// Resizes to `row_count` rows, and returns the values that follow the first sentinel.
    fn resize(&mut self, row_count: usize, stride: usize) -> Result<&mut [T]> {
        self.dirty_offsets.drain(..).for_each(|offset| self.values[offset] = T::from_f64(0.0));
        let initialized_rows = row_count.min(self.values.len() / stride);
        try_resize(&mut self.values, row_count * stride, T::from_f64(0.0))?;
        (initialized_rows..row_count).for_each(|row| self.values[row * stride] = T::SENTINEL);
        Ok(&mut self.values[1..])
    }

    fn scatter_rows(
        &mut self,
        sparse: &SparseMatrix,
        rows: Range<usize>,
        stride: usize,
    ) -> Result<NonFiniteFlags> {
        let mut flags = NonFiniteFlags::default();
        self.resize(rows.len(), stride)?;
        for (row, row_offset) in rows.zip((0..).step_by(stride)) {
            for (feature, value) in sparse.major_entries(row) {
                let offset = row_offset + feature + 1;
                self.values[offset] = T::from_f64(value);
                try_push(&mut self.dirty_offsets, offset)?;
                flags.record_value(value);
            }
        }
        Ok(flags)
    }
}

/// Counts the `values` that satisfy `predicate`. The `u32` partial sums vectorize.
#[inline(always)]
fn count_matching<T: Copy>(values: &[T], predicate: impl Fn(T) -> bool) -> usize {
    let count_chunk =
        |chunk: &[T]| chunk.iter().map(|&value| u32::from(predicate(value))).sum::<u32>() as usize;
    values.chunks(1 << 20).map(count_chunk).sum()
}

impl RowBatch {
    /// Copies `rows` in the layouts that the trees of `model` need. An infinite value is an error.
    pub fn load(&mut self, model: &Model, matrix: Matrix, rows: Range<usize>) -> Result<()> {
        let is_vectorized = rows.len() >= MIN_VECTORIZED_ROWS;
        self.load_layouts(model, matrix, rows, is_vectorized)
    }

    /// Like [`RowBatch::load`], for the SIMD traversals if `is_vectorized`.
    pub(super) fn load_layouts(
        &mut self,
        model: &Model,
        matrix: Matrix,
        rows: Range<usize>,
        is_vectorized: bool,
    ) -> Result<()> {
        let requirements = model.requirements();
        self.reset(matrix, &rows);
        self.is_vectorized = is_vectorized;
        if requirements.needs_f32 || is_vectorized {
            let flags = self.fill_f32(matrix, rows.clone())?;
            // An infinite `f32` may be a large finite `f64`, so the check needs the exact values.
            let needs_f64 = requirements.needs_f64
                || flags.has_infinite
                || (flags.has_missing && requirements.splits_missing_fractionally);
            if !needs_f64 {
                return Ok(());
            }
        }
        self.fill_f64(matrix, rows)
    }

    /// Copies `rows` as `f64`, for [`RowBatch::row`]. An infinite value is an error.
    pub fn load_f64(&mut self, matrix: Matrix, rows: Range<usize>) -> Result<()> {
        self.reset(matrix, &rows);
        self.fill_f64(matrix, rows)
    }

    /// Selects `rows` without copying them, and returns their values. Returns `None` if one is
    /// infinite, or if a copy is required or faster.
    pub(super) fn borrow_f32_rows<'a>(
        &mut self,
        matrix: Matrix<'a>,
        rows: Range<usize>,
    ) -> Option<&'a [f32]> {
        let Matrix::Dense(dense) = matrix else { return None };
        if dense.shape().1.is_multiple_of(CONFLICTING_ROW_LEN) {
            return None;
        }
        self.reset(matrix, &rows);
        dense.borrow_f32_rows(rows).filter(|values| count_matching(values, f32::is_infinite) == 0)
    }

    /// The feature values of `row`. The batch must have been loaded as `f64`.
    pub fn row(&self, row: usize) -> &[f64] {
        &self.get_slots(row)[1..]
    }

    /// [`RowBatch::row`], preceded by the sentinel.
    #[inline]
    pub(super) fn get_slots(&self, row: usize) -> &[f64] {
        &self.f64_rows.values[row * self.stride..][..self.stride]
    }

    /// The rows of a vectorized batch.
    pub(super) fn get_vector_rows(&self) -> VectorRows<'_> {
        assert!(self.is_vectorized);
        VectorRows {
            f32_view: RowView::new(&self.f32_rows.values, self.stride),
            f64_values: &self.f64_rows.values,
            has_missing: self.has_missing,
        }
    }

    /// The number of rows in the batch.
    pub fn row_count(&self) -> usize {
        self.row_indices.len()
    }

    fn reset(&mut self, matrix: Matrix, rows: &Range<usize>) {
        self.stride = matrix.shape().1 + 1;
        self.row_indices.clear();
        self.row_indices.extend(0..rows.len() as u32);
        self.f32_rows.is_filled = false;
        self.sparse_block.is_filled = false;
        self.f32_pair_rows.is_filled = false;
        self.f64_rows.is_filled = false;
        self.has_missing = false;
        self.is_vectorized = false;
    }

    fn fill_f32(&mut self, matrix: Matrix, rows: Range<usize>) -> Result<NonFiniteFlags> {
        let row_count = rows.len();
        let stride = self.stride;
        let block_rows = InterleavedF32::INTERLEAVED_ROWS;
        let uses_sparse_block = matches!(matrix, Matrix::Sparse(_))
            && matrix.shape().1 > WIDE_SPARSE_FEATURE_COUNT
            && (block_rows / 2..=block_rows).contains(&row_count);
        let flags = match matrix {
            Matrix::Sparse(sparse) => {
                let flags = if uses_sparse_block {
                    self.sparse_block.scatter_rows(sparse, rows.clone(), stride)?
                } else {
                    self.f32_rows.scatter_rows(sparse, rows.clone(), stride)?
                };
                if flags.has_missing && !self.is_vectorized {
                    self.f32_pair_rows.scatter_rows(sparse, rows, stride)?;
                }
                flags
            }
            Matrix::Dense(dense) => {
                let values = self.f32_rows.resize(row_count, stride)?;
                dense.read_rows_f32(rows, values, stride);
                let sentinel_count = row_count - 1;
                let non_finite_count =
                    count_matching(values, |value| !value.is_finite()) - sentinel_count;
                let missing_count =
                    if non_finite_count == 0 { 0 } else { count_matching(values, f32::is_nan) };
                if missing_count > 0 && !self.is_vectorized {
                    let pairs = self.f32_pair_rows.resize(row_count, stride)?;
                    for (pair, value) in pairs.iter_mut().zip(values) {
                        *pair = FeatureValue::from_f64(f64::from(*value));
                    }
                }
                NonFiniteFlags {
                    has_missing: missing_count > 0,
                    has_infinite: non_finite_count > missing_count,
                }
            }
        };
        self.has_missing = flags.has_missing;
        self.f32_pair_rows.is_filled = flags.has_missing && !self.is_vectorized;
        self.f32_rows.is_filled = !self.f32_pair_rows.is_filled && !uses_sparse_block;
        self.sparse_block.is_filled = !flags.has_missing && uses_sparse_block;
        Ok(flags)
    }

    fn fill_f64(&mut self, matrix: Matrix, rows: Range<usize>) -> Result<()> {
        let row_count = rows.len();
        let stride = self.stride;
        let flags = match matrix {
            Matrix::Sparse(sparse) => self.f64_rows.scatter_rows(sparse, rows, stride)?,
            Matrix::Dense(dense) => {
                let values = self.f64_rows.resize(row_count, stride)?;
                dense.read_rows(rows, values, stride);
                let sentinel_count = row_count - 1;
                NonFiniteFlags {
                    has_missing: count_matching(values, f64::is_nan) > sentinel_count,
                    has_infinite: count_matching(values, f64::is_infinite) > 0,
                }
            }
        };
        self.f64_rows.is_filled = true;
        self.has_missing = flags.has_missing;
        if flags.has_infinite
            && let Some(offset) = self.f64_rows.values.iter().position(|value| value.is_infinite())
        {
            return Err(Error::InfiniteValue { feature: offset % stride - 1 });
        }
        Ok(())
    }
}
