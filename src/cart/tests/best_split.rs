//! A single tree matches exact CART, and node statistics match the rows that reach each node.

use super::support::{assert_node_stats_match_rows, compute_node_depths, predict_dense};
use crate::cart::ThresholdMode;
use crate::data::MissingStrategy;
use crate::testing::reference::{NodeRowsOracle, collect_rows_by_node, find_min_split_impurity};
use crate::testing::{
    FeatureKind, Problem, WeightKind, assert_close, choose_random, for_random_configs,
};
use crate::tree::{Criterion, SplitRule};

/// Asserts that each split is optimal among the allowed ones, and that a stopping rule applies to
/// each leaf.
fn assert_matches_exact_cart(problem: &Problem) {
    let model = problem.fit();
    let params = &problem.config.params;
    let tree = &model.trees()[0];
    let rows_by_node = collect_rows_by_node(problem, tree);
    let total_weight = problem.weights.iter().sum();
    for ((node, rows), depth) in rows_by_node.iter().enumerate().zip(compute_node_depths(tree)) {
        let is_pure = rows.iter().all(|&row| problem.y.row(row) == problem.y.row(rows[0]));
        if is_pure || depth == params.max_depth || rows.len() < params.min_samples_split {
            assert_eq!(tree.left_child(node), None, "node {node} must be a leaf");
            continue;
        }
        let min_impurity = (0..problem.x.ncols())
            .map(|feature| find_min_split_impurity(problem, rows, feature, total_weight))
            .fold(f64::INFINITY, f64::min);
        let oracle = NodeRowsOracle::new(problem, rows);
        let impurity_decrease = (oracle.weighted_impurity() - min_impurity) / total_weight;
        assert_eq!(
            tree.left_child(node).is_some(),
            impurity_decrease >= params.min_impurity_decrease - 1e-10,
            "the best split of node {node} has impurity_decrease={impurity_decrease}"
        );
        if let Some(left) = tree.left_child(node) {
            let compute_impurity = |child: usize| {
                NodeRowsOracle::new(problem, &rows_by_node[child])
                    .child_weighted_impurity(total_weight)
            };
            let scale = oracle.weighted_impurity() + oracle.weight();
            assert_close(compute_impurity(left) + compute_impurity(left + 1), min_impurity, scale);
        }
    }
    assert_node_stats_match_rows(problem, tree);
}

#[test]
fn splits_are_optimal_in_fully_grown_tree() {
    for_random_configs(400, |config| assert_matches_exact_cart(&config.generate_problem()));
}

#[test]
fn splits_are_optimal_under_stopping_rules() {
    for_random_configs(600, |config| {
        config.randomize_stopping_rules();
        assert_matches_exact_cart(&config.generate_problem());
    });
}

#[test]
fn splits_are_optimal_with_packed_and_unpacked_class_channels() {
    for_random_configs(400, |config| {
        let rng = &mut config.create_rng(2);
        config.randomize_stopping_rules();
        config.params.criterion = choose_random(rng, &[Criterion::Gini, Criterion::Entropy]);
        config.output_count = 1 + rng.next_below(3);
        config.class_count = choose_random(rng, &[2, 3, 5, 300]);
        // Weights up to `1 << 25` do not fit in one word together with a label.
        config.weight_kind = WeightKind::Integer(choose_random(rng, &[1, 400, 2000, 1 << 25]));
        config.row_count = config.row_count.min(100);
        assert_matches_exact_cart(&config.generate_problem());
    });
}

#[test]
fn splits_are_optimal_in_large_nodes() {
    for_random_configs(60, |config| {
        let rng = &mut config.create_rng(2);
        config.row_count = choose_random(rng, &[600, 2500, 6000]);
        config.features.truncate(4);
        config.features[0].0 = FeatureKind::Continuous;
        config.params.min_samples_leaf = choose_random(rng, &[1, 1, 40]);
        config.params.max_depth = 4;
        if config.params.criterion == Criterion::AbsoluteError {
            // The reference search for absolute error takes quadratic time.
            config.row_count /= 5;
            config.output_count = 1;
        }
        assert_matches_exact_cart(&config.generate_problem());
    });
}

#[test]
fn splits_are_optimal_with_many_classes() {
    for_random_configs(12, |config| {
        let rng = &mut config.create_rng(2);
        config.params.criterion = choose_random(rng, &[Criterion::Gini, Criterion::Entropy]);
        config.row_count = 1500;
        config.class_count = choose_random(rng, &[63, 300]);
        config.features.truncate(3);
        config.features[0].0 = FeatureKind::Continuous;
        config.params.max_depth = 5;
        assert_matches_exact_cart(&config.generate_problem());
    });
}

#[test]
fn splits_are_optimal_when_ranks_exceed_16_bits() {
    for_random_configs(5, |config| {
        if config.params.criterion == Criterion::AbsoluteError {
            // The reference search for absolute error takes quadratic time.
            return;
        }
        config.row_count = 70_000;
        config.output_count = 1;
        config.class_count = 3;
        config.features =
            vec![(FeatureKind::Continuous, 0.01), (FeatureKind::Integer(30_000), 0.0)];
        config.weight_kind = WeightKind::None;
        config.params.max_depth = 3;
        assert_matches_exact_cart(&config.generate_problem());
    });
}

#[test]
fn binned_thresholds_are_exact_for_small_nodes_and_few_distinct_values() {
    for_random_configs(200, |config| {
        config.params.threshold_mode = ThresholdMode::Binned;
        match config.seed % 2 {
            0 => config.row_count = config.row_count.min(32),
            _ => config.features.iter_mut().for_each(|(kind, _)| *kind = FeatureKind::Integer(64)),
        }
        assert_matches_exact_cart(&config.generate_problem());
    });
}

#[test]
fn threshold_is_midpoint_of_adjacent_values_in_node() {
    for_random_configs(200, |config| {
        config.params.threshold_mode = choose_random(
            &mut config.create_rng(2),
            &[ThresholdMode::Exact, ThresholdMode::Binned],
        );
        let problem = config.generate_problem();
        let model = problem.fit();
        let tree = &model.trees()[0];
        let rows_by_node = collect_rows_by_node(&problem, tree);
        for node in 0..tree.node_count() {
            let (Some(split), Some(left)) = (tree.split(node), tree.left_child(node)) else {
                continue;
            };
            let iter_values =
                |node: usize| rows_by_node[node].iter().map(|&row| problem.x[(row, split.feature)]);
            let max_left_value = iter_values(left).fold(f64::NAN, f64::max);
            let min_right_value = iter_values(left + 1).fold(f64::NAN, f64::min);
            let threshold = split.rule.threshold();
            let midpoint = (max_left_value + min_right_value) / 2.0;
            if midpoint.is_nan() {
                assert_eq!((split.rule, split.missing_right), (SplitRule::NON_MISSING_LEFT, true));
            } else if max_left_value as f32 == min_right_value as f32 {
                assert_eq!(threshold, midpoint);
            } else {
                assert!(threshold as f32 != threshold.next_up() as f32);
                assert!((max_left_value..min_right_value).contains(&threshold));
                // Both values may have been rounded to `f32`.
                let magnitude =
                    midpoint.abs() + max_left_value.abs().max(min_right_value.abs()) / 2.0;
                assert!(
                    (threshold - midpoint).abs() <= magnitude * f64::from(f32::EPSILON) + 1e-44
                );
            }
        }
    });
}

#[test]
fn node_stats_match_training_rows() {
    for_random_configs(500, |config| {
        config.randomize_all();
        config.params.monotonic_cst.clear();
        if config.missing_strategy == MissingStrategy::Skip {
            config.missing_strategy = MissingStrategy::Learn;
        }
        let problem = config.generate_problem();
        for tree in problem.fit().trees() {
            let mut sampled_problem = problem.clone();
            if config.bootstrap {
                let counts = problem.create_sampler().draw_counts_inline(tree.header().key);
                sampled_problem.weights = counts.into_iter().map(f64::from).collect();
            }
            assert_node_stats_match_rows(&sampled_problem, tree);
        }
    });
}

#[test]
fn fully_grown_tree_interpolates_distinct_rows() {
    for_random_configs(300, |config| {
        config.randomize_split_options();
        config.row_count *= choose_random(&mut config.create_rng(2), &[1, 1, 1, 8]);
        config.features.push((FeatureKind::Continuous, 0.0));
        if config.missing_strategy == MissingStrategy::Skip {
            config.features.iter_mut().for_each(|(_, missing_fraction)| *missing_fraction = 0.0);
        }
        let mut problem = config.generate_problem();
        if config.params.criterion == Criterion::Poisson {
            problem.y += 0.5;
        }
        let model = problem.fit();
        let training_set = problem.select_rows(&problem.nonzero_weight_rows());
        let expected = training_set.y.iter().flat_map(|&y| {
            match config.params.criterion.is_classification() {
                true => (0..config.class_count).map(|class| f64::from(class as f64 == y)).collect(),
                false => vec![y],
            }
        });
        assert!(predict_dense(&model, &training_set.x) == Vec::from_iter(expected));
    });
}

#[test]
fn adjacent_floats_of_any_magnitude_are_separated() {
    let magnitudes =
        [0.0, 5e-324, 1e-45, 1e-38, 1.0, f64::from(f32::MAX), 1e39, f64::MAX.next_down()];
    let list_neighbors = |x: f64| [x.next_down(), x, x.next_up()];
    let mut values =
        Vec::from_iter(magnitudes.into_iter().flat_map(|x| [-x, x]).flat_map(list_neighbors));
    values.sort_by(f64::total_cmp);
    values.dedup();
    for_random_configs(60, |config| {
        config.row_count = values.len();
        config.output_count = 1;
        config.has_continuous_targets = true;
        config.features = vec![(FeatureKind::Continuous, 0.0)];
        config.weight_kind = WeightKind::None;
        config.params.criterion = Criterion::SquaredError;
        config.params.threshold_mode =
            [ThresholdMode::Exact, ThresholdMode::Binned, ThresholdMode::Random]
                [config.seed as usize % 3];
        let mut problem = config.generate_problem();
        problem.x.column_mut(0).iter_mut().zip(&values).for_each(|(x, value)| *x = *value);
        assert_eq!(predict_dense(&problem.fit(), &problem.x), problem.y.column(0).to_vec());
    });
}
