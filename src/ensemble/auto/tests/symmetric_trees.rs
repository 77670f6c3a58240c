//! Checks a symmetric tree against an exhaustive search of each level.

use ndarray::Array2;

use crate::data::{Dataset, FeatureConfig, Matrix, MissingStrategy, Targets};
use crate::ensemble::hist_boosting::{Booster, BoosterConfig};
use crate::hist::{BoostingParams, SymmetricGrowth};
use crate::loss::Loss;
use crate::parallel::Job;
use crate::predict::predict;
use crate::rng::RngKey;
use crate::simd::detect_simd_levels;
use crate::testing::assert_all_close;

const ROW_COUNT: usize = 300;
const FEATURE_COUNT: usize = 4;
/// Every feature is an integer below this, so that binning is lossless.
const VALUE_COUNT: usize = 21;
const DEPTH: usize = 4;
const MIN_SAMPLES_LEAF: usize = 12;
const L2_REGULARIZATION: f64 = 2.0;

/// Returns the training rows' predictions after one round with a learning rate of 1.
fn predict_naively(x: &Array2<f64>, y: &[f64]) -> Vec<f64> {
    let mean = y.iter().sum::<f64>() / ROW_COUNT as f64;
    let sum_residuals = |rows: &[usize]| rows.iter().map(|&row| y[row] - mean).sum::<f64>();
    let compute_value =
        |rows: &[usize]| sum_residuals(rows) / (rows.len() as f64 + L2_REGULARIZATION);
    let compute_score = |leaves: &[Vec<usize>]| -> f64 {
        leaves.iter().map(|rows| sum_residuals(rows) * compute_value(rows)).sum()
    };
    let mut leaves = vec![Vec::from_iter(0..ROW_COUNT)];
    for _ in 0..DEPTH {
        let mut best_leaves = leaves.clone();
        for candidate in 0..FEATURE_COUNT * VALUE_COUNT {
            let goes_left = |&row: &usize| {
                x[[row, candidate / VALUE_COUNT]] <= (candidate % VALUE_COUNT) as f64
            };
            let new_leaves = Vec::from_iter(leaves.iter().flat_map(|rows| {
                let (left, right): (Vec<_>, Vec<_>) = rows.iter().copied().partition(goes_left);
                let is_valid = left.len().min(right.len()) >= MIN_SAMPLES_LEAF;
                if is_valid { vec![left, right] } else { vec![rows.clone()] }
            }));
            if compute_score(&new_leaves) > compute_score(&best_leaves) {
                best_leaves = new_leaves;
            }
        }
        leaves = best_leaves;
    }
    let mut predictions = vec![mean; ROW_COUNT];
    for rows in &leaves {
        rows.iter().for_each(|&row| predictions[row] += compute_value(rows));
    }
    predictions
}

#[test]
fn symmetric_tree_matches_exhaustive_search() {
    let params = BoostingParams {
        loss: Loss::SquaredError,
        custom_start: None,
        huber_quantile: 0.9,
        subsample: 1.0,
        learning_rate: 1.0,
        max_leaf_nodes: usize::MAX,
        max_depth: DEPTH,
        min_samples_leaf: Some(MIN_SAMPLES_LEAF),
        l2_regularization: L2_REGULARIZATION,
        max_features: 1.0,
        max_bins: 255,
        monotonic_cst: Vec::new(),
        interaction_cst: None,
        relaxes_category_limit: false,
        symmetric: Some(SymmetricGrowth { score_noise: 0.0 }),
    };
    let feature_config =
        FeatureConfig { categorical_features: vec![], missing_strategy: MissingStrategy::Learn };
    let job = &Job::inline();
    for seed in (0..4).map(RngKey) {
        let mut rng = seed.to_rng();
        let x = Array2::from_shape_fn((ROW_COUNT, FEATURE_COUNT), |_| {
            rng.next_below(VALUE_COUNT) as f64
        });
        let y = Vec::from_iter(
            x.rows()
                .into_iter()
                .map(|row| (row[0] / 4.0).sin() + row[1] * row[2] / 200.0 + rng.next_f64()),
        );
        let expected = predict_naively(&x, &y);
        let matrix = Matrix::Dense(&x.view());
        let targets = Targets::Regression(vec![y]);
        for (_, simd_level) in detect_simd_levels() {
            let data = Dataset::new(matrix, &feature_config, &targets, None, job).unwrap();
            let config = BoosterConfig { params: params.clone(), seed, simd_level };
            let mut booster = Booster::new(data, None, config, None, job).unwrap();
            booster.fit_rounds(1, false, None, job).unwrap();
            let mut actual = vec![0.0; ROW_COUNT];
            predict(&booster.to_model(1).unwrap(), matrix, &mut actual, job).unwrap();
            assert_all_close(&actual, &expected, 100.0);
        }
    }
}
