//! Tiled, zero-copy reads from arrays of any numeric type.

use std::ops::Range;

use ndarray::{ArrayView2, s};

use crate::simd::prefetch;

/// The prefetch distance, in rows.
const PREFETCH_DISTANCE: usize = 32;
/// A tree that reads a few features per row does not use most cache lines of a longer row.
const MAX_PREFETCHED_ROW_BYTES: usize = 512;

/// An element of an input array.
pub trait MatrixElement: Copy + Sync {
    /// Converts the element to a feature value.
    fn to_f64(self) -> f64;

    /// Returns `elements` if their type is `f32`.
    fn as_f32_slice(_elements: &[Self]) -> Option<&[f32]> {
        None
    }
}

impl MatrixElement for f32 {
    #[inline(always)]
    fn to_f64(self) -> f64 {
        self.into()
    }

    fn as_f32_slice(elements: &[f32]) -> Option<&[f32]> {
        Some(elements)
    }
}

macro_rules! impl_matrix_element {
    ($($type:ty),+) => {$(
        impl MatrixElement for $type {
            #[inline(always)]
            fn to_f64(self) -> f64 {
                self as f64
            }
        }
    )+};
}
impl_matrix_element!(f64, i8, i16, i32, i64, u8, u16, u32, u64);

mod private {
    pub trait Sealed {}

    impl<T> Sealed for ndarray::ArrayView2<'_, T> {}
}

/// A type-erased 2D array, so that its callers are not monomorphized per element type.
///
/// The trait is sealed: tree traversal keeps a sentinel between the rows of `output`, and relies on
/// these methods not to overwrite it.
pub trait DenseMatrix: Sync + private::Sealed {
    /// Returns `(row_count, feature_count)`.
    fn shape(&self) -> (usize, usize);

    /// Copies the first `output.len() / columns.len()` of `rows` into `output`, in column-major
    /// order. The subsequent `rows` may be prefetched.
    fn read_tile(&self, rows: &[u32], columns: Range<usize>, output: &mut [f64]);

    /// Copies the value of each of `rows` in `column` into `output`.
    fn gather_column(&self, column: usize, rows: &[u32], output: &mut [f64]);

    /// Prefetches `rows`, if each is contiguous and spans only a few cache lines.
    fn prefetch_rows(&self, rows: &[u32]);

    /// Returns `rows` without a copy, if they are `f32` values in row-major order.
    fn borrow_f32_rows(&self, rows: Range<usize>) -> Option<&[f32]>;

    /// Copies entire rows into `output`, at intervals of `stride` elements.
    fn read_rows(&self, rows: Range<usize>, output: &mut [f64], stride: usize);

    /// Like [`DenseMatrix::read_rows`], but rounds to `f32`.
    fn read_rows_f32(&self, rows: Range<usize>, output: &mut [f32], stride: usize);
}

impl<T: MatrixElement> DenseMatrix for ArrayView2<'_, T> {
    fn shape(&self) -> (usize, usize) {
        self.dim()
    }

    fn read_tile(&self, rows: &[u32], columns: Range<usize>, output: &mut [f64]) {
        let row_count = output.len() / columns.len();
        if let Some(elements) = self.as_slice() {
            let slice_row = |row: u32| &elements[row as usize * self.ncols()..][columns.clone()];
            for (row_offset, &row) in rows[..row_count].iter().enumerate() {
                if let Some(upcoming_values) =
                    rows.get(row_offset + PREFETCH_DISTANCE).copied().map(slice_row)
                {
                    prefetch_slice(upcoming_values);
                }
                for (column_offset, value) in slice_row(row).iter().enumerate() {
                    output[column_offset * row_count + row_offset] = value.to_f64();
                }
            }
            return;
        }
        for (column, output) in columns.zip(output.chunks_exact_mut(row_count)) {
            self.gather_column(column, rows, output);
        }
    }

    fn gather_column(&self, column: usize, rows: &[u32], output: &mut [f64]) {
        let values = self.column(column);
        for (element, &row) in output.iter_mut().zip(rows) {
            *element = values[row as usize].to_f64();
        }
    }

    fn prefetch_rows(&self, rows: &[u32]) {
        let Some(elements) = self.as_slice() else { return };
        if self.ncols() * size_of::<T>() > MAX_PREFETCHED_ROW_BYTES {
            return;
        }
        for &row in rows {
            prefetch_slice(&elements[row as usize * self.ncols()..][..self.ncols()]);
        }
    }

    fn borrow_f32_rows(&self, rows: Range<usize>) -> Option<&[f32]> {
        T::as_f32_slice(self.slice(s![rows, ..]).to_slice()?)
    }

    fn read_rows(&self, rows: Range<usize>, output: &mut [f64], stride: usize) {
        copy_rows(self.slice(s![rows, ..]), output, stride, T::to_f64);
    }

    fn read_rows_f32(&self, rows: Range<usize>, output: &mut [f32], stride: usize) {
        copy_rows(self.slice(s![rows, ..]), output, stride, |value| value.to_f64() as f32);
    }
}

/// Prefetches every cache line of `values`, which must not be empty.
#[inline(always)]
fn prefetch_slice<T>(values: &[T]) {
    values.iter().step_by(64 / size_of::<T>()).for_each(prefetch);
    prefetch(&values[values.len() - 1]);
}

fn copy_rows<T: MatrixElement, U>(
    source: ArrayView2<T>,
    destination: &mut [U],
    stride: usize,
    convert: impl Fn(T) -> U,
) {
    if let Some(elements) = source.as_slice() {
        for (values, output) in
            elements.chunks_exact(source.ncols()).zip(destination.chunks_mut(stride))
        {
            output.iter_mut().zip(values).for_each(|(element, &value)| *element = convert(value));
        }
        return;
    }
    // A block of rows consumes entire cache lines of a column-major array.
    const BLOCK_ROWS: usize = 64;
    for (block, destination) in source
        .axis_chunks_iter(ndarray::Axis(0), BLOCK_ROWS)
        .zip(destination.chunks_mut(BLOCK_ROWS * stride))
    {
        for (column_offset, column) in block.columns().into_iter().enumerate() {
            column.iter().enumerate().for_each(|(row_offset, &value)| {
                destination[row_offset * stride + column_offset] = convert(value)
            });
        }
    }
}
