//! The binding for interventional SHAP values.

use pyo3::prelude::*;

use crate::explain::InterventionalExplainer;
use crate::python::arrays::{NumpyMatrix, create_filled_array, with_matrix};
use crate::python::handles::PyModel;
use crate::python::job::run_job_with_progress;
use crate::python::simd_level::parse_simd_level;

/// Returns each row's SHAP values against `background`, flattened from (feature, output).
#[pyfunction]
#[pyo3(signature = (model, x, background, *, hard_voting, simd_level, thread_count, progress))]
pub(crate) fn compute_interventional_values<'py>(
    model: &PyModel,
    x: &Bound<'py, PyAny>,
    background: &Bound<'py, PyAny>,
    hard_voting: bool,
    simd_level: Option<&str>,
    thread_count: usize,
    progress: Option<Py<PyAny>>,
) -> PyResult<NumpyMatrix<'py, f64>> {
    let model = &model.0;
    let simd_level = parse_simd_level(simd_level)?;
    let column_count = model.feature_count() * model.prediction_len();
    with_matrix(background, |background| {
        with_matrix(x, |matrix| {
            create_filled_array(x.py(), matrix.shape().0, column_count, |output| {
                run_job_with_progress(x.py(), thread_count, progress, |job| {
                    InterventionalExplainer::new(model, background, hard_voting, simd_level, job)?
                        .compute_shap_values(matrix, output, job)
                })
            })
        })
    })
}
