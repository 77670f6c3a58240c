//! Bindings for SHAP values and out-of-bag diagnostics.

use numpy::prelude::*;
use numpy::{PyReadonlyArray1, PyReadonlyArray2};
use pyo3::prelude::*;

use crate::data::Targets;
use crate::ensemble::oob;
use crate::ensemble::oob::OutOfBag;
use crate::error::Result;
use crate::explain::{PermutationImportance, ShapExplainer, ShapKind};
use crate::python::arrays::{NumpyMatrix, NumpyVector, create_filled_array, with_matrix};
use crate::python::dataset::read_targets;
use crate::python::handles::{PyBootstrapSampler, PyModel};
use crate::python::job::{run_job, run_job_with_progress};
use crate::python::simd_level::parse_simd_level;
use crate::rng::RngKey;

/// The attributes of `inspection._oob_data.OobData`: a forest with its training data.
#[derive(FromPyObject)]
pub(crate) struct OobData<'py> {
    model: Bound<'py, PyModel>,
    sampler: Bound<'py, PyBootstrapSampler>,
    x: Bound<'py, PyAny>,
    y: PyReadonlyArray2<'py, f64>,
    class_counts: Option<Vec<usize>>,
    is_survival: bool,
    weights: PyReadonlyArray1<'py, f64>,
    thread_count: usize,
}

impl OobData<'_> {
    fn read_targets(&self) -> Result<Targets> {
        read_targets(&self.y, self.class_counts.clone(), self.is_survival)
    }
}

/// Returns whether the trees' leaves are consistent with their in-bag rows.
#[pyfunction]
pub(crate) fn matches_training_data(py: Python, oob_data: OobData) -> PyResult<bool> {
    let model = &oob_data.model.get().0;
    let sampler = &oob_data.sampler.get().0;
    with_matrix(&oob_data.x, |matrix| {
        run_job(py, oob_data.thread_count, |job| {
            oob::matches_training_data(model, sampler, matrix, job)
        })
    })
}

/// Returns the out-of-bag error after each tree, and each row's first out-of-bag tree.
#[pyfunction]
pub(crate) fn compute_oob_errors<'py>(
    py: Python<'py>,
    oob_data: OobData,
    hard_voting: bool,
    progress: Option<Py<PyAny>>,
) -> PyResult<(NumpyVector<'py, f64>, NumpyVector<'py, u32>)> {
    let model = &oob_data.model.get().0;
    let sampler = &oob_data.sampler.get().0;
    let targets = &oob_data.read_targets()?;
    let weights = oob_data.weights.as_slice()?;
    let curve = with_matrix(&oob_data.x, |matrix| {
        run_job_with_progress(py, oob_data.thread_count, progress, |job| {
            OutOfBag::new(model, sampler, job)?.compute_curve(
                model,
                matrix,
                targets,
                weights,
                hard_voting,
                job,
            )
        })
    })?;
    Ok((curve.errors.into_pyarray(py), curve.first_oob_trees.into_pyarray(py)))
}

/// Returns the loss increase from permuting each feature group, with one column per repeat.
#[pyfunction]
pub(crate) fn compute_permutation_importances<'py>(
    py: Python<'py>,
    oob_data: OobData,
    groups: PyReadonlyArray1<u32>,
    repeat_count: usize,
    seed: u64,
    progress: Option<Py<PyAny>>,
) -> PyResult<NumpyMatrix<'py, f64>> {
    let permutation = PermutationImportance {
        model: &oob_data.model.get().0,
        sampler: &oob_data.sampler.get().0,
        targets: &oob_data.read_targets()?,
        weights: oob_data.weights.as_slice()?,
        feature_groups: groups.as_slice()?,
        repeat_count,
        seed: RngKey(seed),
    };
    let group_count =
        permutation.feature_groups.iter().max().map_or(0, |&group| group as usize + 1);
    with_matrix(&oob_data.x, |matrix| {
        create_filled_array(py, group_count, repeat_count, |output| {
            let task = |job: &_| permutation.compute_importances(matrix, output, job);
            run_job_with_progress(py, oob_data.thread_count, progress, task)
        })
    })
}

/// Returns each row's SHAP values, flattened from (feature, output), and the expected prediction.
/// With `interactions`, they are flattened from (feature, feature, output).
#[pyfunction]
#[pyo3(signature = (model, x, *, interactions=false, hard_voting, simd_level, thread_count, progress))]
pub(crate) fn compute_shap_values<'py>(
    model: &PyModel,
    x: &Bound<'py, PyAny>,
    interactions: bool,
    hard_voting: bool,
    simd_level: Option<&str>,
    thread_count: usize,
    progress: Option<Py<PyAny>>,
) -> PyResult<(NumpyMatrix<'py, f64>, Vec<f64>)> {
    let model = &model.0;
    let simd_level = parse_simd_level(simd_level)?;
    let kind = if interactions { ShapKind::Interactions } else { ShapKind::Values };
    let column_count = kind.count_attributions(model.feature_count()) * model.prediction_len();
    let mut expected_values = Vec::new();
    let values = with_matrix(x, |matrix| {
        create_filled_array(x.py(), matrix.shape().0, column_count, |output| {
            expected_values = run_job_with_progress(x.py(), thread_count, progress, |job| {
                ShapExplainer::new(model, kind, hard_voting, simd_level, job)?
                    .compute_shap_values(matrix, output, job)
            })?;
            Ok(())
        })
    })?;
    Ok((values, expected_values))
}
