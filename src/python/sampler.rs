//! Bindings for bootstrap sampling.

use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;

use crate::python::arrays::as_optional_slice;
use crate::python::handles::PyBootstrapSampler;
use crate::python::job::run_job;
use crate::rng::RngKey;
use crate::sampling::{BootstrapConfig, BootstrapSampler, DrawMethod};

#[pymethods]
impl PyBootstrapSampler {
    #[new]
    #[pyo3(signature = (row_count, *, weights, strata, draw_counts, groups, group_draw_count, min_stratum_size, use_binomial_draws, neighbor_pairs=None))]
    #[expect(clippy::too_many_arguments, reason = "Python passes them by keyword")]
    fn new(
        py: Python,
        row_count: usize,
        weights: Option<PyReadonlyArray1<f64>>,
        strata: Option<PyReadonlyArray1<u32>>,
        draw_counts: Vec<usize>,
        groups: Option<PyReadonlyArray1<u32>>,
        group_draw_count: usize,
        min_stratum_size: usize,
        use_binomial_draws: bool,
        neighbor_pairs: Option<PyReadonlyArray1<u32>>,
    ) -> PyResult<Self> {
        let neighbor_pairs = as_optional_slice(&neighbor_pairs)?.unwrap_or_default().as_chunks().0;
        let method = if use_binomial_draws { DrawMethod::Binomial } else { DrawMethod::PerDraw };
        let config = BootstrapConfig {
            weights: as_optional_slice(&weights)?,
            strata: as_optional_slice(&strata)?,
            stratum_draw_counts: &draw_counts,
            groups: as_optional_slice(&groups)?,
            group_draw_count,
            oversampled_size: min_stratum_size,
            neighbor_pairs,
            method,
        };
        run_job(py, 1, |_| BootstrapSampler::new(row_count, config)).map(PyBootstrapSampler)
    }

    /// Returns each row's count in the sample of the tree with this `key`.
    fn draw_row_counts<'py>(
        &self,
        py: Python<'py>,
        key: u64,
    ) -> PyResult<Bound<'py, PyArray1<u32>>> {
        Ok(run_job(py, 1, |job| self.0.draw_counts(RngKey(key), job))?.into_pyarray(py))
    }
}
