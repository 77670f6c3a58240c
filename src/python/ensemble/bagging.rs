//! Bindings for bagging.

use std::sync::Arc;

use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;

use crate::ensemble::averaging::{AveragingTrainer, TreeSpec};
use crate::ensemble::feature_subset::remap_features;
use crate::ensemble::row_sampler::RowSampler;
use crate::model::{Aggregation, Model};
use crate::python::arrays::as_optional_slice;
use crate::python::handles::{PyBootstrapSampler, PyDataset, PyModel};
use crate::python::job::{run_job, run_job_with_progress};
use crate::python::simd_level::parse_simd_level;
use crate::python::tree_params::TreeParamsArg;
use crate::rng::RngKey;

/// A bootstrap sampler, or the draw count and row weights for sampling without replacement.
#[derive(FromPyObject)]
pub(crate) enum RowSamplerArg<'py> {
    Bootstrap(Bound<'py, PyBootstrapSampler>),
    WithoutReplacement(usize, PyReadonlyArray1<'py, f64>),
}

impl RowSamplerArg<'_> {
    fn as_row_sampler(&self) -> PyResult<RowSampler<'_>> {
        Ok(match self {
            RowSamplerArg::Bootstrap(sampler) => RowSampler::Bootstrap(&sampler.get().0),
            RowSamplerArg::WithoutReplacement(draw_count, weights) => {
                RowSampler::WithoutReplacement {
                    draw_count: *draw_count,
                    weights: weights.as_slice()?,
                }
            }
        })
    }
}

/// Fits one tree per entry of `feature_subsets`, indexed from `first_tree_index`.
#[pyfunction]
#[pyo3(signature = (dataset, params, *, seed, first_tree_index, row_sampler, feature_subsets, class_weights, simd_level, thread_count, progress))]
#[expect(clippy::too_many_arguments, reason = "Python passes them by keyword")]
pub(crate) fn fit_bagging(
    dataset: &Bound<PyDataset>,
    params: TreeParamsArg,
    seed: u64,
    first_tree_index: usize,
    row_sampler: RowSamplerArg,
    feature_subsets: Vec<Vec<u32>>,
    class_weights: Option<PyReadonlyArray1<f64>>,
    simd_level: Option<&str>,
    thread_count: usize,
    progress: Option<Py<PyAny>>,
) -> PyResult<PyModel> {
    let trainer = AveragingTrainer {
        data: &dataset.get().0,
        params: &params.parse()?,
        row_sampler: Some(row_sampler.as_row_sampler()?),
        weights: as_optional_slice(&class_weights)?,
        balance_classes: false,
        simd_level: parse_simd_level(simd_level)?,
    };
    let specs = feature_subsets.iter().zip(first_tree_index..).map(|(subset, index)| TreeSpec {
        feature_subset: Some(subset),
        ..TreeSpec::from_index(RngKey(seed), index)
    });
    let fit_trees = |job: &_| trainer.fit(specs, job);
    run_job_with_progress(dataset.py(), thread_count, progress, fit_trees).map(PyModel)
}

/// Returns each row's count in the sample of the tree with this `key`.
#[pyfunction]
pub(crate) fn draw_bagging_counts<'py>(
    py: Python<'py>,
    row_sampler: RowSamplerArg,
    key: u64,
) -> PyResult<Bound<'py, PyArray1<u32>>> {
    let row_sampler = row_sampler.as_row_sampler()?;
    Ok(run_job(py, 1, |job| row_sampler.draw_counts(RngKey(key), job))?.into_pyarray(py))
}

/// Returns the first tree of `model`, remapped for input that has only the given `features`.
#[pyfunction]
#[pyo3(name = "remap_features")]
pub(crate) fn remap_model_features(model: &PyModel, features: Vec<u32>) -> PyResult<PyModel> {
    let tree = remap_features(&model.0.trees()[0], &features)?;
    Ok(PyModel(Model::new(vec![Arc::new(tree)], Aggregation::Mean)?))
}
