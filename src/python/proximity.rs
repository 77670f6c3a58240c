//! Bindings for proximities.

use numpy::prelude::*;
use pyo3::prelude::*;

use crate::ensemble::proximity::ProximityQuery;
use crate::python::arrays::{NumpyMatrix, NumpyVector, create_filled_array, with_matrix};
use crate::python::handles::PyModel;
use crate::python::job::run_job_with_progress;
use crate::python::simd_level::parse_simd_level;

/// The attributes of `inspection._proximity.ProximityRequest`.
#[derive(FromPyObject)]
pub(crate) struct ProximityRequest<'py> {
    model: Bound<'py, PyModel>,
    queries: Bound<'py, PyAny>,
    references: Option<Bound<'py, PyAny>>,
    simd_level: Option<String>,
    thread_count: usize,
}

impl ProximityRequest<'_> {
    fn with_query<T>(&self, callback: impl FnOnce(ProximityQuery) -> PyResult<T>) -> PyResult<T> {
        let model = &self.model.get().0;
        let simd_level = parse_simd_level(self.simd_level.as_deref())?;
        with_matrix(&self.queries, |queries| match &self.references {
            Some(references) => with_matrix(references, |references| {
                callback(ProximityQuery {
                    model,
                    queries,
                    references: Some(references),
                    simd_level,
                })
            }),
            None => callback(ProximityQuery { model, queries, references: None, simd_level }),
        })
    }
}

/// Returns the proximity of each query to each reference row.
#[pyfunction]
pub(crate) fn compute_proximities<'py>(
    py: Python<'py>,
    request: ProximityRequest,
    progress: Option<Py<PyAny>>,
) -> PyResult<NumpyMatrix<'py, f64>> {
    let thread_count = request.thread_count;
    request.with_query(|query| {
        let column_count = query.references.unwrap_or(query.queries).shape().0;
        create_filled_array(py, query.queries.shape().0, column_count, |output| {
            run_job_with_progress(py, thread_count, progress, |job| {
                query.compute_dense(output, job)
            })
        })
    })
}

/// The `data`, `indices` and `indptr` of a CSR matrix.
type CsrArrays<'py> = (NumpyVector<'py, f64>, NumpyVector<'py, i64>, NumpyVector<'py, i64>);

/// Returns the `neighbor_count` highest proximities of each query.
#[pyfunction]
pub(crate) fn find_proximity_neighbors<'py>(
    py: Python<'py>,
    request: ProximityRequest,
    neighbor_count: usize,
    progress: Option<Py<PyAny>>,
) -> PyResult<CsrArrays<'py>> {
    let thread_count = request.thread_count;
    let graph = request.with_query(|query| {
        run_job_with_progress(py, thread_count, progress, |job| {
            query.find_neighbors(neighbor_count, job)
        })
    })?;
    Ok((
        graph.proximities.into_pyarray(py),
        graph.columns.into_pyarray(py),
        graph.row_offsets.into_pyarray(py),
    ))
}
