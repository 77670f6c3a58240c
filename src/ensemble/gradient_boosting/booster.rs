//! The boosting loop.

use std::sync::{Arc, Mutex, PoisonError};

use fearless_simd::Level;

use super::subsample::RowSubsets;
use super::tree_fitter::{MAX_MAGNITUDE, Output, RoundContext, TreeFitter};
use crate::cart::{BinIndex, TreeParams};
use crate::data::{Dataset, RankedFeatures, select_rows};
use crate::ensemble::boosting_targets::read_boosting_targets;
use crate::ensemble::raw_predictions::RawPredictions;
use crate::error::{Result, ensure};
use crate::hist::objective::{Objective, RowWeights};
use crate::hist::step_limit::StepLimit;
use crate::loss::{Loss, compute_huber_delta, compute_tie_slopes};
use crate::memory::{try_collect, try_to_vec, try_zeroed};
use crate::model::{Aggregation, Model};
use crate::parallel::{Job, TaskScheduler};
use crate::rng::RngKey;
use crate::tree::Tree;
use crate::weights::{SampleWeights, validate_weights};

/// With fewer rows times features per thread, the synchronization within a tree costs more than it
/// saves.
const MIN_ENTRIES_PER_THREAD: usize = 1 << 14;

/// The settings of a [`GradientBooster`].
pub struct GradientBoostingConfig {
    /// The loss. The threshold of a Huber loss is replaced in every round.
    pub loss: Loss,
    /// The quantile of the absolute errors that is the threshold of a Huber loss.
    pub huber_quantile: f64,
    /// The fraction of the training rows that each round draws.
    pub subsample: f64,
    /// The parameters of each tree.
    pub tree_params: TreeParams,
    /// The key from which each round's random streams are derived.
    pub seed: RngKey,
    /// The instruction set to use.
    pub simd_level: Level,
}

/// The inputs that have one entry per input row.
#[derive(Clone, Copy, Default)]
pub struct TrainingRows<'a> {
    /// The weights that the dataset was created with.
    pub weights: Option<&'a [f64]>,
    /// The rows that are only scored.
    pub is_validation: Option<&'a [bool]>,
}

/// The raw predictions before the first new round, if they are not the loss's optimal constant.
#[derive(Clone, Copy)]
pub struct StartingPoint<'a> {
    /// Input rows by outputs. They include the predictions of `model`.
    pub raw_predictions: &'a [f64],
    /// The model to add rounds to. Without one, the baseline is 0.
    pub model: Option<&'a Model>,
}

/// The mean losses after one round.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct RoundLosses {
    /// The loss of the rows that the round was fitted to.
    pub in_bag: f64,
    /// The loss of the other training rows, if rounds are subsampled.
    pub out_of_bag: Option<f64>,
    /// The same before the round. Only the first round of a booster has it.
    pub initial_out_of_bag: Option<f64>,
    /// See [`GradientBooster::compute_validation_loss`].
    pub validation: Option<f64>,
}

/// A fit in progress. It can be continued for any number of rounds at a time.
pub struct GradientBooster {
    config: GradientBoostingConfig,
    features: RankedFeatures,
    bin_index: Option<BinIndex>,
    predictions: RawPredictions,
    subsets: RowSubsets,
    /// The divisor of the targets and the raw predictions.
    target_unit: f64,
    /// The optimal constant raw predictions, which determine the step limits.
    optimal_constants: Vec<f64>,
    /// The loss with the initial Huber threshold, so that the values of all rounds are comparable.
    validation_loss: Loss,
    baseline: Vec<f64>,
    trees: Vec<Arc<Tree>>,
    has_fitted_round: bool,
    /// One that all threads share, or one per thread if the classes are fitted in parallel.
    fitters: Vec<TreeFitter>,
    thread_count: usize,
}

impl GradientBooster {
    /// `data` has one numeric target, also for classification.
    pub fn new(
        data: Dataset,
        rows: TrainingRows,
        config: GradientBoostingConfig,
        start: Option<StartingPoint>,
        job: &Job,
    ) -> Result<GradientBooster> {
        let loss = config.loss;
        config.tree_params.validate(&data.features, &data.targets)?;
        let target_unit = if loss.unit_exponent() > 0 { data.targets.unit } else { 1.0 };
        let y = read_boosting_targets(&data, loss, target_unit)?;
        let features = data.features;
        features.build_sparsity_pattern()?;
        let (mut objective, subsets) = create_objective(&features, y, rows, &config)?;
        let optimal_constants = loss.compute_baseline(
            &select_rows(&objective.y, &subsets.training_rows)?,
            &select_rows(&objective.weights, &subsets.training_rows)?,
            objective.weighting,
        )?;
        if loss.quantile().is_some() {
            objective.tie_slopes = compute_training_tie_slopes(&objective, &subsets)?;
        }

        let is_shallow = BinIndex::is_applicable(&features, &config.tree_params);
        let bin_index = is_shallow.then(|| BinIndex::new(&features, job)).transpose()?;
        let entry_count =
            if is_shallow { features.row_count() * features.columns.len() } else { 0 };
        let mut threads_per_tree =
            (entry_count / MIN_ENTRIES_PER_THREAD).clamp(1, job.thread_count());
        let mut fitter_count = job.thread_count().min(loss.output_count());
        if threads_per_tree > fitter_count {
            fitter_count = 1;
        } else {
            threads_per_tree = 1;
        }
        let residual_unit = loss.compute_gradient_unit(target_unit);
        let create_fitter = |_| {
            let index = bin_index.as_ref();
            TreeFitter::new(&features, index, &objective, residual_unit, threads_per_tree)
        };
        let mut booster = GradientBooster {
            fitters: (0..fitter_count).map(create_fitter).collect::<Result<_>>()?,
            thread_count: fitter_count * threads_per_tree,
            config,
            features,
            bin_index,
            predictions: RawPredictions::new(objective)?,
            subsets,
            target_unit,
            baseline: optimal_constants.iter().map(|value| value * target_unit).collect(),
            optimal_constants,
            validation_loss: loss,
            trees: Vec::new(),
            has_fitted_round: false,
        };
        match start {
            Some(start) => booster.load_starting_point(start)?,
            None => booster.predictions.add_with(|_, output| booster.optimal_constants[output]),
        }
        let scheduler = &TaskScheduler::single_threaded(job);
        booster.predictions.update_log_sum_exp(booster.config.simd_level, scheduler)?;
        booster.update_huber_delta()?;
        booster.validation_loss = booster.predictions.objective.loss;
        Ok(booster)
    }

    fn load_starting_point(&mut self, start: StartingPoint) -> Result<()> {
        let output_count = self.baseline.len();
        let expected_len = self.features.input_row_count * output_count;
        ensure!(
            start.raw_predictions.len() == expected_len
                && start.model.is_none_or(|model| model.prediction_len() == output_count),
            "the initial predictions do not have {} rows and {output_count} outputs",
            self.features.input_row_count
        );
        let target_unit = self.target_unit;
        ensure!(
            start.raw_predictions.iter().all(|value| (value / target_unit).abs() < MAX_MAGNITUDE),
            "the predictions of init or of the fitted trees are NaN, infinite or too large"
        );
        self.predictions.add_with(|row, output| {
            let input_row = self.features.input_row_indices[row] as usize;
            start.raw_predictions[input_row * output_count + output] / target_unit
        });
        self.baseline = start.model.map_or(vec![0.0; output_count], Model::baseline);
        self.trees = try_to_vec(start.model.map_or(&[], Model::trees))?;
        Ok(())
    }

    /// The features that lose many distinct values when cast to `f32`.
    pub fn find_f32_lossy_features(&self) -> Vec<usize> {
        self.features.find_f32_lossy_features()
    }

    /// Returns the model of the first `max_rounds` rounds. There must be at least one.
    pub fn to_model(&self, max_rounds: usize) -> Result<Model> {
        let tree_count = max_rounds.saturating_mul(self.baseline.len());
        let trees = try_collect(self.trees.iter().take(tree_count).cloned())?;
        Model::new(trees, Aggregation::Sum(self.baseline.clone()))
    }

    /// Returns the mean loss of the validation rows, if there are any. For a regression it is that
    /// of the scaled targets, so it cannot overflow.
    pub fn compute_validation_loss(&mut self, scheduler: &TaskScheduler) -> Result<Option<f64>> {
        let Some(weights) = &self.subsets.validation else { return Ok(None) };
        let RawPredictions { objective, values } = &mut self.predictions;
        let round_loss = std::mem::replace(&mut objective.loss, self.validation_loss);
        let loss =
            objective.compute_subset_loss(values, weights, self.config.simd_level, scheduler);
        objective.loss = round_loss;
        loss.map(Some)
    }

    fn compute_loss(&self, weights: &RowWeights, scheduler: &TaskScheduler) -> Result<f64> {
        let RawPredictions { objective, values } = &self.predictions;
        let loss =
            objective.compute_subset_loss(values, weights, self.config.simd_level, scheduler)?;
        Ok(objective.loss.unscale_loss(loss, self.target_unit))
    }

    fn compute_out_of_bag_loss(&self, scheduler: &TaskScheduler) -> Result<Option<f64>> {
        self.subsets
            .out_of_bag
            .as_ref()
            .map(|weights| self.compute_loss(weights, scheduler))
            .transpose()
    }

    /// Adds `round_count` rounds, and returns the losses after each.
    pub fn fit_rounds(
        &mut self,
        round_count: usize,
        learning_rate: f64,
        job: &Job,
    ) -> Result<Vec<RoundLosses>> {
        let mean_weight = self.subsets.compute_mean_weight();
        let constants = &self.optimal_constants;
        let limits =
            StepLimit::compute_all(self.config.loss, constants, mean_weight, learning_rate);
        let scheduler = &TaskScheduler::new(job, self.thread_count);
        let mut fit_round = || {
            // Earlier rounds count, so that a warm start continues the same random streams.
            let round_key = self.config.seed.child(self.trees.len() as u64);
            self.subsets.draw_in_bag_rows(round_key);
            self.update_huber_delta()?;
            let is_first_round = !std::mem::replace(&mut self.has_fitted_round, true);
            let initial_out_of_bag =
                if is_first_round { self.compute_out_of_bag_loss(scheduler)? } else { None };
            self.fit_trees(learning_rate, &limits, scheduler)?;
            self.predictions.update_log_sum_exp(self.config.simd_level, scheduler)?;
            job.check_cancelled()?;
            Ok(RoundLosses {
                in_bag: self.compute_loss(&self.subsets.in_bag, scheduler)?,
                out_of_bag: self.compute_out_of_bag_loss(scheduler)?,
                initial_out_of_bag,
                validation: self.compute_validation_loss(scheduler)?,
            })
        };
        (0..round_count).map(|_| job.run_step(&mut fit_round)).collect()
    }

    fn update_huber_delta(&mut self) -> Result<()> {
        let RawPredictions { objective, values } = &mut self.predictions;
        if let Loss::Huber(delta) = &mut objective.loss {
            let rows = self.subsets.training_rows.iter().map(|&row| row as usize);
            let errors =
                rows.map(|row| ((objective.y[row] - values[0][row]).abs(), objective.weights[row]));
            *delta = compute_huber_delta(try_collect(errors)?, self.config.huber_quantile);
        }
        Ok(())
    }

    /// Fits one tree per output.
    fn fit_trees(
        &mut self,
        learning_rate: f64,
        step_limits: &[StepLimit],
        scheduler: &TaskScheduler,
    ) -> Result<()> {
        let job = scheduler.job;
        let RawPredictions { objective, values } = &mut self.predictions;
        let context = RoundContext {
            features: &self.features,
            bin_index: self.bin_index.as_ref(),
            params: &self.config.tree_params,
            objective,
            subsets: &self.subsets,
            step_limits,
            learning_rate,
            target_unit: self.target_unit,
            simd_level: self.config.simd_level,
        };
        let mut trees = vec![None; values.len()];
        let outputs = values.iter_mut().enumerate().map(|(index, raw_predictions)| Output {
            index,
            raw_predictions,
            tree_key: self.config.seed.child((self.trees.len() + index) as u64),
        });
        let queue = Mutex::new(outputs.zip(&mut trees));
        let pop_output = || queue.lock().unwrap_or_else(PoisonError::into_inner).next();
        let drain_queue = |fitter: &mut TreeFitter, scheduler: &TaskScheduler| {
            while let Some((output, tree_slot)) = pop_output() {
                *tree_slot = Some(Arc::new(fitter.fit_tree(&context, output, scheduler)?));
            }
            Ok(())
        };
        match &mut self.fitters[..] {
            [shared_fitter] => drain_queue(shared_fitter, scheduler)?,
            fitters => scheduler.for_each_task(fitters.iter_mut(), |fitter| {
                drain_queue(fitter, &TaskScheduler::single_threaded(job))
            })?,
        }
        self.trees.try_reserve(trees.len())?;
        self.trees.extend(trees.into_iter().flatten());
        Ok(())
    }
}

fn create_objective(
    features: &RankedFeatures,
    y: Vec<f64>,
    TrainingRows { weights, is_validation }: TrainingRows,
    config: &GradientBoostingConfig,
) -> Result<(Objective, RowSubsets)> {
    let input_rows = &features.input_row_indices;
    if let Some(weights) = weights {
        validate_weights(weights, features.input_row_count)?;
    }
    ensure!(
        is_validation.is_none_or(|mask| mask.len() == features.input_row_count
            && input_rows.iter().any(|&row| !mask[row as usize])),
        "is_validation must have one entry per row, and leave a row to train on"
    );
    let weights = weights.map(|weights| select_rows(weights, input_rows)).transpose()?;
    let weights = SampleWeights::new(weights, features.row_count(), true)?;
    let objective = Objective::new(config.loss, y, weights)?;
    let is_validation =
        |row: usize| is_validation.is_some_and(|mask| mask[input_rows[row] as usize]);
    let subsets = RowSubsets::new(&objective, is_validation, config.subsample)?;
    Ok((objective, subsets))
}

/// [`compute_tie_slopes`] of the training rows. The other rows get 0.
fn compute_training_tie_slopes(objective: &Objective, subsets: &RowSubsets) -> Result<Vec<f64>> {
    let rows = &subsets.training_rows;
    let y = select_rows(&objective.y, rows)?;
    let slopes = compute_tie_slopes(&y, &select_rows(&objective.weights, rows)?, rows.len())?;
    let mut padded = try_zeroed(if slopes.is_empty() { 0 } else { objective.y.len() })?;
    rows.iter().zip(slopes).for_each(|(&row, slope)| padded[row as usize] = slope);
    Ok(padded)
}
