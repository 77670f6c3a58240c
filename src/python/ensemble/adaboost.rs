//! Bindings for AdaBoost.

use numpy::PyReadonlyArray1;
use pyo3::prelude::*;

use crate::ensemble::adaboost;
use crate::ensemble::adaboost::{AdaBoostLoss, AdaBoostTrainer};
use crate::python::arrays::as_optional_slice;
use crate::python::exceptions::reject_unknown_option;
use crate::python::handles::{PyDataset, PyModel};
use crate::python::job::run_job;
use crate::python::simd_level::parse_simd_level;
use crate::python::tree_params::TreeParamsArg;
use crate::rng::RngKey;

/// Returns the trees, their weights and their errors.
#[pyfunction]
#[pyo3(signature = (dataset, params, *, seed, round_count, weights, class_weights, learning_rate, loss, simd_level, thread_count))]
#[expect(clippy::too_many_arguments, reason = "Python passes them by keyword")]
pub(crate) fn fit_adaboost(
    dataset: &Bound<PyDataset>,
    params: TreeParamsArg,
    seed: u64,
    round_count: usize,
    weights: Option<PyReadonlyArray1<f64>>,
    class_weights: Option<PyReadonlyArray1<f64>>,
    learning_rate: f64,
    loss: Option<&str>,
    simd_level: Option<&str>,
    thread_count: usize,
) -> PyResult<(PyModel, Vec<f64>, Vec<f64>)> {
    let trainer = AdaBoostTrainer {
        data: &dataset.get().0,
        params: &params.parse()?,
        weights: as_optional_slice(&weights)?,
        weight_factors: as_optional_slice(&class_weights)?,
        learning_rate,
        loss: match loss {
            Some("square") => AdaBoostLoss::Square,
            Some("exponential") => AdaBoostLoss::Exponential,
            Some("linear") | None => AdaBoostLoss::Linear,
            Some(other) => return reject_unknown_option("loss", other),
        },
        simd_level: parse_simd_level(simd_level)?,
    };
    let result =
        run_job(dataset.py(), thread_count, |job| trainer.fit(RngKey(seed), round_count, job))?;
    Ok((PyModel(result.model), result.estimator_weights, result.estimator_errors))
}

/// Converts the weighted votes of classification trees to an additive model.
#[pyfunction]
pub(crate) fn build_adaboost_model(
    py: Python,
    trees: &PyModel,
    estimator_weights: Vec<f64>,
    thread_count: usize,
) -> PyResult<PyModel> {
    run_job(py, thread_count, |job| adaboost::votes_to_scores(&trees.0, &estimator_weights, job))
        .map(PyModel)
}
