//! The boosting loop.

use std::sync::{Arc, Mutex, PoisonError};

use fearless_simd::Level;

use super::setup::{
    ThreadLayout, bin_features, compute_min_hessian, compute_start, create_training_objective,
    select_target_unit,
};
use crate::data::{Dataset, Matrix};
use crate::ensemble::raw_predictions::RawPredictions;
use crate::error::{Result, ensure};
use crate::hist::context::BoostingContext;
use crate::hist::feature_layout::FeatureLayout;
use crate::hist::grower::{FittedTree, OutputState, SplitGain, TreeGrower};
use crate::hist::objective::{Derivatives, Objective};
use crate::hist::quantization::QuantizationScale;
use crate::hist::rare_classes::RareClasses;
use crate::hist::step_limit::StepLimit;
use crate::hist::{BoostingParams, LossStart};
use crate::loss::{Loss, compute_huber_delta};
use crate::memory::{try_collect, try_to_vec, try_zeroed};
use crate::model::{Aggregation, Model};
use crate::parallel::{Job, TaskScheduler};
use crate::rng::RngKey;
use crate::tree::{LeafValue, NodeRecord, Tree, TreeWriter};
use crate::weights::{SampleWeights, validate_weights};

/// The settings of a [`Booster`].
pub struct BoosterConfig {
    /// The parameters of the model.
    pub params: BoostingParams,
    /// The key from which each tree's random stream is derived.
    pub seed: RngKey,
    /// The instruction set to use.
    pub simd_level: Level,
}

/// A fitted model to add rounds to.
#[derive(Clone, Copy)]
pub struct WarmStart<'a> {
    /// The trees and the baseline of the previous fit.
    pub model: &'a Model,
    /// The input rows of the new dataset, in a form that prediction reads.
    pub matrix: Matrix<'a>,
}

/// A fit in progress. It can be continued for any number of rounds at a time.
pub struct Booster {
    pub(super) context: BoostingContext,
    seed: RngKey,
    /// The loss with the initial Huber threshold, so that the values of all rounds are comparable.
    reported_loss: Loss,
    baseline: Vec<f64>,
    trees: Vec<Arc<Tree>>,
    /// The gains of each tree that this fit has added. They are the last ones in `trees`.
    tree_gains: Vec<Vec<SplitGain>>,
    pub(super) training: RawPredictions,
    validation: Option<RawPredictions>,
    rare_classes: RareClasses,
    /// One that all threads share, or one per thread if the classes are fitted in parallel.
    pub(super) growers: Vec<TreeGrower>,
    thread_count: usize,
    /// Indexed by output.
    scales: Vec<QuantizationScale>,
}

impl Booster {
    /// Bins `data`, which has one numeric target, also for classification. `weights` are per input row.
    pub fn new(
        data: Dataset,
        weights: Option<&[f64]>,
        BoosterConfig { params, seed, simd_level }: BoosterConfig,
        warm_start: Option<WarmStart>,
        job: &Job,
    ) -> Result<Booster> {
        let loss = params.loss;
        let row_count = data.features.row_count();
        let feature_count = data.features.columns.len();
        params.validate_values(feature_count)?;
        let target_unit = select_target_unit(&data, &params);
        let mut objective = create_training_objective(&data, weights, &params, target_unit)?;
        let LossStart { baseline, curvature } = compute_start(&objective, &params, target_unit)?;
        update_huber_delta(&mut objective, |_| baseline[0], params.huber_quantile)?;
        let reported_loss = objective.loss;
        let binned = bin_features(data.features.columns, &objective, &params, job)?;
        let features = FeatureLayout::new(binned.usable_features, row_count, job)?;
        let layout = ThreadLayout::new(job.thread_count(), &objective, &features);
        let feature_groups = features.build_groups(layout.threads_per_grower, job)?;

        let mean_weight = objective.total_weight / objective.sample_count as f64;
        let context = BoostingContext {
            step_limits: StepLimit::from_curvature(&curvature, mean_weight, params.learning_rate),
            params,
            feature_groups,
            feature_count,
            feature_kinds: binned.kinds,
            rare_categories: binned.rare_categories,
            min_hessian: compute_min_hessian(loss, &curvature) * mean_weight,
            target_unit,
            simd_level,
        };
        let growers = (0..layout.grower_count)
            .map(|_| TreeGrower::new(&context, &objective, layout.threads_per_grower))
            .collect::<Result<_>>()?;
        let mut booster = Booster {
            rare_classes: RareClasses::new(&objective, &context.step_limits)?,
            context,
            seed,
            reported_loss,
            baseline: baseline.iter().map(|value| value * target_unit).collect(),
            trees: Vec::new(),
            tree_gains: Vec::new(),
            training: RawPredictions::new(objective)?,
            validation: None,
            growers,
            thread_count: layout.grower_count * layout.threads_per_grower,
            scales: vec![QuantizationScale::default(); loss.output_count()],
        };
        if let Some(WarmStart { model, matrix }) = warm_start {
            ensure!(
                matrix.shape().0 == data.features.input_row_count,
                "X has {} rows, but the training data has {}",
                matrix.shape().0,
                data.features.input_row_count
            );
            let get_input_row = |row: usize| data.features.input_row_indices[row] as usize;
            booster.training.add_model_predictions(
                model,
                matrix,
                get_input_row,
                target_unit,
                job,
            )?;
            booster.baseline = model.baseline();
            booster.trees = try_to_vec(model.trees())?;
        } else {
            booster.training.add_with(|_, output| baseline[output]);
        }
        booster.training.update_log_sum_exp(simd_level, &TaskScheduler::single_threaded(job))?;
        Ok(booster)
    }

    /// Sets the validation rows, whose loss is reported after that of the training rows.
    pub fn set_validation_data(
        &mut self,
        matrix: Matrix,
        y: &[f64],
        weights: Option<&[f64]>,
        job: &Job,
    ) -> Result<()> {
        let row_count = matrix.shape().0;
        ensure!(y.len() == row_count, "y_val has {} rows, but X_val has {row_count}", y.len());
        ensure!(row_count > 0, "X_val has 0 rows, expected at least 1");
        if let Some(weights) = weights {
            validate_weights(weights, row_count)?;
        }
        let BoostingContext { target_unit, simd_level, .. } = self.context;
        let y = try_collect(y.iter().map(|target| target / target_unit))?;
        let weights = SampleWeights::new(weights.map(try_to_vec).transpose()?, row_count, false)?;
        let objective = Objective::new(self.reported_loss, y, weights)?;
        let mut validation = RawPredictions::new(objective)?;
        let model = self.to_model(usize::MAX)?;
        validation.add_model_predictions(&model, matrix, |row| row, target_unit, job)?;
        validation.update_log_sum_exp(simd_level, &TaskScheduler::single_threaded(job))?;
        self.validation = Some(validation);
        Ok(())
    }

    /// Returns the model of the first `max_rounds` rounds. Without any round, each output has a
    /// single leaf with the value 0.
    pub fn to_model(&self, max_rounds: usize) -> Result<Model> {
        let output_count = self.baseline.len();
        let tree_count = max_rounds.saturating_mul(output_count);
        let mut trees = try_collect(self.trees.iter().take(tree_count).cloned())?;
        if trees.is_empty() {
            let mut writer = TreeWriter::new(self.context.create_header(self.seed, 1.0));
            writer.write_leaf(
                NodeRecord { row_count: 1, weight: 1.0, impurity: 0.0 },
                LeafValue::Regression(&[0.0]),
            );
            let constant_tree = Arc::new(writer.try_finish()?);
            trees = vec![constant_tree; output_count];
        }
        Model::new(trees, Aggregation::Sum(self.baseline.clone()))
    }

    /// Returns each feature's total gain in the trees that this fit added to the first `max_rounds`
    /// rounds. It is `None` if the hessian is bounded: the leaf values and weights then imply it.
    pub fn sum_gains(&self, max_rounds: usize) -> Result<Option<Vec<f64>>> {
        if self.context.step_limits.is_empty() {
            return Ok(None);
        }
        let omitted_count =
            self.trees.len().saturating_sub(max_rounds.saturating_mul(self.baseline.len()));
        let kept_count = self.tree_gains.len().saturating_sub(omitted_count);
        let mut totals = try_zeroed::<f64>(self.context.feature_count)?;
        for SplitGain { feature, gain } in self.tree_gains[..kept_count].iter().flatten() {
            totals[*feature] += gain;
        }
        Ok(Some(totals))
    }

    /// Returns the mean loss of the training rows, and then that of any validation rows.
    pub fn compute_losses(&self, job: &Job) -> Result<Vec<f64>> {
        self.compute_losses_in_parallel(&TaskScheduler::single_threaded(job))
    }

    fn compute_losses_in_parallel(&self, scheduler: &TaskScheduler) -> Result<Vec<f64>> {
        let BoostingContext { target_unit, simd_level, .. } = self.context;
        let compute_loss = |RawPredictions { objective, values }: &RawPredictions| {
            let scaled_loss = objective.compute_mean_loss(values, simd_level, scheduler)?;
            Ok(objective.loss.unscale_loss(scaled_loss, target_unit))
        };
        std::iter::once(&self.training).chain(&self.validation).map(compute_loss).collect()
    }

    /// Returns the raw predictions of the training rows, and then those of any validation rows.
    /// Each is in row-major order.
    pub fn copy_raw_predictions(&self) -> Result<Vec<Vec<f64>>> {
        let copy_values = |RawPredictions { objective, values }: &RawPredictions| {
            let mut result = try_zeroed(objective.row_count * values.len())?;
            for (output, values) in values.iter().enumerate() {
                for (entry, value) in
                    result[output..].iter_mut().step_by(self.baseline.len()).zip(values)
                {
                    *entry = value * self.context.target_unit;
                }
            }
            Ok(result)
        };
        std::iter::once(&self.training).chain(&self.validation).map(copy_values).collect()
    }

    /// Sets the unweighted derivatives of a custom loss for the next round, in the layout of
    /// [`Booster::copy_raw_predictions`]. A negative hessian counts as 0.
    pub fn set_derivatives(&mut self, gradients: &[f64], hessians: &[f64]) -> Result<()> {
        let objective = &mut self.training.objective;
        let output_count = self.baseline.len();
        let expected_len = objective.row_count * output_count;
        ensure!(
            [gradients.len(), hessians.len()] == [expected_len; 2],
            "got {} gradients and {} hessians, expected {expected_len} of each",
            gradients.len(),
            hessians.len()
        );
        objective.custom_derivatives.clear();
        for output in 0..output_count {
            let mut derivatives = Derivatives {
                gradients: try_zeroed(objective.y.len())?,
                hessians: try_zeroed(objective.y.len())?,
            };
            for (row, index) in (output..expected_len).step_by(output_count).enumerate() {
                derivatives.gradients[row] = gradients[index] / self.context.target_unit;
                derivatives.hessians[row] = hessians[index].max(0.0);
            }
            objective.custom_derivatives.push(derivatives);
        }
        Ok(())
    }

    /// Adds `round_count` rounds. If `record_losses`, it returns [`Booster::compute_losses`] for each.
    /// `validation_matrix` is the argument of [`Booster::set_validation_data`], if that was called.
    pub fn fit_rounds(
        &mut self,
        round_count: usize,
        record_losses: bool,
        validation_matrix: Option<Matrix>,
        job: &Job,
    ) -> Result<Vec<Vec<f64>>> {
        let expected_rows =
            self.validation.as_ref().map(|validation| validation.objective.row_count);
        ensure!(
            validation_matrix.map(|matrix| matrix.shape().0) == expected_rows,
            "the number of rows of X_val has changed during the fit"
        );
        let scheduler = &TaskScheduler::new(job, self.thread_count);
        let mut losses = Vec::new();
        for _ in 0..round_count {
            job.run_step(|| {
                self.fit_round(validation_matrix, scheduler)?;
                if record_losses {
                    losses.push(self.compute_losses_in_parallel(scheduler)?);
                }
                Ok(())
            })?;
            job.add_progress(1);
            job.check_cancelled()?;
        }
        Ok(losses)
    }

    /// Adds one round to the trees and to all raw predictions.
    fn fit_round(
        &mut self,
        validation_matrix: Option<Matrix>,
        scheduler: &TaskScheduler,
    ) -> Result<()> {
        let BoostingContext { target_unit, simd_level, .. } = self.context;
        let trees = self.grow_round(scheduler)?;
        self.trees.try_reserve(trees.len())?;
        self.trees.extend_from_slice(&trees);
        self.training.update_log_sum_exp(simd_level, scheduler)?;
        if let Some((validation, matrix)) = self.validation.as_mut().zip(validation_matrix) {
            let round = Model::new(trees, Aggregation::Sum(vec![0.0; self.baseline.len()]))?;
            validation.add_round(&round, matrix, target_unit, scheduler)?;
            validation.update_log_sum_exp(simd_level, scheduler)?;
        }
        Ok(())
    }

    /// Grows one tree per output.
    fn grow_round(&mut self, scheduler: &TaskScheduler) -> Result<Vec<Arc<Tree>>> {
        let job = scheduler.job;
        let RawPredictions { objective, values } = &mut self.training;
        update_huber_delta(objective, |row| values[0][row], self.context.params.huber_quantile)?;
        let rare_class_penalties = &self.rare_classes.compute_penalties(objective, values)?;
        let mut trees = Vec::from_iter(values.iter().map(|_| None));
        let outputs = values.iter_mut().zip(&mut self.scales).enumerate().map(
            |(index, (raw_predictions, scale))| OutputState {
                index,
                raw_predictions,
                scale,
                rare_class_penalties,
            },
        );
        let queue = Mutex::new(outputs.zip(&mut trees));
        let pop_output = || queue.lock().unwrap_or_else(PoisonError::into_inner).next();
        let drain_queue = |grower: &mut TreeGrower, scheduler: &TaskScheduler| {
            while let Some((output, tree_slot)) = pop_output() {
                let key = self.seed.child((self.trees.len() + output.index) as u64);
                let tree = grower.grow_tree(&self.context, objective, output, key, scheduler)?;
                *tree_slot = Some(tree);
            }
            Ok(())
        };
        match &mut self.growers[..] {
            [shared_grower] => drain_queue(shared_grower, scheduler)?,
            growers => scheduler.for_each_task(growers.iter_mut(), |grower| {
                drain_queue(grower, &TaskScheduler::single_threaded(job))
            })?,
        }
        objective.loss = self.reported_loss;
        self.tree_gains.try_reserve(trees.len())?;
        let mut round = Vec::new();
        for FittedTree { tree, gains } in trees.into_iter().flatten() {
            round.push(Arc::new(tree));
            self.tree_gains.push(gains);
        }
        Ok(round)
    }
}

/// Sets the threshold of a Huber loss to the `quantile` of the absolute errors of `get_prediction`.
fn update_huber_delta(
    objective: &mut Objective,
    get_prediction: impl Fn(usize) -> f64,
    quantile: f64,
) -> Result<()> {
    let Objective { loss: Loss::Huber(delta), y, weights, row_count, .. } = objective else {
        return Ok(());
    };
    let errors = (0..*row_count).map(|row| ((y[row] - get_prediction(row)).abs(), weights[row]));
    *delta = compute_huber_delta(try_collect(errors)?, quantile);
    Ok(())
}
