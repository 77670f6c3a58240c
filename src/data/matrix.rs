//! A borrowed feature matrix, dense or sparse.

use super::{DenseMatrix, SparseMatrix};

/// A feature matrix that the caller owns. NaN is a missing value, and a categorical feature holds
/// category codes.
#[derive(Clone, Copy)]
pub enum Matrix<'a> {
    /// An array with arbitrary strides.
    Dense(&'a dyn DenseMatrix),
    /// CSC for fitting, CSR for prediction.
    Sparse(&'a SparseMatrix<'a>),
}

impl Matrix<'_> {
    /// Returns `(row_count, feature_count)`.
    pub fn shape(&self) -> (usize, usize) {
        match self {
            Matrix::Dense(dense) => dense.shape(),
            Matrix::Sparse(sparse) => sparse.shape(),
        }
    }

    /// Copies the value of each of `rows` in `column` into `output`. A sparse matrix must have
    /// sorted indices.
    pub(crate) fn gather_column(&self, column: usize, rows: &[u32], output: &mut [f64]) {
        match self {
            Matrix::Dense(dense) => dense.gather_column(column, rows, output),
            Matrix::Sparse(sparse) => {
                for (element, &row) in output.iter_mut().zip(rows) {
                    *element = sparse.get_value(row as usize, column);
                }
            }
        }
    }
}
