//! Bindings for the isolation forest.

use numpy::PyReadonlyArray1;
use numpy::prelude::*;
use pyo3::prelude::*;

use crate::ensemble::isolation::{self, IsolationTrainer};
use crate::python::arrays::{
    NumpyMatrix, NumpyVector, as_optional_slice, create_filled_array, with_matrix,
};
use crate::python::handles::PyModel;
use crate::python::job::{run_job, run_job_with_progress};
use crate::rng::RngKey;
use crate::sampling::Subsampler;

/// The fields of the Python class `RowSampling`.
#[derive(FromPyObject)]
pub(crate) struct RowSamplingArg<'py> {
    row_count: usize,
    sample_size: usize,
    with_replacement: bool,
    weights: Option<PyReadonlyArray1<'py, f64>>,
}

impl RowSamplingArg<'_> {
    fn create_sampler(&self) -> PyResult<Subsampler<'_>> {
        let weights = as_optional_slice(&self.weights)?;
        Ok(Subsampler::new(self.row_count, self.sample_size, self.with_replacement, weights)?)
    }
}

/// Fits the trees in `tree_range` of the isolation forest with `seed`.
#[pyfunction]
#[pyo3(signature = (x, *, category_counts, row_sampling, subset_size, max_depth, seed, tree_range, thread_count, progress))]
#[expect(clippy::too_many_arguments, reason = "Python passes them by keyword")]
pub(crate) fn fit_isolation_trees(
    x: &Bound<PyAny>,
    category_counts: PyReadonlyArray1<u32>,
    row_sampling: RowSamplingArg,
    subset_size: usize,
    max_depth: u32,
    seed: u64,
    tree_range: (usize, usize),
    thread_count: usize,
    progress: Option<Py<PyAny>>,
) -> PyResult<PyModel> {
    let row_sampler = &row_sampling.create_sampler()?;
    let category_counts = category_counts.as_slice()?;
    let (start_index, end_index) = tree_range;
    with_matrix(x, |matrix| {
        let trainer =
            IsolationTrainer { matrix, category_counts, row_sampler, subset_size, max_depth };
        let fit_trees = |job: &_| trainer.fit(RngKey(seed), start_index..end_index, job);
        run_job_with_progress(x.py(), thread_count, progress, fit_trees).map(PyModel)
    })
}

/// Returns the sampled rows of each tree of `model`, with shape (trees, sample size).
#[pyfunction]
pub(crate) fn draw_isolation_rows<'py>(
    py: Python<'py>,
    model: &PyModel,
    row_sampling: RowSamplingArg,
) -> PyResult<NumpyMatrix<'py, i64>> {
    let row_sampler = row_sampling.create_sampler()?;
    let sample_size = row_sampler.sample_size();
    let trees = model.0.trees();
    create_filled_array(py, trees.len(), sample_size, |output| {
        run_job(py, 1, |job| {
            job.map(output.chunks_mut(sample_size).zip(trees), |(tree_output, tree)| {
                let rows = row_sampler.draw_rows(tree.header().key)?;
                tree_output.iter_mut().zip(rows).for_each(|(element, row)| *element = row.into());
                Ok(())
            })?;
            Ok(())
        })
    })
}

/// Returns the features of the tree with `key`.
#[pyfunction]
pub(crate) fn draw_isolation_features(
    py: Python<'_>,
    key: u64,
    feature_count: usize,
    subset_size: usize,
) -> PyResult<NumpyVector<'_, u32>> {
    Ok(isolation::draw_feature_subset(RngKey(key), feature_count, subset_size)?.into_pyarray(py))
}

/// Returns the mean path length that scores -0.5, for trees of `sample_size` rows.
#[pyfunction]
pub(crate) fn compute_expected_path_length(sample_size: usize) -> f64 {
    isolation::compute_expected_path_length(sample_size)
}

/// Returns the anomaly score of each row of `x`.
#[pyfunction]
pub(crate) fn compute_isolation_scores<'py>(
    model: &PyModel,
    x: &Bound<'py, PyAny>,
    expected_path_length: f64,
    thread_count: usize,
) -> PyResult<NumpyVector<'py, f64>> {
    let scores = with_matrix(x, |matrix| {
        run_job(x.py(), thread_count, |job| {
            isolation::compute_scores(&model.0, matrix, expected_path_length, job)
        })
    })?;
    Ok(scores.into_pyarray(x.py()))
}
