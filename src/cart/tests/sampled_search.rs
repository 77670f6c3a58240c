//! Large nodes of a forest are searched on a sample of their rows.

use super::support::assert_node_stats_match_rows;
use crate::cart::ThresholdMode;
use crate::data::Matrix;
use crate::parallel::Job;
use crate::simd::detect_simd_levels;
use crate::testing::reference::{NodeRowsOracle, collect_rows_by_node, find_min_split_impurity};
use crate::testing::{
    FeatureKind, OwnedSparseMatrix, Problem, ProblemConfig, WeightKind, assert_close,
    choose_random, for_random_configs, serialize_model,
};
use crate::tree::Criterion;

/// Generates a regression, or a classification with a dominant class, whose top nodes are sampled.
fn generate_large_problem(config: &mut ProblemConfig) -> Problem {
    let rng = &mut config.create_rng(3);
    config.row_count = 4000;
    config.output_count = 1;
    config.class_count = 3;
    config.weight_kind = choose_random(rng, &[WeightKind::None, WeightKind::Integer(3)]);
    config.params.criterion = choose_random(rng, &[Criterion::Gini, Criterion::SquaredError]);
    config.params.threshold_mode = ThresholdMode::Binned;
    config.params.min_samples_leaf = choose_random(rng, &[1, 20]);
    config.params.max_depth = 3;
    let mut problem = config.generate_problem();
    if config.params.criterion.is_classification() {
        problem.y.iter_mut().filter(|_| rng.next_below(10) > 0).for_each(|label| *label = 1.0);
    }
    problem
}

/// The impurity of each split of `problem`'s tree, and the lowest that each feature allows there.
struct SplitImpurities {
    actual: f64,
    feature: usize,
    min_by_feature: Vec<f64>,
    parent: f64,
}

fn collect_split_impurities(problem: &Problem) -> Vec<SplitImpurities> {
    let model = problem.fit();
    let tree = &model.trees()[0];
    assert_node_stats_match_rows(problem, tree);
    let rows_by_node = collect_rows_by_node(problem, tree);
    let total_weight = problem.weights.iter().sum();
    let create_oracle = |node: usize| NodeRowsOracle::new(problem, &rows_by_node[node]);
    let evaluate_split = |node: usize| {
        let left = tree.left_child(node)?;
        let find_min =
            |feature| find_min_split_impurity(problem, &rows_by_node[node], feature, total_weight);
        Some(SplitImpurities {
            actual: (left..left + 2)
                .map(|child| create_oracle(child).child_weighted_impurity(total_weight))
                .sum(),
            feature: tree.split_feature(node),
            min_by_feature: (0..problem.x.ncols()).map(find_min).collect(),
            parent: create_oracle(node).weighted_impurity(),
        })
    };
    (0..tree.node_count()).filter_map(evaluate_split).collect()
}

#[test]
fn sampled_split_is_nearly_best_and_has_best_threshold_if_gain_is_needed() {
    for_random_configs(8, |config| {
        // With few distinct values, every threshold is a candidate.
        config.features = vec![(FeatureKind::Integer(20), 0.05); 6];
        let needs_gain = config.seed % 2 == 0;
        config.params.min_impurity_decrease = if needs_gain { 1e-12 } else { 0.0 };
        for split in collect_split_impurities(&generate_large_problem(config)) {
            if needs_gain {
                assert_close(split.actual, split.min_by_feature[split.feature], split.parent);
            }
            let min_impurity = split.min_by_feature.into_iter().fold(f64::INFINITY, f64::min);
            assert!(split.actual - min_impurity < 0.05 * split.parent);
        }
    });
}

#[test]
fn sampled_split_routes_missing_values_that_the_sample_lacks() {
    for_random_configs(6, |config| {
        config.features = vec![(FeatureKind::Integer(20), 0.0005); 6];
        let problem = generate_large_problem(config);
        assert_node_stats_match_rows(&problem, &problem.fit().trees()[0]);
    });
}

#[test]
fn sampled_model_is_bit_identical_for_sparse_input_and_on_every_simd_level() {
    for_random_configs(12, |config| {
        config.randomize_split_options();
        config.features = config.features.iter().copied().cycle().take(8).collect();
        config.params.max_features = choose_random(&mut config.create_rng(2), &[5, usize::MAX]);
        config.bootstrap = true;
        let problem = generate_large_problem(config);
        let csc_matrix = OwnedSparseMatrix::new(problem.x.view(), false);
        let simd_levels = detect_simd_levels();
        let (name, simd_level) = simd_levels[config.seed as usize % simd_levels.len()];
        let model = problem.fit_on(Matrix::Sparse(&csc_matrix.view()), simd_level, &Job::inline());
        assert!(serialize_model(&model) == serialize_model(&problem.fit()), "differs on {name}");
    });
}
