//! Checks the preparation of columns that are long enough for coarse ranks and parallel bundling.

use fearless_simd::Level;

use super::tests::{BoostingProblem, fit_and_serialize};
use super::{Booster, BoosterConfig, create_boosting_dataset};
use crate::data::{Dataset, FeatureConfig, Matrix, MissingStrategy, Targets};
use crate::error::{Error, Result};
use crate::loss::Loss;
use crate::parallel::Job;
use crate::predict::predict;
use crate::rng::RngKey;

const ROW_COUNT: usize = 20_000;
const FEATURE_CONFIG: FeatureConfig =
    FeatureConfig { categorical_features: Vec::new(), missing_strategy: MissingStrategy::Learn };

/// Feature 0 is continuous. Feature 2 has a value that occurs only in the last rows, and decides `y`.
fn generate_problem() -> BoostingProblem {
    let mut problem = BoostingProblem::generate_data(0, ROW_COUNT, 4, Loss::SquaredError);
    let mut rng = RngKey(1).to_rng();
    problem.x.column_mut(0).map_inplace(|value| *value += rng.next_f64());
    for row in ROW_COUNT - 500..ROW_COUNT {
        problem.x[[row, 2]] = 5.0;
        problem.y[row] += 3.0;
    }
    problem
}

fn create_dataset(problem: &BoostingProblem, job: &Job) -> Result<Dataset> {
    let targets = Targets::Regression(vec![problem.y.clone()]);
    let weights = problem.weights.as_deref();
    let max_bins = problem.params.max_bins;
    let x = problem.x.view();
    create_boosting_dataset(Matrix::Dense(&x), &FEATURE_CONFIG, &targets, weights, max_bins, job)
}

#[test]
fn boosting_dataset_gives_the_model_of_full_ranks() {
    let mut problem = generate_problem();
    let compute_weights = |low_weight| {
        let get_weight = |row: usize| if row.is_multiple_of(10) { low_weight } else { 2.0 };
        Some(Vec::from_iter((0..ROW_COUNT).map(get_weight)))
    };
    for (weights, is_coarse) in
        [(None, true), (compute_weights(0.0), true), (compute_weights(0.3), false)]
    {
        problem.weights = weights;
        let compare_models = |job: &Job| {
            let data = create_dataset(&problem, job)?;
            assert_eq!(data.features.columns[0].rank_count < 1000, is_coarse);
            let rows = data.features.input_row_indices.clone();
            let params = problem.params.clone();
            let config = BoosterConfig { params, seed: RngKey(7), simd_level: Level::new() };
            let mut booster = Booster::new(data, problem.weights.as_deref(), config, None, job)?;
            let expected = fit_and_serialize(&mut problem.create_booster(job), job);
            assert!(fit_and_serialize(&mut booster, job) == expected);

            let mut predictions = vec![0.0; ROW_COUNT];
            let model = booster.to_model(usize::MAX)?;
            predict(&model, Matrix::Dense(&problem.x.view()), &mut predictions, job)?;
            for (&row, raw_prediction) in rows.iter().zip(&booster.copy_raw_predictions()?[0]) {
                assert!((predictions[row as usize] - raw_prediction).abs() < 1e-12, "row {row}");
            }
            Ok(())
        };
        Job::run(2, |_| true, compare_models).unwrap();
    }
}

#[test]
fn boosting_dataset_reports_infinity() {
    let mut problem = generate_problem();
    for value in [f64::INFINITY, f64::NEG_INFINITY] {
        problem.x[[12_345, 0]] = value;
        let error = create_dataset(&problem, &Job::inline()).err();
        assert_eq!(error, Some(Error::InfiniteValue { feature: 0 }));
    }
}
