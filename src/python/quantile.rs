//! Bindings for quantile forests.

use numpy::prelude::*;
use numpy::{PyReadonlyArray1, PyReadonlyArray2};
use pyo3::prelude::*;

use crate::ensemble::quantile::LeafTargets;
use crate::python::arrays::{NumpyMatrix, create_filled_array};
use crate::python::handles::PyModel;
use crate::python::job::run_job;

/// The training targets in each leaf of a forest.
#[pyclass(name = "LeafTargets", module = "rustforest._core", frozen)]
pub(crate) struct PyLeafTargets(LeafTargets);

#[pymethods]
impl PyLeafTargets {
    #[new]
    fn new(
        py: Python,
        model: &PyModel,
        leaves: PyReadonlyArray1<u32>,
        y: PyReadonlyArray1<f64>,
        weights: PyReadonlyArray1<f64>,
        neighborhood_size: usize,
        thread_count: usize,
    ) -> PyResult<Self> {
        let leaves = leaves.as_slice()?;
        let y = y.as_slice()?;
        let weights = weights.as_slice()?;
        run_job(py, thread_count, |job| {
            LeafTargets::new(&model.0, leaves, y, weights, neighborhood_size, job)
        })
        .map(Self)
    }

    /// Returns a matrix with one row per row of `leaves` and one column per quantile.
    #[pyo3(signature = (leaves, quantiles, thread_count, training_rows=None))]
    fn compute_quantiles<'py>(
        &self,
        leaves: PyReadonlyArray2<'py, i64>,
        quantiles: Vec<f64>,
        thread_count: usize,
        training_rows: Option<Vec<u32>>,
    ) -> PyResult<NumpyMatrix<'py, f64>> {
        let py = leaves.py();
        let leaf_indices = leaves.as_slice()?;
        create_filled_array(py, leaves.shape()[0], quantiles.len(), |output| {
            run_job(py, thread_count, |job| {
                self.0.predict_quantiles(
                    leaf_indices,
                    &quantiles,
                    training_rows.as_deref(),
                    output,
                    job,
                )
            })
        })
    }
}
