//! Bindings for fitting forests and single trees.

use numpy::PyReadonlyArray1;
use pyo3::prelude::*;

use crate::ensemble::averaging::{AveragingTrainer, TreeSpec};
use crate::ensemble::row_sampler::RowSampler;
use crate::python::arrays::as_optional_slice;
use crate::python::handles::{PyBootstrapSampler, PyDataset, PyModel};
use crate::python::job::run_job_with_progress;
use crate::python::simd_level::parse_simd_level;
use crate::python::tree_params::TreeParamsArg;
use crate::rng::RngKey;

/// Fits the trees whose indices are in the half-open `tree_range`, in the forest with this `seed`.
/// If `tree_range` is `None`, fits a single tree whose key is `seed`.
#[pyfunction]
#[pyo3(signature = (dataset, params, *, seed, tree_range, sampler, weights, balance_classes, simd_level, thread_count, progress))]
#[expect(clippy::too_many_arguments, reason = "Python passes them by keyword")]
pub(crate) fn fit_trees(
    dataset: &Bound<PyDataset>,
    params: TreeParamsArg,
    seed: u64,
    tree_range: Option<(usize, usize)>,
    sampler: Option<&Bound<PyBootstrapSampler>>,
    weights: Option<PyReadonlyArray1<f64>>,
    balance_classes: bool,
    simd_level: Option<&str>,
    thread_count: usize,
    progress: Option<Py<PyAny>>,
) -> PyResult<PyModel> {
    let trainer = AveragingTrainer {
        data: &dataset.get().0,
        params: &params.parse()?,
        row_sampler: sampler.map(|sampler| RowSampler::Bootstrap(&sampler.get().0)),
        weights: as_optional_slice(&weights)?,
        balance_classes,
        simd_level: parse_simd_level(simd_level)?,
    };
    let fit_trees = |job: &_| match tree_range {
        Some((start, end)) => {
            trainer.fit((start..end).map(|index| TreeSpec::from_index(RngKey(seed), index)), job)
        }
        None => trainer.fit([TreeSpec { key: RngKey(seed), feature_subset: None }], job),
    };
    run_job_with_progress(dataset.py(), thread_count, progress, fit_trees).map(PyModel)
}
