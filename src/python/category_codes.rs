//! Bindings for the check of category codes.

use std::collections::BTreeMap;

use pyo3::prelude::*;

use super::arrays::with_matrix;
use super::job::run_job;
use crate::data::{self, CodedFeature, Matrix};

/// Returns the features of `category_counts` whose values in `x` are all NaN or a code below their
/// count. It returns none of a sparse matrix, or of one with more rows than a `u32` can index.
#[pyfunction]
pub(crate) fn find_valid_coded_features(
    x: &Bound<PyAny>,
    category_counts: BTreeMap<usize, u32>,
    thread_count: usize,
) -> PyResult<Vec<usize>> {
    with_matrix(x, |matrix| {
        let (row_count, feature_count) = matrix.shape();
        let entries = category_counts.range(..feature_count);
        let features = Vec::from_iter(
            entries.map(|(&feature, &category_count)| CodedFeature { feature, category_count }),
        );
        match matrix {
            Matrix::Dense(dense) if u32::try_from(row_count).is_ok() => {
                run_job(x.py(), thread_count, |job| {
                    data::find_valid_coded_features(dense, &features, job)
                })
            }
            _ => Ok(Vec::new()),
        }
    })
}
