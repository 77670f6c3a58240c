//! Transformations of the input and the environment that must not change the fitted model.

use fearless_simd::Level;
use ndarray::ShapeBuilder;

use super::support::collect_splits;
use crate::cart::ThresholdMode;
use crate::data::{Matrix, MissingStrategy};
use crate::model::Model;
use crate::parallel::Job;
use crate::simd::detect_simd_levels;
use crate::testing::{
    FeatureKind, OwnedSparseMatrix, ProblemConfig, WeightKind, assert_all_close, choose_random,
    collect_node_values, for_random_configs, serialize_model,
};
use crate::tree::Criterion;

/// Draws every setting. One case in 13 has enough rows for binning, sorting and multiple tiles.
fn randomize_settings_and_size(config: &mut ProblemConfig) {
    if config.seed.is_multiple_of(13) {
        config.row_count = 3000;
        config.features.truncate(6);
    }
    config.randomize_all();
}

/// Asserts that the models have identical splits, and node values that differ only by rounding
/// after `inverse_transform` is applied to those of `actual`.
fn assert_models_equivalent(
    expected: &Model,
    actual: &Model,
    inverse_transform: impl Fn(f64) -> f64,
) {
    for (expected_tree, actual_tree) in expected.trees().iter().zip(actual.trees()) {
        let expected_splits = collect_splits(expected_tree);
        let actual_splits = collect_splits(actual_tree);
        for (node, (actual, expected)) in actual_splits.iter().zip(&expected_splits).enumerate() {
            assert_eq!(actual, expected, "at node {node}");
        }
        let values =
            Vec::from_iter(collect_node_values(actual_tree).into_iter().map(&inverse_transform));
        assert_all_close(&values, &collect_node_values(expected_tree), 1.0);
    }
}

#[test]
fn model_is_bit_identical_across_simd_levels() {
    for_random_configs(300, |config| {
        randomize_settings_and_size(config);
        let problem = config.generate_problem();
        let expected = serialize_model(&problem.fit());
        for (name, simd_level) in detect_simd_levels() {
            let model =
                problem.fit_on(Matrix::Dense(&problem.x.view()), simd_level, &Job::inline());
            assert!(serialize_model(&model) == expected, "the model differs on SIMD level {name}");
        }
    });
}

#[test]
fn model_is_bit_identical_across_thread_counts() {
    for_random_configs(150, |config| {
        randomize_settings_and_size(config);
        // Threads that have no tree take subtrees.
        config.tree_count = if config.seed.is_multiple_of(3) { 6 } else { 1 };
        let problem = config.generate_problem();
        let expected = serialize_model(&problem.fit());
        let csc_matrix = OwnedSparseMatrix::new(problem.x.view(), false);
        let sparse_view = csc_matrix.view();
        let dense_view = problem.x.view();
        let dense = Matrix::Dense(&dense_view);
        for (thread_count, matrix) in [(2, dense), (5, dense), (3, Matrix::Sparse(&sparse_view))] {
            let fit_model = |job: &Job| Ok(problem.fit_on(matrix, Level::new(), job));
            let model = Job::run(thread_count, |_| true, fit_model).unwrap();
            assert!(serialize_model(&model) == expected, "it differs on {thread_count} threads");
        }
    });
}

#[test]
fn model_is_bit_identical_for_sparse_and_dense_input() {
    for_random_configs(600, |config| {
        randomize_settings_and_size(config);
        let problem = config.generate_problem();
        let csc_matrix = OwnedSparseMatrix::new(problem.x.view(), false);
        let expected = serialize_model(&problem.fit());
        let simd_levels = detect_simd_levels();
        let (name, simd_level) = simd_levels[config.seed as usize % simd_levels.len()];
        let model = problem.fit_on(Matrix::Sparse(&csc_matrix.view()), simd_level, &Job::inline());
        assert!(serialize_model(&model) == expected, "sparse input differs on {name}");
    });
}

/// Sparse input never uses the subtree kernels, so it provides the general splitter's result.
#[test]
fn subtree_kernels_match_general_splitter() {
    for_random_configs(800, |config| {
        let rng = &mut config.create_rng(2);
        config.output_count = choose_random(rng, &[1, 1, 1, 2, 2, 3, 12, 40]);
        config.bootstrap = rng.next_below(2) == 0;
        config.features = config.features.repeat(choose_random(rng, &[1, 1, 4]));
        config.weight_kind =
            choose_random(rng, &[WeightKind::None, WeightKind::Integer(3), WeightKind::Integer(9)]);
        config.missing_strategy =
            choose_random(rng, &[MissingStrategy::Learn, MissingStrategy::Impute]);
        let params = &mut config.params;
        params.criterion = choose_random(rng, &[Criterion::Gini, Criterion::SquaredError]);
        params.threshold_mode = choose_random(
            rng,
            &[ThresholdMode::Exact, ThresholdMode::Binned, ThresholdMode::Random],
        );
        params.max_features = choose_random(rng, &[1, 3, 18, usize::MAX]);
        (params.max_depth, params.min_samples_split) =
            choose_random(rng, &[(usize::MAX, 2), (6, 2), (9, 4)]);
        params.min_samples_leaf = choose_random(rng, &[1, 1, 2, 3, 7, 16]);
        let problem = config.generate_problem();
        let csc_matrix = OwnedSparseMatrix::new(problem.x.view(), false);
        let expected =
            problem.fit_on(Matrix::Sparse(&csc_matrix.view()), Level::new(), &Job::inline());
        for (name, simd_level) in detect_simd_levels() {
            let model =
                problem.fit_on(Matrix::Dense(&problem.x.view()), simd_level, &Job::inline());
            assert!(
                serialize_model(&model) == serialize_model(&expected),
                "the model differs on SIMD level {name}"
            );
        }
    });
}

#[test]
fn model_is_invariant_to_dtype_and_memory_order() {
    for_random_configs(60, |config| {
        randomize_settings_and_size(config);
        let mut problem = config.generate_problem();
        let mut x_f32 = ndarray::Array2::<f32>::zeros(problem.x.dim().f());
        x_f32.zip_mut_with(&problem.x, |x_f32, &x| *x_f32 = x as f32);
        problem.x.zip_mut_with(&x_f32, |x, &x_f32| *x = x_f32.into());
        let model = problem.fit_on(Matrix::Dense(&x_f32.view()), Level::new(), &Job::inline());
        assert!(serialize_model(&model) == serialize_model(&problem.fit()));
    });
}

#[test]
fn integer_weights_match_repeated_rows() {
    for_random_configs(800, |config| {
        let rng = &mut config.create_rng(2);
        config.randomize_split_options();
        config.weight_kind = WeightKind::Integer(4);
        config.params.threshold_mode =
            choose_random(rng, &[ThresholdMode::Exact, ThresholdMode::Random]);
        config.params.max_leaf_nodes = choose_random(rng, &[None, None, Some(12)]);
        config.params.min_weight_fraction_leaf = choose_random(rng, &[0.0, 0.0, 0.05]);
        // The equivalence does not hold for a feature with many categories and few rows in each.
        for (kind, _) in &mut config.features {
            if let FeatureKind::Categorical(count) = kind
                && 8 * *count > config.row_count / 2
            {
                *count = 9.min(*count);
            }
        }
        let problem = config.generate_problem();
        let repeat_row = |row: usize| std::iter::repeat_n(row, problem.weights[row] as usize);
        let mut rows = Vec::from_iter((0..config.row_count).flat_map(repeat_row));
        rng.shuffle(&mut rows);
        let mut repeated = problem.select_rows(&rows);
        repeated.config.weight_kind = WeightKind::None;
        assert_models_equivalent(&problem.fit(), &repeated.fit(), |value| value);
    });
}

#[test]
fn zero_weights_match_dropped_rows() {
    for_random_configs(200, |config| {
        config.randomize_all();
        config.weight_kind = WeightKind::Float;
        config.bootstrap = false;
        let mut problem = config.generate_problem();
        problem.weights.iter_mut().skip(1).step_by(3).for_each(|weight| *weight = 0.0);
        let filtered = problem.select_rows(&problem.nonzero_weight_rows());
        assert!(serialize_model(&problem.fit()) == serialize_model(&filtered.fit()));
    });
}

#[test]
fn model_is_invariant_to_weight_scale() {
    for_random_configs(400, |config| {
        config.randomize_all();
        if config.weight_kind == WeightKind::None {
            config.weight_kind = WeightKind::Integer(1);
        }
        let problem = config.generate_problem();
        let scale = choose_random(&mut config.create_rng(2), &[0.1, 1e-200, 7e200]);
        let mut scaled = problem.clone();
        scaled.weights.iter_mut().for_each(|weight| *weight *= scale);
        assert_models_equivalent(&problem.fit(), &scaled.fit(), |value| value);
    });
}

#[test]
fn model_is_invariant_to_target_scale_and_offset() {
    for_random_configs(600, |config| {
        let rng = &mut config.create_rng(2);
        let criteria = [Criterion::SquaredError, Criterion::AbsoluteError, Criterion::Poisson];
        config.randomize_all();
        config.params.criterion = choose_random(rng, &criteria);
        config.params.min_impurity_decrease = 0.0;
        config.params.ccp_alpha = 0.0;
        let mut scale = choose_random(rng, &[0.1, 3.0, 1e-200, 7e200]);
        let mut offset = 0.0;
        // Adding an offset to integer targets is exact.
        if !config.has_continuous_targets
            && config.params.criterion != Criterion::Poisson
            && rng.next_below(2) == 0
        {
            scale = 1.0;
            offset = 1e5;
        }
        let problem = config.generate_problem();
        let mut transformed = problem.clone();
        transformed.y = &problem.y * scale + offset;
        assert_models_equivalent(&problem.fit(), &transformed.fit(), |value| {
            (value - offset) / scale
        });
    });
}

#[test]
fn monotonic_bound_and_best_first_ties_are_invariant_to_rounding() {
    for_random_configs(1200, |config| {
        let rng = &mut config.create_rng(2);
        // Few rows and few distinct targets produce many ties.
        config.row_count = 40;
        config.has_continuous_targets = false;
        config.weight_kind = WeightKind::None;
        config.params.criterion =
            choose_random(rng, &[Criterion::SquaredError, Criterion::AbsoluteError]);
        match rng.next_below(2) {
            0 => config.randomize_monotonic_cst(),
            _ => config.params.max_leaf_nodes = Some(4 + rng.next_below(20)),
        }
        config.class_count = 4;
        let problem = config.generate_problem();
        let mut transformed = problem.clone();
        transformed.y = &problem.y * 0.1 + 0.7;
        assert_models_equivalent(&problem.fit(), &transformed.fit(), |value| (value - 0.7) / 0.1);
    });
}

#[test]
fn model_is_invariant_to_feature_scale() {
    for_random_configs(200, |config| {
        config.randomize_all();
        let problem = config.generate_problem();
        let scale = choose_random(&mut config.create_rng(2), &[0.37, 1e-200, 7e200]);
        let mut scaled = problem.clone();
        for (mut values, (kind, _)) in scaled.x.columns_mut().into_iter().zip(&config.features) {
            values *= if matches!(kind, FeatureKind::Categorical(_)) { 1.0 } else { scale };
        }
        for (tree, scaled_tree) in problem.fit().trees().iter().zip(scaled.fit().trees()) {
            assert_eq!(tree.compute_records(), scaled_tree.compute_records());
        }
    });
}
