//! Bindings for survival forests.

use numpy::{IntoPyArray, PyReadonlyArray1, PyReadonlyArray2, PyReadwriteArray2};
use pyo3::prelude::*;

use crate::ensemble::survival::{CurveKind, LeafOutcomes, encode_samples};
use crate::explain;
use crate::python::arrays::{NumpyVector, with_matrix};
use crate::python::dataset::read_survival_targets;
use crate::python::exceptions::reject_unknown_option;
use crate::python::handles::{PyBootstrapSampler, PyModel};
use crate::python::job::run_job;

/// The training outcomes in each leaf of a forest.
#[pyclass(name = "LeafOutcomes", module = "rustforest._core", frozen)]
pub(crate) struct PyLeafOutcomes(LeafOutcomes);

#[pymethods]
impl PyLeafOutcomes {
    #[new]
    fn new(
        py: Python,
        model: &PyModel,
        samples: PyReadonlyArray1<u8>,
        y: PyReadonlyArray2<f64>,
        weights: PyReadonlyArray1<f64>,
        thread_count: usize,
    ) -> PyResult<Self> {
        let targets = read_survival_targets(&y)?;
        let weights = weights.as_slice()?;
        let samples = samples.as_slice()?;
        run_job(py, thread_count, |job| LeafOutcomes::new(&model.0, samples, targets, weights, job))
            .map(Self)
    }

    /// Writes the curve of each row of `leaves` at the ascending `times` to the zeroed `output`.
    fn compute_curves(
        &self,
        py: Python,
        leaves: PyReadonlyArray2<i64>,
        times: PyReadonlyArray1<f64>,
        kind: &str,
        mut output: PyReadwriteArray2<f64>,
        thread_count: usize,
    ) -> PyResult<()> {
        let kind = match kind {
            "survival" => CurveKind::Survival,
            "cumulative_hazard" => CurveKind::CumulativeHazard,
            _ => return reject_unknown_option("kind", kind),
        };
        let leaves = leaves.as_slice()?;
        let times = times.as_slice()?;
        let output = output.as_slice_mut()?;
        run_job(py, thread_count, |job| self.0.predict_curves(leaves, times, kind, output, job))
    }
}

/// Returns the sample codes of the training rows `x` as a flat array of bytes.
#[pyfunction]
pub(crate) fn encode_training_samples<'py>(
    model: &PyModel,
    x: &Bound<'py, PyAny>,
    sampler: Option<&PyBootstrapSampler>,
    thread_count: usize,
) -> PyResult<NumpyVector<'py, u8>> {
    let py = x.py();
    let sampler = sampler.map(|sampler| &sampler.0);
    let bytes = with_matrix(x, |matrix| {
        run_job(py, thread_count, |job| encode_samples(&model.0, matrix, sampler, job))
    })?;
    Ok(bytes.into_pyarray(py))
}

/// Returns Harrell's concordance index, or `None` if no pair of rows is comparable.
#[pyfunction]
pub(crate) fn compute_concordance(
    py: Python,
    y: PyReadonlyArray2<f64>,
    risk_scores: PyReadonlyArray1<f64>,
    weights: PyReadonlyArray1<f64>,
) -> PyResult<Option<f64>> {
    let targets = read_survival_targets(&y)?;
    let risk_scores = risk_scores.as_slice()?;
    let weights = weights.as_slice()?;
    run_job(py, 0, |job| explain::compute_concordance(&targets, weights, risk_scores, job))
}
