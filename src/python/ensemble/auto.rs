//! Bindings for `AutoEnsemble`.

use numpy::PyReadonlyArray1;
use pyo3::prelude::*;

use super::hist_boosting::BoostingParamsArg;
use crate::data::Matrix;
use crate::ensemble::auto::{self, BoostedConfig, CrossValidation, ForestConfig};
use crate::hist::{BoostingParams, SymmetricGrowth};
use crate::python::arrays::{as_optional_slice, with_matrix};
use crate::python::handles::{PyDataset, PyModel};
use crate::python::job::run_job_with_progress;
use crate::python::simd_level::parse_simd_level;
use crate::python::tree_params::TreeParamsArg;
use crate::rng::RngKey;

/// The attributes of `_auto.portfolio.BoostedMember`.
#[derive(FromPyObject)]
struct BoostedMemberArg {
    params: BoostingParamsArg,
    max_round_count: usize,
    symmetric_score_noise: Option<f64>,
}

/// The attributes of `_auto.portfolio.ForestMember`.
#[derive(FromPyObject)]
struct ForestMemberArg {
    params: TreeParamsArg,
    stage_sizes: Vec<usize>,
    final_tree_count: usize,
}

/// The attributes of `_auto.portfolio.Portfolio`.
#[derive(FromPyObject)]
pub(crate) struct PortfolioArg {
    boosted_members: Vec<BoostedMemberArg>,
    forest: Option<ForestMemberArg>,
}

/// Becomes a dict. Each list has an entry per member, except `forest_smoothing`.
#[derive(IntoPyObject)]
pub(crate) struct AutoEnsembleResult {
    additive_model: PyModel,
    forest_smoothing: Vec<f64>,
    validation_loss: f64,
    member_models: Vec<PyModel>,
    member_losses: Vec<f64>,
    member_weights: Vec<f64>,
    member_fit_seconds: Vec<f64>,
}

/// Calls `callback` with `borrowed`, followed by each of `arrays` as a matrix.
fn with_matrices<T>(
    arrays: &[Bound<PyAny>],
    borrowed: &[Matrix],
    callback: impl FnOnce(&[Matrix]) -> PyResult<T>,
) -> PyResult<T> {
    let Some((first, others)) = arrays.split_first() else { return callback(borrowed) };
    with_matrix(first, |matrix| with_matrices(others, &[borrowed, &[matrix]].concat(), callback))
}

/// Cross-validates the members of `portfolio`, and blends them.
#[pyfunction]
#[pyo3(signature = (dataset, y, portfolio, *, weights, fold_indices, validation_matrices, seed, simd_level, thread_count, progress))]
#[expect(clippy::too_many_arguments, reason = "Python passes them by keyword")]
pub(crate) fn fit_auto_ensemble(
    dataset: &Bound<PyDataset>,
    y: PyReadonlyArray1<f64>,
    portfolio: PortfolioArg,
    weights: Option<PyReadonlyArray1<f64>>,
    fold_indices: PyReadonlyArray1<u32>,
    validation_matrices: Vec<Bound<PyAny>>,
    seed: u64,
    simd_level: Option<&str>,
    thread_count: usize,
    progress: Option<Py<PyAny>>,
) -> PyResult<AutoEnsembleResult> {
    let mut boosted_configs = Vec::new();
    for BoostedMemberArg { params, max_round_count, symmetric_score_noise } in
        portfolio.boosted_members
    {
        let symmetric = symmetric_score_noise.map(|score_noise| SymmetricGrowth { score_noise });
        // Small leaves suit some members, but must not let them memorize an identifier.
        let params =
            BoostingParams { symmetric, relaxes_category_limit: false, ..params.into_params()? };
        boosted_configs.push(BoostedConfig { params, max_round_count });
    }
    let forest_config = match portfolio.forest {
        Some(ForestMemberArg { params, stage_sizes, final_tree_count }) => {
            Some(ForestConfig { params: params.parse()?, stage_sizes, final_tree_count })
        }
        None => None,
    };
    let ensemble = with_matrices(&validation_matrices, &[], |validation_matrices| {
        let input = CrossValidation {
            data: &dataset.get().0,
            y: y.as_slice()?,
            weights: as_optional_slice(&weights)?,
            fold_indices: fold_indices.as_slice()?,
            validation_matrices,
            simd_level: parse_simd_level(simd_level)?,
        };
        run_job_with_progress(dataset.py(), thread_count, progress, |job| {
            let forest_config = forest_config.as_ref();
            auto::fit_auto_ensemble(&input, &boosted_configs, forest_config, RngKey(seed), job)
        })
    })?;
    let members = ensemble.members;
    Ok(AutoEnsembleResult {
        additive_model: PyModel(ensemble.additive_model),
        forest_smoothing: ensemble.forest_smoothing,
        validation_loss: ensemble.validation_loss,
        member_losses: members.iter().map(|member| member.validation_loss).collect(),
        member_weights: members.iter().map(|member| member.weight).collect(),
        member_fit_seconds: members.iter().map(|member| member.fit_seconds).collect(),
        member_models: members.into_iter().map(|member| PyModel(member.model)).collect(),
    })
}
