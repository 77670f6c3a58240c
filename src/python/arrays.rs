//! Borrows NumPy arrays and SciPy's sparse matrices in place.

use numpy::npyffi::{PY_ARRAY_API, npy_intp};
use numpy::prelude::*;
use numpy::{Element, PyArray1, PyArray2, PyReadonlyArray1};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;

use crate::data::{Indices, Matrix, MatrixElement, SparseMatrix};

pub(crate) type NumpyVector<'py, T> = Bound<'py, PyArray1<T>>;
pub(crate) type NumpyMatrix<'py, T> = Bound<'py, PyArray2<T>>;

/// Expands `$attempt!(type)` for each supported element type.
macro_rules! for_each_element_type {
    ($attempt:ident) => {
        for_each_element_type!($attempt: f64, f32, i64, i32, u8, i16, i8, u16, u32, u64)
    };
    ($attempt:ident: $($type:ty),+) => {
        $($attempt!($type);)+
    };
}

/// Calls `callback` with `x`: a 2-D array, or a sparse matrix in CSR or CSC format.
pub(crate) fn with_matrix<T>(
    x: &Bound<PyAny>,
    callback: impl FnOnce(Matrix) -> PyResult<T>,
) -> PyResult<T> {
    macro_rules! try_dense {
        ($type:ty) => {
            if let Ok(array) = x.cast::<PyArray2<$type>>() {
                return callback(Matrix::Dense(&array.try_readonly()?.as_array()));
            }
        };
    }
    for_each_element_type!(try_dense);
    let values = x.getattr("data")?;
    macro_rules! try_sparse {
        ($type:ty) => {
            if let Ok(values) = values.cast::<PyArray1<$type>>() {
                return with_sparse_matrix(x, values.try_readonly()?, callback);
            }
        };
    }
    for_each_element_type!(try_sparse);
    let type_name = x.get_type().name()?;
    Err(PyTypeError::new_err(format!(
        "X must be a numeric array or sparse matrix, got {type_name}"
    )))
}

#[derive(FromPyObject)]
enum IndexArray<'py> {
    I32(PyReadonlyArray1<'py, i32>),
    I64(PyReadonlyArray1<'py, i64>),
}

impl IndexArray<'_> {
    fn as_indices(&self) -> PyResult<Indices<'_>> {
        Ok(match self {
            IndexArray::I32(array) => Indices::I32(array.as_slice()?),
            IndexArray::I64(array) => Indices::I64(array.as_slice()?),
        })
    }
}

fn with_sparse_matrix<N: MatrixElement + Element, T>(
    x: &Bound<PyAny>,
    values: PyReadonlyArray1<N>,
    callback: impl FnOnce(Matrix) -> PyResult<T>,
) -> PyResult<T> {
    let offsets: IndexArray = x.getattr("indptr")?.extract()?;
    let indices: IndexArray = x.getattr("indices")?.extract()?;
    let shape = x.getattr("shape")?.extract()?;
    let is_csr = x.getattr("format")?.eq("csr")?;
    let sparse = SparseMatrix::new(
        shape,
        is_csr,
        offsets.as_indices()?,
        indices.as_indices()?,
        values.as_array(),
    )?;
    callback(Matrix::Sparse(&sparse))
}

/// Borrows the elements of an optional, contiguous array.
pub(crate) fn as_optional_slice<'a, T: Element>(
    array: &'a Option<PyReadonlyArray1<T>>,
) -> PyResult<Option<&'a [T]>> {
    Ok(array.as_ref().map(|array| array.as_slice()).transpose()?)
}

/// Allocates a matrix through NumPy, which raises `MemoryError` where Rust would abort, and calls
/// `fill` with its elements in row-major order.
pub(crate) fn create_filled_array<'py, T: Element>(
    py: Python<'py>,
    row_count: usize,
    column_count: usize,
    fill: impl FnOnce(&mut [T]) -> PyResult<()>,
) -> PyResult<Bound<'py, PyArray2<T>>> {
    let mut shape =
        [row_count, column_count].map(|len| npy_intp::try_from(len).unwrap_or(npy_intp::MAX));
    // SAFETY: `shape` has two dimensions, and the call takes ownership of the dtype. It returns a new
    // reference to a matrix of `T`, or null with an exception. `PyArray2::zeros` would panic then.
    let array: Bound<PyArray2<T>> = unsafe {
        let dtype = T::get_dtype(py).into_dtype_ptr();
        let array_ptr = PY_ARRAY_API.PyArray_Zeros(py, 2, shape.as_mut_ptr(), dtype, 0);
        Bound::from_owned_ptr_or_err(py, array_ptr)?.cast_into_unchecked()
    };
    // SAFETY: there is no other reference to the array yet.
    fill(unsafe { array.as_slice_mut() }?)?;
    Ok(array)
}
