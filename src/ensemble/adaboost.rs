//! AdaBoost: SAMME for classification (Zhu et al. 2009), and AdaBoost.R2 for regression (Drucker 1997).

use std::sync::Arc;

use fearless_simd::Level;

use super::tree_weights::{OwnedWeights, scale_weights};
use crate::cart::{TreeBuilder, TreeParams, TreeSample};
use crate::data::{Dataset, Targets};
use crate::error::{Error, Result, ensure};
use crate::memory::{try_collect, try_filled, try_from_iter, try_push, try_to_vec, try_zeroed};
use crate::model::{Aggregation, Model};
use crate::parallel::Job;
use crate::rng::RngKey;
use crate::sampling::{BootstrapConfig, BootstrapSampler};
use crate::tree::{LeafValue, Tree};

/// The number of rows in one parallel task.
const ROWS_PER_TASK: usize = 1 << 13;

/// The regression loss, as a function of the absolute error divided by the largest one.
#[derive(Debug, Clone, Copy)]
pub enum AdaBoostLoss {
    /// `error`
    Linear,
    /// `error * error`
    Square,
    /// `1 - exp(-error)`
    Exponential,
}

/// The inputs of an AdaBoost fit.
pub struct AdaBoostTrainer<'a> {
    /// The training data, with one output.
    pub data: &'a Dataset,
    /// The parameters of each tree.
    pub params: &'a TreeParams,
    /// The initial weight of each input row.
    pub weights: Option<&'a [f64]>,
    /// A factor for each input row's weight, which applies only while a tree is fitted.
    pub weight_factors: Option<&'a [f64]>,
    /// The factor of each estimator weight.
    pub learning_rate: f64,
    /// The loss of a regressor.
    pub loss: AdaBoostLoss,
    /// The instruction set to use.
    pub simd_level: Level,
}

/// The fitted trees, with their estimator weights and weighted errors.
pub struct AdaBoostResult {
    /// The trees, with unweighted leaf values.
    pub model: Model,
    /// The weight of each tree's prediction.
    pub estimator_weights: Vec<f64>,
    /// The weighted misclassification rate of each tree, or its mean loss.
    pub estimator_errors: Vec<f64>,
}

impl AdaBoostTrainer<'_> {
    /// Fits up to `round_count` trees. It stops at one that is perfect, or no better than chance.
    pub fn fit(&self, seed: RngKey, round_count: usize, job: &Job) -> Result<AdaBoostResult> {
        let Dataset { features, targets } = self.data;
        self.params.validate(features, targets)?;
        features.build_sparsity_pattern()?;
        ensure!(targets.outputs().output_count() == 1, "AdaBoost needs y to have one output");
        let mut weights = match scale_weights(self.weights, features)? {
            Some(scaled) => scaled.values,
            None => try_filled(1.0, features.row_count())?,
        };
        let factors = scale_weights(self.weight_factors, features)?;
        let is_regression = self.is_regression();
        let class_count = targets.outputs().prediction_len() as f64;
        let chance_error = if is_regression { 0.5 } else { 1.0 - 1.0 / class_count };
        let mut trees = Vec::new();
        let mut estimator_weights = Vec::new();
        let mut estimator_errors = Vec::new();
        let mut builder = TreeBuilder::default();
        let mut losses = try_zeroed(features.row_count())?;
        for round in 0..round_count {
            let key = seed.child(round as u64);
            let weight_sum: f64 = weights.iter().sum();
            for weight in &mut weights {
                *weight = (*weight / weight_sum).max(f64::EPSILON);
            }
            let mut tree_weights = self.draw_tree_weights(&weights, key, job)?;
            if let Some(factors) = &factors {
                tree_weights = tree_weights.multiply_by(&factors.values)?;
            }
            let sample = TreeSample {
                key,
                weights: tree_weights.as_weights(),
                weight_unit: 1.0,
                is_resampled: is_regression,
                is_averaged: false,
                features: None,
            };
            let tree =
                builder.build_tree(features, targets, self.params, sample, self.simd_level, job)?;
            self.compute_row_losses(&tree, &mut losses, job)?;
            let error: f64 = weights.iter().zip(&losses).map(|(weight, loss)| weight * loss).sum();
            let is_at_chance = error > 0.0 && error >= chance_error;
            if is_at_chance && !trees.is_empty() {
                break;
            }
            ensure!(
                !is_at_chance || is_regression,
                "BaseClassifier in AdaBoostClassifier ensemble is worse than random, ensemble can \
                 not be fit."
            );
            let is_last = is_at_chance || error <= 0.0;
            let odds_ratio = (1.0 - error) / error * chance_error / (1.0 - chance_error);
            let estimator_weight =
                if is_last { 1.0 } else { self.learning_rate * libm::log(odds_ratio) };
            ensure!(
                estimator_weight.is_finite(),
                "learning_rate is too large: the weight of estimator {round} overflows"
            );
            try_push(&mut trees, Arc::new(tree))?;
            try_push(&mut estimator_weights, estimator_weight)?;
            try_push(&mut estimator_errors, error)?;
            if is_last {
                break;
            }
            self.update_weights(&mut weights, &losses, estimator_weight, job)?;
        }
        let model = Model::new(trees, Aggregation::Mean)?;
        Ok(AdaBoostResult { model, estimator_weights, estimator_errors })
    }

    fn is_regression(&self) -> bool {
        !self.params.criterion.is_classification()
    }

    /// SAMME fits a tree to `weights` directly. AdaBoost.R2 draws a weighted bootstrap sample.
    fn draw_tree_weights(&self, weights: &[f64], key: RngKey, job: &Job) -> Result<OwnedWeights> {
        if !self.is_regression() {
            return try_to_vec(weights).map(OwnedWeights::Float);
        }
        let config = BootstrapConfig {
            weights: Some(weights),
            stratum_draw_counts: &[weights.len()],
            ..BootstrapConfig::default()
        };
        let sampler = BootstrapSampler::new(weights.len(), config)?;
        sampler.draw_counts(key, job).map(OwnedWeights::Integer)
    }

    /// Decreases the weights of the rows with a small loss. No weight increases, so none can overflow.
    fn update_weights(
        &self,
        weights: &mut [f64],
        losses: &[f64],
        estimator_weight: f64,
        job: &Job,
    ) -> Result<()> {
        let is_regression = self.is_regression();
        let max_loss = losses.iter().copied().fold(0.0, f64::max);
        let correct_row_factor = libm::exp(-estimator_weight);
        let tasks = weights.chunks_mut(ROWS_PER_TASK).zip(losses.chunks(ROWS_PER_TASK));
        job.map(tasks, |(weights, losses)| {
            for (weight, &loss) in weights.iter_mut().zip(losses) {
                *weight *= if is_regression {
                    libm::exp(estimator_weight * (loss - max_loss))
                } else {
                    correct_row_factor.max(loss)
                };
            }
            Ok(())
        })?;
        Ok(())
    }

    /// Writes each row's loss under `tree`, from 0 to 1.
    fn compute_row_losses(&self, tree: &Tree, losses: &mut [f64], job: &Job) -> Result<()> {
        let Dataset { features, targets } = self.data;
        let class_count = targets.outputs().prediction_len();
        let leaf_predictions = try_collect((0..tree.node_count()).map(|node| {
            match tree.left_child(node).is_none().then(|| tree.leaf_value(node)) {
                Some(LeafValue::Regression(values)) => values[0] / targets.unit,
                Some(probabilities) => probabilities.argmax(0..class_count) as f64,
                None => 0.0,
            }
        }))?;
        let start_rows = (0..features.row_count()).step_by(ROWS_PER_TASK);
        job.map(losses.chunks_mut(ROWS_PER_TASK).zip(start_rows), |(losses, start_row)| {
            let mut stack = Vec::new();
            for (loss, row) in losses.iter_mut().zip(start_row..) {
                let get_left_fraction = |node| {
                    let column = &features.columns[tree.split_feature(node)];
                    tree.left_fraction(node, column.value(column.ranks.get(row as u32)))
                };
                let mut prediction = 0.0;
                tree.traverse_weighted(&mut stack, get_left_fraction, |leaf, fraction| {
                    prediction += fraction * leaf_predictions[leaf]
                });
                *loss = match &targets.values {
                    Targets::Classification { labels, .. } => {
                        f64::from(prediction as u32 != labels[0][row])
                    }
                    Targets::Regression(values) => (prediction - values[0][row]).abs(),
                    Targets::Survival(_) => {
                        return Err(Error::Invalid(
                            "AdaBoost does not support survival targets".into(),
                        ));
                    }
                };
            }
            Ok(())
        })?;
        if let Targets::Regression(_) = targets.values {
            let max_error = losses.iter().copied().fold(f64::MIN_POSITIVE, f64::max);
            for loss in losses {
                let error = *loss / max_error;
                *loss = match self.loss {
                    AdaBoostLoss::Linear => error,
                    AdaBoostLoss::Square => error * error,
                    AdaBoostLoss::Exponential => -libm::expm1(-error),
                };
            }
        }
        Ok(())
    }
}

/// Converts the weighted votes of classification trees to an additive model of scores, whose sigmoid
/// or softmax is SAMME's probability.
pub fn votes_to_scores(model: &Model, estimator_weights: &[f64], job: &Job) -> Result<Model> {
    let tree_count = model.trees().len();
    ensure!(
        estimator_weights.len() == tree_count,
        "estimator_weights_ has {} entries, expected a weight for each tree ({tree_count})",
        estimator_weights.len()
    );
    let class_count = model.prediction_len();
    let weight_sum: f64 = estimator_weights.iter().sum();
    let scored_classes = if class_count == 2 { 1..2 } else { 0..class_count };
    let other_class_count = (class_count - 1) as f64;
    let (vote_for, vote_against) = match class_count {
        1 => (0.0, 0.0),
        2 => (2.0, -2.0),
        _ => (1.0 / other_class_count, -1.0 / (other_class_count * other_class_count)),
    };
    let rounds = job.map(model.trees().iter().zip(estimator_weights), |(tree, weight)| {
        let build_class_tree = |class: usize| {
            let class_tree = tree.map_leaves(|_, probabilities| {
                let is_predicted = probabilities.argmax(0..class_count) == class;
                let vote = if is_predicted { vote_for } else { vote_against };
                vote * (weight / weight_sum)
            })?;
            job.check_cancelled()?;
            Ok(Arc::new(class_tree))
        };
        scored_classes.clone().map(build_class_tree).collect::<Result<Vec<_>>>()
    })?;
    let trees = try_from_iter(rounds.into_iter().flatten())?;
    Model::new(trees, Aggregation::Sum(vec![0.0; scored_classes.len()]))
}
