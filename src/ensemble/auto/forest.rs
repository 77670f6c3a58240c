//! Cross-validates the forest, whose trees are divided among the folds.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::folds::CrossValidation;
use super::member::Member;
use crate::cart::TreeParams;
use crate::data::Dataset;
use crate::ensemble::averaging::{AveragingTrainer, TreeSpec};
use crate::error::{Result, ensure};
use crate::loss::Loss;
use crate::memory::{try_collect, try_from_iter, try_zeroed};
use crate::model::{Aggregation, Model};
use crate::parallel::Job;
use crate::predict::predict;
use crate::rng::RngKey;
use crate::tree::Tree;

/// The smoothing of a class with the mean frequency, in votes of one fold's trees. It gives a class
/// without votes a finite logarithm.
const SMOOTHING_VOTE_COUNT: f64 = 0.5;

/// The settings of the forest.
pub struct ForestConfig {
    /// The parameters of each tree, which is fitted to all training rows of its fold.
    pub params: TreeParams,
    /// The number of trees per fold after each stage, ascending. A stage runs only if the blend
    /// gave the previous one a weight, so that a useless forest costs little.
    pub stage_sizes: Vec<usize>,
    /// The number of trees that are added after the last stage, and fitted to all rows.
    pub final_tree_count: usize,
}

/// A forest during its fit. The progress is one unit per tree.
pub(super) struct ForestFit<'a> {
    input: &'a CrossValidation<'a>,
    config: &'a ForestConfig,
    seed: RngKey,
    /// The frequency of each class over the mean frequency. Empty for regression.
    relative_frequencies: Vec<f64>,
    trees: Vec<Arc<Tree>>,
    trees_per_fold: usize,
    /// For each fold, the sum of its trees' predictions of its validation rows.
    prediction_sums: Vec<Vec<f64>>,
    fit_time: Duration,
}

impl<'a> ForestFit<'a> {
    /// `baseline` is the best constant raw prediction.
    pub fn new(
        input: &'a CrossValidation<'a>,
        config: &'a ForestConfig,
        baseline: &[f64],
        seed: RngKey,
    ) -> Result<Self> {
        let prediction_len = input.data.targets.outputs().prediction_len();
        let logits = match input.select_loss() {
            Loss::Binomial => &[0.0, baseline[0]][..],
            Loss::Multinomial(_) => baseline,
            _ => &[],
        };
        ensure!(logits.len() <= prediction_len, "a forest needs at least 2 classes");
        let odds = logits.iter().copied().map(libm::exp);
        let mean_odds = odds.clone().sum::<f64>() / logits.len() as f64;
        let matrices = input.validation_matrices.iter();
        Ok(ForestFit {
            input,
            config,
            seed,
            relative_frequencies: odds.map(|odds| odds / mean_odds).collect(),
            trees: Vec::new(),
            trees_per_fold: 0,
            prediction_sums: matrices
                .map(|matrix| try_zeroed(matrix.shape().0 * prediction_len))
                .collect::<Result<_>>()?,
            fit_time: Duration::ZERO,
        })
    }

    /// Returns the term that is added to each class's probability before the logarithm.
    pub fn compute_smoothing(&self) -> Vec<f64> {
        let factor = SMOOTHING_VOTE_COUNT / self.trees_per_fold as f64;
        self.relative_frequencies.iter().map(|frequency| factor * frequency).collect()
    }

    /// Adds trees until each fold has `trees_per_fold`.
    pub fn run_stage(&mut self, trees_per_fold: usize, job: &Job) -> Result<()> {
        let tree_count = trees_per_fold.saturating_sub(self.trees_per_fold);
        let input = self.input;
        for (fold, &matrix) in input.validation_matrices.iter().enumerate() {
            let data = input.select_training_data(fold, false, job)?;
            let model = self.add_trees(&data, tree_count, job)?;
            let sums = &mut self.prediction_sums[fold];
            let mut means = try_zeroed(sums.len())?;
            predict(&model, matrix, &mut means, job)?;
            for (sum, mean) in sums.iter_mut().zip(means) {
                *sum += mean / input.target_unit() * tree_count as f64;
            }
        }
        self.trees_per_fold = trees_per_fold;
        Ok(())
    }

    /// Adds the trees that are fitted to all rows.
    pub fn add_final_trees(&mut self, job: &Job) -> Result<()> {
        self.add_trees(self.input.data, self.config.final_tree_count, job).map(drop)
    }

    /// Returns the current forest, with predictions on the scale of a boosted model's.
    pub fn to_member(&self) -> Result<Member> {
        let sums = self.prediction_sums.iter().flatten();
        let means = try_from_iter(sums.map(|sum| sum / self.trees_per_fold as f64))?;
        let smoothing = self.compute_smoothing();
        let compute_log = |index| libm::log(means[index] + smoothing[index % smoothing.len()]);
        let predictions = match self.input.select_loss() {
            Loss::Binomial => try_collect(
                (0..means.len() / 2).map(|row| compute_log(2 * row + 1) - compute_log(2 * row)),
            )?,
            Loss::Multinomial(_) => try_collect((0..means.len()).map(compute_log))?,
            _ => means,
        };
        let model = Model::new(self.trees.clone(), Aggregation::Mean)?;
        Ok(Member { model, predictions, fit_time: self.fit_time })
    }

    /// Fits `tree_count` more trees to `data`, and returns them.
    fn add_trees(&mut self, data: &Dataset, tree_count: usize, job: &Job) -> Result<Model> {
        let start = Instant::now();
        let trainer = AveragingTrainer {
            data,
            params: &self.config.params,
            row_sampler: None,
            weights: self.input.weights,
            balance_classes: false,
            simd_level: self.input.simd_level,
        };
        let indices = self.trees.len()..self.trees.len() + tree_count;
        let model =
            trainer.fit(indices.map(|index| TreeSpec::from_index(self.seed, index)), job)?;
        self.trees.extend_from_slice(model.trees());
        self.fit_time += start.elapsed() * job.thread_count() as u32;
        Ok(model)
    }
}
