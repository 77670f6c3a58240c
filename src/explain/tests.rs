//! Compares impurity importances and partial dependence with their definitions.

use super::{compute_impurity_importances, compute_partial_dependence};
use crate::data::MissingStrategy;
use crate::parallel::Job;
use crate::testing::reference::{NodeRowsOracle, collect_rows_by_node, goes_right};
use crate::testing::{assert_all_close, for_random_configs};

#[test]
fn impurity_importances_match_normalized_impurity_decrease() {
    for_random_configs(100, |config| {
        config.randomize_split_options();
        config.missing_strategy = MissingStrategy::Learn;
        config.tree_count = 3;
        let problem = config.generate_problem();
        let model = problem.fit();
        let mut sums = vec![0.0; problem.x.ncols()];
        for tree in model.trees() {
            let rows_by_node = collect_rows_by_node(&problem, tree);
            let compute_impurity = |node: usize| {
                NodeRowsOracle::new(&problem, &rows_by_node[node]).weighted_impurity()
            };
            let mut gains = vec![0.0; sums.len()];
            for node in 0..tree.node_count() {
                let Some(left) = tree.left_child(node) else { continue };
                gains[tree.split_feature(node)] +=
                    compute_impurity(node) - compute_impurity(left) - compute_impurity(left + 1);
            }
            let total_gain: f64 = gains.iter().sum();
            if total_gain > 1e-9 {
                sums.iter_mut().zip(gains).for_each(|(sum, gain)| *sum += gain / total_gain);
            }
        }
        let total = sums.iter().sum::<f64>().max(1.0);
        let expected = Vec::from_iter(sums.iter().map(|sum| sum / total));
        let actual = compute_impurity_importances(&model, &Job::inline()).unwrap();
        assert_all_close(&actual, &expected, 1.0);
    });
}

#[test]
fn partial_dependence_weights_children_by_training_weight() {
    for_random_configs(100, |config| {
        config.randomize_split_options();
        config.missing_strategy = MissingStrategy::Learn;
        let problem = config.generate_problem();
        let model = problem.fit();
        let tree = &model.trees()[0];
        let grid_value = problem.x[(0, 0)];
        let rows_by_node = collect_rows_by_node(&problem, tree);
        let sum_weights = |node: usize| NodeRowsOracle::new(&problem, &rows_by_node[node]).weight();
        let mut fractions = vec![1.0; tree.node_count()];
        let mut expected = vec![0.0; model.prediction_len()];
        for node in 0..tree.node_count() {
            let Some((split, left)) = tree.split(node).zip(tree.left_child(node)) else {
                tree.leaf_value(node).add_to(&mut expected, fractions[node]);
                continue;
            };
            let right_fraction = match split.feature {
                0 => f64::from(goes_right(&split, grid_value)),
                _ => sum_weights(left + 1) / sum_weights(node),
            };
            fractions[left] = fractions[node] * (1.0 - right_fraction);
            fractions[left + 1] = fractions[node] * right_fraction;
        }
        let actual = compute_partial_dependence(&model, &[0], &[grid_value], &Job::inline());
        assert_all_close(&actual.unwrap(), &expected, 1.0);
    });
}
