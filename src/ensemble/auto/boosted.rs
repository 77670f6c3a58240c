//! Cross-validates the boosted members.
//!
//! All members and folds advance by one step of several rounds at a time. Early stopping therefore
//! sees the loss over all folds, which is less noisy and less biased than that of one fold.

use std::time::{Duration, Instant};

use super::folds::{CrossValidation, WeightedTargets};
use super::member::Member;
use super::weighted_sum::{WeightedModel, sum_models};
use crate::ensemble::hist_boosting::{Booster, BoosterConfig};
use crate::ensemble::raw_predictions::RawPredictions;
use crate::error::{Result, ensure};
use crate::hist::BoostingParams;
use crate::hist::objective::Objective;
use crate::memory::{try_from_iter, try_to_vec};
use crate::model::{Aggregation, Model};
use crate::parallel::{Job, TaskScheduler};
use crate::rng::RngKey;
use crate::weights::SampleWeights;

/// The maximum number of steps of a member.
const MAX_STEP_COUNT: usize = 40;
/// A member stops after this many steps without a new best loss.
const MAX_STEPS_AFTER_BEST: usize = 3;
/// The mean of several folds overfits later than one fold does. So it keeps one more of the steps
/// that have run, for each this many up to the best one.
const STEPS_PER_EXTRA_STEP: usize = 5;
/// From this step on, a member also stops if it trails the best one, because it would add little.
const FIRST_COMPARED_STEP: usize = 8;
/// A member trails if its loss is this many times the best member's.
const MAX_LOSS_RATIO: f64 = 1.15;
/// It also trails if it has only this fraction of the best member's gain over a constant. This
/// applies to noisy targets, where all losses are close.
const MIN_GAIN_RATIO: f64 = 0.7;

/// The settings of a boosted member.
pub struct BoostedConfig {
    /// The parameters of each fold's model.
    pub params: BoostingParams,
    /// The number of rounds after which it stops, even if the loss still decreases.
    pub max_round_count: usize,
}

/// One member's fit on one fold.
struct FoldFit {
    fold: usize,
    booster: Booster,
    round_count: usize,
    validation: RawPredictions,
    validation_weight: f64,
    fit_time: Duration,
}

impl FoldFit {
    fn new(input: &CrossValidation, fold: usize, config: BoosterConfig, job: &Job) -> Result<Self> {
        let start = Instant::now();
        let data = input.select_training_data(fold, true, job)?;
        let booster = Booster::new(data, input.weights, config, None, job)?;
        let WeightedTargets { y, weights } = input.select_validation_targets(fold)?;
        let validation_weight = weights.iter().sum();
        let weights = SampleWeights::new(Some(weights), y.len(), false)?;
        let mut validation = RawPredictions::new(Objective::new(input.select_loss(), y, weights)?)?;
        let baseline = booster.to_model(0)?.baseline();
        validation.add_with(|_, output| baseline[output] / input.target_unit());
        let fit_time = start.elapsed();
        Ok(FoldFit { fold, booster, round_count: 0, validation, validation_weight, fit_time })
    }

    /// Fits up to round `end_round` on `fold_job`, and returns the weighted sum of the validation loss.
    fn run_step(
        &mut self,
        input: &CrossValidation,
        end_round: usize,
        fold_job: &Job,
        job: &Job,
    ) -> Result<f64> {
        let start = Instant::now();
        for _ in self.round_count..end_round {
            self.booster.fit_rounds(1, false, None, fold_job)?;
            // The booster reports its progress to `fold_job` only.
            job.add_progress(usize::from(!std::ptr::eq(fold_job, job)));
            job.check_cancelled()?;
        }
        let output_count = self.validation.values.len();
        let model = self.booster.to_model(end_round)?;
        let new_trees = try_to_vec(&model.trees()[self.round_count * output_count..])?;
        let step_model = Model::new(new_trees, Aggregation::Sum(vec![0.0; output_count]))?;
        self.round_count = end_round;

        let validation = &mut self.validation;
        let matrix = input.validation_matrices[self.fold];
        let target_unit = input.target_unit();
        validation.add_model_predictions(&step_model, matrix, |row| row, target_unit, fold_job)?;
        let scheduler = &TaskScheduler::single_threaded(fold_job);
        validation.update_log_sum_exp(input.simd_level, scheduler)?;
        let mean_loss = validation.objective.compute_mean_loss(
            &validation.values,
            input.simd_level,
            scheduler,
        )?;
        self.fit_time += start.elapsed();
        Ok(mean_loss * self.validation_weight)
    }

    /// Iterates over the raw predictions of the validation rows, in row-major order.
    fn iter_predictions(&self) -> impl Iterator<Item = f64> {
        let RawPredictions { objective, values } = &self.validation;
        (0..objective.row_count).flat_map(move |row| values.iter().map(move |output| output[row]))
    }
}

/// One member's fit on all folds.
struct MemberFit {
    folds: Vec<FoldFit>,
    max_round_count: usize,
    is_running: bool,
    /// The loss of the best constant.
    initial_loss: f64,
    best_loss: f64,
    best_step: usize,
    best_predictions: Vec<f64>,
}

impl MemberFit {
    /// The number of rounds after `step` steps.
    fn count_rounds(&self, step: usize) -> usize {
        (step * self.max_round_count.div_ceil(MAX_STEP_COUNT)).min(self.max_round_count)
    }

    fn record_loss(&mut self, step: usize, loss: f64) -> Result<()> {
        if step == 0 {
            self.initial_loss = loss;
        } else if step == 1 || loss < self.best_loss {
            self.best_loss = loss;
            self.best_step = step;
            self.best_predictions =
                try_from_iter(self.folds.iter().flat_map(FoldFit::iter_predictions))?;
        }
        Ok(())
    }

    /// Stops the fit if it is complete after `step`. `min_loss` is the best loss of any member.
    fn update_is_running(&mut self, step: usize, min_loss: f64, job: &Job) {
        let remaining_count = self.max_round_count - self.count_rounds(step);
        let is_trailing = step >= FIRST_COMPARED_STEP
            && (self.best_loss > MAX_LOSS_RATIO * min_loss
                || self.initial_loss - self.best_loss
                    < MIN_GAIN_RATIO * (self.initial_loss - min_loss));
        if remaining_count == 0 || step >= self.best_step + MAX_STEPS_AFTER_BEST || is_trailing {
            self.is_running = false;
            job.add_progress(remaining_count * self.folds.len());
        }
    }

    fn into_member(self, job: &Job) -> Result<Member> {
        let extra_step_count =
            if self.folds.len() > 1 { self.best_step / STEPS_PER_EXTRA_STEP } else { 0 };
        let round_count = self.count_rounds(self.best_step + extra_step_count);
        let models = self.folds.iter().map(|fit| fit.booster.to_model(round_count));
        let models = models.collect::<Result<Vec<_>>>()?;
        let weight = 1.0 / models.len() as f64;
        let terms = Vec::from_iter(models.iter().map(|model| WeightedModel { model, weight }));
        Ok(Member {
            model: sum_models(&terms, vec![0.0; models[0].prediction_len()], job)?,
            predictions: self.best_predictions,
            fit_time: self.folds.iter().map(|fit| fit.fit_time).sum(),
        })
    }
}

/// Fits a member for each of `configs`. The progress is one unit per round and fold.
pub(super) fn cross_validate_boosted(
    input: &CrossValidation,
    configs: &[BoostedConfig],
    seed: RngKey,
    job: &Job,
) -> Result<Vec<Member>> {
    // Threads share a tree only if there is no fold for each, because they synchronize at every node.
    let inline_job = Job::inline();
    let fold_job = if input.fold_count() < job.thread_count() { job } else { &inline_job };
    let mut members = job.map(configs.iter().zip(0..), |(config, index)| {
        ensure!(config.max_round_count > 0, "max_round_count must be at least 1, got 0");
        ensure!(
            config.params.loss == input.select_loss(),
            "a member's loss does not match the targets"
        );
        let folds = job.map(0..input.fold_count(), |fold| {
            let config = BoosterConfig {
                params: config.params.clone(),
                seed: seed.child(index).child(fold as u64),
                simd_level: input.simd_level,
            };
            FoldFit::new(input, fold, config, fold_job)
        })?;
        Ok(MemberFit {
            folds,
            max_round_count: config.max_round_count,
            is_running: true,
            initial_loss: f64::INFINITY,
            best_loss: f64::INFINITY,
            best_step: 0,
            best_predictions: Vec::new(),
        })
    })?;
    for step in 0..=MAX_STEP_COUNT {
        job.map(members.iter_mut().filter(|member| member.is_running), |member| {
            let end_round = member.count_rounds(step);
            let losses =
                job.map(&mut member.folds, |fit| fit.run_step(input, end_round, fold_job, job))?;
            member.record_loss(step, losses.iter().sum())
        })?;
        let min_loss = members.iter().map(|member| member.best_loss).fold(f64::INFINITY, f64::min);
        for member in members.iter_mut().filter(|member| member.is_running) {
            member.update_is_running(step, min_loss, job);
        }
    }
    job.map(members, |member| member.into_member(job))
}
