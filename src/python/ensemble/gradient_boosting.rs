//! Bindings for gradient boosting with exact splits.

use numpy::PyReadonlyArray1;
use pyo3::prelude::*;

use crate::data::{Dataset, FeatureConfig, MissingStrategy, Targets};
use crate::ensemble::gradient_boosting::{
    GradientBooster, GradientBoostingConfig, RoundLosses, StartingPoint, TrainingRows,
};
use crate::loss::Loss;
use crate::memory::try_collect;
use crate::model::{Aggregation, Model};
use crate::parallel::TaskScheduler;
use crate::python::arrays::{as_optional_slice, with_matrix};
use crate::python::handles::PyModel;
use crate::python::job::run_job;
use crate::python::simd_level::parse_simd_level;
use crate::python::tree_params::TreeParamsArg;
use crate::rng::RngKey;

/// The attributes of `_boosting.exact_fit.ExactBoostParams`.
#[derive(FromPyObject)]
struct GradientBoostingParamsArg {
    loss: String,
    quantile: f64,
    class_count: usize,
    subsample: f64,
    tree_params: TreeParamsArg,
}

/// The state of an ongoing fit.
#[pyclass(name = "GradientBooster", module = "rustforest._core")]
pub(crate) struct PyGradientBooster {
    booster: GradientBooster,
    thread_count: usize,
}

#[pymethods]
impl PyGradientBooster {
    /// `initial_predictions` holds rows by outputs, and includes those of `warm_start`.
    #[new]
    #[pyo3(signature = (x, y, params, *, weights, is_validation, categorical_features, initial_predictions, warm_start, seed, simd_level, thread_count))]
    #[expect(clippy::too_many_arguments, reason = "Python passes them by keyword")]
    fn new(
        x: &Bound<PyAny>,
        y: PyReadonlyArray1<f64>,
        params: GradientBoostingParamsArg,
        weights: Option<PyReadonlyArray1<f64>>,
        is_validation: Option<PyReadonlyArray1<bool>>,
        categorical_features: Vec<usize>,
        initial_predictions: Option<PyReadonlyArray1<f64>>,
        warm_start: Option<&Bound<PyModel>>,
        seed: u64,
        simd_level: Option<&str>,
        thread_count: usize,
    ) -> PyResult<Self> {
        let targets = Targets::Regression(vec![try_collect(y.as_array().iter().copied())?]);
        let rows = TrainingRows {
            weights: as_optional_slice(&weights)?,
            is_validation: as_optional_slice(&is_validation)?,
        };
        let feature_config =
            FeatureConfig { categorical_features, missing_strategy: MissingStrategy::Learn };
        let config = GradientBoostingConfig {
            loss: Loss::from_name(&params.loss, params.quantile, params.class_count)?,
            huber_quantile: params.quantile,
            subsample: params.subsample,
            tree_params: params.tree_params.parse()?,
            seed: RngKey(seed),
            simd_level: parse_simd_level(simd_level)?,
        };
        let model = warm_start.map(|model| &model.get().0);
        let start = as_optional_slice(&initial_predictions)?
            .map(|raw_predictions| StartingPoint { raw_predictions, model });
        let booster = with_matrix(x, |matrix| {
            run_job(x.py(), thread_count, |job| {
                let data = Dataset::new(matrix, &feature_config, &targets, rows.weights, job)?;
                GradientBooster::new(data, rows, config, start, job)
            })
        })?;
        Ok(PyGradientBooster { booster, thread_count })
    }

    /// Fits `round_count` rounds. Returns the fields of `RoundLosses` for each, with NaN for `None`.
    fn run_rounds(
        &mut self,
        py: Python,
        round_count: usize,
        learning_rate: f64,
    ) -> PyResult<Vec<[f64; 4]>> {
        let losses = run_job(py, self.thread_count, |job| {
            self.booster.fit_rounds(round_count, learning_rate, job)
        })?;
        let to_array = |RoundLosses { in_bag, out_of_bag, initial_out_of_bag, validation }| {
            [Some(in_bag), out_of_bag, initial_out_of_bag, validation]
                .map(|loss| loss.unwrap_or(f64::NAN))
        };
        Ok(losses.into_iter().map(to_array).collect())
    }

    /// Returns the mean loss of the validation rows, if there are any.
    fn compute_validation_loss(&mut self, py: Python) -> PyResult<Option<f64>> {
        run_job(py, 1, |job| {
            self.booster.compute_validation_loss(&TaskScheduler::single_threaded(job))
        })
    }

    /// Returns the features that lose many distinct values in a cast to `float32`.
    fn find_float32_lossy_features(&self) -> Vec<usize> {
        self.booster.find_f32_lossy_features()
    }

    /// Returns a model of the first `round_count` rounds.
    fn build_model(&self, round_count: usize) -> PyResult<PyModel> {
        Ok(PyModel(self.booster.to_model(round_count)?))
    }
}

/// Returns the trees of a boosted model without its baseline, with their values divided by `divisor`.
#[pyfunction]
pub(crate) fn divide_tree_values(py: Python, model: &PyModel, divisor: f64) -> PyResult<PyModel> {
    run_job(py, 1, |job| {
        let trees = job.map(model.0.trees(), |tree| Ok(tree.divide_values(divisor)?.into()))?;
        Model::new(trees, Aggregation::Mean).map(PyModel)
    })
}
