//! Splits on subsets of categories.

use super::support::{collect_splits, predict_dense};
use crate::cart::ThresholdMode;
use crate::data::MissingStrategy;
use crate::testing::reference::{
    NodeRowsOracle, collect_rows_by_node, compute_pair_z_score, goes_right,
};
use crate::testing::{FeatureKind, WeightKind, assert_close, choose_random, for_random_configs};
use crate::tree::Criterion;

#[test]
fn category_subset_is_optimal_for_binary_and_single_output_targets() {
    for_random_configs(200, |config| {
        if config.params.criterion == Criterion::AbsoluteError {
            config.params.criterion = Criterion::SquaredError;
        }
        let category_count = 2 + config.create_rng(2).next_below(6);
        config.features = vec![(FeatureKind::Categorical(category_count), config.features[0].1)];
        config.output_count = 1;
        config.class_count = 2;
        let mut problem = config.generate_problem();
        if config.params.criterion == Criterion::Poisson {
            problem.y += 0.5;
        }
        let model = problem.fit();
        let tree = &model.trees()[0];
        let rows_by_node = collect_rows_by_node(&problem, tree);
        // `min` maps a missing value to an additional category.
        let get_category = |row: usize| problem.x[(row, 0)].min(category_count as f64) as usize;
        let compute_impurity =
            |rows: &[usize]| NodeRowsOracle::new(&problem, rows).child_weighted_impurity(0.0);
        for (node, rows) in rows_by_node.iter().enumerate() {
            let split_impurities = (1..1 << category_count).map(|subset: u32| {
                let (left, right): (Vec<_>, Vec<_>) =
                    rows.iter().partition(|&&row| subset >> get_category(row) & 1 == 1);
                compute_impurity(&left) + compute_impurity(&right)
            });
            let expected = split_impurities.fold(compute_impurity(rows), f64::min);
            let actual = match tree.left_child(node) {
                Some(left) => {
                    compute_impurity(&rows_by_node[left])
                        + compute_impurity(&rows_by_node[left + 1])
                }
                None => compute_impurity(rows),
            };
            assert_close(actual, expected, NodeRowsOracle::new(&problem, rows).weight());
        }
    });
}

#[test]
fn two_category_groups_are_separated_by_one_split() {
    for_random_configs(100, |config| {
        let rng = &mut config.create_rng(2);
        let category_count = choose_random(rng, &[4, 33, 300]);
        config.row_count = 1500;
        config.features = vec![(FeatureKind::Categorical(category_count), 0.0)];
        config.class_count = 4;
        config.params.max_depth = 1;
        config.weight_kind = WeightKind::None;
        let mut problem = config.generate_problem();
        let is_in_first_group = |category: f64| category as usize % 3 == 1;
        // One group has a single class, and the other has two different classes.
        for (mut y, &category) in problem.y.rows_mut().into_iter().zip(&problem.x) {
            let class_offset =
                if config.params.criterion.is_classification() { rng.next_below(2) } else { 0 };
            y.fill(if is_in_first_group(category) { 1.0 } else { 2.0 + class_offset as f64 });
        }
        let split = problem.fit().trees()[0].split(0).unwrap();
        let is_first_group_right =
            |&category: &f64| goes_right(&split, category) == is_in_first_group(category);
        assert!(
            problem.x.iter().all(is_first_group_right)
                || !problem.x.iter().any(is_first_group_right)
        );
    });
}

#[test]
fn category_absent_from_node_follows_missing_direction() {
    for_random_configs(100, |config| {
        config.randomize_split_options();
        config.missing_strategy = MissingStrategy::Learn;
        config.features.truncate(2);
        config.features[0].0 = FeatureKind::Categorical(50);
        let problem = config.generate_problem();
        let model = problem.fit();
        let tree = &model.trees()[0];
        for (split, rows) in
            collect_splits(tree).into_iter().zip(collect_rows_by_node(&problem, tree))
        {
            let Some(split) = split.filter(|split| split.feature == 0) else { continue };
            for category in (0..60).map(f64::from) {
                let is_in_node = rows.iter().any(|&row| problem.x[(row, 0)] == category);
                assert!(is_in_node || goes_right(&split, category) == split.missing_right);
            }
        }
    });
}

#[test]
fn high_cardinality_noise_feature_increases_test_error_by_under_5_percent() {
    for_random_configs(1, |config| {
        config.row_count = 2000;
        config.output_count = 1;
        config.has_continuous_targets = true;
        config.tree_count = 30;
        config.bootstrap = true;
        config.weight_kind = WeightKind::None;
        config.params.criterion = Criterion::SquaredError;
        config.params.threshold_mode = ThresholdMode::Binned;
        config.features = vec![
            (FeatureKind::Continuous, 0.0),
            (FeatureKind::Continuous, 0.0),
            (FeatureKind::Categorical(250), 0.0),
        ];
        let mut problem = config.generate_problem();
        let rng = &mut config.create_rng(2);
        for (x, y) in problem.x.rows().into_iter().zip(&mut problem.y) {
            *y = x[0].sin() + 0.3 * x[1] + 3.4 * rng.next_f64();
        }
        let row_ranges = [0..1000, 1000..2000];
        let [mut train, test] = row_ranges.map(|rows| problem.select_rows(&Vec::from_iter(rows)));
        let compute_squared_error = |model| {
            let predictions = predict_dense(&model, &test.x);
            predictions.iter().zip(&test.y).map(|(a, b)| (a - b).powi(2)).sum::<f64>()
        };
        let error_with_noise = compute_squared_error(train.fit());
        train.x.column_mut(2).fill(0.0);
        let baseline_error = compute_squared_error(train.fit());
        assert!(
            error_with_noise < 1.05 * baseline_error,
            "error_with_noise={error_with_noise}, baseline_error={baseline_error}"
        );
    });
}

#[test]
fn high_cardinality_feature_splits_only_if_reference_z_score_is_significant() {
    let split_count = std::cell::Cell::new(0);
    for_random_configs(200, |config| {
        let rng = &mut config.create_rng(2);
        config.params.criterion = choose_random(rng, &[Criterion::Gini, Criterion::SquaredError]);
        config.params.max_depth = 1;
        config.row_count = 200;
        config.class_count = choose_random(rng, &[2, 5]);
        config.weight_kind = choose_random(rng, &[WeightKind::None, WeightKind::Float]);
        config.features =
            vec![(FeatureKind::Categorical(choose_random(rng, &[50, 100, 300])), 0.0)];
        let mut problem = config.generate_problem();
        let signal_fraction = 0.8 * rng.next_f64();
        for (mut targets, &category) in problem.y.rows_mut().into_iter().zip(&problem.x) {
            for y in &mut targets {
                let has_signal = rng.next_f64() < signal_fraction;
                let class =
                    if has_signal { category as usize } else { rng.next_below(config.class_count) };
                *y = (class % config.class_count) as f64;
            }
        }
        let has_split = problem.fit().trees()[0].split(0).is_some();
        let z_score = compute_pair_z_score(&problem, 0);
        assert_eq!(has_split, z_score > 3.0, "z_score={z_score}");
        split_count.set(split_count.get() + usize::from(has_split));
    });
    assert!((30..170).contains(&split_count.get()), "split_count={}", split_count.get());
}
