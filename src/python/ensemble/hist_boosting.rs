//! Bindings for histogram gradient boosting.

use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;

use crate::data::{FeatureConfig, Matrix, MissingStrategy, Targets};
use crate::ensemble::hist_boosting::{Booster, BoosterConfig, WarmStart, create_boosting_dataset};
use crate::error::Error;
use crate::hist::{BoostingParams, InteractionConstraint, LossStart};
use crate::loss::{Curvature, HessianShape, Loss};
use crate::memory::try_collect;
use crate::python::arrays::{as_optional_slice, with_matrix};
use crate::python::handles::PyModel;
use crate::python::job::{run_job, run_job_with_progress};
use crate::python::simd_level::parse_simd_level;
use crate::rng::RngKey;

#[derive(FromPyObject)]
enum InteractionConstraintArg {
    MaxFeatures(usize),
    Groups(Vec<Vec<usize>>),
}

/// The attributes of `_boosting.loss_start.LossStart`.
#[derive(FromPyObject)]
struct LossStartArg {
    baseline: Vec<f64>,
    mean_hessians: Vec<f64>,
    hessian_shape: String,
}

impl LossStartArg {
    fn into_loss_start(self) -> PyResult<LossStart> {
        let shape = match self.hessian_shape.as_str() {
            "bounded" => HessianShape::Bounded,
            "exponential" => HessianShape::Exponential,
            "decreasing" => HessianShape::Decreasing,
            name => return Err(Error::Invalid(format!("unknown hessian_shape {name:?}")).into()),
        };
        let curvature = Curvature { mean_hessians: self.mean_hessians, shape };
        Ok(LossStart { baseline: self.baseline, curvature })
    }
}

/// The attributes of `_boosting.params.BoostParams`.
#[derive(FromPyObject)]
pub(super) struct BoostingParamsArg {
    loss: String,
    custom_start: Option<LossStartArg>,
    quantile: f64,
    power: f64,
    subsample: f64,
    class_count: usize,
    learning_rate: f64,
    max_leaf_nodes: usize,
    max_depth: usize,
    min_samples_leaf: Option<usize>,
    l2_regularization: f64,
    max_features: f64,
    max_bins: usize,
    monotonic_signs: Vec<i8>,
    interactions: Option<InteractionConstraintArg>,
}

impl BoostingParamsArg {
    pub fn into_params(self) -> PyResult<BoostingParams> {
        Ok(BoostingParams {
            loss: match self.loss.as_str() {
                "tweedie" => Loss::from_tweedie_power(self.power)?,
                name => Loss::from_name(name, self.quantile, self.class_count)?,
            },
            custom_start: self.custom_start.map(LossStartArg::into_loss_start).transpose()?,
            huber_quantile: self.quantile,
            subsample: self.subsample,
            learning_rate: self.learning_rate,
            max_leaf_nodes: self.max_leaf_nodes,
            max_depth: self.max_depth,
            min_samples_leaf: self.min_samples_leaf,
            l2_regularization: self.l2_regularization,
            max_features: self.max_features,
            max_bins: self.max_bins,
            relaxes_category_limit: true,
            symmetric: None,
            monotonic_cst: self.monotonic_signs,
            interaction_cst: self.interactions.map(|constraint| match constraint {
                InteractionConstraintArg::MaxFeatures(max_features) => {
                    InteractionConstraint::MaxFeatures(max_features)
                }
                InteractionConstraintArg::Groups(groups) => InteractionConstraint::Groups(groups),
            }),
        })
    }
}

/// Calls `callback` with `x`, or with `None` if it is absent.
fn with_optional_matrix<T>(
    x: Option<&Bound<PyAny>>,
    callback: impl FnOnce(Option<Matrix>) -> PyResult<T>,
) -> PyResult<T> {
    match x {
        Some(x) => with_matrix(x, |matrix| callback(Some(matrix))),
        None => callback(None),
    }
}

/// The state of an ongoing gradient boosting fit.
#[pyclass(name = "Booster", module = "rustforest._core")]
pub(crate) struct PyBooster {
    booster: Booster,
    thread_count: usize,
    validation_x: Option<Py<PyAny>>,
}

#[pymethods]
impl PyBooster {
    /// `warm_start` is a model to continue, with `x` in the form that prediction reads.
    #[new]
    #[pyo3(signature = (x, y, params, *, weights, categorical_features, warm_start, seed, simd_level, thread_count))]
    #[expect(clippy::too_many_arguments, reason = "Python passes them by keyword")]
    fn new(
        x: &Bound<PyAny>,
        y: PyReadonlyArray1<f64>,
        params: BoostingParamsArg,
        weights: Option<PyReadonlyArray1<f64>>,
        categorical_features: Vec<usize>,
        warm_start: Option<(Bound<PyModel>, Bound<PyAny>)>,
        seed: u64,
        simd_level: Option<&str>,
        thread_count: usize,
    ) -> PyResult<Self> {
        let targets = Targets::Regression(vec![try_collect(y.as_array().iter().copied())?]);
        let weights = as_optional_slice(&weights)?;
        let feature_config =
            FeatureConfig { categorical_features, missing_strategy: MissingStrategy::Learn };
        let config = BoosterConfig {
            params: params.into_params()?,
            seed: RngKey(seed),
            simd_level: parse_simd_level(simd_level)?,
        };
        let model = warm_start.as_ref().map(|warm_start| &warm_start.0.get().0);
        let booster = with_matrix(x, |matrix| {
            with_optional_matrix(
                warm_start.as_ref().map(|warm_start| &warm_start.1),
                |prediction_matrix| {
                    run_job(x.py(), thread_count, |job| {
                        let data = create_boosting_dataset(
                            matrix,
                            &feature_config,
                            &targets,
                            weights,
                            config.params.max_bins,
                            job,
                        )?;
                        let warm_start = model
                            .zip(prediction_matrix)
                            .map(|(model, matrix)| WarmStart { model, matrix });
                        Booster::new(data, weights, config, warm_start, job)
                    })
                },
            )
        })?;
        Ok(PyBooster { booster, thread_count, validation_x: None })
    }

    /// Sets the validation data, whose loss is computed in addition to the training loss.
    fn set_validation_data(
        &mut self,
        x: &Bound<PyAny>,
        y: PyReadonlyArray1<f64>,
        weights: Option<PyReadonlyArray1<f64>>,
    ) -> PyResult<()> {
        let y = y.as_slice()?;
        let weights = as_optional_slice(&weights)?;
        with_matrix(x, |matrix| {
            run_job(x.py(), self.thread_count, |job| {
                self.booster.set_validation_data(matrix, y, weights, job)
            })
        })?;
        self.validation_x = Some(x.clone().unbind());
        Ok(())
    }

    /// Returns the flattened raw predictions of the training rows, and of any validation rows.
    fn copy_raw_predictions<'py>(
        &self,
        py: Python<'py>,
    ) -> PyResult<Vec<Bound<'py, PyArray1<f64>>>> {
        let predictions = run_job(py, 0, |_| self.booster.copy_raw_predictions())?;
        Ok(predictions.into_iter().map(|values| values.into_pyarray(py)).collect())
    }

    /// Sets the flattened derivatives of a custom loss, which the next round is fitted to.
    fn set_derivatives(
        &mut self,
        py: Python,
        gradients: PyReadonlyArray1<f64>,
        hessians: PyReadonlyArray1<f64>,
    ) -> PyResult<()> {
        let gradients = gradients.as_slice()?;
        let hessians = hessians.as_slice()?;
        run_job(py, 0, |_| self.booster.set_derivatives(gradients, hessians))
    }

    /// Fits `round_count` rounds, and returns the losses after each round if `record_losses`.
    fn run_rounds(
        &mut self,
        py: Python,
        round_count: usize,
        record_losses: bool,
        progress: Option<Py<PyAny>>,
    ) -> PyResult<Vec<Vec<f64>>> {
        with_optional_matrix(self.validation_x.as_ref().map(|x| x.bind(py)), |matrix| {
            let run_rounds =
                |job: &_| self.booster.fit_rounds(round_count, record_losses, matrix, job);
            run_job_with_progress(py, self.thread_count, progress, run_rounds)
        })
    }

    /// Returns the mean training loss, followed by the mean validation loss if there is one.
    fn compute_losses(&self, py: Python) -> PyResult<Vec<f64>> {
        run_job(py, 0, |job| self.booster.compute_losses(job))
    }

    /// Returns the gain of each feature that this fit added to the first `max_round_count` rounds.
    fn sum_gains<'py>(
        &self,
        py: Python<'py>,
        max_round_count: usize,
    ) -> PyResult<Option<Bound<'py, PyArray1<f64>>>> {
        Ok(self.booster.sum_gains(max_round_count)?.map(|gains| gains.into_pyarray(py)))
    }

    /// Returns a model of all fitted trees, or of the first `max_round_count` rounds.
    #[pyo3(signature = (max_round_count=None))]
    fn build_model(&self, max_round_count: Option<usize>) -> PyResult<PyModel> {
        Ok(PyModel(self.booster.to_model(max_round_count.unwrap_or(usize::MAX))?))
    }
}
