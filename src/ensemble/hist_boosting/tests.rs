//! Checks the booster against a naive implementation, and across cache sizes and thread counts.

use fearless_simd::Level;
use ndarray::Array2;

use super::{Booster, BoosterConfig};
use crate::data::{Dataset, FeatureConfig, Matrix, MissingStrategy, RankingOptions, Targets};
use crate::format::to_bytes;
use crate::hist::BoostingParams;
use crate::loss::Loss;
use crate::parallel::Job;
use crate::predict::predict;
use crate::rng::RngKey;
use crate::simd::detect_simd_levels;
use crate::weights::Weighting;

const ROUND_COUNT: usize = 3;
const LOSSES: [Loss; 6] = [
    Loss::SquaredError,
    Loss::Quantile(0.3),
    Loss::Huber(0.0),
    Loss::Poisson,
    Loss::Binomial,
    Loss::Multinomial(3),
];

pub(super) struct BoostingProblem {
    pub x: Array2<f64>,
    pub y: Vec<f64>,
    pub weights: Option<Vec<f64>>,
    categorical_features: Vec<usize>,
    pub params: BoostingParams,
}

impl BoostingProblem {
    /// Generates integer features with up to 40 values, so that binning is lossless. Some have few
    /// enough values to be bundled, and feature 1 has missing values.
    pub(super) fn generate_data(
        seed: u64,
        row_count: usize,
        feature_count: usize,
        loss: Loss,
    ) -> Self {
        let mut rng = RngKey(seed).to_rng();
        let x = Array2::from_shape_fn((row_count, feature_count), |(_, feature)| {
            let value = rng.next_below([40, 12, 2, 3][feature % 4]) as f64;
            if feature == 1 && rng.next_f64() < 0.2 { f64::NAN } else { value }
        });
        let y = x.rows().into_iter().map(|row| {
            let missing_effect = if row[1].is_nan() { 0.5 } else { row[1] / 12.0 };
            let signal = (row[0] / 6.0).sin().abs() + missing_effect * row[2] + row[3] / 4.0;
            let target = signal + rng.next_f64();
            match loss {
                Loss::Binomial => f64::from(target > 1.6),
                Loss::Multinomial(class_count) => target.floor().min((class_count - 1) as f64),
                _ => target,
            }
        });
        let y = y.collect();
        let params = BoostingParams {
            loss,
            custom_start: None,
            huber_quantile: 0.9,
            subsample: 1.0,
            learning_rate: 0.3,
            max_leaf_nodes: 12,
            max_depth: 6,
            min_samples_leaf: Some(15),
            l2_regularization: 0.5,
            max_features: 1.0,
            max_bins: 255,
            monotonic_cst: Vec::new(),
            interaction_cst: None,
            relaxes_category_limit: true,
            symmetric: None,
        };
        BoostingProblem { x, y, weights: None, categorical_features: Vec::new(), params }
    }

    /// Adds what the naive implementation lacks: weights, categories, and row and feature sampling.
    fn with_all_options(mut self) -> Self {
        let mut rng = RngKey(1).to_rng();
        self.weights = Some(self.y.iter().map(|_| 0.5 + rng.next_f64()).collect());
        self.categorical_features = vec![1];
        self.params.max_features = 0.8;
        self.params.subsample = 0.8;
        self.params.max_leaf_nodes = 31;
        self
    }

    pub(super) fn create_booster(&self, job: &Job) -> Booster {
        let feature_config = FeatureConfig {
            categorical_features: self.categorical_features.clone(),
            missing_strategy: MissingStrategy::Learn,
        };
        let targets = Targets::Regression(vec![self.y.clone()]);
        let weights = self.weights.as_deref();
        let x = self.x.view();
        let options = RankingOptions::EXACT;
        let data = Dataset::with_options(
            Matrix::Dense(&x),
            &feature_config,
            &targets,
            weights,
            options,
            job,
        )
        .unwrap();
        let config = BoosterConfig {
            params: self.params.clone(),
            seed: RngKey(7),
            simd_level: Level::new(),
        };
        Booster::new(data, weights, config, None, job).unwrap()
    }
}

/// Fits `booster`, and returns its serialized model and its loss after each round.
pub(super) fn fit_and_serialize(booster: &mut Booster, job: &Job) -> (Vec<u8>, Vec<Vec<f64>>) {
    let losses = booster.fit_rounds(ROUND_COUNT, true, None, job).unwrap();
    (to_bytes(&booster.to_model(usize::MAX).unwrap(), job).unwrap(), losses)
}

/// Grows a tree by evaluating every split of every leaf from its rows, without histograms.
struct NaiveGrower<'a> {
    problem: &'a BoostingProblem,
    gradients: Vec<f64>,
    hessians: Vec<f64>,
}

impl NaiveGrower<'_> {
    fn compute_value(&self, rows: &[usize]) -> f64 {
        let gradient: f64 = rows.iter().map(|&row| self.gradients[row]).sum();
        let hessian: f64 = rows.iter().map(|&row| self.hessians[row]).sum();
        -gradient / (hessian + self.problem.params.l2_regularization)
    }

    fn compute_score(&self, rows: &[usize]) -> f64 {
        -rows.iter().map(|&row| self.gradients[row]).sum::<f64>() * self.compute_value(rows)
    }

    /// Returns the gain and the children of the best split of `rows`.
    fn find_best_split(&self, rows: &[usize], depth: usize) -> Option<(f64, [Vec<usize>; 2])> {
        // As in scikit-learn, the root has the value 0, and so the score 0.
        let parent_score = if depth == 0 { 0.0 } else { self.compute_score(rows) };
        let min_samples_leaf = self.problem.params.min_samples_leaf.unwrap();
        let mut best_gain = 0.0;
        let mut best_children = None;
        for column in self.problem.x.columns() {
            for (threshold, missing_left) in
                (0..40).flat_map(|value| [(value, false), (value, true)])
            {
                let (left, right): (Vec<_>, Vec<_>) = rows.iter().partition(|&&row| {
                    if column[row].is_nan() {
                        missing_left
                    } else {
                        column[row] <= threshold.into()
                    }
                });
                let gain = self.compute_score(&left) + self.compute_score(&right) - parent_score;
                if left.len().min(right.len()) >= min_samples_leaf && gain > best_gain {
                    best_gain = gain;
                    best_children = Some([left, right]);
                }
            }
        }
        best_children.map(|children| (best_gain, children))
    }

    /// Returns the rows and the depth of each leaf.
    fn grow_leaves(&self) -> Vec<(Vec<usize>, usize)> {
        let params = &self.problem.params;
        let mut leaves = vec![(Vec::from_iter(0..self.gradients.len()), 0)];
        while leaves.len() < params.max_leaf_nodes {
            let best_split = leaves
                .iter()
                .enumerate()
                .filter(|(_, (_, depth))| *depth < params.max_depth)
                .filter_map(|(index, (rows, depth))| {
                    Some((self.find_best_split(rows, *depth)?, index))
                })
                .max_by(|((gain, _), _), ((other_gain, _), _)| gain.total_cmp(other_gain));
            let Some(((_, children), index)) = best_split else { break };
            let (_, depth) = leaves.remove(index);
            leaves.extend(children.map(|rows| (rows, depth + 1)));
        }
        leaves
    }
}

/// Returns the raw predictions of the training rows, for the squared error or the Poisson loss.
fn fit_naive_booster(problem: &BoostingProblem) -> Vec<f64> {
    let is_poisson = problem.params.loss == Loss::Poisson;
    let mean = problem.y.iter().sum::<f64>() / problem.y.len() as f64;
    let mut raw_predictions = vec![if is_poisson { mean.ln() } else { mean }; problem.y.len()];
    for _ in 0..ROUND_COUNT {
        let means = raw_predictions.iter().map(|&raw| if is_poisson { raw.exp() } else { raw });
        let grower = NaiveGrower {
            problem,
            gradients: means.clone().zip(&problem.y).map(|(mean, y)| mean - y).collect(),
            hessians: means.map(|mean| if is_poisson { mean } else { 1.0 }).collect(),
        };
        for (rows, _) in grower.grow_leaves() {
            let step = problem.params.learning_rate * grower.compute_value(&rows);
            rows.iter().for_each(|&row| raw_predictions[row] += step);
        }
    }
    raw_predictions
}

#[test]
fn booster_matches_naive_booster() {
    let job = &Job::inline();
    for (seed, loss) in (0..4).zip([Loss::SquaredError, Loss::Poisson].into_iter().cycle()) {
        let problem = BoostingProblem::generate_data(seed, 500, 4, loss);
        let mut booster = problem.create_booster(job);
        booster.fit_rounds(ROUND_COUNT, false, None, job).unwrap();
        let model = booster.to_model(usize::MAX).unwrap();
        let mut actual = vec![0.0; problem.y.len()];
        predict(&model, Matrix::Dense(&problem.x.view()), &mut actual, job).unwrap();
        for (row, (actual, expected)) in actual.iter().zip(fit_naive_booster(&problem)).enumerate()
        {
            assert!(
                (actual - expected).abs() < 1e-9,
                "seed {seed}, row {row}: {actual} != {expected}"
            );
        }
    }
}

#[test]
fn narrow_histograms_match_wide_histograms() {
    // Unit weights that are not marked as uniform select the wide kernel. Two-valued features put
    // more rows in a bin than a narrow count holds.
    let job = &Job::inline();
    let problem = BoostingProblem::generate_data(0, 10_000, 7, Loss::SquaredError);
    for (_, simd_level) in detect_simd_levels() {
        let fit = |weighting| {
            let mut booster = problem.create_booster(job);
            booster.context.simd_level = simd_level;
            booster.training.objective.weighting = weighting;
            fit_and_serialize(&mut booster, job)
        };
        assert!(fit(Weighting::Uniform) == fit(Weighting::Float));
    }
}

#[test]
fn subsampled_trees_update_the_raw_predictions_of_all_rows() {
    let job = &Job::inline();
    for (seed, loss) in (0..).zip(LOSSES) {
        let problem = BoostingProblem::generate_data(seed, 1000, 6, loss).with_all_options();
        let mut booster = problem.create_booster(job);
        booster.fit_rounds(ROUND_COUNT, false, None, job).unwrap();
        let model = booster.to_model(usize::MAX).unwrap();
        assert_eq!(model.trees()[0].compute_records()[0].row_count, 800);
        let mut expected = vec![0.0; problem.y.len() * loss.output_count()];
        predict(&model, Matrix::Dense(&problem.x.view()), &mut expected, job).unwrap();
        for (actual, expected) in booster.copy_raw_predictions().unwrap()[0].iter().zip(expected) {
            assert!((actual - expected).abs() < 1e-12, "{loss:?}: {actual} != {expected}");
        }
    }
}

#[test]
fn histogram_eviction_does_not_change_the_model() {
    for (seed, loss) in (0..).zip(LOSSES) {
        let problem = BoostingProblem::generate_data(seed, 3000, 6, loss).with_all_options();
        let fit_with_cache = |max_cached_histograms, thread_count| {
            let fit = |job: &Job| {
                let mut booster = problem.create_booster(job);
                for grower in &mut booster.growers {
                    grower.max_cached_histograms = max_cached_histograms;
                }
                let result = fit_and_serialize(&mut booster, job);
                Ok((result, booster.growers[0].allocated_slot_count()))
            };
            Job::run(thread_count, |_| true, fit).unwrap()
        };
        let (expected, unlimited_slot_count) = fit_with_cache(usize::MAX, 1);
        for (max_cached_histograms, thread_count) in [(0, 1), (3, 1), (1, 4)] {
            let (actual, slot_count) = fit_with_cache(max_cached_histograms, thread_count);
            assert!(actual == expected, "{loss:?} with {max_cached_histograms} cached histograms");
            // The two children of a split are built before either can be evicted.
            assert!(slot_count <= max_cached_histograms + 2, "{loss:?} used {slot_count} slots");
            assert!(slot_count < unlimited_slot_count, "{loss:?} evicted no histogram");
        }
    }
}

#[test]
fn thread_count_does_not_change_the_model() {
    // One bin matrix makes the histograms row-parallel, and many make them feature-parallel.
    for (row_count, feature_count) in [(3000, 6), (600, 100)] {
        for (seed, loss) in (0..).zip(LOSSES) {
            let problem = BoostingProblem::generate_data(seed, row_count, feature_count, loss)
                .with_all_options();
            let fit = |job: &Job| Ok(fit_and_serialize(&mut problem.create_booster(job), job));
            let expected = fit(&Job::inline());
            for thread_count in [2, 4] {
                let actual = Job::run(thread_count, |_| true, fit);
                assert!(
                    actual == expected,
                    "{loss:?}, {feature_count} features, {thread_count} threads"
                );
            }
        }
    }
}
